"""Which words each group favours within a topic.

They are log-odds ratios with the topic's own words as a prior, as in *Fightin' Words* (Monroe,
Colaresi and Quinn). A word counts once in a text, so that one long text cannot make a habit.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

_PRIOR_TOKENS = 100
_LEAST_TEXTS = 2


def table(
    by_topic: Iterable[sparse.csr_matrix],
    groups: np.ndarray,
    group_names: Sequence[object],
    words: Sequence[str],
    count: int,
) -> pd.DataFrame:
    """Each group's `count` most favoured words in each topic.

    Args:
        by_topic: For each topic, [D, V] how far each word is used for it, at most once a text.
        groups: [D] numbers from 0, or -1 for a document that does not count.
        group_names: [G].
        words: [V].
        count: The most rows for a topic and a group.
    """
    rows = np.flatnonzero(groups >= 0)
    entries = np.ones(len(rows), np.float32), (groups[rows], rows)
    members = sparse.csr_matrix(entries, (len(group_names), len(groups)))
    parts = []
    for topic, uses in enumerate(by_topic):
        part = _favoured((members @ uses).tocoo())
        parts.append(part.groupby("group").head(count).assign(topic=topic))
    frame = pd.concat(parts, ignore_index=True)
    frame["group"] = pd.Series([group_names[group] for group in frame["group"]])
    frame["word"] = np.array(words, object)[frame["word"]]
    return frame[["topic", "group", "word", "z_score", "log_odds", "texts"]]


def _favoured(uses: sparse.coo_matrix) -> pd.DataFrame:
    """From [G, V] uses to the words that a group has more than the others, the surest first."""
    by_group, by_word = (np.asarray(uses.sum(axis), float).ravel() for axis in (1, 0))
    is_common = uses.data >= _LEAST_TEXTS
    group, word, own = uses.row[is_common], uses.col[is_common], uses.data[is_common]
    prior = _PRIOR_TOKENS * by_word[word] / by_word.sum() + 0.5
    sides = np.array([own, (by_word[word] - own).clip(0)]) + prior
    totals = np.array([by_group[group], by_word.sum() - by_group[group]]) + _PRIOR_TOKENS + 1
    mine, theirs = np.log(sides / (totals - sides))
    z_scores = (mine - theirs) / np.sqrt((1 / sides).sum(0))
    columns = {"group": group, "word": word, "z_score": z_scores, "log_odds": mine - theirs}
    frame = pd.DataFrame(columns | {"texts": own})[z_scores > 0]
    return frame.sort_values(["group", "z_score", "word"], ascending=[True, False, True])
