"""k-means inside a compiled step, to place the SVAE's clusters."""

import jax
import jax.numpy as jnp

_STARTS = 16
_ROUNDS = 10


def fit(key: jax.Array, points: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """The best of several k-means++ runs on [N, D] points.

    Returns:
        [count, D] centres, and the [D] variance of the points about their nearest.
    """

    def distances(centres: jax.Array) -> jax.Array:
        return jnp.square(points[:, None] - centres).sum(-1)

    def pick(nearest: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        centre = points[jax.random.categorical(key, jnp.log(nearest))]
        return jnp.minimum(nearest, distances(centre[None])[:, 0]), centre

    def improve(_: int, centres: jax.Array) -> jax.Array:
        members = jax.nn.one_hot(distances(centres).argmin(1), count, axis=0)
        sizes = members.sum(1, keepdims=True)
        return jnp.where(sizes > 0, members @ points / jnp.maximum(sizes, 1), centres)

    def run(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        far = jnp.full(len(points), jnp.finfo(points.dtype).max)
        _, centres = jax.lax.scan(pick, far, jax.random.split(key, count))
        centres = jax.lax.fori_loop(0, _ROUNDS, improve, centres)
        return centres, jnp.square(points - centres[distances(centres).argmin(1)]).mean(0)

    centres, variances = jax.lax.map(run, jax.random.split(key, _STARTS))
    best = variances.sum(1).argmin()
    return centres[best], variances[best]
