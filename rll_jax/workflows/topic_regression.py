"""All that a topic report says of a formula."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.evaluation import effects
from rll_jax.preprocessing.design import Design


def results(shares: np.ndarray, design: Design, names: Sequence[str]) -> dict[str, Any]:
    """The fields of `topic_results.Results` for [texts, K] shares."""
    expected = []
    for along, by in design.views():
        try:
            with notes.silenced():  # The effects tell of any missing intervals.
                expected.append(effects.expected_shares(shares, design, names, along, by))
        except InputError as error:
            notes.add(f"There are no expected shares along {along!r}. {error}")
    return {
        "effects": effects.table(shares, design, names),
        "expected": expected,
        "tests": effects.tests(shares, design, names),
    }
