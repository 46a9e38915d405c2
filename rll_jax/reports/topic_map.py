"""Lays topics out on a plane, so that those with similar words lie near each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import manifold, metrics

_LETTER_WIDTH = 6.2
_LINE_HEIGHT = 16


def positions(topic_word: np.ndarray) -> np.ndarray:
    """[K, 2] from 0 to 1, by multidimensional scaling of [K, V] topics' Hellinger distances."""
    distances = metrics.euclidean_distances(np.sqrt(topic_word, dtype=float))
    # A floor keeps identical topics from landing on one point, where nothing could part them.
    distances += 1e-3 * (1 - np.eye(len(distances)))
    points = manifold.smacof(distances, n_init=4, eps=1e-6, random_state=0)[0]
    return (points - points.min(axis=0)) / np.ptp(points, axis=0)


def layout(
    points: np.ndarray, shares: np.ndarray, names: Sequence[str], *, narrow: bool = False
) -> dict[str, Any]:
    """Places a circle for each topic.

    Args:
        points: Their `positions`.
        shares: [K], which set the circles' areas.
        names: [K] short labels, which go under the circles unless there are too many.
        narrow: Whether the map is for a phone.

    Returns:
        The map's "size" in pixels, and its "circles".
    """
    num_topics = len(shares)
    width, row, most_names, scale = (360, 22, 40, 0.55) if narrow else (1000, 14, 70, 1)
    size = np.array([width, np.clip(row * num_topics, 380, 900)])
    named = num_topics <= most_names
    names = names if named else [""] * num_topics
    radii = 3 + scale * min(32, 180 / np.sqrt(num_topics)) * np.sqrt(shares / shares.max())
    name_widths = _LETTER_WIDTH * np.array([len(name) for name in names])
    caption = _LINE_HEIGHT if named else 0
    boxes = np.stack([np.maximum(2 * radii, name_widths), 2 * radii + caption], axis=1) + 8
    points = _separate(boxes / 2 + points * (size - boxes), boxes, size)
    circles = [
        {"topic": topic, "x": x, "y": y - caption / 2, "radius": radius, "name": name}
        for topic, ((x, y), radius, name) in enumerate(zip(points, radii, names, strict=True))
    ]
    return {"size": size, "circles": circles}


def _separate(centres: np.ndarray, boxes: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Nudges [K, 2] boxes apart, each pair along the axis where it overlaps least."""
    for _ in range(100):
        offsets = centres[:, None] - centres
        overlap = np.maximum((boxes[:, None] + boxes) / 2 - np.abs(offsets), 0)
        push = np.sign(offsets) * overlap * (overlap <= overlap[..., ::-1])
        if np.abs(push).max() < 1:
            break
        centres = np.clip(centres + push.sum(axis=1) / 2, boxes / 2, size - boxes / 2)
    return centres
