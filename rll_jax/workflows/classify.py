"""From a table or images to classifiers, one for each loss, and a report that compares them."""

import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

from rll_jax import notes
from rll_jax.datasets import sources
from rll_jax.errors import InputError
from rll_jax.estimators import options as rules
from rll_jax.estimators.base import checked_options
from rll_jax.estimators.classifier.estimator import Classifier
from rll_jax.io.examples import Examples
from rll_jax.io.tables import read_table
from rll_jax.models.classification.objective import LOSSES
from rll_jax.preprocessing import inputs
from rll_jax.reports.classification import TABLES
from rll_jax.reports.folder import write_model
from rll_jax.training import processes, splits
from rll_jax.workflows import classifier_report, runs
from rll_jax.workflows.results import Context

# The baseline that shows what the default settings' aids are worth.
PLAIN = {
    "loss": "cross_entropy",
    "balanced_sampling": False,
    "least_per_batch": 0.0,
    "prior_correction": 0.0,
    "augmentation": 0.0,
}
# The settings whose defaults depend on the loss. Cross-entropy takes them from a reflective run.
_AIDS = (
    "balanced_sampling",
    "least_per_batch",
    "prior_correction",
    "weight_penalty",
    "feature_penalty",
)
_PRINTED = ("accuracy", "balanced_accuracy", "macro_f1")
_CONTROL_NOTE = "cross_entropy differs from reflective in the loss alone."
_PLAIN_NOTE = "plain is cross-entropy with no resampling, prior correction or augmentation."

_TEST_SHARE = 0.25


def run(
    *,
    data: str = "digits",
    label_column: str | None = None,
    test_data: str | None = None,
    test_share: float = _TEST_SHARE,
    loss: Sequence[str] = ("reflective", "cross_entropy", "plain"),
    seed: int = 0,
    workdir: str | None = None,
    data_dir: str | None = None,
    image_size: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Trains a classifier for each loss, scores it on test data and writes a report.

    The same command resumes an interrupted run.

    Args:
        data: A table, images, or a name: digits, mnist or tfds:NAME.
        label_column: The table's label column, by name or position; by default the last.
        test_data: Examples to score on. By default the data's own test set, else a held-out share.
        test_share: The share of each class to hold out when there is no test set.
        loss: The losses to compare, from reflective, cross_entropy, logit_adjusted, class_balanced,
            focal, ldam, and plain, which is cross-entropy with no resampling, prior correction or
            augmentation. The first is saved as model/. After reflective, cross_entropy gets all
            of its other settings, and so shows what the loss alone changes.
        seed: Seeds the held-out rows, the parameters and the batches.
        workdir: Where the results go; by default a folder under runs/ named after the settings.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
        image_size: Crops and resizes images to this side.
        **options: Arguments of `Classifier` and of `read_table`.

    Returns:
        What metrics.json holds.
    """
    runs.check_options(options, Classifier, read_table)
    names = list(dict.fromkeys([loss] if isinstance(loss, str) else loss))
    for name in names or [""]:
        rules.one_of([*LOSSES, "plain"]).check("loss", name)
    rules.TEST_SHARE.check("test_share", test_share)
    rules.SEED.check("seed", seed)
    given, job = runs.pick(options, Classifier), {"loss": names, "seed": seed}
    checked_options(Classifier(**given))
    reading = runs.pick(options, read_table)
    reading |= {"label_column": label_column, "data_dir": data_dir, "image_size": image_size}

    with runs.console() as console:
        train, test = sources.read_labelled(data, **reading)
        if test_data is not None:
            test = sources.read_test(test_data, train, **reading)
        origin = runs.TestOrigin(data, test_data, test_share, test is None)
        origin.note_unused_share(_TEST_SHARE)
        if test is None:
            train, test = _split(train, test_share, seed)
        encoded = inputs.fit_encode(train.inputs, flag_empty=given.get("module") is None)
        with notes.collect(prefix="Test data: "):
            encoded_test = encoded.encoder.encode(test.inputs)

        identity = encoded.values, train.labels
        with runs.results_folder(workdir, "classify", TABLES, job, given, *identity) as folder:
            console.print_notes()
            models: dict[str, Classifier] = {}
            for name in names:
                chosen = {**given, **_own_options(name, models)}
                models[name] = _fit(chosen, seed, folder / "training" / name, encoded, train.labels)
            if not processes.is_first():
                return {}
            write_model(folder, models[names[0]].save)
            # An option that only some of the losses ignore has had its effect.
            every = [model.notes_ for model in models.values()]
            notes.add(*(note for note in every[0] if all(note in other for other in every)))
            settings = {**origin.settings, **reading, **job, **_shared_settings(models, given)}
            unused = set.intersection(*(set(model.unused_settings_) for model in models.values()))
            told = [*console.notes, *_legend(names)]
            context = Context(str(data), told, str(origin), settings, unused | origin.unused)
            report = classifier_report.make(models, test, encoded_test, context)
            report.save(folder)
    runs.say("", f"{'loss':<16}{'accuracy':>10}{'balanced':>10}{'macro F1':>10}")
    for name, row in report.metrics["losses"].items():
        runs.say(f"{name:<16}" + "".join(f"{row[score]:>10.3f}" for score in _PRINTED))
    if legend := _legend(names):
        runs.say("", *legend)
    runs.say_where(folder)
    return report.metrics


def _split(examples: Examples, share: float, seed: int) -> tuple[Examples, Examples]:
    assert examples.labels is not None
    kept, held = splits.by_class(examples.labels, share, seed=seed)
    if not len(held):
        raise InputError("No class has five examples, so none can be held out. Give `test_data`.")
    notes.add(
        f"{len(held):,} of {len(examples.labels):,} examples were held out for testing, from each "
        "class that has at least five; `test_data` names a test set instead."
    )
    return examples.take(kept), examples.take(held)


def _own_options(name: str, earlier: Mapping[str, Classifier]) -> dict[str, Any]:
    """What sets one of the compared runs apart from the others."""
    if name == "cross_entropy" and "reflective" in earlier:
        return {"loss": name, **{aid: earlier["reflective"].settings_[aid] for aid in _AIDS}}
    return PLAIN if name == "plain" else {"loss": name}


def _legend(names: Sequence[str]) -> list[str]:
    """What the names of the baselines mean."""
    pair = [name for name in names if name in ("reflective", "cross_entropy")]
    is_control = pair == ["reflective", "cross_entropy"]
    return [_CONTROL_NOTE] * is_control + [_PLAIN_NOTE] * ("plain" in names)


def _fit(options: Mapping[str, Any], seed: int, folder: pathlib.Path, X: Any, y: Any) -> Classifier:
    model = Classifier(**options, workdir=folder, random_state=seed)
    with notes.collect(pass_on=False):
        model.fit(X, y).save(folder / "model")
    return model


def _shared_settings(models: dict[str, Classifier], given: dict[str, Any]) -> dict[str, Any]:
    """What was asked for, and each default that came out the same for every loss."""
    resolved = [model.settings_ for name, model in models.items() if name != "plain"]
    first = resolved[0] if resolved else models["plain"].settings_
    agreed = {name: x for name, x in first.items() if all(run[name] == x for run in resolved)}
    return {name: x for name, x in (given | agreed).items() if name != "loss"}
