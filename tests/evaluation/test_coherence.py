import itertools

import numpy as np
import pytest
from scipy import sparse

from rll_jax.evaluation import coherence


def peaked(*word_lists, size=40):
    topics = np.full((len(word_lists), size), 1e-4)
    for topic, words in zip(topics, word_lists, strict=True):
        topic[list(words)] = 0.7 ** np.arange(len(words))
    return topics / topics.sum(1, keepdims=True)


def test_top_words_break_ties_by_column_and_keep_leading_axes():
    assert coherence.top_words([[[0.2, 0.4, 0.2, 0.2]]], 3).tolist() == [[[1, 0, 2]]]
    assert coherence.top_words([[0.1, 0.9]], 10).tolist() == [[1, 0]]


def test_npmi_of_inseparable_independent_disjoint_absent_and_ubiquitous_words():
    counts = np.zeros((4, 40), int)
    counts[:, :7] = [
        [1, 5, 1, 0, 0, 1, 1],
        [2, 1, 0, 0, 0, 1, 1],
        [0, 0, 1, 1, 0, 1, 1],
        [0, 0, 0, 1, 0, 1, 1],
    ]
    topics = peaked([0, 1], [0, 2], [0, 3], [0, 4], [5, 6])
    np.testing.assert_allclose(coherence.npmi(topics, counts, 2), [1, 0, -1, -1, 1], atol=1e-12)


def test_npmi_equals_the_formula_pair_by_pair():
    rng = np.random.default_rng(0)
    counts, topics = rng.poisson(0.6, (80, 40)), rng.dirichlet(np.full(40, 0.1), 4)

    def pair(a, b):
        both = np.mean((counts[:, a] > 0) & (counts[:, b] > 0))
        return np.log(both / np.mean(counts[:, a] > 0) / np.mean(counts[:, b] > 0)) / -np.log(both)

    expected = [
        np.mean([pair(a, b) for a, b in itertools.combinations(np.argsort(topic)[-10:], 2)])
        for topic in topics
    ]
    np.testing.assert_allclose(coherence.npmi(topics, sparse.csr_array(counts)), expected)


@pytest.mark.parametrize("window", [2, 10, 25])
def test_windowed_npmi_equals_gensim(window, monkeypatch):
    gensim = pytest.importorskip("gensim")
    monkeypatch.setattr(coherence, "_BLOCK_TOKENS", 300)
    rng = np.random.default_rng(1)
    topics = rng.dirichlet(np.full(60, 0.1), 4)
    documents = [rng.choice(60, length, p=topics[length % 4]) for length in range(70)]
    texts = [[f"w{word}" for word in document] for document in documents]
    peer = gensim.models.CoherenceModel(
        topics=[[f"w{word}" for word in words] for words in coherence.top_words(topics)],
        texts=texts,
        dictionary=gensim.corpora.Dictionary(texts),
        coherence="c_npmi",
        window_size=window,
        topn=10,
        processes=1,
    )
    ours = coherence.windowed_npmi(topics, documents, window=window)
    np.testing.assert_allclose(ours, peer.get_coherence_per_topic(), atol=1e-9)


@pytest.mark.parametrize("documents", [[], [[]], [[0, 5, 0]]])
def test_windowed_npmi_is_finite_when_a_top_word_never_occurs(documents):
    assert coherence.windowed_npmi(peaked([0, 1]), documents, top=2).tolist() == [-1.0]


def test_a_flat_topic_earns_no_coherence_or_diversity():
    topics = np.vstack([peaked([10, 11]), np.full(40, 1 / 40)])
    assert coherence.npmi(topics, np.ones((3, 40)), top=2).tolist() == [1, 0]
    assert coherence.diversity(topics, top=2) == 0.5


def test_diversity_is_the_share_of_distinct_top_words():
    assert coherence.diversity(peaked([0, 1, 2], [2, 3, 0]), top=3) == pytest.approx(4 / 6)


def test_topics_are_duplicates_from_seven_shared_words():
    topics = peaked(range(10), range(3, 13), range(7, 17), range(10))
    assert coherence.duplicate_topics(topics) == [(0, 1, 7), (0, 3, 10), (1, 3, 7)]


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="40 words, counts 41"):
        coherence.npmi(peaked([0, 1]), np.ones((2, 41)))
    with pytest.raises(ValueError, match=r"\[K, V\]"):
        coherence.diversity(np.ones((2, 3, 4)))


def test_two_disjoint_topics_of_equally_likely_words_are_not_flat():
    halves = np.kron(np.eye(2), np.ones(30))
    assert coherence.diversity(halves / 30) == 1
    assert coherence.npmi(halves / 30, halves).tolist() == pytest.approx([1, 1])
