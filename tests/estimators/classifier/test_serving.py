import concurrent.futures
import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import ensemble

from rll_jax import Classifier, InputError, notes
from rll_jax.estimators.classifier import columns, tree_members, tree_sums
from rll_jax.estimators.classifier.folded import View
from rll_jax.models.classification.tree_lookup import Lookup
from rll_jax.models.classification.trees import Tree, Trees
from rll_jax.preprocessing import matching, plain_cells, times
from rll_jax.preprocessing.features import FeatureEncoder


def claims(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "amount": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows).round(2)),
            "city": rng.choice(list("aaabcdefghij"), rows),
            "filed": (
                pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(9e7, size=rows), "s")
            ).astype(str),
            "note": [
                f"the car was {x} at {y}"
                for x, y in zip(
                    rng.choice(["parked", "stolen", "hit"], rows),
                    rng.integers(200, size=rows),
                    strict=True,
                )
            ],
        }
    )
    logits = 2 * frame.amount.fillna(0) + 3 * frame.note.str.contains("stolen") - 3
    return frame, np.where(rng.random(rows) < special.expit(logits), "fraud", "fine")


X, Y = claims(600)


@pytest.fixture(scope="module")
def model():
    return Classifier(hidden=(8,), epochs=4, learning_rate=0.02, inner_folds=2).fit(X, Y)


def test_a_dict_is_one_row_and_a_list_of_dicts_is_many(model):
    expected, records = model.predict_proba(X), X.to_dict("records")
    np.testing.assert_array_equal(model.predict_proba(records), expected)
    np.testing.assert_array_equal(model.predict_proba(X.to_dict("list")), expected)
    np.testing.assert_allclose(model.predict_proba(records[3]), expected[[3]], atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(records[:50]), expected[:50], atol=1e-6)
    reordered = dict(reversed(records[3].items())) | {"extra": [1, 2]}
    assert model.predict(reordered) == model.predict(X)[3]


def test_a_key_that_one_of_several_dicts_lacks_is_blank_but_one_that_all_lack_is_named(model):
    row = X.iloc[0].to_dict()
    without = {name: cell for name, cell in row.items() if name != "amount"}
    found = model.predict_proba([without, row | {"amount": None}])
    assert found[0].tolist() == found[1].tolist()
    with pytest.raises(InputError, match="lacks 'amount'"):
        model.predict(without)
    with pytest.raises(InputError, match="'amount': 'lots' is not a number"):
        model.predict(row | {"amount": "lots"})
    with pytest.raises(InputError, match="row 1 is '7'"):
        model.predict([row, 7])
    with pytest.raises(InputError, match="'amount' and others 'AMOUNT'"):
        model.predict([row, without | {"AMOUNT": 1}])
    assert model.predict_proba(X.iloc[0]).tolist() == model.predict_proba(row).tolist()


def test_threads_share_a_model_from_its_first_use(model):
    size, fresh = len(pickle.dumps(model)), pickle.loads(pickle.dumps(model))
    records = X[:40].to_dict("records")
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        found = np.concatenate([*pool.map(fresh.predict_proba, records)])
    np.testing.assert_allclose(found, model.predict_proba(records), 1e-12)
    assert len(pickle.dumps(fresh)) < 1.01 * size


TRAINING = {
    "number": [1.5, 2.5, None, 4.0] * 3,
    "code": ["1.1", "1.10", "7", "true", "NA", "São Paulo", "x", "007", "x", "7", "", "x"],
    "date": [f"2020-{month:02}-13 1{month % 10}:00" for month in range(1, 13)],
    "offset": [f"2020-{month:02}-13T10:30+0{1 + month % 2}:00" for month in range(1, 13)],
    "zoned": pd.date_range("2020-01-01", periods=12, freq="700h", tz="Europe/Oslo"),
}
NOON = datetime.datetime(2021, 7, 1, 12)
MOMENTS = ["2021-03-04", "2021-03-04 05:06", "2021-03-04T05:06:07.25", "2021-07-04 05:06Z", NOON]
MOMENTS += ["2021-07-04T05:06:07+02:00", "2021-01-04T05:06:07-03:30", "2021-02-30", "0000-01-01"]
MOMENTS += [pd.Timestamp(NOON, tz="Asia/Tokyo"), "13/04/2021", "2021-03-04 25:00", pd.NaT, None, ""]
CELLS = {
    "number": [
        3,
        2.25,
        "2.25",
        " 2",
        "-1",
        "1,000",
        "",
        "NA",
        None,
        np.nan,
        pd.NA,
        True,
        1e39,
        "x",
    ],
    "code": ["1.1", "1.10", 1.1, "1.100", 7, 7.0, "7.0", "07", True, "TRUE", "na", "null", None],
    **dict.fromkeys(("date", "offset", "zoned"), MOMENTS),
}
CELLS["code"] += [
    "Sa\u0303o Paulo",
    " x",
    "y",
    "1e3",
    "3f2a",
    2**60,
    -0.0,
    "inf",
    "",
    np.nan,
    "東京",
]


@pytest.mark.parametrize("name", CELLS)
def test_a_few_cells_are_read_as_many_would_be(name, monkeypatch):
    encoder = FeatureEncoder.fit(pd.DataFrame({name: TRAINING[name]}))

    def outcome(cell):
        with notes.silenced() as said:
            try:
                encoding = encoder.encode(pd.DataFrame({name: [cell]}))
            except InputError as error:
                return str(error)
        return encoding.values.tolist(), encoding.blanks is None, said

    quick = [outcome(cell) for cell in CELLS[name]]
    monkeypatch.setattr(matching, "FEW_ROWS", 0)
    monkeypatch.setattr(times, "iso_seconds", lambda text: None)
    assert quick == [outcome(cell) for cell in CELLS[name]]


def test_plain_cells_never_reach_the_slow_readers(model, monkeypatch):
    monkeypatch.setattr(matching.Matched, "cells", None)
    assert model.predict_proba(X.iloc[0].to_dict() | {"amount": None, "city": "new"}).shape == (
        1,
        2,
    )
    assert plain_cells.spelled({"a"}, ["1,5"]) is None


def joined(models):
    grown = []
    for tree in (x.tree_ for model in models for x in model.estimators_):
        children = np.column_stack([tree.children_left, tree.children_right])
        grown.append(Tree(tree.feature, tree.threshold, children, tree.value[:, 0]))
    return Trees.join(grown, (len(models), len(grown) // len(models), 1))


@pytest.mark.parametrize("kind", ["forest", "boosting"])
def test_walking_and_looking_up_give_what_scikit_learns_trees_do(kind, monkeypatch):
    rng = np.random.default_rng(0)
    inputs, labels = rng.normal(size=(500, 3)).astype("f"), rng.integers(3, size=500)
    if kind == "forest":
        models = [
            ensemble.ExtraTreesClassifier(23, random_state=k).fit(inputs, labels) for k in (0, 1)
        ]
        trees = joined(models)
    else:
        fitted = ensemble.HistGradientBoostingClassifier(max_iter=5).fit(inputs, labels)
        grown = [tree_members.boosted_tree(x) for step in fitted._predictors for x in step]
        trees = Trees.join(grown * 2, (2, 5, 3))
    edges = trees.threshold[:300, None].repeat(3, 1)
    rows = np.concatenate([inputs, edges, np.nextafter(edges, np.float32(9))])
    if kind == "forest":
        expected = 23 * models[1].predict_proba(rows)
    else:
        expected = fitted.decision_function(rows) - fitted._baseline_prediction
    sums = tree_sums.TreeSums(trees)
    walked = sums.mean(rows, [1])
    np.testing.assert_allclose(walked, expected, atol=1e-5)
    monkeypatch.setattr(tree_sums, "_FEW_WALKS", 0)
    monkeypatch.setattr(tree_sums, "_WALKS_BEFORE_COMPILING", 0)
    np.testing.assert_array_equal(sums.mean(rows, [1]), walked)
    assert Lookup.of(trees) is not None
    monkeypatch.setattr(tree_sums, "_LEAST_LOOKED_UP_ROWS", 1)
    monkeypatch.setattr(tree_sums, "_compiled", None)
    np.testing.assert_array_equal(sums.mean(rows, [1]), walked)


def test_each_members_changes_are_those_of_replacing_the_column(model):
    ensemble, table = model.fitted_.predictor, model.fitted_.inputs.table
    view = View.of(model.fitted_.encode(X[:20]), ensemble.scaling)
    usual = columns.usual_columns(ensemble.usual, view, table)
    assert len(ensemble.members) == 5
    for member in ensemble.members.values():
        changes = member.changes(view, usual, [0, 1])
        assert np.abs(changes).max() > 0.1
        for column, found in enumerate(changes):
            values = np.where(usual.of_values == column, usual.values, view.values)
            changed = View(
                values, view.terms.multiply(usual.of_terms != column).tocsr(), view.embeddings
            )
            expected = member.scores(changed, [0, 1]) - member.scores(view, [0, 1])
            np.testing.assert_allclose(found, expected, atol=2e-5)


def test_reasons_give_the_cell_and_for_a_text_the_words(model):
    rows = X[:2].assign(amount=[2.5, None], note=["the car was hit", "a car was stolen today"])
    found = model.reasons(rows.set_axis(["p", "q"]), 2, label="fraud")
    assert found.loc["p"].tolist()[:2] == ["amount", "2.5"]
    assert found.reason_1["q"] == "note" and "stolen" in found.reason_1_value["q"].split(", ")[0]
    assert found.reason_1_log_odds.tolist() == model.explain(rows, "fraud").max(axis=1).tolist()
    assert model.reasons(rows.iloc[0].to_dict(), 9).shape == (1, 12)
