"""Data in several files, or too large for memory: finds its shards, and joins their parts."""

import contextlib
import dataclasses
import fnmatch
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath
from urllib import parse

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rll_jax import atomic, notes
from rll_jax.errors import InputError, blaming, quoted
from rll_jax.io import cells, files, names, split_folders, tables

SUFFIXES = (*tables.SUFFIXES, ".npy", ".npz")

_WILDCARD = re.compile(r"[*?\[]")
# What Spark, archivers and publishers put beside the shards.
_BESIDE = re.compile(
    r"(?i)(\.|~\$|_(success|(common_)?metadata|started|committed|temporary|delta_log|_macosx)).*"
    r"|(readme|licen[cs]e|dataset_info)(\.\w+)?|vocab(\.\w+)?\.txt(\.\w+)?|.*\.vocab|thumbs\.db"
)
_PLAIN = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".npy")
# How much any other file is taken to grow as it is read.
_GROWTH = 8


@dataclasses.dataclass(frozen=True)
class Parts:
    """A source that can be read a part at a time.

    Attributes:
        source: What the user called it.
        shards: Its files in order, by their paths below the folder that holds them all.
        read: Yields one file as tables of about so many bytes.
        size: Its bytes in memory, if those are known.
        test: The folder of its own test set, if it has one.
    """

    source: str
    shards: dict[str, Path]
    read: Callable[[Path, float], Iterator[tables.Table]]
    size: float | None = None
    test: Path | None = None

    @property
    def is_sharded(self) -> bool:
        """Whether it is a pattern or a folder of shards, and no single file or folder."""
        return "" not in self.shards

    def surely_fits(self, size: float) -> bool:
        """Whether it can be read in the ordinary way within so many bytes."""
        if self.size is not None:
            return self.size <= size
        each = map(files.at, self.shards.values())
        return (
            sum(x.size * (1 if x.name.suffix.lower() in _PLAIN else _GROWTH) for x in each) <= size
        )

    def each(self, size: float, only: slice = slice(None)) -> Iterator[tuple[str, tables.Table]]:
        """Yields the parts of all the shards or of some, each with a key that sorts in order."""
        said: set[str] = set()
        key = None
        for number, (name, path) in list(enumerate(self.shards.items()))[only]:
            # Programs that write shards often leave an empty one.
            with contextlib.suppress(*[cells.NoRowsError] * (len(self.shards) > 1)):
                for place, part in enumerate(self._noted(path, size, said)):
                    yield (key := f"{number:07}-{place:07}"), _placed(part, name) if name else part
        if key is None and only == slice(None):
            raise InputError(f"{self.source} has no rows.")

    def _noted(self, path: Path, size: float, said: set[str]) -> Iterator[tables.Table]:
        """`read`, without the notes that another shard has given."""
        parts = None
        while True:
            with notes.collect(pass_on=False) as found:
                part = next(parts := parts or self.read(path, size), None)
            for note in found:
                if (form := note.replace(str(path), "")) not in said:
                    said.add(form)
                    notes.add(note)
            if part is None:
                return
            yield part

    def whole(self) -> tables.Table:
        """All of it."""
        return joined([part for _, part in self.each(math.inf)], self.source)


def find(
    source: files.StrPath, suffixes: Collection[str], *, wants_table: bool = False
) -> dict[str, Path] | None:
    """The files of a pattern, or of a folder that holds only files with some suffixes.

    Raises:
        InputError: A pattern matches nothing, a folder holds a training and a test set, or a
            table is wanted and a few other files lie among the shards.
    """
    folder = atomic.location(source).expanduser()
    pattern: list[str] = []
    while not folder.exists() and _WILDCARD.search(str(folder)) and folder != folder.parent:
        is_deep = "**" in folder.name and not (folder.name == "**" and pattern)
        steps = ["**"] * is_deep + [re.sub(r"\*+", "*", folder.name) if is_deep else folder.name]
        folder, pattern = folder.parent, [*steps, *pattern]
    if not pattern and not folder.is_dir():
        return None
    found, strays = {}, []
    for path in folder.glob("/".join(pattern or ["**", "*"])):
        below = path.parts[len(folder.parts) :]
        suffix = PurePosixPath(files.uncompressed_name(path.name)).suffix.lower()
        if any(map(_BESIDE.fullmatch, below)):
            continue
        if path.is_file() and (pattern or suffix in suffixes):
            found["/".join(below)] = path
        elif not pattern and (path.is_file() or path.is_symlink()):
            strays.append(path)
            if not wants_table:
                return None
    if len(strays) > len(found):
        return None
    if strays:
        raise InputError(
            f"{source} holds {min(strays).name} among its tables. Name the shards by a pattern, "
            f"such as '{folder / '**' / '*'}{next(iter(found.values())).suffix}'."
        )
    if pattern and not found:
        raise InputError(f"No file matches {source}.")
    roles = {split_folders.role(word) for name in found for word in re.split(r"[-_./=]", name)}
    if "train" in roles and roles & {"test", "validation"}:
        both = f"{source} holds a training set and a test set."
        if not pattern:
            raise InputError(
                f"{both} Name each by a file or a pattern, as in '{folder / 'train*'}', and give "
                "the second as `test_data`."
            )
        notes.doubt(f"{both} Both were read.")
    # Shard 10 comes after shard 9.
    in_order = sorted(found, key=lambda x: (re.sub(r"\d+", lambda n: n[0].zfill(12), x), x))
    return {name: found[name] for name in in_order} or None


def refuse_shared(data: files.StrPath, other: files.StrPath, option: str) -> None:
    """Raises InputError if a file that an option names is, or would become, a shard of the data."""
    if not (own := find(data, SUFFIXES)):
        return
    whole, target = (atomic.location(x).expanduser().resolve() for x in (data, other))
    theirs = {target, *(x.resolve() for x in (find(other, SUFFIXES) or {}).values())}
    is_inside = whole in target.parents and target.suffix.lower() in SUFFIXES
    if (
        is_inside
        or fnmatch.fnmatch(str(target), str(whole))
        or theirs & {x.resolve() for x in own.values()}
    ):
        raise InputError(
            f"{other} would be a part of the input itself. Keep `{option}` apart from {data}."
        )


def joined(parts: Sequence[tables.Table], source: str) -> tables.Table:
    """Puts parts one below another. Their columns are matched by name, in any order.

    Raises:
        InputError: The shards differ in their columns.
    """
    if not parts:
        raise InputError(f"{source} has no rows.")
    first, spelled = parts[0], {names.fold(name): name for name in parts[0].names}
    pieces = [
        x.arrow.rename_columns([spelled.get(names.fold(y), y) for y in x.names]) for x in parts
    ]
    for part, piece in zip(parts, pieces, strict=True):
        # JSON leaves out the keys that have no value.
        may_differ = part.source == first.source or re.search(r"(?i)\.(nd)?json", part.source)
        if (odd := set(piece.column_names) ^ set(first.names)) and not may_differ:
            raise InputError(
                f"{part} and {first} differ in their columns: only one has "
                f"{quoted(sorted(odd), 3)}. Each needs the same header, or else `header=False`."
            )
        if piece.field(0).metadata != first.arrow.field(0).metadata:
            raise InputError(f"{part} and {first} differ in their vocabulary or their shape.")
    for number, piece in enumerate(pieces):
        for place, column in enumerate(piece.columns):
            # A writer has to guess the type of a column with no value.
            if column.null_count == len(column) and not piece.field(place).metadata:
                piece = piece.set_column(place, piece.column_names[place], pa.nulls(len(column)))
        pieces[number] = piece
    with blaming(source, "has shards whose columns differ in type"):
        arrow = pa.concat_tables(pieces, promote_options="permissive")
    rows = first.rows.append([part.rows for part in parts[1:]]).rename(first.rows.name)
    return dataclasses.replace(first, arrow=arrow, rows=rows, source=source)


def _placed(part: tables.Table, name: str) -> tables.Table:
    """Names a part's rows as in "b.csv:12", and makes columns of folders such as year=2020."""
    numbers = pa.array(part.rows.to_numpy()).cast(pa.string())
    labelled = pc.binary_join_element_wise(name, numbers, ":")
    part.rows = pd.Index(pd.array(labelled, cells.TEXT), name=part.rows.name)
    for key, value in reversed(re.findall(r"([^/=]+)=([^/]*)/", name)):
        if names.find(key, part.names) is None and part.has_columns:
            notes.add(f"The folders' names give the column {key!r}.")
            text = "" if value == "__HIVE_DEFAULT_PARTITION__" else parse.unquote(value)
            part.arrow = part.arrow.add_column(0, key, pa.repeat(text, len(numbers)))
    return part
