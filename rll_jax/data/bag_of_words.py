"""Reads word counts in the UCI bag-of-words and LDA-C formats."""

from __future__ import annotations

import array
import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from rll_jax.data import files, lines
from rll_jax.errors import InputError

MAX_COUNT = 10_000_000
MAX_EMPTY_DOCUMENTS = 100_000

_Records = Iterator[tuple[int, str]]

_NUMBER = r"([0-9]{1,12})(?:\.0+)?"
_SINGLE = re.compile(_NUMBER)
_UCI_ENTRY = re.compile(rf"{_NUMBER}[ \t]+{_NUMBER}[ \t]+{_NUMBER}")
_LDA_C_ENTRY = re.compile(rf"{_NUMBER}:{_NUMBER}")
_LDA_C_START = re.compile(r"[0-9]+(?:[ \t]+[0-9]+:[0-9.]+)++")
_LDA_C_SUFFIXES = (".ldac", ".lda-c")


def is_named_as_counts(path: Path) -> bool:
    """Tells whether a file has a name that one of the two formats is known by."""
    return path.name.lower().startswith("docword.") or files.logical_suffix(path) in _LDA_C_SUFFIXES


def find_counts(folder: Path) -> list[Path]:
    """Returns the files of counts at the top of a folder, in the order of their names."""
    found = []
    for path in sorted(folder.glob("[!.]*")):
        with contextlib.suppress(InputError):  # A .dat file may hold anything.
            if is_named_as_counts(path) or (path.suffix == ".dat" and is_bag_of_words(path)):
                found.append(path)
    return found


def is_bag_of_words(path: Path, *, encoding: str | None = None) -> bool:
    """Tells by its name or its first lines whether a file holds counts and not texts."""
    if is_named_as_counts(path):
        return True
    with files.open_text(path, encoding=encoding) as file:
        start = [line for _, line in itertools.islice(lines.records(file, path), 100)]
    if len(start) > 3 and all(map(_SINGLE.fullmatch, start[:3])) and _UCI_ENTRY.fullmatch(start[3]):
        return True
    return bool(_LDA_C_START.fullmatch(next((line for line in start if line != "0"), "")))


def find_vocabulary(path: Path) -> Path:
    """Returns the word list that lies beside a file of counts.

    Raises:
        InputError: If there is none.
    """
    name = re.sub(r"\.(gz|xz|bz2|zip)$", "", path.name)
    names = [f"{name}.vocab", f"{Path(name).stem}.vocab", "vocab.txt"]
    if name.startswith("docword"):
        names.insert(0, name.replace("docword", "vocab", 1))
    for candidate, packing in itertools.product(names, ("", ".gz", ".xz", ".bz2")):
        if (found := path.with_name(candidate + packing)).is_file():
            return found
    raise InputError(
        f"{path} holds word counts, but there is no {names[0]} or vocab.txt beside it. "
        "Name the list of words, one to a line, with --vocabulary_file."
    )


def read_words(
    path: files.StrPath, *, encoding: str | None = None, notes: list[str] | None = None
) -> list[str]:
    """Reads a list of words, one to a line.

    Raises:
        InputError: If there is none, or a blank line among them would shift their numbers.
    """
    words: list[str] = []
    with files.open_text(path, encoding=encoding, notes=notes) as file:
        for number, word in lines.records(file, path):
            if number != len(words) + 1:
                raise InputError(f"{path}, line {len(words) + 1}: blank, where a word should be.")
            words.append(word)
    if not words:
        raise InputError(f"{path} lists no words.")
    return words


def read_counts(path: Path, num_words: int, *, encoding: str | None = None) -> sparse.csr_matrix:
    """Reads a UCI or LDA-C file, whichever its first line shows it to be.

    Args:
        path: The file.
        num_words: The length of its vocabulary.
        encoding: As in `files.open_text`.

    Returns:
        Counts, [documents, num_words], with a row for each empty document too.

    Raises:
        InputError: If a line is malformed, or the file disagrees with its header or vocabulary.
    """
    with files.open_text(path, encoding=encoding) as file:
        records = lines.records(file, path)
        if (first := next(records, None)) is None:
            raise InputError(f"{path} is empty.")
        # An LDA-C file starts with a bare number only if its first document is empty.
        read = _read_lda_c if ":" in first[1] or first[1] == "0" else _read_uci
        entries, num_documents = read(itertools.chain([first], records), num_words, path)
    rows, columns, values = np.array(entries, np.int32, copy=None).reshape(-1, 3).T
    counts = sparse.csr_matrix((values, (rows, columns)), shape=(num_documents, num_words))
    if counts.nnz != len(values):
        raise InputError(f"{path} lists a word twice in document {_repeated(rows, counts) + 1}.")
    counts.eliminate_zeros()
    return counts


def _read_uci(records: _Records, num_words: int, path: Path) -> tuple[array.array, int]:
    expected = "the numbers of documents, words and entries, each on a line of its own"
    header = [_parse(_SINGLE, *line, path, expected)[0] for line in itertools.islice(records, 3)]
    if len(header) < 3:
        raise InputError(f"{path} is cut off: it should start with {expected}.")
    num_documents, stated_words, num_entries = header
    if stated_words != num_words:
        raise InputError(
            f"{path} is over {stated_words:,} words, but its vocabulary lists {num_words:,}. "
            "Name the right one with --vocabulary_file."
        )
    if not 1 <= num_documents <= min(num_entries + MAX_EMPTY_DOCUMENTS, 2**31 - 1):
        raise InputError(f"{path} promises {num_documents:,} documents in {num_entries:,} entries.")
    entries = array.array("i")
    for number, line in records:
        document, word, count = _parse(_UCI_ENTRY, number, line, path, "'document word count'")
        if not (1 <= document <= num_documents and 1 <= word <= num_words and count <= MAX_COUNT):
            raise InputError(
                f"{path}, line {number}: {line[:60]!r} is out of range. Documents run from 1 to "
                f"{num_documents:,}, words from 1 to {num_words:,} and counts up to {MAX_COUNT:,}."
            )
        entries.extend((document - 1, word - 1, count))
    if len(entries) != 3 * num_entries:
        raise InputError(
            f"{path} holds {len(entries) // 3:,} entries, but its header promises {num_entries:,}. "
            "It may be cut off."
        )
    return entries, num_documents


def _read_lda_c(records: _Records, num_words: int, path: Path) -> tuple[array.array, int]:
    entries, num_documents = array.array("i"), 0
    for number, line in records:
        length, *pairs = line.split(maxsplit=num_words + 1) or [line]
        if _parse(_SINGLE, number, length, path, "the number of distinct words") != [len(pairs)]:
            raise InputError(f"{path}, line {number}: {length} words promised, {len(pairs)} found.")
        for pair in pairs:
            word, count = _parse(_LDA_C_ENTRY, number, pair, path, "'word:count'")
            if word >= num_words or count > MAX_COUNT:
                raise InputError(
                    f"{path}, line {number}: {pair!r} is out of range. Words run from 0 to "
                    f"{num_words - 1:,} (see --vocabulary_file) and counts up to {MAX_COUNT:,}."
                )
            entries.extend((num_documents, word, count))
        num_documents += 1
    return entries, num_documents


def _parse(form: re.Pattern[str], number: int, text: str, path: Path, expected: str) -> list[int]:
    if not (match := form.fullmatch(text)):
        raise InputError(
            f"{path}, line {number}: expected {expected}, in whole numbers, not {text[:60]!r}."
        )
    return list(map(int, match.groups()))


def _repeated(rows: np.ndarray, counts: sparse.csr_matrix) -> int:
    """Returns the first row that lost an entry when repeated ones were added up."""
    return int(np.argmax(np.bincount(rows, minlength=counts.shape[0]) != counts.getnnz(axis=1)))
