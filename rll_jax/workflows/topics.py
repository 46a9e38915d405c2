"""From raw text to a saved topic model and its report."""

import dataclasses
import pathlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from rll_jax import notes
from rll_jax.datasets import sources
from rll_jax.errors import InputError
from rll_jax.estimators import options as rules
from rll_jax.estimators.base import checked_options
from rll_jax.estimators.pretrained.encoder import Encoder
from rll_jax.estimators.topics import reading
from rll_jax.estimators.topics.catalogue import MODELS
from rll_jax.estimators.topics.estimator import TopicModel
from rll_jax.io import text
from rll_jax.io.corpora import Corpus
from rll_jax.io.tables import read_table
from rll_jax.preprocessing.documents import Documents
from rll_jax.reports.folder import write_model
from rll_jax.reports.topics import TABLES
from rll_jax.training import processes, splits
from rll_jax.workflows import runs, topic_report
from rll_jax.workflows.results import Context

# Texts are cut into paragraphs by default when the median one is longer than this.
_LONG_TEXT_CHARACTERS = 5000
_VALIDATION_SHARE = 0.1
_COMPARED = ("completion_perplexity", "npmi", "diversity")

_TEST_SHARE = 0.1


def run(
    *,
    data: str = "sample",
    text_column: str | None = None,
    time_column: str | None = None,
    group_column: str | None = None,
    vocabulary_file: str | None = None,
    paragraphs: bool | None = None,
    stop_words: str = "english",
    model: str = "etm",
    num_topics: Sequence[int] | None = None,
    test_data: str | None = None,
    test_share: float = _TEST_SHARE,
    track_words: Sequence[str] = (),
    seed: int = 0,
    workdir: str | None = None,
    data_dir: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Fits a topic model, scores it on held-out documents and writes a report.

    The same command resumes an interrupted run.

    Args:
        data: A table, a file with one document per line, a folder or archive of texts, word counts,
            or a name: sample, 20newsgroups, 20newsgroups_standard, un_debates or tfds:NAME.
        text_column: By name or position; by default the column with the most text.
        time_column: The dates, for `model="dynamic_etm"`.
        group_column: A column to compare the topics' shares by, such as a country.
        vocabulary_file: The words of a file of counts; by default the one beside it.
        paragraphs: Whether to model paragraphs, not whole texts. By default yes if the median text
            has over 5,000 characters.
        stop_words: english, none, or a file of words to drop.
        model: etm, lda, neural or dynamic_etm.
        num_topics: A number, or several to choose from on validation documents. By default half
            the square root of the number of documents, from 5 to 50.
        test_data: Documents to score on. By default the data's own test set, else a held-out share.
        test_share: The share of the texts to hold out when there is no test set; 0 trains on all.
        track_words: Words to follow along time, and to list the nearest words of.
        seed: Seeds the held-out texts and the fit.
        workdir: Where the results go; by default a folder under runs/ named after the settings.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
        **options: Arguments of `TopicModel` and of `read_table`.

    Returns:
        What metrics.json holds.
    """
    runs.check_options(options, TopicModel, read_table)
    rules.SHARE.check("test_share", test_share)
    given = runs.pick(options, TopicModel)
    shared = {**given, "stop_words": _stop_words(stop_words), "random_state": seed}
    checked = checked_options(TopicModel(model, **shared))
    rules.SEED.check("seed", seed)
    if time_column is not None and not MODELS[model].dated:
        raise InputError(
            f'`model="{model}"` is static and would not use `time_column`. Choose '
            '`model="dynamic_etm"`, or compare its shares by date with '
            f'`group_column="{time_column}"`.'
        )
    where = {"text_column": text_column, "time_column": time_column, "data_dir": data_dir}
    where |= {"vocabulary_file": vocabulary_file, **runs.pick(options, read_table)}

    with runs.console() as console:
        corpus, test_corpus = sources.read_corpus(data, group_column=group_column, **where)
        if test_data is not None:
            parts = sources.read_corpus(test_data, **where)
            test_corpus = parts[1] or parts[0]
        origin = runs.TestOrigin(data, test_data, test_share, test_corpus is None)
        origin.note_unused_share(_TEST_SHARE)
        checked["paragraphs"] = paragraphs = _cuts_paragraphs(corpus, paragraphs)
        everything = reading.documents(corpus, None, checked, name=str(data))
        kept, held = _split(everything, 0 if test_corpus else test_share, seed)
        train, test = everything.take(kept), everything.take(held)
        if test_corpus:
            order = everything.dates and everything.dates.day_first
            with notes.collect(prefix="Test data: "):
                test = reading.documents(
                    test_corpus, None, checked, order, name=str(test_data or data)
                )

        counts = _topic_counts(num_topics, len(train))
        job = {"model": model, "num_topics": counts, "seed": seed}
        encoder = reading.choose_encoder(train, checked)
        identity = (
            train.counts if train.texts is None else train.texts,
            train.dates and train.dates.days,
        )
        # A default folder's name already depends on the encoder.
        held_to = job | ({"encoder": encoder and encoder.name} if workdir else {})
        with runs.results_folder(workdir, "topics", TABLES, held_to, shared, *identity) as folder:
            console.print_notes()
            if encoder:
                shared["encoder"] = Encoder(encoder.name, workdir=folder)
                keeping = checked | {"encoder": shared["encoder"]}
                train, test = (reading.embedded(x, encoder, keeping) for x in (train, test))

            def fit(documents: Documents, count: int, stage: str) -> TopicModel:
                own: dict[str, Any] = {"num_topics": count, "paragraphs": paragraphs}
                return TopicModel(model, **own, workdir=folder / stage, **shared).fit(documents)

            comparison = _compare(counts, fit, train, checked) if counts[1:] else []
            best = min(comparison, key=lambda row: row["completion_perplexity"], default=None)
            train = reading.with_vocabulary(train, checked)
            fitted = fit(train, int(best["num_topics"]) if best else counts[0], "training")
            if not processes.is_first():
                return {}
            write_model(folder, fitted.save)
            console.print_notes()

            test = test.counted(fitted.preprocessor_)
            settings = {**origin.settings, **where, "group_column": group_column}
            settings |= {"paragraphs": paragraphs, "stop_words": stop_words, **given}
            # Several topic counts may each resolve a default differently.
            settings |= ({} if comparison else fitted.settings_) | job
            settings["track_words"] = track_words or None
            source = str(origin) if len(test) else "No documents were held out."
            report = topic_report.make(
                fitted,
                Context(
                    str(data),
                    console.notes,
                    source,
                    settings,
                    {*fitted.unused_settings_, *origin.unused},
                ),
                shown=_rejoined(everything, train, test, kept, held),
                reference=train,
                test=test,
                track_words=track_words or (),
                comparison=comparison,
                group_name=group_column or "group",
            )
            report.save(folder)
    runs.say("", *(f"{k:>4}  {' '.join(words)}" for k, words in enumerate(fitted.top_words(8))), "")
    runs.say(*(f"{k:<24}{x:.4g}" for k, x in report.metrics.items() if isinstance(x, int | float)))
    runs.say_where(folder)
    return report.metrics


def _stop_words(choice: str) -> str | list[str] | None:
    if choice in ("english", "none"):
        return None if choice == "none" else choice
    if not pathlib.Path(choice).is_file():
        raise InputError(f"`stop_words` takes english, none or a file, and {choice} is no file.")
    return text.read(choice).replace(",", " ").split()


def _cuts_paragraphs(corpus: Corpus, choice: bool | None) -> bool:
    """By default, whether the texts are too long for each to be about a few topics."""
    if corpus.texts is None:
        if choice:
            raise InputError("Word counts have no paragraphs to split. Leave out `paragraphs`.")
        return False
    is_long = np.median(list(map(len, corpus.texts))) > _LONG_TEXT_CHARACTERS
    return bool(is_long if choice is None else choice)


def _topic_counts(wanted: Sequence[int] | None, num_documents: int) -> list[int]:
    usual = np.clip(round(num_documents**0.5 / 2), 5, 50)
    counts = np.unique(usual if wanted is None else wanted).tolist()
    if not counts:
        raise InputError("`num_topics` needs a number, or several to choose from.")
    return [rules.COUNT.check("num_topics", count) for count in counts]


def _split(documents: Documents, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    texts = np.arange(len(documents)) if documents.sources is None else documents.sources
    return splits.by_source(texts, share, seed=seed)


def _compare(
    counts: Sequence[int],
    fit: Callable[[Documents, int, str], TopicModel],
    train: Documents,
    options: dict[str, Any],
) -> list[dict[str, float]]:
    """Fits each number of topics to most of the training documents, and scores it on the rest."""
    smaller, validation = map(train.take, _split(train, _VALIDATION_SHARE, options["random_state"]))
    rows = []
    with notes.collect(pass_on=False):  # The final fit has notes of its own.
        smaller = reading.with_vocabulary(smaller, options)
        for count in counts:
            candidate = fit(smaller, count, f"comparison/{count}")
            validation = validation.counted(candidate.preprocessor_)
            scores = topic_report.held_out_scores(candidate, validation)
            if not scores:
                raise InputError("There is too little text to compare several `num_topics`.")
            scores |= topic_report.topic_scores(candidate, smaller)[0]
            rows.append({"num_topics": count} | {name: scores[name] for name in _COMPARED})
    return rows


def _rejoined(
    everything: Documents, train: Documents, test: Documents, kept: np.ndarray, held: np.ndarray
) -> Documents:
    """All of the data's documents in their own order, with the counts that were made of them."""
    if not len(held):
        return train
    counts = sparse.vstack([train.counts, test.counts], "csr")[np.argsort(np.append(kept, held))]
    return dataclasses.replace(everything, counts=counts, vocabulary=train.vocabulary)
