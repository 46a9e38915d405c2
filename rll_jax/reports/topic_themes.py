"""What the top of the topic report says of each theme. Every figure counts whole texts."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import stats

from rll_jax.evaluation import effects, least_squares
from rll_jax.reports.topic_results import Results

_LEVEL = 0.05
_MOST_NUMBERS = 4


class Means(NamedTuple):
    """Some means, and the ends of their 95% intervals. NaN where there is none."""

    values: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of_shares(cls, results: Results, groups: np.ndarray, count: int) -> Self:
        """[count, K] in the groups of the whole texts, where -1 is none."""
        groups = np.where(results.is_counted, groups, -1)
        shares, clusters = results.all_texts.proportions, results.text_clusters
        means, margins = effects.group_means(shares, groups, count, clusters)
        return cls(means, (means - margins).clip(0, 1), (means + margins).clip(0, 1))


class Trends(NamedTuple):
    """Each topic's share of the earlier and of the later half of the texts.

    Attributes:
        first_later: The period that starts the later half.
        earlier: [K].
        later: [K].
        directions: [K] "rising", "falling", or "steady" if chance would explain the change.
    """

    first_later: str
    earlier: np.ndarray
    later: np.ndarray
    directions: list[str]


class Themes(NamedTuple):
    """K topics in figures.

    Attributes:
        shares: [K] their mean parts of a text.
        texts: [K] in how many each is the largest, and larger than any dropped ones together.
        numbers: For some of the user's columns, their means in those texts.
        overall: The means of those columns in all the texts.
        trends: If the texts have dates.
        is_sampled: Whether all this is of a sample of the texts.
    """

    shares: Means
    texts: np.ndarray
    numbers: dict[str, Means]
    overall: dict[str, float]
    trends: Trends | None
    is_sampled: bool

    @classmethod
    def of(cls, results: Results) -> Self:
        """Summarises the texts that count."""
        proportions = results.all_texts.proportions
        count, everything = proportions.shape[1], np.zeros(len(proportions), int)
        is_led = proportions.max(1) >= 1 - proportions.sum(1)  # The rest is in dropped topics.
        leaders = np.where(results.is_counted & is_led, proportions.argmax(1), -1)
        numbers, overall = {}, {}
        for name, values in results.numbers.items():
            groups = np.where(np.isfinite(values), leaders, -1)
            if (groups >= 0).any():
                clusters = results.text_clusters
                means, margins = effects.group_means(values[:, None], groups, count, clusters)
                numbers[name] = Means(*(x[:, 0] for x in (means, means - margins, means + margins)))
                overall[name] = values[groups >= 0].mean()
        shares = Means(*(x[0] for x in Means.of_shares(results, everything, 1)))
        texts = np.bincount(leaders[leaders >= 0], minlength=count)
        return cls(shares, texts, numbers, overall, _trends(results), bool(results.sampled_from))

    @property
    def shown_numbers(self) -> list[str]:
        """The columns that the page has room for."""
        return list(self.numbers)[:_MOST_NUMBERS]

    def columns(self) -> dict[str, Any]:
        """What topics.csv gains."""
        columns: dict[str, Any] = {"sampled_texts" if self.is_sampled else "texts": self.texts}
        columns |= {"share_low": self.shares.low, "share_high": self.shares.high}
        if trends := self.trends:
            columns["trend"] = trends.directions
            columns |= {"earlier_share": trends.earlier, "later_share": trends.later}
        for name, means in self.numbers.items():
            columns |= zip((f"mean_{name}", f"low_{name}", f"high_{name}"), means, strict=True)
        return columns


def _trends(results: Results) -> Trends | None:
    if results.timeline is None:
        return None
    periods = results.timeline.document_periods[results.all_texts.rows]
    rows = np.flatnonzero(results.is_counted & (periods >= 0))
    occupied, sizes = np.unique(periods[rows], return_counts=True)
    if len(occupied) < 2:
        return None
    first_later = occupied[1 + np.abs(sizes.cumsum()[:-1] - len(rows) / 2).argmin()]
    halves = np.eye(2)[(periods[rows] >= first_later).astype(int)]
    shares = results.all_texts.proportions[rows].astype(float)
    clusters = np.unique(results.text_clusters[rows], return_inverse=True)[1]
    change = least_squares.regress(shares, halves, np.array([[-1.0, 1]]), clusters)
    p_values = 2 * stats.t.sf(np.abs(change.values) / change.errors.clip(1e-12), change.freedom)
    ways = np.where(change.values > 0, "rising", "falling")
    directions = np.where(effects.q_values(p_values) < _LEVEL, ways, "steady")[0].tolist()
    earlier, later = halves.T @ shares / halves.sum(0)[:, None]
    return Trends(str(results.timeline.periods[first_later]), earlier, later, directions)
