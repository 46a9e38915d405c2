"""Arrays of examples a part at a time, as tables, which is how all parts travel."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from rll_jax import atomic
from rll_jax.errors import InputError, blaming
from rll_jax.io import images, pictures, shards, tables
from rll_jax.io.arrays import Split

# See `Table.has_columns`.
_VALUES, _LABEL = " values", " label"
_PROBED_PICTURES = 20


def read(path: Path, size: float) -> Iterator[tables.Table]:
    """Yields a file's examples. Only a .npy file on a local disk may be larger than memory."""
    if path.suffix.lower() == ".npy" and not atomic.is_remote(path):
        with blaming(path, "is not a file of plain NumPy arrays"):
            # Mapped anew for each part, or the pages that were read would stay in the process.
            mapped = functools.partial(np.load, path, mmap_mode="r")
            for rows in _slices(len(mapped()), mapped()[:1].nbytes, size):
                yield _table(Split(np.array(mapped()[rows])), rows, path)
        return
    (inputs, labels, _), test = images.read(path)
    if test:
        raise InputError(f"{path} holds a test set, and a shard cannot. Name the file alone.")
    if labels is not None and np.size(labels) != len(inputs):
        raise InputError(f"{path} has {len(inputs):,} inputs but labels of shape {labels.shape}.")
    for rows in _slices(len(inputs), inputs[:1].nbytes, size):
        yield _table(Split(inputs[rows], None if labels is None else labels[rows]), rows, path)


def of_folder(folder: Path, image_size: pictures.ImageSize | None) -> shards.Parts | None:
    """A folder of pictures, which are all read in colour if any is."""
    if (found := images.picture_folders(folder)) is None:
        return None
    paths, labels, names = images.read_folder(found[0], None, unopened=True)
    assert names is not None
    few = paths[:: 1 + len(paths) // _PROBED_PICTURES]
    probe = pictures.stack(map(pictures.open_picture, few), list(map(str, few)), image_size)[0]

    def parts(_: Path, size: float) -> Iterator[tables.Table]:
        has_colour = any(pictures.open_picture(x).mode == "RGB" for x in [*few, *paths])
        for rows in _slices(len(paths), probe.nbytes, size):
            some = [paths[0], *paths[rows]]  # The first holds the others to its size.
            pixels = pictures.stack(map(pictures.open_picture, some), [*map(str, some)], image_size)
            pixels = pixels[1:].repeat(3 if has_colour and pixels.shape[-1] == 1 else 1, -1)
            part = Split(pixels, None if labels is None else labels[rows], names[rows])
            yield _table(part, rows, folder)

    return shards.Parts(str(folder), {"": folder}, parts, len(paths) * probe.nbytes, found[1])


def as_split(table: tables.Table) -> Split | None:
    """The arrays that a part holds, or None if it is an ordinary table."""
    if table.names[0] != _VALUES:
        return None
    shape, dtype = json.loads(table.arrow.field(0).metadata[b"form"])
    values = np.concatenate([x.flatten().to_numpy() for x in table.arrow[_VALUES].chunks])
    labels = table.arrow[_LABEL].to_numpy() if _LABEL in table.names else None
    return Split(values.view(dtype).reshape(-1, *shape), labels, table.rows.tolist())


def _slices(count: int, each: int, size: float) -> Iterator[slice]:
    step = int(min(1 + size / max(each, 1), count + 1))
    return (slice(start, start + step) for start in range(0, count, step))


def _table(split: Split, rows: slice, source: Path) -> tables.Table:
    inputs = np.ascontiguousarray(split.inputs)
    values = pa.FixedSizeListArray.from_arrays(inputs.view(np.uint8).ravel(), inputs[:1].nbytes)
    form = json.dumps([inputs.shape[1:], inputs.dtype.str])
    arrow = pa.table(
        [values], schema=pa.schema([pa.field(_VALUES, values.type, True, {"form": form})])
    )
    if split.labels is not None:
        arrow = arrow.append_column(_LABEL, pa.array(split.labels.ravel()))
    index = pd.Index(split.names or range(rows.start, rows.start + len(inputs)), name="example")
    return tables.Table(arrow, index, str(source))
