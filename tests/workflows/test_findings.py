import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import rll_jax
from rll_jax import InputError
from rll_jax.datasets import sample_corpus
from rll_jax.experiments import apply, topics
from rll_jax.workflows import apply as applying

LDA = {"model": "lda", "num_topics": [4], "epochs": 10}
THEMES = [theme.steady.split() for theme in sample_corpus.THEMES.values()]


def reviews(themes, count, seed):
    """Theme 0 rises through the months and gets one star. Shop b has its own word for theme 1."""
    rng = np.random.default_rng(seed)
    month, shop = rng.integers(1, 13, count), rng.choice([*"ab"], count)
    theme = np.where(rng.random(count) < month / 24, 0, rng.choice(themes, count))
    texts = [" ".join(rng.choice(THEMES[k], 15)) for k in theme]
    frame = pd.DataFrame({"text": texts, "shop": shop, "month": month, "theme": theme})
    frame.loc[(theme == 1) & (shop == "b"), "text"] += " =jargon"
    frame["date"] = pd.to_datetime([f"2023-{x}-15" for x in month]).strftime("%d %b %Y")
    return frame.assign(stars=np.where(theme == 0, "1,5", "4,5"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("reviews"), reviews([1, 2, 3], 600, 0)
    pd.concat([frame, frame[:50]]).to_csv(folder / "a.csv", index=False, sep=";")
    options = LDA | {"data": folder / "a.csv", "text_column": "text", "workdir": folder / "run"}
    options |= {"time_column": "date", "keep_columns": ["stars", "shop"], "group_column": "shop"}
    options |= {"effects": "shop * s(month)", "deduplicate": True, "test_share": 0}
    topics.run(**options, title="<b>Voices</b>")
    return folder / "run", frame, options


def test_the_tables_count_each_text_once_and_agree(run):
    folder, frame, _ = run
    model, themes = rll_jax.load(folder / "model"), pd.read_csv(folder / "topics.csv")
    shares = pd.DataFrame(model.transform(frame["text"]))
    rising = shares[frame["theme"] == 0].mean().idxmax()
    assert len(pd.read_csv(folder / "document_topics.csv")) == 650
    np.testing.assert_allclose(themes["share"], shares.mean(), atol=1e-5)
    assert themes.loc[rising, ["texts", "trend", "mean_stars"]].tolist() == [
        (frame["theme"] == 0).sum(),
        "rising",
        pytest.approx(1.5),
    ]
    by_period = pd.read_csv(folder / "period_intervals.csv")
    assert by_period["period"].unique().tolist() == [f"2023-{x:02}" for x in range(1, 13)]
    by_month = shares.groupby(frame["month"]).mean()
    np.testing.assert_allclose(by_period["share"], by_month.to_numpy().ravel(), atol=1e-5)
    assert by_period["share"].between(by_period["low"], by_period["high"]).all()
    bands = model.expected_shares(frame["text"], frame, "shop * s(month)", along="month", by="shop")
    np.testing.assert_allclose(
        pd.read_csv(folder / "expected_shares.csv")["low"], bands["low"], atol=1e-4
    )
    tests = pd.read_csv(folder / "joint_tests.csv").set_index(["term", "topic"])["q_value"]
    assert tests["s(month)", rising] < 0.001 and tests["shop:s(month)", rising] > 0.05
    best = pd.read_csv(folder / "wording.csv").nlargest(1, "z_score")
    assert best[["group", "word"]].values.tolist() == [["b", "jargon"]]
    assert pd.read_csv(folder / "typical_documents.csv")["text"].is_unique


def test_a_period_without_times_is_said_to_have_no_effect(run, tmp_path, capsys):
    topics.run(data=run[2]["data"], text_column="text", period="month", workdir=tmp_path, **LDA)
    assert "`period` has no effect" in "".join(capsys.readouterr())


def test_the_page_opens_with_the_themes_and_has_its_figures_and_methods(run):
    folder = run[0]
    page, methods = ((folder / name).read_text() for name in ("report.html", "methods.txt"))
    assert re.findall(r'<section id="(\w+)"', page)[:2] == ["topics", "timeline"]
    assert "<h1>&lt;b&gt;Voices" in page and "credible" not in page
    links = re.findall(r'href="(figures/.*?)"', page)
    assert {*links} == {f"figures/{path.name}" for path in (folder / "figures").iterdir()}
    assert {"figures/curves_month_shop.pdf", "figures/shares_over_time.svg"} < {*links}
    assert all((folder / x).read_bytes().startswith((b"%PDF", b"<?xml")) for x in links)
    for fact in rll_jax.__version__, "epochs=10", "600 texts", "shop * s(month)", "[1] Blei":
        assert fact in methods


def test_a_rerun_splits_and_changes_the_period_without_training(run, tmp_path):
    folder, _, options = run
    options = options | {"workdir": tmp_path, "effects": None}
    topics.run(**options)
    edits = {"split_topics": ["1:3"], "merge_topics": ["1.1+1.3"], "drop_topics": ["0"]}
    topics.run(**options, **edits, topic_names="1.2: Middle; 3: Last", period="quarter")
    before, after = (pd.read_csv(x / "document_topics.csv") for x in (folder, tmp_path))
    np.testing.assert_allclose(after["topic_0"] + after["Middle"], before["topic_1"], atol=1e-5)
    np.testing.assert_allclose(after["Last"], before["topic_3"], atol=1e-6)
    assert len(pd.read_csv(tmp_path / "period_shares.csv")) == 4
    assert "fitted as 1.1+1.3" in (tmp_path / "report.html").read_text()
    for bad, message in [
        ({"split_topics": ["1:1"]}, "as in 3:2"),
        ({"split_topics": ["1"], "drop_topics": ["1"]}, "has the parts 1.1 to 1.2"),
        ({"drop_topics": ["1.1"]}, "is not split"),
    ]:
        with pytest.raises(InputError, match=message):
            topics.run(**options, **bad)


@pytest.mark.parametrize("batch_bytes", [5e3, 16e6])
def test_apply_reports_a_new_theme_and_a_later_run_adds_it(run, tmp_path, monkeypatch, batch_bytes):
    monkeypatch.setattr(applying, "BATCH_BYTES", batch_bytes)
    later, model = reviews([1, 5], 300, 1), run[0] / "model"
    pd.concat([later, later[:30]]).assign(row=range(330)).to_csv(tmp_path / "b.csv", index=False)
    where = {"data": tmp_path / "b.csv", "text_column": "text", "id_column": "row"}
    apply.run(
        **where,
        model_dir=model,
        output=tmp_path / "o.csv",
        keep_columns=["shop"],
        report=tmp_path / "new",
    )
    output, is_new = pd.read_csv(tmp_path / "o.csv")[:300], later["theme"] == 5
    assert list(output)[-2:] == ["shop", "novelty"]
    assert output["novelty"][is_new].min() > output["novelty"][~is_new].max()
    (words,) = pd.read_csv(tmp_path / "new/new_themes.csv")["words"]
    assert {*words.split()} <= {*THEMES[5]}
    assert pd.read_csv(tmp_path / "new/new_theme_texts.csv")["id"].tolist() == [
        *later.index[is_new]
    ]
    changes, trained = (
        pd.read_csv(tmp_path / "new/topic_changes.csv"),
        pd.read_csv(run[0] / "topics.csv"),
    )
    np.testing.assert_allclose(changes["training_share"], trained["share"], atol=1e-5)
    assert changes["q_value"].min() < 0.01 and changes["change"].min() < -0.05
    assert (
        topics.run(**where, start_from=model, new_topics=1, workdir=tmp_path / "more")["num_topics"]
        == 5
    )
    assert {*rll_jax.load(tmp_path / "more/model").top_words(5)[4]} < {*THEMES[5]}
    assert "earlier texts, and added 1 of" in (tmp_path / "more/methods.txt").read_text()


def test_the_texts_of_a_dropped_topic_count_for_no_other(run, tmp_path):
    model, frame = rll_jax.load(run[0] / "model"), run[1]
    model.drop_topics(int(model.transform(frame["text"][frame["theme"] == 0]).mean(0).argmax()))
    stars = pd.DataFrame({"stars": np.where(frame["theme"] == 0, 1, 5)})
    rll_jax.report(model, frame["text"], metadata=stars).save(tmp_path)
    themes = pd.read_csv(tmp_path / "topics.csv")
    assert themes["texts"].sum() == (frame["theme"] > 0).sum()
    np.testing.assert_allclose(themes["mean_stars"], 5)


def test_counts_of_a_sample_say_so_and_ids_get_no_mean(tmp_path):
    reviews([1, 2, 3], 600, 0).to_csv(tmp_path / "a.csv", index_label="id")
    columns = {"text_column": "text", "id_column": "id", "keep_columns": ["id", "month"]}
    topics.run(**LDA, **columns, data=tmp_path / "a.csv", workdir=tmp_path / "a", in_memory_mb=0.05)
    columns = {*pd.read_csv(tmp_path / "a/topics.csv")}
    assert {"sampled_texts", "mean_month"} <= columns and not {"texts", "mean_id"} & columns
    assert "drawn at random from 600," in (tmp_path / "a/methods.txt").read_text()


def test_texts_like_those_of_training_have_no_new_theme(run, tmp_path):
    reviews([1, 2, 3], 300, 2).to_csv(tmp_path / "b.csv", index=False)
    where = {"model_dir": run[0] / "model", "data": tmp_path / "b.csv", "text_column": "text"}
    apply.run(**where, output=tmp_path / "o.csv", report=tmp_path / "new")
    assert json.loads((tmp_path / "new/metrics.json").read_text())["new_themes"] == 0
    assert pd.read_csv(tmp_path / "new/topic_changes.csv")["q_value"].min() > 0.05
    with pytest.raises(InputError, match="holds a model"):
        apply.run(**where, output=tmp_path / "o.csv", report=run[0])


def test_a_report_from_python_is_that_of_the_command(run, tmp_path):
    folder, frame, _ = run
    metadata = frame[["shop", "month"]].assign(stars=np.where(frame["theme"] == 0, 1.5, 4.5))
    model, given = rll_jax.load(folder / "model"), {"times": frame["date"], "metadata": metadata}
    report = rll_jax.report(model, frame["text"], frame["shop"], **given, effects="shop * s(month)")
    assert all(isinstance(x, Figure) and x.axes for x in report.figures.values())
    report.figures["shares"].suptitle("Figure one")
    report.save(tmp_path)
    assert "Figure one" in (tmp_path / "figures/shares.svg").read_text()
    for name in "period_intervals.csv", "effects.csv", "wording.csv":
        pd.testing.assert_frame_equal(
            *(pd.read_csv(x / name) for x in (folder, tmp_path)), atol=1e-4
        )
    effects = model.effects(frame["text"], frame, "shop * s(month)")
    drawn = rll_jax.report(model, frame["text"], effects=effects)
    assert sum(name.startswith("curves_month") for name in drawn.figures) == 2
    drawn.save(tmp_path)
    assert not (tmp_path / "figures/shares_over_time.svg").exists()


def test_the_withheld_fire_tv_reviews_come_out_as_a_theme(data_dir, tmp_path):
    table = pd.read_csv(data_dir / "research/alexa_reviews.tsv.gz", sep="\t")
    is_new = table["variation"].str.contains("Fire TV")
    is_later = is_new | (table.index % 5 == 0)
    model = rll_jax.TopicModel("lda", num_topics=10).fit(table["verified_reviews"][~is_later])
    model.save(tmp_path / "model")
    table[is_later].to_csv(tmp_path / "later.csv")
    where = {"model_dir": tmp_path / "model", "data": tmp_path / "later.csv", "id_column": "0"}
    apply.run(
        **where, text_column="verified_reviews", output=tmp_path / "o.csv", report=tmp_path / "new"
    )
    assert {"fire", "tv", "stick"} < {
        *pd.read_csv(tmp_path / "new/new_themes.csv")["words"][0].split()
    }
    assert is_new[pd.read_csv(tmp_path / "new/new_theme_texts.csv")["id"]].mean() > 0.8
