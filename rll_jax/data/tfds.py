"""Reads images and texts that tensorflow-datasets has prepared, without TensorFlow or a network."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from tqdm import tqdm

from rll_jax.data import files, images, layout, named, numbers, tables
from rll_jax.errors import InputError


def read(
    name: str,
    *,
    data_dir: files.StrPath | None = None,
    label_column: str | None = None,
    image_size: images.Size | None = None,
) -> images.Splits:
    """Reads the `train` split, and `test` or else `validation`, of data prepared as ArrayRecord.

    Args:
        name: As tensorflow-datasets takes it: `name`, `name/config` or `name:version`.
        data_dir: Looked in first, as by `named.data_folder`; then tensorflow-datasets' own folder.
        label_column: The feature that holds the label; by default the one class label, if any.
        image_size: See `images.read`.

    Raises:
        InputError: The data set is not prepared in that format, or holds no images.
    """
    with _opened(name, data_dir) as (tfds, features, train, test):
        image = _feature(features, tfds.features.Image, "image")
        label = label_column or _feature(features, tfds.features.ClassLabel, "label")
        if image is None or (label is not None and label not in features):
            raise InputError(
                f"tfds:{name} has the features {layout.preview(features.keys())}. It needs "
                "one image, and a label that --label_column can name."
            )
        classes = getattr(features[label], "names", None) if label else None
        options = f"tfds:{name}", image, label, classes, image_size
        return _split(train, *options), (None if test is None else _split(test, *options))


def read_tables(
    name: str, *, data_dir: files.StrPath | None = None
) -> tuple[tables.Table, tables.Table | None]:
    """Reads the same splits as `read`, with a column for each text, number or class label.

    Raises:
        InputError: The data set is not prepared as ArrayRecord, or holds no text.
    """
    with _opened(name, data_dir) as (tfds, features, train, test):
        tensors = {k: x for k, x in features.items() if isinstance(x, tfds.features.Tensor)}
        scalars = {key: feature for key, feature in tensors.items() if feature.shape == ()}
        if not any(np.dtype(feature.np_dtype).kind in "OSU" for feature in scalars.values()):
            raise InputError(f"tfds:{name} has no text, only {layout.preview(features.keys())}.")

        def table(source: Any) -> tables.Table:
            numbered = pd.RangeIndex(len(source), name="example")
            shown = tqdm(numbered, "Reading texts", leave=False, delay=1, disable=None)
            records = (source[index] for index in shown)
            rows = [[_cell(record[key], x) for key, x in scalars.items()] for record in records]
            frame = pd.DataFrame(rows, numbered, list(scalars), numbers.TEXT)
            return tables.Table(frame, Path(f"tfds:{name}"))

        return table(train), (None if test is None else table(test))


@contextlib.contextmanager
def _opened(name: str, data_dir: files.StrPath | None) -> Iterator[tuple[Any, Any, Any, Any]]:
    """Yields the library, the data set's features, its training records and any test records."""
    folder = _prepared_folder(name, data_dir)
    import tensorflow_datasets as tfds  # Slow to import.

    # It would ask Google Cloud Storage about the data set, and has no public switch for that.
    gcs = tfds.core.utils.gcs_utils
    was_disabled, gcs._is_gcs_disabled = gcs._is_gcs_disabled, True
    try:
        info = tfds.builder_from_directory(folder).info
        formats = [info.file_format, *info.alternative_file_formats]
        if tfds.core.FileFormat.ARRAY_RECORD not in formats:
            raise InputError(f"{folder} is not in ArrayRecord format. {_advice(name)}")
        sources = tfds.data_source(
            f"{name.partition(':')[0]}:{folder.name}",
            data_dir=folder.parents[name.count("/") + 1],
            download=False,
            builder_kwargs={"file_format": "array_record"},
        )
        train, test = (
            next((sources[split] for split in splits if split in sources), None)
            for splits in (("train", *sources), ("test", "validation"))
        )
        yield tfds, info.features, train, (None if test is train else test)
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{folder} cannot be read by tensorflow-datasets: {error}") from None
    finally:
        gcs._is_gcs_disabled = was_disabled


def _cell(value: Any, feature: Any) -> str:
    value = value.item() if isinstance(value, np.ndarray | np.generic) else value
    if classes := getattr(feature, "names", None):
        return classes[value] if value >= 0 else ""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _advice(name: str) -> str:
    return (
        f"Prepare it with `tfds build {name} --file_format=array_record`, which needs TensorFlow, "
        "and name its folder with --data_dir."
    )


def _prepared_folder(name: str, data_dir: files.StrPath | None) -> Path:
    """Finds the newest prepared version on disk, so that nothing is asked of the network."""
    path, _, version = name.partition(":")
    own = Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()
    roots = [named.data_folder(data_dir), own]
    for root in roots:
        found = [info.parent for info in (root / path).glob(f"{version or '*'}/dataset_info.json")]
        found = [folder for folder in found if folder.name.replace(".", "").isdecimal()]
        if found:
            return max(found, key=lambda folder: tuple(map(int, folder.name.split("."))))
        if configs := sorted((root / path).glob("*/*/dataset_info.json")):
            choices = (f"tfds:{path}/{info.parents[1].name}" for info in configs)
            raise InputError(f"Name a configuration of tfds:{name}: {layout.preview(choices)}.")
    raise InputError(f"tfds:{name} is not in {roots[0]} or {roots[1]}. {_advice(name)}")


def _feature(features: Any, kind: type, usual: str) -> str | None:
    found = [key for key, feature in features.items() if isinstance(feature, kind)]
    return usual if usual in found else found[0] if len(found) == 1 else None


def _split(
    source: Any,
    name: str,
    image: str,
    label: str | None,
    classes: list[str] | None,
    size: images.Size | None,
) -> images.Split:
    labels = []

    def picture(index: int) -> Image.Image:
        record = source[index]
        labels.append(record[label] if label else -1)
        pixels = images.as_images(record[image][None], name=name)[0]
        if pixels.dtype != np.uint8:
            pixels = np.rint(pixels * 255).astype(np.uint8)
        return Image.fromarray(pixels[..., :3] if pixels.shape[-1] > 2 else pixels[..., 0])

    names = [f"{name} image {index}" for index in range(len(source))]
    pixels = images.stack(map(picture, range(len(source))), names, size)
    # -1 marks an example whose label is withheld.
    if not label or all(np.array_equal(value, -1) for value in labels):
        return images.Split(pixels)
    return images.Split(pixels, np.array([*classes, ""])[labels] if classes else np.array(labels))
