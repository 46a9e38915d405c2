"""The part of the topic report on covariates: forest plots, expected shares and joint tests."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rll_jax.reports import curves
from rll_jax.reports.curves import Curves
from rll_jax.reports.spreadsheet import Columns

_MOST_ROWS = 3000
_MOST_MEANS_ON_PAGE = 14
_LEVEL = 0.05


class Forest(NamedTuple):
    """One term's effects.

    Attributes:
        term: Its name.
        rows: For each topic, largest first, "topic", "estimate", "low", "high" and "is_clear".
    """

    term: str
    rows: pd.DataFrame

    @property
    def found(self) -> int:
        """In how many topics it is clear."""
        return int(self.rows["is_clear"].sum())

    def view(self) -> dict[str, Any]:
        """What the page draws, with places from 0 to 100."""
        values = np.append(self.rows[["estimate", "low", "high"]], 0)
        ticks = curves.percent_ticks(np.nanmin(values), np.nanmax(values), 4, unit="")

        def place(x: Any) -> Any:
            return np.interp(x, [ticks[0][0], ticks[-1][0]], [0, 100])

        places = {f"{name}_at": place(self.rows[name]) for name in ("estimate", "low", "high")}
        largest = self.rows["estimate"].abs().max()
        return {
            "zero": place(0),
            "ticks": [(place(x), label) for x, label in ticks],
            "decimals": int(np.clip(-np.log10(largest + 1e-12), 0, 8)) + 1,
            "rows": self.rows.assign(**places).to_dict("records"),
        }


class Effects(NamedTuple):
    """All that is drawn of a regression.

    Attributes:
        forests: Of very many terms, the clearest.
        total: How many terms there are.
        curves: Along numbers and dates.
        means: In a few groups.
        tests: For each term, the topics in which it is clear, and whether it could be tested.
    """

    forests: list[Forest]
    total: int
    curves: list[Curves]
    means: list[Curves]
    tests: list[tuple[str, list[int], bool]]


def build(
    effects: pd.DataFrame, expected: Sequence[pd.DataFrame], tests: pd.DataFrame | None
) -> Effects:
    """Takes what `TopicModel`'s `effects`, `expected_shares` and `joint_tests` return."""
    effects = effects.assign(is_clear=effects["q_value"] < _LEVEL)
    on_curve = effects.get("curve", pd.Series(None, effects.index)).notna()
    forests = [
        Forest(str(term), rows.sort_values("estimate", ascending=False))
        for term, rows in effects[~on_curve].groupby("term", sort=False)
    ]
    room = max(_MOST_ROWS // effects["topic"].nunique(), 1)
    clearest = np.sort(np.argsort([-forest.found for forest in forests], kind="stable")[:room])
    views = list(map(Curves.of_expected_shares, expected))
    lines = [view for view in views if view.is_continuous]
    if on_curve.any() and not views:
        lines = _changes(effects[on_curve])
    means = [
        x for x in views if not x.is_continuous and x.lines[0, :, 0].size <= _MOST_MEANS_ON_PAGE
    ]
    by_term = () if tests is None else tests.sort_values("p_value", kind="stable").groupby("term")
    tested = [
        (str(term), [*rows["topic"][rows["q_value"] < _LEVEL]], rows["p_value"].notna().any())
        for term, rows in by_term
    ]
    return Effects([forests[k] for k in clearest], len(forests), lines, means, tested)


def expected_table(expected: Sequence[pd.DataFrame]) -> Columns:
    """All the expected shares in one table, whatever their columns are called."""
    parts = []
    for frame in expected:
        along, *by = frame.columns[1 : frame.columns.get_loc("estimate")]
        part = frame[["topic", "name"]].assign(along=along, at=frame[along].astype(str))
        part = (
            part.assign(by=by[0], group=frame[by[0]].astype(str))
            if by
            else part.assign(by="", group="")
        )
        parts.append(part.join(frame[["estimate", "low", "high"]]))
    return {str(name): column.to_numpy() for name, column in pd.concat(parts).items()}


def _changes(rows: pd.DataFrame) -> list[Curves]:
    """Without the metadata, a curve's own rows are all that there is to draw."""
    lines = []
    # A curve's rows are in order, so the next curve starts where the values stop rising.
    points = rows.drop_duplicates("term")
    starts = (points["at"].diff() <= 0) | (points["curve"] != points["curve"].shift())
    for _, some in points.groupby(starts.cumsum()):
        values = rows[rows["term"].isin(some["term"])][["estimate", "low", "high"]].to_numpy()
        by_topic = values.reshape(len(some), -1, 1, 3).transpose(1, 2, 3, 0)
        about = f"Difference, from {some['term'].iloc[0]} on"
        lines.append(Curves(some["curve"].iloc[0], "", about, pd.Index(some["at"]), [""], by_topic))
    return lines
