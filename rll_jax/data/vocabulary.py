"""Chooses a corpus's words, and turns documents into counts of them."""

from __future__ import annotations

import array
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from tqdm import tqdm

from rll_jax.data import tokens
from rll_jax.errors import InputError

Document = str | Iterable[str] | None
Tokenizer = Callable[[str], Iterable[str]]

_NAMED_TOKENIZERS: dict[str, Tokenizer] = {"words": tokens.tokenize, "whitespace": str.split}
_DEFAULT_MAX_WORDS = 10_000
_DEFAULT_MAX_SHARE = 0.7
_BLOCK_TOKENS = 1 << 20
_CACHE_ENTRIES = 1 << 19
_CACHE_KEY_LENGTH = 40


class Vocabulary:
    """A list of words, and the way to find them in documents.

    A document is a text, which the tokenizer cuts up, or a list of tokens, which are taken as
    they are. A missing one (None or NaN) is empty. Every document gives one row of output.

    >>> vocabulary, counts = Vocabulary.fit(["The cat sat.", "Cats, dogs and a cat."])
    >>> vocabulary.words
    ['cat', 'cats', 'dogs', 'sat']
    >>> vocabulary.count(["A cat saw a cat", ["dogs"], ""]).toarray().tolist()
    [[2, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]

    Attributes:
        words: The word of each column, exactly as given.
        tokenizer: "words" (`tokens.tokenize`, the default), "whitespace" for text that is already
            split, or a function from a text to its tokens.
        notes: What fitting left out, for the user.
    """

    def __init__(
        self,
        words: Iterable[str],
        *,
        tokenizer: str | Tokenizer | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        if isinstance(words, str | set | frozenset):
            raise InputError(f"The vocabulary must be a list, not a {type(words).__name__}.")
        if isinstance(words, Mapping):  # scikit-learn's form, from word to column
            words = sorted(words, key=words.__getitem__)
        self.words = [str(word) for word in words]
        if not self.words:
            raise InputError("The vocabulary is empty.")
        self.tokenizer = _checked_tokenizer(tokenizer)
        self.notes = tuple(notes)
        self._columns: dict[str, int] = {}
        self._lower_case_columns: dict[str, int] = {}
        for column, word in enumerate(self.words):
            self._columns.setdefault(tokens.normalize(word), column)
            self._lower_case_columns.setdefault(tokens.normalize(word.lower()), column)

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def fit(
        cls,
        documents: Iterable[Document],
        *,
        max_words: int | None = None,
        min_documents: int | None = None,
        max_share: float | None = None,
        stop_words: str | Iterable[str] | None = "english",
        tokenizer: str | Tokenizer | None = None,
    ) -> tuple[Vocabulary, sparse.csr_matrix]:
        """Chooses the words and counts them, in one pass over the documents.

        Args:
            documents: Texts or token lists; a generator will do.
            max_words: Keeps this many, those in most documents. None: 10,000.
            min_documents: Drops words in fewer documents. None: 5, or 2 for a corpus of under
                1,000 documents, or 1 for under 50.
            max_share: Drops words in a larger share of the documents. None: 0.7, or 1 for a
                corpus of under 50 documents or one that would lose half of its words.
            stop_words: "english", the words to drop in any letter case, or None.
            tokenizer: "words" (the default), "whitespace" or a function.

        Returns:
            The vocabulary, in alphabetical order, and the counts, [documents, words].

        Raises:
            InputError: If a setting or document is unusable, or no word is left.
        """
        _check_pruning(max_words, min_documents, max_share)
        tokenizer, stopped = _checked_tokenizer(tokenizer), tokens.stop_list(stop_words)
        seen: dict[str, int] = {}

        def admit(word: str) -> int | None:
            if not word.strip() or word.lower() in stopped:
                return None
            return seen.setdefault(word, len(seen))

        encoded = _encode(documents, tokenizer, admit, admit)
        blocks = [_count_block(*block, len(seen)) for block in _blocks(encoded)]
        frequency, size = np.zeros(len(seen), np.int64), 0
        for block in blocks:
            frequency[: block.shape[1]] += block.getnnz(axis=0)
            size += block.shape[0]
        words = list(seen)
        kept, summary = _prune(words, frequency, size, max_words, min_documents, max_share)
        for position, block in enumerate(blocks):
            block.resize(block.shape[0], len(words))
            blocks[position] = block[:, kept].sorted_indices()
        notes = [summary]
        if tokenizer == "words" and sum(map(tokens.is_unsegmented, words)) > 0.1 * len(words):
            notes.append(
                "Much of the text has no spaces between its words, so whole clauses were counted. "
                "Split it beforehand and pass --tokenizer=whitespace, or give your own tokenizer."
            )
        vocabulary = cls([words[column] for column in kept], tokenizer=tokenizer, notes=notes)
        return vocabulary, sparse.vstack(blocks, format="csr")

    def count(self, documents: Iterable[Document]) -> sparse.csr_matrix:
        """Returns how often each word occurs in each document, [documents, words]."""
        return self._count(self._encode(documents))

    def encode(self, documents: Iterable[Document]) -> list[np.ndarray]:
        """Returns each document's known words as column numbers, in reading order."""
        return [np.array(columns, np.int32) for columns in self._encode(documents)]

    def halves(self, documents: Iterable[Document]) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
        """Returns counts of each document's first and second half; an odd word goes second."""
        counts = self._count(
            half
            for columns in self._encode(documents)
            for half in (columns[: len(columns) // 2], columns[len(columns) // 2 :])
        )
        return counts[0::2], counts[1::2]

    def to_json(self) -> dict[str, Any]:
        """Returns plain data for `from_json`. A user's tokenizer is recorded but not stored."""
        tokenizer = self.tokenizer if isinstance(self.tokenizer, str) else "own"
        return {"words": list(self.words), "tokenizer": tokenizer, "notes": list(self.notes)}

    @classmethod
    def from_json(
        cls, saved: Mapping[str, Any], tokenizer: str | Tokenizer | None = None
    ) -> Vocabulary:
        """Rebuilds a vocabulary from the result of `to_json`.

        Raises:
            InputError: If it was made with the user's own tokenizer and none is given.
        """
        if tokenizer is None and saved["tokenizer"] == "own":
            raise InputError(
                "This vocabulary was made with your own tokenizer, and code is not saved. "
                "Pass it again: rll_jax.load(folder, tokenizer=...)."
            )
        return cls(saved["words"], tokenizer=tokenizer or saved["tokenizer"], notes=saved["notes"])

    def _encode(self, documents: Iterable[Document]) -> Iterator[array.array]:
        def find_any_case(word: str) -> int | None:
            return self._columns.get(word, self._lower_case_columns.get(word))

        # The default tokenizer lowers its text, so "london" has to find a given "London".
        find_in_text = find_any_case if self.tokenizer == "words" else self._columns.get
        return _encode(documents, self.tokenizer, find_in_text, self._columns.get)

    def _count(self, encoded: Iterable[array.array]) -> sparse.csr_matrix:
        blocks = [_count_block(*block, len(self)) for block in _blocks(encoded)]
        return sparse.vstack(blocks, format="csr")


def random_halves(counts: Any, seed: int) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Deals each document's tokens at random into two halves, where word order is unknown.

    Args:
        counts: Whole numbers, [documents, words].
        seed: Fixes the draw.

    Returns:
        Observed and held-out counts that add up to `counts`; an odd token is held out.

    Raises:
        InputError: If a count is negative or not a whole number.
    """
    whole = sparse.csr_matrix(counts, copy=True)
    whole.sum_duplicates()
    if not np.all(np.isfinite(whole.data) & (whole.data >= 0) & (whole.data == whole.data.round())):
        raise InputError("Word counts must be whole numbers from 0 up, not weights such as tf-idf.")
    whole = whole.astype(np.int32)
    observed, rng = whole.copy(), np.random.default_rng(seed)
    for start, stop in itertools.pairwise(whole.indptr):
        row = whole.data[start:stop]
        observed.data[start:stop] = rng.multivariate_hypergeometric(row, row.sum() // 2)
    observed.eliminate_zeros()
    return observed, whole - observed


class _ColumnCache(dict[str, bytes]):
    """Remembers the columns of each piece of text, so that a repeated one costs one look-up."""

    def __init__(self, split: Tokenizer, find: Callable[[str], int | None]) -> None:
        self._split, self._find = split, find

    def __missing__(self, piece: str) -> bytes:
        if not isinstance(piece, str):
            raise InputError(f"Tokens must be strings, not {piece!r}; pass counts as a CSR matrix.")
        found = (self._find(tokens.normalize(word)) for word in self._split(piece))
        columns = array.array("i", [column for column in found if column is not None]).tobytes()
        if len(self) >= _CACHE_ENTRIES:
            self.clear()
        if len(piece) <= _CACHE_KEY_LENGTH:
            self[piece] = columns
        return columns

    def columns(self, pieces: Iterable[str]) -> array.array:
        # Joining packed integers spares a Python object for each token.
        return array.array("i", b"".join(map(self.__getitem__, pieces)))


def _encode(
    documents: Iterable[Document],
    tokenizer: str | Tokenizer,
    find_in_text: Callable[[str], int | None],
    find_token: Callable[[str], int | None],
) -> Iterator[array.array]:
    """Yields the columns of each document's words."""
    if isinstance(documents, str | bytes | pd.DataFrame | Mapping) or sparse.issparse(documents):
        kind = type(documents).__name__
        raise InputError(f"Expected a list or column of texts or token lists, not one {kind}.")
    given = _ColumnCache(lambda token: (token,), find_token)
    if isinstance(tokenizer, str):
        # Equal to tokenizing the whole text, since no named tokenizer looks across white space.
        in_text = _ColumnCache(_NAMED_TOKENIZERS[tokenizer], find_in_text)
    shown = tqdm(documents, "Counting words", unit=" texts", leave=False, delay=1, disable=None)
    for row, document in enumerate(shown):
        if isinstance(document, str):
            if isinstance(tokenizer, str):
                yield in_text.columns(document.split())
            else:
                yield given.columns(tokenizer(tokens.normalize(document)))
        elif isinstance(document, Iterable) and not isinstance(document, bytes):
            yield given.columns(document)
        elif pd.isna(document):
            yield array.array("i")
        else:
            kind = type(document).__name__
            raise InputError(f"Document {row} is of type {kind}, not a text or a list of tokens.")


def _blocks(encoded: Iterable[array.array]) -> Iterator[tuple[array.array, list[int]]]:
    """Packs documents into runs of columns with their offsets, about a million tokens each."""
    columns, offsets = array.array("i"), [0]
    for document in encoded:
        columns += document
        offsets.append(len(columns))
        if len(columns) >= _BLOCK_TOKENS:
            yield columns, offsets
            columns, offsets = array.array("i"), [0]
    yield columns, offsets


def _count_block(columns: array.array, offsets: list[int], width: int) -> sparse.csr_matrix:
    entries = np.ones(len(columns), np.int32), np.array(columns, np.int32), offsets
    counts = sparse.csr_matrix(entries, shape=(len(offsets) - 1, width))
    counts.sum_duplicates()
    return counts


def _checked_tokenizer(tokenizer: str | Tokenizer | None) -> str | Tokenizer:
    if tokenizer is None:
        return "words"
    if callable(tokenizer) or (isinstance(tokenizer, str) and tokenizer in _NAMED_TOKENIZERS):
        return tokenizer
    raise InputError(f"tokenizer is {tokenizer!r}; give 'words', 'whitespace' or a function.")


def _check_pruning(
    max_words: int | None, min_documents: int | None, max_share: float | None
) -> None:
    for name, value in {"max_words": max_words, "min_documents": min_documents}.items():
        if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
            raise InputError(f"{name} is {value!r}; it must be a whole number from 1 up.")
    if max_share is not None and not 0 < max_share <= 1:
        raise InputError(f"max_share is {max_share!r}; it must be above 0 and at most 1.")


def _prune(
    words: list[str],
    frequency: np.ndarray,
    size: int,
    max_words: int | None,
    min_documents: int | None,
    max_share: float | None,
) -> tuple[list[int], str]:
    """Returns the positions of the words to keep, in alphabetical order, and a summary."""
    if not words:
        raise InputError(
            f"The {size:,} documents hold no words but stop words and numbers. "
            "Check --text_column, --stop_words and --tokenizer."
        )
    if min_documents is None:
        min_documents = min(1 if size < 50 else 2 if size < 1000 else 5, int(frequency.max()))
    rare = frequency < min_documents
    if max_share is None:
        too_many = 2 * np.sum(frequency / size > _DEFAULT_MAX_SHARE) >= np.sum(~rare)
        max_share = 1.0 if size < 50 or too_many else _DEFAULT_MAX_SHARE
    common = ~rare & (frequency / size > max_share)
    usable = sorted(np.flatnonzero(~rare & ~common).tolist(), key=words.__getitem__)
    ranked = np.argsort(-frequency[usable], kind="stable")[: max_words or _DEFAULT_MAX_WORDS]
    kept = [usable[rank] for rank in np.sort(ranked)]
    reasons = {
        f"in fewer than {min_documents} documents (--min_documents)": rare.sum(),
        f"in over {max_share:.0%} of the documents (--max_share)": common.sum(),
        "beyond the most widespread (--max_words)": len(usable) - len(kept),
    }
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
    if not kept:
        raise InputError(f"No word is left: there are {dropped}.")
    summary = f"Kept {len(kept):,} of {len(words):,} distinct words"
    return kept, f"{summary}; left out {dropped}." if dropped else f"{summary}."
