"""The way from a document to its words, which a vocabulary is fitted and saved with."""

import array
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import pandas as pd
from scipy import sparse
from tqdm import tqdm

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.preprocessing import language as languages
from rll_jax.preprocessing import markup, tokens
from rll_jax.preprocessing.phrases import Phrases

Document = str | Iterable[str] | None
Tokenizer = Callable[[str], Iterable[str]]
Finder = Callable[[str], int | None]

_NAMED_TOKENIZERS = ("words", "whitespace")
_CACHE_ENTRIES = 1 << 19
_CACHE_KEY_LENGTH = 40
_SAMPLED = 500
_SAMPLED_CHARACTERS = 2000


@dataclasses.dataclass(frozen=True)
class WordReader:
    """How texts are cut up. A list of tokens is taken as it is.

    Attributes:
        tokenizer: "words" (`tokens.tokenize`), "whitespace" for text that is already split, or a
            function from a text to its tokens.
        version: The rules. Those of 1, which the models of that format version keep, know no
            markup, phrases, terms or case folding beyond `str.lower`.
        languages: Their codes, the main one first, if they were given or needed.
        segmented: The language whose words are found by a dictionary, if any.
        lemmas: Whether words take their dictionary forms.
    """

    tokenizer: str | Tokenizer = "words"
    version: int = 2
    languages: Sequence[str] = ()
    segmented: str | None = None
    lemmas: bool = False

    def __post_init__(self) -> None:
        is_named = isinstance(self.tokenizer, str) and self.tokenizer in _NAMED_TOKENIZERS
        if not (is_named or callable(self.tokenizer)):
            raise InputError(
                f"`tokenizer` is {self.tokenizer!r}; give 'words', 'whitespace' or a function."
            )

    @classmethod
    def suiting(
        cls,
        documents: Iterable[Document],
        *,
        tokenizer: str | Tokenizer | None,
        language: str,
        lemmas: bool,
        needs_language: bool,
    ) -> tuple[Self, Iterable[Document]]:
        """Looks at some documents, and returns them too, since they may come from a generator."""
        _check_collection(documents)
        if isinstance(documents, Sequence):
            sample = documents[:: 1 + len(documents) // _SAMPLED]
        else:
            sample = [*map(_rereadable, itertools.islice(rest := iter(documents), _SAMPLED))]
            documents = itertools.chain(sample, rest)
        reader = cls("words" if tokenizer is None else tokenizer)
        texts = [markup.remove(x)[:_SAMPLED_CHARACTERS] for x in sample if isinstance(x, str)]
        is_unsegmented = reader.tokenizer == "words" and languages.is_unsegmented(texts)
        if lemmas and (reader.tokenizer != "words" or not texts):
            raise InputError("`lemmas` needs texts, and the default `tokenizer`.")
        codes: Sequence[str] = () if language == "auto" else language.split(",")
        if not codes and (needs_language or lemmas or is_unsegmented):
            lists = (" ".join(map(str, x[:100])) for x in sample if isinstance(x, list | tuple))
            codes = languages.detect([*texts, *lists])
            named = " and ".join(map(repr, codes))
            notes.add(f"The texts' language is {named}; `language` names another.")
        splits = is_unsegmented or (language != "auto" and reader.tokenizer == "words")
        segmented = next((x for x in codes if x in languages.SEGMENTED and splits), None)
        if is_unsegmented and not segmented:
            notes.doubt(
                "Some texts have no spaces between their words, so whole clauses were counted. "
                "Add zh or ja to `language`, or split them beforehand and pass "
                '`tokenizer="whitespace"`.'
            )
        return cls(reader.tokenizer, reader.version, codes, segmented, lemmas), documents

    def pieces(self, text: str) -> list[str]:
        """Cuts a text at white space, where no named tokenizer looks across."""
        if self.tokenizer == "words" and self.version > 1:
            text = markup.remove(text)
            if self.segmented:
                text = languages.segmenter(self.segmented)(text)
            if text.isupper() and len(text.split()) > 3:  # Then WHO is no acronym.
                return list(map(tokens.lower, text.split()))
        return text.split()

    def words(self, piece: str) -> Iterable[str]:
        """The words of a piece, or the phrase that it is."""
        if self.tokenizer != "words" or piece.split()[1:]:
            return (piece,)
        found = tokens.tokenize(piece) if self.version > 1 else tokens.tokenize_version_1(piece)
        return map(self.lemma, found)

    def lemma(self, word: str) -> str:
        """A word as it is counted."""
        return languages.lemmatiser(self.languages[0])(word) if self.lemmas and word else word

    def encode(
        self, documents: Iterable[Document], in_text: Finder, as_token: Finder, phrases: Phrases
    ) -> Iterator[array.array]:
        """Yields the columns of each document's words, as two functions find them."""
        _check_collection(documents)
        given, read = _ColumnCache(lambda x: (x,), as_token), _ColumnCache(self.words, in_text)
        shown = tqdm(documents, "Counting words", unit=" texts", leave=False, delay=1, disable=None)
        for row, document in enumerate(shown):
            if isinstance(document, str) and callable(self.tokenizer):
                yield given.columns(self.tokenizer(tokens.normalize(document)))
            elif isinstance(document, str):
                yield read.columns(phrases.mark(self.pieces(document)))
            elif isinstance(document, Iterable) and not isinstance(document, bytes):
                yield given.columns(document)
            elif pd.isna(document):
                yield array.array("i")
            else:
                kind = type(document).__name__
                raise InputError(
                    f"Document {row} is of type {kind}, not a text or a list of tokens."
                )


class _ColumnCache(dict[str, bytes]):
    """Remembers the columns of each piece of text, so that a repeated one costs one look-up."""

    def __init__(self, split: Tokenizer, find: Finder) -> None:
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


def _check_collection(documents: Any) -> None:
    if isinstance(documents, str | bytes | pd.DataFrame | Mapping) or sparse.issparse(documents):
        kind = type(documents).__name__
        raise InputError(f"Expected a list or column of texts or token lists, not one {kind}.")


def _rereadable(document: Any) -> Any:
    return list(document) if isinstance(document, Iterator) else document
