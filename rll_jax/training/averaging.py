"""A running average of the parameters, which does a learning-rate decay's job with no end date.

No step depends on how many follow it, so a run that is extended equals one that was planned longer.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax


class AverageState(NamedTuple):
    """The number of updates so far, and the averaged parameters."""

    count: Any
    average: Any


def average_parameters(window: float = 0.1) -> optax.GradientTransformation:
    """Tracks an average over about the last `window` of the run. Put it last in a chain."""

    def init(params: Any) -> AverageState:
        return AverageState(jnp.zeros((), jnp.int32), params)

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, AverageState]:
        latest = optax.apply_updates(params, updates)
        average = optax.incremental_update(latest, state.average, 1 / (1 + window * state.count))
        return updates, AverageState(state.count + 1, average)

    return optax.GradientTransformation(init, update)


def averaged(opt_state: Any) -> Any:
    """The averaged parameters in the state of a chain that ends with `average_parameters`."""
    return opt_state[-1].average
