"""Sums of decision trees, as plain arrays that JAX walks on any device."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np


class Tree(NamedTuple):
    """One tree's nodes, with the root first.

    Attributes:
        feature: [nodes] the feature that each one tests.
        threshold: [nodes] a value over this goes to the second child.
        children: [nodes, 2] their places, and less than 1 at a leaf.
        values: [nodes, V] the answers of the leaves.
    """

    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    values: np.ndarray


class Trees(NamedTuple):
    """The trees of all folds, end to end. A leaf leads to itself, and its `feature` is its answer.

    Attributes:
        feature: [nodes] a feature, or at a leaf the row of `values`.
        threshold: [nodes] float32.
        children: [nodes, 2].
        values: [distinct answers, V].
        roots: [folds, trees, G]. A fold's G sums of V values are its G x V outputs.
    """

    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    values: np.ndarray
    roots: np.ndarray

    @classmethod
    def join(cls, trees: Sequence[Tree], shape: tuple[int, ...]) -> Self:
        """Packs trees that are listed in the order of `roots`, which will have this shape."""
        sizes = [len(tree.feature) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        feature, exact, children, values = map(np.concatenate, zip(*trees, strict=True))
        leaves = children[:, 0] < 1
        children = children.astype(np.int64) + np.repeat(roots, sizes)[:, None]
        children[leaves] = np.flatnonzero(leaves)[:, None]
        answers, feature[leaves] = _distinct_rows(values[leaves].astype(np.float32))
        # Rounded down, so that every float32 goes the way that it did.
        rounded = exact.astype(np.float32)
        threshold = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        feature, children, roots = (x.astype(np.int32) for x in (feature, children, roots))
        return cls(feature, threshold, children, answers, roots.reshape(shape))


@jax.jit
def sums(trees: Trees, fold: int, inputs: jax.Array) -> jax.Array:
    """[B, G x V] the sums of one fold's answers for [B, F] inputs."""
    roots = trees.roots[fold]
    starts = (jnp.arange(len(inputs)) * inputs.shape[1])[:, None]

    def at(array: jax.Array | np.ndarray, places: jax.Array) -> jax.Array:
        return jnp.take(array.ravel(), places, mode="clip")

    def descend(pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        nodes, _ = pair
        is_over = at(inputs, starts + at(trees.feature, nodes)) > at(trees.threshold, nodes)
        below = at(trees.children, 2 * nodes + is_over)
        return below, (below != nodes).any()

    tops = jnp.broadcast_to(roots.ravel(), (len(inputs), roots.size))
    leaves, _ = jax.lax.while_loop(lambda pair: pair[1], descend, (tops, jnp.array(True)))
    answers = trees.values[at(trees.feature, leaves)]
    return answers.reshape(len(inputs), len(roots), -1).sum(1)


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` along the first axis, which compares bytes far faster than it does rows."""
    as_bytes = rows.view(f"V{rows[0].nbytes}").ravel()
    _, first, codes = np.unique(as_bytes, return_index=True, return_inverse=True)
    return rows[first], codes
