"""From what a user passes to `Documents`, alike in training and afterwards."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rll_jax import notes
from rll_jax.errors import InputError, quoted
from rll_jax.estimators.pretrained.chosen import Chosen
from rll_jax.estimators.topics.catalogue import MODELS
from rll_jax.estimators.topics.etm import ETMSettings
from rll_jax.io.corpora import Corpus
from rll_jax.preprocessing.calendar import Calendar
from rll_jax.preprocessing.documents import Documents

VOCABULARY_OPTIONS = (
    *("max_words", "min_documents", "max_share", "stop_words", "extra_stop_words"),
    *("tokenizer", "language", "lemmas", "phrases", "keep_words"),
)

_TEXTS_FOR_LANGUAGE = 1000


def documents(
    X: Any,
    times: Any,
    options: Mapping[str, Any],
    trained_day_first: bool | None = None,
    *,
    name: str = "times",
    groups: list[Any] | None = None,
    embeddings: Any = None,
) -> Documents:
    """Dates and cuts documents as a model's options ask, unless that has been done.

    Args:
        X: What `Documents.of` takes, or its result.
        times: The dates. A `Corpus` has its own.
        options: The model's.
        trained_day_first: The order of the training dates, for dates that do not settle theirs.
        name: What messages call the source of the dates.
        groups: Any groups to compare the documents by.
        embeddings: The user's vectors, of which a text's paragraphs all get the text's.
    """
    if isinstance(X, Documents):
        return X
    found, rows = Documents.of(X), None
    if options["encoder"] is not None and isinstance(found.texts, Iterator | list):
        # An encoder reads the texts a second time.
        texts = [list(x) if isinstance(x, Iterator) else x for x in found.texts]
        found = dataclasses.replace(found, texts=texts)
    if groups is not None:
        found = dataclasses.replace(found, groups=groups)
    if embeddings is not None:
        found = found.with_embeddings(embeddings)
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
    return found.cut(has_markup=_has_markup(options)) if options["paragraphs"] else found


def choose_encoder(found: Documents, options: Mapping[str, Any]) -> Chosen | None:
    """Follows the checked `encoder`, and refuses any embeddings for a model that takes none."""
    kind, name = MODELS[options["model"]], options["encoder"]
    if (name or found.embeddings is not None) and not issubclass(kind, ETMSettings):
        raise InputError(
            f'{kind.label} takes no `encoder` and no `document_embeddings`. Use `model="etm"`.'
        )
    if name is None:
        return None
    return Chosen.suiting(
        name, found.sample(_TEXTS_FOR_LANGUAGE).prose(has_markup=_has_markup(options))
    )


def embedded(
    found: Documents,
    encoder: Chosen | None,
    options: Mapping[str, Any],
) -> Documents:
    """Has any encoder read the documents, unless they have embeddings."""
    if encoder is None or found.embeddings is not None:
        return found
    vectors = encoder.embed(found.prose(has_markup=_has_markup(options)), options)
    return dataclasses.replace(found, embeddings=vectors)


def _has_markup(options: Mapping[str, Any]) -> bool:
    return options["tokenizer"] in (None, "words")


def with_vocabulary(
    found: Documents, options: Mapping[str, Any], words: Iterable[str] | None = None
) -> Documents:
    """Chooses and counts the words of training documents, unless that has been done."""
    if found.vocabulary is not None:
        return found
    own = {name: options[name] for name in VOCABULARY_OPTIONS}
    if words is None and found.texts is not None:
        own["keep_words"] += tuple(itertools.chain(*(options["seeds"] or {}).values()))
    found = found.with_vocabulary(words, **own)
    is_embedded = options["encoder"] is not None or found.embeddings is not None
    if words is None and isinstance(found.texts, Sequence) and not is_embedded:
        _check_emptiness(found)
    return found


def _check_emptiness(found: Documents) -> None:
    """Raises InputError if the chosen words miss most of the documents that are not blank."""
    texts = found.prose(has_markup=False)
    filled = sum(bool(text.strip()) for text in texts)
    lost = [texts[row] for row in np.flatnonzero(found.lengths == 0) if texts[row].strip()]
    if 2 * len(lost) > filled:
        raise InputError(
            f"{len(lost):,} of {filled:,} documents, such as {quoted(lost[:1])}, would have no "
            f"word left. {' '.join(found.notes)} Check `language` and `stop_words`, lower "
            "`min_documents`, or have an `encoder` place them."
        )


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
