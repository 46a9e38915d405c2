"""rll-check: whether this machine's accelerator gives the CPU's results, and how fast."""

import functools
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

from . import cli
from .benchmarks import timing
from .tables import cells

_EXAMPLES = 1024
_BATCH = 64
_EPOCHS = 2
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

    The exit status is 1 if any differs.

    Args:
        models: Which to check.
        tolerance: How far an epoch's loss may be from the CPU's, as a share of that or of 1.
    """
    cells.check_rows(models, MODELS, "models")
    print(f"Checking {cells.hardware()}.")
    if jax.default_backend() == "cpu":
        print('JAX sees no accelerator. For one, pip install "rll_jax[cuda12]" or "rll_jax[tpu]".')
    here = _measure(models)
    # A new process reads this as it imports JAX, and so leaves the accelerator alone.
    os.environ["JAX_PLATFORMS"] = "cpu"
    rows, cpu = [], timing.in_new_process(_measure, models)
    for name, (losses, rate), (wanted, cpu_rate) in zip(models, here, cpu, strict=True):
        gap = np.max(np.abs(losses - wanted) / np.maximum(np.abs(wanted), 1))
        verdict = "agrees" if gap <= tolerance else "DIFFERS"
        rows.append([name, f"{rate:,.0f}", f"{rate / cpu_rate:.1f}", f"{gap:.1e}", verdict])
    header = ["Model", "Examples a second", "Over the CPU", "Difference", "Verdict"]
    print(f"\n{cells.markdown(header, rows)}")
    if any(row[-1] != "agrees" for row in rows):
        sys.exit(1)


def _measure(models: Sequence[str]) -> list[tuple[np.ndarray, float]]:
    """Each model's losses, and its speed in a second fit, which compiles nothing."""
    found = []
    for name in models:
        model = MODELS[name](epochs=_EPOCHS, batch_size=_BATCH, progress=False)
        fit = functools.partial(model.fit, **_data(name, model))
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                fit()
                start = time.perf_counter()
                losses = np.array([epoch["loss"] for epoch in fit().history_])
            found.append((losses, _EPOCHS * _EXAMPLES / (time.perf_counter() - start)))
        except DivergenceError:
            found.append((np.full(_EPOCHS, np.nan), np.nan))
    return found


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
