"""The ladder's network: features go up from the pixels, and codes are drawn on the way down."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from rll_jax.models.images.networks import LECUN, SMALL, Architecture
from rll_jax.models.maps import folded, unfolded

# A log deviation approaches this smoothly, so that no odd image makes one overflow.
_MOST_LOG_STD = 5.0


class Rung(NamedTuple):
    """One map of codes, in units of its prior, which is therefore standard normal.

    Attributes:
        code: [R, h, w, latent_size], as it was chosen.
        mean: That of the posterior, or 0 with no image.
        log_std: The same.
    """

    code: jax.Array
    mean: jax.Array
    log_std: jax.Array


# Maps a rung's number, from the top, and its mean and log deviation to its code.
Choice = Callable[[int, jax.Array, jax.Array], jax.Array]


class Layer(nn.Module):
    """A convolution of 1 x 1 or 3 x 3 cells."""

    features: int
    side: int = 1
    small: bool = False

    @nn.compact
    def __call__(self, maps: jax.Array) -> jax.Array:
        """Maps [R, H, W, C] to [R, H, W, features], in the same type."""
        shape = (self.side, self.side, maps.shape[-1], self.features)
        kernel = self.param("kernel", SMALL if self.small else LECUN, shape).astype(maps.dtype)
        bias = self.param("bias", nn.initializers.zeros, shape[-1:]).astype(maps.dtype)
        if self.side == 1:
            return bias + (maps.reshape(-1, shape[2]) @ kernel[0, 0]).reshape(*maps.shape[:3], -1)
        return bias + (convolve_on_cpu if jax.default_backend() == "cpu" else convolve)(
            maps, kernel
        )


def convolve(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    """[R, H, W, C] maps, padded by one cell, under a [height, width, C, features] kernel."""
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(maps, kernel, (1, 1), [(1, 1)] * 2, None, None, layout)


@jax.custom_vjp
def convolve_on_cpu(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    """The same. Inside a loop, XLA is quick in only this layout, so the gradients use it too."""
    return convolve(maps, kernel)


def _gradients(inputs: tuple[jax.Array, ...], slope: jax.Array) -> tuple[jax.Array, jax.Array]:
    maps, kernel = inputs
    for_kernel = convolve(maps.swapaxes(0, 3), slope.transpose(1, 2, 0, 3)).transpose(1, 2, 0, 3)
    return convolve(slope, kernel[::-1, ::-1].swapaxes(2, 3)), for_kernel


convolve_on_cpu.defvjp(lambda *inputs: (convolve(*inputs), inputs), _gradients)


class BottomUp(nn.Module):
    """Features of an image at each scale, finest first. The finest has a cell for 2 x 2 pixels."""

    sizes: Architecture
    scales: int

    @nn.compact
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        """Takes standardised [B, C, N] images."""
        maps = x.swapaxes(1, 2).reshape(-1, *self.sizes.image_shape).astype(self.sizes.dtype)
        found = []
        for scale in range(self.scales):
            maps = _residual(Layer(self.sizes.hidden_size, 1 if scale else 3)(folded(maps)))
            found.append(maps)
        return found


class TopDown(nn.Module):
    """Each rung's prior and posterior given those above, and at last the pixels' parameters.

    Attributes:
        sizes: The width of the maps, and the codes in each of their cells.
        levels: The rungs at each scale, finest first.
        parameters: Outputs for each channel of each pixel.
    """

    sizes: Architecture
    levels: tuple[int, ...]
    parameters: int

    @nn.compact
    def __call__(
        self, features: list[jax.Array] | None, count: int, choose: Choice
    ) -> tuple[jax.Array, list[Rung]]:
        """Returns [count, parameters, C, N] outputs. With no features, it follows the priors."""
        (height, width, colours), hidden = self.sizes.image_shape, self.sizes.hidden_size
        sides = [(-(-height // 2**k), -(-width // 2**k)) for k in range(1, len(self.levels) + 1)]
        top = self.param("top", nn.initializers.zeros, (*sides[-1], hidden))
        maps = jnp.broadcast_to(top.astype(self.sizes.dtype), (count, *top.shape))
        rungs: list[Rung] = []
        for scale in reversed(range(len(self.levels))):
            for _ in range(self.levels[scale]):
                maps, rung = _Step(self.sizes.latent_size)(
                    maps, features[scale] if features else None, lambda *q: choose(len(rungs), *q)
                )
                rungs.append(rung)
            if scale:
                maps = unfolded(Layer(4 * hidden)(maps), *sides[scale - 1])
        raw = Layer(4 * self.parameters * colours, small=True)(_residual(maps))
        planes = jnp.moveaxis(unfolded(raw.astype(jnp.float32), height, width), 3, 1)
        return planes.reshape(count, self.parameters, *self.sizes.planes), rungs


class _Step(nn.Module):
    latent_size: int

    @nn.compact
    def __call__(
        self, maps: jax.Array, features: jax.Array | None, choose: Callable[..., jax.Array]
    ) -> tuple[jax.Array, Rung]:
        hidden, both = maps.shape[-1], 2 * self.latent_size
        context = nn.silu(Layer(hidden, 3, name="context")(nn.silu(maps)))
        prior_mean, prior_log_std = _gaussian(Layer(both, small=True, name="prior")(context))
        mean = log_std = jnp.zeros_like(prior_mean)
        if features is not None:
            # What the rungs above have left unexplained reaches the posterior linearly too.
            gap = Layer(hidden, name="gap")(jnp.concatenate([features, maps], -1))
            gap += nn.silu(Layer(hidden, name="bend")(nn.silu(gap) + context))
            offset, log_std = _gaussian(Layer(both, 3, small=True, name="posterior")(gap))
            mean, log_std = offset * jnp.exp(-prior_log_std), log_std - prior_log_std
        code = choose(mean, log_std)
        value = (prior_mean + jnp.exp(prior_log_std) * code).astype(maps.dtype)
        maps += Layer(hidden, small=True, name="exit")(context)
        return maps + Layer(hidden, 3, small=True, name="code")(value), Rung(code, mean, log_std)


def _residual(maps: jax.Array) -> jax.Array:
    inner = nn.silu(Layer(maps.shape[-1], 3)(nn.silu(maps)))
    return maps + Layer(maps.shape[-1], small=True)(inner)


def _gaussian(maps: jax.Array) -> tuple[jax.Array, jax.Array]:
    mean, log_std = jnp.split(maps.astype(jnp.float32), 2, -1)
    return mean, _MOST_LOG_STD * jnp.tanh(log_std / _MOST_LOG_STD)
