"""The likelihood of several labels for each example."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import optimize, special
from typing_extensions import override

import rll_jax
from rll_jax import lazy, notes
from rll_jax.errors import InputError, quoted
from rll_jax.estimators import storage
from rll_jax.estimators.classifier import label_policy, separate_members
from rll_jax.estimators.classifier.label_policy import LabelPolicy
from rll_jax.estimators.classifier.options import ClassifierOptions
from rll_jax.estimators.classifier.policy import HeldOut, Policy
from rll_jax.estimators.classifier.separate import Separate
from rll_jax.estimators.classifier.settings import ClassifierSettings
from rll_jax.evaluation import several_labels
from rll_jax.evaluation.decisions import Blend
from rll_jax.evaluation.rivalry import Rivalry
from rll_jax.preprocessing import targets as target_checks
from rll_jax.training.folds import Fold

ensemble = lazy.Module("sklearn.ensemble")

# A Gaussian prior that keeps a rare label's weights near those of the others.
_LIKENESS = 20.0


@dataclasses.dataclass(frozen=True, eq=False)
class Labels(Separate):
    """An output is a label's log-odds, less its usual log-odds.

    Attributes:
        priors: [L] each label's share of the training rows for which it is known, by weight.
        separator: What parts a row's labels in a file.
    """

    kind: ClassVar = "labels"
    members: ClassVar = separate_members.of_kinds(separate_members.LabelForest)
    policy_class: ClassVar = LabelPolicy
    losses: ClassVar = ("reflective", "cross_entropy")
    first_strength: ClassVar = 1.5
    reads_characters: ClassVar = True

    priors: np.ndarray
    separator: str = ";"

    checked = staticmethod(target_checks.indicators)

    @classmethod
    @override
    def of(cls, y: Any, stands_for: np.ndarray, weights: np.ndarray) -> tuple[Self, np.ndarray]:
        targets = y.to_numpy(np.float32)
        has_both = (targets == 1).any(0) & (targets == 0).any(0)
        if not has_both.any():
            raise InputError(
                "No label is on some rows and not on others, so nothing can be learned."
            )
        if not has_both.all():
            notes.warn(
                f"{quoted(y.columns[~has_both])} cannot be learned, since that takes training rows "
                "that have it and rows that lack it."
            )
        yeses, known = ((weights * stands_for) @ x for x in (targets == 1, ~np.isnan(targets)))
        frequencies = np.rint(stands_for @ (targets == 1)).astype(int)
        return cls(y.columns.to_numpy(), frequencies, (yeses + 0.5) / (known + 1)), targets

    @override
    def to_json(self) -> dict[str, Any]:
        return {"priors": self.priors, "separator": self.separator}

    @classmethod
    @override
    def from_json(
        cls, names: np.ndarray, frequencies: np.ndarray, saved: Mapping[str, Any]
    ) -> Self:
        return cls(names, frequencies, np.array(saved["priors"]), saved["separator"])

    @override
    def encode(self, y: Any) -> np.ndarray:
        """A matrix with no names has the labels in order. Lists may hold unknown ones."""
        y = target_checks.unwrapped(y)
        frame = target_checks.indicators(y, y.shape[0] if hasattr(y, "shape") else len(y))
        if target_checks.is_matrix(y):
            has_names = hasattr(y, "columns")
            if has_names and set(frame.columns) == set(self.names):
                return frame[self.names].to_numpy(np.float32)
            if has_names or frame.shape[1] != len(self.names):
                raise InputError(
                    f"y has {quoted(frame.columns)}, but the labels are {quoted(self.names)}."
                )
            return frame.to_numpy(np.float32)
        if len(unknown := frame.columns.difference(pd.Index(self.names))):
            wording = "The model does not know the labels {labels}, which were left out."
            notes.add(notes.Doubt.of(wording, labels=notes.Some(unknown)))
        return frame.reindex(columns=self.names, fill_value=0).to_numpy(np.float32)

    @override
    def judged(self, targets: np.ndarray, fold: Fold) -> np.ndarray:
        """A copy that saw few of a label's yeses or noes says little of those that saw them all."""
        saw_enough = [3 * x[fold.kept].sum(0) > x.sum(0) for x in (targets == 1, targets == 0)]
        return np.where(np.all(saw_enough, 0), targets[fold.held], np.nan)

    @override
    def as_given(self, y: Any) -> np.ndarray:
        return np.fromiter((self.names[row].tolist() for row in y.to_numpy() == 1), object, len(y))

    @override
    def strata(self, targets: np.ndarray) -> np.ndarray:
        return target_checks.rarest_labels(targets == 1, self.frequencies)

    @override
    def totals(self, targets: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return (targets == 1).sum(0) if weights is None else weights @ (targets == 1)

    @override
    def shares(self, targets: np.ndarray, weights: np.ndarray, total: float) -> np.ndarray:
        return self.priors

    @override
    def settled(self, settings: ClassifierSettings) -> ClassifierSettings:
        if settings.over != "targets":
            raise InputError(
                'Several labels need `over="targets"`, and none of the paper\'s options.'
            )
        return super().settled(settings)

    @override
    def objective_class(self) -> type[Any]:
        from rll_jax.models.classification.separate_objectives import LabelsObjective

        return LabelsObjective

    @override
    def memory(self, settings: ClassifierSettings) -> "rll_jax.Memory | None":
        return rll_jax.Memory.of_labels(len(self.names)) if settings.loss == "reflective" else None

    @property
    @override
    def curvature(self) -> np.ndarray:
        return self.priors * (1 - self.priors)

    @override
    def level(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log((weights @ (targets == 1) + 0.5) / (weights @ (targets == 0) + 0.5))

    @override
    def losses_and_slopes(
        self, outputs: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        logits = outputs + special.logit(self.priors).astype(outputs.dtype)
        # `logaddexp` and `expit` take five times as long.
        of_unlikely = np.exp(-np.abs(logits))
        losses = np.log1p(of_unlikely) + np.maximum(logits, 0) - targets * logits
        slopes = np.where(logits > 0, 1, of_unlikely) / (1 + of_unlikely) - targets
        is_unknown = np.isnan(targets)
        losses[is_unknown] = slopes[is_unknown] = 0
        return losses, slopes

    @override
    def booster(self, rows: int, seed: int) -> Any:
        return ensemble.HistGradientBoostingClassifier(
            max_iter=100 if rows < 10_000 else 200,
            max_leaf_nodes=15 if rows < 10_000 else 31,
            max_depth=6,
            min_samples_leaf=5 if rows < 10_000 else 20,
            l2_regularization=3.0,
            max_features=0.4,
            early_stopping=False,
            random_state=seed,
        )

    @override
    def blend(
        self, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[Blend, float]:
        """Each label has its own weights and bias, so each is calibrated by itself."""
        count = len(scores)
        known = weights[:, None] * ~np.isnan(targets)
        means = np.einsum("knl,nl->kl", scores, known) / np.maximum(known.sum(0), 1e-12)
        centred = scores - means[:, None]
        masses = np.vstack([weights @ centred**2, np.full(len(self.names), weights.sum())])
        scales = (masses * self.curvature + _LIKENESS) ** -0.5

        def blend_of(flat: np.ndarray) -> Blend:
            params = flat.reshape(scales.shape) * scales
            return Blend(params[:-1], params[-1])

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            blend = blend_of(flat)
            losses, slopes = self.losses_and_slopes(blend(centred), targets)
            slopes *= weights[:, None]
            apart = blend.weights - blend.weights.mean(1, keepdims=True)
            of_weights = np.einsum("knl,nl->kl", centred, slopes) + _LIKENESS * apart
            penalty = (_LIKENESS * np.square(apart).sum() + np.square(blend.bias).sum() / 4) / 2
            gradient = np.vstack([of_weights, slopes.sum(0) + blend.bias / 4]) * scales
            return weights @ losses.sum(1) + penalty, gradient.ravel()

        start = np.vstack([np.full(means.shape, 1 / count), np.zeros(len(self.names))]) / scales
        bounds = [(0, None)] * means.size + [(None, None)] * len(self.names)
        best = optimize.minimize(
            loss_and_gradient,
            start.ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"ftol": 1e-6},
        )
        fitted = blend_of(best.x)
        blend = Blend(fitted.weights, fitted.bias - (fitted.weights * means).sum(0))
        loss = -np.average(self.log_likelihood(blend(scores), targets), weights=weights)
        return blend, float(loss) / len(self.names)

    @override
    def rivalry(self, held_out: HeldOut) -> Rivalry:
        return Rivalry.of(*held_out, special.logit(self.priors))

    @override
    def real_shares(self, options: ClassifierOptions, shares: np.ndarray) -> np.ndarray:
        return label_policy.real_shares(options, self.names, shares)

    @override
    def summary(self, held_out: HeldOut) -> storage.Arrays:
        return label_policy.summary(held_out)

    @override
    def policy(
        self, options: ClassifierOptions, shares: np.ndarray, summary: storage.Arrays
    ) -> Policy:
        return label_policy.decided(options, self.names, self.real_shares(options, shares), summary)

    @override
    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return special.expit(logits)

    @override
    def evidence(self, outputs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return outputs[np.arange(len(outputs)), chosen]

    @override
    def watched_scores(self, outputs: np.ndarray) -> np.ndarray:
        """The number of labels that a row is expected to have."""
        return special.expit(outputs + special.logit(self.priors)).sum(1)

    @override
    def review(
        self, outputs: np.ndarray, targets: np.ndarray, shares: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The doubt is that in the row's most doubtful yes or no."""
        chances = special.expit(outputs + special.logit(shares))
        by_label = {f"real_chance_{name}": x for name, x in zip(self.names, chances.T, strict=True)}
        return by_label, np.nan_to_num(np.abs(chances - targets)).max(1)

    @override
    def scores(self, policy: Policy, held_out: HeldOut, real_shares: np.ndarray) -> dict[str, Any]:
        logits = held_out.outputs + policy.shift
        chances, given = special.expit(logits), policy.choose(logits) > 0
        return several_labels.scores(held_out.targets, chances, given, held_out.weights)
