"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

Column = Sequence[Any] | np.ndarray
Columns = Mapping[str, Column]

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
# A lone sign is a common class label, and no spreadsheet runs it.
_HARMLESS = re.compile(r" *[+-]((\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?)? *")


def write_csv(path: str | os.PathLike[str], columns: Columns) -> None:
    """Writes a table as comma-separated UTF-8.

    A table that goes beyond ASCII starts with a byte-order mark, or Excel would misread it.
    A cell or header that a spreadsheet would run as a formula gets a leading apostrophe.
    Numbers, and text such as "-1" that is one, are left alone. None and NaN become empty cells.

    Args:
        path: A new file, such as `atomic.replacing` gives, or a stream to add to.
        columns: Equally long columns, by header.

    Raises:
        ValueError: If the columns differ in length.
    """
    names = [_cell(name) for name in columns]
    arrays = [_array(column) for column in columns.values()]
    if len(arrays) == 1 and arrays[0].null_count:
        # An unquoted empty cell would be a blank line, which readers skip.
        arrays = [arrays[0].cast(pa.large_string()).fill_null("")]
    table = pa.Table.from_arrays(arrays, names)
    header = io.StringIO()
    csv.writer(header).writerow(names)
    texts = [pa.array(names, pa.string()), *(x for x in arrays if pa.types.is_large_string(x.type))]
    is_ascii = all(pc.all(pc.string_is_ascii(x), min_count=0).as_py() for x in texts)
    with Path(path).open("ab") as file:
        line = header.getvalue().removesuffix("\r\n") + "\n"
        file.write(line.encode("ascii" if is_ascii else "utf-8-sig"))
        # Arrow formats a corpus's millions of proportions far faster than the csv module.
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def from_rows(rows: Sequence[Mapping[str, Any]]) -> Columns:
    """Turns rows into columns, with None where a row lacks a key.

    >>> from_rows([{"a": 1}, {"a": 2, "b": 3}])
    {'a': [1, 2], 'b': [None, 3]}
    """
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def beside(
    results: Mapping[str, Any], kept: Mapping[str, Any], taken: Sequence[str] = ()
) -> dict[str, Any]:
    """Adds the user's columns to a table or a row. One whose name is in use gets "kept_" before it.

    >>> list(beside({"id": [1]}, {"id": [7], "town": ["Oslo"]}))
    ['id', 'kept_id', 'town']
    """
    joined = dict(results)
    for name, column in kept.items():
        while name in joined or name in taken:
            name = f"kept_{name}"
        joined[name] = column
    return joined


def _array(column: Column) -> pa.Array:
    kind = pd.api.types.infer_dtype(column, skipna=False)
    if kind in ("integer", "floating"):
        numbers = np.asarray(column)
        if numbers.dtype.kind in "iuf":
            return pa.array(numbers, from_pandas=True)
    return pa.array([_cell(value) or None for value in column], pa.large_string())


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, int | float | np.number):
        return str(value)
    # A badly encoded file name holds lone surrogates, which UTF-8 cannot.
    text = str(value).encode(errors="replace").decode()
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text
