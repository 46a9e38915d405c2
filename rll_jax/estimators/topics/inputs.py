"""What a topic model is given to fit: counted documents, their size, and the run."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from rll_jax.estimators.run import Run
from rll_jax.estimators.topics.word_statistics import word_totals
from rll_jax.io.embeddings import Embeddings
from rll_jax.training.training_set import TrainingSet

_MOST_BATCH_TOKENS = 500_000


class Counted(NamedTuple):
    """Documents as a model reads them.

    Attributes:
        counts: [documents, words].
        periods: Each one's period, or -1 if it has no date, for a model of topics over time.
        leads: [documents, topics] see `bags.Led`, if there are document embeddings.
    """

    counts: sparse.csr_matrix
    periods: np.ndarray | None = None
    leads: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Counted":
        """Some of the documents. A large corpus is not copied if all of it is wanted."""
        if np.array_equal(rows, np.arange(self.counts.shape[0])):
            return self
        return Counted(*(None if values is None else values[rows] for values in self))


@dataclasses.dataclass(frozen=True)
class FitInputs:
    """One fit's data and surroundings.

    Attributes:
        documents: None is empty. A model's start reads only the `sample` that is in memory.
        run: The seed and the folder.
        embeddings: Word vectors from the user's file, if any.
        anchors: [words, topics] tokens that the topics are taken to have seen already, if any.
        seeded: [words, topics] those of them that are seed words.
    """

    documents: TrainingSet[Counted]
    run: Run
    embeddings: Embeddings | None = None
    anchors: np.ndarray | None = None
    seeded: np.ndarray | None = None

    @classmethod
    def of(cls, documents: Counted, run: Run) -> Self:
        """For documents that are all in memory."""
        return cls(TrainingSet(documents), run)

    @property
    def counts(self) -> sparse.csr_matrix:
        """Those of the documents in memory."""
        return self.documents.sample.counts

    def first_stage(self, name: str) -> "FitInputs":
        """The inputs of a fit that gives a start, from the documents in memory alone."""
        growth = np.float32(self.documents.growth)
        anchors = None if self.anchors is None else self.anchors / growth
        sample = TrainingSet(self.documents.sample)
        return FitInputs(sample, self.run.stage(name), self.embeddings, anchors, self.seeded)


class Earlier(NamedTuple):
    """A fitted model that is to learn more documents.

    Attributes:
        params: Its parameters.
        tokens: See `TopicSettings.tokens`.
        num_words: The size of its vocabulary, to whose end any new words were added.
        new_periods_before: How many periods were added ahead of its own.
        new_topics: [V, n] the tokens that any further topics start from.
    """

    params: Any
    tokens: np.ndarray
    num_words: int
    new_periods_before: int
    new_topics: np.ndarray


class CorpusSize(NamedTuple):
    """What defaults may depend on. `lead_tokens` is the setting of ETM."""

    num_documents: int
    num_words: int
    num_tokens: float
    num_topics: int
    num_periods: int = 1
    years_per_period: float = 1
    lead_tokens: float = 0.0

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
