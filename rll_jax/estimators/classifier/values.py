"""The likelihood of one number for each example."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import optimize
from typing_extensions import override

import rll_jax
from rll_jax import lazy, notes
from rll_jax.errors import InputError
from rll_jax.estimators import storage
from rll_jax.estimators.classifier import separate_members
from rll_jax.estimators.classifier.options import ClassifierOptions
from rll_jax.estimators.classifier.policy import HeldOut, Policy
from rll_jax.estimators.classifier.separate import Separate
from rll_jax.estimators.classifier.settings import ClassifierSettings
from rll_jax.evaluation import reflection, regression
from rll_jax.evaluation.decisions import Blend
from rll_jax.evaluation.spread import Spread, landmarks
from rll_jax.preprocessing import targets as target_checks

ensemble = lazy.Module("sklearn.ensemble")

# A Gaussian prior that keeps the members' weights alike while the rows are few.
_LIKENESS = 4.0


@dataclasses.dataclass(frozen=True)
class ValuePolicy(Policy):
    """Leads from an output to a prediction, in the target's own units. `shift` is always 0.

    Attributes:
        preference: What the correction adds to the mean, at evenly spaced means along `span`.
        units: The mean is the first of these, plus the second times the output.
        span: Beyond it, the correction stays as it is at the nearer end.
        bounds: See `Spread`.
    """

    units: np.ndarray
    span: np.ndarray
    bounds: np.ndarray

    def means(self, outputs: np.ndarray) -> np.ndarray:
        """[N] with no correction and no bounds."""
        return self.units[0] + self.units[1] * outputs[:, 0].astype(float)

    @override
    def threshold(self, place: int) -> None:
        return None

    @override
    def choose(self, logits: np.ndarray) -> np.ndarray:
        """[N] the predictions."""
        means, grid = (
            self.means(logits),
            np.linspace(self.span[0], self.span[1], len(self.preference)),
        )
        return np.clip(means + np.interp(means, grid, self.preference), *self.bounds)

    @override
    def foremost(self, logits: np.ndarray) -> np.ndarray:
        return np.zeros(len(logits), int)

    @override
    def to_arrays(self) -> storage.Arrays:
        return {
            **super().to_arrays(),
            "units": self.units,
            "span": self.span,
            "bounds": self.bounds,
        }


@dataclasses.dataclass(frozen=True, eq=False)
class Values(Separate):
    """The one target and output are in standard deviations from the training mean.

    Attributes:
        units: That mean and deviation.
        span: The least and the greatest training value.
        edges: Those between the strata, as targets.
    """

    kind: ClassVar = "values"
    loss_name: ClassVar = "squared_error"
    reason_name: ClassVar = "effect"
    members: ClassVar = separate_members.of_kinds(separate_members.AveragingForest)
    policy_class: ClassVar = ValuePolicy
    losses: ClassVar = ("squared_error",)
    first_strength: ClassVar = 0.15

    units: np.ndarray
    span: np.ndarray
    edges: np.ndarray

    checked = staticmethod(target_checks.amounts)

    @classmethod
    @override
    def of(cls, y: Any, stands_for: np.ndarray, weights: np.ndarray) -> tuple[Self, np.ndarray]:
        if len(y) == 1:
            raise InputError("There is only 1 sample, and a regressor needs several.")
        if y.min() == y.max():
            raise InputError(f"Every target is {y[0]:g}, so there is nothing to learn.")
        units, span = np.array([y.mean(), y.std()]), np.array([y.min(), y.max()])
        if not (np.isfinite(units).all() and units[1]):
            raise InputError("The targets are too large or small to compute with. Change the unit.")
        targets = ((y - units[0]) / units[1]).astype(np.float32)
        if len(y) >= 100 and np.square(targets).max() > 0.9 * len(y):
            notes.warn(
                f"One target, {y[np.abs(targets).argmax()]:g}, makes over 90% of the variance, so "
                "the model will learn little else. If it is a slip or a code, leave its row out."
            )
        counts, edges = np.array([round(stands_for.sum())]), target_checks.stratum_edges(targets)
        return cls(np.array(["value"]), counts, units, span, edges), targets[:, None]

    @override
    def to_json(self) -> dict[str, Any]:
        return {"units": self.units, "span": self.span, "edges": self.edges}

    @classmethod
    @override
    def from_json(
        cls, names: np.ndarray, frequencies: np.ndarray, saved: Mapping[str, Any]
    ) -> Self:
        return cls(names, frequencies, *(np.array(saved[x]) for x in ("units", "span", "edges")))

    @override
    def encode(self, y: Any) -> np.ndarray:
        return ((y - self.units[0]) / self.units[1]).astype(np.float32)[:, None]

    def decode(self, targets: np.ndarray) -> np.ndarray:
        """[N] in the user's units, from [N, 1] targets or outputs."""
        return self.units[0] + self.units[1] * targets[:, 0].astype(float)

    @override
    def strata(self, targets: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, targets[:, 0])

    @override
    def totals(self, targets: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.array([len(targets) if weights is None else weights.sum()])

    @override
    def settled(self, settings: ClassifierSettings) -> ClassifierSettings:
        """`correction` acts after the fit, so a run resumes whatever it is."""
        return dataclasses.replace(super().settled(settings), correction=1.0)

    @override
    def objective_class(self) -> type[Any]:
        from rll_jax.models.classification.separate_objectives import ValuesObjective

        return ValuesObjective

    @override
    def memory(self, settings: ClassifierSettings) -> "rll_jax.Memory | None":
        return None

    @property
    @override
    def curvature(self) -> np.ndarray:
        return np.ones(1)

    @override
    def level(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    @override
    def losses_and_slopes(
        self, outputs: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return (outputs - targets) ** 2 / 2, outputs - targets

    @override
    def booster(self, rows: int, seed: int) -> Any:
        return ensemble.HistGradientBoostingRegressor(
            max_iter=250 if rows < 10_000 else 800,
            learning_rate=0.15 if rows < 10_000 else 0.1,
            max_leaf_nodes=15 if rows < 10_000 else 31,
            max_depth=7,
            min_samples_leaf=3 if rows < 10_000 else 10,
            l2_regularization=3.0,
            max_features=0.4,
            early_stopping=False,
            random_state=seed,
        )

    @override
    def blend(
        self, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[Blend, float]:
        """By least squares, with no weight below 0. The loss is in variances of the target."""
        count, columns = len(scores), np.vstack([scores[:, :, 0], targets.T]).T.astype(float)
        means = np.average(columns, axis=0, weights=weights)
        rows = (columns - means) * np.sqrt(weights)[:, None]
        noise = np.sqrt(np.sum((rows[:, :-1].mean(1) - rows[:, -1]) ** 2) / weights.sum())
        prior = noise * np.sqrt(_LIKENESS) * (np.eye(count) - 1 / count)
        shares, _ = optimize.nnls(
            np.vstack([rows[:, :-1], prior]), np.append(rows[:, -1], np.zeros(count))
        )
        blend = Blend(shares, np.array([means[-1] - shares @ means[:-1]]))
        return blend, float(np.average((blend(scores) - targets)[:, 0] ** 2, weights=weights))

    @override
    def real_shares(self, options: ClassifierOptions, shares: np.ndarray) -> np.ndarray:
        return shares

    @override
    def summary(self, held_out: HeldOut) -> storage.Arrays:
        targets = self.decode(held_out.targets)
        for value in landmarks(self.span):  # Undoes the rounding to float32.
            targets[held_out.targets[:, 0] == self.encode(np.array([value])).item()] = value
        rows = self.decode(held_out.outputs), targets, held_out.weights
        return Spread.of(*rows, self.span).to_arrays() | {
            "moves": reflection.moves(*rows, self.span)
        }

    @override
    def policy(
        self, options: ClassifierOptions, shares: np.ndarray, summary: storage.Arrays
    ) -> Policy:
        """The prediction makes `correction` times the move of `reflection.moves`."""
        moves, bounds = np.zeros(reflection.POINTS), np.array([-np.inf, np.inf])
        if summary:
            moves, bounds = options.correction * summary["moves"], summary["bounds"]
        return ValuePolicy(np.zeros(1), moves, self.units, self.span, bounds)

    @override
    def evidence(self, outputs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return self.decode(outputs)

    @override
    def watched_scores(self, outputs: np.ndarray) -> np.ndarray:
        return self.decode(outputs)

    @override
    def review(
        self, outputs: np.ndarray, targets: np.ndarray, shares: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The doubt is the size of the error."""
        return {"prediction": self.decode(outputs)}, self.units[1] * np.abs(outputs - targets)[:, 0]

    @override
    def scores(self, policy: Policy, held_out: HeldOut, real_shares: np.ndarray) -> dict[str, Any]:
        """They are those of the mean, whatever the correction is."""
        outputs, targets, weights = held_out
        return regression.scores(self.decode(targets), self.decode(outputs), weights)

    @override
    def rescored(
        self, scores: dict[str, Any], policy: Policy, summary: storage.Arrays, shares: np.ndarray
    ) -> dict[str, Any]:
        return scores
