import numpy as np
import pytest
from PIL import Image

from rll_jax.data import labelled
from rll_jax.datasets import downloads
from rll_jax.errors import InputError
from rll_jax.preprocessing.features import FeatureEncoder


@pytest.fixture
def write(tmp_path):
    def write(content, name="train.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return write


def with_labels(labels):
    return "x,label\n" + "".join(f"{row}.5,{label}\n" for row, label in enumerate(labels))


def predict_inputs(train, path, **options):
    encoder = FeatureEncoder.fit(train.inputs)
    examples = labelled.read_inputs(path, columns=encoder.columns, **options)
    return encoder.transform(examples.inputs).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        [1, 2, 3],
        [-1, 1, 1],
        ["007", "7", "8"],
        ["NA", "None", "null"],
        ["+1", "-1"],
        ["1.0", "2.5"],
    ],
)
def test_labels_keep_their_spelling(write, labels):
    train, test = labelled.read_labelled(write(with_labels(labels)), label_column="label")
    assert train.labels.tolist() == labels and test is None


def test_rows_with_an_empty_label_are_left_out_and_counted(write):
    train, _ = labelled.read_labelled(write(with_labels(["a", "", " b ", " "])))
    assert train.labels.tolist() == ["a", "b"] and train.ids.tolist() == [2, 4]
    assert train.inputs["x"].tolist() == [0.5, 2.5]
    assert "last column, 'label'" in train.notes[0] and "left out: 2" in train.notes[1]


def test_one_number_in_two_spellings_is_one_class(write):
    train, _ = labelled.read_labelled(write(with_labels(["1.0", "1", "1", "2"])))
    assert train.labels.tolist() == [1, 1, 1, 2] and "'1.0' as '1'" in train.notes[1]


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ([1, 2], ["2.0", "3.0"], [2, 3]),
        (["1", "other"], [1, 1], ["1", "1"]),
        (["007", "true"], [7, "TRUE", "a new class"], ["007", "true", "a new class"]),
        ([1, 2], ["2.0", "other"], [2, "other"]),
        (["été", "b"], ["e\u0301te\u0301"], ["été"]),
    ],
)
def test_test_labels_take_the_training_type_and_spelling(write, train, test, expected):
    like, _ = labelled.read_labelled(write(with_labels(train)))
    assert labelled.read_test(write(with_labels(test), "t.csv"), like).labels.tolist() == expected


def test_test_labels_that_are_all_words_against_numbers_are_refused(write):
    like, _ = labelled.read_labelled(write(with_labels([1, 2])))
    with pytest.raises(InputError, match=r"'no', 'yes', but the training labels are whole numbers"):
        labelled.read_test(write(with_labels(["yes", "no"]), "t.csv"), like)


@pytest.mark.parametrize("slip", ["Good", "good.", "ｇｏｏｄ"])
def test_labels_that_look_alike_are_pointed_out(write, slip):
    train, _ = labelled.read_labelled(write(with_labels(["good", "bad", slip])))
    assert f"{slip!r}" in train.notes[-1] and "separate classes" in train.notes[-1]


def test_a_spreadsheets_day_numbers_give_the_features_of_their_dates(write):
    found = []
    for days in (43_831 + 17 * np.arange(9), np.datetime64("2020-01-01") + 17 * np.arange(9)):
        rows = "".join(f"{day},{40_000 + 9 * row},{row % 2}\n" for row, day in enumerate(days))
        train, _ = labelled.read_labelled(write("Order Date,salary,y\n" + rows))
        found.append(FeatureEncoder.fit(train.inputs).transform(train.inputs))
    assert found[0].shape == (9, 6)
    np.testing.assert_array_equal(*found)


def test_the_training_files_decimal_mark_settles_a_file_like_it(write):
    like, _ = labelled.read_labelled(write("a;y\n1.234,5;0\n2,5;1\n"))
    test = labelled.read_test(write("a;y\n1.234;0\n", "alike.csv"), like)
    assert test.inputs["a"].tolist() == [1234] and "the training data has" in test.notes[0]
    assert (
        labelled.read_test(write("a,y\n1.234,0\n", "other.csv"), like).inputs["a"].item() == 1.234
    )


def test_a_tables_numbers_can_be_changed_in_place(write):
    inputs = labelled.read_labelled(write(with_labels([1, 2])))[0].inputs
    inputs.iloc[0, 0] = 7
    assert inputs["x"].tolist() == [7, 1.5]


@pytest.mark.parametrize("labels", [np.arange(50) / 7, ["", ""], ["a" * 300, "b"]])
def test_a_column_that_is_not_classes_names_the_flag(write, labels):
    with pytest.raises(InputError, match=r"train\.csv, column 'label'.*`label_column`"):
        labelled.read_labelled(write(with_labels(labels)))


@pytest.mark.parametrize("content", ["B,Kind,a\n2,y,1\n4,n,3\n", "y,1,2\nn,3,4\n"])
def test_the_test_file_may_be_reordered_or_lack_the_header(write, content):
    like, _ = labelled.read_labelled(write("kind,a,b\ny,5,6\nn,7,9\n"), label_column=0)
    test = labelled.read_test(write(content, "test.csv"), like, label_column=0)
    assert test.labels.tolist() == ["y", "n"]
    assert FeatureEncoder.fit(like.inputs).transform(test.inputs).tolist() == [[1, 2], [3, 4]]


def test_a_test_file_without_the_label_is_refused(write):
    like, _ = labelled.read_labelled(write("a,b,kind\n5,6,1\n7,9,0\n"), label_column=-1)
    with pytest.raises(InputError, match="no column 'kind'"):
        labelled.read_test(write("a,b\n1,2\n", "test.csv"), like, label_column=-1)


@pytest.mark.parametrize(
    "content",
    ["a,b\n1,2\n3,4\n", "kind,B,a,more\n,2,1,x\ny,4,3,z\n", "1,2\n3,4\n"],
)
def test_inputs_with_or_without_a_label_or_header(write, content):
    train, _ = labelled.read_labelled(write("a,b,kind\n5,6,y\n7,9,n\n"))
    assert predict_inputs(train, write(content, "new.csv")) == [[1, 2], [3, 4]]


def test_an_extra_column_with_no_header_is_not_guessed(write):
    train, _ = labelled.read_labelled(write("kind,a,b\n0,5,6\n1,7,9\n"), label_column="kind")
    new = write("0,1,2\n1,3,4\n", "new.csv")
    with pytest.raises(InputError, match="`label_column`"):
        predict_inputs(train, new, header=False)
    assert predict_inputs(train, new, header=False, label_column=0) == [[1, 2], [3, 4]]


@pytest.mark.parametrize("content", ["1,2\n3,4\n", "0,1,2\n1,3,4\n", "p,q\n1,2\n3,4\n"])
def test_inputs_for_a_model_trained_without_a_header(write, content):
    train, _ = labelled.read_labelled(write("0,5,6\n1,7,9\n"), label_column=0)
    assert predict_inputs(train, write(content, "new.csv"), header=content[0] == "p") == [
        [1, 2],
        [3, 4],
    ]


def test_one_row_whose_category_looks_like_a_missing_number(write):
    train, _ = labelled.read_labelled(write("a,pool,y\n1,None,0\n2,Big,1\n3,Big,1\n"))
    assert predict_inputs(train, write("a,pool\n5,None\n", "new.csv")) == [[5, 0, 1]]


def test_faults_in_features_name_the_file_and_line(write):
    train, _ = labelled.read_labelled(write("a,b,y\n1,1,0\n\n2,oops,1\n3,4,1\n4,2,0\n"))
    with pytest.raises(InputError, match=r"train\.csv, line 4, column 'b': 'oops'"):
        FeatureEncoder.fit(train.inputs.iloc[[3, 1, 0]])


def test_digits_are_imbalanced_for_training_and_balanced_for_testing():
    train, test = labelled.read_labelled("digits")
    assert train.inputs.shape == (625, 8, 8, 1) and train.inputs.max() == 1
    assert np.bincount(train.labels).tolist() == [5] * 5 + [120] * 5
    assert np.bincount(test.labels).tolist() == [50] * 10
    assert not {x.tobytes() for x in train.inputs} & {x.tobytes() for x in test.inputs}
    assert "imbalanced" in train.notes[0]


def test_new_images_are_brought_to_the_training_shape(tmp_path):
    Image.new("RGB", (20, 30), (90, 90, 90)).save(tmp_path / "a.png")
    new = labelled.read_inputs(tmp_path, columns=None, image_shape=(8, 6, 1))
    np.testing.assert_array_equal(new.inputs, np.full((1, 8, 6, 1), 90, np.uint8), strict=True)
    assert new.ids == ["a.png"]
    with pytest.raises(InputError, match="one subfolder per class"):
        labelled.read_labelled(tmp_path)
    with pytest.raises(InputError, match="takes rows of a table"):
        labelled.read_inputs(tmp_path, columns=["a"])


def test_a_numpy_archive_may_hold_a_table(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.eye(3), y=[1.0, np.nan, 2.0])
    train, _ = labelled.read_labelled(tmp_path / "a.npz")
    assert train.inputs.shape == (2, 3) and train.labels.tolist() == [1, 2]
    np.savez(tmp_path / "a.npz", x=np.eye(3), y=[1, 2])
    with pytest.raises(InputError, match="one label for each"):
        labelled.read_labelled(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("path", "shape", "rarest", "commonest"),
    [
        ("tables/shuttle_train.csv.gz", (43_500, 9), 6, 34_108),
        ("tables/winequality-white.csv.gz", (4898, 11), 5, 2198),
        ("mnist", (60_000, 28, 28, 1), 5421, 6742),
    ],
)
def test_real_data(path, shape, rarest, commonest):
    if not (downloads.data_folder() / path).exists():
        pytest.skip("RLL_JAX_DATA_DIR does not hold this data set")
    train, _ = labelled.read_labelled(downloads.data_folder() / path)
    _, counts = np.unique(train.labels, return_counts=True)
    assert (train.inputs.shape, counts.min(), counts.max()) == (shape, rarest, commonest)
