"""Beside the Structural Topic Model, on stm's two examples. It needs `pip install topica`."""

import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

import rll_jax
from rll_jax.datasets import downloads
from rll_jax.evaluation import effects
from rll_jax.preprocessing.design import Design
from rll_jax.preprocessing.vocabulary import Vocabulary
from rll_jax.training import splits

from .. import cli
from ..tables import cells
from . import topic_splits


class Fit(NamedTuple):
    """[K, V] topics, and what gives the [D, K] proportions of the training documents."""

    topic_word: np.ndarray
    proportions: Callable[[], np.ndarray]


def run(*, seeds: int = 3, data_dir: str | None = None) -> None:
    """Prints the survey experiment's effect, and then time and fit on the blogs.

    Args:
        seeds: How many fits each figure is a mean of.
        data_dir: Where the data is; by default RLL_JAX_DATA_DIR.
    """
    folder = downloads.data_folder(data_dir) / "research"
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        _survey(pd.read_csv(folder / "gadarian.csv.gz"), seeds)
        _blogs(pd.read_csv(folder / "poliblog5k.csv.gz"), seeds)


def _fit(
    program: str, counts: sparse.csr_matrix, metadata: pd.DataFrame, formula: str, **options: Any
) -> Fit:
    """All programs get the same counts. Only STM uses the covariates in its fit."""
    if program != "topica":
        model = rll_jax.TopicModel(program, **options).fit(counts)
        return Fit(model.topic_word_, lambda: model.transform(counts))
    import topica

    tokens = [list(map(str, row.indices.repeat(row.data))) for row in counts]
    peer = topica.STM(options["num_topics"], seed=options["random_state"])
    peer.fit(tokens, formula=f"~ {formula}", data=metadata.reset_index(drop=True), progress=False)
    topics = np.zeros((options["num_topics"], counts.shape[1]))
    topics[:, list(map(int, peer.vocabulary))] = peer.topic_word
    return Fit(topics, lambda: np.asarray(peer.doc_topic))


def _survey(table: pd.DataFrame, seeds: int) -> None:
    """The effect on the topic that the treatment raises most, by the same regression for all."""
    vocabulary, counts = Vocabulary.fit(table["open.ended.response"], lemmas=True, min_documents=3)
    is_filled, formula, rows = counts.getnnz(1) > 0, "treatment + pid_rep", []
    counts, table = counts[is_filled], table[is_filled]
    design = Design.of(table, formula, np.ones(len(table), bool))
    for program in "etm", "lda", "topica":
        largest = []
        for seed in range(seeds):
            fit = _fit(program, counts, table, formula, num_topics=3, random_state=seed)
            terms = effects.table(fit.proportions(), design, ["0", "1", "2"])
            largest.append(terms.query("term == 'treatment'").nlargest(1, "estimate").iloc[0])
        points = (
            cells.spread([100 * row[x] for row in largest]) for x in ("estimate", "low", "high")
        )
        leading = np.argsort(-fit.topic_word[largest[-1]["topic"]])[:6]
        rows.append([f"`{program}`", *points, ", ".join(vocabulary.words[x] for x in leading)])
    cells.print_table(["Program", "Points", "Low", "High", "The last seed's topic"], rows)


def _blogs(table: pd.DataFrame, seeds: int) -> None:
    """Every tenth post is held out. Half of its words give its proportions, and half are scored."""
    counts = Vocabulary.fit(map(str.split, table["stems"]), stop_words=None)[1]
    is_test = np.arange(len(table)) % 10 == 9
    train, metadata = counts[~is_test], table.loc[~is_test, ["rating", "day"]]
    periods = np.zeros(train.shape[0], int), np.zeros(is_test.sum(), int)
    split = topic_splits.Split(train, *splits.random_halves(counts[is_test], 0), *periods)
    figures: dict[str, list[dict[str, float]]] = {"topica": [], "etm": [], "lda": []}
    for seed in range(seeds):
        for program, runs in figures.items():
            start = time.perf_counter()
            fit = _fit(
                program, train, metadata, "rating + s(day)", num_topics=20, random_state=seed
            )
            seconds = time.perf_counter() - start
            runs.append(topic_splits.score(fit.topic_word, split) | {"seconds": seconds})
    peer, rows = pd.DataFrame(figures["topica"]), []
    for program, runs in figures.items():
        own = pd.DataFrame(runs)
        columns = (
            cells.spread(-np.log(own["perplexity"]), 3),
            cells.spread(own["quality"], 3),
            cells.spread(own["seconds"], 1),
            cells.spread(peer["seconds"] / own["seconds"], 1),
        )
        rows.append([f"`{program}`", *columns])
    header = [
        "Program",
        "Held-out log-likelihood a word",
        "Quality",
        "Seconds",
        "STM's time over it",
    ]
    cells.print_table(header, rows)


if __name__ == "__main__":
    cli.launch(run)
