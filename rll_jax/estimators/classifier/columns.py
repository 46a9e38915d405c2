"""Which columns matter to an ensemble: over its held-out rows, and for one row."""

import functools
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from rll_jax.estimators.classifier.folded import Folded, Usual, View
from rll_jax.preprocessing.features import FeatureEncoder

# About so many rows are predicted for the importances, within these bounds for each column.
_PREDICTIONS = 20_000
_ROWS_PER_COLUMN = (100, 2000)
_BATCH_CELLS = 1 << 22
_NO_COLUMN = -1


def importances(
    outputs_of: Callable[..., np.ndarray], folded: Folded, table: FeatureEncoder
) -> np.ndarray:
    """[columns] the nats of held-out log loss that a column adds if it is taken from other rows.

    Every class counts equally, so a rare one's columns are not drowned. `outputs_of` is
    `Ensemble.outputs`.
    """
    data, rng, used = folded.data, np.random.default_rng(folded.seed), np.unique(table.sources)
    size = int(np.clip(_PREDICTIONS // len(used), *_ROWS_PER_COLUMN))
    strata = data.strata[folded.held]
    chances = folded.held_weights / np.bincount(strata, folded.held_weights)[strata]
    drawn = folded.held[rng.choice(len(strata), size, p=chances / chances.sum())]
    total = np.zeros(len(table.columns))
    for k, fold in enumerate(folded.folds):
        if len(rows := drawn[np.isin(drawn, fold.held)]):
            view, others = map(folded.view.take, (rows, rng.choice(fold.held, len(rows))))
            swapped = _swapped(functools.partial(outputs_of, folds=[k]), view, others, table)
            targets = data.targets[rows]
            as_is, *changed = (data.likelihood.log_likelihood(x, targets) for x in swapped)
            total[used] += (as_is - np.array(changed)).sum(1)
    return total / size


def usual_row(folded: Folded, table: FeatureEncoder) -> np.ndarray:
    """[F] the scaled features of each column's median, or of its commonest category."""
    values, stands_for = folded.view.values, folded.data.stands_for
    # Of a sample that favours rare classes, only a fair part is looked at.
    is_fair = np.random.default_rng(0).random(len(values)) < stands_for / stands_for.max()
    rows = np.flatnonzero(is_fair)
    sample = values[rows[:: 1 + len(rows) // _PREDICTIONS]]
    usual = np.quantile(sample, 0.5, axis=0, method="lower")
    for block in np.flatnonzero(np.bincount(table.blocks) > 1):
        its_rows = pd.DataFrame(sample[:, table.blocks == block])
        usual[table.blocks == block] = its_rows.value_counts(sort=False).sort_index().idxmax()
    return usual


def usual_columns(values: np.ndarray, view: View, table: FeatureEncoder) -> Usual:
    """A `usual_row`, with the columns that the parts of a view come from."""
    used, sources = np.unique(table.sources, return_inverse=True)
    return Usual(values, *_by_part(sources, view), len(used))


def _by_part(sources: np.ndarray, view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`FeatureEncoder.sources` of a view's values, of its terms and of its embeddings."""
    ends = np.cumsum([view.values.shape[1], view.terms.shape[1]])
    of_values, of_terms, embedded = np.split(sources, ends)
    return of_values, of_terms, embedded.repeat(view.embeddings.shape[1] // max(len(embedded), 1))


def _swapped(
    outputs_of: Callable[[View], np.ndarray], view: View, others: View, table: FeatureEncoder
) -> Iterator[np.ndarray]:
    """The outputs of the rows as they are, then with each used column taken from `others`."""
    of_values, of_terms, of_embeddings = _by_part(table.sources, view)

    def with_column(column: int) -> View:
        terms = view.terms
        if column in of_terms:
            terms = terms.multiply(of_terms != column) + others.terms.multiply(of_terms == column)
        return View(
            np.where(of_values == column, others.values, view.values),
            terms,
            np.where(of_embeddings == column, others.embeddings, view.embeddings),
        )

    columns = np.array([_NO_COLUMN, *np.unique(table.sources)])
    cells = columns.size * (view.values.size + view.embeddings.size)
    for some in np.array_split(columns, min(1 + cells // _BATCH_CELLS, columns.size)):
        values, terms, embeddings = zip(*map(with_column, some), strict=True)
        stacked = View(np.concatenate(values), sparse.vstack(terms, "csr"), np.vstack(embeddings))
        yield from np.split(outputs_of(stacked), len(some))
