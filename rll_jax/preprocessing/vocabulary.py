"""Chooses a corpus's words, and turns documents into counts of them."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from rll_jax import iterators, notes
from rll_jax.errors import InputError, quoted
from rll_jax.preprocessing import phrases as phrase_lists
from rll_jax.preprocessing import pruning, stop_lists, token_blocks, tokens
from rll_jax.preprocessing.phrases import Phrases
from rll_jax.preprocessing.token_blocks import Block, ColumnCache
from rll_jax.preprocessing.word_reader import Document, Tokenizer, WordReader

_WORDS_PER_PHRASE = 10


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
        reader: How texts are cut up.
        is_chosen: Whether `fit` chose the words, so that later documents may add to them.
        too_common: The words that `fit` left out as too common, which are never added later.
    """

    _cache: ColumnCache | None = None

    def __init__(
        self,
        words: Iterable[str],
        reader: WordReader | None = None,
        *,
        is_chosen: bool = False,
        too_common: Iterable[str] = (),
    ) -> None:
        if isinstance(words, str | set | frozenset):
            raise InputError(f"The vocabulary must be a list, not a {type(words).__name__}.")
        if isinstance(words, Mapping):  # scikit-learn's form, from word to column
            words = sorted(words, key=words.__getitem__)
        self.words = [str(word) for word in words]
        if not self.words:
            raise InputError("The vocabulary is empty.")
        self.reader, self.is_chosen = reader or WordReader(), is_chosen
        self.too_common = sorted(too_common)
        self._columns: dict[str, int] = {}
        self._folded_columns: dict[str, int] = {}
        for column, word in enumerate(self.words):
            self._columns.setdefault(tokens.normalize(word), column)
            if word not in tokens.ACRONYMS or self.reader.version == 1:
                self._folded_columns.setdefault(self._fold(word), column)
        fold = tokens.fold if self.reader.tokenizer == "words" else tokens.normalize
        self._phrases = Phrases(self.words if self.reader.version > 1 else (), fold)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": None}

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
        stop_words: str | Iterable[str] | None = "auto",
        extra_stop_words: Iterable[str] = (),
        keep_words: Iterable[str] = (),
        seed_words: Iterable[str] = (),
        tokenizer: str | Tokenizer | None = None,
        language: str = "auto",
        lemmas: bool = False,
        phrases: bool = False,
        negations: bool = False,
        reader: WordReader | None = None,
    ) -> tuple[Self, sparse.csr_matrix]:
        """Chooses the words and counts them, in one pass over the documents.

        Args:
            documents: Texts or token lists; a generator will do.
            max_words: Keeps this many, those in most documents. None: 10,000.
            min_documents: Drops words in fewer documents. None: 5, or 2 for a corpus of under
                1,000 documents, or 1 for under 50.
            max_share: Drops words in a larger share of the documents. None: 0.7, or 1 for a
                corpus of under 50 documents or one that would lose half of its words.
            stop_words: "auto" for the language's, "english", the words to drop in any letter
                case, or None.
            extra_stop_words: More to drop.
            keep_words: Those of the language's stop words not to drop.
            seed_words: More of those, which are also kept however few documents hold them.
            tokenizer: "words" (the default), "whitespace" or a function.
            language: "auto", or ISO 639-1 codes with commas between.
            lemmas: Whether to count dictionary forms.
            phrases: Whether to find phrases, which takes two more passes.
            negations: Whether to join each to its word.
            reader: An earlier vocabulary's, in place of the four options that it holds.

        Returns:
            The vocabulary, in alphabetical order, and the counts, [documents, words].

        Raises:
            InputError: If a setting or document is unusable, or no word is left.
        """
        if reader is None:
            reader, documents = WordReader.suiting(
                documents,
                tokenizer=tokenizer,
                language=language,
                lemmas=lemmas,
                negates=negations,
                needs_language=isinstance(stop_words, str) and stop_words == "auto",
            )
        language_stops, user_stops = _stop_lists(reader, stop_words, extra_stop_words)
        seeds = _folded_forms(reader, seed_words)
        language_stops -= seeds | _folded_forms(reader, keep_words)
        if not phrases and (runs := sorted(word for word in user_stops if " " in word)):
            notes.warn(f"Stop words such as {runs[0]!r} have no effect without `phrases`.")
        candidate_phrases: list[str] = []
        if phrases:
            documents = list(documents)
            stopped = language_stops | user_stops
            candidate_phrases = _find_phrases(reader, documents, stopped, max_words)
        seen: dict[str, int] = {}

        def admit(word: str) -> int | None:
            folded = tokens.fold(word)
            is_usual_stop = folded in language_stops and word not in tokens.ACRONYMS
            is_stopped = is_usual_stop or folded in user_stops
            return None if is_stopped or not word.strip() else seen.setdefault(word, len(seen))

        given = set(tokens.ACRONYMS)

        def admit_token(word: str) -> int | None:
            given.add(word)
            return admit(word)

        marks = Phrases(candidate_phrases, tokens.fold)
        encoded = reader.encode(documents, admit, admit_token, marks, reader.cache(admit))
        blocks = list(iterators.mapped(Block.counts, encoded))
        words = list(seen)
        for block in blocks:
            block.resize(block.shape[0], len(words))
        if reader.tokenizer == "words":
            words = _merge_letter_cases(words, given, blocks)
        frequency = sum((block.getnnz(axis=0) for block in blocks), np.zeros(len(words), int))
        size = sum(block.shape[0] for block in blocks)
        is_seed = np.array([bool(seeds) and tokens.fold(word) in seeds for word in words], bool)
        kept = pruning.prune(words, frequency, size, max_words, min_documents, max_share, is_seed)
        common = (words[x] for x in np.flatnonzero(frequency > frequency[kept].max()))
        vocabulary = cls([words[x] for x in kept], reader, is_chosen=True, too_common=common)
        if phrases:  # Counted again, so that the words of a pruned phrase count singly.
            kept_phrases = [x for x in candidate_phrases if vocabulary.find(x) is not None]
            examples = f", such as {quoted(kept_phrases, 3)}" if kept_phrases else ""
            notes.add(f"Found {len(kept_phrases):,} phrases{examples}.")
            return vocabulary, vocabulary.count(documents)
        for position, block in enumerate(blocks):
            blocks[position] = _sorted(block[:, kept])
        return vocabulary, sparse.vstack(blocks, format="csr")

    def find(self, word: str) -> int | None:
        """Returns the column of a word as it is spelled, or else in any letter case or form."""
        forms = word, tokens.lower(word), self.reader.lemma(tokens.lower(word)), word.upper()
        return next((x for x in map(self._find, forms) if x is not None), None)

    def count(self, documents: Iterable[Document]) -> sparse.csr_matrix:
        """Returns how often each word occurs in each document, [documents, words]."""
        return self._count(self._encode(documents))

    def count_others(
        self, documents: Iterable[Document], stop_words: Any, extra_stop_words: Iterable[str]
    ) -> tuple[list[str], sparse.csr_matrix]:
        """Returns the words that it lacks, but for stop words and `too_common` ones, and counts."""
        stopped = set[str]().union(*_stop_lists(self.reader, stop_words, extra_stop_words))
        stopped |= set(map(tokens.fold, self.too_common))
        seen: dict[str, int] = {}

        def admit(word: str) -> int | None:
            is_passed = self._find(word) is not None or tokens.fold(word) in stopped
            return None if is_passed else seen.setdefault(word, len(seen))

        cache = self.reader.cache(admit)
        blocks = [*self.reader.encode(documents, admit, admit, self._phrases, cache)]
        counts = [block.counts(len(seen))[:, : len(seen)] for block in blocks]
        return list(seen), sparse.vstack(counts, format="csr")

    def encode(self, documents: Iterable[Document]) -> list[np.ndarray]:
        """Returns each document's known words as column numbers, in reading order."""
        return [columns for block in self._encode(documents) for columns in block.in_order()]

    def halves(self, documents: Iterable[Document]) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
        """Returns counts of each document's first and second half; an odd word goes second."""
        halves = (
            half.tobytes()
            for block in self._encode(documents)
            for columns in block.in_order()
            for half in (columns[: len(columns) // 2], columns[len(columns) // 2 :])
        )
        counts = self._count(map(Block.of, token_blocks.batched(halves)))
        return counts[0::2], counts[1::2]

    def to_json(self) -> dict[str, Any]:
        """Returns plain data for `from_json`. A user's tokenizer is recorded but not stored."""
        saved = {"words": list(self.words), "is_chosen": self.is_chosen, **vars(self.reader)}
        saved["too_common"] = self.too_common
        return saved | ({"tokenizer": "own"} if callable(self.reader.tokenizer) else {})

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
        names = (field.name for field in dataclasses.fields(WordReader))
        fields = {name: saved[name] for name in names if name in saved}
        fields["tokenizer"] = tokenizer or saved["tokenizer"]
        history = {name: saved[name] for name in ("is_chosen", "too_common") if name in saved}
        return cls(saved["words"], WordReader(**fields), **history)

    def _find(self, word: str) -> int | None:
        if self.is_chosen and word in tokens.ACRONYMS:
            return self._columns.get(word)
        return self._columns.get(tokens.normalize(word), self._folded_columns.get(self._fold(word)))

    def _encode(self, documents: Iterable[Document]) -> Iterator[Block]:
        # The default tokenizer lowers its text, so "london" has to find a given "London".
        in_text = self._find if self.reader.tokenizer == "words" else self._columns.get
        if self._cache is None:  # It is kept, for a corpus that comes in parts.
            self._cache = self.reader.cache(in_text)
        return self.reader.encode(documents, in_text, self._columns.get, self._phrases, self._cache)

    def _fold(self, word: str) -> str:
        return tokens.fold(word) if self.reader.version > 1 else tokens.normalize(word.lower())

    def _count(self, encoded: Iterable[Block]) -> sparse.csr_matrix:
        blocks = iterators.mapped(lambda block: _sorted(block.counts(len(self))), encoded)
        return sparse.vstack(list(blocks), format="csr")


def _stop_lists(
    reader: WordReader, stop_words: str | Iterable[str] | None, extra: Iterable[str]
) -> tuple[set[str], set[str]]:
    """The folded words to leave out: those of the languages, and the user's own."""
    language_stops: set[str] = set()
    if not isinstance(stop_words, str):
        extra = [*extra, *(() if stop_words is None else stop_words)]
    elif stop_words not in ("auto", "english"):
        raise InputError(
            f"`stop_words` is {stop_words!r}; give 'auto', 'english', None or a list of words. "
            "`language` names another language."
        )
    else:
        for code in reader.languages if stop_words == "auto" else ["en"]:
            language_stops |= stop_lists.stop_words(code)
            if not stop_lists.stop_words(code):
                notes.warn(f"There is no stop list for {code!r}. Give your own `stop_words`.")
    user_stops = {tokens.fold(word.strip()) for word in extra}
    for words in (language_stops, user_stops):
        words |= {tokens.fold(reader.lemma(word)) for word in words}
    return language_stops, user_stops


def _folded_forms(reader: WordReader, words: Iterable[str]) -> set[str]:
    return {tokens.fold(form) for word in words for form in (word, reader.lemma(word))}


def _find_phrases(
    reader: WordReader, documents: list[Document], stopped: set[str], max_words: int | None
) -> list[str]:
    texts = [x for x in documents if isinstance(x, str)]
    if reader.tokenizer != "words" or not texts:
        raise InputError("`phrases` needs texts, and the default `tokenizer`.")
    shuffled = (texts[k] for k in np.random.default_rng(0).permutation(len(texts)))
    most = -(-(max_words or pruning.DEFAULT_MAX_WORDS) // _WORDS_PER_PHRASE)
    passages = (passage for text in shuffled for passage in reader.passages(text))
    return phrase_lists.find(passages, stopped, most)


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


def _sorted(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    """Two changes of layout put each row in order, several times as fast as a sort does."""
    return counts.tocsc().tocsr()
