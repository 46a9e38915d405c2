"""The values that estimators' options may take. An option has one rule, whoever has it."""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from rll_jax.errors import InputError
from rll_jax.models import autoencoder

Seed = int | np.random.RandomState | None


class Rule(NamedTuple):
    """What a value must be, in words and as a test, and the plain form that it is kept in."""

    wanted: str
    holds: Callable[[Any], bool]
    plain: Callable[[Any], Any] = lambda value: value

    def check(self, name: str, value: Any) -> Any:
        """Returns a hashable Python value, or raises InputError."""
        value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        if not self.holds(value):
            raise InputError(f"`{name}` must be {self.wanted}, not {value!r}.")
        return self.plain(value)


def one_of(choices: Iterable[str]) -> Rule:
    """The rule for a choice among names."""
    names = tuple(choices)
    return Rule(f"one of {', '.join(names)}", lambda value: value in names)


def number(wanted: str, holds: Callable[[Any], bool]) -> Rule:
    """The rule for a finite number."""
    return Rule(wanted, lambda x: isinstance(x, numbers.Real) and math.isfinite(x) and holds(x))


def whole(least: int) -> Rule:
    """The rule for a whole number."""
    return number(
        f"a whole number from {least}",
        lambda x: isinstance(x, numbers.Integral) and int(x) >= least,
    )


def several(wanted: str, each: Rule, lengths: range) -> Rule:
    """The rule for a list of whole numbers."""

    def holds(value: Any) -> bool:
        is_list = isinstance(value, tuple | list | range)
        return is_list and len(value) in lengths and all(map(each.holds, value))

    return Rule(wanted, holds, lambda value: tuple(map(int, value)))


COUNT = whole(1)
POSITIVE = number("above 0", lambda x: x > 0)
NOT_NEGATIVE = number("at least 0", lambda x: x >= 0)
SHARE = number("at least 0 and below 1", lambda x: 0 <= x < 1)
TEST_SHARE = number("between 0 and 1", lambda x: 0 < x < 1)
SWITCH = Rule("true or false", lambda value: value in (None, False, True), bool)
WIDTHS = several("a list of layer widths", COUNT, range(1, 1000))
ANY_WIDTHS = several("a list of layer widths", COUNT, range(1000))
PATH = Rule("a path", lambda value: isinstance(value, str | os.PathLike), os.fspath)
SEED = number(
    "a seed: a whole number from 0 to 2**32 - 1", lambda x: whole(0).holds(x) and x < 2**32
)

# The options that more than one estimator has.
SHARED: Mapping[str, Rule] = {
    **dict.fromkeys(("epochs", "steps_per_epoch", "batch_size", "patience"), COUNT),
    **dict.fromkeys(("importance_samples", "reflective_samples", "embedding_size"), COUNT),
    "objective": one_of(autoencoder.OBJECTIVES),
    "alpha": number("from 0 to 1", lambda x: 0 <= x <= 1),
    "adaptive": SWITCH,
    "learning_rate": POSITIVE,
    **dict.fromkeys(("kl_warmup_epochs", "contrast_weight", "free_bits"), NOT_NEGATIVE),
    "validation_share": Rule(
        SHARE.wanted, lambda x: x is None or SHARE.holds(x), lambda x: 0.0 if x is None else x
    ),
    "dtype": one_of(("float32", "bfloat16")),
}


def resolve_seed(random_state: Seed) -> int:
    """The seed itself, or a draw from the generator. None is NumPy's global one.

    Raises:
        InputError: If it is none of these, or out of range.
    """
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    return SEED.check("random_state", random_state)


def unused_by_objective(objective: str) -> dict[str, str]:
    """Why the options of an autoencoder's other objectives have no effect."""
    owners: dict[str, tuple[str, ...]] = {
        **dict.fromkeys(("alpha", "adaptive", "reflective_samples"), ("rae",)),
        "contrast_weight": ("contrast",),
        "free_bits": autoencoder.ELBO_OBJECTIVES,
    }
    return {
        name: f"the objective is {objective}, not {' or '.join(users)}"
        for name, users in owners.items()
        if objective not in users
    }
