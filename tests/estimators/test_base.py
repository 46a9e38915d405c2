"""What all three estimators share."""

import warnings

import numpy as np
import pytest
from scipy import special
from sklearn.model_selection import GridSearchCV
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import parametrize_with_checks

from rll_jax import Classifier, ImageModel, InputError, Regressor, TopicModel

X = np.random.default_rng(0).normal(size=(60, 3))
Y = X[:, 0] > 0.5
TEXTS = ["cats purr and nap", "stocks fall and rise"] * 10
SMALL = {"latent_size": 2, "hidden_size": 4, "embedding_size": 4, "blocks": (0, 0), "epochs": 1}
SMALL |= {"steps_per_epoch": 1, "validation_share": 0.0}


class TopicsOfWholeNumbers(TopicModel):
    """This tag makes the checks round their random numbers, which are then counts."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags


class ImagesOfRows(ImageModel):
    """The checks pass only tables, so each row stands for a picture of one line."""

    def fit(self, X, y=None):
        return super().fit(self.pictures(X))

    def transform(self, X):
        return super().transform(self.pictures(X))

    def score_samples(self, X, importance_samples=2):
        return super().score_samples(self.pictures(X), importance_samples=2)

    def pictures(self, X):
        return special.expit(check_array(X, dtype=np.float32))[:, None]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


OWN_WORDS = "It is refused, but not in scikit-learn's words"
NO_FEATURES = "Texts have no number of features, so there is no n_features_in_"
OTHER_FOLDS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "Repeated rows fall in other folds"
    for kind in ("dense", "sparse")
}
EXPECTED_FAILURES = {
    Classifier: OTHER_FOLDS,
    Regressor: OTHER_FOLDS,
    TopicsOfWholeNumbers: {
        "check_complex_data": OWN_WORDS,
        "check_estimators_empty_data_messages": OWN_WORDS,
        "check_estimators_nan_inf": OWN_WORDS,
        "check_fit2d_predict1d": OWN_WORDS,
        "check_positive_only_tag_during_fit": OWN_WORDS,
        "check_dtype_object": "The rows of an object array are lists of tokens, not counts",
        "check_n_features_in": NO_FEATURES,
        "check_n_features_in_after_fitting": NO_FEATURES,
    },
    ImagesOfRows: {"check_n_features_in_after_fitting": OWN_WORDS},
}


@parametrize_with_checks(
    [
        Classifier(hidden=(), epochs=2, steps_per_epoch=10, members=("networks", "linear")),
        Regressor(members=("linear",)),
        TopicsOfWholeNumbers("lda", num_topics=2, epochs=1),
        ImagesOfRows("vae", likelihood="gaussian", **SMALL),
    ],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES[type(estimator)],
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("model", "data", "name"),
    [
        (Classifier("focal", alpha=0.25, epochs=1), X, "alpha"),
        (Classifier(channels=(4,), epochs=1), X, "channels"),
        (Classifier(patience=2, epochs=1, inner_folds=0), X, "patience"),
        (
            TopicModel("etm", num_topics=2, epochs=1, reflective_samples=2),
            TEXTS,
            "reflective_samples",
        ),
        (ImageModel("vae", alpha=0.5, **SMALL), np.zeros((4, 2, 2)), "alpha"),
    ],
)
def test_an_option_with_no_effect_is_a_warning(model, data, name):
    with pytest.warns(UserWarning, match=f"`{name}` has no effect") as caught:
        model.fit(data, Y)
    assert len(caught) == 1 and str(caught[0].message) in model.notes_
    with warnings.catch_warnings(action="error", category=UserWarning):
        model.set_params(**{name: type(model)().get_params()[name]}).fit(data, Y)


@pytest.mark.parametrize("kind", [Classifier, TopicModel, ImageModel])
def test_an_error_names_its_option_as_python_does(kind):
    with pytest.raises(InputError, match="`epochs` must be a whole number from 1, not 0") as raised:
        kind(epochs=0).fit(X, Y)
    assert raised.value.options == ("epochs",)


def test_the_fits_of_a_search_share_a_workdir(tmp_path):
    def scores(workdir):
        model = Classifier(hidden=(), steps_per_epoch=5, members=("networks",), workdir=workdir)
        search = GridSearchCV(
            model, {"epochs": [2, 1]}, cv=2, scoring="neg_log_loss", error_score="raise"
        )
        return search.fit(X, Y).cv_results_["mean_test_score"].tolist()

    assert scores(tmp_path) == scores(None) == scores(tmp_path)
    assert len(list(tmp_path.glob("fit-*/checkpoints"))) == 5
