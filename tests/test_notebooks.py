import json
import pathlib
import subprocess
from unittest import mock

import matplotlib
import numpy as np
import pytest

NOTEBOOKS = pathlib.Path(__file__).parent.parent / "notebooks"


def cells(path):
    found = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in found if cell["cell_type"] == "code"]


def execute(name):
    matplotlib.use("agg")
    namespace = {"__name__": __name__}
    for cell in cells(NOTEBOOKS / name)[1:]:
        exec(cell, namespace)
    return namespace


@pytest.mark.parametrize("extra", ["cuda12", "tpu"])
def test_the_first_cell_installs_the_plugin_and_stops_if_jax_still_sees_none(monkeypatch, extra):
    (first,) = {cells(path)[0] for path in NOTEBOOKS.glob("*.ipynb")}
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setenv("TPU_ACCELERATOR_TYPE", "v5e-1")
    monkeypatch.setattr("shutil.which", lambda _: extra == "cuda12")
    monkeypatch.setattr(subprocess, "getstatusoutput", lambda _: (0, "GPU 0"))
    monkeypatch.setattr(subprocess, "check_call", pip := mock.Mock())
    monkeypatch.setattr("jax.devices", lambda: [mock.Mock(platform="cpu")])
    with (
        mock.patch("importlib.util.find_spec", return_value=None),
        pytest.raises(RuntimeError, match="does not see"),
    ):
        exec(first, {})
    assert pip.call_args.args[0][-2:] == ["..", f"jax[{extra}]"]


def test_the_losses_notebook_shows_what_each_loss_changes():
    found = execute("losses.ipynb")
    assert np.mean(found["recall"][1]) > np.mean(found["recall"][0]) + 0.1
    assert found["tag_recall"][1][1] > found["tag_recall"][0][1] + 0.3
    assert found["lines"][0]["slope"] == pytest.approx(0.5, abs=0.1)
    assert found["lines"][0.9]["slope"] == pytest.approx(0.9, abs=0.15)
    assert found["information"][1] > 1 > 10 * found["information"][0]
    own, strangers = found["sequences"][0.5]
    assert own > -0.1
    assert strangers < -5


def test_the_default_recipe_wins_in_the_imbalance_notebook():
    found = execute("imbalanced_mnist.ipynb")
    accuracy = found["accuracy"]
    assert found["report"].metrics["accuracy"] == accuracy["default recipe"]
    assert accuracy["default recipe"] > max(0.85, accuracy["over targets"])
    assert accuracy["over targets"] > accuracy["cross-entropy"]


def test_the_topics_notebook_scores_both_objectives_and_fits_etm():
    found = execute("topics.ipynb")
    uniform = len(found["etm"].vocabulary_)
    assert all(scores["perplexity"] < 0.8 * uniform for scores in found["scores"].values())
    np.testing.assert_allclose(found["proportions"].sum(1), 1, rtol=1e-4)


def test_the_debates_notebook_finds_words_that_rise_and_fall():
    found = execute("un_debates.ipynb")
    first, last = found["probabilities"][[0, -1]]
    assert last[0] > 2 * first[0]
    assert last[2] < first[2] / 2


def test_the_finding_notebook_finds_the_planted_effect():
    found = execute("un_finding.ipynb")
    assert 0.03 < found["finding"].low < found["finding"].high < 0.2
    assert found["topics"]["stability"]["Climate"] >= 8


def test_the_lima_notebook_beats_independent_pixels():
    found = execute("lima.ipynb")
    ink, test = found["train"].mean(0).clip(1e-4, 1), found["test"]
    independent = (test * np.log(ink) + (1 - test) * np.log1p(-ink)).sum((1, 2, 3)).mean()
    assert min(scores.mean() for scores in found["scores"].values()) > independent + 0.5
    np.testing.assert_allclose(found["claims"].sum(1), 1, rtol=1e-5)
