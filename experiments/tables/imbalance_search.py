"""A search for the paper's gain on imbalanced MNIST, scored on its validation sets."""

import pathlib
from collections.abc import Sequence
from typing import Any

from . import cells
from .mnist_runs import PAPER, STEPS_PER_EPOCH, Runs, percent

_LONG = {"epochs": 3 * PAPER["epochs"]}
_CHANGES: tuple[dict[str, Any], ...] = (
    {"loss": "cross_entropy"},
    {"reflective_samples": 1, "floor": 0.0},
    {"reflective_samples": 1, "floor": 0.0, "alpha": 0.1},
    {"reflective_samples": 1},
    {"reflective_samples": 1, "alpha": 0.9},
    {"reflective_samples": 1, "floor": 1e-6},
    {"reflective_samples": 5},
    {"form": "weak", "alpha": 0.9},
    {"loss": "cross_entropy", **_LONG},
    {"reflective_samples": 1, "alpha": 0.9, **_LONG},
)


def run(
    workdir: pathlib.Path,
    *,
    seeds: int = 3,
    data_dir: str | None = None,
    levels: Sequence[int] = (5, 10),
    rare: str = "count",
) -> str:
    """Returns validation accuracy as alpha, the floor, the draws and the length vary."""
    measure = Runs(workdir, data_dir, seeds, rare)
    body = []
    for change in _CHANGES:
        options = {**PAPER, **change}
        name = " ".join(f"{key}={value}" for key, value in change.items() if key != "epochs")
        scores = [percent(measure(options, k), "validation", "accuracy") for k in levels]
        body.append([f"`{name}`", f"{options['epochs'] * STEPS_PER_EPOCH:,}", *scores])
    return cells.markdown(["Settings", "Steps", *(f"D{k}" for k in levels)], body)
