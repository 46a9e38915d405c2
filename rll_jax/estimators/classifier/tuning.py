"""Tuning a pretrained encoder's last blocks for a classifier's labels."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from rll_jax import training
from rll_jax.errors import InputError
from rll_jax.estimators import storage
from rll_jax.estimators.classifier.trainer import Trainer
from rll_jax.estimators.classifier.training_data import Rows, TrainingData
from rll_jax.estimators.pretrained.opening import Model
from rll_jax.models.classification import networks
from rll_jax.models.classification.objective import Batch, ModelState
from rll_jax.training import averaging

_PASSES = 3
_BATCH_SIZE = 32
_RATES = {"texts": 1e-4, "photos": 2e-5}
_HEAD_RATE = 1e-2
_WARMUP_STEPS = 20


@dataclasses.dataclass(frozen=True)
class Objective:
    """A linear head's loss on an encoder's unit vectors.

    The state holds the frozen parameters, and the head's `ModelState`.
    """

    encoder: nn.Module
    width: int
    head: training.Objective

    def __call__(
        self, params: Any, model_state: Any, batch: Batch, key: jax.Array, *, step: Any, train: bool
    ) -> tuple[jax.Array, Any]:
        """Takes a batch whose inputs are one for each column, and whether each cell is filled."""
        frozen, state = model_state
        encoder = self.encoder.bind({"params": frozen | params["blocks"]})
        columns = []
        for cells, is_filled in batch.inputs:
            vectors = encoder(cells)[:, : self.width]
            lengths = jnp.linalg.norm(vectors, axis=1, keepdims=True)
            columns.append(is_filled[:, None] * vectors / lengths)
        batch = Batch(jnp.hstack(columns), batch.labels)
        loss, (metrics, state) = self.head(
            params["head"], state, batch, key, step=step, train=train
        )
        return loss, (metrics, (frozen, state))


def tuned(
    model: Model, data: TrainingData, rows: np.ndarray, trainer: Trainer
) -> dict[str, np.ndarray]:
    """Trains on some rows, whose embeddings are at hand, and returns the blocks.

    The head starts from a linear fit, or its first gradients would undo the pretraining.
    """
    count, depth = trainer.settings.tuned_blocks, model.module.depth
    if count > depth:
        raise InputError(f"`tuned_blocks` is {count}, and the encoder has only {depth}.")
    blocks = {f"block_{k}": model.params[f"block_{k}"] for k in range(depth - count, depth)}
    frozen = {name: x for name, x in model.params.items() if name not in blocks}
    vectors, counts = data.examples.embeddings, data.totals(rows).clip(1)
    assert vectors is not None and data.examples.items is not None
    kernel, bias = data.likelihood.linear_head(
        vectors[rows], data.targets[rows], data.weights[rows]
    )
    head = {"Dense_0": {"kernel": kernel, "bias": bias}}
    trainer, read = _for_head(trainer, len(rows)), _reader(model, data.examples.items)
    examples = Rows(vectors, data.targets, data.weights, np.arange(len(vectors)))

    def batches(epoch: int) -> Iterator[Batch]:
        steps = trainer.settings.steps_per_epoch
        for batch in trainer.plan(examples, rows, trainer.run.seed, epoch, steps):
            yield Batch(read(batch), data.targets[batch])

    rate = optax.linear_schedule(0, _RATES[model.reads], _WARMUP_STEPS)
    each = {"blocks": optax.adam(rate), "head": optax.adam(_HEAD_RATE)}
    adams = optax.partition(each, {k: k for k in each})
    optimizer = optax.chain(adams, averaging.average_parameters())
    objective = Objective(model.module, model.width, trainer.objective())
    state = frozen, ModelState({}, counts, data.likelihood.memory(trainer.settings))
    result = training.train(
        training.gradient_step(objective, optimizer),
        training.TrainState.create({"blocks": blocks, "head": head}, optimizer, state),
        batches,
        epochs=_PASSES,
        key=jax.random.key(trainer.run.seed),
        workdir=trainer.run.stage("tuning").workdir,
        progress=trainer.run.progress,
        description="Tuning the encoder",
        checkpoint_seconds=60,
    )
    blocks = averaging.averaged(result.state.opt_state)["blocks"]
    return storage.flatten(jax.device_get(blocks), "tuned")


def _for_head(trainer: Trainer, num_rows: int) -> Trainer:
    """A trainer of one linear layer, in small batches that can still hold every class."""
    width = len(trainer.likelihood.names)
    size = int(np.clip(2 * width, _BATCH_SIZE, trainer.settings.batch_size))
    settings = dataclasses.replace(
        trainer.settings,
        batch_size=size,
        steps_per_epoch=math.ceil(num_rows / size),
        weight_penalty=0,
        feature_penalty=0,
        augmentation=0,
    )
    return dataclasses.replace(trainer, settings=settings, module=networks.MLP(width, ()))


def _reader(model: Model, items: np.ndarray) -> Callable[[np.ndarray], list[Any]]:
    """Makes a function from some rows of [N, columns] texts or photos to `Objective`'s inputs."""
    is_filled = np.vectorize(lambda x: not isinstance(x, str) or x != "", [bool])(items)
    # An empty cell is read as some other, and its vector then counts for nothing.
    completed = np.where(is_filled, items, items[is_filled][:1])
    batchers = [model.batcher(list(column)) for column in completed.T]
    return lambda rows: [(read(rows), is_filled[rows, j]) for j, read in enumerate(batchers)]
