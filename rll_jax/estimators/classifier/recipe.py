"""A recipe is one way to fit, and a predictor is what comes of it."""

from __future__ import annotations

import abc
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from rll_jax.errors import InputError
from rll_jax.estimators import storage
from rll_jax.estimators.classifier.blueprint import Blueprint
from rll_jax.estimators.classifier.likelihood import Likelihood
from rll_jax.estimators.classifier.options import ClassifierOptions
from rll_jax.estimators.classifier.policy import Policy
from rll_jax.estimators.classifier.training_data import TrainingData
from rll_jax.estimators.fitted import History
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.training.folds import Fold

if TYPE_CHECKING:
    from rll_jax.estimators.classifier.folded import Member
    from rll_jax.estimators.classifier.trainer import Trainer

MOST_WEIGHED_COLUMNS = 1000
NO_COLUMNS = (
    f"Columns are weighed only for a table of up to {MOST_WEIGHED_COLUMNS:,} that was fitted with "
    "`inner_folds`."
)

_LEAST_STEPS_PER_EPOCH = 50
_LEAST_STEPS = 1500


class Schedule(NamedTuple):
    """The settings of these names."""

    batch_size: int
    steps_per_epoch: int
    epochs: int


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Predictor(abc.ABC):
    """Gives outputs for encoded examples.

    Attributes:
        policy: Turns those into probabilities and predictions.
        scores: See `Classifier.validation_scores_`.
        member_scores: See `Classifier.member_scores_`.
        importances: See `columns.importances`, if the columns were weighed.
        summary: See `Likelihood.summary`.
    """

    # What a saved model calls it.
    name: ClassVar[str]
    # Whether held-out rows made its outputs fit to be turned into real chances and decisions.
    is_calibrated: ClassVar[bool]

    policy: Policy
    scores: dict[str, Any] = dataclasses.field(default_factory=dict)
    member_scores: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    importances: np.ndarray | None = None
    summary: storage.Arrays = dataclasses.field(default_factory=dict)

    @abc.abstractmethod
    def output_batches(self, examples: Encoded) -> Iterator[np.ndarray]:
        """Yields the [B, C] outputs of some examples at a time."""

    def reasons(self, examples: Encoded, chosen: np.ndarray, likelihood: Likelihood) -> np.ndarray:
        """[N, columns] how far each row's `Likelihood.evidence` falls if a column is as usual."""
        raise InputError(NO_COLUMNS)

    def term_weights(self) -> np.ndarray | None:
        """[terms, C] what a table's words and large categories add to the outputs, if anything."""
        return None

    @abc.abstractmethod
    def export(self) -> tuple[dict[str, Any], storage.Arrays]:
        """The JSON values and the arrays that are saved."""

    @classmethod
    @abc.abstractmethod
    def restore(cls, config: Mapping[str, Any], arrays: storage.Arrays, blank: Blueprint) -> Self:
        """Undoes `export`."""


class Trained(NamedTuple):
    """What a recipe makes of N rows.

    Attributes:
        predictor: The model.
        history: That of any networks.
        outputs: [N, C] each row's, from a copy that did not learn it where there is one. None if
            there are no copies.
        is_held: [N] whether there was one.
    """

    predictor: Predictor
    history: History
    outputs: np.ndarray | None = None
    is_held: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class Recipe(abc.ABC):
    """It is chosen once, by `choosing.choose`. The first three attributes are settings.

    Attributes:
        network: The kind of network.
        members: The kinds of model that are trained.
        inner_folds: How many were asked for.
        folds: Those that are used.
        known: Members that have been fitted to these folds already.
    """

    # Whether `prior_correction` needs a default, since no held-out rows measure it.
    guesses_prior: ClassVar[bool]

    network: str
    members: tuple[str, ...] = ("networks",)
    inner_folds: int = 0
    folds: Sequence[Fold] = ()
    known: Mapping[str, Member] = dataclasses.field(default_factory=dict)

    def schedule(self, options: ClassifierOptions, data: TrainingData) -> Schedule:
        """How long to train: by default for three passes, and for enough steps on little data."""
        batch_size = options.batch_size or 64
        one_pass = data.steps_per_pass(batch_size)
        steps = options.steps_per_epoch or max(one_pass, _LEAST_STEPS_PER_EPOCH)
        total = max(3 * one_pass, _LEAST_STEPS)
        if self.network == "resnet":
            total = max(total, min(20 * one_pass, 5000))
        return Schedule(batch_size, steps, options.epochs or math.ceil(total / steps))

    @abc.abstractmethod
    def fit(self, options: ClassifierOptions, data: TrainingData, trainer: Trainer) -> Trained:
        """Trains."""
