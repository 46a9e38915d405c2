"""The distribution of each pixel's channels, given [..., parameters, C, N] decoder outputs."""

import abc
import dataclasses
import functools
import math
from typing import ClassVar

import jax
import jax.numpy as jnp

# A pixel that never changes would otherwise drive its scale to 0, and a density to infinity.
_LEAST_LOG_SCALE = -7.0
# Nothing holds the scale of a mixture's unused component, and far above this a level has no width.
_MOST_LOG_SCALE = 20.0
_LEAST_START_STD = 0.02
_HALF_LEVEL = 0.5 / 255
# Stands for the infinite edge of the first and last levels, and can be multiplied by zero.
_FAR = 1e30


@dataclasses.dataclass(frozen=True)
class Likelihood(abc.ABC):
    """A family of distributions over values in [0, 1]."""

    parameters: ClassVar[int]

    @abc.abstractmethod
    def calibrate(self, raw: jax.Array, mean: jax.Array, std: jax.Array) -> jax.Array:
        """Maps a network's outputs so that zeros describe pixels of this [C, N] mean and spread."""

    @abc.abstractmethod
    def log_prob(self, outputs: jax.Array, x: jax.Array) -> jax.Array:
        """[..., C, N] log-probabilities of x, which broadcasts against the outputs."""

    @abc.abstractmethod
    def mean(self, outputs: jax.Array) -> jax.Array:
        """[..., C, N] the picture to show: each distribution's centre, in [0, 1]."""

    @abc.abstractmethod
    def sample(self, key: jax.Array, outputs: jax.Array) -> jax.Array:
        """[..., C, N] one draw from each distribution."""


class Bernoulli(Likelihood):
    """Values that are 0 or 1. The output is a logit."""

    parameters = 1

    def calibrate(self, raw: jax.Array, mean: jax.Array, std: jax.Array) -> jax.Array:
        """Adds the means' logits."""
        return raw + jax.scipy.special.logit(mean.clip(1e-4, 1 - 1e-4))

    def log_prob(self, outputs: jax.Array, x: jax.Array) -> jax.Array:
        """A log-probability."""
        return -_softplus((1 - 2 * x) * outputs[..., 0, :, :])

    def mean(self, outputs: jax.Array) -> jax.Array:
        """The probability of a 1."""
        return jax.nn.sigmoid(outputs[..., 0, :, :])

    def sample(self, key: jax.Array, outputs: jax.Array) -> jax.Array:
        """Zeros and ones."""
        return jax.random.bernoulli(key, self.mean(outputs)).astype(outputs.dtype)


class _LocationScale(Likelihood):
    """The outputs are a location and a log scale."""

    parameters = 2
    scale_per_std: ClassVar[float]

    def calibrate(self, raw: jax.Array, mean: jax.Array, std: jax.Array) -> jax.Array:
        std = jnp.maximum(std, _LEAST_START_STD)
        gain = jnp.stack([std, jnp.ones_like(std)])
        return raw * gain + jnp.stack([mean, jnp.log(std * self.scale_per_std)])

    def mean(self, outputs: jax.Array) -> jax.Array:
        return outputs[..., 0, :, :].clip(0, 1)


class Gaussian(_LocationScale):
    """Real values."""

    scale_per_std = 1.0

    def log_prob(self, outputs: jax.Array, x: jax.Array) -> jax.Array:
        """A log-density, which can be above 0."""
        location, log_scale = _split(outputs)
        standard = (x - location) * jnp.exp(-log_scale)
        return -0.5 * (standard**2 + math.log(2 * math.pi)) - log_scale

    def sample(self, key: jax.Array, outputs: jax.Array) -> jax.Array:
        """Values that may leave [0, 1]."""
        location, log_scale = _split(outputs)
        return location + jnp.exp(log_scale) * jax.random.normal(key, location.shape)


class DiscretisedLogistic(_LocationScale):
    """The 256 levels of a byte: a logistic rounded to the nearest, with its tails at 0 and 1."""

    scale_per_std = math.sqrt(3) / math.pi

    def log_prob(self, outputs: jax.Array, x: jax.Array) -> jax.Array:
        """A log-probability."""
        return _log_level(outputs, x)

    def sample(self, key: jax.Array, outputs: jax.Array) -> jax.Array:
        """Multiples of 1 / 255."""
        location, log_scale = _split(outputs)
        value = location + jnp.exp(log_scale) * jax.random.logistic(key, location.shape)
        return jnp.round(255 * value.clip(0, 1)) / 255


class Coupled(Likelihood):
    """Discretised logistics whose locations move with the errors of a pixel's earlier channels.

    The third output weighs the error of the channel before. The first channel has none before it,
    so its output weighs its own error in the third channel.
    """

    parameters = 3

    def calibrate(self, raw: jax.Array, mean: jax.Array, std: jax.Array) -> jax.Array:
        """A channel starts out following most of the error of the one before."""
        own = DiscretisedLogistic().calibrate(raw[..., :2, :, :], mean, std)
        start = jnp.where(jnp.arange(len(mean)) > 0, 0.9, 0)[:, None]
        return jnp.concatenate([own, raw[..., 2:, :, :] + start], -3)

    def log_prob(self, outputs: jax.Array, x: jax.Array) -> jax.Array:
        """Each channel's log-probability, given the earlier ones."""
        return _log_level(self._given(outputs, x), x)

    def mean(self, outputs: jax.Array) -> jax.Array:
        """The locations."""
        return DiscretisedLogistic().mean(outputs)

    def sample(self, key: jax.Array, outputs: jax.Array) -> jax.Array:
        """Multiples of 1 / 255. With one key, each round settles one more channel."""
        x = self.mean(outputs)
        for _ in range(x.shape[-2]):
            x = DiscretisedLogistic().sample(key, self._given(outputs, x))
        return x

    def _given(self, outputs: jax.Array, x: jax.Array) -> jax.Array:
        location, log_scale, weights = jnp.unstack(outputs, axis=-3)
        errors, channel = x - location, jnp.arange(x.shape[-2])[:, None]
        shift = jnp.where(channel > 0, weights * jnp.roll(errors, 1, -2), 0)
        shift += jnp.where(channel == 2, weights[..., :1, :] * errors[..., :1, :], 0)
        return jnp.stack(jnp.broadcast_arrays(location + shift, log_scale), -3)


class LogisticMixture(Likelihood):
    """Each pixel picks one of three `Coupled`, as in *PixelCNN++* (Salimans and others).

    The last three outputs, averaged over the channels, are the picks' logits.
    """

    components = 3
    parameters = components * (Coupled.parameters + 1)

    def calibrate(self, raw: jax.Array, mean: jax.Array, std: jax.Array) -> jax.Array:
        """The components start at different scales, and their locations follow the first's."""
        parts, logits = self._parts(raw)
        is_later = jnp.arange(self.components)[:, None, None, None] > 0
        is_location, is_scale = jnp.eye(Coupled.parameters)[:2, :, None, None]
        parts += is_later * is_location * (parts[..., :1, :, :, :] - 0.9 * parts)
        parts += is_scale * jnp.linspace(-1, 0, self.components)[:, None, None, None]
        parts = Coupled().calibrate(parts, mean, std)
        return jnp.concatenate([parts.reshape(*raw.shape[:-3], -1, *raw.shape[-2:]), logits], -3)

    def log_prob(self, outputs: jax.Array, x: jax.Array) -> jax.Array:
        """A pixel's log-probability, shared equally among its channels."""
        parts, logits = self._parts(outputs)
        logits, colours = total(logits) / x.shape[-2], x.shape[-2]
        each = total(Coupled().log_prob(parts, x[..., None, :, :]))
        pixel = log_total(logits + each) - log_total(logits)
        return (pixel[..., None, :] / colours).repeat(colours, -2)

    def mean(self, outputs: jax.Array) -> jax.Array:
        """The components' locations, weighted."""
        parts, logits = self._parts(outputs)
        weights = jax.nn.softmax(logits.mean(-2, keepdims=True), -3)
        return (weights * Coupled().mean(parts)).sum(-3)

    def sample(self, key: jax.Array, outputs: jax.Array) -> jax.Array:
        """Multiples of 1 / 255."""
        (parts, logits), (pick_key, key) = self._parts(outputs), jax.random.split(key)
        picks = jax.random.categorical(pick_key, logits.mean(-2), -2)[..., None, None, None, :]
        return Coupled().sample(key, jnp.take_along_axis(parts, picks, -4).squeeze(-4))

    def _parts(self, outputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        parts, logits = jnp.split(outputs, [self.parameters - self.components], -3)
        return parts.reshape(*parts.shape[:-3], self.components, -1, *parts.shape[-2:]), logits


LIKELIHOODS: dict[str, Likelihood] = {
    "bernoulli": Bernoulli(),
    "gaussian": Gaussian(),
    "logistic": DiscretisedLogistic(),
    "coupled": Coupled(),
    "mixture": LogisticMixture(),
}


@jax.custom_jvp
def total(x: jax.Array) -> jax.Array:
    """Replaces `x.sum(-2)`, which is 20 times as slow on CPUs when that axis is short."""
    return functools.reduce(jnp.add, jnp.unstack(x, axis=-2))


# The plain sum's gradient is a broadcast, where that of the slices would be a concatenation.
total.defjvps(lambda tangent, _, x: tangent.sum(-2))


def log_total(x: jax.Array) -> jax.Array:
    """Replaces `logsumexp(x, -2)` in the same way."""
    top = jax.lax.stop_gradient(functools.reduce(jnp.maximum, jnp.unstack(x, axis=-2)))
    return top + jnp.log(total(jnp.exp(x - top[..., None, :])))


def _split(outputs: jax.Array) -> tuple[jax.Array, jax.Array]:
    location, log_scale = jnp.unstack(outputs, axis=-3)
    return location, log_scale.clip(_LEAST_LOG_SCALE, _MOST_LOG_SCALE)


@jax.custom_jvp
def _log_level(outputs: jax.Array, x: jax.Array) -> jax.Array:
    """The logistic's log-probability of x's level. Its own derivative is far cheaper than JAX's."""
    return _log_level_and_slopes(outputs, x)[0]


@_log_level.defjvp
def _log_level_jvp(
    primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    value, by_location, by_scale = _log_level_and_slopes(*primals)
    # A select, because XLA does not vectorise a loop that holds a concatenation.
    is_location = jnp.array([True, False])[:, None, None]
    slopes = jnp.where(is_location, by_location[..., None, :, :], by_scale[..., None, :, :])
    return value, (slopes * tangents[0]).sum(-3) - by_location * tangents[1]


def _log_level_and_slopes(outputs: jax.Array, x: jax.Array) -> tuple[jax.Array, ...]:
    location, log_scale = _split(outputs)
    precision = jnp.exp(-log_scale)
    centre, half = (x - location) * precision, _HALF_LEVEL * precision
    black, white = x < _HALF_LEVEL, x > 1 - _HALF_LEVEL
    low, high = jnp.where(black, -_FAR, centre - half), jnp.where(white, _FAR, centre + half)
    # sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b)), which never cancels.
    width = jnp.where(black | white, _FAR, 2 * half)
    gap, low_tail, high_tail = -jnp.expm1(-width), jnp.exp(-jnp.abs(low)), jnp.exp(-jnp.abs(high))
    value = jnp.log(gap / ((1 + low_tail) * (1 + high_tail)))
    below = jnp.where(low > 0, 1, low_tail) / (1 + low_tail)
    above = jnp.where(high < 0, 1, high_tail) / (1 + high_tail)
    by_scale = low * below - high * above - width * (1 - gap) / gap
    return (
        value + jnp.minimum(high, 0) - jnp.maximum(low, 0),
        precision * (below - above),
        jnp.where(log_scale > _LEAST_LOG_SCALE, by_scale, 0),
    )


@jax.custom_jvp
def _softplus(x: jax.Array) -> jax.Array:
    """Replaces `jax.nn.softplus`, whose `log1p` is slow on CPUs, to within 1e-7."""
    return jnp.maximum(x, 0) + jnp.log(1 + jnp.exp(-jnp.abs(x)))


_softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))
