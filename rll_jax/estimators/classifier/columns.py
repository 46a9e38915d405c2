"""Which columns matter to an ensemble: over its held-out rows, and for one row."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse, special

from rll_jax.estimators.classifier.ensemble import Ensemble
from rll_jax.estimators.classifier.job import Job, View
from rll_jax.preprocessing.features import FeatureEncoder

MOST_COLUMNS = 1000

# About so many rows are predicted for the importances, within these bounds for each column.
_PREDICTIONS = 20_000
_ROWS_PER_COLUMN = (100, 2000)
_BATCH_CELLS = 1 << 22


def importances(model: Ensemble, job: Job, table: FeatureEncoder) -> np.ndarray:
    """[columns] the nats of held-out log loss that a column adds if it is taken from other rows.

    Every class counts equally, so a rare one's columns are not drowned.
    """
    rng, used = np.random.default_rng(job.seed), np.unique(table.sources)
    size = int(np.clip(_PREDICTIONS // len(used), *_ROWS_PER_COLUMN))
    labels = job.labels[job.held]
    chances = job.held_weights / np.bincount(labels, job.held_weights)[labels]
    drawn = job.held[rng.choice(len(labels), size, p=chances / chances.sum())]
    total = np.zeros(len(table.columns))
    for k, fold in enumerate(job.folds):
        if len(rows := drawn[np.isin(drawn, fold.held)]):
            view, others = job.view.take(rows), job.view.take(rng.choice(fold.held, len(rows)))
            own, *changed = (
                special.log_softmax(logits, axis=1)[np.arange(len(rows)), job.labels[rows]]
                for logits in _swapped(model, view, others, table, [k])
            )
            total[used] += (own - np.array(changed)).sum(1)
    return total / size


def usual_row(view: View, table: FeatureEncoder) -> np.ndarray:
    """[F] the scaled features of each column's median, or of its commonest category."""
    sample = view.values[:: 1 + len(view.values) // _PREDICTIONS]
    usual = np.quantile(sample, 0.5, axis=0, method="lower")
    for block in np.flatnonzero(np.bincount(table.blocks) > 1):
        rows, counts = np.unique(sample[:, table.blocks == block], axis=0, return_counts=True)
        usual[table.blocks == block] = rows[counts.argmax()]
    return usual


def reasons(
    model: Ensemble, view: View, classes: np.ndarray, usual: np.ndarray, table: FeatureEncoder
) -> np.ndarray:
    """[N, columns] how far the log-odds of each row's class fall if a column is as usual."""
    others = View(
        np.tile(usual, (len(classes), 1)), sparse.csr_matrix(view.terms.shape), 0 * view.embeddings
    )
    is_own = classes[:, None] == np.arange(len(model.blend.bias))
    own, *changed = (
        logits[is_own] - special.logsumexp(np.where(is_own, -np.inf, logits), axis=1)
        for logits in _swapped(model, view, others, table, None)
    )
    found = np.zeros((len(classes), len(table.columns)))
    found[:, np.unique(table.sources)] = (own - np.array(changed)).T
    return found


def _swapped(
    model: Ensemble, view: View, others: View, table: FeatureEncoder, folds: list[int] | None
) -> Iterator[np.ndarray]:
    """The logits of the rows as they are, then with each used column taken from `others`."""
    ends = np.cumsum([view.values.shape[1], view.terms.shape[1]])
    dense, terms, embedded = np.split(table.sources, ends)
    embedded = embedded.repeat(view.embeddings.shape[1] // max(len(embedded), 1))
    columns = np.array([-1, *np.unique(table.sources)])
    cells = view.values.size + view.embeddings.size
    for part in np.array_split(
        columns, min(1 + columns.size * cells // _BATCH_CELLS, columns.size)
    ):
        values = [np.where(dense == j, others.values, view.values) for j in part]
        words = [
            view.terms.multiply(terms != j) + others.terms.multiply(terms == j)
            if j in terms
            else view.terms
            for j in part
        ]
        vectors = [np.where(embedded == j, others.embeddings, view.embeddings) for j in part]
        swapped = View(np.concatenate(values), sparse.vstack(words, "csr"), np.vstack(vectors))
        yield from np.split(model.logits(swapped, folds), len(part))
