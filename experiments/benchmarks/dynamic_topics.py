"""The dynamic ETM on the UN General Debates, beside static models and other programs."""

import functools
import importlib
import importlib.util
import itertools
import pathlib
import runpy
import sys
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from scipy import sparse

from rll_jax import TopicModel
from rll_jax.data import periods as periods_lib
from rll_jax.errors import InputError
from rll_jax.estimators.topics.dynamic_etm import DynamicETMRecipe
from rll_jax.estimators.topics.recipe import Job, Size
from rll_jax.training import loop

from .. import cli
from ..tables import cells
from . import topics_peers
from .topics import in_new_process

TOPICS = 50
_COLUMNS = {
    "perplexity": 0,
    "coherence": 3,
    "diversity": 2,
    "quality": 3,
    "seconds": 0,
    "gigabytes": 2,
}
_TOPMOST_SIZES = {
    "embedding_size": 300,
    "hidden_sizes": (800, 800),
    "inference_steps": 0,
    "lstm_sizes": (200, 200, 200),
}
_TOPMOST_BATCH = 200


def run(
    *,
    yardstick: str | None = None,
    part: str = "scores",
    rows: Sequence[str] = ("dynamic_etm", "etm", "tomotopy"),
    seeds: int = 1,
    validation: bool = False,
    workdir: str = "runs/dynamic_topics_benchmark",
) -> None:
    """Prints one of three tables. The same command resumes.

    Args:
        yardstick: A folder with the modules `corpora` and `scores`; see docs/topics.md.
        part: "scores" (whole fits, each in a new process, with set-up and compiling counted),
            "topmost" (documents per second) or "periods" (seconds per epoch, 46 and 460 periods).
        rows: The programs to score: any of `TopicModel`'s models, and tomotopy.
        seeds: How many seeds each score is a mean of.
        validation: Score the validation split, which is the one to choose settings on.
        workdir: Where scores are kept.
    """
    if yardstick is None or not pathlib.Path(yardstick, "scores.py").is_file():
        raise InputError("--yardstick must name a folder with corpora.py and scores.py.")
    if part not in ("scores", "topmost", "periods"):
        raise InputError(f"--part must be scores, topmost or periods, not {part!r}.")
    sys.path.insert(0, yardstick)
    corpora, scores = map(importlib.import_module, ["corpora", "scores"])
    split = corpora.un_debates(validation=validation)
    counts, periods = split.train, split.train_years - split.train_years.min()

    def measure(row: str, seed: int) -> dict[str, float]:
        topics, costs = in_new_process(_timed_fit, row, counts, split.train_years, seed)
        return scores.score(topics, split) | costs

    if part == "scores":
        table = []
        for row in rows:
            settings = [{"row": row, "seed": seed} for seed in range(seeds)]
            runs = [
                cells.cell(workdir, functools.partial(measure, **x), **x, validation=validation)
                for x in settings
            ]
            table.append(
                [row, *(cells.spread((r[x] for r in runs), n) for x, n in _COLUMNS.items())]
            )
        print(cells.markdown(["Program", *map(str.capitalize, _COLUMNS)], table))
    else:
        print((_against_topmost if part == "topmost" else _by_periods)(counts, periods))
    print(f"\nHardware: {cells.hardware()}.")


def _timed_fit(
    row: str, counts: sparse.csr_matrix, years: np.ndarray, seed: int
) -> tuple[np.ndarray, dict[str, float]]:
    peer = topics_peers.tomotopy_lda() if row == "tomotopy" else None
    start = time.perf_counter()
    if peer:
        topics = peer(counts, TOPICS, seed)
    else:
        model = TopicModel(row, num_topics=TOPICS, random_state=seed, progress=False)
        topics = model.fit(counts, times=years).topic_word_
    seconds = time.perf_counter() - start
    return topics, {"seconds": seconds, "gigabytes": _peak_kilobytes() * 1024 / 1e9}


def _peak_kilobytes() -> int:
    """This process's own peak on Linux; `getrusage` would include its parent's."""
    status = pathlib.Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0])


def _against_topmost(counts: sparse.csr_matrix, periods: np.ndarray) -> str:
    rates = {"TopMost, batch 200": _topmost_rate(counts, periods)}
    for name, options in {
        "Its sizes, batch 200": {**_TOPMOST_SIZES, "batch_size": _TOPMOST_BATCH},
        "Its sizes, default batch": _TOPMOST_SIZES,
        "Default sizes": {},
    }.items():
        rates[name] = counts.shape[0] / _epoch_seconds(counts, periods, options)
    peer = np.median(next(iter(rates.values())))
    rows = [[name, cells.spread(x, 0), cells.spread(x / peer, 0)] for name, x in rates.items()]
    return cells.markdown(["Program", "Documents per second", "Over TopMost"], rows)


def _by_periods(counts: sparse.csr_matrix, periods: np.ndarray) -> str:
    tenths = 10 * periods + np.random.default_rng(0).integers(10, size=len(periods))
    times = [(x.max() + 1, _epoch_seconds(counts, x, {})) for x in (periods, tenths)]
    rows = [[n, cells.spread(x), cells.spread(x / np.median(times[0][1]))] for n, x in times]
    return cells.markdown(["Periods", "Seconds per epoch", "Growth"], rows)


def _epoch_seconds(
    counts: sparse.csr_matrix, periods: np.ndarray, options: dict[str, Any]
) -> np.ndarray:
    """Three estimates, each from 20 compiled steps with their packing."""
    calendar = {"num_periods": int(periods.max()) + 1, "years_per_period": 1.0, "start": "random"}
    recipe = DynamicETMRecipe.resolve(Size.of(counts, TOPICS), calendar | options)
    packer = recipe.packer(counts, periods, recipe.batch_size)
    step, state = recipe.prepare(Job(counts, 0, periods=periods), packer.num_batches)
    state, key, seconds = jax.device_put(state), jax.random.key(0), []
    for number, steps in enumerate([2, 20, 20, 20]):
        batches = packer.batches(number)
        start = time.perf_counter()
        for batch in itertools.islice(batches, steps):
            state, _ = loop.advance(step, state, batch, key)
        jax.block_until_ready(state)
        seconds.append((time.perf_counter() - start) / steps * packer.num_batches)
    return np.array(seconds[1:])


def _topmost_rate(counts: sparse.csr_matrix, periods: np.ndarray) -> np.ndarray:
    """Documents per second in three steps of TopMost's network, after one to warm up."""
    import torch

    # The package's own imports need libraries that its network does not.
    package: Any = importlib.util.find_spec("topmost")
    network = runpy.run_path(str(pathlib.Path(package.origin).parent / "models/dynamic/DETM.py"))
    sizes = np.bincount(periods)
    means = periods_lib.totals(counts, periods, len(sizes)) / sizes[:, None]
    model = network["DETM"](counts.shape[1], len(sizes), len(periods), torch.tensor(means).float())
    optimizer, seconds = torch.optim.Adam(model.parameters(), 0.002), []
    for rows in np.random.default_rng(0).choice(len(periods), (4, _TOPMOST_BATCH)):
        batch = torch.tensor(counts[rows].toarray()).float(), torch.tensor(periods[rows])
        start = time.perf_counter()
        optimizer.zero_grad()
        model(*batch)["loss"].backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return _TOPMOST_BATCH / np.array(seconds[1:])


if __name__ == "__main__":
    cli.launch(run)
