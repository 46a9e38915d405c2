"""A convolution with 2 x 2 max pooling, lowered differently on CPUs and accelerators."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))


class ConvPool(nn.Module):
    """`nn.Conv` with an odd kernel and no padding, then `nn.max_pool`, with the same parameters.

    Attributes:
        features: Output channels.
        kernel_size: The kernel's side, an odd number.
    """

    features: int
    kernel_size: int = 5

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        """Maps [B, H, W, C] to [B, (H - k + 1) // 2, (W - k + 1) // 2, features]."""
        shape = (self.kernel_size, self.kernel_size, images.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        # The choice is made when the step is lowered, so `jax.export` gets it right too.
        pooled = jax.lax.platform_dependent(
            images, kernel.astype(images.dtype), cpu=by_matmul, default=by_convolution
        )
        return pooled + bias


def by_convolution(images: jax.Array, kernel: jax.Array) -> jax.Array:
    """The plain form, which GPUs and TPUs have tuned kernels for."""
    layout = ("NHWC", "HWIO", "NHWC")
    maps = jax.lax.conv_general_dilated(images, kernel, (1, 1), "VALID", dimension_numbers=layout)
    return nn.max_pool(maps, (2, 2), (2, 2))


def by_matmul(images: jax.Array, kernel: jax.Array) -> jax.Array:
    """Replaces `by_convolution` on CPUs, where XLA's gradients of both operations are slow.

    The four outputs under one pooling window all read one (k + 1) x (k + 1) tile. So a single
    matmul of the tiles, taken at stride 2, with four shifted copies of the kernel gives every
    window's candidates side by side, and pooling is an elementwise maximum.
    """
    side, _, channels, features = kernel.shape
    blocks = (side + 1) // 2
    batch = len(images)
    height, width = ((size - side + 1) // 2 for size in images.shape[1:3])
    rows, columns = height + blocks - 1, width + blocks - 1

    # With 2 x 2 pixels folded into the channels, a tile is made of contiguous slices.
    folded = images[:, : 2 * rows, : 2 * columns].reshape(batch, rows, 2, columns, 2, channels)
    folded = folded.swapaxes(2, 3).reshape(batch, rows, columns, 4 * channels)
    strips = jnp.concatenate([folded[:, :, j : j + width] for j in range(blocks)], -1)
    tiles = jnp.stack([strips[:, i : i + height] for i in range(blocks)], 3)
    shifted = jnp.concatenate(
        [jnp.pad(kernel, ((i, 1 - i), (j, 1 - j), (0, 0), (0, 0))) for i, j in _CORNERS], -1
    )
    weights = shifted.reshape(blocks, 2, blocks, 2, -1).swapaxes(1, 2).reshape(-1, 4 * features)
    candidates = tiles.reshape(-1, len(weights)) @ weights
    return _max_of_four(candidates).reshape(batch, height, width, features)


@jax.custom_jvp
def _max_of_four(x: jax.Array) -> jax.Array:
    """Reduces [N, 4 x F] to [N, F]. Like `max_pool`'s, its gradient goes to the first maximum."""
    return functools.reduce(jnp.maximum, jnp.split(x, 4, axis=1))


@_max_of_four.defjvp
def _max_of_four_jvp(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    (x,), (dx,) = primals, tangents
    best = _max_of_four(x)
    winner = jnp.full_like(best, 3)
    for corner in (2, 1, 0):
        winner = jnp.where(jnp.split(x, 4, axis=1)[corner] == best, corner, winner)
    # A matmul stands in for `tile`, which XLA does not vectorise along so short an axis.
    features = best.shape[1]
    spread = jnp.asarray(np.tile(np.eye(features), 4), x.dtype)
    chosen = winner @ spread == np.repeat(np.arange(4), features)
    return best, jnp.where(chosen, dx, 0) @ spread.T
