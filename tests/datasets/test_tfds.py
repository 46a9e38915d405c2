import io
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from rll_jax.data import corpora, labelled
from rll_jax.errors import InputError
from rll_jax.experiments import apply, classify, images, topics

PIXELS = np.random.default_rng(0).integers(256, size=(5, 6, 6, 3), dtype=np.uint8)
SMALL_CLASSIFIER = {"loss": ["reflective"], "network": "mlp", "hidden": (), "augmentation": 0}
SMALL_VAE = {"model": "vae", "blocks": (0, 0), "validation_share": 0, "steps_per_epoch": 1}
TEXTS = ["cats purr été", "dogs bark loudly", "cats purr softly", "dogs bark", "cats été purr"]


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    tfds = pytest.importorskip("tensorflow_datasets")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "elsewhere"))
    for name in ("socket.socket.connect", "socket.getaddrinfo"):
        monkeypatch.setattr(name, lambda *args, **kwargs: pytest.fail("Used the network"))


def prepare(root, name, keys=("image", "label")):
    import tensorflow_datasets as tfds

    records = pytest.importorskip("array_record.python.array_record_module")
    folder = root / name / "1.0.0"
    folder.mkdir(parents=True)
    kinds = {
        "image": tfds.features.Image(shape=(6, 6, 3)),
        "label": tfds.features.ClassLabel(names=["cat", "dog"]),
        "text": tfds.features.Text(),
        "year": np.int32,
    }
    features = tfds.features.FeaturesDict({key: kinds[key] for key in keys})
    splits = []
    for split, rows in {"train": [0, 1, 2], "test": [3, 4]}.items():
        path = folder / f"{name}-{split}.array_record-00000-of-00001"
        writer = records.ArrayRecordWriter(str(path), "group_size:1")
        for row in rows:
            Image.fromarray(PIXELS[row]).save(png := io.BytesIO(), "png")
            values = png.getvalue(), row % 2, TEXTS[row], 2000 + row
            example = dict(zip(kinds, values, strict=True))
            writer.write(features.serialize_example({key: example[key] for key in keys}))
        writer.close()
        splits.append(tfds.core.SplitInfo(split, shard_lengths=[len(rows)], num_bytes=0))
    tfds.folder_dataset.write_metadata(
        data_dir=str(folder), features=features, split_infos=splits, check_data=False
    )


# The second name is also in tensorflow-datasets' own catalogue.
@pytest.mark.parametrize("name", ["pets", "cifar10"])
def test_a_prepared_data_set_is_read_with_its_class_names(tmp_path, name):
    prepare(tmp_path, name)
    train, test = labelled.read_labelled(f"tfds:{name}", data_dir=tmp_path)
    np.testing.assert_array_equal(np.concatenate([train.inputs, test.inputs]), PIXELS)
    assert train.labels.tolist() == ["cat", "dog", "cat"] and test.labels.tolist() == ["dog", "cat"]
    with pytest.raises(InputError, match="`label_column`"):
        labelled.read_labelled(f"tfds:{name}", data_dir=tmp_path, label_column="breed")


def test_texts_come_with_their_dates_and_groups(tmp_path):
    prepare(tmp_path, "notes", ("text", "year", "label"))
    columns = {"time_column": "year", "group_column": "label"}
    train, test = corpora.read_corpus("tfds:notes", data_dir=tmp_path, **columns)
    assert train.texts + test.texts == TEXTS
    assert (test.times, test.groups) == (["2003", "2004"], ["dog", "cat"])
    with pytest.raises(InputError, match="needs one image"):
        labelled.read_labelled("tfds:notes", data_dir=tmp_path)
    prepare(tmp_path, "pets")
    with pytest.raises(InputError, match="has no text"):
        corpora.read_corpus("tfds:pets", data_dir=tmp_path)


def test_cloud_storage_is_not_asked_even_if_the_library_would_allow_it(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    prepare(tmp_path, "cifar10")
    gcs = tfds.core.utils.gcs_utils
    monkeypatch.setattr(gcs, "gcs_path", lambda *_: pytest.fail("Asked Google Cloud Storage"))
    monkeypatch.setattr(gcs, "_is_gcs_disabled", False)
    assert len(labelled.read_labelled("tfds:cifar10", data_dir=tmp_path)[0].labels) == 3


def test_a_system_without_array_record_is_told_so(tmp_path, monkeypatch):
    prepare(tmp_path, "pets")
    monkeypatch.setitem(sys.modules, "array_record", None)
    with pytest.raises(InputError, match="made for Linux only"):
        labelled.read_labelled("tfds:pets", data_dir=tmp_path)


@pytest.mark.parametrize(
    ("binary", "keys", "options", "column"),
    [
        (classify, ("image", "label"), SMALL_CLASSIFIER, "prediction"),
        (topics, ("text",), {"model": "lda", "num_topics": [2]}, "topic_1"),
        (images, ("image",), SMALL_VAE, "log_likelihood"),
    ],
)
def test_the_binaries_train_on_it_and_apply_to_it(tmp_path, binary, keys, options, column):
    prepare(tmp_path, "pets", keys)
    data, run = {"data": "tfds:pets", "data_dir": tmp_path}, tmp_path / "run"
    binary.run(**data, **options, epochs=1, workdir=run)
    apply.run(**data, model_dir=run / "model", output=tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")[column].count() >= 2


def test_an_unprepared_data_set_says_how_to_prepare_it(tmp_path):
    with pytest.raises(InputError, match="tfds build pets --file_format=array_record"):
        labelled.read_labelled("tfds:pets", data_dir=tmp_path)
