"""rll-check: whether this machine's accelerator gives the CPU's results, and how fast."""

import functools
import itertools
import os
import sys
import time
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from rll_jax import Classifier, ImageModel, TopicModel
from rll_jax.errors import DivergenceError
from rll_jax.training import loop
from rll_jax.training import mesh as meshes

from . import cli
from .benchmarks import timing
from .tables import cells
from .workloads import WORKLOADS

_EXAMPLES = 1024
_BATCH = 64
_EPOCHS = 2
_TIMED_SECONDS = 1.0
_LARGER = 8
_NETWORK: dict[str, Any] = {"steps_per_epoch": _EXAMPLES // _BATCH}
MODELS: dict[str, Any] = {
    "table": functools.partial(Classifier, network="embedding_mlp", inner_folds=0, **_NETWORK),
    **{x: functools.partial(Classifier, network=x, **_NETWORK) for x in ("cnn", "resnet")},
    **{
        x: functools.partial(TopicModel, x, num_topics=10)
        for x in ("lda", "etm", "neural", "dynamic_etm")
    },
    **{
        x: functools.partial(ImageModel, x, validation_share=0, **_NETWORK)
        for x in ("vae", "lima", "svae", "kvae", "ladder")
    },
}


def run(*, models: Sequence[str] = tuple(MODELS), tolerance: float = 0.02) -> None:
    """Trains each model briefly on generated data, here and on the CPU, and compares their losses.

    It also times each model's steps at a real size. The exit status is 1 if any differs.

    Args:
        models: Which to check.
        tolerance: How far an epoch's loss may be from the CPU's, as a share of that or of 1.
    """
    cells.check_rows(models, MODELS, "models")
    print(f"Checking {cells.hardware()}.")
    if jax.default_backend() == "cpu":
        print('JAX sees no accelerator. For one, pip install "rll_jax[cuda12]" or "rll_jax[tpu]".')
    here = _measure(models)
    is_accelerator = jax.default_backend() != "cpu"
    larger = [f"{_rate(x, _LARGER):,.0f}" if is_accelerator else "" for x in models]
    # A new process reads this as it imports JAX, and so leaves the accelerator alone.
    os.environ["JAX_PLATFORMS"] = "cpu"
    rows, cpu = [], timing.in_new_process(_measure, models)
    for name, (losses, rate), (wanted, cpu_rate) in zip(models, here, cpu, strict=True):
        gap = np.max(np.abs(losses - wanted) / np.maximum(np.abs(wanted), 1))
        verdict = "agrees" if gap <= tolerance else "DIFFERS"
        rows.append([name, f"{rate:,.0f}", f"{rate / cpu_rate:.1f}", f"{gap:.1e}", verdict])
    table = [
        [*row, f"{WORKLOADS[name].size}, batch {WORKLOADS[name].batch_size:,}", rate]
        for row, name, rate in zip(rows, models, larger, strict=True)
    ]
    header = ["Model", "Examples a second", "Over the CPU", "Difference", "Verdict", "Timed on"]
    print(f"\n{cells.markdown([*header, f'With {_LARGER} times the batch'], table)}")
    if any(row[-1] != "agrees" for row in rows):
        sys.exit(1)


def _measure(models: Sequence[str]) -> list[tuple[np.ndarray, float]]:
    return [(_losses(name), _rate(name)) for name in models]


def _losses(name: str) -> np.ndarray:
    """Those of a tiny model's epochs."""
    model = MODELS[name](epochs=_EPOCHS, batch_size=_BATCH, progress=False)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return np.array([epoch["loss"] for epoch in model.fit(**_data(name, model)).history_])
    except DivergenceError:
        return np.full(_EPOCHS, np.nan)


def _rate(name: str, factor: int = 1) -> float:
    """The examples a second of a model of a real size. Making batches counts, and compiling not."""
    size, mesh = factor * WORKLOADS[name].batch_size, meshes.data_mesh()
    step, state, batches_of = WORKLOADS[name].training(batch_size=size)
    batches = itertools.chain.from_iterable(map(batches_of, itertools.count()))
    state, key = meshes.replicate(state, mesh), jax.random.key(0)

    def seconds_for(count: int) -> float:
        nonlocal state
        start = time.perf_counter()
        for batch in itertools.islice(batches, count):
            state, metrics = loop.advance(step, state, meshes.shard(batch, mesh), key)
            if loop.needs_lockstep(mesh):
                jax.block_until_ready(metrics)
        jax.block_until_ready(state)
        return time.perf_counter() - start

    seconds_for(2)
    count = 2
    while (seconds := seconds_for(count)) < _TIMED_SECONDS / 2:
        count *= 2
    return count * size / seconds


def _data(name: str, model: Any) -> dict[str, Any]:
    """Noisy copies of four patterns."""
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=_EXAMPLES)
    if isinstance(model, TopicModel):
        counts = rng.poisson(rng.gamma(0.1, 1, (4, 500))[labels])
        return {"X": counts, "times": 2000 + labels if name == "dynamic_etm" else None}
    shape = (20,) if name == "table" else (16, 16, 3)
    values = 0.6 * rng.random((4, *shape))[labels] + 0.4 * rng.random((_EXAMPLES, *shape))
    return {"X": values, "y": labels}


def main() -> None:
    """The entry point."""
    cli.launch(run)


if __name__ == "__main__":
    main()
