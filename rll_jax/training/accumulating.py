"""A gradient step that takes its batch a few examples at a time, so that they stay in the cache."""

import dataclasses
from typing import Any

import jax
import optax

from rll_jax.training.state import Metrics, Objective, TrainState


@dataclasses.dataclass(frozen=True)
class AccumulatingStep:
    """`gradient_step`, for a loss that is a mean over examples and leaves the model's state alone.

    Attributes:
        objective: It takes one array of examples.
        optimizer: Gets the mean of the parts' gradients.
        parts: How many equal parts a batch is taken in.
    """

    objective: Objective
    optimizer: optax.GradientTransformation
    parts: int

    def __call__(self, state: TrainState, batch: Any, key: jax.Array) -> tuple[TrainState, Metrics]:
        """Takes in one batch."""

        def add(total: Any, part: tuple[jax.Array, jax.Array]) -> tuple[Any, Metrics]:
            (loss, (metrics, _)), grads = jax.value_and_grad(self.objective, has_aux=True)(
                state.params, state.model_state, *part, step=state.step, train=True
            )
            return optax.tree.add_scale(total, 1 / self.parts, grads), {"loss": loss, **metrics}

        parts = batch.reshape(self.parts, -1, *batch.shape[1:]), jax.random.split(key, self.parts)
        # XLA runs two parts side by side, which fills the gaps between small operations.
        grads, metrics = jax.lax.scan(add, optax.tree.zeros_like(state.params), parts, unroll=2)
        means = {name: values.mean() for name, values in metrics.items()}
        return state.stepped(self.optimizer, grads), means
