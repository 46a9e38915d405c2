"""The Embedded Topic Model: *Topic Modeling in Embedding Spaces* (Dieng, Ruiz and Blei)."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rll_jax.models import autoencoder
from rll_jax.models.topics import bags as bags_lib
from rll_jax.models.topics import topic_penalties
from rll_jax.models.topics.bags import Bags, Inference

# Added to a topic's count in a document, so that one which EM empties has a finite logarithm.
_PSEUDO_COUNT = 0.1


class Encoder(nn.Module):
    """Maps documents to Gaussian posteriors over the logits of their proportions.

    The published encoder reads normalised counts. It has to learn every word, overfits a small
    corpus and cannot see a document's length. With `inference_steps`, EM first shares the tokens
    out among the current topics, and the network corrects the posterior that this suggests.

    Attributes:
        num_words: The vocabulary's size.
        hidden_sizes: The widths of the ReLU layers.
        inference_steps: EM steps before the network; 0 is the published encoder.
        prior_std: The prior's standard deviation, which bounds the suggested one.
        dtype: The type that the dense layers compute in.
    """

    num_words: int
    hidden_sizes: tuple[int, ...]
    inference_steps: int
    prior_std: float
    dtype: str = "float32"

    @nn.compact
    def __call__(self, bags: Bags, topics: bags_lib.Entries) -> tuple[jax.Array, jax.Array]:
        """Returns [B, K] means and log deviations, given [R, L, K] looked-up topics."""
        lengths, num_topics = bags_lib.lengths(bags)[:, None], topics.shape[-1]
        if not self.inference_steps:
            shape = self.num_words, self.hidden_sizes[0]
            kernel = self.param("input_kernel", nn.initializers.lecun_normal(), shape)
            bias = self.param("input_bias", nn.initializers.zeros, shape[1:])
            sums = bags_lib.project(kernel, bags)
            return self._posterior(sums / jnp.maximum(lengths, 1) + bias, num_topics)

        topics, leads = jax.lax.stop_gradient(topics), bags_lib.leads(bags)
        counts = jax.lax.fori_loop(
            0,
            self.inference_steps,
            lambda _, counts: _PSEUDO_COUNT + leads + bags_lib.assign(topics, counts, bags),
            jnp.ones((len(lengths), num_topics)) + leads,
        )
        log_counts = jnp.log(counts)
        logits = log_counts - log_counts.mean(1, keepdims=True)
        size = jnp.log((1 + lengths) / 20)
        hidden = nn.Dense(self.hidden_sizes[0], dtype=self.dtype)(
            jnp.concatenate([logits, size], 1)
        )
        mean, log_std = self._posterior(hidden, num_topics)
        # How a count turns into a posterior is much the same for every topic, so it is shared.
        features = jnp.stack([logits, log_counts, jnp.broadcast_to(size, logits.shape)], -1)
        shared = nn.Dense(2, kernel_init=nn.initializers.zeros)(nn.relu(nn.Dense(8)(features)))
        shift, log_scale = jnp.unstack(shared, axis=-1)  # An index has a far slower gradient.
        suggested_log_std = -0.5 * jnp.log(counts + self.prior_std**-2)
        return logits + mean + shift, suggested_log_std + log_std + log_scale

    def _posterior(self, hidden: jax.Array, num_topics: int) -> tuple[jax.Array, jax.Array]:
        for size in self.hidden_sizes[1:]:
            hidden = nn.Dense(size, dtype=self.dtype)(nn.relu(hidden))
        head = nn.Dense(2 * num_topics, dtype=self.dtype, kernel_init=nn.initializers.zeros)
        mean, log_std = jnp.split(head(nn.relu(hidden)).astype(jnp.float32), 2, axis=1)
        return mean, log_std


def with_more_topics(encoder: Any, old: int, count: int) -> dict[str, Any]:
    """The parameters of an `Encoder` with `inference_steps`, with zeros for further topics."""
    # The last two layers are those that all topics share.
    first, head = "Dense_0", f"Dense_{len(encoder) - 3}"
    after_each_half = [old] * count + [2 * old] * count
    return {
        **encoder,
        first: {
            **encoder[first],
            "kernel": np.insert(encoder[first]["kernel"], [old] * count, 0, 0),
        },
        head: {name: np.insert(x, after_each_half, 0, -1) for name, x in encoder[head].items()},
    }


class ETM(nn.Module):
    """Topics are softmaxes of embeddings' dot products, and proportions are logistic-normal.

    Its embeddings start as zeros, for the caller to replace.

    Attributes:
        num_words: The vocabulary's size.
        num_topics: The number of topics.
        embedding_size: The length of a word's or topic's vector.
        encoder: The inference network, which also holds the prior's deviation.
        word_bias: Whether each word has a logit of its own in all topics, so that its vector need
            not encode how common it is.
    """

    num_words: int
    num_topics: int
    embedding_size: int
    encoder: Encoder
    word_bias: bool = True

    def setup(self) -> None:
        """Declares the embeddings."""
        zeros, size = nn.initializers.zeros, self.embedding_size
        self.word_embeddings = self.param("word_embeddings", zeros, (self.num_words, size))
        self.topic_embeddings = self.param("topic_embeddings", zeros, (self.num_topics, size))
        self.bias = self.param("word_bias", zeros, (self.num_words, 1)) if self.word_bias else 0.0

    def __call__(self, bags: Bags, key: jax.Array, samples: int) -> Inference:
        """Encodes a batch, and draws `samples` proportions for each document."""
        return self.infer(self.topics(), bags, key, samples)

    def log_topics(self) -> jax.Array:
        """Returns [V, K] log-probabilities of words in topics."""
        return jax.nn.log_softmax(self.word_embeddings @ self.topic_embeddings.T + self.bias, 0)

    def topics(self) -> jax.Array:
        """Returns [V, K] probabilities of words in topics."""
        return jnp.exp(self.log_topics())

    def infer(self, topics: jax.Array, bags: Bags, key: jax.Array, samples: int) -> Inference:
        """The same as a call, for a caller that already has the [V, K] topics."""
        entries = bags_lib.look_up(topics, bags)
        mean, log_std = self.encoder(bags, entries)
        draws = autoencoder.draw_gaussian(
            key, mean, log_std, samples, prior_std=self.encoder.prior_std
        )
        log_likelihood = functools.partial(bags_lib.mixture_log_likelihood, entries, bags)
        return Inference(jax.nn.softmax(mean), mean, draws, jax.nn.softmax(draws.z), log_likelihood)


class Constants(NamedTuple):
    """ETM's `model_state`, which training reads and never changes.

    Attributes:
        corpus: What the penalties know of the training documents.
        fixed_words: [V] booleans that mark the word embeddings to leave alone, or None.
    """

    corpus: topic_penalties.CorpusSummary
    fixed_words: Any = None


def freeze_words(params: Any, fixed_words: Any) -> Any:
    """Stops the gradient of the word embeddings that `Constants.fixed_words` marks."""
    if fixed_words is None:
        return params
    words = params["word_embeddings"]
    words = jnp.where(fixed_words[:, None], jax.lax.stop_gradient(words), words)
    return {**params, "word_embeddings": words}


@dataclasses.dataclass(frozen=True)
class Objective:
    """ETM's loss per document: any autoencoder objective, plus the penalties on the topics."""

    module: ETM
    autoencoding: bags_lib.Autoencoding
    penalties: topic_penalties.Penalties

    def __call__(
        self,
        params: Any,
        model_state: Constants,
        batch: Bags,
        key: jax.Array,
        *,
        step: Any,
        train: bool,
    ) -> tuple[jax.Array, tuple[dict[str, jax.Array], Constants]]:
        """Returns the loss, the metrics and the unchanged state."""
        model = self.module.bind({"params": freeze_words(params, model_state.fixed_words)})
        log_topics = model.log_topics()
        infer = functools.partial(model.infer, jnp.exp(log_topics))
        loss, metrics = self.autoencoding(infer, batch, key, step)
        loss += self.penalties(log_topics, model_state.corpus, step)
        return loss, (metrics, model_state)
