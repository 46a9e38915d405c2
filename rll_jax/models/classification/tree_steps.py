"""`tree_walk`, compiled."""

import functools
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from rll_jax.models.classification.tree_walk import Walk


class Packed(NamedTuple):
    """A `Walk` on the device, where a step takes three reads and not four.

    Attributes:
        tests: [nodes] the feature in the low `bits`, and above those the way to the first child.
    """

    tests: jax.Array
    bits: jax.Array
    thresholds: jax.Array
    answers: jax.Array
    values: jax.Array

    @classmethod
    def of(cls, walk: Walk) -> Self:
        """Copies the trees to the device."""
        bits = int(walk.features.max()).bit_length()
        tests = (walk.first_children - np.arange(len(walk.features))) << bits | walk.features
        assert tests.max() < 1 << 32
        arrays = walk.thresholds, walk.answers, walk.values
        return cls(*jax.device_put((tests.astype(np.uint32), np.uint32(bits), *arrays)))


def take(array: jax.Array, places: jax.Array) -> jax.Array:
    """`array[places]`, without the checks that would take as long as the reading."""
    return array.at[places].get(mode="promise_in_bounds")


@functools.partial(jax.jit, static_argnames="depth")
def sums(trees: Packed, roots: jax.Array, inputs: jax.Array, depth: int) -> jax.Array:
    """`Walk.sums`, for uint32 `roots`."""
    cells, starts = inputs.ravel(), jnp.arange(len(inputs), dtype=jnp.uint32) * inputs.shape[1]

    def step(_: int, places: jax.Array) -> jax.Array:
        tests = take(trees.tests, places)
        tested = take(cells, starts + (tests & ((1 << trees.bits) - 1)))
        return places + (tests >> trees.bits) + (tested > take(trees.thresholds, places))

    tops = jnp.broadcast_to(roots[..., None], (*roots.shape, len(inputs)))
    # Unrolled, many steps share a kernel of an accelerator's.
    leaves = jax.lax.fori_loop(0, depth, step, tops, unroll=jax.default_backend() != "cpu")
    rows = take(trees.answers, leaves)
    # [V, folds, G, B]. XLA reads a leaf's values far faster in turn than together.
    totals = jax.lax.map(lambda column: take(column, rows).sum(1), trees.values.T)
    return totals.transpose(3, 1, 2, 0).reshape(len(inputs), len(roots), -1)
