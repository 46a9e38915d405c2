"""Topic models' scores, seconds and memory, beside other programs'."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

import rll_jax
from rll_jax.errors import InputError

from .. import cli
from ..tables import cells
from . import timing, topic_splits, topics_peers

TOPICS = 50
OURS: dict[str, dict[str, Any]] = {
    "lda": {"model": "lda"},
    "lda_batch": {"model": "lda", "stochastic": False},
    "etm": {"model": "etm"},
    "etm_no_penalties": {"model": "etm", "coherence_weight": 0, "diversity_weight": 0},
    "etm_random_start": {"model": "etm", "start": "random"},
    "dynamic_etm": {"model": "dynamic_etm"},
}
PEERS: dict[str, Callable[[], topics_peers.Fit]] = {
    "tomotopy": topics_peers.tomotopy_lda,
    "scikit_learn": topics_peers.scikit_learn_lda,
    "gensim": topics_peers.gensim_lda,
    "embedded_topic_model": topics_peers.embedded_topic_model,
}
_DIGITS = {
    "perplexity": 0,
    "coherence": 3,
    "diversity": 2,
    "quality": 3,
    "test_coherence": 3,
    "seconds": 1,
    "gigabytes": 2,
}
_FIRST_YEAR = 1970


def run(
    *,
    corpus: str = "20newsgroups",
    words: int | None = None,
    rows: Sequence[str] = ("lda", "etm", "tomotopy"),
    seeds: int = 3,
    peer_seeds: int = 1,
    validation: bool = False,
    workdir: str = "runs/topics_benchmark",
    data_dir: str | None = None,
) -> None:
    """Fits 50 topics with each program, and prints their scores. The same command resumes.

    Every fit runs in a new process with no compilation cache, and its seconds count all but the
    imports: set-up, compiling and training.

    Args:
        corpus: 20newsgroups or un_debates.
        words: The vocabulary's size; by default 2,000 and 12,000.
        rows: The programs to run.
        seeds: How many seeds each of this library's figures is a mean of.
        peer_seeds: The same for the other programs.
        validation: Score the validation split, which is the one to choose settings on.
        workdir: Where measurements are kept.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
    """
    if corpus not in topic_splits.CORPORA:
        raise InputError(f"--corpus takes {' or '.join(topic_splits.CORPORA)}, not {corpus!r}.")
    if unknown := set(rows) - {*OURS, *PEERS}:
        raise InputError(f"--rows takes {', '.join([*OURS, *PEERS])}, not {min(unknown)!r}.")
    data: dict[str, Any] = {"corpus": corpus, "validation": validation}
    data["words"] = words or topic_splits.CORPORA[corpus]
    load = functools.cache(lambda: topic_splits.load(**data, data_dir=data_dir))

    def measure(row: str, seed: int) -> dict[str, float]:
        split = load()
        topics, costs = timing.in_new_process(_fit, row, split.train, split.train_periods, seed)
        return topic_splits.score(topics, split) | costs

    table = []
    for row in rows:
        runs = [
            cells.cell(workdir, functools.partial(measure, row, seed), row=row, seed=seed, **data)
            for seed in range(seeds if row in OURS else peer_seeds)
        ]
        figures = [cells.spread((run[name] for run in runs), n) for name, n in _DIGITS.items()]
        table.append([f"`{row}`", len(runs), *figures])
    titles = [name.replace("_", " ").capitalize() for name in _DIGITS]
    print(cells.markdown(["Program", "Seeds", *titles], table))
    print(f"\nHardware: {cells.hardware()}.")


def _fit(
    row: str, counts: sparse.csr_matrix, periods: np.ndarray, seed: int
) -> tuple[np.ndarray, dict[str, float]]:
    if row in PEERS:
        peer, start = PEERS[row](), time.perf_counter()
        topics = peer(counts, TOPICS, seed)
    else:
        model = rll_jax.TopicModel(**OURS[row], num_topics=TOPICS, random_state=seed)
        start = time.perf_counter()
        topics = model.fit(counts, times=_FIRST_YEAR + periods).topic_word_
    return topics, {"seconds": time.perf_counter() - start, "gigabytes": timing.peak_gigabytes()}


if __name__ == "__main__":
    cli.launch(run)
