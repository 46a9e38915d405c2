"""K VAEs that compete for the data, from *Competitive Training of Mixtures of Independent Deep
Generative Models* (Locatello, Vincent, Tolstikhin, Ratsch, Gelly and Scholkopf).

Each VAE has a discriminator, which learns to tell its samples from the data. Its odds estimate the
VAE's density over the data's, and an image goes to the VAE whose normalised odds are highest.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from rll_jax.models.autoencoder import gaussian_kl
from rll_jax.models.images import networks
from rll_jax.models.images.vae import VAE, Metrics, Summary, Variables, standardise

_DISCRIMINATOR_WIDTH = 32
_SHARE_RATE = 0.01


class Discriminator(nn.Module):
    """The log odds that an image is a VAE's sample, and not data."""

    sizes: networks.Architecture

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Maps standardised [B, C, N] images to [B]."""
        hidden = nn.silu(self.sizes.dense(_DISCRIMINATOR_WIDTH)(x.reshape(len(x), -1)))
        return self.sizes.dense(1)(hidden)[:, 0].astype(jnp.float32)


@dataclasses.dataclass(frozen=True)
class KVAE:
    """A mixture of VAEs, weighted by the state's "shares": how much of the data each has won.

    Attributes:
        member: What each VAE is.
        num_components: How many there are. Every parameter has them as its first axis.
    """

    member: VAE
    num_components: int = 3

    @property
    def values_per_draw(self) -> int:
        """About how many numbers are held at once to score one draw."""
        return self.num_components * self.member.values_per_draw

    @property
    def values_per_training_draw(self) -> int:
        """The same for a draw's gradient."""
        return self.values_per_draw

    def init(self, key: jax.Array, mean: jax.Array, std: jax.Array) -> Variables:
        """Random VAEs and discriminators, with equal shares."""

        def one(key: jax.Array) -> tuple[Any, dict[str, Any]]:
            member_key, judge_key = jax.random.split(key)
            judge = Discriminator(self.member.sizes).init(judge_key, mean[None])["params"]
            params, state = self.member.init(member_key, mean, std)
            return params | {"discriminator": judge}, state

        keys = jax.random.split(key, self.num_components)
        params, state = jax.vmap(one, out_axes=(0, None))(keys)
        shares = jnp.full(self.num_components, 1 / self.num_components)
        return Variables(params, state | {"shares": shares})

    def log_weights(
        self, variables: Variables, x: jax.Array, key: jax.Array, samples: int
    ) -> jax.Array:
        """[B, samples] logs of unbiased estimates of p(x). Every VAE makes that many draws."""
        each = self._map(
            lambda one, key: self.member.log_weights(one, x, key, samples), variables, key
        )
        return jax.nn.logsumexp(each + jnp.log(variables.state["shares"])[:, None, None], 0)

    def summarise(self, variables: Variables, x: jax.Array) -> Summary:
        """Each VAE's probability given an image, and the likeliest one's code and picture."""

        def explain(one: Variables, key: jax.Array) -> tuple[jax.Array, ...]:
            code, log_std = self.member.encode(one, x)
            decoded = self.member.decode(one, code)
            # The ELBO with its expectation taken at the mean, so that no draw is needed.
            fit = self.member.log_likelihood(decoded, x) - gaussian_kl(code, log_std).sum(-1)
            return code, fit, self.member.render(decoded)

        codes, fits, pictures = self._map(explain, variables, jax.random.key(0))
        weights = jax.nn.softmax(fits.T + jnp.log(variables.state["shares"]))
        best = weights.argmax(1), jnp.arange(len(x))
        return Summary(codes[best], weights, pictures[best])

    def generate(self, variables: Variables, key: jax.Array, count: int, noisy: bool) -> jax.Array:
        """[count, C, N] new images, with or without each pixel's own noise."""
        pick_key, key = jax.random.split(key)
        each = self._map(
            lambda one, key: self.member.generate(one, key, count, noisy), variables, key
        )
        picks = jax.random.categorical(pick_key, jnp.log(variables.state["shares"]), shape=(count,))
        return each[picks, jnp.arange(count)]

    def between(self, variables: Variables, ends: jax.Array, shares: jax.Array) -> jax.Array:
        """The VAEs share no codes, so this fades from the first image's VAE to the last's."""
        each = self._map(
            lambda one, _: self.member.between(one, ends, shares), variables, jax.random.key(0)
        )
        first, last = each[self.summarise(variables, ends).weights.argmax(1)]
        return first + shares[:, None, None] * (last - first)

    def guess(self, variables: Variables, x: jax.Array, is_hidden: jax.Array) -> jax.Array:
        """As a VAE does."""
        return self.summarise(variables, x).reconstruction

    def objective(
        self, params: Any, model_state: Any, batch: Any, key: jax.Array, *, step: Any, train: bool
    ) -> tuple[jax.Array, tuple[Metrics, Any]]:
        """Each image's loss under the VAE that wins it, plus the discriminators' cross-entropy.

        No parameter has a gradient from both, so one optimiser trains each on its own loss.
        """
        variables, x = Variables(params, model_state), batch.astype(jnp.float32)
        judge_key, member_key = jax.random.split(key)

        def judge(one: Variables, key: jax.Array) -> tuple[jax.Array, jax.Array]:
            made = self.member.generate(one, key, math.ceil(len(x) / self.num_components), True)
            odds = Discriminator(self.member.sizes).bind({"params": one.params["discriminator"]})
            real = odds(standardise(model_state, x))
            fake = odds(standardise(model_state, jax.lax.stop_gradient(made)))
            return real, jax.nn.softplus(real).mean() + jax.nn.softplus(-fake).mean()

        def learn(one: Variables, key: jax.Array, won: jax.Array) -> tuple[jax.Array, Metrics]:
            draw_key, loss_key = jax.random.split(key)
            draws = self.member.draw(one, x, draw_key, self.member.importance_samples)
            return self.member.losses(one, x, draws, loss_key, self.member.kl_weight(step), won)

        log_odds, errors = self._map(judge, variables, judge_key)
        # Normalising over the data lets a VAE that is behind keep the images that it does best on.
        winners = jax.nn.log_softmax(log_odds, 1).argmax(0)
        won = winners == jnp.arange(self.num_components)[:, None]
        losses, metrics = self._map(learn, variables, member_key, won)
        shares = won.mean(1)
        metrics = {name: shares @ value for name, value in metrics.items()}
        running = model_state["shares"] + _SHARE_RATE * (shares - model_state["shares"])
        return losses.sum(0).mean() + errors.sum(), (
            metrics | {"discriminator_loss": errors.mean()},
            model_state | {"shares": running},
        )

    def _map(
        self, job: Callable[..., Any], variables: Variables, key: jax.Array, *rest: Any
    ) -> Any:
        """Runs a job on each VAE with a key of its own, and stacks the results."""
        keys = jax.random.split(key, self.num_components)
        return jax.vmap(lambda params, *args: job(Variables(params, variables.state), *args))(
            variables.params, keys, *rest
        )
