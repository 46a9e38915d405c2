import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from rll_jax.evaluation import decisions
from rll_jax.evaluation.classification import Answers, ProbabilityScorer


def test_the_curve_gives_scikit_learns_scores_with_ties_and_weights():
    rng = np.random.default_rng(0)
    positive, weights = rng.random(500) < 0.2, rng.integers(3, size=500)
    scores = np.round(rng.normal(positive), 1)
    curve = decisions.Ranking(scores, positive).curve(weights)
    expected = [
        score(positive, scores, sample_weight=weights)
        for score in (metrics.roc_auc_score, metrics.average_precision_score)
    ]
    assert [curve.roc_auc, curve.average_precision] == pytest.approx(expected)


def test_the_blend_undoes_overconfidence_and_drops_noise():
    rng = np.random.default_rng(0)
    true = rng.normal(size=(20_000, 3))
    labels = rng.multinomial(1, special.softmax(true, axis=1)).argmax(1)
    scores = np.stack([4 * true + [2, 0, 0], rng.normal(size=true.shape)])
    blend, _ = decisions.fit_blend(scores, labels, np.ones(len(labels)))
    np.testing.assert_allclose(blend.weights, [0.25, 0], atol=0.02)
    assert blend.bias[1] - blend.bias[0] == pytest.approx(0.5, abs=0.06)


def test_intervals_widen_when_rows_are_copies_within_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(100).repeat(9)
    labels = rng.integers(2, size=100)
    logits = rng.normal(np.eye(2)[labels])[groups]
    scorer = ProbabilityScorer(
        labels[groups], Answers.of([logits], labels[groups], [0, 1]), [0, 1], 1
    )
    for name, score in scorer.scores().items():
        alone, grouped = scorer.intervals()[name], scorer.intervals(groups)[name]
        assert grouped[0] < score < grouped[1]
        assert 2.2 < np.ptp(grouped) / np.ptp(alone) < 4
