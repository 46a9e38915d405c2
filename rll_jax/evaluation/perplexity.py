"""Held-out scores of any topic model, by importance sampling from its own posterior.

Each estimate of a document's log-likelihood is too low on average and rises with the number of
samples, so a perplexity from here is an upper bound in expectation.
"""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from rll_jax import compiling
from rll_jax.evaluation import collapse
from rll_jax.losses import iwae_bound
from rll_jax.models.topics.bags import Bags, Inference

Infer = Callable[[Any, Bags, jax.Array, int], Inference]

# Samples decoded at once, which bounds the memory.
_CHUNK = 10


def join_halves(observed: sparse.csr_matrix, held_out: sparse.csr_matrix) -> sparse.csr_matrix:
    """Returns [D, 2V] counts with the held-out half on the right, to be packed as one corpus."""
    return sparse.hstack([observed, held_out], format="csr")


def held_out_scores(
    infer: Infer,
    params: Any,
    batches: Iterable[Any],
    key: jax.Array,
    *,
    num_words: int,
    importance_samples: int,
    is_short: bool = False,
) -> dict[str, float]:
    """Scores documents that the model was not trained on.

    Args:
        infer: The model's `(params, bags, key, samples) -> Inference`; hashable.
        params: Its parameters.
        batches: The packed result of `join_halves`, which must hold a held-out token.
        key: The PRNG key.
        num_words: V.
        importance_samples: Draws per document; above 10 it is rounded up to a multiple of 10.
        is_short: Whether there are so few batches that compiling would take most of the time.

    Returns:
        "perplexity": exp(-total log-likelihood / total tokens) of whole documents.
        "completion_perplexity": the same for held-out halves, given the observed ones.
        "kl": the mean KL divergence from a document's posterior to the prior.
        "active_units": the number of latent dimensions whose posterior mean varies.
    """
    parts, tokens, held_out_tokens = [], 0.0, 0.0
    score = _score_soon if is_short else _score
    for number, batch in enumerate(batches):
        scores = score(infer, num_words, importance_samples, params, batch, key, number)
        parts.append([np.asarray(x)[batch.documents >= 0] for x in scores])
        tokens += batch.counts.sum(dtype=float)
        held_out_tokens += batch.counts[batch.words >= num_words].sum(dtype=float)
    whole, completion, kl, means = map(np.concatenate, zip(*parts, strict=True))
    return {
        "perplexity": float(np.exp(-whole.sum(dtype=float) / tokens)),
        "completion_perplexity": float(np.exp(-completion.sum(dtype=float) / held_out_tokens)),
        "kl": float(kl.mean(dtype=float)),
        "active_units": collapse.active_units(means),
    }


def _scores(
    infer: Infer, num_words: int, samples: int, params: Any, batch: Any, key: jax.Array, number: int
) -> tuple[jax.Array, ...]:
    """Returns log p(document), log p(second half | first), the KL and the posterior mean."""
    whole = batch._replace(words=batch.words % num_words)
    held_out = jnp.where(batch.words >= num_words, batch.counts, 0)
    # The two readings share one traced copy of the model, which halves the time to compile.
    readings = jnp.stack([whole.counts, whole.counts - held_out])

    def read(counts: jax.Array) -> tuple[jax.Array, ...]:
        def draw(key: jax.Array) -> tuple[jax.Array, ...]:
            inferred = infer(params, whole._replace(counts=counts), key, min(samples, _CHUNK))
            # One set of logarithms serves both sets of counts.
            both = jax.vmap(inferred.log_likelihood, (None, 0))
            given, rest = both(inferred.decoded, jnp.stack([counts, held_out]))
            return given + inferred.draws.log_ratio, rest, inferred.draws.kl, inferred.mean

        keys = jax.random.split(jax.random.fold_in(key, number), -(-samples // _CHUNK))
        log_weights, rest, kl, mean = jax.lax.map(draw, keys)
        log_weights, rest = (x.swapaxes(0, 1).reshape(x.shape[1], -1) for x in (log_weights, rest))
        return iwae_bound(log_weights), iwae_bound(log_weights + rest), kl[0], mean[0]

    seen, with_rest, kl, mean = jax.lax.map(read, readings)
    return seen[0], with_rest[1] - seen[1], kl[0], mean[0]


_score = jax.jit(_scores, static_argnums=(0, 1, 2))
_score_soon = compiling.jit_for_one_use(_scores, static_argnums=(0, 1, 2))
