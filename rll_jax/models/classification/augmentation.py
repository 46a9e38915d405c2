"""Light random distortions of images, applied on the device inside the training step."""

import jax
import jax.numpy as jnp
import numpy as np

# The largest distortions at strength 1. Lengths are shares of half the image's side.
_ROTATION = 0.25
_STRETCH = 0.15
_SHEAR = 0.25
_SHIFT = 0.12
_WARP = 0.12
_WARP_KNOTS = 4


def distort(key: jax.Array, images: jax.Array, strength: float = 1.0) -> jax.Array:
    """Rotates, stretches, shears, shifts and smoothly warps each image.

    Args:
        key: The PRNG key.
        images: [B, H, W, C] floats. Their edges extend outward.
        strength: Scales every distortion; 0 returns the images.

    Returns:
        [B, H, W, C] images.
    """
    batch, height, width, _ = images.shape
    noise = strength * jax.random.uniform(key, (6 + 2 * _WARP_KNOTS**2, batch), minval=-1)
    cos, sin = jnp.cos(_ROTATION * noise[0]), jnp.sin(_ROTATION * noise[0])
    scale_y, scale_x = jnp.exp(_STRETCH * noise[1:3])
    shear = _SHEAR * noise[3]
    linear = jnp.array(
        [
            [(cos - sin * shear) * scale_y, -sin * scale_x],
            [(sin + cos * shear) * scale_y, cos * scale_x],
        ]
    )
    # The bumps sum to 1 everywhere, so the centre and the shift can ride on their weights.
    centre = jnp.array([height - 1, width - 1])[:, None, None] / 2
    offsets = centre * (1 + _SHIFT * noise[4:6, None] + _WARP * noise[6:].reshape(2, -1, batch))
    weights = jnp.concatenate([linear, offsets], axis=1)
    rows, columns = jnp.einsum("akb,kp->abp", weights, _basis(height, width), precision="highest")
    return _sample(images, rows, columns).reshape(images.shape)


def shift(key: jax.Array, images: jax.Array, strength: float = 1.0) -> jax.Array:
    """Shifts each of [B, H, W, C] photos by up to an eighth at strength 1.

    Whole pixels move, so nothing is blurred. The edges extend outward.
    """
    batch, height, width, _ = images.shape
    down, across = jax.random.uniform(key, (2, batch, 1), minval=-1)
    rows = jnp.arange(height) + jnp.rint(strength * down * height / 8)
    columns = jnp.arange(width) + jnp.rint(strength * across * width / 8)
    rows, columns = rows.clip(0, height - 1).astype(int), columns.clip(0, width - 1).astype(int)
    return images[jnp.arange(batch)[:, None, None], rows[:, :, None], columns[:, None]]


def mirror(key: jax.Array, images: jax.Array) -> jax.Array:
    """Swaps left and right in about half of [B, H, W, C] images."""
    is_mirrored = jax.random.bernoulli(key, shape=(len(images), 1, 1, 1))
    return jnp.where(is_mirrored, images[:, :, ::-1], images)


def _basis(height: int, width: int) -> np.ndarray:
    """[2 + knots x knots, H x W]: each pixel's two offsets from the centre, and the bumps."""
    offsets = np.indices((height, width)) - np.reshape([height - 1, width - 1], (2, 1, 1)) / 2
    bumps = np.einsum("hi,wj->ijhw", _bumps(height), _bumps(width)).reshape(-1, height, width)
    return np.concatenate([offsets, bumps], dtype=np.float32).reshape(-1, height * width)


def _bumps(size: int) -> np.ndarray:
    """[size, knots] weights that interpolate smoothly between evenly spaced knots."""
    distance = np.linspace(0, _WARP_KNOTS - 1, size)[:, None] - np.arange(_WARP_KNOTS)
    return np.cos(np.pi / 2 * np.minimum(np.abs(distance), 1)) ** 2


def _sample(images: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """Bilinear interpolation at [B, P] places; `map_coordinates` takes four gathers, not one."""
    batch, height, width, channels = images.shape
    rows, columns = rows.clip(0, height - 1), columns.clip(0, width - 1)
    top, left = jnp.floor(rows), jnp.floor(columns)
    padded = jnp.pad(images, ((0, 0), (0, 1), (0, 1), (0, 0)))
    corners = jnp.concatenate(
        [padded[:, i : i + height, j : j + width] for i in (0, 1) for j in (0, 1)], axis=-1
    ).reshape(batch, height * width, 4 * channels)
    places = top.astype(jnp.int32) * width + left.astype(jnp.int32)
    found = jnp.take_along_axis(corners, places[..., None], axis=1, mode="promise_in_bounds")
    top_left, top_right, bottom_left, bottom_right = jnp.split(found, 4, axis=-1)
    down, across = (rows - top)[..., None], (columns - left)[..., None]
    upper = top_left + across * (top_right - top_left)
    lower = bottom_left + across * (bottom_right - bottom_left)
    return upper + down * (lower - upper)
