import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rll_jax import InputError
from rll_jax.evaluation import effects
from rll_jax.preprocessing.design import Design

SHAPES = {
    "flat": lambda day: 0.08 + 0 * day,
    "burst": lambda day: 0.03 + 0.2 * np.exp(-0.5 * ((day - 250) / 10) ** 2),
    "step": lambda day: 0.02 + 0.1 * (day > 240),
}


def regression(shares, frame, formula, cluster=None):
    design = Design.of(frame, formula, np.ones(len(shares), bool), cluster)
    return shares, design, list(map(str, range(shares.shape[1])))


def noisy(rng, means, copies):
    """Skewed, as real shares are. Each of the copies is a topic of its own."""
    means = np.broadcast_to(means.reshape(len(means), -1), (len(means), copies))
    return rng.beta(2 * means, 2 * (1 - means))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("speakers", [None, 12])
def test_bands_cover_planted_curves(shape, speakers):
    rng = np.random.default_rng(0)
    day, means = (day := rng.integers(1, 366, 2000)), SHAPES[shape](day)[:, None]
    speaker = speakers and rng.integers(speakers, size=2000)
    if speakers:
        means = means * rng.gamma(6, 1 / 6, (speakers, 100))[speaker]
    shares = noisy(rng, means.clip(0, 0.9), 100)

    def coverage(cluster):
        bands = effects.expected_shares(*regression(shares, {"day": day}, "s(day)", cluster), "day")
        assert (bands["high"] - bands["low"]).mean() < 0.07
        return SHAPES[shape](bands["day"]).between(bands["low"], bands["high"]).mean()

    assert 0.92 < coverage(speaker) < 0.995
    if speakers and shape == "flat":
        assert coverage(None) < 0.85


def test_a_late_burst_leaves_no_trace_in_the_spring():
    rng = np.random.default_rng(0)
    day = rng.integers(1, 366, 4000)
    arguments = regression(noisy(rng, SHAPES["burst"](day), 20), {"day": day}, "s(day)")
    curve = effects.expected_shares(*arguments, "day").groupby("day")["estimate"].mean()
    assert curve[250] > 0.2 and (curve[:200] - 0.03).abs().max() < 0.01
    assert (effects.table(*arguments).query("at < 200")["p_value"] < 0.05).mean() < 0.05


def test_each_group_gets_its_own_curve_whichever_is_the_base():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"day": rng.integers(1, 366, 4000), "side": rng.choice([*"ab"], 4000)})
    shares = noisy(rng, np.where(frame["side"] == "b", SHAPES["step"](frame["day"]), 0.02), 3)
    arguments = regression(shares, frame, "side * s(day)")
    bands = effects.expected_shares(*arguments, "day", "side")
    assert list(bands) == ["topic", "day", "side", "estimate", "low", "high", "name"]
    late = bands.query("day > 280").groupby("side")["estimate"].mean()
    assert late.to_dict() == pytest.approx({"a": 0.02, "b": 0.12}, abs=0.015)
    rebased = regression(shares, frame, "base(side, 'b') * s(day)")
    pd.testing.assert_frame_equal(
        effects.expected_shares(*rebased, "day", "side"), bands, atol=1e-6
    )
    gap = effects.table(*arguments).set_index("term").loc["side: b vs a (at day 325)", "estimate"]
    at = bands.query("day == 325").pivot(index="topic", columns="side", values="estimate")
    np.testing.assert_allclose(gap, at["b"] - at["a"])
    assert "side: a vs b (at day 325)" in {*effects.table(*rebased)["term"]}


def test_group_means_are_the_plain_ones_and_other_columns_are_averaged_over():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"arm": [0, 1] * 200, "age": rng.normal(size=400), "code": [7, 7, 9, 9] * 100}
    )
    shares = rng.random((400, 1))
    means = effects.expected_shares(*regression(shares, frame, "arm"), "arm")
    interval = stats.ttest_1samp(shares[1::2, 0], 0).confidence_interval()
    assert means["arm"].tolist() == [0, 1]
    assert means.loc[1, ["low", "high"]].tolist() == pytest.approx(interval)
    exact = (0.3 + 0.1 * frame["arm"] * frame["age"] ** 2 + 0.01 * frame["code"]).to_numpy()[
        :, None
    ]
    arguments = regression(exact, frame, "arm * I(age**2) + C(code)")
    cells = effects.expected_shares(*arguments, "code", "arm")
    wanted = 0.3 + 0.1 * cells["arm"] * (frame["age"] ** 2).mean() + 0.01 * cells["code"]
    np.testing.assert_allclose(cells["estimate"], wanted, atol=1e-3)
    assert effects.expected_shares(*arguments, "arm", "age")["age"].nunique() == 3


def test_a_curve_along_dates_comes_back_in_dates():
    days = pd.date_range("2018-05-01", periods=60).repeat(5)
    shares = np.linspace(0.1, 0.5, 300)[:, None]
    for column in days, days.strftime("%d-%b-%y"):
        bands = effects.expected_shares(*regression(shares, {"when": column}, "s(when)"), "when")
        assert bands["when"].tolist() == days.unique().tolist()
        assert bands["estimate"].is_monotonic_increasing


@pytest.mark.parametrize("speakers", [12, 600])
def test_joint_tests_keep_their_level_and_find_what_was_planted(speakers):
    rng = np.random.default_rng(0)
    speaker, day = rng.integers(speakers, size=1200), rng.integers(1, 366, 1200)
    frame = pd.DataFrame({"day": day, "side": np.take([*"ab"], speaker % 2), "who": speaker})
    habits = rng.gamma(10, 0.1, (speakers, 400))[speaker]
    shares = noisy(rng, habits * SHAPES["step"](day)[:, None], 400)
    tests = effects.tests(*regression(shares, frame, "side * s(day)", "who"))
    rejected = (tests["p_value"] < 0.05).groupby(tests["term"]).mean()
    assert rejected["s(day)"] > 0.95
    assert rejected[["side", "side:s(day)"]].between(0.005, 0.085).all()


def test_the_joint_test_of_one_column_is_its_t_test():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"side": [*"ab"] * 30, "age": rng.random(60), "who": rng.integers(9, size=60)}
    )
    arguments = regression(rng.random((60, 3)), frame, "side + age", "who")
    np.testing.assert_allclose(*(x(*arguments)["p_value"] for x in (effects.tests, effects.table)))


@pytest.mark.parametrize(
    ("formula", "along", "by", "message"),
    [
        ("x", "y", None, "The formula.*'y'"),
        ("x", "x", "x", "two different"),
        ("I(x - np.mean(x))", "x", None, "depends on all the texts"),
        ("x + topic", "topic", None, "its own column 'topic'"),
    ],
)
def test_a_question_with_no_answer_gets_a_message(formula, along, by, message):
    frame = pd.DataFrame(np.random.default_rng(0).random((50, 3)), columns=["x", "y", "topic"])
    with pytest.raises(InputError, match=message):
        effects.expected_shares(*regression(np.ones((50, 1)), frame, formula), along, by)


def test_a_group_that_writes_more_during_a_burst_is_not_credited_with_it():
    rng = np.random.default_rng(0)
    day = rng.integers(1, 366, 1000)
    frame = {"day": day, "side": rng.random(1000) < np.where(abs(day - 250) < 10, 0.9, 0.2)}
    shares = noisy(rng, 0.04 + 0.4 * np.exp(-0.5 * ((day - 250) / 6) ** 2), 200)
    tests = effects.tests(*regression(shares, frame, "side * s(day)"))
    rejected = (tests["p_value"] < 0.05).groupby(tests["term"]).mean()
    assert rejected["s(day)"] > 0.9 and rejected[["side", "side:s(day)"]].max() < 0.12


@pytest.mark.parametrize(
    ("formula", "same"),
    [("s(a) * s(b)", "s(a, 5) * s(b, 5)"), ("s(a - b)", "s(a - b, 5)"), ("s(x=a)", "s(a)")],
)
def test_rarer_smooths(formula, same):
    rng = np.random.default_rng(0)
    shares, frame = rng.random((300, 2)), {"a": rng.random(300), "b": rng.random(300)}
    got, expected = (effects.table(*regression(shares, frame, x)) for x in (formula, same))
    pd.testing.assert_frame_equal(got, expected)
    assert " vs " in got["term"][0]


def test_a_slope_beside_its_own_curve_is_refused():
    with pytest.raises(InputError, match="follows from the other terms"):
        regression(np.ones((300, 1)), {"day": np.arange(300)}, "s(day) + day")
