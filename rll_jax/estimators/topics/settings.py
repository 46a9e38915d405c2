"""What the recipes of all topic models share.

A model's settings are a frozen dataclass whose fields are the `TopicModel` options that it takes,
all resolved. They are saved with the model, so a later change of defaults cannot alter a saved one.
"""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent import futures
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from rll_jax import compiling, training
from rll_jax.errors import InputError
from rll_jax.estimators.topics.inputs import CorpusSize, Counted, Earlier, FitInputs
from rll_jax.estimators.topics.model_options import ModelOptions
from rll_jax.estimators.topics.word_statistics import topic_totals
from rll_jax.evaluation import perplexity
from rll_jax.models.topics.bags import Bags, Inference, Led
from rll_jax.options import among, changed
from rll_jax.training import loop, packing
from rll_jax.training import workdir as workdirs
from rll_jax.training.training_set import TrainingSet

MAX_TOPICS = 2000
MAX_TOPIC_ENTRIES = 100_000_000

# A model's step, and the state to start from.
Start = tuple[training.Step, training.TrainState]

_LEAST_INFERENCE_BATCH = 256
_FEW_SCORED_ENTRIES = 10_000_000
_MOST_DOCUMENTS_OF_SHORT_RUN = 50_000


class Update(NamedTuple):
    """A model's parameters and `TopicSettings.tokens` after more documents, and its training."""

    params: Any
    tokens: np.ndarray
    result: training.Result


@dataclasses.dataclass(frozen=True)
class Schedule:
    """A learning rate that halves after `decay_steps` and levels out at a twentieth.

    It does not depend on the number of epochs, so a finished run can be carried on.
    """

    learning_rate: float
    decay_steps: float
    warmup_steps: int = 1

    def __call__(self, step: Any) -> jax.Array:
        """Returns the rate at a step."""
        decay = 1 / (1 + (step / self.decay_steps) ** 4) if self.decay_steps else 1.0
        warmup = (step + 1) / self.warmup_steps
        return self.learning_rate * jnp.minimum(warmup, jnp.maximum(decay, 0.05))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TopicSettings(abc.ABC):
    """A model's settings, with the ways to train it and to read its parameters.

    Attributes:
        name: What the option `model` and saved models call it.
        label: What messages call it.
        dated: Whether it needs each document's period.
        takes_seeds: Whether it follows `FitInputs.anchors`.
        takes_embeddings: Whether it follows `Counted.leads`.
        can_update: Whether it has an `update`.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    dated: ClassVar[bool] = False
    takes_seeds: ClassVar[bool] = False
    takes_embeddings: ClassVar[bool] = False
    can_update: ClassVar[bool] = False
    # The pseudo-counts that a document's embedding gives it. A model that takes any has a field.
    lead_tokens = 0.0

    num_words: int
    num_topics: int
    epochs: int
    batch_size: int
    learning_rate: float
    decay_epochs: float

    @classmethod
    def resolve(cls, size: CorpusSize, options: ModelOptions) -> Self:
        """Fills in the options that the user left out.

        Raises:
            InputError: If an option does not apply to this model, or the model is too large.
        """
        given = changed(options, ModelOptions)
        if foreign := sorted(given.keys() - among(given, cls).keys()):
            raise InputError(f"{cls.label} takes no {foreign[0]}. Leave out `{foreign[0]}`.")
        shape = {"num_words": size.num_words, "num_topics": size.num_topics}
        resolved = shape | cls.defaults(size, options) | given
        _check_size(size.num_topics, size.num_words, resolved.get("embedding_size", 0))
        return cls(**resolved)

    @classmethod
    @abc.abstractmethod
    def defaults(cls, size: CorpusSize, options: ModelOptions) -> dict[str, Any]:
        """Returns the defaults that depend on the corpus or on the options that were given."""

    @abc.abstractmethod
    def prepare(self, inputs: FitInputs, num_batches: int) -> Start:
        """Returns the step and the state to start from."""

    @abc.abstractmethod
    def infer(self, params: Any, bags: Bags, key: jax.Array, samples: int) -> Inference:
        """Runs the model on a batch."""

    @abc.abstractmethod
    def topics(self, params: Any) -> jax.Array:
        """Returns [V, K] probabilities of words in topics."""

    @abc.abstractmethod
    def parameter_shapes(self) -> Any:
        """Returns a pytree like the parameters, to check saved ones against."""

    def stand_in(self, inputs: FitInputs, num_batches: int) -> Start | None:
        """If `prepare` takes long, its step and any state of the same shapes."""
        return None

    def update(self, earlier: Earlier, inputs: FitInputs) -> Update:
        """Trains on from an earlier fit, whose documents are gone."""
        raise NotImplementedError

    def with_topics(self, count: int) -> Self:
        """The settings for an `update` that adds so many topics."""
        return dataclasses.replace(self, num_topics=self.num_topics + count)

    def embeddings_in(self, params: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """Returns the words' and the topics' vectors, if the model has any."""
        return None

    def packer(self, counts: sparse.csr_matrix, periods: np.ndarray | None, batch_size: int) -> Any:
        """Returns what deals documents into batches, such as a `packing.Packer`."""
        return packing.Packer(counts, batch_size)

    def in_few_shapes(self, counts: sparse.csr_matrix, periods: np.ndarray | None) -> Iterable[Any]:
        """Returns batches of new documents; see `packing.in_few_shapes`."""
        return packing.in_few_shapes(counts, np.arange(counts.shape[0]))

    def unused(self) -> dict[str, str]:
        """Why each setting that has no effect has none."""
        return {}

    def fitted(self, state: training.TrainState) -> Any:
        """Returns the parameters that `infer` takes and that are saved."""
        return state.params

    def tokens(self, params: Any, totals: np.ndarray) -> np.ndarray:
        """Returns [K] how many training tokens each topic took, given the [V] words' totals."""
        return topic_totals(self.topic_word(params), totals)

    def prior_proportions(self, params: Any, periods: np.ndarray | None) -> Any:
        """Returns the proportions of a document with no words."""
        return 1 / self.num_topics

    def fit(
        self,
        inputs: FitInputs,
        validate: Callable[[training.TrainState], Mapping[str, float]] | None = None,
        patience: int | None = None,
        start: Callable[[int], Start] | None = None,
    ) -> training.Result:
        """Trains from the model's own start, or from what `start` makes of an epoch's batches."""
        dealer, run = _Dealer(self, inputs.documents), inputs.run
        return training.train(
            *(start(dealer.num_batches) if start else self._compiled_start(inputs, dealer)),
            lambda epoch: dealer.batches(run.seed, epoch),
            epochs=self.epochs,
            key=jax.random.key(run.seed),
            validate=validate,
            patience=patience,
            workdir=run.workdir,
            progress=run.progress,
            description=self.label,
            is_short=dealer.is_short,
        )

    def _compiled_start(self, inputs: FitInputs, dealer: "_Dealer") -> Start:
        """`prepare`, while another core compiles the step, unless that may not be needed."""

        def rehearse() -> None:
            if like := self.stand_in(inputs, dealer.num_batches):
                loop.rehearse(*like, next(dealer.batches(0, 0)), is_short=dealer.is_short)

        if jax.device_count() > 1 or workdirs.has_checkpoint(inputs.run.workdir):
            return self.prepare(inputs, dealer.num_batches)
        with futures.ThreadPoolExecutor(1) as pool:
            rehearsal = pool.submit(rehearse)
            start = self.prepare(inputs, dealer.num_batches)
            rehearsal.result()
        return start

    def topic_word(self, params: Any) -> np.ndarray:
        """Returns the topics as [K, V] doubles that sum to 1."""
        topics = np.asarray(_topics(self, params), np.float64).T
        return np.ascontiguousarray(topics / topics.sum(-1, keepdims=True))

    def proportions(self, params: Any, documents: Counted) -> np.ndarray:
        """Returns [D, K] proportions, which for an empty document with no leads are the prior's."""
        (counts, periods, leads), params = documents, jax.device_put(params)
        result = np.empty((counts.shape[0], self.num_topics), np.float32)
        for batch in _led(self.in_few_shapes(counts, periods), leads):
            real = batch.documents >= 0
            result[batch.documents[real]] = np.asarray(_proportions(self, params, batch))[real]
        empty = (counts.getnnz(1) == 0) & (leads is None or ~leads.any(1))
        result[empty] = self.prior_proportions(params, None if periods is None else periods[empty])
        return result

    def held_out_scores(
        self, params: Any, halves: Counted, seed: int, importance_samples: int
    ) -> dict[str, float]:
        """Returns `perplexity.held_out_scores` for the result of `perplexity.join_halves`."""
        batch_size = max(self.batch_size, _LEAST_INFERENCE_BATCH)
        return perplexity.held_out_scores(
            _Infer(self),
            jax.device_put(params),
            self.packer(halves.counts, halves.periods, batch_size).batches(),
            jax.random.key(seed),
            num_words=self.num_words,
            importance_samples=importance_samples,
            is_short=halves.counts.nnz * importance_samples <= _FEW_SCORED_ENTRIES,
        )


class _Dealer:
    """Deals one window of a training set after another, in batches of one shape."""

    def __init__(self, settings: TopicSettings, documents: TrainingSet[Counted]) -> None:
        @functools.lru_cache(1)
        def packed(number: int) -> tuple[Any, np.ndarray | None]:
            (counts, periods, leads), _ = documents.window(number)
            return settings.packer(counts, periods, settings.batch_size), leads

        self._packed, self._windows = packed, documents.windows
        packers = (packed(number)[0] for number in range(self._windows))
        sizes = np.array([(packer.num_batches, *packer.shape) for packer in packers])
        self.num_batches, self._shape = int(sizes[:, 0].sum()), sizes[:, 1:].max(0).tolist()
        self.is_short = self.num_batches * settings.batch_size <= _MOST_DOCUMENTS_OF_SHORT_RUN

    def batches(self, *seed: int) -> Iterator[Any]:
        """Yields every document once. Equal seeds give equal batches."""
        for number in np.random.default_rng(seed).permutation(self._windows).tolist():
            packer, leads = self._packed(number)
            packer.shape = self._shape
            yield from _led(packer.batches((*seed, number)), leads)


@dataclasses.dataclass(frozen=True)
class _Infer:
    """`settings.infer`, but equal for equal settings, so that they share compiled programs."""

    settings: TopicSettings

    def __call__(self, params: Any, bags: Bags, key: jax.Array, samples: int) -> Inference:
        return self.settings.infer(params, bags, key, samples)


def _led(batches: Iterable[Any], leads: np.ndarray | None) -> Iterable[Any]:
    return batches if leads is None else (Led(x, leads[x.documents]) for x in batches)


def _check_size(num_topics: int, num_words: int, embedding_size: int) -> None:
    """Raises InputError for a model that would exhaust the memory."""
    if num_topics > MAX_TOPICS:
        raise InputError(f"`num_topics` is {num_topics:,}; the limit is {MAX_TOPICS:,}.")
    for name, size in {"num_topics": num_topics, "embedding_size": embedding_size}.items():
        if size * num_words > MAX_TOPIC_ENTRIES:
            raise InputError(
                f"{num_words:,} words times a {name} of {size:,} is over the limit of "
                f"{MAX_TOPIC_ENTRIES:,}. Lower `max_words` or `{name}`."
            )


@functools.partial(compiling.jit_for_one_use, static_argnums=0)
def _topics(settings: TopicSettings, params: Any) -> jax.Array:
    return settings.topics(params)


@functools.partial(compiling.jit_quickly, static_argnums=0)
def _proportions(settings: TopicSettings, params: Any, bags: Bags) -> jax.Array:
    # Proportions involve no draws, so the compiler drops the key and all that uses it.
    return settings.infer(params, bags, jax.random.key(0), 1).proportions
