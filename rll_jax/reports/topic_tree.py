"""Joins topics into a tree by their words, and suggests which to merge."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial import distance
from sklearn.preprocessing import normalize

# A pair to merge is this share of the way from the median pair's likeness to 1.
_LEAST_LEAD = 0.2
_MOST_MERGES = 8
# The parts of a split are drawn this much nearer than they are, and so join first.
_AMONG_PARTS = 0.1


class Tree(NamedTuple):
    """K topics, from the top of a page to its bottom.

    Attributes:
        leaves: [K] the topics in that order.
        branches: [K - 1, 4, 2] the corners of each bracket: a likeness, and a place among those.
        merges: The pairs that are each other's nearest and much alike, with that likeness.
    """

    leaves: list[int]
    branches: np.ndarray
    merges: list[tuple[int, int, float]]

    @classmethod
    def of(cls, topic_word: np.ndarray, families: Sequence[str]) -> Self:
        """Likeness is the Bhattacharyya coefficient of two topics' [K, V] probabilities.

        Topics of one family are the parts of a split, and are never suggested for a merge.
        """
        unit = normalize(np.sqrt(topic_word, dtype=float))
        likeness, is_kin = (unit @ unit.T).clip(0, 1), np.equal.outer(families, families)
        distances = (1 - likeness) * np.where(is_kin, _AMONG_PARTS, 1)
        links = hierarchy.linkage(distance.squareform(distances, checks=False), "average")
        count = len(unit)
        leaves = hierarchy.leaves_list(links).tolist()
        members = [[topic] for topic in range(count)]
        ends = [(1.0, float(leaves.index(topic))) for topic in range(count)]
        branches = []
        for left, right in links[:, :2].astype(int):
            between = likeness[np.ix_(members[left], members[right])].mean()
            (x0, y0), (x1, y1) = ends[left], ends[right]
            joint = min(between, x0, x1)
            branches.append([(x0, y0), (joint, y0), (joint, y1), (x1, y1)])
            members.append(members[left] + members[right])
            ends.append((joint, (y0 + y1) / 2))
        return cls(leaves, np.array(branches), _merges(np.where(is_kin, 0, likeness)))


def _merges(likeness: np.ndarray) -> list[tuple[int, int, float]]:
    nearest = likeness.argmax(1).tolist()
    pairs = [
        (topic, other, float(likeness[topic, other]))
        for topic, other in enumerate(nearest)
        if topic < other and nearest[other] == topic
    ]
    usual = np.median(likeness[np.triu_indices(len(likeness), 1)])
    alike = (pair for pair in pairs if pair[2] > usual + _LEAST_LEAD * (1 - usual))
    return sorted(alike, key=lambda pair: -pair[2])[:_MOST_MERGES]
