"""The report on a topic model, written for someone who knows the corpus but not the method."""

import functools
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rll_jax.evaluation import coherence, topic_summaries
from rll_jax.reports import (
    figures,
    page,
    plots,
    timeline,
    topic_effects,
    topic_figures,
    topic_groups,
    topic_map,
    topic_wording,
)
from rll_jax.reports.period_shares import PeriodShares
from rll_jax.reports.spreadsheet import Column, Columns, beside, from_rows
from rll_jax.reports.topic_results import EXCERPT_LENGTH, PARAGRAPH, Results, topic_columns
from rll_jax.reports.topic_themes import Themes
from rll_jax.reports.topic_tree import Tree

TABLES = (
    "topics.csv",
    "topic_words.csv",
    "document_topics.csv",
    "typical_documents.csv",
    "scores.csv",
    "history.csv",
    "methods.txt",
)

_TOP_WORDS = 25
_RELEVANCE = 0.6
_SEARCHED_WORDS = 20_000
_PAIRS = 12
_FIRST_QUOTE_LENGTH = 260
_MOST_FORESTS_AS_FIGURES = 20
# What the typical documents in full may add to the page.
_FULL_CHARACTERS = 5_000_000
_COLLAPSED_KL = 0.1
_COLLAPSED_DISTANCE = 0.02


def build(results: Results, listed: Mapping[str, Columns | Path] | None = None) -> page.Page:
    """Makes the page, its tables and its figures. Drifting topics are shown by their mean words.

    Beside `TABLES` come, where there are such results, text_topics.csv, topic_pairs.csv,
    topic_counts.csv, nearest_words.csv, and those of effects, groups, wording and the timeline.
    Any `listed` tables take the place of those of `by_document`.
    """
    topic_word = results.topic_word.mean(axis=0) if results.has_drift else results.topic_word
    themes, topics = Themes.of(results), _topics(results, topic_word)
    shares = themes.shares.values
    given = {name: x for name, x in results.scores.items() if x is not None}
    scores = {name: x for name, x in given.items() if not math.isnan(x)}
    first, second, lifts = topic_summaries.pairs(results.proportions, results.lengths)
    comparison = from_rows(sorted(results.comparison, key=lambda row: row["num_topics"]))
    tables = {
        **_topic_tables(results, topics, themes),
        **(listed or by_document(results)),
        "topic_pairs.csv": {"topic": first, "other": second, "lift": lifts} if len(first) else {},
        "scores.csv": from_rows([scores]),
        "topic_counts.csv": comparison,
        "history.csv": from_rows(results.history),
    }
    sections, more_tables = _sections(results, shares)
    context = sections | {
        "themes": themes,
        "topics": topics,
        "order": np.argsort(-shares, kind="stable").tolist(),
        "maps": _maps(results, topic_word, shares, topics),
        "tree": Tree.of(topic_word, _families(results)) if len(topics) > 2 else None,
        "comparison_plots": {
            name: plots.against_topic_count(comparison["num_topics"], values, name)
            for name, values in comparison.items()
            if name != "num_topics"
        },
        # The training loss is for a document, and the validation loss for a word.
        "curves": plots.training_curves([results.history], apart=["validation_loss"]),
    }
    return page.Page(
        "topics.html",
        {name: table for name, table in (tables | more_tables).items() if table},
        figures=_figures(results, context),
        texts={"methods.txt": results.methods} if results.methods else {},
        results=results,
        scores=scores,
        duplicates=coherence.duplicate_topics(topic_word),
        unused=topic_summaries.unused_topics(results.proportions, results.lengths).tolist(),
        collapsed=_collapsed(results, scores),
        pairs=list(zip(first[:_PAIRS], second, lifts, strict=False)),
        word_index=_word_index(results, topic_word, shares),
        comparison=comparison,
        **context,
    )


def _sections(results: Results, shares: np.ndarray) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the page shows of any dates, groups and covariates, and the tables of those."""
    shown: dict[str, Any] = dict.fromkeys(
        ("by_period", "sparks", "over_time", "groups", "effects", "wording")
    )
    tables: dict[str, Any] = {}
    if results.timeline is not None:
        shown["by_period"] = PeriodShares.of(results, results.timeline)
        shown["sparks"] = shown["by_period"].sparks()
        shown["over_time"], tables = timeline.build(results, results.timeline, shown["by_period"])
    if results.groups is not None:
        shown["groups"], of_groups = topic_groups.build(results, results.groups, shares)
        tables |= of_groups
    if results.effects is not None:
        shown["effects"] = topic_effects.build(results.effects, results.expected, results.tests)
    if results.expected:
        tables["expected_shares.csv"] = topic_effects.expected_table(results.expected)
    if results.wording is not None:
        shown["wording"] = topic_wording.build(results.wording)
    frames = {"effects": results.effects, "joint_tests": results.tests, "wording": results.wording}
    return shown, tables | {
        f"{name}.csv": _columns(x) for name, x in frames.items() if x is not None
    }


def _columns(frame: pd.DataFrame) -> Columns:
    return {str(name): column.to_numpy() for name, column in frame.items()}


def _maps(
    results: Results, topic_word: np.ndarray, shares: np.ndarray, topics: list[dict[str, Any]]
) -> dict[str, Any]:
    if len(topics) < 3 or not results.is_counted.any():
        return {}
    wide = [page.shorten(topic["title"], 24) for topic in topics]
    narrow = [page.shorten(topic["name"] or topic["words"][0], 12) for topic in topics]
    points = topic_map.positions(topic_word)
    return {
        "wide": topic_map.layout(points, shares, wide),
        "narrow": topic_map.layout(points, shares, narrow, narrow=True),
    }


def _families(results: Results) -> list[str]:
    """The same for the parts of one split, unless they were merged with others."""
    origins = results.origins or [[str(k)] for k in range(results.proportions.shape[1])]
    return ["+".join(sorted({re.sub(r"(\.\d+)+$", "", x) for x in some})) for some in origins]


def _figures(results: Results, context: Mapping[str, Any]) -> dict[str, Callable[[], Figure]]:
    """What draws each plot of the page, by a name that suits a file."""
    names = [f"{k}: {topic['title']}" for k, topic in enumerate(context["topics"])]
    order = context["order"]
    drawers: dict[str, Callable[[], Figure]] = {}

    def add(name: str, draw: Callable[..., Figure], *arguments: Any) -> None:
        name = "_".join(re.findall(r"[^\W_]+", name.casefold()))[:50]
        name += f"_{len(drawers)}" if name in drawers else ""
        drawers[name] = functools.partial(draw, *arguments)

    label, shares = "Share of a text, with 95% intervals", np.transpose(context["themes"].shares)
    add("shares", topic_figures.estimates, shares[:, None], order, names, label)
    if by_period := context["by_period"]:
        add("shares over time", topic_figures.panels, by_period.curves(), names)
    if results.timeline and results.has_drift:
        drifting = results.topic_word, results.vocabulary, results.timeline.periods
        titles = {k: page.shorten(name, 36) for k, name in enumerate(names)}
        add(
            "word trends", figures.word_trends, *drifting, None, titles, results.timeline.word_bands
        )
    if (groups := context["groups"]) and 0 < groups["total"] <= len(plots.COLOURS):
        lines = np.array([[row[x] for x in ("shares", "low", "high")] for row in groups["rows"]])
        labels = [str(row["name"]) for row in groups["rows"]]
        add(
            "shares by group",
            topic_figures.estimates,
            lines.transpose(2, 0, 1),
            order,
            names,
            label,
            labels,
        )
    if effects := context["effects"]:
        for view in effects.curves:
            add(f"curves {view.along} {view.by}", topic_figures.panels, view, names)
        for view in effects.means:
            add(f"means {view.along} {view.by}", topic_figures.means, view, order, names)
        for forest in sorted(effects.forests, key=lambda x: -x.found)[:_MOST_FORESTS_AS_FIGURES]:
            add(f"effect {forest.term}", topic_figures.forest, forest, names)
    if context["tree"]:
        add("tree", topic_figures.tree, context["tree"], names)
    if context["maps"]:
        add("map", topic_figures.topic_map, context["maps"]["wide"])
    drawn = {f"topic counts {name}": plot for name, plot in context["comparison_plots"].items()}
    drawn |= {f"training {name}": curve.plot for name, curve in context["curves"].items()}
    for name, plot in drawn.items():
        add(name, lambda plot: plot.figure, plot)
    return drawers


def _topics(results: Results, topic_word: np.ndarray) -> list[dict[str, Any]]:
    top_words = coherence.top_words(topic_word, _TOP_WORDS)
    typical = topic_summaries.distinct_documents(results.proportions, results.quotable_lengths)
    particular = coherence.top_words(coherence.relevance(topic_word, _RELEVANCE), 10)
    room = _FULL_CHARACTERS // typical.size

    def quote(topic: int, row: int) -> dict[str, Any]:
        text = results.text(row).strip()
        length = _FIRST_QUOTE_LENGTH if row == typical[topic, 0] else EXCERPT_LENGTH
        return {
            "caption": results.caption(row),
            "proportion": results.proportions[row, topic],
            "excerpt": page.shorten(text, length),
            "whole": text[:room],
            "is_cut": len(text) > room,
        }

    def describe(topic: int) -> dict[str, Any]:
        words = [str(results.vocabulary[word]) for word in top_words[topic]]
        name = results.names[topic] if results.names else ""
        name = "" if name == f"topic_{topic}" else name
        suggested = results.suggested[topic] if results.suggested else ", ".join(words[:3])
        return {
            "name": name,
            "suggested": suggested,
            "title": name or suggested,
            "stability": None if results.stability is None else results.stability[topic],
            "particular": [str(results.vocabulary[word]) for word in particular[topic]],
            "quotes": [quote(topic, row) for row in typical[topic] if row >= 0],
            "coherence": None if results.coherence is None else results.coherence[topic],
            "words": words,
            "probabilities": topic_word[topic, top_words[topic]],
            "documents": results.describe(topic, typical[topic]),
        }

    return [describe(topic) for topic in range(len(top_words))]


def _topic_tables(results: Results, topics: list[dict[str, Any]], themes: Themes) -> dict[str, Any]:
    neighbours = [
        *((topic, None, nearest) for topic, nearest in enumerate(results.topic_neighbours)),
        *((None, word, nearest) for word, nearest in results.word_neighbours.items()),
    ]
    rows = {
        "topics.csv": [
            {
                "topic": i,
                "share": themes.shares.values[i],
                "coherence": topic["coherence"],
                "words": _listed(topic["words"][:10]),
                "particular_words": _listed(topic["particular"]),
                "name": topic["name"],
                **({} if topic["stability"] is None else {"stability": topic["stability"]}),
                "suggested_name": topic["suggested"],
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
    tables = {name: {**from_rows(table)} for name, table in rows.items()}
    tables["topics.csv"] |= themes.columns()
    if results.seeded:
        held = map(results.seeded.get, range(len(topics)))
        tables["topics.csv"]["texts_with_seed"] = [x and x.with_seed for x in held]
    return tables


def by_document(results: Results, suffix: str = ".csv") -> dict[str, Columns]:
    """The tables with a row for each document, and for each whole text."""
    tables = {f"document_topics{suffix}": _documents(results)}
    if whole := results.whole:
        kept = {k: np.take(x, whole.rows) for k, x in results.kept.items() if k != PARAGRAPH}
        tables[f"text_topics{suffix}"] = whole.table(results.names, kept)
    return tables


def _documents(results: Results) -> Columns:
    ids = np.arange(len(results.lengths)) if results.ids is None else results.ids
    columns: dict[str, Column] = {"id": ids}
    if results.timeline is not None and results.has_drift:
        labels = np.array([*results.timeline.periods, None], object)
        columns["period"] = labels[results.timeline.document_periods]
    if results.groups is not None:
        columns["group"] = results.groups
    columns |= {"words": results.lengths, "empty": results.is_empty}
    return beside(beside(columns, topic_columns(results.proportions, results.names)), results.kept)


def _listed(words: list[str]) -> str:
    return " ".join(word.replace(" ", "_") for word in words)


def _word_index(results: Results, topic_word: np.ndarray, shares: np.ndarray) -> list[list[Any]]:
    """The commonest words, each with up to three topics and the percent of its uses in them."""
    uses = topic_word.T * np.nan_to_num(shares, nan=1) + 1e-30
    words = topic_summaries.largest(uses.sum(1), _SEARCHED_WORDS)
    uses = 100 * uses[words] / uses[words].sum(1, keepdims=True)
    leading = topic_summaries.largest(uses, 3).tolist()
    index = []
    for word, percents, best in zip(words, uses, leading, strict=True):
        shown = [[k, round(percents[k])] for k in best if percents[k] >= 5 or k == best[0]]
        index.append([str(results.vocabulary[word]), *shown])
    return index


def _collapsed(results: Results, scores: dict[str, float]) -> bool:
    """Whether documents get much the same proportions whatever their words."""
    rows = np.flatnonzero(results.lengths)
    if len(rows) < 2 or results.proportions.shape[1] < 2:
        return False
    columns = (column[rows] for column in results.proportions.T)
    total_variation = sum(np.abs(column - column.mean()).mean() for column in columns) / 2
    is_unused = scores.get("kl", math.inf) < _COLLAPSED_KL or scores.get("active_units") == 0
    return bool(total_variation < _COLLAPSED_DISTANCE or is_unused)
