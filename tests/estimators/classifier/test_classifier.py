import functools
import json
import pickle

import flax.linen as nn
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rll_jax
from rll_jax import Classifier, DivergenceError, InputError
from rll_jax.data import labelled
from rll_jax.estimators.classifier import choosing, defaults, preparing
from rll_jax.estimators.classifier.options import ClassifierOptions
from rll_jax.models.classification.loss_names import LOSSES
from rll_jax.preprocessing import class_labels

QUICK = {"network": "mlp", "hidden": (16,), "epochs": 3, "learning_rate": 0.02}


def blobs(counts, seed=0, spread=3.0):
    labels = np.repeat(np.arange(len(counts)), counts)
    return spread * np.eye(3)[labels] + np.random.default_rng(seed).normal(
        size=(len(labels), 3)
    ), labels


X, Y = blobs([400, 40, 10])
X_TEST, Y_TEST = blobs([200] * 3, seed=1)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_learns(loss):
    assert Classifier(loss, **QUICK).fit(X, Y).score(X_TEST, Y_TEST) > 0.85


def test_the_loss_sampling_and_both_priors_each_help_the_rare_classes():
    train, test = blobs([3000, 100, 30], spread=1.5), blobs([500] * 3, seed=1, spread=1.5)
    plain = {**QUICK, "loss": "cross_entropy", "balanced_sampling": False}
    plain |= {"weight_penalty": 0, "feature_penalty": 0}
    baseline = Classifier(**plain).fit(*train).score(*test)
    for aid in [
        {"loss": "reflective", "over": "targets"},
        {"balanced_sampling": True},
        {"prior_correction": 1.0},
        {"prior_correction": 1.0, "prior": "reflective"},
    ]:
        assert Classifier(**plain | aid).fit(*train).score(*test) > baseline + 0.15


def test_the_reflective_options_reach_the_loss():
    options = [{}, {"alpha": 0.0}, {"form": "weak"}, {"reflective_samples": 1}, {"adaptive": True}]
    options += [{"correction": 0.5}]
    fits = [Classifier(**QUICK, **x).fit(X, Y) for x in options]
    assert len({fit.history_[-1]["loss"] for fit in fits}) == len(options)
    plain = Classifier("cross_entropy", **QUICK).fit(X, Y)
    np.testing.assert_allclose(fits[1].predict_proba(X), plain.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize(
    ("given", "counts", "expected"),
    [
        ({}, [500, 5], ("targets", 1.0, False, 2.0, 0.0)),
        ({"balanced_sampling": False}, [500, 5], ("inputs", 0.5, False, 0.0, 0.0)),
        ({"correction": 0.0}, [500, 5], ("targets", 1.0, False, 0.0, 0.0)),
        ({"loss": "logit_adjusted", "least_per_batch": 2}, [9, 5], ("targets", 1.0, False, 0, 0)),
        ({"over": "targets", "alpha": 0.9}, [500, 5], ("targets", 0.9, False, 2.0, 0.0)),
        ({"over": "inputs"}, [500, 25], ("inputs", 0.5, True, 0.0, 0.2)),
        ({"reflective_samples": 1}, [500, 25], ("inputs", 0.5, True, 0.0, 0.2)),
        ({"balanced_sampling": False, "prior_correction": 1}, [9, 5], ("inputs", 0.5, False, 0, 1)),
        ({}, [25] * 100, ("targets", 1.0, False, 0.16, 0.0)),
    ],
)
def test_the_default_reflects_over_targets_and_the_papers_options_keep_its_form(
    given, counts, expected
):
    options, y = ClassifierOptions(**given, inner_folds=0), np.arange(len(counts)).repeat(counts)
    data = preparing.prepare(options, preparing.Labelled(y[:, None] + 0.5, y))
    found = defaults.settings(options, *choosing.choose(options, data, seed=0))
    names = ("over", "alpha", "balanced_sampling", "least_per_batch", "prior_correction")
    assert tuple(getattr(found, name) for name in names) == expected


def test_a_function_is_a_loss_and_its_model_loads_without_it(tmp_path):
    loss = functools.partial(rll_jax.reflective_cross_entropy, over="targets")
    model = Classifier(loss, **QUICK).fit(X, Y)
    named = Classifier(**QUICK, over="targets", balanced_sampling=False).fit(X, Y)
    np.testing.assert_allclose(model.predict_proba(X), named.predict_proba(X), atol=1e-5)
    rll_jax.report(model, X_TEST, Y_TEST).save(tmp_path / "report")
    model.save(tmp_path / "model")
    loaded = rll_jax.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    with pytest.raises(InputError, match="or a function"):
        loaded.fit(X, Y)
    with pytest.raises(InputError, match="one value for each target"):
        Classifier(lambda logits, labels: logits).fit(X, Y)


def test_a_changed_function_does_not_resume_the_run_of_its_namesake(tmp_path):
    def scaled(factor):
        return lambda logits, labels: factor * rll_jax.focal_loss(logits, labels)

    for _ in range(2):
        Classifier(scaled(1.0), **QUICK, workdir=tmp_path).fit(X, Y)
    with pytest.raises(InputError, match="loss was 'function"):
        Classifier(scaled(2.0), **QUICK, workdir=tmp_path).fit(X, Y)


def test_a_subclass_may_list_fewer_options():
    class Small(Classifier):
        def __init__(self, width=16):
            super().__init__(**QUICK)
            self.width = width

    assert Small().fit(X, Y).score(X_TEST, Y_TEST) > 0.85


def test_images_train_as_bytes_and_predict_as_floats():
    train, test = labelled.read_labelled("digits")
    pixels = np.uint8(train.inputs[..., 0] * 255)
    model = Classifier(epochs=6).fit(pixels, train.labels)
    assert model.score(test.inputs, test.labels) > 0.85
    np.testing.assert_allclose(
        model.predict_proba(pixels), model.predict_proba(pixels / 255), atol=1e-4
    )
    with pytest.raises(InputError, match=r"images of shape \(8, 8, 1\)"):
        model.predict(pixels[:, :7])
    with pytest.raises(InputError, match="255"):
        model.predict(pixels.astype(float))


@pytest.mark.parametrize("names", [["été", "-1", "=A1"], [-1, 1, 7], [1.0, 2.0, 3.0]])
def test_a_messy_frame_survives_saving(tmp_path, names):
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=np.where(Y == 1, "p", "q"), one=1)
    frame.loc[::9, "a"] = np.nan
    labels = np.array(names)[Y]
    model = Classifier(**QUICK).fit(frame, labels)
    model.save(tmp_path)
    for copy in (rll_jax.load(tmp_path), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        assert copy.classes_.dtype == labels.dtype
        np.testing.assert_array_equal(
            copy.predict_proba(frame.iloc[:, ::-1]), model.predict_proba(frame)
        )
        assert balanced_accuracy_score(labels, copy.predict(frame)) > 0.9
    np.testing.assert_allclose(model.predict_proba(frame[:1]), model.predict_proba(frame)[:1], 1e-5)


class Normalised(nn.Module):
    width: int = 8
    classes: int = 3

    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.9)(nn.Dense(self.width)(x))
        return nn.Dense(self.classes)(nn.Dropout(0.1, deterministic=not train)(nn.relu(x)))


def test_a_users_module_trains_and_is_passed_again_to_load(tmp_path):
    model = Classifier(module=Normalised(), epochs=3, learning_rate=0.02).fit(X, Y)
    assert model.score(X_TEST, Y_TEST) > 0.85
    assert np.abs(model.network_.variables["batch_stats"]["BatchNorm_0"]["mean"]).max() > 0.01
    model.save(tmp_path)
    loaded = rll_jax.load(tmp_path, module=Normalised())
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    with pytest.raises(InputError, match="module="):
        rll_jax.load(tmp_path)
    with pytest.raises(InputError, match="does not fit the module"):
        rll_jax.load(tmp_path, module=Normalised(width=9))
    with pytest.raises(InputError, match=r"not \(2, 3\) logits"):
        Classifier(module=Normalised(classes=5)).fit(X, Y)


@pytest.fixture(scope="module")
def model():
    return Classifier(**QUICK).fit(X, Y)


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("*.safetensors", lambda data: data[:-9], "safetensors: the file is missing, cut off"),
        (
            "*.safetensors",
            lambda data: data[:-4] + b"oops",
            "safetensors: the file is missing, cut",
        ),
        ("*.json", lambda data: data[:-9], "model.json: the file is cut off"),
        ("*.json", lambda data: data.replace(b"[0, 1, 2]", b"[1, 0, 2]"), "model.json: the file"),
        ("*.json", lambda data: b"[]", "model.json: the file"),
        ("*.json", lambda data: json.dumps({"format_version": 99}).encode(), "99 is newer"),
    ],
)
def test_a_damaged_model_is_refused_by_name(model, tmp_path, pattern, damage, message):
    model.save(tmp_path)
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        rll_jax.load(tmp_path)


def test_saving_replaces_a_model_whole_or_not_at_all(model, tmp_path, monkeypatch):
    def disk_full(*_):
        raise OSError("No space left on device")

    other = Classifier(**QUICK, random_state=1).fit(X, Y)
    model.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("rll_jax.atomic.write_text", disk_full)
        with pytest.raises(OSError, match="No space"):
            other.save(tmp_path)
    np.testing.assert_array_equal(rll_jax.load(tmp_path).predict_proba(X), model.predict_proba(X))
    other.save(tmp_path)
    assert rll_jax.load(tmp_path).random_state == 1
    assert len(list(tmp_path.iterdir())) == 2


def test_input_use_finds_a_wrong_label(model):
    labels = Y_TEST.copy()
    labels[[0, 1]] = 2, 99
    use = model.input_use(np.vstack([[6, 0, 0], X_TEST[1:]]), labels)
    assert np.isnan(use[1])
    assert np.nanargmin(use) == 0
    assert np.nanmedian(use) > 0.9


def test_more_epochs_resume_and_other_changes_are_refused(model, tmp_path):
    Classifier(**QUICK | {"epochs": 1}, workdir=tmp_path).fit(X, Y)
    resumed = Classifier(**QUICK, workdir=tmp_path).fit(X, Y)
    np.testing.assert_array_equal(resumed.predict_proba(X), model.predict_proba(X))
    with pytest.raises(InputError, match=r"alpha was 1\.0"):
        Classifier(**QUICK, alpha=0.1, workdir=tmp_path).fit(X, Y)
    with pytest.raises(InputError, match="data has changed"):
        Classifier(**QUICK, workdir=tmp_path).fit(-X, Y)


def test_validation_stops_early_and_spares_a_class_of_one():
    noise = np.random.default_rng(0).integers(2, size=len(X))
    noise[0] = 2
    model = Classifier(**QUICK | {"epochs": 200}, validation_share=0.3, patience=2).fit(X, noise)
    losses = [row["validation_loss"] for row in model.history_]
    assert np.argmin(losses) == len(losses) - 3
    assert model.classes_.tolist() == [0, 1, 2]


def test_a_learning_rate_of_ten_is_stopped():
    with pytest.raises(DivergenceError, match=r"step \d+.*learning_rate"):
        Classifier(learning_rate=10.0).fit(X, Y)


@pytest.mark.parametrize(
    "setting",
    [{"loss": "hinge"}, {"alpha": 2}, {"epochs": 0}, {"hidden": 5}, {"dropout": 1.0},
     {"learning_rate": None}, {"network": "cnn"}, {"augmentation": 1.0}, {"random_state": -1},
     {"mirror": True},
     {"over": "both"}, {"correction": -1}],
)  # fmt: skip
def test_a_bad_setting_is_named(setting):
    name = {"network": "CNN", "random_state": "seed"}.get(*setting, *setting)
    with pytest.raises(InputError, match=name):
        Classifier(**setting).fit(X, Y)


@pytest.mark.parametrize("empty", [None, "", " ", np.nan])
def test_an_empty_label_is_refused(empty):
    with pytest.raises(InputError, match="first in row 2"):
        Classifier().fit(X[:3], ["a", "b", empty])


def test_it_works_in_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), Classifier(**QUICK))
    grid = {"classifier__prior_correction": [20.0, 0.0]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="balanced_accuracy").fit(X, Y)
    assert search.best_params_ == {"classifier__prior_correction": 0.0}


def test_shuttle(data_dir):
    train, test = (pd.read_csv(data_dir / f"tables/shuttle_{x}.csv.gz") for x in ("train", "test"))
    train, test = (x.groupby(x.columns[-1]).head(300) for x in (train, test))
    model = Classifier(epochs=4).fit(train.iloc[:, :-1], train.iloc[:, -1])
    assert balanced_accuracy_score(test.iloc[:, -1], model.predict(test)) > 0.95


@pytest.mark.parametrize("kind", [pl.from_pandas, pa.Table.from_pandas])
def test_any_data_frame_is_matched_by_name(kind):
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
        city=pd.Categorical(np.where(Y == 1, "1", "2")),
        member=pd.array([True, False, None] * 150, "boolean"),
        visits=pd.array([1, 2, None] * 150, "Int64"),
        at=pd.date_range("2020-01-01", periods=450),
    )
    expected = Classifier(**QUICK).fit(frame, Y).predict_proba(frame)
    model = Classifier(**QUICK).fit(kind(frame), kind(pd.DataFrame({"y": Y}))["y"])
    np.testing.assert_array_equal(model.predict_proba(kind(frame.iloc[:, ::-1])), expected)


def test_a_sparse_matrix_gives_what_the_dense_one_does():
    dense = X * (X > 0.5)
    expected = Classifier(**QUICK).fit(dense, Y).predict_proba(dense)
    model = Classifier(**QUICK).fit(sparse.coo_array(dense), Y)
    np.testing.assert_array_equal(model.predict_proba(sparse.csc_matrix(dense)), expected)


@pytest.mark.parametrize(
    ("dtype", "kind"),
    [(object, "i"), ("Int64", "i"), ("int64[pyarrow]", "i"), ("category", "i"), ("boolean", "b"),
     ("string", "O"), ("datetime64[s]", "M")],
)  # fmt: skip
def test_labels_come_back_in_their_own_type(tmp_path, dtype, kind):
    labels = pd.Series(np.sign(Y)).astype(dtype)
    Classifier(**QUICK).fit(X, labels).save(tmp_path)
    model = rll_jax.load(tmp_path)
    assert model.predict(X).dtype.kind == kind
    assert (model.predict(X) == labels.to_numpy()).mean() > 0.9


def test_a_continuous_label_is_called_that():
    with pytest.warns(UserWarning, match="look like a continuous number"):
        Classifier(hidden=(), epochs=1).fit(X, np.arange(450) % 60 + 18)
    with pytest.raises(InputError, match="continuous number"):
        Classifier().fit(X, X[:, 0])


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (pa.table({"y": [2**60, 2**60 + 1] * 2}), np.array([2**60, 2**60 + 1])),
        (pd.Categorical(np.int8([1, 2] * 2)), np.int8([1, 2])),
        (pd.Categorical(np.array([1, 2] * 2, "M8[s]")), np.array([1, 2], "M8[s]")),
        (pd.cut([1, 2] * 2, [0, 1, 2]), np.array(["(0, 1]", "(1, 2]"])),
    ],
)
def test_wrapped_labels_keep_their_values(labels, classes):
    np.testing.assert_array_equal(class_labels.encode_labels(labels, 4)[0], classes, strict=True)


@pytest.mark.parametrize("inner_folds", [0, 2])
def test_a_batch_too_small_for_the_classes_gets_a_memory_that_resumes(tmp_path, inner_folds):
    options = QUICK | {"batch_size": 2, "steps_per_epoch": 400, "learning_rate": 0.005}
    options |= {"inner_folds": inner_folds} | ({"members": ("networks",)} if inner_folds else {})
    whole = Classifier(**options).fit(X, Y)
    assert (whole.settings_["over"], whole.settings_["least_per_batch"]) == ("targets", 0.17)
    assert balanced_accuracy_score(Y_TEST, whole.predict(X_TEST)) > 0.92
    Classifier(**options | {"epochs": 1}, workdir=tmp_path).fit(X, Y)
    resumed = Classifier(**options, workdir=tmp_path).fit(X, Y)
    np.testing.assert_array_equal(resumed.predict_proba(X_TEST), whole.predict_proba(X_TEST))


def test_with_a_memory_batches_of_one_example_learn():
    options = QUICK | {"batch_size": 1, "steps_per_epoch": 600, "learning_rate": 0.005}
    model = Classifier(**options, over="targets").fit(X, Y)
    assert balanced_accuracy_score(Y_TEST, model.predict(X_TEST)) > 0.9
