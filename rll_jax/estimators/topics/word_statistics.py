"""Cheap summaries of a count matrix, which give topic models their starting points."""

import numpy as np
import threadpoolctl
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from rll_jax import iterators

_CLUSTERING_PASSES = 8
_POOLED_CENTRES = 800
_EM_STEPS = 50


def sample_documents(
    counts: sparse.csr_matrix, limit: int, rng: np.random.Generator
) -> sparse.csr_matrix:
    """Returns at most `limit` rows, so that a summary's cost does not grow with the corpus."""
    if counts.shape[0] <= limit:
        return counts
    return counts[np.sort(rng.choice(counts.shape[0], limit, replace=False))]


def word_totals(counts: sparse.csr_matrix) -> np.ndarray:
    """Returns [V] how often each word occurs."""
    return np.asarray(counts.sum(0), np.float64).ravel()


def topic_totals(topic_word: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Returns the [K] sizes at which [K, V] topics best explain [V] words' totals, by EM."""
    sizes = np.ones(len(topic_word))
    for _ in range(_EM_STEPS):
        sizes *= topic_word @ (totals / (sizes @ topic_word + 1e-30))
    return sizes.astype(np.float32)


def cluster_counts(
    counts: sparse.csr_matrix, num_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """Clusters documents, and returns [V, clusters] word counts."""
    labels = cluster_labels(counts, num_clusters, rng)
    return (_members(labels, num_clusters).tocsr() @ counts).toarray().T


def cluster_labels(
    counts: sparse.csr_matrix, num_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """Returns [D] each document's cluster.

    One run of k-means depends much on its seed. So many runs, on the leading directions of tf-idf,
    pool their centres, and Ward's method finds the groups that those fall in.
    """
    # The runs fill the cores, often beside a compiler. BLAS's threads would spin as they waited.
    with threadpoolctl.threadpool_limits(1, "blas"):
        return _pooled_k_means(counts, num_clusters, rng)


def _pooled_k_means(
    counts: sparse.csr_matrix, num_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    rank, seed = min(3 * num_clusters // 2 + 10, *counts.shape), int(rng.integers(1 << 31))
    left, values, _ = randomized_svd(_tf_idf(counts), rank, n_iter=7, random_state=seed)
    points = normalize(left * values)

    def k_means(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for _ in range(_CLUSTERING_PASSES):
            labels = (points @ centres.T).argmax(1)
            centres = normalize(_members(labels, num_clusters) @ points)
        return centres, labels

    runs = np.clip(_POOLED_CENTRES // num_clusters, 2, 32)
    starts = [rng.choice(points, num_clusters) for _ in range(runs)]
    pool = np.vstack([centres for centres, _ in iterators.mapped(k_means, starts)])
    groups = hierarchy.fcluster(hierarchy.linkage(pool, "ward"), num_clusters, "maxclust") - 1
    return k_means(normalize(_members(groups, num_clusters) @ pool))[1]


def latent_semantics(counts: sparse.csr_matrix, size: int, rng: np.random.Generator) -> np.ndarray:
    """Returns [V, size] word vectors of length 1, from an SVD of the tf-idf matrix."""
    rank = min(size, *counts.shape)
    seed = int(rng.integers(1 << 31))
    _, values, vectors = randomized_svd(_tf_idf(counts), rank, n_iter=3, random_state=seed)
    return np.pad(normalize(vectors.T * np.sqrt(values)), [(0, 0), (0, size - rank)])


def associations(counts: sparse.csr_matrix, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Measures how much the most widespread words keep each other's company.

    Args:
        counts: [documents, V].
        size: M, the most words to cover.

    Returns:
        [M, M] NPMI by documents, and [V] each word's row in it or -1.
    """
    frequency = counts.getnnz(0)
    words = np.argsort(-frequency, kind="stable")[: min(size, np.count_nonzero(frequency))]
    places = np.full(counts.shape[1], -1, np.int32)
    places[words] = np.arange(len(words))
    present = (counts[:, words] > 0).astype(np.float32)
    # One more document, without words, keeps every share below 1.
    both = (present.T @ present).toarray() / np.float32(counts.shape[0] + 1)
    log_alone = np.log(both.diagonal())
    never_met = np.float32(0.01 / counts.shape[0])
    return (log_alone[:, None] + log_alone) / np.log(both + never_met) - 1, places


def blank_associations(counts: sparse.csr_matrix, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Zeros in the shapes of `associations`."""
    size = min(size, int(np.count_nonzero(counts.getnnz(0))))
    return np.zeros((size, size), np.float32), np.zeros(counts.shape[1], np.int32)


def _members(labels: np.ndarray, size: int) -> sparse.csc_matrix:
    """[size, N] ones, whose product with [N, D] rows adds up those of each label."""
    entries = np.ones(len(labels), np.float32), labels, np.arange(len(labels) + 1)
    return sparse.csc_matrix(entries, (size, len(labels)))


def _tf_idf(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts.astype(np.float32))
