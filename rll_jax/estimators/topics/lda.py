"""Fitting LDA."""

import dataclasses
from typing import Any

import jax
import numpy as np

from rll_jax import training
from rll_jax.errors import InputError
from rll_jax.estimators.topics import seeding, word_statistics
from rll_jax.estimators.topics.inputs import CorpusSize, Earlier, FitInputs
from rll_jax.estimators.topics.model_options import ModelOptions
from rll_jax.estimators.topics.settings import Schedule, Start, TopicSettings, Update
from rll_jax.models.topics import lda
from rll_jax.models.topics.bags import Bags, Inference

_CLUSTERED_DOCUMENTS = 30_000
_CLUSTERS_SHARE = 0.7


@dataclasses.dataclass(frozen=True, kw_only=True)
class LDASettings(TopicSettings):
    """LDA's options; `TopicModel` describes them."""

    name, label = "lda", "LDA"
    takes_seeds = can_update = True

    word_prior: float
    proportion_prior: float = 0.04
    inference_steps: int = 12
    quick_steps: int = 0
    mean_topics: bool = True
    stochastic: bool = True
    start: str = "clusters"

    def __post_init__(self) -> None:
        if self.start not in ("clusters", "random"):
            raise InputError(f"LDA's `start` is 'clusters' or 'random', not {self.start!r}.")
        if self.learning_rate > 1:
            raise InputError(f"LDA's `learning_rate` is at most 1, not {self.learning_rate}.")
        for name in ("word_prior", "inference_steps"):
            if not getattr(self, name):
                raise InputError(f"LDA's `{name}` must be above 0.")

    @classmethod
    def defaults(cls, size: CorpusSize, options: ModelOptions) -> dict[str, Any]:
        """Returns the defaults that depend on the corpus."""
        batch_size, quick_steps = options.batch_size or size.batch_size(), options.quick_steps
        is_published = options.stochastic is False or options.mean_topics is False
        if quick_steps is None:
            quick_steps = 0 if is_published or options.inference_steps is not None else 4
        epochs = size.epochs(480 if quick_steps else 800, batch_size, most=60)
        if options.stochastic is False:
            epochs = 30
            for name in ("decay_epochs", "learning_rate"):
                if getattr(options, name) is not None:
                    raise InputError(f"Batch LDA takes no {name}. Leave out `{name}`.")
        rate = np.clip(round(8 * batch_size / size.num_documents, 2), 0.2, 0.5)
        return {
            "batch_size": batch_size,
            "epochs": epochs,
            "quick_steps": quick_steps,
            "learning_rate": float(rate),
            "decay_epochs": 0.7 * epochs,
            "word_prior": size.word_prior(),
        }

    @property
    def model(self) -> lda.LDA:
        """The model with these settings."""
        return lda.LDA(
            self.proportion_prior,
            self.word_prior,
            self.inference_steps,
            self.mean_topics,
            self.quick_steps,
        )

    def unused(self) -> dict[str, str]:
        """Why each setting that has no effect has none."""
        names = () if self.stochastic else ("learning_rate", "decay_epochs")
        return dict.fromkeys(names, "the topics are updated once an epoch")

    def prepare(self, inputs: FitInputs, num_batches: int) -> Start:
        """Starts from the corpus's word counts, shared out at random or by clusters."""
        rng = np.random.default_rng(inputs.run.seed)
        totals = inputs.documents.growth * word_statistics.word_totals(inputs.counts)
        even = totals[:, None] / self.num_topics
        counts = even * rng.gamma(100, 0.01, (self.num_words, self.num_topics))
        if self.start == "clusters":
            sample = word_statistics.sample_documents(inputs.counts, _CLUSTERED_DOCUMENTS, rng)
            clusters = word_statistics.cluster_counts(sample, self.num_topics, rng)
            if inputs.seeded is not None:
                clusters = seeding.steered(clusters, inputs.counts, inputs.seeded)
            clusters *= even.sum() / np.maximum(clusters.sum(0), 1)
            counts += _CLUSTERS_SHARE * (clusters - counts)
        return self.starting(counts.astype(np.float32), inputs.anchors, num_batches)

    def stand_in(self, inputs: FitInputs, num_batches: int) -> Start:
        """Needs no clusters."""
        counts = np.zeros((self.num_words, self.num_topics), np.float32)
        return self.starting(counts, inputs.anchors, num_batches)

    def starting(self, counts: np.ndarray, anchors: np.ndarray | None, num_batches: int) -> Start:
        """Returns the step, and the state with these expected counts."""
        schedule = Schedule(self.learning_rate, self.decay_epochs * num_batches)
        step: Any = lda.StochasticStep(self.model, num_batches, schedule)
        model_state: Any = None
        if not self.stochastic:
            step, model_state = lda.BatchStep(self.model, num_batches), np.zeros_like(counts)
        if anchors is not None:
            step, model_state = lda.AnchoredStep(step), (model_state, anchors)
        return step, training.TrainState.create(counts, model_state=model_state)

    def update(self, earlier: Earlier, inputs: FitInputs) -> Update:
        """The earlier counts are both the start and the anchors."""
        seen = np.pad(earlier.params, [(0, self.num_words - earlier.num_words), (0, 0)])
        first = np.hstack([seen, earlier.new_topics])
        seen = np.hstack([seen, np.zeros_like(earlier.new_topics)])
        result = self.fit(inputs, start=lambda batches: self.starting(first, seen, batches))
        params = jax.device_get(result.state.params)
        return Update(params, params.sum(0), result)

    def tokens(self, params: Any, totals: np.ndarray) -> np.ndarray:
        """Returns [K] how many training tokens each topic took."""
        return params.sum(0)

    def infer(self, params: Any, bags: Bags, key: jax.Array, samples: int) -> Inference:
        """Runs the model on a batch."""
        return self.model.infer(params, bags, key, samples)

    def topics(self, params: Any) -> jax.Array:
        """Returns [V, K] probabilities of words in topics."""
        return self.model.topics(params)

    def parameter_shapes(self) -> Any:
        """Returns the shape of the expected counts."""
        return jax.ShapeDtypeStruct((self.num_words, self.num_topics), np.float32)
