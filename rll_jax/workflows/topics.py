"""From raw text to a saved topic model and its report."""

import dataclasses
import pathlib
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rll_jax import atomic, notes
from rll_jax.datasets import sources
from rll_jax.errors import InputError
from rll_jax.estimators import options as rules
from rll_jax.estimators.base import checked_options
from rll_jax.estimators.loading import load
from rll_jax.estimators.pretrained.encoder import Encoder
from rll_jax.estimators.topics import reading, seeding, spilled
from rll_jax.estimators.topics.catalogue import MODELS
from rll_jax.estimators.topics.editing import Edits
from rll_jax.estimators.topics.estimator import TopicModel
from rll_jax.evaluation.effects import table as effects_table
from rll_jax.io import text
from rll_jax.io.corpora import Corpus
from rll_jax.io.tables import Table, read_table
from rll_jax.preprocessing import design
from rll_jax.preprocessing.documents import Documents
from rll_jax.reports.folder import write_model
from rll_jax.reports.topics import TABLES
from rll_jax.training import processes
from rll_jax.workflows import runs, streaming, topic_counts, topic_report
from rll_jax.workflows.results import Context

# Texts are cut into paragraphs by default when the median one is longer than this.
_LONG_TEXT_CHARACTERS = 5000
_TEST_SHARE = 0.1
_FATE = (
    "chose the words, and gave any held-out texts and this report's shares, effects and typical "
    "documents. The model learned from all the others too, and the tables by document list all."
)
_FREE_LATER = ("epochs", "batch_size", "decay_epochs", "day_first", "progress")


def run(
    *,
    data: str = "sample",
    text_column: str | None = None,
    time_column: str | None = None,
    group_column: str | None = None,
    id_column: str | None = None,
    keep_columns: Sequence[str] | None = None,
    effects: str | None = None,
    cluster_column: str | None = None,
    stability: int = 0,
    topic_names: str | None = None,
    merge_topics: Sequence[str] = (),
    drop_topics: Sequence[str] = (),
    start_from: str | None = None,
    vocabulary_file: str | None = None,
    paragraphs: bool | None = None,
    stop_words: str = "auto",
    model: str = "etm",
    num_topics: Sequence[int] | None = None,
    test_data: str | None = None,
    test_share: float = _TEST_SHARE,
    track_words: Sequence[str] = (),
    seed: int = 0,
    workdir: str | None = None,
    data_dir: str | None = None,
    in_memory_mb: float = streaming.IN_MEMORY_MB,
    parquet: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Fits a topic model, scores it on held-out documents and writes a report.

    The same command resumes an interrupted run.

    Args:
        data: A table, a file with one document per line, a folder or archive of texts, word counts,
            a pattern or folder of shards, or a name: sample, 20newsgroups, 20newsgroups_standard,
            un_debates or tfds:NAME.
        text_column: By name or position; by default the column with the most text.
        time_column: The dates, for `model="dynamic_etm"`.
        group_column: A column to compare the topics' shares by, such as a country.
        id_column: The column whose values name the texts in all results; by default their lines.
        keep_columns: Columns to show beside those ids.
        effects: Columns whose effects on each topic's share to estimate, as in "region + s(year)",
            where s is a smooth curve. A folder's subfolders are "group".
        cluster_column: What marks related texts, such as their speaker, for honest intervals.
        stability: How many more fits to make with other seeds, to see which topics come back.
        topic_names: Names by the topics' numbers, as in "3: Climate; 5: Trade". Repeat a finished
            command with this or the next two, and it does not train again.
        merge_topics: Topics to add up, as in 3+7,1+4. The rest are numbered anew.
        drop_topics: Topics to leave out.
        start_from: A saved model that is to learn `data` as well, and keep its topics' numbers.
        vocabulary_file: The words of a file of counts; by default the one beside it.
        paragraphs: Whether to model paragraphs, not whole texts. By default yes if the median text
            has over 5,000 characters.
        stop_words: auto for the language's, english, none, or a file of words to drop.
        model: etm, lda, neural or dynamic_etm.
        num_topics: A number, or several to choose from on validation documents. By default half
            the square root of the number of documents, from 5 to 50.
        test_data: Documents to score on. By default the data's own test set, else a held-out share.
        test_share: The share of the texts to hold out when there is no test set; 0 trains on all.
        track_words: Words to follow along time, and to list the nearest words of.
        seed: Seeds the held-out texts and the fit.
        workdir: Where the results go; by default a folder under runs/ named after the settings.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
        in_memory_mb: Data that takes more is read from disk in parts.
        parquet: Whether the tables with a row for each document are Parquet, and not CSV.
        **options: Arguments of `TopicModel` and of `read_table`.

    Returns:
        What metrics.json holds.
    """
    runs.check_options(options, TopicModel, read_table)
    rules.SHARE.check("test_share", test_share)
    rules.whole(0).check("stability", stability)
    given = runs.pick(options, TopicModel)
    shared = {**given, "stop_words": _stop_words(stop_words), "random_state": seed}
    if earlier := _earlier(start_from, model, num_topics, paragraphs, stop_words, stability, given):
        model, paragraphs = earlier.model, earlier.paragraphs
    checked = checked_options(
        earlier.set_params(random_state=seed) if earlier else TopicModel(model, **shared)
    )
    rules.SEED.check("seed", seed)
    if time_column is not None and not MODELS[model].dated:
        raise InputError(
            f'`model="{model}"` is static and would not use `time_column`. Choose '
            '`model="dynamic_etm"`, or compare its shares by date with '
            f'`group_column="{time_column}"`.'
        )
    where = {"text_column": text_column, "time_column": time_column, "data_dir": data_dir}
    where |= {"vocabulary_file": vocabulary_file, **runs.pick(options, read_table)}

    roles: dict[str, Any] = {"group_column": group_column, "cluster_column": cluster_column}
    roles |= {"id_column": id_column, "keep_columns": keep_columns}
    edits = topic_names, merge_topics, drop_topics

    with runs.console() as console, tempfile.TemporaryDirectory() as scratch:
        if effects is None and group_column is None:
            notes.unused("there are no `effects` or groups", cluster_column=cluster_column)
        covariates = None if effects is None else design.variables(effects)
        asked: dict[str, Any] = roles | where | {"covariates": covariates}
        parts = None if earlier or checked["encoder"] else sources.corpus_parts(data, **asked)
        stream = streaming.Stream(parts, in_memory_mb, seed)
        corpus, test_corpus = sources.read_corpus(stream.sample(_FATE) or data, **asked)
        notes.add(*filter(None, [corpus.id_note]))
        if effects:  # A fault in it should not wait for the end of training.
            with notes.collect(pass_on=False):
                _design(corpus, effects, np.ones(len(corpus), bool))
        if test_data is not None:
            both = sources.read_corpus(test_data, **where)
            test_corpus = both[1] or both[0]
        origin = runs.TestOrigin(data, test_data, test_share, test_corpus is None, stream.share < 1)
        origin.note_unused_share(_TEST_SHARE)
        checked["paragraphs"] = paragraphs = _cuts_paragraphs(corpus, paragraphs)
        order = earlier.calendar_.day_first if earlier and earlier.calendar_ else None
        everything = reading.documents(corpus, None, checked, order, name=str(data))
        kept, held = topic_counts.split(everything, 0 if test_corpus else test_share, seed)
        train, test = everything.take(kept), everything.take(held)
        order = everything.dates and everything.dates.day_first

        def read(part: Table) -> tuple[Corpus, Documents]:
            settled = {"text_column": corpus.text_column, "covariates": None}
            found, _ = sources.read_corpus(part, **asked | settled)
            return found, reading.documents(found, None, checked, order, name=str(data))

        if test_corpus:
            with notes.collect(prefix="Test data: "):
                test = reading.documents(
                    test_corpus, None, checked, order, name=str(test_data or data)
                )

        seeds = checked["seeds"] or {}
        counts = topic_counts.candidates(num_topics, len(train), len(seeds))
        counts = [earlier.num_topics] if earlier else counts
        (earlier._edits if earlier else Edits.none(counts[-1], seeds)).following(*edits)
        job = {"model": model, "num_topics": counts, "seed": seed}
        job |= {"start_from": start_from} if earlier else {}
        encoder = earlier._encoder if earlier else reading.choose_encoder(train, checked)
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

            count, comparison = topic_counts.choose(counts, fit, train, checked)
            if earlier:
                fitted = earlier.set_params(workdir=folder / "training").partial_fit(train)
                train = train.counted(fitted.preprocessor_)
            else:
                train = reading.with_vocabulary(train, checked)
                words: Any = train.vocabulary
                rest = stream.spill(
                    lambda part: spilled.usable(read(part)[1].counted(words)), 8 * train.counts.nnz
                )
                fitted = fit(train := dataclasses.replace(train, rest=rest), count, "training")
            fitted._edit(fitted._edits.following(*edits))
            steadiness = fitted.stability(train, refits=stability) if stability else None
            if not processes.is_first():
                return {}
            write_model(folder, fitted.save)
            console.print_notes()

            test = test.counted(fitted.preprocessor_)
            shown = fitted._ready(_rejoined(everything, train, test, kept, held))
            settings = {**origin.settings, **where, **roles, "effects": effects}
            settings |= stream.settings | {"parquet": parquet or None}
            if not earlier:
                settings |= {"paragraphs": paragraphs, "stop_words": stop_words}
            settings |= given | {"seeds": seeding.spell(seeds) if seeds and not earlier else None}
            # Several topic counts may each resolve a default differently.
            settings |= ({} if comparison or earlier else fitted.settings_) | job
            settings |= {"track_words": track_words or None, "stability": stability or None}
            settings |= {"topic_names": topic_names, "merge_topics": merge_topics or None}
            settings |= {"drop_topics": drop_topics or None}
            source = str(origin) if len(test) else "No documents were held out."

            def estimate(shares: np.ndarray) -> pd.DataFrame:
                found = _design(corpus, str(effects), shown.is_text_placed)
                return effects_table(shares, found, fitted.topic_names_)

            suffix, listed = ".parquet" if parquet else ".csv", None
            if stream.share < 1:
                every = map(read, stream.everything())
                listed = topic_report.list_documents(fitted, every, pathlib.Path(scratch), suffix)
            report = topic_report.make(
                fitted,
                Context(
                    str(data),
                    console.notes,
                    source,
                    settings,
                    {*fitted.unused_settings_, *origin.unused},
                ),
                shown=shown,
                reference=train,
                test=test,
                track_words=track_words or (),
                comparison=comparison,
                group_name=group_column or "group",
                corpus=corpus,
                effects=estimate if effects else None,
                stability=steadiness,
                suffix=suffix,
                listed=listed,
            )
            report.save(folder)
    named = zip(fitted._edits.given, fitted.top_words(8), strict=True)
    runs.say(
        "",
        *(f"{k:>4}  {x and x + ': '}{', '.join(words)}" for k, (x, words) in enumerate(named)),
        "",
    )
    runs.say(*(f"{k:<24}{x:.4g}" for k, x in report.metrics.items() if isinstance(x, int | float)))
    runs.say_where(folder)
    return report.metrics


def _earlier(
    folder: str | None,
    model: str,
    num_topics: Sequence[int] | None,
    paragraphs: bool | None,
    stop_words: str,
    stability: int,
    given: dict[str, Any],
) -> TopicModel | None:
    """Loads the model to start from, and refuses options that would make it another."""
    if folder is None:
        return None
    if not isinstance(earlier := load(folder), TopicModel):
        raise InputError(f"{folder} is no topic model, and `start_from` needs one.")
    own, usual = earlier.get_params(), TopicModel().get_params()
    given = {name: x for name, x in given.items() if x != usual[name]}
    changes = {k: k not in _FREE_LATER and x != own[k] for k, x in given.items()} | {
        "model": model not in ("etm", earlier.model),
        "num_topics": num_topics is not None and list(np.ravel(num_topics)) != [own["num_topics"]],
        "paragraphs": paragraphs not in (None, earlier.paragraphs),
        "stop_words": stop_words != "auto",
        "stability": bool(stability),
    }
    for name in filter(changes.get, changes):
        raise InputError(f"The model of `start_from` keeps its settings. Leave out `{name}`.")
    return earlier.set_params(**given)


def _design(corpus: Corpus, formula: str, is_usable: np.ndarray) -> design.Design:
    metadata = corpus.covariates
    if metadata is None:
        if corpus.groups is None:
            raise InputError("`effects` needs a table's columns, or a folder's subfolders.")
        metadata = pd.DataFrame(
            {"group": corpus.groups} | ({"year": corpus.times} if corpus.times else {})
        )
    return design.Design.of(metadata, formula, is_usable, corpus.clusters)


def _stop_words(choice: str) -> str | list[str] | None:
    if choice in ("auto", "english", "none"):
        return None if choice == "none" else choice
    if not atomic.location(choice).is_file():
        raise InputError(
            f"`stop_words` takes auto, english, none or a file, and {choice} is no file."
        )
    return text.read(choice).replace(",", " ").split()


def _cuts_paragraphs(corpus: Corpus, choice: bool | None) -> bool:
    """By default, whether the texts are too long for each to be about a few topics."""
    if corpus.texts is None:
        if choice:
            raise InputError("Word counts have no paragraphs to split. Leave out `paragraphs`.")
        return False
    is_long = np.median(list(map(len, corpus.texts))) > _LONG_TEXT_CHARACTERS
    return bool(is_long if choice is None else choice)


def _rejoined(
    everything: Documents, train: Documents, test: Documents, kept: np.ndarray, held: np.ndarray
) -> Documents:
    """All of the data's documents in their own order, with the counts that were made of them."""
    if not len(held):
        return train
    counts = sparse.vstack([train.counts, test.counts], "csr")[np.argsort(np.append(kept, held))]
    return dataclasses.replace(everything, counts=counts, vocabulary=train.vocabulary)
