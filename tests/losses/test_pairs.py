import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rll_jax

KEY = jax.random.key(0)
ROWS = jnp.arange(5)
WHERE = np.array([True, False, True, True, True])


def partners(**options):
    return rll_jax.pairwise_log_likelihood(lambda m, _: m, ROWS, ROWS, key=KEY, **options)


@pytest.mark.parametrize("exclude_self", [False, True])
def test_draws_are_uniform_over_the_unmasked(exclude_self):
    drawn, kept = partners(reflective_samples=4000, where=WHERE, exclude_self=exclude_self)
    np.testing.assert_array_equal(kept.all(1), WHERE)
    for n in np.flatnonzero(WHERE):
        allowed = WHERE & ~(exclude_self & (np.arange(5) == n))
        shares = np.bincount(drawn[n], minlength=5) / 4000
        np.testing.assert_array_equal(shares > 0, allowed)
        np.testing.assert_allclose(shares, allowed / allowed.sum(), atol=0.03)


def test_the_whole_batch_masks_padding_and_self():
    _, kept = partners(where=WHERE, exclude_self=True)
    np.testing.assert_array_equal(kept, np.outer(WHERE, WHERE) & ~np.eye(5, dtype=bool))


@pytest.mark.parametrize("samples", [None, 2])
@pytest.mark.parametrize("form", ["strong", "weak"])
def test_an_example_with_no_partner_has_no_reflective_term(samples, form):
    where = np.arange(5) == 3
    reflected, kept = partners(reflective_samples=samples, where=where, exclude_self=True)
    loss = rll_jax.reflective_loss(
        -jnp.ones(5), reflected, form=form, adaptive=False, log_floor=-1.0, where=where,
        reflected_where=kept,
    )  # fmt: skip
    np.testing.assert_array_equal(loss, where)


@pytest.mark.parametrize("where", [WHERE, np.zeros(5, bool)])
def test_nan_padding_reaches_no_gradient(where):
    def log_prob(output, y):
        return jax.scipy.stats.norm.logpdf(y, output["mean"], output["std"])

    def loss(outputs, targets):
        reflected, kept = rll_jax.pairwise_log_likelihood(log_prob, outputs, targets, where=where)
        return rll_jax.reflective_loss(jnp.full(5, -9.0), reflected, reflected_where=kept).sum()

    padded = np.where(where, np.arange(1.0, 6), np.nan)
    for gradient in jax.jit(jax.grad(loss))({"mean": padded, "std": padded}, -padded).values():
        assert np.isfinite(gradient).all()
        np.testing.assert_array_equal(gradient != 0, where)


@pytest.mark.parametrize("form", ["strong", "weak"])
def test_the_default_is_bounded_whatever_is_reflected(form):
    reflected = jnp.array([[-jnp.inf, -jnp.inf], [-1e30, -1e30], [-jnp.inf, -50.0]])
    value, gradient = jax.value_and_grad(
        lambda x: rll_jax.reflective_loss(-jnp.ones(3), x, form=form).sum()
    )(reflected)
    assert value == 3
    np.testing.assert_array_equal(gradient, 0)


def test_ranking_loss_masks():
    loss = rll_jax.ranking_loss(jnp.array([0.0, jnp.nan]), jnp.ones(2), where=np.array([1, 0]))
    np.testing.assert_array_equal(loss, [1, 0])
