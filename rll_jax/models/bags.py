"""Arithmetic on packed bags of words, which touches only the words that occur.

Axes: B documents lie in R rows of L entries; there are V words, K topics and S samples.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from rll_jax.models import autoencoder

# Keeps the logarithm and its gradient finite for a word that no topic explains.
_TINY = 1e-18


class Bags(Protocol):
    """A batch of documents, such as `rll_jax.data.packing.Batch`."""

    @property
    def words(self) -> Any:
        """[R, L] word numbers."""

    @property
    def counts(self) -> Any:
        """[R, L] how often each occurs, and 0 for padding."""

    @property
    def owners(self) -> Any:
        """[R] each row's document, in rising order."""

    @property
    def documents(self) -> Any:
        """[B] numbers in the corpus, negative for padding."""


class Inference(NamedTuple):
    """What a topic model makes of a batch. Objectives and held-out scores both start from it.

    Attributes:
        proportions: [B, K] each document's topic proportions, which involve no sampling.
        mean: [B, K] the posterior's mean in the latent space.
        draws: S samples from the posterior.
        decoded: [B, S, C] the decoder's summary of each sample.
        log_likelihood: Maps [B, N, C] summaries, of any documents' samples, and [R, L] counts of
            the batch's words to [B, N] log-probabilities of those counts.
    """

    proportions: jax.Array
    mean: jax.Array
    draws: autoencoder.Draws
    decoded: jax.Array
    log_likelihood: Callable[[jax.Array, jax.Array], jax.Array]


def document_sums(rows: jax.Array, bags: Bags) -> jax.Array:
    """Adds [R, ...] values up to [B, ...]."""
    return jax.ops.segment_sum(rows, bags.owners, len(bags.documents), indices_are_sorted=True)


def lengths(bags: Bags) -> jax.Array:
    """Returns [B] numbers of tokens."""
    return document_sums(bags.counts.sum(1), bags)


def look_up(table: jax.Array, bags: Bags) -> jax.Array:
    """Returns the [R, L, C] rows of a [V, C] table at the batch's words."""
    return jnp.take(table, bags.words, axis=0, mode="clip")


def weighted_sums(entries: jax.Array, weights: jax.Array, bags: Bags) -> jax.Array:
    """Adds [R, L, C] entries up to [B, C]. After `look_up`, it replaces `dense_counts @ table`."""
    return document_sums(jnp.einsum("rlc,rl->rc", entries, weights), bags)


def word_probabilities(topics: jax.Array, proportions: jax.Array, bags: Bags) -> jax.Array:
    """Mixes [R, L, K] looked-up topics by [B, ..., K] proportions, giving [R, ..., L]."""
    return jnp.einsum("r...k,rlk->r...l", proportions[bags.owners], topics) + _TINY


def mixture_log_likelihood(
    topics: jax.Array, bags: Bags, proportions: jax.Array, counts: jax.Array
) -> jax.Array:
    """Returns [B, N] log-probabilities of [R, L] counts under [B, N, K] proportions.

    It replaces `(dense_counts * log(proportions @ topic_word)).sum(-1)`.
    """
    log_probabilities = jnp.log(word_probabilities(topics, proportions, bags))
    return document_sums(jnp.einsum("rnl,rl->rn", log_probabilities, counts), bags)


def assign(topics: jax.Array, weights: jax.Array, bags: Bags) -> jax.Array:
    """Shares tokens out in proportion to [B, K] weights times [R, L, K] topics; returns [B, K]."""
    ratios = bags.counts / word_probabilities(topics, weights, bags)
    return weights * weighted_sums(topics, ratios, bags)


@dataclasses.dataclass(frozen=True)
class Autoencoding:
    """The loss of any autoencoder of bags of words, under any of the objectives.

    Attributes:
        criterion: VAE, IWAE or RAE.
        importance_samples: Draws per document.
        kl_warmup_steps: The steps over which the prior's weight rises from 0 to 1.
    """

    criterion: autoencoder.Criterion
    importance_samples: int = 1
    kl_warmup_steps: float = 0

    def __call__(
        self,
        infer: Callable[[Bags, jax.Array, int], Inference],
        bags: Bags,
        key: jax.Array,
        step: Any,
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        """Returns the mean loss per document, and the criterion's metrics."""
        draw_key, partner_key = jax.random.split(key)
        inference = infer(bags, draw_key, self.importance_samples)
        decoded, where = inference.decoded, bags.documents >= 0

        # RAE scores a document under what its partners have decoded; nothing is decoded twice.
        def reflect(partners: jax.Array) -> jax.Array:
            theirs = decoded[partners].reshape(len(decoded), -1, decoded.shape[-1])
            return inference.log_likelihood(theirs, bags.counts).reshape(*partners.shape, -1)

        weight = jnp.minimum((step + 1) / self.kl_warmup_steps, 1) if self.kl_warmup_steps else 1.0
        own = inference.log_likelihood(decoded, bags.counts)
        losses, metrics = self.criterion(
            partner_key, inference.draws, own, reflect, where=where, kl_weight=weight
        )
        return losses.sum() / jnp.maximum(where.sum(), 1), metrics
