import numpy as np

from rll_jax.evaluation import topic_summaries

PROPORTIONS = np.array([[1.0, 0.0], [0.5, 0.5], [0.8, 0.2], [0.3, 0.7], [0.1, 0.9]])
LENGTHS = np.array([1, 0, 30, 30, 30])
GROUPS = np.array([0, 1, 0, 2, -1])


def test_a_document_is_quoted_for_one_topic_alone():
    assert topic_summaries.distinct_documents(PROPORTIONS, LENGTHS, 2).tolist() == [[2, -1], [4, 3]]


def test_typical_documents_are_never_empty_or_one_word():
    typical = topic_summaries.typical_documents(PROPORTIONS, LENGTHS, 4)
    assert typical.tolist() == [[2, 3, 4, -1], [4, 3, 2, -1]]
    assert topic_summaries.typical_documents(PROPORTIONS, np.ones(5), 1).tolist() == [[-1], [-1]]


def test_a_corpus_of_short_documents_offers_its_longer_half():
    typical = topic_summaries.typical_documents(PROPORTIONS, np.array([2, 4, 3, 5, 6]), 2)
    assert typical.tolist() == [[1, 3], [4, 3]]


def test_typical_documents_by_group_are_rows_of_the_whole_corpus():
    typical = topic_summaries.typical_documents_by_group(PROPORTIONS, LENGTHS, GROUPS, 3, 2)
    assert typical[:, 0].tolist() == [[2, -1], [-1, -1], [3, -1]]


def test_a_rare_subject_is_used_and_a_topic_held_up_by_the_prior_is_not():
    proportions = np.array([[0.96, 0.02, 0.02]] * 999 + [[0.02, 0.96, 0.02]])
    assert topic_summaries.unused_topics(proportions, np.ones(1000)).tolist() == [2]


def test_risers_and_fallers_move_the_way_they_are_named():
    topic_word = np.array([[[0.1, 0.2, 0.6, 0.1]], [[0.1, 0.2, 0.6, 0.1]], [[0.2, 0.5, 0.2, 0.1]]])
    rose, fell = topic_summaries.risers_and_fallers(topic_word, 3)
    assert (rose.tolist(), fell.tolist()) == ([[1, 0, -1]], [[2, -1, -1]])
    assert np.all(np.array(topic_summaries.risers_and_fallers(topic_word, end=1)) == -1)


def test_pairs_are_found_though_all_correlations_are_negative():
    rng = np.random.default_rng(0)
    mixed = np.tile([0.5, 0.5, 0, 0, 0], (60, 1))
    proportions = np.vstack([rng.dirichlet(np.full(5, 0.05), 2000), mixed])
    assert np.corrcoef(proportions.T)[0, 1] < 0
    first, second, lifts = topic_summaries.pairs(proportions, np.ones(len(proportions)))
    assert (first[0], second[0]) == (0, 1) and lifts[0] > 1.2
