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


def rows_by_class(labels: np.ndarray) -> list[np.ndarray]:
    """Returns the rows of each class, in the order of the classes."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(labels[order][1:] != labels[order][:-1]) + 1)


def _shuffled_passes(rng: np.random.Generator, pool: np.ndarray, size: int) -> np.ndarray:
    passes = np.tile(pool, (-(-size // len(pool)), 1))
    return rng.permuted(passes, axis=1).ravel()[:size]
