"""rll-classify: trains classifiers on a table or on images, and compares their losses."""

import dataclasses
import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from rll_jax.data import labelled, sampling, tables
from rll_jax.errors import InputError
from rll_jax.estimators.classifier import Classifier
from rll_jax.estimators.classifier_inputs import Inputs, check_inputs
from rll_jax.evaluation.classification import scores
from rll_jax.models.classification import LOSSES
from rll_jax.reports import classification as report
from rll_jax.training import processes
from rll_jax.training import workdir as workdirs

from . import cli

# The baseline that shows what the default recipe's aids are worth.
PLAIN = {
    "loss": "cross_entropy",
    "balanced_sampling": False,
    "prior_correction": 0.0,
    "augmentation": 0.0,
}
_PLAIN_NOTE = "plain is cross-entropy with no balanced sampling, prior correction or augmentation."


def run(
    *,
    data: str = "digits",
    label_column: str | None = None,
    test_data: str | None = None,
    test_share: float = 0.25,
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
            focal, ldam, and plain, which is cross-entropy with no balanced sampling, prior
            correction or augmentation. The first is saved as model/.
        seed: Seeds the held-out rows, the parameters and the batches.
        workdir: Where the results go; by default a folder under runs/ named after the settings.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
        image_size: Crops and resizes images to this side.
        **options: Arguments of `Classifier` and of `read_table`.

    Returns:
        What metrics.json holds.
    """
    cli.check_options(options, Classifier, tables.read_table)
    names = list(dict.fromkeys([loss] if isinstance(loss, str) else loss))
    if not names or set(names) - {*LOSSES, "plain"}:
        raise InputError(f"--loss takes {', '.join(LOSSES)} and plain, not {','.join(names)!r}.")
    if not 0 < test_share < 1 or seed < 0:
        raise InputError("--test_share must be between 0 and 1, and --seed at least 0.")
    reading = cli.pick(options, tables.read_table)
    reading |= {"label_column": label_column, "data_dir": data_dir, "image_size": image_size}
    train, test = labelled.read_labelled(data, **reading)
    if test_data is not None:
        test = labelled.read_test(test_data, train, **reading)
    if test is None:
        train, test = _split(train, test_share, seed)
    notes = [*train.notes, *test.notes]
    cli.tell(notes)
    # A test set that does not fit should stop the run now, not after training.
    inputs = Inputs.fit(check_inputs(train.inputs))
    test_notes: list[str] = []
    inputs.encode(check_inputs(test.inputs), test_notes)
    found = [
        *(inputs.encoder.notes if inputs.encoder else ()),
        *(f"Test data: {x}" for x in test_notes),
    ]
    cli.tell(found)

    given = cli.pick(options, Classifier)
    job = {"loss": names, "seed": seed}
    identity = (inputs.encode(check_inputs(train.inputs), None), train.labels)
    folder = cli.choose_workdir(workdir, "classify", job | given, *identity)
    with workdirs.claim(folder, job, *identity):
        models = {}
        for name in names:
            recipe = given | (PLAIN if name == "plain" else {"loss": name})
            model = Classifier(**recipe, workdir=folder / "training" / name, random_state=seed)
            models[name] = model.fit(train.inputs, train.labels)
        if not processes.is_first():
            return {}
        settings = {
            "data": data,
            "test_data": test_data,
            "test_share": test_share,
            **reading,
            **job,
        }
        settings |= _shared_settings(models, given)
        metrics = _write(folder, models, test, settings, notes + found)
    _print(metrics["losses"])
    print(f"\nReport: {folder / 'report.html'}\nModel:  {folder / 'model'}")
    return metrics


def _split(
    examples: labelled.Examples, share: float, seed: int
) -> tuple[labelled.Examples, labelled.Examples]:
    assert examples.labels is not None
    kept, held = sampling.hold_out(examples.labels, share, seed=seed)
    if not len(held):
        raise InputError("No class has five examples, so none can be held out. Give --test_data.")

    def take(rows: np.ndarray, notes: tuple[str, ...]) -> labelled.Examples:
        return dataclasses.replace(
            examples,
            inputs=examples.inputs.take(rows, axis=0),
            labels=np.asarray(examples.labels)[rows],
            ids=np.asarray(examples.ids)[rows],
            notes=notes,
        )

    note = (
        f"{len(held):,} of {len(examples.labels):,} examples were held out for testing, from each "
        "class that has at least five; --test_data names a test set instead."
    )
    return take(kept, examples.notes), take(held, (note,))


def _shared_settings(models: dict[str, Classifier], given: dict[str, Any]) -> dict[str, Any]:
    """What was asked for, and each default that came out the same for every loss."""
    runs = [model.settings_ for name, model in models.items() if name != "plain"]
    first = runs[0] if runs else models["plain"].settings_
    agreed = {name: x for name, x in first.items() if all(run[name] == x for run in runs)}
    return {name: x for name, x in (given | agreed).items() if name != "loss"}


def _write(
    folder: pathlib.Path,
    models: dict[str, Classifier],
    test: labelled.Examples,
    settings: dict[str, Any],
    notes: list[str],
) -> dict[str, Any]:
    assert test.labels is not None
    first = next(iter(models.values()))
    first.save(folder / "model")
    runs, by_loss = [], {}
    classes, labels = first.classes_, test.labels
    if labels.dtype == object:  # A word among numbers, as a class that only the test set has.
        classes, labels = classes.astype(str), labels.astype(str)
    for name, model in models.items():
        model.save(folder / "training" / name / "model")
        probabilities = model.predict_proba(test.inputs)
        use = model.input_use(test.inputs, test.labels)
        runs.append(report.Run(name, probabilities, use, model.history_))
        by_loss[name] = scores(labels, classes[probabilities.argmax(axis=1)])
    results = report.Results(
        runs=runs,
        classes=classes,
        train_counts=first.class_counts_,
        labels=labels,
        ids=test.ids,
        inputs=test.inputs,
        title=f"Classifier report: {pathlib.Path(settings['data']).name}",
        notes=list(dict.fromkeys(notes + [_PLAIN_NOTE] * ("plain" in models))),
        settings={name: value for name, value in settings.items() if value is not None},
    )
    report.write_report(folder, results)
    metrics = {**next(iter(by_loss.values())), "losses": by_loss}
    cli.write_summary(folder, settings, metrics)
    return metrics


def _print(by_loss: dict[str, dict[str, float]]) -> None:
    print(f"\n{'loss':<16}{'accuracy':>10}{'balanced':>10}{'macro F1':>10}")
    for name, row in by_loss.items():
        print(f"{name:<16}" + "".join(f"{value:>10.3f}" for value in row.values()))
    if "plain" in by_loss:
        print(f"\n{_PLAIN_NOTE}")


def main() -> None:
    """The entry point."""
    cli.launch(
        run, Classifier, tables.read_table, skip=("random_state", "expect"), distributed=True
    )


if __name__ == "__main__":
    main()
