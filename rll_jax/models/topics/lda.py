"""Latent Dirichlet allocation by coordinate-ascent variational inference.

See *Latent Dirichlet Allocation* (Blei, Ng and Jordan) and *Stochastic Variational Inference*
(Hoffman, Blei, Wang and Paisley). The parameters are [V, K] expected counts of words in topics.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln

from rll_jax.models import autoencoder
from rll_jax.models.topics import bags as bags_lib
from rll_jax.models.topics.bags import Bags, Inference

_RELAXATION = 2.0
_LEAST_LOG = -40.0
# A proposal is refused at most one time in twenty.
_MOST_PROPOSALS = 8


@dataclasses.dataclass(frozen=True)
class LDA:
    """The model and its inference for documents.

    Attributes:
        proportion_prior: The Dirichlet prior on a document's proportions, per topic.
        word_prior: The Dirichlet prior on a topic, per word.
        inference_steps: Coordinate-ascent steps per document. They start afresh on every visit,
            since a document that keeps its last proportions seldom leaves them.
        mean_topics: Assign words by each topic's posterior mean, as collapsed inference does.
            Otherwise by exp E[log topic], as published, which all but bars a topic from taking
            up a word that it has seen less than once.
        quick_steps: If not 0, training takes so many over-relaxed steps in place of those. Each
            moves the log-proportions twice as far, so that four do the work of twelve.
    """

    proportion_prior: float
    word_prior: float
    inference_steps: int
    mean_topics: bool
    quick_steps: int = 0

    def topics(self, word_counts: jax.Array) -> jax.Array:
        """Returns the [V, K] posterior means of the topics."""
        posterior = word_counts + self.word_prior
        return posterior / posterior.sum(0)

    def expected_counts(self, word_counts: jax.Array, bags: Bags) -> tuple[jax.Array, jax.Array]:
        """The E step. Returns the batch's [V, K] expected counts, and [B] documents' bounds."""
        word_weights = self._word_weights(word_counts)
        topics = bags_lib.look_up(word_weights, bags)
        posterior = self._posterior(topics, bags, is_quick=self.quick_steps > 0)
        logs = _expected_log(posterior)
        largest = logs.max(1, keepdims=True)
        weights = jnp.exp(logs - largest)
        probabilities = bags_lib.word_probabilities(topics, weights, bags)
        ratios = bags.counts / probabilities
        counts = word_weights * bags_lib.word_sums(ratios, weights, len(word_counts), bags)
        log_probabilities = jnp.log(probabilities) + largest[bags.owners]
        fit = bags_lib.document_sums((bags.counts * log_probabilities).sum(1), bags)
        return counts, fit - self._kl(posterior)

    def infer(self, word_counts: jax.Array, bags: Bags, key: jax.Array, samples: int) -> Inference:
        """Fits each document's Dirichlet posterior, and draws log-proportions from it."""
        posterior = self._posterior(bags_lib.look_up(self._word_weights(word_counts), bags), bags)
        z = jax.nn.log_softmax(log_gamma_draws(key, posterior, samples))
        log_ratio = jnp.einsum("bsk,bk->bs", z, self.proportion_prior - posterior)
        log_ratio -= self._log_normaliser_ratio(posterior)[:, None]
        topics = bags_lib.look_up(self.topics(word_counts), bags)
        return Inference(
            proportions=posterior / posterior.sum(1, keepdims=True),
            mean=_expected_log(posterior),
            draws=autoencoder.Draws(z, log_ratio, self._kl(posterior)),
            decoded=jnp.exp(z),
            log_likelihood=functools.partial(bags_lib.mixture_log_likelihood, topics, bags),
        )

    def _word_weights(self, word_counts: jax.Array) -> jax.Array:
        if self.mean_topics:
            return self.topics(word_counts)
        return jnp.exp(_expected_log(word_counts + self.word_prior, axis=0))

    def _posterior(self, topics: bags_lib.Entries, bags: Bags, is_quick: bool = False) -> jax.Array:
        def update(_: int, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            last_logs, posterior = carry
            logs = digamma(posterior)
            if is_quick:
                logs = last_logs + _RELAXATION * (logs - last_logs)
            # `assign` ignores a document's scale; this one keeps the weights from underflowing.
            logs -= logs.max(1, keepdims=True)
            if is_quick:
                logs = jnp.maximum(logs, _LEAST_LOG)
            return logs, self.proportion_prior + bags_lib.assign(topics, jnp.exp(logs), bags)

        start = jnp.ones((len(bags.documents), topics.shape[-1]))
        steps = self.quick_steps if is_quick else self.inference_steps
        return jax.lax.fori_loop(0, steps, update, (start, start))[1]

    def _kl(self, posterior: jax.Array) -> jax.Array:
        excess = (posterior - self.proportion_prior) * _expected_log(posterior)
        return self._log_normaliser_ratio(posterior) + excess.sum(1)

    def _log_normaliser_ratio(self, posterior: jax.Array) -> jax.Array:
        prior = self.proportion_prior
        whole = gammaln(posterior.sum(1)) - gammaln(prior * posterior.shape[1])
        return whole - (gammaln(posterior) - gammaln(prior)).sum(1)


@dataclasses.dataclass(frozen=True)
class BatchStep:
    """Sums expected counts in `model_state`, and makes them the topics at the end of an epoch."""

    model: LDA
    num_batches: int

    def __call__(
        self, state: Any, batch: Bags, key: jax.Array, anchors: Any = 0
    ) -> tuple[Any, dict[str, jax.Array]]:
        """Takes in one batch."""
        counts, bounds = self.model.expected_counts(state.params, batch)
        total = state.model_state + counts
        last = (state.step + 1) % self.num_batches == 0
        state = state._replace(
            params=jnp.where(last, total + anchors, state.params),
            model_state=jnp.where(last, 0, total),
        )
        return state, _metrics(bounds, batch)


@dataclasses.dataclass(frozen=True)
class StochasticStep:
    """Takes a natural-gradient step: moves the counts toward a batch's, scaled to the corpus.

    Attributes:
        model: The model.
        num_batches: How many batches make up the corpus.
        schedule: Maps a step's number to its size, which is at most 1.
    """

    model: LDA
    num_batches: int
    schedule: Callable[[Any], jax.Array]

    def __call__(
        self, state: Any, batch: Bags, key: jax.Array, anchors: Any = 0
    ) -> tuple[Any, dict[str, jax.Array]]:
        """Takes in one batch."""
        counts, bounds = self.model.expected_counts(state.params, batch)
        rate = self.schedule(state.step)
        params = (1 - rate) * state.params + rate * (self.num_batches * counts + anchors)
        return state._replace(params=params), _metrics(bounds, batch)


@dataclasses.dataclass(frozen=True)
class AnchoredStep:
    """Either step, with [V, K] tokens that the topics have seen already in its `model_state`."""

    step: BatchStep | StochasticStep

    def __call__(self, state: Any, batch: Bags, key: jax.Array) -> tuple[Any, dict[str, jax.Array]]:
        """Takes in one batch."""
        inner_state, anchors = state.model_state
        state, metrics = self.step(state._replace(model_state=inner_state), batch, key, anchors)
        return state._replace(model_state=(state.model_state, anchors)), metrics


def digamma(x: jax.Array) -> jax.Array:
    """The digamma function for x > 0, by three steps of its recurrence and an asymptotic series.

    It replaces JAX's, whose branch for negative arguments is slow to compile and to run.
    """
    y = x + 2.5
    series = y + (1 / 24 - 37 / 5760 / y**2) / y
    return jnp.log(series) - 1 / x - (2 * x + 3) / ((x + 1) * (x + 2))


def log_gamma_draws(key: jax.Array, shapes: jax.Array, samples: int) -> jax.Array:
    """[B, S, K] logs of gamma draws for [B, K] shapes. `jax.random.loggamma` loops over each.

    This is *A Simple Method for Generating Gamma Variables* (Marsaglia and Tsang), for a shape that
    is larger by 1, scaled back by a uniform draw. The few proposals that are refused try again
    together. A row's draws are independent, and the next row uses the same noise, moved by one.
    """
    rows, width = shapes.shape
    d = shapes[:, None] + 2 / 3
    scale = jax.lax.rsqrt(9 * d)

    def noise(draw: Callable[..., jax.Array], key: jax.Array) -> jax.Array:
        pool = draw(key, (samples, rows + width))
        return jax.vmap(lambda b: jax.lax.dynamic_slice_in_dim(pool, b, width, 1))(jnp.arange(rows))

    def propose(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        key, accepted = carry
        key, first, second = jax.random.split(key, 3)
        x = noise(jax.random.normal, first)
        t = scale * x
        log_v = 3 * jnp.log1p(t)  # NaN, and so refused, below -1.
        excess = x**2 / 2 + d * (log_v - t * (3 + t * (3 + t)))
        is_new = jnp.isnan(accepted) & (excess > -noise(jax.random.exponential, second))
        return key, jnp.where(is_new, log_v, accepted)

    key, last = jax.random.split(key)
    start = jnp.broadcast_to(jnp.where(jnp.isfinite(d), jnp.nan, 0.0), (rows, samples, width))
    if jax.default_backend() == "cpu":
        _, log_v = jax.lax.while_loop(lambda x: jnp.isnan(x[1]).any(), propose, (key, start))
    else:  # An accelerator would stand still at each test.
        _, log_v = jax.lax.fori_loop(0, _MOST_PROPOSALS, lambda _, x: propose(x), (key, start))
        log_v = jnp.nan_to_num(log_v)
    return jnp.log(d) + log_v - noise(jax.random.exponential, last) / shapes[:, None]


def _expected_log(concentration: jax.Array, axis: int = -1) -> jax.Array:
    return digamma(concentration) - digamma(concentration.sum(axis, keepdims=True))


def _metrics(bounds: jax.Array, bags: Bags) -> dict[str, jax.Array]:
    bound = jnp.mean(bounds, where=bags.documents >= 0)
    return {"loss": -bound, "bound": bound}
