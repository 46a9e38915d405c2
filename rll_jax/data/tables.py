"""Reads a table in any of the forms in which people, programs and spreadsheets save one."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from rll_jax.data import files, formats, layout, numbers
from rll_jax.errors import InputError

_TOTAL = re.compile(r"(grand )?(totals?|sum):?")


@dataclasses.dataclass(frozen=True)
class Table:
    """The cells of a table.

    Attributes:
        frame: The cells as written, as text (Parquet's floats stay floats), under distinct column
            names and indexed by their line or row in the file. `typed` gives numbers.
        path: The file.
        notes: What the user should be told about how it was read.
        has_header: False if the columns are named by `positional_name`.
        decimal: The decimal mark, if the user gave one.
        point_by_default: Whether the format makes `1.234` a fraction if no cell settles it.
    """

    frame: pd.DataFrame
    path: Path
    notes: tuple[str, ...] = ()
    has_header: bool = True
    decimal: str | None = None
    point_by_default: bool = True

    def column(self, spec: str | int, *, flag: str) -> str:
        """Finds a column.

        Args:
            spec: Its name, in any case or padding, or else its position: 0 is the first and -1
                the last.
            flag: The flag that gave `spec`, for the message.

        Returns:
            The column's name in `frame`.

        Raises:
            InputError: No column, or more than one, answers to `spec`.
        """
        names = list(self.frame.columns)
        if isinstance(spec, str) and (name := find_name(spec, names)) is not None:
            return name
        if re.fullmatch(r"[+-]?\d+", str(spec).strip()) and -len(names) <= int(spec) < len(names):
            return names[int(spec)]
        raise InputError(
            f"{self.path} has no column {spec!r}; its columns are {layout.preview(names, 30)}. "
            f"Give --{flag.lstrip('-')} a name or a position (0 is the first, -1 the last)."
        )

    def text(self, name: str) -> list[str]:
        """Returns a column's cells as written, such as "NA" and "007", with "" for an empty one."""
        return numbers.as_text(self.frame[name]).tolist()

    def typed(self, cells: pd.DataFrame | None = None, *, notes: list[str]) -> pd.DataFrame:
        """Returns `cells`, a part of `frame` or by default all of it, with numbers as float64.

        Raises:
            InputError: Nothing settles whether a mark separates thousands or decimals.
        """
        return numbers.convert(
            self.frame if cells is None else cells,
            decimal=self.decimal,
            point_by_default=self.point_by_default,
            notes=notes,
        )


def read_table(
    path: files.StrPath,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    expect: Sequence[str] = (),
) -> Table:
    """Reads delimited text, JSON Lines, Parquet or xlsx, compressed or not.

    Args:
        path: The file. Its content, not its name, decides the format.
        encoding: See `files.open_text`.
        delimiter: One character, "tab" or "space". By default the first rows settle it.
        decimal: "." or ",". By default the numbers settle it.
        header: Whether a row names the columns. By default the first rows settle it.
        sheet: A workbook's sheet, by name or position. Needed only if several hold tables.
        expect: Names of columns that the caller will ask for, which help to find the header.

    Raises:
        InputError: The file is broken, has no rows, or is ambiguous without one of the options.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not {decimal!r}.")
    notes: list[str] = []
    with files.open_binary(path) as binary:
        magic = binary.read(4)
    if magic == b"PAR1":
        cells = formats.read_parquet(path)
    elif magic == b"PK\x03\x04":
        cells = formats.read_xlsx(path, sheet=sheet, header=header, expect=expect, notes=notes)
    elif magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path} is an old or encrypted workbook. Save it as xlsx or CSV.")
    else:
        cells = formats.read_text(
            path, encoding=encoding, delimiter=delimiter, header=header, expect=expect, notes=notes
        )
    if cells.frame.empty:
        raise InputError(f"{path} has column names but no rows. If it is data, give --noheader.")
    frame = _named(cells.frame, cells.names, notes)
    frame.attrs["source"] = str(path)
    frame = _without_totals(frame, notes)
    return Table(
        frame, path, tuple(notes), cells.names is not None, decimal, cells.point_by_default
    )


def positional_name(position: int) -> str:
    """Names a column that the file leaves unnamed."""
    return f"column_{position}"


def are_positional(names: Sequence[str]) -> bool:
    """Whether all the names could come from `positional_name`."""
    return all(re.fullmatch(r"column_\d+", name) for name in names)


def find_name(wanted: str, names: Sequence[str]) -> str | None:
    """Returns `wanted` if it is among `names`, else the one like it but for case or padding."""
    if wanted in names:
        return wanted
    alike = [name for name in names if layout.fold(name) == layout.fold(wanted)]
    return alike[0] if len(alike) == 1 else None


def _named(frame: pd.DataFrame, header: Sequence[str] | None, notes: list[str]) -> pd.DataFrame:
    """Names every column distinctly, without the blank ones that stray delimiters leave."""
    written = [unicodedata.normalize("NFC", " ".join(name.split())) for name in header or ()]
    written = written or [""] * frame.shape[1]

    def is_blank(position: int) -> bool:
        column = frame.iloc[:, position]
        return not written[position] and column.dtype == numbers.TEXT and not column.ne("").any()

    kept = list(range(len(written)))
    while len(kept) > 1 and is_blank(kept[-1]):
        kept.pop()
    if not header and len(kept) < len(written):
        notes.append("The last column is empty in every row, and was left out.")
    if header:  # Without names, a blank column holds the place of those after it.
        kept = [position for position in kept if not is_blank(position)] or kept
    names: dict[str, None] = {}
    for position in kept:
        name = first = written[position] or positional_name(len(names))
        while name in names:
            name = f"{name}_{len(names)}"
        if name != first:
            notes.append(f"More than one column is named {first!r}; a later one is now {name!r}.")
        names[name] = None
    return frame.iloc[:, kept].set_axis(list(names), axis="columns")


def _without_totals(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Leaves out a last row that holds only the word "Total" and figures."""
    last = {name: cell for name, cell in frame.iloc[-1].items() if str(cell).strip()}
    words = [name for name, cell in last.items() if re.search(r"[^\W\d_eE]", str(cell))]
    if len(words) != 1 or len(last) < 2 or words[0] != next(iter(last)):
        return frame
    cell = str(last[words[0]])
    if not _TOTAL.fullmatch(layout.fold(cell)) or frame[words[0]].eq(cell).sum() > 1:
        return frame
    notes.append(f"{numbers.place(frame, -1)} is a row of totals, and was left out.")
    return frame.iloc[:-1]
