"""Reads arrays of examples: IDX files, CIFAR-10's binary batches and NumPy's files."""

import math
import re
import struct
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from rll_jax.errors import InputError, blaming, quoted
from rll_jax.io import files, text

MAX_ARRAY_BYTES = 8 << 30

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CIFAR_RECORD = 1 + 3 * 32 * 32
_INPUT_KEYS = ("x", "images", "image", "data", "features", "arr_0")
_LABEL_KEYS = ("y", "labels", "label", "target", "targets", "arr_1")


class Split(NamedTuple):
    """Inputs as stored, with their labels and file names where there are any."""

    inputs: np.ndarray
    labels: np.ndarray | None = None
    names: list[str] | None = None


# The training split, and the test split if there is one.
Splits = tuple[Split, Split | None]


def check_size(size: int, name: object) -> None:
    """Refuses arrays of more than `MAX_ARRAY_BYTES`."""
    if size > MAX_ARRAY_BYTES:
        raise InputError(
            f"{name} needs {size / 2**30:,.1f} GiB, over the limit of {MAX_ARRAY_BYTES / 2**30:g} "
            "GiB. Use fewer images, or for pictures a smaller `image_size`."
        )


def is_idx(magic: bytes) -> bool:
    """Whether a file's first four bytes are those of IDX."""
    return len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _IDX_TYPES and 0 < magic[3] < 5


def read_idx(path: files.StrPath) -> np.ndarray:
    """Reads an array in MNIST's IDX format; memory follows the content, not what its header says.

    Raises:
        InputError: The file is not IDX, or is not as long as its header says.
    """
    with files.open_binary(path) as binary:
        magic = binary.read(4)
        if not is_idx(magic) or len(sizes := binary.read(4 * magic[3])) < 4 * magic[3]:
            raise InputError(f"{path} does not begin with an IDX header.")
        shape, dtype = struct.unpack(f">{magic[3]}I", sizes), np.dtype(_IDX_TYPES[magic[2]])
        size = math.prod(shape) * dtype.itemsize
        if not size:
            raise InputError(f"{path} is empty: its header gives the shape {shape}.")
        check_size(size, path)
        content = bytearray()
        while len(content) <= size and (block := binary.read(1 << 20)):
            content += block
    if len(content) != size:
        fault = "is cut off" if len(content) < size else "goes on after its end"
        raise InputError(f"{path} {fault}: its header gives the shape {shape}, or {size:,} bytes.")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def read_idx_pair(path: Path) -> Split:
    """Reads IDX images, and the labels in the file beside them that is named to match."""
    labels = path.with_name(re.sub(r"images([-.])idx\d", r"labels\1idx1", path.name))
    return Split(read_idx(path), read_idx(labels) if labels != path and labels.is_file() else None)


def read_idx_folder(paths: Sequence[Path]) -> Splits:
    """Reads a folder's IDX files of images: one for training, and perhaps one for testing."""
    # A file and its unpacked copy count once.
    paths = list({re.split(r"[-.]idx", path.name)[0]: path for path in paths}.values())
    test = [path for path in paths if re.search("t10k|test", path.name)]
    train = [path for path in paths if path not in test] or [test.pop()]
    if len(train) > 1 or len(test) > 1:
        raise InputError(
            f"{paths[0].parent} holds several IDX data sets: "
            f"{quoted(path.name for path in paths)}. Name one file of images."
        )
    return read_idx_pair(train[0]), (read_idx_pair(test[0]) if test else None)


def read_cifar(paths: Sequence[Path]) -> Split:
    """Reads CIFAR-10's binary batches, with class names if `batches.meta.txt` lies beside them."""
    batches = []
    for path in paths:
        content = np.frombuffer(files.read_bytes(path), np.uint8)
        if not len(content) or len(content) % _CIFAR_RECORD or content[::_CIFAR_RECORD].max() > 9:
            raise InputError(
                f"{path} is cut off or is not a CIFAR-10 binary batch, whose records are a label "
                f"from 0 to 9 and {_CIFAR_RECORD - 1:,} bytes of pixels."
            )
        batches.append(content.reshape(-1, _CIFAR_RECORD))
    records = np.concatenate(batches)
    labels = records[:, 0].astype(np.int64)
    if (meta := paths[0].with_name("batches.meta.txt")).is_file():
        classes = text.read(meta).split()
        labels = np.array(classes)[labels] if len(classes) == 10 else labels
    pixels = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Split(np.ascontiguousarray(pixels), labels)


def read_numpy(path: Path) -> Splits:
    """Reads `.npy`, or `.npz` with `x` and `y` or with `x_train`, `y_train`, `x_test` and `y_test`.

    Raises:
        InputError: The file is damaged, holds a pickle, or has no array with such a name.
    """
    with blaming(path, "is not a file of plain NumPy arrays"):
        arrays = _load(files.at(path))

    def split(*forms: str) -> Split | None:
        inputs, labels = (
            next((arrays[f.format(k)] for f in forms for k in keys if f.format(k) in arrays), None)
            for keys in (_INPUT_KEYS, _LABEL_KEYS)
        )
        return None if inputs is None else Split(inputs, labels)

    train = split("{}_train", "train_{}", "{}")
    if train is None and len(arrays) == 1:
        train = Split(arrays.popitem()[1])
    if train is None:
        raise InputError(
            f"{path} holds the arrays {quoted(arrays)}. Name them x and y, or x_train, "
            "y_train, x_test and y_test."
        )
    return train, split("{}_test", "test_{}")


def _load(file: files.File) -> dict[str, np.ndarray]:
    """Checks the size that each header states, and only then reads the arrays."""
    if files.read_bytes(file, 2) != b"PK":
        with files.open_binary(file) as binary:
            check_size(_stated_size(binary, file), file)
        with files.open_seekable(file) as binary:
            return {"x": np.load(binary)}
    with files.open_seekable(file) as binary, zipfile.ZipFile(binary) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        check_size(sum(_stated_size(archive.open(name), file) for name in names), file)
        return {name[:-4].lower(): np.lib.format.read_array(archive.open(name)) for name in names}


def _stated_size(binary: IO[bytes], file: files.File) -> int:
    npy = np.lib.format
    is_first_version = npy.read_magic(binary) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(binary)
    if dtype.hasobject:
        raise InputError(f"{file} holds a pickle, which is never loaded. Save plain arrays.")
    return math.prod(shape) * dtype.itemsize
