"""The report on a topic model, written for someone who knows the corpus but not the method."""

import math
from typing import Any

import numpy as np
import pandas as pd

from rll_jax.evaluation import coherence, topic_summaries
from rll_jax.reports import page, plots, timeline, topic_map
from rll_jax.reports.spreadsheet import Column, Columns, from_rows
from rll_jax.reports.topic_results import Results, topic_columns

TABLES = (
    "topics.csv",
    "topic_words.csv",
    "document_topics.csv",
    "typical_documents.csv",
    "scores.csv",
    "history.csv",
)

_TOP_WORDS = 25
_MOST_GROUPS = 250
_COLLAPSED_KL = 0.1
_COLLAPSED_DISTANCE = 0.02


def build(results: Results) -> page.Page:
    """Makes the page and its tables. Topics over time are summarised by their mean over periods.

    Beside `TABLES` come, where there are such results, text_topics.csv, group_shares.csv,
    topic_counts.csv, nearest_words.csv and those of `timeline.build`. Topics are numbered from 0.
    """
    topic_word = results.topic_word.mean(axis=0) if results.timeline else results.topic_word
    top_words = coherence.top_words(topic_word, _TOP_WORDS)
    shares = topic_summaries.shares(results.proportions, results.lengths)
    topics = _topics(results, topic_word, top_words, shares)
    scores = {
        name: value
        for name, value in results.scores.items()
        if value is not None and not math.isnan(value)
    }
    tables = {**_topic_tables(results, topics), "document_topics.csv": _documents(results)}
    tables["text_topics.csv"] = results.text_topics or {}
    groups = over_time = None
    if results.groups is not None:
        groups, tables["group_shares.csv"] = _groups(results, results.groups, shares)
    if results.timeline is not None:
        over_time, more_tables = timeline.build(results, results.timeline)
        tables |= more_tables
    maps = {}
    if len(topics) > 2 and results.lengths.any():
        names = [page.shorten(", ".join(topic["words"][:2]), 24) for topic in topics]
        maps["wide"] = topic_map.layout(topic_word, shares, names)
        names = [page.shorten(topic["words"][0], 12) for topic in topics]
        maps["narrow"] = topic_map.layout(topic_word, shares, names, narrow=True)
    comparison = from_rows(sorted(results.comparison, key=lambda row: row["num_topics"]))
    tables["scores.csv"] = from_rows([scores])
    tables["topic_counts.csv"] = comparison
    tables["history.csv"] = from_rows(results.history)
    return page.Page(
        "topics.html",
        {name: table for name, table in tables.items() if table},
        results=results,
        scores=scores,
        topics=topics,
        order=np.argsort(-shares, kind="stable"),
        duplicates=coherence.duplicate_topics(topic_word),
        unused=topic_summaries.unused_topics(results.proportions, results.lengths).tolist(),
        collapsed=_collapsed(results, scores, shares),
        maps=maps,
        groups=groups,
        over_time=over_time,
        comparison=comparison,
        comparison_plots={
            name: plots.against_topic_count(comparison["num_topics"], values)
            for name, values in comparison.items()
            if name != "num_topics"
        },
        # The training loss is for a document, and the validation loss for a word.
        curves=plots.training_curves([results.history], apart=["validation_loss"]),
    )


def _topics(
    results: Results, topic_word: np.ndarray, top_words: np.ndarray, shares: np.ndarray
) -> list[dict[str, Any]]:
    typical = topic_summaries.typical_documents(results.proportions, results.lengths)
    return [
        {
            "share": shares[topic],
            "coherence": None if results.coherence is None else results.coherence[topic],
            "words": [str(results.vocabulary[word]) for word in words],
            "probabilities": topic_word[topic, words],
            "documents": results.describe(topic, typical[topic]),
        }
        for topic, words in enumerate(top_words)
    ]


def _topic_tables(results: Results, topics: list[dict[str, Any]]) -> dict[str, Columns]:
    neighbours = [
        *((topic, None, nearest) for topic, nearest in enumerate(results.topic_neighbours)),
        *((None, word, nearest) for word, nearest in results.word_neighbours.items()),
    ]
    rows = {
        "topics.csv": [
            {
                "topic": i,
                "share": topic["share"],
                "coherence": topic["coherence"],
                "words": " ".join(topic["words"][:10]),
            }
            for i, topic in enumerate(topics)
        ],
        "topic_words.csv": [
            {"topic": i, "rank": j + 1, "word": word, "probability": topic["probabilities"][j]}
            for i, topic in enumerate(topics)
            for j, word in enumerate(topic["words"])
        ],
        "typical_documents.csv": [
            {"topic": i, **document}
            for i, topic in enumerate(topics)
            for document in topic["documents"]
        ],
        "nearest_words.csv": [
            {"topic": topic, "word": word, "rank": rank, "neighbour": neighbour}
            for topic, word, nearest in neighbours
            for rank, neighbour in enumerate(nearest, 1)
        ],
    }
    return {name: from_rows(table) for name, table in rows.items()}


def _documents(results: Results) -> Columns:
    columns: dict[str, Column] = {
        "id": np.arange(len(results.lengths)) if results.ids is None else results.ids
    }
    if results.timeline is not None:
        labels = np.array([*results.timeline.periods, None], object)
        columns["period"] = labels[results.timeline.document_periods]
    if results.groups is not None:
        columns["group"] = results.groups
    columns |= {"words": results.lengths, "empty": results.is_empty}
    return {**columns, **topic_columns(results.proportions)}


def _groups(
    results: Results, groups: Column, overall: np.ndarray
) -> tuple[dict[str, Any], Columns]:
    codes, names = pd.factorize(np.asarray(groups, object), sort=True)
    shares, counts = topic_summaries.shares_by_group(
        results.proportions, results.lengths, codes, len(names)
    )
    rows = [
        {
            "name": names[group],
            "documents": counts[group],
            "shares": shares[group],
            "distinctive": [
                topic
                for topic in topic_summaries.largest(shares[group] - overall, 3)
                if shares[group, topic] > overall[topic]
            ],
        }
        for group in np.sort(np.argsort(-counts, kind="stable")[:_MOST_GROUPS])
        if counts[group]
    ]
    view = {
        "rows": rows,
        "total": np.count_nonzero(counts),
        "peak": shares[counts > 0].max(initial=0),
    }
    return view, {"group": names, "documents": counts, **topic_columns(shares)}


def _collapsed(results: Results, scores: dict[str, float], shares: np.ndarray) -> bool:
    """Whether documents get much the same proportions whatever their words."""
    rows = np.flatnonzero(results.lengths)
    if len(rows) < 2 or len(shares) < 2:
        return False
    pairs = zip(results.proportions.T, shares, strict=True)
    total_variation = sum(np.abs(column[rows] - share).mean() for column, share in pairs) / 2
    return bool(
        total_variation < _COLLAPSED_DISTANCE
        or scores.get("kl", math.inf) < _COLLAPSED_KL
        or scores.get("active_units") == 0
    )
