"""From a table or images to classifiers, one for each loss, and a report that compares them."""

import dataclasses
import functools
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rll_jax import notes
from rll_jax.datasets import sources
from rll_jax.datasets.parts import of_examples
from rll_jax.errors import InputError
from rll_jax.estimators import options as rules
from rll_jax.estimators.base import checked_options
from rll_jax.estimators.classifier import policy, preparing
from rll_jax.estimators.classifier.estimator import Classifier
from rll_jax.estimators.pretrained.encoder import Encoder
from rll_jax.io import images
from rll_jax.io.examples import Examples
from rll_jax.io.roles import Roles
from rll_jax.io.tables import read_table
from rll_jax.models.classification.objective import LOSSES
from rll_jax.preprocessing import leaks
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.preprocessing.row_facts import RowFacts
from rll_jax.reports.classification import TABLES
from rll_jax.reports.folder import write_model
from rll_jax.training import processes
from rll_jax.training.folds import Fold
from rll_jax.workflows import classifier_report, holding_out, runs, streaming
from rll_jax.workflows.results import Context

# The baseline that shows what the default settings' aids are worth.
PLAIN = {
    "loss": "cross_entropy",
    "balanced_sampling": False,
    "least_per_batch": 0.0,
    "prior_correction": 0.0,
    "augmentation": 0.0,
    "mirror": False,
    "inner_folds": 0,
    "tuned_blocks": 0,
    "prevalence": "equal",
    **dict.fromkeys(("costs", "min_precision", "members", "text_columns")),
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
_PRINTED = ("accuracy", "balanced_accuracy", "macro_f1")
_CONTROL_NOTE = "cross_entropy differs from reflective in the loss alone."
_PLAIN_NOTE = "plain is one network with cross-entropy, and nothing that favours a rare class."

_CROSS_VALIDATED = (
    "The test set is {count} folds of {data}, each held out {how} from a model of its own. The "
    "saved model then learned every row."
)
_FATE = (
    "gave the classes, the encoding and any held-out rows, and trained the members that are no "
    "networks. The networks learn from all the other rows too."
)

_TEST_SHARE = 0.25


def run(
    *,
    data: str = "digits",
    label_column: str | None = None,
    test_data: str | None = None,
    test_share: float = _TEST_SHARE,
    folds: int | None = None,
    id_column: str | None = None,
    group_column: str | None = None,
    time_column: str | None = None,
    weight_column: str | None = None,
    keep_columns: Sequence[str] | None = None,
    loss: Sequence[str] = ("reflective", "cross_entropy", "plain"),
    seed: int = 0,
    workdir: str | None = None,
    data_dir: str | None = None,
    image_size: int | None = None,
    in_memory_mb: float = streaming.IN_MEMORY_MB,
    **options: Any,
) -> dict[str, Any]:
    """Trains a classifier for each loss, scores it on test data and writes a report.

    The same command resumes an interrupted run.

    Args:
        data: A table, images, a pattern or folder of shards, or a name: digits, mnist or tfds:NAME.
        label_column: The table's label column, by name or position; by default the last.
        test_data: Examples to score on. By default the data's own test set, else a held-out share.
        test_share: The share of each class to hold out when there is no test set.
        folds: Cross-validates in so many folds instead, and then trains the model on all the rows.
        id_column: The column whose values name the rows in every result. It is no feature.
        group_column: Such as customers. No model is scored on a group that it learned, and the
            column is no feature.
        time_column: Dates or numbers. Every model is scored on later rows than it learned.
        weight_column: How much each row counts in training. It is no feature.
        keep_columns: Columns to copy into test_predictions.csv.
        loss: The losses to compare, from reflective, cross_entropy, logit_adjusted, class_balanced,
            focal, ldam, and plain, which is one network with cross-entropy and no other aid. The
            first is saved as model/. After reflective, cross_entropy gets all of its other
            settings, and so shows what the loss alone changes.
        seed: Seeds the held-out rows, the parameters and the batches.
        workdir: Where the results go; by default a folder under runs/ named after the settings.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
        image_size: Crops and resizes images to this side.
        in_memory_mb: Data that takes more is read from disk in parts.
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
    if folds is not None and rules.whole(2).check("folds", folds) and test_data is not None:
        raise InputError("Give `folds` or `test_data`, and not both.")
    given, job = runs.pick(options, Classifier), {"loss": names, "seed": seed}
    checked = checked_options(Classifier(**given))
    given |= {name: checked[name] for name in policy.OPTIONS if name in given}
    job |= {name: checked[name] for name in policy.OPTIONS}
    reading = runs.pick(options, read_table)
    reading |= {"label_column": label_column, "data_dir": data_dir, "image_size": image_size}
    roles = Roles(id_column, group_column, time_column, weight_column, keep_columns)
    roles = roles._replace(**runs.pick(given, Roles))

    with runs.console() as console:
        unopened = checked["encoder"] is not None
        parts = None
        if not (unopened or folds or time_column):  # These need every row at once.
            expect = [] if label_column is None else [str(label_column)]
            how_to_read: dict[str, Any] = runs.pick(options, read_table) | {
                "image_size": image_size
            }
            parts = of_examples(data, expect=expect, **how_to_read)
        stream = streaming.Stream(parts, in_memory_mb, seed, group_column)
        sample = stream.sample(_FATE)
        train, test = sources.read_labelled(
            sample or data, roles=roles, unopened=unopened, **reading
        )
        if (
            sample
            and parts
            and parts.test
            and images.read_folder(parts.test, None, True).labels is not None
        ):
            test = sources.read_test(parts.test, train, **reading)
        if train.inputs.ndim == 1:
            notes.unused("the encoder resizes photos itself", image_size=image_size)
        train = holding_out.with_times(train)
        if test_data is not None:
            test = sources.read_test(test_data, train, **reading)
            holding_out.check_test_set(train, test)
        origin = runs.TestOrigin(
            data, test_data, test_share, test is None and not folds, stream.share < 1
        )
        origin.note_unused_share(_TEST_SHARE)
        everything, facts, source = train, holding_out.facts_of(train), str(origin)
        outer, how = [], holding_out.describe(train)
        if folds:
            outer, job["folds"] = holding_out.cross_validation(train, facts, folds, seed), folds
            test = train.take(np.concatenate([fold.held for fold in outer]))
            source = _CROSS_VALIDATED.format(data=data, count=len(outer), how=how)
        elif test is None:
            kept, held = holding_out.test_rows(train, facts, test_share, seed)
            train, test, facts = train.take(kept), train.take(held), facts.take(kept)
            if facts.are_related:
                source = f"The test set is rows of {data}, held out {how}."
        hidden = train.roles.not_features
        named = {
            option: [name for name in columns or () if name not in hidden] or None
            for option, columns in runs.pick(train.roles._asdict(), Classifier).items()
        }
        fitting = _Fitting(names, given | named | {"drop_columns": hidden or None}, seed)
        encoded = fitting.encode(train, facts)
        with notes.collect(prefix="Test data: "):
            encoded_test = None if outer else encoded.encoder.encode(test.inputs)
        table = encoded.encoder.table
        if table and (outer or origin.is_held_out):
            leaks.warn(everything.inputs, everything.labels, table, facts)
        if not encoded.values.shape[1] and len(names) > 1:
            notes.add("No network reads the columns that are left, so no losses are compared.")
            names[:] = [name for name in names if name != "plain"][:1]
        if names == ["plain"]:
            decisions = {k: x for k, x in given.items() if k in policy.OPTIONS and x != PLAIN[k]}
            notes.unused("the loss is plain", **decisions)

        identity = preparing.identity(encoded, train.labels, facts)
        with runs.results_folder(workdir, "classify", TABLES, job, given, *identity) as folder:
            console.print_notes()
            if pretrained := encoded.encoder.pretrained:  # All the models share its vectors.
                shared = Encoder(pretrained.name, workdir=folder)
                fitting = fitting._replace(given={**fitting.given, "encoder": shared})
            by_fold = []
            for number, fold in enumerate(outer, 1):
                try:
                    place = folder / "training" / f"fold-{number}"
                    by_fold.append(fitting.answers(train, facts, fold, place))
                except InputError as error:
                    rows = f"the {len(fold.kept):,} training rows of fold {number}"
                    raise InputError(f"With `folds`, among {rows}: {error}") from None
            if encoded.values.shape[1]:
                usable = functools.partial(holding_out.usable, train, facts, test, encoded.encoder)
                rest = stream.spill(usable, np.asarray(encoded.values).nbytes)
                encoded = dataclasses.replace(encoded, rest=rest)
            models = fitting.fit(encoded, train.labels, facts, folder / "training")
            if not processes.is_first():
                return {}
            write_model(folder, models[names[0]].save)
            # An option that only some of the losses ignore has had its effect.
            unused = set.intersection(*(set(model.unused_settings_) for model in models.values()))
            ignored = tuple(
                f"`{x}` has no" for x in models[names[0]].unused_settings_.keys() - unused
            )
            notes.add(*(note for note in models[names[0]].notes_ if not note.startswith(ignored)))
            settings = {**origin.settings, **reading, **job, **_shared_settings(models, given)}
            settings |= stream.settings
            notes.add(*_legend(names))
            unused |= origin.unused
            context = Context(str(data), console.notes, source, settings | roles._asdict(), unused)
            scored = by_fold or [classifier_report.answers(models, encoded_test, test.labels)]
            report = classifier_report.make(models, test, scored, context)
            report.save(folder)
    runs.say("", report.metrics["summary"])
    runs.say("", f"{'loss':<16}{'accuracy':>10}{'balanced':>10}{'macro F1':>10}")
    for name, row in report.metrics["losses"].items():
        runs.say(f"{name:<16}" + "".join(f"{row[score]:>10.3f}" for score in _PRINTED))
    runs.say_where(folder)
    return report.metrics


class _Fitting(NamedTuple):
    """Fits a classifier for each loss to the same rows."""

    names: Sequence[str]
    given: Mapping[str, Any]
    seed: int

    def encode(self, train: Examples, facts: RowFacts) -> Encoded:
        options = checked_options(Classifier(**self.given))
        return preparing.encode(options, train.inputs, are_related=facts.are_related)

    def fit(
        self, encoded: Encoded, labels: Any, facts: RowFacts, folder: pathlib.Path
    ) -> dict[str, Classifier]:
        models: dict[str, Classifier] = {}
        for name in self.names:
            chosen = {**self.given, **_own_options(name, models)}
            models[name] = Classifier(**chosen, workdir=folder / name, random_state=self.seed)
            with notes.collect(pass_on=False):
                models[name].fit(encoded, labels, **facts._asdict()).save(folder / name / "model")
        return models

    def answers(
        self, examples: Examples, facts: RowFacts, fold: Fold, folder: pathlib.Path
    ) -> dict[str, classifier_report.Scored]:
        """Fits one fold's training rows from the start, encoder and all, and scores the rest."""
        train, test, facts = (
            examples.take(fold.kept),
            examples.take(fold.held),
            facts.take(fold.kept),
        )
        with notes.collect(pass_on=False):
            encoded = self.encode(train, facts)
            encoded_test = encoded.encoder.encode(test.inputs)
        models = self.fit(encoded, train.labels, facts, folder)
        return classifier_report.answers(models, encoded_test, test.labels)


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


def _shared_settings(models: dict[str, Classifier], given: dict[str, Any]) -> dict[str, Any]:
    """What was asked for, and each default that came out the same for every loss."""
    resolved = [model.settings_ for name, model in models.items() if name != "plain"]
    first = resolved[0] if resolved else models["plain"].settings_
    # As a flag it would reach the plain run too, unless that sets its own.
    if "plain" in models:
        resolved.append(models["plain"].settings_ | {k: first[k] for k in PLAIN if k in first})
    agreed = {name: x for name, x in first.items() if all(run[name] == x for run in resolved)}
    if "least_per_batch" not in agreed:  # As a flag, this one would change that one's default.
        agreed.pop("balanced_sampling", None)
    return {name: x for name, x in (given | agreed).items() if name != "loss"}
