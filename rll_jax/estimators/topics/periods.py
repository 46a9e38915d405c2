"""What each period of a dated corpus talks about."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

_MOST_SUMMARY_SIZE = 64
# Added to a word's observed and expected counts, so that chance alone makes no trend.
_TREND_PSEUDO_COUNT = 2.0


def totals(counts: sparse.csr_matrix, periods: np.ndarray, num_periods: int) -> np.ndarray:
    """Returns [T, V] how often each word occurs in each period."""
    entries = np.ones(len(periods), np.float32), (periods, np.arange(len(periods)))
    members = sparse.csr_matrix(entries, (num_periods, len(periods)))
    return (members @ counts).toarray().astype(np.float32, copy=False)


def summaries(period_totals: np.ndarray) -> np.ndarray:
    """Returns [T, F] each period's word frequencies in their own principal axes, then a 0-1 flag.

    A linear layer can read no more than this from T frequency vectors, up to 64 periods, and here
    it needs F rows, not V. The flag marks the periods that have documents.
    """
    present = period_totals.any(axis=1, keepdims=True)
    frequencies = normalize(period_totals, "l1")
    centred = (frequencies - frequencies.mean(0, where=present)) * present
    values, vectors = np.linalg.eigh(centred @ centred.T)
    scores = (vectors * np.sqrt(values.clip(0)))[:, -_MOST_SUMMARY_SIZE:]
    return np.hstack([scores / (scores.std() or 1), present], dtype=np.float32)


def word_trends(period_totals: np.ndarray, size: int) -> np.ndarray:
    """Returns [V, size] vectors that are alike for words which come and go together."""
    expected = period_totals.sum(1, keepdims=True) * normalize(period_totals.sum(0)[None], "l1")
    ratios = np.log((period_totals + _TREND_PSEUDO_COUNT) / (expected + _TREND_PSEUDO_COUNT))
    rank = min(size, *ratios.shape)
    _, values, vectors = randomized_svd(ratios - ratios.mean(0), rank, random_state=0)
    return np.pad(vectors.T * values / len(ratios) ** 0.5, [(0, 0), (0, size - rank)])
