"""Sums of trees, looked up feature by feature. It gives what `tree_walk` does, but sooner.

The idea is that of *QuickScorer* (Lucchese and others). A test that sends a row to the right rules
out the leaves on its left, and the row's leaf is the first that nothing rules out. With a bit for
each leaf, one row of a table holds all that a feature's value rules out in every tree.
"""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from rll_jax.models.classification.tree_steps import take
from rll_jax.models.classification.trees import Trees

_BITS = 32
# Trees share a table until its rows have so many words. A larger one would not stay in the cache.
_MOST_WORDS = 200
_MOST_CELLS = 1 << 25
# So many words are read in the time of one step of a walk.
_WORDS_PER_STEP = 20


class Table(NamedTuple):
    """Some of the trees of one sum.

    Attributes:
        place: That of the sum, among folds x G.
        rows: [thresholds] its row for a value that is just over each of `Lookup.thresholds`.
        ruled_out: [rows, words x trees] bits.
        values: [V, trees, leaves] in the unit of `Trees.whole_values`.
    """

    place: int
    rows: np.ndarray
    ruled_out: jax.Array
    values: jax.Array

    def sums(self, passed: np.ndarray) -> jax.Array:
        """[B, V] the sum of its trees' answers, given `Lookup.passed`."""
        # As one program, these three steps take several times as long on a CPU.
        rows = self.rows.take(passed)
        return _sum_of_first_leaves(_any_bits(self.ruled_out, rows), self.values)


class Lookup(NamedTuple):
    """Trees as tables.

    Attributes:
        thresholds: For each feature that is tested, those of all the trees in order, from -inf up.
        tables: All of one shape, so that one program serves them.
    """

    thresholds: dict[int, np.ndarray]
    tables: list[Table]

    @classmethod
    def of(cls, trees: Trees) -> Self | None:
        """Makes the tables, unless they would be too large, or no quicker than a walk."""
        is_leaf, depths = trees.is_leaf, trees.depths()
        before, below = _leaves_before_and_below(trees, depths)
        inner, words = np.flatnonzero(~is_leaf), math.ceil(below.max() / _BITS)
        if not 0 < len(np.unique(trees.feature[inner])) * words <= _WORDS_PER_STEP * depths.max():
            return None
        thresholds, tests = _distinct_tests(trees.feature[inner], trees.threshold[inner])
        is_lowest = np.isneginf(np.concatenate([*thresholds.values()]))

        folds, count, sums = trees.roots.shape
        parts = math.ceil(count * words / _MOST_WORDS)
        width = math.ceil(count / parts)
        tree_of = np.searchsorted(trees.roots.ravel(), np.arange(len(is_leaf)), "right") - 1
        fold_of, number_of, sum_of = np.unravel_index(tree_of, trees.roots.shape)
        table_of = (fold_of * sums + sum_of) * parts + number_of // width
        has_test = np.tile(is_lowest, (folds * sums * parts, 1))
        has_test[table_of[inner], tests] = True
        height = has_test.sum(1).max()
        if has_test.size + len(has_test) * height * words * width > _MOST_CELLS:
            return None

        rows, (answers, _) = has_test.cumsum(1, np.uint32) - 1, trees.whole_values()
        on_left = _bits(before[inner], before[trees.children[inner, 1]], words)
        tables = []
        for number, its_rows in enumerate(rows):
            is_its = table_of[inner] == number
            ruled_out = np.zeros((height, width, words), np.uint32)
            cells = its_rows[tests[is_its]], number_of[inner[is_its]] % width
            np.bitwise_or.at(ruled_out, cells, on_left[is_its])
            for of_feature in np.split(ruled_out, its_rows[is_lowest][1:]):
                np.bitwise_or.accumulate(of_feature, out=of_feature)
            leaves = np.flatnonzero(is_leaf & (table_of == number))
            values = np.zeros((answers.shape[1], width, words * _BITS), np.int32)
            values[:, number_of[leaves] % width, before[leaves]] = answers[trees.feature[leaves]].T
            arrays = ruled_out.swapaxes(1, 2).reshape(height, -1), values
            tables.append(Table(number // parts, its_rows, *jax.device_put(arrays)))
        return cls(thresholds, tables)

    def passed(self, inputs: np.ndarray) -> np.ndarray:
        """[N, tested features] the place among all `thresholds` of the last that each is over."""
        places, start = np.empty((len(self.thresholds), len(inputs)), int), 0
        for its_places, (feature, thresholds) in zip(places, self.thresholds.items(), strict=True):
            order = np.argsort(
                values := inputs[:, feature].copy()
            )  # Sorted, they are found sooner.
            its_places[order] = start + np.searchsorted(thresholds[1:], values[order])
            start += len(thresholds)
        return places.T


@jax.jit
def _any_bits(table: jax.Array, rows: jax.Array) -> jax.Array:
    return jax.lax.reduce(take(table, rows), np.uint32(0), jax.lax.bitwise_or, [1])


@jax.jit
def _sum_of_first_leaves(ruled_out: jax.Array, values: jax.Array) -> jax.Array:
    _, count, most_leaves = values.shape
    ruled_out = ruled_out.reshape(len(ruled_out), -1, count)
    first_zero = jax.lax.population_count(ruled_out & ~(ruled_out + 1))
    by_word = first_zero + jnp.arange(0, most_leaves, _BITS, np.uint32)[:, None]
    leaves = jnp.where(first_zero < _BITS, by_word, most_leaves).min(1)
    places = leaves + jnp.arange(count, dtype=np.uint32) * most_leaves
    return jax.lax.map(lambda column: take(column.ravel(), places).sum(1), values).T


def _bits(starts: np.ndarray, stops: np.ndarray, words: int) -> np.ndarray:
    """[N, words] in which the bits from each start up to its stop are set."""
    low, high = (np.clip(x[:, None] - _BITS * np.arange(words), 0, _BITS) for x in (starts, stops))
    return ((1 << high) - (1 << low)).astype(np.uint32)


def _distinct_tests(
    features: np.ndarray, thresholds: np.ndarray
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """`Lookup.thresholds`, and the place of each of some tests among them."""
    distinct, places, start = {}, np.zeros(len(features), int), 0
    for feature in np.unique(features).tolist():
        is_its = features == feature
        distinct[feature] = np.unique(np.append(thresholds[is_its], np.float32(-np.inf)))
        places[is_its] = start + np.searchsorted(distinct[feature], thresholds[is_its])
        start += len(distinct[feature])
    return distinct, places


def _leaves_before_and_below(trees: Trees, depths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[nodes] how many of its tree's leaves lie to the left of each, and how many under it."""
    is_leaf, (left, right) = trees.is_leaf, trees.children.T
    levels = [np.flatnonzero((depths == depth) & ~is_leaf) for depth in range(depths.max())]
    before, below = np.zeros(len(depths), np.int64), is_leaf.astype(np.int64)
    for level in reversed(levels):
        below[level] = below[left[level]] + below[right[level]]
    for level in levels:
        before[left[level]] = before[level]
        before[right[level]] = before[level] + below[left[level]]
    return before, below
