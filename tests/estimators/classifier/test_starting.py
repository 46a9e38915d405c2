"""A first result does not wait for imports, or for work that has been done."""

import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import optax
import pandas as pd
import pytest

import rll_jax
from rll_jax import compiling, training
from rll_jax.estimators.classifier import tree_members
from rll_jax.experiments import classify

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=300), "kind": RNG.choice([*"abc"], 300)})
LABELS = TABLE["x"] + RNG.normal(size=300) > 1
SCORING = """
import sys, pandas, rll_jax
print(rll_jax.load("model").predict_proba(pandas.DataFrame({"x": [2.0], "kind": ["a"]}))[0, 1])
print(*{"jax", "flax", "matplotlib", "orbax", "sklearn.ensemble"} & {*sys.modules})
"""


def test_a_saved_table_model_scores_a_row_without_jax(tmp_path):
    model = rll_jax.Classifier(epochs=2, inner_folds=2).fit(TABLE, LABELS)
    model.save(tmp_path / "model")
    said = subprocess.check_output([sys.executable, "-c", SCORING], cwd=tmp_path, text=True)
    chance, imported = said.splitlines()
    wanted = model.predict_proba(pd.DataFrame({"x": [2.0], "kind": ["a"]}))[0, 1]
    assert float(chance) == pytest.approx(wanted) and not imported


def test_compared_losses_share_their_trees_and_equal_lone_fits(tmp_path):
    TABLE.assign(label=LABELS).to_csv(tmp_path / "a.csv", index=False)
    options = {"data": tmp_path / "a.csv", "label_column": "label", "epochs": 2, "inner_folds": 2}
    with mock.patch.object(tree_members.Forest, "fit", wraps=tree_members.Forest.fit) as grown:
        classify.run(**options, loss=["reflective", "focal"], workdir=tmp_path / "both")
    classify.run(**options, loss=["focal"], workdir=tmp_path / "one")
    shared, alone = (rll_jax.load(tmp_path / x / "training/focal/model") for x in ("both", "one"))
    assert grown.call_count == 1
    np.testing.assert_array_equal(shared.predict_proba(TABLE), alone.predict_proba(TABLE))


def test_an_option_that_xla_has_dropped_is_left_out(monkeypatch):
    monkeypatch.setitem(compiling._QUICK, "xla_no_such_option", True)
    assert compiling.jit_quickly(lambda x: x + 1)(1) == 2


def test_a_state_can_be_made_under_jit():
    state = jax.jit(lambda x: training.TrainState.create(x, optax.adam(0.1)))(np.ones(3))
    assert state.opt_state[0].mu.shape == (3,)
