"""An image model's run through the one loop: pretraining, the ELBO, then its own objective."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import optax

from rll_jax import atomic, training
from rll_jax.estimators.images.settings import ImageSettings, held_out_count
from rll_jax.evaluation import importance
from rll_jax.models.images.kvae import KVAE
from rll_jax.models.images.lima import LIMA
from rll_jax.models.images.svae import SVAE
from rll_jax.models.images.vae import VAE, Variables
from rll_jax.preprocessing import pixels
from rll_jax.training import averaging, sampling, spill, splits
from rll_jax.training.accumulating import AccumulatingStep
from rll_jax.training.state import jit_for_one_use

History = list[dict[str, float]]

_VALIDATION_SAMPLES = 10
_WARMUP_STEPS = 100
# A stage that starts from trained networks refines them, at this share of the learning rate.
_REFINING_RATE = 0.3


def fit(
    settings: ImageSettings,
    images: np.ndarray,
    *,
    seed: int,
    workdir: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    rest: spill.Spill | None = None,
) -> tuple[Variables, History]:
    """Trains on [N, H, W, C] images, and on any more "values" in `rest`.

    Returns:
        The averaged variables, and all stages' history.
    """
    held_count = held_out_count(len(images), settings.validation_share)
    kept, held = splits.at_random(len(images), held_count, seed=seed)
    init_key, train_key, validation_key = jax.random.split(jax.random.key(seed), 3)
    moments = pixels.moments(images, settings.likelihood)
    history: History = []

    def batches(first: int, epoch: int) -> Iterator[np.ndarray]:
        rng, size = np.random.default_rng([seed, first + epoch, 1]), settings.batch_size
        turns = spill.stretches(rest, first + epoch, settings.steps_per_epoch, size, len(kept))
        for turn, steps, part in turns:
            found, pool = images, kept
            if rest:
                more = pixels.widen_bits(rest.window(turn)["values"], settings.likelihood)
                found = np.concatenate([images[rest.beside(turn, kept)], more])
                pool = np.arange(len(found))
            alike = np.zeros(len(pool), int)
            plan = sampling.epoch_indices(
                alike, (steps, size), balanced=False, seed=seed, epoch=turn
            )
            for rows in pool[plan[part]]:
                yield pixels.for_training(found[rows], settings.likelihood, rng)

    def validate(model: VAE | KVAE, state: training.TrainState) -> dict[str, float]:
        def load(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return pixels.for_scoring(images[held[rows]], settings.likelihood)

        scores = importance.log_likelihood(
            model,
            _averaged(state),
            load,
            len(held),
            samples=_VALIDATION_SAMPLES,
            key=validation_key,
        )
        return {"loss": -scores.mean()}

    def stage(
        name: str, model: VAE | KVAE, start: Variables, epochs: int, rate: float
    ) -> Variables:
        step, optimizer = make_step(
            model, rate * settings.learning_rate, settings.weight_decay, settings.parts
        )
        last = history[-1] if history else {"epoch": 0, "step": 0}
        result = training.train(
            step,
            training.TrainState.create(start.params, optimizer, start.state),
            functools.partial(batches, len(history)),
            epochs=epochs,
            key=jax.random.fold_in(train_key, len(history)),
            validate=functools.partial(validate, model) if len(held) else None,
            patience=settings.patience if len(held) else None,
            workdir=atomic.location(workdir, name) if workdir else None,
            progress=progress,
            description=name,
            # A density's logarithm passes through 0, and moves by nats for each value.
            loss_scale=images[0].size if settings.likelihood == "gaussian" else 1.0,
        )
        history.extend(
            row | {count: row[count] + last[count] for count in ("epoch", "step")}
            for row in result.history
        )
        return jax.device_get(_averaged(result.state))

    def build(**changes: Any) -> VAE | KVAE:
        if history:
            changes["kl_warmup_epochs"] = 0.0
        count = len(kept) + (rest.count if rest else 0)
        return dataclasses.replace(settings, **changes).build(images.shape[1:], count)

    model = build()
    variables = initialise(model, init_key, *moments)
    if settings.whiten:
        count = variables.state["axes"].shape[1]
        variables.state["axes"] = pixels.principal_axes(images, count)
    if settings.pretraining_epochs:
        assert isinstance(model, LIMA)
        vae = model.pretraining_model
        start = initialise(vae, init_key, *moments)._replace(state=variables.state)
        trained = stage("pretraining", vae, start, settings.pretraining_epochs, 1.0)
        params = jax.jit(model.start_from)(variables.params, trained.params)
        variables = variables._replace(params=params)
    if settings.elbo_epochs:
        plain, rate = build(objective="vae", importance_samples=1), _rate(history)
        variables = stage("elbo", plain, variables, settings.elbo_epochs, rate)
    remaining = settings.epochs - settings.elbo_epochs
    return stage(settings.model, build(), variables, remaining, _rate(history)), history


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
    updates, opt_state = optimizer.update(moves, state.opt_state, state.params)
    params = optax.apply_updates(state.params, updates)
    return state._replace(params=params, opt_state=opt_state), metrics


def _averaged(state: training.TrainState) -> Variables:
    return Variables(averaging.averaged(state.opt_state), state.model_state)


def _rate(history: History) -> float:
    return _REFINING_RATE if history else 1.0
