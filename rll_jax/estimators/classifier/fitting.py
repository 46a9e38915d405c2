"""A classifier's run through the one loop, and the trained networks that come of it."""

import dataclasses
import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import special

from rll_jax import training
from rll_jax.errors import InputError
from rll_jax.estimators.classifier.job import Job, View
from rll_jax.estimators.classifier.settings import ClassifierSettings
from rll_jax.evaluation import padding
from rll_jax.models.classification import networks
from rll_jax.models.classification import objective as classification
from rll_jax.models.classification.objective import Batch, ModelState
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.preprocessing.scaling import Scaling
from rll_jax.training import averaging, sampling, spill, splits
from rll_jax.training import workdir as workdirs
from rll_jax.training.spill import Spill
from rll_jax.training.state import jit_for_one_use

_PREDICTION_ROWS = 256
_MOST_VALIDATION_ROWS = 10_000
_MOST_KNOT_ROWS = 20_000

History = list[dict[str, float]]


class Network(NamedTuple):
    """A trained module, with the scaling of its inputs and the prior's offsets to its logits."""

    module: nn.Module
    variables: dict[str, Any]
    scaling: Scaling
    offsets: np.ndarray | float = 0.0

    def logit_batches(self, examples: Encoded) -> Iterator[np.ndarray]:
        """Yields [B, C] float64 logits. One program serves any number of examples."""
        variables, count = jax.device_put(self.variables), len(examples)
        for rows in padding.padded_rows(count, _PREDICTION_ROWS):
            logits = _apply(self.module, variables, self.scaling(examples.values[rows]))
            yield np.asarray(logits, np.float64)[: count - rows[0]] + self.offsets


class Networks(NamedTuple):
    """The member of an ensemble that is a module, with variables whose first axis is the fold."""

    module: nn.Module
    variables: dict[str, Any]

    def scores(self, view: View, folds: Sequence[int]) -> np.ndarray:
        """[N, C] the mean logits of some folds' networks."""
        count, total = len(view.values), np.zeros(())
        for k in folds:
            variables = jax.device_put(jax.tree.map(lambda x, k=k: x[k], self.variables))
            batches = padding.padded_rows(count, _PREDICTION_ROWS)
            parts = [_apply(self.module, variables, view.values[rows]) for rows in batches]
            total = total + np.concatenate(jax.device_get(parts), dtype=float)[:count]
        return total / len(folds)


class _Rows(NamedTuple):
    """N examples, with the rows that each network may learn."""

    values: Any
    labels: np.ndarray
    weights: np.ndarray
    pools: Sequence[np.ndarray]

    def in_window(
        self, rest: Spill, turn: int, scale: Callable[[np.ndarray], np.ndarray]
    ) -> "_Rows":
        """A slice of these, with a window of others that every network may learn."""
        own, more = rest.beside(turn, np.arange(len(self.labels))), rest.window(turn)
        is_new = np.ones(len(more["labels"]), bool)
        return _Rows(
            np.concatenate([self.values[own], scale(more["values"])]),
            np.append(self.labels[own], more["labels"]),
            np.append(self.weights[own], more["weights"]),
            [np.flatnonzero(np.append(np.isin(own, pool), is_new)) for pool in self.pools],
        )


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Trains a module, alone or once for each fold.

    Attributes:
        settings: The settings.
        module: The network.
        seed: Seeds the parameters, the batches and the noise.
        own_loss: The user's function, if that is the loss.
        workdir: See `training.train`.
        progress: See `training.train`.
        rest: More "values", "labels" and "weights" to learn from, which nothing is scored on.
    """

    settings: ClassifierSettings
    module: nn.Module
    seed: int
    own_loss: classification.LossFunction | None = None
    workdir: str | os.PathLike[str] | None = None
    progress: bool | None = None
    rest: Spill | None = None

    def alone(
        self, examples: Encoded, labels: np.ndarray, weights: np.ndarray, scaling: Scaling
    ) -> tuple[Network, History]:
        """Trains one network on [N] examples, whose class indices include every class."""
        settings, inputs = self.settings, examples.values
        kept, held = np.arange(len(labels)), np.arange(0)
        if settings.validation_share:
            kept, held = splits.by_class(labels, settings.validation_share, seed=self.seed)
            if not len(held):
                raise InputError("No class has five examples, so `validation_share` must be 0.")
        counts = np.bincount(labels[kept], weights[kept])

        draws = self._draws(_Rows(inputs, labels, weights, [kept]), self.seed, np.asarray)

        def batches(epoch: int) -> Iterator[Batch]:
            return (Batch(scaling(x.values[r[:, 0]]), x.labels[r[:, 0]]) for x, r in draws(epoch))

        def validate(variables: Any) -> dict[str, float]:
            logits = Network(self.module, variables, scaling).logit_batches(examples[held])
            return _balanced_scores(np.concatenate([*logits]), labels[held])

        sample = scaling(inputs[self._sample(len(labels))])
        variables, history = self._run(sample, counts, batches, validate if len(held) else None)
        network = Network(self.module, variables, scaling)
        if settings.prior == "reflective" and settings.prior_correction:
            log_p = (special.log_softmax(x, axis=1) for x in network.logit_batches(examples))
            log_prior = special.logsumexp([special.logsumexp(x, axis=0) for x in log_p], axis=0)
        else:
            log_prior = np.log(counts)
        offsets = -settings.prior_correction * special.log_softmax(log_prior)
        return network._replace(offsets=offsets), history

    def side_by_side(self, job: Job, scaling: Scaling) -> tuple[Networks, History]:
        """Trains a network for each fold, until their held-out predictions stop improving."""
        inputs, labels, few = job.view.values, job.labels, job.with_few_held(_MOST_VALIDATION_ROWS)
        classes = len(job.log_prior)
        counts = [np.bincount(labels[x.kept], job.weights[x.kept], classes) for x in job.folds]

        sampled = _Rows(inputs, labels, job.weights, [fold.kept for fold in job.folds])
        draws = self._draws(sampled, self.seed * len(job.folds), scaling.__call__)

        def batches(epoch: int) -> Iterator[Batch]:
            return (Batch(x.values[rows], x.labels[rows]) for x, rows in draws(epoch))

        def validate(variables: Any) -> dict[str, float]:
            scores = few.held_scores(Networks(self.module, variables))
            blend, loss = few.blend([scores])
            return _balanced_scores(blend(scores[None]), labels[few.held]) | {"loss": loss}

        sample = inputs[self._sample(len(labels))]
        variables, history = self._run(sample, np.where(counts, counts, 1), batches, validate)
        return Networks(self.module, variables), history

    def _draws(
        self, given: _Rows, seed: int, scale: Callable[[np.ndarray], np.ndarray]
    ) -> Callable[[int], Iterator[tuple[_Rows, np.ndarray]]]:
        """Gives an epoch's steps: examples, and [batch size, networks] rows of them.

        `scale` makes the values of `rest` like the given ones.
        """
        rest, shape = self.rest, (self.settings.steps_per_epoch, self.settings.batch_size)

        @functools.lru_cache(1)
        def planned(turn: int, steps: int) -> tuple[_Rows, np.ndarray]:
            found = given.in_window(rest, turn, scale) if rest else given
            pools = enumerate(found.pools, seed)
            plans = [self.plan(x, found.labels, found.weights, k, turn, steps) for k, x in pools]
            return found, np.stack(plans, -1)

        def draws(epoch: int) -> Iterator[tuple[_Rows, np.ndarray]]:
            for turn, steps, part in spill.stretches(rest, epoch, *shape, len(given.labels)):
                found, plan = planned(turn, steps)
                yield from ((found, rows) for rows in plan[part])

        return draws

    def _sample(self, count: int) -> slice:
        """The rows that the network's start may depend on."""
        has_knots = isinstance(self.module, networks.EmbeddingMLP)
        return slice(None, None, 1 + count // _MOST_KNOT_ROWS) if has_knots else slice(2)

    def plan(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        seed: int,
        epoch: int,
        steps: int = 0,
    ) -> np.ndarray:
        """[steps, batch size] one epoch's draws from some rows."""
        if np.ptp(weights):
            rows = sampling.by_weight(rows, weights, np.random.default_rng([seed, epoch, 1]))
        plan = sampling.epoch_indices(
            labels[rows],
            (steps or self.settings.steps_per_epoch, self.settings.batch_size),
            balanced=self.settings.balanced_sampling,
            seed=seed,
            epoch=epoch,
            least_per_batch=self.settings.least_per_batch,
        )
        return rows[plan]

    def _run(
        self,
        sample: np.ndarray,
        counts: np.ndarray,
        batches: Callable[[int], Iterator[Batch]],
        validate: Callable[[Any], dict[str, float]] | None,
    ) -> tuple[dict[str, Any], History]:
        """Returns averaged variables. [K, C] counts, in place of [C], make K copies."""
        settings, module, classes = self.settings, self.module, counts.shape[-1]
        init_key, train_key = jax.random.split(jax.random.key(self.seed))
        pair, copies = sample[[0, -1]], counts.shape[:-1]
        shapes = initialise.eval_shape(module, (), init_key, pair)
        shape = jax.eval_shape(functools.partial(_apply, module), shapes, pair).shape
        if shape != (2, classes):
            raise InputError(f"For 2 examples the module gives {shape}, not (2, {classes}) logits.")
        collections = dict(initialise(module, copies, init_key, pair))
        if isinstance(module, networks.EmbeddingMLP):
            knots = module.knots(sample)
            collections["knots"] = jax.tree.map(lambda x: np.tile(x, (*copies, 1, 1)), knots)

        def variables_of(state: training.TrainState) -> dict[str, Any]:
            params = averaging.averaged(state.opt_state)
            return jax.device_get({"params": params, **state.model_state.collections})

        objective = self.objective()
        optimizer = _optimizer(settings.learning_rate, settings.weight_decay, len(copies))
        params, model_state = collections.pop("params"), ModelState(collections, np.float32(counts))
        result = training.train(
            training.gradient_step(
                classification.SideBySide(objective) if copies else objective, optimizer
            ),
            training.TrainState.create(params, optimizer, model_state),
            batches,
            epochs=settings.epochs,
            key=train_key,
            validate=validate and (lambda state: validate(variables_of(state))),
            patience=settings.patience if validate else None,
            workdir=self.workdir,
            progress=self.progress,
            description=settings.loss,
            runaway_factor=100.0 if settings.stop_runaway else math.inf,
        )
        return variables_of(result.state), result.history

    def objective(self) -> classification.ClassificationObjective:
        """The module under the chosen loss."""
        fields = dataclasses.fields(classification.ClassificationObjective)
        options = {field.name: getattr(self.settings, field.name) for field in fields[1:]}
        if self.own_loss is not None:
            # A partial is hashable, and new, so no step is reused from before the function changed.
            options["loss"] = functools.partial(self.own_loss)
        return classification.ClassificationObjective(self.module, **options)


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
    quick = jax.random.wrap_key_data(
        jnp.tile(jax.random.key_data(key).ravel(), 2)[:4], impl="unsafe_rbg"
    )
    return jax.vmap(one)(jax.random.split(quick, copies))


@functools.partial(jax.jit, static_argnums=0)
def _apply(module: nn.Module, variables: Any, inputs: jax.Array) -> Any:
    return module.apply(variables, inputs, **classification.mode(module, False))


@functools.cache  # The same optimiser object lets a second fit reuse the compiled step.
def _optimizer(rate: float, decay: float, copy_axes: int) -> optax.GradientTransformation:
    kernels = functools.partial(jax.tree.map, lambda x: x.ndim > 1 + copy_axes)
    adam = optax.adamw(rate, weight_decay=decay, mask=kernels) if decay else optax.adam(rate)
    return optax.chain(adam, averaging.average_parameters())


def describe(loss: classification.LossFunction, size: int, classes: int) -> str:
    """Checks a user's loss, and names it by what it computes, which its own name cannot show."""
    logits, labels = np.zeros((size, classes), np.float32), np.zeros(size, np.int32)
    lowered = jax.jit(lambda *pair: loss(*pair)).lower(logits, labels)
    shape = getattr(lowered.out_info, "shape", None)
    if shape not in ((size,), ()):
        raise InputError(
            f"`loss` must give one value for each example, but for {size} it gives the shape "
            f"{shape}. It gets logits, and labels as class indices."
        )
    return f"function {workdirs.fingerprint(lowered.as_text())[:8]}"


def _balanced_scores(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Cross-entropy and accuracy with every class counting equally."""
    weights = 1 / np.bincount(labels)[labels]
    own = special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
    return {
        "loss": -np.average(own, weights=weights),
        "balanced_accuracy": np.average(logits.argmax(axis=1) == labels, weights=weights),
    }
