"""The pictures that stand beside the tables."""

import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rll_jax import atomic
from rll_jax.reports.plots import COLOURS, MUTED

Runs = Sequence[Mapping[str, Any]]

# The start of a row's name, the first match counting, with its label and colour.
_OBJECTIVES = {
    "contrast": ("Contrast", COLOURS[0]),
    "both": ("Contrast with free bits", COLOURS[4]),
    "free_bits": ("Free bits", COLOURS[1]),
    "vae_warm_up": ("KL warm-up", COLOURS[2]),
    "rae": ("RAE", COLOURS[3]),
    "vae": ("VAE", MUTED),
}


def likelihood_against_information(results: Mapping[str, Runs], path: pathlib.Path) -> None:
    """Draws the collapse table's rows, with a panel for each size of model."""
    panels: dict[str, dict[str, list[Runs]]] = {}
    for row, runs in results.items():
        name = row.removeprefix("large_")
        if kind := next(filter(name.startswith, _OBJECTIVES), None):
            size = "Small model" if name == row else "Large model"
            panels.setdefault(size, {}).setdefault(kind, []).append(runs)
    figure = Figure((5 * max(len(panels), 1), 3.6), layout="constrained")
    for place, (title, kinds) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place, title=title)
        for kind, rows in kinds.items():
            points = np.array([[(x["information"], x["perplexity"]) for x in r] for r in rows])
            (x, y), (dx, dy) = points.mean(1).T, points.std(1, ddof=points.shape[1] > 1).T
            label, colour = _OBJECTIVES[kind]
            axes.errorbar(x, y, dy, dx, "o-", color=colour, label=label, markersize=5)
        axes.set(xlabel="What the code says: mutual information, in nats")
        _finish(axes, "Perplexity (lower is better)")
    _save(figure, path)


def accuracy_against_imbalance(
    lines: Mapping[str, Mapping[int, Sequence[float]]], path: pathlib.Path
) -> None:
    """Draws each method's mean and deviation over the seeds, by the number of rare digits."""
    figure = Figure((7, 3.8), layout="constrained")
    axes = figure.add_subplot(xlabel="Digits with only a few training images")
    for colour, (label, by_level) in zip((*COLOURS[:3], MUTED), lines.items(), strict=False):
        scores, rare = np.array([*by_level.values()]), np.array([*by_level]) - 1
        mean, deviation = scores.mean(1), scores.std(1, ddof=scores.shape[1] > 1)
        axes.plot(rare, mean, "o-", color=colour, label=label, markersize=4)
        axes.fill_between(rare, mean - deviation, mean + deviation, color=colour, alpha=0.15, lw=0)
    axes.set(xticks=range(10))
    _finish(axes, "Test accuracy, in percent")
    _save(figure, path)


def _finish(axes: Axes, ylabel: str) -> None:
    axes.set_ylabel(ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)


def _save(figure: Figure, path: pathlib.Path) -> None:
    with atomic.replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=110)
