"""From a saved model and new data to a table with one row for each input."""

import contextlib
import functools
import pathlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import special

from rll_jax import atomic, notes
from rll_jax.datasets import sources
from rll_jax.datasets.parts import of_examples
from rll_jax.errors import InputError
from rll_jax.estimators import options as rules
from rll_jax.estimators.classifier.estimator import Classifier
from rll_jax.estimators.images.estimator import ImageModel
from rll_jax.estimators.loading import load
from rll_jax.estimators.topics import reading
from rll_jax.estimators.topics.estimator import TopicModel
from rll_jax.evaluation.importance import SCORING_SAMPLES
from rll_jax.io import shards
from rll_jax.io.examples import Examples
from rll_jax.io.roles import Roles
from rll_jax.io.tables import read_table
from rll_jax.reports import spreadsheet
from rll_jax.reports.images import image_columns
from rll_jax.workflows import runs, topic_report
from rll_jax.workflows.row_by_row import in_parts

# The files that readers look for beside the one that they are given.
_COMPANIONS = re.compile(r"vocab|idx1|batches\.meta")


def run(
    *,
    model_dir: str | None = None,
    data: str | None = None,
    output: str = "predictions.csv",
    id_column: str | None = None,
    keep_columns: Sequence[str] | None = None,
    reasons: int = 0,
    label_column: str | None = None,
    text_column: str | None = None,
    time_column: str | None = None,
    day_first: bool | None = None,
    vocabulary_file: str | None = None,
    importance_samples: int = SCORING_SAMPLES,
    encoder: str | None = None,
    data_dir: str | None = None,
    **options: Any,
) -> None:
    """Applies a saved model, and writes one row for each input row, a part of the data at a time.

    Args:
        model_dir: A saved model, such as the model/ folder of a run.
        data: The new data, in any form that the model could be trained on. Labels are not needed.
        output: The file, link or pipe to write: CSV, or Parquet if its name ends in .parquet.
        id_column: The column whose values name the rows; by default their lines.
        keep_columns: Columns to copy into the output.
        reasons: For a classifier of tables, how many of the columns that did most for each row's
            prediction to name.
        label_column: In a table with no header, the position of a label column to pass over.
        text_column: For a topic model, a table's column of texts; by default that with most text.
        time_column: For a dynamic topic model, the column of dates.
        day_first: Whether a date such as 03/04/2019 is in April; by default the dates settle
            it, else those of training.
        vocabulary_file: The words of a file of counts; by default the one beside it.
        importance_samples: For an image model, the draws behind each log-likelihood.
        encoder: Where the pretrained model that it was fitted with is now, if that has moved.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
        **options: Arguments of `read_table`.
    """
    runs.check_options(options, read_table)
    if model_dir is None or data is None:
        raise InputError("Give a saved model as `model_dir`, and the new data as `data`.")
    rules.whole(0).check("reasons", reasons)
    target = atomic.location(output)
    _check_output(target, model_dir, data, vocabulary_file)
    model = load(model_dir, encoder=encoder)
    for_topics = {
        "text_column": text_column,
        "time_column": time_column,
        "vocabulary_file": vocabulary_file,
    }
    with runs.console(), _written(target) as add:
        if importance_samples != SCORING_SAMPLES and not isinstance(model, ImageModel):
            notes.unused("the model does not score images", importance_samples=importance_samples)
        roles = Roles(id_column, keep_columns=keep_columns)
        if not isinstance(model, Classifier):
            notes.unused("the model is no classifier", reasons=reasons or None)
        if isinstance(model, ImageModel):
            notes.unused("the model reads no table", **roles._asdict())
        if isinstance(model, TopicModel):
            notes.unused("the model finds topics", label_column=label_column)
            options |= {"id_column": id_column, "keep_columns": keep_columns}
            results = _find_topics(
                model, data, day_first, data_dir=data_dir, **for_topics, **options
            )
        else:
            notes.unused("the model does not read texts", **for_topics, day_first=day_first)
            if isinstance(model, Classifier):
                results = _classify(model, data, roles, reasons, label_column, data_dir, options)
            else:
                results = _score_images(model, data, importance_samples, data_dir)
        count = 0
        for columns in results:
            add(columns)
            count += len(columns["id"])
    if _is_stream(target):  # It may be the standard output.
        print(f"Wrote {count:,} rows to {output}", file=sys.stderr)
    else:
        runs.say(f"Wrote {count:,} rows to {output}")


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
    shards.refuse_shared(data, target, "output")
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


def _classify(
    model: Classifier,
    data: str,
    roles: Roles,
    reasons: int,
    label_column: str | None,
    data_dir: str | None,
    options: dict[str, Any],
) -> Iterator[dict[str, Any]]:
    encoder, table = model.preprocessor_, model.preprocessor_.table
    if table and model.drop_columns:
        roles = roles._replace(drop_columns=[x for x in table.columns if x not in table.needed])
    options = options | {"as_shown": not table or table.version > 1}
    read: Callable[[sources.Source], Examples] = functools.partial(
        sources.read_inputs,
        columns=table.columns if table else None,
        image_shape=() if encoder.takes_photos else encoder.image_shape,
        trained_decimal=table.decimal if table else None,
        roles=roles,
        label_column=label_column,
        data_dir=data_dir,
        **options,
    )
    parts = of_examples(
        data,
        expect=table.columns if table else (),
        image_size=(shape[0], shape[1]) if (shape := encoder.image_shape) else None,
        opens_pictures=bool(encoder.image_shape),
        **options,
    )
    return in_parts(lambda x: _predictions(model, read(x), reasons), data, parts)


def _predictions(model: Classifier, new: Examples, reasons: int) -> dict[str, Any]:
    probabilities = np.empty((len(model.classes_), len(new.ids)), np.float32)
    best: list[int] = []
    encoded = model._encoded(new.inputs)
    for logits in model._logit_batches(encoded):
        probabilities[:, len(best) : len(best) + len(logits)] = special.softmax(logits, axis=1).T
        best += model._fitted.choose(logits).tolist()
    by_class = zip(model.classes_, probabilities, strict=True)
    columns: dict[str, Any] = {"id": new.ids, "prediction": model.classes_[best]}
    columns |= {f"probability_{name}": column for name, column in by_class}
    if reasons:
        pushes = model.explain(encoded)
        for rank, places in enumerate(np.argsort(-pushes.to_numpy()).T[:reasons], 1):
            helped = pushes.to_numpy()[np.arange(len(places)), places] > 0
            columns[f"reason_{rank}"] = np.where(helped, pushes.columns[places], None)
    return spreadsheet.beside(columns, new.kept)


def _find_topics(
    model: TopicModel, data: str, day_first: bool | None, **where: Any
) -> Iterator[dict[str, Any]]:
    options = model._reading_options() | ({} if day_first is None else {"day_first": day_first})
    order = model.calendar_.day_first if model.calendar_ else None
    if model.calendar_ is None:
        notes.unused("the model is static", time_column=where["time_column"], day_first=day_first)
    where["as_shown"] = model.preprocessor_.reader.version > 1

    def place(source: sources.Source) -> dict[str, Any]:
        found = []
        for corpus in filter(None, sources.read_corpus(source, **where)):
            where["text_column"] = corpus.text_column  # The first part settles it for all.
            documents = model._ready(
                reading.documents(corpus, None, options, order, name=str(data))
            )
            texts = topic_report.whole_texts(documents, model.transform(documents))
            found.append(texts.table(model.topic_names_, corpus.kept))
            notes.add(*filter(None, [corpus.id_note]))
        columns = {name: np.concatenate([x[name] for x in found]) for name in found[0]}
        if empty := columns["empty"].sum():
            notes.add(f"{empty:,} documents have no known word, and got the prior's proportions.")
        return columns

    return in_parts(place, data, sources.corpus_parts(data, **where))


def _score_images(
    model: ImageModel, data: str, samples: int, data_dir: str | None
) -> Iterator[dict[str, Any]]:
    def score(source: sources.Source) -> dict[str, Any]:
        new = sources.read_inputs(source, columns=None, image_shape=shape, data_dir=data_dir)
        scores = model.score_samples(new.inputs, importance_samples=samples)
        return image_columns(
            new.ids,
            scores,
            model.transform(new.inputs),
            model.component_weights(new.inputs),
            model.oddness(new.inputs, log_likelihoods=scores),
        )

    shape = model.image_shape_
    return in_parts(score, data, of_examples(data, image_size=(shape[0], shape[1])))
