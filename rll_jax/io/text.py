"""Reads a file as text: in blocks, in lines or whole. Any line end becomes a line feed."""

import codecs
import contextlib
import io
import itertools
from collections.abc import Iterator

from rll_jax import lazy, notes
from rll_jax.errors import InputError
from rll_jax.io import files

dammit = lazy.Module("bs4.dammit")

MAX_LINE_CHARACTERS = 64 << 20

_SAMPLE_BYTES = 1 << 20
_BLOCK_CHARACTERS = 1 << 18


def encoding_of(sample: bytes, name: object, given: str | None = None) -> str:
    """Returns the given encoding, checked, or else that of some whole lines of a file.

    Raises:
        InputError: `given` names no text encoding.
    """
    if given:
        try:
            "a".encode(given)
        except (LookupError, UnicodeError):
            raise InputError(
                f"`encoding` is {given!r}, which is not a text encoding such as utf-8 or cp1251."
            ) from None
        return codecs.lookup(given).name
    # A sample of UTF-16 may end inside a character, so its mark is taken on trust.
    _, detected = dammit.EncodingDetector.strip_byte_order_mark(sample)
    detected = (
        detected or dammit.UnicodeDammit(sample or b" ", ["utf-8", "latin-1"]).original_encoding
    )
    if detected != "latin-1":
        return str(detected)
    wording = "{file} is not UTF-8, so it was read as Windows-1252; `encoding` names another."
    notes.add(notes.Note.of(wording, file=notes.First(name)))
    return "cp1252"  # As browsers read Latin-1.


def find_encoding(file: files.File, given: str | None = None) -> str:
    """`encoding_of` a file, from its first lines that go beyond ASCII.

    Raises:
        InputError: The file is not text.
    """
    if given:
        return encoding_of(b"", file, given)
    with files.open_binary(file) as binary:
        first = sample = binary.read(_SAMPLE_BYTES)
        line_length = 0  # An endless line is refused later, and need not be searched to its end.
        while sample and sample.isascii() and line_length <= MAX_LINE_CHARACTERS:
            line_length = 0 if b"\n" in sample or b"\r" in sample else line_length + len(sample)
            sample = binary.read(_SAMPLE_BYTES)
        sample += binary.readline(_SAMPLE_BYTES)
    if len(sample) == 2 * _SAMPLE_BYTES:  # A very long line, whose last character may be cut.
        sample = sample.rstrip(bytes(range(0x80, 0xC0)))[:-1]
    encoding = encoding_of(sample, file)
    if first.count(0) > len(first) / 4 and not is_wide(encoding):
        raise InputError(
            f"{file} is not text, or is UTF-16 without a byte-order mark: for that, give "
            '`encoding="utf-16-le"` or `encoding="utf-16-be"`.'
        )
    return encoding


def is_wide(encoding: str) -> bool:
    """Whether an encoding writes ordinary letters with NUL bytes."""
    return 0 in "a".encode(encoding)


def decode(data: bytes, name: object, encoding: str | None = None) -> str:
    r"""Turns one document into text. Bytes that its encoding cannot hold are replaced and noted.

    >>> decode(b"\xe9t\xe9\r\n", "summer.txt")
    'été\n'
    """
    encoding = encoding_of(data, name, encoding)
    text = io.TextIOWrapper(io.BytesIO(data), encoding, "replace").read().removeprefix("\ufeff")
    if "\ufffd" in text:
        wording = "{file} has bytes that are not {encoding}; they were replaced."
        notes.add(notes.Note.of(wording, file=notes.First(name), encoding=encoding))
    return text


def blocks(
    file: files.File,
    encoding: str,
    *,
    size: int = _BLOCK_CHARACTERS,
    whole_lines: bool = True,
    errors: str = "strict",
) -> Iterator[str]:
    """Yields a file's text, without a byte-order mark, in pieces of about `size` characters.

    Args:
        file: The file.
        encoding: From `find_encoding`.
        size: The characters to read at once.
        whole_lines: Whether each piece goes on to the end of its last line.
        errors: As for `open`.

    Raises:
        InputError: The bytes are not in that encoding, or a line is over `MAX_LINE_CHARACTERS`.
    """
    done = 0
    with files.open_binary(file) as binary:
        # Five bytes have no character in Windows-1252.
        stream = io.TextIOWrapper(binary, encoding, "replace" if encoding == "cp1252" else errors)
        try:
            block = stream.read(size + 1).removeprefix("\ufeff")
            while block:
                rest = stream.readline(MAX_LINE_CHARACTERS) if whole_lines else ""
                if len(rest) == MAX_LINE_CHARACTERS:
                    above = itertools.islice(blocks(file, encoding, size=size, errors=errors), done)
                    line = 1 + sum(text.count("\n") for text in itertools.chain(above, [block]))
                    raise InputError(
                        f"{file}, line {line}: longer than the limit of {MAX_LINE_CHARACTERS:,} "
                        "characters. Write one record a line."
                    )
                done += 1
                yield block + rest
                block = stream.read(size)
        except UnicodeError:
            raise InputError(
                f"{file}, line {_first_undecodable_line(file, encoding)}: the bytes are not "
                f"{encoding}. Name the file's encoding with `encoding`."
            ) from None


def lines(file: files.File, encoding: str, errors: str = "strict") -> Iterator[tuple[int, str]]:
    """Yields each line with its number, from 1, and without its line end."""
    pieces = blocks(file, encoding, errors=errors)
    return enumerate((line for piece in pieces for line in piece.removesuffix("\n").split("\n")), 1)


def records(file: files.File, encoding: str, errors: str = "strict") -> Iterator[tuple[int, str]]:
    """Yields the numbered lines that are not blank, without spaces, tabs or NULs at their ends."""
    stripped = ((number, line.strip(" \t\0")) for number, line in lines(file, encoding, errors))
    return ((number, line) for number, line in stripped if line)


def read(path: files.StrPath | files.File) -> str:
    """Returns the whole text of a small file."""
    return decode(files.read_bytes(path), path)


def _first_undecodable_line(file: files.File, encoding: str) -> int:
    with files.open_binary(file) as binary, contextlib.suppress(UnicodeError):
        numbered = enumerate(io.TextIOWrapper(binary, encoding, "replace"), 1)
        return next((number for number, line in numbered if "\ufffd" in line), 1)
    return 1
