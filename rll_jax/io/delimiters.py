"""Finds the delimiter of a text file from its first rows."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rll_jax.errors import InputError
from rll_jax.io.header import SAMPLE_ROWS, Row, count_filled, is_figure, usual_width

SPACES = " "

# In order of preference: where both fit, commas are decimal marks or punctuation.
_DELIMITERS = ("\t", ";", ",", "|")
_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES, "spaces": SPACES}
_SAMPLE_CHARACTERS = 8 << 20


def named(name: str) -> str:
    """Returns the delimiter that the user means.

    Raises:
        InputError: It cannot be one.
    """
    delimiter = _NAMES.get(name.lower(), name)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(f"`delimiter` must be one character, 'tab' or 'space', not {name!r}.")
    return delimiter


def find(lines: Iterator[str]) -> str:
    """Finds the delimiter that splits the most rows alike, or a comma if there is one column."""
    candidates = (*_DELIMITERS, SPACES)
    copies = itertools.tee(lines, len(candidates))
    samples = {d: _sample(copy, d) for d, copy in zip(candidates, copies, strict=True)}
    scores = {delimiter: _agreement(rows) for delimiter, rows in samples.items()}
    best = max(_DELIMITERS, key=scores.__getitem__)
    if scores[SPACES] > 0.6 and _is_spaced(samples, scores, best):
        return SPACES
    return best if scores[best] else ","


def split(lines: Iterable[str], delimiter: str, **dialect: Any) -> Any:
    """Returns a `csv.reader`, for which `SPACES` stands for any run of spaces and tabs."""
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **dialect)


def _sample(lines: Iterator[str], delimiter: str) -> list[Row]:
    rows: list[Row] = []
    size = 0
    try:
        for row in filter(count_filled, split(lines, delimiter)):
            rows.append(row)
            size += sum(map(len, row))
            if len(rows) == SAMPLE_ROWS or (size > _SAMPLE_CHARACTERS and len(rows) > 2):
                break
    except csv.Error:
        pass  # The full read reports it, if this is the delimiter.
    return rows


def _agreement(rows: Sequence[Row]) -> float:
    """Returns the share of rows with the usual width, or 0 if the delimiter does not split them."""
    split_rows = [row for row in rows if len(row) > 1]
    if not split_rows or (len(split_rows) < len(rows) / 2 and len(rows[-1]) == 1):
        return 0.0
    width = usual_width(split_rows)
    alike = sum(len(row) == width for row in rows)
    below_titles = list(itertools.dropwhile(lambda row: len(row) == 1, rows))
    enough = alike >= len(below_titles) / 2 and alike >= min(3, len(rows) / 2)
    return alike / len(rows) if enough or len(rows[0]) > 1 else 0.0


def _is_spaced(samples: dict[str, list[Row]], scores: dict[str, float], best: str) -> bool:
    """Words are spaced too, so spaces count as the delimiter only between figures."""
    cells = [cell for row in samples[SPACES] for cell in row]
    figures = sum(is_figure(cell) and cell[-1] != "," for cell in cells) / len(cells)
    if not scores[best]:
        return figures > (0 if len(samples[SPACES][0]) > 1 else 0.5)
    if best == "\t":  # Tabs may only line up the columns.
        gaps = any(re.search(r"\d {2,}-?\d", cell) for cell in samples[best][-1])
        return figures > 0.5 and (gaps or scores[SPACES] > scores[best])
    return best == "," and figures > 0.6  # Those commas are decimal marks.
