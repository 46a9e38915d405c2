"""From what a user passes to `Documents`, alike in training and afterwards."""

import dataclasses
from typing import Any, Self

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators.pretrained.chosen import Chosen
from rll_jax.estimators.topics.options import MODELS, TopicOptions
from rll_jax.estimators.topics.settings import TopicSettings
from rll_jax.io.corpora import Corpus
from rll_jax.io.dates import Dates, parse_dates
from rll_jax.preprocessing import word_reader
from rll_jax.preprocessing.documents import Documents

_TEXTS_FOR_LANGUAGE = 1000


@dataclasses.dataclass(frozen=True)
class Reader:
    """Dates, cuts and embeds documents, but does not count them.

    Attributes:
        options: The estimator's.
        model: The kind of model that they are for.
        trained_day_first: The order of the training dates, for dates that do not settle theirs.
        word_rules: The version of the model's `WordReader`.
        trained_zone: Their time zone, to which new times are moved.
    """

    options: TopicOptions
    model: type[TopicSettings]
    trained_day_first: bool | None = None
    word_rules: int = word_reader.VERSION
    trained_zone: str | None = None

    @classmethod
    def for_training(cls, options: TopicOptions) -> Self:
        """Follows the checked options."""
        return cls(options, MODELS[options.model])

    def after(self, documents: Documents) -> Self:
        """The reader of more documents, whose dates are written as these were."""
        order = documents.dates.day_first if documents.dates else None
        zone = documents.dates.zone if documents.dates else None
        return dataclasses.replace(self, trained_day_first=order, trained_zone=zone)

    def read(
        self,
        X: Any,
        times: Any = None,
        embeddings: Any = None,
        *,
        groups: list[Any] | None = None,
        name: str = "times",
    ) -> Documents:
        """Makes documents.

        Args:
            X: What `Documents.of` takes.
            times: The dates. A `Corpus` has its own.
            embeddings: The user's vectors, of which a text's paragraphs all get the text's.
            groups: Any groups to compare the documents by.
            name: What messages call the source of the dates.
        """
        documents = Documents.of(X)
        if self.options.encoder is not None or self.options.deduplicate:
            documents = documents.listed()
        if groups is not None:
            documents = dataclasses.replace(documents, groups=groups)
        if embeddings is not None:
            documents = documents.with_embeddings(embeddings)
        if self.model.dated:
            documents = dataclasses.replace(documents, dates=self.dates(X, times, name))
        else:
            notes.unused(f"the model {self.model.name} is static", times=times)
        if not self.options.paragraphs:
            return documents
        return documents.cut(has_markup=self._has_markup, word_rules=self.word_rules)

    def choose_encoder(self, documents: Documents) -> Chosen | None:
        """Follows `encoder`, and refuses any embeddings for a model that takes none."""
        is_embedded = self.options.encoder is not None or documents.embeddings is not None
        if is_embedded and not self.model.takes_embeddings:
            raise InputError(
                f"{self.model.label} takes no `encoder` and no `document_embeddings`. "
                'Use `model="etm"`.'
            )
        if self.options.encoder is None:
            return None
        texts = documents.sample(_TEXTS_FOR_LANGUAGE).prose(has_markup=self._has_markup)
        return Chosen.suiting(self.options.encoder, texts)

    def embedded(self, documents: Documents, encoder: Chosen | None) -> Documents:
        """Has any encoder read the documents, unless they have embeddings."""
        if encoder is None or documents.embeddings is not None:
            return documents
        vectors = encoder.embed(documents.prose(has_markup=self._has_markup), self.options)
        return dataclasses.replace(documents, embeddings=vectors)

    @property
    def _has_markup(self) -> bool:
        return self.options.tokenizer in (None, "words")

    def dates(self, X: Any, times: Any = None, name: str = "times") -> Dates:
        """Parses the dates that were given, or else a `Corpus`'s own."""
        known: dict[str, Any] = {"trained_zone": self.trained_zone}
        if times is None and isinstance(X, Corpus):
            if X.times is None:
                raise InputError(f"The dynamic ETM needs dates: name {name}'s `time_column`.")
            times = X.typed_times
            known |= {"rows": X.ids, "shown": X.date_orders}
        if times is None:
            raise InputError("The dynamic ETM needs each document's date: give `times`.")
        given, trained = self.options.day_first, self.trained_day_first
        return parse_dates(times, day_first=given, trained_day_first=trained, name=name, **known)


def check_width(documents: Documents, width: int) -> None:
    """Raises InputError if the user's vectors are not of the length that a model takes."""
    if documents.embeddings is not None and (given := documents.embeddings.shape[1]) != width:
        raise InputError(f"`document_embeddings` has {given} columns, and the model takes {width}.")
