"""What a target is. The rest of the pipeline knows targets only through this interface."""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import special

from rll_jax.estimators import storage
from rll_jax.estimators.classifier.options import ClassifierOptions
from rll_jax.estimators.classifier.policy import HeldOut, Policy
from rll_jax.estimators.classifier.settings import ClassifierSettings
from rll_jax.evaluation.decisions import Blend
from rll_jax.evaluation.rivalry import Rivalry
from rll_jax.models.classification.loss_names import LossFunction
from rll_jax.options import among
from rll_jax.training.folds import Fold

if TYPE_CHECKING:
    import flax.linen as nn

    from rll_jax import training
    from rll_jax.estimators.classifier.folded import Member
    from rll_jax.losses import Memory
    from rll_jax.models.classification.objective import ClassificationObjective


@dataclasses.dataclass(frozen=True, eq=False)
class Likelihood(abc.ABC):
    """A kind of target, for which a model gives C outputs: `Classes`, `Labels` or `Values`.

    Attributes:
        kind: What a saved model calls it.
        loss_name: What `member_scores_` calls the blend's loss.
        reason_name: What `reasons` calls a change in `evidence`.
        needs_folds: Whether it cannot do without held-out rows, and so has no lone network.
        reads_characters: Whether short texts give runs of characters too.
        policy_class: That of its decisions.
        members: The kinds of member that can learn it, by their names in the option `members`.
        names: [C] what each output stands for.
        frequencies: [C] how many of the data's rows each has.
    """

    kind: ClassVar[str]
    loss_name: ClassVar[str] = "log_loss"
    reason_name: ClassVar[str] = "log_odds"
    needs_folds: ClassVar[bool] = False
    reads_characters: ClassVar[bool] = False
    policy_class: ClassVar[type[Policy]] = Policy
    members: ClassVar[Mapping[str, type[Member]]]
    names: np.ndarray
    frequencies: np.ndarray

    @staticmethod
    @abc.abstractmethod
    def checked(y: Any, rows: int) -> Any:
        """The user's values for so many rows, as an array or a frame."""

    @classmethod
    @abc.abstractmethod
    def of(cls, y: Any, stands_for: np.ndarray, weights: np.ndarray) -> tuple[Self, np.ndarray]:
        """Learns what `checked` values are, and gives their targets too."""

    def to_json(self) -> dict[str, Any]:
        """What is saved beside `names` and `frequencies`."""
        return {}

    @classmethod
    def from_json(
        cls, names: np.ndarray, frequencies: np.ndarray, saved: Mapping[str, Any]
    ) -> Self:
        """Undoes `to_json`."""
        return cls(names, frequencies)

    def as_given(self, y: Any) -> np.ndarray:
        """[N] `checked` values as a user would write them."""
        return y

    def shares(self, targets: np.ndarray, weights: np.ndarray, total: float) -> np.ndarray:
        """[C] each output's share of the rows' total weight."""
        return self.totals(targets, weights) / total

    def factors(self, targets: np.ndarray, ratios: np.ndarray) -> np.ndarray:
        """[N] weights that make the outputs so many times as common, as far as weights can."""
        return np.ones(len(targets))

    def judged(self, targets: np.ndarray, fold: Fold) -> np.ndarray:
        """Of all the targets, those of a fold's held-out rows, as far as they can judge it."""
        return targets[fold.held]

    def settled(self, settings: ClassifierSettings) -> ClassifierSettings:
        """The settings as they suit it. Raises InputError for any that cannot."""
        return settings

    @abc.abstractmethod
    def encode(self, y: Any) -> np.ndarray:
        """Makes targets of more of the user's values."""

    @abc.abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """[N] small numbers. Folds, samples and batches take care to hold some of each."""

    @abc.abstractmethod
    def totals(self, targets: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """[C] the weight of the examples that each output has."""

    @abc.abstractmethod
    def objective_class(self) -> type[ClassificationObjective]:
        """What trains a network. It is imported here, since predicting may need no JAX."""

    def objective(
        self, module: nn.Module, settings: ClassifierSettings, own_loss: LossFunction | None
    ) -> training.Objective:
        """The loss that a network is trained with."""
        kind = self.objective_class()
        arguments = among(vars(settings), kind)
        if own_loss is not None:
            # A partial is hashable, and new, so no step is reused from before the function changed.
            arguments["loss"] = functools.partial(own_loss)
        return kind(module, **arguments)

    @abc.abstractmethod
    def memory(self, settings: ClassifierSettings) -> Memory | None:
        """The one that this loss starts with, if a batch cannot show how common the targets are."""

    @abc.abstractmethod
    def linear_head(
        self, vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The [D, C] kernel and [C] bias that fit some vectors, for a network to start from."""

    @abc.abstractmethod
    def log_likelihood(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """[N] of each target, under [N, C] outputs."""

    @abc.abstractmethod
    def evidence(self, outputs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """[N] how strongly the outputs speak for one chosen of them. Reasons are changes in it."""

    @abc.abstractmethod
    def blend(
        self, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[Blend, float]:
        """The best blend of [members, N, C] held-out scores, and its loss."""

    @abc.abstractmethod
    def real_shares(self, options: ClassifierOptions, shares: np.ndarray) -> np.ndarray:
        """[C] how common each output is in the world, given its share of the training weight."""

    @abc.abstractmethod
    def summary(self, held_out: HeldOut) -> storage.Arrays:
        """What a model keeps of its held-out rows, to make other decisions later."""

    @abc.abstractmethod
    def policy(
        self, options: ClassifierOptions, shares: np.ndarray, summary: storage.Arrays
    ) -> Policy:
        """The decision, given the outputs' [C] training shares. With no summary, it only checks."""

    @abc.abstractmethod
    def epoch_scores(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        """What the history records of held-out rows after each epoch, with a "loss"."""

    @abc.abstractmethod
    def scores(self, policy: Policy, held_out: HeldOut, real_shares: np.ndarray) -> dict[str, Any]:
        """The scores of a finished model, named as in metrics.json."""

    def rivalry(self, held_out: HeldOut) -> Rivalry | None:
        """What the blend's outputs say of one another, if the loss does not see to that."""
        return None

    def rescored(
        self, scores: dict[str, Any], policy: Policy, summary: storage.Arrays, shares: np.ndarray
    ) -> dict[str, Any]:
        """`scores` under another decision. By default, those that no decision changes."""
        return {name: x for name, x in scores.items() if name in ("roc_auc", "average_precision")}

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """[N, C] given the outputs with a policy's shift."""
        return special.softmax(logits, axis=1)

    def contrasts(self, weights: np.ndarray) -> np.ndarray:
        """[terms, C] what terms add to the evidence for each output, from what they add to it."""
        return weights

    @abc.abstractmethod
    def watched_scores(self, outputs: np.ndarray) -> np.ndarray:
        """[N] the one number for each row whose drift is watched."""

    @abc.abstractmethod
    def score_edges(self, scores: np.ndarray) -> np.ndarray:
        """The edges between the bins in which some training rows' `watched_scores` are counted."""

    @abc.abstractmethod
    def review(
        self, outputs: np.ndarray, targets: np.ndarray, shares: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The columns of `held_out_` that say what was predicted, and [N] its `doubt`."""
