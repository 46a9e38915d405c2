"""Every step through XLA's CUDA compiler, which needs no GPU. Nothing is run.

It needs `pip install "rll_jax[cuda-compiler]"`.
"""

import collections
import math
import os
import pathlib
import re
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import NamedSharding, PartitionSpec

from rll_jax.errors import needing
from rll_jax.training import mesh as meshes

from .. import cli
from ..tables import cells
from .cuda_steps import STEPS, Step

# As partitions x hosts x devices.
_ONE, _EIGHT = "1x1x1", "1x2x4"
_OPERATION = re.compile(r"= (\(.*?\)|\S+) ([a-z-]+)\((.*)")
_ARRAY = re.compile(r"\b[a-z]+(\d*)\[([\d,]*)\]")
_COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute")


class Compiled(NamedTuple):
    """What a program holds. Sizes are for one device.

    Attributes:
        seconds: Those of compiling it.
        megabytes: Its arguments, results and scratch space.
        kernels: In its text, where a loop's count once.
        turns: Those of the loops whose length is known, with each loop counted once.
        waits: The other loops, and the branches. At each, the host waits for the device.
        callbacks: Calls of Python.
        exchanged: The megabytes that come out of each kind of collective.
        needs_cublas: Whether it compiled only without Triton's matmuls.
    """

    seconds: float
    megabytes: float
    kernels: int
    turns: int
    waits: int
    callbacks: int
    exchanged: dict[str, float]
    needs_cublas: bool = False


def run(*, rows: Sequence[str] = tuple(STEPS), dump: str | None = None) -> None:
    """Compiles each step for one H100, and each training step for eight on two hosts.

    Args:
        rows: The models.
        dump: A folder for the programs' text.
    """
    cells.check_rows(rows, STEPS)
    with needing("cuda-compiler", "Compiling for a GPU"):
        import jax_plugins.xla_cuda13  # noqa: F401
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    table = []
    with mock.patch.object(jax, "default_backend", lambda: "gpu"):
        for name, step in ((row, x) for row in rows for x in STEPS[row]()):
            path = dump and pathlib.Path(dump, f"{name}-{step.name}")
            one = _compiled(step, _ONE, path)
            label = f"{step.name}, with cuBLAS" if one.needs_cublas else step.name
            row = [f"`{name}`", label, *(f"{x:,.0f}" for x in one[:6]), "", ""]
            if step.name == "training":
                eight = _compiled(step, _EIGHT, path)
                exchanged = (f"{kind} {x:.2f}" for kind, x in eight.exchanged.items())
                row[-2:] = f"{eight.megabytes:,.0f}", ", ".join(exchanged)
            print(*row, sep=" | ", file=sys.stderr)
            table.append(row)
    header = ["Model", "Step", "Seconds to compile", "MB", "Kernels", "Turns", "Waits", "Callbacks"]
    cells.print_table([*header, "MB on each of eight", "MB exchanged"], table)


def _compiled(step: Step, topology: str, path: Any) -> Compiled:
    spec = pathlib.Path(__file__).with_name("h100.txtpb").read_text()
    devices = topologies.get_topology_desc(platform="cuda", target_config=spec, topology=topology)
    mesh, is_training = meshes.data_mesh(devices.devices), step.name == "training"

    def placed(tree: Any, is_batch: bool) -> Any:
        def one(x: Any) -> jax.ShapeDtypeStruct:
            x = jax.eval_shape(lambda x: x, x)
            spec = meshes.batch_spec(x.shape, mesh) if is_batch else PartitionSpec()
            return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(mesh, spec))

        return jax.tree.map(one, tree)

    arguments = (placed(x, is_training and k == 1) for k, x in enumerate(step.arguments))
    lowered = jax.jit(step.function, donate_argnums=(0,) if is_training else ()).lower(*arguments)
    start = time.perf_counter()
    try:
        program, needs_cublas = lowered.compile(), False
    except jax.errors.JaxRuntimeError as error:
        if "tile sizes" not in str(error):
            raise
        # With no device to try kernels on, XLA keeps a matmul of Triton's that it cannot tile.
        program, needs_cublas = lowered.compile({"xla_gpu_enable_triton_gemm": False}), True
    seconds, memory, text = (
        time.perf_counter() - start,
        program.memory_analysis(),
        program.as_text(),
    )
    assert memory is not None and text is not None
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(f".{mesh.size}.txt").write_text(text)
    size = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    megabytes = (size + memory.temp_size_in_bytes) / 1e6
    return read(text)._replace(seconds=seconds, megabytes=megabytes, needs_cublas=needs_cublas)


def read(text: str) -> Compiled:
    """Counts what an optimised program's text shows."""
    counts: collections.Counter[str] = collections.Counter()
    exchanged: dict[str, float] = collections.defaultdict(float)
    for shapes, operation, rest in _OPERATION.findall(text):
        kind = operation.removesuffix("-start")
        if kind in ("fusion", "custom-call"):
            counts["kernels"] += 1
            counts["callbacks"] += bool(re.search(r'custom_call_target="\w*callback', rest))
        elif kind == "while" and (known := re.search(r'known_trip_count":\{"n":"(\d+)', rest)):
            counts["turns"] += int(known[1])
        elif kind in ("while", "conditional"):
            counts["waits"] += 1
        elif kind in _COLLECTIVES:
            sizes = [_megabytes(*array) for array in _ARRAY.findall(shapes)]
            # These two list their operands before their results.
            has_operands = kind != operation and kind in ("all-gather", "collective-permute")
            exchanged[kind] += sum(sizes[len(sizes) // 2 :] if has_operands else sizes)
    kernels, turns, waits, calls = (counts[x] for x in ("kernels", "turns", "waits", "callbacks"))
    return Compiled(np.nan, np.nan, kernels, turns, waits, calls, dict(sorted(exchanged.items())))


def _megabytes(bits: str, shape: str) -> float:
    return int(bits or 8) / 8e6 * math.prod(int(x) for x in shape.split(",") if x)


if __name__ == "__main__":
    cli.launch(run)
