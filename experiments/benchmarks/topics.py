"""Topic models' scores and seconds on 20 Newsgroups, beside other programs'."""

import concurrent.futures
import functools
import importlib
import multiprocessing
import os
import pathlib
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

import rll_jax
from rll_jax.errors import InputError
from rll_jax.evaluation import coherence

from .. import cli
from ..tables import cells
from . import topics_peers

_NO_PENALTIES = {"coherence_weight": 0, "diversity_weight": 0}


def _ours(model: str, **options: Any) -> topics_peers.Fit:
    estimator = functools.partial(rll_jax.TopicModel, model, progress=False, **options)
    return lambda counts, k, seed: (
        estimator(num_topics=k, random_state=seed).fit(counts).topic_word_
    )


ROWS: dict[str, Callable[[], topics_peers.Fit]] = {
    "lda": functools.partial(_ours, "lda"),
    "etm": functools.partial(_ours, "etm"),
    "etm_no_penalties": functools.partial(_ours, "etm", **_NO_PENALTIES),
    "etm_random_start": functools.partial(_ours, "etm", start="random"),
    "lda_batch": functools.partial(_ours, "lda", stochastic=False),
    "tomotopy": topics_peers.tomotopy_lda,
    "scikit_learn": topics_peers.scikit_learn_lda,
    "gensim": topics_peers.gensim_lda,
    "embedded_topic_model": topics_peers.embedded_topic_model,
}
_COLUMNS = {
    "perplexity": 0,
    "coherence": 3,
    "diversity": 2,
    "quality": 3,
    "held_out_coherence": 3,
    "seconds": 1,
}


def run(
    *,
    yardstick: str | None = None,
    workdir: str = "runs/topics_benchmark",
    words: int = 2000,
    rows: Sequence[str] = tuple(ROWS),
    seeds: int = 3,
    validation: bool = False,
) -> None:
    """Fits 50 topics with each program, and prints their scores. The same command resumes.

    Every fit runs in a new process, and its seconds count all but the imports: set-up, compiling
    and training.

    Args:
        yardstick: A folder with the modules `corpora` and `scores`; see docs/topics.md.
        workdir: Where measurements are kept.
        words: The vocabulary's size.
        rows: The programs to run.
        seeds: How many seeds each figure is a mean of.
        validation: Score the validation split, which is the one to choose settings on.
    """
    if yardstick is None or not pathlib.Path(yardstick, "scores.py").is_file():
        raise InputError("--yardstick must name a folder with corpora.py and scores.py.")
    if unknown := sorted(set(rows) - ROWS.keys()):
        raise InputError(f"--rows has {unknown[0]!r}; choose from {', '.join(ROWS)}.")
    sys.path.insert(0, yardstick)
    corpora, scores = map(importlib.import_module, ["corpora", "scores"])
    split = corpora.newsgroups(words, validation=validation)

    def measure(row: str, seed: int) -> dict[str, float]:
        topics, seconds = in_new_process(_timed_fit, row, split.train, seed)
        held_out = coherence.npmi(topics, split.observed + split.held_out).mean()
        return scores.score(topics, split) | {"held_out_coherence": held_out, "seconds": seconds}

    table = []
    for row in rows:
        settings = {"row": row, "words": words, "validation": validation}
        runs = [
            cells.cell(workdir, functools.partial(measure, row, seed), seed=seed, **settings)
            for seed in range(seeds)
        ]
        table.append([row, *(cells.spread((r[x] for r in runs), n) for x, n in _COLUMNS.items())])
    print(cells.markdown(["Program", *(x.replace("_", " ").capitalize() for x in _COLUMNS)], table))
    print(f"\n{seeds} seed(s). Hardware: {cells.hardware()}.")


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function where nothing has been compiled or allocated yet."""
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _timed_fit(row: str, counts: sparse.csr_matrix, seed: int) -> tuple[np.ndarray, float]:
    fit = ROWS[row]()
    start = time.perf_counter()
    return fit(counts, 50, seed), time.perf_counter() - start


if __name__ == "__main__":
    cli.launch(run)
