"""Whether contrast stops the neural topic model from repeating its topics."""

import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import autoencoders, cells

ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    "rae": ("rae", {}),
    **{f"contrast_{x}": ("contrast", {"contrast_weight": x}) for x in (1, 30)},
}
_COLUMNS = {
    "perplexity": ("Perplexity", 0),
    "kl": ("KL", 1),
    "distinct": ("Distinct share of the top words", 2),
}


def run(
    workdir: pathlib.Path,
    *,
    seeds: int = 3,
    data_dir: str | None = None,
    epochs: int = autoencoders.EPOCHS,
    rows: Sequence[str] = tuple(ROWS),
) -> str:
    """Returns test scores, as Markdown. It shares Table 2's measurements."""
    cells.check_rows(rows, ROWS)
    body = []
    for row in rows:
        objective, options = ROWS[row]
        runs = [
            autoencoders.neural_run(workdir, data_dir, objective, 1, epochs, seed, **options)
            for seed in range(seeds)
        ]
        for x in runs:
            x["distinct"] = len(np.unique(x["top_words"])) / np.size(x["top_words"])
        scores = (cells.spread((x[k] for x in runs), n) for k, (_, n) in _COLUMNS.items())
        body.append([f"`{row}`", *scores])
    return cells.markdown(["Objective", *(title for title, _ in _COLUMNS.values())], body)
