"""Carries an ETM on with more documents. A static one is taken to have a single period."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from sklearn.preprocessing import normalize

from rll_jax import notes, training
from rll_jax.estimators.topics import periods
from rll_jax.estimators.topics.inputs import Earlier, FitInputs
from rll_jax.estimators.topics.settings import Start, Update
from rll_jax.estimators.topics.word_statistics import topic_totals
from rll_jax.models.topics import etm, remembering

if TYPE_CHECKING:
    from rll_jax.estimators.topics.etm import ETMSettings

_BY_PERIOD = ("topic_embeddings", "prior_means", "topic_tokens")
_BACKGROUND_SHARE = 0.05
# The longer a new topic's vector, the less its axis changes which words are near each other.
_NEW_AXIS_LENGTH = 5.0


def update(
    settings: "ETMSettings",
    earlier: Earlier,
    inputs: FitInputs,
    num_periods: int = 1,
    share_std: float | None = None,
) -> Update:
    """`share_std` is the step of the walk of the topics' shares, for a model over time."""
    counts, dated, _ = inputs.documents.sample
    dated = np.zeros(counts.shape[0], int) if dated is None else dated
    totals, tokens = periods.totals(counts, dated, num_periods), np.atleast_2d(earlier.tokens)
    if not tokens.any():
        notes.warn("This model has no record of its documents, which now count as much as the new.")
        tokens = np.full_like(tokens, totals.sum() / tokens.size)
    added = earlier.new_periods_before, num_periods - earlier.new_periods_before - len(tokens)
    is_open = ~np.pad(np.ones(len(tokens), bool), added) | totals.any(1)
    new_topics = earlier.new_topics.shape[1]
    tokens = np.pad(tokens, [added, (0, new_topics)])
    params = _with_room(settings, earlier.params, new_topics)
    for name in _BY_PERIOD if settings.dated else ():  # A new period starts as its neighbour is.
        params[name] = np.pad(params[name], [added] + [(0, 0)] * (params[name].ndim - 1), "edge")
    shares = totals.sum(0) / (totals.sum() + tokens.sum())
    params = _with_new_words(settings, params, counts, shares)
    params = _with_new_topics(params, earlier.new_topics, totals.sum(0))

    is_old_word = np.arange(settings.num_words) < earlier.num_words
    free = {k: x for k, x in _free_entries(settings, is_old_word, is_open).items() if k in params}
    sizes = np.bincount(dated, minlength=num_periods).astype(np.float32)
    memory = remembering.Memory(params, free, is_old_word, tokens, sizes)

    def start(num_batches: int) -> Start:
        criterion = settings.autoencoding(num_batches)
        objective = remembering.Objective(settings, criterion, num_batches, share_std)
        return settings.with_adam(objective, {x: params[x] for x in free}, memory, num_batches)

    result: training.Result = settings.fit(inputs, start=start)
    params = params | jax.device_get(result.state.params)
    topics = settings.topic_word(params).reshape(num_periods, -1, settings.num_words)
    for period in np.unique(dated):
        tokens[period] += topic_totals(topics[period], totals[period])
    if settings.dated:
        return Update(params | {"topic_tokens": tokens}, tokens, result)
    return Update(params, tokens[0], result)


def _with_room(settings: "ETMSettings", params: Mapping[str, Any], count: int) -> dict[str, Any]:
    """Zeros for more topics and their axes. The encoder then trusts their counts as they are."""
    old = settings.num_topics - count

    def widened(name: str, *axes: int) -> np.ndarray:
        values = params[name]
        for axis in axes:
            values = np.insert(values, [values.shape[axis]] * count, 0, axis)
        return values

    wider = {**params, "word_embeddings": widened("word_embeddings", 1)}
    wider["topic_embeddings"] = widened("topic_embeddings", -2, -1)
    if settings.dated:
        lowest = params["prior_means"].min(1, keepdims=True)
        wider["prior_means"] = np.hstack([params["prior_means"], lowest.repeat(count, 1)])
        wider["topic_tokens"] = widened("topic_tokens", 1)
    if count:
        wider["encoder"] = etm.with_more_topics(params["encoder"], old, count)
    return wider


def _with_new_topics(
    params: dict[str, Any], counts: np.ndarray, totals: np.ndarray
) -> dict[str, Any]:
    """Fills the last axes, so that the last topics are like some [V, n] counts."""
    if not (count := counts.shape[1]):
        return params
    background = normalize(totals[None] + 0.01, "l1").T
    logits = np.log(normalize(counts.T, "l1").T + _BACKGROUND_SHARE * background)
    logits -= params.get("word_bias", 0)
    params["word_embeddings"][:, -count:] = (logits - logits.mean(0)) / _NEW_AXIS_LENGTH
    params["topic_embeddings"][..., -count:, -count:] = _NEW_AXIS_LENGTH * np.eye(count)
    return params


def _free_entries(
    settings: "ETMSettings", is_old_word: np.ndarray, is_open: np.ndarray
) -> dict[str, Any]:
    """Masks of what may change, given the periods that are new or have new documents."""
    # Other periods stay as they are, and so must the embeddings of the words that they know.
    are_fixed = settings.dated or (settings.embeddings and not settings.tune_embeddings)
    words = (~is_old_word if are_fixed else np.ones_like(is_old_word))[:, None]
    free = {"word_embeddings": words, "word_bias": words, "topic_embeddings": np.True_}
    if settings.dated:
        free |= {"topic_embeddings": is_open[:, None, None], "prior_means": is_open[:, None]}
    return free


def _with_new_words(
    settings: "ETMSettings", params: dict[str, Any], counts: Any, shares: np.ndarray
) -> dict[str, Any]:
    """Each starts amid the words that it occurs with, at its share of all the tokens."""
    old_words = params["word_embeddings"]
    known = len(old_words)
    if known == settings.num_words:
        return params
    company = normalize(counts[:, known:].T @ normalize(counts[:, :known], "l1"), "l1")
    params = jax.tree.map(_padded, params, settings.parameter_shapes())
    params["word_embeddings"][known:] = company @ old_words
    if "word_bias" in params:
        # So low a bias leaves the other words' probabilities alone, and can then be corrected.
        params["word_bias"][known:] = -20
        so_far = settings.topic_word(params).reshape(-1, settings.num_words).mean(0)
        ratios = shares[known:].clip(1e-12) / so_far[known:].clip(1e-37)
        params["word_bias"][known:, 0] += np.log(ratios)
    return params


def _padded(values: np.ndarray, like: Any) -> np.ndarray:
    if not np.ndim(values):
        return values
    return np.pad(values, [(0, n - m) for m, n in zip(values.shape, like.shape, strict=True)])
