"""Opens a source for reading a part at a time. `sources` makes examples or documents of a part."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rll_jax import atomic
from rll_jax.datasets import catalogue
from rll_jax.io import corpora, files, image_parts, images, pictures, shards, tables

_IMAGE_NAMES = (*catalogue.BUILT_IN_IMAGES, *catalogue.STORED_IMAGES)
_TEXT_NAMES = (*catalogue.BUILT_IN_TEXTS, *catalogue.STORED_TEXTS)


def of_examples(
    source: files.StrPath,
    *,
    expect: Sequence[str] = (),
    image_size: pictures.ImageSize | None = None,
    opens_pictures: bool = True,
    **table_options: Any,
) -> shards.Parts | None:
    """Tables, arrays or pictures; None for a source that is only ever read whole."""
    if _is_name(source, _IMAGE_NAMES):
        return None

    def read(path: Path, size: float) -> Iterator[tables.Table]:
        if images.holds_arrays(path):
            return image_parts.read(path, size)
        return tables.read_parts(path, size, expect=expect, **table_options)

    if found := shards.find(source, shards.SUFFIXES):
        return shards.Parts(str(source), found, read)
    path = atomic.location(source).expanduser()
    if path.is_dir():
        return image_parts.of_folder(path, image_size) if opens_pictures else None
    if not path.exists() or (images.holds_arrays(path) and path.suffix.lower() != ".npy"):
        return None
    return shards.Parts(str(source), {"": path}, read)


def of_corpus(
    source: files.StrPath,
    columns: Mapping[str, Any],
    vocabulary_file: files.StrPath | None,
    **table_options: Any,
) -> shards.Parts | None:
    """The same for tables, lines or counts. See `corpora.read`."""
    if _is_name(source, _TEXT_NAMES):
        return None
    read = functools.partial(
        corpora.read_parts, columns=columns, vocabulary_file=vocabulary_file, **table_options
    )
    if found := shards.find(source, tables.SUFFIXES, wants_table=bool(columns)):
        return shards.Parts(str(source), found, read)
    path = atomic.location(source).expanduser()
    if not path.is_file() or files.is_archive(files.at(path)):
        return None
    return shards.Parts(str(source), {"": path}, read)


def _is_name(source: files.StrPath, names: Sequence[str]) -> bool:
    return isinstance(source, str) and (source in names or source.startswith("tfds:"))
