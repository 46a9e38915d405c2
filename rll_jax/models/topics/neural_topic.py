"""The neural topic model of *Learning with Reflective Likelihoods* (Section 5.2)."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from rll_jax.models import autoencoder
from rll_jax.models.topics import bags as bags_lib
from rll_jax.models.topics.bags import Bags, Inference


class NeuralTopicModel(nn.Module):
    """An autoencoder of word counts with a softmax bottleneck and tanh layers.

    Attributes:
        num_words: The vocabulary's size.
        num_topics: The bottleneck's width.
        hidden_sizes: The layers of the encoder and, in reverse, of the decoder.
        dtype: The type that the layers compute in. Parameters and logits stay float32.
    """

    num_words: int
    num_topics: int = 15
    hidden_sizes: tuple[int, ...] = (100, 100)
    dtype: str = "float32"

    def setup(self) -> None:
        """Declares the layers."""
        shape = self.num_words, self.hidden_sizes[0]
        self.input_kernel = self.param("input_kernel", nn.initializers.lecun_normal(), shape)
        self.input_bias = self.param("input_bias", nn.initializers.zeros, shape[1:])
        dense = functools.partial(nn.Dense, dtype=self.dtype)
        self.encoder = [dense(size) for size in self.hidden_sizes[1:]]
        self.head = dense(2 * self.num_topics)
        self.decoder = [dense(size) for size in reversed(self.hidden_sizes)]
        by_word = nn.initializers.lecun_normal(in_axis=-1, out_axis=-2)
        self.output_kernel = self.param("output_kernel", by_word, shape)
        self.output_bias = self.param("output_bias", nn.initializers.zeros, shape[:1])

    def __call__(self, bags: Bags, key: jax.Array, samples: int) -> Inference:
        """Encodes a batch, and decodes `samples` draws for each document."""
        inputs = bags_lib.weighted_sums(
            bags_lib.look_up(self.input_kernel, bags), bags.counts, bags
        )
        hidden = jnp.tanh(inputs + self.input_bias)
        for layer in self.encoder:
            hidden = jnp.tanh(layer(hidden))
        mean, log_std = jnp.split(self.head(hidden).astype(jnp.float32), 2, axis=-1)
        draws = autoencoder.draw_gaussian(key, mean, log_std, samples)
        features, logits = self._decode(jax.nn.softmax(draws.z))
        decoded = jnp.concatenate([features, jax.nn.logsumexp(logits, -1, keepdims=True)], -1)
        # Rounded as the normaliser's was, or the words' probabilities would not sum to 1.
        kernel = bags_lib.look_up(self.output_kernel.astype(self.dtype).astype(jnp.float32), bags)
        bias = jnp.take(self.output_bias, bags.words, axis=0, mode="clip")

        # Logits are linear in the features, so a document's summed output weights score it under
        # any draw with one dot product. This replaces `dense_counts @ log_softmax(logits).T`.
        def log_likelihood(decoded: jax.Array, counts: jax.Array) -> jax.Array:
            minus_length = -bags_lib.document_sums(counts.sum(1), bags)
            weights = jnp.column_stack([bags_lib.weighted_sums(kernel, counts, bags), minus_length])
            offset = bags_lib.document_sums((bias * counts).sum(1), bags)
            return jnp.einsum("bnc,bc->bn", decoded, weights) + offset[:, None]

        return Inference(jax.nn.softmax(mean), mean, draws, decoded, log_likelihood)

    def decode(self, proportions: jax.Array) -> jax.Array:
        """Maps [..., K] proportions to [..., V] word probabilities."""
        return jax.nn.softmax(self._decode(proportions)[1])

    def topics(self) -> jax.Array:
        """Returns [V, K]: the decoder is no mixture, so a topic is what a one-hot decodes to."""
        return self.decode(jnp.eye(self.num_topics)).T

    def _decode(self, hidden: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the last layer's input, and the logits."""
        for layer in self.decoder:
            hidden = jnp.tanh(layer(hidden))
        kernel = self.output_kernel.T.astype(self.dtype)
        logits = jnp.matmul(hidden, kernel, preferred_element_type=jnp.float32)
        return hidden, logits + self.output_bias


@dataclasses.dataclass(frozen=True)
class Objective:
    """The model's loss per document."""

    module: NeuralTopicModel
    autoencoding: bags_lib.Autoencoding

    def __call__(
        self, params: Any, model_state: None, batch: Bags, key: jax.Array, *, step: Any, train: bool
    ) -> tuple[jax.Array, tuple[dict[str, jax.Array], None]]:
        """Returns the loss, the metrics and no state."""
        infer: Any = functools.partial(self.module.apply, {"params": params})
        loss, metrics = self.autoencoding(infer, batch, key, step)
        return loss, (metrics, None)
