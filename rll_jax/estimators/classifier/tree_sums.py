"""Gets the sums of a member's trees in whichever way is quickest for the work at hand.

Every way gives the same bits, so a row's answer does not depend on the others. JAX is imported,
and a program compiled, only once that is likely to be repaid.
"""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rll_jax.evaluation import padding
from rll_jax.models.classification.tree_walk import Walk
from rll_jax.models.classification.trees import Trees

if TYPE_CHECKING:
    from rll_jax.models.classification.tree_lookup import Lookup
    from rll_jax.models.classification.tree_steps import Packed

# A walk is that of one row through one tree. For few, NumPy is done before XLA would have woken.
_FEW_WALKS = 200_000
_WALKS_IN_CACHE = 30_000
# NumPy takes about as long for so many as XLA takes to compile, or as tables take to make.
_WALKS_BEFORE_COMPILING = 5_000_000
_WALKED_ROWS = 256
_LEAST_LOOKED_UP_ROWS = 4096
_LOOKED_UP_ROWS = 2048


class TreeSums:
    """Some trees, and how many walks they have been asked for."""

    def __init__(self, trees: Trees) -> None:
        self._trees, self.walk, self._walks = trees, Walk.of(trees), 0
        self._packed: Packed | None = None

    def mean(
        self, inputs: np.ndarray, folds: Sequence[int], walk: Walk | None = None
    ) -> np.ndarray:
        """[N, G x V] the mean of some folds' sums for [N, F] inputs. `walk` may be a `holding`."""
        walk, roots = walk or self.walk, self.walk.roots[folds]
        self._walks += len(inputs) * roots.size
        if len(inputs) * roots.size <= _FEW_WALKS or self._walks < _WALKS_BEFORE_COMPILING:
            size = 1 + _WALKS_IN_CACHE // roots.size
            parts = np.split(inputs, range(size, len(inputs), size))
            total = np.concatenate([walk.sums(roots, part) for part in parts]).sum(1, float)
        elif walk is self.walk and len(inputs) >= _LEAST_LOOKED_UP_ROWS and self._lookup:
            total = self._looked_up(self._lookup, inputs, folds)
        else:
            total = _compiled(self._on_device(walk), walk.depth, roots, inputs).sum(1, float)
        return walk.unit * (total / len(folds))

    def _looked_up(self, lookup: "Lookup", inputs: np.ndarray, folds: Sequence[int]) -> np.ndarray:
        count, sums_per_fold = len(inputs), self._trees.roots.shape[2]
        passed = lookup.passed(inputs)
        batches = [passed[rows] for rows in padding.padded_rows(count, _LOOKED_UP_ROWS)]
        tables = [table for table in lookup.tables if table.place // sums_per_fold in folds]
        parts = [[table.sums(batch) for batch in batches] for table in tables]
        total = np.zeros((count, sums_per_fold, self._trees.values.shape[1]))
        for table, its_parts in zip(tables, parts, strict=True):
            total[:, table.place % sums_per_fold] += np.concatenate(its_parts)[:count]
        return total.reshape(count, -1)

    def _on_device(self, walk: Walk) -> "Packed":
        from rll_jax.models.classification.tree_steps import Packed

        self._packed = self._packed or Packed.of(self.walk)
        return self._packed if walk is self.walk else Packed.of(walk)

    @functools.cached_property
    def _lookup(self) -> "Lookup | None":
        from rll_jax.models.classification.tree_lookup import Lookup

        return Lookup.of(self._trees)


def _compiled(packed: "Packed", depth: int, roots: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    from rll_jax.models.classification import tree_steps

    sums = functools.partial(tree_steps.sums, packed, roots.astype(np.uint32), depth=depth)
    return np.concatenate(padding.in_batches(sums, inputs, _WALKED_ROWS))[: len(inputs)]
