"""An LSTM autoencoder of sentences, whose decoder is strong enough to do without its code."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import rll_jax
from rll_jax.evaluation import collapse
from rll_jax.models.autoencoder import Criterion, draw_gaussian

PADDING, END = 0, 1
LATENT = 16
TEST_SAMPLES = 500
_INFORMATION_DRAWS = 10


class SentenceAutoencoder(nn.Module):
    """The decoder sees the code at every step, beside the previous word."""

    words: int
    width: int = 64

    def setup(self) -> None:
        """Defines the layers."""
        self.embed = nn.Embed(self.words, self.width // 2)
        self.reader = nn.RNN(nn.OptimizedLSTMCell(self.width))
        self.posterior = nn.Dense(2 * LATENT)
        self.writer = nn.RNN(nn.OptimizedLSTMCell(self.width))
        self.output = nn.Dense(self.words)

    def __call__(self, tokens: jax.Array) -> jax.Array:
        """Touches every parameter, for `init`."""
        return self.log_likelihood(self.encode(tokens)[0][:, None], tokens)

    def encode(self, tokens: jax.Array) -> list[jax.Array]:
        """The posterior's mean and log deviation for [B, T] tokens."""
        states: Any = self.reader(self.embed(tokens))
        return jnp.split(self.posterior(states.mean(1, where=tokens[..., None] != PADDING)), 2, -1)

    def log_likelihood(self, z: jax.Array, tokens: jax.Array) -> jax.Array:
        """[B, S] log p(y_n | z_ns), for [B, S, K] codes."""
        batch, samples, _ = z.shape
        tokens = tokens.repeat(samples, axis=0)
        previous = self.embed(jnp.pad(tokens[:, :-1], ((0, 0), (1, 0))))
        codes = z.reshape(-1, 1, LATENT).repeat(tokens.shape[1], axis=1)
        states: Any = self.writer(jnp.concatenate([previous, codes], -1))
        logits = self.output(states.reshape(-1, self.width))
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, tokens.ravel())
        return -losses.reshape(tokens.shape).sum(1, where=tokens != PADDING).reshape(batch, samples)


@dataclasses.dataclass(frozen=True)
class SentenceObjective:
    """Any autoencoder objective, with the KL's weight rising over `warm_up_steps`."""

    module: SentenceAutoencoder
    criterion: Criterion
    samples: int = 1
    warm_up_steps: int = 0

    def __call__(
        self, params: Any, model_state: Any, batch: Any, key: jax.Array, *, step: Any, train: bool
    ) -> tuple[jax.Array, tuple[dict[str, jax.Array], Any]]:
        """Returns the mean loss of [B, T] tokens."""
        del train
        network = self.module.bind(params)
        draw_key, partner_key = jax.random.split(key)
        mean, log_std = network.encode(batch)
        draws = draw_gaussian(draw_key, mean, log_std, self.samples)

        def reflect(partners: jax.Array) -> jax.Array:
            # An autoregressive decoder must run again for each pair.
            codes = draws.z[partners].reshape(len(batch), -1, LATENT)
            return network.log_likelihood(codes, batch).reshape(*partners.shape, self.samples)

        where = jnp.ones(len(batch), bool)
        losses, metrics = self.criterion(
            self.criterion.draw_partners(partner_key, where),
            draws,
            network.log_likelihood(draws.z, batch),
            reflect,
            where=where,
            kl_weight=jnp.minimum((step + 1) / (self.warm_up_steps + 1), 1),
        )
        return losses.mean(), (metrics, model_state)


def assess(
    module: SentenceAutoencoder, params: Any, tokens: np.ndarray, key: jax.Array
) -> dict[str, float]:
    """Perplexity by importance sampling, and what the codes carry.

    The mutual information is a lower bound, which cannot pass the log of the number of sentences.
    """
    bounds, kl, information, means = map(np.asarray, _assess(module, params, tokens, key))
    return {
        "perplexity": float(np.exp(-bounds.sum() / (tokens != PADDING).sum())),
        "information": float(information.mean()),
        "kl": float(kl.mean()),
        "active_units": collapse.active_units(means),
    }


@functools.partial(jax.jit, static_argnums=0)
def _assess(module: SentenceAutoencoder, params: Any, tokens: jax.Array, key: jax.Array) -> Any:
    mean, log_std = module.bind(params).encode(tokens)
    draws = draw_gaussian(key, mean, log_std, TEST_SAMPLES)

    def score(example: tuple[jax.Array, jax.Array]) -> jax.Array:
        return module.bind(params).log_likelihood(*(x[None] for x in example))[0]

    bounds = rll_jax.iwae_bound(jax.lax.map(score, (draws.z, tokens)) + draws.log_ratio)
    contrast = jax.vmap(rll_jax.code_contrast, (1, None, None))
    return bounds, draws.kl, contrast(draws.z[:, :_INFORMATION_DRAWS], mean, log_std), mean
