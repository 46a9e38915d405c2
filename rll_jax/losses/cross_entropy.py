"""The reflective likelihood for classes, where the whole batch costs O(B x C), not O(B x B)."""

import functools
import math

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from rll_jax.losses import _numerics, _partners, reflective
from rll_jax.losses._classes import ClassBatch
from rll_jax.losses._partners import AxisName

# While no label's logit trails its row's best by more than this, a column's sum of probabilities
# and the square of that sum, which second derivatives need, both fit in float32.
_SAFE_GAP = 30.0


def reflective_cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    alpha: ArrayLike = 0.5,
    form: reflective.Form = "strong",
    adaptive: bool = False,
    reflective_samples: int | None = None,
    key: jax.Array | None = None,
    floor: float | None = None,
    where: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> jax.Array:
    """Softmax cross-entropy, plus a penalty for giving a label to other examples' inputs.

    The loss is ``-(log p(y_n | x_n) - alpha_n * r_n)``. The strong form (Eq. 8 of *Learning with
    Reflective Likelihoods*, Dieng, Cho, Blei and LeCun) has ``r_n = log mean_m p(y_n | x_m)``; the
    weak one (Eq. 7) has ``r_n = mean_m log p(y_n | x_m)``. The mean runs over the unmasked batch,
    n included. Use the value for gradients only, and validate on plain cross-entropy.

    >>> logits = jnp.log(jnp.array([[0.9, 0.1], [0.3, 0.7]]))
    >>> loss = reflective_cross_entropy(logits, jnp.array([0, 1]))
    >>> [round(x, 3) for x in loss.tolist()]  # -log(0.9) + log(0.6) / 2, -log(0.7) + log(0.4) / 2
    [-0.15, -0.101]

    Args:
        logits: [..., C] unnormalised log-probabilities. The leading axes form one batch.
        labels: [...] integers in [0, C). Any other label gives NaN for that example alone.
        alpha: The reflective weight in [0, 1], a scalar or one value per example.
        form: "strong" or "weak".
        adaptive: Whether alpha_n is 0 unless log p(y_n | x_n) <= r_n (Eq. 11).
        reflective_samples: Uniform draws of m per example (Eq. 10), or None for the whole batch.
        key: The PRNG key for the draws, the same on every shard.
        floor: A constant added to every probability inside r_n, which bounds the loss below.
            None means 0 for the forms that need none (adaptive, or strong over the whole batch)
            and 0.01 / C for the rest. 0.0 is the formula as published, which can diverge.
        where: [...] booleans. A masked example's loss is 0, and it is nobody's partner.
        axis_name: A `vmap` or `shard_map` axis; r_n is then taken over the global batch.

    Returns:
        [...] losses, to be minimised, in at least float32.
    """
    reflective.check_options(alpha, form)
    _partners.check_sampling(reflective_samples, key)
    batch, shape = ClassBatch.of(logits, labels, where), jnp.shape(labels)
    if floor is None:
        bounded = adaptive or (form == "strong" and reflective_samples is None)
        floor = 0.0 if bounded else 0.01 / batch.logits.shape[1]
    if not floor >= 0:
        raise ValueError(f"floor must be at least 0, not {floor}.")
    own, term = _terms(batch, key, form, reflective_samples, float(floor), axis_name)
    alpha = reflective.per_example(alpha, shape).ravel()
    return batch.finish(reflective.penalised_loss(own, term, alpha, adaptive), shape)


def log_reflective_probability(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    where: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> jax.Array:
    """How likely each label is under the batch's inputs at large: log mean_m p(y_n | x_m) (Eq. 9).

    Args:
        logits: [..., C] unnormalised log-probabilities. The leading axes form one batch.
        labels: [...] integers in [0, C). Any other label gives NaN for that example alone.
        where: [...] booleans. A masked example gives 0 and stays out of the mean.
        axis_name: A `vmap` or `shard_map` axis; the mean is then over the global batch.

    Returns:
        [...] log-probabilities.
    """
    batch = ClassBatch.of(logits, labels, where)
    _, term = _terms(batch, None, "strong", None, 0.0, axis_name)
    return batch.finish(term, jnp.shape(labels))


def input_use(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    where: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> jax.Array:
    """The nats that each example's own input adds to the log-probability of its label.

    This is log p(y_n | x_n) less `log_reflective_probability`. It is 0 when the model ignores its
    input, and negative when the input misleads it.

    >>> use = input_use(jnp.log(jnp.array([[0.9, 0.1], [0.1, 0.9]])), jnp.array([0, 0]))
    >>> [round(x, 2) for x in use.tolist()]  # log(0.9 / 0.5), log(0.1 / 0.5)
    [0.59, -1.61]

    Args:
        logits: [..., C] unnormalised log-probabilities. The leading axes form one batch.
        labels: [...] integers in [0, C). Any other label gives NaN for that example alone.
        where: [...] booleans. A masked example gives 0 and is nobody's partner.
        axis_name: A `vmap` or `shard_map` axis; partners then come from the global batch.

    Returns:
        [...] log-ratios, at most the log of the batch size.
    """
    batch = ClassBatch.of(logits, labels, where)
    own, term = _terms(batch, None, "strong", None, 0.0, axis_name)
    return batch.finish(own - term, jnp.shape(labels))


# Compiled so that eager callers do not trace a `cond` on every call.
@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _terms(
    batch: ClassBatch,
    key: jax.Array,
    form: reflective.Form,
    samples: int | None,
    floor: float,
    axis_name: AxisName,
) -> tuple[jax.Array, jax.Array]:
    """Returns log p(y_n | x_n) and r_n, both [B]."""
    log_floor = math.log(floor) if floor else None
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
    return -jnp.log(inverse).sum(0), (dx * inverse).sum(0) + _dot(d_floors, inverse)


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
    total = _numerics.nonzero(_dot(weights, jnp.exp(shift)))
    sums = _partners.sum_batch(_dot(1 / total, weights), axis_name)[batch.labels]
    own = batch.log_likelihood(softmax._replace(total=total))
    return own, _numerics.safe_log(jnp.where(scored, sums, 1)) + shift[batch.labels]


def _column_shift(
    batch: ClassBatch, row_shift: jax.Array, scored: jax.Array, axis_name: AxisName
) -> jax.Array:
    """[C] the columns' maxima, or zeros, which save two passes, if no label's column needs them."""
    at_risk = scored & ~(row_shift - batch.own_logits() < _SAFE_GAP)
    best = jax.lax.cond(
        _partners.sum_batch(at_risk.sum(), axis_name) > 0,
        lambda: batch.centred(row_shift).max(0, initial=-jnp.inf),
        lambda: jnp.zeros_like(batch.logits, shape=batch.logits.shape[1:]),
    )
    return _numerics.finite_or_zero(best if axis_name is None else jax.lax.pmax(best, axis_name))


def _dot(a: jax.Array, b: jax.Array) -> jax.Array:
    # At their default precision accelerators would round the operands to 8 or 11 bits.
    return jnp.dot(a, b, precision="highest")
