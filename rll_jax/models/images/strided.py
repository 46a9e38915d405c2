"""4 x 4 convolutions that halve or double a map, lowered differently on CPUs and accelerators.

With 2 x 2 pixels folded into the channels, either direction is one matmul on four shifted slices.
On CPUs that takes about a sixth off a training step.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

_LAYOUT = ("NHWC", "HWIO", "NHWC")


class Halve(nn.Module):
    """`nn.Conv` with stride 2. A side of odd length rounds up."""

    features: int

    @nn.compact
    def __call__(self, maps: jax.Array) -> jax.Array:
        """Maps [B, H, W, C] to [B, H / 2, W / 2, features]."""
        padded = jnp.pad(maps, [(0, 0), *((1, 1 + side % 2) for side in maps.shape[1:3]), (0, 0)])
        kernel, bias = _parameters(self, maps)
        return bias + jax.lax.platform_dependent(
            padded, kernel, cpu=halve_by_matmul, default=halve_by_convolution
        )


class Double(nn.Module):
    """`nn.ConvTranspose` with stride 2."""

    features: int

    @nn.compact
    def __call__(self, maps: jax.Array) -> jax.Array:
        """Maps [B, H, W, C] to [B, 2 H, 2 W, features]."""
        kernel, bias = _parameters(self, maps)
        return bias + jax.lax.platform_dependent(
            maps, kernel, cpu=double_by_matmul, default=double_by_convolution
        )


def halve_by_convolution(padded: jax.Array, kernel: jax.Array) -> jax.Array:
    """The plain form, which GPUs and TPUs have tuned kernels for."""
    return jax.lax.conv_general_dilated(padded, kernel, (2, 2), "VALID", dimension_numbers=_LAYOUT)


def halve_by_matmul(padded: jax.Array, kernel: jax.Array) -> jax.Array:
    """Replaces `halve_by_convolution` on CPUs."""
    batch, height, width, _ = padded.shape
    folded = padded.reshape(batch, height // 2, 2, width // 2, 2, -1).swapaxes(2, 3)
    weights = kernel.reshape(2, 2, 2, 2, -1).swapaxes(1, 2).reshape(-1, kernel.shape[-1])
    return _two_by_two(folded.reshape(batch, height // 2, width // 2, -1), weights)


def double_by_convolution(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    """The plain form."""
    return jax.lax.conv_transpose(maps, kernel, (2, 2), "SAME", dimension_numbers=_LAYOUT)


def double_by_matmul(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    """Replaces `double_by_convolution` on CPUs."""
    batch, height, width, channels = maps.shape
    # The kernel's odd taps reach the first pixel of each output pair, and its even ones the second.
    taps = kernel.reshape(2, 2, 2, 2, channels, -1)[:, ::-1, :, ::-1]
    weights = taps.transpose(0, 2, 4, 1, 3, 5).reshape(4 * channels, -1)
    folded = _two_by_two(jnp.pad(maps, ((0, 0), (1, 1), (1, 1), (0, 0))), weights)
    unfolded = folded.reshape(batch, height + 1, width + 1, 2, 2, -1).swapaxes(2, 3)
    return unfolded.reshape(batch, 2 * height + 2, 2 * width + 2, -1)[:, 1:-1, 1:-1]


def _two_by_two(maps: jax.Array, weights: jax.Array) -> jax.Array:
    shifts = (slice(None, -1), slice(1, None))
    tiles = jnp.concatenate([maps[:, i, j] for i in shifts for j in shifts], -1)
    return (tiles.reshape(-1, len(weights)) @ weights).reshape(*tiles.shape[:3], -1)


def _parameters(layer: Halve | Double, maps: jax.Array) -> tuple[jax.Array, jax.Array]:
    shape = (4, 4, maps.shape[-1], layer.features)
    kernel = layer.param("kernel", nn.initializers.lecun_normal(), shape)
    bias = layer.param("bias", nn.initializers.zeros, shape[-1:])
    return kernel.astype(maps.dtype), bias.astype(maps.dtype)
