"""Examples for a classifier or an image model, made from a table or from arrays."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rll_jax import notes
from rll_jax.errors import InputError, quoted
from rll_jax.io import arrays, decimal_marks, labels, names, pictures, tables
from rll_jax.io.roles import Roles

NO_ROLES = Roles()


@dataclasses.dataclass(frozen=True)
class Examples:
    """Inputs with their labels.

    Attributes:
        inputs: A table's feature columns, for `FeatureEncoder`; images `[N, H, W, C]`; or `[N]`
            paths of pictures.
        labels: `[N]` integers or strings, in the user's spelling, if they were asked for.
        ids: Each example's own id or else its line in its table, its file name, or its index.
        notes: What the user should be told about the reading.
        label_column: The name of the table's label column.
        label_position: Its position, for a test file with no header.
        roles: The table's columns that have other jobs, by name.
        kept: The columns to carry into the results, as they are written.
    """

    inputs: pd.DataFrame | np.ndarray
    labels: np.ndarray | None
    ids: list[str] | np.ndarray
    notes: tuple[str, ...] = ()
    label_column: str | None = None
    label_position: int | None = None
    roles: Roles = NO_ROLES
    kept: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def take(self, rows: np.ndarray) -> "Examples":
        """Returns the examples at some positions."""
        return dataclasses.replace(
            self,
            inputs=self.inputs.take(rows, axis=0),
            labels=None if self.labels is None else self.labels[rows],
            ids=np.asarray(self.ids)[rows],
            kept={name: column[rows] for name, column in self.kept.items()},
        )


def from_arrays(split: arrays.Split, source: str, shape: Sequence[int] | None) -> Examples:
    """Returns unlabelled images, or a table if the array has two axes, to suit one example's shape.

    The shape () takes images of any size.

    Raises:
        InputError: The array is not of that kind.
    """
    array, is_table = split.inputs, split.inputs.ndim == 2
    if shape is not None and is_table != (len(shape) == 1):
        kind = "rows of a table" if len(shape) == 1 else "images"
        raise InputError(f"{source} holds an array {array.shape}, but the model takes {kind}.")
    if is_table:
        inputs = pd.DataFrame(array).rename(columns=names.positional)
        inputs.attrs["source"] = source
    elif array.dtype == object and split.names:
        inputs = array
    else:
        inputs = pictures.as_images(array, name=source)
        inputs = pictures.conformed(inputs, shape, name=source) if shape else inputs
    return Examples(inputs, None, split.names or np.arange(len(inputs)))


def from_labelled_arrays(split: arrays.Split, source: str, like: Examples | None) -> Examples:
    """`from_arrays` with labels, in the shape and spelling of any training examples."""
    found = from_arrays(split, source, like.inputs.shape[1:] if like else None)
    if split.labels is None:
        raise InputError(
            f"{source} has no labels. Give pictures one subfolder per class, an .npz an array y, "
            "or IDX images a file of labels beside them."
        )
    if split.labels.shape not in ((len(found.ids),), (len(found.ids), 1)):
        raise InputError(
            f"{source} has {len(found.ids):,} inputs but labels of shape {split.labels.shape}; it "
            "needs one label for each."
        )
    column = pd.Series(split.labels.ravel(), pd.Index(found.ids, object, name="example"))
    column.attrs["source"] = source
    values, present = labels.read(column, like=like.labels if like else None)
    found = found if present.all() else found.take(np.flatnonzero(present))
    return dataclasses.replace(found, labels=values)


def from_training_table(
    table: tables.Table, label_column: str | int | None, roles: Roles = NO_ROLES
) -> Examples:
    """Splits a table into features and labels, by default those of its last column with no role."""
    roles = roles.found_in(table)
    taken = {name: option for option, name in roles.listed() if option != "keep_columns"}
    free = [
        name for name in table.names if name not in {*taken, *(roles.keep_columns or ())}
    ] or table.names
    label = free[-1] if label_column is None else table.find(label_column, option="label_column")
    if label in taken:
        raise InputError(f"Column {label!r} holds the labels, so `{taken[label]}` cannot name it.")
    if label_column is None:
        which = "column" if label == table.names[-1] else "column with no other job"
        notes.add(f"The label is the last {which}, {label!r}; `label_column` names another.")
    return _from_labelled_table(table, label, None, roles)


def training_columns(like: Examples) -> list[str]:
    """Returns the columns of the table that some examples came from, the label's included."""
    columns = list(getattr(like.inputs, "columns", ()))
    position = len(columns) if like.label_position is None else like.label_position
    return [*columns[:position], like.label_column or "label", *columns[position:]]


def from_test_table(
    table: tables.Table, like: Examples, label_column: str | int | None
) -> Examples:
    """Matches a table to the training examples' columns and labels."""
    columns, label = training_columns(like), like.label_column or "label"
    if not table.has_header or names.are_positional(columns[:-1]):
        _name_by_position(table, columns)
    found = names.find(label, table.names)
    name = found or table.find(
        label if label_column is None else label_column, option="label_column"
    )
    if found is None and names.find(name, columns):
        raise InputError(
            f"{table.source} has no column {label!r}, which holds the training labels."
        )
    return _from_labelled_table(table, name, like, like.roles)


def from_new_table(
    table: tables.Table,
    columns: Sequence[str],
    label_column: str | int | None,
    trained: decimal_marks.Convention | None,
    roles: Roles = NO_ROLES,
) -> Examples:
    """Matches a table, with or without labels, to the columns that a model was trained on."""
    ids, kept = roles.carried(table)
    if not table.has_header or names.are_positional(columns):
        wanted = list(columns)
        if len(table.names) == len(wanted) + 1:
            position = _label_position(table, wanted, label_column)
            wanted.insert(position, "")
            notes.add(f"Column {position} of {table.source} was taken for the label and left out.")
        _name_by_position(table, wanted)
    else:
        notes.unused("the columns are matched by name", label_column=label_column)
    _keep_known(table, columns)
    return Examples(roles.into_frame(table, trained), None, ids, kept=kept)


def _from_labelled_table(
    table: tables.Table, label: str, like: Examples | None, roles: Roles
) -> Examples:
    if len(table.names) == 1:
        raise InputError(
            f"{table.source} has the one column {label!r}, but needs features and a label. If its "
            "rows should be split, give `delimiter`."
        )
    values, present = labels.read(table.column(label), like=like.labels if like else None)
    position, trained = table.names.index(label), None
    table.keep_rows(present)
    ids, kept = roles.carried(table)
    table.keep_columns([name for name in table.names if name != label])
    if like is not None and isinstance(like.inputs, pd.DataFrame):
        _keep_known(table, list(like.inputs.columns))
        trained = decimal_marks.Convention(*like.inputs.attrs.get("decimal", ()))
    inputs = roles.into_frame(table, trained)
    return Examples(inputs, values, ids, (), label, position, roles, kept)


def _keep_known(table: tables.Table, columns: Sequence[str]) -> None:
    """Drops columns that the model does not know, so that their faults stop nothing."""
    wanted = set(map(names.fold, columns))
    known = [name for name in table.names if names.fold(name) in wanted]
    if len(known) >= len(columns):
        table.keep_columns(known)


def _name_by_position(table: tables.Table, columns: list[str]) -> None:
    if len(table.names) != len(columns):
        raise InputError(
            f"{table.source} has {len(table.names)} columns, which cannot be matched by position "
            f"to the {len(columns)} of the training table: {quoted(columns)}. Give both files "
            "a header, or the same columns."
        )
    if table.names != columns:
        notes.add(f"The columns of {table.source} were taken to be in the training order.")
    table.arrow = table.arrow.rename_columns(columns)


def _label_position(table: tables.Table, columns: Sequence[str], spec: str | int | None) -> int:
    if spec is not None and str(spec).lstrip("-").isdecimal():
        return table.names.index(table.find(spec, option="label_column"))
    if names.are_positional(columns):  # The label left a gap in the numbering.
        gaps = (i for i, name in enumerate(columns) if name != names.positional(i))
        return next(gaps, len(columns))
    raise InputError(
        f"{table.source} has no header, and one column more than the model takes. Give the "
        "position of the one to pass over as `label_column` (-1 is the last)."
    )
