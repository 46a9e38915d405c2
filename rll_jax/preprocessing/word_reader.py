"""The way from a document to its words, which a vocabulary is fitted and saved with."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import pandas as pd
from scipy import sparse
from tqdm import tqdm

from rll_jax import iterators, notes
from rll_jax.errors import InputError
from rll_jax.io import hyphens
from rll_jax.preprocessing import language as languages
from rll_jax.preprocessing import markup, negations, token_blocks, tokens
from rll_jax.preprocessing.phrases import Phrases, passages
from rll_jax.preprocessing.token_blocks import Block, ColumnCache, Pieces

Document = str | Iterable[str] | None
Tokenizer = Callable[[str], Iterable[str]]
Finder = Callable[[str], int | None]

VERSION = 3

_PIECE = re.compile(r"\S+")
_NAMED_TOKENIZERS = ("words", "whitespace")
_CACHED_WORDS = 1 << 17
_SAMPLED = 500
_SAMPLED_CHARACTERS = 2000


@dataclasses.dataclass(frozen=True)
class WordReader:
    """How texts are cut up. A list of tokens is taken as it is.

    Attributes:
        tokenizer: "words" (`tokens.tokenize`), "whitespace" for text that is already split, or a
            function from a text to its tokens.
        version: The rules. Those of 1, which the models of that format version keep, know no
            markup, phrases, terms or case folding beyond `str.lower`. Those of 2 let a phrase run
            on over a paragraph's end, mend no hyphens, and know only simplified Chinese.
        languages: Their codes, the main one first, if they were given or needed.
        segmented: The language whose words are found by a dictionary, if any.
        lemmas: Whether words take their dictionary forms.
        negates: Whether a negation is joined to its word.
    """

    tokenizer: str | Tokenizer = "words"
    version: int = VERSION
    languages: Sequence[str] = ()
    segmented: str | None = None
    lemmas: bool = False
    negates: bool = False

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
        negates: bool = False,
    ) -> tuple[Self, Iterable[Document]]:
        """Looks at some documents, and returns them too, since they may come from a generator."""
        _check_collection(documents)
        if isinstance(documents, Sequence):
            sample = documents[:: 1 + len(documents) // _SAMPLED]
        else:
            rest = iter(documents)
            sample = [*map(_rereadable, itertools.islice(rest, _SAMPLED))]
            documents = itertools.chain(sample, rest)
        reader = cls("words" if tokenizer is None else tokenizer)
        texts = [markup.remove(x)[:_SAMPLED_CHARACTERS] for x in sample if isinstance(x, str)]
        is_unsegmented = reader.tokenizer == "words" and languages.is_unsegmented(texts)
        for option, is_wanted in {"lemmas": lemmas, "negations": negates}.items():
            if is_wanted and (reader.tokenizer != "words" or not texts):
                raise InputError(f"`{option}` needs texts, and the default `tokenizer`.")
        codes: Sequence[str] = () if language == "auto" else languages.parse(language)
        if not codes and (needs_language or lemmas or negates or is_unsegmented):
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
        if reader.tokenizer == "words":
            _consider_negations(texts, codes, negates)
        return cls(reader.tokenizer, reader.version, codes, segmented, lemmas, negates), documents

    def plain(self, text: str) -> str:
        """A text without markup, and with the words whole that the ends of lines divided."""
        if self.tokenizer != "words" or self.version == 1:
            return text
        if self.version == 2:
            return markup.remove(text)
        return hyphens.mend(markup.remove(text, keeps_layout=True))

    def prose(self, text: str) -> str:
        """A `plain` text with spaces between its words, ready to be cut at those."""
        text = self.plain(text)
        if self.tokenizer == "words" and self.version > 1:
            if self.segmented:
                text = languages.segmenter(self.segmented, self.version > 2)(text)
            if text.isupper() and len(text.split()) > 3:  # Then WHO is no acronym.
                text = _PIECE.sub(lambda piece: tokens.lower(piece[0]), text)
        return negations.joined(text, self.languages) if self.negates else text

    def passages(self, text: str) -> list[list[str]]:
        """The pieces of each stretch of the `prose` that a phrase cannot leave."""
        prose = self.prose(text)
        return [passage.split() for passage in (passages(prose) if self.version > 2 else [prose])]

    def words(self, piece: str) -> Iterable[str]:
        """The words of a piece, or the phrase that it is."""
        if self.tokenizer != "words" or len(piece.split()) > 1:
            return (piece,)
        words = tokens.tokenize(piece) if self.version > 1 else tokens.tokenize_version_1(piece)
        return map(self.lemma, words) if self.lemmas else words

    def lemma(self, word: str) -> str:
        """A word as it is counted."""
        mark, rest = negations.parts(word) if self.negates else ("", word)
        return (
            mark + languages.lemmatiser(self.languages[0])(rest) if self.lemmas and rest else word
        )

    def cache(self, in_text: Finder) -> ColumnCache:
        """The columns of each piece in UTF-8, as a function finds its words."""
        find = functools.lru_cache(_CACHED_WORDS)(lambda word: in_text(tokens.normalize(word)))

        def in_piece(piece: bytes) -> list[int | None]:
            if len(piece) > 1 and piece.isalpha() and piece.islower() and not self.lemmas:
                return [in_text(piece.decode())]  # Half of all pieces are such plain words.
            runs = piece.decode(errors="surrogatepass").split()
            return [find(word) for run in runs for word in self.words(run)]

        return ColumnCache(in_piece, bytes)

    def encode(
        self,
        documents: Iterable[Document],
        in_text: Finder,
        as_token: Finder,
        phrases: Phrases,
        cache: ColumnCache,
    ) -> Iterator[Block]:
        """Yields the columns of the documents' words, given two finders and the first's `cache`."""
        _check_collection(documents)
        given = ColumnCache(lambda token: [as_token(tokens.normalize(token))])
        marked = ColumnCache(lambda piece: map(in_text, map(tokens.normalize, self.words(piece))))

        def prepare(row: int, document: Document) -> str | bytes:
            """The prose of a plain text, and the packed columns of anything else."""
            if isinstance(document, str) and callable(self.tokenizer):
                return given.columns(self.tokenizer(tokens.normalize(document)))
            if isinstance(document, str) and phrases:
                return b"".join(marked.columns(phrases.mark(x)) for x in self.passages(document))
            if isinstance(document, str):
                return self.prose(document)
            if isinstance(document, Iterable) and not isinstance(document, bytes):
                return given.columns(document)
            if pd.isna(document):
                return b""
            kind = type(document).__name__
            raise InputError(f"Document {row} is of type {kind}, not a text or a list of tokens.")

        def cut(block: list[Any]) -> tuple[list[Any], Pieces | None]:
            if not all(isinstance(x, str) or not x for x in block):
                return block, None
            pieces = Pieces.of([x or "" for x in block])
            if self.tokenizer == "words" and self.version > 1:
                pieces = pieces.replaced(tokens.simplified(pieces.distinct))
            return block, pieces

        shown = tqdm(documents, "Counting words", unit=" texts", leave=False, delay=1, disable=None)
        prepared = token_blocks.batched(itertools.starmap(prepare, enumerate(shown)))
        for block, pieces in iterators.mapped(cut, prepared):
            if pieces:
                yield Block.of([*map(cache.__getitem__, pieces.distinct.to_pylist())], pieces)
            else:
                packed = [marked.columns(x.split()) if isinstance(x, str) else x for x in block]
                yield Block.of(packed)


def _consider_negations(texts: Sequence[str], codes: Sequence[str], is_wanted: bool) -> None:
    if is_wanted and {*codes}.isdisjoint(negations.LANGUAGES):
        raise InputError(
            f"`negations` knows the languages {', '.join(negations.LANGUAGES)}, and the texts are "
            f"in {', '.join(codes)}. Check `language`, or leave it out."
        )
    if not is_wanted and negations.are_common(texts, codes):
        notes.add(
            notes.Tip(
                'Negations are common in these texts, and "does not work" now counts as "work". '
                "`negations=True` keeps each with its word, so that complaints part from praise."
            )
        )


def _check_collection(documents: Any) -> None:
    if isinstance(documents, str | bytes | pd.DataFrame | Mapping) or sparse.issparse(documents):
        kind = type(documents).__name__
        raise InputError(f"Expected a list or column of texts or token lists, not one {kind}.")


def _rereadable(document: Any) -> Any:
    return list(document) if isinstance(document, Iterator) else document
