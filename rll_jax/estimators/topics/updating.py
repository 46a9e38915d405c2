"""Carrying a fitted model on with more documents, though the earlier ones are gone.

Those act through the tokens that each topic took from them: as a prior, as in *Streaming
Variational Bayes* (Broderick and others).
"""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from sklearn.preprocessing import normalize

from rll_jax import atomic, notes, training
from rll_jax.errors import InputError, quoted
from rll_jax.estimators.topics import fitting, periods, reading
from rll_jax.estimators.topics.etm import ETMSettings
from rll_jax.estimators.topics.guide import Guide
from rll_jax.estimators.topics.lda import LDASettings
from rll_jax.estimators.topics.settings import CorpusSize, FitInputs, TopicSettings
from rll_jax.estimators.topics.word_statistics import topic_totals, word_totals
from rll_jax.models.topics import remembering
from rll_jax.preprocessing.calendar import Calendar
from rll_jax.preprocessing.documents import Documents
from rll_jax.preprocessing.pruning import DEFAULT_MAX_WORDS
from rll_jax.preprocessing.vocabulary import Vocabulary
from rll_jax.training import workdir as workdirs

_LENGTHS = ("batch_size", "epochs", "decay_epochs")
# A new word must be so many times commoner than the rare old ones, or it may just have been pruned.
_NOVELTY = 5
_LEAST_DOCUMENTS = 5
_BY_PERIOD = ("topic_embeddings", "prior_means", "topic_tokens")


class Fitted(NamedTuple):
    """All that a topic model has learned. `tokens` is what `TopicSettings.tokens` gives."""

    settings: TopicSettings
    params: Any
    tokens: np.ndarray
    vocabulary: Vocabulary
    calendar: Calendar | None
    guide: Guide | None


def update(
    old: Fitted, documents: Documents, options: Mapping[str, Any]
) -> tuple[Fitted, training.Result]:
    """Takes documents that have been read and embedded, and the estimator's checked options."""
    if not isinstance(old.settings, LDASettings | ETMSettings):
        raise InputError(f"{old.settings.label} cannot take more documents. Fit it anew.")
    vocabulary = _grown(old, documents, options)
    documents, added = documents.counted(vocabulary), len(vocabulary) - len(old.vocabulary)
    changes: dict[str, Any] = {"num_words": len(vocabulary)}
    calendar, dated, before = old.calendar, None, 0
    if calendar and documents.dates:
        calendar, before = calendar.covering(documents.dates)
        changes["num_periods"], dated = calendar.num_periods, calendar.index(documents.dates.days)
    whole, is_embedded = fitting.Part(documents.counts, dated), documents.embeddings is not None
    rows, _ = fitting.split(
        whole, {"validation_share": 0, "patience": None}, is_embedded=is_embedded
    )
    counts, dated = whole.take(rows)

    given = fitting.own_options(options)
    spanned = {} if dated is None else {"num_periods": len(set(dated)), "years_per_period": 1}
    usual = old.settings.defaults(CorpusSize.of(counts, old.settings.num_topics), given | spanned)
    changes |= {name: given.get(name, usual[name]) for name in _LENGTHS}
    settings = dataclasses.replace(old.settings, **changes)
    guide = old.guide and old.guide._replace(words=np.pad(old.guide.words, [(0, added), (0, 0)]))
    leads = None
    if guide and documents.embeddings is not None and isinstance(settings, ETMSettings):
        leads = settings.lead_tokens * guide(documents.embeddings[rows], counts)

    seed, folder = options["random_state"], options["workdir"]
    if folder is not None:
        name = workdirs.name_for(
            {"seed": seed, **changes}, counts, dated, *jax.tree.leaves(old.params)
        )
        folder = atomic.location(folder, f"update-{name}")
    inputs = FitInputs(counts, seed, folder, options["progress"], periods=dated, leads=leads)
    if isinstance(settings, LDASettings):
        params, tokens, result = _lda(settings, old.params, inputs)
    else:
        params, tokens, result = _etm(settings, old, inputs, before)
    return Fitted(settings, params, tokens, vocabulary, calendar, guide), result


def _grown(old: Fitted, documents: Documents, options: Mapping[str, Any]) -> Vocabulary:
    """Adds the words that have become common, up to a tenth more, unless the words were given."""
    known = old.vocabulary
    if not known.is_chosen or documents.texts is None:
        notes.add("This model's vocabulary is fixed, so new words were not counted.")
        return known
    own = {name: options[name] for name in reading.VOCABULARY_OPTIONS}
    own |= {"language": ",".join(known.reader.languages) or "auto", "phrases": False}
    own |= {"min_documents": own["min_documents"] or _LEAST_DOCUMENTS, "max_share": 1}
    new: list[str] = []
    # The new documents may well have no word that is common enough.
    with notes.collect(pass_on=False), notes.showing(), contextlib.suppress(InputError):
        found, counts = Vocabulary.fit(documents.texts, **own)
        topics = old.settings.topic_word(old.params)
        rare = np.quantile(topics.reshape(-1, len(known)).mean(0), 0.1)
        shares = word_totals(counts) / counts.sum()
        least = _NOVELTY * rare if len(known) >= (own["max_words"] or DEFAULT_MAX_WORDS) else 0
        ranked = (found.words[x] for x in np.argsort(-shares, kind="stable") if shares[x] > least)
        new = [x for x in ranked if known.find(x) is None and x not in known.too_common]
        del new[max(len(known) // 10, 100) :]
    if not new:
        return known
    notes.add(f"The vocabulary gained {quoted(new, 5)}.")
    return Vocabulary(
        [*known.words, *new], known.reader, is_chosen=True, too_common=known.too_common
    )


def _lda(
    settings: LDASettings, params: np.ndarray, inputs: FitInputs
) -> tuple[Any, np.ndarray, training.Result]:
    seen = np.pad(params, [(0, settings.num_words - len(params)), (0, 0)])
    result = settings.fit(inputs, prepare=lambda _, n: settings.starting(seen, seen, n))
    params = jax.device_get(result.state.params)
    return params, settings.tokens(params, None), result


def _etm(
    settings: ETMSettings, old: Fitted, inputs: FitInputs, before: int
) -> tuple[Any, np.ndarray, training.Result]:
    """ETM is taken for a dynamic model with one period."""
    dated = np.zeros(inputs.counts.shape[0], int) if inputs.periods is None else inputs.periods
    count = getattr(settings, "num_periods", 1)
    totals = periods.totals(inputs.counts, dated, count)
    tokens = np.atleast_2d(old.tokens)
    if not tokens.any():
        notes.warn("This model has no record of its documents, which now count as much as the new.")
        tokens = np.full_like(tokens, totals.sum() / tokens.size)
    ends = (before, count - before - len(tokens))
    tokens, is_new = np.pad(tokens, [ends, (0, 0)]), ~np.pad(np.ones(len(tokens), bool), ends)
    is_old_word = np.arange(settings.num_words) < old.settings.num_words
    params = dict(old.params)
    if settings.dated:
        params |= {
            x: np.pad(params[x], [ends] + [(0, 0)] * (params[x].ndim - 1), "edge")
            for x in _BY_PERIOD
        }
    params = _with_new_words(
        settings, params, inputs, totals.sum(0) / (totals.sum() + tokens.sum())
    )

    # Earlier periods stay as they are, and so must the embeddings of the words that they know.
    are_fixed = settings.dated or (settings.embeddings and not settings.tune_embeddings)
    words, touched = ~(is_old_word & bool(are_fixed))[:, None], is_new | totals.any(1)
    free = {"word_embeddings": words, "word_bias": words, "topic_embeddings": np.True_}
    if settings.dated:
        free |= {"topic_embeddings": touched[:, None, None], "prior_means": touched[:, None]}
    free = {name: x for name, x in free.items() if name in params}
    sizes = np.bincount(dated, minlength=count).astype(np.float32)
    memory = remembering.Memory(params, free, is_old_word, tokens, sizes)

    def prepare(_: FitInputs, num_batches: int) -> tuple[training.Step, training.TrainState]:
        share_std = settings.walk.step_std if hasattr(settings, "walk") else None
        objective = remembering.Objective(
            settings, settings.autoencoding(num_batches), num_batches, share_std
        )
        return settings.with_adam(objective, {x: params[x] for x in free}, memory, num_batches)

    result = settings.fit(inputs, prepare=prepare)
    params = params | jax.device_get(result.state.params)
    topics = settings.topic_word(params).reshape(count, -1, settings.num_words)
    for period in np.unique(dated):
        tokens[period] += topic_totals(topics[period], totals[period])
    if settings.dated:
        return params | {"topic_tokens": tokens}, tokens, result
    return params, tokens[0], result


def _with_new_words(
    settings: ETMSettings, params: dict[str, Any], inputs: FitInputs, shares: np.ndarray
) -> dict[str, Any]:
    """Each starts amid the words that it occurs with, at its share of all the tokens."""
    known = len(words := params["word_embeddings"])
    if known == settings.num_words:
        return params
    company = normalize(
        inputs.counts[:, known:].T @ normalize(inputs.counts[:, :known], "l1"), "l1"
    )
    params = jax.tree.map(_padded, params, settings.parameter_shapes())
    params["word_embeddings"][known:] = company @ words
    if "word_bias" in params:
        params["word_bias"][known:] = -20
        found = settings.topic_word(params).reshape(-1, settings.num_words).mean(0)
        params["word_bias"][known:, 0] += np.log(
            shares[known:].clip(1e-12) / found[known:].clip(1e-37)
        )
    return params


def _padded(values: np.ndarray, like: Any) -> np.ndarray:
    if not np.ndim(values):
        return values
    return np.pad(values, [(0, n - m) for m, n in zip(values.shape, like.shape, strict=True)])
