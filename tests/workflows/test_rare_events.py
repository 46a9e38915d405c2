import json

import numpy as np
import pandas as pd
import pytest

import rll_jax
from rll_jax.workflows import apply, classify

QUICK = {"loss": ["reflective"], "members": ["forest"]}


@pytest.fixture
def visits(tmp_path):
    """Each customer's label is a coin toss, and all their rows are alike."""
    rng = np.random.default_rng(0)
    who = rng.permutation(np.arange(120).repeat(5))
    frame = pd.DataFrame(rng.normal(size=(120, 3))[who] + rng.normal(0, 0.01, (600, 3))).round(3)
    frame = frame.add_prefix("x").assign(
        customer=who + 1000,
        day=pd.date_range("2020-01-01", periods=600),
        weight=1 + who % 3,
        remark=["1,234", "=A1", "1.5"] * 200,
        left=(rng.random(120) < 0.3)[who].astype(int),
        ref=[f"{i:05d}" for i in range(600)],
    )
    frame.to_csv(tmp_path / "visits.csv", index=False)
    return frame.astype(str).set_index("ref")


def run(tmp_path, name="run", **options):
    options = {"id_column": "REF", "drop_columns": ["remark"], **QUICK, **options}
    found = classify.run(data=tmp_path / "visits.csv", workdir=tmp_path / name, **options)
    rows = pd.read_csv(tmp_path / name / "test_predictions.csv", dtype=str).set_index("id")
    return found, rows, (tmp_path / name / "report.html").read_text(encoding="utf-8")


def test_a_random_split_of_customers_is_warned_of_and_a_split_by_them_is_honest(visits, tmp_path):
    found, _, page = run(tmp_path)
    assert found["roc_auc"] > 0.95
    top = page.partition("<section")[0]
    assert "share each value of &#39;customer&#39;" in top and "follow time" in top

    found, rows, page = run(tmp_path, "fair", group_column="customer", weight_column="weight")
    assert found["roc_auc"] < 0.75 and "share each value" not in page
    assert not set(visits.customer[rows.index]) & set(visits.customer.drop(rows.index))
    table = rll_jax.load(tmp_path / "fair/model").preprocessor_.table
    assert table.needed == ["x0", "x1", "x2", "day"]


def test_the_latest_rows_are_the_test_set(visits, tmp_path):
    found, rows, page = run(
        tmp_path, label_column="left", time_column="day", keep_columns=["remark", "left"]
    )
    assert rows.index.tolist() == visits.index[450:].tolist()
    assert rows.remark[:3].tolist() == ["1,234", "'=A1", "1.5"]
    hits = ((rows.left == "1") & (rows.prediction == "1")).sum()
    assert f"the model found {hits} (" in found["summary"]
    assert f"the model found {hits} (" in page.partition("<nav")[0]


def test_a_row_with_no_time_is_left_out_and_a_test_set_with_no_rare_row_says_so(visits, tmp_path):
    visits.loc["00003", "day"], visits.loc["00440":, "left"] = "", "0"
    visits.to_csv(tmp_path / "visits.csv")
    found, _, page = run(tmp_path, time_column="day")
    assert "were left out: 1." in page
    assert found["summary"].startswith("The test set has no example of the rarest class, '1'")


def test_folds_score_every_row_once_and_the_model_learns_them_all(visits, tmp_path):
    found, rows, _ = run(
        tmp_path, folds=3, group_column="customer", loss=["focal", "plain"], epochs=1
    )
    assert sorted(rows.index[rows.run == "focal"]) == visits.index.tolist()
    assert len(found["folds"]) == 3 and found["roc_auc"] < 0.75
    assert rll_jax.load(tmp_path / "run/model").class_counts_.sum() == 600
    assert json.loads((tmp_path / "run/metrics.json").read_text()) == found


def test_apply_keeps_the_decision_the_ids_and_the_columns(visits, tmp_path):
    run(tmp_path, costs="1:0.01")
    options = {"model_dir": tmp_path / "run/model", "data": tmp_path / "visits.csv", "reasons": 2}
    apply.run(**options, output=tmp_path / "out.csv", id_column="ref", keep_columns=["day"])
    out = pd.read_csv(tmp_path / "out.csv", dtype={"id": str}).set_index("id")
    assert out.day.equals(visits.day.rename_axis("id"))
    assert (out.prediction == 1).sum() < (out.probability_1 > 0.5).sum()
    assert out.reason_1.notna().mean() > 0.5 and set(out.reason_1.dropna()) <= set(visits)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_column": "costumer"}, "nearest: 'customer'. Give `group_column`"),
        ({"time_column": "remark"}, "remark"),
        ({"weight_column": "x0"}, r"line \d+, column 'x0'.*not a weight"),
        ({"label_column": "left", "group_column": "left"}, "holds the labels"),
        ({"folds": 3, "test_data": "other.csv"}, "not both"),
    ],
)
def test_a_bad_column_is_refused_before_anything_is_written(visits, tmp_path, options, message):
    with pytest.raises(rll_jax.InputError, match=message):
        run(tmp_path, **options)
    assert not (tmp_path / "run").exists()
