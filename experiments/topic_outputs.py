"""Scores a fitted topic model, and writes what rll-topics leaves behind."""

import contextlib
import pathlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from rll_jax.errors import InputError
from rll_jax.estimators.topic_model import TopicModel
from rll_jax.evaluation import coherence
from rll_jax.reports import spreadsheet, topic_results, topics

from . import cli
from .documents import Documents

# Scores settle long before a large corpus is used up.
_SCORED_DOCUMENTS = 10_000
_REFERENCE_DOCUMENTS = 50_000


def held_out_scores(model: TopicModel, documents: Documents) -> dict[str, float]:
    """`model.evaluate` on a bounded sample; nothing if no document has two known words."""
    sample = documents.sample(_SCORED_DOCUMENTS)
    inputs = sample.inputs(model.vocabulary_)
    if not len(sample) or model.count(inputs).sum(axis=1).max() < 2:
        return {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # About their dates.
        return model.evaluate(inputs, times=sample.dates)


def topic_scores(model: TopicModel, train: Documents) -> tuple[dict[str, float], np.ndarray]:
    """Coherence and diversity of the topics, averaged over any periods, and each topic's NPMI."""
    topic_word = model.topic_word_.mean(0) if model.periods_ else model.topic_word_
    reference = train.sample(_REFERENCE_DOCUMENTS)
    npmi = coherence.npmi(topic_word, model.count(reference.inputs()))
    scores = {"npmi": float(npmi.mean()), "diversity": coherence.diversity(topic_word)}
    scores["quality"] = scores["npmi"] * scores["diversity"]
    if texts := reference.sample(_SCORED_DOCUMENTS).corpus.texts:
        windowed = coherence.windowed_npmi(topic_word, model._vocabulary.encode(texts))
        scores["windowed_npmi"] = float(windowed.mean())
    return scores, npmi


def write(
    folder: pathlib.Path,
    model: TopicModel,
    everything: Documents,
    train: Documents,
    test: Documents,
    settings: Mapping[str, Any],
    comparison: Sequence[Mapping[str, float]],
) -> dict[str, Any]:
    """Writes the report, its tables, metrics.json and settings.flags, and returns the metrics."""
    corpus, notes = everything.corpus, [*everything.corpus.notes, *test.corpus.notes, *model.notes_]
    counts = model.count(everything.inputs())
    lengths = np.asarray(counts.sum(axis=1)).ravel()
    with collecting(notes):
        proportions = model.transform(counts, times=everything.dates)
    quality, npmi = topic_scores(model, train)
    scores = held_out_scores(model, test) | quality
    tracked = settings["track_words"] or ()
    embedded = hasattr(model, "word_embeddings_")
    word_neighbours = {}
    for word in tracked if embedded else ():
        try:
            word_neighbours[word] = _neighbours(model, word)
        except InputError as error:
            notes.append(str(error))
    results = topic_results.Results(
        topic_word=model.topic_word_,
        vocabulary=model.vocabulary_,
        proportions=proportions,
        lengths=lengths,
        ids=corpus.ids,
        texts=corpus.texts,
        scores=scores,
        scored_on=f"{len(test.sample(_SCORED_DOCUMENTS)):,} held-out documents"
        if len(test)
        else "",
        coherence=npmi,
        topic_neighbours=[_neighbours(model, k) for k in range(len(npmi) * embedded)],
        word_neighbours=word_neighbours,
        comparison=comparison,
        groups=corpus.groups,
        group_name=settings["group_column"] or "group",
        timeline=timeline(model, everything, tracked) if model.periods_ else None,
        history=model.history_,
        title=f"Topics of {pathlib.Path(settings['data']).name}",
        notes=list(dict.fromkeys(notes)),
        settings={name: value for name, value in settings.items() if value is not None},
    )
    topics.write_report(folder, results)
    if settings["paragraphs"]:
        spreadsheet.write_csv(
            folder / "text_topics.csv", _by_text(everything, proportions, lengths)
        )
    metrics = {"num_topics": len(npmi), **scores} | (
        {"comparison": comparison} if comparison else {}
    )
    cli.write_summary(folder, settings, metrics)
    return metrics


def timeline(
    model: TopicModel, documents: Documents, tracked: Sequence[str]
) -> topic_results.Timeline:
    """The report's view of a dynamic model. Undated documents count in no period."""
    assert model._calendar is not None and documents.dates is not None
    periods, dated = np.full(len(documents), -1), ~np.isnat(documents.dates)
    periods[dated] = model._calendar.index(documents.dates[dated])[0]
    return topic_results.Timeline(
        periods=model._calendar.labels,
        document_periods=periods,
        word_bands=word_bands(model),
        band_label="90% credible intervals, with the word embeddings taken as known",
        track_words=tracked,
    )


def word_bands(model: TopicModel) -> Callable[[int, np.ndarray], Any]:
    """`model.word_trends`' bands, by word number."""
    return lambda topic, words: model.word_trends(topic, [model.vocabulary_[i] for i in words])[1:]


@contextlib.contextmanager
def collecting(notes: list[str]) -> Iterator[None]:
    """Turns an estimator's warnings into notes."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield
    notes += [str(item.message) for item in caught or () if item.category is UserWarning]


def _neighbours(model: TopicModel, to: str | int) -> list[str]:
    return [word for word, _ in model.nearest_words(to)]


def _by_text(documents: Documents, proportions: np.ndarray, lengths: np.ndarray) -> dict[str, Any]:
    """Each whole text's proportions: its paragraphs', weighted by their lengths."""
    _, first = np.unique(documents.sources, return_index=True)
    # The tiny weight gives a text with no known word the prior's proportions.
    weights = sparse.csr_matrix((lengths + 1e-9, (documents.sources, np.arange(len(lengths)))))
    return {
        "id": [documents.corpus.ids[row].rpartition("#")[0] for row in first],
        "empty": np.bincount(documents.sources, lengths) == 0,
        **topic_results.topic_columns((normalize(weights, "l1") @ proportions).astype(np.float32)),
    }
