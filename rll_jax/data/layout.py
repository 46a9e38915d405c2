"""Works out a table's layout from its first rows: the delimiter, title rows and the header."""

import collections
import csv
import itertools
import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rll_jax.data import numbers
from rll_jax.errors import InputError

Row = Sequence[str]

SAMPLE_ROWS = 200
MAX_TITLE_ROWS = 30
SPACES = " "

# In order of preference: where both fit, commas are decimal marks or punctuation.
_DELIMITERS = ("\t", ";", ",", "|")
_SAMPLE_CHARACTERS = 8 << 20
_LONGEST_LIKELY_NAME = 40
_NOT_WORDS = numbers.MISSING_NUMBER | {"inf", "-inf"}
_FIGURE = re.compile(r"[-+\u2212($€£¥ ]*[.,]?\d[\d\s.,:/'+-]*([eET][\d:.+-]+Z?)?[)%$€£¥]?")


class Start(NamedTuple):
    """Where a table begins: its first row below any titles, and whether that names the columns."""

    row: int
    is_header: bool


def fold(name: str) -> str:
    """Returns the form in which names are compared: without case, padding or accent encoding."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def count_filled(row: Row) -> int:
    """Counts the cells that hold more than white space."""
    return sum(not cell.isspace() for cell in row if cell)


def usual_width(rows: Iterable[Row]) -> int:
    """Returns the commonest number of cells in a row, the larger one in a tie."""
    widths = collections.Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def split(lines: Iterable[str], delimiter: str, **dialect: Any) -> Any:
    """Returns a `csv.reader`, for which `SPACES` stands for any run of spaces and tabs."""
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **dialect)


def find_delimiter(lines: Iterator[str]) -> tuple[str, Iterator[str]]:
    """Finds the delimiter that splits the most rows alike, or a comma if there is one column.

    Returns:
        The delimiter, and all of `lines` again.
    """
    candidates = (*_DELIMITERS, SPACES)
    lines, *copies = itertools.tee(lines, 1 + len(candidates))
    samples = {d: _sample(copy, d) for d, copy in zip(candidates, copies, strict=True)}
    scores = {delimiter: _agreement(rows) for delimiter, rows in samples.items()}
    best = max(_DELIMITERS, key=scores.__getitem__)
    if scores[SPACES] > 0.6 and _is_spaced(samples, scores, best):
        return SPACES, lines
    return (best if scores[best] else ","), lines


def find_start(
    rows: Sequence[Row],
    lines: Sequence[int],
    *,
    header: bool | None,
    expect: Sequence[str],
    where: str,
    notes: list[str],
) -> Start:
    """Finds the first row of the table proper, and whether it is a header.

    Args:
        rows: The first rows that are not blank.
        lines: Their line numbers.
        header: Whether there is a header, if the user has said so.
        expect: Names that a header would hold.
        where: What precedes a line number in a message.
        notes: Gains the rows above the table, and any verdict on the header that is not plain.

    Raises:
        InputError: The first row could as well be names as data.
    """
    body = rows[len(rows) // 2 :] if len(rows) <= MAX_TITLE_ROWS else rows
    numeric = [column for column in range(usual_width(rows)) if _holds_figures(body, column)]
    candidates = _below_titles(rows, numeric)
    wanted = {fold(name) for name in expect if not _is_figure(name)}
    matches = {i: len(wanted.intersection(map(fold, _short(rows[i])))) for i in candidates}
    if header is False:
        first = candidates[0]
    elif wanted and max(matches.values()) >= len(wanted) / 2:
        first, header = max(matches, key=matches.__getitem__), True
    else:
        first = _likeliest_header(rows, lines, candidates, numeric)
    row, below, where = rows[first], rows[first + 1 :], f"{where} {lines[first]}"
    if first:
        skipped = preview((" ".join(title).strip() for title in rows[:first]), 3)
        notes.append(f"{where} starts the table; left out above it: {skipped}.")
    if header is None:
        header = _heads_figures(row, below, numeric) if numeric else _heads_words(row, below)
        if header is None:
            raise InputError(
                f"{where}: cannot tell whether {preview(row)} are column names or data. "
                "Give --header or --noheader."
            )
        if not header:
            notes.append(f"{where} looks like data, not names; --header overrides that.")
        elif _words(row, numeric) <= _figures(row, numeric):
            notes.append(f"{where} looks like names, not data; --noheader overrides that.")
    return Start(first, header)


def preview(cells: Iterable[str], limit: int = 12) -> str:
    """Quotes the first few cells, shortened, for a message."""
    cells = list(cells)
    shown = [repr(cell if len(cell) <= 40 else cell[:37] + "...") for cell in cells[:limit]]
    return ", ".join(shown) + (f" and {len(cells) - limit} more" if len(cells) > limit else "")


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
    figures = sum(_is_figure(cell) and cell[-1] != "," for cell in cells) / len(cells)
    if not scores[best]:
        return figures > (0 if len(samples[SPACES][0]) > 1 else 0.5)
    if best == "\t":  # Tabs may only line up the columns.
        gaps = any(re.search(r"\d {2,}-?\d", cell) for cell in samples[best][-1])
        return figures > 0.5 and (gaps or scores[SPACES] > scores[best])
    return best == "," and figures > 0.6  # Those commas are decimal marks.


def _usual_filled(rows: Sequence[Row]) -> int:
    return statistics.median_high(map(count_filled, rows))


def _below_titles(rows: Sequence[Row], numeric: Sequence[int]) -> list[int]:
    """Returns the positions of the top rows that are full enough to begin the table."""
    width, usual = usual_width(rows), _usual_filled(rows)

    def is_title(row: Row) -> bool:
        if len(row) == width and (_figures(row, numeric) or count_filled(row[1:]) == width - 1 > 0):
            return False  # A record with empty cells, or a header with an unnamed index.
        return count_filled(row) <= usual / 2

    return [i for i, row in enumerate(rows[: MAX_TITLE_ROWS + 1]) if not is_title(row)] or [0]


def _likeliest_header(
    rows: Sequence[Row], lines: Sequence[int], candidates: Sequence[int], numeric: Sequence[int]
) -> int:
    """Chooses among the rows of words above the figures, or else returns the first candidate."""
    width, usual = usual_width(rows), _usual_filled(rows)
    wordy, records = [], 0
    for index in candidates:
        row = rows[index]
        words, follows_gap = _words(row, numeric), lines[index] > lines[index - 1] + 1
        if count_filled(row) >= usual and _figures(row, numeric) > words:
            records += 1
        # Export details can look like a record or two, but a blank line follows them.
        elif words and (not records or (records <= 2 and follows_gap and words == len(numeric))):
            # Names differ more than group names or units do.
            names = len(set(map(fold, row)) - {""})
            rank = len(row) >= width, not row[0].startswith("# "), names, follows_gap, -index
            wordy += [] if row in rows[:index] else [(rank, index)]
    return max(wordy)[1] if wordy else candidates[0]


def _short(row: Row) -> Row:
    return [cell for cell in row if len(cell) < 1000]


def _is_figure(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time."""
    return len(cell) < 100 and _FIGURE.fullmatch(cell.strip()) is not None


def _is_word(cell: str) -> bool:
    return not _is_figure(cell) and cell.strip().lower() not in _NOT_WORDS


def _figures(row: Row, columns: Sequence[int]) -> int:
    return sum(_is_figure(row[column]) for column in columns if column < len(row))


def _words(row: Row, columns: Sequence[int]) -> int:
    return sum(_is_word(row[column]) for column in columns if column < len(row))


def _holds_figures(rows: Sequence[Row], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row)]
    return sum(map(_is_figure, cells)) > 2 * sum(map(_is_word, cells))


def _heads_figures(row: Row, below: Sequence[Row], numeric: Sequence[int]) -> bool | None:
    """Whether a row names columns of figures; None if it is unclear."""
    words, figures = _words(row, numeric), _figures(row, numeric)
    if words > figures:
        return True
    run = _counting_run(row, numeric)
    if words:
        return True if run else None
    # pandas names columns 0, 1, 2 and people name them 2019, 2020, 2021.
    if len(run) > 2 and (run[0] == 0 or run[0] > 1800):
        if any(_counting_run(other, numeric) for other in below):
            return False
        fractions = any("." in other[c] for other in below for c in numeric if c < len(other))
        return True if fractions else None
    return False


def _counting_run(row: Row, numeric: Sequence[int]) -> list[int]:
    """Returns a row's figures if they count up by one, else nothing."""
    cells = [row[c].strip() for c in numeric if c < len(row) and _is_figure(row[c])]
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return []
    run = [int(cell) for cell in cells]
    return run if run == list(range(run[0], run[0] + len(run))) else []


def _heads_words(row: Row, below: Sequence[Row]) -> bool | None:
    """Whether a row names columns of text; None if it is unclear."""
    if not below:
        return True
    stands_out = False
    for index, name in enumerate(row):
        cells = [other[index] for other in below if index < len(other) and other != row]
        cells = [cell for cell in cells if cell.strip()]
        if name in cells:
            return False
        if cells:
            repeats = len(set(cells)) <= 0.8 * len(cells)
            prose = statistics.median(map(len, cells)) > max(3 * len(name), 20)
            stands_out |= repeats or prose
    return True if stands_out and max(map(len, row)) <= _LONGEST_LIKELY_NAME else None
