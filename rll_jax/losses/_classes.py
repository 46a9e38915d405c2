"""What every loss over classes shares: one batch axis, masks, and labels out of range."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from rll_jax.losses import _numerics

# How far past 0 or 1 resizing or mixing may take a soft label: one step of bfloat16.
_ROUNDING = 2**-7


class ClassBatch(NamedTuple):
    """Checked logits and labels, with the leading axes flattened.

    Attributes:
        logits: [B, C] in at least float32. Masked rows may hold anything.
        labels: [B] integers, all in range, or soft labels: [B, C] weights, none negative.
        where: [B] the caller's mask.
        known: [B] whether the caller's label was in range.
    """

    logits: jax.Array
    labels: jax.Array
    where: jax.Array
    known: jax.Array

    @classmethod
    def of(
        cls, logits: ArrayLike, labels: ArrayLike, where: ArrayLike | None, *, soft: bool = False
    ) -> "ClassBatch":
        """Takes [..., C] logits, a [...] mask, and [...] labels or, if `soft`, [..., C] ones."""
        logits, labels = _numerics.as_float(logits), jnp.asarray(labels)
        if logits.shape[-1:] == (1,) or (logits.ndim == 1 and logits.shape == labels.shape):
            raise ValueError(
                f"Logits of shape {logits.shape} hold one value for each example, but a softmax "
                "needs one for each class. For a binary head with the logit z, use "
                "reflective_sigmoid_cross_entropy, or pass jnp.stack([jnp.zeros_like(z), z], "
                "axis=-1), with z shaped like the labels."
            )
        shape, classes = logits.shape[:-1], logits.shape[-1]
        mask = _numerics.as_mask(where, shape).ravel()
        if soft and labels.shape == logits.shape:
            chex.assert_type(labels, jnp.floating)
            labels = _numerics.as_float(labels).reshape(-1, classes)
            known = ((labels >= -_ROUNDING) & (labels <= 1 + _ROUNDING)).all(1)
            labels = jnp.where((known & mask)[:, None] & (labels >= 0), labels, 0)
        else:
            chex.assert_shape(labels, shape)
            chex.assert_type(labels, jnp.integer)
            labels = labels.ravel().astype(jnp.promote_types(labels.dtype, jnp.int32))
            known = (labels >= 0) & (labels < classes)
            labels = jnp.where(known, labels, 0)
        return cls(logits.reshape(-1, classes), labels, mask, known)

    @property
    def is_soft(self) -> bool:
        """Whether each label is a weight for every class."""
        return self.labels.ndim == 2

    def at_labels(self, values: jax.Array) -> jax.Array:
        """[B] each label's entry of [B, C] or [C] values; for a soft label, their weighted sum."""
        if self.is_soft:
            # A class with no weight may be impossible.
            skipped = (self.labels == 0) & ~jnp.isfinite(values)
            return (self.labels * jnp.where(skipped, 0, values)).sum(1)
        if values.ndim == 1:
            return values[self.labels]
        return jnp.take_along_axis(values, self.labels[:, None], 1, mode="clip")[:, 0]

    def counts(self) -> jax.Array:
        """[C] how often each class occurs among the unmasked labels."""
        if self.is_soft:
            return self.labels.sum(0)
        scored = (self.where & self.known).astype(jnp.int32)  # Floats stop counting at 2**24.
        counts = jnp.bincount(self.labels, scored, length=self.logits.shape[1])
        return counts.astype(self.logits.dtype)

    def centred(self, shift: jax.Array) -> jax.Array:
        """[B, C] the logits less a number for each row, and -inf in masked rows."""
        return jnp.where(self.where[:, None], self.logits - shift[:, None], -jnp.inf)

    def softmax(self, shift: jax.Array | None = None) -> "Softmax":
        """The rows' softmax. Masked rows, and rows of -inf, have probabilities of 0."""
        shift = jax.lax.stop_gradient(self.logits).max(1) if shift is None else shift
        shift = _numerics.finite_or_zero(shift)
        centred = self.centred(shift)
        weights = jnp.exp(centred)
        return Softmax(shift, centred, weights, _numerics.nonzero(weights.sum(1)))

    def log_likelihood(self, softmax: "Softmax | None" = None) -> jax.Array:
        """[B] log p(y_n | x_n), and 0 where masked."""
        softmax = softmax or self.softmax()
        if self.is_soft:
            return self.at_labels(softmax.log_probs())
        own = self.at_labels(self.logits)
        return jnp.where(self.where, own - softmax.shift - jnp.log(softmax.total), 0)

    def finish(self, values: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        """Restores the leading axes, with 0 where masked and NaN for a label out of range."""
        return jnp.where(self.where, jnp.where(self.known, values, jnp.nan), 0).reshape(shape)


class Softmax(NamedTuple):
    """A softmax in parts, so that its users share one `exp`. Under `jit` unused parts cost nothing.

    Attributes:
        shift: [B] each row's largest logit, or a number a little above it.
        centred: [B, C] logits less `shift`.
        weights: [B, C] their exponentials.
        total: [B] the sums of those: probabilities are `weights / total`.
    """

    shift: jax.Array
    centred: jax.Array
    weights: jax.Array
    total: jax.Array

    def log_probs(self) -> jax.Array:
        """[B, C] log-probabilities, and -inf in masked rows."""
        return self.centred - jnp.log(self.total)[:, None]
