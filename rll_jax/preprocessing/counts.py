"""Matrices of word counts: checked, and moved to the columns of a model's vocabulary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from rll_jax.errors import InputError


def as_counts(matrix: Any, num_words: int) -> sparse.csr_matrix:
    """Returns CSR counts without repeated or zero entries, leaving the user's matrix as it is.

    Raises:
        InputError: If the width is not `num_words`, or an entry is not a count.
    """
    counts = sparse.csr_matrix(matrix)
    if num_words != counts.shape[1]:
        raise InputError(
            f"The counts have {counts.shape[1]:,} columns and the vocabulary {num_words:,} words."
        )
    if not (counts.has_canonical_format and counts.data.all()):
        counts = counts.copy()
        counts.sum_duplicates()
        counts.eliminate_zeros()
    wrong = counts.data < 0
    if counts.dtype.kind == "f":
        wrong |= ~np.isfinite(counts.data) | (counts.data != counts.data.round())
    if wrong.any():
        entry = int(wrong.argmax())
        row = np.searchsorted(counts.indptr, entry, "right") - 1
        raise InputError(
            f"Row {row}, column {counts.indices[entry]} holds {counts.data[entry]:g}. Word counts "
            "must be whole numbers from 0 up, not weights such as tf-idf."
        )
    return counts.astype(np.int32) if counts.dtype.kind == "b" else counts


def reordered(
    counts: sparse.csr_matrix, words: Sequence[str], vocabulary: Sequence[str]
) -> sparse.csr_matrix:
    """Turns counts of `words` into counts of a vocabulary, without the words that it lacks."""
    column = {word: i for i, word in enumerate(vocabulary)}
    known = [i for i, word in enumerate(words) if word in column]
    moves = np.ones(len(known), np.int32), (known, [column[words[i]] for i in known])
    return (counts @ sparse.csr_matrix(moves, (len(words), len(vocabulary)))).sorted_indices()
