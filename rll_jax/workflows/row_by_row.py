"""A table of results with a row for each of the data's, made a part at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rll_jax import notes
from rll_jax.datasets.sources import Source
from rll_jax.io import shards
from rll_jax.io.tables import Table
from rll_jax.workflows.streaming import by_part

_PART_BYTES = 16e6
# Witnesses are every 256th row of up to 32 parts.
_STRIDE, _MOST_PARTS = 256, 32

_Results = dict[str, Any]


def in_parts(
    results: Callable[[Source], _Results], data: str, parts: shards.Parts | None
) -> Iterator[_Results]:
    """Yields the results of all the data, or if that is large, of one part after another.

    A part alone may not show a table's decimal mark, its order of day and month or all its columns.
    So each is read together with witnesses: a few rows from all over the table.
    """
    if parts is None or parts.test or parts.surely_fits(_PART_BYTES):
        return iter([results(data)])
    witnesses = _witnesses(parts)

    def of_part(keyed: tuple[str, Table]) -> _Results:
        key, part = keyed
        others = (table for own, table in witnesses if own != key)
        found = results(shards.joined([part, *others], part.source))
        return {name: column[: len(part.rows)] for name, column in found.items()}

    return by_part(of_part, parts.each(_PART_BYTES))


def _witnesses(parts: shards.Parts) -> list[tuple[str, Table]]:
    kept, stride = [], 1
    with notes.collect(pass_on=False):
        for number, (key, part) in enumerate(parts.each(_PART_BYTES)):
            if not part.has_columns:
                break
            if number % stride == 0:
                part.keep_rows(np.arange(len(part.rows))[::-1] % _STRIDE == 0)
                kept.append((key, part))
            if len(kept) > _MOST_PARTS:
                kept, stride = kept[::2], 2 * stride
    return kept
