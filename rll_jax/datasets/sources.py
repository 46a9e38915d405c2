"""Reads what a user names as data: a path, a pattern, a name in the catalogue, or tfds:NAME."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rll_jax import atomic, notes
from rll_jax.datasets import catalogue, parts, tfds
from rll_jax.errors import InputError
from rll_jax.io import (
    arrays,
    corpora,
    decimal_marks,
    examples,
    files,
    image_parts,
    images,
    pictures,
    shards,
    tables,
)
from rll_jax.io.corpora import Corpus
from rll_jax.io.examples import NO_ROLES, Examples
from rll_jax.io.roles import Roles

CORPUS_NAMES = (*catalogue.BUILT_IN_TEXTS, *catalogue.STORED_TEXTS)

# What a user names, or a table from `parts`.
Source = files.StrPath | tables.Table

_Part = TypeVar("_Part", Examples, Corpus)


def read_labelled(
    source: Source,
    *,
    label_column: str | int | None = None,
    data_dir: files.StrPath | None = None,
    image_size: int | None = None,
    roles: Roles = NO_ROLES,
    unopened: bool = False,
    **table_options: Any,
) -> tuple[Examples, Examples | None]:
    """Reads training examples.

    Args:
        source: "digits", "mnist", "tfds:NAME", or the path of a table or of images. A pattern
            or a folder may name shards.
        label_column: A table's label column, by name or position; by default the last.
        data_dir: Where named data is kept; see `downloads.data_folder`.
        image_size: The side to which images are cropped and resized.
        roles: A table's columns that have other jobs, such as ids.
        unopened: Whether picture files stay on disk, as paths.
        **table_options: See `tables.read_table`.

    Returns:
        The training examples, and the source's own test examples if it has any.

    Raises:
        InputError: The source is broken or ambiguous, or has no labels.
    """
    with notes.collect() as found:
        expect = [] if label_column is None else [str(label_column)]
        source = _joined(source, expect, table_options)
        splits = _read_arrays(source, data_dir, label_column, image_size, unopened=unopened)
        if splits is None:
            notes.unused("a table has no pictures", image_size=image_size)
            written = [-1 if label_column is None else label_column, *_columns(roles)]
            is_sure = label_column is not None or not written[1:]
            table = _table(source, expect, written if is_sure else None, table_options)
            train, test = examples.from_training_table(table, label_column, roles), None
        else:
            _refuse_roles(roles, source)
            notes.unused(f"{source} is not a table", **table_options)
            train = _resized(
                examples.from_labelled_arrays(splits[0], str(source), None), image_size
            )
            held_out = splits[1] if splits[1] and splits[1].labels is not None else None
            test = held_out and examples.from_labelled_arrays(held_out, str(source), train)
    return _with_notes(train, found), test


def read_test(
    source: Source,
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
    with notes.collect() as found:
        size, unopened = _size(like.inputs.shape[1:]), like.inputs.ndim == 1
        source = _joined(source, expect := examples.training_columns(like), table_options)
        if splits := _read_arrays(source, data_dir, label_column, size, unopened=unopened):
            test = examples.from_labelled_arrays(splits[1] or splits[0], str(source), like)
        elif isinstance(like.inputs, np.ndarray):
            raise InputError(f"{source} is a table, but the training data is images.")
        else:
            label = [
                x for x in (like.label_column, like.label_position, label_column) if x is not None
            ]
            written = None if _columns(like.roles) else label
            table = _table(source, expect, written, table_options)
            test = examples.from_test_table(table, like, label_column)
    return _with_notes(test, found)


def read_inputs(
    source: Source,
    *,
    columns: Sequence[str] | None,
    image_shape: Sequence[int] | None = None,
    label_column: str | int | None = None,
    data_dir: files.StrPath | None = None,
    trained_decimal: decimal_marks.Convention | None = None,
    roles: Roles = NO_ROLES,
    **table_options: Any,
) -> Examples:
    """Reads inputs to predict for: one example for each row or image, with or without a label.

    Args:
        source: As for `read_labelled`. If it has a test split, that is read.
        columns: For a model of tables, `FeatureEncoder.columns`.
        image_shape: For a model of images, the `[H, W, C]` to bring them to. With (), files stay
            on disk.
        label_column: The position of the label in a table that has one but no header, such as the
            training examples' `label_position`. By default it is where a training table with no
            header had it.
        data_dir: See `read_labelled`.
        trained_decimal: How the training table wrote its numbers.
        roles: A table's ids, the columns to keep, and those that need no reading.
        **table_options: See `tables.read_table`.

    Raises:
        InputError: The source is broken or ambiguous, or is not of the kind that the model takes.
    """
    with notes.collect() as found:
        size, unopened = _size(image_shape or ()), image_shape == ()
        source = _joined(source, columns or (), table_options)
        if splits := _read_arrays(source, data_dir, None, size, unopened=unopened):
            _refuse_roles(roles._replace(drop_columns=None), source)
            if splits[1]:
                notes.add(
                    f"{source} has a training set and a test set; only the test set was read."
                )
            shape = image_shape if columns is None else [len(columns)]
            new = examples.from_arrays(splits[1] or splits[0], str(source), shape)
        elif columns is None:
            raise InputError(f"{source} is a table, but the model takes images.")
        else:
            table = _table(source, columns, _columns(roles), table_options)
            new = examples.from_new_table(table, columns, label_column, trained_decimal, roles)
    return _with_notes(new, found)


def read_images(
    source: Source, *, data_dir: files.StrPath | None = None, image_size: int | None = None
) -> tuple[Examples, Examples | None]:
    """Reads images without their labels. Takes and returns what `read_labelled` does."""
    with notes.collect() as found:
        splits = _read_arrays(_joined(source, (), {}), data_dir, None, image_size, labelled=False)
        if splits is None:
            raise InputError(f"{source} is a table, but the model takes images.")
        checked = splits[0]._replace(inputs=pictures.as_images(splits[0].inputs, name=source))
        train = _resized(examples.from_arrays(checked, str(source), None), image_size)
        test = splits[1] and examples.from_arrays(splits[1], str(source), train.inputs.shape[1:])
    return _with_notes(train, found), test and _with_notes(test, found)


def read_corpus(
    source: Source,
    *,
    text_column: str | int | None = None,
    time_column: str | int | None = None,
    group_column: str | int | None = None,
    id_column: str | int | None = None,
    keep_columns: Sequence[str] | None = None,
    covariates: Sequence[str] | None = None,
    cluster_column: str | int | None = None,
    vocabulary_file: files.StrPath | None = None,
    data_dir: files.StrPath | None = None,
    **table_options: Any,
) -> tuple[Corpus, Corpus | None]:
    """Reads documents, one for each row, line or file of the source.

    Args:
        source: A name, "tfds:NAME", or the path of a table, a file with a document on each
            line, a folder or archive of text files, or counts in UCI bag-of-words or LDA-C format.
            A pattern names shards, and so does a folder of tables.
            A file is a table if its suffix says so, or if a column or a table's option is given.
        text_column: By name or position. None takes the column that holds most of the text.
        time_column: The column of dates, if they are wanted.
        group_column: A column to compare documents by, such as their country.
        id_column: The column whose values name the documents.
        keep_columns: Columns to carry along as they are written.
        covariates: Columns to read as numbers, dates or categories.
        cluster_column: The column whose values mark related documents, such as their speaker.
        vocabulary_file: The words of a file of counts. None looks beside that file.
        data_dir: Where named corpora are kept; see `downloads.data_folder`.
        **table_options: For `tables.read_table`. `encoding` serves every kind of source.

    Returns:
        The documents and None, or the training and test documents of a source that is split.

    Raises:
        InputError: If the source is missing, broken or ambiguous.
    """
    named: dict[str, Any] = {"text_column": text_column, "time_column": time_column}
    named |= {"group_column": group_column, "id_column": id_column, "covariates": covariates}
    named |= {"cluster_column": cluster_column, "keep_columns": keep_columns}
    columns, options = _corpus_options(named | table_options)
    with notes.collect() as found:
        train, test = _read_texts(source, columns, vocabulary_file, data_dir, options)
    return _with_notes(train, found), None if test is None else _with_notes(test, found)


def corpus_parts(
    source: files.StrPath,
    *,
    vocabulary_file: files.StrPath | None = None,
    data_dir: files.StrPath | None = None,
    **options: Any,
) -> shards.Parts | None:
    """`parts.of_corpus`, with the arguments of `read_corpus`."""
    columns, table_options = _corpus_options(options)
    return parts.of_corpus(source, columns, vocabulary_file, **table_options)


def _corpus_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that were given and name columns, and those of `tables.read_table`."""
    given = _given(options)
    columns = {name: given.pop(name) for name in list(given) if name.endswith("_column")}
    lists = {"keep_columns": given.pop("keep_columns", 0), "effects": given.pop("covariates", 0)}
    return columns | {name: x for name, x in lists.items() if x}, given


def _joined(source: Source, expect: Sequence[str], table_options: Mapping[str, Any]) -> Source:
    """One table in place of any shards."""
    if isinstance(source, tables.Table):
        return source
    found = parts.of_examples(source, expect=expect, opens_pictures=False, **table_options)
    return found.whole() if found and found.is_sharded else source


def _table(
    source: Source,
    expect: Sequence[str],
    as_written: Sequence[str | int] | None,
    options: Mapping[str, Any],
) -> tables.Table:
    if isinstance(source, tables.Table):
        return source
    return tables.read_table(source, expect=expect, as_written=as_written, **options)


def _read_arrays(
    source: Source,
    data_dir: files.StrPath | None,
    label_column: str | int | None,
    size: pictures.ImageSize | None,
    *,
    labelled: bool = True,
    unopened: bool = False,
) -> arrays.Splits | None:
    """Reads any source of examples but a table, for which it returns None."""
    if isinstance(source, tables.Table):
        return (split, None) if (split := image_parts.as_split(source)) else None
    name = source if isinstance(source, str) else ""
    if name.startswith("tfds:"):
        label = None if label_column is None else str(label_column)
        return tfds.read(name[5:], data_dir=data_dir, label_column=label, image_size=size)
    path = None
    if name in catalogue.STORED_IMAGES:
        path = catalogue.locate(name, data_dir)
    elif name not in catalogue.BUILT_IN_IMAGES:
        path = _existing(source, [*catalogue.BUILT_IN_IMAGES, *catalogue.STORED_IMAGES])
        if not images.holds_arrays(path):
            return None
    notes.unused(f"{source} is not a table", label_column=label_column)
    if path is None:
        return catalogue.BUILT_IN_IMAGES[name](labelled)
    return images.read(path, image_size=size, unopened=unopened)


def _read_texts(
    source: Source,
    columns: dict[str, Any],
    vocabulary_file: files.StrPath | None,
    data_dir: files.StrPath | None,
    table_options: dict[str, Any],
) -> corpora.Corpora:
    if not isinstance(source, tables.Table):
        several = parts.of_corpus(source, columns, vocabulary_file, **table_options)
        source = several.whole() if several and several.is_sharded else source
    if isinstance(source, tables.Table):
        return corpora.from_part(source, columns), None
    name = source if isinstance(source, str) else ""
    if name.startswith("tfds:"):
        train, test = tfds.read_tables(name[5:], data_dir=data_dir)
        found = corpora.find_columns(train, columns)
        return corpora.from_table(train, found), corpora.from_table(test, found) if test else None
    if name in catalogue.BUILT_IN_TEXTS:
        ignored = {
            k: x for k, x in (columns | table_options).items() if k not in ("as_shown", "effects")
        }
        notes.unused(f"{name} has its own dates and groups, and is no file", **ignored)
        return catalogue.BUILT_IN_TEXTS[name]()
    if stored := catalogue.STORED_TEXTS.get(name):
        path, columns = catalogue.locate(name, data_dir), {**stored.columns, **columns}
        if stored.read:
            corpora.refuse_columns(columns, name)
            return stored.read(path)
    else:
        path = _existing(source, CORPUS_NAMES)
    return corpora.read(path, columns, vocabulary_file, **table_options)


def _columns(roles: Roles) -> list[str | int]:
    return [name for _, name in roles.listed()]


def _refuse_roles(roles: Roles, source: Source) -> None:
    for option, _ in roles.listed():
        raise InputError(f"{source} is not a table, so it has no column for `{option}`.")


def _existing(source: files.StrPath, names: Sequence[str]) -> Path:
    path = atomic.location(source).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist, and is not {', '.join(names)} or tfds:NAME.")
    return path


def _resized(found: Examples, size: int | None) -> Examples:
    if size is None or found.inputs.ndim != 4:
        return found
    return dataclasses.replace(found, inputs=pictures.resized(found.inputs, size))


def _size(shape: Sequence[int]) -> tuple[int, int] | None:
    return (shape[0], shape[1]) if len(shape) == 3 else None


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _with_notes(part: _Part, found: Sequence[str]) -> _Part:
    return dataclasses.replace(part, notes=tuple(found))
