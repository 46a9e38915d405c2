"""*The Dynamic Embedded Topic Model* (Dieng, Ruiz and Blei).

Topic embeddings and the proportions' prior mean follow random walks over T periods. A batch comes
from one period, so a step computes that period's topics and no others.
"""

import dataclasses
import functools
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp

from rll_jax.models import autoencoder
from rll_jax.models.topics import bags as bags_lib
from rll_jax.models.topics import etm, topic_penalties, walks
from rll_jax.models.topics.bags import Bags, Inference

# The waves' parameters are stored this much smaller, so that one learning rate suits all.
WAVE_PACE = 10.0


class DatedBags(Bags, Protocol):
    """A batch of documents from one period."""

    @property
    def period(self) -> Any:
        """Its number, a scalar."""


class PeriodModel(nn.Module):
    """ETM within one period, given that period's topic embeddings and prior mean.

    Attributes:
        num_words: The vocabulary's size.
        embedding_size: The length of a word's or topic's vector.
        encoder: ETM's inference network.
        word_bias: Whether each word has a logit of its own in all topics and periods.
    """

    num_words: int
    embedding_size: int
    encoder: etm.Encoder
    word_bias: bool = True

    def setup(self) -> None:
        """Declares the words' parameters, as zeros for the caller to replace."""
        zeros, words = nn.initializers.zeros, self.num_words
        self.word_embeddings = self.param("word_embeddings", zeros, (words, self.embedding_size))
        self.bias = self.param("word_bias", zeros, (words, 1)) if self.word_bias else 0.0

    def log_topics(self, topic_embeddings: jax.Array) -> jax.Array:
        """Maps [K, E] embeddings to [V, K] log-probabilities of words in topics."""
        return jax.nn.log_softmax(self.word_embeddings @ topic_embeddings.T + self.bias, 0)

    def __call__(
        self, topics: jax.Array, prior_mean: jax.Array, bags: Bags, key: jax.Array, samples: int
    ) -> Inference:
        """Encodes a batch under [V, K] topics and a [K] prior mean, and draws proportions."""
        entries, prior_std = bags_lib.look_up(topics, bags), self.encoder.prior_std
        mean, log_std = self.encoder(bags, entries)
        # Moving a Gaussian prior moves the posterior by the ratio of their variances.
        mean += prior_mean * jnp.exp(2 * log_std) / prior_std**2
        draws = autoencoder.draw_gaussian(
            key, mean, log_std, samples, prior_mean=prior_mean, prior_std=prior_std
        )
        log_likelihood = functools.partial(bags_lib.mixture_log_likelihood, entries, bags)
        return Inference(jax.nn.softmax(mean), mean, draws, jax.nn.softmax(draws.z), log_likelihood)


class State(NamedTuple):
    """The dynamic ETM's `model_state`.

    Attributes:
        constants: What ETM knows of the corpus.
        summaries: [T, F] each period's mean training counts, as the LSTM reads them.
        step_std: The deviation of one step of a topic embedding's walk.
        period_tokens: [T] training tokens.
        topic_shares: [T, K] how each period's latest batch divided its tokens.
    """

    constants: etm.Constants
    summaries: Any
    step_std: Any
    period_tokens: Any
    topic_shares: Any


@dataclasses.dataclass(frozen=True)
class Objective:
    """The loss per document. Its mean over an epoch's batches is the whole corpus's.

    The parameters are "period" (the `PeriodModel`'s), "walk" (the `AmortisedWalk`'s), "centre"
    ([K, E] each topic's mean embedding over time), and "wave_means" and "wave_log_stds" ([J, K, E],
    the posterior of its drift).

    Attributes:
        module: The model within a period.
        walk: The posterior of the proportions' prior mean.
        autoencoding: The documents' objective.
        penalties: Terms on the period's topics.
        num_batches: Batches in an epoch.
    """

    module: PeriodModel
    walk: walks.AmortisedWalk
    autoencoding: bags_lib.Autoencoding
    penalties: topic_penalties.Penalties
    num_batches: int

    def __call__(
        self,
        params: Any,
        model_state: State,
        batch: DatedBags,
        key: jax.Array,
        *,
        step: Any,
        train: bool,
    ) -> tuple[jax.Array, tuple[dict[str, jax.Array], State]]:
        """Returns the loss, the metrics and the state."""
        topic_key, walk_key, document_key = jax.random.split(key, 3)
        corpus, fixed = model_state.constants
        model = self.module.bind({"params": etm.freeze_words(params["period"], fixed)})

        mean, variance = embedding_posterior(params, model_state, batch.period)
        # With one period nothing drifts, and the square root would have no gradient.
        noise = jnp.sqrt(variance + 1e-12) * jax.random.normal(topic_key, mean.shape)
        log_topics = model.log_topics(mean + noise)
        noise = jax.random.normal(walk_key, model_state.topic_shares.shape)
        path, walk_kl = self.walk.bind({"params": params["walk"]})(model_state.summaries, noise)
        drift_kl = autoencoder.gaussian_kl(
            WAVE_PACE * params["wave_means"], WAVE_PACE * params["wave_log_stds"]
        ).sum()

        def infer(bags: Bags, key: jax.Array, samples: int) -> Inference:
            nonlocal model_state
            found = model(jnp.exp(log_topics), path[batch.period], bags, key, samples)
            tokens = bags_lib.lengths(bags) @ jax.lax.stop_gradient(found.proportions)
            shares = model_state.topic_shares.at[batch.period].set(tokens / tokens.sum())
            model_state = model_state._replace(topic_shares=shares)
            return found

        loss, metrics = self.autoencoding(infer, batch, document_key, step)
        # A small period makes a small batch, which must count for less. The walks count once.
        weight = (batch.documents >= 0).sum() * self.num_batches / corpus.num_documents
        walks_kl = (walk_kl + drift_kl) / corpus.num_documents
        metrics = {name: weight * value for name, value in metrics.items()}
        metrics |= {"bound": metrics["bound"] - walks_kl, "walks_kl": walks_kl}
        loss = weight * (loss + self.penalties(log_topics, corpus)) + walks_kl
        return loss, (metrics, model_state)


def embedding_posterior(params: Any, state: State, period: Any) -> tuple[jax.Array, jax.Array]:
    """The mean and variance, both [K, E], of one period's topic embeddings."""
    shapes, rest_variance = (jnp.asarray(x)[period] for x in walks.waves(len(state.summaries)))
    drift = jnp.tensordot(shapes, WAVE_PACE * params["wave_means"], 1)
    variance = jnp.tensordot(shapes**2, jnp.exp(2 * WAVE_PACE * params["wave_log_stds"]), 1)
    return params["centre"] + state.step_std * drift, state.step_std**2 * (variance + rest_variance)
