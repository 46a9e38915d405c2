"""One state, one step and one loop for every model. They are imported, with JAX, on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rll_jax.training.loop import Result, train
    from rll_jax.training.state import Metrics, Objective, Step, TrainState, gradient_step

__all__ = ["Metrics", "Objective", "Result", "Step", "TrainState", "gradient_step", "train"]


_MODULES = ("loop", "mesh", "state")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(__getattr__("loop" if name in ("Result", "train") else "state"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
