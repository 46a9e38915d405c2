"""What a topic model reads: texts or counts, with their dates, cut and counted only once."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from rll_jax import notes
from rll_jax.errors import InputError, quoted
from rll_jax.io import cells
from rll_jax.io.corpora import Corpus
from rll_jax.io.dates import Dates
from rll_jax.preprocessing import counts as count_matrices
from rll_jax.preprocessing import markup, paragraphs
from rll_jax.preprocessing.vocabulary import Vocabulary
from rll_jax.preprocessing.word_reader import WordReader

_BY_DOCUMENT = ("texts", "counts", "ids", "groups", "sources", "embeddings")


@dataclasses.dataclass(frozen=True)
class Documents:
    """D documents. Each method gives them one step further on.

    Attributes:
        texts: Texts or token lists, or None if there are only counts.
        counts: [D, words], as given or once the texts are counted.
        words: The words of given counts, if they are known.
        vocabulary: The words of `counts`, once those are a model's.
        dates: If the model needs them.
        ids: How the reader of a report finds each document.
        groups: Each one's value in some column, such as its country.
        sources: For paragraphs, [D] the number of the text that each came from.
        embeddings: [D, E] a pretrained encoder's vectors, or the user's own.
    """

    texts: Any = None
    counts: Any = None
    words: Sequence[str] | None = None
    vocabulary: Vocabulary | None = None
    dates: Dates | None = None
    ids: Sequence[Any] | None = None
    groups: Sequence[Any] | None = None
    sources: np.ndarray | None = None
    embeddings: np.ndarray | None = None

    @classmethod
    def of(cls, X: Any) -> Self:
        """Tells texts from counts, in a list, array, column, data frame or `Corpus`."""
        if isinstance(X, Corpus):
            return cls(X.texts, X.counts, X.vocabulary, ids=X.ids, groups=X.groups)
        if (frame := cells.as_frame(X)) is not None:
            if all(kind.kind in "biuf" for kind in frame.dtypes):
                is_named = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
                words = list(map(str, frame.columns)) if is_named else None
                return cls(counts=frame.to_numpy(float), words=words, ids=cells.row_names(frame))
            if frame.shape[1] > 1:
                raise InputError(
                    "X is a table of several columns. Pass the one that holds the texts."
                )
            X = cells.only_column(X)
        if isinstance(X, pd.Series):
            return cls(X.tolist(), ids=cells.row_names(X))
        if sparse.issparse(X):
            return cls(counts=X)
        if hasattr(X, "to_pylist"):
            return cls(X.to_pylist())
        if hasattr(X, "__array__") or _starts_with_numbers(X):
            X = np.asarray(X)
            if X.ndim == 2 and X.dtype.kind in "biuf":
                return cls(counts=X)
            X = (X[:, 0] if X.shape[1:] == (1,) else X).tolist()
        return cls(X)

    def __len__(self) -> int:
        return len(self.texts) if self.counts is None else self.counts.shape[0]

    def listed(self) -> Self:
        """With texts that can be read more than once."""
        if self.texts is None or isinstance(self.texts, str):
            return self
        texts = [list(text) if isinstance(text, Iterator) else text for text in self.texts]
        return dataclasses.replace(self, texts=texts).checked()

    def with_embeddings(self, vectors: Any) -> Self:
        """Adds the user's [D, E] vectors."""
        try:
            vectors = check_array(vectors, dtype=np.float32, ensure_min_samples=0)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"`document_embeddings` must be a row of finite numbers for each document. {error}"
            ) from None
        return dataclasses.replace(self, embeddings=vectors)

    def prose(self, *, has_markup: bool) -> list[str]:
        """Each document as one text, for an encoder to read."""
        if self.texts is None or isinstance(self.texts, str):
            raise InputError(
                "An `encoder` reads a list of texts. For counts, give their own "
                "`document_embeddings`."
            )
        joined = self._spelled()
        return list(map(markup.remove, joined) if has_markup else joined)

    def cut(self, *, has_markup: bool, word_rules: int) -> Self:
        """Cuts texts into paragraphs, with ids such as "speech.txt#3". Counts stay as they are.

        `word_rules` is a `WordReader`'s version. All of them drop any markup here.
        """
        if self.texts is None or isinstance(self.texts, str):
            return self
        whole = dataclasses.replace(self, texts=list(self.texts)).checked()
        prose = WordReader(version=max(word_rules, 2)).plain if has_markup else str
        pieces = [paragraphs.cut(prose(x)) if isinstance(x, str) else [x] for x in whole.texts]
        ids, texts, sources = paragraphs.gather(self.ids or range(len(pieces)), pieces)
        return dataclasses.replace(whole.take(sources), texts=texts, ids=ids, sources=sources)

    def with_vocabulary(self, words: Iterable[str] | None, **options: Any) -> Self:
        """Counts the given words, or else those that `Vocabulary.fit` chooses by its options."""
        if words is None and self.texts is not None:
            vocabulary, counts = Vocabulary.fit(self.texts, **options)
            return dataclasses.replace(self, counts=counts, vocabulary=vocabulary).checked()
        reading = {name: options.pop(name) for name in ("tokenizer", "language", "lemmas")}
        reading["negates"] = options.pop("negations")
        if not isinstance(stop_words := options.pop("stop_words"), str):
            notes.unused("a given vocabulary is kept as it is", stop_words=stop_words)
        if given := [name for name, value in options.items() if value]:
            raise InputError(f"A given vocabulary is kept as it is. Leave out `{given[0]}`.")
        if words is None:
            words = self.words or map(str, range(self.counts.shape[1]))
        texts = [] if self.texts is None else self.texts
        reader, texts = WordReader.suiting(texts, **reading, needs_language=False)
        vocabulary = Vocabulary(words, reader)
        # A vocabulary that shares no word with the columns' names gives them new ones.
        renames = set(vocabulary.words).isdisjoint(self.words or ())
        changes: dict[str, Any] = {"words": None if renames else self.words}
        changes["texts"] = None if self.texts is None else texts
        return dataclasses.replace(self, **changes).counted(vocabulary)

    def counted(self, vocabulary: Vocabulary) -> Self:
        """Counts a model's words. Given counts are matched to them by name, if both have names."""
        if self.vocabulary is vocabulary:
            return self
        known = vocabulary.words
        if self.texts is not None:
            counts = vocabulary.count(self.texts)
        elif self.words in (None, known) or known == list(map(str, range(len(known)))):
            counts = count_matrices.as_counts(self.counts, len(known))
        else:
            assert self.words is not None
            given = count_matrices.as_counts(self.counts, len(self.words))
            counts = count_matrices.reordered(given, self.words, known)
            if set(known).isdisjoint(self.words):
                notes.warn(
                    f"The counts are of {quoted(self.words, 3)}, and the model knows none of those "
                    f"words. Its own are {quoted(known, 3)}."
                )
        counted = dataclasses.replace(self, counts=counts, words=known, vocabulary=vocabulary)
        return counted.checked()

    def checked(self) -> Self:
        """Raises InputError unless there are as many dates, groups and embeddings as documents."""
        for name, values in {
            "dates": self.dates and self.dates.days,
            "groups": self.groups,
            "rows of `document_embeddings`": self.embeddings,
        }.items():
            if values is not None and len(values) != len(self):
                raise InputError(f"There are {len(values):,} {name} for {len(self):,} documents.")
        return self

    def take(self, rows: np.ndarray) -> Self:
        """The documents at some positions."""
        picked: dict[str, Any] = {
            name: values[rows] if hasattr(values, "shape") else [values[row] for row in rows]
            for name in _BY_DOCUMENT
            if (values := getattr(self, name)) is not None
        }
        dates = self.dates and self.dates._replace(days=self.dates.days[rows])
        return dataclasses.replace(self, dates=dates, **picked)

    def sample(self, most: int) -> Self:
        """At most this many evenly spaced documents."""
        step = math.ceil(len(self) / most)
        return self if len(self) <= most else self.take(np.arange(0, len(self), step))

    def sample_of_texts(self, most: int) -> Self:
        """About this many documents at most, which make up whole texts from all over the corpus."""
        if len(self) <= most:
            return self
        texts = self.text_numbers
        count = max((texts.max() + 1) * most // len(self), 1)
        chosen = np.random.default_rng(0).choice(texts.max() + 1, count, replace=False)
        return self.take(np.flatnonzero(np.isin(texts, chosen)))

    @property
    def lengths(self) -> np.ndarray:
        """[D] the counted words of each document."""
        return np.asarray(self.counts.sum(axis=1)).ravel()

    @functools.cached_property
    def are_texts_copies(self) -> np.ndarray:
        """Whether each whole text is the very same as an earlier one. A blank one is not."""
        if not isinstance(self.texts, list | tuple):
            return np.zeros(0 if self.counts is None else self.counts.shape[0], bool)
        keys = np.array([hash(x.strip()) for x in self._spelled()], np.int64)
        if self.sources is not None:
            keys = pd.Series(keys).groupby(self.sources).agg(lambda x: hash(tuple(x))).to_numpy()
        return pd.Index(keys).duplicated() & (keys != hash("")) & (keys != hash((hash(""),)))

    @property
    def text_numbers(self) -> np.ndarray:
        """[D] the place of each document's text among the whole texts."""
        if self.sources is None:
            return np.arange(len(self))
        return np.unique(self.sources, return_inverse=True)[1]

    def _spelled(self) -> Iterator[str]:
        for text in self.texts:
            if isinstance(text, str):
                yield text
            else:
                yield " ".join(map(str, text)) if isinstance(text, Collection) else ""

    @property
    def is_placed(self) -> np.ndarray:
        """[D] whether a document has a known word or an embedding, and so topics of its own."""
        return (self.lengths > 0) | (self.embeddings is not None and self.embeddings.any(1))

    @property
    def is_text_placed(self) -> np.ndarray:
        """The same for each whole text."""
        if self.sources is None:
            return self.is_placed
        return np.bincount(self.text_numbers, self.is_placed) > 0

    def by_text(self, proportions: np.ndarray) -> np.ndarray:
        """Each whole text's proportions: those of its paragraphs, weighted by their lengths."""
        if self.sources is None or not len(self):
            return proportions
        # The tiny weight gives a text with no known word the prior's proportions.
        lengths = np.maximum(self.lengths, self.is_placed) + 1e-9
        weights = sparse.csr_matrix((lengths, (self.text_numbers, np.arange(len(self)))))
        return (normalize(weights, "l1") @ proportions).astype(np.float32)


def _starts_with_numbers(X: Any) -> bool:
    first = X[0] if isinstance(X, list) and X else None
    return isinstance(first, list) and bool(first) and isinstance(first[0], numbers.Number)
