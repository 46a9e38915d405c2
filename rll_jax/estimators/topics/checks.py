"""Refusing settings and count matrices that no topic model can use."""

import math
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from rll_jax.errors import InputError

MAX_TOPICS = 2000
MAX_TOPIC_ENTRIES = 100_000_000

_LEAST_WHOLE = {
    "num_topics": 1,
    "epochs": 1,
    "batch_size": 1,
    "patience": 1,
    "importance_samples": 1,
    "reflective_samples": 1,
    "embedding_size": 1,
    "inference_steps": 0,
}
_POSITIVE = {"learning_rate", "proportion_prior", "prior_std", "topic_drift", "share_drift"}
_NOT_NEGATIVE = {
    "decay_epochs",
    "kl_warmup_epochs",
    "word_prior",
    "coherence_weight",
    "diversity_weight",
}


def plain_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings that are not None, as hashable Python values.

    Raises:
        InputError: If a number is out of its range.
    """
    return {name: _plain(name, value) for name, value in settings.items() if value is not None}


def check_size(num_topics: int, num_words: int, embedding_size: int = 0) -> None:
    """Raises InputError for a model that would exhaust the memory."""
    if num_topics > MAX_TOPICS:
        raise InputError(f"--num_topics is {num_topics:,}; the limit is {MAX_TOPICS:,}.")
    for name, size in {"num_topics": num_topics, "embedding_size": embedding_size}.items():
        if size * num_words > MAX_TOPIC_ENTRIES:
            raise InputError(
                f"{num_words:,} words times a {name} of {size:,} is over the limit of "
                f"{MAX_TOPIC_ENTRIES:,}. Lower --max_words or --{name}."
            )


def is_matrix(documents: Any) -> bool:
    """Tells counts, sparse or dense, from texts and token lists."""
    dense = isinstance(documents, np.ndarray) and documents.ndim == 2
    return sparse.issparse(documents) or (dense and documents.dtype.kind in "biuf")


def as_counts(matrix: Any, num_words: int | None) -> sparse.csr_matrix:
    """Returns CSR counts without repeated or zero entries, leaving the user's matrix as it is.

    Raises:
        InputError: If the width is not `num_words`, or an entry is not a count.
    """
    counts = sparse.csr_matrix(matrix)
    if num_words not in (None, counts.shape[1]):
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


def _plain(name: str, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    real = isinstance(value, numbers.Real) and math.isfinite(value)
    if name in _LEAST_WHOLE:
        least = _LEAST_WHOLE[name]
        valid, wanted = isinstance(value, int) and value >= least, f"a whole number from {least} up"
    elif name in _POSITIVE:
        valid, wanted = real and value > 0, "above 0"
    elif name in _NOT_NEGATIVE:
        valid, wanted = real and value >= 0, "0 or more"
    elif name == "alpha":
        valid, wanted = real and 0 <= value <= 1, "from 0 to 1"
    elif name == "dtype":
        valid, wanted = value in ("float32", "bfloat16"), "float32 or bfloat16"
    elif name == "validation_share":
        valid, wanted = real and 0 <= value < 1, "at least 0 and below 1"
    elif name in ("hidden_sizes", "lstm_sizes"):
        sizes = tuple(value) if isinstance(value, Iterable) else ()
        if sizes and all(isinstance(x, int | np.integer) and x > 0 for x in sizes):
            return tuple(map(int, sizes))
        valid, wanted = False, "a list of whole numbers from 1 up"
    else:
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    if not valid:
        raise InputError(f"--{name} must be {wanted}, not {value!r}.")
    return value
