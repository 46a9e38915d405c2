"""Fixed splits of two corpora, and one way to score the topics that any program finds in them."""

import re
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from rll_jax.data import corpora
from rll_jax.evaluation import coherence
from rll_jax.preprocessing.vocabulary import Vocabulary

# Each corpus's vocabulary size, unless another is asked for.
CORPORA = {"20newsgroups": 2000, "un_debates": 12_000}

_WORD = re.compile(r"\b[a-z]{3,}\b")
_EM_STEPS = 30
_PRIOR_TOKENS = 10


class Split(NamedTuple):
    """Training counts, and the two halves of each test document. Periods count years from 0."""

    train: sparse.csr_matrix
    observed: sparse.csr_matrix
    held_out: sparse.csr_matrix
    train_periods: np.ndarray
    test_periods: np.ndarray


def load(corpus: str, words: int, *, validation: bool, data_dir: str | None) -> Split:
    """Reads a corpus. With `validation` its test documents go unused, and others stand in."""
    whole, test = corpora.read_corpus(corpus, data_dir=data_dir)
    tenth = np.arange(len(whole)) % 10
    if test is None:
        scored = 4 if validation else 9
        train, test = whole.take((tenth != scored) & (tenth != 9)), whole.take(tenth == scored)
    elif validation:
        train, test = whole.take(tenth != 0), whole.take(tenth == 0)
    else:
        train = whole
    (train_texts, train_years), (test_texts, test_years) = _documents(train), _documents(test)
    vocabulary, counts = Vocabulary.fit(
        map(_words, train_texts), max_words=words, min_documents=1, stop_words=ENGLISH_STOP_WORDS
    )
    observed, held_out = vocabulary.halves(map(_words, test_texts))
    trained, tested, first = counts.getnnz(1) > 0, observed.getnnz(1) > 0, train_years.min()
    return Split(
        counts[trained],
        observed[tested],
        held_out[tested],
        train_years[trained] - first,
        test_years[tested] - first,
    )


def score(topic_word: np.ndarray, split: Split) -> dict[str, float]:
    """Scores [K, V] topics, or [T, K, V] with a slice for each year. No model's encoder is used."""
    slices = topic_word.reshape(-1, *topic_word.shape[-2:])
    periods = split.test_periods * (topic_word.ndim == 3)
    log_likelihood = sum(
        _completion(topics, split.observed[periods == t], split.held_out[periods == t])
        for t, topics in enumerate(slices)
    )
    npmi, unseen = (
        float(np.mean([coherence.npmi(topics, reference) for topics in slices]))
        for reference in (split.train, split.observed + split.held_out)
    )
    diversity = float(np.mean([coherence.diversity(topics) for topics in slices]))
    return {
        "perplexity": float(np.exp(-log_likelihood / split.held_out.sum())),
        "coherence": npmi,
        "diversity": diversity,
        "quality": npmi * diversity,
        "test_coherence": unseen,
    }


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _documents(corpus: corpora.Corpus) -> tuple[list[str], np.ndarray]:
    """Messages stay whole, and dated speeches are cut where a line ends a sentence."""
    assert corpus.texts is not None
    if corpus.times is None:
        return corpus.texts, np.zeros(len(corpus), int)
    pieces = [text.split(".\n") for text in corpus.texts]
    years = np.repeat(np.array(corpus.times, int), list(map(len, pieces)))
    return [piece for speech in pieces for piece in speech], years


def _completion(
    topics: np.ndarray, observed: sparse.csr_matrix, held_out: sparse.csr_matrix
) -> float:
    """The second halves' log-probability, under proportions that EM fits to the first."""
    by_word = np.ascontiguousarray(topics.T / topics.sum(1, dtype=float))

    def mixed(proportions: np.ndarray, counts: sparse.csr_matrix) -> np.ndarray:
        documents, words = counts.tocoo().coords
        return np.einsum("nk,nk->n", proportions[documents], by_word[words]) + 1e-12

    proportions, ratios = np.ones((observed.shape[0], len(topics))), observed.astype(float)
    for _ in range(_EM_STEPS):
        ratios.data = observed.data / mixed(proportions, observed)
        proportions = proportions * (ratios @ by_word) + _PRIOR_TOKENS / len(topics)
    proportions /= proportions.sum(1, keepdims=True)
    return float(held_out.data @ np.log(mixed(proportions, held_out)))
