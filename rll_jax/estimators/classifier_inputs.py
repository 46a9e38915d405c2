"""A classifier's view of `X` and `y`: checked, and encoded alike in training and prediction."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from rll_jax.data.features import FeatureEncoder
from rll_jax.data.images import as_images
from rll_jax.data.labels import MAX_CLASSES
from rll_jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Inputs:
    """What a classifier was trained on: a table's columns, or images of one shape."""

    encoder: FeatureEncoder | None
    image_shape: tuple[int, ...] | None

    @classmethod
    def fit(cls, checked: pd.DataFrame | np.ndarray) -> Self:
        """Takes the result of `check_inputs`."""
        if checked.ndim == 2:
            return cls(FeatureEncoder.fit(checked), None)
        return cls(None, checked.shape[1:])

    @property
    def shape(self) -> tuple[int, ...]:
        """One encoded example's shape."""
        return self.image_shape or (len(self.encoder.numeric if self.encoder else ()),)

    def encode(self, checked: pd.DataFrame | np.ndarray, notes: list[str] | None) -> np.ndarray:
        """Returns [N, F] float32 features or [N, H, W, C] images, both still unscaled."""
        if self.encoder is None or checked.ndim != 2:
            if checked.shape[1:] != self.image_shape:
                trained = f"images of shape {self.image_shape}" if self.image_shape else "a table"
                raise InputError(f"X has shape {checked.shape}, but the model takes {trained}.")
            return checked
        width = len(self.encoder.columns)
        if isinstance(checked, np.ndarray) and checked.shape[1] != width:
            raise InputError(
                f"X has {checked.shape[1]} features, but Classifier is expecting {width} features "
                "as input."
            )
        return self.encoder.transform(checked, notes=notes)

    def to_json(self) -> dict[str, Any]:
        """Plain values for `from_json`."""
        return {"table": self.encoder and self.encoder.to_json(), "image_shape": self.image_shape}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Undoes `to_json`."""
        if saved["table"] is None:
            return cls(None, tuple(saved["image_shape"]))
        return cls(FeatureEncoder.from_json(saved["table"]), None)


def check_inputs(X: Any) -> pd.DataFrame | np.ndarray:
    """Returns a data frame, a matrix of numbers with NaN for gaps, or [N, H, W, C] images."""
    if isinstance(X, pd.DataFrame):
        if X.empty:
            raise InputError(f"X has shape {X.shape}, and needs at least one row and one column.")
        return X
    array = check_array(X, allow_nd=True, ensure_all_finite="allow-nan", input_name="X")
    return array if array.ndim == 2 else as_images(array, name="X")


def encode_labels(y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sorted classes and each row's index among them."""
    if y is None:
        raise InputError("Classifier requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    if len(labels) != rows:
        raise InputError(f"X has {rows:,} rows but y has {len(labels):,} labels.")
    empty = pd.isna(labels)
    if labels.dtype.kind in "OU":
        # NumPy spells a NaN among strings "nan", so look at what was passed as well.
        empty = pd.isna(np.asarray(y, object).ravel())
        empty[~empty] = [str(label).strip() == "" for label in labels[~empty]]
    if empty.any():
        raise InputError(
            f"y is empty or NaN in {empty.sum():,} rows, first in row {empty.argmax()}. "
            "Leave those rows out."
        )
    check_classification_targets(labels)
    classes, indices = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"The labels hold one class, {classes.tolist()[0]!r}; a classifier needs two or more. "
            "Check --label_column."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(f"y has {len(classes):,} classes, over the limit of {MAX_CLASSES:,}.")
    return classes, indices.astype(np.int32)
