"""Scores a topic model, and assembles its report. All documents here are counted in its words."""

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rll_jax import atomic, notes
from rll_jax.estimators.topics import copies, findings, fitting, naming
from rll_jax.estimators.topics.fitted import FittedTopics
from rll_jax.evaluation import coherence
from rll_jax.io import values
from rll_jax.io.corpora import Corpus
from rll_jax.preprocessing.design import Design
from rll_jax.preprocessing.documents import Documents
from rll_jax.reports import topic_results, topics
from rll_jax.reports.spreadsheet import beside, writing
from rll_jax.workflows import topic_methods, topic_regression
from rll_jax.workflows.results import Context, Report

# Scores settle long before a large corpus is used up.
_SCORED_DOCUMENTS = 10_000
_REFERENCE_DOCUMENTS = 50_000
_SHORT_TEXT_WORDS = 20
_MOST_GROUPS_FOR_WORDING = 250
_BAND_LABEL = "only the least uncertainty that there is, and are not calibrated intervals"
_TIP = notes.Tip(
    'These texts are short, and share few words. With ETM, `encoder="auto"` downloads a pretrained '
    "model (91 MB for English, else 471) and groups them by their meaning as well, which gives far "
    "cleaner topics."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AboutTexts:
    """What else is known of the whole texts.

    Attributes:
        group_name: What the documents' groups are.
        numbers: A table with a row for each. The means of its columns of numbers are shown.
        clusters: A number for each, which related ones share.
        periods: For a static model, what `calendar.binned` makes of their dates.
        design: A regression to run.
        effects: Or else the result of one.
        sampled_from: If they are a sample, how many there are in all.
    """

    group_name: str = "group"
    numbers: pd.DataFrame | None = None
    clusters: np.ndarray | None = None
    periods: tuple[list[str], np.ndarray] | None = None
    design: Design | None = None
    effects: pd.DataFrame | None = None
    sampled_from: int | None = None


def make(
    model: FittedTopics,
    context: Context,
    *,
    shown: Documents,
    reference: Documents,
    test: Documents,
    track_words: Sequence[str] = (),
    comparison: Sequence[Mapping[str, float]] = (),
    corpus: Corpus | None = None,
    about: AboutTexts,
    stability: np.ndarray | None = None,
    suffix: str = ".csv",
    listed: Mapping[str, Path] | None = None,
) -> Report:
    """Reports on a fitted model.

    Args:
        model: The model.
        context: What else the page says.
        shown: The documents whose topics are listed, which are `ready`.
        reference: Those in which coherence is measured.
        test: Those on which the perplexities are.
        track_words: Words to follow along time, and to list the nearest words of.
        comparison: The validation scores of each number of topics that was tried.
        corpus: What was read to make `shown`.
        about: What else is known of its texts.
        stability: The result of `TopicModel.stability`.
        suffix: That of the tables with a row for each document.
        listed: Those tables, if `list_documents` has written them.
    """
    placed, _ = _placed(model, shown, corpus, track_words)
    if model.guide is None and shown.texts and np.median(reference.lengths) < _SHORT_TEXT_WORDS:
        notes.add(_TIP)
    quality, npmi = topic_scores(model, reference)
    scores = held_out_scores(model, test) | quality
    scores |= {} if stability is None else {"stability": float(stability.mean())}
    of_texts = _findings(model, shown, placed, about)
    embedded = model.settings.embeddings_in(model.params) is not None
    if track_words and not embedded:
        notes.unused("the model has neither periods nor embeddings", track_words=track_words)
    known = [word for word in track_words if model.vocabulary.find(word) is not None]
    notes.add(*(f"{word!r} is not in the vocabulary." for word in track_words if word not in known))
    results = dataclasses.replace(
        placed,
        stability=stability,
        texts=shown.texts and [_excerpt(text) for text in shown.texts],
        scores=scores,
        scored_on=f"{len(test.sample(_SCORED_DOCUMENTS)):,} test documents" if len(test) else "",
        coherence=npmi,
        topic_neighbours=[_neighbours(model, k) for k in range(len(npmi)) if embedded],
        word_neighbours={word: _neighbours(model, word) for word in known if embedded},
        comparison=comparison,
        **of_texts,
        history=model.history,
        **context.about("Topic report"),
    )
    results = dataclasses.replace(results, methods=topic_methods.paragraph(model, results))
    metrics: dict[str, Any] = {"num_topics": len(npmi), **scores}
    metrics |= {"comparison": comparison} if comparison else {}
    page = topics.build(results, listed or topics.by_document(results, suffix))
    return Report(page, metrics, context.settings)


def _findings(
    model: FittedTopics, shown: Documents, placed: topic_results.Results, about: AboutTexts
) -> dict[str, Any]:
    """The fields of `Results` that say what the topics show of these texts."""
    is_as_fitted = len(model.edits.members) == model.settings.num_topics and not model.splits
    origins = model.origins
    fields: dict[str, Any] = {
        "origins": () if is_as_fitted else [[origins[x] for x in k] for k in model.edits.members],
        "suggested": naming.suggest(model, shown, placed.proportions),
        "seeded": fitting.seed_counts(model, shown, placed.proportions),
        "is_left_out": shown.are_texts_copies if model.options.deduplicate else None,
        "group_name": about.group_name,
        "clusters": about.clusters,
        "sampled_from": about.sampled_from,
        "effects": about.effects,
        "wording": _wording(model, shown),
    }
    if about.numbers is not None:
        numbers = about.numbers.select_dtypes(["number", "bool"], "timedelta")
        fields["numbers"] = {k: x.to_numpy(float, na_value=np.nan) for k, x in numbers.items()}
    if about.periods:
        labels, of_texts = about.periods
        periods = of_texts[shown.text_numbers]
        fields["timeline"] = topic_results.Timeline(periods=labels, document_periods=periods)
    if about.design:
        shares = placed.all_texts.proportions
        fields |= topic_regression.results(shares, about.design, model.edits.names)
    return fields


def _wording(model: FittedTopics, documents: Documents) -> pd.DataFrame | None:
    """Of a bounded sample, if that has groups to compare."""
    if documents.groups is None:
        return None
    sample = documents.sample_of_texts(_REFERENCE_DOCUMENTS)
    groups = values.unified(sample.groups)[np.unique(sample.text_numbers, return_index=True)[1]]
    compared = {*groups[copies.are_counted(sample, model.options)]} - {""}
    if not 2 <= len(compared) <= _MOST_GROUPS_FOR_WORDING:
        return None
    if len(sample) < len(documents):
        notes.add(f"The groups' wording is that of a random {len(groups):,} texts.")
    with notes.silenced():  # The dates' notes have been given.
        return findings.group_wording(model, sample, groups, 10)


def numbered_names(model: FittedTopics) -> list[str]:
    """Each topic's number, with its name or else its first words."""
    pairs = enumerate(zip(model.edits.given, model.top_words(3), strict=True))
    return [f"{topic}: {name or ', '.join(words)}" for topic, (name, words) in pairs]


def list_documents(
    model: FittedTopics, batches: Iterable[tuple[Corpus, Documents]], folder: Path, suffix: str
) -> dict[str, Path]:
    """Writes the tables with a row for each document to a temporary folder, a batch at a time."""
    adders: dict[str, Any] = {}
    with contextlib.ExitStack() as stack, notes.collect(pass_on=False):  # They have been given.
        for corpus, documents in batches:
            placed, _ = _placed(model, model.ready(documents), corpus, ())
            for name, columns in topics.by_document(placed, suffix).items():
                with atomic.filling_tmpdir():
                    if name not in adders:
                        adders[name] = stack.enter_context(writing(folder / name, suffix))
                    adders[name](columns)
    return {name: folder / name for name in adders}


def _placed(
    model: FittedTopics, documents: Documents, corpus: Corpus | None, tracked: Sequence[str]
) -> tuple[topic_results.Results, topic_results.Texts]:
    """The results for each document, and for each whole text."""
    proportions = model.proportions(documents)
    whole = whole_texts(documents, proportions)
    results = topic_results.Results(
        topic_word=model.topic_word,
        vocabulary=model.vocabulary.words,
        proportions=proportions,
        lengths=documents.lengths,
        is_placed=documents.is_placed,
        **_identities(documents, whole, corpus),
        names=model.edits.names,
        groups=documents.groups,
        timeline=_timeline(model, documents, tracked),
        whole=None if documents.sources is None else whole,
    )
    return results, whole


def held_out_scores(model: FittedTopics, documents: Documents) -> dict[str, float]:
    """`model.evaluate` on a bounded sample; nothing if no document has two known words."""
    sample = documents.sample(_SCORED_DOCUMENTS)
    if sample.lengths.max(initial=0) < 2:
        return {}
    with notes.collect(pass_on=False):  # About the dates of a mere sample.
        return model.evaluate(sample)


def topic_scores(model: FittedTopics, documents: Documents) -> tuple[dict[str, float], np.ndarray]:
    """Coherence and diversity of the topics, averaged over any periods, and each topic's NPMI."""
    topic_word = model.mean_topics
    reference = documents.sample(_REFERENCE_DOCUMENTS)
    npmi = coherence.npmi(topic_word, reference.counts)
    scores = {"npmi": float(npmi.mean()), "diversity": coherence.diversity(topic_word)}
    scores["quality"] = scores["npmi"] * scores["diversity"]
    if texts := reference.sample(_SCORED_DOCUMENTS).texts:
        windowed = coherence.windowed_npmi(topic_word, model.vocabulary.encode(texts))
        scores["windowed_npmi"] = float(windowed.mean())
    return scores, npmi


def whole_texts(documents: Documents, proportions: np.ndarray) -> topic_results.Texts:
    """The texts, even if they were cut into paragraphs."""
    ids, rows = list(documents.ids or range(len(documents))), np.arange(len(documents))
    if documents.sources is not None:
        _, rows = np.unique(documents.sources, return_index=True)
        ids = [str(ids[row]).rpartition("#")[0] for row in rows]
    return topic_results.Texts(rows, ids, ~documents.is_text_placed, documents.by_text(proportions))


def _identities(
    documents: Documents, whole: topic_results.Texts, corpus: Corpus | None
) -> dict[str, Any]:
    """The fields of `Results` by which a reader finds a document. A user's own ids stay whole."""
    ids, sources, note = documents.ids, documents.sources, corpus.id_note if corpus else ""
    kept = corpus.kept if corpus else {}
    if sources is not None:
        kept = beside({}, {name: x[sources] for name, x in kept.items()}, [topic_results.PARAGRAPH])
        if corpus and not note:
            numbers = np.arange(len(sources)) - whole.rows[sources] + 1
            ids, kept = [corpus.ids[x] for x in sources], {topic_results.PARAGRAPH: numbers} | kept
        else:
            note += " After a # comes the paragraph's number."
    return {"ids": ids, "kept": kept, "id_note": notes.spelling.get()(note)}


def word_bands(model: FittedTopics) -> topic_results.WordBands:
    """The bands of `model.word_trends`, by word number."""

    def bands(topic: int, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        words = [model.vocabulary.words[column] for column in columns]
        return model.word_trends(topic, words)[1:]

    return bands


def _timeline(
    model: FittedTopics, documents: Documents, tracked: Sequence[str]
) -> topic_results.Timeline | None:
    if model.calendar is None or documents.dates is None:
        return None
    return topic_results.Timeline(
        periods=model.calendar.labels,
        document_periods=model.calendar.index(documents.dates.days),
        word_bands=word_bands(model),
        band_label=_BAND_LABEL,
        track_words=tracked,
    )


def _excerpt(document: Any) -> str:
    """A text itself, or a list of tokens as one."""
    if isinstance(document, str):
        return document
    return " ".join(document if np.iterable(document) else ())


def _neighbours(model: FittedTopics, to: str | int) -> list[str]:
    return [word for word, _ in model.nearest_words(to)]
