"""Takes a classifier's network through the one loop, alone or as several copies side by side."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from rll_jax import training
from rll_jax.compiling import jit_for_one_use
from rll_jax.errors import InputError
from rll_jax.estimators.classifier.likelihood import Likelihood
from rll_jax.estimators.classifier.settings import ClassifierSettings
from rll_jax.estimators.classifier.training_data import Rows
from rll_jax.estimators.fitted import History
from rll_jax.estimators.run import Run
from rll_jax.evaluation import padding
from rll_jax.models.classification import networks
from rll_jax.models.classification import objective as classification
from rll_jax.models.classification.loss_names import LossFunction
from rll_jax.models.classification.objective import Batch, ModelState
from rll_jax.training import averaging, sampling
from rll_jax.training.training_set import TrainingSet

# Predictions are padded to one of these numbers of rows, so that two programs serve any number.
_PREDICTION_ROWS = (8, 256)

_MOST_KNOT_ROWS = 20_000
_MOST_ROWS_OF_SHORT_RUN = 50_000


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Trains a module. `own_loss` is the user's function, if that is the loss."""

    settings: ClassifierSettings
    likelihood: Likelihood
    module: nn.Module
    run: Run
    own_loss: LossFunction | None = None

    def objective(self) -> Any:
        """The module under the chosen loss."""
        return self.likelihood.objective(self.module, self.settings, self.own_loss)

    def drawing(
        self, examples: TrainingSet[Rows], learned: Sequence[np.ndarray]
    ) -> Callable[[int], Iterator[tuple[Rows, np.ndarray]]]:
        """Makes a function from an epoch to each step's examples, and [batch, copies] rows of them.

        Args:
            examples: All of them.
            learned: For each copy of the network, the rows in memory that it may learn.
        """
        # The last column serves the place -1, which every copy may learn.
        may_learn = np.zeros((len(learned), len(examples.rows) + 1), bool)
        for copy, rows in enumerate(learned):
            may_learn[copy, np.append(rows, -1)] = True

        def plan(window: Rows, _: np.ndarray, turn: int, steps: int) -> np.ndarray:
            pools = (np.flatnonzero(allowed[window.places]) for allowed in may_learn)
            seeded = enumerate(pools, self.run.seed * len(learned))
            plans = [self.plan(window, pool, seed, turn, steps) for seed, pool in seeded]
            return np.stack(plans, -1)

        return examples.drawing(self.settings.steps_per_epoch, self.settings.batch_size, plan)

    def plan(self, window: Rows, pool: np.ndarray, seed: int, turn: int, steps: int) -> np.ndarray:
        """[steps, batch size] draws from a pool of rows, by their weights and the settings."""
        if np.ptp(window.weights):
            pool = sampling.by_weight(pool, window.weights, np.random.default_rng([seed, turn, 1]))
        places = sampling.epoch_indices(
            self.likelihood.strata(window.targets[pool]),
            (steps, self.settings.batch_size),
            balanced=self.settings.balanced_sampling,
            seed=seed,
            epoch=turn,
            least_per_batch=self.settings.least_per_batch,
        )
        return pool[places]

    def rows_for_start(self, count: int) -> slice:
        """Those of so many rows that the network's first variables may depend on."""
        has_knots = isinstance(self.module, networks.EmbeddingMLP)
        return slice(None, None, 1 + count // _MOST_KNOT_ROWS) if has_knots else slice(2)

    def train(
        self,
        sample: np.ndarray,
        totals: np.ndarray,
        batches: Callable[[int], Iterator[Batch]],
        validate: Callable[[Any], dict[str, float]] | None,
    ) -> tuple[dict[str, Any], History]:
        """Returns the averaged variables.

        Args:
            sample: The scaled inputs at `rows_for_start`.
            totals: [C] see `Likelihood.totals`. [K, C] makes K copies, trained side by side.
            batches: See `training.train`.
            validate: Scores some variables, to stop early.
        """
        settings, copies = self.settings, totals.shape[:-1]
        init_key, train_key = jax.random.split(jax.random.key(self.run.seed))
        collections = self._first_variables(sample, copies, init_key)
        params, memory = collections.pop("params"), self.likelihood.memory(settings)
        memories = jax.tree.map(lambda x: np.broadcast_to(x, copies + x.shape), memory)
        model_state = ModelState(collections, np.float32(totals), memories)
        objective = classification.SideBySide(self.objective()) if copies else self.objective()
        optimizer = _optimizer(settings.learning_rate, settings.weight_decay, len(copies))
        result = training.train(
            training.gradient_step(objective, optimizer),
            training.TrainState.create(params, optimizer, model_state),
            batches,
            epochs=settings.epochs,
            key=train_key,
            validate=validate and (lambda state: validate(_averaged(state))),
            patience=settings.patience if validate else None,
            workdir=self.run.workdir,
            progress=self.run.progress,
            description=settings.loss,
            runaway_factor=100.0 if settings.stop_runaway else math.inf,
            is_short=sample.ndim == 2 and totals.sum(-1).max() <= _MOST_ROWS_OF_SHORT_RUN,
        )
        return _averaged(result.state), result.history

    def _first_variables(
        self, sample: np.ndarray, copies: tuple[int, ...], key: jax.Array
    ) -> dict[str, Any]:
        module, pair, width = self.module, sample[[0, -1]], len(self.likelihood.names)
        if self.settings.network == "module":
            shapes = variable_shapes(module, (), pair.shape[1:])
            shape = jax.eval_shape(functools.partial(apply, module), shapes, pair).shape
            if shape != (2, width):
                raise InputError(
                    f"For 2 examples the module gives {shape}, not (2, {width}) logits."
                )
        variables = dict(initialise(module, copies, key, pair))
        if isinstance(module, networks.EmbeddingMLP):
            knots = module.knots(sample)
            variables["knots"] = jax.tree.map(lambda x: np.tile(x, (*copies, 1, 1)), knots)
        return variables


@functools.partial(jit_for_one_use, static_argnums=(0, 1))
def initialise(
    module: nn.Module, copies: tuple[int, ...], key: jax.Array, inputs: jax.Array
) -> Any:
    """A module's first variables. `copies` is (), or (K,) for so many side by side."""

    def one(key: jax.Array) -> Any:
        keys = {"params": key, "dropout": key}
        return module.init(keys, inputs, **classification.mode(module, False))

    if not copies:
        return one(key)
    # This kind of key takes seconds less to compile.
    bits = jnp.tile(jax.random.key_data(key).ravel(), 2)[:4]
    quick = jax.random.wrap_key_data(bits, impl="unsafe_rbg")
    return jax.vmap(one)(jax.random.split(quick, copies))


def variable_shapes(module: nn.Module, copies: tuple[int, ...], shape: tuple[int, ...]) -> Any:
    """Those that `initialise` gives, for examples of some shape."""
    pair = np.zeros((2, *shape), np.float32)
    return initialise.eval_shape(module, copies, jax.random.key(0), pair)


@functools.partial(jax.jit, static_argnums=0)
def apply(module: nn.Module, variables: Any, inputs: jax.Array) -> Any:
    """A trained module's outputs."""
    return module.apply(variables, inputs, **classification.mode(module, False))


@functools.partial(jax.jit, static_argnums=0)
def apply_copies(module: nn.Module, variables: Any, inputs: jax.Array) -> jax.Array:
    """[B, copies, C] for variables whose first axis is the copy."""
    one = functools.partial(apply, module, inputs=inputs)
    if inputs.ndim > 2:  # Convolutions are slow side by side.
        return jax.lax.map(one, variables).swapaxes(0, 1)
    # All the copies have the same knots, so the ramps need be computed only once.
    has_knots = type(module) is networks.EmbeddingMLP
    shared = {"knots": {"at": variables["knots"]["at"][0]}} if has_knots else {}
    return jax.vmap(lambda copy: one(copy | shared), out_axes=1)(variables)


def predictions(function: Callable[[Any], Any], inputs: Any) -> np.ndarray:
    """A compiled function's outputs for any number of rows, in float64."""
    count = inputs.shape[0]
    batches = padding.in_batches(function, inputs, padding.batch_size(count, _PREDICTION_ROWS))
    return np.concatenate(batches, dtype=float)[:count]


def _averaged(state: training.TrainState) -> dict[str, Any]:
    params = averaging.averaged(state.opt_state)
    return jax.device_get({"params": params, **state.model_state.collections})


@functools.cache  # The same optimiser object lets a second fit reuse the compiled step.
def _optimizer(rate: float, decay: float, copy_axes: int) -> optax.GradientTransformation:
    kernels = functools.partial(jax.tree.map, lambda x: x.ndim > 1 + copy_axes)
    adam = optax.adamw(rate, weight_decay=decay, mask=kernels) if decay else optax.adam(rate)
    return optax.chain(adam, averaging.average_parameters())
