"""Fits the members for several labels and for numbers. They predict as those for classes do."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import special
from typing_extensions import override

from rll_jax import lazy
from rll_jax.estimators.classifier import members, networks, tree_members
from rll_jax.estimators.classifier.folded import Folded, Member
from rll_jax.estimators.classifier.separate import Separate
from rll_jax.estimators.classifier.tree_members import boosted_tree, merge, merged_inputs
from rll_jax.models.classification import trees
from rll_jax.training import sampling

ensemble = lazy.Module("sklearn.ensemble")

_MOST_STRENGTHS = 5
_PATIENCE = 15
_MOST_ROWS = 200_000
_MOST_FOREST_ROWS = 20_000
_MOST_LEAVES = 1000
_FOREST_TREES = 30
_MOST_LABELS_FOR_TREES = 50


class _LinearFit:
    """Tries ever weaker penalties on one fold, while its held-out rows gain by them."""

    @classmethod
    def fit(cls: Any, folded: Folded) -> Any:
        likelihood, inputs, targets = (
            _likelihood(folded),
            cls.inputs(folded.view),
            folded.data.targets,
        )
        lessons = list(_lessons(folded, _MOST_ROWS))
        judged, held = _judge(folded)

        def fitted(fold: int, strength: float, start: np.ndarray | None = None) -> np.ndarray:
            rows, weights = lessons[fold]
            return likelihood.linear_fit(inputs[rows], targets[rows], weights, strength, start)

        best, best_strength, least_loss = None, likelihood.first_strength, np.inf
        for strength in likelihood.first_strength * 3.0 ** np.arange(_MOST_STRENGTHS):
            tried = fitted(judged, float(strength), best)
            outputs = inputs[held] @ tried[:-1] + tried[-1]
            loss = -folded.data.weights[held] @ likelihood.log_likelihood(outputs, targets[held])
            if not loss < least_loss:
                break
            best, best_strength, least_loss = tried, float(strength), loss
        folds = range(len(lessons))
        params = np.array([best if k == judged else fitted(k, best_strength) for k in folds])
        overall = likelihood.level(targets, folded.data.weights * folded.data.stands_for)
        return cls(params[:, :-1], params[:, -1] + overall - _levels(folded))


class Linear(_LinearFit, members.Linear):
    """Is linear in a table's scaled values."""


class LinearInTerms(_LinearFit, members.LinearInTerms):
    """Is linear in words, runs of characters and large categories."""


class LinearInEmbeddings(_LinearFit, members.LinearInEmbeddings):
    """Is linear in a pretrained encoder's vectors."""


class Boosting(tree_members.Boosting):
    """Gradient-boosted trees for each output by itself."""

    @staticmethod
    @override
    def is_worthwhile(network: str, frequencies: np.ndarray) -> bool:
        return network == "embedding_mlp" and len(frequencies) <= _MOST_LABELS_FOR_TREES

    @classmethod
    @override
    def fit(cls, folded: Folded) -> Self:
        merged, lessons = merged_inputs(folded), list(_lessons(folded, _MOST_ROWS))
        inputs, targets = merge(folded.view.values, merged), folded.data.targets
        bias, levels = np.zeros((len(lessons), targets.shape[1])), _levels(folded)
        steps: dict[tuple[int, int, int], Any] = {}
        for output, column in enumerate(targets.T):
            for fold, model in _boosters(folded, lessons, inputs, column):
                baseline, its_steps = tree_members.baseline_and_steps(model)
                bias[fold, output] = baseline.item() - levels[fold, output]
                steps |= {(fold, n, output): step[0] for n, step in enumerate(its_steps)}
        shape = len(lessons), 1 + max((n for _, n, _ in steps), default=0), targets.shape[1]
        grown = [boosted_tree(steps.get(place)) for place in np.ndindex(shape)]
        return cls(trees.Trees.join(grown, shape), merged, bias)


class AveragingForest(tree_members.Boosting):
    """Extremely randomised trees for a number. As in boosting, their sum is the output."""

    @staticmethod
    @override
    def is_worthwhile(network: str, frequencies: np.ndarray) -> bool:
        return network == "embedding_mlp"

    @classmethod
    @override
    def fit(cls, folded: Folded) -> Self:
        merged = merged_inputs(folded)
        grown = _forests(folded, merged, folded.data.targets, share_of_inputs=0.7, least_leaf=1)
        return cls(grown, merged, np.zeros((len(folded.folds), 1)))


@dataclasses.dataclass(frozen=True)
class LabelForest(tree_members.Forest):
    """Extremely randomised trees that all the labels share. Their sums are the labels' chances."""

    @staticmethod
    @override
    def is_worthwhile(network: str, frequencies: np.ndarray) -> bool:
        return network == "embedding_mlp" and len(frequencies) <= _MOST_LABELS_FOR_TREES

    @classmethod
    @override
    def fit(cls, folded: Folded) -> Self:
        merged, shares, targets = merged_inputs(folded), folded.data.shares, folded.data.targets
        filled = np.where(np.isnan(targets), shares, targets)
        grown = _forests(folded, merged, filled, share_of_inputs=0.4, least_leaf=2)
        return cls(grown, merged, special.expit(_levels(folded)))

    @override
    def logits(self, sums: np.ndarray, folds: Sequence[int]) -> np.ndarray:
        prior, least_votes = self.prior_and_least_votes(folds)
        return np.log((sums + least_votes) / (1 + least_votes - sums) * (1 - prior) / prior)


def of_kinds(forest: type[Member]) -> dict[str, type[Member]]:
    """`Likelihood.members`."""
    linear = {"linear": Linear, "terms": LinearInTerms, "embeddings": LinearInEmbeddings}
    return {"networks": networks.Networks, "boosting": Boosting, "forest": forest, **linear}


def _likelihood(folded: Folded) -> Separate:
    assert isinstance(folded.data.likelihood, Separate)
    return folded.data.likelihood


def _lessons(folded: Folded, most: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Up to so many rows for each fold, with weights of mean 1. Rare strata keep all of theirs."""
    data, rng = folded.data, np.random.default_rng(folded.seed)
    for fold in folded.folds:
        rows, factors = sampling.thinned(fold.kept, data.strata, most, rng)
        weights = data.weights[rows] * factors
        yield rows, weights / weights.mean()


def _levels(folded: Folded) -> np.ndarray:
    """[folds, C] `Separate.level` of each fold's rows."""
    level, targets = _likelihood(folded).level, folded.data.targets
    return np.array([level(targets[rows], x) for rows, x in _lessons(folded, _MOST_ROWS)])


def _judge(folded: Folded) -> tuple[int, np.ndarray]:
    """The fold on which a member makes its choices, and the rows that it holds out."""
    return [(k, fold.held) for k, fold in enumerate(folded.folds) if len(fold.held)][-1]


def _boosters(
    folded: Folded,
    lessons: Sequence[tuple[np.ndarray, np.ndarray]],
    inputs: np.ndarray,
    targets: np.ndarray,
) -> Iterator[tuple[int, Any]]:
    """Each fold with its boosting of one output, for as many rounds as helped the `_judge`."""
    (judged, held), is_known, rounds = _judge(folded), ~np.isnan(targets), None
    held = held[is_known[held]]
    for fold in sorted(range(len(lessons)), key=lambda k: k != judged):
        rows, weights = (x[is_known[lessons[fold][0]]] for x in lessons[fold])
        if len(np.unique(targets[rows])) < 2:
            continue
        model, judging = _likelihood(folded).booster(len(targets), (folded.seed + fold) % 2**32), {}
        if rounds:
            model.set_params(max_iter=rounds)
        elif len(held):
            model.set_params(early_stopping=True, n_iter_no_change=_PATIENCE, tol=0)
            judging = {"X_val": inputs[held], "y_val": targets[held]}
        model.fit(inputs[rows], targets[rows], weights if np.ptp(weights) else None, **judging)
        rounds = model.n_iter_
        yield fold, model


def _forests(
    folded: Folded, merged: np.ndarray, targets: np.ndarray, share_of_inputs: float, least_leaf: int
) -> trees.Trees:
    grown = []
    for k, (rows, weights) in enumerate(_lessons(folded, _MOST_FOREST_ROWS)):
        model = ensemble.ExtraTreesRegressor(
            _FOREST_TREES,
            min_samples_leaf=max(least_leaf, math.ceil(len(rows) / (2 * _MOST_LEAVES))),
            max_features=int(np.clip(round(share_of_inputs * (merged[-1] + 1)), 1, 40)),
            random_state=(folded.seed + k) % 2**32,
        )
        wanted = targets[rows] if targets.shape[1] > 1 else targets[rows, 0]
        model.fit(merge(folded.view.values[rows], merged), wanted, weights)
        for tree in (estimator.tree_ for estimator in model.estimators_):
            children = np.column_stack([tree.children_left, tree.children_right])
            values = (tree.value[:, :, 0] / _FOREST_TREES).astype(np.float32)
            grown.append(trees.Tree(tree.feature, tree.threshold, children, values))
    return trees.Trees.join(grown, (len(folded.folds), _FOREST_TREES, 1))
