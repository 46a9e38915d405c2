"""The training state, and the step that moves it along a gradient."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import optax

Metrics = dict[str, jax.Array]


class TrainState(NamedTuple):
    """Everything that changes during training, and so everything that a checkpoint holds."""

    step: Any
    params: Any
    model_state: Any
    opt_state: Any

    @classmethod
    def create(
        cls,
        params: Any,
        optimizer: optax.GradientTransformation | None = None,
        model_state: Any = None,
    ) -> "TrainState":
        """The state before the first step. A model with a step of its own may have no optimiser."""
        opt_state = None if optimizer is None else jax.jit(optimizer.init)(params)
        return cls(np.int32(0), params, model_state, opt_state)

    def stepped(self, optimizer: optax.GradientTransformation, grads: Any) -> "TrainState":
        """The state after the optimiser's update. `step` stays, since the loop advances it."""
        updates, opt_state = optimizer.update(grads, self.opt_state, self.params)
        return self._replace(params=optax.apply_updates(self.params, updates), opt_state=opt_state)


class Objective(Protocol):
    """A model's pure loss on one batch."""

    def __call__(
        self, params: Any, model_state: Any, batch: Any, key: jax.Array, *, step: Any, train: bool
    ) -> tuple[jax.Array, tuple[Metrics, Any]]:
        """Returns the scalar loss, scalar metrics and the new model state."""


class Step(Protocol):
    """One pure update. The loop compiles it, and advances `state.step` itself.

    Equal steps share one compiled program, so a frozen dataclass makes repeated fits start at once.
    """

    def __call__(self, state: TrainState, batch: Any, key: jax.Array) -> tuple[TrainState, Metrics]:
        """Returns the new state and scalar metrics, "loss" among them."""


def gradient_step(objective: Objective, optimizer: optax.GradientTransformation) -> Step:
    """The step of every model that is fitted by gradients alone."""
    return _GradientStep(objective, optimizer)


@dataclasses.dataclass(frozen=True)
class _GradientStep:
    objective: Objective
    optimizer: optax.GradientTransformation

    def __call__(self, state: TrainState, batch: Any, key: jax.Array) -> tuple[TrainState, Metrics]:
        (loss, (metrics, model_state)), grads = jax.value_and_grad(self.objective, has_aux=True)(
            state.params, state.model_state, batch, key, step=state.step, train=True
        )
        state = state.stepped(self.optimizer, grads)._replace(model_state=model_state)
        return state, {"loss": loss, **metrics}
