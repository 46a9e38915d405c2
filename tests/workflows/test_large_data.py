"""Runs whose data is over `in_memory_mb`, or lies in an object store."""

import json
import pathlib
import re
from unittest import mock

import fsspec
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import rll_jax
from rll_jax import training
from rll_jax.training.spill import Portion, Spill
from rll_jax.workflows import apply, classify, images, topics

RNG = np.random.default_rng(0)
THEMES = [["cats", "purr", "naps", "whiskers"], ["stocks", "fall", "bonds", "markets"]]
# Sorted by theme, so that reading in order would forget the first.
TEXTS = pd.DataFrame(
    {
        "key": [f"k{i}" for i in range(600)],
        "year": 2000 + np.arange(600) % 2,
        "text": [" ".join(RNG.choice(THEMES[i // 300], 12)) for i in range(600)],
    }
)
TOPICS = {"num_topics": [2], "text_column": "text", "id_column": "key", "language": "en"}


@pytest.fixture(autouse=True)
def _shards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts").mkdir()
    for k in range(3):
        TEXTS[200 * k : 200 * k + 200].to_csv(f"texts/{k}.csv", index=False)


@pytest.fixture
def batches(monkeypatch):
    seen, advance = [], training.loop.advance

    def recording(step, state, batch, *rest):
        seen.append(batch)
        return advance(step, state, batch, *rest)

    monkeypatch.setattr(training.loop, "advance", recording)
    return seen


def arrays_sum(folder):
    return json.loads(fsspec.open(f"{folder}/model/model.json").open().read())["arrays_sha256"]


def test_a_window_is_a_fair_sample_of_sorted_data_and_all_hold_each_row_once():
    spill = Spill(4)
    for k in range(10):
        spill.add(str(k), Portion(100, lambda rows, k=k: {"x": 100 * k + rows}))
    spill.finish()
    windows = [spill.window(turn)["x"] for turn in range(4)]
    assert sorted(np.concatenate(windows)) == list(range(spill.count)) and spill.count == 1000
    assert all(np.bincount(x // 100).tolist() == [25] * 10 for x in windows)


def test_topics_learn_and_list_every_document_and_resume_exactly(batches):
    options = TOPICS | {"model": "lda", "in_memory_mb": 0.02, "test_share": 0, "decay_epochs": 2}
    topics.run(data="texts", epochs=3, workdir="whole", parquet=True, **options)
    assert sum(x.counts.sum() for x in batches) == 3 * 600 * 12
    assert len({x.words.shape for x in batches}) == 1
    found = pd.read_parquet("whole/document_topics.parquet")
    assert found["id"].tolist() == TEXTS["key"].tolist()
    assert abs(found["topic_0"][:300].mean() - found["topic_0"][300:].mean()) > 0.9
    for epochs in (1, 3):
        topics.run(data="texts/*.csv", epochs=epochs, workdir="resumed", **options)
    assert arrays_sum("resumed") == arrays_sum("whole")

    with mock.patch.object(apply, "BATCH_BYTES", 2000):
        apply.run(model_dir="whole/model", data="texts", id_column="key", output="out.parquet")
    applied = pd.read_parquet("out.parquet").drop(columns="novelty")
    pd.testing.assert_frame_equal(applied, found[applied.columns], atol=1e-5)
    with pytest.raises(rll_jax.InputError, match="input itself"):
        apply.run(model_dir="whole/model", data="texts/*.csv", output="texts/1.csv")


def test_the_dynamic_model_gets_every_dated_document(batches):
    options = {"model": "dynamic_etm", "time_column": "year", "start": "random", "epochs": 1}
    topics.run(data="texts", in_memory_mb=0.02, test_share=0, workdir="run", **TOPICS, **options)
    assert [sum(x.counts.sum() for x in batches if x.period == t) for t in (0, 1)] == [3600] * 2


@pytest.mark.parametrize("inner_folds", [0, 2])
def test_networks_learn_rows_beyond_the_sample_and_no_test_group(batches, inner_folds):
    table = pd.DataFrame({"who": np.arange(2000) // 10, "x": np.arange(2000.0)})
    table["label"] = np.where(table["x"] < 500, "rare", "usual")
    table.to_parquet("table.parquet")
    options = {"inner_folds": inner_folds, "members": ["networks"], "hidden": (8,), "epochs": 2}
    options |= {"loss": ["reflective"], "group_column": "who", "id_column": None, "batch_size": 64}
    options |= {"steps_per_epoch": 40, "learning_rate": 0.03}
    found = classify.run(data="table.parquet", in_memory_mb=0.04, workdir="run", **options)
    tested = pd.read_csv("run/test_predictions.csv")["id"].to_numpy() - 1
    model = rll_jax.load("run/model")
    assert (
        model.class_counts_.sum() == 2000 - 10 * len(set(tested // 10))
        and found["balanced_accuracy"] > 0.9
    )
    seen = np.unique([x.inputs for x in batches])
    held = model.network_.scaling(np.float32(table[table["who"].isin(tested // 10)][["x"]]))
    assert len(seen) > 1300 and not np.isin(held, seen).any()

    apply.run(model_dir="run/model", data="table.parquet", output="whole.csv")
    with mock.patch.object(apply, "BATCH_BYTES", 5000):
        apply.run(model_dir="run/model", data="table.parquet", output="parts.csv")
    pd.testing.assert_frame_equal(pd.read_csv("parts.csv"), pd.read_csv("whole.csv"), atol=1e-5)


def test_an_image_model_sees_each_picture_of_a_large_folder(batches, tmp_path):
    (tmp_path / "pictures").mkdir()
    for k in range(200):
        Image.fromarray(np.full((8, 8), k, np.uint8)).save(f"pictures/{k}.png")
    small = {"hidden_size": 4, "embedding_size": 4, "latent_size": 2, "blocks": (0, 0)}
    small |= {"model": "vae", "epochs": 1, "batch_size": 10, "validation_share": 0}
    found = images.run(data="pictures", in_memory_mb=0.008, test_samples=1, workdir="run", **small)
    assert len(np.unique(batches)) == 200 - found["test_images"] > 190


def test_a_run_lives_and_resumes_in_an_object_store(tmp_path, batches):
    store, options = f"memory://{tmp_path.name}", TOPICS | {"model": "lda", "decay_epochs": 2}
    fsspec.filesystem("memory").put("texts", f"{store}/texts", recursive=True)
    topics.run(data="texts", epochs=3, workdir="local", **options)
    for epochs in (1, 3):
        topics.run(data=f"{store}/texts/*.csv", epochs=epochs, workdir=f"{store}/run", **options)
    assert len(batches) == 2 * rll_jax.load(f"{store}/run/model").history_[-1]["step"]
    assert arrays_sum(f"{store}/run") == arrays_sum("local")
    apply.run(
        model_dir=f"{store}/run/model", data=f"{store}/texts/0.csv", output=f"{store}/out.csv"
    )
    assert len(pd.read_csv(f"{store}/out.csv")) == 200
    assert sorted(x.name for x in tmp_path.iterdir()) == ["local", "texts"]


def test_a_part_is_read_as_the_whole_table_shows_it_should_be():
    train = pd.DataFrame({"x": [1.25, 2.5, 1250, 1500] * 10})
    train["day"] = [f"{k % 28 + 1:02}/{k // 4 + 1:02}/2019" for k in range(40)]
    options = {"inner_folds": 0, "hidden": (8,), "epochs": 1, "steps_per_epoch": 5}
    rll_jax.Classifier(**options).fit(train, train["x"] > 10).save("model")
    new = {"x": ["1,250"] * 300 + ["2,5"] * 300, "day": ["03/04/2019"] * 300 + ["03/25/2019"] * 300}
    pd.DataFrame(new).to_csv("new.csv", sep=";", index=False)
    apply.run(model_dir="model", data="new.csv", output="whole.csv")
    with mock.patch.object(apply, "BATCH_BYTES", 2000):
        apply.run(model_dir="model", data="new.csv", output="parts.csv")
    pd.testing.assert_frame_equal(pd.read_csv("parts.csv"), pd.read_csv("whole.csv"), atol=1e-5)


def test_parts_may_lack_a_key_a_label_or_any_weight(batches):
    table = pd.DataFrame({"x": RNG.normal(size=1200), "w": 1, "y": [*"ab"] * 600})
    table.loc[:300, "w"], table.loc[900:, "y"], table.loc[600:, "coupon"] = 0, "", 1.0
    records = (json.dumps(row.dropna().to_dict()) for _, row in table.iterrows())
    pathlib.Path("t.jsonl").write_text("\n".join(records))
    options = {"inner_folds": 0, "hidden": (8,), "epochs": 1, "loss": ["reflective"]}
    classify.run(data="t.jsonl", label_column="y", weight_column="w", in_memory_mb=0.03, **options)
    assert 400 < len(np.unique(np.vstack([x.inputs for x in batches]), axis=0)) < 600


def test_a_shard_cannot_be_the_test_set():
    for data in ("texts", "texts/*.csv"):
        with pytest.raises(rll_jax.InputError, match="Keep `test_data` apart"):
            topics.run(data=data, test_data="texts/2.csv", **TOPICS)


def payments(rows=20_000):
    """Frauds are one row in 500, thefts come only at the end, and so does one rare shop."""
    rng, place = np.random.default_rng(1), np.arange(rows)
    y = np.where(place >= rows - 10, "theft", np.where(place % 500 == 0, "fraud", "ok"))
    shop = np.where(place == rows - 20, "kiosk", rng.choice(["north", "south"], rows))
    return pd.DataFrame(
        {"x": (rng.normal(size=rows) + 2.5 * (y != "ok")).round(3), "shop": shop, "y": y}
    )


LINEAR = {"loss": ["reflective"], "members": ["linear"], "inner_folds": 2, "workdir": "run"}


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_rare_rows_late_classes_and_late_categories_are_never_lost(name):
    table = payments()
    table.to_csv(name, index=False) if name == "t.csv" else table.to_parquet(name)
    classify.run(data=name, in_memory_mb=0.05, **LINEAR)
    model, tested = rll_jax.load("run/model"), pd.read_csv("run/test_predictions.csv")
    learned = dict(zip(model.classes_, model.class_counts_, strict=True))
    for label, rows in {"fraud": 40, "theft": 10}.items():
        assert learned[label] + (tested["label"] == label).sum() == rows
    assert learned["ok"] < 1000 and "shop=kiosk" in model.preprocessor_.table.feature_names
    page = pathlib.Path("run/report.html").read_text(encoding="utf-8")
    assert "the other rows were only counted" in page and "networks also learn" not in page


def test_a_sample_that_favours_rare_rows_is_scored_and_calibrated_at_the_real_shares():
    table = payments().replace("theft", "fraud")
    table.to_csv("t.csv", index=False)
    options = LINEAR | {"prevalence": "training", "costs": "fraud:100"}
    whole = classify.run(data="t.csv", **options | {"workdir": "whole"})
    sampled = classify.run(data="t.csv", in_memory_mb=0.2, **options)
    mean_chance = rll_jax.load("run/model").predict_proba(table)[:, 0].mean()
    assert mean_chance == pytest.approx(50 / 20_000, rel=0.3)
    assert sampled["log_loss"] == pytest.approx(whole["log_loss"], rel=0.5)
    alarms = [
        pd.read_csv(f"{x}/confusion.csv").query("label != prediction == 'fraud'")
        for x in ("run", "whole")
    ]
    assert alarms[0]["examples"].sum() == pytest.approx(alarms[1]["examples"].sum(), rel=0.5)


def test_no_network_learns_the_other_rows_of_a_group_whose_rare_row_is_held_out(batches):
    who = np.arange(4000) // 20
    table = pd.DataFrame(
        {"who": who, "x": who * 1.5, "y": np.where(np.arange(4000) % 40, "ok", "rare")}
    )
    table.to_parquet("t.parquet")
    options = LINEAR | {"members": ["networks"], "hidden": (4,), "epochs": 2, "group_column": "who"}
    classify.run(data="t.parquet", in_memory_mb=0.04, **options)
    tested = who[pd.read_csv("run/test_predictions.csv")["id"] - 1]
    model = rll_jax.load("run/model")

    def scaled(groups):
        return set(model.network_.scaling(np.float32(groups * 1.5)[:, None]).ravel())

    by_copy = [set(np.ravel([x.inputs[:, k] for x in batches])) for k in range(2)]
    assert scaled(who) - scaled(tested) == by_copy[0] | by_copy[1]
    # Each group with a rare row is in memory, and so is held out by one copy.
    assert not scaled(who[::40]) & by_copy[0] & by_copy[1]


def test_dates_beyond_the_samples_keep_their_own_periods():
    texts = TEXTS.assign(year=np.where(TEXTS.index == 599, 2005, TEXTS["year"]))
    texts.to_csv("t.csv", index=False)
    options = {"model": "dynamic_etm", "time_column": "year", "start": "random", "epochs": 1}
    topics.run(data="t.csv", in_memory_mb=0.005, test_share=0, workdir="run", **TOPICS, **options)
    model = rll_jax.load("run/model")
    assert model.periods_ == [str(year) for year in range(2000, 2006)]
    assert model.fitted_.tokens.sum(1).round().tolist() == [3600, 3588, 0, 0, 0, 12]


def test_the_notes_of_applying_count_every_row_once(capsys):
    table = payments(2000)
    rll_jax.Classifier(members=["linear"]).fit(table[["x", "shop"]], table["y"]).save("model")
    pathlib.Path("new").mkdir()
    for k in range(4):
        shard = table.assign(shop="north", x=table["x"].mask(table.index < 5))
        shard.loc[: 700 * k - 1, "shop"] = f"new {k}"
        shard.to_csv(f"new/{k}.csv", index=False, encoding="cp1252")
    with mock.patch.object(apply, "BATCH_BYTES", 10_000):
        apply.run(model_dir="model", data="new", reasons=1)
    assert capsys.readouterr().err.splitlines() == [
        "Note: Empty cells were given the training rows' usual value: 20 in 'x'.",
        "Note: Column 'shop' has categories that the model does not know (rows: 4,100): 'new 1', "
        "'new 2', 'new 3'.",
        "Note: These rows are very unlike the training rows, so the predictions may be wrong: in "
        "'shop', 51% are of categories that the model does not know, against 0% in training. Check "
        "the units and the source of the data.",
    ]


def test_batches_that_disagree_on_the_decimal_mark_are_refused():
    table = payments(2000)
    rll_jax.Classifier(members=["linear"]).fit(table[["x"]], table["y"]).save("model")
    pd.DataFrame({"x": ["1.5"] * 500 + [""] * 500 + ["2,5"] * 500, "y": 1}).to_csv("t.csv", sep=";")
    with (
        mock.patch.object(apply, "BATCH_BYTES", 2000),
        pytest.raises(rll_jax.InputError, match="alike"),
    ):
        apply.run(model_dir="model", data="t.csv")


@pytest.mark.parametrize("groups", [np.arange(20_000) % 12, np.arange(20_000).clip(15_000)])
def test_a_few_groups_or_a_huge_one_do_not_swell_the_sample(groups):
    payments().replace("theft", "ok").assign(who=groups).to_csv("t.csv", index=False)
    classify.run(data="t.csv", label_column="y", group_column="who", in_memory_mb=0.1, **LINEAR)
    tested = groups[pd.read_csv("run/test_predictions.csv")["id"] - 2]
    assert rll_jax.load("run/model").class_counts_.sum() + len(tested) < 2000


def test_labels_are_counted_however_they_are_spelled_and_a_sparse_column_stays_numbers(capsys):
    place = np.arange(20_000)
    y = np.select([place % 50 == 0, place % 7 == 0, place > 19_000], ["1", "", "0.0"], "0")
    table = payments().assign(y=y, refund=np.where(place % 4000 == 1, place / 8, np.nan))
    table.to_csv("t.csv", index=False)
    classify.run(data="t.csv", label_column="y", in_memory_mb=0.05, **LINEAR)
    model = rll_jax.load("run/model")
    assert model.fitted_.likelihood.frequencies == pytest.approx([0.75 * 16_800, 300], rel=0.02)
    assert {"refund", "refund is empty"} <= set(model.preprocessor_.table.feature_names)
    said = [line for line in capsys.readouterr().err.splitlines() if "empty label" in line]
    assert said == ["Note: Rows with an empty label were left out: 2,800."]


def test_a_late_text_with_no_known_word_keeps_its_date_and_all_that_are_left_out_are_counted(
    capsys,
):
    texts = TEXTS.astype({"year": str})
    texts.loc[599, ["year", "text"]], texts.loc[100:199, "year"] = ["2005", "owls"], ""
    texts.to_csv("t.csv", index=False)
    options = {"model": "dynamic_etm", "time_column": "year", "start": "random", "epochs": 1}
    topics.run(data="t.csv", in_memory_mb=0.005, test_share=0, workdir="run", **TOPICS, **options)
    assert pd.read_csv("run/document_topics.csv")["period"].iloc[-1] == 2005
    undated = re.findall(r"(\d+) of \d+ documents have no date", capsys.readouterr().err)
    assert sum(map(int, undated)) == 100
