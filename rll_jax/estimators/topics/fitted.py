"""A fitted topic model: it reads documents, places and scores them, and is saved."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize
from typing_extensions import override

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators import storage
from rll_jax.estimators.fitted import Fitted
from rll_jax.estimators.pretrained.chosen import Chosen
from rll_jax.estimators.topics import assignments, reading
from rll_jax.estimators.topics.assignments import Assignments, Split
from rll_jax.estimators.topics.baseline import MOST_DOCUMENTS, Baseline, Deferred
from rll_jax.estimators.topics.editing import Edits, Topic
from rll_jax.estimators.topics.guide import Guide
from rll_jax.estimators.topics.inputs import Counted
from rll_jax.estimators.topics.new_words import Evidence, Waiting
from rll_jax.estimators.topics.options import MODELS, TopicOptions
from rll_jax.estimators.topics.settings import TopicSettings
from rll_jax.evaluation import bands, coherence, perplexity
from rll_jax.io.dates import Dates
from rll_jax.options import among
from rll_jax.preprocessing.calendar import Calendar
from rll_jax.preprocessing.documents import Documents
from rll_jax.preprocessing.vocabulary import Vocabulary
from rll_jax.training import splits

SCORING_SAMPLES = 100


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class FittedTopics(Fitted[TopicOptions]):
    """All that a topic model has learned. Documents go through its `reader`, and then `ready`.

    Attributes:
        params: What `settings.infer` takes.
        tokens: See `TopicSettings.tokens`.
        vocabulary: Its words.
        calendar: Its periods, if it has any.
        guide: What places a document by its embedding, if it was fitted with any.
        encoder: What gives those, unless the user does.
        edits: The topics that the user sees.
        epoch: The epoch that the parameters come from.
        waiting: The words of later documents that are not yet common enough for the vocabulary.
        splits: The topics that were split.
        memory: What it remembers of its training texts, if it has a record of them.
    """

    kind = "topic_model"
    options_class = TopicOptions

    settings: TopicSettings
    params: Any
    tokens: np.ndarray
    vocabulary: Vocabulary
    calendar: Calendar | None
    guide: Guide | None
    encoder: Chosen | None
    edits: Edits
    epoch: int
    waiting: Waiting = dataclasses.field(default_factory=dict)
    splits: Sequence[Split] = ()
    memory: Deferred | None = None

    @property
    @override
    def resolved(self) -> dict[str, Any]:
        settings = among(dataclasses.asdict(self.settings), TopicOptions)
        return settings | {"encoder": self.encoder.name} if self.encoder else settings

    @property
    @override
    def unused(self) -> dict[str, str]:
        reasons = self.settings.unused()
        if self.guide is None:
            reasons["encoder_weight"] = "there is no `encoder`"
        return reasons

    @functools.cached_property
    def topic_word(self) -> np.ndarray:
        """[topics, words] probabilities after any edits, with a leading axis for any periods."""
        return self.edits.mixed(*self._atoms)

    @functools.cached_property
    def _fitted_topics(self) -> np.ndarray:
        return self.settings.topic_word(self.params)

    @functools.cached_property
    def _atoms(self) -> tuple[np.ndarray, np.ndarray]:
        return assignments.with_parts(self._fitted_topics, self.tokens, self.splits)

    @property
    def origins(self) -> list[str]:
        """What each atom is called: "3" for a fitted topic, and "3.1" for a part of it."""
        names = list(map(str, range(self.settings.num_topics)))
        for split in self.splits:
            whole = "+".join(names[atom] for atom in split.whole)
            whole = f"({whole})" if len(split.whole) > 1 else whole
            names += [f"{whole}.{part + 1}" for part in range(len(split.sizes))]
        return names

    @functools.cached_property
    def word_frequencies(self) -> np.ndarray:
        """[V] each word's probability in the training documents, as the topics have it."""
        sizes = self.tokens.ravel() + 1e-6
        return (sizes / sizes.sum() @ self._fitted_topics.reshape(len(sizes), -1)).clip(1e-12)

    @functools.cached_property
    def baseline(self) -> Baseline:
        """What it remembers of its training texts, or else what its topics suggest of them."""
        if self.memory:
            return self.memory.value
        topics, tokens = self._atoms
        sizes = tokens.reshape(-1, tokens.shape[-1]).sum(0) + 1e-6
        return Baseline.guessed(
            topics.mean(0) if self.calendar else topics,
            sizes / sizes[: self.settings.num_topics].sum(),
            self.guide.kernel.T if self.guide else None,
        )

    def remembering(self, baseline: Baseline) -> Self:
        """With another memory."""
        return dataclasses.replace(self, memory=Deferred(lambda: baseline))

    def having_seen(self, documents: Documents, earlier: Baseline, growth: float = 1) -> Self:
        """With some `ready` documents added to a memory, which stand for `growth` times as many."""
        sample = documents.sample_of_texts(MOST_DOCUMENTS)
        growth *= len(documents) / len(sample)

        def summarise() -> Baseline:
            with notes.silenced():
                shares = sample.by_text(self.assigned(sample).shares)
            return earlier.plus(sample.counts, shares, sample.embeddings, growth)

        return dataclasses.replace(self, memory=Deferred(summarise))

    @property
    def mean_topics(self) -> np.ndarray:
        """The same, averaged over any periods."""
        return self.topic_word.mean(0) if self.calendar else self.topic_word

    @property
    def reader(self) -> reading.Reader:
        """Reads documents as the training documents were read."""
        order = self.calendar.day_first if self.calendar else None
        zone = self.calendar.zone if self.calendar else None
        word_rules = self.vocabulary.reader.version
        return reading.Reader(self.options, type(self.settings), order, word_rules, zone)

    @property
    def live_options(self) -> tuple[str, ...]:
        """Also those that say how new documents are read, and the seed of any further fit."""
        live: tuple[str, ...]
        live = *super().live_options, "paragraphs", "day_first", "random_state", "deduplicate"
        live = live if self.calendar else (*live, "period")
        return (*live, "encoder") if self.encoder else live

    def ready(self, documents: Documents) -> Documents:
        """Counts and embeds documents, for the methods below."""
        documents = documents.counted(self.vocabulary)
        if self.guide is None:
            notes.unused("the fit had none", document_embeddings=documents.embeddings)
            return dataclasses.replace(documents, embeddings=None)
        if documents.texts is not None:
            documents = self.reader.embedded(documents, self.encoder)
        reading.check_width(documents, len(self.guide.centre))
        return documents

    def proportions(self, documents: Documents) -> np.ndarray:
        """[documents, topics]."""
        return self.edits.proportions(self.assigned(documents).shares)

    def assigned(self, documents: Documents) -> Assignments:
        """The atoms' shares of the documents, and of each of their words."""
        periods = self._nearest_periods(documents.dates)
        if self.guide and documents.embeddings is None:
            notes.warn("With no `document_embeddings`, documents were placed by their words alone.")
        counted = Counted(documents.counts, periods, self.leads(documents))
        return Assignments(
            documents.counts,
            self.settings.proportions(self.params, counted),
            self._fitted_topics if self.calendar else self._fitted_topics[None],
            np.zeros(len(documents), int) if periods is None else periods,
            self.splits,
        )

    def leads(self, documents: Documents) -> np.ndarray | None:
        """See `Counted`."""
        if self.guide is None or documents.embeddings is None:
            return None
        return self.settings.lead_tokens * self.guide(documents.embeddings, documents.counts)

    def periods(self, dates: Dates | None) -> np.ndarray | None:
        """See `Counted`."""
        return self.calendar.index(dates.days) if self.calendar and dates else None

    def evaluate(self, documents: Documents, samples: int = SCORING_SAMPLES) -> dict[str, float]:
        """See `TopicModel.evaluate`. The documents need not be `ready`."""
        if documents.texts is None:
            counts = documents.counted(self.vocabulary).counts
            halves = perplexity.join_halves(*splits.random_halves(counts, 0))
        else:
            halves = perplexity.join_halves(*self.vocabulary.halves(documents.texts))
        if not halves.nnz:
            raise InputError("None of the documents to score holds a word of the vocabulary.")
        dataclasses.replace(documents, counts=halves).checked()
        counted = Counted(halves, self._nearest_periods(documents.dates))
        filled = counted.take(np.flatnonzero(halves.getnnz(1)))
        return self.settings.held_out_scores(self.params, filled, 0, samples)

    def top_words(self, count: int, relevance: float = 1.0) -> list[list[str]]:
        """Each topic's leading words."""
        columns = coherence.top_words(coherence.relevance(self.mean_topics, relevance), count)
        return np.array(self.vocabulary.words, object)[columns].tolist()

    def embeddings(self) -> tuple[np.ndarray, np.ndarray]:
        """The words' vectors and the edited topics'. Raises AttributeError if it has none."""
        if (vectors := self.settings.embeddings_in(self.params)) is None:
            raise AttributeError(f"{self.settings.label} has no embeddings; use the model 'etm'.")
        (words, topics), tokens = vectors, self._atoms[1]
        for split in self.splits:  # A part lies as far from its whole as their words' means do.
            whole = Edits([list(split.whole)], [""])
            first, known = topics.shape[-2], tokens[..., : topics.shape[-2]]
            parts = self._atoms[0][..., first : first + len(split.sizes), :]
            offsets = (parts - whole.mixed(self._atoms[0][..., :first, :], known)) @ words
            topics = np.concatenate([topics, whole.mixed(topics, known) + offsets], -2)
        return words, self.edits.mixed(topics, tokens)

    def word_trends(
        self, topic: Topic, words: Iterable[str], level: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some words' probabilities in each period of a topic, and the ends of their bands."""
        if self.calendar is None:
            raise InputError(f"{self.settings.label} is static; use the model 'dynamic_etm'.")
        topic = self.edits.number(topic)
        columns = np.array([self._column(word) for word in words], int)
        topics = self.topic_word[:, topic]
        tokens = self._atoms[1][:, self.edits.members[topic]].sum(1)
        vectors, step_std = self.params["word_embeddings"], float(self.params["step_std"])
        low, high = bands.word_bands(topics, vectors, tokens, step_std, columns, level)
        return topics[:, columns], low, high

    def nearest_words(self, to: str | int, count: int = 10) -> list[tuple[str, float]]:
        """The words whose vectors point most like a word's or a topic's, with their cosines."""
        words, topics = self.embeddings()
        words, itself = normalize(words), None
        if isinstance(to, str):
            itself = self._column(to)
            cosines = words @ words[itself]
        else:
            topic = self.edits.number(to)
            cosines = words @ normalize(topics.mean(0) if self.calendar else topics)[topic]
        ranked = [x for x in coherence.top_words(cosines, count + 1) if x != itself][:count]
        return [(self.vocabulary.words[column], float(cosines[column])) for column in ranked]

    @override
    def export(self) -> tuple[dict[str, Any], storage.Arrays]:
        config = {
            "model": self.settings.name,
            "settings": dataclasses.asdict(self.settings),
            "vocabulary": self.vocabulary.to_json(),
            "calendar": self.calendar and self.calendar.to_json(),
            "epoch": self.epoch,
            "encoder": self.encoder and self.encoder.to_json(),
            "edits": {"members": self.edits.members, "given": self.edits.given},
            "waiting": [[word, *evidence] for word, evidence in self.waiting.items()],
            "splits": [split.whole for split in self.splits],
        }
        arrays = storage.flatten(self.params, "params") | {"tokens": self.tokens}
        if self.guide:
            arrays |= storage.under("guide", self.guide.to_arrays())
        if self.memory:
            arrays |= storage.under("baseline", self.baseline.to_arrays())
        for number, split in enumerate(self.splits):
            arrays |= {f"splits/{number}/sizes": split.sizes, f"splits/{number}/lifts": split.lifts}
        return config, arrays

    @classmethod
    @override
    def restore(
        cls, options: TopicOptions, config: Mapping[str, Any], arrays: storage.Arrays
    ) -> Self:
        if config["model"] not in MODELS:
            raise InputError(f"This release has no {config['model']!r} model. Upgrade rll_jax.")
        settings = MODELS[config["model"]](**storage.with_tuples(config["settings"]))
        guide, baseline = storage.within("guide", arrays), storage.within("baseline", arrays)
        model = cls(
            options=options,
            settings=settings,
            params=storage.unflatten(arrays, "params", settings.parameter_shapes()),
            tokens=arrays["tokens"],
            vocabulary=Vocabulary.from_json(config["vocabulary"], options.tokenizer),
            calendar=config["calendar"] and Calendar.from_json(config["calendar"]),
            guide=Guide.from_arrays(guide) if guide else None,
            encoder=Chosen.restore(config, arrays),
            edits=Edits(config["edits"]["members"], config["edits"]["given"]),
            epoch=config["epoch"],
            waiting={word: Evidence(*counts) for word, *counts in config.get("waiting", ())},
            splits=[
                Split(whole, arrays[f"splits/{number}/sizes"], arrays[f"splits/{number}/lifts"])
                for number, whole in enumerate(config.get("splits", ()))
            ],
        )
        return model.remembering(Baseline.from_arrays(baseline)) if baseline else model

    def _column(self, word: str) -> int:
        if (column := self.vocabulary.find(word)) is None:
            raise InputError(f"{word!r} is not in the vocabulary.")
        return column

    def _nearest_periods(self, dates: Dates | None) -> np.ndarray | None:
        """A period for every document, with a warning of those that had none of their own."""
        if self.calendar is None or (periods := self.periods(dates)) is None:
            return None
        wording = (
            "Documents with no date were read with the last period's topics: {count:,} of "
            "{total:,}."
        )
        notes.warn(notes.Doubt.of(wording, count=np.count_nonzero(periods < 0), total=len(periods)))
        return np.where(periods < 0, self.calendar.num_periods - 1, periods)
