"""Regressions with curves, each as smooth as its outcome's data allows.

A curve's steps from knot to knot have a Gaussian prior, whose strength is chosen by restricted
maximum likelihood, as in *Generalized Additive Models* (Wood). An interval allows for the noise, as
`least_squares` does, and for the bias that this prior expects of smoothing.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from rll_jax.evaluation import least_squares
from rll_jax.evaluation.least_squares import Estimates

# The prior's strengths to try are between these powers of ten, in texts for each knot.
_WEAKEST, _STRONGEST = -2, 3
_MOST_STRENGTHS = 16
_MOST_TRIALS = 130
# The weakest prior that fits within this of the best is taken, or faint bursts would be flattened.
_PLAUSIBLE_DEVIANCE = 1.0
# With more clusters than this, the degrees of freedom hardly depend on what the fit uses up.
_MOST_CLUSTERS_FOR_EXACT = 200
_CONTRASTS_AT_ONCE = 50


def regress(
    outcomes: np.ndarray,
    matrix: np.ndarray,
    contrasts: np.ndarray,
    clusters: np.ndarray,
    roughness: Sequence[np.ndarray],
) -> Estimates:
    """`least_squares.regress`, with a prior that keeps each of some [R, P] sets of rows near 0."""
    if not roughness:
        return least_squares.regress(outcomes, matrix, contrasts, clusters)
    roughness = [rows * np.sqrt(len(matrix) / np.linalg.matrix_rank(rows)) for rows in roughness]
    # In these coordinates, a column of years or of their squares needs no further care.
    whiten = np.linalg.inv(np.linalg.qr(np.vstack([matrix, *roughness]), "r"))
    matrix, contrasts = matrix @ whiten, contrasts @ whiten
    ranks = [np.linalg.matrix_rank(rows) for rows in roughness]
    penalties = np.array([(rows @ whiten).T @ (rows @ whiten) for rows in roughness])
    strengths = _likeliest_strengths(outcomes, matrix, penalties, np.array(ranks))
    results = np.empty((3, len(contrasts), outcomes.shape[1]))
    for strength in np.unique(strengths, axis=0):
        alike = (strengths == strength).all(1)
        penalty = np.tensordot(strength, penalties, 1)
        results[:, :, alike] = _fit(outcomes[:, alike], matrix, contrasts, clusters, penalty)
    return Estimates(*results)


def _likeliest_strengths(
    outcomes: np.ndarray, matrix: np.ndarray, penalties: np.ndarray, ranks: np.ndarray
) -> np.ndarray:
    """[K, curves] from a grid."""
    count = int(np.clip(_MOST_TRIALS ** (1 / len(ranks)), 2, _MOST_STRENGTHS))
    grid = np.logspace(_WEAKEST, _STRONGEST, count)
    trials = np.array([*itertools.product(grid, repeat=len(ranks))])
    gram, moments, squares = matrix.T @ matrix, matrix.T @ outcomes, np.square(outcomes).sum(0)
    freedom, deviances = len(matrix) - len(gram) + ranks.sum(), []
    for strengths in trials:
        root = np.linalg.cholesky(gram + np.tensordot(strengths, penalties, 1))
        left = squares - np.square(linalg.solve_triangular(root, moments, lower=True)).sum(0)
        complexity = 2 * np.log(root.diagonal()).sum() - ranks @ np.log(strengths)
        deviances.append(freedom * np.log(left.clip(1e-12 * squares + 1e-300)) + complexity)
    is_plausible = deviances <= np.min(deviances, 0) + _PLAUSIBLE_DEVIANCE
    return trials[np.where(is_plausible, trials.prod(1)[:, None], np.inf).argmin(0)]


def _fit(
    outcomes: np.ndarray,
    matrix: np.ndarray,
    contrasts: np.ndarray,
    clusters: np.ndarray,
    penalty: np.ndarray,
) -> Estimates:
    whiten = np.linalg.inv(np.linalg.cholesky(matrix.T @ matrix + penalty)).T
    basis, directions = matrix @ whiten, (contrasts @ whiten).T
    projected = basis.T @ outcomes
    residuals = outcomes - basis @ projected
    adjusted, unseen = least_squares.adjusted_basis(basis, clusters)
    members = sparse.csr_array((np.ones(len(basis)), (clusters, np.arange(len(basis)))))
    noise = np.empty((len(contrasts), outcomes.shape[1]))
    for outcome, column in enumerate(residuals.T):
        scores = members @ (adjusted * column[:, None])
        noise[:, outcome] = (directions * (scores.T @ scores @ directions)).sum(0).clip(0)
    variance = np.square(residuals).sum(0) / (len(basis) - np.square(basis).sum())
    smoothed_away = (directions * (whiten.T @ penalty @ whiten @ directions)).sum(0).clip(0)
    bias = np.outer(smoothed_away, variance)
    parts = np.array_split(directions, -(-len(contrasts) // _CONTRASTS_AT_ONCE), axis=1)
    freedom = np.hstack([_freedom(adjusted @ part, basis, members) for part in parts])
    is_seen = least_squares.are_seen(directions, unseen)[:, None]
    errors = np.where(is_seen, np.sqrt(noise + bias), np.nan)
    return Estimates(directions.T @ projected, errors, freedom[:, None] + 0 * errors)


def _freedom(weights: np.ndarray, basis: np.ndarray, members: sparse.csr_array) -> np.ndarray:
    """[M] Bell and McCaffrey's degrees, for contrasts that weigh the residuals so."""
    norms = (members @ np.square(weights)).T + 1e-150
    if members.shape[0] > _MOST_CLUSTERS_FOR_EXACT:
        return (norms.sum(1) ** 2 / np.square(norms).sum(1) - 1).clip(1)
    clusters = np.split(members.indices, members.indptr[1:-1])
    lost = np.stack([weights[rows].T @ basis[rows] for rows in clusters], 1)
    grams = norms[:, None] * np.eye(len(clusters)) - lost @ lost.swapaxes(1, 2)
    return (np.trace(grams, axis1=1, axis2=2) ** 2 / np.square(grams).sum((1, 2))).clip(1)
