"""Optional terms on a model's topics, beside the published objective. A weight of 0 removes one."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

_LEADING_WORDS = 30


class CorpusSummary(NamedTuple):
    """What the penalties know of the training documents.

    Attributes:
        num_documents: Their number, as a float.
        mean_length: Their mean number of tokens.
        associations: [M, M] NPMI between the M most widespread words.
        places: [V] each word's row of `associations`, or -1.
        anchors: [V, K] further tokens that the topics are taken to have seen, if any.
    """

    num_documents: Any
    mean_length: Any
    associations: Any = None
    places: Any = None
    anchors: Any = None


@dataclasses.dataclass(frozen=True)
class Penalties:
    """The weights of the terms. Those of diversity and coherence are in nats per token.

    Attributes:
        word_prior: Tokens of every word that each topic is taken to have seen already.
        diversity_weight: Of `mean_cosine`.
        coherence_weight: Of minus `expected_association`.
        coherence_delay: The steps without that term, which would draw topics that have not yet
            parted toward the same coherent words.
    """

    word_prior: float = 0.0
    diversity_weight: float = 0.0
    coherence_weight: float = 0.0
    coherence_delay: int = 0

    def __call__(self, log_topics: jax.Array, corpus: CorpusSummary, step: Any = 0) -> jax.Array:
        """Returns one document's share of the penalty on [V, K] log-probabilities."""
        per_token = jnp.zeros(())
        if self.diversity_weight:
            per_token += self.diversity_weight * mean_cosine(jnp.exp(log_topics))
        if self.coherence_weight:
            weight = self.coherence_weight * (step >= self.coherence_delay)
            per_token -= weight * expected_association(log_topics, corpus).mean()
        prior = self.word_prior * log_topics.sum() if self.word_prior else 0.0
        if corpus.anchors is not None:
            prior += (corpus.anchors * log_topics).sum()
        return per_token * corpus.mean_length - prior / corpus.num_documents


def mean_cosine(topics: jax.Array) -> jax.Array:
    """Returns the mean cosine between two different topics, given as [V, K] probabilities."""
    num_topics = topics.shape[1]
    # The squared length of a sum of unit vectors is the sum of all their cosines.
    total = topics @ jax.lax.rsqrt(jnp.square(topics).sum(0))
    return (jnp.square(total).sum() - num_topics) / max(num_topics * (num_topics - 1), 1)


def expected_association(log_topics: jax.Array, corpus: CorpusSummary) -> jax.Array:
    """Returns [K] the expected NPMI of two different words drawn from a topic's leading 30."""
    count = min(_LEADING_WORDS, len(log_topics))
    words = jax.lax.top_k(jax.lax.stop_gradient(log_topics).T, count)[1]
    weights = jnp.exp(log_topics[words, jnp.arange(len(words))[:, None]])
    places = corpus.places[words]
    weights = jnp.where(places >= 0, weights, 0)
    pairs = weights[:, :, None] * weights[:, None] * (1 - jnp.eye(count))
    associations = corpus.associations[places[:, :, None], places[:, None]]
    return (pairs * associations).sum((1, 2)) / (pairs.sum((1, 2)) + 1e-12)
