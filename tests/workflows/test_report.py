import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.exceptions import NotFittedError

import rll_jax
from rll_jax.datasets import sample_corpus
from rll_jax.preprocessing.features import FeatureEncoder
from rll_jax.preprocessing.vocabulary import Vocabulary
from rll_jax.workflows import classify, images, topics

RNG = np.random.default_rng(0)
Y = np.array(["ok", "<b>"])[(RNG.random(120) < 0.2).astype(int)]
X = pd.DataFrame(
    {"size": (Y == "ok") + RNG.normal(0, 0.5, 120).round(2), "one": 1}, range(500, 620)
)
CLASSIFIER = {"epochs": 1, "hidden": (8,)}
TEXTS, YEARS, GROUPS = sample_corpus.generate(160)

pytestmark = pytest.mark.filterwarnings("ignore:Left out as")


def assert_same_files(report, run, tmp_path, *, but=()):
    """The same files as the run's, and the same tables but for the rows' ids."""
    folder = report.save(tmp_path / "python").parent
    names = {path.name for path in folder.glob("[!.]*.*")}
    assert names == {path.name for path in run.glob("[!.]*.*")} - {"run.json"}
    assert json.loads((folder / "metrics.json").read_text()) == report.metrics
    for name in names - {"report.html", "metrics.json", "settings.flags", "methods.txt", *but}:
        ours, theirs = (
            pd.read_csv(x / name).drop(columns="id", errors="ignore") for x in (folder, run)
        )
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-5)
    return folder


def test_a_classifiers_report_is_the_binarys(tmp_path):
    X.assign(y=Y).to_csv(data := tmp_path / "a.csv", index=False)
    found = classify.run(
        data=data, test_data=data, loss=["reflective"], workdir=tmp_path / "run", **CLASSIFIER
    )
    model = rll_jax.Classifier(**CLASSIFIER).fit(X, Y)
    report = rll_jax.report(model, X, pd.Series(Y, name="y"))
    assert report.metrics == found
    rare = model.predict_proba(X)[:, 0]
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(Y == "<b>", rare))
    assert found["average_precision"] == pytest.approx(
        metrics.average_precision_score(Y == "<b>", rare)
    )
    real = model.decide(prevalence="training").predict_proba(X)[:, 0]
    assert found["log_loss"] == pytest.approx(metrics.log_loss(Y == "<b>", real))
    folder = assert_same_files(report, tmp_path / "run", tmp_path)
    assert pd.read_csv(folder / "test_predictions.csv")["id"].tolist() == list(X.index)
    page = html.unescape((folder / "report.html").read_text("utf-8"))
    assert page.index("Left out as constant") < page.index('id="scores"')
    assert "<dt>channels" not in page and "<dt>hidden" in page


@pytest.mark.parametrize("name", ["lda", "dynamic_etm"])
def test_a_topic_models_report_is_the_binarys(tmp_path, name):
    table = pd.DataFrame({"text": TEXTS, "year": YEARS, "group": GROUPS})
    table.to_csv(data := tmp_path / "a.csv", index=False)
    dated = {"time_column": "year", "period": "5y"} if name != "lda" else {}
    found = topics.run(
        data=data, test_data=data, model=name, num_topics=[3], epochs=1, group_column="group",
        workdir=tmp_path / "run", **dated,
    )  # fmt: skip
    model = rll_jax.load(tmp_path / "run/model")
    report = rll_jax.report(model, iter(TEXTS), table["group"], times=YEARS if dated else None)
    assert report.metrics == found
    assert_same_files(report, tmp_path / "run", tmp_path)


def test_an_image_models_report_is_the_binarys(tmp_path):
    pixels = np.float32(RNG.random((20, 4, 4)) < 0.3)
    np.savez(tmp_path / "a.npz", x_train=pixels, x_test=pixels[:9])
    small = {"latent_size": 2, "hidden_size": 8, "embedding_size": 8, "blocks": (0, 0), "epochs": 1}
    found = images.run(data=tmp_path / "a.npz", model="vae", workdir=tmp_path / "run", **small)
    report = rll_jax.report(rll_jax.load(tmp_path / "run/model"), pixels[:9])
    assert report.metrics == found
    assert_same_files(report, tmp_path / "run", tmp_path)


def test_a_report_shows_itself_in_a_frame_and_takes_any_input():
    matrix = sparse.csr_matrix(X.to_numpy())
    report = rll_jax.report(rll_jax.Classifier(**CLASSIFIER).fit(matrix, Y), matrix, list(Y))
    page = html.unescape(
        re.fullmatch(r'<iframe [^<>]* srcdoc="([^"<>]*)"></iframe>', report._repr_html_())[1]
    )
    assert page.startswith("<!doctype html>") and "&lt;b&gt;" in page and '.csv"' not in page
    assert repr(report).startswith("Report(accuracy=0.")
    model = rll_jax.TopicModel("lda", num_topics=2, epochs=1).fit(TEXTS)
    for documents in (
        model.count(TEXTS),
        [None, *(text.split() for text in TEXTS)],
        pd.Series(TEXTS),
    ):
        assert rll_jax.report(model, documents).metrics["perplexity"] > 1


def test_an_index_of_several_levels_names_the_rows(tmp_path):
    frame = X.set_index("one", append=True)
    rll_jax.report(rll_jax.Classifier(**CLASSIFIER).fit(frame, Y), frame, Y).save(tmp_path)
    assert pd.read_csv(tmp_path / "test_predictions.csv")["id"][0] == "500, 1"


def test_what_a_report_cannot_be_made_of_is_refused():
    with pytest.raises(NotFittedError):
        rll_jax.report(rll_jax.Classifier(), X, Y)
    with pytest.raises(rll_jax.InputError, match="not a str"):
        rll_jax.report("model/", X, Y)
    model = rll_jax.Classifier(**CLASSIFIER).fit(X, Y)
    for labels, message in [([None] * 120, "empty or NaN"), (Y[1:], "120 rows but y has 119")]:
        with pytest.raises(rll_jax.InputError, match=message):
            rll_jax.report(model, X, labels)


def test_each_table_is_encoded_once_for_all_losses(tmp_path, monkeypatch):
    rows, encode = [], FeatureEncoder.encode
    monkeypatch.setattr(FeatureEncoder, "encode", lambda x, y: rows.append(len(y)) or encode(x, y))
    X.assign(y=Y).to_csv(tmp_path / "a.csv", index=False)
    classify.run(data=tmp_path / "a.csv", workdir=tmp_path / "run", **CLASSIFIER)
    assert sum(rows[:2]) == len(X) and rows[2:] == [10]  # The surest alarms are explained.


def test_only_held_out_texts_are_counted_after_the_vocabulary_is_chosen(tmp_path, monkeypatch):
    rows, count = [], Vocabulary.count
    monkeypatch.setattr(Vocabulary, "count", lambda x, y: rows.append(len(y)) or count(x, y))
    topics.run(model="lda", num_topics=[2], epochs=1, workdir=tmp_path)
    assert rows == [120]


def test_a_reports_settings_keep_a_list_of_stop_words(tmp_path):
    model = rll_jax.TopicModel("lda", num_topics=3, epochs=1, stop_words=["the", "and"]).fit(TEXTS)
    rll_jax.report(model, TEXTS).save(tmp_path)
    flags = (tmp_path / "settings.flags").read_text().split()
    assert {"--stop_words=none", "--extra_stop_words=and,the"} <= {*flags}
