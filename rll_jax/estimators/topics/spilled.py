"""Counted documents in a `Spill`: putting them there, and dealing them into batches."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rll_jax import notes
from rll_jax.preprocessing.calendar import Calendar
from rll_jax.preprocessing.documents import Documents
from rll_jax.training.spill import Arrays, Spill


def usable(documents: Documents) -> tuple[int, Callable[[np.ndarray], Arrays]]:
    """What `Spill.add` takes, for those that have a word and, if they need one, a date."""
    days = documents.dates and documents.dates.days
    kept = np.flatnonzero((documents.counts.getnnz(1) > 0) & (days is None or ~np.isnat(days)))

    def take(rows: np.ndarray) -> Arrays:
        some = documents.counts[kept[rows]]
        found = {"lengths": np.diff(some.indptr), "words": some.indices, "counts": some.data}
        return found | ({} if days is None else {"days": days[kept[rows]].astype(np.int64)})

    return len(kept), take


class Rest(NamedTuple):
    """The documents beyond the sample, and the calendar of any dates."""

    spill: Spill
    calendar: Calendar | None

    def window(
        self, turn: int, counts: sparse.csr_matrix, periods: np.ndarray | None
    ) -> tuple[sparse.csr_matrix, np.ndarray | None]:
        """A window's counts and periods, with its slice of the sample's."""
        found, own = self.spill.window(turn), self.spill.beside(turn, np.arange(counts.shape[0]))
        entries = found["counts"], found["words"], np.append(0, found["lengths"].cumsum())
        more = sparse.csr_matrix(entries, (len(found["lengths"]), counts.shape[1]))
        if self.calendar and periods is not None:
            with notes.collect(pass_on=False), notes.showing():  # Of dates beyond the sample's.
                later = self.calendar.index(found["days"].astype("datetime64[D]"))
            periods = np.append(periods[own], later)
        return sparse.vstack([counts[own], more], "csr"), periods


class WindowPacker:
    """Deals one window after another, in batches of one shape. `make` gives a window's packer."""

    def __init__(self, make: Callable[[int], Any], windows: int) -> None:
        self._make, self._windows = make, windows
        sizes = np.array([(x.num_batches, *x.shape) for x in map(make, range(windows))])
        self.num_batches, self._shape = int(sizes[:, 0].sum()), sizes[:, 1:].max(0).tolist()

    def batches(self, seed: tuple[int, ...]) -> Iterator[Any]:
        """Yields every document once. Equal seeds give equal batches."""
        for window in np.random.default_rng(seed).permutation(self._windows).tolist():
            packer = self._make(window)
            packer.shape = self._shape
            yield from packer.batches((*seed, window))
