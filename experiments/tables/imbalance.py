"""Table 1 of *Learning with Reflective Likelihoods*: classifiers on imbalanced MNIST."""

import pathlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rll_jax.errors import InputError

from . import cells, pictures
from .mnist_runs import PAPER, Runs, percent

LEVELS = tuple(range(1, 11))
SOME_LEVELS = (2, 5, 10)


class Row(NamedTuple):
    """A recipe, and the sets that it runs on unless --levels names others."""

    options: Mapping[str, Any]
    levels: Sequence[int] = LEVELS


# A rare image must be seen more than twice, as it is in the shorter rows, to be learned.
LONGER = {**PAPER, "batch_size": 128, "epochs": 6, "learning_rate": 0.001}
ROWS = {
    "over_targets": Row({**LONGER, "over": "targets"}, LEVELS[1:]),
    "over_targets_further": Row(
        {**LONGER, "over": "targets", "correction": 2.0, "learning_rate": 0.003}, (2, 3, 5, 10)
    ),
    "longer_cross_entropy": Row({**LONGER, "loss": "cross_entropy"}, LEVELS[1:]),
    "longer_logit_adjusted": Row({**LONGER, "loss": "logit_adjusted"}, SOME_LEVELS),
    "cross_entropy": Row({**PAPER, "loss": "cross_entropy"}),
    "as_printed": Row({**PAPER, "reflective_samples": 1, "floor": 0.0}),
    "one_draw_floor": Row({**PAPER, "reflective_samples": 1}),
    "whole_batch": Row({**PAPER, "over": "inputs"}, SOME_LEVELS),
    "logit_adjusted": Row({**PAPER, "loss": "logit_adjusted"}, SOME_LEVELS),
    "default": Row({}, SOME_LEVELS),
    "default_cross_entropy": Row({"loss": "cross_entropy", "least_per_batch": 2.0}, SOME_LEVELS),
    "balanced_cross_entropy": Row({"loss": "cross_entropy"}, SOME_LEVELS),
    "default_unaugmented": Row({"augmentation": 0.0}, SOME_LEVELS),
    "adaptive": Row({**PAPER, "reflective_samples": 1, "adaptive": True}, SOME_LEVELS),
    "class_balanced": Row({**PAPER, "loss": "class_balanced"}, SOME_LEVELS),
    "focal": Row({**PAPER, "loss": "focal"}, SOME_LEVELS),
    "ldam": Row({**PAPER, "loss": "ldam"}, SOME_LEVELS),
}

_DRAWN = {
    "over_targets": 'One line changed: over="targets"',
    "longer_cross_entropy": "The same network with cross-entropy",
}

# The paper's figures for D1 to D10: maximum likelihood, then reflective.
PRINTED = {
    ("original", "accuracy"): (
        (98.5, 89.0, 77.7, 68.5, 65.4, 55.9, 45.5, 31.9, 28.0, 21.1),
        (98.6, 92.0, 83.3, 70.2, 71.7, 59.1, 48.8, 35.6, 33.8, 31.1),
    ),
    ("original", "macro_f1"): (
        (98.5, 84.5, 69.3, 57.9, 57.8, 43.9, 32.2, 19.5, 20.6, 17.5),
        (98.6, 92.6, 80.9, 60.7, 65.9, 48.4, 37.2, 22.8, 27.4, 27.0),
    ),
    ("matched", "accuracy"): (
        (99.2, 90.9, 80.8, 72.4, 66.1, 55.7, 45.1, 32.6, 29.2, 19.5),
        (99.0, 93.9, 85.1, 74.5, 74.1, 57.3, 48.1, 37.5, 34.1, 28.8),
    ),
    ("matched", "macro_f1"): (
        (99.2, 87.0, 73.1, 62.7, 57.5, 43.7, 31.2, 20.7, 22.8, 15.9),
        (99.0, 94.3, 83.3, 66.2, 68.8, 45.9, 36.1, 24.1, 27.8, 24.8),
    ),
}


def run(
    workdir: pathlib.Path,
    *,
    seeds: int = 3,
    data_dir: str | None = None,
    rows: Sequence[str] = tuple(ROWS),
    levels: Sequence[int] | None = None,
    rare: str = "count",
    epochs: int | None = None,
) -> str:
    """Returns accuracy and macro F1 on the original and the matched test sets, as Markdown."""
    cells.check_rows(rows, ROWS)
    if set(levels or ()) - set(LEVELS):
        raise InputError(f"--levels takes 1 to 10, not {levels}.")
    measure = Runs(workdir, data_dir, seeds, rare)
    length = {} if epochs is None else {"epochs": epochs}
    results = {
        name: {k: measure({**ROWS[name].options, **length}, k) for k in levels or ROWS[name].levels}
        for name in rows
    }
    shown = levels or LEVELS

    def line(name: str, part: str, score: str) -> list[str]:
        found = results[name]
        return [percent(found[k], part, score) if k in found else "" for k in shown]

    sections = [f"Percentages, as the mean ± standard deviation of {seeds} seed(s)."]
    for (part, score), printed in PRINTED.items():
        body = [
            [f"*paper, {method}*", *(figures[k - 1] for k in shown)]
            for method, figures in zip(("likelihood", "reflective"), printed, strict=True)
        ]
        for name in rows:
            body.append([f"`{name}`", *line(name, part, score)])
            if name == "default" and part == "original":
                body.append(["`default`, no prior correction", *line(name, "uncorrected", score)])
        title = f"### {'Accuracy' if score == 'accuracy' else 'Macro F1'}, {part} test set"
        sections += [title, cells.markdown(["", *(f"D{k}" for k in shown)], body)]
    _draw(results, workdir / "imbalance.png")
    return "\n\n".join(sections)


def _draw(results: Mapping[str, Mapping[int, list[dict[str, Any]]]], path: pathlib.Path) -> None:
    lines = {
        label: {k: [100 * x["original"]["accuracy"] for x in runs] for k, runs in by_level.items()}
        for name, label in _DRAWN.items()
        if (by_level := results.get(name))
    }
    printed = {k: [x] for k, x in zip(LEVELS, PRINTED["original", "accuracy"][1], strict=True)}
    pictures.accuracy_against_imbalance({**lines, "The paper's reflective figures": printed}, path)
