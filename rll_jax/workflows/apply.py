"""From a saved model and new data to a table with one row for each input."""

from __future__ import annotations

import contextlib
import pathlib
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from rll_jax import atomic, notes, options
from rll_jax.datasets.opening import Opener
from rll_jax.errors import InputError
from rll_jax.estimators.classifier.fitted import FittedClassifier, FittedRegressor
from rll_jax.estimators.loading import load_fitted
from rll_jax.io import corpora, examples, shards, survey
from rll_jax.io.examples import NO_ROLES
from rll_jax.io.source import Source
from rll_jax.io.tables import TableOptions
from rll_jax.reports import spreadsheet
from rll_jax.workflows import jobs, runs
from rll_jax.workflows.apply_classifier import FOR_CLASSIFIERS, FOR_REGRESSORS, Applying
from rll_jax.workflows.jobs import ApplyJob

if TYPE_CHECKING:  # Each kind of model is imported only if it is the one that is applied.
    from rll_jax.estimators.images.fitted import FittedImages
    from rll_jax.workflows.apply_topics import ApplyingTopics

BATCH_BYTES = 16e6

# Some rows of the output, by column.
_Results = Mapping[str, Any]

_FOR_TEXTS = ("text_column", "vocabulary_file")
# The files that readers look for beside the one that they are given.
_COMPANIONS = re.compile(r"vocab|idx1|batches\.meta")


def run(**keywords: Any) -> None:
    """Applies a saved model, and writes one row for each input row, a part of the data at a time.

    Args:
        **keywords: The options of `ApplyJob` and of `TableOptions`.
    """
    request = jobs.request(keywords, ApplyJob, TableOptions)
    job, target, count = request.job, atomic.location(request.job.output), 0
    if job.model_dir is None or job.data is None:
        raise InputError("Give a saved model as `model_dir`, and the new data as `data`.")
    _check_output(target, job.model_dir, job.data, job.vocabulary_file)
    model = load_fitted(job.model_dir, encoder=job.encoder)
    given = options.changed(TableOptions(**request.for_tables))
    opener = Opener(TableOptions(**{**model.table_options, **given}), job.data_dir)
    with runs.console() as console:
        if not job.report:
            _note_unused(job, "there is no `report`", "title")
        applying = _applying(model, job)
        with _written(target) as add:
            with notes.summed():
                for results in _APPLIERS[model.kind](applying or model, job, job.data, opener):
                    add(results)
                    count += len(results["id"])
            page = applying and applying.finish(console.notes)
    lines = [f"Wrote {count:,} rows to {job.output}", *([f"Report: {page}"] if page else [])]
    if _is_stream(target):  # It may be the standard output.
        print(*lines, sep="\n", file=sys.stderr)
    else:
        runs.say(*lines)


def _applying(model: Any, job: ApplyJob) -> Applying | ApplyingTopics | None:
    """What answers for a kind of model that can report on its new data."""
    if model.kind == "topic_model":
        from rll_jax.workflows.apply_topics import ApplyingTopics

        return ApplyingTopics(model, job)
    return Applying(model, job) if isinstance(model, FittedClassifier) else None


@contextlib.contextmanager
def _written(target: pathlib.Path) -> Iterator[Callable[[spreadsheet.Columns], None]]:
    place = contextlib.nullcontext(target) if _is_stream(target) else atomic.replacing(target)
    with place as path, spreadsheet.writing(path, target.suffix) as add:
        yield add


def _is_stream(path: pathlib.Path) -> bool:
    if atomic.is_remote(path):
        return False
    is_descriptor = path.as_posix().startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return is_descriptor or (path.exists() and not path.is_file())


def _check_output(
    target: pathlib.Path, model_dir: str, data: str, vocabulary_file: str | None
) -> None:
    if target.is_dir():
        raise InputError(f"{target} is a folder, and `output` must be a file.")
    if atomic.location(model_dir).resolve() in target.resolve().parents:
        raise InputError(f"{target} is in the model's folder. Give `output` a place outside it.")
    for name in filter(None, [data, vocabulary_file] if target.is_file() else ()):
        path = atomic.location(name).expanduser()
        is_local = not (atomic.is_remote(path) or atomic.is_remote(target))
        if path == target or (is_local and path.exists() and target.samefile(path)):
            raise InputError(f"{target}: `output` must be another file, and not the input itself.")
        # An earlier table of results in a folder of texts or pictures is never read.
        is_inside = path.resolve() in target.resolve().parents
        is_beside = path.resolve().parent == target.resolve().parent
        if target.suffix.lower() not in (".csv", ".parquet") and (
            is_inside or (is_beside and _COMPANIONS.search(target.name))
        ):
            raise InputError(f"{target} is one of the inputs. Give `output` another name.")


def _batches(source: Source[Any], job: ApplyJob) -> Iterator[Any]:
    shards.refuse_shared(source, job.output, "output")
    return survey.in_batches(source, BATCH_BYTES)


def _note_unused(job: ApplyJob, reason: str, *names: str) -> None:
    notes.unused(reason, **{name: options.changed(job).get(name) for name in names})


def _classify(applying: Applying, job: ApplyJob, data: str, opener: Opener) -> Iterator[_Results]:
    _note_unused(job, "the model does not score images", "importance_samples")
    _note_unused(job, "the model does not read texts", *_FOR_TEXTS)
    if not job.report:
        _note_unused(job, "there is no `report`", "time_column", "day_first")
    source = opener.for_prediction(data, applying.columns, applying.shape, applying.roles)
    yield from map(applying.results, _batches(source, job))


def _find_topics(
    applying: ApplyingTopics, job: ApplyJob, data: str, opener: Opener
) -> Iterator[_Results]:
    _note_unused(job, "the model does not score images", "importance_samples")
    _note_unused(job, "the model is no classifier", *FOR_CLASSIFIERS, *FOR_REGRESSORS)
    _note_unused(job, "the model finds topics", "label_column")
    if applying.model.calendar is None:
        _note_unused(job, "the model is static", "time_column", "day_first")
    wanted = corpora.Columns(
        job.text_column, job.time_column, id_column=job.id_column, keep_columns=job.keep_columns
    )
    source, columns = opener.corpus(data, wanted, job.vocabulary_file, is_training=False)
    id_note = None
    for batch in (x for part in (source, source.test) if part for x in _batches(part, job)):
        corpus = corpora.of_batch(batch, columns)
        columns, id_note = columns.settled_by(corpus), id_note or corpus.id_note
        yield applying.results(corpus)
    if id_note:
        notes.add(id_note)


def _score_images(
    model: FittedImages, job: ApplyJob, data: str, opener: Opener
) -> Iterator[_Results]:
    from rll_jax.reports.images import image_columns

    _note_unused(job, "the model is no classifier", "report", *FOR_CLASSIFIERS, *FOR_REGRESSORS)
    _note_unused(job, "the model reads no table", "id_column", "keep_columns")
    _note_unused(job, "the model does not read texts", *_FOR_TEXTS, "time_column", "day_first")
    for batch in _batches(opener.for_prediction(data, None, model.image_shape, NO_ROLES), job):
        new = examples.of_images(batch, model.image_shape)
        images = model.checked(new.inputs)
        scores = model.log_likelihoods(images, job.importance_samples)
        codes, weights = model.codes(images), model.component_weights(images)
        yield image_columns(new.ids, scores, codes, weights, model.oddness(images, scores))


_APPLIERS: dict[str, Callable[..., Iterator[_Results]]] = {
    FittedClassifier.kind: _classify,
    FittedRegressor.kind: _classify,
    "topic_model": _find_topics,
    "image_model": _score_images,
}
