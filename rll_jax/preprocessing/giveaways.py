"""Notices a column that all but settles the label, as one that is filled in afterwards would."""

from collections.abc import Sequence

import numpy as np

from rll_jax import lazy, notes
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.preprocessing.profiles import Cells, Profile

tree = lazy.Module("sklearn.tree")

# Shares of the labels' entropy that a column explains, on other rows than its rule came from. A
# blank is seldom so telling for a good reason, whereas one measurement sometimes is.
_BY_BLANKS = 0.8
_BY_VALUES = 0.9
# A column whose coarse bins explain less is not worth a closer look.
_BY_BINS = 0.2
# Outside the commonest class.
_LEAST_ROWS = 20
_LEAST_LEAVES = 8

_ADVICE = (
    "If that is known only once the label is, the scores flatter and the model will fail in use: "
    "name the column in `drop_columns`."
)


def warn(
    profiles: Sequence[Profile], examples: Encoded, labels: np.ndarray, weights: np.ndarray
) -> None:
    """Warns of each such column, given rows that stand for `weights` rows each."""
    table = examples.encoder.table
    if not (profiles and table and len(table.columns) > 1):
        return
    if len(labels) - np.bincount(labels).max() < _LEAST_ROWS:
        return
    cells, judge = Cells(examples), _Judge(labels, weights)
    by_blanks, by_values = [], []
    for profile in profiles:
        values = cells.values(profile.name)
        if judge.explained(np.isnan(values)) >= _BY_BLANKS:
            by_blanks.append(profile.name)
        elif judge.explained(_kinds_of_cell(profile, cells, judge)) >= _BY_VALUES:
            by_values.append(profile.name)
    for wording, names in (
        ("Whether {names:5} is blank all but settles the label by itself. ", by_blanks),
        ("The value of {names:5} all but settles the label by itself. ", by_values),
    ):
        if names:
            notes.warn(notes.Doubt.of(wording + _ADVICE, names=notes.Some(names)))


class _Judge:
    """Learns the labels of each kind of cell from half of the rows, and tests that on the rest."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray) -> None:
        order = np.lexsort((np.random.default_rng(0).random(len(labels)), labels))
        self.labels, self.weights = labels, weights
        self.taught, self._tested = order[::2], order[1::2]
        self._prior = np.bincount(labels, weights) / weights.sum()

    def explained(self, kinds: np.ndarray) -> float:
        """The share of the log loss that is saved by knowing each row's kind of cell."""
        kinds, classes = np.unique(kinds, return_inverse=True)[1], len(self._prior)
        pairs, places = np.unique(kinds * classes + self.labels, return_inverse=True)
        taught, tested = self.taught, self._tested
        alike = np.bincount(places[taught], self.weights[taught], len(pairs))[places[tested]]
        total = np.bincount(kinds[taught], self.weights[taught], kinds.max() + 1)[kinds[tested]]
        prior = self._prior[self.labels[tested]]
        chances = (alike + prior) / (total + 1)
        return 1 - (self.weights[tested] @ np.log(chances)) / (self.weights[tested] @ np.log(prior))


def _kinds_of_cell(profile: Profile, cells: Cells, judge: _Judge) -> np.ndarray:
    """[N] a category, or the range that a number is in. A text is left to the model."""
    values, bins = cells.values(profile.name), cells.bins(profile)
    if profile.kind == "text":
        return np.zeros(len(values))
    if profile.kind == "categories":
        return cells.term_places(profile.name) if cells.terms(profile.name).shape[1] else bins
    if profile.kind == "numbers" and judge.explained(bins) < _BY_BINS:
        return bins
    leaves, rows = max(2 * (judge.labels.max() + 1), _LEAST_LEAVES), judge.taught
    rule = tree.DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=leaves, min_samples_leaf=3, random_state=0
    )
    rule.fit(values[rows, None], judge.labels[rows], judge.weights[rows])
    return rule.apply(values[:, None])
