"""Piecewise linear embeddings of a table's numbers, in JAX or in NumPy."""

from typing import Any

import numpy as np


def with_ramps(inputs: Any, embedded: tuple[int, ...], knots: Any) -> Any:
    """[B, F + pieces x embedded] what an `EmbeddingMLP`'s layers see."""
    xp = inputs.__array_namespace__()
    widths = xp.diff(knots, axis=0)
    slopes = xp.where(widths > 1e-6, 1 / xp.maximum(widths, 1e-6), 0)
    numbers = inputs[:, None, np.array(embedded, int)]
    ramps = xp.clip((numbers - knots[:-1]) * slopes, 0, 1) - 0.5
    return xp.hstack([inputs, ramps.reshape(len(inputs), -1)])
