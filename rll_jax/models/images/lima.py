"""The latent implicit model allocator of Dieng's talk *Structured Deep Generative Models*.

An image draws logistic-normal proportions theta. Each pixel n picks one of K networks by them, and
is drawn given rho_n . NN_k(noise), where rho_n is its embedding. The pick is summed out.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from rll_jax.models.images import networks
from rll_jax.models.images.likelihoods import Bernoulli, log_total, total
from rll_jax.models.images.vae import VAE, Summary, Variables

# The draws over which a pixel's own noise is integrated.
PIXEL_NOISE_DRAWS = 32


class Mixture(NamedTuple):
    """The distribution of an image's pixels.

    Attributes:
        outputs: [..., K, M, parameters, C, N], with M equally likely draws of each pixel's noise.
        log_proportions: [..., K].
    """

    outputs: jax.Array
    log_proportions: jax.Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class LIMA(VAE):
    """A VAE whose code is the noise, then the proportions' logits, and whose pixels are mixtures.

    Attributes:
        num_components: The number of networks, K.
        noise: "image" draws one vector for the whole image and infers it. "pixel" draws a fresh
            one for each pixel, as the slide does, so only the proportions tie pixels together.
        shared_trunk: Whether the K networks share all but their last layer.
        pixel_embeddings: Whether each pixel has an embedding of its own. If not, the decoder is
            convolutional, and the networks are the outputs of its last layer.
    """

    num_components: int = 4
    noise: str = "image"
    shared_trunk: bool = True
    pixel_embeddings: bool = True

    @property
    def encoder(self) -> nn.Module:
        """One Gaussian over the image's noise, if it has any, and the proportions' logits."""
        noise = (("code", self.sizes.latent_size),) * (self.noise == "image")
        return networks.Encoder(self.sizes, (*noise, ("proportions", self.num_components)))

    @property
    def decoder(self) -> nn.Module:
        """The K networks and the pixels' embeddings."""
        if not self.pixel_embeddings:
            return networks.ConvolutionalDecoder(
                self.sizes, self.likelihood.parameters, self.num_components
            )
        return networks.DenseDecoder(
            self.sizes, self.likelihood.parameters, self.num_components, self.shared_trunk
        )

    @property
    def values_per_draw(self) -> int:
        """About how many numbers are held at once to score one draw."""
        draws = 1 if self.noise == "image" or self._binary else PIXEL_NOISE_DRAWS
        return super().values_per_draw * self.num_components * draws

    @property
    def _binary(self) -> bool:
        return isinstance(self.likelihood, Bernoulli) and self.sizes.planes[0] == 1

    def decode(self, variables: Variables, z: jax.Array, key: jax.Array | None = None) -> Mixture:
        """Every component's outputs, and the proportions."""
        noise, logits = jnp.split(z, [z.shape[-1] - self.num_components], -1)
        if self.noise == "image":
            outputs = jnp.expand_dims(self.outputs(variables, noise), -4)
            return Mixture(outputs, jax.nn.log_softmax(logits))
        # Fresh draws bound the integral from below. Fixed ones give a model that sums to one.
        key = jax.random.key(0) if key is None else key
        noise = jax.random.normal(key, (PIXEL_NOISE_DRAWS, self.sizes.latent_size))
        outputs = self.outputs(variables, noise).swapaxes(0, 1)
        if self._binary:  # A mixture of coins is one coin.
            heads, tails = (jax.nn.logsumexp(jax.nn.log_sigmoid(x), 1) for x in (outputs, -outputs))
            outputs = (heads - tails)[:, None]
        return Mixture(jnp.expand_dims(outputs, range(z.ndim - 1)), jax.nn.log_softmax(logits))

    def log_joint(self, decoded: Mixture, x: jax.Array) -> jax.Array:
        """[..., K, N] log p(pixel n, and that it picked k | z)."""
        *leading, components, draws = decoded.outputs.shape[:-3]
        batch = jnp.broadcast_shapes(tuple(leading), x.shape[:-2])
        # Axes are merged because jaxlib 0.10.2 and 0.11.0 crash on a CPU when they sum over seven.
        outputs = decoded.outputs
        if math.prod(leading) > 1:
            outputs = jnp.broadcast_to(outputs, (*batch, *outputs.shape[-5:]))
        outputs = outputs.reshape(-1, components * draws, *outputs.shape[-3:])
        x = jnp.broadcast_to(x, (*batch, *x.shape[-2:])).reshape(-1, 1, *x.shape[-2:])
        each = total(self.likelihood.log_prob(outputs, x)).reshape(-1, draws, x.shape[-1])
        pooled = each[:, 0] if draws == 1 else jax.nn.logsumexp(each, 1) - math.log(draws)
        return pooled.reshape(*batch, components, -1) + decoded.log_proportions[..., None]

    def log_likelihood(self, decoded: Mixture, x: jax.Array) -> jax.Array:
        """log p(x | z), with each pixel's pick summed out."""
        if not self._binary:
            return log_total(self.log_joint(decoded, x)).sum(-1)
        # In place of the line above: one logarithm for each pixel, and not K + 1.
        chances = jax.nn.sigmoid((2 * x - 1) * decoded.outputs[..., 0, 0, 0, :])
        mixed = total(jnp.exp(decoded.log_proportions)[..., None] * chances)
        return jnp.log(mixed + 1e-30).sum(-1)

    def render(self, decoded: Mixture, key: jax.Array | None = None) -> jax.Array:
        """[..., C, N] pictures: drawn pixel by pixel given a key, else the mixtures' means."""
        outputs, log_proportions = decoded
        if key is None:
            drawings = self.likelihood.mean(outputs).mean(-3)
            return (jnp.exp(log_proportions)[..., None, None] * drawings).sum(-3)
        pick_key, pixel_key = jax.random.split(key)
        choices = outputs.reshape(*outputs.shape[:-5], -1, *outputs.shape[-3:])
        logits = jnp.repeat(log_proportions, outputs.shape[-4], -1)[..., None, :]
        picks = jax.random.categorical(
            pick_key, logits, shape=(*logits.shape[:-2], outputs.shape[-1])
        )
        picked = jnp.take_along_axis(choices, picks[..., None, None, None, :], -4)
        return self.likelihood.sample(pixel_key, picked.squeeze(-4))

    def summarise(self, variables: Variables, x: jax.Array) -> Summary:
        """Encodes and reconstructs images, and gives their proportions."""
        code, _ = self.encode(variables, x)
        decoded = self.decode(variables, code)
        return Summary(code, jnp.exp(decoded.log_proportions), self.render(decoded))

    def decompose(self, variables: Variables, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """What each component draws, [B, K, C, N], and its share of each pixel, [B, K, N]."""
        decoded = self.decode(variables, self.encode(variables, x)[0])
        drawings = self.likelihood.mean(decoded.outputs).mean(-3)
        claims = jax.nn.softmax(self.log_joint(decoded, x), -2)
        return jnp.broadcast_to(drawings, (len(x), *drawings.shape[1:])), claims

    def draw_prior(self, variables: Variables, key: jax.Array, count: int) -> jax.Array:
        """[count, latent] codes."""
        noise = self.sizes.latent_size * (self.noise == "image")
        return jax.random.normal(key, (count, noise + self.num_components))

    @property
    def pretraining_model(self) -> VAE:
        """The VAE that `start_from` takes: this model with one network and no proportions."""
        kind = _OneNetwork if self.pixel_embeddings else VAE
        return kind(self.sizes, self.likelihood, warmup_steps=self.warmup_steps)

    def start_from(self, fresh: Any, trained: Any) -> Any:
        """Copies a VAE's parameters into each network, with a little of `fresh` to part them."""

        def copies(like: jax.Array, x: jax.Array) -> jax.Array:
            return jnp.broadcast_to(jnp.tile(x, like.shape[-1] // x.shape[-1]), like.shape)

        def parted(path: Any, jitter: jax.Array, x: jax.Array) -> jax.Array:
            is_head = x.shape[-1] != jitter.shape[-1] or "heads" in jax.tree_util.keystr(path)
            return copies(jitter, x) + 0.3 * is_head * jitter

        return {
            "encoder": {
                name: trained["encoder"].get(name, x) for name, x in fresh["encoder"].items()
            },
            "decoder": jax.tree.map_with_path(parted, fresh["decoder"], trained["decoder"]),
        }


class _OneNetwork(VAE):
    """Embeddings need a dense decoder, whatever the encoder is."""

    @property
    def decoder(self) -> nn.Module:
        return networks.DenseDecoder(self.sizes, self.likelihood.parameters)
