"""`prevalence`, `costs` and `min_precision`: from logits to probabilities and predictions."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from rll_jax import notes
from rll_jax.errors import InputError, quoted
from rll_jax.estimators import options
from rll_jax.evaluation import decisions
from rll_jax.io import cells, names

OPTIONS = ("prevalence", "costs", "min_precision")

_PAIR = re.compile(r"\s*(.+?)\s*[:=]\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*(?:,|$)")


def _by_class(value: Any) -> dict[str, Any] | None:
    """Reads a mapping, its JSON, or text such as "fraud:10,other:1", or returns None."""
    if isinstance(value, str) and value.startswith("{"):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, str) and not _PAIR.sub("", value):
        value = {name: float(number) for name, number in _PAIR.findall(value)}
    if not hasattr(value, "items") or not len(value):
        return None
    found = {cells.spell(name): number for name, number in value.items()}
    return found if all(map(options.POSITIVE.holds, found.values())) else None


def _spelled(value: Any) -> str:
    """The option as text, which can be saved and be a flag."""
    if isinstance(value, str):
        return value
    return json.dumps({name: float(x) for name, x in (_by_class(value) or {}).items()})


_BY_CLASS = "a number above 0 for each of some classes, as in {'fraud': 0.1} or fraud:0.1"
RULES = {
    "prevalence": options.Rule(
        f"equal, training, or {_BY_CLASS}",
        lambda x: bool(_by_class(x)) or (isinstance(x, str) and x in ("equal", "training")),
        _spelled,
    ),
    "costs": options.Rule(_BY_CLASS, lambda x: bool(_by_class(x)), _spelled),
    "min_precision": options.number("above 0 and at most 1", lambda x: 0 < x <= 1),
}


class Policy(NamedTuple):
    """Two [C] offsets to a model's logits.

    Attributes:
        shift: Gives the logits of `predict_proba`.
        preference: Added to those, it makes the largest the prediction.
    """

    shift: np.ndarray
    preference: np.ndarray

    @classmethod
    def of(cls, given: Mapping[str, Any], classes: np.ndarray, log_prior: np.ndarray) -> Self:
        """Follows the checked options but for `min_precision`, for logits of equal classes.

        Raises:
            InputError: If they do not suit the classes.
        """
        if given["min_precision"] is not None:
            if given["costs"] is not None:
                raise InputError("Give `costs` or `min_precision`, and not both.")
            if len(classes) != 2:
                raise InputError(f"`min_precision` needs two classes, not {len(classes)}.")
        real = _real_prevalence(given["prevalence"], classes, log_prior)
        shift = real * (given["prevalence"] != "equal")
        if given["costs"] is None:
            return cls(shift, np.zeros(len(classes)))
        costs = np.nan_to_num(_per_class("costs", given["costs"], classes), nan=1.0)
        return cls(shift, real - shift + np.log(costs))

    def at_precision(
        self,
        given: Mapping[str, Any],
        classes: np.ndarray,
        log_prior: np.ndarray,
        rare: int,
        held_out: tuple[np.ndarray, np.ndarray, np.ndarray],
    ) -> "Policy":
        """Follows `min_precision` for a class, given held-out logits, labels and weights."""
        if (wanted := given["min_precision"]) is None:
            return self
        logits, labels, weights = held_out
        real = _real_prevalence(given["prevalence"], classes, log_prior)
        margins = (logits + self.shift) @ np.where(np.arange(2) == rare, 1, -1)
        weights = weights * (np.exp(real) / np.bincount(labels, weights))[labels]
        found = decisions.threshold_for(wanted, margins, labels == rare, weights)
        result = (
            f"on held-out rows, {found.precision:.0%} of the alarms for {quoted([classes[rare]])} "
            f"were right, and they found {found.recall:.0%} of it."
        )
        if found.precision < wanted:
            notes.warn(
                f"`min_precision={wanted}` cannot be reached. The most surely precise threshold "
                f"is used: {result}"
            )
        else:
            notes.add(f"At the threshold for `min_precision={wanted}`, {result}")
        return self._replace(preference=-found.score * (np.arange(2) == rare))


def _real_prevalence(prevalence: str, classes: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
    """[C] log shares: those given, with the rest divided as in training."""
    if prevalence in ("equal", "training"):
        return log_prior
    shares = _per_class("prevalence", prevalence, classes)
    rest, left = np.isnan(shares), 1 - np.nansum(shares)
    if rest.any():
        if left <= 0:
            raise InputError(f"`prevalence` leaves no share for {quoted(classes[rest])}.")
        shares[rest] = left * special.softmax(log_prior[rest])
    return np.log(shares / shares.sum())


def _per_class(option: str, value: str, classes: np.ndarray) -> np.ndarray:
    """[C] an option's numbers, and NaN for the classes that it does not name."""
    known, found = [cells.spell(x) for x in pd.Index(classes)], np.full(len(classes), np.nan)
    for name, number in (_by_class(value) or {}).items():
        alike = [i for i, x in enumerate(known) if names.fold(x) == names.fold(name)]
        if name not in known and len(alike) != 1:
            raise InputError(f"`{option}` names {name!r}, but the classes are {quoted(known)}.")
        found[known.index(name) if name in known else alike[0]] = number
    return found
