"""The imbalanced training sets D1 to D10 of Dieng, Cho, Blei and LeCun's reflective likelihoods."""

from typing import Literal

import numpy as np

from rll_jax.errors import InputError

COMMON_COUNT = 5000
RARE_COUNT = 5
RARE_SHARE = 0.001


def imbalanced_split(
    labels: np.ndarray, level: int, *, seed: int, rare: Literal["count", "share"] = "count"
) -> tuple[np.ndarray, np.ndarray]:
    """Draws a training set in which the first `level - 1` classes, in sorted order, are rare.

    Args:
        labels: `[N]`.
        level: From 1, balanced, to the number of classes, where only the last is common.
        seed: Seeds the draw.
        rare: With "count" a rare class keeps 5 examples; with "share", 0.001 of the training set.
            A common class keeps 5,000, or all that it has.

    Returns:
        The indices of the training set and of the unused examples, each in increasing order.

    Raises:
        InputError: `level` or `rare` is none of those.
    """
    classes, sizes = np.unique(labels, return_counts=True)
    if not 1 <= level <= len(classes):
        raise InputError(f"The level of imbalance must be from 1 to {len(classes)}, not {level}.")
    if rare not in ("count", "share"):
        raise InputError(f"`rare` must be 'count' or 'share', not {rare!r}.")
    num_rare = level - 1
    counts = np.minimum(sizes, COMMON_COUNT)
    total = counts[num_rare:].sum() / (1 - num_rare * RARE_SHARE)
    counts[:num_rare] = RARE_COUNT if rare == "count" else max(1, round(RARE_SHARE * total))
    train = draw(labels, classes, counts, seed=seed)
    return train, np.setdiff1d(np.arange(len(labels)), train)


def long_tail(labels: np.ndarray, most: int, *, seed: int, ratio: float = 100) -> np.ndarray:
    """Draws `most` of the first class, falling by one factor to `most / ratio` of the last."""
    classes = np.unique(labels)
    counts = most * ratio ** -np.linspace(0, 1, len(classes))
    return draw(labels, classes, (counts + 1e-6).astype(int), seed=seed)


def matched_indices(test_labels: np.ndarray, train_labels: np.ndarray, *, seed: int) -> np.ndarray:
    """Draws the largest test set with the training proportions, and at least one of each class.

    Returns:
        Indices into `test_labels`, in increasing order.
    """
    classes, train_counts = np.unique(train_labels, return_counts=True)
    available = np.array([np.count_nonzero(test_labels == label) for label in classes])
    scale = np.min(available / train_counts, where=available > 0, initial=len(test_labels))
    counts = np.maximum(1, np.rint(scale * train_counts)).astype(int)
    return draw(test_labels, classes, counts, seed=seed)


def draw(labels: np.ndarray, classes: np.ndarray, counts: np.ndarray, *, seed: int) -> np.ndarray:
    """Returns the sorted indices of up to `counts` random examples of each of `classes`."""
    order = np.random.default_rng(seed).permutation(len(labels))
    shuffled = np.asarray(labels)[order]
    drawn = [order[shuffled == label][:count] for label, count in zip(classes, counts, strict=True)]
    return np.sort(np.concatenate(drawn))
