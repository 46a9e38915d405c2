"""Tuning a pretrained encoder's last blocks for a classifier's labels."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn import linear_model

from rll_jax import atomic, training
from rll_jax.errors import InputError
from rll_jax.estimators import storage
from rll_jax.estimators.classifier.fitting import Trainer
from rll_jax.estimators.classifier.preparing import TrainingData
from rll_jax.estimators.pretrained.encoder import Model
from rll_jax.models.classification import networks
from rll_jax.models.classification.objective import Batch, ClassificationObjective, ModelState
from rll_jax.training import averaging

_PASSES = 3
_BATCH_SIZE = 32
_RATES = {"texts": 1e-4, "photos": 2e-5}
_HEAD_RATE = 1e-2
_WARMUP_STEPS = 20


@dataclasses.dataclass(frozen=True)
class Objective:
    """A linear head's loss on an encoder's unit vectors. The state holds the frozen parameters."""

    encoder: nn.Module
    head: ClassificationObjective

    def __call__(
        self, params: Any, model_state: Any, batch: Batch, key: jax.Array, *, step: Any, train: bool
    ) -> tuple[jax.Array, Any]:
        """Takes a batch whose inputs are one for each column, and whether each cell is filled."""
        frozen, counts = model_state
        encoder = self.encoder.bind({"params": frozen | params["blocks"]})
        vectors = [(encoder(cells), filled[:, None]) for cells, filled in batch.inputs]
        inputs = jnp.hstack([f * x / jnp.linalg.norm(x, axis=1, keepdims=True) for x, f in vectors])
        batch, state = Batch(inputs, batch.labels), ModelState({}, counts)
        loss, (metrics, _) = self.head(params["head"], state, batch, key, step=step, train=train)
        return loss, (metrics, model_state)


def tuned(model: Model, data: TrainingData, trainer: Trainer) -> dict[str, np.ndarray]:
    """Trains on the one fold's kept rows, whose embeddings are at hand, and returns the blocks.

    The head starts from a logistic regression, or its first gradients would undo the pretraining.
    """
    count, depth = trainer.settings.tuned_blocks, model.module.depth
    if count > depth:
        raise InputError(f"`tuned_blocks` is {count}, and the encoder has only {depth}.")
    rows, labels, weights, items = (
        data.folds[0].kept,
        data.labels,
        data.weights,
        data.examples.items,
    )
    assert items is not None and data.examples.embeddings is not None
    counts = np.bincount(labels[rows], weights[rows], len(data.classes)).clip(1)
    blocks = {f"block_{k}": model.params[f"block_{k}"] for k in range(depth - count, depth)}
    frozen = {name: x for name, x in model.params.items() if name not in blocks}
    head = _first_head(data.examples.embeddings[rows], labels[rows], weights[rows], len(counts))

    filled = np.vectorize(lambda x: not isinstance(x, str) or x != "", [bool])(items)
    stand_in = items[filled][0]
    batchers = [
        model.batcher([x if is_filled else stand_in for x, is_filled in zip(*column, strict=True)])
        for column in zip(items.T, filled.T, strict=True)
    ]
    # Over targets, a batch should hold every class.
    size = int(np.clip(2 * len(counts), _BATCH_SIZE, trainer.settings.batch_size))
    own = {"batch_size": size, "steps_per_epoch": math.ceil(len(rows) / size)}
    own |= {"weight_penalty": 0, "feature_penalty": 0, "augmentation": 0}
    settings = dataclasses.replace(trainer.settings, **own)  # type: ignore[arg-type]
    trainer = dataclasses.replace(trainer, settings=settings, module=networks.MLP(len(counts), ()))

    def batches(epoch: int) -> Iterator[Batch]:
        for part in trainer.plan(rows, labels, weights, trainer.seed, epoch):
            inputs = [(batch(part), filled[part, j]) for j, batch in enumerate(batchers)]
            yield Batch(inputs, labels[part])

    rate = optax.linear_schedule(0, _RATES[model.reads], _WARMUP_STEPS)
    each = {"blocks": optax.adam(rate), "head": optax.adam(_HEAD_RATE)}
    optimizer = optax.chain(
        optax.partition(each, {k: k for k in each}), averaging.average_parameters()
    )
    result = training.train(
        training.gradient_step(Objective(model.module, trainer.objective()), optimizer),
        training.TrainState.create({"blocks": blocks, "head": head}, optimizer, (frozen, counts)),
        batches,
        epochs=_PASSES,
        key=jax.random.key(trainer.seed),
        workdir=trainer.workdir and atomic.location(trainer.workdir, "tuning"),
        progress=trainer.progress,
        description="Tuning the encoder",
        checkpoint_seconds=60,
    )
    found = averaging.averaged(result.state.opt_state)["blocks"]
    return storage.flatten(jax.device_get(found), "tuned")


def _first_head(vectors: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int) -> Any:
    model = linear_model.LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    model.fit(vectors, labels, weights)
    kernel, bias = np.zeros((vectors.shape[1], classes), np.float32), np.zeros(classes, np.float32)
    scored = model.classes_[-len(model.coef_) :]
    kernel[:, scored], bias[scored] = model.coef_.T, model.intercept_
    return {"Dense_0": {"kernel": kernel, "bias": bias}}
