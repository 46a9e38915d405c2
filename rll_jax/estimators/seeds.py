"""What an estimator's `random_state` stands for."""

import numbers

import numpy as np
from sklearn.utils import check_random_state

from rll_jax.errors import InputError

Seed = int | np.random.RandomState | None


def resolve(random_state: Seed) -> int:
    """The seed itself, or a draw from the generator. None is NumPy's global one.

    Raises:
        InputError: If it is none of these, or out of range.
    """
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    if not isinstance(random_state, numbers.Integral) or not 0 <= int(random_state) < 2**32:
        raise InputError(
            f"The seed (random_state) must be a whole number from 0 to 2**32 - 1, not "
            f"{random_state!r}."
        )
    return int(random_state)
