"""Reads images: IDX files, CIFAR-10's binary batches, NumPy archives and folders of pictures."""

import io
import math
import re
import struct
import unicodedata
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from rll_jax.data import files, layout
from rll_jax.errors import InputError

MAX_IMAGE_BYTES = 8 << 30

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IDX_IMAGES = re.compile(r".*images[-.]idx[34].ubyte(\.(gz|xz|bz2))?")
_CIFAR_RECORD = 1 + 3 * 32 * 32
_PICTURE_SUFFIXES = {
    ".bmp",
    ".gif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
_INPUT_KEYS = ("x", "images", "image", "data", "features", "arr_0")
_LABEL_KEYS = ("y", "labels", "label", "target", "targets", "arr_1")


class Split(NamedTuple):
    """Inputs as stored, with their labels and file names where there are any."""

    inputs: np.ndarray
    labels: np.ndarray | None = None
    names: list[str] | None = None


Splits = tuple[Split, Split | None]
Size = int | tuple[int, int]


def as_images(array: Any, *, name: files.StrPath = "The array") -> np.ndarray:
    """Checks images `[N, H, W]` or `[N, H, W, C]`.

    >>> as_images(np.zeros((2, 8, 8), np.uint8)).shape
    (2, 8, 8, 1)

    Returns:
        `[N, H, W, C]`: uint8 as it is, or floats in [0, 1] as float32.

    Raises:
        InputError: The shape, type or range is any other.
    """
    array = np.asarray(array)
    if array.ndim not in (3, 4) or not array.size:
        raise InputError(f"{name} has shape {array.shape}; images are [N, H, W] or [N, H, W, C].")
    if array.ndim == 4 and array.shape[1] in (1, 3) and min(array.shape[2:]) > 4:
        raise InputError(
            f"{name} has shape {array.shape}, with the channels first; images are [N, H, W, C]. "
            "Move them with np.moveaxis(images, 1, -1)."
        )
    if array.dtype != np.uint8:
        is_real = array.dtype.kind in "biuf"
        if array.dtype.kind != "f" or not 0 <= array.min() <= array.max() <= 1:
            found = f" from {array.min():g} to {array.max():g}" if is_real else ""
            raise InputError(
                f"{name} holds {array.dtype} values{found}; images must be uint8, or floats in "
                "[0, 1]. Convert or rescale them."
            )
        array = array.astype(np.float32, copy=False)
    return array if array.ndim == 4 else array[..., None]


def holds_arrays(path: Path) -> bool:
    """Whether a path is one for `read`, as against a table."""
    if path.is_dir() or files.content_suffix(path) in {".npz", ".npy", ".bin", *_PICTURE_SUFFIXES}:
        return True
    with files.open_binary(path) as binary:
        return _is_idx(binary.read(4))


def read(path: Path, *, image_size: Size | None = None, notes: list[str]) -> Splits:
    """Reads a file or folder in any of this module's formats.

    Args:
        path: An IDX, CIFAR-10, NumPy or picture file; or a folder of IDX or CIFAR-10 files, of
            pictures, of one subfolder per class, or of `train` and `test` folders of those.
        image_size: The side, or height and width, to which picture files are cropped and resized.
        notes: Gains what was left out.

    Returns:
        The training split, and the test split if there is one.

    Raises:
        InputError: The content is damaged, of mixed sizes or over `MAX_IMAGE_BYTES`.
    """
    if not path.is_dir():
        suffix = files.content_suffix(path)
        if suffix in (".npz", ".npy"):
            return read_numpy(path)
        if suffix in _PICTURE_SUFFIXES:
            return Split(
                stack([_open_picture(path)], [path.name], image_size), None, [path.name]
            ), None
        return (read_cifar([path]) if suffix == ".bin" else _read_idx_pair(path)), None
    entries = _visible(path.iterdir())
    if idx := [entry for entry in entries if _IDX_IMAGES.fullmatch(entry.name)]:
        return _read_idx_folder(idx)
    if batches := [entry for entry in entries if entry.match("data_batch_*.bin*")]:
        test = [entry for entry in entries if entry.match("test_batch.bin*")]
        return read_cifar(batches), (read_cifar(test) if test else None)
    folders = {entry.name.lower(): entry for entry in entries if entry.is_dir()}
    if "train" in folders and set(folders) <= {"train", "test", "val", "valid", "validation"}:
        train = read_folder(folders.pop("train"), image_size, notes)
        held_out = folders.pop("test", None) or (folders.popitem()[1] if folders else None)
        notes += [f"{folder} was left out." for folder in folders.values()]
        return train, (read_folder(held_out, image_size, notes) if held_out else None)
    return read_folder(path, image_size, notes), None


def read_idx(path: files.StrPath) -> np.ndarray:
    """Reads an array in MNIST's IDX format; memory follows the content, not what its header says.

    Raises:
        InputError: The file is not IDX, or is not as long as its header says.
    """
    with files.open_binary(path) as binary:
        magic = binary.read(4)
        if not _is_idx(magic) or len(sizes := binary.read(4 * magic[3])) < 4 * magic[3]:
            raise InputError(f"{path} does not begin with an IDX header.")
        shape, dtype = struct.unpack(f">{magic[3]}I", sizes), np.dtype(_IDX_TYPES[magic[2]])
        size = math.prod(shape) * dtype.itemsize
        if not size:
            raise InputError(f"{path} is empty: its header gives the shape {shape}.")
        _check_size(size, path)
        content = bytearray()
        while len(content) <= size and (block := binary.read(1 << 20)):
            content += block
    if len(content) != size:
        fault = "is cut off" if len(content) < size else "goes on after its end"
        raise InputError(f"{path} {fault}: its header gives the shape {shape}, or {size:,} bytes.")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def read_cifar(paths: Sequence[Path]) -> Split:
    """Reads CIFAR-10's binary batches, with class names if `batches.meta.txt` lies beside them."""
    batches = []
    for path in paths:
        with files.open_binary(path) as binary:
            content = np.frombuffer(binary.read(), np.uint8)
        if not len(content) or len(content) % _CIFAR_RECORD or content[::_CIFAR_RECORD].max() > 9:
            raise InputError(
                f"{path} is cut off or is not a CIFAR-10 binary batch, whose records are a label "
                f"from 0 to 9 and {_CIFAR_RECORD - 1:,} bytes of pixels."
            )
        batches.append(content.reshape(-1, _CIFAR_RECORD))
    records = np.concatenate(batches)
    labels = records[:, 0].astype(np.int64)
    if (meta := paths[0].with_name("batches.meta.txt")).is_file():
        with files.open_text(meta) as text:
            classes = text.read().split()
        labels = np.array(classes)[labels] if len(classes) == 10 else labels
    pixels = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Split(np.ascontiguousarray(pixels), labels)


def read_numpy(path: Path) -> Splits:
    """Reads `.npy`, or `.npz` with `x` and `y` or with `x_train`, `y_train`, `x_test` and `y_test`.

    Raises:
        InputError: The file is damaged, holds a pickle, or has no array with such a name.
    """
    with files.open_binary(path) as binary:
        content = io.BytesIO(binary.read())
    try:
        if content.getvalue().startswith(b"PK"):
            _check_size(sum(m.file_size for m in zipfile.ZipFile(content).infolist()), path)
            content.seek(0)
        loaded = np.load(content, allow_pickle=False)
        arrays = {"x": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except InputError:
        raise
    except Exception as error:  # NumPy, zipfile and zlib raise many types on damaged content.
        cause = "it holds a pickle, which is never loaded" if "pickle" in str(error) else error
        raise InputError(f"{path} is not a file of plain NumPy arrays: {cause}.") from None
    arrays = {key.lower(): array for key, array in arrays.items() if isinstance(array, np.ndarray)}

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
            f"{path} holds the arrays {layout.preview(arrays)}. Name them x and y, or x_train, "
            "y_train, x_test and y_test."
        )
    return train, split("{}_test", "test_{}")


def read_folder(folder: Path, image_size: Size | None, notes: list[str]) -> Split:
    """Reads the pictures under a folder, labelled by subfolder if they all lie in one."""
    below = _visible(folder.rglob("*"), folder)
    paths = [path for path in below if path.is_file()]
    others = [path.name for path in paths if path.suffix.lower() not in _PICTURE_SUFFIXES]
    paths = [path for path in paths if path.suffix.lower() in _PICTURE_SUFFIXES]
    if not paths:
        raise InputError(
            f"{folder} holds no pictures, IDX files or CIFAR-10 binary batches. For a table, name "
            "the file itself."
        )
    if others:
        notes.append(
            f"Left out of {folder}, as they are not pictures: {layout.preview(others, 3)}."
        )
    parts = [path.relative_to(folder).parts for path in paths]
    names = [unicodedata.normalize("NFC", "/".join(part)) for part in parts]
    labels = np.array([name.split("/")[0] if "/" in name else "" for name in names])
    pictures = stack(map(_open_picture, paths), list(map(str, paths)), image_size)
    return Split(pictures, labels if (labels != "").any() else None, names)


def stack(pictures: Iterable[Image.Image], names: Sequence[str], size: Size | None) -> np.ndarray:
    """Gathers pictures into uint8 `[N, H, W, C]`, with three channels if any is in colour.

    Raises:
        InputError: Their sizes differ and no `size` is given, or they are over `MAX_IMAGE_BYTES`.
    """
    shape = (size, size) if isinstance(size, int) else size
    if shape is not None:
        if min(shape) < 1:
            raise InputError(f"--image_size must be at least 1, not {size}.")
        _check_size(len(names) * math.prod(shape), names[0])
    out = np.zeros((0, 0, 0, 0), np.uint8)
    progress = tqdm(pictures, "Reading images", len(names), leave=False, delay=1, disable=None)
    for index, picture in enumerate(progress):
        if shape is not None:
            picture = ImageOps.fit(picture, shape[::-1], Image.Resampling.LANCZOS)
        pixels = np.atleast_3d(picture)
        if index and pixels.shape[:2] != out.shape[1:3]:
            raise InputError(
                f"{names[index]} is {picture.width} x {picture.height} pixels, but {names[0]} is "
                f"{out.shape[2]} x {out.shape[1]}. Give --image_size to crop and resize them all."
            )
        if pixels.shape[2] > out.shape[3]:
            _check_size(len(names) * pixels.size, f"The set with {names[index]}")
            out = out.repeat(3, -1) if index else np.zeros((len(names), *pixels.shape), np.uint8)
        out[index] = pixels
    return out


def resized(images: np.ndarray, size: Size) -> np.ndarray:
    """Crops the centre of images `[N, H, W, C]` and resizes it, to uint8 if the size changes."""
    if images.shape[1:3] == ((size, size) if isinstance(size, int) else size):
        return images
    if images.dtype != np.uint8:
        images = np.rint(images * 255).astype(np.uint8)
    names = [f"Image {index}" for index in range(len(images))]
    channels = np.moveaxis(images, -1, 0)
    return np.concatenate([stack(map(Image.fromarray, c), names, size) for c in channels], -1)


def conformed(
    images: np.ndarray, shape: Sequence[int], *, name: str, notes: list[str]
) -> np.ndarray:
    """Brings images to the shape `[H, W, C]` that a model was trained on, and says so."""
    height, width, channels = shape
    before = images.shape[1:]
    images = resized(images, (height, width))
    if (before[2], channels) == (1, 3):
        images = images.repeat(3, -1)
    elif (before[2], channels) == (3, 1):
        grey = images @ np.array([[0.299], [0.587], [0.114]], np.float32)  # As Pillow does.
        images = np.rint(grey).astype(np.uint8) if images.dtype == np.uint8 else grey.clip(0, 1)
    elif before[2] != channels:
        raise InputError(f"{name} has {before[2]} channels, but the model takes {channels}.")
    if before != images.shape[1:]:
        notes.append(f"The images of {name} were brought from {before} to {images.shape[1:]}.")
    return images


def _check_size(size: int, name: files.StrPath) -> None:
    if size > MAX_IMAGE_BYTES:
        raise InputError(
            f"{name} needs {size / 2**30:,.1f} GiB, over the limit of {MAX_IMAGE_BYTES / 2**30:g} "
            "GiB. Use fewer images, or for pictures a smaller --image_size."
        )


def _visible(paths: Iterable[Path], root: Path | None = None) -> list[Path]:
    """Sorts paths, without what macOS and Windows leave in folders."""

    def is_hidden(path: Path) -> bool:
        parts = path.relative_to(root or path.parent).parts
        return any(part.startswith((".", "__MACOSX", "Thumbs.db")) for part in parts)

    return sorted(path for path in paths if not is_hidden(path))


def _is_idx(magic: bytes) -> bool:
    return len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _IDX_TYPES and 0 < magic[3] < 5


def _read_idx_pair(path: Path) -> Split:
    """Reads IDX images, and the labels in the file beside them that is named to match."""
    labels = path.with_name(re.sub(r"images([-.])idx\d", r"labels\1idx1", path.name))
    return Split(read_idx(path), read_idx(labels) if labels != path and labels.is_file() else None)


def _read_idx_folder(paths: Sequence[Path]) -> Splits:
    # A file and its unpacked copy count once.
    paths = list({re.split(r"[-.]idx", path.name)[0]: path for path in paths}.values())
    test = [path for path in paths if re.search("t10k|test", path.name)]
    train = [path for path in paths if path not in test] or [test.pop()]
    if len(train) > 1 or len(test) > 1:
        raise InputError(
            f"{paths[0].parent} holds several IDX data sets: "
            f"{layout.preview(path.name for path in paths)}. Name one file of images."
        )
    return _read_idx_pair(train[0]), (_read_idx_pair(test[0]) if test else None)


def _open_picture(path: Path) -> Image.Image:
    """Opens a picture upright, in 8-bit grey or RGB, with white behind what is transparent."""
    try:
        with Image.open(path) as stored:
            picture = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path} cannot be read as a picture: {error}. Mend or remove it."
        ) from None
    if picture.mode.startswith(("I", "F")):
        pixels = np.asarray(picture)
        if not picture.mode.startswith("I;16"):
            pixels = as_images(pixels[None], name=path)[0, ..., 0] * 65535
        picture = Image.fromarray(np.rint(pixels / 257).astype(np.uint8))
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert(mode)
