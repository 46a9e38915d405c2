"""A classifier's run through the one loop, and the trained network that comes of it."""

import dataclasses
import functools
import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax
from scipy import special

from rll_jax import training
from rll_jax.errors import InputError
from rll_jax.estimators.classifier.settings import ClassifierSettings
from rll_jax.evaluation import padding
from rll_jax.models.classification import objective as classification
from rll_jax.models.classification.objective import Batch, ModelState
from rll_jax.preprocessing.scaling import Scaling
from rll_jax.training import averaging, sampling, splits

_PREDICTION_ROWS = 256


class Network(NamedTuple):
    """A trained module, with the scaling of its inputs and the prior's offsets to its logits."""

    module: nn.Module
    variables: dict[str, Any]
    scaling: Scaling
    offsets: np.ndarray | float = 0.0

    def logit_batches(self, inputs: Any) -> Iterator[np.ndarray]:
        """Yields [B, C] float64 logits of encoded inputs. One program serves any number."""
        variables, count = jax.device_put(self.variables), inputs.shape[0]
        for rows in padding.padded_rows(count, _PREDICTION_ROWS):
            logits = _apply(self.module, variables, self.scaling(inputs[rows]))
            yield np.asarray(logits, np.float64)[: count - rows[0]] + self.offsets


def fit(
    settings: ClassifierSettings,
    module: nn.Module,
    scaling: Scaling,
    inputs: np.ndarray,
    labels: np.ndarray,
    *,
    seed: int,
    own_loss: classification.LossFunction | None = None,
    workdir: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> tuple[Network, list[dict[str, float]]]:
    """Trains a network.

    Args:
        settings: The settings.
        module: The network.
        scaling: Applied to every batch.
        inputs: [N, ...] encoded examples.
        labels: [N] class indices, with every class present.
        seed: Seeds the parameters, the batches and the noise.
        own_loss: The user's function, if that is the loss.
        workdir: See `training.train`.
        progress: See `training.train`.

    Returns:
        The network and the history.
    """
    kept, held = np.arange(len(labels)), None
    if settings.validation_share:
        kept, held = splits.by_class(labels, settings.validation_share, seed=seed)
        if not len(held):
            raise InputError("No class has five examples, so `validation_share` must be 0.")
    counts = np.bincount(labels[kept])
    init_key, train_key = jax.random.split(jax.random.key(seed))
    collections = dict(initialise(module, init_key, scaling(inputs[:2])))
    shape = jax.eval_shape(
        functools.partial(_apply, module), collections, scaling(inputs[:2])
    ).shape
    if shape != (2, len(counts)):
        raise InputError(f"For 2 examples the module gives {shape}, not (2, {len(counts)}) logits.")

    def batches(epoch: int) -> Iterator[Batch]:
        plan = sampling.epoch_indices(
            labels[kept],
            (settings.steps_per_epoch, settings.batch_size),
            balanced=settings.balanced_sampling,
            seed=seed,
            epoch=epoch,
            least_per_batch=settings.least_per_batch,
        )
        return (Batch(scaling(inputs[rows]), labels[rows]) for rows in kept[plan])

    def network_of(state: training.TrainState) -> Network:
        variables = {"params": averaging.averaged(state.opt_state), **state.model_state.collections}
        return Network(module, jax.device_get(variables), scaling)

    def validate(state: training.TrainState) -> dict[str, float]:
        logits = np.concatenate([*network_of(state).logit_batches(inputs[held])])
        return _balanced_scores(logits, labels[held])

    fields = dataclasses.fields(classification.ClassificationObjective)
    options = {field.name: getattr(settings, field.name) for field in fields[1:]}
    if own_loss is not None:
        _check_loss(own_loss, settings.batch_size, len(counts))
        # A partial is hashable, and new, so no step is reused from before the function changed.
        options["loss"] = functools.partial(own_loss)
    objective = classification.ClassificationObjective(module, **options)
    optimizer = _optimizer(settings.learning_rate)
    params = collections.pop("params")
    result = training.train(
        training.gradient_step(objective, optimizer),
        training.TrainState.create(params, optimizer, ModelState(collections, np.float32(counts))),
        batches,
        epochs=settings.epochs,
        key=train_key,
        validate=None if held is None else validate,
        patience=None if held is None else settings.patience,
        workdir=workdir,
        progress=progress,
        description=settings.loss,
        runaway_factor=100.0 if settings.stop_runaway else math.inf,
    )
    network = network_of(result.state)
    if settings.prior == "reflective" and settings.prior_correction:
        log_p = (special.log_softmax(logits, axis=1) for logits in network.logit_batches(inputs))
        log_prior = special.logsumexp([special.logsumexp(part, axis=0) for part in log_p], axis=0)
    else:
        log_prior = np.log(counts)
    offsets = -settings.prior_correction * special.log_softmax(log_prior)
    return network._replace(offsets=offsets), result.history


@functools.partial(jax.jit, static_argnums=0)
def initialise(module: nn.Module, key: jax.Array, inputs: jax.Array) -> Any:
    """A module's first variables."""
    return module.init(
        {"params": key, "dropout": key}, inputs, **classification.mode(module, False)
    )


@functools.partial(jax.jit, static_argnums=0)
def _apply(module: nn.Module, variables: Any, inputs: jax.Array) -> Any:
    return module.apply(variables, inputs, **classification.mode(module, False))


@functools.cache  # The same optimiser object lets a second fit reuse the compiled step.
def _optimizer(learning_rate: float) -> optax.GradientTransformation:
    return optax.chain(optax.adam(learning_rate), averaging.average_parameters())


def _check_loss(loss: classification.LossFunction, size: int, classes: int) -> None:
    logits, labels = np.zeros((size, classes), np.float32), np.zeros(size, np.int32)
    shape = getattr(jax.eval_shape(functools.partial(loss), logits, labels), "shape", None)
    if shape not in ((size,), ()):
        raise InputError(
            f"`loss` must give one value for each example, but for {size} it gives the shape "
            f"{shape}. It gets logits, and labels as class indices."
        )


def _balanced_scores(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Cross-entropy and accuracy with every class counting equally."""
    weights = 1 / np.bincount(labels)[labels]
    own = special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
    return {
        "loss": -np.average(own, weights=weights),
        "balanced_accuracy": np.average(logits.argmax(axis=1) == labels, weights=weights),
    }
