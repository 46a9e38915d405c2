"""From the arguments of `Classifier.fit` to encoded examples in inner folds."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rll_jax import notes
from rll_jax.errors import InputError, quoted
from rll_jax.estimators.classifier import job, settings
from rll_jax.estimators.pretrained import store
from rll_jax.estimators.pretrained.chosen import Chosen
from rll_jax.io import cells
from rll_jax.preprocessing import inputs, leaks
from rll_jax.preprocessing.features import Kinds
from rll_jax.preprocessing.row_facts import RowFacts
from rll_jax.training import folds

_INNER_FOLDS = 5
# Further folds are not trained once the held-out rows have so many of every class.
_ENOUGH_HELD = 2_500


class TrainingData(NamedTuple):
    """The N examples that have any weight.

    Attributes:
        examples: Their inputs.
        classes: [C] sorted.
        labels: [N] class indices.
        facts: Their weights, groups and times.
        inner_folds: The option, settled.
        folds: Those that could be made.
    """

    examples: inputs.Encoded
    classes: np.ndarray
    labels: np.ndarray
    facts: RowFacts
    inner_folds: int
    folds: list[folds.Fold]

    @property
    def counts(self) -> np.ndarray:
        """[C] examples of each class."""
        return np.bincount(self.labels)

    @property
    def weights(self) -> np.ndarray:
        """[N] with a mean of 1."""
        given = self.facts.sample_weight
        return np.ones(len(self.labels)) if given is None else given / given.mean()

    @property
    def identity(self) -> list[Any]:
        """What must be the same for a run to resume."""
        return identity(self.examples, self.labels, self.facts)


def identity(examples: inputs.Encoded, labels: Any, facts: RowFacts) -> list[Any]:
    """All that a model sees of some training examples, in a form that can be summed."""
    seen = [examples.values, examples.terms, labels, *facts, examples.rest and examples.rest.digest]
    if examples.items is not None:
        keys = b"".join(map(store.key, examples.items.ravel()))
        seen += [examples.encoder.pretrained.digest, np.frombuffer(keys, np.uint8)]
    return [x for x in seen if x is not None]


def encode(options: Mapping[str, Any], X: Any, *, are_related: bool) -> inputs.Encoded:
    """Fits an encoder that suits the checked options, and encodes the training examples."""
    is_crossed = settings.needs_folds(options, are_related=are_related)
    is_crossed |= settings.prefers_folds(options)
    takes_terms = not options["members"] or bool({"terms", "embeddings"} & {*options["members"]})
    kinds, name = Kinds(*(options[name] or () for name in Kinds._fields)), options["encoder"]
    photos: list[str] = []
    X = inputs.gathered(X)
    if name and not is_crossed and isinstance(X, pd.DataFrame):
        notes.add("An `encoder` reads a table's columns only with `inner_folds`.")
    if name and is_crossed and isinstance(X, pd.DataFrame):
        told = kinds.by_name(list(map(str, X.columns)), "The table")
        photos = [x for x in inputs.photo_columns(X) if x not in told]
        # With both kinds of column, a model that is named says which it is for.
        if photos and name != "auto" and Chosen.of(name, None).reads == "texts":
            photos = []
    return inputs.fit_encode(
        X,
        flag_empty=options["module"] is None,  # It may count on the width of its input.
        kinds=kinds,
        with_terms=takes_terms and is_crossed,
        photos=photos,
        choose=name and functools.partial(Chosen.suiting, name),
    )


def prepare(
    options: Mapping[str, Any], X: Any, y: Any, sample_weight: Any, groups: Any, times: Any
) -> TrainingData:
    """Checks and encodes everything, and settles whether there are inner folds."""
    X = inputs.gathered(X)
    are_related, frame = groups is not None or times is not None, cells.as_frame(X)
    examples = encode(options, X if frame is None else frame, are_related=are_related)
    notes.add(*examples.notes)
    facts = RowFacts.of(len(examples), sample_weight, groups, times)
    if facts.sample_weight is not None and not facts.sample_weight.all():
        rows = np.flatnonzero(facts.sample_weight)
        y = inputs.complete_labels(y, len(examples))[rows]
        examples, facts = examples[rows], facts.take(rows)
        frame = None if frame is None else frame.iloc[rows]
    classes, labels = inputs.encode_labels(y, len(examples))

    is_needed = settings.needs_folds(options, are_related=are_related)
    is_preferred = settings.prefers_folds(options) and settings.suits_folds(examples, len(classes))
    count, made = options["inner_folds"] or _INNER_FOLDS, []
    if is_needed or is_preferred:
        made = job.inner_folds(labels, count, options["random_state"], facts.groups, facts.times)
        if not made and (is_needed or not examples.values.shape[1]):
            raise folds.impossible(facts.groups, facts.times)
        if times is None:
            made = made[: max(2, math.ceil(count * _ENOUGH_HELD / np.bincount(labels).min()))]
        if options["tuned_blocks"] and examples.items is not None:
            # The encoder is tuned once, so only the rows that it does not learn can judge.
            made = [_for_tuning(made, labels, facts)] if made else []
    if not made and not examples.values.shape[1]:
        raise InputError("A lone network cannot read text or large categories: give `inner_folds`.")
    table = examples.encoder.table
    if is_preferred and not made and table and (table.terms or table.embedded):
        unread = dict.fromkeys([*(x.name for x in table.terms), *table.embedded])
        notes.warn(f"Too few rows can be held out to learn from {quoted(unread)}.")
        encoder = inputs.InputEncoder(dataclasses.replace(table, terms=(), embedded=()), None)
        examples = inputs.Encoded(encoder, examples.values, rest=examples.rest)
    if made:
        _warn_of_unseen(classes, labels, made)
    elif options["validation_share"]:
        notes.unused("`inner_folds` is 0", groups=groups, times=times)
    if made and frame is not None and table:
        leaks.warn(frame, labels, table, facts)
    return TrainingData(examples, classes, labels, facts, count if made else 0, made)


def _for_tuning(made: list[folds.Fold], labels: np.ndarray, facts: RowFacts) -> folds.Fold:
    """The last of the folds that hold out the most classes."""
    best = max(reversed(made), key=lambda fold: len(np.unique(labels[fold.held])))
    if len(np.unique(labels[best.held])) < 2:
        raise InputError("No fold holds out two classes, as `tuned_blocks` needs. Leave it out.")
    if facts.times is not None:
        notes.add("With `tuned_blocks`, the latest rows calibrate the model, and are not learned.")
    return best


def _warn_of_unseen(classes: np.ndarray, labels: np.ndarray, made: list[folds.Fold]) -> None:
    held = np.bincount(labels[np.concatenate([fold.held for fold in made])], minlength=len(classes))
    if len(unseen := classes[(held == 0) & (np.bincount(labels) > 1)]):
        notes.warn(
            f"No row of {quoted(unseen)} could be held out, as it is all in one group or one "
            "stretch of time. So its probabilities are neither calibrated nor validated."
        )
