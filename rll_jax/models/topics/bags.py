"""Arithmetic on packed bags of words, which touches only the words that occur.

Axes: B documents lie in R rows of L entries; there are V words, K topics and S samples.

A TPU is slow at gathering rows and fast at matmuls, so there the same functions spread the batch
out to [B, V] counts instead.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
import jax.numpy as jnp

from rll_jax.models import autoencoder

# Keeps the logarithm and its gradient finite for a word that no topic explains.
_TINY = 1e-18
# The largest B x V that is spread out.
_MOST_DENSE_CELLS = 1 << 25


class Bags(Protocol):
    """A batch of documents, such as `rll_jax.training.packing.Batch`."""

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


class Led(NamedTuple):
    """`Bags` with [B, K] pseudo-counts, which say what topics to expect of each document.

    They act as tokens whose topics are known, and so as a Dirichlet factor on the proportions.
    """

    bags: Any
    leads: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.bags, name)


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


class _Table(NamedTuple):
    """A whole [V, C] table and the batch's [B, V] counts, in place of the rows at its words."""

    values: jax.Array
    counts: jax.Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape


Entries: TypeAlias = jax.Array | _Table


def document_sums(rows: jax.Array, bags: Bags) -> jax.Array:
    """Adds [R, ...] values up to [B, ...]."""
    return jax.ops.segment_sum(rows, bags.owners, len(bags.documents), indices_are_sorted=True)


def lengths(bags: Bags) -> jax.Array:
    """Returns [B] numbers of tokens."""
    return document_sums(bags.counts.sum(1), bags)


def leads(bags: Bags) -> Any:
    """Returns the [B, K] pseudo-counts of `Led` bags, and of any others 0."""
    return bags.leads if isinstance(bags, Led) else 0.0


def look_up(table: jax.Array, bags: Bags) -> Entries:
    """Returns the [R, L, C] rows of a [V, C] table at the batch's words, or their stand-in."""
    if _is_dense(len(table), bags):
        return _Table(table, _spread(bags.counts, len(table), bags))
    return jnp.take(table, bags.words, axis=0, mode="clip")


def weighted_sums(entries: Entries, weights: jax.Array, bags: Bags) -> jax.Array:
    """Adds [R, L, C] entries up to [B, C]. After `look_up`, it replaces `dense_counts @ table`."""
    if isinstance(entries, _Table):
        return _spread(weights, len(entries.values), bags) @ entries.values
    return document_sums(jnp.einsum("rlc,rl->rc", entries, weights), bags)


def project(table: jax.Array, bags: Bags) -> jax.Array:
    """Returns `dense_counts @ table` for a wide [V, C] table, building no [R, L, C] array."""
    if _is_dense(len(table), bags):
        return _spread(bags.counts, len(table), bags) @ table
    return document_sums(_row_sums(len(table), table, bags.words.T, bags.counts.T), bags)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _row_sums(num_words: int, table: jax.Array, words: jax.Array, counts: jax.Array) -> jax.Array:
    def add(total: jax.Array, column: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        return total + column[1][:, None] * jnp.take(table, column[0], axis=0, mode="clip"), None

    zeros = jnp.zeros((words.shape[1], table.shape[1]))
    return jax.lax.scan(add, zeros, (words, counts))[0]


def _row_sums_forward(num_words: int, table: jax.Array, *columns: jax.Array) -> tuple[Any, Any]:
    return _row_sums(num_words, table, *columns), columns


def _row_sums_backward(num_words: int, columns: Any, cotangent: jax.Array) -> tuple[Any, ...]:
    # The automatic rule would add up a whole [V, C] table for each column of the batch.
    def add(total: jax.Array, column: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        return total.at[column[0]].add(column[1][:, None] * cotangent), None

    return jax.lax.scan(add, jnp.zeros((num_words, cotangent.shape[1])), columns)[0], None, None


_row_sums.defvjp(_row_sums_forward, _row_sums_backward)


def word_sums(weights: jax.Array, values: jax.Array, num_words: int, bags: Bags) -> jax.Array:
    """Adds documents' [B, C] values up by word, with [R, L] weights, giving [V, C]."""
    if _is_dense(num_words, bags):
        return _spread(weights, num_words, bags).T @ values
    shares = weights[..., None] * values[bags.owners][:, None]
    return jnp.zeros((num_words, values.shape[1]), shares.dtype).at[bags.words].add(shares)


def word_probabilities(topics: Entries, proportions: jax.Array, bags: Bags) -> jax.Array:
    """Mixes [R, L, K] looked-up topics by [B, ..., K] proportions, giving [R, ..., L]."""
    if isinstance(topics, _Table):
        mixed = jnp.einsum("b...k,vk->bv...", proportions, topics.values)
        return jnp.moveaxis(mixed[bags.owners[:, None], bags.words], 1, -1) + _TINY
    if proportions.ndim == 3 and proportions.shape[1] > 1:
        return _mix_several(proportions[bags.owners], topics) + _TINY
    return jnp.einsum("r...k,rlk->r...l", proportions[bags.owners], topics) + _TINY


@jax.custom_jvp
def _mix_several(proportions: jax.Array, topics: jax.Array) -> jax.Array:
    return jnp.einsum("rnk,rlk->rnl", proportions, topics)


@_mix_several.defjvp
def _(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[jax.Array, jax.Array]:
    # The automatic gradient for the topics is a matmul with a transposed left side, which has no
    # fast kernel on a CPU. The barrier makes XLA transpose that small array first.
    (proportions, topics), (d_proportions, d_topics) = primals, tangents
    by_topics = jax.lax.optimization_barrier(jnp.einsum("rlk,rnk->rln", d_topics, proportions))
    tangent = _mix_several(d_proportions, topics) + by_topics.swapaxes(1, 2)
    return _mix_several(proportions, topics), tangent


def mixture_log_likelihood(
    topics: Entries, bags: Bags, proportions: jax.Array, counts: jax.Array
) -> jax.Array:
    """Returns [B, N] log-probabilities of [R, L] counts under [B, N, K] proportions.

    It replaces `(dense_counts * log(proportions @ topic_word)).sum(-1)`.
    """
    if isinstance(topics, _Table):
        log_probabilities = jnp.log(proportions @ topics.values.T + _TINY)
        dense_counts = _spread(counts, len(topics.values), bags)
        total = jnp.einsum("bnv,bv->bn", log_probabilities, dense_counts)
    else:
        log_probabilities = jnp.log(word_probabilities(topics, proportions, bags))
        total = document_sums(jnp.einsum("rnl,rl->rn", log_probabilities, counts), bags)
    if isinstance(bags, Led):
        total += jnp.einsum("bnk,bk->bn", jnp.log(proportions + _TINY), bags.leads)
    return total


def assign(topics: Entries, weights: jax.Array, bags: Bags) -> jax.Array:
    """Shares tokens out in proportion to [B, K] weights times [R, L, K] topics; returns [B, K]."""
    if isinstance(topics, _Table):
        return weights * (topics.counts / (weights @ topics.values.T + _TINY) @ topics.values)
    ratios = bags.counts / word_probabilities(topics, weights, bags)
    return weights * weighted_sums(topics, ratios, bags)


def _is_dense(num_words: int, bags: Bags) -> bool:
    # Not `lax.platform_dependent`, which would trace both forms of every model on every start.
    return jax.default_backend() == "tpu" and len(bags.documents) * num_words <= _MOST_DENSE_CELLS


def _spread(values: jax.Array, num_words: int, bags: Bags) -> jax.Array:
    """Turns [R, L] values of the batch's entries into [B, V]."""
    dense = jnp.zeros((len(bags.documents), num_words), values.dtype)
    return dense.at[bags.owners[:, None], bags.words].add(values)


@dataclasses.dataclass(frozen=True)
class Autoencoding:
    """The loss of any autoencoder of bags of words, under any of the objectives.

    Attributes:
        criterion: The objective.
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

        # RAE also scores a document under what its partners have decoded. Nothing is decoded twice,
        # and one pass over the words serves both.
        partners = self.criterion.draw_partners(partner_key, where)
        if partners is not None:
            theirs = decoded[partners.rows]
            decoded = jnp.hstack([decoded, theirs.reshape(len(decoded), -1, decoded.shape[-1])])
        scores = inference.log_likelihood(decoded, bags.counts)
        scores = scores.reshape(len(scores), -1, self.importance_samples)
        weight = jnp.minimum((step + 1) / self.kl_warmup_steps, 1) if self.kl_warmup_steps else 1.0
        losses, metrics = self.criterion(
            partners,
            inference.draws,
            scores[:, 0],
            lambda _: scores[:, 1:],
            where=where,
            kl_weight=weight,
        )
        return losses.sum() / jnp.maximum(where.sum(), 1), metrics
