import importlib.util
import re
import subprocess
import sys

import jax
import numpy as np
import pytest

from rll_jax.experiments.benchmarks import cuda
from rll_jax.models.topics import lda, walks

PROGRAM = """
  %a = f32[8]{0} fusion(%x), kind=kLoop
  %b = (f32[250,1000]{1,0}, f32[2000,1000]{1,0}) all-gather-start(%a), dimensions={0}
  %c = (f32[1000,500]{1,0}, bf16[1000,500]{1,0}) all-reduce-start(%a, %b), to_apply=%add
  %d = f32[1000,500]{1,0} all-reduce-done(%c)
  %e = (s32[], f32[8]{0}) while(%t), body=%f, backend_config={"known_trip_count":{"n":"12"}}
  %f = (s32[], f32[8]{0}) while(%t), body=%g
  %g = f32[8]{0} conditional(%p, %a, %a), branch_computations={%h, %i}
  %h = f32[8]{0} custom-call(%a), custom_call_target="xla_ffi_python_gpu_callback"
"""


def test_a_programs_text_is_read():
    found = cuda.read(PROGRAM)
    assert (found.kernels, found.turns, found.waits, found.callbacks) == (2, 12, 2, 1)
    assert found.exchanged == pytest.approx({"all-gather": 8, "all-reduce": 3})


@pytest.mark.skipif(
    not importlib.util.find_spec("jax_cuda13_plugin"), reason="It needs the extra cuda-compiler."
)
def test_steps_compile_for_eight_gpus_and_never_wait_for_the_host():
    command = [sys.executable, "-m", cuda.__name__, "--rows=lda,cnn"]
    rows = re.findall(r"^\| `.*", subprocess.check_output(command, text=True), re.MULTILINE)
    cells = [row.strip("| ").split(" | ") for row in rows]
    assert len(cells) == 5 and all(row[6:8] == ["0", "0"] for row in cells)
    assert sum("all-reduce" in row for row in rows) == 2


@pytest.mark.parametrize("name", ["path", "gamma"])
def test_an_accelerators_form_gives_the_cpus_numbers(monkeypatch, name):
    first, second = np.random.default_rng(0).random((2, 13, 5), np.float32)

    def values():
        if name == "path":
            return walks._path(first, second)
        return lda.log_gamma_draws(jax.random.key(0), first, 50)

    wanted = values()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    np.testing.assert_allclose(values(), wanted, rtol=1e-5)
