"""A topic model's run through the one loop: its settings, its periods and its validation."""

import pathlib
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from rll_jax import notes, training
from rll_jax.errors import InputError
from rll_jax.estimators.topics import reading, seeding, spilled
from rll_jax.estimators.topics.catalogue import MODELS
from rll_jax.estimators.topics.guide import Guide
from rll_jax.estimators.topics.settings import CorpusSize, FitInputs, TopicSettings
from rll_jax.evaluation import perplexity
from rll_jax.io.embeddings import Embeddings, read_embeddings
from rll_jax.preprocessing.calendar import Calendar
from rll_jax.preprocessing.documents import Documents
from rll_jax.training import splits

# The options that every model shares. All others belong to the model's own settings.
_COMMON = {"model", "num_topics", "random_state", "validation_share", "patience", "workdir"}
_COMMON |= {"progress", "period", "day_first", "paragraphs", "encoder", "encoder_weight", "seeds"}
_COMMON |= set(reading.VOCABULARY_OPTIONS)
_VALIDATION_SAMPLES = 10
_ENCODER_WEIGHT = 2.0


class Part(NamedTuple):
    """Documents' counts and, for topics over time, their periods, with -1 for no date."""

    counts: sparse.csr_matrix
    periods: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Part":
        """Some of the documents. A large corpus is not copied if all of it is wanted."""
        if np.array_equal(rows, np.arange(self.counts.shape[0])):
            return self
        return Part(self.counts[rows], None if self.periods is None else self.periods[rows])


class Plan(NamedTuple):
    """All that is settled before training."""

    settings: TopicSettings
    calendar: Calendar | None
    embeddings: Embeddings | None
    everything: Part
    train: Part
    validation: Part
    guide: Guide | None
    leads: np.ndarray | None
    anchors: np.ndarray | None
    rest: spilled.Rest | None
    growth: float

    @classmethod
    def of(cls, documents: Documents, options: Mapping[str, Any]) -> Self:
        """Takes counted documents, and the estimator's checked options.

        Raises:
            InputError: If the options do not suit the model or the documents.
        """
        own = own_options(options)
        calendar = periods = embeddings = None
        if documents.dates is not None:
            calendar = Calendar.fit(documents.dates, options["period"] or "year")
            periods = calendar.index(documents.dates.days)
            own |= {
                "num_periods": calendar.num_periods,
                "years_per_period": calendar.years_per_period,
            }
            if calendar.num_periods == 1:
                notes.doubt(
                    "All dates fall in one period, so nothing can drift; try a shorter `period`."
                )
        everything = Part(documents.counts, periods)
        rows, aside = split(everything, options, is_embedded=documents.embeddings is not None)
        train, validation = everything.take(rows), everything.take(aside)
        rest = documents.rest and spilled.Rest(documents.rest, calendar)
        growth = FitInputs(train.counts, 0, rest=rest).growth
        size = CorpusSize.of(train.counts, options["num_topics"], growth)
        if documents.embeddings is not None:
            tokens = (
                (options["encoder_weight"] or _ENCODER_WEIGHT)
                * size.num_tokens
                / size.num_documents
            )
            own["lead_tokens"] = float(f"{tokens:.3g}")
        if options["embeddings"] is not None:
            assert documents.vocabulary is not None
            embeddings = read_embeddings(options["embeddings"], documents.vocabulary.words)
            width = embeddings.vectors.shape[1]
            if own.setdefault("embedding_size", width) != width:
                raise InputError(
                    f"{options['embeddings']} has vectors of {width} numbers. Leave out "
                    "`embedding_size`."
                )
        settings, guide, leads = MODELS[options["model"]].resolve(size, own), None, None
        anchors = None
        if seeds := options["seeds"]:
            if options["model"] == "neural":
                raise InputError('The neural model takes no `seeds`. Use `model="etm"`.')
            assert documents.vocabulary is not None
            anchors = seeding.anchors(seeds, documents.vocabulary, train.counts, size.num_topics)
            anchors *= growth
        if documents.embeddings is not None:
            vectors, seed = documents.embeddings[rows], options["random_state"]
            guide = Guide.fit(vectors, train.counts, size.num_topics, seed, anchors)
            leads = own["lead_tokens"] * guide(vectors, train.counts)
        return cls(
            settings,
            calendar,
            embeddings,
            everything,
            train,
            validation,
            guide,
            leads,
            anchors,
            rest,
            growth,
        )

    def fit(self, options: Mapping[str, Any], workdir: pathlib.Path | None) -> training.Result:
        """Trains the model, and validates it by completing the documents that were set aside."""
        settings, seed, (counts, periods) = self.settings, options["random_state"], self.validation
        inputs = FitInputs(
            self.train.counts,
            seed,
            workdir,
            options["progress"],
            self.embeddings,
            self.train.periods,
            self.leads,
            self.anchors,
            self.rest,
        )
        if not counts.shape[0]:
            return settings.fit(inputs)
        halves = perplexity.join_halves(*splits.random_halves(counts, seed))

        def validate(state: training.TrainState) -> dict[str, float]:
            params = settings.fitted(state)
            scores = settings.held_out_scores(params, halves, seed, _VALIDATION_SAMPLES, periods)
            return {"loss": np.log(scores["completion_perplexity"]), **scores}

        return settings.fit(inputs, validate, options["patience"])


def own_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given for the model's own settings."""
    return {name: x for name, x in options.items() if x is not None and name not in _COMMON}


def split(
    everything: Part, options: Mapping[str, Any], *, is_embedded: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows to train on, and those set aside. Neither has an empty or undated one."""
    (counts, periods), total = everything, everything.counts.shape[0]
    usable = np.flatnonzero(counts.getnnz(1))
    if not len(usable):
        raise InputError("No document holds a word of the vocabulary.")
    if empty := total - len(usable):
        fate = "are placed by their embeddings" if is_embedded else "get the prior's proportions"
        (notes.doubt if empty > total / 10 else notes.add)(
            f"{empty:,} of {total:,} documents hold no word of the vocabulary. They were left out "
            f"of training, and {fate}."
        )
    if periods is not None and (undated := np.count_nonzero(periods < 0)):
        notes.doubt(
            f"{undated:,} of {total:,} documents have no date, and were left out of training."
        )
        if not len(usable := usable[periods[usable] >= 0]):
            raise InputError("No document has both a date and a word of the vocabulary.")
    if not options["validation_share"]:
        if options["patience"] is not None:
            raise InputError("`patience` needs documents to score: set `validation_share`.")
        return usable, usable[:0]
    size = max(round(options["validation_share"] * len(usable)), 1)
    if size == len(usable):
        raise InputError("No document is left to train on. Lower `validation_share`.")
    kept, aside = splits.at_random(len(usable), size, seed=options["random_state"])
    return np.sort(usable[kept]), usable[aside]
