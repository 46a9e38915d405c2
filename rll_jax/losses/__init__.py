"""Pure losses and objectives: arrays in, arrays out."""

from rll_jax.losses.autoencoders import code_contrast, elbo, iwae_bound, rae_objective
from rll_jax.losses.cross_entropy import (
    input_use,
    log_reflective_probability,
    reflective_cross_entropy,
    reflective_sigmoid_cross_entropy,
)
from rll_jax.losses.imbalance import (
    class_balanced_cross_entropy,
    focal_loss,
    ldam_loss,
    logit_adjusted_cross_entropy,
)
from rll_jax.losses.reflective import pairwise_log_likelihood, ranking_loss, reflective_loss
from rll_jax.losses.regression import reflective_squared_error

__all__ = [
    "class_balanced_cross_entropy",
    "code_contrast",
    "elbo",
    "focal_loss",
    "input_use",
    "iwae_bound",
    "ldam_loss",
    "log_reflective_probability",
    "logit_adjusted_cross_entropy",
    "pairwise_log_likelihood",
    "rae_objective",
    "ranking_loss",
    "reflective_cross_entropy",
    "reflective_loss",
    "reflective_sigmoid_cross_entropy",
    "reflective_squared_error",
]
