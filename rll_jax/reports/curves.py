"""Each topic's share along some column, in a form that both the page and a figure draw."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib import dates, ticker

_MOST_VALUES_AS_POINTS = 7
_MOST_DRAWN_POINTS = 120
# A panel on the page, in pixels: its size, and the edges of its plot.
WIDTH, HEIGHT = 240, 132
_LEFT, _RIGHT, _TOP, _BOTTOM = 40, 226, 8, 98

Ticks = list[tuple[float, str]]


class Curves(NamedTuple):
    """Estimates for K topics at M values, in each of G groups.

    Attributes:
        along: What the values are.
        by: What the groups are, or "".
        quantity: What is estimated.
        at: [M] the values, in rising order.
        groups: [G] their names, or one "".
        lines: [K, G, 3, M] the estimates, and their bands' low and high ends.
    """

    along: str
    by: str
    quantity: str
    at: pd.Index
    groups: list[str]
    lines: np.ndarray

    @classmethod
    def of_expected_shares(cls, frame: pd.DataFrame) -> Self:
        """Takes what `TopicModel.expected_shares` returns."""
        along, *by = map(str, frame.columns[1 : frame.columns.get_loc("estimate")])
        at = pd.Index(frame[along].unique())
        groups = list(map(_spelled, frame[by[0]].unique())) if by else [""]
        lines = frame[["estimate", "low", "high"]].to_numpy().reshape(-1, len(groups), len(at), 3)
        return cls(along, "".join(by), "Share of a text", at, groups, lines.swapaxes(2, 3))

    @property
    def is_continuous(self) -> bool:
        """Whether there are numbers or dates enough for a line."""
        return self.at.dtype.kind in "iufM" and len(self.at) > _MOST_VALUES_AS_POINTS

    @property
    def labels(self) -> list[str]:
        """[M] the values as text."""
        return list(map(_spelled, self.at))

    @property
    def positions(self) -> np.ndarray:
        """[M] their places along an axis. Dates count in days, and categories one by one."""
        if self.at.dtype.kind == "M":
            return dates.date2num(self.at)
        is_number = self.at.dtype.kind in "iuf"
        return self.at.to_numpy(float) if is_number else np.arange(len(self.at), dtype=float)

    def ticks(self) -> Ticks:
        """A few places along that axis, with their labels."""
        positions = self.positions
        if self.at.dtype.kind not in "iuf":
            labels, places = self.labels, np.linspace(0, len(positions) - 1, 3).round().astype(int)
            return [(positions[place], labels[place]) for place in np.unique(places)]
        rounded = _rounded(positions[0], positions[-1], 4)
        return [(x, f"{x:.10g}") for x in rounded if positions[0] <= x <= positions[-1]]

    def levels(self, topic: int) -> Ticks:
        """The ticks of a topic's vertical axis, which span 0 and its bands."""
        values = np.append(self.lines[topic], 0)
        return percent_ticks(np.nanmin(values), np.nanmax(values), 3)

    def by_change(self) -> list[int]:
        """The topics, those whose estimates vary most first."""
        estimates = np.nan_to_num(self.lines[:, :, 0])
        return np.argsort(-np.ptp(estimates, axis=(1, 2)), kind="stable").tolist()

    def panels(self) -> Iterator[dict[str, Any]]:
        """For each topic, what the page draws, in pixels."""
        step = -(-len(self.at) // _MOST_DRAWN_POINTS)
        drawn, positions = (
            np.union1d(np.arange(0, len(self.at), step), len(self.at) - 1),
            self.positions,
        )

        def across(x: Any) -> Any:
            return np.interp(x, positions[[0, -1]], [_LEFT, _RIGHT]).round(1)

        for topic in self.by_change():
            levels = self.levels(topic)
            lines = np.where(
                np.isnan(self.lines[topic]), self.lines[topic, :, :1], self.lines[topic]
            )
            heights = np.interp(lines[..., drawn], [levels[0][0], levels[-1][0]], [_BOTTOM, _TOP])
            xs = across(positions[drawn])
            yield {
                "topic": topic,
                "ticks": [(across(x), label) for x, label in self.ticks()],
                "levels": zip(
                    np.linspace(_BOTTOM, _TOP, len(levels)).round(1),
                    (x for _, x in levels),
                    strict=True,
                ),
                "lines": [
                    (points(xs, mean), f"{points(xs, low)} {points(xs[::-1], high[::-1])}")
                    for mean, low, high in heights
                ],
            }


def points(xs: Any, ys: Any) -> str:
    """An SVG polyline's.

    >>> points(np.array([0, 10]), np.array([2.04, 3]))
    '0.0,2.0 10.0,3.0'
    """
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))


def percent_ticks(least: float, largest: float, steps: int, unit: str = "%") -> Ticks:
    """Round, even steps that span two shares.

    >>> [label for _, label in percent_ticks(0, 0.27, 3)]
    ['0%', '10%', '20%', '30%']
    """
    return [
        (x, f"{100 * x:z.6g}{unit}") for x in _rounded(least, max(largest, least + 1e-6), steps)
    ]


def _rounded(least: float, largest: float, steps: int) -> list[float]:
    locator = ticker.MaxNLocator(steps, steps=[1, 2, 5, 10])
    return [round(x, 12) for x in locator.tick_values(least, largest)]


def _spelled(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
