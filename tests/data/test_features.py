import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rll_jax.data import features
from rll_jax.data.features import FeatureEncoder
from rll_jax.errors import InputError

TRAIN = pd.DataFrame(
    {
        "name": list("abcde"),
        "age": [10, 20, np.nan, 40, 1000],
        "city": ["Zürich", "Rome", "NA", "Rome ", "Zu\u0308rich"],
        "planet": ["Earth"] * 5,
        "version": [1] * 5,
    }
)
ENCODED = [[10, 0, 1], [20, 1, 0], [30, 1, 0], [40, 1, 0], [1000, 0, 1]]


def test_a_mixed_table():
    encoder = FeatureEncoder.fit(TRAIN)
    assert encoder.feature_names == ("age", "city=Rome", "city=Zürich")
    assert encoder.numeric.tolist() == [True, False, False]
    np.testing.assert_array_equal(encoder.transform(TRAIN), np.float32(ENCODED), strict=True)
    identifiers, constants, filled = encoder.notes
    assert "identifiers" in identifiers and "'name'" in identifiers
    assert "constant" in constants and "'planet', 'version'" in constants
    assert "1 in 'age', 1 in 'city'" in filled


def test_new_rows_may_differ_in_order_case_extras_and_categories():
    new = pd.DataFrame({"extra": [np.inf, 1], " CITY": ["Oslo", "Rome"], "Age": ["", "7"]})
    notes = []
    assert FeatureEncoder.fit(TRAIN).transform(new, notes=notes).tolist() == [[30, 0, 0], [7, 1, 0]]
    assert "'Oslo'" in notes[0] and "1 in 'age'" in notes[1]


def test_an_array_stands_for_the_training_columns_in_order():
    assert FeatureEncoder.fit(TRAIN).transform(TRAIN.to_numpy()).tolist() == ENCODED


def test_json_and_pickle_keep_the_encoder():
    encoder = FeatureEncoder.fit(TRAIN)
    saved = json.dumps(encoder.to_json(), allow_nan=False)
    assert FeatureEncoder.from_json(json.loads(saved)) == encoder
    assert pickle.loads(pickle.dumps(encoder)) == encoder


def test_arrays_keep_every_column_and_are_not_changed():
    array = np.float32([[0, 5, np.nan, 1], [1, 5, np.nan, np.nan], [2, 5, np.nan, 4]])
    encoder = FeatureEncoder.fit(array)
    assert encoder.transform(array).tolist() == [[0, 5, 0, 1], [1, 5, 0, 2.5], [2, 5, 0, 4]]
    assert np.isnan(array).sum() == 4
    with pytest.raises(InputError, match=r"3 columns, but .* 4"):
        encoder.transform(array[:, :3])
    with pytest.raises(InputError, match=r"Row 0, column 'column_1'.*too large"):
        encoder.transform(np.array([[0, 1e300, 0, 0]]))


def test_numbers_that_identify_rows_are_left_out_but_measurements_stay():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "n": rng.permutation(100)[:70],
            "CustomerId": rng.integers(10**8, size=70),
            "store_id": rng.integers(5, size=70),
            "paid": rng.integers(10**8, size=70),
        }
    )
    assert FeatureEncoder.fit(frame).feature_names == ("store_id", "paid")


def test_categories_that_look_like_numbers_match_across_files():
    encoder = FeatureEncoder.fit(pd.DataFrame({"doors": ["02", "4", "more"] * 3}))
    assert encoder.transform(pd.DataFrame({"doors": [4.0, 2.0]})).tolist() == [[0, 1, 0], [1, 0, 0]]


def test_truth_values_match_their_spelling_in_a_file():
    encoder = FeatureEncoder.fit(pd.DataFrame({"member": [True, False, True]}))
    new = pd.DataFrame({"member": ["FALSE", "true", ""]})
    assert encoder.transform(new).tolist() == [[0], [1], [1]]


def test_only_the_commonest_categories_get_columns(monkeypatch):
    monkeypatch.setattr(features, "MAX_CATEGORIES", 2)
    encoder = FeatureEncoder.fit(pd.DataFrame({"c": list("abbbcc")}))
    assert encoder.feature_names == ("c=b", "c=c") and "3 categories" in encoder.notes[0]


@pytest.mark.parametrize(
    ("cell", "message"), [("ten", "'ten' is not a number"), (np.inf, "inf is")]
)
def test_a_fault_in_a_column_of_numbers_names_its_row(cell, message):
    faulty = TRAIN.assign(age=[10, 20, cell, 40, 50])
    for use in (FeatureEncoder.fit, FeatureEncoder.fit(TRAIN).transform):
        with pytest.raises(InputError, match=f"Row 2, column 'age': {message}"):
            use(faulty)


def test_other_refusals(monkeypatch):
    encoder = FeatureEncoder.fit(TRAIN)
    with pytest.raises(InputError, match="lacks 'age'"):
        encoder.transform(TRAIN.drop(columns="age"))
    with pytest.raises(InputError, match="no column to learn from"):
        FeatureEncoder.fit(TRAIN[["name", "planet"]])
    monkeypatch.setattr(features, "MAX_MATRIX_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        encoder.transform(TRAIN)


def test_the_encoder_does_not_depend_on_the_hash_seed():
    program = """
import pandas as pd
from rll_jax.data.features import FeatureEncoder
print(FeatureEncoder.fit(pd.DataFrame({name: list("qwertyui") * 3 for name in "abc"})).to_json())
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second and b"categories" in first
