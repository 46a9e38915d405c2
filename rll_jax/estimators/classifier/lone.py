"""The recipe of one network, which is the usual one for images."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any, Self

import flax.linen as nn
import jax
import numpy as np
from scipy import special
from typing_extensions import override

from rll_jax.errors import InputError
from rll_jax.estimators import storage
from rll_jax.estimators.classifier.blueprint import Blueprint
from rll_jax.estimators.classifier.folded import Caching
from rll_jax.estimators.classifier.options import ClassifierOptions
from rll_jax.estimators.classifier.policy import Policy
from rll_jax.estimators.classifier.recipe import Predictor, Recipe, Trained
from rll_jax.estimators.classifier.trainer import Trainer, apply, predictions
from rll_jax.estimators.classifier.training_data import TrainingData
from rll_jax.models.classification.objective import Batch
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.preprocessing.scaling import Scaling
from rll_jax.training import splits

_BATCH_ROWS = 256


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Network(Predictor, Caching):
    """A trained module, with the scaling of its inputs and the prior's offsets to its outputs."""

    name = "network"
    is_calibrated = False

    module: nn.Module
    variables: dict[str, Any]
    scaling: Scaling
    offsets: np.ndarray | float = 0.0

    @override
    def output_batches(self, examples: Encoded) -> Iterator[np.ndarray]:
        def outputs(values: Any) -> jax.Array:
            return apply(self.module, self._on_device, self.scaling(values))

        for start in range(0, len(examples), _BATCH_ROWS):
            yield predictions(outputs, examples.values[start : start + _BATCH_ROWS]) + self.offsets

    @functools.cached_property
    def _on_device(self) -> dict[str, Any]:
        return jax.device_put(self.variables)

    @override
    def export(self) -> tuple[dict[str, Any], storage.Arrays]:
        return {}, {
            **storage.flatten(self.variables, "variables"),
            **storage.under("scaling", self.scaling.to_arrays()),
            "offsets": np.asarray(self.offsets),
        }

    @classmethod
    @override
    def restore(cls, config: Mapping[str, Any], arrays: storage.Arrays, blank: Blueprint) -> Self:
        return cls(
            policy=Policy.neutral(len(blank.likelihood.names)),
            module=blank.module(),
            variables=blank.variables(arrays, "variables"),
            scaling=Scaling.from_arrays(storage.within("scaling", arrays)),
            offsets=arrays["offsets"],
        )


class LoneRecipe(Recipe):
    """Learns every row, but for any `validation_share`."""

    guesses_prior = True

    @override
    def fit(self, options: ClassifierOptions, data: TrainingData, trainer: Trainer) -> Trained:
        examples, scaling = data.examples, data.scaling()
        kept, held = _split(data, options.validation_share, trainer.run.seed)
        draws = trainer.drawing(data.training_set(examples.values, np.asarray), [kept])
        policy, totals = Policy.neutral(len(data.counts)), data.totals(kept)

        def network_of(variables: Any) -> Network:
            return Network(
                policy=policy, module=trainer.module, variables=variables, scaling=scaling
            )

        def batches(epoch: int) -> Iterator[Batch]:
            for window, rows in draws(epoch):
                yield Batch(scaling(window.values[rows[:, 0]]), window.targets[rows[:, 0]])

        def validate(variables: Any) -> dict[str, float]:
            outputs = np.concatenate([*network_of(variables).output_batches(examples[held])])
            return data.likelihood.epoch_scores(outputs, data.targets[held])

        sample = scaling(examples.values[trainer.rows_for_start(len(examples))])
        variables, history = trainer.train(sample, totals, batches, validate if len(held) else None)
        network, correction = network_of(variables), trainer.settings.prior_correction
        is_reflective = options.prior == "reflective" and correction
        log_prior = _log_total_prediction(network, data) if is_reflective else np.log(totals)
        offsets = -correction * special.log_softmax(log_prior)
        return Trained(dataclasses.replace(network, offsets=offsets), history)


def _split(data: TrainingData, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    if not share:
        return np.arange(len(data.targets)), np.arange(0)
    kept, held = splits.by_class(data.strata, share, seed=seed)
    if not len(held):
        raise InputError("No class has five examples, so `validation_share` must be 0.")
    return kept, held


def _log_total_prediction(network: Network, data: TrainingData) -> np.ndarray:
    """[C] the log of the sum of the probabilities that the network gives all the data's rows."""
    sums, start = [], 0
    for logits in network.output_batches(data.examples):
        stands_for = data.stands_for[start : start + len(logits), None]
        sums.append(special.logsumexp(special.log_softmax(logits, 1) + np.log(stands_for), axis=0))
        start += len(logits)
    return special.logsumexp(sums, axis=0)
