"""Scores classifiers that share a test set, and assembles their report."""

from collections.abc import Mapping

import numpy as np

from rll_jax.estimators.classifier.estimator import Classifier
from rll_jax.evaluation.classification import Answers, probability_scores, scores
from rll_jax.io.examples import Examples
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.reports import classification
from rll_jax.workflows.results import Context, Report


def make(
    models: Mapping[str, Classifier], test: Examples, encoded: Encoded, context: Context
) -> Report:
    """Reports on models, by name, that were fitted to the same examples. The first leads.

    Args:
        models: The classifiers.
        test: The examples to score.
        encoded: Their inputs, as the models take them.
        context: What else the page says.
    """
    assert test.labels is not None
    first = next(iter(models.values()))
    classes, labels = first.classes_, test.labels
    if (
        labels.dtype == object and classes.dtype.kind in "iu"
    ):  # A word among the test set's numbers.
        classes, labels = classes.astype(str), labels.astype(str)
    runs = [
        classification.Run(
            name,
            Answers.of(model.network_.logit_batches(encoded.values), labels, classes),
            model.history_,
        )
        for name, model in models.items()
    ]
    results = classification.Results(
        runs=runs,
        classes=classes,
        train_counts=first.class_counts_,
        labels=labels,
        ids=test.ids,
        inputs=test.inputs,
        **context.about("Classifier report"),
    )
    by_loss = {
        run.name: scores(labels, np.take(classes, run.answers.predicted))
        | probability_scores(labels, run.answers, classes)
        for run in runs
    }
    metrics = {**by_loss[runs[0].name], "losses": by_loss}
    return Report(classification.build(results), metrics, context.settings)
