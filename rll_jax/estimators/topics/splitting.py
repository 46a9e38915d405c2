"""Finds the parts of one topic, from the tokens that it takes. No other topic changes."""

import dataclasses

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from rll_jax.errors import InputError
from rll_jax.estimators.run import draw_seed
from rll_jax.estimators.topics import assignments, copies, word_statistics
from rll_jax.estimators.topics.assignments import Split
from rll_jax.estimators.topics.editing import Topic
from rll_jax.estimators.topics.fitted import FittedTopics
from rll_jax.preprocessing.documents import Documents

_MOST_DOCUMENTS = 50_000
_LEAST_DOCUMENTS_A_PART = 3
_LEAST_RESPONSIBILITY = 0.02
_PASSES = 25
_STEPS_A_PASS = 4
# A word's first few tokens are taken to lie in all the parts alike.
_WORD_PRIOR = 1.0


def split(model: FittedTopics, topic: Topic, documents: Documents, parts: int) -> FittedTopics:
    """See `TopicModel.split_topic`. The documents are `ready`."""
    topic = model.edits.number(topic)
    whole, atoms = model.edits.members[topic], len(model.origins)
    documents = copies.without(documents, model.options).sample_of_texts(_MOST_DOCUMENTS)
    assigned = model.assigned(documents)
    taken = assigned.responsibility(whole)
    rng = np.random.default_rng(draw_seed(model.options.random_state))
    start = _clusters(documents.counts, taken, parts, rng, model.edits.names[topic])
    counts = assignments.with_entries(documents.counts, documents.counts.data * taken)
    counts.data[taken < _LEAST_RESPONSIBILITY] = 0
    counts.eliminate_zeros()
    fitted = _fit(whole, counts, start)
    with_split = dataclasses.replace(
        model,
        splits=(*model.splits, fitted),
        edits=model.edits.split(topic, range(atoms, atoms + parts)),
    )
    shares = dataclasses.replace(assigned, splits=with_split.splits).shares[:, -parts:]
    fractions = normalize(documents.by_text(shares).sum(0)[None], "l1")[0]
    return with_split.remembering(model.baseline.with_parts(whole, fractions))


def _clusters(
    counts: sparse.csr_matrix, taken: np.ndarray, parts: int, rng: np.random.Generator, name: str
) -> np.ndarray:
    """[V, parts] the topic's own words, in clusters of the documents that have most of them."""
    own = assignments.with_entries(counts, counts.data * (taken > 0.5))
    own.eliminate_zeros()
    shares = word_statistics.word_totals(own.T) / word_statistics.word_totals(counts.T).clip(1)
    rows = np.flatnonzero(shares >= max(shares.max(initial=0) / 4, 1e-9))
    if len(rows) < _LEAST_DOCUMENTS_A_PART * parts:
        raise InputError(
            f"Only {len(rows):,} of these documents are about {name!r}, too few for {parts} parts."
        )
    return word_statistics.cluster_counts(own[rows], parts, rng)


def _fit(whole: list[int], counts: sparse.csr_matrix, start: np.ndarray) -> Split:
    """LDA on the topic's [D, V] tokens, from [V, parts] counts. The largest part comes first."""
    fitted = _of_counts(whole, start)
    for _ in range(_PASSES):
        weights = fitted.weights(fitted.tokens(counts, _STEPS_A_PASS))
        fitted = _of_counts(whole, fitted.lifts * (fitted.ratios(counts, weights).T @ weights))
    order = np.argsort(-fitted.sizes, kind="stable")
    return Split(whole, fitted.sizes[order], np.ascontiguousarray(fitted.lifts[:, order]))


def _of_counts(whole: list[int], by_word: np.ndarray) -> Split:
    totals = by_word.sum(0) + 1
    sizes = totals / totals.sum()
    lifts = normalize(by_word + _WORD_PRIOR * sizes, "l1") / sizes
    return Split(whole, sizes.astype(np.float32), lifts.astype(np.float32))
