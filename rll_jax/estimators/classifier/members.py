"""The linear members, which scikit-learn fits, and what they share with the trees.

Their `scores` are logits for classes that are equally common.
"""

import dataclasses
import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn import exceptions
from typing_extensions import override

from rll_jax import lazy
from rll_jax.estimators import storage
from rll_jax.estimators.classifier.blueprint import Blueprint
from rll_jax.estimators.classifier.folded import Folded, Member, Usual, View, is_wide
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.training import sampling

linear_model = lazy.Module("sklearn.linear_model")

# The score of a class that a fold's training rows lack.
ABSENT = -5.0


@dataclasses.dataclass(frozen=True)
class _Regressions(Member):
    """Logistic regressions, with [folds, F, C] and [folds, C] parameters."""

    # Inverse penalties, of which the next is tried while the held-out rows gain by it.
    strengths: ClassVar[tuple[float, ...]]
    most_rows: ClassVar[int] = 200_000
    precision: ClassVar[type[np.floating[Any]]] = np.float64

    kernel: np.ndarray
    bias: np.ndarray

    @staticmethod
    def inputs(view: View) -> Any:
        """[N, F] the part of a view that it reads."""
        return view.values

    @staticmethod
    def moves(view: View, usual: Usual) -> tuple[Any, np.ndarray]:
        """[N, F] what would make those inputs the usual ones, and [F] the column of each."""
        return usual.values - view.values, usual.of_values

    @classmethod
    def fit(cls, folded: Folded) -> Self:
        if len(cls.strengths) == 1:
            return cls._with_strength(folded, *cls.strengths)
        best, least_loss = None, np.inf
        for strength in cls.strengths:
            tried = cls._with_strength(folded, strength)
            _, loss = folded.blend([folded.held_scores(tried)])
            if not loss < least_loss:
                break
            best, least_loss = tried, loss
        return best or tried

    @classmethod
    def _with_strength(cls, folded: Folded, strength: float) -> Self:
        inputs, shape = cls.inputs(folded.view), (len(folded.folds), len(folded.data.counts))
        kernel = np.zeros((shape[0], inputs.shape[1], shape[1]), np.float32)
        bias = np.full(shape, ABSENT)
        for k, lesson in enumerate(lessons(folded, cls.most_rows)):
            with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
                model = logistic_regression(strength, max_iter=60)
                model.fit(inputs[lesson.rows], lesson.labels, lesson.weights)
            kernel[k][:, scored_classes(model)] = model.coef_.T
            bias[k, model.classes_] = -lesson.log_prior
            bias[k, scored_classes(model)] += model.intercept_
        return cls(kernel, bias)

    def scores(self, view: View, folds: Sequence[int]) -> np.ndarray:
        kernel, bias = self.mean(folds)
        return self.inputs(view) @ kernel + bias

    def changes(self, view: View, usual: Usual, folds: Sequence[int]) -> np.ndarray:
        (moves, sources), (kernel, _) = self.moves(view, usual), self.mean(folds)
        owned = (np.flatnonzero(sources == column) for column in range(usual.columns))
        return np.array([moves[:, its] @ kernel[its] for its in owned])

    def mean(self, folds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and bias of some folds' mean. The last are kept, as a kernel may be large."""
        key = tuple(folds)
        if (mean := self._last_mean.get(key)) is None:
            mean = self.kernel[folds].mean(0, self.precision), self.bias[folds].mean(0)
            self._last_mean.clear()
            self._last_mean[key] = mean
        return mean

    @functools.cached_property
    def _last_mean(self) -> dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]]:
        return {}

    def to_arrays(self) -> storage.Arrays:
        return {"kernel": self.kernel, "bias": self.bias}

    @classmethod
    def from_arrays(cls, arrays: storage.Arrays, blank: Blueprint) -> Self:
        return cls(arrays["kernel"], arrays["bias"])


class Linear(_Regressions):
    """Is linear in a table's scaled values."""

    strengths, most_rows = (1.0,), 20_000

    @staticmethod
    @override
    def is_worthwhile(network: str, frequencies: np.ndarray) -> bool:
        return network == "embedding_mlp"


class LinearInTerms(_Regressions):
    """Is linear in words and large categories."""

    strengths = 3.0, 30.0, 300.0
    precision = np.float32  # Its kernel is large.

    @staticmethod
    @override
    def inputs(view: View) -> Any:
        return view.terms

    @staticmethod
    @override
    def moves(view: View, usual: Usual) -> tuple[Any, np.ndarray]:
        return -view.terms.tocsc(), usual.of_terms

    @staticmethod
    @override
    def can_read(examples: Encoded) -> bool:
        return is_wide(examples) or examples.terms is not None


class LinearInEmbeddings(_Regressions):
    """Is linear in a pretrained encoder's vectors."""

    strengths = 3.0, 10.0, 30.0, 100.0, 300.0

    @staticmethod
    @override
    def inputs(view: View) -> Any:
        return view.embeddings

    @staticmethod
    @override
    def moves(view: View, usual: Usual) -> tuple[Any, np.ndarray]:
        return -view.embeddings, usual.of_embeddings

    @staticmethod
    @override
    def can_read(examples: Encoded) -> bool:
        return examples.items is not None


def logistic_regression(strength: float, **options: Any) -> Any:
    """The same model in every scikit-learn. Its penalty is divided by `strength`."""
    # Release 1.10 began to choose a solver by the data's shape, and replaced `C` by its inverse.
    model = linear_model.LogisticRegression(solver="lbfgs", **options)
    penalty = {"alpha": 1 / strength} if "alpha" in model.get_params() else {"C": strength}
    return model.set_params(**penalty)


def scored_classes(model: Any) -> np.ndarray:
    """The classes that a model of scikit-learn's has logits for: of two, only the second."""
    return model.classes_[1:] if len(model.classes_) == 2 else model.classes_


class Lesson(NamedTuple):
    """What one copy learns. `log_prior` is of its own classes, and equal weights are None."""

    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None
    log_prior: np.ndarray


def lessons(folded: Folded, most: int) -> Iterator[Lesson]:
    """Yields up to so many rows for each fold, of which rare classes keep all of theirs."""
    data, rng = folded.data, np.random.default_rng(folded.seed)
    for fold in folded.folds:
        rows, _ = sampling.thinned(fold.kept, data.targets, most, rng)
        labels, weights = data.targets[rows], data.weights[rows]
        totals = np.bincount(labels, weights)
        log_prior = np.log(totals[totals > 0] / totals.sum())
        yield Lesson(rows, labels, weights if np.ptp(weights) else None, log_prior)
