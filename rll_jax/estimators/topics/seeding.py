"""Seed words, which steer the first topics, as in keyATM and seeded LDA."""

import contextlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse
from sklearn.preprocessing import normalize

from rll_jax import notes, rules
from rll_jax.errors import InputError, quoted
from rll_jax.estimators.topics.word_statistics import word_totals
from rll_jax.preprocessing.vocabulary import Vocabulary

Seeds = Mapping[str, Iterable[str]]

_LEAST_SHARE_WITH_SEED = 0.2
_LEAST_LIFT = 2.0
_BALLAST = 1.5


def _parsed(value: Any) -> dict[str, list[str]] | None:
    """
    >>> _parsed("Climate: warming, sea level; Trade: tariffs")
    {'Climate': ['warming', 'sea level'], 'Trade': ['tariffs']}
    """
    if isinstance(value, str) and value.startswith("{"):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, str):
        entries = [x.partition(":")[::2] for x in re.split(r"[;\n]", value) if x.strip()]
    elif isinstance(value, Mapping):
        entries = list(value.items())
    else:
        return None
    seeds = {}
    for name, words in entries:
        listed = words.split(",") if isinstance(words, str) else words if np.iterable(words) else ()
        seeds[str(name).strip()] = [x for word in listed if (x := str(word).strip())]
    return seeds if len(seeds) == len(entries) and all([*seeds, *seeds.values()]) else None


RULE = rules.Rule(
    "distinct names with their words, as in 'Climate: warming, emissions; Trade: tariffs'",
    lambda value: _parsed(value) is not None,
    _parsed,
)


def by_name(option: str | Seeds | None) -> dict[str, list[str]]:
    """Each topic's seeds, from the option in any of its forms."""
    return _parsed(option) or {}


def spell(seeds: Seeds) -> str:
    """Seeds as a flag takes them, which is as JSON if they hold its punctuation."""
    text = "; ".join(f"{name}: {', '.join(words)}" for name, words in seeds.items())
    return text if by_name(text) == seeds else json.dumps(seeds, ensure_ascii=False)


def anchors(
    seeds: Seeds, vocabulary: Vocabulary, counts: sparse.csr_matrix, num_topics: int
) -> np.ndarray:
    """[V, K] pseudo-counts: a seeded topic is taken to have seen all its seeds' tokens once more.

    Raises:
        InputError: If there are too few topics, or none of a topic's seeds occurs.
    """
    if len(seeds) > num_topics:
        raise InputError(f"`seeds` names {len(seeds)} topics, and `num_topics` is {num_topics}.")
    totals, marks = word_totals(counts), np.zeros((len(vocabulary), num_topics))
    for topic, (name, words) in enumerate(seeds.items()):
        columns = {word: vocabulary.find(word) for word in words}
        missing = [word for word, column in columns.items() if column is None or not totals[column]]
        if missing:
            message = (
                f"Of the `seeds` of {name!r}, the vocabulary lacks {quoted(missing)}. A word may "
                "be too rare, too common or a stop word, and a phrase needs `phrases`."
            )
            if len(missing) == len(columns):
                raise InputError(message)
            notes.warn(message)
        marks[np.array([x for word, x in columns.items() if word not in missing]), topic] = 1
    return (normalize(marks, "l1") * totals[:, None]).astype(np.float32)


def ballast(counts: sparse.csr_matrix, seeded: np.ndarray) -> np.ndarray:
    """[V, K] more pseudo-counts, which keep the topic of a small subject from taking on others.

    A topic would rather grow to an even share of the corpus. So one whose documents, those with its
    `anchors`, fall short of that is taken to have seen their particular words many times.
    """
    totals, result = word_totals(counts), np.zeros_like(seeded)
    even = totals.sum() / seeded.shape[1]
    for topic in np.flatnonzero(seeded.any(0)):
        own = counts[counts[:, seeded[:, topic] > 0].getnnz(1) > 0]
        # The shorter a document, the more of it is about its seed, so all weigh the same.
        words = word_totals(normalize(own, "l1")) / own.shape[0]
        excess = (words - _LEAST_LIFT * totals / totals.sum()).clip(0)
        shortfall = max(even - own.sum(), 0)
        result[:, topic] = _BALLAST * shortfall * excess / max(excess.sum(), 1e-9)
    return result


def document_shares(counts: sparse.csr_matrix, anchors: np.ndarray) -> np.ndarray:
    """[D, seeded topics] the share of each document's tokens that are a topic's seeds."""
    return normalize(counts, "l1") @ (anchors[:, anchors.any(0)] > 0)


def order(affinities: np.ndarray) -> np.ndarray:
    """[K] clusters, led by one for each seeded topic, given [seeded topics, K] affinities."""
    _, first = optimize.linear_sum_assignment(affinities, maximize=True)
    return np.append(first, np.setdiff1d(np.arange(affinities.shape[1]), first))


def steered(clusters: np.ndarray, counts: sparse.csr_matrix, anchors: np.ndarray) -> np.ndarray:
    """Puts the words of documents with seeds in place of the [V, K] clusters most like them."""
    of_seeds = counts.T @ document_shares(counts, anchors)
    seeded = of_seeds.shape[1]
    clusters = clusters[:, order((anchors[:, :seeded] > 0).T @ normalize(clusters, "l1"))]
    scaled = of_seeds * clusters.sum(0).mean() / of_seeds.sum(0).clip(1e-9)
    return np.hstack([scaled, clusters[:, seeded:]])


class Held(NamedTuple):
    """How many texts a seeded topic leads, and how many of those hold one of its seeds."""

    texts: int
    with_seed: int

    @property
    def has_drifted(self) -> bool:
        """Whether so few do that the topic is likely about something else."""
        return self.with_seed < _LEAST_SHARE_WITH_SEED * self.texts


def warn_of_drift(counts: Mapping[int, Held], names: Sequence[str]) -> None:
    """Says how well each seeded topic kept to its seeds."""
    for topic, held in counts.items():
        said = (
            f"The topic {names[topic]!r} is the largest in {held.texts:,} texts, of which "
            f"{held.with_seed:,} hold one of its `seeds`."
        )
        if held.has_drifted:
            notes.warn(
                f"{said} It has drifted, and may be about something else. Read its typical texts, "
                "give it more seeds, or raise `num_topics`."
            )
        else:
            notes.add(said)
