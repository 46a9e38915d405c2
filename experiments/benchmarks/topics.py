"""Topic models' scores, seconds and memory, beside other programs'."""

import functools
import itertools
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
from . import timing, topic_splits, topics_peers

TOPICS = 50
OURS: dict[str, dict[str, Any]] = {
    "lda": {"model": "lda"},
    "lda_batch": {"model": "lda", "stochastic": False},
    "etm": {"model": "etm"},
    "etm_no_penalties": {"model": "etm", "coherence_weight": 0, "diversity_weight": 0},
    "etm_longer": {
        "model": "etm",
        "epochs": 20,
        "decay_epochs": 12,
        "learning_rate": 0.01,
        "coherence_weight": 0.25,
        "diversity_weight": 0.25,
    },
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
    num_topics: int = TOPICS,
    rows: Sequence[str] = ("lda", "etm", "tomotopy"),
    seeds: int = 3,
    peer_seeds: int = 1,
    validation: bool = False,
    workdir: str = "runs/topics_benchmark",
    data_dir: str | None = None,
) -> None:
    """Fits topics with each program, and prints their scores. The same command resumes.

    Every fit runs in a new process with no compilation cache, and its seconds count all but the
    imports: set-up, compiling and training.

    Args:
        corpus: 20newsgroups or un_debates.
        words: The vocabulary's size; by default 2,000 and 12,000.
        num_topics: How many.
        rows: The programs to run.
        seeds: How many seeds each of this library's figures is a mean of.
        peer_seeds: The same for the other programs.
        validation: Score the validation split, which is the one to choose settings on.
        workdir: Where measurements are kept.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
    """
    if corpus not in topic_splits.CORPORA:
        raise InputError(f"--corpus takes {' or '.join(topic_splits.CORPORA)}, not {corpus!r}.")
    cells.check_rows(rows, [*OURS, *PEERS])
    data: dict[str, Any] = {"corpus": corpus, "validation": validation}
    data["words"] = words or topic_splits.CORPORA[corpus]
    load = functools.cache(lambda: topic_splits.load(**data, data_dir=data_dir))

    def measure(_: Any, row: str, seed: int, **settings: Any) -> dict[str, Any]:
        split = load()
        topics, costs = timing.in_new_process(
            _fit, row, split.train, split.train_periods, num_topics, seed
        )
        leading = coherence.top_words(topics.reshape(-1, *topics.shape[-2:]).mean(0), 10)
        return topic_splits.score(topics, split) | costs | {"leading": leading.tolist()}

    table = []
    for row in rows:
        count = seeds if row in OURS else peer_seeds
        runs = cells.seeded(workdir, measure, data_dir, count, row=row, topics=num_topics, **data)
        figures = [cells.spread((run[name] for run in runs), n) for name, n in _DIGITS.items()]
        table.append([f"`{row}`", count, *figures, _stability(runs, data["words"])])
    titles = [name.replace("_", " ").capitalize() for name in _DIGITS]
    cells.print_table(["Program", "Seeds", *titles, "Stability"], table)


def _stability(runs: list[dict[str, Any]], words: int) -> str:
    """The top words that matched topics share, over the pairs of seeds."""
    marks = [np.stack([np.bincount(x, minlength=words) for x in run["leading"]]) for run in runs]
    shared = [coherence.shared_words(*pair).mean() for pair in itertools.combinations(marks, 2)]
    return cells.spread(shared, 1) if shared else ""


def _fit(
    row: str, counts: sparse.csr_matrix, periods: np.ndarray, num_topics: int, seed: int
) -> tuple[np.ndarray, dict[str, float]]:
    if row in PEERS:
        peer, start = PEERS[row](), time.perf_counter()
        topics = peer(counts, num_topics, seed)
    else:
        model = rll_jax.TopicModel(**OURS[row], num_topics=num_topics, random_state=seed)
        times = _FIRST_YEAR + periods if row == "dynamic_etm" else None
        start = time.perf_counter()
        topics = model.fit(counts, times=times).topic_word_
    return topics, {"seconds": time.perf_counter() - start, "gigabytes": timing.peak_gigabytes()}


if __name__ == "__main__":
    cli.launch(run)
