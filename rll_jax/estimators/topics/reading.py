"""From what a user passes to `Documents`, alike in training and afterwards."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators.topics.catalogue import MODELS
from rll_jax.io.corpora import Corpus
from rll_jax.preprocessing.calendar import Calendar
from rll_jax.preprocessing.documents import Documents

_VOCABULARY_OPTIONS = ("max_words", "min_documents", "max_share", "stop_words", "tokenizer")


def documents(
    X: Any,
    times: Any,
    options: Mapping[str, Any],
    trained_day_first: bool | None = None,
    *,
    name: str = "times",
    groups: list[Any] | None = None,
) -> Documents:
    """Dates and cuts documents as a model's options ask, unless that has been done.

    Args:
        X: What `Documents.of` takes, or its result.
        times: The dates. A `Corpus` has its own.
        options: The model's.
        trained_day_first: The order of the training dates, for dates that do not settle theirs.
        name: What messages call the source of the dates.
        groups: Any groups to compare the documents by.
    """
    if isinstance(X, Documents):
        return X
    found, rows = Documents.of(X), None
    if groups is not None:
        found = dataclasses.replace(found, groups=groups)
    if MODELS[options["model"]].dated:
        if times is None and isinstance(X, Corpus):
            if X.times is None:
                raise InputError(f"The dynamic ETM needs dates: name {name}'s `time_column`.")
            times, rows = X.times if X.days is None else X.days, X.ids
        found = found.dated(
            times,
            day_first=options["day_first"],
            trained_day_first=trained_day_first,
            name=name,
            rows=rows,
        )
    has_markup = options["tokenizer"] in (None, "words")
    return found.cut(has_markup=has_markup) if options["paragraphs"] else found


def with_vocabulary(
    found: Documents, options: Mapping[str, Any], words: Iterable[str] | None = None
) -> Documents:
    """Chooses and counts the words of training documents, unless that has been done."""
    if found.vocabulary is not None:
        return found
    return found.with_vocabulary(words, **{name: options[name] for name in _VOCABULARY_OPTIONS})


def periods_of_new(found: Documents, calendar: Calendar | None) -> np.ndarray | None:
    """Returns a period for every document, and warns of those that had none of their own."""
    if calendar is None or found.dates is None:
        return None
    periods = calendar.index(found.dates.days)
    if undated := np.count_nonzero(periods < 0):
        notes.warn(
            f"Documents with no date were read with the last period's topics: {undated:,} of "
            f"{len(periods):,}."
        )
    return np.where(periods < 0, calendar.num_periods - 1, periods)
