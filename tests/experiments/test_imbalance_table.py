import numpy as np
import pytest

import rll_jax
from rll_jax.data.labelled import Examples
from rll_jax.experiments import reproduce
from rll_jax.experiments.tables import mnist_runs


def test_the_table_stands_beside_the_paper_and_resumes(tmp_path, monkeypatch):
    labels = np.tile(np.arange(10), 30)
    images = np.eye(16, dtype=np.float32)[labels].reshape(-1, 4, 4, 1)
    examples = Examples(images, labels, np.arange(300))
    monkeypatch.setattr(mnist_runs, "_mnist", lambda _: (examples, examples))
    options = {"workdir": tmp_path, "rows": ["logit_adjusted"], "levels": [10], "epochs": 1}
    text = reproduce.run(**options, seeds=2)
    assert "| *paper, reflective* | 31.1 |" in text
    assert text.count("| `logit_adjusted` | 100.0 ± 0.0 |") == 4
    assert (tmp_path / "imbalance.md").read_text(encoding="utf-8") == text
    monkeypatch.setattr(mnist_runs, "_mnist", None)
    assert reproduce.run(**options, seeds=2) == text


@pytest.mark.parametrize("options", [{"table": "nine"}, {"rows": ["hinge"]}, {"levels": [11]}])
def test_unknown_choices_are_refused(tmp_path, options):
    with pytest.raises(rll_jax.InputError, match=f"--{next(iter(options))}"):
        reproduce.run(workdir=tmp_path, **options)
