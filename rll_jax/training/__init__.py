"""One state, one step and one loop for every model."""

from rll_jax.training.loop import Result, train
from rll_jax.training.state import Metrics, Objective, Step, TrainState, gradient_step

__all__ = ["Metrics", "Objective", "Result", "Step", "TrainState", "gradient_step", "train"]
