"""The training objective of any Linen module that maps inputs to class logits."""

import dataclasses
import functools
import inspect
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from rll_jax import losses
from rll_jax.losses.imbalance import class_balanced_weights
from rll_jax.losses.reflective import Form, Over, ignores_input
from rll_jax.models.classification import augmentation
from rll_jax.models.classification.loss_names import LOSSES, LossFunction

# LDAM's authors take 0.5 from cosines that they scale by 30. These logits are plain and may be
# penalised, so they could not grow to meet a margin of 15.
_LDAM_MARGIN = 5.0


class Batch(NamedTuple):
    """Scaled inputs, and labels as class indices."""

    inputs: Any
    labels: Any


class ModelState(NamedTuple):
    """What training carries beside the parameters.

    Attributes:
        collections: The module's, other than "params".
        class_counts: Those of the training set.
        memory: The labels drawn so far, if the loss over targets takes its counts from those.
    """

    collections: dict[str, Any]
    class_counts: Any
    memory: losses.Memory | None = None


@dataclasses.dataclass(frozen=True)
class ClassificationObjective:
    """A loss on a module's logits. See `Classifier` for the attributes."""

    module: nn.Module
    loss: str | LossFunction = "reflective"
    over: Over = "inputs"
    correction: float = 1.0
    alpha: float = 0.5
    form: Form = "strong"
    adaptive: bool = False
    reflective_samples: int | None = None
    floor: float | None = None
    augmentation: float = 0.0
    weight_penalty: float = 0.0
    feature_penalty: float = 0.0
    network: str = "cnn"
    mirror: bool = False

    def __call__(
        self,
        params: Any,
        model_state: ModelState,
        batch: Batch,
        key: jax.Array,
        *,
        step: Any,
        train: bool,
    ) -> tuple[jax.Array, tuple[dict[str, jax.Array], ModelState]]:
        """Returns the mean loss, and the metrics."""
        del step
        distortion_key, dropout_key, partner_key = jax.random.split(key, 3)
        inputs = batch.inputs
        if train and self.augmentation:
            for_photos = self.network == "resnet"
            change = augmentation.shift if for_photos else augmentation.distort
            inputs = change(distortion_key, inputs, self.augmentation)
        if train and self.mirror:
            inputs = augmentation.mirror(jax.random.fold_in(distortion_key, 1), inputs)
        logits, collections = self.module.apply(
            {"params": params, **model_state.collections},
            inputs,
            **mode(self.module, train),
            rngs={"dropout": dropout_key},
            mutable=list(model_state.collections) if train else [],
        )
        if train:
            model_state = model_state._replace(collections=dict(collections))
        if train and model_state.memory is not None:
            model_state = model_state._replace(memory=model_state.memory.update(batch.labels))
        loss, metrics = self.losses_and_metrics(logits, batch.labels, model_state, partner_key)
        return loss.mean() + self._penalty(params), (metrics, model_state)

    def losses_and_metrics(
        self, logits: jax.Array, labels: jax.Array, state: ModelState, key: jax.Array
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        """[B] losses, with plain cross-entropy and the adaptive test's share."""
        loss, own = self._losses(logits, labels, state, key), -_cross_entropy(logits, labels)
        ignored = ignores_input(own, losses.log_reflective_probability(logits, labels))
        return loss, {"cross_entropy": -own.mean(), "ignored_share": ignored.mean()}

    def _penalty(self, params: Any) -> jax.Array:
        total = jnp.zeros(())
        if self.weight_penalty:
            kernels = [x for x in jax.tree.leaves(params) if x.ndim > 1]
            total += self.weight_penalty * optax.tree.norm(kernels, squared=True)
        if self.feature_penalty:
            # One group per input feature. The constant keeps the gradient finite at zero.
            squares = (params["Dense_0"]["kernel"] ** 2).sum(1)
            total += self.feature_penalty * jnp.sqrt(squares + 1e-8).sum()
        return total

    def _losses(
        self, logits: jax.Array, labels: jax.Array, state: ModelState, key: jax.Array
    ) -> jax.Array:
        counts = state.class_counts
        if callable(self.loss):
            return self.loss(logits, labels)
        match self.loss:
            case "reflective":
                return losses.reflective_cross_entropy(
                    logits,
                    labels,
                    over=self.over,
                    correction=self.correction,
                    memory=state.memory,
                    alpha=self.alpha,
                    form=self.form,
                    adaptive=self.adaptive,
                    reflective_samples=self.reflective_samples,
                    key=key,
                    floor=self.floor,
                )
            case "cross_entropy":
                return _cross_entropy(logits, labels)
            case "logit_adjusted":
                return losses.logit_adjusted_cross_entropy(logits, labels, counts)
            case "class_balanced":
                # Weights that average 1 over the examples keep the penalties in proportion.
                weights = class_balanced_weights(counts)
                scale = 1 / jnp.average(weights, weights=counts)
                return scale * losses.class_balanced_cross_entropy(logits, labels, counts)
            case "focal":
                return losses.focal_loss(logits, labels)
            case "ldam":
                return losses.ldam_loss(logits, labels, counts, max_margin=_LDAM_MARGIN)
        raise ValueError(f"loss must be one of {LOSSES}, not {self.loss!r}.")


@dataclasses.dataclass(frozen=True)
class SideBySide:
    """Trains K copies of a module at once, each on its own part of a [B, K, ...] batch.

    The parameters and the model state have K as their first axis.
    """

    objective: ClassificationObjective

    def __call__(
        self, params: Any, model_state: Any, batch: Batch, key: jax.Array, *, step: Any, train: bool
    ) -> tuple[jax.Array, tuple[dict[str, jax.Array], ModelState]]:
        """Returns the copies' mean loss and metrics."""
        each = jax.vmap(functools.partial(self.objective, step=step, train=train), (0, 0, 1, 0))
        keys = jax.random.split(key, batch.labels.shape[1])
        loss, (metrics, model_state) = each(params, model_state, batch, keys)
        return loss.mean(), (jax.tree.map(jnp.mean, metrics), model_state)


def mode(module: nn.Module, train: bool) -> dict[str, Any]:
    """The keyword, if any, by which this module's `__call__` is told whether it is training."""
    accepted = inspect.signature(type(module).__call__).parameters
    spellings = {"train": train, "training": train, "is_training": train}
    spellings["deterministic"] = not train
    return {name: value for name, value in spellings.items() if name in accepted}


def _cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits.astype(jnp.float32), labels)
