"""The report that a binary would write, for a model that was fitted in Python."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators.base import Estimator
from rll_jax.estimators.classifier import policy
from rll_jax.estimators.classifier.estimator import Classifier
from rll_jax.estimators.images.estimator import ImageModel
from rll_jax.estimators.topics import reading, seeding
from rll_jax.estimators.topics.estimator import TopicModel
from rll_jax.evaluation.importance import SCORING_SAMPLES
from rll_jax.io import cells, pictures
from rll_jax.io.examples import Examples
from rll_jax.preprocessing import inputs
from rll_jax.workflows import classifier_report, image_report, topic_report
from rll_jax.workflows.results import Context, Report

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
    effects: pd.DataFrame | None = None,
) -> Report:
    """Scores a fitted model, and makes the page and the tables that its binary would write.

    The result has `.metrics` and `.save(folder)`, and shows itself in a notebook. Rows are named by
    the index of a data frame or series, and otherwise by their position from 0.

    Args:
        model: A fitted `Classifier`, `TopicModel` or `ImageModel`.
        X: What the model takes. For honest scores, pass data that it was not trained on.
        y: For a classifier, the labels. For a topic model, any groups to compare the topics' shares
            by, such as countries.
        times: For the dynamic ETM, each document's date.
        document_embeddings: For a topic model that was fitted with such vectors, these documents'.
        effects: For a topic model, a result of its `effects`, to draw.

    Raises:
        InputError: If the data does not suit the model.
    """
    if not isinstance(model, Classifier | TopicModel | ImageModel):
        raise InputError(
            f"A report needs a Classifier, TopicModel or ImageModel, not a {type(model).__name__}. "
            "Of a pipeline, pass the last step and the data as that step gets it."
        )
    check_is_fitted(model)
    if not getattr(model, "periods_", None):
        notes.unused("the model has no periods", times=times)
    if not isinstance(model, TopicModel):
        notes.unused(
            "the model finds no topics", document_embeddings=document_embeddings, effects=effects
        )
    with notes.showing() as found:
        notes.add(*model.notes_)
        context = Context("", found, _TEST_SOURCE, _settings(model), model.unused_settings_)
        if isinstance(model, Classifier):
            return _on_classifier(model, X, y, context)
        if isinstance(model, TopicModel):
            return _on_topics(model, X, y, times, document_embeddings, effects, context)
        images = pictures.as_images(X, name="X")
        test = Examples(images, None, np.arange(len(images)))
        seed = context.settings["seed"] or 0
        return image_report.make(model, test, context, samples=SCORING_SAMPLES, seed=seed)


def _on_classifier(model: Classifier, X: Any, y: Any, context: Context) -> Report:
    if y is None:
        raise InputError("A classifier's report needs the labels, `y`.")
    frame = cells.as_frame(
        X := inputs.gathered(X, may_be_texts=not model.preprocessor_.takes_photos)
    )
    with notes.collect(prefix="Test data: "):
        encoded = model.preprocessor_.encode(X if frame is None else frame)
    count = encoded.values.shape[0]
    labels = inputs.complete_labels(y, count)
    if frame is not None:
        test = Examples(frame, labels, cells.row_names(frame))
    elif model.preprocessor_.takes_photos and encoded.items is not None:
        test = Examples(encoded.items[:, 0], labels, np.arange(count))
    else:
        test = Examples(
            X.tocsr() if sparse.issparse(X) else np.asarray(X), labels, np.arange(count)
        )
    models = {model.settings_["loss"]: model}
    parts = [classifier_report.answers(models, encoded, labels)]
    return classifier_report.make(models, test, parts, context)


def _on_topics(
    model: TopicModel, X: Any, y: Any, times: Any, embeddings: Any, effects: Any, context: Context
) -> Report:
    if effects is not None and set(getattr(effects, "name", ())) != {*model.topic_names_}:
        raise InputError("`effects` must be what this model's `effects` returns, for all topics.")
    order = model.calendar_.day_first if model.calendar_ else None
    X = list(X) if isinstance(X, Iterator) else X  # The texts are read more than once.
    groups = None if y is None else np.asarray(y, object).ravel().tolist()
    documents = reading.documents(
        X, times, model._reading_options(), order, groups=groups, embeddings=embeddings
    )
    documents = documents.counted(model.preprocessor_)
    if not len(documents):
        raise InputError("X holds no document to report on.")
    return topic_report.make(
        model,
        context,
        shown=documents,
        reference=documents,
        test=documents,
        group_name=str(getattr(y, "name", None) or "group"),
        effects=None if effects is None else lambda _: effects,
    )


def _settings(model: Estimator) -> dict[str, Any]:
    """The model's settings, under the names of the flags that would repeat them."""
    settings = model.get_params(deep=False) | model.settings_
    settings |= {k: x for k, x in model._plain_params().items() if k in policy.OPTIONS}
    seed = settings.pop("random_state")
    settings["seed"] = int(seed) if isinstance(seed, int | np.integer) else None
    stop_words = settings.get("stop_words", "")
    if not isinstance(stop_words, str):  # A list of them is a file on the command line.
        settings["stop_words"] = "none" if stop_words is None else None
    if seeds := settings.get("seeds"):
        settings["seeds"] = seeding.spell(seeding.RULE.check("seeds", seeds))
    local = ("workdir", "progress")
    return {name: x for name, x in settings.items() if name not in local and not callable(x)}
