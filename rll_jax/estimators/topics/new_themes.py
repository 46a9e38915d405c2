"""Finds the subjects of new documents that a topic model has no topic for.

The model's own explanation of each word is held fixed, and a few free topics compete with it. A
document is left out of the topics that explain it, so that none can live on a single document.
"""

import dataclasses
from typing import Self

import numpy as np
from scipy import sparse, stats
from sklearn.preprocessing import normalize

from rll_jax.estimators.topics import assignments, word_statistics
from rll_jax.estimators.topics.novelty import NewDocuments

MOST_DOCUMENTS = 10_000

_CANDIDATES = 10
_PASSES = 15
_OLD_PRIOR, _NEW_PRIOR = 1.0, 0.1
# A word has surged if so many times the expected documents hold it, and chance hardly explains it.
_LEAST_SURGE = 3
_MOST_CHANCE = 1e-3
# A theme is new if this share of its leading words' tokens are of words that have surged.
_LEADING_WORDS = 15
_LEAST_SURGED_SHARE = 0.4
_LEAST_SHARE_OF_DOCUMENT = 0.25
_LEAST_DOCUMENTS = 5
_LEAST_SHARE_OF_DOCUMENTS = 0.005
# Two themes whose words have a cosine above this are one.
_MOST_LIKENESS = 0.4


@dataclasses.dataclass(frozen=True)
class Themes:
    """M themes of D documents, the largest first.

    Attributes:
        words: [W] the model's vocabulary, and then the documents' other words.
        counts: [W, M] how many documents use each word for each theme.
        expected: [W] how many would hold it, if they were as the model expects.
        shares: [D, M] each one's part of each document.
    """

    words: list[str]
    counts: np.ndarray
    expected: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, new: NewDocuments, count: int | None = None) -> Self:
        """Finds those that are clearly new, or else `count` of them, however faint."""
        evidence = _Evidence(new)
        counts, shares = evidence.clear_themes()
        if count is not None and counts.shape[1] < count:
            counts, shares = evidence.fitted(evidence.clusters(count))
        order = np.argsort(-shares.sum(0), kind="stable")[:count]
        words = [*new.model.vocabulary.words, *new.unknown_words]
        return cls(words, counts[:, order], evidence.expected, shares[:, order])

    @property
    def labels(self) -> np.ndarray:
        """[D] each document's theme, or -1."""
        return _labels(self.shares)

    def leading_words(self, count: int) -> list[list[str]]:
        """For each, the words that most exceed what was expected."""
        scores = self.counts * np.log1p(self.counts / self.expected[:, None])
        best = np.argsort(-scores, 0, kind="stable")[:count].T
        return [[self.words[w] for w in some if scores[w, k] > 0] for k, some in enumerate(best)]


class _Evidence:
    """Which documents hold which words, and how likely the model finds that."""

    def __init__(self, new: NewDocuments) -> None:
        known, assigned, model = new.documents.counts, new.assigned, new.model
        rarest = model.word_frequencies.min() / 2
        blocks = (
            assignments.with_entries(known, assigned.probabilities),
            assignments.with_entries(new.unknown, np.full(new.unknown.nnz, rarest)),
        )
        self._old = sparse.hstack(blocks, "csr")
        self._owners, self._novelty = assignments.owners(self._old), new.novelty()
        self._holders = self._old.getnnz(0)
        self.expected = self._expected(new)
        chances = stats.poisson.sf(self._holders - 1, self.expected)
        self._has_surged = (self._holders > _LEAST_SURGE * self.expected) & (chances < _MOST_CHANCE)

    def _expected(self, new: NewDocuments) -> np.ndarray:
        """As in training, but more where the documents are longer or more of a word's topics."""
        model, usual = new.model, new.model.baseline
        rates = (usual.holders + 1) / usual.documents
        tokens = new.documents.lengths @ new.assigned.proportions
        mix = tokens @ new.assigned.topic_word.mean(0) / max(tokens.sum(), 1)
        rates *= (mix / model.word_frequencies).clip(1)
        rates = np.append(rates, np.full(len(new.unknown_words), rates.min() / 2))
        length = max(self._holders[: len(mix)].sum() / usual.holders.sum() * usual.documents, 1)
        return rates * length

    def clusters(self, count: int) -> np.ndarray:
        """[W, count] the words of clusters of the more novel documents."""
        is_shared = self._holders > 1
        is_evidence = self._has_surged if self._has_surged.sum() >= count else is_shared
        present = assignments.with_entries(self._old, np.ones(self._old.nnz, np.float32))
        keys = present[:, is_evidence if is_evidence.any() else self._holders > 0]
        rows = np.flatnonzero(keys.getnnz(1))
        scores = self._novelty[rows] * np.sqrt(keys.getnnz(1)[rows] / present.getnnz(1)[rows])
        rows = rows[scores >= np.median(scores)]
        labels = word_statistics.cluster_labels(keys[rows], count, np.random.default_rng(0))
        return present[rows].T @ np.eye(count, dtype=np.float32)[labels]

    def clear_themes(self) -> tuple[np.ndarray, np.ndarray]:
        """Like `fitted`, for as many themes as are distinct, common enough and new."""
        total = self._old.shape[0]
        counts, shares = np.zeros((len(self._holders), 0)), np.zeros((total, 0))
        if self._has_surged.any():
            counts, shares = self.fitted(self.clusters(min(_CANDIDATES, self._has_surged.sum())))
        least = max(_LEAST_DOCUMENTS, _LEAST_SHARE_OF_DOCUMENTS * total)
        while counts.shape[1]:
            sizes = np.bincount(_labels(shares) + 1, minlength=counts.shape[1] + 1)[1:]
            is_kept = (sizes >= least) & (self._surged_shares(counts) >= _LEAST_SURGED_SHARE)
            fewer = _merged(counts, self._has_surged)
            if fewer.shape == counts.shape:
                if is_kept.all():
                    break
                fewer = counts[:, is_kept]
            counts, shares = self.fitted(fewer)
        return counts, shares

    def fitted(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[W, M] words and [D, M] shares of the themes that start from some [W, M] counts."""
        old, owners, entries = self._old, self._owners, np.arange(self._old.nnz)
        ones = np.ones(old.nnz, np.float32)
        by_document = sparse.csr_matrix((ones, entries, old.indptr), (old.shape[0], old.nnz))
        by_word = sparse.csr_matrix((ones, (old.indices, entries)), (old.shape[1], old.nnz))
        lengths, counts = old.getnnz(1)[:, None], counts.astype(np.float32)
        taken = np.zeros((old.nnz, counts.shape[1]), np.float32)
        tokens = np.zeros((old.shape[0], counts.shape[1]), np.float32)
        for _ in range(_PASSES):
            own = tokens[owners]
            words = (counts[old.indices] - taken).clip(0) / ((counts.sum(0) - own).clip(0) + 10)
            pulls = (own - taken + _NEW_PRIOR) * words
            left = (lengths[:, 0] - tokens.sum(1))[owners] - (1 - taken.sum(1))
            total = pulls.sum(1) + (left.clip(0) + _OLD_PRIOR) * old.data
            taken = (pulls / total[:, None]).astype(np.float32)
            counts, tokens = by_word @ taken, by_document @ taken
        return counts, tokens / (lengths + _OLD_PRIOR)

    def _surged_shares(self, counts: np.ndarray) -> np.ndarray:
        scores = counts * np.log1p(counts / self.expected[:, None])
        leading = np.argsort(-scores, 0)[:_LEADING_WORDS]
        tokens = np.take_along_axis(counts, leading, 0)
        return (tokens * self._has_surged[leading]).sum(0) / tokens.sum(0).clip(1e-9)


def _labels(shares: np.ndarray) -> np.ndarray:
    floor = np.full((len(shares), 1), _LEAST_SHARE_OF_DOCUMENT)
    return np.hstack([floor, shares]).argmax(1) - 1


def _merged(counts: np.ndarray, is_compared: np.ndarray) -> np.ndarray:
    """Adds each theme to an earlier one whose surged words are like its own."""
    vectors = normalize(counts[is_compared].T)
    is_alike = (vectors @ vectors.T > _MOST_LIKENESS) | np.eye(len(vectors), dtype=bool)
    firsts = is_alike.argmax(1)
    return counts @ (firsts[:, None] == np.unique(firsts))
