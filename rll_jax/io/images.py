"""Finds the images in a file or folder, with their labels and their split."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rll_jax import notes
from rll_jax.errors import InputError, quoted
from rll_jax.io import arrays, files, pictures, split_folders
from rll_jax.io.arrays import Split, Splits

_IDX_IMAGES = re.compile(r".*images[-.]idx[34].ubyte")
_CIFAR_BATCHES = "data_batch_*.bin*"
# What macOS and Windows leave in folders.
_HIDDEN = (".", "__MACOSX", "Thumbs.db")


def holds_arrays(path: Path) -> bool:
    """Whether a path is one for `read`, as against a table."""
    if path.is_dir() or files.at(path).suffix in {".npz", ".npy", ".bin", *pictures.SUFFIXES}:
        return True
    return arrays.is_idx(files.read_bytes(path, 4))


def read(
    path: Path, *, image_size: pictures.ImageSize | None = None, unopened: bool = False
) -> Splits:
    """Reads a file or folder of images.

    Args:
        path: An IDX, CIFAR-10, NumPy or picture file; or a folder of IDX or CIFAR-10 files, of
            pictures, of one subfolder per class, or of training and test folders of those.
        image_size: The side, or height and width, to which picture files are cropped and resized.
        unopened: Whether picture files stay on disk, with [N] paths in place of their pixels.

    Raises:
        InputError: The content is damaged, of mixed sizes or over the limit.
    """
    if not path.is_dir():
        suffix = files.at(path).suffix
        if suffix in (".npz", ".npy"):
            return arrays.read_numpy(path)
        if suffix in pictures.SUFFIXES:
            return _read_pictures([path], path.parent, image_size, unopened), None
        return (arrays.read_cifar([path]) if suffix == ".bin" else arrays.read_idx_pair(path)), None
    if folders := picture_folders(path):
        train, test = folders
        one = functools.partial(read_folder, size=image_size, unopened=unopened)
        return one(train), one(test) if test else None
    if idx := _idx_files(path):
        return arrays.read_idx_folder(idx)
    batches, tests = (sorted(path.glob(x)) for x in (_CIFAR_BATCHES, "test_batch.bin*"))
    return arrays.read_cifar(batches), (arrays.read_cifar(tests) if tests else None)


def picture_folders(path: Path) -> tuple[Path, Path | None] | None:
    """The folders of the training and any test pictures, or None for IDX or CIFAR-10 files."""
    if _idx_files(path) or any(path.glob(_CIFAR_BATCHES)):
        return None
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith(_HIDDEN))
    folders = [entry.name for entry in entries if entry.is_dir() and _holds_pictures(entry)]
    nested = [name for name in folders if any(x.is_dir() for x in (path / name).iterdir())]
    if parts := split_folders.find(folders, nested):
        return path / parts[0], path / parts[1] if parts[1] else None
    return path, None


def _idx_files(folder: Path) -> list[Path]:
    visible = (x for x in sorted(folder.iterdir()) if not x.name.startswith(_HIDDEN))
    return [x for x in visible if _IDX_IMAGES.fullmatch(files.uncompressed_name(x.name))]


def _holds_pictures(folder: Path) -> bool:
    return any(path.suffix.lower() in pictures.SUFFIXES for path in folder.rglob("*"))


def read_folder(folder: Path, size: pictures.ImageSize | None, unopened: bool) -> Split:
    """Reads the pictures below one of the `picture_folders`."""
    if [*folder.glob("[!.]*")] == [folder / folder.name]:  # Unpacking often doubles a folder.
        folder /= folder.name
    below = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(x.startswith(_HIDDEN) for x in path.parts[len(folder.parts) :])
    ]
    paths = [path for path in below if path.suffix.lower() in pictures.SUFFIXES]
    if not paths:
        raise InputError(
            f"{folder} holds no pictures, IDX files or CIFAR-10 binary batches. For a table, name "
            "the file itself, or its shards by a pattern."
        )
    if others := [path.name for path in below if path.suffix.lower() not in pictures.SUFFIXES]:
        notes.add(f"Files in {folder} that are not pictures were left out: {quoted(others, 3)}.")
    return _read_pictures(paths, folder, size, unopened)


def _read_pictures(
    paths: Sequence[Path], folder: Path, size: pictures.ImageSize | None, unopened: bool
) -> Split:
    """Labels each picture by the subfolder that it lies in, if any."""
    names = [unicodedata.normalize("NFC", "/".join(x.parts[len(folder.parts) :])) for x in paths]
    labels = np.array([name.split("/")[0] if "/" in name else "" for name in names])
    inputs = np.array(paths, object)
    if not unopened:
        inputs = pictures.stack(map(pictures.open_picture, paths), list(map(str, paths)), size)
    return Split(inputs, labels if (labels != "").any() else None, names)
