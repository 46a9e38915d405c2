"""The deep latent Gaussian model, which the other image models each change in one respect."""

import dataclasses
import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from rll_jax.models.autoencoder import Criterion, Draws, draw_gaussian
from rll_jax.models.images import networks
from rll_jax.models.images.likelihoods import Likelihood

Metrics = dict[str, jax.Array]


class Variables(NamedTuple):
    """A model's arrays.

    Attributes:
        params: What is learned.
        state: The training pixels' [C, N] "mean" and "std", any running averages, and for a
            whitening encoder the "axes" that it projects on.
    """

    params: Any
    state: dict[str, Any]


class Summary(NamedTuple):
    """What a model makes of images, at the centre of their posteriors.

    Attributes:
        code: [B, latent] posterior means.
        weights: [B, K] proportions of LIMA's components, or probabilities of clusters.
        reconstruction: [B, C, N].
    """

    code: jax.Array
    weights: jax.Array
    reconstruction: jax.Array


@dataclasses.dataclass(frozen=True)
class VAE:
    """A standard normal code, a decoder from it to every pixel's distribution, and an encoder.

    Attributes:
        sizes: The networks.
        likelihood: The distribution of a pixel.
        criterion: The training objective.
        importance_samples: Draws from the posterior for each training image.
        warmup_steps: The prior's weight in the objective rises to 1 over this many steps.
    """

    sizes: networks.Architecture
    likelihood: Likelihood
    criterion: Criterion = dataclasses.field(default_factory=Criterion)
    importance_samples: int = 1
    warmup_steps: float = 0.0

    @property
    def encoder(self) -> nn.Module:
        """The network from an image to a Gaussian."""
        return networks.Encoder(self.sizes, (("code", self.sizes.latent_size),))

    @property
    def decoder(self) -> nn.Module:
        """The network from a code to the likelihood's parameters."""
        kind = networks.ConvolutionalDecoder if self.sizes.channels else networks.DenseDecoder
        return kind(self.sizes, self.likelihood.parameters)

    @property
    def values_per_draw(self) -> int:
        """About how many numbers are held at once to score one draw."""
        outputs = self.likelihood.parameters * math.prod(self.sizes.image_shape)
        return max(outputs, self.sizes.planes[1] * sum(self.sizes.channels), self.sizes.hidden_size)

    @property
    def values_per_training_draw(self) -> int:
        """The same for a draw's gradient."""
        return self.values_per_draw

    def init(self, key: jax.Array, mean: jax.Array, std: jax.Array) -> Variables:
        """Random variables, for images whose pixels have this [C, N] mean and deviation."""
        keys, code = jax.random.split(key), jnp.zeros((1, self.sizes.latent_size))
        state = {"mean": mean, "std": std}
        if self.sizes.whiten:  # Training puts the principal axes here.
            state["axes"] = jnp.eye(mean.size, min(mean.size, self.sizes.hidden_size))
        params = {
            "encoder": self.encoder.init(keys[0], self._view(state, mean[None]))["params"],
            "decoder": self.decoder.init(keys[1], code)["params"],
        }
        return Variables(params, state)

    def encode(self, variables: Variables, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The encoder's means and log deviations for [B, C, N] images."""
        params = {"params": variables.params["encoder"]}
        return self.encoder.bind(params)(self._view(variables.state, x))

    def _view(self, state: dict[str, Any], x: jax.Array) -> jax.Array:
        if self.sizes.whiten:
            return (x - state["mean"]).reshape(len(x), -1) @ state["axes"]
        return standardise(state, x)

    def draw(self, variables: Variables, x: jax.Array, key: jax.Array, samples: int) -> Draws:
        """Samples each image's posterior."""
        return draw_gaussian(key, *self.encode(variables, x), samples)

    def outputs(self, variables: Variables, z: jax.Array) -> jax.Array:
        """Runs the decoder, from [..., latent_size] to [..., landmarks, parameters, C, N]."""
        raw = self.decoder.bind({"params": variables.params["decoder"]})(z.reshape(-1, z.shape[-1]))
        raw = raw.reshape(*z.shape[:-1], *raw.shape[1:])
        return self.likelihood.calibrate(raw, variables.state["mean"], variables.state["std"])

    def decode(self, variables: Variables, z: jax.Array, key: jax.Array | None = None) -> Any:
        """What `log_likelihood` needs to know of each code. Only training gives a key."""
        return self.outputs(variables, z).squeeze(-4)

    def log_likelihood(self, decoded: Any, x: jax.Array) -> jax.Array:
        """log p(x | z), for [..., C, N] images that broadcast against the codes."""
        return self.likelihood.log_prob(decoded, x).sum((-2, -1))

    def render(self, decoded: Any, key: jax.Array | None = None) -> jax.Array:
        """[..., C, N] pictures: drawn pixel by pixel given a key, else the distributions' means."""
        if key is None:
            return self.likelihood.mean(decoded)
        return self.likelihood.sample(key, decoded)

    def log_weights(
        self, variables: Variables, x: jax.Array, key: jax.Array, samples: int
    ) -> jax.Array:
        """[B, samples] logs of unbiased estimates of p(x)."""
        draws = self.draw(variables, x, key, samples)
        return self.log_likelihood(self.decode(variables, draws.z), x[:, None]) + draws.log_ratio

    def summarise(self, variables: Variables, x: jax.Array) -> Summary:
        """Encodes and reconstructs images."""
        code, _ = self.encode(variables, x)
        return Summary(code, jnp.ones((len(x), 1)), self.render(self.decode(variables, code)))

    def draw_prior(self, variables: Variables, key: jax.Array, count: int) -> jax.Array:
        """[count, latent] codes."""
        return jax.random.normal(key, (count, self.sizes.latent_size))

    def generate(self, variables: Variables, key: jax.Array, count: int, noisy: bool) -> jax.Array:
        """[count, C, N] new images, with or without each pixel's own noise."""
        code_key, pixel_key = jax.random.split(key)
        decoded = self.decode(variables, self.draw_prior(variables, code_key, count))
        return self.render(decoded, pixel_key if noisy else None)

    def between(self, variables: Variables, ends: jax.Array, shares: jax.Array) -> jax.Array:
        """[T, C, N] pictures whose codes lie these shares of the way between two images' codes."""
        first, last = self.summarise(variables, ends).code
        return self.render(self.decode(variables, first + shares[:, None] * (last - first)))

    def guess(self, variables: Variables, x: jax.Array, is_hidden: jax.Array) -> jax.Array:
        """[B, C, N] pictures like x, whose pixels that [B, 1, N] marks are an earlier guess."""
        return self.summarise(variables, x).reconstruction

    def objective(
        self, params: Any, model_state: Any, batch: Any, key: jax.Array, *, step: Any, train: bool
    ) -> tuple[jax.Array, tuple[Metrics, Any]]:
        """The mean loss of [B, C, N] images."""
        variables, x = Variables(params, model_state), batch.astype(jnp.float32)
        draw_key, loss_key = jax.random.split(key)
        draws = self.draw(variables, x, draw_key, self.importance_samples)
        losses, metrics = self.losses(variables, x, draws, loss_key, self.kl_weight(step))
        return losses.mean(), (metrics, model_state)

    def losses(
        self,
        variables: Variables,
        x: jax.Array,
        draws: Draws,
        key: jax.Array,
        kl_weight: ArrayLike,
        where: jax.Array | None = None,
    ) -> tuple[jax.Array, Metrics]:
        """Each image's loss under the criterion, and batch means for the log."""
        noise_key, partner_key = jax.random.split(key)
        decoded = self.decode(variables, draws.z, noise_key)
        return self.judge(decoded, x, draws, partner_key, kl_weight, where)

    def judge(
        self,
        decoded: Any,
        x: jax.Array,
        draws: Draws,
        key: jax.Array,
        kl_weight: ArrayLike,
        where: jax.Array | None = None,
    ) -> tuple[jax.Array, Metrics]:
        """`losses`, for draws that have been decoded."""

        def reflect(partners: jax.Array) -> jax.Array:
            theirs = jax.tree.map(lambda a: a[partners] if len(a) > 1 else a[None], decoded)
            scores = self.log_likelihood(theirs, x[:, None, None])
            return jnp.broadcast_to(scores, (*partners.shape, scores.shape[-1]))

        own = self.log_likelihood(decoded, x[:, None])
        where = jnp.ones(len(x), bool) if where is None else where
        partners = self.criterion.draw_partners(key, where)
        return self.criterion(partners, draws, own, reflect, where=where, kl_weight=kl_weight)

    def kl_weight(self, step: ArrayLike) -> jax.Array:
        """The prior's weight at a step."""
        return jnp.minimum((step + 1) / max(self.warmup_steps, 1), 1.0)


def standardise(state: dict[str, Any], x: jax.Array) -> jax.Array:
    """Centres each pixel. All share one scale, so that a rarely lit one does not stand out."""
    return (x - state["mean"]) * jax.lax.rsqrt(jnp.square(state["std"]).mean() + 1e-4)
