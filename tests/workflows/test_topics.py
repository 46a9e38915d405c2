import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import rll_jax
from rll_jax.data import corpora
from rll_jax.datasets import sample_corpus
from rll_jax.experiments import apply, topics

LDA = {"model": "lda", "num_topics": [8], "epochs": 5}


def launch(*flags, **options):
    command = [sys.executable, "-m", "rll_jax.experiments.topics", *flags]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture
def articles(tmp_path):
    texts, years, groups = sample_corpus.generate()
    frame = pd.DataFrame({"Year": years, "Region": groups, "Body": texts}).astype(str)
    frame.loc[3, "Body"], frame.loc[5, "Year"] = "the", ""
    frame.to_csv(tmp_path / "articles.csv", index=False)
    return str(tmp_path / "articles.csv"), frame


def read(path):
    return pd.read_csv(path).filter(regex="^topic_")


def test_the_sample_needs_no_flags_and_its_settings_resume(tmp_path):
    done = launch("--epochs=3", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (folder,) = (tmp_path / "runs").iterdir()
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["completion_perplexity"] < len(rll_jax.load(folder / "model").vocabulary_) / 1.5
    assert min(metrics["npmi"], metrics["windowed_npmi"], metrics["kl"]) > 0
    assert (folder / "nearest_words.csv").exists()
    again = launch(f"--flagfile={folder / 'settings.flags'}", f"--workdir={folder}")
    assert again.returncode == 0, again.stderr
    assert json.loads((folder / "metrics.json").read_text()) == metrics


def test_a_dated_table_goes_to_a_timeline_and_back_through_apply(articles, tmp_path, capsys):
    (path, frame), folder = articles, tmp_path / "run"
    columns = {"text_column": "body", "time_column": "year"}
    topics.run(
        data=path, **columns, group_column="region", model="dynamic_etm", num_topics=[8], epochs=3,
        period="5y", track_words=["nonesuch"], workdir=folder,
    )  # fmt: skip
    for name in (
        "period_shares",
        "word_trends",
        "word_changes",
        "period_documents",
        "group_shares",
    ):
        assert len(pd.read_csv(folder / f"{name}.csv")) >= 3
    assert "nonesuch" in (folder / "report.html").read_text(encoding="utf-8")
    apply.run(model_dir=folder / "model", data=path, output=tmp_path / "out.csv", **columns)
    assert "no date" in capsys.readouterr().err
    assert np.flatnonzero(pd.read_csv(tmp_path / "out.csv")["empty"]).tolist() == [3]
    assert read(tmp_path / "out.csv").shape == (len(frame), 8)
    np.testing.assert_allclose(
        read(tmp_path / "out.csv"), read(folder / "document_topics.csv"), 1e-4
    )
    with pytest.raises(rll_jax.InputError, match="`time_column`"):
        apply.run(model_dir=folder / "model", data=path, output=tmp_path / "out.csv")


def test_topic_counts_are_compared_without_the_test_set(articles, tmp_path):
    (tmp_path / "noise.txt").write_text("zzz qqq\n" * 20)
    options = {**LDA, "data": articles[0], "num_topics": [2, 8]}
    real = topics.run(**options, test_data=articles[0], workdir=tmp_path / "real")
    noise = topics.run(**options, test_data=tmp_path / "noise.txt", workdir=tmp_path / "noise")
    assert real["num_topics"] == 8
    assert real["comparison"] == noise["comparison"]
    assert "perplexity" in real.keys() - noise.keys()
    first, second = (rll_jax.load(tmp_path / name / "model") for name in ("real", "noise"))
    np.testing.assert_array_equal(first.topic_word_, second.topic_word_)


def test_long_texts_become_paragraphs_and_a_stop_list_is_used(articles, tmp_path):
    texts = articles[1]["Body"].tolist()
    (tmp_path / "texts").mkdir()
    for number in range(12):
        (tmp_path / "texts" / f"#{number:02}.txt").write_text("\n\n".join(texts[number::12]))
    word = max(texts[0].lower().strip(".").split(), key=len).strip(".,")
    (tmp_path / "stop.txt").write_text(f"the\n\n{word}\n")
    folder = tmp_path / "run"
    topics.run(data=tmp_path / "texts", stop_words=tmp_path / "stop.txt", workdir=folder, **LDA)
    assert len(read(folder / "document_topics.csv")) > len(texts) / 2
    assert pd.read_csv(folder / "text_topics.csv")["id"].tolist() == [
        f"#{n:02}.txt" for n in range(12)
    ]
    np.testing.assert_allclose(read(folder / "text_topics.csv").sum(axis=1), 1, 1e-5)
    apply.run(model_dir=folder / "model", data=tmp_path / "texts", output=tmp_path / "out.csv")
    applied, trained = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(folder / "text_topics.csv")
    pd.testing.assert_frame_equal(applied.iloc[:, :-1], trained)
    assert word not in rll_jax.load(folder / "model").vocabulary_


def test_counts_with_another_vocabulary_are_matched_by_word(tmp_path):
    texts = ["cats purr nap", "stocks fall rise"] * 20
    model = rll_jax.TopicModel("lda", num_topics=2).fit(texts)
    model.save(tmp_path / "model")
    (tmp_path / "vocab.txt").write_text("stocks\nunknown\ncats\n")
    (tmp_path / "docword.txt").write_text("2\n3\n3\n1 1 2\n1 2 5\n2 3 1\n")
    apply.run(
        model_dir=tmp_path / "model", data=tmp_path / "docword.txt", output=tmp_path / "o.csv"
    )
    np.testing.assert_allclose(
        read(tmp_path / "o.csv"), model.transform(["stocks stocks", "cats"]), 1e-5
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "dynamic_etm"}, "`time_column`"),
        ({"time_column": "year", "period": "fortnight"}, "`period`"),
        ({"time_column": "region"}, "not a date"),
        ({"new_topics": 1}, "`start_from`"),
        ({"model": "dynamic_etm", "time_column": "region"}, r"articles.csv, row 2: .* not a date"),
        ({"stop_words": "french"}, "`stop_words`"),
    ],
)
def test_bad_input_stops_before_anything_is_written(articles, tmp_path, options, message):
    with pytest.raises(rll_jax.InputError, match=message):
        topics.run(data=articles[0], workdir=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_odd_settings_repeat_a_run(tmp_path):
    texts, years, _ = sample_corpus.generate()
    table = pd.DataFrame({"Größe, #": years, "~/body": texts})
    table.to_csv(data := tmp_path / "a.txt", sep="\t", index=False)
    topics.run(
        data=data, delimiter="\t", text_column="~/body", keep_columns=["Größe, #"], model="lda",
        effects="log(`Größe, #`)", num_topics=[2], epochs=1, workdir=tmp_path / "a",
    )  # fmt: skip
    again = launch("--flagfile=a/settings.flags", "--workdir=b", cwd=tmp_path)
    assert again.returncode == 0, again.stderr
    for name in ("effects.csv", "document_topics.csv"):
        pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / x / name) for x in "ab"), atol=1e-5)


def test_a_typed_time_falls_in_the_same_period_in_any_zone(tmp_path):
    midnights = pd.to_datetime(["2020-01-01", "2021-01-01"] * 20).tz_localize("Europe/Oslo")
    table = pd.DataFrame({"at": midnights, "text": ["cats purr", "bonds fall"] * 20})
    table.to_parquet(tmp_path / "oslo.parquet")
    table.assign(at=midnights.tz_convert("UTC")).to_parquet(tmp_path / "utc.parquet")
    oslo, utc = (
        corpora.read_corpus(path, text_column="text", time_column="at")[0]
        for path in (tmp_path / "oslo.parquet", tmp_path / "utc.parquet")
    )
    model = rll_jax.TopicModel("dynamic_etm", num_topics=2, start="random", epochs=1, language="en")
    model.fit(oslo).save(tmp_path / "model")
    fitted = rll_jax.load(tmp_path / "model").fitted_
    assert fitted.periods(fitted.reader.read(utc).dates).tolist() == [0, 1] * 20
