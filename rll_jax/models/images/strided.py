"""4 x 4 convolutions that halve or double a map, lowered differently on CPUs and accelerators.

With 2 x 2 pixels folded into the channels, either direction is one matmul and four shifted slices.
Maps are [C, H, W, B]: with the batch last, a CPU moves those slices in whole vectors.
"""

import functools
import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp

_LAYOUT = ("CHWN", "HWIO", "CHWN")
_SHIFTS = tuple(itertools.product((slice(None, -1), slice(1, None)), repeat=2))


class Halve(nn.Module):
    """`nn.Conv` with stride 2. A side of odd length rounds up."""

    features: int

    @nn.compact
    def __call__(self, maps: jax.Array) -> jax.Array:
        """Maps [C, H, W, B] to [features, H / 2, W / 2, B]."""
        even = jnp.pad(maps, [(0, 0), *((0, side % 2) for side in maps.shape[1:3]), (0, 0)])
        kernel, bias = _parameters(self, maps)
        return bias + jax.lax.platform_dependent(
            even, kernel, cpu=halve_by_matmul, default=halve_by_convolution
        )


class Double(nn.Module):
    """`nn.ConvTranspose` with stride 2."""

    features: int

    @nn.compact
    def __call__(self, maps: jax.Array) -> jax.Array:
        """Maps [C, H, W, B] to [features, 2 H, 2 W, B]."""
        kernel, bias = _parameters(self, maps)
        return bias + jax.lax.platform_dependent(
            maps, kernel, cpu=double_by_matmul, default=double_by_convolution
        )


def halve_by_convolution(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    """The plain form, which GPUs and TPUs have tuned kernels for."""
    return jax.lax.conv_general_dilated(maps, kernel, (2, 2), "SAME", dimension_numbers=_LAYOUT)


def halve_by_matmul(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    """Replaces `halve_by_convolution` on CPUs. It makes four copies of the narrower side."""
    features = kernel.shape[-1]
    if 4 * len(maps) <= features:
        return _halve_by_tiles(maps, kernel)
    folded, weights = _fold(maps, kernel)
    stacked = weights.swapaxes(1, 2).reshape(4 * features, -1)
    parts = (stacked @ folded.reshape(len(folded), -1)).reshape(4, features, *folded.shape[1:])
    shifted = (part[:, i, j] for part, (i, j) in zip(parts, _SHIFTS, strict=True))
    return functools.reduce(jnp.add, shifted)


def double_by_convolution(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    """The plain form."""
    return jax.lax.conv_transpose(maps, kernel, (2, 2), "SAME", dimension_numbers=_LAYOUT)


def double_by_matmul(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    """Replaces `double_by_convolution` on CPUs. Doubling is the transpose of halving."""
    _, height, width, batch = maps.shape
    doubled = jax.ShapeDtypeStruct((kernel.shape[-1], 2 * height, 2 * width, batch), maps.dtype)
    mirrored = kernel[::-1, ::-1].swapaxes(2, 3)
    return jax.linear_transpose(lambda x: _halve_by_tiles(x, mirrored), doubled)(maps)[0]


def _halve_by_tiles(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    folded, weights = _fold(maps, kernel)
    tiles = jnp.concatenate([folded[:, i, j] for i, j in _SHIFTS])
    flat = weights.reshape(len(tiles), -1).T @ tiles.reshape(len(tiles), -1)
    return flat.reshape(-1, *tiles.shape[1:])


def _fold(maps: jax.Array, kernel: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The same problem with stride 1: padded [4 C, H / 2 + 1, W / 2 + 1, B], and [4, 4 C, F]."""
    channels, height, width, batch = maps.shape
    padded = jnp.pad(maps, ((0, 0), (1, 1), (1, 1), (0, 0)))
    pairs = padded.reshape(channels, height // 2 + 1, 2, width // 2 + 1, 2, batch)
    folded = pairs.transpose(2, 4, 0, 1, 3, 5).reshape(-1, height // 2 + 1, width // 2 + 1, batch)
    return folded, kernel.reshape(2, 2, 2, 2, -1).swapaxes(1, 2).reshape(4, len(folded), -1)


def _parameters(layer: Halve | Double, maps: jax.Array) -> tuple[jax.Array, jax.Array]:
    shape = (4, 4, len(maps), layer.features)
    kernel = layer.param("kernel", nn.initializers.lecun_normal(), shape)
    bias = layer.param("bias", nn.initializers.zeros, shape[-1:])
    return kernel.astype(maps.dtype), bias.astype(maps.dtype).reshape(-1, 1, 1, 1)
