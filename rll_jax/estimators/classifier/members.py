"""The members that are no networks. scikit-learn fits them, and only their arrays are kept.

A member has a copy for each fold. Its `scores` are [N, C] logits from some of those copies, for
classes that are equally common.
"""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from sklearn import ensemble, exceptions, linear_model

from rll_jax.estimators.classifier.job import Job, View
from rll_jax.evaluation import padding
from rll_jax.models.classification import trees
from rll_jax.training import sampling

_TREE_BATCH = 1024
# For trees, a column with more categories than this is one number, which is far quicker.
_MOST_SEPARATE_CATEGORIES = 8
_FOREST_TREES = 60
_MOST_FOREST_ROWS = 6_000
_MOST_BOOSTED_ROWS = 200_000
_MOST_LINEAR_ROWS = 20_000
_MOST_TERM_ROWS = 200_000
# The score of a class that a fold's training rows lack.
_ABSENT = -5.0


class Linear(NamedTuple):
    """Logistic regressions on the scaled values, with [folds, F, C] and [folds, C] parameters."""

    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, job: Job) -> Self:
        """Fits one for each fold."""
        return cls(*_regressions(job, job.view.values, 1.0, _MOST_LINEAR_ROWS))

    def scores(self, view: View, folds: Sequence[int]) -> np.ndarray:
        """See the module's summary."""
        return view.values @ self.kernel[folds].mean(0, float) + self.bias[folds].mean(0)


class LinearInTerms(NamedTuple):
    """The same on the sparse terms."""

    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, job: Job) -> Self:
        """Fits one for each fold."""
        return _best_regressions(cls, job, job.view.terms, (3.0, 30.0, 300.0))

    def scores(self, view: View, folds: Sequence[int]) -> np.ndarray:
        """See the module's summary."""
        return view.terms @ self.kernel[folds].mean(0) + self.bias[folds].mean(0)


class LinearInEmbeddings(NamedTuple):
    """The same on a pretrained encoder's vectors."""

    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, job: Job) -> Self:
        """Fits one for each fold."""
        return _best_regressions(cls, job, job.view.embeddings, (3.0, 10.0, 30.0, 100.0, 300.0))

    def scores(self, view: View, folds: Sequence[int]) -> np.ndarray:
        """See the module's summary."""
        return view.embeddings @ self.kernel[folds].mean(0, float) + self.bias[folds].mean(0)


class Boosting(NamedTuple):
    """Gradient-boosted trees.

    Attributes:
        trees: Their sums are the classes' logits, or of two classes the second's.
        bias: [folds, C] added to those.
        merged: [F] the input of the trees that each feature is a part of.
    """

    trees: trees.Trees
    bias: np.ndarray
    merged: np.ndarray

    @classmethod
    def fit(cls, job: Job) -> Self:
        """Grows more and larger trees on more rows."""
        merged, classes = _merged(job.blocks), len(job.log_prior)
        size, outputs = len(job.labels), 1 if classes == 2 else classes
        rounds = 80 if size < 10_000 else 200
        grown, bias = [], np.full((len(job.folds), classes), _ABSENT)
        for k, (rows, weights, log_prior) in enumerate(_training_rows(job, _MOST_BOOSTED_ROWS)):
            model = ensemble.HistGradientBoostingClassifier(
                max_iter=rounds,
                max_depth=6 if size < 100_000 else 9,
                max_leaf_nodes=31 if size < 100_000 else 63,
                min_samples_leaf=5 if size < 10_000 else 20,
                l2_regularization=3.0,
                max_features=0.4,
                early_stopping=False,
                random_state=(job.seed + k) % 2**32,
            ).fit(_merge(job.view.values[rows], merged), job.labels[rows], weights)
            known = model.classes_
            scored = known[1:] if len(known) == 2 else known
            bias[k, known] = -log_prior
            bias[k, scored] += model._baseline_prediction.ravel()
            for step in model._predictors:
                by_class = dict(zip(scored, step, strict=True))
                grown += [_boosted_tree(by_class.get(c)) for c in range(classes - outputs, classes)]
        return cls(trees.Trees.join(grown, (len(job.folds), rounds, outputs)), bias, merged)

    def scores(self, view: View, folds: Sequence[int]) -> np.ndarray:
        """See the module's summary."""
        logits = _mean_sums(self.trees, _merge(view.values, self.merged), folds)
        padded = np.pad(logits, [(0, 0), (self.bias.shape[1] - logits.shape[1], 0)])
        return padded + self.bias[folds].mean(0)


class Forest(NamedTuple):
    """Extremely randomised trees.

    Attributes:
        trees: Their sums are the classes' probabilities.
        prior: [folds, C] the classes' shares of the rows that they were grown on.
        merged: As for `Boosting`.
    """

    trees: trees.Trees
    prior: np.ndarray
    merged: np.ndarray

    @classmethod
    def fit(cls, job: Job) -> Self:
        """Grows each fold's trees on a sample of its rows, which bounds their time and size."""
        merged, classes = _merged(job.blocks), len(job.log_prior)
        inputs = merged[-1] + 1
        grown, prior = [], np.tile(np.exp(job.log_prior), (len(job.folds), 1))
        for k, (rows, weights, log_prior) in enumerate(_training_rows(job, _MOST_FOREST_ROWS)):
            model = ensemble.ExtraTreesClassifier(
                _FOREST_TREES,
                criterion="entropy",
                min_samples_leaf=1 if len(rows) == len(job.folds[k].kept) else 3,
                max_features=int(np.clip(round(0.5 * inputs), 1, 30)),
                random_state=(job.seed + k) % 2**32,
            ).fit(_merge(job.view.values[rows], merged), job.labels[rows], weights)
            prior[k, model.classes_] = np.exp(log_prior)
            for tree in (x.tree_ for x in model.estimators_):
                values = np.zeros((tree.node_count, classes), np.float32)
                values[:, model.classes_] = tree.value[:, 0] / _FOREST_TREES
                children = np.column_stack([tree.children_left, tree.children_right])
                grown.append(trees.Tree(tree.feature, tree.threshold, children, values))
        return cls(trees.Trees.join(grown, (len(job.folds), _FOREST_TREES, 1)), prior, merged)

    def scores(self, view: View, folds: Sequence[int]) -> np.ndarray:
        """See the module's summary. A class that no tree votes for is unlikely, not impossible."""
        votes = _mean_sums(self.trees, _merge(view.values, self.merged), folds)
        prior = self.prior[folds].mean(0)
        return np.log((votes + 0.1 * np.minimum(prior, 0.02) + 0.02 * prior) / prior)


def _training_rows(job: Job, most: int) -> Iterator[tuple[np.ndarray, Any, np.ndarray]]:
    """Each fold's rows, their weights unless all are equal, and their classes' log shares."""
    rng = np.random.default_rng(job.seed)
    for fold in job.folds:
        rows, _ = sampling.thinned(fold.kept, job.labels, most, rng)
        weights = job.weights[rows]
        totals = np.bincount(job.labels[rows], weights)
        log_prior = np.log(totals[totals > 0] / totals.sum())
        yield rows, weights if np.ptp(weights) else None, log_prior


def _best_regressions(kind: Any, job: Job, inputs: Any, strengths: Sequence[float]) -> Any:
    """Weakens the penalty while the held-out rows gain by it."""
    best, least = None, np.inf
    for strength in strengths:
        tried = kind(*_regressions(job, inputs, strength, _MOST_TERM_ROWS))
        _, loss = job.blend([job.held_scores(tried)])
        if not loss < least:
            break
        best, least = tried, loss
    return best or tried


def _regressions(job: Job, inputs: Any, strength: float, most: int) -> tuple[np.ndarray, ...]:
    kernel = np.zeros((len(job.folds), inputs.shape[1], len(job.log_prior)), np.float32)
    bias = np.full((len(job.folds), len(job.log_prior)), _ABSENT)
    for k, (rows, weights, log_prior) in enumerate(_training_rows(job, most)):
        with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
            model = linear_model.LogisticRegression(C=strength, max_iter=60)
            model.fit(inputs[rows], job.labels[rows], weights)
        scored = model.classes_[-len(model.coef_) :]
        kernel[k][:, scored] = model.coef_.T
        bias[k, model.classes_] = -log_prior
        bias[k, scored] += model.intercept_
    return kernel, bias


def _boosted_tree(predictor: Any) -> trees.Tree:
    """The nodes of one of scikit-learn's boosted trees, or for None a tree that answers 0."""
    if predictor is None:
        return trees.Tree(np.zeros(1, int), np.zeros(1), np.zeros((1, 2), int), np.zeros((1, 1)))
    nodes = predictor.nodes
    children = np.column_stack([nodes["left"], nodes["right"]])
    return trees.Tree(
        nodes["feature_idx"], nodes["num_threshold"], children, nodes["value"][:, None]
    )


def _merged(blocks: np.ndarray) -> np.ndarray:
    """[F] numbers from 0 up, of which only the features of a large block share one."""
    is_small = np.bincount(blocks)[blocks] <= _MOST_SEPARATE_CATEGORIES
    return np.cumsum(is_small | (np.diff(blocks, prepend=-1) > 0)) - 1


def _merge(values: np.ndarray, merged: np.ndarray) -> np.ndarray:
    """Sums each block of one-hot features with weights 1, 2, 3 and so on."""
    starts = np.flatnonzero(np.diff(merged, prepend=-1))
    if len(starts) == len(merged):
        return values
    places = np.arange(len(merged)) - starts[merged] + 1
    return np.add.reduceat(values * places.astype(np.float32), starts, axis=1)


def _mean_sums(packed: trees.Trees, inputs: np.ndarray, folds: Sequence[int]) -> np.ndarray:
    packed, parts = jax.device_put(packed), []
    for rows, k in itertools.product(padding.padded_rows(len(inputs), _TREE_BATCH), folds):
        parts.append(trees.sums(packed, k, inputs[rows]))
    sums = np.array(jax.device_get(parts), float)
    means = sums.reshape(-1, len(folds), *sums.shape[1:]).mean(1)
    return means.reshape(-1, means.shape[-1])[: len(inputs)]
