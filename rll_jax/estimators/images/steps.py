"""An image model's first variables, and its training step."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax

from rll_jax import training
from rll_jax.compiling import jit_for_one_use
from rll_jax.models.images.kvae import KVAE
from rll_jax.models.images.svae import SVAE
from rll_jax.models.images.vae import VAE, Variables
from rll_jax.training import averaging
from rll_jax.training.accumulating import AccumulatingStep

_WARMUP_STEPS = 100


@functools.partial(jit_for_one_use, static_argnums=0)
def initialise(model: VAE | KVAE, key: jax.Array, mean: Any, std: Any) -> Variables:
    """A model's first variables."""
    return model.init(key, mean, std)


@functools.lru_cache
def measure(model: VAE | KVAE, image_shape: tuple[int, ...]) -> tuple[Variables, int]:
    """The variables' shapes, and the number of parameters that scoring and sampling use."""
    height, width, channels = image_shape
    planes = jax.ShapeDtypeStruct((channels, height * width), np.float32)
    like = initialise.eval_shape(model, jax.random.key(0), planes, planes)
    return like, sum(x.size for x in jax.tree.leaves(like.params | {"discriminator": None}))


@functools.lru_cache  # The same step lets a second fit reuse the compiled program.
def make_step(
    model: VAE | KVAE, learning_rate: float, weight_decay: float, parts: int = 1
) -> tuple[training.Step, optax.GradientTransformation]:
    """A model's step and its optimiser: AdamW at a constant rate, with averaged parameters."""
    schedule = optax.linear_schedule(learning_rate / _WARMUP_STEPS, learning_rate, _WARMUP_STEPS)
    # A loss in nats has a far longer gradient, so every batch pulls equally hard and none derails.
    clip = optax.clip_by_global_norm(1.0)
    adam = optax.chain(clip, optax.adamw(schedule, b2=0.99, weight_decay=weight_decay))
    if not isinstance(model, SVAE):
        optimizer = optax.chain(adam, averaging.average_parameters())
        if parts > 1:
            return AccumulatingStep(model.objective, optimizer, parts), optimizer
        return training.gradient_step(model.objective, optimizer), optimizer
    # The mixture's own move passes through Adam untouched, to be averaged with the networks.
    networks = optax.masked(adam, lambda params: {name: name != "mixture" for name in params})
    optimizer = optax.chain(networks, averaging.average_parameters())
    return functools.partial(_natural_step, model.directions, optimizer), optimizer


def _natural_step(
    directions: Callable[..., Any],
    optimizer: optax.GradientTransformation,
    state: training.TrainState,
    batch: Any,
    key: jax.Array,
) -> tuple[training.TrainState, training.Metrics]:
    moves, metrics = directions(Variables(state.params, state.model_state), batch, key, state.step)
    return state.stepped(optimizer, moves), metrics
