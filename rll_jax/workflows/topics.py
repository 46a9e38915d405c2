"""From raw text to a saved topic model and its report."""

import dataclasses
import pathlib
import tempfile
from typing import Any, NamedTuple

import numpy as np

from rll_jax import atomic, options
from rll_jax.errors import InputError
from rll_jax.estimators.loading import load_fitted
from rll_jax.estimators.pretrained.encoder import Encoder
from rll_jax.estimators.run import Run
from rll_jax.estimators.topics import copies, fitting, preparing, seeding, updating
from rll_jax.estimators.topics.editing import Edits
from rll_jax.estimators.topics.fitted import FittedTopics
from rll_jax.estimators.topics.options import TopicOptions
from rll_jax.estimators.topics.reading import Reader
from rll_jax.io import text
from rll_jax.io.tables import TableOptions
from rll_jax.preprocessing import covariates
from rll_jax.preprocessing.documents import Documents
from rll_jax.reports.folder import write_model
from rll_jax.reports.topics import TABLES
from rll_jax.training import processes
from rll_jax.workflows import corpus_data, jobs, runs, topic_counts, topic_edits, topic_report
from rll_jax.workflows.corpus_data import CorpusData
from rll_jax.workflows.jobs import TopicsJob
from rll_jax.workflows.results import Context, Report

# The options that may differ from those of the model of `start_from`.
_FREE_LATER = (*updating.LENGTHS, "day_first", "progress", "deduplicate")
# The job's options that settings.flags holds: these if they are given, and those if not empty.
_READING_OPTIONS = (
    *("text_column", "time_column", "group_column", "cluster_column", "id_column", "keep_columns"),
    *("effects", "vocabulary_file", "data_dir"),
)
_REPORT_OPTIONS = (
    *("track_words", "stability", *topic_edits.OPTIONS, "new_topics", "title", "parquet"),
)


class _Trained(NamedTuple):
    """A model, its counted training documents, and what other fits showed."""

    model: FittedTopics
    train: Documents
    comparison: list[dict[str, float]]
    stability: np.ndarray | None = None


def run(**keywords: Any) -> dict[str, Any]:
    """Fits a topic model, scores it on held-out documents and writes a report.

    The same command resumes an interrupted run.

    Args:
        **keywords: The options of `TopicsJob`, of `TopicModel` and of `TableOptions`.

    Returns:
        What metrics.json holds.
    """
    request = jobs.request(keywords, TopicsJob, TopicOptions, TableOptions)
    job, earlier = request.job, _earlier(request)
    stop_words = _stop_words(job.stop_words)
    given = request.for_model | {"stop_words": stop_words, "random_state": job.seed}
    reader = _reader(job, given, earlier)
    with runs.console() as console:
        data = corpus_data.read(request, reader)
        chosen, train = data.reader.options, data.everything.take(data.kept)
        counts = _counts(job, chosen, len(train), earlier)
        encoder = earlier.encoder if earlier else data.reader.choose_encoder(train)
        described = {"model": chosen.model, "num_topics": counts, "seed": job.seed}
        described |= {"start_from": job.start_from} if earlier else {}
        # A default folder's name already depends on the encoder.
        held_to = described | {"encoder": encoder and encoder.name} if job.workdir else described
        content = train.counts if train.texts is None else train.texts
        seen = content, train.dates and train.dates.days
        with runs.results_folder(job, "topics", TABLES, held_to, given, *seen) as folder:
            console.print_notes()
            chosen = dataclasses.replace(chosen, workdir=folder / "training")
            if encoder:  # All the fits share its vectors.
                chosen = dataclasses.replace(chosen, encoder=Encoder(encoder.name, workdir=folder))
            if earlier:
                model = updating.update(chosen, earlier, train, Run.of(chosen), job.new_topics)
                model = topic_edits.make(job, model, train)
                trained = _Trained(model, train.counted(model.vocabulary), [])
            else:
                trained = _fit(job, chosen, counts, train, data, folder)
            if not processes.is_first():
                return {}
            write_model(folder, request.with_delimiter(trained.model).save)
            console.print_notes()
            settings = _settings(request, data, trained) | described
            report = _write_report(job, data, trained, settings, console, folder)
    _say_topics(trained.model, report)
    runs.say_where(folder)
    return report.metrics


def _earlier(request: jobs.Request[TopicsJob]) -> FittedTopics | None:
    """Loads the model to start from, and refuses options that would make it another."""
    job = request.job
    if job.start_from is None:
        if job.new_topics:
            raise InputError(
                "`new_topics` adds to the model of `start_from`. Or raise `num_topics`."
            )
        return None
    if not isinstance(earlier := load_fitted(job.start_from), FittedTopics):
        raise InputError(f"{job.start_from} is no topic model, and `start_from` needs one.")
    before, given = earlier.options, options.changed(TopicOptions(**request.for_model))
    differs = {name: value != getattr(before, name) for name, value in given.items()} | {
        "model": job.model not in ("etm", before.model),
        "num_topics": job.num_topics is not None
        and [*np.ravel(job.num_topics)] != [before.num_topics],
        "paragraphs": job.paragraphs not in (None, before.paragraphs),
        "stop_words": job.stop_words != "auto",
        "stability": bool(job.stability),
    }
    free = _FREE_LATER if earlier.calendar else (*_FREE_LATER, "period")
    for name, is_different in differs.items():
        if is_different and name not in free:
            raise InputError(f"The model of `start_from` keeps its settings. Leave out `{name}`.")
    now = dataclasses.replace(before, **given, random_state=job.seed)
    return dataclasses.replace(earlier, options=options.checked(now))


def _stop_words(choice: str) -> str | list[str] | None:
    if choice in ("auto", "english", "none"):
        return None if choice == "none" else choice
    if not atomic.location(choice).is_file():
        raise InputError(
            f"`stop_words` takes auto, english, none or a file, and {choice} is no file."
        )
    return text.read(choice).replace(",", " ").split()


def _reader(job: TopicsJob, given: dict[str, Any], earlier: FittedTopics | None) -> Reader:
    """The reader of the training documents, which holds the checked options."""
    if earlier:
        return earlier.reader
    return Reader.for_training(options.checked(TopicOptions(job.model, **given)))


def _counts(
    job: TopicsJob, chosen: TopicOptions, num_documents: int, earlier: FittedTopics | None
) -> list[int]:
    """The numbers of topics to try. A fault in the edits should not wait for training."""
    if earlier:
        topic_edits.check(job, earlier.edits.with_topics(0, job.new_topics))
        return [earlier.settings.num_topics]
    seeds = seeding.by_name(chosen.seeds)
    counts = topic_counts.candidates(job.num_topics, num_documents, len(seeds))
    topic_edits.check(job, Edits.none(counts[-1], seeds))
    return counts


def _fit(
    job: TopicsJob,
    chosen: TopicOptions,
    counts: list[int],
    train: Documents,
    data: CorpusData,
    folder: pathlib.Path,
) -> _Trained:
    count, comparison = topic_counts.choose(chosen, counts, train, folder / "comparison")
    chosen = dataclasses.replace(chosen, num_topics=count)
    prepared = preparing.prepare(chosen, train, remainder=data.remainder)
    model = topic_edits.make(job, fitting.fit(chosen, prepared, Run.of(chosen)), prepared.documents)
    stability = fitting.stability(chosen, model, prepared, job.stability) if job.stability else None
    return _Trained(model, prepared.documents, comparison, stability)


def _settings(
    request: jobs.Request[TopicsJob], data: CorpusData, trained: _Trained
) -> dict[str, Any]:
    """All that would repeat the run."""
    job, model = request.job, trained.model
    settings = data.origin.settings | request.for_tables | request.for_model | {"seeds": None}
    settings |= {name: getattr(job, name) for name in _READING_OPTIONS}
    settings |= {name: getattr(job, name) or None for name in _REPORT_OPTIONS}
    if job.start_from is None:  # Otherwise that model has them.
        settings |= {"paragraphs": model.options.paragraphs, "stop_words": job.stop_words}
        settings["seeds"] = seeding.spell(seeding.by_name(model.options.seeds)) or None
        if not trained.comparison:  # Each number of topics may resolve a default differently.
            settings |= model.resolved
    return settings


def _write_report(
    job: TopicsJob,
    data: CorpusData,
    trained: _Trained,
    settings: dict[str, Any],
    console: runs.Console,
    folder: pathlib.Path,
) -> Report:
    model, test = trained.model, data.test.counted(trained.model.vocabulary)
    shown = model.ready(data.rejoined(trained.train, test))
    source = str(data.origin) if len(test) else "No documents were held out."
    unused, suffix = {*model.unused, *data.origin.unused}, ".parquet" if job.parquet else ".csv"

    corpus, design = data.corpus, None
    if job.effects:
        design = corpus_data.design_of(
            corpus, job.effects, copies.are_counted(shown, model.options)
        )
    roles = job.id_column, job.time_column, job.cluster_column  # Their means would say nothing.
    averaged = [name for name in corpus.kept if name not in roles]
    about = topic_report.AboutTexts(
        group_name=job.group_column or "group",
        numbers=corpus.covariates[averaged] if corpus.covariates is not None else None,
        clusters=covariates.cluster_codes(corpus.clusters, len(corpus))
        if corpus.clusters
        else None,
        periods=data.periods,
        design=design,
        sampled_from=None if data.scan.is_whole else data.scan.num_rows,
    )
    with tempfile.TemporaryDirectory() as scratch:
        listed = topic_report.list_documents(model, data.batches(), pathlib.Path(scratch), suffix)
        report = topic_report.make(
            model,
            Context(str(job.data), console.notes, source, settings, unused, job.title),
            shown=shown,
            reference=trained.train,
            test=test,
            track_words=job.track_words or (),
            comparison=trained.comparison,
            corpus=corpus,
            about=about,
            stability=trained.stability,
            suffix=suffix,
            listed=listed,
        )
        report.save(folder)
    return report


def _say_topics(model: FittedTopics, report: Report) -> None:
    runs.say("")
    for topic, words in enumerate(model.top_words(8)):
        name = model.edits.given[topic]
        runs.say(f"{topic:>4}  {f'{name}: ' if name else ''}{', '.join(words)}")
    runs.say("")
    runs.say(*(f"{k:<24}{x:.4g}" for k, x in report.metrics.items() if isinstance(x, int | float)))
