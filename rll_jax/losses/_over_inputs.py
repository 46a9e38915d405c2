"""Each label under other examples' inputs: a sum down each column, not B x B pairs."""

import functools
import math

import jax
import jax.numpy as jnp

from . import _numerics, _partners, reflective
from ._classes import ClassBatch
from ._partners import AxisName


# Compiled so that eager callers do not trace a `cond` on every call.
@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def terms(
    batch: ClassBatch,
    key: jax.Array,
    form: reflective.Form,
    samples: int | None,
    floor: float,
    axis_name: AxisName,
) -> tuple[jax.Array, jax.Array]:
    """Returns log p(y_n | x_n) and r_n, both [B]."""
    log_floor = math.log(floor) if floor else None
    if batch.is_soft:
        return _soft_terms(batch, key, form, samples, log_floor, axis_name)
    if samples is not None:
        own, reflected, pairs = _drawn_pairs(batch, key, samples, axis_name)
        return own, reflective.reflective_term(reflected, pairs, form, log_floor)
    count = _partners.sum_batch(batch.where.sum(), axis_name)
    count = jnp.maximum(count, 1).astype(batch.logits.dtype)
    if form == "weak":
        own, total = _sum_of_logs(batch, floor, axis_name)
        return own, total / count
    own, log_total = _log_of_sums(batch, axis_name)
    term = log_total - jnp.log(count)
    return own, term if log_floor is None else jnp.logaddexp(term, log_floor)


def _soft_terms(
    batch: ClassBatch,
    key: jax.Array,
    form: reflective.Form,
    samples: int | None,
    log_floor: float | None,
    axis_name: AxisName,
) -> tuple[jax.Array, jax.Array]:
    """Finds r_n for every class that the label might be, and weighs those by the label."""
    log_probs = batch.softmax().log_probs()
    everyone, pairs = _partners.gather_batch((log_probs, batch.where), axis_name)
    if samples is not None:
        partners, drawn = _partners.draw_partners(key, batch.where, samples, axis_name=axis_name)
        everyone, pairs = everyone[partners], drawn[:, None]
    by_class = reflective.reflective_term(everyone.mT, pairs, form, log_floor)
    return batch.at_labels(log_probs), batch.at_labels(by_class)


def _drawn_pairs(
    batch: ClassBatch, key: jax.Array, samples: int, axis_name: AxisName
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns log p(y_n | x_n), log p(y_n | x_m) for the drawn m, and the mask of those."""
    partners, pairs = _partners.draw_partners(key, batch.where, samples, axis_name=axis_name)
    # One gather serves both, since each gather's gradient fills a [B, C] array.
    rows = jnp.column_stack([_partners.global_positions(len(partners), axis_name), partners])
    softmax = batch.softmax()
    logits, shift, total = _partners.gather_batch(
        (batch.logits, softmax.shift, softmax.total), axis_name
    )
    log_probs = logits[rows, batch.labels[:, None]] - shift[rows] - jnp.log(total)[rows]
    return jnp.where(batch.where, log_probs[:, 0], 0), log_probs[:, 1:], pairs


def _sum_of_logs(
    batch: ClassBatch, floor: float, axis_name: AxisName
) -> tuple[jax.Array, jax.Array]:
    """Returns log p(y_n | x_n) and sum_m log(p(y_n | x_m) + floor)."""
    softmax = batch.softmax()
    if floor:
        logs = _column_sums_of_logs(
            softmax.weights, jnp.where(batch.where, floor * softmax.total, 1)
        )
    else:
        logs = jnp.where(batch.where[:, None], softmax.centred, 0).sum(0)
    columns = _partners.sum_batch(logs - jnp.log(softmax.total).sum(), axis_name)
    return batch.log_likelihood(softmax), columns[batch.labels]


@jax.custom_jvp
def _column_sums_of_logs(x: jax.Array, row_floors: jax.Array) -> jax.Array:
    return jnp.log(x + row_floors[:, None]).sum(0)


@_column_sums_of_logs.defjvp
def _(
    primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    # The automatic rule stores two [B, C] arrays where this stores one.
    (x, row_floors), (dx, d_floors) = primals, tangents
    inverse = 1 / (x + row_floors[:, None])
    return -jnp.log(inverse).sum(0), (dx * inverse).sum(0) + _numerics.dot(d_floors, inverse)


def _log_of_sums(batch: ClassBatch, axis_name: AxisName) -> tuple[jax.Array, jax.Array]:
    """Returns log p(y_n | x_n) and log sum_m p(y_n | x_m).

    This replaces a log-softmax along the rows and a logsumexp down the columns, and takes one `exp`
    for both. Shifted by its row's maximum and then by its column's, the array has a 1 in every row
    and every column, so neither sum can underflow; each is then a product with a vector.
    """
    softmax = batch.softmax()
    scored = batch.where & batch.known
    shift = _column_shift(jax.lax.stop_gradient(batch), softmax.shift, scored, axis_name)
    weights = jnp.exp(softmax.centred - shift)
    total = _numerics.nonzero(_numerics.dot(weights, jnp.exp(shift)))
    sums = _partners.sum_batch(_numerics.dot(1 / total, weights), axis_name)[batch.labels]
    own = batch.log_likelihood(softmax._replace(total=total))
    return own, _numerics.safe_log(jnp.where(scored, sums, 1)) + shift[batch.labels]


def _column_shift(
    batch: ClassBatch, row_shift: jax.Array, scored: jax.Array, axis_name: AxisName
) -> jax.Array:
    """[C] the columns' maxima, or zeros, which save two passes, if no label's column needs them."""
    at_risk = scored & ~(row_shift - batch.at_labels(batch.logits) < _numerics.SAFE_GAP)
    best = _numerics.safe_if(
        _partners.sum_batch(at_risk.sum(), axis_name) > 0,
        lambda: batch.centred(row_shift).max(0, initial=-jnp.inf),
        lambda: jnp.zeros_like(batch.logits, shape=batch.logits.shape[1:]),
    )
    return _numerics.finite_or_zero(best if axis_name is None else jax.lax.pmax(best, axis_name))
