"""Scores classifiers that share a test set, and assembles their report."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rll_jax import notes
from rll_jax.errors import quoted
from rll_jax.estimators.classifier.estimator import Classifier
from rll_jax.evaluation.classification import Answers, ProbabilityScorer, rarest, scores
from rll_jax.io.examples import Examples
from rll_jax.preprocessing.inputs import photo_columns
from rll_jax.preprocessing.row_facts import RowFacts
from rll_jax.reports import classification, rare_class
from rll_jax.workflows import holding_out
from rll_jax.workflows.results import Context, Report

_TIP = notes.Tip(
    'This model learned from nothing. For photos, `encoder="auto"` downloads a pretrained model '
    "(88 MB) and learns from what that sees in them, which is far more accurate unless there are "
    "very many."
)
_COLUMNS_TIP = (
    'With `encoder="auto"`, a pretrained model (about 90 MB) would be downloaded to read {}. That '
    "helps most where examples are few."
)


class Scored(NamedTuple):
    """One model's answers for some labels, which are comparable with its classes."""

    answers: Answers
    labels: np.ndarray
    classes: np.ndarray
    rare: int

    def scorer(self) -> ProbabilityScorer:
        """What scores its probabilities."""
        return ProbabilityScorer(self.labels, self.answers, self.classes, self.rare)

    def metrics(self) -> dict[str, Any]:
        """What metrics.json holds of them."""
        found = scores(self.labels, np.take(self.classes, self.answers.predicted))
        return found | self.scorer().scores()


def answers(models: Mapping[str, Classifier], encoded: Any, labels: Any) -> dict[str, Scored]:
    """Has each model answer for the same examples."""
    found = {}
    for name, model in models.items():
        classes, preference = model.classes_, model._fitted.policy.preference
        if labels.dtype == object and classes.dtype.kind in "iu":  # A word among the numbers.
            classes = classes.astype(str)
        own = labels if classes is model.classes_ else labels.astype(str)
        given = Answers.of(model._logit_batches(encoded), own, classes, preference)
        found[name] = Scored(given, own, classes, rarest(model.class_counts_))
    return found


def make(
    models: Mapping[str, Classifier],
    test: Examples,
    parts: Sequence[Mapping[str, Scored]],
    context: Context,
) -> Report:
    """Reports on models, by name, that were fitted to the same examples. The first leads.

    Args:
        models: The classifiers.
        test: The examples that were scored.
        parts: The `answers` for all of them, or for each fold of them in turn.
        context: What else the page says.
    """
    leader, first = next(iter(models.items()))
    pooled = {name: _pooled([part[name] for part in parts], first) for name in models}
    _, labels, classes, _ = pooled[leader]
    with notes.collect(pass_on=False):
        column = holding_out.column_of(test, test.roles.group_column)
        groups = RowFacts.of(len(labels), groups=column).groups
    by_loss, runs = {}, []
    for name, scored in pooled.items():
        intervals = scored.scorer().intervals(groups)
        by_loss[name] = scored.metrics() | {"intervals": intervals}
        if len(parts) > 1:
            by_loss[name]["folds"] = [part[name].metrics() for part in parts]
        runs.append(classification.Run(name, scored.answers, models[name].history_, by_loss[name]))

    rare = rare_class.RareClass.of(labels, runs[0].answers, classes, first.class_counts_)
    table, inputs, importances, reasons = first.preprocessor_.table, test.inputs, None, None
    if table and hasattr(first, "feature_importances_"):
        importances = pd.Series(first.feature_importances_, table.columns)[table.needed]
        if len(rare.surest):
            surest = (
                inputs.iloc[rare.surest]
                if isinstance(inputs, pd.DataFrame)
                else inputs[rare.surest]
            )
            with notes.collect(pass_on=False), notes.showing():
                reasons = first.explain(surest, first.classes_[rare.place])
    if (shape := first.preprocessor_.image_shape) and (shape[2] == 3 or min(shape[:2]) > 32):
        notes.add(_TIP)
    if (table := first.preprocessor_.table) and not first.preprocessor_.pretrained:
        readable = [x.name for x in table.terms if x.rarities]
        if readable := readable + (
            photo_columns(inputs) if isinstance(inputs, pd.DataFrame) else []
        ):
            notes.add(notes.Tip(_COLUMNS_TIP.format(quoted(readable))))
    if isinstance(inputs, pd.DataFrame):
        inputs = inputs.drop(columns=list(test.roles.not_features), errors="ignore")
    results = classification.Results(
        runs=runs,
        classes=classes,
        train_counts=first.class_counts_,
        labels=labels,
        ids=test.ids,
        inputs=inputs,
        kept=test.kept,
        rare=rare,
        prevalence=first._plain_params()["prevalence"] if leader != "plain" else "training",
        importances=importances,
        reasons=reasons,
        members=first.member_scores_,
        **context.about("Classifier report"),
    )
    metrics = {**by_loss[leader], "summary": rare.sentence, "losses": by_loss}
    return Report(classification.build(results), metrics, context.settings)


def _pooled(parts: Sequence[Scored], model: Classifier) -> Scored:
    """Joins folds, whose models may each lack some of the classes."""
    if len(parts) == 1:
        return parts[0]
    classes, rare = model.classes_, rarest(model.class_counts_)
    joined = Answers.joined(
        [(x.answers, pd.Index(classes).get_indexer(x.classes)) for x in parts], len(classes)
    )
    return Scored(joined, np.concatenate([x.labels for x in parts]), classes, rare)
