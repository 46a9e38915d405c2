"""What fitted topics say about a corpus: pairs, typical documents, and words that change.

A document's length is its number of words in the vocabulary. An empty one has only the prior's
proportions, so it counts nowhere. A group is a period or any other number from 0; -1 is none.
"""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

_AMPLE_LENGTH = 20
_LEAST_LIFT = 1.1
_COMPARED_CHARACTERS = 200
_NOT_WORD = re.compile(r"\W+")


def group_sizes(groups: np.ndarray, is_counted: np.ndarray, num_groups: int) -> np.ndarray:
    """Returns [G] how many of the members that count are in each group."""
    return np.bincount(groups[is_counted & (groups >= 0)], minlength=num_groups)


def repeated(texts: Iterable[object]) -> np.ndarray:
    """Marks the texts that start as an earlier one does, but for letter case and punctuation.

    >>> repeated(["Love it!", "love it", "Loved it", "", ""]).tolist()
    [False, True, False, False, False]
    """
    starts = (str(text).lstrip()[:_COMPARED_CHARACTERS].casefold() for text in texts)
    keys = pd.Index([_NOT_WORD.sub("", start) for start in starts], object)
    return keys.duplicated() & (keys != "")


def unused_topics(proportions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns the topics that documents hardly use.

    These have under half an even share and lead fewer than one document in 10,000. Share alone
    would not do: a prior keeps a dead topic's above 0, and a rare subject's is small too.
    """
    num_topics = proportions.shape[1]
    led = np.bincount(proportions.argmax(axis=1)[lengths > 0], minlength=num_topics)
    small = lengths.astype(bool) @ proportions < 0.5 * led.sum() / num_topics
    return np.flatnonzero(small & (led < led.sum() / 10_000))


def pairs(proportions: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, ...]:
    """Both topics and the lift of each pair that shares documents more than usual, best first.

    Correlations would not do: proportions sum to 1, so all of them may be negative.
    """
    used = proportions[lengths > 0]
    together = (used.T @ used).astype(float)
    np.fill_diagonal(together, 0)
    usual = np.outer(together.sum(1), together.sum(1))
    np.fill_diagonal(usual, 0)
    lifts = np.triu(together * usual.sum() / (usual * together.sum()).clip(1e-30))
    first, second = np.nonzero(lifts > _LEAST_LIFT)
    order = np.argsort(-lifts[first, second], kind="stable")
    return first[order], second[order], lifts[first, second][order]


def typical_documents(proportions: np.ndarray, lengths: np.ndarray, count: int = 5) -> np.ndarray:
    """Finds the documents with the largest proportion of each topic.

    A very short document is all one topic by chance. So a candidate needs 20 words, or the
    median length if that is less, and never has just one.

    Args:
        proportions: [D, K].
        lengths: [D].
        count: Documents per topic.

    Returns:
        [K, count] rows of `proportions`, most typical first, then -1 if candidates run out.
    """
    result = np.full((proportions.shape[1], count), -1)
    if np.any(lengths > 1):
        rows = np.flatnonzero(lengths >= min(_AMPLE_LENGTH, np.median(lengths[lengths > 1])))
        for topic, column in enumerate(proportions.T):
            result[topic, : len(rows)] = rows[largest(column[rows], count)]
    return result


def distinct_documents(proportions: np.ndarray, lengths: np.ndarray, count: int = 5) -> np.ndarray:
    """`typical_documents`, where each stands for one topic at most: that which has most of it."""
    ranked = typical_documents(proportions, lengths, 4 * count)
    topics, ranks = np.nonzero(ranked >= 0)
    rows, result = ranked[topics, ranks], np.full((len(ranked), count), -1)
    filled, used = np.zeros(len(ranked), int), set()
    for place in np.argsort(-proportions[rows, topics], kind="stable"):
        topic, row = topics[place], rows[place]
        if filled[topic] < count and row not in used:
            result[topic, filled[topic]] = row
            filled[topic] += 1
            used.add(row)
    return result


def typical_documents_by_group(
    proportions: np.ndarray,
    lengths: np.ndarray,
    groups: np.ndarray,
    num_groups: int,
    count: int = 3,
) -> np.ndarray:
    """Returns `typical_documents` within each period or group, as [G, K, count] rows or -1."""
    result = np.full((num_groups, proportions.shape[1], count), -1)
    for group in np.unique(groups[groups >= 0]):
        rows = np.flatnonzero(groups == group)
        best = typical_documents(proportions[rows], lengths[rows], count)
        result[group] = np.where(best >= 0, rows[best], -1)
    return result


def risers_and_fallers(
    topic_word: np.ndarray, count: int = 10, *, start: int = 0, end: int = -1
) -> tuple[np.ndarray, np.ndarray]:
    """Finds the words whose probability changed most between two periods.

    Args:
        topic_word: [T, K, V].
        count: Words per topic and direction.
        start: The earlier period.
        end: The later period.

    Returns:
        The words that rose and those that fell. Each is [K, min(count, V)], the largest change
        first, then -1 if no more words moved that way.
    """

    def rose(change: np.ndarray) -> np.ndarray:
        words = largest(change, count)
        return np.where(np.take_along_axis(change, words, axis=1) > 0, words, -1)

    change = topic_word[end] - topic_word[start]
    return rose(change), rose(-change)


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Returns the positions of up to `count` values along the last axis, largest first.

    >>> largest(np.array([0.2, 0.5, 0.3]), 2).tolist()
    [1, 2]
    """
    count = min(count, values.shape[-1])
    chosen = np.sort(np.argpartition(-values, count - 1)[..., :count])
    order = np.argsort(-np.take_along_axis(values, chosen, axis=-1), kind="stable")
    return np.take_along_axis(chosen, order, axis=-1)
