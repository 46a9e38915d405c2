"""Columns with too many distinct things for dense features: free text, and large categories."""

import dataclasses
import functools
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import regex
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from rll_jax.io import cells as cell_types
from rll_jax.preprocessing import categories

MAX_TERMS = 30_000

# Where no spaces part the words, each character is one, and pairs of those do a word's job.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+", regex.V1)
_PROSE = regex.compile(rf"\S\s+\S+\s+\S|[{_UNSPACED}]{{5}}")
_SAMPLE_CELLS = 1000
# Beside the unit length of a text, this lets one penalty suit both kinds of column.
_VALUE_WEIGHT = 0.3


@dataclasses.dataclass(frozen=True)
class Terms:
    """A column that gives one sparse feature for each term.

    >>> notes = pd.Series(["Wheat is up", "wheat is down", "Oil fell"], name="note")
    >>> Terms.of_text(notes).terms
    ('is', 'wheat', 'wheat is')

    Attributes:
        name: The column's name.
        terms: Words and pairs of words, or categories.
        rarities: For text, each term's inverse document frequency; empty for categories.
    """

    name: str
    terms: tuple[str, ...]
    rarities: tuple[float, ...] = ()

    @classmethod
    def of_text(cls, cells: pd.Series) -> "Terms":
        """Keeps the commonest terms that several rows share. There may be none."""
        counter = _counter(binary=True, min_df=2, max_features=MAX_TERMS)
        try:
            rows = counter.fit_transform(cell_types.trimmed_text(cells)).sum(0).A1
        except ValueError:
            return cls(str(cells.name), ())
        rarities = np.round(1 + np.log(len(cells) / rows), 3)
        return cls(str(cells.name), tuple(counter.get_feature_names_out()), (*rarities.tolist(),))

    @classmethod
    def of_categories(cls, counts: pd.Series, name: str) -> "Terms":
        """Keeps the commonest values that several rows share, given `categories.counted`."""
        return cls(name, tuple(counts.index[counts > 1][:MAX_TERMS]))

    def encode(self, cells: pd.Series) -> sparse.csr_matrix:
        """[N, terms] tf-idf rows of unit length, or one entry for each known category."""
        if self.rarities:
            counts = self._counter.transform(cell_types.trimmed_text(cells))
            counts.data = (1 + np.log(counts.data)) * np.array(self.rarities, np.float32)[
                counts.indices
            ]
            return normalize(counts, copy=False)
        codes, values = categories.spelled(cells, self.terms)
        slots = pd.Index(self.terms, object).get_indexer(values)[codes]
        rows = np.flatnonzero(slots >= 0)
        entries = np.full(len(rows), _VALUE_WEIGHT, np.float32), (rows, slots[rows])
        return sparse.csr_matrix(entries, (len(cells), len(self.terms)))

    @functools.cached_property
    def _counter(self) -> CountVectorizer:
        return _counter(vocabulary=self.terms)


def is_prose(cells: pd.Series) -> bool:
    """Whether most of a column's cells that are not empty hold three words or more."""
    text = cell_types.trimmed_text(cells)
    filled = text[text != ""]
    sample = filled[:: 1 + len(filled) // _SAMPLE_CELLS]
    return sum(bool(_PROSE.search(cell)) for cell in sample) > len(sample) / 2


def _counter(**options: Any) -> CountVectorizer:
    return CountVectorizer(
        tokenizer=_words, token_pattern=None, ngram_range=(1, 2), dtype=np.float32, **options
    )


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text))
