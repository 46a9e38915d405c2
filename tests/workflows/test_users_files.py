"""A run replaces only what a run wrote."""

import contextlib
import io
import os
import threading

import pytest

import rll_jax
from rll_jax.workflows import apply, topics

TEXTS = ["реки затопили долины", "markets sell cheap stocks"] * 10
QUICK = {"model": "lda", "num_topics": [2], "epochs": 1, "test_share": 0}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS), "utf-8")


@pytest.fixture
def saved():
    rll_jax.TopicModel("lda", num_topics=2, epochs=1).fit(TEXTS).save("model")
    return {"model_dir": "model", "data": "texts.txt"}


@pytest.mark.parametrize(
    "name", ["topics.csv", "report.html", "metrics.json", "run.json", "model/model.json"]
)
def test_a_file_in_the_way_stops_the_run_before_training(tmp_path, name):
    (mine := tmp_path / "mine" / name).parent.mkdir(parents=True)
    mine.write_text('{"my": "notes"}')
    with pytest.raises(rll_jax.InputError, match=f"{mine.name}.*`workdir`"):
        topics.run(data="texts.txt", workdir="mine", **QUICK)
    assert mine.read_text() == '{"my": "notes"}' and not (tmp_path / "mine/training").exists()


def test_a_model_that_the_user_saved_into_a_runs_folder_stays(saved):
    topics.run(data="texts.txt", workdir="run", **QUICK)
    rll_jax.load("model").set_params(random_state=7).save("run/model")
    with pytest.raises(rll_jax.InputError, match=r"model\.json would be replaced"):
        topics.run(data="texts.txt", workdir="run", **QUICK)
    assert rll_jax.load("run/model").random_state == 7


def test_output_spares_the_words_beside_counts(tmp_path, saved):
    (tmp_path / "vocab.txt").write_text("stocks\n")
    (tmp_path / "docword.txt").write_text("1\n1\n1\n1 1 2\n")
    with pytest.raises(rll_jax.InputError, match="one of the inputs"):
        apply.run(model_dir="model", data="docword.txt", output="vocab.txt")


def test_saving_spares_another_programs_model_json(tmp_path, saved):
    (tmp_path / "model.json").write_text('{"layers": []}')
    with pytest.raises(rll_jax.InputError, match="not a saved model"):
        rll_jax.load("model").save(tmp_path)


def test_a_url_never_becomes_a_local_folder(tmp_path, saved):
    for call in (
        lambda url: topics.run(data="texts.txt", workdir=url, **QUICK),
        lambda url: rll_jax.TopicModel("lda", workdir=url).fit(TEXTS),
        lambda url: apply.run(**saved, output=url),
        rll_jax.load("model").save,
        rll_jax.report(rll_jax.load("model"), TEXTS).save,
    ):
        with pytest.raises(rll_jax.InputError, match="nostore://bucket/run cannot be reached"):
            call("nostore://bucket/run")
    assert not list(tmp_path.glob("nostore*"))


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_output_goes_through_links_and_pipes(tmp_path, saved):
    (tmp_path / "link.csv").symlink_to("real.csv")
    apply.run(**saved, output="link.csv")
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    apply.run(**saved, output="pipe")
    reader.join(60)
    assert received == [(tmp_path / "real.csv").read_text()] and received[0].count("\n") == 21
    assert (tmp_path / "link.csv").is_symlink() and pipe.is_fifo()


@pytest.mark.parametrize(
    "output", ["texts.txt", "twin.txt", "model/model.json", "model/new.csv", "."]
)
def test_output_spares_the_input_and_the_model(tmp_path, saved, output):
    os.link("texts.txt", "twin.txt")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(rll_jax.InputError, match="`output`"):
        apply.run(**saved, output=output)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_console_that_lacks_the_letters_is_no_failure():
    console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    with contextlib.redirect_stdout(console):
        topics.run(data="texts.txt", workdir="run", **QUICK)
    assert b"markets" in console.buffer.getvalue()
