"""Sums of decision trees, by walking each from its root to a leaf."""

import dataclasses
from typing import Self

import numpy as np

from rll_jax.models.classification.trees import Trees

_STEPS_BETWEEN_CHECKS = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Walk:
    """Trees in which siblings are neighbours, and a leaf is its own first child.

    Attributes:
        roots: As in `Trees`.
        features: [nodes] what each tests.
        thresholds: [nodes] a value over this goes to the second child.
        first_children: [nodes].
        answers: [nodes] a leaf's row of `values`.
        values: [distinct answers, V] as whole numbers, whose sum is the same in any order.
        unit: What one of those is worth.
        depth: That of the deepest leaf.
    """

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    first_children: np.ndarray
    answers: np.ndarray
    values: np.ndarray
    unit: float
    depth: int

    @classmethod
    def of(cls, trees: Trees) -> Self:
        """Lays trees out. Each keeps its stretch of the nodes."""
        is_leaf, roots = trees.is_leaf, trees.roots.astype(np.intp)
        inner, places = np.flatnonzero(~is_leaf), np.arange(len(is_leaf))
        first_children = np.searchsorted(roots.ravel(), inner, "right") + 2 * np.arange(len(inner))
        places[trees.children[inner]] = first_children[:, None] + [0, 1]
        order = np.argsort(places)
        return cls(
            roots,
            np.where(is_leaf, 0, trees.feature)[order].astype(np.intp),
            np.where(is_leaf, np.float32(np.inf), trees.threshold)[order],
            places[trees.children[order, 0]],
            np.where(is_leaf, trees.feature, 0)[order].astype(np.uint32),
            *trees.whole_values(),
            int(trees.depths().max()),
        )

    def holding(self, is_held: np.ndarray, values: np.ndarray) -> Self:
        """The same trees, to which some of the [F] features have these values in every row."""
        settled = np.flatnonzero(is_held[self.features] & (self.thresholds < np.inf))
        if not len(settled):
            return self
        thresholds = self.thresholds.copy()
        is_over = values[self.features[settled]] > thresholds[settled]
        thresholds[settled] = np.where(is_over, -np.inf, np.inf)
        return dataclasses.replace(self, thresholds=thresholds)

    def sums(self, roots: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """[B, folds, G x V] in `unit`s, for some folds' `roots` and [B, F] inputs."""
        places, cells = np.tile(roots.ravel(), len(inputs)), inputs.ravel()
        starts = np.repeat(np.arange(len(inputs)) * inputs.shape[1], roots.size)
        for step in range(1, self.depth + 1):
            is_over = cells.take(starts + self.features.take(places)) > self.thresholds.take(places)
            before, places = places, self.first_children.take(places) + is_over
            if step % _STEPS_BETWEEN_CHECKS == 0 and (places == before).all():
                break
        answers = self.values.take(self.answers.take(places), axis=0)
        return answers.reshape(len(inputs), *roots.shape[:2], -1).sum(2)
