"""Other examples' labels under each input. Of those, the whole batch needs only the counts."""

import functools
import math

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from . import _numerics, _partners, reflective
from ._classes import ClassBatch
from ._partners import AxisName


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def terms(
    batch: ClassBatch,
    key: jax.Array,
    form: reflective.Form,
    samples: int | None,
    floor: float,
    axis_name: AxisName,
    correction: ArrayLike,
    remembered: jax.Array | None,
) -> tuple[jax.Array, jax.Array]:
    """Returns log p(y_n | x_n) and r_n, both [B]. `remembered` counts replace the batch's."""
    if samples is None:
        log_shares = _log_shares(batch, correction, remembered, axis_name)
    else:
        log_shares = _drawn_log_shares(batch, key, samples, axis_name)
    softmax = batch.softmax()
    log_probs = softmax.log_probs()
    if floor:
        log_probs = jnp.logaddexp(log_probs, math.log(floor))
    if form == "strong":
        term = _numerics.log_sum_exp(log_probs + log_shares)
    else:
        counted = batch.where[:, None] & (log_shares > -jnp.inf)
        term = (jnp.exp(log_shares) * jnp.where(counted, log_probs, 0)).sum(1)
    # A soft label's weights need not sum to 1.
    return batch.log_likelihood(softmax), batch.at_labels(term[:, None]) if batch.is_soft else term


@functools.partial(jax.jit, static_argnums=3)
def in_one_pass(
    batch: ClassBatch, correction: ArrayLike, remembered: jax.Array | None, axis_name: AxisName
) -> jax.Array:
    """Replaces the strong form's r_n - log p(y_n | x_n), in which the softmax's sums cancel."""
    log_shares = _log_shares(batch, correction, remembered, axis_name)
    adjusted = batch._replace(logits=batch.logits + log_shares)
    shift = None if batch.is_soft else _row_shift(*jax.lax.stop_gradient((batch, log_shares)))
    return batch.at_labels(log_shares) - adjusted.log_likelihood(adjusted.softmax(shift))


def _row_shift(batch: ClassBatch, log_shares: jax.Array) -> jax.Array:
    """[B] the adjusted rows' maxima, or the plain ones, which save a pass, if those are near."""
    plain = batch.logits.max(1)
    gaps = plain - batch.at_labels(batch.logits) - batch.at_labels(log_shares)
    at_risk = batch.where & ~(gaps < _numerics.SAFE_GAP)
    return _numerics.safe_if(
        at_risk.any(), lambda: (batch.logits + log_shares).max(1), lambda: plain
    )


def _log_shares(
    batch: ClassBatch, correction: ArrayLike, remembered: jax.Array | None, axis_name: AxisName
) -> jax.Array:
    """[C] the logs of the classes' shares of the memory or global batch, tempered."""
    if remembered is not None:
        return jax.nn.log_softmax(correction * jnp.log(remembered.astype(batch.logits.dtype)))
    counts = _partners.sum_batch(batch.counts(), axis_name)
    tempered = jnp.where(counts > 0, correction * jnp.log(_numerics.nonzero(counts)), -jnp.inf)
    # No power changes a count of 0 or 1, which is all that a very rare class has. So an absent
    # class gets a count too: 1 with no correction, and 0 with the full one.
    absent = 2 * _numerics.safe_log(jnp.maximum(1 - correction, 0))
    weights = jnp.maximum(tempered, absent)
    return weights - _log_total(weights)


def _drawn_log_shares(
    batch: ClassBatch, key: jax.Array, samples: int, axis_name: AxisName
) -> jax.Array:
    """[B, C] the logs of the classes' shares among each example's drawn partners."""
    partners, _ = _partners.draw_partners(key, batch.where, samples, axis_name=axis_name)
    labels, known = _partners.gather_batch((batch.labels, batch.known), axis_name)
    drawn = labels[partners]
    if not batch.is_soft:
        drawn = jax.nn.one_hot(drawn, batch.logits.shape[1]) * known[partners, None]
    weights = _numerics.safe_log(drawn.sum(1))
    return weights - _log_total(weights)[:, None]


def _log_total(weights: jax.Array) -> jax.Array:
    total = _numerics.log_sum_exp(weights)
    return jnp.where(jnp.isfinite(total), total, 0)
