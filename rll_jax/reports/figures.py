"""Pictures of topics over time for a paper or a slide.

They follow the two in Dieng's talk "Structured Deep Generative Models". A path's suffix sets
the format: PNG, or anything else that matplotlib writes.
"""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from rll_jax import atomic
from rll_jax.errors import InputError
from rll_jax.evaluation import topic_summaries
from rll_jax.reports import figure_files, page, plots
from rll_jax.reports.spreadsheet import Column
from rll_jax.reports.timeline import spread
from rll_jax.reports.topic_results import WordBands

_INK = "#1c2530"


def save_top_words(
    path: str | os.PathLike[str],
    topic_word: np.ndarray,
    vocabulary: Column,
    periods: Column,
    topic: int,
    *,
    title: str | None = None,
    num_periods: int = 6,
    num_words: int = 10,
) -> Figure:
    """Draws one topic's top words at several periods, with new arrivals in colour.

    Args:
        path: The file to create or replace.
        topic_word: [T, K, V].
        vocabulary: [V].
        periods: [T] labels.
        topic: Which topic.
        title: The heading; by default the topic's number.
        num_periods: How many evenly spaced periods to show.
        num_words: Words per period.

    Returns:
        The figure that was saved.
    """
    shown = spread(np.arange(len(periods)), num_periods)
    top = topic_summaries.largest(topic_word[shown, topic], num_words)
    figure = plots.Picture(figsize=(max(1.7 * len(shown), 5), 0.25 * top.shape[1] + 1.5))
    axes = figure.add_axes((0.01, 0.01, 0.98, 0.98))
    axes.set(xlim=(-0.5, len(shown) - 0.5), ylim=(top.shape[1] + 2, -4))
    axes.set_axis_off()
    axes.set_prop_cycle(color=[plots.colour(0)])
    axes.plot(np.zeros(len(shown)), "o-")
    middle = (len(shown) - 1) / 2
    axes.text(middle, -2.6, title or f"Topic {topic}", ha="center", size=13, color=_INK)
    for column, (period, words) in enumerate(zip(shown, top, strict=True)):
        axes.text(column, -0.7, str(periods[period]), ha="center", weight="bold", color=_INK)
        for row, word in enumerate(words):
            colour = plots.colour(1) if column and word not in top[column - 1] else _INK
            axes.text(column, row + 1.4, page.shorten(vocabulary[word], 18), ha="center", c=colour)
    note = "Words in orange are not in the list to their left."
    axes.text(middle, top.shape[1] + 1.7, note, ha="center", size=8, color=plots.MUTED)
    return _save(path, figure)


def save_word_trends(
    path: str | os.PathLike[str],
    topic_word: np.ndarray,
    vocabulary: Column,
    periods: Column,
    words: Mapping[int, Sequence[str]] | None = None,
    *,
    titles: Mapping[int, str] | None = None,
    word_bands: WordBands | None = None,
) -> Figure:
    """Draws words' probabilities along time, with a panel for each of several topics.

    Args:
        path: The file to create or replace.
        topic_word: [T, K, V].
        vocabulary: [V].
        periods: [T] labels for the horizontal axis.
        words: The words to draw, by topic. A topic with none gets the two that rose most and the
            two that fell most. By default, the eight topics that changed most.
        titles: Headings by topic; by default its number and top words.
        word_bands: As in `Timeline`.

    Returns:
        The figure that was saved.

    Raises:
        InputError: If a word is not in the vocabulary.
    """
    drawn = word_trends(topic_word, vocabulary, periods, words, titles, word_bands)
    return _save(path, drawn)


def word_trends(
    topic_word: np.ndarray,
    vocabulary: Column,
    periods: Column,
    words: Mapping[int, Sequence[str]] | None,
    titles: Mapping[int, str] | None,
    word_bands: WordBands | None,
) -> Figure:
    """What `save_word_trends` draws."""
    if not words:
        change = np.abs(topic_word[-1] - topic_word[0]).sum(axis=1)
        words = dict.fromkeys(topic_summaries.largest(change, 8).tolist(), ())
    index = {word: i for i, word in enumerate(vocabulary)}
    if missing := [word for some in words.values() for word in some if word not in index]:
        raise InputError(f"These words are not in the vocabulary: {', '.join(missing)}.")
    changed = np.hstack(topic_summaries.risers_and_fallers(topic_word, 2))
    columns = min(len(words), 4)
    rows = math.ceil(len(words) / columns)
    figure = plots.Picture(figsize=(3.3 * columns, 3 * rows))
    figure.set_layout_engine("constrained", h_pad=0.1, hspace=0.06)
    time = np.arange(len(periods))
    for panel, (topic, chosen) in enumerate(words.items()):
        top = topic_summaries.largest(topic_word[:, topic].mean(axis=0), 3)
        ids = np.array([index[w] for w in chosen] or [i for i in changed[topic] if i >= 0] or top)
        axes = figure.add_subplot(rows, columns, panel + 1)
        plots.style(axes)
        axes.set_prop_cycle(color=plots.COLOURS)
        lines = axes.plot(topic_word[:, topic, ids], marker="." if len(time) < 10 else "")
        if word_bands is not None:
            lows, highs = word_bands(topic, ids)
            for line, low, high in zip(lines, lows.T, highs.T, strict=True):
                axes.fill_between(time, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        names = [page.shorten(vocabulary[i], 18) for i in ids]
        axes.legend(
            lines, names, loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2, frameon=False
        )
        title = page.shorten(f"{topic}: {', '.join(str(vocabulary[i]) for i in top)}", 36)
        axes.set_title(page.shorten((titles or {}).get(topic, title), 60), size=10, color=_INK)
        axes.set_xticks(spread(time, 4), [str(periods[t]) for t in spread(time, 4)])
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        if panel % columns == 0:
            axes.set_ylabel("Probability within the topic", color=plots.MUTED, size=9)
    return figure


def _save(path: str | os.PathLike[str], figure: Figure) -> Figure:
    with atomic.replacing(path) as temporary:
        figure_files.write(figure_files.literal(figure), Path(path).suffix[1:] or "png", temporary)
    return figure
