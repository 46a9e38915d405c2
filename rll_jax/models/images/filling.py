"""Filling in hidden pixels, with any image model."""

import jax
import jax.numpy as jnp

from rll_jax.models.images.kvae import KVAE
from rll_jax.models.images.vae import VAE, Variables

_ROUNDS = 12


def fill(model: VAE | KVAE, variables: Variables, x: jax.Array, is_hidden: jax.Array) -> jax.Array:
    """[B, C, N] images whose pixels that [B, 1, N] marks are the model's guess.

    They start as a blur of what is seen. Each round encodes the picture, and takes them from what
    it decodes to.
    """

    def again(_: int, picture: jax.Array) -> jax.Array:
        return jnp.where(is_hidden, model.guess(variables, picture, is_hidden), x)

    sizes = model.member.sizes if isinstance(model, KVAE) else model.sizes
    # The weights fall slowly, so that the middle of a wide hole still has some.
    rows, columns = (
        (1 + (jnp.arange(side)[:, None] - jnp.arange(side)) ** 2) ** -1.5
        for side in sizes.image_shape[:2]
    )

    def blurred(planes: jax.Array) -> jax.Array:
        maps = planes.reshape(*planes.shape[:2], len(rows), len(columns))
        return (rows @ maps @ columns).reshape(planes.shape)

    mean = variables.state["mean"]
    seen = blurred(jnp.where(is_hidden, 0, x - mean)) / (blurred(1.0 - is_hidden) + 1e-12)
    return jax.lax.fori_loop(0, _ROUNDS, again, jnp.where(is_hidden, (mean + seen).clip(0, 1), x))
