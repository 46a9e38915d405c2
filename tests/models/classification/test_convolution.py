import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rll_jax.models.classification import augmentation, convolution
from rll_jax.models.classification.networks import CNN

KEY = jax.random.key(0)


@pytest.mark.parametrize(("shape", "side"), [((12, 12, 1), 5), ((9, 14, 3), 5), ((7, 6, 2), 3)])
def test_the_two_lowerings_agree_in_value_and_gradient(shape, side):
    rng = np.random.default_rng(0)
    images, kernel = rng.normal(size=(2, *shape)), rng.normal(size=(side, side, shape[-1], 3))
    images[0, :, :8] = 0  # Blank regions tie, and both must pick the same winner.

    def evaluate(lowering):
        value, pullback = jax.vjp(lowering, images, kernel)
        return value, *pullback(jnp.cos(value))

    fast, plain = (
        jax.jit(evaluate, static_argnums=0)(lowering)
        for lowering in (convolution.by_matmul, convolution.by_convolution)
    )
    for found, expected in zip(fast, plain, strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-4)


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_each_platform_gets_its_own_lowering(platform):
    network, images = CNN(10), jnp.zeros((2, 28, 28, 1))
    variables = jax.eval_shape(network.init, KEY, images)
    gradient = jax.jit(jax.grad(lambda x: network.apply(x, images).sum()))
    program = jax.export.export(gradient, platforms=[platform])(variables).mlir_module()
    assert ("stablehlo.convolution" in program) == (platform != "cpu")


def test_the_default_is_the_published_network():
    variables = jax.eval_shape(CNN(10).init, KEY, jnp.zeros((1, 28, 28, 1)))
    assert sum(x.size for x in jax.tree.leaves(variables)) == 260 + 5020 + 16050 + 510


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 40, 2), (8, 8, 1), (13, 12, 3)])
def test_any_image_size_leaves_features(shape):
    variables = jax.eval_shape(CNN(4).init, KEY, jnp.zeros((2, *shape)))
    assert variables["params"]["MLP_0"]["Dense_0"]["kernel"].shape[0] >= 20


def test_distortion_moves_a_shape_a_little_and_keeps_its_channels():
    images = np.zeros((64, 20, 24, 2), np.float32)
    images[:, 4:9, 14:19] = [1, 3]
    distort = jax.jit(augmentation.distort)
    np.testing.assert_allclose(distort(KEY, images, 0.0), images, atol=1e-5)
    moved = np.asarray(distort(KEY, images, 1.0))
    np.testing.assert_allclose(moved[..., 1], 3 * moved[..., 0], atol=1e-5)
    columns = moved[..., 0].sum(1) @ np.arange(24) / moved[..., 0].sum((1, 2))
    assert columns.mean() == pytest.approx(16, abs=0.5)
    assert 0.5 < columns.std() < 2.5


def test_about_half_of_the_images_are_mirrored():
    images = np.broadcast_to(np.arange(6.0).reshape(2, 3, 1), (200, 2, 3, 1))
    found = np.asarray(augmentation.mirror(KEY, images))
    kept, mirrored = ((found == x).all((1, 2, 3)) for x in (images, images[:, :, ::-1]))
    assert (kept ^ mirrored).all()
    assert 70 < mirrored.sum() < 130
