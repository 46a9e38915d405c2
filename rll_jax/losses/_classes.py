"""What every loss over classes shares: one batch axis, masks, and labels out of range."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from rll_jax.losses import _numerics


class ClassBatch(NamedTuple):
    """Checked logits and labels, with the leading axes flattened.

    Attributes:
        logits: [B, C] in at least float32, with zeros in masked rows.
        labels: [B], all in range.
        where: [B] the caller's mask.
        known: [B] whether the caller's label was in range.
    """

    logits: jax.Array
    labels: jax.Array
    where: jax.Array
    known: jax.Array

    @classmethod
    def of(cls, logits: ArrayLike, labels: ArrayLike, where: ArrayLike | None) -> "ClassBatch":
        """Takes [..., C] logits, integer [...] labels and a [...] mask."""
        logits, labels = _numerics.as_float(logits), jnp.asarray(labels)
        chex.assert_rank(logits, labels.ndim + 1)
        chex.assert_shape(labels, logits.shape[:-1])
        chex.assert_type(labels, jnp.integer)
        mask = _numerics.as_mask(where, labels.shape).ravel()
        classes = logits.shape[-1]
        logits = logits.reshape(-1, classes)
        labels = labels.ravel().astype(jnp.promote_types(labels.dtype, jnp.int32))
        if where is not None:
            logits = jnp.where(mask[:, None], logits, 0)
        known = (labels >= 0) & (labels < classes)
        return cls(logits, jnp.where(known, labels, 0), mask, known)

    def own(self, values: jax.Array) -> jax.Array:
        """Picks each example's label out of [B, C] values."""
        return jnp.take_along_axis(values, self.labels[:, None], 1, mode="promise_in_bounds")[:, 0]

    def log_likelihood(self) -> jax.Array:
        """[B] log p(y_n | x_n)."""
        softmax = Softmax.of(self.logits)
        return self.own(self.logits) - softmax.shift - jnp.log(softmax.total)

    def finish(self, values: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        """Restores the leading axes, with 0 where masked and NaN for a label out of range."""
        return jnp.where(self.where, jnp.where(self.known, values, jnp.nan), 0).reshape(shape)


class Softmax(NamedTuple):
    """A softmax in parts, so that callers share its one `exp`: p = weights / total."""

    shift: jax.Array
    weights: jax.Array
    total: jax.Array

    @classmethod
    def of(cls, logits: jax.Array) -> "Softmax":
        """Takes [B, C] logits. A row of -inf gives probabilities of 0, not NaN."""
        shift = _numerics.finite_or_zero(jax.lax.stop_gradient(logits).max(1))
        weights = jnp.exp(logits - shift[:, None])
        total = weights.sum(1)
        return cls(shift, weights, jnp.where(total == 0, 1, total))


def log_softmax(logits: jax.Array) -> jax.Array:
    """[B, C] log-probabilities; a row of -inf stays -inf."""
    softmax = Softmax.of(logits)
    return logits - softmax.shift[:, None] - jnp.log(softmax.total)[:, None]
