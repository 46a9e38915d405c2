"""The topics' shares along time, for any model. Each whole text counts once."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rll_jax.evaluation import topic_summaries
from rll_jax.reports import curves
from rll_jax.reports.spreadsheet import Columns, beside
from rll_jax.reports.topic_results import Results, Timeline, topic_columns
from rll_jax.reports.topic_themes import Means

_SPARK_WIDTH, _SPARK_HEIGHT = 96, 26
_LEAST_TEXTS_FOR_SPARK = 5


class PeriodShares(NamedTuple):
    """For T periods, their labels, [T, K] shares, and how many texts and documents they have."""

    periods: np.ndarray
    shares: Means
    texts: np.ndarray
    documents: np.ndarray

    @classmethod
    def of(cls, results: Results, timeline: Timeline) -> Self:
        """Averages the texts that count."""
        periods = np.array([str(period) for period in timeline.periods], object)
        of_texts = timeline.document_periods[results.all_texts.rows]
        shares = Means.of_shares(results, of_texts, len(periods))
        texts = topic_summaries.group_sizes(of_texts, results.is_counted, len(periods))
        is_filled = results.lengths > 0
        documents = topic_summaries.group_sizes(timeline.document_periods, is_filled, len(periods))
        return cls(periods, shares, texts, documents)

    def tables(self, names: Any) -> dict[str, Columns]:
        """period_shares.csv and period_intervals.csv."""
        sizes = {"period": self.periods, "documents": self.documents}
        wide = beside(
            beside(sizes, topic_columns(self.shares.values, names)), {"texts": self.texts}
        )
        period, topic = np.indices(self.shares.values.shape).reshape(2, -1)
        long = {"period": self.periods[period], "texts": self.texts[period], "topic": topic}
        long |= zip(("share", "low", "high"), map(np.ravel, self.shares), strict=True)
        return {"period_shares.csv": wide, "period_intervals.csv": long}

    def curves(self) -> curves.Curves:
        """For a figure."""
        lines = np.transpose(self.shares, (2, 0, 1))[:, None]
        return curves.Curves(
            "Period", "", "Share of a text", pd.Index(self.periods, object), [""], lines
        )

    def sparks(self) -> list[tuple[str, float]]:
        """Each topic's small line from 0 to its peak, and that peak, without thin periods."""
        shown = np.flatnonzero(self.texts >= min(_LEAST_TEXTS_FOR_SPARK, max(self.texts.max(), 1)))
        if len(shown) < 2:
            return []
        xs = np.interp(shown, shown[[0, -1]], [1, _SPARK_WIDTH - 1])
        return [
            (curves.points(xs, np.interp(x, [0, x.max() + 1e-9], [_SPARK_HEIGHT, 1])), x.max())
            for x in self.shares.values[shown].T
        ]
