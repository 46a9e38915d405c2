"""Scores for a classifier, from its predictions or its probabilities."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from rll_jax.errors import InputError

Labels = Sequence[Any] | np.ndarray


@dataclasses.dataclass(frozen=True)
class ClassScores:
    """One value per class, each [C].

    Attributes:
        precision: NaN for a class that is never predicted.
        recall: NaN for a class that is never the label.
        f1: NaN for a class that is neither.
        support: How often the class is the label.
    """

    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray
    support: np.ndarray


@dataclasses.dataclass(frozen=True)
class Calibration:
    """How often predictions are right, in equally wide bins of their probability.

    Attributes:
        edges: [bins + 1], from 0 to 1. A bin includes its upper edge.
        count: [bins] predictions.
        confidence: [bins] mean probability of the predicted class; NaN in an empty bin.
        accuracy: [bins] share that is right; NaN in an empty bin.
        error: The expected calibration error: |accuracy - confidence|, weighted by count.
    """

    edges: np.ndarray
    count: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray
    error: float


@dataclasses.dataclass(frozen=True)
class Assessment:
    """All that is measured of one classifier on one test set.

    Attributes:
        classes: The model's classes, then those found only among the test labels.
        predicted: [N] index in `classes` of each prediction.
        confidence: [N] probability of each prediction.
        scores: As `scores` returns them.
        per_class: In the order of `classes`.
        confusion: [C, C] counts, with labels down and predictions across.
        calibration: Of `confidence`.
    """

    classes: list[Any]
    predicted: np.ndarray
    confidence: np.ndarray
    scores: dict[str, float]
    per_class: ClassScores
    confusion: np.ndarray
    calibration: Calibration


def scores(labels: Labels, predictions: Labels) -> dict[str, float]:
    """Returns accuracy, balanced accuracy and macro F1, each from 0 to 1.

    As in scikit-learn, balanced accuracy averages over the classes among the labels, and macro
    F1 over those among the labels or the predictions. A class on one side only is no warning.

    >>> scores(["a", "a", "a", "b"], ["a", "a", "a", "a"])["balanced_accuracy"]
    0.5

    Args:
        labels: [N] true classes, of any hashable type.
        predictions: [N] predicted classes.

    Raises:
        InputError: If there are no labels, or not one prediction for each.
    """
    if len(labels) == 0 or len(labels) != len(predictions):
        raise InputError(f"Cannot score {len(predictions)} predictions on {len(labels)} labels.")
    actual, classes = _encode(labels, known=[])
    predicted, classes = _encode(predictions, known=classes)
    per_class = _class_scores(actual, predicted, len(classes))
    return {
        "accuracy": float(np.mean(actual == predicted)),
        "balanced_accuracy": float(np.nanmean(per_class.recall)),
        "macro_f1": float(np.nanmean(per_class.f1)),
    }


def calibration(confidence: np.ndarray, correct: np.ndarray, *, bins: int = 10) -> Calibration:
    """Bins predictions by their probability.

    Args:
        confidence: [N] probability of each predicted class.
        correct: [N] whether each prediction is right.
        bins: How many bins divide 0 to 1.
    """
    edges = np.arange(bins + 1) / bins
    which = np.searchsorted(edges[1:-1], confidence)
    count = np.bincount(which, minlength=bins)
    expected = np.bincount(which, confidence, bins)
    observed = np.bincount(which, correct, bins)
    error = float(np.abs(observed - expected).sum() / count.sum())
    return Calibration(edges, count, _ratio(expected, count), _ratio(observed, count), error)


def assess(labels: Labels, probabilities: np.ndarray, classes: Labels) -> Assessment:
    """Measures a classifier that predicts its most probable class.

    Args:
        labels: [N] true classes. One that the model does not know counts as a mistake.
        probabilities: [N, C].
        classes: [C] the class of each column.

    Raises:
        InputError: If there are no labels, or the shapes disagree.
    """
    probabilities = np.asarray(probabilities)
    if probabilities.shape != (len(labels), len(classes)):
        raise InputError(
            f"{len(labels)} labels and {len(classes)} classes do not fit probabilities of shape "
            f"{probabilities.shape}."
        )
    actual, names = _encode(labels, known=classes)
    predicted, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    confusion = np.zeros((len(names), len(names)), np.int32)
    np.add.at(confusion, (actual, predicted), 1)
    return Assessment(
        classes=names,
        predicted=predicted,
        confidence=confidence,
        scores=scores(actual, predicted),
        per_class=_class_scores(actual, predicted, len(names)),
        confusion=confusion,
        calibration=calibration(confidence, actual == predicted),
    )


def _encode(labels: Labels, *, known: Labels) -> tuple[np.ndarray, list[Any]]:
    """Numbers labels by first appearance, after the known ones; they need not be sortable."""
    index = {name: i for i, name in enumerate(np.asarray(known, object).tolist())}
    codes = [index.setdefault(name, len(index)) for name in np.asarray(labels, object).tolist()]
    return np.array(codes, np.intp), list(index)


def _class_scores(actual: np.ndarray, predicted: np.ndarray, num_classes: int) -> ClassScores:
    hits, support, chosen = (
        np.bincount(codes, minlength=num_classes)
        for codes in (actual[actual == predicted], actual, predicted)
    )
    f1 = _ratio(2 * hits, support + chosen)
    return ClassScores(_ratio(hits, chosen), _ratio(hits, support), f1, support)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)
