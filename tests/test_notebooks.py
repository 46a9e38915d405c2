import json
import pathlib

import matplotlib
import numpy as np
import pytest

NOTEBOOKS = pathlib.Path(__file__).parent.parent / "notebooks"


def execute(name):
    matplotlib.use("agg")
    namespace = {"__name__": __name__}
    for cell in json.loads((NOTEBOOKS / name).read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    return namespace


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
