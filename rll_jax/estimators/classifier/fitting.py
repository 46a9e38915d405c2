"""From `TrainingData` to a `FittedClassifier`. The estimator and the workflow both call `fit`."""

import dataclasses
from typing import Any

import jax
import numpy as np

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators.classifier import baseline, choosing, defaults, held_out, tuning
from rll_jax.estimators.classifier.blueprint import Blueprint
from rll_jax.estimators.classifier.ensemble import Ensemble
from rll_jax.estimators.classifier.fitted import FittedClassifier, FittedRegressor, embedded
from rll_jax.estimators.classifier.options import ClassifierOptions, SharedOptions, in_general
from rll_jax.estimators.classifier.recipe import Recipe
from rll_jax.estimators.classifier.settings import ClassifierSettings
from rll_jax.estimators.classifier.trainer import Trainer
from rll_jax.estimators.classifier.training_data import TrainingData
from rll_jax.estimators.classifier.values import Values
from rll_jax.estimators.run import Run
from rll_jax.models.classification.loss_names import LossFunction
from rll_jax.training import workdir as workdirs


def fit(
    given: SharedOptions, data: TrainingData, run: Run, rival: FittedClassifier | None = None
) -> FittedClassifier:
    """Chooses the recipe and the settings that the checked options call for, and trains.

    A `rival` was fitted to the same data with the same seed, but with another loss. It lends the
    members that do not depend on the loss.

    Raises:
        InputError: If the options do not suit the data.
        DivergenceError: If the loss turns NaN or runs away.
    """
    options = in_general(given)
    with notes.collect() as said:
        notes.add(*data.remarks)
        recipe, data = choosing.choose(options, data, run.seed)
        weights = baseline.real_weights(options, data)
        profiles = baseline.checked_profiles(data, weights, run.seed)
        if rival and rival.settings.inner_folds == recipe.inner_folds and not options.tuned_blocks:
            recipe = dataclasses.replace(recipe, known=_without_loss(rival))
        if "networks" in recipe.members:
            data = data.with_stored_rows()
        settings = defaults.settings(options, recipe, data)
        inputs = data.examples.encoder
        module = Blueprint(settings, data.likelihood, data.counts, inputs, options.module).module()
        own_loss = options.loss if callable(options.loss) else None
        with run.claimed(_described(options, settings, data), *data.identity) as run:
            trainer = Trainer(settings, data.likelihood, module, run, own_loss)
            if settings.encoder:
                data = _with_embeddings(options, data, recipe, trainer)
            trained = recipe.fit(options, data, trainer)
        fitted = (FittedClassifier if given is options else FittedRegressor)(
            options=given,
            settings=settings,
            inputs=data.examples.encoder,
            likelihood=data.likelihood,
            counts=data.counts,
            real_shares=data.likelihood.real_shares(options, data.shares),
            training_shares=data.shares,
            predictor=trained.predictor,
            baseline=baseline.Baseline.of(profiles, trained, data, weights),
            held_out=held_out.frame(trained, data),
            history=trained.history,
        )
        fitted.warn_of_unused()
    return dataclasses.replace(fitted, remarks=said)


def _without_loss(model: FittedClassifier) -> dict[str, Any]:
    members = model.predictor.members if isinstance(model.predictor, Ensemble) else {}
    return {name: member for name, member in members.items() if name != "networks"}


def _with_embeddings(
    options: ClassifierOptions, data: TrainingData, recipe: Recipe, trainer: Trainer
) -> TrainingData:
    pretrained = data.examples.encoder.pretrained
    data = dataclasses.replace(data, examples=embedded(data.examples, pretrained, options))
    if not options.tuned_blocks:
        return data
    blocks = tuning.tuned(pretrained.model(), data, recipe.folds[0].kept, trainer)
    tuned = dataclasses.replace(pretrained, tuned=blocks)
    return dataclasses.replace(data, examples=embedded(data.examples, tuned, options))


def _described(
    options: ClassifierOptions, settings: ClassifierSettings, data: TrainingData
) -> dict[str, Any]:
    """The settings that a resumed run must have too."""
    described = dataclasses.asdict(settings) | {"module": options.module}
    del described["encoder"]  # Its weights are a part of the data, wherever they lie.
    if settings.loss != "reflective":
        del described["over"], described["alpha"]
    if data.likelihood.memory(settings) is not None:
        described["over"] = "remembered targets"  # A checkpoint then holds more.
    if callable(options.loss):
        described["loss"] = _name_of(options.loss, settings.batch_size, data)
    return described


def _name_of(loss: LossFunction, size: int, data: TrainingData) -> str:
    """Checks a user's loss, and names it by what it computes, which its own name cannot show."""
    logits: np.ndarray = np.zeros((size, len(data.counts)), np.float32)
    labels: np.ndarray = np.zeros(size, np.int32)
    if data.targets.ndim == 2:  # A number, or several labels, whose losses have the same shape.
        logits = labels = logits[:, 0] if isinstance(data.likelihood, Values) else logits
    lowered = jax.jit(lambda *pair: loss(*pair)).lower(logits, labels)
    shape = getattr(lowered.out_info, "shape", None)
    if shape not in (labels.shape, ()):
        raise InputError(
            f"`loss` must give one value for each target, but for {labels.shape} it gives the "
            f"shape {shape}. It gets the outputs, and then the targets, with classes as indices."
        )
    return f"function {workdirs.fingerprint(lowered.as_text())[:8]}"
