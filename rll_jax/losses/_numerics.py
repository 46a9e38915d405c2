"""Masked reductions whose values and gradients survive -inf and empty rows."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

# While no label's logit trails its row's best by more than this, a sum of probabilities that holds
# it, and the square of that sum, which second derivatives need, both fit in float32.
SAFE_GAP = 30.0


def as_float(x: ArrayLike) -> jax.Array:
    """Promotes to at least float32: half precision is too coarse for a logsumexp."""
    x = jnp.asarray(x)
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def known_values(x: ArrayLike) -> np.ndarray | None:
    """The values, for a check, or None if they are being traced."""
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(x))
    return None if is_traced else np.asarray(x)


def safe_if(
    is_needed: jax.Array, safe: Callable[[], jax.Array], quick: Callable[[], jax.Array]
) -> jax.Array:
    """Takes the quick way where it will do, but only on a CPU: a branch makes a GPU wait."""
    return jax.lax.platform_dependent(
        cpu=lambda: jax.lax.cond(is_needed, safe, quick), default=safe
    )


def finite_or_zero(x: jax.Array) -> jax.Array:
    """Makes a maximum safe to subtract, as a constant."""
    return jax.lax.stop_gradient(jnp.where(jnp.isfinite(x), x, 0))


def nonzero(x: jax.Array) -> jax.Array:
    """Makes the sum of an empty row safe to divide by."""
    return jnp.where(x == 0, 1, x)


def safe_log(x: jax.Array) -> jax.Array:
    """The logarithm, with a zero gradient where it is -inf."""
    return jnp.where(x == 0, -jnp.inf, jnp.log(nonzero(x)))


def dot(a: jax.Array, b: jax.Array) -> jax.Array:
    """A matrix product. By default accelerators would round the operands to 8 or 11 bits."""
    return jnp.dot(a, b, precision="highest")


def log_sum_exp(x: jax.Array) -> jax.Array:
    """Reduces the last axis. Unlike `jax.nn.logsumexp`, a row of -inf has a zero gradient."""
    shift = finite_or_zero(x.max(-1, initial=-jnp.inf))
    return safe_log(jnp.exp(x - shift[..., None]).sum(-1)) + shift


def masked_log_mean_exp(x: jax.Array, where: jax.Array) -> jax.Array:
    """Log of the mean of exp(x) over the kept entries of the last axis; -inf if none is."""
    count = jnp.maximum(where.sum(-1), 1).astype(x.dtype)
    return log_sum_exp(jnp.where(where, x, -jnp.inf)) - jnp.log(count)


def masked_mean(x: jax.Array, where: jax.Array) -> jax.Array:
    """Mean over the kept entries of the last axis; 0 if none is."""
    return jnp.where(where, x, 0).sum(-1) / jnp.maximum(where.sum(-1), 1)
