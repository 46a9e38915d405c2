"""Which other examples of the global batch each example is reflected against."""

from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp

AxisName = Hashable | None


def check_sampling(reflective_samples: int | None, key: jax.Array | None) -> None:
    """Raises ValueError unless the arguments ask for the whole batch or for keyed draws."""
    if reflective_samples is None:
        return
    if reflective_samples < 1:
        raise ValueError(f"reflective_samples must be at least 1, not {reflective_samples}.")
    if key is None:
        raise ValueError("reflective_samples needs a PRNG key: pass `key`.")


def gather_batch(tree: Any, axis_name: AxisName) -> Any:
    """Joins the leading axes of all shards into the global batch."""
    return tree if axis_name is None else jax.lax.all_gather(tree, axis_name, tiled=True)


def sum_batch(x: jax.Array, axis_name: AxisName) -> jax.Array:
    """Adds up the shards' partial sums."""
    return x if axis_name is None else jax.lax.psum(x, axis_name)


def global_positions(size: int, axis_name: AxisName) -> jax.Array:
    """The places in the global batch of this shard's examples."""
    start = 0 if axis_name is None else jax.lax.axis_index(axis_name) * size
    return start + jnp.arange(size)


def draw_partners(
    key: jax.Array,
    where: jax.Array,
    samples: int,
    *,
    exclude_self: bool = False,
    axis_name: AxisName = None,
) -> tuple[jax.Array, jax.Array]:
    """Draws unmasked examples uniformly, with replacement (Eq. 10).

    Each example's draws are keyed by its rank among the unmasked examples of the global batch,
    so neither padding nor the number of devices changes them.

    Args:
        key: The same key on every shard.
        where: [B] booleans, this shard's mask.
        samples: Draws per example, M.
        exclude_self: Whether an example may not draw itself.
        axis_name: The named axis that the batch is spread over.

    Returns:
        [B, M] positions in the global batch, and [B, M] booleans that are false for a masked
        example and for one with nobody to draw.
    """
    everyone = gather_batch(where, axis_name)
    counted = jnp.cumsum(everyone)
    ranks = jnp.maximum(counted[global_positions(len(where), axis_name)] - 1, 0)
    choices = counted[-1] - int(exclude_self)

    def draw(rank: jax.Array) -> jax.Array:
        own_key = jax.random.fold_in(key, rank)
        drawn = jax.random.randint(own_key, (samples,), 0, jnp.maximum(choices, 1), jnp.int32)
        return drawn + ((drawn >= rank) & (choices > 0)) if exclude_self else drawn

    (unmasked,) = jnp.nonzero(everyone, size=len(everyone))
    partners = unmasked[jax.vmap(draw)(ranks)]
    return partners, jnp.broadcast_to((where & (choices > 0))[:, None], partners.shape)
