"""A saved classifier or regressor on new data: its predictions, and a report on changes."""

import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rll_jax import notes, options
from rll_jax.errors import InputError
from rll_jax.estimators.classifier import policy, reasons
from rll_jax.estimators.classifier.fitted import FittedClassifier, FittedRegressor
from rll_jax.estimators.classifier.labels import Labels
from rll_jax.estimators.classifier.monitoring import Watch
from rll_jax.io import examples, names
from rll_jax.io.examples import ExampleBatch
from rll_jax.io.roles import Roles
from rll_jax.io.tables import Table
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.reports import monitoring, several_labels, spreadsheet
from rll_jax.workflows import monitoring_report, report_folders, results
from rll_jax.workflows.jobs import ApplyJob

# The options that only a classifier has a use for.
FOR_CLASSIFIERS = ("reasons", *policy.OPTIONS)
FOR_REGRESSORS = ("correction", "quantiles", "exceeding")

_SOFTMAX_ROWS = 1024


class Applying:
    """Answers for batches of a job's data, and watches them.

    Raises:
        InputError: If the job's decision or report does not suit the model.
    """

    def __init__(self, model: FittedClassifier, job: ApplyJob) -> None:
        given, is_regressor = options.changed(job), isinstance(model, FittedRegressor)
        foreign = policy.OPTIONS if is_regressor else FOR_REGRESSORS
        notes.unused(f"the model is a {model.kind}", **{name: given.get(name) for name in foreign})
        own = ("correction",) if is_regressor else policy.OPTIONS
        decision = {name: given[name] for name in own if name in given}
        self._model, self._job = model.decided(decision) if decision else model, job
        self._watch = Watch(self._model) if job.report or model.baseline else None
        report_folders.check(job, monitoring.TABLES)
        table, self.roles = model.inputs.table, Roles(job.id_column, keep_columns=job.keep_columns)
        if table and model.options.drop_columns:
            unread = [name for name in table.columns if name not in table.needed]
            self.roles = self.roles._replace(drop_columns=unread)
        self.columns = table.columns if table else None
        self._decimal = table.decimal if table else None
        self.shape = () if model.inputs.takes_photos else model.inputs.image_shape

    def results(self, batch: ExampleBatch) -> dict[str, Any]:
        """The output's rows, by column."""
        model, job, times = self._model, self._job, self._times(batch)
        new = examples.for_prediction(
            batch, self.columns, self.shape, job.label_column, self._decimal, self.roles
        )
        encoded = model.encode(new.inputs)
        logits = self._logits(encoded, times)
        answers, last = _columns(model, logits, job)
        first: dict[str, Any] = {"id": new.ids, **answers}
        if job.reasons:
            chosen = model.predictor.policy.foremost(logits)
            why = reasons.strongest(model, new.inputs, encoded, job.reasons, chosen)
            first |= {name: why[name].to_numpy() for name in why.columns[::3]}
            last |= {name: why[name].to_numpy() for name in why.columns[1::3]}
        return spreadsheet.beside(first, new.kept, taken=list(last)) | last

    def finish(self, said: Sequence[str]) -> pathlib.Path | None:
        """Warns of gross changes, and writes any report with the run's notes. Returns its page."""
        job = self._job
        if self._watch is None:
            return None
        self._watch.warn()
        if not job.report:
            return None
        context = results.Context(str(job.data), said, "", options.changed(job), (), job.title)
        return monitoring_report.make(self._model, self._watch.result(), context).save(job.report)

    def _logits(self, encoded: Encoded, times: pd.Series | None) -> np.ndarray:
        predictor, start = self._model.predictor, 0
        logits = np.empty((len(encoded), len(self._model.counts)))
        for outputs in predictor.output_batches(encoded):
            rows = slice(start, start := start + len(outputs))
            logits[rows] = outputs + predictor.policy.shift
            if self._watch:
                self._watch.add(encoded[rows], outputs, None if times is None else times.iloc[rows])
        return logits

    def _times(self, batch: ExampleBatch) -> pd.Series | None:
        if not self._job.report or (wanted := self._job.time_column) is None:
            return None
        if not isinstance(batch, Table):
            raise InputError(f"{batch} is not a table, so it has no column for `time_column`.")
        times = batch.column(batch.find(wanted, option="time_column"))
        if self._job.day_first is not None:
            times.attrs["day_first"] = {names.fold(str(times.name)): [self._job.day_first]}
        return times


def _columns(
    model: FittedClassifier, logits: np.ndarray, job: ApplyJob
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The answers that come before any kept columns, and those that come after."""
    likelihood, chosen = model.likelihood, model.predictor.policy.choose(logits)
    if isinstance(model, FittedRegressor):
        means = likelihood.watched_scores(logits)
        quantiles = zip(job.quantiles, model.quantiles(means, job.quantiles).T, strict=True)
        columns = {"prediction": chosen, **{f"quantile_{level}": x for level, x in quantiles}}
        if job.exceeding is not None:
            columns["exceedance"] = model.exceedance(means, job.exceeding)
        return columns, {}

    def by_class(prefix: str, offsets: Any) -> dict[str, np.ndarray]:
        chances = np.empty(logits.shape[::-1], np.float32)
        for start in range(0, len(logits), _SOFTMAX_ROWS):
            rows = slice(start, start + _SOFTMAX_ROWS)
            chances[:, rows] = likelihood.probabilities(logits[rows] + offsets).T
        return {f"{prefix}_{name}": x for name, x in zip(likelihood.names, chances, strict=True)}

    if isinstance(likelihood, Labels):
        predictions: Any = several_labels.joined(likelihood.names, chosen > 0, likelihood.separator)
    else:
        predictions = likelihood.names[chosen]
    real = {} if model.to_real is None else by_class("real_chance", model.to_real)
    return {"prediction": predictions, **by_class("probability", 0)}, real
