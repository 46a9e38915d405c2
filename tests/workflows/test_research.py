import io
import json

import docx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import rll_jax
from rll_jax import InputError, notes
from rll_jax.datasets import sample_corpus, sources
from rll_jax.experiments import apply, topics

LDA = {"model": "lda", "num_topics": [8], "epochs": 5}


@pytest.fixture
def speeches(tmp_path):
    texts, years, groups = sample_corpus.generate()
    frame = pd.DataFrame({"id": [f"00{k}" for k in range(400)], "year": years[::3]})
    frame["region"], frame["speaker"] = groups[::3], [f"s{k % 20}" for k in range(400)]
    frame["text"] = ["\n\n".join(texts[k : k + 3]) for k in range(0, 1200, 3)]
    frame.to_csv(tmp_path / "speeches.csv", index=False)
    return {"data": str(tmp_path / "speeches.csv"), "workdir": str(tmp_path / "run")}, frame


def table(folder, name):
    return pd.read_csv(folder / "run" / name, dtype={"id": str})


def test_own_ids_and_columns_reach_every_table_and_the_effects_are_those_of_python(
    speeches, tmp_path
):
    where, frame = speeches
    own = {"id_column": "id", "keep_columns": ["speaker"]}
    topics.run(
        **where,
        **own,
        **LDA,
        paragraphs=True,
        effects="region + s(year)",
        cluster_column="speaker",
        group_column="region",
        stability=1,
    )
    apply.run(
        model_dir=tmp_path / "run/model", data=where["data"], output=tmp_path / "run/new.csv", **own
    )
    for name in "document_topics.csv", "text_topics.csv", "new.csv", "typical_documents.csv":
        joined = table(tmp_path, name).merge(frame, "left", "id")
        assert (joined["speaker_x"] == joined["speaker_y"]).all()
    for row in joined.itertuples():
        assert row.text_x[:40] in row.text_y
    page = (tmp_path / "run/report.html").read_text()
    assert f"{row.id} · paragraph: {row.paragraph} · speaker: {row.speaker_x}" in page
    assert "400 texts in 20 clusters" in page and "Curves along" in page
    assert table(tmp_path, "topics.csv")["stability"].between(1, 10).all()

    model = rll_jax.load(tmp_path / "run/model")
    found = model.effects(
        frame["text"], frame.astype({"year": int}), "region + s(year)", cluster="speaker"
    )
    np.testing.assert_allclose(table(tmp_path, "effects.csv")["low"], found["low"], atol=1e-5)
    assert (
        'class="small forest"' in rll_jax.report(model, frame["text"], effects=found)._page.html()
    )
    means = pd.DataFrame(model.transform(frame["text"])).groupby(frame["region"]).mean()
    groups = table(tmp_path, "group_intervals.csv")
    np.testing.assert_allclose(groups["share"], means.to_numpy().ravel(), atol=1e-5)
    assert (groups["low"] < groups["share"]).all() and groups["texts"].sum() == 400 * 8


def test_a_rerun_edits_topics_and_a_later_run_adds_documents(speeches, tmp_path, capsys):
    where, _ = speeches
    topics.run(**where, **LDA)
    assert "id is the line number in speeches.csv, and not its column 'id'" in "".join(
        capsys.readouterr()
    )
    before = table(tmp_path, "document_topics.csv")
    topics.run(**where, **LDA, topic_names="3: =Rain", merge_topics=["1+3", "4+5"])
    after = table(tmp_path, "document_topics.csv")
    np.testing.assert_allclose(after["'=Rain"], before["topic_1"] + before["topic_3"], atol=1e-5)
    assert "fitted as 1+3" in (tmp_path / "run/report.html").read_text()

    later = where | {"workdir": str(tmp_path / "later"), "start_from": str(tmp_path / "run/model")}
    assert topics.run(**later, drop_topics=["0"])["num_topics"] == 5
    assert rll_jax.load(tmp_path / "later/model").topic_names_[0] == "=Rain"
    with pytest.raises(InputError, match="Leave out `lemmas`"):
        topics.run(**later, lemmas=True)


def test_a_best_number_at_the_edge_is_said(tmp_path):
    topics.run(**LDA | {"num_topics": [3, 4]}, workdir=str(tmp_path))
    assert json.loads((tmp_path / "metrics.json").read_text())["num_topics"] == 4
    assert "at the edge of those tried" in (tmp_path / "report.html").read_text()


def test_a_bad_formula_or_edit_stops_before_training(speeches, tmp_path):
    for options, message in [
        ({"effects": "regoin"}, "region"),
        ({"drop_topics": ["9"]}, "no topic 9"),
    ]:
        with pytest.raises(InputError, match=message):
            topics.run(**speeches[0], **LDA, **options)
    assert not (tmp_path / "run").exists()


def test_a_folder_of_pdf_word_and_html_files_is_read_and_scans_are_named(tmp_path):
    for name, text in {"a.pdf": "Rivers flood", "scan.pdf": ""}.items():
        (figure := Figure()).text(0.1, 0.5, text)
        figure.savefig(tmp_path / name)
    paragraph = (document := docx.Document()).add_paragraph("Harvests\t")
    paragraph._p.append(tracked := docx.oxml.OxmlElement("w:ins"))
    tracked.append(paragraph.add_run("fail")._r)
    document.add_table(1, 1).cell(0, 0).text = "in tables"
    document.save(file := io.BytesIO())
    (tmp_path / "b.docx").write_bytes(file.getvalue())
    (tmp_path / "broken.docx").write_bytes(file.getvalue()[:200])
    (tmp_path / "c.html").write_text("<p>Prices <b>rise</b></p><script>hidden()</script>")
    with notes.showing() as found:
        corpus, _ = sources.read_corpus(tmp_path)
    assert corpus.ids == ["a.pdf", "b.docx", "c.html", "scan.pdf"]
    assert "scans" in found[0] and "1 ('scan.pdf')" in found[0] and "broken.docx" in found[1]
    model = rll_jax.TopicModel("lda", num_topics=2, epochs=1).fit(corpus.texts)
    assert " ".join(model.vocabulary_) == "fail flood harvests prices rise rivers tables"
