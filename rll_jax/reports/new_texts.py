"""The report on texts that a topic model has not seen: new themes, and the topics that moved."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rll_jax.reports import page, topic_figures
from rll_jax.reports.spreadsheet import Columns, from_rows
from rll_jax.reports.topic_effects import Forest

TABLES = ("new_themes.csv", "new_theme_texts.csv", "topic_changes.csv")


class Quote(NamedTuple):
    """A text's id, and its start."""

    id: Any
    text: str


class Theme(NamedTuple):
    """A candidate for a new topic: how many texts have it, its words, and some of those texts."""

    texts: int
    words: list[str]
    quotes: list[Quote]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Results(page.About):
    """All that the report shows.

    Attributes:
        texts: How many count.
        searched: In how many of them themes were sought.
        themes: The largest first.
        members: A row for each text in a theme.
        strangest: The most novel texts that are in none.
        names: [K] the topics' numbers with their names or words.
        changes: For each topic: "topic", "name", "training_share", "share", their difference
            "estimate" with "low" and "high", and "q_value".
    """

    texts: int
    searched: int
    themes: Sequence[Theme]
    members: Columns
    strangest: Sequence[Quote]
    names: Sequence[str]
    changes: pd.DataFrame


def build(results: Results) -> page.Page:
    """Makes the page, its tables and its figure."""
    changes = results.changes.sort_values("estimate", ascending=False)
    forest = Forest("Now, less in training", changes.assign(is_clear=changes["q_value"] < 0.05))
    themes = from_rows(
        [
            {
                "theme": number,
                "texts": theme.texts,
                "words": " ".join(word.replace(" ", "_") for word in theme.words),
                "quote": theme.quotes[0].text if theme.quotes else "",
            }
            for number, theme in enumerate(results.themes)
        ]
    )
    by_topic = results.changes.rename(columns={"estimate": "change"})
    tables = (
        themes or {name: [] for name in ("theme", "texts", "words", "quote")},
        results.members,
        {str(name): np.asarray(column) for name, column in by_topic.items()},
    )
    return page.Page(
        "new_texts.html",
        dict(zip(TABLES, tables, strict=True)),
        figures={"topic_changes": functools.partial(topic_figures.forest, forest, results.names)},
        results=results,
        forest=forest,
        curves={},
    )
