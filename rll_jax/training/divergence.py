"""Noticing that training has gone wrong."""

from typing import Any, NoReturn

import jax
import numpy as np

from rll_jax.errors import DivergenceError

_TOO_FAST = "The learning rate is probably too high: lower `learning_rate`."
_UNBOUNDED = (
    "The objective probably has no lower bound, as with a fixed alpha and no floor: "
    "use `adaptive=True`, a positive `floor` or a smaller `alpha`."
)


def check_losses(losses: np.ndarray, first_step: int, limit: float) -> None:
    """Raises DivergenceError if a run of losses holds NaN or infinity, or averages over `limit`.

    The average lets a single hard batch pass.
    """
    finite = np.isfinite(losses)
    if finite.all() and np.abs(losses).mean() <= limit:
        return
    index = int(np.argmax(~finite | (np.abs(losses) > limit)))
    loss = losses[index]
    cause = _UNBOUNDED if loss < 0 else _TOO_FAST
    if first_step + index == 1:
        cause = "No update had been made, so look for NaN or huge values in the data or the model."
    _stop(first_step + index, f"the loss became {loss:.3g}", cause)


def check_parameters(params: Any, step: int) -> None:
    """Raises DivergenceError if the last update left NaN or infinity in the parameters."""
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(jax.device_get(params))):
        _stop(step, "the parameters are no longer finite", _TOO_FAST)


def _stop(step: int, symptom: str, cause: str) -> NoReturn:
    raise DivergenceError(f"Training diverged at step {step}: {symptom}. {cause}")
