"""rll-apply: a saved model on new data."""

import pathlib
from typing import Any

import numpy as np
from scipy import special

import rll_jax
from rll_jax.data import corpora, labelled, tables
from rll_jax.errors import InputError
from rll_jax.estimators.classifier import Classifier
from rll_jax.estimators.image_model import ImageModel
from rll_jax.estimators.topic_model import TopicModel
from rll_jax.reports import images as image_report
from rll_jax.reports import spreadsheet, topic_results

from . import cli, topic_outputs
from .documents import Documents


def run(
    *,
    model_dir: str | None = None,
    data: str | None = None,
    output: str = "predictions.csv",
    label_column: str | None = None,
    text_column: str | None = None,
    time_column: str | None = None,
    day_first: bool | None = None,
    vocabulary_file: str | None = None,
    importance_samples: int = 100,
    data_dir: str | None = None,
    **options: Any,
) -> None:
    """Applies a saved model, and writes one CSV row for each input row.

    Args:
        model_dir: A saved model, such as the model/ folder of a run.
        data: The new data, in any form that the model could be trained on. Labels are not needed.
        output: The CSV file to write.
        label_column: In a table with no header, the position of a label column to pass over.
        text_column: For a topic model, a table's column of texts; by default that with most text.
        time_column: For a dynamic topic model, the column of dates.
        day_first: Whether a date such as 03/04/2019 is in April; by default as in training.
        vocabulary_file: The words of a file of counts; by default the one beside it.
        importance_samples: For an image model, the draws behind each log-likelihood.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
        **options: Arguments of `read_table`.
    """
    cli.check_options(options, tables.read_table)
    if model_dir is None or data is None:
        raise InputError("Give a saved model as --model_dir, and the new data as --data.")
    target = pathlib.Path(output).resolve()
    if target == pathlib.Path(data).resolve() or target.is_dir():
        raise InputError(f"{output}: --output must be a file, and not the input itself.")
    model = rll_jax.load(model_dir)
    options["data_dir"] = data_dir
    if isinstance(model, Classifier):
        columns = _classify(model, data, label_column=label_column, **options)
    elif isinstance(model, ImageModel):
        columns = _score_images(model, data, importance_samples, data_dir)
    else:
        options |= {"text_column": text_column, "time_column": time_column}
        columns = _find_topics(model, data, day_first, vocabulary_file=vocabulary_file, **options)
    spreadsheet.write_csv(output, columns)
    print(f"Wrote {len(columns['id']):,} rows to {output}")


def _classify(model: Classifier, data: str, **reading: Any) -> dict[str, Any]:
    inputs = model._inputs
    examples = labelled.read_inputs(
        data,
        columns=inputs.encoder.columns if inputs.encoder else None,
        image_shape=inputs.image_shape,
        **reading,
    )
    notes = list(examples.notes)
    probabilities = special.softmax(model._logits(examples.inputs, notes), axis=1)
    cli.tell(notes)
    by_class = zip(model.classes_, probabilities.T.astype(np.float32), strict=True)
    return {
        "id": examples.ids,
        "prediction": model.classes_[probabilities.argmax(axis=1)],
        **{f"probability_{name}": column for name, column in by_class},
    }


def _find_topics(
    model: TopicModel, data: str, day_first: bool | None, **reading: Any
) -> dict[str, Any]:
    day_first = model.day_first if day_first is None else day_first
    ids, empty, proportions = [], [], []
    notes: list[str] = []
    for corpus in filter(None, corpora.read_corpus(data, **reading)):
        documents = Documents.of(corpus, name=data, dated=bool(model.periods_), day_first=day_first)
        counts = model.count(documents.inputs(model.vocabulary_))
        notes += documents.corpus.notes
        with topic_outputs.collecting(notes):
            proportions.append(model.transform(counts, times=documents.dates))
        ids += corpus.ids
        empty += (counts.getnnz(1) == 0).tolist()
    if any(empty):
        notes.append(
            f"{sum(empty):,} documents have no known word, and got the prior's proportions."
        )
    cli.tell(notes)
    return {"id": ids, "empty": empty, **topic_results.topic_columns(np.vstack(proportions))}


def _score_images(
    model: ImageModel, data: str, samples: int, data_dir: str | None
) -> dict[str, Any]:
    examples = labelled.read_inputs(
        data, columns=None, image_shape=model.image_shape_, data_dir=data_dir
    )
    cli.tell(examples.notes)
    return image_report.image_columns(
        examples.ids,
        model.score_samples(examples.inputs, importance_samples=samples),
        model.transform(examples.inputs),
        model.component_weights(examples.inputs),
    )


def main() -> None:
    """The entry point."""
    cli.launch(run, tables.read_table, skip=("expect",))


if __name__ == "__main__":
    main()
