import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rll_jax import InputError
from rll_jax.evaluation import effects, least_squares
from rll_jax.preprocessing.design import Design


def estimate(shares, frame, formula, cluster=None):
    design = Design.of(frame, formula, np.ones(len(shares), bool), cluster)
    return effects.table(shares, design, list(map(str, range(shares.shape[1]))))


@pytest.mark.parametrize("speakers", [12, 60])
def test_intervals_cover_planted_effects_only_if_clusters_are_named(speakers):
    rng = np.random.default_rng(0)
    speaker = np.repeat(np.arange(speakers), rng.integers(2, 40, speakers))
    frame = pd.DataFrame({"speaker": speaker, "south": np.where(speaker % 3, "no", "yes")})
    frame["age"] = rng.normal(size=len(frame)) + (speaker % 3 == 0)
    mean = 0.05 * (frame["south"] == "yes") + 0.02 * frame["age"]
    noise = rng.normal(size=(speakers, 2000))[speaker] + rng.normal(size=(len(frame), 2000))
    shares = mean.to_numpy()[:, None] + 0.05 * noise

    def coverage(cluster):
        found = estimate(shares, frame, "south + age", cluster)
        truth = found["term"].map({"south: yes vs no": 0.05, "age": 0.02})
        return ((found["low"] < truth) & (truth < found["high"])).groupby(found["term"]).mean()

    assert coverage("speaker").between(0.92, 0.98).all()
    assert coverage(None)["south: yes vs no"] < 0.7


def test_two_independent_groups_get_welchs_error_and_a_correction_for_many_topics():
    rng = np.random.default_rng(0)
    side = np.repeat(["a", "b"], [30, 10])
    shares = rng.normal(size=(40, 20)) * np.where(side == "a", 1, 3)[:, None]
    found = estimate(shares, {"side": side}, "base(side, 'b')")
    welch = stats.ttest_ind(shares[:30], shares[30:], equal_var=False)
    assert set(found["term"]) == {"side: a vs b"}
    np.testing.assert_allclose(found["estimate"] / found["std_error"], welch.statistic)
    np.testing.assert_allclose(found["q_value"], stats.false_discovery_control(found["p_value"]))


def test_a_smooth_follows_a_hump_and_dates_count_in_years():
    year = np.tile(np.arange(1990, 2021), 5)
    shares = np.stack([np.sin((year - 1990) / 30 * np.pi), 0.01 * year], 1)
    curve = estimate(shares, {"year": year}, "s(year)").query("topic == 0")
    np.testing.assert_allclose(
        curve["estimate"], np.sin((curve["at"] - 1990) / 30 * np.pi), atol=0.02
    )
    slope = estimate(shares, {"day": [f"{x}-01-01" for x in year]}, "day")
    assert slope["estimate"][1] == pytest.approx(0.01)


def test_an_interaction_gives_a_groups_effect_at_the_mean_year():
    frame = pd.DataFrame({"party.id": [*"ab"] * 21, "scale": np.arange(2000, 2021).repeat(2)})
    is_b = frame["party.id"] == "b"
    shares = (is_b * (0.1 + 0.01 * (frame["scale"] - 2010))).to_numpy()[:, None]
    found = estimate(shares, frame, "party.id * scale").set_index("term")["estimate"]
    assert found.round(6).to_dict() == {
        "party.id: b vs a (at the mean scale)": 0.1,
        "scale (at the base party.id)": 0,
        "party.id[T.b]:scale": 0.01,
    }
    for formula in ("party.id * s(scale)", "party.id + poly(scale, degree=2)"):
        assert estimate(shares, frame, formula)["estimate"][0] == pytest.approx(0.1)


def test_categories_keep_their_values_and_text_among_numbers_is_pointed_out():
    frame = pd.DataFrame({"wave": ["2019-Q1", "2019-Q2"] * 6, "code": [2, 10, 10] * 4})
    frame["age"], shares = ["30", "31", "31", "refused"] * 3, np.arange(12.0)[:, None]
    found = estimate(shares, frame, "C(wave) + base(code, 10)")
    assert found["term"].tolist() == ["wave: 2019-Q2 vs 2019-Q1", "code: 2 vs 10"]
    with pytest.warns(UserWarning, match="'age' for categories"):
        estimate(shares, frame, "age")


def test_what_rests_on_one_cluster_gets_no_interval_and_gaps_are_counted():
    frame = pd.DataFrame({"land": [*"aaaabbbbcc", None], "who": [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6]})
    with pytest.warns(UserWarning) as caught:
        found = estimate(np.random.default_rng(0).random((11, 1)), frame, "land", "who")
    assert found["low"].isna().tolist() == [False, True]
    assert "leave out 1 texts" in str(caught[0].message) and "c vs a" in str(caught[1].message)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("regoin", "region"),
        ("region + land", "follows from the other terms"),
        ("same", "does not vary"),
        ("share ~ region", "columns alone"),
        ("region +", "cannot be read"),
        ("base(region, 'x')", "has no value 'x'"),
        ("log(n)", r"log of 'n', which is 0 for 1 texts.*'log1p\(n\)'"),
        ("scale(np.log10(`n 2`))", r"log of 'n 2', which is below 0 for 2 texts.*\(`n 2`\)"),
        ("log(region)", "'region', which holds categories"),
        ("log(n / 10)", r"'log\(n / 10\)' is infinite for 1 texts.*log1p"),
        ("I(n^2)", r"with \*\* and not with \^"),
    ],
)
def test_a_bad_formula_gets_a_message(formula, message):
    frame = pd.DataFrame({"region": [*"nnss"] * 5, "land": [*"abcd"] * 5, "same": 1})
    frame["n"], frame["n 2"] = np.arange(20), np.arange(20) - 2
    with pytest.raises(InputError, match=message):
        estimate(np.ones((20, 1)), frame, formula)


def test_a_caret_is_explained_and_the_advice_works():
    x = np.arange(20.0)
    frame, shares = {"x": x, "side": [*"ab"] * 10}, np.stack([3 * x**2, 2 * np.log1p(x)], 1)
    for formula in ("x + x^2", "(x)**2"):
        with pytest.warns(UserWarning, match=r"'x\^2' is the same as 'x'.*'I\(x\*\*2\)'"):
            assert set(estimate(shares, frame, formula)["term"]) == {"x"}
    assert estimate(shares, frame, "I(x**2)")["estimate"][0] == pytest.approx(3)
    assert estimate(shares, frame, "log1p(x)")["estimate"][1] == pytest.approx(2)
    assert estimate(shares, frame, "(side + x)^2")["term"].nunique() == 3


@pytest.mark.parametrize("count", [15, 80, 240])
@pytest.mark.parametrize("formula", ["town", "age + town + side", "town * age"])
def test_many_levels_get_the_errors_and_freedom_of_the_plain_formulas(formula, count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"town": [f"t{x % 20}" for x in range(240)], "age": rng.normal(size=240)})
    frame["side"], shares = rng.choice([*"ab"], 240), rng.random((240, 2))
    design = Design.of(frame, formula, np.ones(240, bool), rng.permutation(240) % count)
    X, contrasts = design.matrix, np.array([x.weights for x in design.contrasts])
    fitted = least_squares.regress(shares, X, contrasts, design.clusters)

    inverse, members = np.linalg.pinv(X), np.eye(count)[design.clusters]
    slack = np.eye(240) - X @ inverse
    values, vectors = np.linalg.eigh(slack * (members @ members.T))
    for row, weights in enumerate(contrasts @ inverse @ (vectors / values**0.5) @ vectors.T):
        by_cluster = slack @ (weights[:, None] * members)
        gram = by_cluster.T @ by_cluster
        assert fitted.errors[row] == pytest.approx(np.linalg.norm(by_cluster.T @ shares, axis=0))
        assert fitted.freedom[row, 0] == pytest.approx(gram.trace() ** 2 / (gram**2).sum())
    assert fitted.values == pytest.approx(contrasts @ inverse @ shares)


def test_a_table_of_effects_has_what_a_paper_prints():
    frame = pd.DataFrame({"side": np.repeat(["a", "b"], 20)})
    shares = np.random.default_rng(0).random((40, 2))
    found = estimate(shares, frame, "side")
    assert list(found)[-4:] == ["intercept", "intercept_std_error", "n", "df"]
    np.testing.assert_allclose(found["intercept"], shares[:20].mean(0))
    np.testing.assert_allclose(found["intercept_std_error"], stats.sem(shares[:20]))
    np.testing.assert_allclose(found[["n", "df"]], [[40, 38]] * 2)


def test_a_smooth_with_a_number_is_a_plain_spline_of_so_many_degrees():
    rng = np.random.default_rng(0)
    day, shares = rng.integers(100, size=300), rng.random((300, 1))
    curve = estimate(shares, {"day": day}, "s(day, 3)")
    cubic = np.polynomial.Polynomial.fit(day, shares[:, 0], 3)
    np.testing.assert_allclose(curve["estimate"], cubic(curve["at"]) - cubic(day.min()))
