"""Fitting the Dynamic Embedded Topic Model."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse, special

from rll_jax import training
from rll_jax.compiling import jit_for_one_use
from rll_jax.errors import InputError
from rll_jax.estimators.topics import etm_updating
from rll_jax.estimators.topics import periods as periods_lib
from rll_jax.estimators.topics.etm import ETMSettings
from rll_jax.estimators.topics.inputs import CorpusSize, Earlier, FitInputs
from rll_jax.estimators.topics.model_options import ModelOptions
from rll_jax.estimators.topics.settings import Start, Update
from rll_jax.models.topics import dynamic_etm, walks
from rll_jax.models.topics.bags import Inference
from rll_jax.training import packing, period_packing

MAX_ENTRIES = 1_000_000_000

_TREND_SIZE = 24
_TREND_SCALE = 4.0
# The deviations that the two walks may reach over a corpus's whole span, unless the user sets them.
_TOTAL_TOPIC_DRIFT = 1.5
_TOTAL_SHARE_DRIFT = 0.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class DynamicETMSettings(ETMSettings):
    """The dynamic ETM's options; `TopicModel` describes them.

    Training keeps the walks' posteriors. The fitted parameters hold their means for every period:
    "topic_embeddings" [T, K, E] and "prior_means" [T, K], beside the `PeriodModel`'s own.
    """

    name, label = "dynamic_etm", "Dynamic ETM"
    dated = True
    usual_steps = longer_steps = 600

    num_periods: int
    years_per_period: float
    topic_drift: float
    share_drift: float
    lstm_sizes: tuple[int, ...] = (32,)
    learning_rate: float = 0.012
    coherence_weight: float = 0.0
    diversity_weight: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_periods * self.num_topics * self.num_words > MAX_ENTRIES:
            raise InputError(
                f"{self.num_periods:,} periods, {self.num_topics:,} topics and {self.num_words:,} "
                f"words make over {MAX_ENTRIES:,} probabilities. Choose a longer `period`, or "
                "lower `num_topics` or `max_words`."
            )

    @classmethod
    def defaults(cls, size: CorpusSize, options: ModelOptions) -> dict[str, Any]:
        """Returns the defaults that depend on the corpus."""
        # A batch larger than a period would be mostly padding.
        in_a_period = -(-size.num_documents // size.num_periods)
        batch_size = options.batch_size or max(min(size.batch_size(), in_a_period), 8)
        years = max(size.num_periods - 1, 1) * size.years_per_period
        return super().defaults(size, dataclasses.replace(options, batch_size=batch_size)) | {
            "num_periods": size.num_periods,
            "years_per_period": size.years_per_period,
            "topic_drift": float(f"{_TOTAL_TOPIC_DRIFT / years**0.5:.2g}"),
            "share_drift": float(f"{_TOTAL_SHARE_DRIFT / years**0.5:.2g}"),
        }

    @property
    def module(self) -> dynamic_etm.PeriodModel:  # type: ignore[override]
        """The model within one period."""
        encoder = super().module.encoder
        return dynamic_etm.PeriodModel(self.num_words, self.embedding_size, encoder, self.word_bias)

    @property
    def walk(self) -> walks.AmortisedWalk:
        """The posterior of the proportions' prior mean."""
        step_std = self.share_drift * self.years_per_period**0.5
        return walks.AmortisedWalk(self.num_topics, self.lstm_sizes, step_std)

    def packer(
        self, counts: sparse.csr_matrix, periods: np.ndarray | None, batch_size: int
    ) -> period_packing.PeriodPacker:
        """Returns batches that each stay within a period."""
        assert periods is not None
        return period_packing.PeriodPacker(counts, periods, batch_size)

    def in_few_shapes(self, counts: sparse.csr_matrix, periods: np.ndarray | None) -> Iterable[Any]:
        """Returns batches of new documents that each stay within a period."""
        assert periods is not None
        return period_packing.in_few_shapes(counts, periods)

    def prepare(self, inputs: FitInputs, num_batches: int) -> Start:
        """Starts from ETM's start with no drift, and with room in the embeddings for trends."""
        totals = np.zeros((self.num_periods, self.num_words), np.float32)
        for number in range(inputs.documents.windows):
            (counts, periods, _), _ = inputs.documents.window(number)
            assert periods is not None
            totals += periods_lib.totals(counts, periods, self.num_periods)
        start = self._embeddings_with_trends(inputs, totals)
        centre, words = start.pop("topic_embeddings"), start["word_embeddings"]
        # Whatever the embeddings' scale, a typical token's logit then drifts by `topic_drift`.
        frequencies = totals.sum(0) / totals.sum()
        spread = np.sqrt(frequencies @ np.square(words - frequencies @ words).sum(1)) or 1.0
        state = dynamic_etm.State(
            self.constants(inputs),
            periods_lib.summaries(totals),
            np.float32(self.topic_drift * self.years_per_period**0.5 / spread),
            totals.sum(1),
            np.full((self.num_periods, self.num_topics), 1 / self.num_topics, np.float32),
        )
        topics = special.softmax(words @ centre.T + start.get("word_bias", 0), axis=0)
        log_stds = _wave_log_stds(topics, words, state)
        params = _initialise(self, jax.random.key(inputs.run.seed), state.summaries)
        params["period"] |= start
        params |= {
            "centre": centre,
            "wave_means": np.zeros_like(log_stds),
            "wave_log_stds": log_stds / dynamic_etm.WAVE_PACE,
        }
        objective = dynamic_etm.Objective(
            self.module, self.walk, self.autoencoding(num_batches), self.penalties, num_batches
        )
        return self.with_adam(objective, params, state, num_batches)

    def update(self, earlier: Earlier, inputs: FitInputs) -> Update:
        """Changes only the periods that are new or have new documents."""
        return etm_updating.update(self, earlier, inputs, self.num_periods, self.walk.step_std)

    def fitted(self, state: training.TrainState) -> Any:
        """Returns the posterior means, which is all that new documents need."""
        return _posterior_means(self, state.params, state.model_state)

    def infer(self, params: Any, bags: Any, key: jax.Array, samples: int) -> Inference:
        """Runs the model on a batch from one period."""
        model = self.module.bind({"params": params})
        topics = jnp.exp(model.log_topics(params["topic_embeddings"][bags.period]))
        return model(topics, params["prior_means"][bags.period], bags, key, samples)

    def topic_word(self, params: Any) -> np.ndarray:
        """Returns [T, K, V] probabilities in float32."""
        params = jax.device_put(params)
        result = np.empty((self.num_periods, self.num_topics, self.num_words), np.float32)
        for period in range(self.num_periods):
            result[period] = _period_topics(self, params, period)
        return result

    def tokens(self, params: Any, totals: np.ndarray) -> np.ndarray:
        """Returns [T, K] how many training tokens each topic took in each period."""
        return params["topic_tokens"]

    def prior_proportions(self, params: Any, periods: np.ndarray | None) -> Any:
        """Returns [D, K] the proportions at the prior mean of each document's period."""
        return special.softmax(np.asarray(params["prior_means"]), axis=1)[periods]

    def parameter_shapes(self) -> Any:
        """Returns the shapes of the fitted parameters."""
        shape = functools.partial(jax.ShapeDtypeStruct, dtype=np.float32)
        first = _initialise.eval_shape(self, jax.random.key(0), shape((1, 1)))
        by_period = self.num_periods, self.num_topics
        return first["period"] | {
            "topic_embeddings": shape((*by_period, self.embedding_size)),
            "prior_means": shape(by_period),
            "topic_tokens": shape(by_period),
            "step_std": shape(()),
        }

    def _embeddings_with_trends(
        self, inputs: FitInputs, totals: np.ndarray
    ) -> dict[str, np.ndarray]:
        """A topic drifts only along the words' embeddings, so some of their axes hold trends."""
        size = min(_TREND_SIZE, self.num_periods - 1, self.embedding_size // 4)
        if inputs.embeddings is not None or not size:
            return self.initial_embeddings(inputs)
        narrower = dataclasses.replace(self, embedding_size=self.embedding_size - size)
        start = narrower.initial_embeddings(inputs)
        trends = _TREND_SCALE * periods_lib.word_trends(totals, size)
        return start | {
            "word_embeddings": np.hstack([start["word_embeddings"], trends], dtype=np.float32),
            "topic_embeddings": np.pad(start["topic_embeddings"], [(0, 0), (0, size)]),
        }


def _wave_log_stds(topics: np.ndarray, words: np.ndarray, state: dynamic_etm.State) -> np.ndarray:
    """[J, K, E] the best deviations if all topics were equally common, to save many steps."""
    information = (topics.T @ words**2 - (topics.T @ words) ** 2).clip(0) / topics.shape[1]
    exposure = state.period_tokens @ walks.waves(len(state.summaries)).shapes ** 2
    return -0.5 * np.log1p(state.step_std**2 * exposure[:, None, None] * information)


@functools.partial(jit_for_one_use, static_argnums=0)
def _initialise(settings: DynamicETMSettings, key: jax.Array, summaries: jax.Array) -> Any:
    batch = packing.pack(sparse.csr_matrix((1, 1)), np.arange(1), 1, 1)
    topics = jnp.ones((settings.num_words, settings.num_topics))
    period_key, walk_key = jax.random.split(key)
    noise = jnp.zeros((len(summaries), settings.num_topics))
    return {
        "period": settings.module.init(period_key, topics, topics[0], batch, key, 1)["params"],
        "walk": settings.walk.init(walk_key, summaries, noise)["params"],
    }


@functools.partial(jax.jit, static_argnums=0)
def _posterior_means(settings: DynamicETMSettings, params: Any, state: dynamic_etm.State) -> Any:
    posterior = functools.partial(dynamic_etm.embedding_posterior, params, state)
    no_noise = jnp.zeros_like(state.topic_shares)
    prior_means = settings.walk.apply({"params": params["walk"]}, state.summaries, no_noise)[0]
    return params["period"] | {
        "topic_embeddings": jax.vmap(posterior)(jnp.arange(settings.num_periods))[0],
        "prior_means": prior_means,
        "topic_tokens": state.period_tokens[:, None] * state.topic_shares,
        "step_std": state.step_std,
    }


@functools.partial(jax.jit, static_argnums=0)
def _period_topics(settings: DynamicETMSettings, params: Any, period: int) -> jax.Array:
    model = settings.module.bind({"params": params})
    return jnp.exp(model.log_topics(params["topic_embeddings"][period])).T
