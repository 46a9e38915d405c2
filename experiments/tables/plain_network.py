"""One small network on plain batches, so that a table's rows differ only in their loss."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from rll_jax import training
from rll_jax.models.classification.networks import MLP
from rll_jax.training import averaging, sampling

BATCH = 128
STEPS_PER_EPOCH = 250

# From [B, L] outputs, [B, L] targets, their [B, L] weights and a learned scale, to losses.
Loss = Callable[[jax.Array, jax.Array, jax.Array, jax.Array], jax.Array]

_OPTIMIZER = optax.chain(optax.adamw(0.003, weight_decay=0.01), averaging.average_parameters())


@dataclasses.dataclass(frozen=True)
class _Objective:
    module: MLP
    loss: Loss

    def __call__(
        self, params: Any, model_state: Any, batch: Any, key: jax.Array, *, step: Any, train: bool
    ) -> tuple[jax.Array, tuple[dict[str, jax.Array], Any]]:
        inputs, targets, weights = batch
        outputs: Any = self.module.apply(params["network"], inputs, train=train, rngs=key)
        losses = self.loss(outputs, targets, weights, jnp.exp(params["log_scale"]))
        return losses.mean(), ({}, model_state)


def fit(
    module: MLP, loss: Loss, data: tuple[np.ndarray, ...], *, epochs: int, seed: int
) -> Callable[[np.ndarray], np.ndarray]:
    """Trains on float32 inputs, targets and weights, and returns the network as a function."""
    init_key, train_key = jax.random.split(jax.random.key(seed))
    params = {"network": jax.jit(module.init)(init_key, data[0][:1]), "log_scale": np.float32(0)}

    def batches(epoch: int) -> Iterator[tuple[np.ndarray, ...]]:
        shape = STEPS_PER_EPOCH, BATCH
        plan = sampling.epoch_indices(data[1], shape, balanced=False, seed=seed, epoch=epoch)
        return (tuple(x[rows] for x in data) for rows in plan)

    result = training.train(
        training.gradient_step(_Objective(module, loss), _OPTIMIZER),
        training.TrainState.create(params, _OPTIMIZER),
        batches,
        epochs=epochs,
        key=train_key,
    )
    variables = averaging.averaged(result.state.opt_state)["network"]
    return lambda inputs: np.asarray(module.apply(variables, inputs))
