"""What the likelihoods share whose outputs do not compete: several labels, and a number."""

import abc
import dataclasses
from typing import Any, ClassVar

import numpy as np
from scipy import optimize, sparse
from typing_extensions import override

from rll_jax.errors import InputError
from rll_jax.estimators.classifier.likelihood import Likelihood
from rll_jax.estimators.classifier.options import OWN_LOSS
from rll_jax.estimators.classifier.settings import ClassifierSettings

_SCORE_LEVELS = np.array([0.01, 0.05, *np.arange(1, 10) / 10, 0.95, 0.99])


@dataclasses.dataclass(frozen=True, eq=False)
class Separate(Likelihood):
    """Targets are [N, C] floats, with NaN for an unknown one. An output of 0 says "as usual".

    Attributes:
        losses: The built-in ones that it has.
        first_strength: The least inverse penalty that a linear member tries.
    """

    needs_folds: ClassVar = True
    losses: ClassVar[tuple[str, ...]]
    first_strength: ClassVar[float]

    @property
    @abc.abstractmethod
    def curvature(self) -> np.ndarray:
        """[C] the second derivative of the loss at an output of 0."""

    @abc.abstractmethod
    def level(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[C] what is taken from the scores of a copy that learned these rows.

        Copies then agree on what 0 means, even if a label grew commoner along time.
        """

    @abc.abstractmethod
    def losses_and_slopes(
        self, outputs: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """[N, C] minus each target's log-likelihood, and its derivative. Both are 0 for a NaN."""

    @abc.abstractmethod
    def booster(self, rows: int, seed: int) -> Any:
        """scikit-learn's boosting for one output of so many rows, with the most rounds."""

    @override
    def settled(self, settings: ClassifierSettings) -> ClassifierSettings:
        if settings.loss not in (*self.losses, OWN_LOSS):
            raise InputError(
                f"For such targets, `loss` must be {' or '.join(self.losses)}, or a function."
            )
        return dataclasses.replace(settings, balanced_sampling=False, least_per_batch=0.0)

    @override
    def log_likelihood(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -self.losses_and_slopes(outputs, targets)[0].sum(1)

    @override
    def epoch_scores(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        return {"loss": float(-self.log_likelihood(outputs, targets).mean())}

    @override
    def score_edges(self, scores: np.ndarray) -> np.ndarray:
        edges = np.quantile(scores, _SCORE_LEVELS)
        return np.unique(edges.round(4 - int(np.log10(np.ptp(edges) or 1))))

    @override
    def linear_head(
        self, vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        fitted = self.linear_fit(vectors, targets, weights, strength=10)
        return fitted[:-1], fitted[-1]

    def linear_fit(
        self,
        inputs: Any,
        targets: np.ndarray,
        weights: np.ndarray,
        strength: float,
        start: np.ndarray | None = None,
    ) -> np.ndarray:
        """[F + 1, C] a kernel and then a bias, with the penalty kernel ** 2 / (2 x strength).

        All the outputs are fitted in one pass over the inputs. Scaling each parameter by its
        curvature makes a few such passes enough, even for rare words and rare labels.
        """
        weights = weights.astype(np.float32)
        squares = inputs.multiply(inputs) if sparse.issparse(inputs) else inputs**2
        masses = np.append(weights @ squares, weights.sum())
        scales = (np.outer(masses, self.curvature) + 1 / strength).astype(np.float32) ** -0.5

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            params = scales * flat.reshape(scales.shape).astype(np.float32)
            kernel, bias = params[:-1], params[-1]
            losses, slopes = self.losses_and_slopes(inputs @ kernel + bias, targets)
            slopes *= weights[:, None]
            gradient = np.vstack([inputs.T @ slopes + kernel / strength, slopes.sum(0)])
            penalty = np.square(kernel).sum(dtype=float) / (2 * strength)
            return weights @ losses.sum(1, float) + penalty, (scales * gradient).ravel().astype(
                float
            )

        first = np.zeros(scales.size) if start is None else (start / scales).ravel()
        limits = {"maxiter": 20 if sparse.issparse(inputs) else 60, "maxcor": 5, "ftol": 1e-6}
        best = optimize.minimize(
            loss_and_gradient, first, jac=True, method="L-BFGS-B", options=limits
        )
        return scales * best.x.reshape(scales.shape).astype(np.float32)
