"""A dated corpus by period: batches that stay within one, and what each period talks about."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from rll_jax.data import packing

_MOST_SUMMARY_SIZE = 64
# Added to a word's observed and expected counts, so that chance alone makes no trend.
_TREND_PSEUDO_COUNT = 2.0


class DatedBatch(NamedTuple):
    """A `packing.Batch` whose documents share one period."""

    words: np.ndarray
    counts: np.ndarray
    owners: np.ndarray
    documents: np.ndarray
    period: np.ndarray


class PeriodPacker:
    """Deals each period's documents into batches of one shape, and visits those in random order.

    Args:
        counts: [documents, words]. It is not copied.
        periods: [documents] period numbers.
        batch_size: The most documents that a batch may hold.
    """

    def __init__(self, counts: sparse.csr_matrix, periods: np.ndarray, batch_size: int) -> None:
        self._counts, self._periods = counts, periods
        self._rows = packing.rows_needed(counts)
        # A period of long documents gets more batches, or all others would be padded to its shape.
        weights = self._rows * len(periods) / max(self._rows.sum(), 1)
        sizes = np.bincount(periods)
        needed = np.ceil(np.maximum(sizes, np.bincount(periods, weights)) / batch_size - 1e-9)
        self._splits = np.minimum(needed.astype(int), sizes)
        self.num_batches = int(self._splits.sum())
        # A deal gives each batch one document of every run, so none exceeds the runs' longest.
        longest = [self._rows[runs[:, 0]] for runs in self._runs(np.arange(len(periods)))]
        self._shape = tuple(
            packing.padded_size(max(map(f, longest), default=0)) for f in (len, sum)
        )

    def batches(self, seed: int | tuple[int, ...] = 0) -> Iterator[DatedBatch]:
        """Yields every document once. Equal seeds give equal batches."""
        rng = np.random.default_rng(seed)
        dealt = [
            column[column >= 0]
            for runs in self._runs(rng.permutation(len(self._periods)))
            for column in rng.permuted(runs, axis=1).T
        ]
        for number in rng.permutation(len(dealt)):
            batch = packing.pack(self._counts, dealt[number], *self._shape)
            yield DatedBatch(*batch, np.asarray(self._periods[dealt[number][0]], np.int32))

    def _runs(self, order: np.ndarray) -> Iterator[np.ndarray]:
        """For each period with documents, [runs, its batches] of them, longest first, then -1."""
        ranked = order[np.lexsort((-self._rows[order], self._periods[order]))]
        by_period = np.split(ranked, np.bincount(self._periods).cumsum())
        for documents, width in zip(by_period, self._splits, strict=False):
            if width:
                padding = (0, -len(documents) % width)
                yield np.pad(documents, padding, constant_values=-1).reshape(-1, width)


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
