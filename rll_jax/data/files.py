"""Opens users' files: undoes compression, settles the encoding and evens out line ends."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from tqdm import tqdm

from rll_jax.errors import InputError

StrPath = str | os.PathLike[str]

MAX_UNPACKED_BYTES = 16 << 30

_BLOCK_BYTES = 1 << 20
_PROGRESS_DELAY_SECONDS = 1
_COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2")
# What archivers and publishers put beside the data.
_BESIDE_DATA = re.compile(r"(?i)(^|/)(\.[^./]|__MACOSX|(readme|licen[cs]e)(\.\w+)?$)|(/|\.names)$")
_DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)
_ZIP_DAMAGE = (*_DAMAGE, ValueError, RuntimeError)  # The last for encryption or a newer format.
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[BinaryIO], Any]] = {
    (b"\x1f\x8b\x08",): gzip.open,
    (b"\xfd7zXZ\x00",): lzma.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
}
# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8-sig",
}
_FALLBACK_NOTE = "{} is not UTF-8, so it was read as Windows-1252; --encoding names another."


def logical_suffix(path: StrPath) -> str:
    """Returns the lower-case suffix that a file would have if it were not compressed.

    >>> logical_suffix("Speeches.CSV.xz")
    '.csv'
    """
    name = Path(Path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSED_SUFFIXES else name.suffix


def content_suffix(path: Path) -> str:
    """Returns the `logical_suffix` of a file, or of the one file in it if it is such a zip."""
    if path.suffix.lower() == ".zip":
        with contextlib.suppress(*_ZIP_DAMAGE), zipfile.ZipFile(path) as archive:
            if len(names := _data_names(archive)) == 1:
                return logical_suffix(names[0])
    return logical_suffix(path)


def check_unpacked_size(size: int, *, name: StrPath) -> None:
    """Refuses content of more than `MAX_UNPACKED_BYTES`."""
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 2**30:g} GiB. "
            "Use a part of it."
        )


@contextlib.contextmanager
def open_binary(path: StrPath) -> Iterator[BinaryIO]:
    """Opens a file for one pass, with a progress bar on a terminal if that takes a while.

    Args:
        path: A plain file, or one compressed with gzip, xz or bzip2, whatever its name; or a
            `.zip` of one file.

    Yields:
        The unpacked bytes, as a stream that cannot seek.

    Raises:
        InputError: The file is missing, unreadable, damaged or over `MAX_UNPACKED_BYTES`.
    """
    path = Path(path)
    with contextlib.ExitStack() as stack:
        try:
            packed = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"Cannot open {path}: {error.strerror}.") from None
        if not packed.seekable():
            raise InputError(f"{path} is a pipe, which cannot be read twice. Save it as a file.")
        unpacked = packed
        if path.suffix.lower() == ".zip":
            unpacked = stack.enter_context(_unzipped(packed, path))
        for magic, decompressor in _DECOMPRESSORS.items():
            if unpacked is packed and packed.peek().startswith(magic):
                unpacked = stack.enter_context(decompressor(packed))
        size = path.stat().st_size
        bar = stack.enter_context(
            tqdm(
                desc=f"Reading {path.name}",
                total=size,
                unit="B",
                unit_scale=True,
                delay=_PROGRESS_DELAY_SECONDS,
                leave=False,
                disable=None,
            )
        )
        reader = _CheckedReader(unpacked, path, lambda: bar.update(packed.tell() - bar.n))
        yield stack.enter_context(io.BufferedReader(reader, _BLOCK_BYTES))


@contextlib.contextmanager
def open_text(
    path: StrPath, *, encoding: str | None = None, notes: list[str] | None = None
) -> Iterator[TextIO]:
    """Opens a text file for one pass.

    Args:
        path: As for `open_binary`.
        encoding: By default the one that a byte-order mark names, else UTF-8, else Windows-1252.
        notes: Gains a line if Windows-1252 had to be assumed.

    Yields:
        The text, without a byte-order mark and with a line feed for every kind of line end.

    Raises:
        InputError: The file cannot be opened, is not text or is not in its encoding.
    """
    codec = _named_codec(encoding) if encoding else _detect_codec(path)
    if codec is None and notes is not None:
        notes.append(_FALLBACK_NOTE.format(path))
    try:
        with open_binary(path) as binary:
            yield io.TextIOWrapper(binary, codec or "cp1252", "strict" if codec else "replace")
    except UnicodeError as error:
        if codec is None or isinstance(error, UnicodeEncodeError):
            raise
        raise InputError(
            f"{path}, line {_first_undecodable_line(path, codec)}: the bytes are not "
            f"{codec.removesuffix('-sig')}. Name the file's encoding with --encoding."
        ) from None


def decode(
    data: bytes, *, name: StrPath, encoding: str | None = None, notes: list[str] | None = None
) -> str:
    r"""Turns the bytes of one document into text, by the rules of `open_text`.

    Bytes that a named or marked encoding cannot hold are replaced and noted, so that one bad file
    in a folder does not stop the rest.

    >>> decode(b"\xe9t\xe9\r\n", name="summer.txt")
    'été\n'

    Raises:
        InputError: `encoding` names no text encoding.
    """
    codec = _named_codec(encoding) if encoding else _marked_codec(data)
    try:
        text = data.decode(codec or "utf-8")
    except UnicodeError:
        text = data.decode(codec or "cp1252", "replace")
        if notes is not None:
            damaged = f"{name} has bytes that are not {encoding or codec}; they were replaced."
            notes.append(damaged if codec else _FALLBACK_NOTE.format(name))
    return text.replace("\r\n", "\n").replace("\r", "\n")


class _CheckedReader(io.RawIOBase):
    """Counts unpacked bytes against the limit and words the decompressors' errors."""

    def __init__(self, stream: io.BufferedIOBase, path: Path, on_read: Callable[[], Any]) -> None:
        self._stream, self._path, self._on_read = stream, path, on_read
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._stream.readinto(buffer)
        except _DAMAGE as error:
            raise InputError(f"{self._path} is damaged or cut off: {error}.") from None
        self._size += count
        check_unpacked_size(self._size, name=self._path)
        self._on_read()
        return count


def _data_names(archive: zipfile.ZipFile) -> list[str]:
    return [name for name in archive.namelist() if not _BESIDE_DATA.search(name)]


def _unzipped(packed: BinaryIO, path: Path) -> Any:
    try:
        archive = zipfile.ZipFile(packed)
        if len(names := _data_names(archive)) == 1:
            return archive.open(names[0])
    except _ZIP_DAMAGE as error:
        raise InputError(f"{path} is damaged, cut off or encrypted: {error}.") from None
    example = f", such as {names[0]}" if names else ""
    raise InputError(f"{path} holds {len(names):,} files{example}. Unpack it, and name the data.")


def _named_codec(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, UnicodeError):
        raise InputError(
            f"--encoding={encoding} is not a text encoding. Examples: utf-8, utf-16, cp1251."
        ) from None
    name = codecs.lookup(encoding).name
    return "utf-8-sig" if name == "utf-8" else name


def _marked_codec(start: bytes) -> str | None:
    return next((c for marks, c in _BYTE_ORDER_MARKS.items() if start.startswith(marks)), None)


def _detect_codec(path: StrPath) -> str | None:
    """Returns the marked encoding, else UTF-8 if the first block beyond ASCII is, else None."""
    with open_binary(path) as binary:
        block = binary.read(_BLOCK_BYTES)
        if codec := _marked_codec(block):
            return codec
        if block.count(0) > len(block) / 4:
            raise InputError(
                f"{path} is not text, or is UTF-16 without a byte-order mark: "
                "for that, give --encoding=utf-16-le or --encoding=utf-16-be."
            )
        while block and block.isascii():
            block = binary.read(_BLOCK_BYTES)
        try:
            codecs.utf_8_decode(block + binary.read(3), "strict", not binary.read(1))
        except UnicodeDecodeError:
            return None
    return "utf-8"


def _first_undecodable_line(path: StrPath, codec: str) -> int:
    with open_binary(path) as binary, contextlib.suppress(UnicodeError):
        lines = enumerate(io.TextIOWrapper(binary, codec, "replace"), 1)
        return next((number for number, line in lines if "\ufffd" in line), 1)
    return 1
