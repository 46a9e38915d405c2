"""All that a classifier learns: its model, its decisions, and what the held-out rows showed."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import numpy as np

from rll_jax.estimators import storage
from rll_jax.estimators.classifier import columns, fitting, job
from rll_jax.estimators.classifier.ensemble import Ensemble
from rll_jax.estimators.classifier.policy import Policy
from rll_jax.estimators.classifier.preparing import TrainingData
from rll_jax.estimators.classifier.settings import ClassifierSettings
from rll_jax.evaluation import classification
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.preprocessing.scaling import Scaling

# Of the held-out rows times the classes. Beyond it, common classes are scored on a sample.
_MOST_HELD_CELLS = 400_000


class Fitted(NamedTuple):
    """A fitted classifier's parts.

    Attributes:
        model: Gives logits for classes that are equally common.
        policy: Turns those into probabilities and predictions.
        scores: See `Classifier.validation_scores_`.
        member_scores: See `Classifier.member_scores_`.
        importances: See `columns.importances`.
        usual: See `columns.usual_row`.
    """

    model: fitting.Network | Ensemble
    policy: Policy
    scores: dict[str, Any]
    member_scores: dict[str, dict[str, float]]
    importances: np.ndarray | None = None
    usual: np.ndarray | None = None

    def logit_batches(self, examples: Encoded) -> Iterator[np.ndarray]:
        """Yields [B, C] logits of the probabilities."""
        return (logits + self.policy.shift for logits in self.model.logit_batches(examples))

    def choose(self, logits: np.ndarray) -> np.ndarray:
        """[B] the class indices to predict for such logits."""
        return (logits + self.policy.preference).argmax(axis=1)

    def export(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """JSON values and named arrays for `restore`."""
        if isinstance(self.model, Ensemble):
            more = {"policy": self.policy, "importances": self.importances, "usual": self.usual}
            arrays = self.model.to_arrays() | storage.flatten(more, "held_out")
            return {"scores": self.scores, "member_scores": self.member_scores}, arrays
        return {}, {
            **storage.flatten(self.model.variables, "variables"),
            **storage.flatten(self.model.scaling, "scaling"),
            "offsets": np.asarray(self.model.offsets),
        }

    @classmethod
    def restore(
        cls,
        config: Mapping[str, Any],
        arrays: Mapping[str, np.ndarray],
        settings: ClassifierSettings,
        module: nn.Module,
        shape: tuple[int, ...],
    ) -> Self:
        """Undoes `export`, given one example's shape."""

        def like(copies: tuple[int, ...]) -> Any:
            pair = np.zeros((2, *shape), np.float32)
            return fitting.initialise.eval_shape(module, copies, jax.random.key(0), pair)

        if not settings.inner_folds:
            variables = storage.unflatten(arrays, "variables", like(()))
            scaling = storage.named_tuple(arrays, Scaling, "scaling")
            network = fitting.Network(module, variables, scaling, arrays["offsets"])
            return cls(network, Policy(*np.zeros((2, len(arrays["class_counts"])))), {}, {})
        return cls(
            Ensemble.from_arrays(arrays, settings.members, module, like),
            storage.named_tuple(arrays, Policy, "held_out/policy"),
            config["scores"],
            config["member_scores"],
            arrays.get("held_out/importances"),
            arrays.get("held_out/usual"),
        )


def fit(
    data: TrainingData, trainer: fitting.Trainer, options: Mapping[str, Any]
) -> tuple[Fitted, fitting.History]:
    """Trains a lone network or an ensemble, and follows the checked options' decisions."""
    examples, table, weights = data.examples, data.examples.encoder.table, data.weights
    log_prior = np.log(np.bincount(data.labels, weights) / len(weights))
    policy = Policy.of(options, data.classes, log_prior)
    if examples.encoder.takes_photos:
        scaling = Scaling.of_embeddings(examples.values)
    elif table is None:
        scaling = Scaling.of_images(examples.values)
    elif data.folds and job.is_wide(examples.values):
        scaling = Scaling(np.zeros(0), np.zeros(0))
    else:
        scaling = Scaling.of_table(examples.values, table.numeric)
    if not data.folds:
        network, history = trainer.alone(examples, data.labels, weights, scaling)
        return Fitted(network, policy, {}, {}), history

    held_weights = np.concatenate([weights[fold.held] for fold in data.folds])
    blocks = table.blocks if table else np.zeros(0, int)
    view = job.View.of(examples, scaling)
    task = job.Job(view, data.labels, weights, data.folds, held_weights, blocks, trainer.seed)
    task = task.with_few_held(max(_MOST_HELD_CELLS // len(data.classes), 20_000))
    model, scores, history = Ensemble.fit(task, trainer, scaling)
    logits, labels = model.blend(scores), data.labels[task.held]
    held_out = logits, labels, task.held_weights
    rare = classification.rarest(data.counts)
    policy = policy.at_precision(options, data.classes, log_prior, rare, held_out)
    found = Fitted(
        model, policy, _scores(policy, rare, *held_out), _member_scores(model, task, scores)
    )
    if table and len(table.needed) <= columns.MOST_COLUMNS:
        importances = columns.importances(model, task, table)
        found = found._replace(importances=importances, usual=columns.usual_row(view, table))
    return found, history


def _scores(
    policy: Policy, rare: int, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> dict[str, Any]:
    classes = np.arange(logits.shape[1])
    answers = classification.Answers.of([logits + policy.shift], labels, classes, policy.preference)
    scorer = classification.ProbabilityScorer(labels, answers, classes, rare)
    return classification.scores(labels, answers.predicted, weights) | scorer.scores(weights)


def _member_scores(
    model: Ensemble, task: job.Job, scores: np.ndarray
) -> dict[str, dict[str, float]]:
    found, (_, whole) = {}, task.blend(list(scores))
    for k, (kind, weight) in enumerate(zip(model.members, model.blend.weights, strict=True)):
        others = [*scores[:k], *scores[k + 1 :]] or [np.zeros_like(scores[k])]
        losses = {"log_loss": task.blend([scores[k]])[1], "log_loss_without": task.blend(others)[1]}
        found[kind] = {"weight": float(weight), **losses, "log_loss_with": whole}
    return found
