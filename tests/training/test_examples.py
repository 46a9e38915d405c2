import pathlib
import re

import jax
import numpy as np

PAGE = pathlib.Path(__file__).parents[2] / "docs" / "examples.md"


def run_the_page():
    jax.config.update("jax_num_cpu_devices", 4)
    setup, *examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    results = []
    for example in examples:
        exec(setup + example, names := {})
        np.testing.assert_array_equal(names["logits"].argmax(axis=1), names["labels"])
        results.append(names["logits"])
    plain, _, _, _, sharded = results
    assert len(sharded.devices()) == 4
    np.testing.assert_allclose(sharded, plain, atol=1e-3)


def test_every_example_learns_and_four_devices_change_nothing(start, tmp_path):
    status, output = start(tmp_path, run_the_page).wait()
    assert status == 0, output
