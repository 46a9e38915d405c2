"""Fitting the Embedded Topic Model."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.preprocessing import normalize

from rll_jax.errors import InputError
from rll_jax.estimators.topics import embedding_starts, etm_updating, word_statistics
from rll_jax.estimators.topics.autoencoding import AutoencodingSettings
from rll_jax.estimators.topics.inputs import CorpusSize, Earlier, FitInputs
from rll_jax.estimators.topics.lda import LDASettings
from rll_jax.estimators.topics.model_options import ModelOptions
from rll_jax.estimators.topics.settings import Start, Update
from rll_jax.models.topics import etm, topic_penalties

_MOST_EPOCHS = 30
_SUMMARISED_DOCUMENTS = 50_000
_ASSOCIATED_WORDS = 3000


@dataclasses.dataclass(frozen=True, kw_only=True)
class ETMSettings(AutoencodingSettings):
    """ETM's options; `TopicModel` describes them."""

    name, label = "etm", "ETM"
    takes_seeds = takes_embeddings = can_update = True
    warmup_steps = 20
    # From LDA's topics, and from any other start.
    usual_steps: ClassVar[int] = 400
    longer_steps: ClassVar[int] = 800

    embedding_size: int
    word_prior: float
    embeddings: str | None = None
    tune_embeddings: bool = False
    hidden_sizes: tuple[int, ...] = (128,)
    learning_rate: float = 0.005
    inference_steps: int = 4
    prior_std: float = 3.0
    word_bias: bool = True
    coherence_weight: float = 0.2
    diversity_weight: float = 0.5
    start: str = "lda"
    lead_tokens: float = 0.0

    def __post_init__(self) -> None:
        if self.start not in ("lda", "random"):
            raise InputError(f"ETM's `start` is 'lda' or 'random', not {self.start!r}.")
        if self.lead_tokens and not self.inference_steps:
            raise InputError("Documents' embeddings need `inference_steps` above 0.")
        if self.tune_embeddings and self.embeddings is None:
            raise InputError("`tune_embeddings` needs a file of word vectors in `embeddings`.")

    @classmethod
    def defaults(cls, size: CorpusSize, options: ModelOptions) -> dict[str, Any]:
        """Returns the defaults that depend on the corpus."""
        batch_size, is_random = options.batch_size or size.batch_size(), options.start == "random"
        # Embeddings that are given leave more to learn than those that LDA's topics settle.
        is_far = is_random or size.lead_tokens or options.embeddings
        steps = cls.longer_steps if is_far else cls.usual_steps
        epochs = size.epochs(steps, batch_size, _MOST_EPOCHS)
        if is_random:
            epochs *= 4
        # Documents' embeddings already keep the topics apart.
        diversity = min(cls.diversity_weight, 0.2) if size.lead_tokens else cls.diversity_weight
        return {
            "batch_size": batch_size,
            "epochs": epochs,
            "decay_epochs": 0.6 * epochs,
            "word_prior": min(size.word_prior(), 0.1),
            "embedding_size": size.num_topics + 50,
            "diversity_weight": diversity,
            "lead_tokens": size.lead_tokens,
        }

    @property
    def module(self) -> etm.ETM:
        """The network."""
        encoder = etm.Encoder(
            self.num_words, self.hidden_sizes, self.inference_steps, self.prior_std, self.dtype
        )
        return etm.ETM(
            self.num_words, self.num_topics, self.embedding_size, encoder, self.word_bias
        )

    @property
    def penalties(self) -> topic_penalties.Penalties:
        """The terms beside the published objective."""
        return topic_penalties.Penalties(
            self.word_prior, self.diversity_weight, self.coherence_weight
        )

    def prepare(self, inputs: FitInputs, num_batches: int) -> Start:
        """Starts from embeddings that give LDA's topics, or nearly equal random ones."""
        embeddings = self.initial_embeddings(inputs)
        return self._starting(inputs, num_batches, embeddings, self.constants(inputs))

    def stand_in(self, inputs: FitInputs, num_batches: int) -> Start | None:
        """Needs no LDA."""
        if self.start != "lda" or self.dated:
            return None
        constants = self.constants(inputs, word_statistics.blank_associations)
        return self._starting(inputs, num_batches, {}, constants)

    def update(self, earlier: Earlier, inputs: FitInputs) -> Update:
        """Trains the embeddings on, and leaves the encoder as it is."""
        return etm_updating.update(self, earlier, inputs)

    def with_topics(self, count: int) -> Self:
        """Each new topic gets an axis of the embeddings, so that it can start as any words."""
        if count and not self.inference_steps:
            raise InputError("`new_topics` needs a model with `inference_steps` above 0.")
        wider = super().with_topics(count)
        return dataclasses.replace(wider, embedding_size=self.embedding_size + count)

    def embeddings_in(self, params: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns the words' and the topics' vectors."""
        return params["word_embeddings"], params["topic_embeddings"]

    def _starting(
        self,
        inputs: FitInputs,
        num_batches: int,
        embeddings: dict[str, np.ndarray],
        constants: etm.Constants,
    ) -> Start:
        delay = min(self.longer_steps, _MOST_EPOCHS * num_batches) if self.start == "random" else 0
        penalties = dataclasses.replace(self.penalties, coherence_delay=delay)
        objective = etm.Objective(self.module, self.autoencoding(num_batches), penalties)
        params = self.initial_params(inputs.run.seed) | embeddings
        return self.with_adam(objective, params, constants, num_batches)

    def initial_embeddings(self, inputs: FitInputs) -> dict[str, np.ndarray]:
        """Returns the parameters that make the topics."""
        rng = np.random.default_rng(inputs.run.seed)
        totals = word_statistics.word_totals(inputs.counts)[:, None] + 0.5
        topics = self._first_topics(inputs) if self.start == "lda" else None
        bias = np.log(totals / totals.sum()) if self.word_bias else np.zeros_like(totals)

        if inputs.embeddings is None and topics is not None:
            if self.word_bias:
                bias = np.log(topics).mean(1, keepdims=True)
            words, vectors = embedding_starts.factorise(np.log(topics) - bias, self.embedding_size)
            if spare := self.embedding_size - words.shape[1]:
                words = np.hstack([words, self._latent_semantics(inputs, spare, rng)])
                vectors = np.pad(vectors, [(0, 0), (0, spare)])
        else:
            if inputs.embeddings is None:
                words = self._latent_semantics(inputs, self.embedding_size, rng)
            else:
                words = inputs.embeddings.vectors
            if topics is None:
                vectors = rng.normal(size=(self.num_topics, self.embedding_size))
                vectors *= 0.3 / (np.std(words @ vectors.T) or 1)
            else:
                vectors = embedding_starts.fit_topic_embeddings(topics, words, bias)
        params = {"word_embeddings": words, "topic_embeddings": vectors}
        if self.word_bias:
            params["word_bias"] = bias
        return {name: x.astype(np.float32) for name, x in params.items()}

    def _first_topics(self, inputs: FitInputs) -> np.ndarray:
        """[V, K] from the documents' embeddings if they have any, and else from LDA."""
        if (leads := inputs.documents.sample.leads) is not None:
            shares = normalize(leads.astype(float) ** 4, "l1")
            topics = inputs.counts.T @ shares + max(self.word_prior, 0.01)
            return topics / topics.sum(0)
        size = CorpusSize.of(inputs.counts, self.num_topics)
        epochs = LDASettings.defaults(size, ModelOptions())["epochs"]
        # With steps that shrink early, it stays near its clusters, whatever the seed.
        steady = ModelOptions(decay_epochs=0.25 * epochs, proportion_prior=0.02)
        lda = LDASettings.resolve(size, steady)
        return lda.topic_word(lda.fit(inputs.first_stage("lda")).state.params).T

    def constants(
        self, inputs: FitInputs, associations: Callable[..., Any] = word_statistics.associations
    ) -> etm.Constants:
        """Returns what the objective needs to know of the corpus."""
        size = CorpusSize.of(inputs.counts, self.num_topics, inputs.documents.growth)
        corpus = topic_penalties.CorpusSummary(
            np.float32(size.num_documents),
            np.float32(size.num_tokens / size.num_documents),
            anchors=inputs.anchors,
        )
        if self.coherence_weight:
            rng = np.random.default_rng(inputs.run.seed)
            sample = word_statistics.sample_documents(inputs.counts, _SUMMARISED_DOCUMENTS, rng)
            table, places = associations(sample, _ASSOCIATED_WORDS)
            corpus = corpus._replace(associations=table, places=places)
        if inputs.embeddings is None or self.tune_embeddings:
            return etm.Constants(corpus)
        return etm.Constants(corpus, fixed_words=inputs.embeddings.found)

    def _latent_semantics(
        self, inputs: FitInputs, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        sample = word_statistics.sample_documents(inputs.counts, _SUMMARISED_DOCUMENTS, rng)
        return word_statistics.latent_semantics(sample, size, rng)
