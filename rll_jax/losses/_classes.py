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
        logits: [B, C] in at least float32. Masked rows may hold anything.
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
        if logits.shape[-1:] == (1,) or (logits.ndim == 1 and logits.shape == labels.shape):
            raise ValueError(
                f"Logits of shape {logits.shape} hold one value for each example, but a softmax "
                "needs one for each class. For a binary head with the logit z, pass "
                "jnp.stack([jnp.zeros_like(z), z], axis=-1), with z shaped like the labels."
            )
        chex.assert_rank(logits, labels.ndim + 1)
        chex.assert_shape(labels, logits.shape[:-1])
        chex.assert_type(labels, jnp.integer)
        mask = _numerics.as_mask(where, labels.shape).ravel()
        classes = logits.shape[-1]
        logits = logits.reshape(-1, classes)
        labels = labels.ravel().astype(jnp.promote_types(labels.dtype, jnp.int32))
        known = (labels >= 0) & (labels < classes)
        return cls(logits, jnp.where(known, labels, 0), mask, known)

    def own_logits(self) -> jax.Array:
        """[B] the logit of each example's label."""
        return jnp.take_along_axis(self.logits, self.labels[:, None], 1, mode="clip")[:, 0]

    def centred(self, shift: jax.Array) -> jax.Array:
        """[B, C] the logits less a number for each row, and -inf in masked rows."""
        return jnp.where(self.where[:, None], self.logits - shift[:, None], -jnp.inf)

    def softmax(self) -> "Softmax":
        """The rows' softmax. Masked rows, and rows of -inf, have probabilities of 0."""
        shift = _numerics.finite_or_zero(jax.lax.stop_gradient(self.logits).max(1))
        centred = self.centred(shift)
        weights = jnp.exp(centred)
        return Softmax(shift, centred, weights, _numerics.nonzero(weights.sum(1)))

    def log_likelihood(self, softmax: "Softmax | None" = None) -> jax.Array:
        """[B] log p(y_n | x_n), and 0 where masked."""
        softmax = softmax or self.softmax()
        return jnp.where(self.where, self.own_logits() - softmax.shift - jnp.log(softmax.total), 0)

    def finish(self, values: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        """Restores the leading axes, with 0 where masked and NaN for a label out of range."""
        return jnp.where(self.where, jnp.where(self.known, values, jnp.nan), 0).reshape(shape)


class Softmax(NamedTuple):
    """A softmax in parts, so that its users share one `exp`. Under `jit` unused parts cost nothing.

    Attributes:
        shift: [B] each row's largest logit.
        centred: [B, C] logits less `shift`.
        weights: [B, C] their exponentials.
        total: [B] the sums of those: probabilities are `weights / total`.
    """

    shift: jax.Array
    centred: jax.Array
    weights: jax.Array
    total: jax.Array
