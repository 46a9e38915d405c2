"""Draws the imbalanced training sets of *Learning with Reflective Likelihoods*."""

from rll_jax.datasets.imbalance import (
    COMMON_COUNT,
    RARE_COUNT,
    RARE_SHARE,
    draw,
    imbalanced_split,
    matched_indices,
)

__all__ = [
    "COMMON_COUNT",
    "RARE_COUNT",
    "RARE_SHARE",
    "draw",
    "imbalanced_split",
    "matched_indices",
]
