"""Plots and thumbnails for the pages, as data URIs.

Users' text is never drawn here. Captions and legends are HTML, so that the reader's browser
supplies the fonts of any script.
"""

import base64
import io
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from rll_jax.evaluation.classification import Calibration
from rll_jax.io import pictures
from rll_jax.reports.spreadsheet import Column

History = Sequence[Mapping[str, float]]

# The first six follow Okabe and Ito's palette for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#59636e")
# The same hues, light enough for a dark page.
DARK_COLOURS = (
    "#3d9be0",
    "#f07f2e",
    "#2fc39a",
    "#e08fbd",
    "#f0c04a",
    "#a5dcfa",
    "#a98be0",
    "#a7b1bc",
)
MUTED = "#59636e"
_RULE = "#dfe3e8"
_IN_THE_DARK = dict(zip(COLOURS, DARK_COLOURS, strict=True)) | {_RULE: "#36414e"}


class Picture(Figure):
    """A figure that shows itself in a notebook, whether or not pyplot was ever used."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


class Plot(NamedTuple):
    """One picture for a light page and one for a dark page, since an image cannot inherit CSS."""

    light: str
    dark: str
    figure: Figure | None = None


class Curve(NamedTuple):
    """A plot along the epochs, and which kinds of line it holds."""

    plot: Plot
    training: bool
    validation: bool


def colour(index: int) -> str:
    """Returns the colour of a run or a line."""
    return COLOURS[index % len(COLOURS)]


def style(axes: Axes, grid: Literal["x", "y"] = "y") -> None:
    """Gives axes the pages' look."""
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(_RULE)
    axes.tick_params(length=0, labelsize=8.5, labelcolor=MUTED)
    axes.grid(axis=grid, color=_RULE, linewidth=0.6)
    axes.set_axisbelow(True)


def figure_of(axes: Axes) -> Figure:
    """The figure that some axes are in."""
    assert isinstance(axes.figure, Figure)
    return axes.figure


def training_curves(
    histories: Sequence[History], *, apart: Collection[str] = ()
) -> dict[str, Curve]:
    """Returns one plot for each quantity that any run logged, with its validation form dashed.

    Args:
        histories: Each run's.
        apart: Validation keys that get their own plot, being on another scale than their namesake.
    """
    panels: dict[str, Axes] = {}
    drawn = set()
    for run, history in enumerate(histories):
        for key in dict.fromkeys(key for row in history for key in row):
            if key in ("epoch", "step"):
                continue
            name = key if key in apart else key.removeprefix("validation_")
            validation = key.startswith("validation_")
            drawn.add((name, validation))
            if name not in panels:
                panels[name] = _axes("Epoch", name.replace("_", " ").capitalize())
                panels[name].xaxis.set_major_locator(_whole_numbers())
            numbered = enumerate(history, 1)
            points = [(row.get("epoch", i), row[key]) for i, row in numbered if key in row]
            # Rings tell validation apart even after one epoch, when there is no line to dash.
            panels[name].plot(
                *np.array(points, float).T,
                color=colour(run),
                linestyle="--" if validation else "-",
                linewidth=1.5,
                marker="o" if validation else "." if len(points) < 10 else "",
                markersize=5,
                markevery=len(points) // 10 + 1,
                fillstyle="none" if validation else "full",
            )
    return {
        name: Curve(_svg(axes), (name, False) in drawn, (name, True) in drawn)
        for name, axes in panels.items()
    }


def reliability(calibration: Calibration, run: int) -> Plot:
    """Plots accuracy against confidence, with each bin's area showing its count."""
    axes = _axes("Probability given to the prediction", "Share that is right")
    axes.plot([0, 1], [0, 1], color=MUTED, linewidth=0.8, linestyle=":")
    used = calibration.count > 0
    x, y = calibration.confidence[used], calibration.accuracy[used]
    area = 10 + 200 * calibration.count[used] / calibration.count.sum()
    axes.plot(x, y, color=colour(run), linewidth=1)
    axes.scatter(x, y, area, color=colour(run), zorder=3, clip_on=False)
    return _svg(axes)


def predicted_against_true(targets: np.ndarray, predictions: np.ndarray) -> Plot:
    """Plots a point for each example."""
    axes = _axes("True", "Predicted", width=4.4)
    axes.axline((targets[0], targets[0]), slope=1, color=MUTED, linewidth=0.8, linestyle=":")
    axes.plot(
        targets, predictions, ".", color=colour(0), alpha=0.45, markersize=4, markeredgewidth=0
    )
    return _svg(axes)


def f1_by_rank(f1: Sequence[np.ndarray]) -> Plot:
    """Plots each run's F1 for classes that are too many to name."""
    axes = _axes("Classes, from most to fewest training examples", "F1", width=4.4)
    for run, values in enumerate(f1):
        axes.plot(np.arange(len(values)) + 1, values, ".", color=colour(run), alpha=0.75)
    axes.set_ylim(-0.04, 1.04)
    return _svg(axes)


def against_topic_count(counts: Column, values: Column, score: str) -> Plot:
    """Plots a score against the number of topics."""
    axes = _axes("Topics", score.replace("_", " ").capitalize())
    axes.plot(counts, np.array(values, float), "o-", color=colour(0), markersize=4)
    axes.xaxis.set_major_locator(_whole_numbers())
    return _svg(axes)


def heat_map(shares: np.ndarray) -> Plot:
    """Draws one pixel for each share from 0 to 1, on a root scale that keeps small ones visible."""

    def draw(ink: str) -> str:
        pixels = np.full((*shares.shape, 4), colors.to_rgba(ink))
        pixels[..., 3] = np.sqrt(shares)
        return _png(Image.fromarray((255 * pixels).round().astype(np.uint8)))

    return Plot(draw("#08458a"), draw("#a5dcfa"))


def thumbnail(image: pictures.Photo) -> str:
    """Shrinks a photo, or an [H, W] or [H, W, C] image of integers to 255 or of floats to 1."""
    if not isinstance(image, np.ndarray):
        image = np.asarray(ImageOps.contain(pictures.as_picture(image), (96, 96)))
    pixels = np.atleast_3d(image).astype(float)
    if image.dtype.kind == "f" or pixels.max() <= 1:
        pixels *= 255
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    small = Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8))
    small.thumbnail((96, 96))
    return _png(small)


def _axes(xlabel: str, ylabel: str = "", *, width: float = 3.6) -> Axes:
    # Fixed margins spare a layout pass, and line up the plots of one row.
    axes = Picture(figsize=(width, 2.5)).add_axes((0.6 / width, 0.17, 1 - 0.7 / width, 0.76))
    style(axes)
    axes.set_xlabel(xlabel, color=MUTED, fontsize=8.5)
    axes.set_ylabel(ylabel, color=MUTED, fontsize=8.5, parse_math=False)
    axes.ticklabel_format(useOffset=False)
    return axes


def _whole_numbers() -> ticker.Locator:
    return ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def _svg(axes: Axes) -> Plot:
    file = io.StringIO()
    figure_of(axes).savefig(file, format="svg", transparent=True, metadata={"Date": None})
    light = file.getvalue()
    dark = re.sub("|".join(_IN_THE_DARK), lambda match: _IN_THE_DARK[match[0]], light)
    light, dark = (_data_uri("image/svg+xml", text.encode()) for text in (light, dark))
    return Plot(light, dark, figure_of(axes))


def _png(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "png")
    return _data_uri("image/png", file.getvalue())


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
