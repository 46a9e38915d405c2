"""Which examples go into each batch, and which are kept for validation."""

from collections.abc import Iterator

import numpy as np

# A smaller class needs every example for training.
_LEAST_TO_HOLD_OUT = 5


def padded_rows(count: int, size: int) -> Iterator[np.ndarray]:
    """All rows in order, in batches of one size, so that one compiled program serves any count.

    >>> [rows.tolist() for rows in padded_rows(4, 3)]
    [[0, 1, 2], [3, 3, 3]]
    """
    return (np.minimum(start + np.arange(size), count - 1) for start in range(0, count, size))


def epoch_indices(
    labels: np.ndarray, shape: tuple[int, int], *, balanced: bool, seed: int, epoch: int
) -> np.ndarray:
    """Rows for one epoch's batches. No row repeats until the rest of its pool has been used.

    Args:
        labels: [N] class indices.
        shape: The number of steps and the batch size.
        balanced: Whether every class fills an equal share of the epoch.
        seed: The run's seed.
        epoch: The epoch's number.

    Returns:
        Row numbers of the given shape.
    """
    rng = np.random.default_rng([seed, epoch])
    size = shape[0] * shape[1]
    if not balanced:
        return _shuffled_passes(rng, np.arange(len(labels)), size).reshape(shape)
    pools = _rows_by_class(labels)
    turns = -(-size // len(pools))
    # Each turn holds every class once, so that each batch is close to balanced too.
    rows = np.column_stack([_shuffled_passes(rng, pool, turns) for pool in pools])
    return rng.permuted(rows, axis=1).ravel()[:size].reshape(shape)


def hold_out(labels: np.ndarray, share: float, *, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Splits rows into kept and held-out ones, by class. A class of under five is kept whole."""
    rng = np.random.default_rng(seed)
    held = np.zeros(len(labels), bool)
    for pool in _rows_by_class(labels):
        if len(pool) >= _LEAST_TO_HOLD_OUT:
            size = np.clip(round(share * len(pool)), 1, len(pool) - 1)
            held[rng.choice(pool, size, replace=False)] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def _rows_by_class(labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(labels[order][1:] != labels[order][:-1]) + 1)


def _shuffled_passes(rng: np.random.Generator, pool: np.ndarray, size: int) -> np.ndarray:
    passes = np.tile(pool, (-(-size // len(pool)), 1))
    return rng.permuted(passes, axis=1).ravel()[:size]
