import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy import special, stats

from rll_jax.models.images import ladder_network, likelihoods, networks, strided
from rll_jax.models.images.likelihoods import LIKELIHOODS

LEVELS = np.float32(np.arange(256) / 255)[:, None, None]
# Locations and log scales: ordinary, far outside the range, far too sharp, and very wide.
CASES = np.float32([[0.3, 0.01, -2, 3, 0.5, 0.5], [-3, -4, -3, 0, -50, 6]])[:, None]


def log_prob(name, outputs, x):
    return np.float64(jax.jit(LIKELIHOODS[name].log_prob)(outputs, x))


def test_the_bernoulli_sums_to_one_and_is_the_textbook_one():
    logits = np.float32([[[-1e4, -20, -1, 0, 3, 1e4]]])
    both = log_prob("bernoulli", logits, np.float32([[[0]], [[1]]]))
    np.testing.assert_allclose(np.exp(both).sum(0), 1, atol=1e-6)
    np.testing.assert_allclose(both[1], special.log_expit(logits[0]), atol=1e-6)


def test_the_discretised_logistic_sums_to_one_and_matches_its_cdf():
    chances = np.exp(log_prob("logistic", CASES, LEVELS))[:, 0]
    np.testing.assert_allclose(chances.sum(0), 1, atol=1e-4)
    edges = np.r_[-np.inf, (np.arange(255) + 0.5) / 255, np.inf][:, None]
    wanted = np.diff(stats.logistic.cdf(edges, CASES[0], np.exp(CASES[1].clip(-7))), axis=0)
    np.testing.assert_allclose(chances, wanted, atol=1e-5)


@pytest.mark.parametrize("name", ["coupled", "mixture"])
def test_coupled_channels_sum_to_one_over_all_colours_and_match_their_draws(name):
    family, rng = LIKELIHOODS[name], np.random.default_rng(0)
    raw = np.float32(0.4 * rng.normal(size=(family.parameters, 3, 1)))
    outputs = family.calibrate(raw, *np.float32([[[0.3]] * 3, [[0.1]] * 3]))
    plane = np.float32(np.indices((256, 256)).reshape(2, -1) / 255)
    chances = jax.jit(lambda x: jax.numpy.exp(family.log_prob(outputs, x).sum(0)))
    total, moments = 0, 0
    for red in LEVELS:
        colours = np.vstack([red.repeat(256**2, 1), plane])
        each = np.float64(chances(colours))
        total, moments = total + each.sum(), moments + (colours * each) @ colours.T
    assert total == pytest.approx(1, abs=1e-3)
    draws = np.asarray(jax.jit(family.sample)(jax.random.key(0), outputs.repeat(100_000, -1)))
    np.testing.assert_allclose(draws @ draws.T / 100_000, moments, atol=2e-3)
    assert np.corrcoef(draws)[0, 1] > 0.3
    gradient = jax.jit(jax.grad(lambda o: family.log_prob(o, np.eye(3)).sum()))
    assert np.isfinite(gradient(10 * outputs)).all()
    assert np.isfinite(gradient(outputs + 200)).all()


def test_the_gaussian_integrates_to_one():
    grid = np.linspace(-6, 12, 90_001, dtype=np.float32)
    density = np.exp(log_prob("gaussian", CASES[..., :5], grid[:, None, None]))[:, 0]
    np.testing.assert_allclose(np.trapezoid(density, grid, axis=0), 1, atol=1e-3)
    np.testing.assert_allclose(density[:, 0], stats.norm.pdf(grid, 0.3, np.exp(-3)), atol=1e-4)


@pytest.mark.parametrize("name", ["bernoulli", "gaussian", "logistic"])
def test_gradients_are_right_and_stay_finite_in_the_tails(name):
    outputs = CASES[: LIKELIHOODS[name].parameters]
    x = LEVELS[[0, 255] if name == "bernoulli" else [0, 100, 255]]
    gradient = jax.jit(jax.grad(lambda o: LIKELIHOODS[name].log_prob(o, x).sum()))
    assert np.isfinite(gradient(100 * outputs.clip(max=0.8))).all()
    nudge = np.float32(1e-2 * (np.arange(len(outputs)) == len(outputs) - 1))[:, None, None]
    slope = (log_prob(name, outputs + nudge, x) - log_prob(name, outputs - nudge, x)).sum(0) / 2e-2
    np.testing.assert_allclose(gradient(outputs)[-1], slope, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("name", ["gaussian", "logistic"])
def test_draws_follow_the_distribution(name):
    outputs = np.tile(np.float32([[[0.1]], [[-2]]]), 20_000)
    draws = np.asarray(jax.jit(LIKELIHOODS[name].sample)(jax.random.key(0), outputs))[0]
    if name == "gaussian":
        assert stats.kstest(draws, stats.norm(0.1, np.exp(-2)).cdf).statistic < 0.015
    else:
        found = np.bincount(np.rint(255 * draws).astype(int), minlength=256) / len(draws)
        wanted = np.exp(log_prob(name, outputs[..., :1], LEVELS)).ravel()
        np.testing.assert_allclose(found.cumsum(), wanted.cumsum(), atol=0.015)


@pytest.mark.parametrize(
    ("ours", "plain", "theirs"),
    [
        (strided.Halve(3), strided.halve_by_convolution, nn.Conv(3, (4, 4), 2)),
        (strided.Halve(8), strided.halve_by_convolution, nn.Conv(8, (4, 4), 2)),
        (strided.Double(3), strided.double_by_convolution, nn.ConvTranspose(3, (4, 4), (2, 2))),
    ],
)
def test_both_lowerings_are_flaxs_convolution(ours, plain, theirs, monkeypatch):
    rng, width = np.random.default_rng(0), ours.features
    shapes = [(7, 5, 6, 2), (4, 4, 2, width), width]
    maps, kernel, bias = (rng.normal(size=shape).astype("f") for shape in shapes)

    def batch_first(params, maps):
        return ours.apply(params, maps.swapaxes(0, 3)).swapaxes(0, 3)

    def results(apply):
        def both(params, maps):
            out, pull = jax.vjp(apply, params, maps)
            return out, pull(out)

        return jax.tree.leaves(jax.jit(both)({"params": {"kernel": kernel, "bias": bias}}, maps))

    wanted, by_matmul = results(theirs.apply), results(batch_first)
    monkeypatch.setattr(strided, plain.__name__.replace("convolution", "matmul"), plain)
    for found in (by_matmul, results(batch_first)):
        for a, b in zip(found, wanted, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-3)


def test_the_maps_activation_is_silu_even_where_its_exponential_overflows():
    x = np.float32([-1e4, -100, -20, -1, 0, 0.5, 20, 1e4])
    found, wanted = (jax.vmap(jax.value_and_grad(f))(x) for f in (networks._silu, nn.silu))
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_the_logistics_own_derivative_is_that_of_its_value():
    outputs = np.float32([[0.3, 0.01, -2, 3, 0.5, 0.1], [-3, -4, -3, 0, -50, 6]])[:, None]
    x = LEVELS[[0, 3, 77, 128, 254, 255]]

    def slopes(log_prob):
        return jax.jit(jax.jacrev(log_prob, (0, 1)))(outputs, x)

    with jax.enable_x64():
        outputs, x = np.float64(outputs), np.float64(x)
        found, wanted = slopes(likelihoods._log_level), slopes(likelihoods._log_level.fun)
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-6, atol=1e-9)


def test_the_ladders_convolution_has_the_gradients_of_the_plain_one():
    rng = np.random.default_rng(0)
    maps, kernel = (rng.normal(size=x).astype(np.float32) for x in [(2, 5, 4, 3), (3, 3, 3, 6)])
    found, wanted = (
        jax.grad(lambda *x, f=f: (f(*x) ** 2).sum(), (0, 1))(maps, kernel)
        for f in (ladder_network.convolve_on_cpu, ladder_network.convolve)
    )
    for ours, plain in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-3)
