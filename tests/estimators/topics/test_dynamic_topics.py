import numpy as np
import pytest
from scipy import optimize, sparse, special

import rll_jax
from rll_jax import InputError, TopicModel

TOPICS, WORDS, YEARS = 3, 60, np.arange(2000, 2010)
VOCABULARY = [f"w{i}" for i in range(WORDS)]


def plant(step_std):
    """[T, K, V] topics from embeddings on a random walk. Each topic keeps a third of the words."""
    rng = np.random.default_rng(0)
    words = rng.normal(size=(4, WORDS))
    walk = step_std * rng.normal(size=(len(YEARS), TOPICS, 4)).cumsum(0)
    own = 4 * np.eye(TOPICS).repeat(WORDS // TOPICS, axis=1)
    return special.softmax(own + (walk - walk.mean(0)) @ words, axis=-1)


def draw(topics, sizes=(100,) * 10, seed=1, prior_means=None):
    rng = np.random.default_rng(seed)
    periods = np.repeat(np.arange(len(YEARS)), sizes)
    logits = 2 * rng.normal(size=(len(periods), TOPICS))
    shares = special.softmax(logits + (0 if prior_means is None else prior_means[periods]), axis=1)
    counts = rng.multinomial(60, np.einsum("dk,dkv->dv", shares, topics[periods]))
    return sparse.csr_matrix(counts), YEARS[periods]


def fit(corpus, model="dynamic_etm", **options):
    options = {"num_topics": TOPICS, "embedding_size": 16, "batch_size": 50, **options}
    return TopicModel(model, **options).fit(corpus[0], times=corpus[1], vocabulary=VOCABULARY)


def order(model, planted):
    return optimize.linear_sum_assignment(-planted.mean(0) @ model.topic_word_.mean(0).T)[1]


def movement(topics):
    """The mean total variation between a topic in a period and its average."""
    return np.abs(topics - topics.mean(0)).sum(-1).mean() / 2


DRIFTING, STILL = plant(0.2), plant(0.0)


@pytest.fixture(scope="module")
def model():
    return fit(draw(DRIFTING))


def test_it_recovers_planted_drift_and_beats_static_etm(model):
    found = model.topic_word_[:, order(model, DRIFTING)]
    changes = [(x - x.mean(0)).ravel() for x in (found, DRIFTING)]
    assert np.corrcoef(changes)[0, 1] > 0.9
    assert movement(found) == pytest.approx(movement(DRIFTING), rel=0.2)
    counts, years = draw(DRIFTING, seed=2)
    assert model.score(counts, times=years) > fit(draw(DRIFTING), "etm").score(counts) + 0.03


def test_it_invents_no_drift_and_follows_the_shares():
    # The first topic grows; the fifth year has half as many documents, which must not matter.
    prior_means = np.outer(np.linspace(-1.5, 1.5, 10), [1, 0, 0])
    counts, years = draw(STILL, [100] * 4 + [50] + [100] * 5, prior_means=prior_means)
    model = fit((counts, years))
    assert movement(model.topic_word_) < movement(DRIFTING) / 5
    empty = sparse.csr_matrix((10, WORDS))
    expected = model.transform(empty, times=YEARS)[:, order(model, STILL)[0]]
    assert expected[-1] > expected[0] + 0.15
    assert expected[3] - 0.02 < expected[4] < expected[5] + 0.02


def test_the_user_sets_how_fast_topics_drift():
    assert movement(fit(draw(DRIFTING), topic_drift=0.002).topic_word_) < movement(DRIFTING) / 5


def test_gaps_stay_and_bands_widen_over_them():
    model = fit(draw(DRIFTING, [100, 100, 0, 0, 0, 100, 1, 100, 100, 100]), objective="rae")
    assert model.periods_ == [str(year) for year in YEARS]
    np.testing.assert_allclose(model.topic_word_.sum(-1), 1, atol=1e-5)
    assert "ignored_share" in model.history_[-1]
    middle, low, high = model.word_trends(0, model.top_words(3)[0])
    assert (low < middle).all()
    assert (middle < high).all()
    width = np.log(high / low).mean(1)
    assert width[3] > width[2] > width[1]
    assert width[6] > max(width[5], width[7])


def test_bands_hold_most_of_the_truth(model):
    inside = []
    for planted, topic in enumerate(order(model, DRIFTING)):
        words = model.top_words(10)[topic]
        _, low, high = model.word_trends(topic, words)
        truth = DRIFTING[:, planted, [VOCABULARY.index(word) for word in words]]
        inside.append((low <= truth) & (truth <= high))
    assert 0.6 < np.mean(inside) < 1


def test_new_dates_take_the_nearest_period_and_say_so(model):
    counts = draw(DRIFTING, seed=3)[0][[0, 0]]
    with pytest.warns(UserWarning, match="nearest") as caught:
        outside = model.transform(counts, times=[1990, "2031-05-01"])
    assert len(caught) == 2
    np.testing.assert_array_equal(outside, model.transform(counts, times=[2000, 2009]))
    with pytest.warns(UserWarning, match="no date"):
        np.testing.assert_array_equal(model.transform(counts, times=[2000, None]), outside)


def test_alone_in_a_batch_and_after_loading(model, tmp_path):
    counts, years = draw(DRIFTING, seed=3)
    together = model.transform(counts, times=years)
    np.testing.assert_allclose(model.transform(counts[-1], times=years[-1:]), together[-1:], 1e-4)
    model.save(tmp_path)
    loaded = rll_jax.load(tmp_path)
    assert loaded.periods_ == model.periods_
    np.testing.assert_array_equal(loaded.transform(counts, times=years), together)
    np.testing.assert_array_equal(loaded.word_trends(1, ["w3"]), model.word_trends(1, ["w3"]))


def test_undated_rows_are_counted_and_a_resumed_fit_is_the_same(tmp_path):
    counts, years = draw(DRIFTING)
    corpus = counts, [None, *years[1:]]
    options = {"period": "5y", "start": "random", "decay_epochs": 0, "validation_share": 0.1}
    fit(corpus, **options, epochs=1, workdir=tmp_path)
    resumed = fit(corpus, **options, epochs=2, workdir=tmp_path)
    assert resumed.periods_ == ["2000-2004", "2005-2009"]
    assert "1 of 1,000 documents have no date" in " ".join(resumed.notes_)
    assert np.isfinite(resumed.history_[-1]["validation_loss"])
    np.testing.assert_array_equal(resumed.topic_word_, fit(corpus, **options, epochs=2).topic_word_)


def test_bad_dates_and_sizes_are_refused(model):
    counts, years = draw(STILL)
    for times, message in [(None, "`times`"), (years[1:], "999 dates for 1,000")]:
        with pytest.raises(InputError, match=message):
            fit((counts, times))
        with pytest.raises(InputError, match=message):
            model.transform(counts, times=times)
    wide = sparse.eye(2, 40_000, format="csr")
    with pytest.raises(InputError, match="longer `period`"):
        TopicModel("dynamic_etm", period="month").fit(wide, times=[1950, 2020])


def test_the_order_of_day_and_month_is_remembered(tmp_path):
    texts = ["cats purr", "stocks fall"] * 14
    dates = [f"{day + 1:02}.{day % 3 + 1:02}.2020" for day in range(28)]
    model = rll_jax.TopicModel("dynamic_etm", num_topics=2, epochs=1, period="month")
    together = model.fit_transform(texts, times=dates)
    model.save(tmp_path)
    alone = rll_jax.load(tmp_path).transform(texts[6:7], times=["07.01.2020"])
    np.testing.assert_allclose(alone, together[6:7], atol=1e-6)
