"""What a topic model remembers of its training texts, so that it can tell what is new.

It keeps no text. A *landmark* is the mean of a few similar documents, in words or in embeddings.
"""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import cluster, exceptions
from sklearn.preprocessing import normalize

from rll_jax.estimators.topics import assignments

MOST_DOCUMENTS = 12_000

_DOCUMENTS_A_LANDMARK = 4
_MOST_LANDMARKS = 6000
_LANDMARK_WORDS = 100
# Documents are grouped by their weightiest words alone, which is several times as fast.
_GROUPING_WORDS = 30
_GROUPING_PASSES = 2
_DOCUMENTS_A_CENTRE = 10
_MOST_CENTRES = 500
_NEAREST = 3
_ROWS_AT_ONCE = 1000


@dataclasses.dataclass(frozen=True)
class Baseline:
    """A summary of the training texts, or of a sample of them.

    Attributes:
        texts: How many there were; 0 if the model has no record, so that the rest is a guess.
        sampled_texts: How many of them were read.
        shares: [atoms] their mean proportions.
        documents: How many documents they were cut into.
        holders: [V] how many of those hold each word.
        landmarks: [L, V] tf-idf vectors of length 1.
        centres: [C, E] embeddings of length 1, or [0, 0].
    """

    texts: float
    sampled_texts: float
    shares: np.ndarray
    documents: float
    holders: np.ndarray
    landmarks: sparse.csr_matrix
    centres: np.ndarray

    @classmethod
    def guessed(
        cls, topic_word: np.ndarray, tokens: np.ndarray, directions: np.ndarray | None
    ) -> Self:
        """From [atoms, V] topics, their sizes as shares, and any [K, E] embeddings of theirs."""
        documents, length = 10_000, 50
        holders = documents * -np.expm1(-length * tokens @ topic_word / tokens.sum())
        weights = np.sqrt(topic_word) * _rarity(holders, documents)
        landmarks = normalize(_pruned(sparse.csr_matrix(weights), _LANDMARK_WORDS))
        centres = np.zeros((0, 0)) if directions is None else normalize(directions)
        return cls(0, 0, tokens, documents, holders, landmarks, centres)

    @classmethod
    def empty(cls, atoms: int, words: int) -> Self:
        """Of no texts."""
        landmarks = sparse.csr_matrix((0, words), dtype=np.float32)
        return cls(0, 0, np.zeros(atoms), 0, np.zeros(words), landmarks, np.zeros((0, 0)))

    def plus(
        self,
        counts: sparse.csr_matrix,
        shares: np.ndarray,
        embeddings: np.ndarray | None,
        growth: float = 1,
    ) -> Self:
        """With more texts.

        Args:
            counts: [D, V] their documents, of which none is empty.
            shares: [texts, atoms].
            embeddings: [D, E], if any.
            growth: How many times as many texts these stand for.
        """
        rng = np.random.default_rng(0)
        texts, documents = growth * len(shares), self.documents + growth * counts.shape[0]
        holders = self.holders + growth * counts.getnnz(0)
        vectors = normalize(_weighted(counts, _rarity(holders, documents)))
        landmarks = sparse.vstack([self.landmarks, _landmarks(vectors, rng)], "csr")
        centres = self.centres
        if embeddings is not None:
            centres = np.vstack([centres.reshape(-1, embeddings.shape[1]), _centres(embeddings)])
        is_guess = self.documents and not self.texts
        total = self.texts * self.shares + growth * shares.sum(0)
        return type(self)(
            0 if is_guess else self.texts + texts,
            self.sampled_texts + len(shares),
            self.shares if is_guess else total / (self.texts + texts),
            documents,
            holders,
            landmarks[np.sort(rng.permutation(landmarks.shape[0])[:_MOST_LANDMARKS])],
            centres[np.sort(rng.permutation(len(centres))[: 2 * _MOST_CENTRES])],
        )

    def with_parts(self, whole: Sequence[int], fractions: np.ndarray) -> Self:
        """With the parts of a split."""
        parts = self.shares[whole].sum() * fractions
        return dataclasses.replace(self, shares=np.append(self.shares, parts))

    def with_room(self, words: int, before_atom: int, topics: int) -> Self:
        """For a larger vocabulary, and for more fitted topics."""
        entries = self.landmarks.data, self.landmarks.indices, self.landmarks.indptr
        return dataclasses.replace(
            self,
            shares=np.insert(self.shares, [before_atom] * topics, 0),
            holders=np.pad(self.holders, (0, words - len(self.holders))),
            landmarks=sparse.csr_matrix(entries, (self.landmarks.shape[0], words)),
        )

    def likeness(self, counts: sparse.csr_matrix, unknown: sparse.csr_matrix) -> np.ndarray:
        """[D] mean cosines with the nearest landmarks, given known and unknown words' counts."""
        rarity = _rarity(self.holders, self.documents)
        vectors = [_weighted(counts, rarity), _weighted(unknown, rarity.max())]
        known = normalize(sparse.hstack(vectors, "csr"))[:, : counts.shape[1]]
        by_word, nearest = self.landmarks.T.tocsr(), np.zeros(counts.shape[0])
        for rows in _blocks(counts.shape[0]):
            cosines = np.sort((known[rows] @ by_word).toarray(), axis=1)
            nearest[rows] = cosines[:, -_NEAREST:].sum(1) / _NEAREST
        return nearest

    def closeness(self, embeddings: np.ndarray) -> np.ndarray:
        """[D] cosines with the nearest centre."""
        return (normalize(embeddings) @ self.centres.T).max(1)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What is saved."""
        return {
            "sizes": np.array([self.texts, self.sampled_texts, self.documents], float),
            "shares": self.shares,
            "holders": self.holders,
            "landmark_weights": self.landmarks.data.astype(np.float32),
            "landmark_words": self.landmarks.indices,
            "landmark_starts": self.landmarks.indptr,
            "centres": self.centres.astype(np.float32),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Undoes `to_arrays`."""
        (texts, sampled, documents), holders = arrays["sizes"], arrays["holders"]
        entries = arrays["landmark_weights"], arrays["landmark_words"], arrays["landmark_starts"]
        landmarks = sparse.csr_matrix(entries, (len(entries[2]) - 1, len(holders)))
        return cls(
            texts, sampled, arrays["shares"], documents, holders, landmarks, arrays["centres"]
        )


class Deferred:
    """A baseline that is worked out when it is first needed, so that a fit does not wait for it."""

    def __init__(self, make: Callable[[], Baseline]) -> None:
        self._make = make

    @functools.cached_property
    def value(self) -> Baseline:
        """The baseline. The documents that it was made from are then let go."""
        value = self._make()
        del self._make
        return value

    def __getstate__(self) -> dict[str, Any]:
        return {"value": self.value}


def _rarity(holders: np.ndarray, documents: float) -> np.ndarray:
    return np.log((documents + 2) / (holders + 1)).astype(np.float32)


def _weighted(counts: sparse.csr_matrix, rarity: np.ndarray) -> sparse.csr_matrix:
    """tf-idf. Fractions of a token, which given counts may have, count as they are."""
    values = counts.data.astype(np.float32)
    frequencies = np.minimum(values, 1) + np.log(values.clip(1))
    by_word = np.broadcast_to(rarity, counts.shape[1])
    return assignments.with_entries(counts, frequencies * by_word[counts.indices])


def _landmarks(vectors: sparse.csr_matrix, rng: np.random.Generator) -> sparse.csr_matrix:
    """The means of small clusters. A document that is in one by itself is not kept."""
    total, keys = vectors.shape[0], _pruned(vectors, _GROUPING_WORDS)
    count = -(-total // _DOCUMENTS_A_LANDMARK)
    means = keys[rng.choice(total, count, replace=False)]
    for _ in range(_GROUPING_PASSES):
        by_word = means.T.tocsr()
        labels = np.hstack([(keys[rows] @ by_word).toarray().argmax(1) for rows in _blocks(total)])
        entries = np.ones(total, np.float32), (labels, np.arange(total))
        sums = sparse.csr_matrix(entries, (count, total)) @ vectors
        means = normalize(_pruned(sums, _LANDMARK_WORDS))
    return means[np.bincount(labels, minlength=count) > 1]


def _centres(embeddings: np.ndarray) -> np.ndarray:
    count = min(-(-len(embeddings) // _DOCUMENTS_A_CENTRE), _MOST_CENTRES)
    means = cluster.KMeans(count, init="random", n_init=1, max_iter=5, random_state=0)
    with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
        return normalize(means.fit(normalize(embeddings)).cluster_centers_)


def _pruned(matrix: sparse.csr_matrix, most: int) -> sparse.csr_matrix:
    """Each row's largest entries."""
    rows = assignments.owners(matrix)
    order = np.argsort(rows - matrix.data.astype(float) / (2 * matrix.data.max(initial=1e-9)))
    values = matrix.data.copy()
    values[order[np.arange(len(order)) - matrix.indptr[rows] >= most]] = 0
    pruned = assignments.with_entries(matrix, values)
    pruned.eliminate_zeros()
    return pruned


def _blocks(total: int) -> list[slice]:
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, total, _ROWS_AT_ONCE)]
