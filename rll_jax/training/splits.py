"""Which rows are held out, for validation or for testing. Splits give (kept, held)."""

import itertools
from typing import Any

import numpy as np
from scipy import sparse

from rll_jax.errors import InputError
from rll_jax.training import sampling

# A smaller class needs every example for training.
_LEAST_TO_HOLD_OUT = 5


def at_random(count: int, held_count: int, *, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Holds out so many of `count` rows. Both parts are in random order."""
    held, kept = np.split(np.random.default_rng(seed).permutation(count), [held_count])
    return kept, held


def by_class(labels: np.ndarray, share: float, *, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Holds out a share of each class. A class of under five is kept whole."""
    rng = np.random.default_rng(seed)
    held = np.zeros(len(labels), bool)
    for pool in sampling.rows_by_class(labels):
        if len(pool) >= _LEAST_TO_HOLD_OUT:
            size = np.clip(round(share * len(pool)), 1, len(pool) - 1)
            held[rng.choice(pool, size, replace=False)] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def by_source(sources: np.ndarray, share: float, *, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Holds out whole sources, so that no paragraph is scored after training on its siblings."""
    distinct = np.unique(sources)
    size = min(round(share * len(distinct)), len(distinct) - 1)
    held = np.isin(sources, np.random.default_rng(seed).choice(distinct, size, replace=False))
    return np.flatnonzero(~held), np.flatnonzero(held)


def random_halves(counts: Any, seed: int) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Deals each document's tokens at random into two halves, where word order is unknown.

    Args:
        counts: Whole numbers, [documents, words].
        seed: Fixes the draw.

    Returns:
        Observed and held-out counts that add up to `counts`; an odd token is held out.

    Raises:
        InputError: If a count is negative or not a whole number.
    """
    whole = sparse.csr_matrix(counts, copy=True)
    whole.sum_duplicates()
    if not np.all(np.isfinite(whole.data) & (whole.data >= 0) & (whole.data == whole.data.round())):
        raise InputError("Word counts must be whole numbers from 0 up, not weights such as tf-idf.")
    whole = whole.astype(np.int32)
    observed, rng = whole.copy(), np.random.default_rng(seed)
    for start, stop in itertools.pairwise(whole.indptr):
        row = whole.data[start:stop]
        observed.data[start:stop] = rng.multivariate_hypergeometric(row, row.sum() // 2)
    observed.eliminate_zeros()
    return observed, whole - observed
