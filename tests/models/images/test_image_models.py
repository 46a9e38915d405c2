import dataclasses
import functools
import itertools

import jax
import numpy as np
import pytest
from scipy import special, stats

from rll_jax.evaluation import importance
from rll_jax.losses import _partners
from rll_jax.models.autoencoder import Criterion
from rll_jax.models.images import mixture
from rll_jax.models.images.kvae import KVAE
from rll_jax.models.images.ladder import Ladder
from rll_jax.models.images.likelihoods import LIKELIHOODS
from rll_jax.models.images.lima import LIMA, Mixture
from rll_jax.models.images.networks import Architecture
from rll_jax.models.images.svae import SVAE
from rll_jax.models.images.vae import VAE, Variables

KEY = jax.random.key(0)
COIN = LIKELIHOODS["bernoulli"]
TINY = Architecture(
    image_shape=(1, 3, 1), latent_size=1, hidden_size=4, embedding_size=4, blocks=(0, 0)
)
EVERY_IMAGE = np.float32(list(itertools.product([0, 1], repeat=3)))[:, None]
MODELS = {
    "vae": VAE(TINY, COIN),
    "lima": LIMA(TINY, COIN, num_components=2),
    "pixel_noise": LIMA(TINY, COIN, num_components=2, noise="pixel", shared_trunk=False),
    "svae": SVAE(TINY, COIN, num_images=8, num_components=2),
    "kvae": KVAE(VAE(TINY, COIN), 2),
}


def random_variables(model, seed=0):
    """A decoder that matters, and an encoder that is far from its posterior but covers it."""
    rng = np.random.default_rng(seed)
    pixels = np.full(getattr(model, "member", model).sizes.planes, 0.4, np.float32)
    params = {
        name: jax.tree.map(
            lambda x, scale=0.15 if name == "encoder" else 1.2: np.float32(
                scale * rng.normal(size=x.shape)
            ),
            part,
        )
        for name, part in jax.eval_shape(model.init, KEY, pixels, pixels).params.items()
    }
    # The SVAE's posterior is narrower than its evidence.
    for name in params["encoder"].keys() & {"code", "proportions"}:
        bias = params["encoder"][name]["bias"]
        bias[..., bias.shape[-1] // 2 :] = 2 if isinstance(model, SVAE) else 0.2
    if isinstance(model, SVAE):
        clusters = mixture.to_natural(np.float32([[-0.1], [0.5]]), 2.0, 4.0, 3.0)
        params["mixture"] = clusters._replace(
            weight=np.float32([1, 5]), volume=np.float32([[9], [13]])
        )
    return Variables(params, {"mean": pixels, "std": pixels, "shares": np.float32([0.2, 0.8])})


def quadrature(model, variables):
    """p(x) for every image, from the decoder's logits and SciPy's densities alone."""
    if isinstance(model, KVAE):
        members = (jax.tree.map(lambda x, k=k: x[k], variables.params) for k in range(2))
        each = [quadrature(model.member, variables._replace(params=one)) for one in members]
        return variables.state["shares"] @ np.array(each)
    grid = np.linspace(-6, 6, 241, dtype=np.float32)
    prior = normal = stats.norm.pdf(grid)
    if isinstance(model, SVAE):
        weights, mean, _, shape, rate = mixture.to_standard(variables.params["mixture"])
        prior = weights @ stats.norm.pdf(grid, mean, np.sqrt(rate / shape))
    prior = prior / prior.sum()
    on = special.expit(jax.jit(model.outputs)(variables, grid[:, None]))[:, :, 0, 0]  # [z, K, N]
    if isinstance(model, LIMA):
        if model.noise == "pixel":
            on, prior = np.tensordot(prior, on, 1)[None], np.ones(1)
        first = special.expit(np.sqrt(2) * grid)[:, None]  # The two logits' difference is normal.
        on = (first * on[:, None, 0] + (1 - first) * on[:, None, 1]).reshape(-1, 1, 3)
        prior = np.outer(prior, normal / normal.sum()).ravel()
    return np.where(EVERY_IMAGE, on[:, 0], 1 - on[:, 0]).prod(-1) @ prior


def estimate(model, variables, samples):
    def load(rows):
        return EVERY_IMAGE[rows], np.uint32(rows)

    return importance.log_likelihood(model, variables, load, 8, samples=samples, key=KEY)


@pytest.mark.parametrize("name", MODELS)
def test_importance_sampling_and_drawn_images_agree_with_quadrature(name):
    model = MODELS[name]
    variables = random_variables(model)
    exact = quadrature(model, variables)
    assert exact.max() > 2 * exact.min()
    found = np.exp(estimate(model, variables, 20_001))
    assert found.sum() == pytest.approx(1, abs=0.02)
    # A pixel's own noise is integrated over 32 draws.
    np.testing.assert_allclose(found, exact, rtol=0.2 if name == "pixel_noise" else 0.04)
    drawn = jax.jit(model.generate, static_argnums=(2, 3))(variables, KEY, 40_000, True)
    shares = (np.asarray(drawn)[:, None] == EVERY_IMAGE).all((2, 3)).mean(0)
    np.testing.assert_allclose(shares, found, atol=0.015)


def test_the_ladders_scores_sum_to_one_and_agree_with_its_samples_and_its_bound():
    model, rng = Ladder(TINY, COIN, levels=(1, 1)), np.random.default_rng(0)
    start = jax.jit(model.init)(KEY, *np.full((2, 1, 3), 0.4, np.float32))
    moved = jax.tree.map(lambda x: np.float32(x + 0.2 * rng.normal(size=x.shape)), start.params)
    variables = start._replace(params=moved)
    found = np.exp(estimate(model, variables, 20_001))
    assert found.sum() == pytest.approx(1, abs=0.02)
    drawn = jax.jit(model.generate, static_argnums=(2, 3))(variables, KEY, 40_000, True)
    shares = (np.asarray(drawn)[:, None] == EVERY_IMAGE).all((2, 3)).mean(0)
    np.testing.assert_allclose(shares, found, atol=0.015)

    x = EVERY_IMAGE.repeat(2000, 0)
    objective = jax.jit(functools.partial(model.objective, step=0, train=True))
    loss, (metrics, _) = objective(*variables, x, KEY)
    assert min(metrics["kl_0"], metrics["kl_1"]) > 0.01
    weights = jax.jit(model.log_weights, static_argnums=3)(variables, x, KEY, 1)
    assert -float(loss) == pytest.approx(float(weights.mean()), abs=0.03)


def test_scoring_holds_a_bounded_number_of_draws_and_uses_as_many_as_asked():
    held = []

    class Flat:
        values_per_draw = 10_000

        def log_weights(self, variables, x, key, samples):
            held.append(samples)
            return np.full((1, samples), -3.0)

    np.testing.assert_allclose(estimate(Flat(), None, 10_007), -3.0)
    assert len(held) == 1
    assert held[0] <= 105


@pytest.mark.parametrize(("name", "channels"), [("bernoulli", 1), ("logistic", 3)])
def test_lima_sums_out_each_pixels_pick(name, channels):
    likelihood, rng = LIKELIHOODS[name], np.random.default_rng(0)
    model = LIMA(dataclasses.replace(TINY, image_shape=(1, 3, channels)), likelihood)
    outputs = np.float32(rng.normal(size=(2, 1, likelihood.parameters, channels, 3)))
    decoded, x = Mixture(outputs, np.log([0.3, 0.7])), np.float32(rng.random((channels, 3)) < 0.5)
    each = np.asarray(jax.jit(likelihood.log_prob)(outputs[:, 0], x)).sum(1)
    joint = each + decoded.log_proportions[:, None]
    picks = itertools.product(range(2), repeat=3)
    wanted = special.logsumexp([joint[pick, range(3)].sum() for pick in picks])
    found, grads = jax.jit(jax.value_and_grad(model.log_likelihood))(decoded, x)
    assert found == pytest.approx(wanted, rel=1e-5)
    np.testing.assert_allclose(grads.log_proportions, special.softmax(joint, 0).sum(1), rtol=1e-4)


@pytest.mark.parametrize(("codes", "draws"), [((1, 3), 1), ((1, 1), 4)])
def test_limas_colour_pixel_is_a_mixture_that_sums_to_one_for_every_code(codes, draws):
    model, rng = LIMA(TINY, LIKELIHOODS["logistic"]), np.random.default_rng(0)
    shape = (*codes, 2, draws, 2, 1)
    location, log_scale = rng.uniform(0, 1, shape), rng.uniform(-3, -1, shape)
    decoded = Mixture(np.stack([location, log_scale], -3), np.log(rng.dirichlet([1, 1], (1, 3))))
    levels = np.float32(list(np.ndindex(256, 256)))[:, None, :, None] / 255
    chances = np.exp(np.float64(jax.jit(model.log_likelihood)(decoded, levels)))
    np.testing.assert_allclose(chances.sum(0), [1, 1, 1], atol=1e-3)
    edges = (np.array([[[70], [200]], [[71], [201]]]) - 0.5) / 255
    low, high = (stats.logistic.cdf(edge, location, np.exp(log_scale)) for edge in edges)
    wanted = (np.exp(decoded.log_proportions) * (high - low).prod((-2, -1)).mean(-1)).sum(-1)
    np.testing.assert_allclose(chances[70 * 256 + 200], wanted[0], rtol=1e-3)


@pytest.mark.parametrize(("shared", "dense"), [(True, True), (False, True), (True, False)])
def test_pretraining_makes_every_network_the_vae(shared, dense):
    sizes = dataclasses.replace(TINY, channels=() if dense else (2,))
    model = LIMA(sizes, COIN, num_components=3, shared_trunk=shared, pixel_embeddings=dense)
    vae, z = random_variables(model.pretraining_model), np.float32([[-1], [2]])
    no_jitter = jax.tree.map(np.zeros_like, random_variables(model).params)
    started = vae._replace(params=jax.jit(model.start_from)(no_jitter, vae.params))
    wanted = jax.jit(model.pretraining_model.outputs)(vae, z)
    np.testing.assert_allclose(jax.jit(model.outputs)(started, z), wanted.repeat(3, 1), atol=1e-5)
    np.testing.assert_array_equal(
        started.params["encoder"]["code"]["kernel"], vae.params["encoder"]["code"]["kernel"]
    )


@pytest.mark.parametrize("name", ["vae", "pixel_noise"])
def test_the_reflective_objective_scores_each_image_under_its_partners_codes(name):
    model = dataclasses.replace(MODELS[name], criterion=Criterion("rae", 0.5, False, 2))

    @jax.jit
    def parts(variables):
        draws = model.draw(variables, EVERY_IMAGE, KEY, 3)
        noise_key, partner_key = jax.random.split(KEY)
        decoded = model.decode(variables, draws.z, noise_key)
        pairs = jax.vmap(model.log_likelihood, (None, 0))(decoded, EVERY_IMAGE)  # [n, m, S]
        partners, _ = _partners.draw_partners(partner_key, np.ones(8, bool), 2, exclude_self=True)
        return model.losses(variables, EVERY_IMAGE, draws, KEY, 1.0)[0], pairs, draws, partners

    losses, pairs, draws, partners = jax.device_get(parts(random_variables(model)))
    weights = np.exp(pairs[range(8), range(8)] + draws.log_ratio)
    cross = (np.exp(pairs) * weights / weights.sum(1, keepdims=True)).sum(-1)
    reflected = np.log(np.take_along_axis(cross, partners, 1).mean(1))
    np.testing.assert_allclose(losses, 0.5 * reflected - np.log(weights.mean(1)), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "objective", "likelihood"),
    [
        ("lima", "iwae", "gaussian"),
        ("lima", "rae", "bernoulli"),
        ("pixel_noise", "vae", "logistic"),
        ("pixel_noise", "rae", "gaussian"),
        ("svae", "contrast", "logistic"),
        ("svae", "rae", "logistic"),
        ("kvae", "contrast", "gaussian"),
        ("kvae", "rae", "coupled"),
        ("convolutional_lima", "vae", "coupled"),
        ("ladder", "rae", "mixture"),
        ("ladder", "contrast", "gaussian"),
    ],
)
def test_models_take_any_objective_and_likelihood_with_convolutions(name, objective, likelihood):
    sizes = dataclasses.replace(TINY, image_shape=(5, 7, 3), channels=(2, 3), dtype="bfloat16")
    others = {"kvae": MODELS["vae"], "ladder": Ladder(TINY, COIN, levels=(1, 1))}
    others["convolutional_lima"] = dataclasses.replace(MODELS["lima"], pixel_embeddings=False)
    model = dataclasses.replace(
        (MODELS | others)[name],
        sizes=sizes,
        likelihood=LIKELIHOODS[likelihood],
        criterion=Criterion(objective),
        importance_samples=2,
    )
    model = KVAE(model, 2) if name == "kvae" else model
    x = np.float32(np.random.default_rng(0).random((8, 3, 35)) < 0.5)
    variables = random_variables(model)
    variables.params["decoder"] = jax.tree.map(lambda a: a / 9, variables.params["decoder"])
    if name == "svae":
        grads, metrics = jax.jit(model.directions)(variables, x, KEY, 0)
    else:
        gradient = jax.grad(functools.partial(model.objective, step=0, train=True), has_aux=True)
        grads, (metrics, _) = jax.jit(gradient)(*variables, x, KEY)
    assert ("ignored_share" in metrics) == (objective == "rae")
    assert ("contrast" in metrics) == (objective == "contrast")
    for leaf in jax.tree.leaves((grads, metrics)):
        assert leaf.dtype == np.float32
        assert np.isfinite(leaf).all()
    assert jax.eval_shape(model.summarise, variables, x).reconstruction.shape == x.shape


def test_bfloat16_is_close_to_float32_and_not_the_same():
    sizes = dataclasses.replace(TINY, image_shape=(5, 7, 1), channels=(2,), blocks=(1, 1))
    x = np.float32(np.random.default_rng(0).random((4, 1, 35)) < 0.5)
    variables = random_variables(VAE(sizes, COIN))
    full, half = (
        jax.jit(VAE(dataclasses.replace(sizes, dtype=dtype), COIN).summarise)(variables, x)
        for dtype in ("float32", "bfloat16")
    )
    assert 0 < np.abs(half.reconstruction - full.reconstruction).mean() < 0.02
