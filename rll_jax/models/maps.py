"""Reshapings of [B, H, W, C] maps, which the ResNet and the ladder share."""

import jax
import jax.numpy as jnp


def folded(maps: jax.Array, side: int = 2) -> jax.Array:
    """Moves each square of cells into the channels of one. Zeros fill up the last squares."""
    batch, height, width, _ = maps.shape
    maps = jnp.pad(maps, ((0, 0), (0, -height % side), (0, -width % side), (0, 0)))
    rows, columns = maps.shape[1] // side, maps.shape[2] // side
    maps = maps.reshape(batch, rows, side, columns, -1)
    return maps.swapaxes(2, 3).reshape(batch, rows, columns, -1)


def unfolded(maps: jax.Array, height: int, width: int) -> jax.Array:
    """Undoes `folded` with squares of 2 x 2, for maps that had this size."""
    batch, rows, columns, _ = maps.shape
    maps = maps.reshape(batch, rows, columns, 2, -1).swapaxes(2, 3)
    return maps.reshape(batch, 2 * rows, 2 * columns, -1)[:, :height, :width]
