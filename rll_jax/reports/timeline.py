"""The over-time part of the topic report: its tables, and the data that timeline.js draws."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from rll_jax.evaluation import topic_summaries
from rll_jax.reports import page
from rll_jax.reports.period_shares import PeriodShares
from rll_jax.reports.spreadsheet import Column, Columns, from_rows
from rll_jax.reports.topic_results import Results, Timeline

_TOP_WORDS = 10
_CHANGED_WORDS = 6
_SNAPSHOTS = 6
# The charts' data stays within a few megabytes by skipping periods; the tables never do.
_MOST_WORD_POINTS = 125_000
_MOST_EXCERPTS = 5_000
_EXCERPT_LENGTH = 240
# What the periods' documents in full may add to the page.
_FULL_CHARACTERS = 10_000_000


def build(
    results: Results, timeline: Timeline, by_period: PeriodShares
) -> tuple[dict[str, Any], dict[str, Columns]]:
    """Summarises topics over time.

    Returns:
        The page's data, as JSON types, and the tables by file name: period_shares.csv,
        period_intervals.csv, period_documents.csv and, if the topics' words drift,
        period_words.csv, word_trends.csv and word_changes.csv.
    """
    periods, counts, topics = (
        by_period.periods,
        by_period.texts,
        range(results.proportions.shape[1]),
    )
    typical = topic_summaries.typical_documents_by_group(
        results.proportions, results.quotable_lengths, timeline.document_periods, len(periods)
    )
    occupied = np.flatnonzero(counts) if counts.any() else np.arange(len(periods))
    words = _Words(results, timeline, periods, occupied) if results.has_drift else None
    room = min(_MOST_WORD_POINTS // (words.count if words else 1), _MOST_EXCERPTS // len(topics))
    shown = spread(occupied, max(room, _SNAPSHOTS))
    excerpts = max(_MOST_EXCERPTS // (len(shown) * len(topics)), 1)
    data = {
        "periods": periods.tolist(),
        "counts": counts.tolist(),
        "occupied": occupied.tolist(),
        "shown": shown.tolist(),
        "texts": _full_texts(results, typical[shown, :, :excerpts]),
        **(words.data() if words else {}),
        "topics": [
            {
                "shares": [_rounded(100 * line[occupied, topic]) for line in by_period.shares],
                "documents": [
                    _excerpts(results, topic, typical[t, topic, :excerpts]) for t in shown
                ],
                **(words.of_topic(topic, shown) if words else {}),
            }
            for topic in topics
        ],
    }
    typical_rows = [
        {"topic": topic, "period": period, **document}
        for topic in topics
        for period, rows in zip(periods, typical[:, topic], strict=True)
        for document in results.describe(topic, rows)
    ]
    tables = by_period.tables(results.names) | {"period_documents.csv": from_rows(typical_rows)}
    return data, tables | (words.tables() if words else {})


class _Words:
    """Each topic's leading and changing words, followed through the periods."""

    def __init__(
        self, results: Results, timeline: Timeline, periods: np.ndarray, occupied: np.ndarray
    ) -> None:
        self._topic_word, self._periods = results.topic_word, periods
        self._vocabulary = np.array([str(word) for word in results.vocabulary], object)
        self._snapshots, self._ends = spread(occupied, _SNAPSHOTS), occupied[[0, -1]]
        # One period at a time, since partitioning all at once would need twice the array's memory.
        self._top = np.stack([topic_summaries.largest(x, _TOP_WORDS) for x in results.topic_word])
        rose, fell = topic_summaries.risers_and_fallers(
            results.topic_word, _CHANGED_WORDS, start=self._ends[0], end=self._ends[1]
        )
        self._changed = [
            {"rose": up[up >= 0], "fell": down[down >= 0]}
            for up, down in zip(rose, fell, strict=True)
        ]
        self._tracked, self._missing = _look_up(timeline.track_words, self._vocabulary)
        self._followed = [
            np.unique(
                np.hstack([*self._top[self._snapshots, topic], *ways.values(), self._tracked])
            )
            for topic, ways in enumerate(self._changed)
        ]
        self._trends = [_trend(results, timeline, *pair) for pair in enumerate(self._followed)]
        self.count = sum(map(len, self._followed))

    def data(self) -> dict[str, Any]:
        tracked = self._vocabulary[self._tracked].tolist()
        return {"snapshots": self._snapshots.tolist(), "tracked": tracked, "missing": self._missing}

    def of_topic(self, topic: int, shown: np.ndarray) -> dict[str, Any]:
        vocabulary = self._vocabulary
        return {
            "top": vocabulary[self._top[self._snapshots, topic]].tolist(),
            **{way: vocabulary[words].tolist() for way, words in self._changed[topic].items()},
            # Pairs, since a JavaScript object would mistake the word "__proto__".
            "trends": [
                [word, [_rounded(100 * line) for line in self._trends[topic][:, shown, i]]]
                for i, word in enumerate(vocabulary[self._followed[topic]])
            ],
        }

    def tables(self) -> dict[str, Columns]:
        vocabulary, periods, (first, last) = self._vocabulary, self._periods, self._ends
        changes = [
            {
                "topic": topic,
                "direction": direction,
                "word": vocabulary[word],
                "first_period": periods[first],
                "last_period": periods[last],
                "first_probability": self._topic_word[first, topic, word],
                "last_probability": self._topic_word[last, topic, word],
            }
            for topic, ways in enumerate(self._changed)
            for direction, words in ways.items()
            for word in words
        ]
        followed = [vocabulary[columns] for columns in self._followed]
        return {
            "period_words.csv": _words_table(self._topic_word, self._top, vocabulary, periods),
            "word_trends.csv": _trends_table(self._trends, followed, periods),
            "word_changes.csv": from_rows(changes),
        }


def spread(values: np.ndarray, count: int) -> np.ndarray:
    """Returns up to `count` evenly spaced values, the first and the last among them.

    >>> spread(np.arange(10), 4).tolist()
    [0, 3, 6, 9]
    """
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)]


def _look_up(words: Sequence[str], vocabulary: Column) -> tuple[np.ndarray, list[str]]:
    """Returns the indices of the words that are in the vocabulary, and the other words."""
    index = {word: i for i, word in enumerate(vocabulary)}
    places = {w: index.get(w, index.get(unicodedata.normalize("NFC", w).lower())) for w in words}
    indices = dict.fromkeys(i for i in places.values() if i is not None)
    return np.array(list(indices), int), [word for word, i in places.items() if i is None]


def _trend(results: Results, timeline: Timeline, topic: int, words: np.ndarray) -> np.ndarray:
    """Returns [3, T, n] probabilities, lows and highs, or [1, T, n] if there are no bands."""
    bands = timeline.word_bands(topic, words) if timeline.word_bands else ()
    return np.stack([results.topic_word[:, topic, words], *bands])


def _rounded(values: np.ndarray) -> list[float | None]:
    return [float(f"{value:.3g}") if np.isfinite(value) else None for value in values.tolist()]


def _excerpts(results: Results, topic: int, rows: np.ndarray) -> list[list[Any]]:
    return [
        [
            results.caption(row),
            f"{results.proportions[row, topic]:.0%}",
            page.shorten(results.text(row), _EXCERPT_LENGTH),
            row,
        ]
        for row in rows[rows >= 0].tolist()
    ]


def _full_texts(results: Results, rows: np.ndarray) -> dict[int, tuple[str, bool]]:
    """By row, each text that its excerpt shortens, and whether the page had to cut it too."""
    texts = {row: results.text(row).strip() for row in np.unique(rows[rows >= 0]).tolist()}
    long_rows = [row for row, text in texts.items() if len(text) > _EXCERPT_LENGTH]
    full, room = {}, _FULL_CHARACTERS
    # The shortest go first, so that the room they do not need passes to the longer ones.
    for done, row in enumerate(sorted(long_rows, key=lambda row: len(texts[row]))):
        kept = texts[row][: room // (len(long_rows) - done)]
        full[row] = kept, len(kept) < len(texts[row])
        room -= len(kept)
    return full


def _words_table(
    topic_word: np.ndarray, top: np.ndarray, vocabulary: np.ndarray, periods: np.ndarray
) -> Columns:
    topic, period, rank = np.indices(top.swapaxes(0, 1).shape).reshape(3, -1)
    words = top[period, topic, rank]
    return {
        "topic": topic,
        "period": periods[period],
        "rank": rank + 1,
        "word": vocabulary[words],
        "probability": topic_word[period, topic, words],
    }


def _trends_table(
    trends: list[np.ndarray], words: list[np.ndarray], periods: np.ndarray
) -> Columns:
    lines = np.concatenate(trends, axis=2)
    named_lines = zip(("probability", "low", "high"), lines, strict=False)
    return {
        "topic": np.repeat(np.arange(len(words)), [len(some) * len(periods) for some in words]),
        "word": np.concatenate(words).repeat(len(periods)),
        "period": np.tile(periods, lines.shape[2]),
        **{name: line.T.ravel() for name, line in named_lines},
    }
