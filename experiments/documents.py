"""A corpus as the topic binaries use it: with its dates parsed, and ready for an estimator."""

import dataclasses
from typing import Any, Self

import numpy as np
from scipy import sparse

from rll_jax.data import corpora, dates
from rll_jax.errors import InputError

# Texts are cut into paragraphs by default when the median one is longer than this.
LONG_TEXT_CHARACTERS = 5000


@dataclasses.dataclass(frozen=True)
class Documents:
    """Texts or their paragraphs.

    Attributes:
        corpus: The documents.
        sources: [D] the number of the text that each came from.
        dates: [D] parsed dates, if they are wanted.
    """

    corpus: corpora.Corpus
    sources: np.ndarray
    dates: np.ndarray | None

    @classmethod
    def of(
        cls,
        corpus: corpora.Corpus,
        *,
        name: str,
        dated: bool,
        day_first: bool | None,
        paragraphs: bool = False,
    ) -> Self:
        """Parses the dates, with messages that cite `name` and the row, and splits if asked."""
        parsed, notes = None, list(corpus.notes)
        if dated:
            if corpus.times is None:
                raise InputError(f"The dynamic ETM needs dates: name {name}'s --time_column.")
            parsed = dates.parse_dates(
                corpus.times, day_first=day_first, name=name, rows=corpus.ids, notes=notes
            )
        corpus, sources = dataclasses.replace(corpus, notes=tuple(notes)), np.arange(len(corpus))
        if paragraphs:
            corpus, sources = corpora.split_paragraphs(corpus)
        return cls(corpus, sources, None if parsed is None else parsed[sources])

    def __len__(self) -> int:
        return len(self.corpus)

    def take(self, rows: np.ndarray) -> Self:
        """The documents that some positions or a mask pick."""
        picked = None if self.dates is None else self.dates[rows]
        return type(self)(self.corpus.take(rows), self.sources[rows], picked)

    def hold_out(self, share: float, seed: int) -> tuple[Self, Self]:
        """Sets whole texts aside, so that no paragraph is scored after training on its siblings."""
        texts = np.unique(self.sources)
        size = min(round(share * len(texts)), len(texts) - 1)
        held = np.isin(self.sources, np.random.default_rng(seed).choice(texts, size, replace=False))
        return self.take(~held), self.take(held)

    def sample(self, most: int) -> Self:
        """At most this many evenly spaced documents."""
        return self.take(np.arange(0, len(self), max(-(-len(self) // most), 1)))

    def inputs(self, vocabulary: list[str] | None = None) -> Any:
        """The texts, or the counts with their columns moved to those of a model's vocabulary."""
        counts, words = self.corpus.counts, self.corpus.vocabulary
        if counts is None or words is None:
            return self.corpus.texts
        if vocabulary is None or vocabulary == words:
            return counts
        column = {word: i for i, word in enumerate(vocabulary)}
        known = [i for i, word in enumerate(words) if word in column]
        moves = np.ones(len(known), np.int32), (known, [column[words[i]] for i in known])
        return counts @ sparse.csr_matrix(moves, (len(words), len(vocabulary)))


def has_long_texts(corpus: corpora.Corpus) -> bool:
    """Whether the texts are too long for each to be about a few topics."""
    lengths = [len(text) for text in corpus.texts or ()]
    return bool(lengths and np.median(lengths) > LONG_TEXT_CHARACTERS)
