"""Reads JSON Lines, or one JSON array of objects, into columns of text."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rll_jax.errors import InputError
from rll_jax.io import cells, files, text

# Each record has a cell for every key that any record has, so many rare keys make a huge table.
MAX_CELLS_PER_VALUE = 1000

_BATCH_RECORDS = 2048
# Numbers are kept as written, like those in delimited text: 1.50 may be a label.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


def looks_like_json(file: files.File, encoding: str) -> bool:
    """Whether a text file starts with an object, or with an array of them."""
    return re.match(r'\s*\[?\s*\{\s*"', _start(file, encoding)) is not None


def read(file: files.File, encoding: str) -> cells.Cells:
    """Reads records, whose keys may differ. A missing value is an empty cell."""
    records: Iterator[tuple[int, Any]]
    if _start(file, encoding).lstrip().startswith("["):
        whole = "".join(text.blocks(file, encoding, whole_lines=False))
        unit, records = "record", enumerate(_parse(whole, 1, file), 1)
    else:
        lines = text.lines(file, encoding)
        unit, records = "line", ((n, _parse(x, n, file)) for n, x in lines if x.strip("\0").strip())
    chunks: dict[str, list[pa.Array]] = {}
    numbers: list[int] = []
    values = 0
    while batch := list(itertools.islice(records, _BATCH_RECORDS)):
        for number, record in batch:
            if not isinstance(record, dict) or not record:
                raise InputError(f'{file}, {unit} {number}: expected {{"column": value, ...}}.')
            values += len(record)
        keys = dict.fromkeys(itertools.chain(chunks, *(record for _, record in batch)))
        cells.check_width(len(keys), file)
        if len(keys) * (len(numbers) + len(batch)) > MAX_CELLS_PER_VALUE * values:
            raise InputError(
                f"{file}, {unit} {number}: the records so far have {len(keys):,} different keys, "
                f"and fill less than the limit of one cell in {MAX_CELLS_PER_VALUE:,}. Give "
                "every record the same keys, with what varies as their values."
            )
        for key in keys:
            if key not in chunks:
                chunks[key] = [pa.repeat(pa.scalar("", pa.large_string()), len(numbers))]
            column = [cells.spell(record[key]) if key in record else "" for _, record in batch]
            chunks[key].append(pa.array(column, pa.large_string()))
        numbers += [number for number, _ in batch]
    if not numbers:
        raise InputError(f"{file} is empty.")
    columns = [pa.chunked_array(column) for column in chunks.values()]
    return cells.Cells(columns, pd.Index(np.array(numbers), name=unit), [*map(cells.spell, chunks)])


def _start(file: files.File, encoding: str) -> str:
    return next(filter(str.strip, text.blocks(file, encoding, whole_lines=False)), "")


def _parse(source: str, line: int, file: files.File) -> Any:
    try:
        return _DECODER.decode(source.replace("\0", "").rstrip())
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file}, line {line + error.lineno - 1}, character {error.colno}: not valid JSON "
            f"({error.msg}). Write one object a line, or one array of objects."
        ) from None
    except RecursionError:
        raise InputError(f"{file}, line {line}: the JSON is nested too deeply.") from None
