"""A VAE with maps of codes at several scales, and a posterior that goes from the top down.

See *Ladder Variational Autoencoders* (Sonderby and others) and *Very Deep VAEs Generalize
Autoregressive Models and Can Outperform Them on Images* (Child).
"""

import dataclasses
import functools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from rll_jax.models.autoencoder import Draws, gaussian_kl
from rll_jax.models.images.ladder_network import BottomUp, Choice, Rung, TopDown
from rll_jax.models.images.vae import VAE, Metrics, Summary, Variables, standardise


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ladder(VAE):
    """Its code, for `summarise` and for the contrast objective, is that of the top rung.

    Attributes:
        levels: The number of rungs at each scale, finest first.
    """

    levels: tuple[int, ...] = (2, 2, 1)

    @property
    def encoder(self) -> nn.Module:
        """The network from an image to its features at each scale."""
        return BottomUp(self.sizes, len(self.levels))

    @property
    def decoder(self) -> nn.Module:
        """The network from those, or from nothing, to the codes and the pixels."""
        return TopDown(self.sizes, self.levels, self.likelihood.parameters)

    @property
    def values_per_draw(self) -> int:
        """About how many numbers are held at once to score one draw."""
        outputs = self.likelihood.parameters * math.prod(self.sizes.image_shape)
        return max(outputs, self.sizes.planes[1] * self.sizes.hidden_size)

    @property
    def values_per_training_draw(self) -> int:
        """The gradient needs the maps of every rung."""
        layers = sum((count + 1) / 4**scale for scale, count in enumerate(self.levels))
        return math.ceil(layers * self.values_per_draw)

    def init(self, key: jax.Array, mean: jax.Array, std: jax.Array) -> Variables:
        """Random variables, for images whose pixels have this [C, N] mean and deviation."""
        up_key, down_key = jax.random.split(key)
        features, up = self.encoder.init_with_output(up_key, mean[None])
        down = self.decoder.init(down_key, features, 1, _centre)
        params = {"encoder": up["params"], "decoder": down["params"]}
        # A convolution cannot tell where it is, so every pixel gets the same offset and scale.
        overall = mean.mean(1, keepdims=True)
        spread = jnp.sqrt((std**2 + (mean - overall) ** 2).mean(1, keepdims=True))
        ones = jnp.ones_like(mean)
        return Variables(params, {"mean": overall * ones, "std": spread * ones})

    def descend(
        self, variables: Variables, x: jax.Array | None, choose: Choice, draws: int = 1
    ) -> tuple[jax.Array, list[Rung]]:
        """The likelihood's outputs and the rungs, for so many draws of each image or of none."""
        params, state, features = *variables, None
        if x is not None:
            features = self.encoder.bind({"params": params["encoder"]})(standardise(state, x))
            features, draws = [maps.repeat(draws, 0) for maps in features], draws * len(x)
        raw, rungs = self.decoder.bind({"params": params["decoder"]})(features, draws, choose)
        return self.likelihood.calibrate(raw, state["mean"], state["std"]), rungs

    def log_weights(
        self, variables: Variables, x: jax.Array, key: jax.Array, samples: int
    ) -> jax.Array:
        """[B, samples] logs of unbiased estimates of p(x)."""
        decoded, draws, _ = self._drawn(variables, x, key, samples)
        return self.log_likelihood(decoded, x[:, None]) + draws.log_ratio

    def summarise(self, variables: Variables, x: jax.Array) -> Summary:
        """Encodes images, and reconstructs them from all the rungs."""
        decoded, rungs = self.descend(variables, x, _centre)
        code = rungs[0].code.reshape(len(x), -1)
        return Summary(code, jnp.ones((len(x), 1)), self.render(decoded))

    def generate(self, variables: Variables, key: jax.Array, count: int, noisy: bool) -> jax.Array:
        """[count, C, N] new images, with or without each pixel's own noise."""
        code_key, pixel_key = jax.random.split(key)
        decoded, _ = self.descend(variables, None, functools.partial(_draw, code_key), count)
        return self.render(decoded, pixel_key if noisy else None)

    def between(self, variables: Variables, ends: jax.Array, shares: jax.Array) -> jax.Array:
        """[T, C, N] pictures whose codes lie these shares of the way between two images' codes."""
        _, rungs = self.descend(variables, ends, _centre)

        def mixed(rung: int, *_: jax.Array) -> jax.Array:
            first, last = rungs[rung].code
            return first + shares[:, None, None, None] * (last - first)

        return self.render(self.descend(variables, None, mixed, len(shares))[0])

    def guess(self, variables: Variables, x: jax.Array, is_hidden: jax.Array) -> jax.Array:
        """A posterior would copy the hidden pixels, so lower rungs take their priors there."""
        hidden = is_hidden.reshape(-1, *self.sizes.image_shape[:2], 1).astype(jnp.float32)

        kept = self.levels[-1] if len(self.levels) > 1 else 0

        def choose(rung: int, mean: jax.Array, log_std: jax.Array) -> jax.Array:
            share = jax.image.resize(hidden, (*mean.shape[:3], 1), "linear")
            return jnp.where(share > 0.5, 0, mean) if rung >= kept else mean

        return self.render(self.descend(variables, x, choose)[0])

    def objective(
        self, params: Any, model_state: Any, batch: Any, key: jax.Array, *, step: Any, train: bool
    ) -> tuple[jax.Array, tuple[Metrics, Any]]:
        """The mean loss of [B, C, N] images. The metrics have each rung's KL, from the top."""
        variables, x = Variables(params, model_state), batch.astype(jnp.float32)
        draw_key, loss_key = jax.random.split(key)
        decoded, draws, kls = self._drawn(variables, x, draw_key, self.importance_samples)
        losses, metrics = self.judge(decoded, x, draws, loss_key, self.kl_weight(step))
        metrics |= {f"kl_{rung}": kl for rung, kl in enumerate(kls)}
        return losses.mean(), (metrics, model_state)

    def _drawn(
        self, variables: Variables, x: jax.Array, key: jax.Array, samples: int
    ) -> tuple[jax.Array, Draws, jax.Array]:
        decoded, rungs = self.descend(variables, x, functools.partial(_draw, key), samples)
        rungs = jax.tree.map(lambda a: a.reshape(len(x), samples, -1), rungs)
        log_ratio = sum(
            (0.5 * (((code - mean) * jnp.exp(-log_std)) ** 2 - code**2) + log_std).sum(-1)
            for code, mean, log_std in rungs
        )
        kls = jnp.stack([gaussian_kl(*rung[1:]).sum(-1).mean(1) for rung in rungs], 1)
        top = rungs[0].mean[:, 0], rungs[0].log_std[:, 0]
        draws = Draws(rungs[0].code, jnp.asarray(log_ratio), kls.sum(1), top, kls)
        return decoded.reshape(len(x), samples, *decoded.shape[1:]), draws, kls.mean(0)


def _centre(rung: int, mean: jax.Array, log_std: jax.Array) -> jax.Array:
    return mean


def _draw(key: jax.Array, rung: int, mean: jax.Array, log_std: jax.Array) -> jax.Array:
    return mean + jnp.exp(log_std) * jax.random.normal(jax.random.fold_in(key, rung), mean.shape)
