"""Carrying a fitted model on with more documents, though the earlier ones are gone.

Those act through the tokens that each topic took from them: as a prior, as in *Streaming
Variational Bayes* (Broderick and others).
"""

import dataclasses
import sys
from typing import Any

import jax
import numpy as np

from rll_jax import notes
from rll_jax.errors import InputError, quoted
from rll_jax.estimators.run import Run
from rll_jax.estimators.topics import copies, editing, fitting, new_themes, new_words
from rll_jax.estimators.topics.fitted import FittedTopics
from rll_jax.estimators.topics.inputs import CorpusSize, Counted, Earlier, FitInputs
from rll_jax.estimators.topics.model_options import ModelOptions
from rll_jax.estimators.topics.novelty import NewDocuments
from rll_jax.estimators.topics.options import TopicOptions, for_vocabulary
from rll_jax.options import changed
from rll_jax.preprocessing.documents import Documents
from rll_jax.preprocessing.pruning import DEFAULT_MAX_WORDS
from rll_jax.preprocessing.vocabulary import Vocabulary
from rll_jax.training import workdir as workdirs

# The settings that are chosen anew for the new documents.
LENGTHS = ("batch_size", "epochs", "decay_epochs")

# A new word must be so many times commoner than the rare old ones, or it may just have been pruned.
_NOVELTY = 5
_LEAST_DOCUMENTS = 5


def update(
    options: TopicOptions, old: FittedTopics, documents: Documents, run: Run, new_topics: int = 0
) -> FittedTopics:
    """Takes the checked options, and documents from the model's `reader`."""
    if not old.settings.can_update:
        raise InputError(f"{old.settings.label} cannot take more documents. Fit it anew.")
    old = dataclasses.replace(old, options=options)
    wider = old.settings.with_topics(new_topics)
    with notes.collect() as said:
        documents = copies.without(documents, options)
        grown, periods_before = _grown(old, documents)
        documents = grown.ready(documents)
        if not documents.counts.nnz and grown.waiting != old.waiting:
            notes.warn(
                "A batch of documents held no word of the vocabulary, so the topics did not "
                "change. Its words will join once they are common."
            )
            remarks = tuple(dict.fromkeys([*old.remarks, *said]))
            return dataclasses.replace(old, waiting=grown.waiting, remarks=remarks)
        periods = grown.periods(documents.dates)
        rows = fitting.usable_rows(documents, periods)
        documents, starts = documents.take(rows), np.zeros((len(grown.vocabulary), 0), np.float32)
        if new_topics:
            grown, starts = _with_topics(old, grown, documents, new_topics)
        counted = Counted(documents.counts, grown.periods(documents.dates), grown.leads(documents))
        changes = _changes(grown, counted)
        settings = dataclasses.replace(wider, **changes)
        described = {"seed": run.seed, **changes} | ({"new": new_topics} if new_topics else {})
        name = workdirs.name_for(described, *counted[:2], *jax.tree.leaves(old.params))
        earlier = Earlier(old.params, old.tokens, len(old.vocabulary), periods_before, starts)
        inputs = FitInputs.of(counted, run.stage(f"update-{name}"))
        params, tokens, result = settings.update(earlier, inputs)
        updated = dataclasses.replace(grown, settings=settings, params=params, tokens=tokens)
        usual = old.baseline.with_room(settings.num_words, old.settings.num_topics, new_topics)
        updated = updated.having_seen(dataclasses.replace(documents, texts=None), usual)
        updated.warn_of_unused()
    remarks = tuple(dict.fromkeys([*old.remarks, *said]))
    return dataclasses.replace(updated, history=result.history, epoch=result.epoch, remarks=remarks)


def _with_topics(
    old: FittedTopics, grown: FittedTopics, documents: Documents, count: int
) -> tuple[FittedTopics, np.ndarray]:
    """Makes room for the themes that the old model lacks, and gives [V, count] their tokens."""
    if len(documents) < _LEAST_DOCUMENTS * count:
        raise InputError(
            f"{len(documents):,} documents are too few for {count:,} `new_topics`: each needs "
            f"{_LEAST_DOCUMENTS}."
        )
    sample = documents.sample_of_texts(new_themes.MOST_DOCUMENTS)
    with notes.silenced():  # Of dates beyond the old periods.
        themes = new_themes.Themes.of(NewDocuments.of(old, sample.counted(old.vocabulary)), count)
    starts = np.zeros((len(grown.vocabulary), count), np.float32)
    for row in np.flatnonzero(themes.counts.any(1)):
        if (column := grown.vocabulary.find(themes.words[row])) is not None:
            starts[column] += themes.counts[row]
    # The themes count a word once in each sampled document, and the starts count all tokens.
    starts *= documents.counts.sum() / sample.counts.nnz
    guide, fitted = grown.guide, old.settings.num_topics
    if guide and sample.embeddings is not None:
        guide = guide.with_topics(sample.embeddings, sample.counts, themes.shares)
    elif guide:
        raise InputError("This model needs `document_embeddings` to add `new_topics`.")
    splits = [x._replace(whole=editing.shifted(x.whole, fitted, count)) for x in grown.splits]
    edits = grown.edits.with_topics(fitted, count)
    return dataclasses.replace(grown, guide=guide, splits=splits, edits=edits), starts


def _grown(old: FittedTopics, documents: Documents) -> tuple[FittedTopics, int]:
    """The model with room for new words and periods, and how many of those come before its own."""
    vocabulary, guide, calendar, periods_before = old.vocabulary, old.guide, old.calendar, 0
    new, waiting = _new_words(old, documents)
    if new:
        notes.add(f"The vocabulary gained {quoted(new, 5)}.")
        words, too_common = [*vocabulary.words, *new], vocabulary.too_common
        vocabulary = Vocabulary(words, vocabulary.reader, is_chosen=True, too_common=too_common)
        guide = guide and guide._replace(words=np.pad(guide.words, [(0, len(new)), (0, 0)]))
    if calendar and documents.dates:
        calendar, periods_before = calendar.covering(documents.dates)
    room = [(0, len(new)), (0, 0)]
    splits = [x._replace(lifts=np.pad(x.lifts, room, constant_values=1)) for x in old.splits]
    grown = dataclasses.replace(
        old, vocabulary=vocabulary, guide=guide, calendar=calendar, waiting=waiting, splits=splits
    )
    return grown, periods_before


def _new_words(old: FittedTopics, documents: Documents) -> tuple[list[str], new_words.Waiting]:
    """The words that have become common, and those that may yet."""
    known, options = old.vocabulary, old.options
    if not known.is_chosen or documents.texts is None:
        notes.add("This model's vocabulary is fixed, so new words were not counted.")
        return [], old.waiting
    arguments = for_vocabulary(
        options,
        reader=known.reader,
        phrases=False,
        min_documents=1,
        max_share=1,
        max_words=sys.maxsize,
    )
    try:
        with notes.silenced():
            candidates, counts = Vocabulary.fit(documents.texts, **arguments)
    except InputError:  # The new documents may well have only stop words.
        return [], old.waiting
    least_share = 0.0
    if len(known) >= (options.max_words or DEFAULT_MAX_WORDS):
        old_shares = old.settings.topic_word(old.params).reshape(-1, len(known)).mean(0)
        least_share = _NOVELTY * np.quantile(old_shares, 0.1)
    return new_words.choose(
        known,
        old.waiting,
        candidates.words,
        counts,
        least_documents=options.min_documents or _LEAST_DOCUMENTS,
        least_share=least_share,
    )


def _changes(grown: FittedTopics, counted: Counted) -> dict[str, Any]:
    """The settings that differ from those of the last fit."""
    size = CorpusSize.of(counted.counts, grown.settings.num_topics)
    changes = {"num_words": len(grown.vocabulary)}
    if grown.calendar and counted.periods is not None:
        size = size._replace(num_periods=len(np.unique(counted.periods)))
        changes["num_periods"] = grown.calendar.num_periods
    chosen = grown.settings.defaults(size, grown.options) | changed(grown.options, ModelOptions)
    return changes | {name: chosen[name] for name in LENGTHS}
