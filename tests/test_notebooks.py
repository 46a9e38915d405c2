import functools
import json
import pathlib
import re
import runpy
import warnings
from unittest import mock

import matplotlib.pyplot as plt
import nbclient
import nbformat
import numpy as np
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from sklearn import datasets

import rll_jax
from rll_jax.data import labelled

ROOT = pathlib.Path(__file__).resolve().parent.parent
NOTEBOOKS = ROOT / "notebooks"
ON_THE_SITE = re.findall(r"tutorials/(\w+)\.md", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"))


def code_cells(path):
    found = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return [cell for cell in found if cell["cell_type"] == "code"]


def execute(name, **constants):
    """Runs a notebook in its quick setting, and with other values for these constants."""
    plt.switch_backend("agg")
    namespace = {"__name__": __name__}
    for cell in code_cells(NOTEBOOKS / name)[1:]:
        source = "".join(cell["source"])
        for constant, value in {"QUICK": True, **constants}.items():
            source = re.sub(rf"(?m)^{constant} = .*", f"{constant} = {value!r}", source)
        exec(source, namespace)
    plt.close("all")
    return namespace


@pytest.mark.parametrize("is_installed", [False, True])
def test_the_first_cell_installs_the_library_only_if_it_is_missing(is_installed):
    (first,) = {"".join(code_cells(path)[0]["source"]) for path in NOTEBOOKS.glob("*.ipynb")}
    source, shell = TransformerManager().transform_cell(first), mock.Mock()
    with mock.patch("importlib.util.find_spec", return_value=mock.Mock() if is_installed else None):
        exec(source, {"get_ipython": lambda: shell})
    installs = [] if is_installed else [mock.call("pip", "install -q {SOURCE}")]
    assert shell.run_line_magic.call_args_list == installs


@pytest.mark.parametrize("name", ON_THE_SITE)
def test_a_tutorial_is_saved_with_the_outputs_of_one_clean_full_run(name):
    path = NOTEBOOKS / f"{name}.ipynb"
    cells, text = code_cells(path), path.read_text(encoding="utf-8")
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert len(outputs) >= len(cells) / 2
    assert not [x for x in outputs if x["output_type"] == "error" or x.get("name") == "stderr"]
    assert not re.search(r'"QUICK = True', text)
    assert f"`python notebooks/run.py {name}` made these outputs on" in text
    assert len(text) < 1_000_000


@pytest.mark.parametrize("name", ON_THE_SITE)
def test_a_tutorials_page_has_every_saved_plot_and_table(name):
    path = NOTEBOOKS / f"{name}.ipynb"
    contents = runpy.run_path(ROOT / "docs" / "notebook_pages.py")["_contents"](path)
    shown = [x.get("data", {}) for cell in code_cells(path) for x in cell["outputs"]]
    page = contents[f"{name}.md"]
    plots = re.findall(r"!\[.*\]\((.*)\)", page)
    assert len(plots) == sum("image/png" in data for data in shown)
    assert all(contents[plot].startswith(b"\x89PNG") for plot in plots)
    assert page.count("<table>") == sum("dataframe" in str(x.get("text/html")) for x in shown)


def test_the_runner_saves_tidy_outputs_and_leaves_a_failing_notebook_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("RLL_JAX_DATA_DIR", str(tmp_path))
    run, path = runpy.run_path(NOTEBOOKS / "run.py")["run"], tmp_path / "trial.ipynb"
    source = """import os, warnings
QUICK = True
print(QUICK, flush=True)
warnings.warn("Mind this.")
print(os.environ["RLL_JAX_DATA_DIR"] + "/mnist")"""
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)]), path)
    run(path)
    saved = nbformat.read(path, as_version=4)
    cell, footer = saved.cells
    assert [output.text for output in cell.outputs] == ["False\n$RLL_JAX_DATA_DIR/mnist\n"]
    assert not cell.metadata
    assert "run.py trial" in footer.source

    cell.source = "1 / 0"
    nbformat.write(saved, path)
    before = path.read_bytes()
    with pytest.raises(nbclient.exceptions.CellExecutionError, match="ZeroDivisionError"):
        run(path)
    assert path.read_bytes() == before


def noisy_digits(size, seed):
    """Stands in for MNIST: copies of scikit-learn's 8 x 8 digits, each with its own noise."""
    digits, rng = datasets.load_digits(), np.random.default_rng(seed)
    rows = rng.integers(len(digits.target), size=size)
    images = rng.normal(16 * digits.images[rows], 50).clip(0, 255).astype(np.uint8)
    return mock.Mock(inputs=images[..., None], labels=digits.target[rows])


def test_the_losses_notebook_shows_what_each_loss_changes(monkeypatch):
    stand_ins = noisy_digits(60_000, seed=0), noisy_digits(10_000, seed=1)
    monkeypatch.setattr(labelled, "read_labelled", {"mnist": stand_ins}.get)
    found = execute("losses.ipynb", STEPS=300, LEARNING_RATE=0.05)
    models = found["models"] | found["small"] | found["remembering"]
    balanced = found["scores"](models)["balanced accuracy"]
    assert balanced["over targets"] > balanced["cross-entropy"] + 10
    assert balanced["batch of 2, with memory"] > balanced["batch of 2"] + 5
    assert found["by_correction"]["macro F1"].idxmax() == 0.5
    nines = found["totals"][9]
    assert nines["softmax"] > 3 * nines["true count"]
    assert nines["memory.probabilities"] == pytest.approx(nines["true count"], rel=0.4)
    error = found["shares"]["total error"]
    assert error["estimate, calibrated"] < error["counting the answers"]
    assert found["new_accuracy"]["the estimate"] > found["new_accuracy"]["the training shares"]
    tag_recall = found["tag_scores"]["is 8 or 9", "recall"]
    assert tag_recall[1.0] > tag_recall[0.0] + 30
    assert found["errors"]["highest tenth"].idxmin() == found["errors"]["all"].idxmax() == 0.9
    assert found["information"][1] > 1 > 10 * found["information"][0]


def test_the_loss_and_the_aids_both_gain_in_the_imbalance_notebook(monkeypatch):
    briefer = functools.partial(rll_jax.Classifier, steps_per_epoch=25)
    monkeypatch.setattr(rll_jax, "Classifier", briefer)
    found = execute("imbalanced_mnist.ipynb")
    accuracy = {name: scores["accuracy"] for name, scores in found["scores"].items()}
    assert found["report"].metrics["accuracy"] == accuracy["default recipe"]
    assert accuracy["default recipe"] > max(0.85, accuracy["over targets"])
    assert accuracy["over targets"] > accuracy["cross-entropy"]


def test_the_service_notebook_serves_on_loopback_what_the_library_answers(capsys):
    with warnings.catch_warnings(action="always", category=UserWarning):
        found = execute("service.ipynb")
    model, flight, printed = found["model"], found["flight"], capsys.readouterr().out
    assert found["answer"]["label"] == model.predict(flight)[0] == "cancelled"
    assert found["answer"]["chance"] == pytest.approx(model.predict_proba(flight)[0, 0], abs=1e-4)
    assert "humid" in found["july"].flagged and "carrier" not in found["july"].flagged
    assert "Whether 'air_time' is blank" in printed and "in 'distance', 100% are over" in printed


def test_the_topics_notebook_scores_both_objectives_and_fits_etm():
    found = execute("topics.ipynb")
    uniform = len(found["etm"].vocabulary_)
    assert all(scores["perplexity"] < 0.8 * uniform for scores in found["scores"].values())
    np.testing.assert_allclose(found["proportions"].sum(1), 1, rtol=1e-4)


def test_the_speeches_notebook_finds_the_planted_effect_and_words_that_move():
    found = execute("speeches.ipynb")
    means = found["shares"].query("name == 'Climate'").groupby("state")["estimate"].mean()
    assert 0.03 < means["island"] - means["other"] < 0.2
    assert found["tests"].query("name == 'Climate'")["q_value"].iloc[0] < 0.05
    first, last = found["probabilities"][[0, -1]]
    assert last[0] > 2 * first[0] and last[2] < first[2] / 2


def test_the_reviews_notebook_writes_a_page_and_adds_the_withheld_theme():
    found = execute("reviews.ipynb")
    assert "What owners say" in (found["folder"] / "report.html").read_text()
    assert {"energy", "coal", "solar"} & {*found["model"].top_words()[-1]}


def test_the_lima_notebook_beats_independent_pixels():
    found = execute("lima.ipynb")
    ink, test = found["train"].mean(0).clip(1e-4, 1), found["test"]
    independent = (test * np.log(ink) + (1 - test) * np.log1p(-ink)).sum((1, 2, 3)).mean()
    assert min(scores.mean() for scores in found["scores"].values()) > independent + 0.5
    np.testing.assert_allclose(found["claims"].sum(1), 1, rtol=1e-5)
