import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import flatten_util
from jax.scipy.special import gammaln
from scipy import special, stats
from sklearn import cluster

from rll_jax.models.images import kmeans, mixture
from rll_jax.models.images.likelihoods import LIKELIHOODS
from rll_jax.models.images.networks import Architecture
from rll_jax.models.images.svae import SVAE
from rll_jax.models.images.vae import Variables

KEY = jax.random.key(0)
NOISE = 0.5
POINTS = np.float32(
    np.random.default_rng(0).normal(size=(12, 1, 2)) + np.tile([[[2]], [[-1]]], (6, 1, 1))
)
START = mixture.to_natural(np.float32([[1, 0.5], [-0.5, -1]]), 4.0, 3.0, 2.0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Linear(SVAE):
    """x = z + noise. With no `error`, the encoder gives the exact conjugate message."""

    error: float = 0.0

    def encode(self, variables, x):
        return x[:, 0] + self.error, jnp.full_like(x[:, 0], np.log(NOISE))

    def losses(self, variables, x, draws, key, kl_weight):
        # The expected log-likelihood in closed form, so that no sampling noise blurs the test.
        local = self.infer(variables, variables.params["mixture"], x)
        return ((x[:, 0] - local.mean) ** 2 + local.variance).sum(1) / (2 * NOISE**2) + draws.kl, {}


def linear(**options):
    sizes = Architecture(image_shape=(1, 2, 1), latent_size=2)
    return Linear(sizes, LIKELIHOODS["gaussian"], num_components=2, iterations=40, **options)


def move(model):
    grads, metrics = jax.jit(model.directions)(Variables({"mixture": START}, {}), POINTS, KEY, 0)
    return jax.device_get(grads["mixture"]), metrics["corrected_share"]


@jax.jit
def infer(natural):
    precision = jnp.full((12, 2), NOISE**-2)
    return mixture.pass_messages(mixture.expected_statistics(natural), POINTS[:, 0], precision, 40)


def test_message_passing_ends_at_the_mean_field_fixed_point():
    local = jax.device_get(infer(START))
    weights, mean, strength, shape, rate = mixture.to_standard(START)
    weights, mean, strength, shape, rate = map(np.float64, (weights, mean, strength, shape, rate))
    tau = shape / rate
    precision = NOISE**-2 + local.responsibilities @ tau
    np.testing.assert_allclose(local.variance, 1 / precision, rtol=1e-4)
    pulled = POINTS[:, 0] / NOISE**2 + local.responsibilities @ (tau * mean)
    np.testing.assert_allclose(local.mean, pulled / precision, atol=1e-4)
    squares = tau * ((local.mean[:, None] - mean) ** 2 + local.variance[:, None]) + 1 / strength
    logits = (special.digamma(shape) - np.log(2 * np.pi * rate) - squares).sum(-1) / 2
    logits += special.digamma(weights) - special.digamma(weights.sum())
    np.testing.assert_allclose(local.responsibilities, special.softmax(logits, 1), atol=1e-4)
    entropy = stats.norm.entropy(scale=local.variance**0.5).sum(1)
    entropy += stats.entropy(local.responsibilities, axis=1)
    wanted = -(local.responsibilities * logits).sum(1) - entropy
    np.testing.assert_allclose(local.kl, wanted, atol=1e-3)


def test_with_exact_evidence_a_unit_natural_step_is_the_conjugate_update():
    model = linear(num_images=120, natural_step=1.0)
    step, corrected = move(model)
    assert corrected == 1
    found = mixture.to_standard(jax.tree.map(np.add, START, step))

    local, prior = jax.device_get(infer(START)), mixture.to_standard(model.prior)
    shares = 10 * np.float64(local.responsibilities)[..., None]  # The batch is a tenth of the data.
    count = shares.sum(0)
    centre = (shares * local.mean[:, None]).sum(0) / count
    scatter = (shares * ((local.mean[:, None] - centre) ** 2 + local.variance[:, None])).sum(0)
    strength = prior.strength + count
    wanted = mixture.Standard(
        concentration=prior.concentration + count[:, 0],
        mean=(prior.strength * prior.mean + count * centre) / strength,
        strength=strength,
        shape=prior.shape + count / 2,
        rate=prior.rate
        + (scatter + prior.strength * count * (centre - prior.mean) ** 2 / strength) / 2,
    )
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-3)


def test_with_wrong_evidence_the_step_is_the_gradient_over_the_fisher_matrix():
    model = linear(num_images=24, natural_step=0.01, error=0.7)
    flat, unflatten = flatten_util.ravel_pytree(START)

    def log_normaliser(flat):
        weights, _, strength, shape, rate = mixture.to_standard(unflatten(flat))
        clusters = gammaln(shape) - shape * jnp.log(rate) - jnp.log(strength) / 2
        return gammaln(weights).sum() - gammaln(weights.sum()) + clusters.sum()

    def elbo(flat):
        statistics = jax.grad(log_normaliser)(flat)
        local = model.infer(None, unflatten(statistics), POINTS)
        misfit = ((POINTS[:, 0] - local.mean) ** 2 + local.variance).sum(1) / (2 * NOISE**2)
        away = flat - flatten_util.ravel_pytree(model.prior)[0]
        return -24 * (misfit + local.kl).mean() - (away @ statistics - log_normaliser(flat))

    fisher, gradient = jax.jit(lambda x: (jax.hessian(log_normaliser)(x), jax.grad(elbo)(x)))(flat)
    step, corrected = move(model)
    assert corrected == 1
    natural_gradient = np.concatenate([x.ravel() for x in step]) / 0.01
    wanted = np.linalg.solve(np.float64(fisher), gradient)
    assert natural_gradient == pytest.approx(wanted, rel=0.01, abs=0.02)


def test_a_correction_that_would_leave_the_family_is_dropped():
    step, corrected = move(linear(num_images=120, natural_step=1.0, error=-4.0))
    assert corrected < 1
    after = mixture.to_standard(jax.tree.map(np.add, START, step))
    assert min(x.min() for x in (after.concentration, after.strength, after.shape, after.rate)) > 0


def test_the_clusters_start_anew_among_the_codes_on_the_last_step_of_warm_up():
    def means(warmup_steps):
        step, _ = move(linear(num_images=120, natural_step=1e-3, warmup_steps=warmup_steps))
        return mixture.to_standard(jax.tree.map(np.add, START, step)).mean

    codes = np.asarray(infer(START).mean)
    wanted = cluster.KMeans(2, n_init=10, random_state=0).fit(codes).cluster_centers_
    np.testing.assert_allclose(np.sort(means(0.5), 0), np.sort(wanted, 0), atol=1e-3)
    np.testing.assert_allclose(means(2), mixture.to_standard(START).mean, atol=0.1)


def test_kmeans_takes_fewer_distinct_points_than_clusters():
    points = jnp.array([[1.0, 2.0], [1.0, 2.0], [3.0, 0.0]])
    centres, variance = jax.jit(kmeans.fit, static_argnums=2)(KEY, points, 5)
    assert set(map(tuple, centres.tolist())) == {(1, 2), (3, 0)}
    assert not variance.any()
