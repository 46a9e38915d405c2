"""Fits a classifier for each of several losses to the same rows."""

import dataclasses
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators.classifier import fitting
from rll_jax.estimators.classifier.fitted import FittedClassifier
from rll_jax.estimators.classifier.options import SharedOptions
from rll_jax.estimators.classifier.training_data import TrainingData
from rll_jax.estimators.run import Run
from rll_jax.options import changed

Models = Mapping[str, FittedClassifier]

# The baseline that shows what the default settings' aids are worth.
PLAIN: dict[str, Any] = {
    "loss": "cross_entropy",
    "balanced_sampling": False,
    "least_per_batch": 0.0,
    "prior_correction": 0.0,
    "augmentation": 0.0,
    "mirror": False,
    "inner_folds": 0,
    "tuned_blocks": 0,
    "prevalence": "equal",
    **dict.fromkeys(("costs", "min_precision", "alarm_rate", "members", "text_columns")),
}
# The settings whose defaults depend on the loss. Cross-entropy takes them from a reflective run.
_AIDS = (
    "balanced_sampling",
    "least_per_batch",
    "prior_correction",
    "weight_penalty",
    "feature_penalty",
    "network",
    "inner_folds",
)


def worth_comparing(losses: list[str], options: SharedOptions, data: TrainingData) -> list[str]:
    """All the losses, or only the first if no network would be trained with them."""
    if data.likelihood.needs_folds:
        if losses[0] == "plain":
            raise InputError("For several labels, `loss` must be reflective or cross_entropy.")
        return losses[:1]
    if not data.examples.values.shape[1] and len(losses) > 1:
        notes.add("No network reads the columns that are left, so no losses are compared.")
        losses = [name for name in losses if name != "plain"][:1]
    given = changed(options)
    dropped = {name: given[name] for name in PLAIN if given.get(name, PLAIN[name]) != PLAIN[name]}
    if losses == ["plain"]:
        notes.unused("the loss is plain", **dropped)
    elif losses[0] == "plain" and dropped:
        notes.warn(
            f"The model that is saved and leads the report is the first in `loss`, plain, which "
            f"ignores {', '.join(f'`{name}`' for name in dropped)}. Put another loss first."
        )
    return losses


def fit(
    losses: Sequence[str], options: SharedOptions, data: TrainingData, folder: pathlib.Path
) -> Models:
    """Trains and saves each model in a folder of its name. Their notes wait for `tell`."""
    models: dict[str, FittedClassifier] = {}
    for name in losses:
        its_options = dataclasses.replace(options, workdir=folder / name, **_changes(name, models))
        rival = next((x for other, x in models.items() if other != "plain"), None)
        with notes.collect(pass_on=False):
            models[name] = fitting.fit(its_options, data, Run.of(its_options), rival)
        models[name].save(folder / name / "model")
    return models


def unused_by_all(models: Models) -> set[str]:
    """An option that only some of the losses ignore has had its effect."""
    return set.intersection(*(set(model.unused) for model in models.values()))


def tell(models: Models) -> None:
    """Adds the first model's notes, and what the baselines' names mean."""
    names, first = list(models), next(iter(models.values()))
    used_by_others = first.unused.keys() - unused_by_all(models)
    for note in first.remarks:
        if not (isinstance(note, notes.Unused) and note.facts["option"] in used_by_others):
            notes.add(note)
    others = [model for name, model in models.items() if name != "plain"]
    if len(others) > 1 and not others[0].settings.uses_loss:
        notes.add("No network is among the `members`, so the losses give the same model.")
    elif "cross_entropy" in names and "reflective" in names[: names.index("cross_entropy")]:
        notes.add("cross_entropy differs from reflective in the loss alone.")
    if "plain" in names:
        notes.add("plain is one network with cross-entropy, and nothing that favours a rare class.")


def shared_settings(models: Models) -> dict[str, Any]:
    """The settings that came out the same for every loss, and so could be given as flags."""
    resolved = [model.resolved for name, model in models.items() if name != "plain"]
    first = resolved[0] if resolved else models["plain"].resolved
    if "plain" in models:  # A flag would reach this run too, unless it sets its own.
        resolved.append(models["plain"].resolved | {k: first[k] for k in PLAIN if k in first})
    agreed = {name: x for name, x in first.items() if all(run[name] == x for run in resolved)}
    if "least_per_batch" not in agreed:  # Giving `balanced_sampling` would change its default.
        agreed.pop("balanced_sampling", None)
    # A flag that gives one of these would be warned of.
    idle = {"loss", *unused_by_all(models), *(PLAIN if next(iter(models)) == "plain" else ())}
    return {name: value for name, value in agreed.items() if name not in idle}


def _changes(name: str, earlier: Models) -> dict[str, Any]:
    """What sets one of the compared runs apart from the others."""
    if name == "cross_entropy" and "reflective" in earlier:
        return {"loss": name, **{aid: earlier["reflective"].resolved[aid] for aid in _AIDS}}
    return PLAIN if name == "plain" else {"loss": name}
