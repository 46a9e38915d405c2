"""The topic report's plots as Matplotlib figures, for a paper or a slide."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from rll_jax.reports import page, plots
from rll_jax.reports.curves import Curves
from rll_jax.reports.topic_effects import Forest
from rll_jax.reports.topic_tree import Tree

# In inches.
_WIDTH, _ROW, _NAMES = 7.0, 0.24, 2.5
_PANEL_WIDTH, _PANEL_HEIGHT = 2.5, 1.85
_MOST_PANELS = 60
_NAME_LENGTH = 34


def estimates(
    lines: np.ndarray,
    order: Sequence[int],
    names: Sequence[str],
    label: str,
    groups: Sequence[str] = ("",),
) -> Figure:
    """A row for each topic, with a dot and an interval for each group, from [K, G, 3] shares."""
    axes = _rows([names[topic] for topic in order], label, 1 + (len(groups) - 1) / 3)
    for group, name in enumerate(groups):
        places = np.arange(len(order)) + 0.7 * ((group + 0.5) / len(groups) - 0.5)
        values, low, high = lines[order, group].T
        axes.hlines(places, low, high, color=plots.colour(group), linewidth=1.3)
        marker = "osD^v"[group // len(plots.COLOURS) % 5]
        axes.plot(values, places, marker, color=plots.colour(group), markersize=4, label=name)
    axes.axvline(0, color=plots.MUTED, linewidth=0.8)
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    if len(groups) > 1:
        axes.legend(axes.lines[:-1], [page.shorten(x, 24) for x in groups], fontsize=8.5)
    return plots.figure_of(axes)


def means(view: Curves, order: Sequence[int], names: Sequence[str]) -> Figure:
    """`estimates` for each value of a column, in each group."""
    groups = [
        f"{view.along} {label}" + (f", {group}" if group else "")
        for group in view.groups
        for label in view.labels
    ]
    lines = view.lines.swapaxes(2, 3).reshape(len(view.lines), -1, 3)
    return estimates(lines, order, names, "Expected share of a text, with 95% intervals", groups)


def forest(plot: Forest, names: Sequence[str]) -> Figure:
    """One term's effects. A dot is filled if its effect is clear."""
    rows, places = plot.rows, np.arange(len(plot.rows))
    label = f"{page.shorten(plot.term, 60)}\nPercentage points of a text, with 95% intervals"
    axes = _rows([names[topic] for topic in rows["topic"]], label)
    axes.axvline(0, color=plots.MUTED, linewidth=0.8)
    axes.hlines(places, 100 * rows["low"], 100 * rows["high"], color=plots.colour(0), linewidth=1.3)
    fills = np.where(rows["is_clear"], plots.colour(0), "white")
    axes.scatter(100 * rows["estimate"], places, 22, fills, edgecolors=plots.colour(0), zorder=3)
    return plots.figure_of(axes)


def panels(view: Curves, names: Sequence[str]) -> Figure:
    """A panel for each topic, those that change most first."""
    topics = view.by_change()[:_MOST_PANELS]
    columns = min(len(topics), 4 if len(topics) < 25 else 6)
    rows = math.ceil(len(topics) / columns)
    width, height = _PANEL_WIDTH * columns + 0.4, _PANEL_HEIGHT * rows + 0.8
    figure = plots.Picture(figsize=(width, height))
    edges = {"left": 0.75 / width, "right": 1 - 0.35 / width, "top": 1 - 0.6 / height}
    grid = figure.add_gridspec(
        rows, columns, bottom=0.6 / height, wspace=0.35, hspace=0.55, **edges
    )
    positions = view.positions
    for place, topic in enumerate(topics):
        axes = figure.add_subplot(grid[place])
        plots.style(axes)
        for group, (values, low, high) in enumerate(view.lines[topic]):
            colour = plots.colour(group)
            axes.fill_between(positions, low, high, color=colour, alpha=0.18, linewidth=0)
            marker = "." if np.isnan(values).any() else ""
            axes.plot(positions, values, color=colour, linewidth=1.3, marker=marker, markersize=3)
        axes.set_xticks(*zip(*view.ticks(), strict=True), size=7.5)
        axes.set_yticks(*zip(*view.levels(topic), strict=True), size=7.5)
        axes.set_title(page.shorten(names[topic], 28), size=9, y=1)
    figure.supxlabel(page.shorten(view.along, 60), y=0.1 / height, size=9.5)
    figure.supylabel(page.shorten(view.quantity, 60), x=0.1 / width, size=9.5)
    if view.by:
        labels = [page.shorten(f"{view.by}: {group}", 36) for group in view.groups]
        figure.legend(axes.lines, labels, loc="upper center", ncols=4, frameon=False, fontsize=9)
    return figure


def tree(joined: Tree, names: Sequence[str]) -> Figure:
    """The topics, joined at their likeness."""
    axes = _rows([names[topic] for topic in joined.leaves], "Likeness of their words")
    axes.add_collection(LineCollection(list(joined.branches), color=plots.colour(0), linewidth=1.2))
    axes.set_xlim(1, -0.01)
    return plots.figure_of(axes)


def topic_map(layout: Mapping[str, Any]) -> Figure:
    """The page's map."""
    width, height = layout["size"]
    figure = plots.Picture(figsize=(width / 100 + 0.5, height / 100 + 0.5))
    left, bottom = 40 / (width + 50), 40 / (height + 50)
    axes = figure.add_axes((left, bottom, width / (width + 50), height / (height + 50)))
    axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
    axes.set(xlabel="First scaled direction", ylabel="Second scaled direction")
    x, y, radii = np.array([[one[k] for k in ("x", "y", "radius")] for one in layout["circles"]]).T
    axes.scatter(x, y, (1.44 * radii) ** 2, color=plots.colour(0), alpha=0.25)
    for circle in layout["circles"]:
        place = circle["x"], circle["y"]
        axes.text(*place, circle["topic"], ha="center", va="center", size=8, color=plots.colour(0))
        axes.text(place[0], place[1] + circle["radius"] + 12, circle["name"], ha="center", size=8)
    return figure


def _rows(names: Sequence[str], label: str, spacing: float = 1) -> Axes:
    """Axes with a named row for each topic. Fixed margins spare a layout pass."""
    height = min(_ROW * spacing * len(names), 100) + 0.85
    box = _NAMES / _WIDTH, 0.7 / height, 1 - (_NAMES + 0.25) / _WIDTH, 1 - 0.85 / height
    axes = plots.Picture(figsize=(_WIDTH, height)).add_axes(box)
    plots.style(axes, grid="x")
    axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
    axes.set_xlabel(label, size=9)
    # Plain texts cost a fraction of what ticks do.
    for place, name in enumerate(names):
        text, where = page.shorten(name, _NAME_LENGTH), axes.get_yaxis_transform()
        axes.text(-0.02, place, text, transform=where, ha="right", va="center", size=8.5)
    return axes
