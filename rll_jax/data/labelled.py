"""The binaries' one way to labelled examples, from a table, from images or from a name."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rll_jax.data import files, images, imbalance, labels, layout, named, tables, tfds
from rll_jax.errors import InputError

_DIGITS_TEST_COUNT = 50
_DIGITS_TRAIN_COUNTS = (5,) * 5 + (120,) * 5


@dataclasses.dataclass(frozen=True)
class Examples:
    """Inputs with their labels.

    Attributes:
        inputs: A table's feature columns, for `FeatureEncoder`, or images `[N, H, W, C]`.
        labels: `[N]` integers or strings, in the user's spelling, if they were asked for.
        ids: Each example's line in its table, its file name, or its index.
        notes: What the user should be told about the reading.
        label_column: The name of the table's label column.
        label_position: Its position, for a test file with no header.
    """

    inputs: pd.DataFrame | np.ndarray
    labels: np.ndarray | None
    ids: list[str] | np.ndarray
    notes: tuple[str, ...] = ()
    label_column: str | None = None
    label_position: int | None = None


def read_labelled(
    source: files.StrPath,
    *,
    label_column: str | int | None = None,
    data_dir: files.StrPath | None = None,
    image_size: int | None = None,
    **table_options: Any,
) -> tuple[Examples, Examples | None]:
    """Reads training examples.

    Args:
        source: "digits", "mnist", "tfds:NAME", or the path of a table or of images.
        label_column: A table's label column, by name or position; by default the last.
        data_dir: Where named data is kept; see `named.data_folder`.
        image_size: The side to which images are cropped and resized.
        **table_options: See `tables.read_table`.

    Returns:
        The training examples, and the source's own test examples if it has any.

    Raises:
        InputError: The source is broken or ambiguous, or has no labels.
    """
    notes: list[str] = []
    splits = _read_arrays(source, data_dir, label_column, image_size, notes)
    if splits is None:
        expect = [] if label_column is None else [str(label_column)]
        table = tables.read_table(source, expect=expect, **table_options)
        notes += table.notes
        name = table.column(-1 if label_column is None else label_column, flag="label_column")
        if label_column is None:
            notes.append(f"The label is the last column, {name!r}; --label_column names another.")
        return _from_table(table, name, None, notes), None
    train = _from_arrays(splits[0], str(source), image_size, None, notes)
    if splits[1] is None or splits[1].labels is None:
        return train, None
    return train, _from_arrays(splits[1], str(source), None, train, [])


def read_test(
    source: files.StrPath,
    like: Examples,
    *,
    label_column: str | int | None = None,
    data_dir: files.StrPath | None = None,
    image_size: int | None = None,
    **table_options: Any,
) -> Examples:
    """Reads test examples, with labels of the same type and spelling as the training labels.

    Args:
        source: As for `read_labelled`. If it has a test split, that is read.
        like: The training examples. They give the label column's name, the names for a table with
            no header, and the shape for images.
        label_column: Used if the table has no column named as the training labels are.
        data_dir: See `read_labelled`.
        image_size: Has no effect beyond the one that it had on `like`.
        **table_options: See `tables.read_table`.

    Raises:
        InputError: The source is broken or ambiguous, or is not of the same kind as `like`.
    """
    notes: list[str] = []
    size = _size(like.inputs.shape[1:])
    splits = _read_arrays(source, data_dir, label_column, size, notes)
    if splits is not None:
        return _from_arrays(splits[1] or splits[0], str(source), None, like, notes)
    if not isinstance(like.inputs, pd.DataFrame):
        raise InputError(f"{source} is a table, but the training data is images.")
    columns = list(like.inputs.columns)
    label = like.label_column or "label"
    columns.insert(len(columns) if like.label_position is None else like.label_position, label)
    table = _read_like(source, columns, table_options, notes)
    if not table.has_header or tables.are_positional(columns[:-1]):
        table = _by_position(table, columns, notes)
    found = tables.find_name(label, list(table.frame.columns))
    name = found or table.column(
        label if label_column is None else label_column, flag="label_column"
    )
    if found is None and tables.find_name(name, list(like.inputs.columns)):
        raise InputError(f"{source} has no column {label!r}, which holds the training labels.")
    return _from_table(table, name, like, notes)


def read_inputs(
    source: files.StrPath,
    *,
    columns: Sequence[str] | None,
    image_shape: Sequence[int] | None = None,
    label_column: str | int | None = None,
    data_dir: files.StrPath | None = None,
    **table_options: Any,
) -> Examples:
    """Reads inputs to predict for: one example for each row or image, with or without a label.

    Args:
        source: As for `read_labelled`. If it has a test split, that is read.
        columns: For a model of tables, `FeatureEncoder.columns`.
        image_shape: For a model of images, the `[H, W, C]` to bring them to.
        label_column: The position of the label in a table that has one but no header, such as the
            training examples' `label_position`. By default it is where a training table with no
            header had it.
        data_dir: See `read_labelled`.
        **table_options: See `tables.read_table`.

    Raises:
        InputError: The source is broken or ambiguous, or is not of the kind that the model takes.
    """
    notes: list[str] = []
    splits = _read_arrays(source, data_dir, None, _size(image_shape or ()), notes)
    if splits is not None:
        split = splits[1] or splits[0]
        if splits[1]:
            notes.append(f"{source} has a training set and a test set; only the test set was read.")
        shape = image_shape or (None if columns is None else [len(columns)])
        inputs = _array_inputs(split.inputs, str(source), shape, notes)
        return Examples(inputs, None, split.names or np.arange(len(inputs)), tuple(notes))
    if columns is None:
        raise InputError(f"{source} is a table, but the model takes images.")
    table = _read_like(source, columns, table_options, notes)
    if not table.has_header or tables.are_positional(columns):
        names = list(columns)
        if table.frame.shape[1] == len(names) + 1:
            position = _label_position(table, names, label_column)
            names.insert(position, "")
            notes.append(f"Column {position} of {source} was taken for the label and left out.")
        table = _by_position(table, names, notes)
    inputs = table.typed(_among(table.frame, columns), notes=notes)
    return Examples(inputs, None, inputs.index.to_numpy(), tuple(notes))


def read_images(
    source: files.StrPath, *, data_dir: files.StrPath | None = None, image_size: int | None = None
) -> tuple[Examples, Examples | None]:
    """Reads images without their labels. Takes and returns what `read_labelled` does."""
    notes: list[str] = []
    if source == "digits":  # With no labels, there is no reason to unbalance them.
        from sklearn import datasets  # Slow to import.

        splits: images.Splits | None = images.Split(datasets.load_digits().images / 16), None
    else:
        splits = _read_arrays(source, data_dir, None, image_size, notes)
    if splits is None:
        raise InputError(f"{source} is a table, but the model takes images.")

    def examples(split: images.Split, pixels: np.ndarray) -> Examples:
        return Examples(pixels, None, split.names or np.arange(len(pixels)), tuple(notes))

    train, test = splits
    pixels = images.as_images(train.inputs, name=source)
    pixels = pixels if image_size is None else images.resized(pixels, image_size)
    return examples(train, pixels), test and examples(
        test, _array_inputs(test.inputs, str(source), pixels.shape[1:], notes)
    )


def _read_arrays(
    source: files.StrPath,
    data_dir: files.StrPath | None,
    label_column: str | int | None,
    size: images.Size | None,
    notes: list[str],
) -> images.Splits | None:
    """Reads any source but a table, for which it returns None."""
    if source == "digits":
        return _digits(notes)
    if isinstance(source, str) and source.startswith("tfds:"):
        label = None if label_column is None else str(label_column)
        return tfds.read(source[5:], data_dir=data_dir, label_column=label, image_size=size)
    path = named.locate(str(source), data_dir) if source in ("mnist", "cifar10") else Path(source)
    if not path.exists():
        raise InputError(
            f"{source} is not a file or folder, nor digits, mnist, cifar10 or tfds:NAME."
        )
    return images.read(path, image_size=size, notes=notes) if images.holds_arrays(path) else None


def _digits(notes: list[str]) -> images.Splits:
    from sklearn import datasets  # Slow to import.

    digits = datasets.load_digits()
    pixels, targets, classes = digits.images / 16, digits.target, np.arange(10)
    test = imbalance.draw(targets, classes, np.full(10, _DIGITS_TEST_COUNT), seed=0)
    rest = np.setdiff1d(np.arange(len(targets)), test)
    train = rest[imbalance.draw(targets[rest], classes, np.array(_DIGITS_TRAIN_COUNTS), seed=0)]
    notes.append(
        f"scikit-learn's digits were made imbalanced: training has {_DIGITS_TRAIN_COUNTS[0]} "
        f"images of each of 0 to 4 and {_DIGITS_TRAIN_COUNTS[-1]} of each of 5 to 9; the test set "
        f"has {_DIGITS_TEST_COUNT} of every digit."
    )
    return images.Split(pixels[train], targets[train]), images.Split(pixels[test], targets[test])


def _size(shape: Sequence[int]) -> tuple[int, int] | None:
    return (shape[0], shape[1]) if len(shape) == 3 else None


def _array_inputs(
    array: np.ndarray, source: str, shape: Sequence[int] | None, notes: list[str]
) -> pd.DataFrame | np.ndarray:
    """Returns images, or a table if the array has two axes, to suit one example's `shape`."""
    is_table = array.ndim == 2
    if shape is not None and is_table != (len(shape) == 1):
        kind = "rows of a table" if len(shape) == 1 else "images"
        raise InputError(f"{source} holds an array {array.shape}, but the model takes {kind}.")
    if is_table:
        frame = pd.DataFrame(array).rename(columns=tables.positional_name)
        frame.attrs["source"] = source
        return frame
    array = images.as_images(array, name=source)
    return array if shape is None else images.conformed(array, shape, name=source, notes=notes)


def _from_arrays(
    split: images.Split, source: str, size: int | None, like: Examples | None, notes: list[str]
) -> Examples:
    inputs = _array_inputs(split.inputs, source, like.inputs.shape[1:] if like else None, notes)
    if size is not None and isinstance(inputs, np.ndarray):
        inputs = images.resized(inputs, size)
    if split.labels is None:
        raise InputError(
            f"{source} has no labels. Give pictures one subfolder per class, an .npz an array y, "
            "or IDX images a file of labels beside them."
        )
    if split.labels.shape not in ((len(inputs),), (len(inputs), 1)):
        raise InputError(
            f"{source} has {len(inputs):,} inputs but labels of shape {split.labels.shape}; it "
            "needs one label for each."
        )
    ids = np.arange(len(inputs)) if split.names is None else np.array(split.names)
    cells = pd.Series(split.labels.ravel(), pd.Index(ids, name="example"))
    cells.attrs["source"] = source
    values, present = labels.read(cells, like=like.labels if like else None, notes=notes)
    ids = ids[present] if split.names is None else ids[present].tolist()
    return Examples(inputs if present.all() else inputs[present], values, ids, tuple(notes))


def _from_table(
    table: tables.Table, label: str, like: Examples | None, notes: list[str]
) -> Examples:
    if table.frame.shape[1] == 1:
        raise InputError(
            f"{table.path} has the one column {label!r}, but needs features and a label. If its "
            "rows should be split, give --delimiter."
        )
    values, present = labels.read(
        table.frame[label], like=like.labels if like else None, notes=notes
    )
    cells = table.frame.drop(columns=label)
    if like is not None and isinstance(like.inputs, pd.DataFrame):
        cells = _among(cells, list(like.inputs.columns))
    inputs = table.typed(cells if present.all() else cells[present], notes=notes)
    position = table.frame.columns.get_loc(label)
    return Examples(inputs, values, inputs.index.to_numpy(), tuple(notes), label, position)


def _read_like(
    source: files.StrPath, columns: Sequence[str], options: dict[str, Any], notes: list[str]
) -> tables.Table:
    """Reads a table that should have the training table's columns."""
    table = tables.read_table(source, expect=columns, **options)
    notes += table.notes
    return table


def _among(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Drops columns that the model does not know, so that their faults stop nothing."""
    wanted = set(map(layout.fold, columns))
    known = [name for name in frame.columns if layout.fold(name) in wanted]
    return frame[known] if len(known) >= len(columns) else frame


def _by_position(table: tables.Table, names: Sequence[str], notes: list[str]) -> tables.Table:
    """Gives a table the training table's column names, in order."""
    if table.frame.shape[1] != len(names):
        raise InputError(
            f"{table.path} has {table.frame.shape[1]} columns, which cannot be matched by position "
            f"to the {len(names)} of the training table: {layout.preview(names)}. Give both files "
            "a header, or the same columns."
        )
    if list(table.frame.columns) != list(names):
        notes.append(f"The columns of {table.path} were taken to be in the training order.")
    return dataclasses.replace(table, frame=table.frame.set_axis(list(names), axis="columns"))


def _label_position(table: tables.Table, columns: Sequence[str], spec: str | int | None) -> int:
    if spec is not None and str(spec).lstrip("-").isdecimal():
        return table.frame.columns.get_loc(table.column(spec, flag="label_column"))
    if tables.are_positional(columns):  # The label left a gap in the numbering.
        gaps = (i for i, name in enumerate(columns) if name != tables.positional_name(i))
        return next(gaps, len(columns))
    raise InputError(
        f"{table.path} has no header, and one column more than the model takes. Give the position "
        "of the one to pass over as --label_column (-1 is the last)."
    )
