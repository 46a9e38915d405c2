import io

import numpy as np
import pytest
from PIL import Image

from rll_jax.data import labelled
from rll_jax.errors import InputError

PIXELS = np.random.default_rng(0).integers(256, size=(5, 6, 6, 3), dtype=np.uint8)


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    tfds = pytest.importorskip("tensorflow_datasets")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "elsewhere"))
    for name in ("socket.socket.connect", "socket.getaddrinfo"):
        monkeypatch.setattr(name, lambda *args, **kwargs: pytest.fail("Used the network"))


def prepare(root, name):
    import tensorflow_datasets as tfds

    records = pytest.importorskip("array_record.python.array_record_module")
    folder = root / name / "1.0.0"
    folder.mkdir(parents=True)
    features = tfds.features.FeaturesDict(
        {
            "image": tfds.features.Image(shape=(6, 6, 3)),
            "label": tfds.features.ClassLabel(names=["cat", "dog"]),
        }
    )
    splits = []
    for split, rows in {"train": [0, 1, 2], "test": [3, 4]}.items():
        path = folder / f"{name}-{split}.array_record-00000-of-00001"
        writer = records.ArrayRecordWriter(str(path), "group_size:1")
        for row in rows:
            Image.fromarray(PIXELS[row]).save(png := io.BytesIO(), "png")
            writer.write(features.serialize_example({"image": png.getvalue(), "label": row % 2}))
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
    with pytest.raises(InputError, match="--label_column"):
        labelled.read_labelled(f"tfds:{name}", data_dir=tmp_path, label_column="breed")


def test_an_unprepared_data_set_says_how_to_prepare_it(tmp_path):
    with pytest.raises(InputError, match="tfds build pets --file_format=array_record"):
        labelled.read_labelled("tfds:pets", data_dir=tmp_path)
