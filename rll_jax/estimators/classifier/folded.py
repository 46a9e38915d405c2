"""What a member of an ensemble is, and what it sees: scaled examples in folds."""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from rll_jax.estimators import storage
from rll_jax.estimators.classifier.blueprint import Blueprint
from rll_jax.estimators.classifier.training_data import TrainingData
from rll_jax.evaluation import decisions
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.preprocessing.scaling import Scaling
from rll_jax.training import sampling
from rll_jax.training.folds import Fold

if TYPE_CHECKING:
    from rll_jax.estimators.classifier.trainer import Trainer

# A sparse matrix with more columns than this is a matrix of terms.
MOST_DENSE_COLUMNS = 1000

_SCALED_CELLS = 1 << 20


class View(NamedTuple):
    """Examples as [N, ...] scaled values, sparse terms and embeddings. Any may be empty."""

    values: np.ndarray
    terms: sparse.csr_matrix
    embeddings: np.ndarray

    @classmethod
    def of(cls, examples: Encoded, scaling: Scaling) -> Self:
        """Scales examples a part at a time, which takes little more memory than the result."""
        empty = np.zeros((len(examples), 0), np.float32)
        if examples.values.shape[1] and not scaling.mean.size:  # It was fitted as `is_wide`.
            return cls(empty, sparse.csr_matrix(examples.values), empty)
        values = np.empty(examples.values.shape, np.float32)
        size = 1 + _SCALED_CELLS // max(values[0].size, 1)
        for start in range(0, len(values), size):
            values[start : start + size] = scaling(examples.values[start : start + size])
        terms = _no_terms(len(values)) if examples.terms is None else examples.terms
        return cls(values, terms, empty if examples.embeddings is None else examples.embeddings)

    def take(self, rows: Any) -> View:
        """The examples at some places."""
        return View(*(part[rows] for part in self))


class Usual(NamedTuple):
    """What a table's K used columns usually hold, and the column, below K, of each part of a view.

    Attributes:
        values: [F] scaled. A usual cell has no terms, and no embedding.
        of_values: [F].
        of_terms: [terms].
        of_embeddings: [D].
        columns: K.
    """

    values: np.ndarray
    of_values: np.ndarray
    of_terms: np.ndarray
    of_embeddings: np.ndarray
    columns: int


class Caching:
    """A dataclass that is pickled without what it has cached to predict with."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if not name.startswith("_")}


class Member(abc.ABC, Caching):
    """A kind of model, with a copy for each fold. It keeps only arrays, which are saved."""

    # Its epochs, if it has just been trained in any.
    history: Sequence[dict[str, float]] = ()

    @staticmethod
    def can_read(examples: Encoded) -> bool:
        """Whether some examples have features for it. By default those are a table's values."""
        return has_values(examples) and examples.encoder.table is not None

    @staticmethod
    def is_worthwhile(network: str, frequencies: np.ndarray) -> bool:
        """Whether it is used by default, given the kind of network and `Likelihood.frequencies`."""
        return True

    @classmethod
    @abc.abstractmethod
    def fit(cls, folded: Folded) -> Self:
        """Fits a copy to the kept rows of each fold."""

    @abc.abstractmethod
    def scores(self, view: View, folds: Sequence[int]) -> np.ndarray:
        """[N, C] the mean outputs of some folds' copies."""

    @abc.abstractmethod
    def changes(self, view: View, usual: Usual, folds: Sequence[int]) -> np.ndarray:
        """[K, N, C] what `scores` would gain if each column in turn were as usual.

        One column must not take longer for there being many others.
        """

    @abc.abstractmethod
    def to_arrays(self) -> storage.Arrays:
        """Its arrays, under names that saved models keep for ever."""

    @classmethod
    @abc.abstractmethod
    def from_arrays(cls, arrays: storage.Arrays, blank: Blueprint) -> Self:
        """Undoes `to_arrays`."""


@dataclasses.dataclass(frozen=True)
class Folded:
    """Training examples in folds.

    Attributes:
        data: The N examples.
        view: Their inputs, scaled.
        scaling: What scaled them.
        folds: For each copy of a member, the rows that it learns and the rows that judge it.
        held_weights: How many examples each held-out row stands for, fold after fold.
        trainer: What trains networks, and has the run's seed.
    """

    data: TrainingData
    view: View
    scaling: Scaling
    folds: Sequence[Fold]
    held_weights: np.ndarray
    trainer: Trainer

    @classmethod
    def of(cls, data: TrainingData, folds: Sequence[Fold], trainer: Trainer) -> Self:
        """Scales the examples, unless they are too wide for that."""
        is_scaled = not is_wide(data.examples)
        scaling = data.scaling() if is_scaled else Scaling(np.zeros(0), np.zeros(0))
        weights = np.concatenate([(data.weights * data.stands_for)[fold.held] for fold in folds])
        return cls(data, View.of(data.examples, scaling), scaling, folds, weights, trainer)

    @property
    def seed(self) -> int:
        """The run's."""
        return self.trainer.run.seed

    @functools.cached_property
    def held(self) -> np.ndarray:
        """The held-out rows, fold after fold."""
        return np.concatenate([fold.held for fold in self.folds])

    @functools.cached_property
    def held_targets(self) -> np.ndarray:
        """Those of `held`. See `Likelihood.judged`."""
        data = self.data
        return np.concatenate([data.likelihood.judged(data.targets, fold) for fold in self.folds])

    def with_few_held(self, most: int) -> Self:
        """The same, with only about so many held-out rows, of which rare classes keep theirs."""
        rng, by_row = np.random.default_rng(self.seed), np.zeros(len(self.data.targets))
        by_row[self.held] = self.held_weights
        folds, weights = [], []
        for kept, held in self.folds:
            rows, factors = sampling.thinned(held, self.data.strata, most // len(self.folds), rng)
            folds.append(Fold(kept, rows))
            weights.append(by_row[rows] * factors)
        return dataclasses.replace(self, folds=folds, held_weights=np.concatenate(weights))

    def held_scores(self, member: Member) -> np.ndarray:
        """[held, C] each row's scores from the copy of a member that did not learn it."""
        judged = ((k, fold.held) for k, fold in enumerate(self.folds) if len(fold.held))
        return np.concatenate([member.scores(self.view.take(rows), [k]) for k, rows in judged])

    def blend(self, scores: Sequence[np.ndarray]) -> tuple[decisions.Blend, float]:
        """The best blend of some `held_scores`, and its loss."""
        return self.data.likelihood.blend(np.stack(scores), self.held_targets, self.held_weights)


def is_wide(examples: Encoded) -> bool:
    """Whether the values are a sparse matrix that only a linear model can afford."""
    return sparse.issparse(examples.values) and examples.values.shape[1] > MOST_DENSE_COLUMNS


def has_values(examples: Encoded) -> bool:
    """Whether a `View` of some examples has any."""
    return not is_wide(examples) and examples.values.shape[1] > 0


@functools.lru_cache(1)  # Making one takes as long as a member's answer for one row.
def _no_terms(rows: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((rows, 0), dtype=np.float32)
