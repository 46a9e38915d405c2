"""Runs whose data is over `in_memory_mb`, or lies in an object store."""

import json
import pathlib
from unittest import mock

import fsspec
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import rll_jax
from rll_jax import training
from rll_jax.training.spill import Spill
from rll_jax.workflows import apply, classify, images, row_by_row, topics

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

    def recording(step, state, batch, key):
        seen.append(batch)
        return advance(step, state, batch, key)

    recording.lower = advance.lower
    monkeypatch.setattr(training.loop, "advance", recording)
    return seen


def arrays_sum(folder):
    return json.loads(fsspec.open(f"{folder}/model/model.json").open().read())["arrays_sha256"]


def test_a_window_is_a_fair_sample_of_sorted_data_and_all_hold_each_row_once():
    spill = Spill(4)
    for k in range(10):
        spill.add(str(k), 100, lambda rows, k=k: {"x": 100 * k + rows})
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

    with mock.patch.object(row_by_row, "_PART_BYTES", 2000):
        apply.run(model_dir="whole/model", data="texts", id_column="key", output="out.parquet")
    applied = pd.read_parquet("out.parquet")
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
    assert model.class_counts_.sum() < 600 and found["balanced_accuracy"] > 0.9
    seen = np.unique([x.inputs for x in batches])
    held = model.network_.scaling(np.float32(tested)[:, None])
    assert len(seen) > 1500 and not np.isin(held, seen).any()
    assert set(np.bincount(tested // 10)) == {0, 10}

    apply.run(model_dir="run/model", data="table.parquet", output="whole.csv")
    with mock.patch.object(row_by_row, "_PART_BYTES", 5000):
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
    with mock.patch.object(row_by_row, "_PART_BYTES", 2000):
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
