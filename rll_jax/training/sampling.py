"""Which examples go into each batch."""

import numpy as np


def epoch_indices(
    labels: np.ndarray,
    shape: tuple[int, int],
    *,
    balanced: bool,
    seed: int,
    epoch: int,
    least_per_batch: float = 0.0,
) -> np.ndarray:
    """Rows for one epoch's batches. No row repeats until the rest of its pool has been used.

    Args:
        labels: [N] class indices.
        shape: The number of steps and the batch size.
        balanced: Whether every class fills an equal share of the epoch.
        seed: The run's seed.
        epoch: The epoch's number.
        least_per_batch: Otherwise, a class with fewer in an average batch is topped up to about
            this many.

    Returns:
        Row numbers of the given shape.
    """
    rng = np.random.default_rng([seed, epoch])
    size = shape[0] * shape[1]
    if not (balanced or least_per_batch):
        return _shuffled_passes(rng, np.arange(len(labels)), size).reshape(shape)
    pools = rows_by_class(labels)
    if not balanced:
        shares = np.maximum([len(pool) / len(labels) for pool in pools], least_per_batch / shape[1])
        quotas = np.ceil(size * shares / shares.sum()).astype(int)
        drawn = [_shuffled_passes(rng, *pair) for pair in zip(pools, quotas, strict=True)]
        return rng.permutation(np.concatenate(drawn))[:size].reshape(shape)
    turns = -(-size // len(pools))
    # Each turn holds every class once, so that each batch is close to balanced too.
    rows = np.column_stack([_shuffled_passes(rng, pool, turns) for pool in pools])
    return rng.permuted(rows, axis=1).ravel()[:size].reshape(shape)


def by_weight(rows: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Redraws rows, so that each occurs in proportion to its weight, to within one."""
    bounds = np.cumsum(weights[rows])
    points = (np.arange(len(rows)) + rng.random()) * bounds[-1] / len(rows)
    return rows[np.searchsorted(bounds[:-1], points)]


def thinned(
    rows: np.ndarray, labels: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Keeps about `most` rows, by cutting the commonest classes alone.

    >>> labels = np.array([0] * 8 + [1])
    >>> thinned(np.arange(9), labels, 3, np.random.default_rng(0))[1].tolist()
    [4.0, 4.0, 1.0]

    Returns:
        The rows in order, and how many rows each stands for.
    """
    if len(rows) <= most:
        return rows, np.ones(len(rows))
    pools = [rows[pool] for pool in rows_by_class(labels[rows])]
    sizes = np.sort([len(pool) for pool in pools])
    cap = max(int(((most - np.cumsum(sizes) + sizes) / np.arange(len(sizes), 0, -1)).max()), 1)
    kept = [rng.permutation(pool)[:cap] for pool in pools]
    stands_for = np.repeat([max(len(pool) / cap, 1) for pool in pools], list(map(len, kept)))
    order = np.argsort(np.concatenate(kept))
    return np.concatenate(kept)[order], stands_for[order]


def rows_by_class(labels: np.ndarray) -> list[np.ndarray]:
    """Returns the rows of each class, in the order of the classes."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(labels[order][1:] != labels[order][:-1]) + 1)


def _shuffled_passes(rng: np.random.Generator, pool: np.ndarray, size: int) -> np.ndarray:
    passes = np.tile(pool, (-(-size // len(pool)), 1))
    return rng.permuted(passes, axis=1).ravel()[:size]
