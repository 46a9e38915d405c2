"""The first pass over a source. It keeps what fits in memory, and counts what is cheap to count.

Of a source that is too large it keeps a random sample, in which only the commonest classes are
thinned. The `Remainder` is read again in a second pass. On several hosts, each reads its own shards
in both.
"""

import dataclasses
import math
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np
import pandas as pd
import pyarrow as pa

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.io import cells, labels, parcels
from rll_jax.io.source import Source
from rll_jax.io.survey import Survey
from rll_jax.training import processes
from rll_jax.training.spill import NO_REMAINDER, Remainder

_Batch = TypeVar("_Batch")
_LabelsOf = Callable[[Any], pd.Series]

# These are shares of the memory that may be used.
_SAMPLE_SHARE = 1 / 2
_WINDOW_SHARE = 1 / 4
_BATCH_SHARE = 1 / 16
# The sample may grow to so many times its size before it is thinned again.
_SLACK = 1.5


@dataclasses.dataclass(frozen=True)
class Scan(Generic[_Batch]):
    """A source after the first pass.

    Attributes:
        sample: The rows that are in memory: all of them, if they fit.
        remainder: This host's other rows.
        size: The bytes of all the rows, if they do not fit.
        label_counts: In that case, all the rows of each label, by its `labels.canonical` form.
        survey: And what all the rows show of a table's columns.
        batches: Reads every row again, on any host.
    """

    sample: _Batch
    remainder: Remainder[_Batch] = NO_REMAINDER
    size: int = 0
    label_counts: dict[str, int] = dataclasses.field(default_factory=dict)
    survey: Survey = dataclasses.field(default_factory=Survey)
    batches: Callable[[], Iterator[_Batch]] = lambda: iter(())

    @property
    def is_whole(self) -> bool:
        """Whether the sample is all the rows."""
        return self.remainder is NO_REMAINDER

    @property
    def num_rows(self) -> int:
        """How many there are in all, if they do not fit."""
        return sum(self.label_counts.values())

    def tell(self, sampled: int, use: str) -> None:
        """Says so if the data was too large, and what so many rows in memory were used for."""
        if not self.is_whole:
            notes.add(
                notes.Tip(
                    f"The data takes {self.size / 1e6:,.0f} MB, over `in_memory_mb`, so its "
                    f"{self.num_rows:,} rows were read from disk. A sample of "
                    f"{sampled:,} {use}"
                )
            )


def scan(
    source: Source[_Batch],
    in_memory_mb: float,
    seed: int,
    *,
    labels_of: _LabelsOf | None = None,
) -> Scan[_Batch]:
    """Makes the first pass.

    Args:
        source: The data.
        in_memory_mb: How much of it may be held.
        seed: Fixes the sample.
        labels_of: Gives a batch's labels. The sample then keeps all the rows of rare ones, as far
            as they fit, and none with no label. A table's other columns are counted too.
    """
    budget = 1e6 * in_memory_mb
    if source.fits(budget):
        return Scan(source.whole())
    sampler = _Sampler(source, budget, seed, labels_of)
    with notes.summed():
        survey = sampler.read()
    sample = source.joined(sampler.sampled_batches())
    if sampler.size <= budget:
        return Scan(sample)
    sampler.check_room()

    def unsampled() -> Iterator[tuple[str, _Batch]]:
        for key, batch in sampler.own_batches():
            if len(others := batch.take(~sampler.is_sampled(batch, sampler.draws(key, batch)))):
                yield key, survey.informed(others)

    def everything() -> Iterator[_Batch]:
        return (survey.informed(batch) for _, batch in source.batches(_BATCH_SHARE * budget))

    remainder = Remainder(unsampled, _SAMPLE_SHARE * budget / sampler.size, _WINDOW_SHARE * budget)
    counts = {label: tally.rows for label, tally in sampler.tallies.items()}
    return Scan(survey.informed(sample), remainder, sampler.size, counts, survey, everything)


class _Tally(NamedTuple):
    """The rows of one label so far."""

    rows: int = 0
    size: int = 0
    lowest_draw: float = 1.0

    def plus(self, other: "_Tally") -> "_Tally":
        lowest = min(self.lowest_draw, other.lowest_draw)
        return _Tally(self.rows + other.rows, self.size + other.size, lowest)


class _Sampler:
    """Every row has a draw from 0 to 1, and is in the sample if that is below its label's cutoff.

    Cutoffs only fall as more is read, so a row that has been dropped is never wanted back.
    """

    def __init__(
        self,
        source: Source[Any],
        budget: float,
        seed: int,
        labels_of: _LabelsOf | None,
    ) -> None:
        self._source, self._budget, self._seed = source, budget, seed
        self._labels_of = labels_of
        self.tallies: dict[str, _Tally] = {}
        self._cutoffs: dict[str, float] = {}
        self._kept: dict[str, tuple[Any, np.ndarray]] = {}

    @property
    def size(self) -> int:
        return sum(tally.size for tally in self.tallies.values())

    def own_batches(self) -> Iterator[tuple[str, Any]]:
        host, hosts, size = jax.process_index(), jax.process_count(), _BATCH_SHARE * self._budget
        if len(self._source.shards) >= hosts:
            return self._source.batches(size, slice(host, None, hosts))
        batches = enumerate(self._source.batches(size))
        return (keyed for number, keyed in batches if number % hosts == host)

    def read(self) -> Survey:
        """Reads this host's batches, and agrees with the other hosts on all that was counted."""
        of_hosts = processes.together(self._read_own)
        self.tallies = {}
        for tallies, _ in of_hosts:
            for label, tally in tallies.items():
                self._count(label, _Tally(*tally))
        self._settle_cutoffs()
        self._thin()
        return Survey.merged([survey for _, survey in of_hosts])

    def sampled_batches(self) -> list[Any]:
        """Hands over what all the hosts have kept, in the source's order."""
        batches = {key: self._kept.pop(key)[0] for key in list(self._kept)}
        if jax.process_count() > 1:
            sent = processes.pooled({key: parcels.packed(x) for key, x in batches.items()})
            batches = {key: parcels.unpacked(parcel) for key, parcel in sent.items()}
        return list(batches.values())

    def check_room(self) -> None:
        rows = sum(tally.rows for tally in self.tallies.values())
        if _SAMPLE_SHARE * self._budget < len(self.tallies) * self.size / rows:
            name = self._source.name
            raise InputError(f"Too little of {name} fits in memory. Raise `in_memory_mb`.")

    def draws(self, key: str, batch: Any) -> np.ndarray:
        return np.random.default_rng([self._seed, zlib.crc32(key.encode())]).random(len(batch))

    def is_sampled(self, batch: Any, draws: np.ndarray) -> np.ndarray:
        codes, written = self._labels(batch)
        return draws < np.array([self._cutoffs.get(label, 1) for label in written])[codes]

    def _read_own(self) -> tuple[dict[str, _Tally], list[Any]]:
        survey, held = Survey(counts_values=self._labels_of is not None), 0
        for key, batch in self.own_batches():
            survey.add(batch)
            draws, size = self.draws(key, batch), _size(batch)
            codes, written = self._labels(batch)
            by_label = pd.Series(draws).groupby(codes).agg(["size", "min"])
            for code, rows, lowest in by_label.itertuples():
                self._count(written[code], _Tally(rows, size * rows // len(batch), lowest))
            self._settle_cutoffs()
            self._kept[key] = self._thinned(batch, draws)
            held += _size(self._kept[key][0])
            if self._cutoffs and held > _SLACK * _SAMPLE_SHARE * self._budget:
                held = self._thin()
        return self.tallies, survey.to_json()

    def _labels(self, batch: Any) -> tuple[np.ndarray, list[str]]:
        if self._labels_of is None:
            return np.zeros(len(batch), int), ["every row"]
        codes, written = cells.distinct_spellings(self._labels_of(batch))
        return codes, list(map(labels.canonical, written))

    def _count(self, label: str, tally: _Tally) -> None:
        self.tallies[label] = self.tallies.get(label, _Tally()).plus(tally)

    def _settle_cutoffs(self) -> None:
        """Gives every label the same room, and shares out what the rare ones leave of theirs."""
        if self.size <= self._budget:
            return
        if len(self.tallies) > 2 * labels.MAX_CLASSES:
            raise InputError(
                f"{self._source.name} has over the limit of {labels.MAX_CLASSES:,} classes. Name "
                "the column of classes with `label_column`."
            )
        labelled = {label: tally for label, tally in self.tallies.items() if label}
        sizes = np.sort([tally.size for tally in labelled.values()])
        left_by_smaller = _SAMPLE_SHARE * self._budget - (np.cumsum(sizes) - sizes)
        room = (left_by_smaller / np.arange(len(sizes), 0, -1)).max(initial=0)
        self._cutoffs = {"": 0.0} | {
            # No label is lost, however little room there is.
            label: max(room / tally.size, math.nextafter(tally.lowest_draw, 1))
            for label, tally in labelled.items()
        }

    def _thinned(self, batch: Any, draws: np.ndarray) -> tuple[Any, np.ndarray]:
        mask = self.is_sampled(batch, draws)
        return (batch, draws) if mask.all() else (batch.take(mask), draws[mask])

    def _thin(self) -> int:
        """Follows the cutoffs in all that has been kept. Returns the bytes that are left."""
        for key in self._kept:
            self._kept[key] = self._thinned(*self._kept[key])
        return sum(_size(batch) for batch, _ in self._kept.values())


def _size(batch: Any) -> int:
    """Its bytes, with those of its rows' names and draws."""
    kind = None if batch.rows.dtype.kind == "i" else pa.large_string()
    return batch.nbytes + pa.array(batch.rows, kind).nbytes + 8 * len(batch)
