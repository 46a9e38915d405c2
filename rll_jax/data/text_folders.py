"""Reads the text files in a folder tree or an archive, without unpacking them to disk."""

from __future__ import annotations

import codecs
import contextlib
import functools
import itertools
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from rll_jax.data import files, tokens
from rll_jax.errors import InputError

MAX_FILE_BYTES = 64 << 20
MAX_TEXT_BYTES = 4 << 30
MAX_FILES = 5_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", ".xls")

# A file's name, its stated size, and a function that reads up to so many bytes of it.
_Member = tuple[str, int, Callable[[int], bytes]]

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz")
_OTHER_SUFFIXES = (".pdf", ".rtf", ".ini", ".svg", ".ps")  # These start with no NUL byte.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)


def is_archive(path: Path) -> bool:
    """Tells whether a file is a tar archive or a zip of several files."""
    return files.content_suffix(path) in _ARCHIVE_SUFFIXES


def copy_out(path: Path, wanted: Callable[[Path], bool], folder: Path) -> None:
    """Copies some of an archive's files to the top of a folder, whatever their paths say.

    Raises:
        InputError: If the archive is damaged or over a limit.
    """
    total = 0
    with _refusing_damage(path):
        for position, (name, size, read) in enumerate(_members(path)):
            _check_total(position, total := total + size, path)
            base = Path(PurePosixPath(name).name)
            if wanted(base):
                with (folder / base).open("xb") as copy:
                    copy.writelines(iter(functools.partial(read, 1 << 20), b""))


def holds(path: Path, wanted: Callable[[Path], bool]) -> bool:
    """Tells whether such a name is among an archive's first files."""
    with _refusing_damage(path):
        return any(wanted(Path(name)) for name, _, _ in itertools.islice(_members(path), 20))


def read_texts(path: Path, *, encoding: str | None, notes: list[str]) -> dict[str, str]:
    """Returns each text under its relative name, in the order of those names.

    Hidden files are passed over. A folder that holds all the rest is left out of the names, so
    that a folder and an archive of it give the same result.

    Args:
        path: A folder, or a zip or tar archive.
        encoding: As in `files.decode`.
        notes: Gains what was left out or had to be guessed.

    Raises:
        InputError: If there is no text file, the archive is damaged, or a limit is passed.
    """
    texts: list[tuple[PurePosixPath, str]] = []
    skipped: list[str] = []
    misencoded: list[str] = []
    total = 0
    with _refusing_damage(path):
        for position, (name, size, read) in enumerate(_members(path)):
            member = PurePosixPath(tokens.normalize(_printable(name)))
            total += size
            _check_total(position, total, path)
            if any(part.startswith((".", "__MACOSX")) and part != ".." for part in member.parts):
                continue
            is_other = files.logical_suffix(name) in (*TABLE_SUFFIXES, *_OTHER_SUFFIXES, ".zip")
            data = b"" if is_other else read(MAX_FILE_BYTES + 1)
            if is_other or _is_binary(data, encoding):
                skipped.append(str(member))
                continue
            if len(data) > MAX_FILE_BYTES:
                raise InputError(
                    f"{path}: {member} is over the limit of {MAX_FILE_BYTES >> 20} MiB for one "
                    "document. If it has a document on each line, give it as --data."
                )
            total += max(len(data) - size, 0)
            text = files.decode(data, name=str(member), encoding=encoding, notes=misencoded)
            texts.append((member, text))

    if not texts:
        found = f", only others such as {min(skipped)}" if skipped else ""
        raise InputError(
            f"{path} holds no plain text files{found}. For a table, give the unpacked file as "
            "--data; save other documents as text."
        )
    if skipped:
        notes.append(f"Left out as not plain text: {len(skipped):,} files, such as {min(skipped)}.")
    if misencoded:
        others = f" So were {len(misencoded) - 1:,} other files." if misencoded[1:] else ""
        notes.append(min(misencoded) + others)
    return _by_relative_name(texts, path)


@contextlib.contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, RuntimeError, UnicodeError) as error:  # RuntimeError: an encrypted zip
        raise InputError(f"Cannot read {path}: {error}.") from None


def _members(path: Path) -> Iterator[_Member]:
    if path.is_dir():
        for file in filter(Path.is_file, path.rglob("*")):
            name = file.relative_to(path).as_posix()
            yield name, 0, functools.partial(_read_file, file)
    elif files.logical_suffix(path) == ".zip":
        with zipfile.ZipFile(path) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    with zipped.open(entry) as content:
                        yield entry.filename.replace("\\", "/"), entry.file_size, content.read
    else:
        with files.open_binary(path) as binary, tarfile.open(fileobj=binary, mode="r|") as archive:
            for member in archive:
                if member.isfile() and (stream := archive.extractfile(member)):
                    yield member.name, member.size, stream.read


def _read_file(path: Path, size: int) -> bytes:
    with files.open_binary(path) as binary:
        return binary.read(size)


def _is_binary(data: bytes, encoding: str | None) -> bool:
    marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    wide = marked or any(bits in (encoding or "") for bits in ("16", "32"))
    return not wide and b"\0" in data[:512]


def _printable(name: str) -> str:
    """Replaces the bytes of a file name that are not UTF-8, which could not be written out."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _check_total(count: int, size: int, path: Path) -> None:
    if count >= MAX_FILES or size > MAX_TEXT_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_FILES:,} files or {MAX_TEXT_BYTES >> 30} GiB "
            "unpacked. Use a part of it."
        )


def _by_relative_name(texts: list[tuple[PurePosixPath, str]], path: Path) -> dict[str, str]:
    folders = zip(*{member.parent.parts for member, _ in texts}, strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, folders)))
    named: dict[str, str] = {}
    for member, text in texts:
        name = "/".join(member.parts[shared:])
        if name in named:
            raise InputError(f"{path} holds two files named {member}.")
        named[name] = text
    return dict(sorted(named.items()))
