"""The likelihood of one class for each example."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special
from typing_extensions import override

import rll_jax
from rll_jax.errors import InputError, quoted
from rll_jax.estimators import storage
from rll_jax.estimators.classifier import members, networks, policy, tree_members
from rll_jax.estimators.classifier.folded import Member
from rll_jax.estimators.classifier.likelihood import Likelihood
from rll_jax.estimators.classifier.options import ClassifierOptions
from rll_jax.estimators.classifier.policy import HeldOut, Policy
from rll_jax.estimators.classifier.settings import ClassifierSettings
from rll_jax.evaluation import classification, decisions
from rll_jax.evaluation.thresholds import Margins
from rll_jax.preprocessing import class_labels

_MEMBERS: dict[str, type[Member]] = {
    "networks": networks.Networks,
    "boosting": tree_members.Boosting,
    "forest": tree_members.Forest,
    "linear": members.Linear,
    "terms": members.LinearInTerms,
    "embeddings": members.LinearInEmbeddings,
}
# They are the same for one minus the probability, so either of two classes can be shown.
_SCORE_EDGES = np.array([0.001, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99, 0.999])


class Classes(Likelihood):
    """Targets are class indices, and outputs are logits for classes that are equally common."""

    kind: ClassVar = "classes"
    members: ClassVar = _MEMBERS

    checked = staticmethod(class_labels.complete_labels)

    @classmethod
    @override
    def of(cls, y: Any, stands_for: np.ndarray, weights: np.ndarray) -> tuple[Self, np.ndarray]:
        names, targets = class_labels.encode_labels(y, len(stands_for))
        return cls(names, np.bincount(targets, stands_for).round().astype(int)), targets

    @override
    def encode(self, y: Any) -> np.ndarray:
        targets = pd.Index(self.names).get_indexer(y).astype(np.int32)
        if (targets < 0).any():
            unknown = quoted(pd.unique(y[targets < 0]))
            raise InputError(f"No training row in memory is of {unknown}. Raise `in_memory_mb`.")
        return targets

    @override
    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    @override
    def totals(self, targets: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(targets, weights, len(self.names))

    @override
    def objective_class(self) -> type[Any]:
        from rll_jax.models.classification.objective import ClassificationObjective

        return ClassificationObjective

    @override
    def memory(self, settings: ClassifierSettings) -> "rll_jax.Memory | None":
        is_over_targets = settings.loss == "reflective" and settings.over == "targets"
        is_crowded = len(self.names) > settings.batch_size
        if is_over_targets and is_crowded and not settings.reflective_samples:
            return rll_jax.Memory.of_classes(len(self.names))
        return None

    @override
    def linear_head(
        self, vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        model = members.logistic_regression(10, class_weight="balanced", max_iter=1000)
        model.fit(vectors, targets, weights)
        kernel = np.zeros((vectors.shape[1], len(self.names)), np.float32)
        bias, scored = np.zeros(len(self.names), np.float32), members.scored_classes(model)
        kernel[:, scored], bias[scored] = model.coef_.T, model.intercept_
        return kernel, bias

    @override
    def log_likelihood(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return special.log_softmax(outputs, axis=1)[np.arange(len(targets)), targets]

    def evidence(self, outputs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The log-odds of the chosen classes."""
        is_chosen = chosen[:, None] == np.arange(len(self.names))
        return outputs[is_chosen] - special.logsumexp(np.where(is_chosen, -np.inf, outputs), axis=1)

    @override
    def blend(
        self, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[decisions.Blend, float]:
        return decisions.fit_blend(scores, targets, weights)

    @override
    def real_shares(self, options: ClassifierOptions, shares: np.ndarray) -> np.ndarray:
        return np.exp(policy.real_prevalence(options, self.names, np.log(shares)))

    @override
    def summary(self, held_out: HeldOut) -> storage.Arrays:
        return Margins.of(*held_out).to_arrays() if len(self.names) == 2 else {}

    @override
    def policy(
        self, options: ClassifierOptions, shares: np.ndarray, summary: storage.Arrays
    ) -> Policy:
        decision = Policy.of(options, self.names, np.log(shares))
        if not summary or not policy.needs_margins(options):
            return decision
        return decision.at_threshold(
            options, self.names, self.real_shares(options, shares), Margins.from_arrays(summary)
        )

    def epoch_scores(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        """Cross-entropy and accuracy, with every class counting equally."""
        weights = 1 / np.bincount(targets)[targets]
        return {
            "loss": -np.average(self.log_likelihood(outputs, targets), weights=weights),
            "balanced_accuracy": np.average(outputs.argmax(axis=1) == targets, weights=weights),
        }

    @override
    def scores(self, policy: Policy, held_out: HeldOut, real_shares: np.ndarray) -> dict[str, Any]:
        logits, labels, weights = held_out
        classes, rare = np.arange(len(self.names)), classification.rarest(real_shares)
        answers = classification.Answers.of(
            [logits + policy.shift],
            labels,
            classes,
            policy.preference,
            to_real=np.log(real_shares) - policy.shift,
        )
        scorer = classification.ProbabilityScorer(labels, answers, classes, rare)
        return classification.scores(labels, answers.predicted, weights) | scorer.scores(weights)

    @override
    def rescored(
        self, scores: dict[str, Any], policy: Policy, summary: storage.Arrays, shares: np.ndarray
    ) -> dict[str, Any]:
        if not summary:
            return super().rescored(scores, policy, summary, shares)
        return self.scores(policy, HeldOut.like(Margins.from_arrays(summary)), shares)

    @override
    def factors(self, targets: np.ndarray, ratios: np.ndarray) -> np.ndarray:
        return ratios[targets]

    @override
    def contrasts(self, weights: np.ndarray) -> np.ndarray:
        return weights - weights.mean(1, keepdims=True)

    def watched_scores(self, outputs: np.ndarray) -> np.ndarray:
        """The second of two classes' probabilities, or else the highest."""
        chances = special.softmax(outputs, axis=1)
        return chances[:, 1] if chances.shape[1] == 2 else chances.max(axis=1)

    @override
    def score_edges(self, scores: np.ndarray) -> np.ndarray:
        return _SCORE_EDGES

    def review(
        self, outputs: np.ndarray, targets: np.ndarray, shares: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The doubt is the chance of any other class."""
        chances = special.softmax(outputs + np.log(shares), axis=1)
        by_class = {f"real_chance_{name}": x for name, x in zip(self.names, chances.T, strict=True)}
        return by_class, chances.sum(1, where=targets[:, None] != np.arange(len(self.names)))
