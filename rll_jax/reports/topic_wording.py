"""The part of the topic report that shows how each group puts each topic."""

from typing import Any

import pandas as pd

_MOST_GROUPS = 6
_WORDS = 8
# A topic has thousands of words, so a z-score of 2 would list some by chance alone.
LEAST_Z_SCORE = 2.5


def build(wording: pd.DataFrame) -> dict[str, Any]:
    """Takes what `TopicModel.wording` returns. Of many groups, it keeps the most distinctive."""
    clear = wording[wording["z_score"] >= LEAST_Z_SCORE]
    chosen = clear["group"].value_counts().index[:_MOST_GROUPS]
    if wording["group"].nunique() <= _MOST_GROUPS:
        chosen = wording["group"]
    groups = sorted({*chosen}, key=str)
    lists = clear.groupby(["topic", "group"])["word"].agg(lambda words: [*words][:_WORDS]).to_dict()
    rows = {
        topic: [lists.get((topic, group), []) for group in groups]
        for topic in clear.loc[clear["group"].isin(groups), "topic"].unique()
    }
    return {
        "groups": groups,
        "total": wording["group"].nunique(),
        "rows": rows,
        "least": LEAST_Z_SCORE,
    }
