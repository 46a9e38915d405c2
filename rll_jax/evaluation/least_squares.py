"""Linear regressions of topics' shares, with errors that allow for clusters of texts.

The errors are CR2, with the degrees of freedom of Bell and McCaffrey, *Bias Reduction in Standard
Errors for Linear Regression with Multi-Stage Samples*. They hold for few and unequal clusters.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse, stats

_LEVEL = 0.95
# Below this, one cluster has a direction of the design to itself, and no residual there.
_LEAST_SLACK = 1e-8
# In a column of length 1, an entry below this is a zero that was rounded.
_ROUNDING = 1e-13
_MOST_FILLED_IF_SPARSE = 0.1


class Estimates(NamedTuple):
    """[M, K] values and errors of M contrasts for K outcomes, and their degrees of freedom."""

    values: np.ndarray
    errors: np.ndarray
    freedom: np.ndarray

    @property
    def margins(self) -> np.ndarray:
        """Half the width of the 95% intervals."""
        return self.errors * stats.t.ppf(0.5 + _LEVEL / 2, self.freedom)


def regress(
    outcomes: np.ndarray, matrix: np.ndarray, contrasts: np.ndarray, clusters: np.ndarray
) -> Estimates:
    """Least squares. A contrast that rests on a single cluster has NaN for its errors.

    Args:
        outcomes: [N, K].
        matrix: [N, P] of full rank.
        contrasts: [M, P] weights of the coefficients.
        clusters: [N] numbers from 0.
    """
    # With the emptiest columns first, those of a category's levels stay as empty in the basis.
    order = np.argsort(np.count_nonzero(matrix, axis=0), kind="stable")
    basis, scales = np.linalg.qr(matrix[:, order])
    directions = linalg.solve_triangular(scales, contrasts.T[order], trans="T")
    projected = basis.T @ outcomes
    residuals = outcomes - basis @ projected
    adjusted, unseen = adjusted_basis(basis, clusters)
    errors = np.full((len(contrasts), outcomes.shape[1]), np.nan)
    freedom = np.full((len(contrasts), 1), np.nan)
    weights, (sparse_basis, dense_basis) = directions.T @ adjusted.T, _by_sparsity(basis)
    for row in np.flatnonzero(are_seen(directions, unseen)):
        sums = sparse.csr_array((weights[row], (clusters, np.arange(len(basis)))))
        errors[row] = np.linalg.norm(sums @ residuals, axis=0)
        norms = np.bincount(clusters, weights[row] ** 2)
        freedom[row] = _freedom(norms, sums @ sparse_basis, sums @ dense_basis)
    return Estimates(directions.T @ projected, errors, freedom.repeat(errors.shape[1], 1))


def are_seen(directions: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """Whether each of [P, M] directions is free of those that one cluster has to itself."""
    return np.square(unseen @ directions).sum(0) < _LEAST_SLACK * np.square(directions).sum(0)


def _by_sparsity(basis: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """The columns that are mostly zeros, and the others."""
    is_filled = np.abs(basis) > _ROUNDING
    is_sparse = is_filled.mean(0) <= _MOST_FILLED_IF_SPARSE
    sparse_columns = sparse.csr_array(basis[:, is_sparse] * is_filled[:, is_sparse])
    return sparse_columns, np.ascontiguousarray(basis[:, ~is_sparse])


def _freedom(norms: np.ndarray, sparse_part: sparse.csr_array, dense_part: np.ndarray) -> float:
    """tr(G)^2 / tr(G^2) for G = diag(norms) - F F', where the two parts are F's columns.

    A dense F would cost each level of a category the square of the number of levels.
    """
    lost = (sparse_part**2).sum(1) + np.square(dense_part).sum(1)
    between = np.square(sparse_part.T @ dense_part).sum()
    products = _squared_gram(sparse_part) + 2 * between + _squared_gram(dense_part)
    return (norms - lost).sum() ** 2 / (norms @ norms - 2 * norms @ lost + products)


def _squared_gram(x: Any) -> float:
    """The sum of the squares of x'x, which is also that of xx'. The smaller is formed."""
    gram = x.T @ x if x.shape[0] > x.shape[1] else x @ x.T
    return (gram**2).sum()


def adjusted_basis(basis: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's rows times (I - H)^(-1/2), and the directions in which that is singular."""
    sizes, adjusted, unseen = np.bincount(clusters), np.empty_like(basis), []
    order = np.lexsort((clusters, sizes[clusters]))
    for size in np.unique(sizes[sizes > 0]):  # Clusters of one size are solved together.
        rows = order[sizes[clusters[order]] == size].reshape(-1, size)
        left, values, right = np.linalg.svd(basis[rows], full_matrices=False)
        slack = 1 - values**2
        is_seen = slack > _LEAST_SLACK
        stretched = is_seen * values / np.sqrt(slack.clip(_LEAST_SLACK))
        adjusted[rows] = left * stretched[:, None] @ right
        unseen.append(right[~is_seen])
    return adjusted, np.vstack(unseen)
