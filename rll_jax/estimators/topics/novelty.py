"""How unlike a topic model's training texts some others are."""

import dataclasses
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from rll_jax.estimators.topics import assignments
from rll_jax.estimators.topics.assignments import Assignments
from rll_jax.estimators.topics.fitted import FittedTopics
from rll_jax.preprocessing.documents import Documents

# What an unknown word costs in nats, and how many tokens of no evidence every document starts with.
_UNKNOWN_COST = 2.0
_PRIOR_TOKENS = 3
# Beside a cosine: the weight of a nat for each token, and with embeddings that of all the words.
_SURPRISE_WEIGHT = 0.08
_WORDS_WEIGHT = 0.2


@dataclasses.dataclass(frozen=True)
class NewDocuments:
    """Documents with all their words, known to a model or not.

    Attributes:
        model: The model.
        documents: They are `ready`.
        assigned: Their known words' topics.
        unknown_words: [U] all others but stop words.
        unknown: [D, U] counts of those.
    """

    model: FittedTopics
    documents: Documents
    assigned: Assignments
    unknown_words: list[str]
    unknown: sparse.csr_matrix

    @classmethod
    def of(cls, model: FittedTopics, documents: Documents) -> Self:
        """Reads any texts a second time."""
        words: list[str] = []
        unknown = sparse.csr_matrix((len(documents), 0))
        if documents.texts is not None:
            stops, extra = model.options.stop_words, model.options.extra_stop_words
            # With a vocabulary that was given, the texts' language was never sought.
            if isinstance(stops, str) and not model.vocabulary.reader.languages:
                stops = "english"
            words, unknown = model.vocabulary.count_others(documents.texts, stops, extra)
        return cls(model, documents, model.assigned(documents), words, unknown)

    @property
    def lengths(self) -> np.ndarray:
        """[D] their tokens, known or not."""
        return self.documents.lengths + np.asarray(self.unknown.sum(1)).ravel()

    def novelty(self) -> np.ndarray:
        """[D] a distance from the nearest landmarks, plus how little the topics explain."""
        if not len(self.documents):
            return np.zeros(0, np.float32)
        usual, vectors = self.model.baseline, self.documents.embeddings
        scores = 1 - usual.likeness(self.documents.counts, self.unknown)
        scores += _SURPRISE_WEIGHT * self._surprise()
        is_filled = self.lengths > 0
        if vectors is not None:
            scores = _WORDS_WEIGHT * scores + (1 - _WORDS_WEIGHT) * (1 - usual.closeness(vectors))
            is_filled |= self.documents.is_placed & self._has_letters()
        return np.where(is_filled, scores.clip(0), 0).astype(np.float32)

    def novelty_by_text(self) -> np.ndarray:
        """That of each whole text, in which longer paragraphs count for more."""
        scores, sources = self.novelty(), self.documents.text_numbers
        if self.documents.sources is None or not len(scores):
            return scores
        weights = sparse.csr_matrix((self.lengths + 1e-9, (sources, np.arange(len(scores)))))
        return (normalize(weights, "l1") @ scores).astype(np.float32)

    def _surprise(self) -> np.ndarray:
        """[D] the nats for each token by which the topics do worse than the words' frequencies."""
        counts = self.documents.counts
        ratios = self.model.word_frequencies[counts.indices] / self.assigned.probabilities
        losses = assignments.with_entries(counts, counts.data * np.log(ratios.clip(1e-30)))
        totals = losses.sum(1) + _UNKNOWN_COST * self.unknown.sum(1)
        return np.asarray(totals).ravel() / (self.lengths + _PRIOR_TOKENS)

    def _has_letters(self) -> np.ndarray:
        if self.documents.texts is None:
            return np.ones(len(self.documents), bool)
        return np.array([bool(x.strip()) for x in self.documents.prose(has_markup=False)])
