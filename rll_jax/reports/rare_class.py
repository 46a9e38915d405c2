"""How a classifier does on its rarest class: a sentence, a curve, and the surest alarms."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rll_jax.errors import quoted
from rll_jax.evaluation import decisions
from rll_jax.evaluation.classification import Answers, Labels, rarest

_MOST_POINTS = 400
_SUREST = 10


class RareClass(NamedTuple):
    """The class with the fewest training examples, among the uncommon that the test set has.

    Attributes:
        place: Its place among the classes.
        name: Its label.
        examples: The test examples that it has.
        alarms: Those that it was predicted for.
        hits: Those among both.
        curve: A row for each of some thresholds on its probability, from the highest down.
        surest: The rows of the alarms with the highest probabilities.
    """

    place: int
    name: Any
    examples: int
    alarms: int
    hits: int
    curve: pd.DataFrame | None
    surest: np.ndarray

    @classmethod
    def of(cls, labels: Labels, answers: Answers, classes: Labels, train_counts: Any) -> Self:
        """Measures it, given [C] training counts."""
        actual = pd.Index(classes).get_indexer(labels)
        is_absent = np.bincount(actual + 1, minlength=len(classes) + 1)[1:] == 0
        index = rarest(np.where(is_absent, np.inf, train_counts))
        if train_counts[index] == max(train_counts) > min(train_counts) or is_absent.all():
            index = rarest(train_counts)
        positive, flagged = actual == index, np.flatnonzero(answers.predicted == index)
        curve = None
        if answers.log_probabilities is not None and positive.any():
            curve = _curve(answers.log_probabilities[:, index], positive, len(flagged))
        surest = flagged[np.argsort(-answers.confidence[flagged], kind="stable")[:_SUREST]]
        counts = int(positive.sum()), len(flagged), int(positive[flagged].sum())
        return cls(index, classes[index], *counts, curve, surest)

    @property
    def sentence(self) -> str:
        """How many were found, and how many alarms were right."""
        name = f"the rarest class, {quoted([self.name])}"
        if not self.examples:
            return f"The test set has no example of {name}. Alarms raised: {self.alarms:,}."
        examples = f"{self.examples:,} test example{'s' * (self.examples > 1)}"
        found = f"Of {examples} of {name}, the model found"
        if not self.alarms:
            return f"{found} none, and it raised no alarm."
        return (
            f"{found} {self.hits:,} ({self.hits / self.examples:.0%}), and of the alarms that it "
            f"raised, {self.hits:,} of {self.alarms:,} ({self.hits / self.alarms:.0%}) were right."
        )


def _curve(log_probabilities: np.ndarray, positive: np.ndarray, own_alarms: int) -> pd.DataFrame:
    curve = decisions.Ranking(log_probabilities, positive).curve()
    alarms = curve.hits + curve.false_alarms
    # Points that are evenly spread in recall, and in the logarithm of the number of alarms.
    by_hits = np.searchsorted(curve.hits, np.linspace(0, curve.hits[-1], _MOST_POINTS // 2))
    by_alarms = np.searchsorted(
        alarms, [*np.geomspace(1, alarms[-1], _MOST_POINTS // 2), own_alarms]
    )
    points = np.unique(np.minimum(np.concatenate([by_hits, by_alarms]), len(alarms) - 1))
    table = {"threshold": np.exp(curve.thresholds), "alarms": alarms, "hits": curve.hits}
    table |= {"precision": curve.precision, "recall": curve.hits / curve.hits[-1]}
    return pd.DataFrame(table).iloc[points]
