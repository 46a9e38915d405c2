"""The members that are trees. scikit-learn grows them.

Their `scores` are logits for classes that are equally common.
"""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from typing_extensions import override

from rll_jax import lazy
from rll_jax.estimators import storage
from rll_jax.estimators.classifier.blueprint import Blueprint
from rll_jax.estimators.classifier.folded import Folded, Member, Usual, View
from rll_jax.estimators.classifier.members import ABSENT, lessons, scored_classes
from rll_jax.estimators.classifier.tree_sums import TreeSums
from rll_jax.models.classification import trees

ensemble = lazy.Module("sklearn.ensemble")

# A column with more categories than this is one number, which is far quicker.
_MOST_SEPARATE_CATEGORIES = 8
_FOREST_TREES = 60
_MOST_FOREST_ROWS = 6_000
_MOST_BOOSTED_ROWS = 200_000


@dataclasses.dataclass(frozen=True)
class _TreeMember(Member):
    """Trees for each fold.

    Attributes:
        trees: All of them.
        merged: [F] the input of the trees that each feature is a part of.
    """

    trees: trees.Trees
    merged: np.ndarray

    @abc.abstractmethod
    def logits(self, sums: np.ndarray, folds: Sequence[int]) -> np.ndarray:
        """[N, C] the scores that the mean of some folds' sums stands for."""

    @override
    def scores(self, view: View, folds: Sequence[int]) -> np.ndarray:
        return self.logits(self._sums.mean(merge(view.values, self.merged), folds), folds)

    @override
    def changes(self, view: View, usual: Usual, folds: Sequence[int]) -> np.ndarray:
        inputs, as_is = merge(view.values, self.merged), self.scores(view, folds)
        usual_inputs = merge(usual.values[None], self.merged)[0]
        sources = usual.of_values[_starts(self.merged)]
        changes = np.zeros((usual.columns, *as_is.shape))
        for column in range(usual.columns):
            walk = self._sums.walk.holding(sources == column, usual_inputs)
            if walk is not self._sums.walk:
                changes[column] = self.logits(self._sums.mean(inputs, folds, walk), folds) - as_is
        return changes

    @functools.cached_property
    def _sums(self) -> TreeSums:
        return TreeSums(self.trees)


@dataclasses.dataclass(frozen=True)
class Boosting(_TreeMember):
    """Gradient-boosted trees, whose sums are the classes' logits, or of two classes the second's.

    Attributes:
        bias: [folds, C] added to those.
    """

    bias: np.ndarray

    @staticmethod
    def is_worthwhile(network: str, frequencies: np.ndarray) -> bool:
        """It grows a tree for each class."""
        return network == "embedding_mlp" and len(frequencies) <= 12

    @classmethod
    def fit(cls, folded: Folded) -> Self:
        """Grows more and larger trees on more rows."""
        merged, classes, size = (
            merged_inputs(folded),
            len(folded.data.counts),
            len(folded.data.targets),
        )
        with_trees = [1] if classes == 2 else range(classes)
        rounds = 80 if size < 10_000 else 200
        grown, bias = [], np.full((len(folded.folds), classes), ABSENT)
        for k, lesson in enumerate(lessons(folded, _MOST_BOOSTED_ROWS)):
            model = ensemble.HistGradientBoostingClassifier(
                max_iter=rounds,
                max_depth=6 if size < 100_000 else 9,
                max_leaf_nodes=31 if size < 100_000 else 63,
                min_samples_leaf=5 if size < 10_000 else 20,
                l2_regularization=3.0,
                max_features=0.4,
                early_stopping=False,
                random_state=(folded.seed + k) % 2**32,
            ).fit(merge(folded.view.values[lesson.rows], merged), lesson.labels, lesson.weights)
            baseline, steps = baseline_and_steps(model)
            bias[k, model.classes_] = -lesson.log_prior
            bias[k, scored_classes(model)] += baseline.ravel()
            for step in steps:
                by_class = dict(zip(scored_classes(model), step, strict=True))
                grown += [boosted_tree(by_class.get(c)) for c in with_trees]
        shape = len(folded.folds), rounds, len(with_trees)
        return cls(trees.Trees.join(grown, shape), merged, bias)

    @override
    def logits(self, sums: np.ndarray, folds: Sequence[int]) -> np.ndarray:
        logits = np.zeros((len(sums), self.bias.shape[1]))
        logits[:, -sums.shape[1] :] = sums
        return logits + self.bias[folds].mean(0)

    @override
    def to_arrays(self) -> storage.Arrays:
        return {**_arrays_of(self.trees), "bias": self.bias, "merged": self.merged}

    @classmethod
    @override
    def from_arrays(cls, arrays: storage.Arrays, blank: Blueprint) -> Self:
        return cls(_trees_of(arrays), arrays["merged"], arrays["bias"])


@dataclasses.dataclass(frozen=True)
class Forest(_TreeMember):
    """Extremely randomised trees, whose sums are the classes' probabilities.

    Attributes:
        prior: [folds, C] the classes' shares of the rows that they were grown on.
    """

    prior: np.ndarray

    @staticmethod
    def is_worthwhile(network: str, frequencies: np.ndarray) -> bool:
        """Its leaves hold every class. With many rows of each, others leave it nothing to add."""
        return network == "embedding_mlp" and len(frequencies) <= 50 and frequencies.min() < 2_500

    @classmethod
    def fit(cls, folded: Folded) -> Self:
        """Grows each fold's trees on a sample of its rows, which bounds their time and size."""
        merged, shares = merged_inputs(folded), folded.data.shares
        grown, prior = [], np.tile(shares, (len(folded.folds), 1))
        for k, lesson in enumerate(lessons(folded, _MOST_FOREST_ROWS)):
            model = ensemble.ExtraTreesClassifier(
                _FOREST_TREES,
                criterion="entropy",
                min_samples_leaf=1 if len(lesson.rows) == len(folded.folds[k].kept) else 3,
                max_features=int(np.clip(round(0.5 * (merged[-1] + 1)), 1, 30)),
                random_state=(folded.seed + k) % 2**32,
            ).fit(merge(folded.view.values[lesson.rows], merged), lesson.labels, lesson.weights)
            prior[k, model.classes_] = np.exp(lesson.log_prior)
            for tree in (estimator.tree_ for estimator in model.estimators_):
                values = np.zeros((tree.node_count, len(shares)), np.float32)
                values[:, model.classes_] = tree.value[:, 0] / _FOREST_TREES
                children = np.column_stack([tree.children_left, tree.children_right])
                grown.append(trees.Tree(tree.feature, tree.threshold, children, values))
        return cls(trees.Trees.join(grown, (len(folded.folds), _FOREST_TREES, 1)), merged, prior)

    @override
    def logits(self, sums: np.ndarray, folds: Sequence[int]) -> np.ndarray:
        prior, least_votes = self.prior_and_least_votes(folds)
        return np.log((sums + least_votes) / prior)

    def prior_and_least_votes(self, folds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Both [C]. A class that no tree votes for is unlikely, not impossible."""
        prior = self.prior[folds].mean(0)
        return prior, 0.1 * np.minimum(prior, 0.02) + 0.02 * prior

    @override
    def to_arrays(self) -> storage.Arrays:
        return {**_arrays_of(self.trees), "prior": self.prior, "merged": self.merged}

    @classmethod
    @override
    def from_arrays(cls, arrays: storage.Arrays, blank: Blueprint) -> Self:
        return cls(_trees_of(arrays), arrays["merged"], arrays["prior"])


def _arrays_of(packed: trees.Trees) -> storage.Arrays:
    return {
        "trees/feature": packed.feature,
        "trees/threshold": packed.threshold,
        "trees/children": packed.children,
        "trees/values": packed.values,
        "trees/roots": packed.roots,
    }


def _trees_of(arrays: storage.Arrays) -> trees.Trees:
    return trees.Trees(
        feature=arrays["trees/feature"],
        threshold=arrays["trees/threshold"],
        children=arrays["trees/children"],
        values=arrays["trees/values"],
        roots=arrays["trees/roots"],
    )


def baseline_and_steps(model: Any) -> tuple[np.ndarray, list[list[Any]]]:
    """scikit-learn has no public way to its boosted trees. A test watches these two names."""
    return model._baseline_prediction, model._predictors  # noqa: SLF001


def boosted_tree(predictor: Any) -> trees.Tree:
    """The nodes of one of scikit-learn's boosted trees, or for None a tree that answers 0."""
    if predictor is None:
        return trees.Tree(np.zeros(1, int), np.zeros(1), np.zeros((1, 2), int), np.zeros((1, 1)))
    nodes = predictor.nodes
    children = np.column_stack([nodes["left"], nodes["right"]])
    values = nodes["value"][:, None]
    return trees.Tree(nodes["feature_idx"], nodes["num_threshold"], children, values)


def merged_inputs(folded: Folded) -> np.ndarray:
    """[F] numbers from 0 up, which only the features of a column of many categories share."""
    assert folded.data.examples.encoder.table is not None
    blocks = folded.data.examples.encoder.table.blocks
    is_small = np.bincount(blocks)[blocks] <= _MOST_SEPARATE_CATEGORIES
    return np.cumsum(is_small | (np.diff(blocks, prepend=-1) > 0)) - 1


def merge(values: np.ndarray, merged: np.ndarray) -> np.ndarray:
    """Sums each block of one-hot features with weights 1, 2, 3 and so on."""
    if merged[-1] + 1 == len(merged):
        return values
    starts = _starts(merged)
    places = np.arange(len(merged)) - starts[merged] + 1
    return np.add.reduceat(values * places.astype(np.float32), starts, axis=1)


def _starts(merged: np.ndarray) -> np.ndarray:
    """The first feature of each of the trees' inputs."""
    return np.searchsorted(merged, np.arange(merged[-1] + 1))
