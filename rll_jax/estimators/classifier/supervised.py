"""What `Classifier` and `Regressor` share."""

import os
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from rll_jax import rules
from rll_jax.estimators.base import Estimator, current_model
from rll_jax.estimators.classifier import (
    exporting,
    held_out,
    monitoring,
    reasons,
)
from rll_jax.estimators.classifier.fitted import FittedClassifier
from rll_jax.estimators.classifier.options import SharedOptions
from rll_jax.estimators.classifier.recipe import NO_COLUMNS
from rll_jax.evaluation.monitoring import Monitoring
from rll_jax.io import names

_Options = TypeVar("_Options", bound=SharedOptions)
_Fitted = TypeVar("_Fitted", bound=FittedClassifier)


class Supervised(Estimator[_Options, _Fitted]):
    """An estimator that learns targets from tables, texts or images."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, times: Any = None
    ) -> Self:
        """Trains on examples and their targets.

        Args:
            X: A table or images.
            y: For a regressor, [N] numbers. For a classifier, [N] labels; or for several labels, a
                list of them for each example, or a matrix or frame of 1, 0, and NaN for unknown.
            sample_weight: [N] how much each example counts beside the others.
            groups: [N] such as customers. No inner fold is scored on a group that it learned,
                unless there are `times`.
            times: [N] dates or numbers. Each inner fold is scored on rows later than it learned.

        Raises:
            InputError: If the data or a setting cannot be used.
            DivergenceError: If the loss turns NaN or runs away.
        """
        from rll_jax.estimators.classifier import fitting, preparing  # They import JAX.

        options, run = self._begin()
        data = preparing.prepare(options, preparing.Labelled(X, y, sample_weight, groups, times))
        self.fitted_ = cast(_Fitted, fitting.fit(options, data, run))
        return self

    def monitor(self, X: Any, *, times: Any = None) -> Monitoring:
        """Compares new examples with the training data, and needs no labels.

        Args:
            X: The examples.
            times: [N] dates or numbers, or the name of their column, for results by period.

        Raises:
            InputError: If the model was saved by a release that kept no summaries.
        """
        return monitoring.monitor(current_model(self), X, times)

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Writes an ONNX file from raw columns to the predictions, once it is checked.

        Raises:
            InputError: If a part of the model cannot be exported, or the extra `onnx` is missing.
        """
        exporting.export(current_model(self), path)

    @property
    def held_out_(self) -> pd.DataFrame:
        """For each training row, its `label`, its held-out chances, and the `doubt` in its label.

        The chances are at the training rows' prevalence, and the doubt is that of any other class,
        so the likeliest wrong labels have the largest. A regressor has a `prediction`, and its
        doubt is the size of the error. A row that no inner fold held out has only a doubt, which
        comes from a copy that learned it. A saved model has no such frame.
        """
        if (frame := self.fitted_.held_out) is None:
            raise AttributeError(held_out.MISSING)
        return frame

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of what shuffling the columns in turn costs the held-out rows."""
        if (shares := self.fitted_.importances) is None:
            raise AttributeError(NO_COLUMNS)
        return shares

    def _explain(self, X: Any, label: Any) -> pd.DataFrame:
        model = current_model(self)
        examples = model.encode(X)
        return _with_rows_of(X, model.explain(examples, model.to_explain(examples, label)))

    def _reasons(self, X: Any, count: int, label: Any) -> pd.DataFrame:
        model, count = current_model(self), rules.COUNT.check("count", count)
        examples = model.encode(X := model.inputs.gathered(X))
        chosen = model.to_explain(examples, label)
        return _with_rows_of(X, reasons.strongest(model, X, examples, count, chosen))

    def _set_attributes(self, fitted: _Fitted) -> None:
        encoder, predictor, table = fitted.inputs, fitted.predictor, fitted.inputs.table
        self.validation_scores_, self.member_scores_ = predictor.scores, predictor.member_scores
        self.preprocessor_, self.network_ = encoder, predictor
        self.n_features_in_ = len(table.columns) if table else int(np.prod(encoder.shape))
        self.__dict__.pop("feature_names_in_", None)
        if table and not names.are_positional(table.columns):
            self.feature_names_in_ = np.array(table.columns, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = tags.input_tags.sparse = True
        return tags


def _with_rows_of(X: Any, results: pd.DataFrame) -> pd.DataFrame:
    return results.set_axis(X.index) if isinstance(X, pd.DataFrame) else results
