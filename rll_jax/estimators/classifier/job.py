"""What the members of an ensemble see: scaled examples, and the folds that they are fitted on."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from rll_jax.evaluation import decisions
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.preprocessing.scaling import Scaling
from rll_jax.training import folds, sampling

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
        none = np.zeros((len(examples), 0), np.float32)
        if examples.values.shape[1] and not scaling.mean.size:  # It was fitted as `is_wide`.
            return cls(none, sparse.csr_matrix(examples.values), none)
        values = np.empty(examples.values.shape, np.float32)
        size = 1 + _SCALED_CELLS // max(values[0].size, 1)
        for start in range(0, len(values), size):
            values[start : start + size] = scaling(examples.values[start : start + size])
        terms = sparse.csr_matrix(none) if examples.terms is None else examples.terms
        return cls(values, terms, none if examples.embeddings is None else examples.embeddings)

    def take(self, rows: Any) -> "View":
        """The examples at some places."""
        return View(*(part[rows] for part in self))


@dataclasses.dataclass(frozen=True)
class Job:
    """Training examples in folds.

    Attributes:
        view: The N examples.
        labels: [N] class indices.
        weights: [N] with a mean of 1.
        folds: For each copy of a member, the rows that it learns and the rows that judge it.
        held_weights: How many examples each held-out row stands for, fold after fold.
        blocks: See `FeatureEncoder.blocks`.
        seed: The run's seed.
    """

    view: View
    labels: np.ndarray
    weights: np.ndarray
    folds: Sequence[folds.Fold]
    held_weights: np.ndarray
    blocks: np.ndarray
    seed: int

    @functools.cached_property
    def log_prior(self) -> np.ndarray:
        """[C] the logs of the classes' shares."""
        return np.log(np.bincount(self.labels, self.weights) / len(self.labels))

    @functools.cached_property
    def held(self) -> np.ndarray:
        """The held-out rows, fold after fold."""
        return np.concatenate([fold.held for fold in self.folds])

    def with_few_held(self, most: int) -> "Job":
        """The same, with only about so many held-out rows, of which rare classes keep theirs."""
        rng, weights = np.random.default_rng(self.seed), np.zeros(len(self.labels))
        weights[self.held] = self.held_weights
        each = [
            sampling.thinned(x.held, self.labels, most // len(self.folds), rng) for x in self.folds
        ]
        parts = [x._replace(held=rows) for x, (rows, _) in zip(self.folds, each, strict=True)]
        held_weights = np.concatenate([weights[rows] * factors for rows, factors in each])
        return dataclasses.replace(self, folds=parts, held_weights=held_weights)

    def held_scores(self, member: Any) -> np.ndarray:
        """[held, C] each row's scores from the copy of a member that did not learn it."""
        parts = ((k, x.held) for k, x in enumerate(self.folds) if len(x.held))
        return np.concatenate([member.scores(self.view.take(rows), [k]) for k, rows in parts])

    def blend(self, scores: Sequence[np.ndarray]) -> tuple[decisions.Blend, float]:
        """The best blend of some `held_scores`, and its log loss."""
        labels = self.labels[self.held]
        return decisions.fit_blend(np.stack(scores), labels, self.held_weights)


def is_wide(values: Any) -> bool:
    """Whether encoded values are a sparse matrix that only a linear model can afford."""
    return sparse.issparse(values) and values.shape[1] > MOST_DENSE_COLUMNS


def inner_folds(
    labels: np.ndarray, count: int, seed: int, groups: np.ndarray | None, times: np.ndarray | None
) -> list[folds.Fold]:
    """Folds whose held-out rows are of classes that the fold learns.

    Along time, the last one learns every row and holds none out.
    """
    made = folds.split(labels, count - (times is not None), seed=seed, groups=groups, times=times)
    made = [x._replace(held=x.held[np.isin(labels[x.held], labels[x.kept])]) for x in made]
    made = [x for x in made if len(x.held)]
    if not made or len(np.unique(labels[np.concatenate([x.held for x in made])])) < 2:
        return []
    return made if times is None else [*made, folds.Fold(np.arange(len(labels)), np.arange(0))]
