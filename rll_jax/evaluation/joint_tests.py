"""Tests all the columns of a term at once, such as a curve's or a category's.

The statistic is the sum of squares that the term explains, over that which its noise would. Its
distribution is approximated as in *Some Theorems on Quadratic Forms Applied in the Study of
Analysis of Variance Problems* (Box). Unlike Wald's test, it needs no more clusters than columns.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, stats

from rll_jax.evaluation import least_squares

MOST_COLUMNS = 100
_CONTRASTS_FOR_FREEDOM = 10


class Tests(NamedTuple):
    """[K] F statistics, their two degrees of freedom, and p-values. NaN where there is no test."""

    statistic: np.ndarray
    df: np.ndarray
    error_df: np.ndarray
    p_value: np.ndarray


def of_term(
    outcomes: np.ndarray, columns: np.ndarray, others: np.ndarray, clusters: np.ndarray
) -> Tests:
    """Tests [N, Q] columns for each of [N, K] outcomes, with [N, P] others held fixed."""
    none = Tests(*np.full((4, outcomes.shape[1]), np.nan))
    if columns.shape[1] > MOST_COLUMNS:
        return none
    held = _orthonormal(others, np.empty((len(others), 0)))
    tested = _orthonormal(columns, held)
    basis, count = np.hstack([tested, held]), tested.shape[1]
    adjusted, unseen = least_squares.adjusted_basis(basis, clusters)
    directions = np.eye(basis.shape[1], count)
    if not count or not least_squares.are_seen(directions, unseen).all():
        return none
    members = sparse.csr_array((np.ones(len(basis)), (clusters, np.arange(len(basis)))))
    expected, df = np.empty((2, outcomes.shape[1]))
    for outcome, residuals in enumerate((outcomes - basis @ (basis.T @ outcomes)).T):
        scores = members @ (adjusted[:, :count] * residuals[:, None])
        sizes = np.square(scores).sum(1)
        expected[outcome] = sizes.sum() + 1e-30
        # Only products of two different clusters count, or few would seem to span few directions.
        squares = np.array([sizes.sum() ** 2, np.square(scores.T @ scores).sum()]) - sizes @ sizes
        df[outcome] = np.clip(squares[0] / max(squares[1], 1e-300), 1, count)
    some = directions.T[:: -(-count // _CONTRASTS_FOR_FREEDOM)]
    freedom = least_squares.regress(outcomes[:, :1], basis, some, clusters).freedom.mean()
    error_df = np.minimum(df * freedom, len(basis) - basis.shape[1])
    statistic = np.square(tested.T @ outcomes).sum(0) / expected
    return Tests(statistic, df, error_df, stats.f.sf(statistic, df, error_df))


def _orthonormal(columns: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A basis of what some columns add to the `known` ones, which are orthonormal."""
    columns = columns / np.linalg.norm(columns, axis=0).clip(1e-300)
    basis, sizes, _ = linalg.svd(columns - known @ (known.T @ columns), full_matrices=False)
    return basis[:, sizes > 1e-9]
