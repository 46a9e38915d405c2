"""Chooses a corpus's words, and turns documents into counts of them."""

import array
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from tqdm import tqdm

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.preprocessing import markup, pruning, tokens
from rll_jax.preprocessing.phrases import Phrases

Document = str | Iterable[str] | None
Tokenizer = Callable[[str], Iterable[str]]

_NAMED_TOKENIZERS = ("words", "whitespace")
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
        version: The rules by which texts are read. Those of 1, which the models of that format
            version keep, know no markup, phrases or case folding beyond `str.lower`.
    """

    def __init__(
        self,
        words: Iterable[str],
        *,
        tokenizer: str | Tokenizer | None = None,
        version: int = 2,
    ) -> None:
        if isinstance(words, str | set | frozenset):
            raise InputError(f"The vocabulary must be a list, not a {type(words).__name__}.")
        if isinstance(words, Mapping):  # scikit-learn's form, from word to column
            words = sorted(words, key=words.__getitem__)
        self.words = [str(word) for word in words]
        if not self.words:
            raise InputError("The vocabulary is empty.")
        self.tokenizer = _checked_tokenizer(tokenizer)
        self.version = version
        self._columns: dict[str, int] = {}
        self._folded_columns: dict[str, int] = {}
        for column, word in enumerate(self.words):
            self._columns.setdefault(tokens.normalize(word), column)
            self._folded_columns.setdefault(self._fold(word), column)
        fold = tokens.fold if self.tokenizer == "words" else tokens.normalize
        self._phrases = Phrases(self.words if version > 1 else (), fold)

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
    ) -> tuple[Self, sparse.csr_matrix]:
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
        tokenizer, stopped = _checked_tokenizer(tokenizer), tokens.stop_list(stop_words)
        seen: dict[str, int] = {}

        def admit(word: str) -> int | None:
            if not word.strip() or tokens.fold(word) in stopped:
                return None
            return seen.setdefault(word, len(seen))

        given: set[str] = set()

        def admit_token(word: str) -> int | None:
            given.add(word)
            return admit(word)

        encoded = _encode(documents, tokenizer, admit, admit_token, Phrases((), str), version=2)
        blocks = [_count_block(*block, len(seen)) for block in _blocks(encoded)]
        words = list(seen)
        for block in blocks:
            block.resize(block.shape[0], len(words))
        if tokenizer == "words":
            words = _merge_letter_cases(words, given, blocks)
        frequency = sum((block.getnnz(axis=0) for block in blocks), np.zeros(len(words), int))
        size = sum(block.shape[0] for block in blocks)
        kept = pruning.prune(words, frequency, size, max_words, min_documents, max_share)
        for position, block in enumerate(blocks):
            blocks[position] = block[:, kept].sorted_indices()
        if tokenizer == "words" and sum(map(tokens.is_unsegmented, words)) > 0.1 * len(words):
            notes.doubt(
                "Much of the text has no spaces between its words, so whole clauses were counted. "
                'Split it beforehand and pass `tokenizer="whitespace"`, or give your own tokenizer.'
            )
        vocabulary = cls([words[column] for column in kept], tokenizer=tokenizer)
        return vocabulary, sparse.vstack(blocks, format="csr")

    def find(self, word: str) -> int | None:
        """Returns the column of a word, as it is spelled or else in any letter case."""
        return self._columns.get(tokens.normalize(word), self._folded_columns.get(self._fold(word)))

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
        return {"words": list(self.words), "tokenizer": tokenizer, "version": self.version}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], tokenizer: str | Tokenizer | None = None) -> Self:
        """Rebuilds a vocabulary from the result of `to_json`.

        Raises:
            InputError: If it was made with the user's own tokenizer and none is given.
        """
        if tokenizer is None and saved["tokenizer"] == "own":
            raise InputError(
                "This vocabulary was made with your own tokenizer, and code is not saved. "
                "Pass it again: rll_jax.load(folder, tokenizer=...)."
            )
        return cls(
            saved["words"], tokenizer=tokenizer or saved["tokenizer"], version=saved["version"]
        )

    def _encode(self, documents: Iterable[Document]) -> Iterator[array.array]:
        # The default tokenizer lowers its text, so "london" has to find a given "London".
        find_in_text = self.find if self.tokenizer == "words" else self._columns.get
        return _encode(
            documents, self.tokenizer, find_in_text, self._columns.get, self._phrases, self.version
        )

    def _fold(self, word: str) -> str:
        return tokens.fold(word) if self.version > 1 else tokens.normalize(word.lower())

    def _count(self, encoded: Iterable[array.array]) -> sparse.csr_matrix:
        blocks = [_count_block(*block, len(self)) for block in _blocks(encoded)]
        return sparse.vstack(blocks, format="csr")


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
    phrases: Phrases,
    version: int,
) -> Iterator[array.array]:
    """Yields the columns of each document's words."""
    if isinstance(documents, str | bytes | pd.DataFrame | Mapping) or sparse.issparse(documents):
        kind = type(documents).__name__
        raise InputError(f"Expected a list or column of texts or token lists, not one {kind}.")
    given = _ColumnCache(lambda token: (token,), find_token)
    tokenize = tokens.tokenize if version > 1 else tokens.tokenize_version_1
    # Equal to tokenizing the whole text, since no named tokenizer looks across white space.
    in_text = _ColumnCache(tokenize if tokenizer == "words" else str.split, find_in_text)
    shown = tqdm(documents, "Counting words", unit=" texts", leave=False, delay=1, disable=None)
    for row, document in enumerate(shown):
        if isinstance(document, str) and callable(tokenizer):
            yield given.columns(tokenizer(tokens.normalize(document)))
        elif isinstance(document, str):
            removes_markup = tokenizer == "words" and version > 1
            pieces = (markup.remove(document) if removes_markup else document).split()
            if phrases:
                found = (
                    [x] if isinstance(x, int) else in_text.columns([x])
                    for x in phrases.mark(pieces)
                )
                yield array.array("i", itertools.chain.from_iterable(found))
            else:
                yield in_text.columns(pieces)
        elif isinstance(document, Iterable) and not isinstance(document, bytes):
            yield given.columns(document)
        elif pd.isna(document):
            yield array.array("i")
        else:
            kind = type(document).__name__
            raise InputError(f"Document {row} is of type {kind}, not a text or a list of tokens.")


def _merge_letter_cases(
    words: list[str], given: set[str], blocks: list[sparse.csr_matrix]
) -> list[str]:
    """Adds up, in place, the columns of spellings that fold alike, under the commonest one.

    The `given` tokens of token lists stay as they are.
    """
    keys = [f" {word}" if word in given else tokens.fold(word) for word in words]
    codes, distinct = pd.factorize(np.array(keys, object))
    if len(distinct) == len(words):
        return words
    totals = sum(np.asarray(block.sum(axis=0)).ravel() for block in blocks)
    spellings = {codes[column]: words[column] for column in np.argsort(totals, kind="stable")}
    merging = sparse.csr_matrix((np.ones(len(words), np.int32), (np.arange(len(words)), codes)))
    for position, block in enumerate(blocks):
        blocks[position] = block @ merging
    return [spellings[code] for code in range(len(distinct))]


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
    raise InputError(f"`tokenizer` is {tokenizer!r}; give 'words', 'whitespace' or a function.")
