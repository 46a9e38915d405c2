"""A Bayesian mixture of diagonal Gaussians, in the exponential-family form that the SVAE needs.

The weights are Dirichlet. Each dimension of each cluster has a normal-gamma mean mu and precision
tau, which is the diagonal case of the normal-inverse-Wishart.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import digamma
from jax.typing import ArrayLike


class Terms(NamedTuple):
    """One number for each term of log p(cluster, z). All but the first are [K, D].

    Natural parameters, expected statistics and their gradients all have this form.

    Attributes:
        weight: [K]. Pairs log pi with a cluster's count.
        linear: Pairs tau mu with the sum of z.
        square: Pairs -tau / 2 with the sum of z squared.
        offset: Pairs -tau mu^2 / 2 with the count.
        volume: Pairs log(tau) / 2 with the count.
    """

    weight: jax.Array
    linear: jax.Array
    square: jax.Array
    offset: jax.Array
    volume: jax.Array


class Standard(NamedTuple):
    """pi ~ Dir(concentration), tau ~ Gamma(shape, rate), mu ~ N(mean, 1 / (strength tau))."""

    concentration: jax.Array
    mean: jax.Array
    strength: jax.Array
    shape: jax.Array
    rate: jax.Array


class Local(NamedTuple):
    """q(cluster) q(z) for a batch.

    Attributes:
        responsibilities: [B, K].
        mean: [B, D].
        variance: [B, D].
        kl: [B] the expected KL divergence from it to p(cluster, z).
    """

    responsibilities: jax.Array
    mean: jax.Array
    variance: jax.Array
    kl: jax.Array


def to_natural(
    mean: jax.Array, concentration: float, strength: float, shape: float, variance: ArrayLike = 1.0
) -> Terms:
    """Natural parameters of clusters with these [K, D] means, and precisions near 1 / variance."""
    ones = jnp.ones_like(mean)
    return Terms(
        weight=(concentration - 1) * ones[:, 0],
        linear=strength * mean,
        square=strength * mean**2 + 2 * shape * variance,
        offset=strength * ones,
        volume=(2 * shape - 1) * ones,
    )


def to_standard(natural: Terms) -> Standard:
    """The usual parameters of the same distribution."""
    mean = natural.linear / natural.offset
    rate = (natural.square - natural.linear * mean) / 2
    return Standard(natural.weight + 1, mean, natural.offset, (natural.volume + 1) / 2, rate)


def expected_statistics(natural: Terms) -> Terms:
    """The expectation of each term's factor: the gradient of the log normaliser."""
    concentration, mean, strength, shape, rate = to_standard(natural)
    precision = shape / rate
    return Terms(
        weight=digamma(concentration) - digamma(concentration.sum()),
        linear=precision * mean,
        square=-precision / 2,
        offset=-(1 / strength + precision * mean**2) / 2,
        volume=(digamma(shape) - jnp.log(rate)) / 2,
    )


def point_statistics(natural: Terms) -> Terms:
    """Each term's factor at the mean parameters, which give a density that integrates to one."""
    concentration, mean, _, shape, rate = to_standard(natural)
    precision, weight = shape / rate, jnp.log(concentration / concentration.sum())
    return Terms(
        weight, precision * mean, -precision / 2, -precision * mean**2 / 2, jnp.log(precision) / 2
    )


def log_joint(statistics: Terms, mean: jax.Array, variance: ArrayLike = 0.0) -> jax.Array:
    """[..., K] expected log p(cluster, z), for a [..., D] Gaussian z."""
    constant = (statistics.offset + statistics.volume - math.log(2 * math.pi) / 2).sum(1)
    # Reduced precision, the default on accelerators, cannot bear these terms' cancellation.
    with jax.default_matmul_precision("highest"):
        moments = mean @ statistics.linear.T + (mean**2 + variance) @ statistics.square.T
    return statistics.weight + constant + moments


def pass_messages(
    statistics: Terms, evidence: jax.Array, precision: jax.Array, iterations: int
) -> Local:
    """Mean-field coordinate ascent, given [B, D] Gaussian evidence about each z."""
    prior_precision = -2 * statistics.square

    def update(logits: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        responsibilities = jax.nn.softmax(logits)
        variance = 1 / (precision + responsibilities @ prior_precision)
        mean = variance * (precision * evidence + responsibilities @ statistics.linear)
        return log_joint(statistics, mean, variance), (mean, variance)

    # Each cluster's marginal likelihood of the evidence starts the ascent near its best optimum.
    spread = 1 / precision[:, None] + 1 / prior_precision
    gap = evidence[:, None] - statistics.linear / prior_precision
    start = statistics.weight - (gap**2 / spread + jnp.log(spread)).sum(-1) / 2
    logits, (means, variances) = jax.lax.scan(update, start, length=iterations)
    entropy = jnp.log(2 * math.pi * math.e * variances[-1]).sum(-1) / 2
    kl = -jax.nn.logsumexp(logits, -1) - entropy
    return Local(jax.nn.softmax(logits), means[-1], variances[-1], kl)


def mean_counts(local: Local) -> Terms:
    """What the batch's average example adds to the natural parameters in a conjugate update."""
    share = local.responsibilities.T / len(local.mean)
    count = share.sum(1)
    each = jnp.broadcast_to(count[:, None], (len(count), local.mean.shape[1]))
    return Terms(count, share @ local.mean, share @ (local.mean**2 + local.variance), each, each)
