"""The report that a binary would write, for a model that was fitted in Python."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rll_jax import notes, options
from rll_jax.errors import InputError
from rll_jax.estimators.base import Estimator, current_model
from rll_jax.estimators.classifier import monitoring, policy
from rll_jax.estimators.classifier.fitted import FittedClassifier
from rll_jax.estimators.classifier.labels import Labels
from rll_jax.estimators.fitted import Fitted
from rll_jax.estimators.topics import copies, seeding
from rll_jax.estimators.topics.fitted import FittedTopics
from rll_jax.evaluation.importance import SCORING_SAMPLES
from rll_jax.io import cells, pictures
from rll_jax.io.corpora import Corpus
from rll_jax.io.examples import Examples
from rll_jax.preprocessing import calendar, design
from rll_jax.workflows import (
    blend_report,
    classifier_report,
    image_report,
    monitoring_report,
    topic_report,
)
from rll_jax.workflows.results import Context, Report

_ID_NOTE = "A document is named by its index, or else by its position from 0."
_TEST_SOURCE = (
    "The test set is the data that was passed to rll_jax.report. If the model was trained on it, "
    "the scores flatter."
)


def report(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    times: Any = None,
    document_embeddings: Any = None,
    effects: pd.DataFrame | str | None = None,
    metadata: Any = None,
    cluster: Any = None,
    title: str | None = None,
) -> Report:
    """Scores a fitted model, and makes the page and the tables that its binary would write.

    The result has `.metrics` and `.save(folder)`, and shows itself in a notebook. A topic model's
    also has `.figures` and `.methods`. Rows are named by the index of a data frame or series, and
    otherwise by their position from 0.

    Args:
        model: A fitted `Classifier`, `Regressor`, `TopicModel` or `ImageModel`.
        X: What the model takes. For honest scores, pass data that it was not trained on.
        y: For a classifier or a regressor, the targets; with none, the report is that of its
            `monitor`. For a topic model, any groups to compare the topics' shares and wording
            by, such as countries.
        times: For a topic model, each text's date, for shares along time by its `period`. For a
            classifier with no labels, as for `monitor`.
        document_embeddings: For a topic model that was fitted with such vectors, these documents'.
        effects: For a topic model, a formula of the `metadata`'s columns, for effects, expected
            shares and joint tests. Or a result of its `effects`, to draw.
        metadata: For a topic model, a table with a row for each text. Its columns stand beside the
            quotes, and each topic gets the means of its numbers, such as stars.
        cluster: For a topic model, a column's name or a value for each text, as for `effects`.
        title: The page's heading.

    Raises:
        InputError: If the data does not suit the model.
    """
    if not isinstance(model, Estimator):
        raise InputError(
            "A report needs a Classifier, Regressor, TopicModel or ImageModel, not a "
            f"{type(model).__name__}. Of a pipeline, pass the last step and the data as that step "
            "gets it."
        )
    fitted, of_texts = (
        current_model(model),
        {"effects": effects, "metadata": metadata, "cluster": cluster},
    )
    if not isinstance(fitted, FittedTopics):
        notes.unused(
            "the model finds no topics", document_embeddings=document_embeddings, **of_texts
        )
    if isinstance(fitted, FittedClassifier):
        if y is None:
            return _on_new_data(fitted, X, times, title)
        notes.unused("only a report with no labels has periods", times=times)
    elif not isinstance(fitted, FittedTopics):
        notes.unused("the model has no periods", times=times)
    with notes.showing() as said:
        notes.add(*fitted.remarks)
        context = Context("", said, _TEST_SOURCE, _settings(fitted), fitted.unused, title)
        if isinstance(fitted, FittedClassifier):
            return _on_classifier(fitted, X, y, context)
        if isinstance(fitted, FittedTopics):
            return _on_topics(fitted, X, y, times, document_embeddings, context, **of_texts)
        images = pictures.as_images(X, name="X")
        test = Examples(images, None, np.arange(len(images)))
        seed = context.settings["seed"] or 0
        return image_report.make(fitted, test, context, samples=SCORING_SAMPLES, seed=seed)


def _on_new_data(model: FittedClassifier, X: Any, times: Any, title: str | None) -> Report:
    with notes.showing() as said:
        found = monitoring.monitor(model, X, times)
        context = Context("", said, "", _settings(model), model.unused, title)
        return monitoring_report.make(model, found, context)


def _on_classifier(model: FittedClassifier, X: Any, y: Any, context: Context) -> Report:
    X = model.inputs.gathered(X)
    frame = cells.as_frame(X)
    with notes.collect(prefix="Test data: "):
        encoded = model.inputs.encode(X if frame is None else frame)
    count = encoded.values.shape[0]
    labels = model.likelihood.checked(y, count)
    reporter: Any = blend_report if model.likelihood.needs_folds else classifier_report
    if isinstance(model.likelihood, Labels):
        labels = model.likelihood.encode(y)
    if frame is not None:
        test = Examples(frame, labels, cells.row_names(frame))
    elif model.inputs.takes_photos and encoded.items is not None:
        test = Examples(encoded.items[:, 0], labels, np.arange(count))
    else:
        matrix = X.tocsr() if sparse.issparse(X) else np.asarray(X)
        test = Examples(matrix, labels, np.arange(count))
    if isinstance(name := getattr(y, "name", None), str):
        test = dataclasses.replace(test, label_column=name)
    models = {model.settings.loss: model}
    parts = [reporter.answers(models, encoded, labels)]
    return reporter.make(models, test, parts, context)


def _on_topics(
    model: FittedTopics,
    X: Any,
    y: Any,
    times: Any,
    embeddings: Any,
    context: Context,
    *,
    effects: Any,
    metadata: Any,
    cluster: Any,
) -> Report:
    formula, table = (effects, None) if isinstance(effects, str) else (None, effects)
    if table is not None and set(getattr(table, "name", ())) != {*model.edits.names}:
        raise InputError("`effects` must be what this model's `effects` returns, for all topics.")
    if formula and metadata is None:
        raise InputError("A formula in `effects` needs its columns in `metadata`.")
    cells.check_same_order(X=X, y=y, times=times, metadata=metadata, cluster=cluster)
    groups = None if y is None else np.asarray(y, object).ravel().tolist()
    read = model.reader.read(X, times if model.calendar else None, embeddings, groups=groups)
    documents = read.listed().counted(model.vocabulary)
    if not len(documents):
        raise InputError("X holds no document to report on.")
    shown = model.ready(documents)
    copies.tell(shown, model.options)
    is_counted = copies.are_counted(shown, model.options)
    frame = pd.DataFrame(index=range(len(is_counted)))
    if metadata is not None:
        frame = design.table_of(metadata, len(is_counted))
    about = topic_report.AboutTexts(
        group_name=str(getattr(y, "name", None) or "group"),
        numbers=frame.drop(columns=[cluster] if isinstance(cluster, str) else [], errors="ignore"),
        clusters=None if cluster is None else design.clusters_in(frame, cluster),
        periods=None if model.calendar else _periods(model, X, times, len(is_counted)),
        design=design.Design.of(frame, formula, is_counted, cluster) if formula else None,
        effects=table,
    )
    kept = {
        name: column.to_numpy()
        for name, column in frame.items()
        if name != getattr(X, "name", None)
    }
    corpus = Corpus(kept=kept, id_note=_ID_NOTE) if kept else None
    return topic_report.make(
        model, context, shown=shown, reference=documents, test=documents, corpus=corpus, about=about
    )


def _periods(
    model: FittedTopics, X: Any, times: Any, count: int
) -> tuple[list[str], np.ndarray] | None:
    if times is None and not (isinstance(X, Corpus) and X.times):
        return None
    dates = model.reader.dates(X, times)
    if len(dates.days) != count:
        raise InputError(f"There are {len(dates.days):,} dates for {count:,} documents.")
    return calendar.binned(dates, model.options.period)


def _settings(model: Fitted[Any]) -> dict[str, Any]:
    """The model's settings, under the names of the flags that would repeat them."""
    acting = {name: x for name, x in model.resolved.items() if name not in model.unused}
    settings = vars(model.options) | acting
    settings |= {k: x for k, x in options.saved(model.options).items() if k in policy.OPTIONS}
    seed = settings.pop("random_state")
    settings["seed"] = int(seed) if isinstance(seed, int | np.integer) else None
    if not isinstance(stop_words := settings.get("stop_words", ""), str):
        # The flag takes no list, and a list is the same as none with these words added.
        settings["stop_words"] = "none"
        settings["extra_stop_words"] = (*sorted(stop_words or ()), *settings["extra_stop_words"])
    if seeds := settings.get("seeds"):
        settings["seeds"] = seeding.spell(seeding.by_name(seeds))
    local = ("workdir", "progress")
    return {name: x for name, x in settings.items() if name not in local and not callable(x)}
