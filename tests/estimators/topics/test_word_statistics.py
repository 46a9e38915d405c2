import numpy as np
from scipy import sparse

from rll_jax.estimators.topics import word_statistics


def two_subjects():
    rates = np.kron(np.eye(2), np.ones((30, 5)))
    return sparse.csr_matrix(np.random.default_rng(0).poisson(2 * rates))


def test_clusters_part_the_subjects_and_keep_every_token():
    counts = two_subjects()
    clusters = word_statistics.cluster_counts(counts, 2, np.random.default_rng(0))
    np.testing.assert_array_equal(clusters.sum(1), word_statistics.word_totals(counts))
    assert sorted((clusters.T > 0).tolist()) == [[False] * 5 + [True] * 5, [True] * 5 + [False] * 5]


def test_words_of_one_subject_have_like_vectors():
    vectors = word_statistics.latent_semantics(two_subjects(), 2, np.random.default_rng(0))
    np.testing.assert_allclose(vectors @ vectors.T, np.kron(np.eye(2), np.ones((5, 5))), atol=1e-3)


def test_vectors_may_be_longer_than_the_matrix_has_rank():
    vectors = word_statistics.latent_semantics(two_subjects(), 64, np.random.default_rng(0))
    assert vectors.shape == (10, 64)


def test_associations_cover_the_most_widespread_words():
    rows = [[1, 2, 0, 0, 0]] * 50 + [[0, 0, 1, 0, 0]] * 49 + [[0, 0, 0, 9, 0]]
    table, places = word_statistics.associations(sparse.csr_matrix(rows), 3)
    assert places.tolist() == [0, 1, 2, -1, -1]
    assert table[0, 1] > 0.99
    assert table[0, 2] < -0.8
