"""The objective by which a fitted ETM, static or dynamic, learns more documents."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rll_jax.models.topics import bags as bags_lib


class Memory(NamedTuple):
    """The `model_state`, for T periods, of which a static model has one.

    Attributes:
        params: All the parameters as they were, with room for new words and periods.
        free: For each parameter that is trained, a mask of the entries that may change.
        is_old_word: [V].
        tokens: [T, K] how many tokens each topic took from the earlier documents.
        documents: [T] how many new ones there are.
    """

    params: Any
    free: Any
    is_old_word: Any
    tokens: Any
    documents: Any


@dataclasses.dataclass(frozen=True)
class Objective:
    """The new documents' loss, plus that of the tokens which the earlier topics would generate.

    Attributes:
        model: Has `infer(params, bags, key, samples)`.
        autoencoding: The documents' objective.
        num_batches: Batches in an epoch.
        share_std: The deviation of a step of the proportions' prior mean; None for a static model.
    """

    model: Any
    autoencoding: bags_lib.Autoencoding
    num_batches: int
    share_std: float | None

    def __call__(
        self,
        params: Any,
        model_state: Memory,
        batch: Any,
        key: jax.Array,
        *,
        step: Any,
        train: bool,
    ) -> tuple[jax.Array, tuple[dict[str, jax.Array], Memory]]:
        """Returns the loss for each new document, the metrics and the unchanged state."""
        memory = model_state
        old, total = memory.params, memory.documents.sum()
        params = old | {k: jnp.where(memory.free[k], x, old[k]) for k, x in params.items()}

        def recalled(period: Any) -> jax.Array:
            before = _log_topics(old, period)
            gains = jnp.exp(before) * memory.tokens[period] * (_log_topics(params, period) - before)
            return gains.sum(where=memory.is_old_word[:, None])

        document_key, period_key = jax.random.split(key)
        infer = functools.partial(self.model.infer, params)
        loss, metrics = self.autoencoding(infer, batch, document_key, step)
        period = 0 if self.share_std is None else batch.period
        weight = (batch.documents >= 0).sum() * self.num_batches / total
        loss = weight * (loss - recalled(period) / memory.documents[period])
        if self.share_std is not None:
            # One period stands for all those with no new documents, which lack the new words.
            sizes = memory.tokens.sum(1) * (memory.documents == 0) + 1e-9
            other = jax.random.categorical(period_key, jnp.log(sizes))
            is_counted = memory.documents[other] == 0
            prior = is_counted * recalled(other) * sizes.sum() / sizes[other]
            for name, std in ("topic_embeddings", old["step_std"]), ("prior_means", self.share_std):
                prior -= jnp.square(jnp.diff(params[name], axis=0) / std).sum() / 2
            loss -= prior / total
        return loss, (metrics, memory)


def _log_topics(params: Any, period: Any) -> jax.Array:
    vectors = params["topic_embeddings"]
    vectors = vectors[period] if vectors.ndim == 3 else vectors
    return jax.nn.log_softmax(params["word_embeddings"] @ vectors.T + params.get("word_bias", 0), 0)
