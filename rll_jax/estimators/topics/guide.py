"""Finds the topic that leads each document, from its embedding together with its words."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, special
from sklearn import cluster, exceptions, neighbors
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from rll_jax.estimators.topics import seeding

_MOST_DOCUMENTS = 30_000
_NEIGHBOURS = 10
_SMOOTHINGS = 4
_CLUSTERED_AXES = 64
_EM_STEPS = 10
# An embedding's axes are far from Gaussian, and its evidence is far less sure than it seems.
_SHRINKAGE = 0.5
_TEMPERATURE = 4.0
_WORD_PRIOR = 0.1
# Nor are a long document's words independent, so they count as no more than so many.
_MOST_TOKENS = 10
# A mixture is sure of one topic even for a document with two, so its answer is softened.
_SOFTNESS = 3.0


class Guide(NamedTuple):
    """A mixture in which a document has one topic, with a Gaussian embedding and a bag of words.

    Attributes:
        centre: [E] the mean of the training documents' embeddings.
        kernel: [E, K] from centred embeddings of unit length to logits.
        bias: [K] added to those.
        words: [V, K] log-probabilities.
    """

    centre: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    words: np.ndarray

    @classmethod
    def fit(
        cls,
        vectors: np.ndarray,
        counts: sparse.csr_matrix,
        topics: int,
        seed: int,
        anchors: np.ndarray | None = None,
    ) -> Self:
        """Clusters [D, E] embeddings, and refines that by EM in which neighbours pull together.

        With the `seeding.anchors` of seed words, a document that has one stays in its topic.
        """
        rows = np.random.default_rng(seed).permutation(len(vectors))[:_MOST_DOCUMENTS]
        vectors, counts = normalize(vectors[rows]), _capped(counts[rows])
        centre = vectors.mean(0)
        points = normalize(vectors - centre)
        size = int(np.clip(len(rows) // (2 * topics), 1, _NEIGHBOURS + 1))
        nearest = neighbors.kneighbors_graph(points, size, include_self=True)
        graph = nearest.astype(np.float32) / size
        shares = np.eye(topics, dtype=np.float32)[_clusters(points, graph, topics, seed)]
        pins = np.zeros_like(shares)
        if anchors is not None:
            seeded = seeding.document_shares(counts, anchors)
            shares = shares[:, seeding.order(seeded.T @ shares)]
            pins[:, : seeded.shape[1]] = normalize(seeded, "l1")
        is_pinned = pins.any(1, keepdims=True)
        for _ in range(_EM_STEPS):
            guide = cls._likeliest(centre, points, counts, np.where(is_pinned, pins, shares))
            shares = normalize((graph @ guide.posterior(points, counts)) ** 2, "l1")
        shares = np.where(is_pinned, pins, shares)
        return cls._likeliest(centre, points, counts, shares)

    def __call__(self, vectors: np.ndarray, counts: sparse.csr_matrix) -> np.ndarray:
        """[D, K] each topic's share of each document; all 0 where a vector is."""
        if not len(vectors):
            return np.zeros((0, len(self.bias)), np.float32)
        points = normalize(normalize(vectors) - self.centre)
        return self.posterior(points, _capped(counts), _SOFTNESS) * vectors.any(1, keepdims=True)

    def with_topics(
        self, vectors: np.ndarray, counts: sparse.csr_matrix, shares: np.ndarray
    ) -> Self:
        """With more topics, given their [D, n] shares of some documents.

        The training documents' spread is gone, so theirs is round, and as tight as the others'.
        """
        points, weights = normalize(normalize(vectors) - self.centre), shares**2 + 1e-9
        means = points.T @ weights / weights.sum(0)
        tightness = np.median(np.square(self.kernel).sum(0) / (-2 * self.bias).clip(1e-9))
        words = _capped(counts).T @ weights / weights.max(0) + _WORD_PRIOR
        more = tightness * means, -0.5 * tightness * (means**2).sum(0), np.log(words / words.sum(0))
        pairs = zip(self[1:], more, strict=True)
        return type(self)(self.centre, *(np.concatenate(x, -1, dtype=np.float32) for x in pairs))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What is saved."""
        return {
            "centre": self.centre,
            "kernel": self.kernel,
            "bias": self.bias,
            "words": self.words,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Undoes `to_arrays`."""
        return cls(arrays["centre"], arrays["kernel"], arrays["bias"], arrays["words"])

    def posterior(
        self, points: np.ndarray, counts: sparse.csr_matrix, softness: float = 1
    ) -> np.ndarray:
        """[D, K] each topic's chance, given centred embeddings of unit length and capped counts."""
        logits = points @ self.kernel + self.bias + counts @ self.words
        return special.softmax(logits / softness, axis=1).astype(np.float32)

    @classmethod
    def _likeliest(
        cls, centre: np.ndarray, points: np.ndarray, counts: sparse.csr_matrix, shares: np.ndarray
    ) -> Self:
        sizes = shares.sum(0) + 1e-3
        means = (points.T @ shares / sizes).astype(float)
        spread = (points.T @ points - means * sizes @ means.T) / len(points)
        # The constant serves documents that are all the same.
        even = (np.trace(spread) + 1e-3) / len(spread) * np.eye(len(spread))
        kernel = np.linalg.solve(spread + _SHRINKAGE * (even - spread), means) / _TEMPERATURE
        words = counts.T @ shares + _WORD_PRIOR
        arrays = centre, kernel, -0.5 * (means * kernel).sum(0), np.log(words / words.sum(0))
        return cls(*(x.astype(np.float32) for x in arrays))


def _clusters(points: np.ndarray, graph: sparse.csr_matrix, count: int, seed: int) -> np.ndarray:
    """[D] k-means of the points, after each has been averaged with its neighbours."""
    for _ in range(_SMOOTHINGS):
        points = graph @ points
    rank = max(_CLUSTERED_AXES, count)
    axes, lengths, _ = randomized_svd(normalize(points), rank, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
        means = cluster.KMeans(min(count, len(points)), n_init=10, random_state=seed)
        return means.fit_predict(normalize(axes * lengths))


def _capped(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    lengths = np.asarray(counts.sum(1), np.float32).ravel()
    return sparse.diags(_MOST_TOKENS / lengths.clip(_MOST_TOKENS)) @ counts.astype(np.float32)
