"""Short names for topics, from the phrases of their typical documents or from a language model."""

import collections
import functools
import re
from collections.abc import Callable, Iterator

import numpy as np
from sklearn.preprocessing import normalize

from rll_jax import notes
from rll_jax.estimators.topics.fitted import FittedTopics
from rll_jax.evaluation import coherence, topic_summaries
from rll_jax.preprocessing import markup, phrases
from rll_jax.preprocessing.documents import Documents

Namer = Callable[[str], str]

_DOCUMENTS = 100
_CHARACTERS = 1000
_LEADING_WORDS = 20
_RELEVANCE = 0.6
_LONGEST_PHRASE = 3
# A phrase must be in so many of the typical documents, and then counts for more than a word.
_LEAST_HOLDERS = 3
_PHRASE_BONUS = 3.0
_CANDIDATES = 8
_LONGEST_NAME = 60
_QUOTED_CHARACTERS = 300
_PROMPT = """\
Name the subject that these texts share, in two to four words and in their language.

Its main words: {words}

Typical texts:
{quotes}

Answer with the name alone."""


def suggest(
    model: FittedTopics, documents: Documents, proportions: np.ndarray, namer: Namer | None = None
) -> list[str]:
    """See `TopicModel.suggest_names`. It takes `ready` documents, and their proportions."""
    prose = [] if documents.texts is None else documents.prose(has_markup=False)
    lengths = documents.lengths * (~topic_summaries.repeated(prose) if prose else 1)
    typical = topic_summaries.typical_documents(proportions, lengths, _DOCUMENTS)
    leads, relevance = proportions.argmax(1), coherence.relevance(model.mean_topics, _RELEVANCE)
    find = functools.cache(model.vocabulary.find)
    candidates = []
    for topic, rows in enumerate(typical):
        rows = rows[(rows >= 0) & (leads[rows] == topic)] if len(leads) else rows[:0]
        texts = [markup.remove(prose[row][:_CHARACTERS]) for row in rows if prose]
        ranked = _ranked(model, relevance[topic], texts, find)
        if model.encoder and documents.embeddings is not None and len(rows):
            ranked = _by_meaning(model, ranked, documents.embeddings, rows)
        if namer:
            ranked = [*_asked(namer, model.top_words(10, _RELEVANCE)[topic], texts), *ranked]
        candidates.append(ranked)
    return _distinct(candidates, np.argsort(-proportions.sum(0), kind="stable"))


def _ranked(
    model: FittedTopics, relevance: np.ndarray, texts: list[str], find: Callable[[str], int | None]
) -> list[str]:
    """Common phrases of the topic's own words, and a pair of those words, the best first."""
    columns = coherence.top_words(relevance, _LEADING_WORDS).tolist()
    weights = {column: relevance[column] / relevance[columns[0]] for column in columns}
    holders = collections.Counter(
        run for text in texts for run in dict.fromkeys(_runs(model, text, weights, find))
    )
    words = [model.vocabulary.words[column].replace("_", " ") for column in columns]
    scores = {}
    for run, count in holders.items():
        if count >= _LEAST_HOLDERS:
            weight = np.mean([weights[column] for column in map(find, run) if column in weights])
            scores[" ".join(run)] = _PHRASE_BONUS * weight**0.5 * (count / len(texts)) ** 0.5
    # A pair of words with a comma stands in where no phrase is common.
    others = [word for word in words[1:] if not _are_alike(word, words[0])] or words[1:]
    for place, other in enumerate(others[:3]):
        scores[f"{words[0]}, {other}"] = 0.8 - 0.1 * place
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    return [name.replace("_", " ") for name in ranked[:_CANDIDATES]] or words


def _runs(
    model: FittedTopics, text: str, weights: dict[int, float], find: Callable[[str], int | None]
) -> Iterator[tuple[str, ...]]:
    """Runs from one of the topic's words to another, with at most a stop word between."""
    words = [x for piece in model.vocabulary.reader.prose(text).split() for x in _plain(piece)]
    columns = [find(word) if word else None for word in words]
    for start in (place for place, column in enumerate(columns) if column in weights):
        for end in range(start + 1, min(start + _LONGEST_PHRASE, len(words))):
            last = columns[end]
            if last in weights and not any(_are_alike(x, words[end]) for x in words[start:end]):
                yield tuple(words[start : end + 1])
            elif last is not None or not words[end]:
                break


def _are_alike(word: str, other: str) -> bool:
    """Whether they may be forms of one word, as "car" and "cars" are."""
    length = min(len(word), len(other), 4)
    return word == other or (length > 2 and word[:length] == other[:length])


_plain = functools.lru_cache(1 << 16)(phrases.plain_words)


def _by_meaning(
    model: FittedTopics, names: list[str], embeddings: np.ndarray, rows: np.ndarray
) -> list[str]:
    """Ranks names by how much nearer they are to the topic's documents than to all."""
    assert model.encoder is not None
    with notes.silenced():
        vectors = normalize(model.encoder.embed(names, model.options))
    scores = vectors @ (normalize(embeddings[rows]).mean(0) - normalize(embeddings).mean(0))
    scores -= [0.05 * ("," in name) for name in names]  # A phrase reads better than a pair.
    return [names[place] for place in np.argsort(-scores, kind="stable")]


def _asked(namer: Namer, words: list[str], texts: list[str]) -> list[str]:
    """The first line of the answer, if there is any."""
    quotes = (f"- {' '.join(text.split())[:_QUOTED_CHARACTERS]}" for text in texts[:5])
    answer = namer(_PROMPT.format(words=", ".join(words), quotes="\n".join(quotes) or "(none)"))
    line = re.split(r"[\r\n]", str(answer or "").strip())[0]
    name = line.strip(" \t\"'“”*#`.")[:_LONGEST_NAME].strip()
    return [name] if name else []


def _distinct(candidates: list[list[str]], order: np.ndarray) -> list[str]:
    """Each topic in turn takes its best name that is still free."""
    names, taken = [""] * len(candidates), set()
    for topic in order:
        free = (name for name in candidates[topic] if name.casefold() not in taken)
        name = next(free, f"{candidates[topic][0]} {topic}")
        names[topic] = name[:1].upper() + name[1:]
        taken.add(name.casefold())
    return names
