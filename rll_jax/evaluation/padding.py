"""Batches of one shape, for running a trained model over any number of rows."""

from collections.abc import Iterator

import numpy as np


def padded_rows(count: int, size: int) -> Iterator[np.ndarray]:
    """All rows in order, in batches of one size, so that one compiled program serves any count.

    >>> [rows.tolist() for rows in padded_rows(4, 3)]
    [[0, 1, 2], [3, 3, 3]]
    """
    return (np.minimum(start + np.arange(size), count - 1) for start in range(0, count, size))
