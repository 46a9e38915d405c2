"""The objectives on a linear Gaussian model, where everything they estimate is known exactly.

z ~ N(0, I) and y | z ~ N(W z, I). W has orthogonal columns, so the posterior is diagonal.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import rll_jax
from rll_jax.models.autoencoder import CONTRAST_GROUP, Criterion, draw_gaussian

W = np.array([[1.0, 0.5], [1.0, -0.5], [0.0, 1.0]])
Y = np.random.default_rng(0).normal(size=(4, 3))
VARIANCE = 1 / (1 + np.diag(W.T @ W))
MEAN = Y @ W * VARIANCE
MARGINAL = stats.multivariate_normal(cov=W @ W.T + np.eye(3)).logpdf(Y)
PREDICTIVE = stats.multivariate_normal(cov=W * VARIANCE @ W.T + np.eye(3))
CROSS = PREDICTIVE.logpdf(Y[:, None] - MEAN @ W.T)  # [n, m] log p(y_n | y_m)
KEY = jax.random.key(0)


def log_likelihood(z, y):
    return jax.scipy.stats.norm.logpdf(y, z @ W.T).sum(-1)


def propose(samples, shift=0.0, widen=1.0):
    log_std = np.broadcast_to(np.log(widen * VARIANCE**0.5), MEAN.shape)
    draws = draw_gaussian(KEY, jnp.asarray(MEAN + shift), jnp.asarray(log_std), samples)
    own = jax.vmap(log_likelihood)(draws.z, Y)
    return draws, own, own + draws.log_ratio


def test_the_exact_posterior_makes_the_bounds_tight():
    np.testing.assert_allclose(rll_jax.iwae_bound(propose(1)[2]), MARGINAL, rtol=1e-5)
    draws, own, _ = propose(50_000)
    np.testing.assert_allclose(rll_jax.elbo(own, draws.kl), MARGINAL, atol=0.02)


def test_a_wrong_proposal_costs_the_elbo_its_kl_and_iwae_nothing():
    draws, own, log_weights = propose(50_000, shift=0.3, widen=1.5)
    gap = (0.5 * (0.3**2 / VARIANCE + 1.5**2 - 1) - np.log(1.5)).sum()
    np.testing.assert_allclose(rll_jax.elbo(own, draws.kl), MARGINAL - gap, atol=0.04)
    np.testing.assert_allclose(rll_jax.iwae_bound(log_weights), MARGINAL, atol=0.02)


@pytest.mark.parametrize("adaptive", [False, True])
def test_rae_estimates_equation_18(adaptive):
    draws, _, log_weights = propose(50_000, shift=0.3, widen=1.5)
    reflected, kept = rll_jax.pairwise_log_likelihood(log_likelihood, draws.z, Y, exclude_self=True)
    their_weights = jnp.broadcast_to(log_weights, reflected.shape)
    value = rll_jax.rae_objective(
        log_weights, reflected, their_weights, alpha=0.5, adaptive=adaptive, reflected_where=kept
    )
    term = np.log((np.exp(CROSS) * (1 - np.eye(4))).sum(1) / 3)
    ignored = term >= MARGINAL
    assert 0 < ignored.sum() < 4
    np.testing.assert_allclose(value, MARGINAL - 0.5 * term * (ignored | (not adaptive)), atol=0.02)


def test_huge_weights_and_nan_padding_are_safe():
    where = np.array([True, False])
    log_weights = jnp.array([[-1e4, -2e4], [jnp.nan, jnp.nan]])
    reflected = jnp.where(
        where[:, None, None], jnp.array([[-9e3, -jnp.inf], [jnp.nan] * 2]), jnp.nan
    )
    kept = np.array([[True, False], [True, True]])
    value, gradients = jax.value_and_grad(
        lambda *x: rll_jax.rae_objective(*x, where=where, reflected_where=kept).sum(), (0, 1, 2)
    )(log_weights, reflected, reflected)
    assert value == pytest.approx(-1e4 - np.log(2) + 90)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_draws_follow_a_given_prior():
    mean, log_std = jnp.array([[1.0, -1.0]]), jnp.array([[0.0, -1.0]])
    draws = draw_gaussian(KEY, mean, log_std, 50_000, prior_mean=0.5, prior_std=2.0)
    ratio = stats.norm(0.5, 2).logpdf(draws.z) - stats.norm(mean, np.exp(log_std)).logpdf(draws.z)
    np.testing.assert_allclose(draws.log_ratio, ratio.sum(-1), atol=1e-4)
    np.testing.assert_allclose(draws.kl, -draws.log_ratio.mean(1), atol=0.02)


def test_the_criterion_switches_objectives_and_logs_a_plain_bound():
    draws, own, log_weights = propose(3, shift=2.0)
    where = np.array([True, True, True, False])

    def apply(objective, **options):
        def reflect(rows):
            assert objective == "rae"
            return log_likelihood(draws.z[rows], Y[:, None, None])

        criterion = Criterion(objective, alpha=0.5, adaptive=False)
        return criterion(
            criterion.draw_partners(KEY, where), draws, own, reflect, where=where, **options
        )

    bound = rll_jax.iwae_bound(log_weights)
    np.testing.assert_allclose(apply("iwae")[0], -bound * where, 1e-6)
    np.testing.assert_allclose(apply("vae", kl_weight=0.0)[0], -own.mean(1) * where, 1e-6)
    losses, metrics = apply("rae")
    assert (losses[:3] < -bound[:3] - 1).all()
    assert metrics["bound"] == pytest.approx(bound[:3].mean())
    with pytest.raises(rll_jax.InputError, match="objective"):
        Criterion("gan")


@pytest.mark.parametrize("size", [5, 2 * CONTRAST_GROUP - 1])
def test_contrast_is_taken_in_groups_and_free_bits_are_flat_below_their_share(size):
    mean = np.random.default_rng(0).normal(size=(size, 2)).astype(np.float32) * np.float32([2, 0.1])
    where, log_std = np.arange(size) != 1, np.zeros((size, 2))

    @functools.partial(jax.jit, static_argnums=(1, 2))
    def losses(mean, objective, free_bits=0.0):
        draws = draw_gaussian(KEY, mean, log_std, 2)
        criterion = Criterion(objective, contrast_weight=0.5, free_bits=free_bits)
        return criterion(None, draws, jnp.zeros((size, 2)), None, where=where)[0]

    z, contrast = draw_gaussian(KEY, mean, log_std, 2).z, jax.jit(rll_jax.code_contrast)
    groups = np.array_split(np.arange(size), 1 + (size > CONTRAST_GROUP))
    expected = [
        sum(contrast(z[rows, s], mean[rows], log_std[rows], where=where[rows]) for s in (0, 1)) / 2
        for rows in groups
    ]
    gain = losses(mean, "vae") - losses(mean, "contrast")
    np.testing.assert_allclose(gain, 0.5 * np.concatenate(expected), atol=1e-5)
    slope = jax.grad(lambda mean: losses(mean, "vae", 1.0).sum())(mean)
    np.testing.assert_allclose(slope, mean * where[:, None] * [1, 0], atol=1e-5)
