"""The encoders and decoders that all the image models are built from."""

import dataclasses
import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from rll_jax.models.images.strided import Double, Halve

# Layers that end a block or a network start small, so the first model is the pixels' mean.
SMALL = nn.initializers.variance_scaling(0.05, "fan_in", "uniform")
# A uniform draw compiles in a fraction of the time of Flax's truncated normal.
LECUN = nn.initializers.lecun_uniform()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    """The networks' sizes.

    Attributes:
        image_shape: [H, W, C].
        latent_size: The length of the code.
        hidden_size: The width of the residual blocks.
        blocks: Residual blocks in the encoder, and in the decoder.
        embedding_size: The width of the dense decoder's last hidden layer.
        channels: The widths of convolutions that each halve the image; none makes a dense network.
        whiten: Whether a dense encoder reads an image's principal components, and not its pixels.
        dtype: What layers compute in. Parameters and the networks' outputs are float32.
    """

    image_shape: tuple[int, ...]
    latent_size: int = 32
    hidden_size: int = 128
    blocks: tuple[int, ...] = (2, 3)
    embedding_size: int = 128
    channels: tuple[int, ...] = ()
    whiten: bool = False
    dtype: str = "float32"

    @property
    def planes(self) -> tuple[int, int]:
        """[C, N], an image's shape inside a model."""
        return self.image_shape[2], self.image_shape[0] * self.image_shape[1]

    def dense(self, features: int, name: str | None = None, *, small: bool = False) -> nn.Dense:
        """A layer that computes in `dtype`."""
        return nn.Dense(
            features, dtype=self.dtype, kernel_init=SMALL if small else LECUN, name=name
        )


class Trunk(nn.Module):
    """A linear map, then residual blocks of gated units, each reading normalised input."""

    sizes: Architecture
    blocks: int

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        """Maps [R, F] to [R, hidden_size]."""
        dense, width = self.sizes.dense, self.sizes.hidden_size
        x = dense(width)(inputs)
        for _ in range(self.blocks):
            normal = _normalise(x)
            x += dense(width, small=True)(nn.silu(dense(width)(normal)) * dense(width)(normal))
        return _normalise(x)


class Encoder(nn.Module):
    """Maps an image to a diagonal Gaussian.

    Attributes:
        sizes: The architecture.
        heads: The name and length of each part of the Gaussian.
    """

    sizes: Architecture
    heads: tuple[tuple[str, int], ...]

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Maps standardised [B, C, N] images, or their components, to means and log deviations."""
        x = x.astype(self.sizes.dtype)
        if self.sizes.channels:
            maps = jnp.moveaxis(x, 0, -1).reshape(-1, *self.sizes.image_shape[:2], len(x))
            for features in self.sizes.channels:
                maps = _silu(Halve(features)(maps))
            x = maps.swapaxes(0, 3)
        x = Trunk(self.sizes, self.sizes.blocks[0])(x.reshape(len(x), -1))
        parts = [self.sizes.dense(2 * size, name, small=True)(x) for name, size in self.heads]
        both = jnp.concatenate([part.reshape(len(x), 2, -1) for part in parts], -1)
        mean, log_std = jnp.unstack(both.astype(jnp.float32), axis=1)
        return mean, log_std


class Landmarks(nn.Module):
    """K networks from noise to the space of the pixels' embeddings, with all but a layer shared."""

    sizes: Architecture
    count: int

    @nn.compact
    def __call__(self, noise: jax.Array) -> jax.Array:
        """Maps [R, latent_size] to [R, count, embedding_size]."""
        hidden = Trunk(self.sizes, self.sizes.blocks[1])(noise)
        heads = self.sizes.dense(self.count * self.sizes.embedding_size, "heads")(hidden)
        return nn.silu(heads).reshape(len(noise), self.count, -1)


class DenseDecoder(nn.Module):
    """Scores landmarks against each pixel's embedding. With one landmark it is a plain decoder.

    Attributes:
        sizes: The architecture.
        parameters: Outputs for each channel of each pixel.
        count: The number of landmarks, K.
        shared: Whether the K networks share their trunk.
    """

    sizes: Architecture
    parameters: int
    count: int = 1
    shared: bool = True

    @nn.compact
    def __call__(self, z: jax.Array) -> jax.Array:
        """Maps [R, latent_size] to [R, count, parameters, C, N]."""
        if self.shared:
            landmarks = Landmarks(self.sizes, self.count, name="landmarks")(z)
        else:
            separate = nn.vmap(
                Landmarks,
                variable_axes={"params": 0},
                split_rngs={"params": True},
                in_axes=None,
                out_axes=1,
                axis_size=self.count,
            )
            landmarks = separate(self.sizes, 1, name="landmarks")(z)
        shape = (self.parameters, *self.sizes.planes)
        embeddings = self.sizes.dense(math.prod(shape), "embeddings", small=True)
        outputs = embeddings(landmarks.reshape(-1, self.sizes.embedding_size))
        return outputs.astype(jnp.float32).reshape(len(z), self.count, *shape)


class ConvolutionalDecoder(nn.Module):
    """The convolutional encoder in reverse. Its last layer has `count` sets of outputs."""

    sizes: Architecture
    parameters: int
    count: int = 1

    @nn.compact
    def __call__(self, z: jax.Array) -> jax.Array:
        """Maps [R, latent_size] to [R, count, parameters, C, N]."""
        height, width, colours = self.sizes.image_shape
        *outer, inner = self.sizes.channels
        shape = (*(-(-side // 2 ** (len(outer) + 1)) for side in (height, width)), inner)
        x = Trunk(self.sizes, self.sizes.blocks[1])(z)
        x = self.sizes.dense(math.prod(shape))(x).reshape(-1, *shape).swapaxes(0, 3)
        for features in (*reversed(outer), self.count * self.parameters * colours):
            x = Double(features)(_silu(x))
        planes = jnp.moveaxis(x[:, :height, :width].astype(jnp.float32), 3, 0)
        return planes.reshape(len(z), self.count, self.parameters, *self.sizes.planes)


@jax.custom_jvp
def _silu(x: jax.Array) -> jax.Array:
    """Replaces `nn.silu` on large maps: its gradient needs the output, and the input can go."""
    return x / (1 + jnp.exp(-x))


@_silu.defjvp
def _silu_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    y, gate = _silu(primals[0]), 1 / (1 + jnp.exp(-primals[0]))
    return y, tangents[0] * (gate + y * (1 - gate))


def _normalise(x: jax.Array) -> jax.Array:
    """Shrinks large activations, and leaves small ones their size, which a code's length needs."""
    square = jnp.square(x.astype(jnp.float32)).mean(-1, keepdims=True)
    return x * jax.lax.rsqrt(0.5 + 0.5 * square).astype(x.dtype)
