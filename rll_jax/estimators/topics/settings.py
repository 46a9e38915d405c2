"""What the settings of all topic models share.

A model's settings are a frozen dataclass whose fields are the `TopicModel` options that it takes,
all resolved. They are saved with the model, so a later change of defaults cannot alter a saved one.
"""

import abc
import dataclasses
import functools
import pathlib
from collections.abc import Callable, Iterable, Mapping
from concurrent import futures
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from rll_jax import training
from rll_jax.errors import InputError
from rll_jax.estimators.topics import spilled
from rll_jax.estimators.topics.word_statistics import topic_totals, word_totals
from rll_jax.evaluation import perplexity
from rll_jax.io.embeddings import Embeddings
from rll_jax.models.topics.bags import Bags, Inference, Led
from rll_jax.training import loop, packing

MAX_TOPICS = 2000
MAX_TOPIC_ENTRIES = 100_000_000

_LEAST_INFERENCE_BATCH = 256
_MOST_BATCH_TOKENS = 500_000


@dataclasses.dataclass(frozen=True)
class FitInputs:
    """One fit's data and surroundings.

    Attributes:
        counts: [documents, words], with no empty document.
        seed: Fixes every draw.
        workdir: Where checkpoints go, if anywhere.
        progress: Whether to show a progress bar.
        embeddings: Word vectors from the user's file, if any.
        periods: Each document's period, for a model of topics over time.
        leads: [documents, topics] see `bags.Led`, if there are document embeddings.
        anchors: [words, topics] tokens that the topics are taken to have seen already, if any.
        rest: The other documents, if `counts` is a sample.
    """

    counts: sparse.csr_matrix
    seed: int
    workdir: pathlib.Path | None = None
    progress: bool | None = None
    embeddings: Embeddings | None = None
    periods: np.ndarray | None = None
    leads: np.ndarray | None = None
    anchors: np.ndarray | None = None
    rest: spilled.Rest | None = None

    @property
    def growth(self) -> float:
        """How many times as large as `counts` the corpus is."""
        return 1 + self.rest.spill.count / self.counts.shape[0] if self.rest else 1

    def stage(self, name: str) -> Self:
        """The inputs of a first stage, which has its own checkpoints and reads only `counts`."""
        anchors = None if self.anchors is None else self.anchors / np.float32(self.growth)
        workdir = self.workdir and self.workdir / name
        return dataclasses.replace(self, workdir=workdir, anchors=anchors, rest=None)


class CorpusSize(NamedTuple):
    """What defaults may depend on."""

    num_documents: int
    num_words: int
    num_tokens: float
    num_topics: int

    @classmethod
    def of(cls, counts: sparse.csr_matrix, num_topics: int, growth: float = 1) -> "CorpusSize":
        """Measures a corpus, or one that is `growth` times as large."""
        tokens = growth * float(word_totals(counts).sum())
        return cls(round(growth * counts.shape[0]), counts.shape[1], tokens, num_topics)

    def batch_size(self) -> int:
        """A fortieth of the corpus, within what keeps a step efficient and small."""
        most = min(2048, _MOST_BATCH_TOKENS * self.num_documents / max(self.num_tokens, 1))
        return int(max(min(-(-self.num_documents // 40), most), 32))

    def epochs(self, steps: int, batch_size: int, most: int) -> int:
        """The epochs that make about this many steps."""
        return int(np.clip(round(steps / -(-self.num_documents // batch_size)), 2, most))

    def word_prior(self) -> float:
        """A prior that weighs about a thirtieth of the corpus."""
        share = self.num_tokens / 30 / (self.num_words * self.num_topics)
        return float(np.clip(round(share, 3), 0.05, 0.2))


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
        return self.learning_rate * jnp.minimum(
            (step + 1) / self.warmup_steps, jnp.maximum(decay, 0.05)
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TopicSettings(abc.ABC):
    """A model's settings, with the ways to train it and to read its parameters."""

    label: ClassVar[str]
    dated: ClassVar[bool] = False

    num_words: int
    num_topics: int
    epochs: int
    batch_size: int
    learning_rate: float
    decay_epochs: float

    @classmethod
    def resolve(cls, size: CorpusSize, options: Mapping[str, Any]) -> Self:
        """Fills in the options that the user left out.

        Raises:
            InputError: If an option does not apply to this model, or the model is too large.
        """
        if unused := sorted(options.keys() - {field.name for field in dataclasses.fields(cls)}):
            raise InputError(f"{cls.label} takes no {unused[0]}. Leave out `{unused[0]}`.")
        shape = {"num_words": size.num_words, "num_topics": size.num_topics}
        resolved = shape | cls.defaults(size, options) | dict(options)
        _check_size(size.num_topics, size.num_words, resolved.get("embedding_size", 0))
        return cls(**resolved)

    @classmethod
    @abc.abstractmethod
    def defaults(cls, size: CorpusSize, options: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the defaults that depend on the corpus or on the options that were given."""

    @abc.abstractmethod
    def prepare(
        self, inputs: FitInputs, num_batches: int
    ) -> tuple[training.Step, training.TrainState]:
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

    def stand_in(
        self, inputs: FitInputs, num_batches: int
    ) -> tuple[training.Step, training.TrainState] | None:
        """If `prepare` takes long, its step and any state of the same shapes."""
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

    def tokens(self, params: Any, totals: np.ndarray | None) -> np.ndarray:
        """[K] how many training tokens each topic took, or 0 if the [V] words' totals are lost."""
        if totals is None:
            return np.zeros(self.num_topics, np.float32)
        return topic_totals(self.topic_word(params), totals)

    def prior_proportions(self, params: Any, periods: np.ndarray | None) -> Any:
        """Returns the proportions of a document with no words."""
        return 1 / self.num_topics

    def fit(
        self,
        inputs: FitInputs,
        validate: Callable[[training.TrainState], Mapping[str, float]] | None = None,
        patience: int | None = None,
        prepare: Callable[[FitInputs, int], tuple[training.Step, training.TrainState]]
        | None = None,
    ) -> training.Result:
        """Trains the model, from its own start or another; see `training.train`."""
        sample = inputs.counts, inputs.periods
        if rest := inputs.rest:
            packer: Any = spilled.WindowPacker(
                lambda turn: self.packer(*rest.window(turn, *sample), self.batch_size),
                rest.spill.windows,
            )
        else:
            packer = self.packer(*sample, self.batch_size)

        def rehearse() -> None:
            if like := self.stand_in(inputs, packer.num_batches):
                loop.rehearse(*like, next(iter(_led(packer.batches(), inputs.leads))))

        with futures.ThreadPoolExecutor(1) as pool:  # Another core compiles while this one starts.
            is_plain = prepare is None and rest is None and jax.device_count() == 1
            compiling = pool.submit(rehearse if is_plain else lambda: None)
            start = (prepare or self.prepare)(inputs, packer.num_batches)
            compiling.result()
        return training.train(
            *start,
            lambda epoch: _led(packer.batches((inputs.seed, epoch)), inputs.leads),
            epochs=self.epochs,
            key=jax.random.key(inputs.seed),
            validate=validate,
            patience=patience,
            workdir=inputs.workdir,
            progress=inputs.progress,
            description=self.label,
        )

    def topic_word(self, params: Any) -> np.ndarray:
        """Returns the topics as [K, V] doubles that sum to 1."""
        topics = np.asarray(_topics(self, params), np.float64).T
        return np.ascontiguousarray(topics / topics.sum(-1, keepdims=True))

    def proportions(
        self,
        params: Any,
        counts: sparse.csr_matrix,
        periods: np.ndarray | None = None,
        leads: np.ndarray | None = None,
    ) -> np.ndarray:
        """Returns [D, K] proportions, which for an empty document with no leads are the prior's."""
        params = jax.device_put(params)
        result = np.empty((counts.shape[0], self.num_topics), np.float32)
        for batch in _led(self.in_few_shapes(counts, periods), leads):
            real = batch.documents >= 0
            result[batch.documents[real]] = np.asarray(_proportions(self, params, batch))[real]
        empty = (counts.getnnz(1) == 0) & (leads is None or ~leads.any(1))
        result[empty] = self.prior_proportions(params, None if periods is None else periods[empty])
        return result

    def held_out_scores(
        self,
        params: Any,
        halves: sparse.csr_matrix,
        seed: int,
        importance_samples: int,
        periods: np.ndarray | None = None,
    ) -> dict[str, float]:
        """Returns `perplexity.held_out_scores` for the result of `perplexity.join_halves`."""
        return perplexity.held_out_scores(
            _Infer(self),
            jax.device_put(params),
            self.packer(halves, periods, max(self.batch_size, _LEAST_INFERENCE_BATCH)).batches(),
            jax.random.key(seed),
            num_words=self.num_words,
            importance_samples=importance_samples,
        )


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


@functools.partial(jax.jit, static_argnums=0)
def _topics(settings: TopicSettings, params: Any) -> jax.Array:
    return settings.topics(params)


@functools.partial(jax.jit, static_argnums=0)
def _proportions(settings: TopicSettings, params: Any, bags: Bags) -> jax.Array:
    # Proportions involve no draws, so the compiler drops the key and all that uses it.
    return settings.infer(params, bags, jax.random.key(0), 1).proportions
