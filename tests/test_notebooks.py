import json
import pathlib

import numpy as np
import pytest

NOTEBOOKS = pathlib.Path(__file__).parent.parent / "notebooks"


def execute(name):
    namespace = {"__name__": __name__}
    for cell in json.loads((NOTEBOOKS / name).read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    return namespace


def test_the_losses_notebook_trains_its_three_models():
    found = execute("losses.ipynb")
    assert min(found["class_use"][0.5][1:]) > 1.5
    assert found["lines"][0.5]["slope"] == pytest.approx(2, abs=0.2)
    assert np.exp(found["lines"][0.5]["log_std"]) == pytest.approx(0.5, abs=0.15)
    own, strangers = found["sequences"][0.5]
    assert own > -0.1
    assert strangers < -5
