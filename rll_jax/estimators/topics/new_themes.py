"""Finds the subjects of new documents that a topic model has no topic for.

The model's own explanation of each word is held fixed, and a few free topics compete with it. A
document is left out of the topics that explain it, so that none can live on a single document.
"""

import dataclasses
from typing import Self

import numpy as np
from scipy import sparse, stats
from scipy.sparse import csgraph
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
# A theme's average document must hold so many of its leading words, and of those that have surged.
_LEADING_WORDS = 5
_LEAST_WORDS_HELD = 1.1
_LEAST_SHARE_OF_DOCUMENT = 0.2
_LEAST_DOCUMENTS = 5
_LEAST_SHARE_OF_DOCUMENTS = 0.005
# Two themes are one if the documents of one hold the other's words this often, beside its own.
_LEAST_OVERLAP = 0.2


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
        scores = _excess(self.counts, self.expected)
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
        least = np.maximum(_LEAST_SURGE * self.expected, _LEAST_DOCUMENTS)
        self._has_surged = (self._holders >= least) & (chances < _MOST_CHANCE)
        # The words that a given vocabulary lacks may have been common all along.
        self._has_surged[known.shape[1] :] &= model.vocabulary.is_chosen
        self._present = assignments.with_entries(self._old, np.ones(self._old.nnz, np.float32))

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
        present = self._present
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
        least_held = _LEAST_WORDS_HELD
        while counts.shape[1]:
            members = _labels(shares)[:, None] == np.arange(counts.shape[1])
            held = self._words_held(counts, members)
            is_clear = (members.sum(0) >= least) & (held.diagonal() >= least_held)
            fewer = _merged(counts, held, is_clear)
            if fewer.shape == counts.shape:
                break
            counts, shares = self.fitted(fewer)
            least_held = 0  # With fewer rivals a theme takes vaguer documents, but is no less real.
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

    def _words_held(self, counts: np.ndarray, members: np.ndarray) -> np.ndarray:
        """[M, M] how many of a row's leading, surged words the average member of a column holds."""
        shares = self._present.T @ normalize(members.astype(np.float32), "l1", axis=0)
        leading = np.argsort(-_excess(counts, self.expected), 0)[:_LEADING_WORDS]
        return (shares * self._has_surged[:, None])[leading].sum(0)


def _excess(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return counts * np.log1p(counts / expected[:, None])


def _labels(shares: np.ndarray) -> np.ndarray:
    floor = np.full((len(shares), 1), _LEAST_SHARE_OF_DOCUMENT)
    return np.hstack([floor, shares]).argmax(1) - 1


def _merged(counts: np.ndarray, held: np.ndarray, is_clear: np.ndarray) -> np.ndarray:
    """The clear themes, with any others added whose documents often hold their words."""
    is_within = (held >= _LEAST_OVERLAP * held.diagonal()[:, None]) & is_clear[:, None]
    _, families = csgraph.connected_components(is_within)
    return counts @ (families[:, None] == np.unique(families[is_clear]))
