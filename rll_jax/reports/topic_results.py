"""The plain results from which the topic report is made."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rll_jax.evaluation import topic_summaries
from rll_jax.reports import page
from rll_jax.reports.spreadsheet import Column, Columns, beside

WordBands = Callable[[int, np.ndarray], tuple[np.ndarray, np.ndarray]]

# Among `Results.kept`, a paragraph's number within its text.
PARAGRAPH = "paragraph"

EXCERPT_LENGTH = 500


@dataclasses.dataclass(frozen=True, kw_only=True)
class Timeline:
    """The documents' periods, and what a model of topics over time adds.

    Attributes:
        periods: [T] labels of evenly spaced periods, empty ones included.
        document_periods: [D] each document's index in `periods`, or -1 for none.
        word_bands: Given a topic and [n] word indices, returns the low and high ends of their
            probabilities, each [T, n].
        band_label: What those ends are.
        track_words: Words to follow in every topic, besides its own leading and changing ones.
    """

    periods: Column
    document_periods: np.ndarray
    word_bands: WordBands | None = None
    band_label: str = "the model's uncertainty"
    track_words: Sequence[str] = ()


class Texts(NamedTuple):
    """N whole texts, each with the row of its first document."""

    rows: np.ndarray
    ids: Column
    is_empty: np.ndarray
    proportions: np.ndarray

    def table(self, names: Sequence[str], kept: Columns) -> Columns:
        """A row for each, given the topics' names and [N] values of the user's columns."""
        columns = {"id": self.ids, "empty": self.is_empty}
        return beside(beside(columns, topic_columns(self.proportions, names)), kept)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Results(page.About):
    """All that the topic report shows, for K topics, V words and D documents.

    Attributes:
        topic_word: [K, V] probabilities, or [T, K, V] for the periods of a `timeline`.
        vocabulary: [V].
        proportions: [D, K].
        lengths: [D] words of each document that are in the vocabulary.
        is_placed: [D] whether each has topics of its own; by default, if it has such a word.
        ids: [D] how the reader finds each document; by default its position from 0.
        id_note: What those are.
        kept: [D] values of other columns that go wherever the ids do.
        texts: [D] documents. Only the typical ones are read.
        names: [K] what the topics are called; by default topic_0, topic_1 and so on.
        suggested: [K] what they might be called.
        origins: If topics were edited, the fitted ones or their parts that make up each.
        seeded: By topic, a `seeding.Held`.
        stability: [K] how many of each one's top 10 words came back in other fits.
        scores: By name. "perplexity", "completion_perplexity", "kl", "active_units", "npmi",
            "windowed_npmi", "diversity" and "quality" are explained; others are only shown.
        scored_on: What the perplexities were measured on, such as "500 held-out documents".
        coherence: [K] each topic's NPMI.
        topic_neighbours: For each topic, the words nearest to it in embedding space.
        word_neighbours: The words nearest to some chosen words.
        comparison: For each number of topics tried, "num_topics" and its validation scores.
        groups: [D] each document's value in some column, such as its country; None for none.
        group_name: That column's name.
        timeline: If the documents have dates.
        whole: The texts, if the documents are their paragraphs.
        sampled_from: If the texts are a sample, how many there are in all.
        clusters: For each text, a number that related ones share.
        is_left_out: For each text, whether it is a copy that does not count.
        numbers: For each text, its values in some columns whose means are wanted; NaN for none.
        wording: What `TopicModel.wording` returns.
        expected: Some results of `TopicModel.expected_shares`.
        tests: What `TopicModel.joint_tests` returns.
        effects: What `TopicModel.effects` returns.
        methods: A paragraph on how all this was made.
        history: One {name: value} per epoch. All but "epoch" and "step" is plotted.
    """

    topic_word: np.ndarray
    vocabulary: Column
    proportions: np.ndarray
    lengths: np.ndarray
    is_placed: np.ndarray | None = None
    ids: Column | None = None
    id_note: str = ""
    kept: Columns = dataclasses.field(default_factory=dict)
    texts: Column | None = None
    names: Sequence[str] = ()
    suggested: Sequence[str] = ()
    origins: Sequence[Sequence[str]] = ()
    seeded: Mapping[int, Any] = dataclasses.field(default_factory=dict)
    stability: np.ndarray | None = None
    scores: Mapping[str, float | None] = dataclasses.field(default_factory=dict)
    scored_on: str = ""
    coherence: Sequence[float] | np.ndarray | None = None
    topic_neighbours: Sequence[Sequence[str]] = ()
    word_neighbours: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    comparison: Sequence[Mapping[str, float]] = ()
    groups: Column | None = None
    group_name: str = "group"
    timeline: Timeline | None = None
    whole: Texts | None = None
    sampled_from: int | None = None
    clusters: np.ndarray | None = None
    is_left_out: np.ndarray | None = None
    numbers: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    wording: pd.DataFrame | None = None
    expected: Sequence[pd.DataFrame] = ()
    tests: pd.DataFrame | None = None
    effects: pd.DataFrame | None = None
    methods: str = ""
    history: Sequence[Mapping[str, float]] = ()
    title: str = "Topic report"

    @property
    def is_empty(self) -> np.ndarray:
        """[D] whether a document got the prior's proportions."""
        return self.lengths == 0 if self.is_placed is None else ~self.is_placed

    @property
    def has_drift(self) -> bool:
        """Whether the topics' words change along time."""
        return self.timeline is not None and self.topic_word.ndim == 3

    @property
    def effects_note(self) -> str:
        """A sentence on the regression."""
        return "" if self.effects is None else self.effects.attrs.get("method", "")

    @property
    def all_texts(self) -> Texts:
        """The whole texts, which may be the documents themselves."""
        rows = np.arange(len(self.lengths))
        return self.whole or Texts(rows, rows, self.is_empty, self.proportions)

    @property
    def is_counted(self) -> np.ndarray:
        """For each text, whether it counts in shares."""
        is_filled = ~self.all_texts.is_empty
        return is_filled if self.is_left_out is None else is_filled & ~self.is_left_out

    @property
    def text_clusters(self) -> np.ndarray:
        """`clusters`, or else each text by itself."""
        return np.arange(len(self.all_texts.rows)) if self.clusters is None else self.clusters

    @functools.cached_property
    def quotable_lengths(self) -> np.ndarray:
        """`lengths`, with 0 for a document that would repeat a quote."""
        return self.lengths * (1 if self.texts is None else ~topic_summaries.repeated(self.texts))

    def __post_init__(self) -> None:
        num_documents, num_topics = self.proportions.shape
        shape: tuple[int, ...] = (num_topics, len(self.vocabulary))
        columns = {name: getattr(self, name) for name in ("lengths", "ids", "texts", "groups")}
        if self.timeline is not None:
            shape = (len(self.timeline.periods), *shape) if self.has_drift else shape
            columns["document_periods"] = self.timeline.document_periods
        if self.topic_word.shape != shape:
            raise ValueError(f"topic_word has shape {self.topic_word.shape}, not {shape}.")
        for name, column in columns.items():
            if column is not None and len(column) != num_documents:
                raise ValueError(f"{name} has {len(column)} values for {num_documents} documents.")
            if isinstance(column, pd.Series):
                raise TypeError(
                    f"{name} is read by position: pass a list or an array, not a Series."
                )

    def describe(self, topic: int, rows: np.ndarray) -> list[dict[str, Any]]:
        """Returns a record for each of a topic's ranked documents, skipping rows of -1."""
        records = []
        for rank, row in enumerate(rows[rows >= 0].tolist(), 1):
            record = {
                "rank": rank,
                "id": row if self.ids is None else self.ids[row],
                "proportion": self.proportions[row, topic],
                "text": page.shorten(self.text(row), EXCERPT_LENGTH),
            }
            kept = {name: values[row] for name, values in self.kept.items()}
            records.append(beside(record, kept, ("topic", "period")))
        return records

    def text(self, row: int) -> str:
        """A document, if the texts are known."""
        return "" if self.texts is None else str(self.texts[row])

    def caption(self, row: int) -> str:
        """A document's id, with its values of the user's columns."""
        kept = (f"{name}: {page.shorten(x[row], 60)}" for name, x in self.kept.items())
        return " · ".join([page.shorten(row if self.ids is None else self.ids[row], 80), *kept])


def topic_columns(values: np.ndarray, names: Sequence[str] = ()) -> Columns:
    """Names the columns of a [rows, K] array, by default topic_0, topic_1 and so on."""
    return {names[k] if names else f"topic_{k}": column for k, column in enumerate(values.T)}
