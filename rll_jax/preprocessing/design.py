"""From a formula and a table of covariates to a regression's inputs."""

import contextlib
import re
from typing import Any, NamedTuple, Self

import formulaic
import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.preprocessing import SplineTransformer

from rll_jax import notes
from rll_jax.errors import InputError, blaming, quoted
from rll_jax.io import cells, dates, names

_MOST_LEVELS = 1000
_CURVE_POINTS = 10


class Contrast(NamedTuple):
    """A weighted sum of coefficients. One of a smooth says which curve it is on, and where."""

    term: str
    weights: np.ndarray
    curve: str | None = None
    at: float = np.nan


class Design(NamedTuple):
    """What is known of a regression before its outcomes.

    Attributes:
        formula: As the user wrote it.
        rows: [N] the texts that take part.
        matrix: [N, P] of full rank.
        contrasts: What to estimate.
        clusters: [N] numbers from 0.
    """

    formula: str
    rows: np.ndarray
    matrix: np.ndarray
    contrasts: list[Contrast]
    clusters: np.ndarray

    @classmethod
    def of(cls, metadata: Any, formula: str, is_usable: np.ndarray, cluster: Any = None) -> Self:
        """Follows the arguments of `TopicModel.effects`, for the texts that a mask marks.

        Raises:
            InputError: If the formula does not suit the table, or cannot be estimated from it.
        """
        frame = (
            pd.DataFrame(metadata)
            if isinstance(metadata, dict | pd.Series)
            else cells.as_frame(metadata)
        )
        if frame is None or len(frame) != len(is_usable):
            raise InputError(f"`metadata` must be a data frame with {len(is_usable):,} rows.")
        frame = frame.rename(columns=str).reset_index(drop=True)

        def column(name: str, option: str) -> pd.Series:
            return frame[names.require(name, list(frame), source="The metadata", option=option)]

        used = pd.DataFrame(
            {name: _covariate(column(name, "effects")) for name in variables(formula)}
        )
        codes = cluster_codes(
            column(cluster, "cluster") if isinstance(cluster, str) else cluster, len(frame)
        )
        is_known = used.notna().all(axis=1).to_numpy()
        if lacking := np.count_nonzero(is_usable & ~is_known):
            notes.warn(
                f"The effects leave out {lacking:,} texts that lack a value of "
                f"{quoted(used.columns[used.isna().any()])}."
            )
        rows = np.flatnonzero(is_usable & is_known)
        used = used.iloc[rows].apply(_without_unused_levels)
        with blaming(f"The formula {formula!r}", "cannot be used"):
            context = {"s": _smooth, "base": _based}
            found = formulaic.model_matrix(formula, used, context=context, na_action="raise")
            matrix = found.to_numpy(float)
        _check_rank(matrix, list(found))
        contrasts = [x for term in found.model_spec.terms for x in _contrasts(term, found, used)]
        return cls(formula, rows, matrix, contrasts, pd.factorize(codes[rows])[0])


def variables(formula: str) -> list[str]:
    """The columns that a formula names.

    >>> variables("base(region, 'Asia') + s(year) + `GDP per head`")
    ['GDP per head', 'region', 'year']
    """
    with blaming(f"The formula {formula!r}", "cannot be read"):
        parsed = formulaic.Formula(formula)
        found = sorted(x for x in parsed.required_variables if "value" in x.roles)
    if not found or not isinstance(parsed, formulaic.SimpleFormula):
        raise InputError(f"The formula {formula!r} must list columns alone, as in 'region + year'.")
    return list(map(str, found))


def cluster_codes(values: Any, count: int) -> np.ndarray:
    """[count] a number for each distinct value. A text with none is a cluster by itself."""
    if values is None:
        return np.arange(count)
    if len(values) != count:
        raise InputError(f"There are {len(values):,} values of `cluster` for {count:,} texts.")
    codes, _ = pd.factorize(pd.Series(np.asarray(values, object)).replace("", None))
    return np.where(codes < 0, count + np.arange(count), codes)


def _covariate(column: pd.Series) -> pd.Series:
    """Numbers, dates as years, or categories."""
    if column.dtype.kind in "iuf":
        return column.astype(float).replace([np.inf, -np.inf], np.nan)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).map(lambda x: names.tidy(cells.spell(x)) or None, "ignore")
        if column.dropna().map(lambda x: bool(re.search(r"\d{4}", x))).all():
            with contextlib.suppress(InputError):
                days = pd.DatetimeIndex(dates.parse_dates(column).days)
                return pd.Series(days.year + (days.day_of_year - 1) / (365 + days.is_leap_year))
    if (levels := column.nunique()) > _MOST_LEVELS:
        raise InputError(
            f"{column.name!r} has {levels:,} values, too many for `effects` to compare."
        )
    return column.astype("category")


def _without_unused_levels(column: pd.Series) -> pd.Series:
    if column.nunique() < 2:
        raise InputError(f"{column.name!r} does not vary, and so can have no `effects`.")
    return column.cat.remove_unused_categories() if column.dtype == "category" else column


def _smooth(x: pd.Series, df: int = 5) -> np.ndarray:
    values = np.unique(x.astype(float))
    degree = min(3, df := min(df, len(values) - 1))
    knots = np.quantile(values, np.linspace(0, 1, df - degree + 2))[:, None]
    return SplineTransformer(degree=degree, knots=knots, include_bias=False).fit_transform(
        x.to_numpy()[:, None]
    )


def _based(x: pd.Series, level: Any) -> pd.Series:
    x = x.astype("category")
    levels = list(x.cat.categories)
    if level not in levels:
        raise InputError(f"{x.name!r} has no value {level!r}, but {quoted(levels)}.")
    return x.cat.reorder_categories(sorted(levels, key=lambda other: other != level))


def _check_rank(matrix: np.ndarray, labels: list[str]) -> None:
    if len(matrix) <= len(labels):
        raise InputError(
            f"{len(matrix):,} texts are too few for the {len(labels):,} terms of `effects`."
        )
    own = np.abs(linalg.qr(matrix, mode="r")[0].diagonal())
    if (is_implied := own <= 1e-9 * np.linalg.norm(matrix, axis=0)).any():
        raise InputError(
            f"In `effects`, {labels[is_implied.argmax()]!r} follows from the other terms, as a "
            "region does from its country. Leave one out."
        )


def _contrasts(term: Any, found: Any, used: pd.DataFrame) -> list[Contrast]:
    places, each = found.model_spec.term_indices[term], np.eye(found.shape[1])
    labels, read = (
        list(found.columns[places]),
        sorted(found.model_spec.term_variables[term] & {*used}),
    )
    if not read:  # The intercept.
        return []
    name, expression = str(read[0]), str(term.factors[0])
    if len(term.factors) == 1 and expression.startswith("s("):
        values, firsts = np.unique(used[name], return_index=True)
        points = np.unique(np.linspace(0, len(values) - 1, _CURVE_POINTS).round().astype(int))
        basis = found.to_numpy(float)[firsts[points]][:, places] @ each[places]
        return [
            Contrast(f"{name}: {at:g} vs {values[0]:g}", row - basis[0], name, at)
            for at, row in zip(values[points[1:]], basis[1:], strict=True)
        ]
    shown = [label.partition("[T.")[2][:-1] for label in labels]
    if len(term.factors) == 1 and len(rest := set(map(str, used[name].unique())) - {*shown}) == 1:
        labels = [f"{name}: {level} vs {min(rest)}" for level in shown]
    return [Contrast(label, each[place]) for label, place in zip(labels, places, strict=True)]
