"""Posteriors for Gaussian random walks over T evenly spaced periods."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rll_jax.models.autoencoder import gaussian_kl

MOST_WAVES = 64


class Waves(NamedTuple):
    """A random walk with steps of variance 1, less its own mean, as a sum of cosine waves.

    The waves' amplitudes are independent standard normals, so a mean-field posterior over them has
    a one-line KL and still ties neighbouring periods together. A batch from one period informs
    the whole path, and as only the slowest waves are fitted, a step's cost does not grow with T.

    Attributes:
        shapes: [T, J] the slowest waves.
        rest_variance: [T] what the other waves add. They stay at their prior.
    """

    shapes: np.ndarray
    rest_variance: np.ndarray


@functools.lru_cache
def waves(num_periods: int, most: int = MOST_WAVES) -> Waves:
    """The walk's eigenvectors, each scaled by its prior deviation."""
    angles = np.pi * np.arange(1, num_periods) / num_periods
    shapes = np.cos((np.arange(num_periods)[:, None] + 0.5) * angles)
    shapes = (shapes * np.sqrt(2 / num_periods) / (2 * np.sin(angles / 2))).astype(np.float32)
    return Waves(shapes[:, :most], np.square(shapes[:, most:]).sum(1))


class AmortisedWalk(nn.Module):
    """q(value_t | value_t-1, inputs): an LSTM reads the inputs, and is joined with the last draw.

    Like a Kalman filter, each step moves a learned share of the way from the last draw toward
    what the LSTM suggests, so that noise does not pile up along the path.

    Attributes:
        size: The walk's dimensions, K.
        lstm_sizes: The widths of the LSTM's layers.
        step_std: The prior deviation of one step. The first value's is 1.
    """

    size: int
    lstm_sizes: tuple[int, ...]
    step_std: float

    @nn.compact
    def __call__(self, inputs: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Maps [T, F] inputs and [T, K] standard noise to a [T, K] path and its KL divergence."""
        hidden = inputs
        for width in self.lstm_sizes:
            hidden = _LSTM(width)(hidden)
        outputs = nn.Dense(3 * self.size, kernel_init=nn.initializers.zeros)(hidden)
        targets, gains, log_scales = jnp.split(outputs, 3, axis=1)
        first = (jnp.arange(len(inputs)) == 0)[:, None]
        gains = jnp.where(first, 1, nn.sigmoid(gains))
        log_stds = jnp.log(self.step_std) + log_scales - 1
        pushes = gains * targets + jnp.exp(log_stds) * noise
        path = _path(1 - gains, pushes)
        before = jnp.pad(path[:-1], ((1, 0), (0, 0)))
        means = before + gains * (targets - before)
        return path, gaussian_kl(means, log_stds, before, jnp.where(first, 1, self.step_std)).sum()


def _path(kept: jax.Array, pushes: jax.Array) -> jax.Array:
    """[T, K] values from 0 on, each of which is a share of the last plus a push."""

    def chained(earlier: Any, later: Any) -> tuple[jax.Array, jax.Array]:
        return earlier[0] * later[0], later[0] * earlier[1] + later[1]

    def advance(last: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        value = step[0] * last + step[1]
        return value, value

    if jax.default_backend() == "cpu":
        return jax.lax.scan(advance, jnp.zeros_like(pushes[0]), (kept, pushes))[1]
    return jax.lax.associative_scan(chained, (kept, pushes))[1]  # In log T kernels, and not T.


class _LSTM(nn.Module):
    """Replaces `nn.RNN(nn.LSTMCell(...))`, whose loop multiplies by eight kernels, with one."""

    width: int

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        shape = self.width, 4 * self.width
        kernel = self.param("recurrent_kernel", nn.initializers.normal(self.width**-0.5), shape)

        def advance(carry: tuple[jax.Array, ...], drive: jax.Array) -> tuple[Any, jax.Array]:
            cell, hidden = carry
            write, keep, candidate, read = jnp.split(drive + hidden @ kernel, 4)
            cell = nn.sigmoid(keep) * cell + nn.sigmoid(write) * jnp.tanh(candidate)
            hidden = nn.sigmoid(read) * jnp.tanh(cell)
            return (cell, hidden), hidden

        return jax.lax.scan(advance, (jnp.zeros(self.width),) * 2, nn.Dense(shape[1])(inputs))[1]
