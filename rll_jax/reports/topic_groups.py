"""The part of the topic report that compares groups of texts."""

from typing import Any

import numpy as np

from rll_jax.evaluation import topic_summaries
from rll_jax.io import values
from rll_jax.reports.spreadsheet import Column, Columns, beside
from rll_jax.reports.topic_results import Results, topic_columns
from rll_jax.reports.topic_themes import Means

_MOST_LISTED = 250
_MOST_CELLS = 100_000


def build(
    results: Results, groups: Column, overall: np.ndarray
) -> tuple[dict[str, Any], dict[str, Columns]]:
    """Returns the page's data, and the tables by name. `overall` is all texts' shares."""
    codes, names = values.sorted_groups(groups)
    documents = topic_summaries.group_sizes(codes, ~results.is_empty, len(names))
    codes, clusters = (
        np.where(results.is_counted, codes[results.all_texts.rows], -1),
        results.text_clusters,
    )
    shares, low, high = Means.of_shares(results, codes, len(names))
    texts = topic_summaries.group_sizes(codes, results.is_counted, len(names))
    pairs = np.unique(np.stack([codes, clusters])[:, codes >= 0], axis=1)
    sizes = {"documents": documents, "texts": texts}
    if results.clusters is not None:
        sizes["clusters"] = np.bincount(pairs[0], minlength=len(names))

    def largest(count: int) -> np.ndarray:
        return np.sort(np.argsort(-texts, kind="stable")[: min(count, np.count_nonzero(texts))])

    rows = [
        {
            "name": names[group],
            "sizes": {name: x[group] for name, x in sizes.items()},
            "shares": shares[group],
            "low": low[group],
            "high": high[group],
            "distinctive": [
                topic
                for topic in topic_summaries.largest(shares[group] - overall, 3)
                if shares[group, topic] > overall[topic]
            ],
        }
        for group in largest(_MOST_LISTED)
    ]
    percents = np.nan_to_num(100 * np.stack([shares, low, high], 2), nan=-1).round(1)
    view = {
        "rows": rows,
        "total": np.count_nonzero(texts),
        "peak": shares[texts > 0].max(initial=0),
        "overall": overall,
        "choices": [
            [str(names[x]), int(texts[x]), percents[x].tolist()]
            for x in largest(_MOST_CELLS // len(overall))
        ],
    }
    group, topic = np.indices(shares.shape).reshape(2, -1)
    by_cell = {"share": shares.ravel(), "low": low.ravel(), "high": high.ravel()}
    by_group = {name: x[group] for name, x in sizes.items()}
    wide = beside({"group": names, "documents": documents}, topic_columns(shares, results.names))
    return view, {
        "group_shares.csv": wide,
        "group_intervals.csv": {"group": names[group], **by_group, "topic": topic, **by_cell},
    }
