"""Reads a text file line by line, in bounded memory."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TextIO

from rll_jax.data import files
from rll_jax.errors import InputError

MAX_LINE_LENGTH = 1 << 26


def numbered(file: TextIO, path: files.StrPath) -> Iterator[tuple[int, str]]:
    """Yields each line with its number, from 1, and without its line end.

    Raises:
        InputError: If a line is longer than `MAX_LINE_LENGTH`.
    """
    read = functools.partial(file.readline, MAX_LINE_LENGTH + 1)
    for number, line in enumerate(iter(read, ""), 1):
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(
                f"{path}, line {number}: longer than the limit of {MAX_LINE_LENGTH:,} characters."
            )
        yield number, line.removesuffix("\n")


def records(file: TextIO, path: files.StrPath) -> Iterator[tuple[int, str]]:
    """Yields the numbered lines that are not blank, without spaces, tabs or NULs at their ends."""
    stripped = ((number, line.strip(" \t\0")) for number, line in numbered(file, path))
    return ((number, line) for number, line in stripped if line)
