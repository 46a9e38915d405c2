"""How a classifier is trained: its settings, the defaults that follow the data, and the run."""

import dataclasses
import functools
import math
import numbers
import os
from collections.abc import Iterator, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from scipy import special

from rll_jax import training
from rll_jax.data import sampling
from rll_jax.data.scaling import Scaling
from rll_jax.errors import InputError
from rll_jax.models import classification, networks
from rll_jax.models.classification import Batch, ModelState
from rll_jax.training import averaging

_PREDICTION_ROWS = 256
_LEAST_STEPS_PER_EPOCH = 50
_CHOICES = {
    "loss": classification.LOSSES,
    "network": ("cnn", "mlp", "module"),
    "form": ("strong", "weak"),
    "prior": ("counts", "reflective"),
    "dtype": ("float32", "bfloat16"),
}
_REQUIRED = (
    "loss",
    "channels",
    "alpha",
    "form",
    "prior",
    "batch_size",
    "learning_rate",
    "patience",
    "dtype",
)
_SHARES = ("dropout", "validation_share")
_AMOUNTS = ("floor", "prior_correction", "augmentation", "weight_penalty", "feature_penalty")
_COUNTS = ("reflective_samples", "epochs", "steps_per_epoch", "batch_size", "patience")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """`Classifier`'s settings, checked, with every default that depends on the data filled in."""

    loss: str
    network: str
    hidden: tuple[int, ...]
    channels: tuple[int, ...]
    dropout: float
    alpha: float
    form: Any
    adaptive: bool
    reflective_samples: int | None
    floor: float | None
    balanced_sampling: bool
    prior_correction: float
    prior: str
    augmentation: float
    weight_penalty: float
    feature_penalty: float
    epochs: int
    steps_per_epoch: int
    batch_size: int
    learning_rate: float
    validation_share: float
    patience: int
    stop_runaway: bool
    dtype: str = "float32"

    @classmethod
    def resolve(
        cls, given: Mapping[str, Any], counts: np.ndarray, shape: tuple[int, ...]
    ) -> "Recipe":
        """Fills in what `given` leaves as None.

        Args:
            given: The estimator's parameters.
            counts: [C] training examples per class.
            shape: One encoded example's shape.

        Raises:
            InputError: If a setting is out of range or does not suit the data.
        """
        chosen = {field.name: given[field.name] for field in dataclasses.fields(cls)}
        _check(chosen)

        def default(name: str, value: Any) -> Any:
            chosen[name] = value if chosen[name] is None else chosen[name]
            return chosen[name]

        images, own = len(shape) == 3, given["module"] is not None
        network = default("network", "module" if own else "cnn" if images else "mlp")
        if (network == "module") != own:
            raise InputError("Give either `module`, or network 'cnn' or 'mlp'.")
        if own and chosen["dtype"] != "float32":
            raise InputError("`dtype` is for the built-in networks. Set it in your own module.")
        chosen["hidden"] = tuple(default("hidden", (128,) if network == "cnn" else (128, 128)))
        chosen["channels"] = tuple(chosen["channels"])
        default("dropout", 0.1 if images else 0.0)
        augmented = default("augmentation", float(images))
        if not images and (network == "cnn" or augmented):
            raise InputError("The CNN and augmentation need images, and this data is a table.")

        # The other losses correct for the class counts themselves.
        rebalance = chosen["loss"] not in classification.REBALANCING_LOSSES
        balanced = default("balanced_sampling", rebalance)
        # Even balanced batches favour the classes with more distinct examples, until all have many.
        scarcity = 100 / (100 + counts.min())
        default(
            "prior_correction",
            round(float((0.5 if images else 0.25) * scarcity), 3) if balanced else 0.0,
        )

        effective_size = counts.sum()
        if balanced or chosen["loss"] == "class_balanced":
            # As many examples as would give the loss the same variance with no imbalance.
            effective_size = len(counts) ** 2 / (1 / counts).sum()
        penalised = network == "mlp" and not images
        default("weight_penalty", float(f"{0.1 / effective_size:.2g}") * penalised)
        default("feature_penalty", float(f"{0.45 / effective_size**0.5:.2g}") * penalised)
        if chosen["feature_penalty"] and network != "mlp":
            raise InputError("feature_penalty needs the MLP.")

        one_pass = math.ceil(counts.sum() / chosen["batch_size"])
        steps = default("steps_per_epoch", max(one_pass, _LEAST_STEPS_PER_EPOCH))
        default("epochs", math.ceil(max(1500, 3 * one_pass) / steps))
        return cls(**chosen)

    def build(self, num_classes: int, module: nn.Module | None) -> nn.Module:
        """The network."""
        if module is not None:
            return module
        if self.network == "cnn":
            return networks.CNN(num_classes, self.channels, self.hidden, self.dropout, self.dtype)
        return networks.MLP(num_classes, self.hidden, self.dropout, self.dtype)


def fit_network(
    recipe: Recipe,
    module: nn.Module,
    scaling: Scaling,
    inputs: np.ndarray,
    labels: np.ndarray,
    *,
    seed: int,
    workdir: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> tuple[dict[str, Any], np.ndarray, list[dict[str, float]]]:
    """Trains a network.

    Args:
        recipe: The settings.
        module: The network.
        scaling: Applied to every batch.
        inputs: [N, ...] encoded examples.
        labels: [N] class indices, with every class present.
        seed: Seeds the parameters, the batches and the noise.
        workdir: See `training.train`.
        progress: See `training.train`.

    Returns:
        The module's variables, the [C] offsets that correct its logits for the prior, and the
        history.
    """
    kept, held = np.arange(len(labels)), None
    if recipe.validation_share:
        kept, held = sampling.hold_out(labels, recipe.validation_share, seed=seed)
        if not len(held):
            raise InputError("No class has five examples, so validation_share must be 0.")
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
            (recipe.steps_per_epoch, recipe.batch_size),
            balanced=recipe.balanced_sampling,
            seed=seed,
            epoch=epoch,
        )
        return (Batch(scaling(inputs[rows]), labels[rows]) for rows in kept[plan])

    def variables_of(state: training.TrainState) -> dict[str, Any]:
        return {"params": averaging.averaged(state.opt_state), **state.model_state.collections}

    def validate(state: training.TrainState) -> dict[str, float]:
        logits = predict_logits(module, variables_of(state), scaling, inputs[held])
        return _balanced_scores(logits, labels[held])

    fields = dataclasses.fields(classification.ClassificationObjective)
    options = {field.name: getattr(recipe, field.name) for field in fields[1:]}
    objective = classification.ClassificationObjective(module, **options)
    optimizer = _optimizer(recipe.learning_rate)
    params = collections.pop("params")
    result = training.train(
        training.gradient_step(objective, optimizer),
        training.TrainState.create(params, optimizer, ModelState(collections, np.float32(counts))),
        batches,
        epochs=recipe.epochs,
        key=train_key,
        validate=None if held is None else validate,
        patience=None if held is None else recipe.patience,
        workdir=workdir,
        progress=progress,
        description=recipe.loss,
        runaway_factor=100.0 if recipe.stop_runaway else math.inf,
    )
    variables = jax.device_get(variables_of(result.state))
    if recipe.prior == "reflective" and recipe.prior_correction:
        logits = predict_logits(module, variables, scaling, inputs)
        log_prior = special.logsumexp(special.log_softmax(logits, axis=1), axis=0)
    else:
        log_prior = np.log(counts)
    return variables, -recipe.prior_correction * special.log_softmax(log_prior), result.history


def predict_logits(
    module: nn.Module, variables: Mapping[str, Any], scaling: Scaling, inputs: np.ndarray
) -> np.ndarray:
    """[N, C] float64 logits. Batches are padded to one shape, so one program serves any N."""
    variables = jax.device_put(variables)
    batches = sampling.padded_rows(len(inputs), _PREDICTION_ROWS)
    parts = [_apply(module, variables, scaling(inputs[rows])) for rows in batches]
    return np.concatenate(parts, dtype=np.float64)[: len(inputs)]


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


def _balanced_scores(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Cross-entropy and accuracy with every class counting equally."""
    weights = 1 / np.bincount(labels)[labels]
    own = special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
    return {
        "loss": -np.average(own, weights=weights),
        "balanced_accuracy": np.average(logits.argmax(axis=1) == labels, weights=weights),
    }


def _check(settings: Mapping[str, Any]) -> None:
    def is_count(value: Any) -> bool:
        return isinstance(value, numbers.Integral) and int(value) >= 1

    for name, value in settings.items():
        number = float(value) if isinstance(value, numbers.Real) else math.nan
        if value is None and name not in _REQUIRED:
            continue
        if name in _CHOICES:
            valid, wanted = value in _CHOICES[name], f"one of {', '.join(_CHOICES[name])}"
        elif name == "alpha":
            valid, wanted = 0 <= number <= 1, "from 0 to 1"
        elif name == "learning_rate":
            valid, wanted = 0 < number < math.inf, "above 0"
        elif name in _SHARES:
            valid, wanted = 0 <= number < 1, "at least 0 and below 1"
        elif name in _AMOUNTS:
            valid, wanted = 0 <= number < math.inf, "at least 0"
        elif name in _COUNTS:
            valid, wanted = is_count(value), "a whole number from 1"
        elif name in ("hidden", "channels"):
            valid = isinstance(value, tuple | list) and all(map(is_count, value))
            wanted = "a list of layer widths"
        else:
            valid, wanted = isinstance(value, bool | np.bool_), "true or false"
        if not valid:
            raise InputError(f"{name} must be {wanted}, not {value!r}.")
