"""rll-apply: a saved model on new data."""

import pathlib
from typing import Any

import numpy as np
from scipy import special

import rll_jax
from rll_jax.data import labelled, tables
from rll_jax.errors import InputError
from rll_jax.estimators.classifier import Classifier
from rll_jax.reports import spreadsheet

from . import cli


def run(
    *,
    model_dir: str | None = None,
    data: str | None = None,
    output: str = "predictions.csv",
    label_column: str | None = None,
    data_dir: str | None = None,
    **options: Any,
) -> None:
    """Applies a saved model, and writes one CSV row for each input row.

    Args:
        model_dir: A saved model, such as the model/ folder of a run.
        data: The new data, in any form that the model could be trained on. Labels are not needed.
        output: The CSV file to write.
        label_column: In a table with no header, the position of a label column to pass over.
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
    columns = _classify(model, data, label_column=label_column, data_dir=data_dir, **options)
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


def main() -> None:
    """The entry point."""
    cli.launch(run, tables.read_table, skip=("expect",))


if __name__ == "__main__":
    main()
