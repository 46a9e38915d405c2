"""Lays topics out on a plane, so that those with similar words lie near each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import manifold, metrics

_SIZE = np.array([1000, 620])
_MARGIN = np.array([90, 60])
_LETTER_WIDTH = 6.5


def layout(topic_word: np.ndarray, shares: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """Places a circle and a name for each topic.

    Args:
        topic_word: [K, V] probabilities.
        shares: [K], which set the circles' areas.
        names: [K] short labels.

    Returns:
        The map's "size" in pixels, and its "circles", largest first. A name that would cover a
        larger topic's name is left out.
    """
    points = _scale(metrics.euclidean_distances(np.sqrt(topic_word, dtype=float)))
    points -= (points.max(axis=0) + points.min(axis=0)) / 2
    # One scale for both axes would waste the page's width, and the distances are rough anyway.
    extent = np.ptp(points, axis=0)
    points = _SIZE / 2 + points * (_SIZE - 2 * _MARGIN) / np.maximum(
        extent, extent.max() / 2 + 1e-6
    )
    radii = 3 + min(36, 180 / np.sqrt(len(shares))) * np.sqrt(shares / shares.max())
    circles = []
    taken: list[tuple[float, float, float]] = []
    for topic in np.argsort(-shares, kind="stable"):
        (x, y), radius = points[topic], radii[topic]
        below, reach = y + radius + 12, len(names[topic]) * _LETTER_WIDTH / 2
        free = all(abs(x - u) > reach + other or abs(below - v) > 13 for u, v, other in taken)
        if free:
            taken.append((x, below, reach))
        circles.append(
            {"topic": topic, "x": x, "y": y, "radius": radius, "name": names[topic] if free else ""}
        )
    return {"size": _SIZE, "circles": circles}


def _scale(distances: np.ndarray) -> np.ndarray:
    """Returns [K, 2] points whose distances approximate the given ones."""
    if distances.max() < 1e-4:
        return np.zeros((len(distances), 2))
    return manifold.smacof(distances, n_init=4, eps=1e-6, random_state=0)[0]
