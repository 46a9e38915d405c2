"""Works a formula out for the texts' covariates, and for others that they might have had."""

import dataclasses
import functools
import re
from collections.abc import Collection
from typing import Any, Self

import formulaic
import numpy as np
import pandas as pd
from formulaic.transforms import stateful_transform
from scipy import interpolate
from sklearn.preprocessing import SplineTransformer

from rll_jax.errors import InputError, quoted
from rll_jax.io import cells

_LEAST_KNOTS, _MOST_KNOTS = 4, 50
_TEXTS_PER_KNOT = 10
_TEXTS_PER_COLUMN = 2
_MOST_SMOOTH_COLUMNS = 600
_DEFAULT_DF = 5
_MOST_PARTNER_ROWS = 300
_ROWS_AT_ONCE = 20_000
# A smooth with no number after its column, so that the data is to choose how much it bends.
_FREE_SMOOTH = re.compile(r"s\((?:[^,()]|\([^()]*\))*\)")


@dataclasses.dataclass(frozen=True)
class ModelMatrix:
    """A formula's columns for N texts.

    Attributes:
        used: The covariates, under the names that the formula has for them.
        centres: The means of the numbers in interactions. They are subtracted, so that a partner's
            effect is that at the mean.
        knots: The most that a free smooth has. It is 0 if the formula has a smooth of several
            covariates, or two in one term: then a smooth has 5 degrees of freedom by default.
        spec: formulaic's record of the terms and their codings.
        values: [N, P].
    """

    used: pd.DataFrame
    centres: dict[str, float]
    knots: int
    spec: Any
    values: np.ndarray

    @classmethod
    def of(cls, formula: str, used: pd.DataFrame, most_knots: int = _MOST_KNOTS) -> Self:
        """Runs the formula's code."""
        formula = re.sub(r"\bs\(\s*x\s*=", "s(", formula)  # formulaic passes it by position.
        terms = [[*map(str, term.factors)] for term in formulaic.Formula(formula)]
        transformed = " ".join(x for term in terms for x in term if x not in used)
        in_interactions = {x for term in terms if len(term) > 1 for x in term}
        crossed = {x for x in in_interactions if x in used and x not in transformed}
        centres = {x: used[x].mean() for x in crossed if used[x].dtype.kind == "f"}
        knots = 0 if _has_surface(terms, used) else min(_knot_count(terms, used), most_knots)
        matrix = formulaic.model_matrix(
            formula, _centred(used, centres), context=_context(knots), na_action="raise"
        )
        return cls(used, centres, knots, matrix.model_spec, matrix.to_numpy(float))

    @property
    def labels(self) -> list[str]:
        """[P] the columns' names."""
        return list(self.spec.column_names)

    def variables(self, term: Any) -> list[str]:
        """The covariates that a term reads."""
        return sorted(map(str, self.spec.term_variables[term] & {*self.used}))

    def smoothed(self, term: Any, *, only_free: bool = False) -> list[str]:
        """Those of them that it takes a smooth of."""
        factors = [str(x) for x in term.factors if str(x).startswith("s(")]
        factors = [
            x for x in factors if not only_free or (self.knots and _FREE_SMOOTH.fullmatch(x))
        ]
        return [name for name in self.variables(term) if any(name in x for x in factors)]

    def partners(self, names: Collection[str]) -> list[str]:
        """The other covariates that share a term with any of these."""
        together = (self.variables(term) for term in self.spec.terms)
        return sorted({x for some in together if {*some} & {*names} for x in some} - {*names})

    def averaged(self, settings: pd.DataFrame) -> np.ndarray:
        """[M, P] the mean row, had all the texts each of M settings of some covariates."""
        self._check_is_by_row()
        others, weights = self._partner_rows([*settings])
        step = max(_ROWS_AT_ONCE // len(others), 1)
        parts = (settings.iloc[start : start + step] for start in range(0, len(settings), step))
        means = np.vstack([weights @ self._crossed(part, others) for part in parts])
        is_set = self._columns_of(lambda term: {*self.variables(term)} & {*settings})
        return np.where(is_set, means, self.values.mean(0))

    def roughness(self) -> list[np.ndarray]:
        """For each covariate with a free smooth, [R, P] rows that measure how much its curves bend.

        They take the steps from knot to knot of every group's own curve, so no group is the base.
        """
        free = {x for term in self.spec.terms for x in self.smoothed(term, only_free=True)}
        return [self._roughness(name) for name in sorted(free)]

    def _roughness(self, name: str) -> np.ndarray:
        others, weights = self._partner_rows([name])
        knots = pd.DataFrame({name: _knots(self.used[name], self.knots)})
        is_smooth = self._columns_of(lambda term: name in self.smoothed(term, only_free=True))
        steps = np.diff(self._crossed(knots, others), axis=0) * is_smooth
        return np.linalg.qr(np.vstack(steps * np.sqrt(weights)[:, None])).R

    def _columns_of(self, is_wanted: Any) -> np.ndarray:
        terms = filter(is_wanted, self.spec.terms)
        places = [place for term in terms for place in self.spec.term_indices[term]]
        return np.isin(np.arange(self.values.shape[1]), places)

    def _partner_rows(self, names: list[str]) -> tuple[pd.DataFrame, np.ndarray]:
        """Rows that stand for all in the partners of some covariates, and their weights."""
        if not (partners := self.partners(names)):
            return self.used.iloc[:1], np.ones(1)
        codes = self.used.groupby(partners, observed=True).ngroup().to_numpy()
        if codes.max() >= _MOST_PARTNER_ROWS and self.used[partners].select_dtypes(float).size:
            places = (np.arange(_MOST_PARTNER_ROWS) + 0.5) * len(codes) // _MOST_PARTNER_ROWS
            rows = np.argsort(codes, kind="stable")[places.astype(int)]
            return self.used.iloc[rows], np.full(len(rows), 1 / len(rows))
        _, rows, counts = np.unique(codes, return_index=True, return_counts=True)
        return self.used.iloc[rows], counts / len(codes)

    def _crossed(self, settings: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
        """[settings, others, P]."""
        rows = settings.merge(others.drop(columns=[*settings]), "cross")
        return self._at(rows).reshape(len(settings), len(others), -1)

    def _at(self, rows: pd.DataFrame) -> np.ndarray:
        rows = _centred(rows, self.centres)
        return self.spec.get_model_matrix(rows, context=_context(self.knots)).to_numpy(float)

    def _check_is_by_row(self) -> None:
        for row in {self.used[name].argmax() for name in self.used.select_dtypes(float)}:
            is_same = np.isclose(self._at(self.used.iloc[[row]])[0], self.values[row])
            if not is_same.all():
                raise InputError(
                    f"{self.labels[is_same.argmin()]!r} depends on all the texts at once. Use "
                    "center or scale, or work it out as a column first."
                )


def _centred(rows: pd.DataFrame, centres: dict[str, float]) -> pd.DataFrame:
    return rows.assign(**{name: rows[name] - centre for name, centre in centres.items()})


def _has_surface(terms: list[list[str]], used: pd.DataFrame) -> bool:
    """Whether the factors of any term smooth several covariates."""
    smooths = ("".join(x for x in factors if x.startswith("s(")) for factors in terms)
    return any(sum(name in smooth for name in used) > 1 for smooth in smooths)


def _knot_count(terms: list[list[str]], used: pd.DataFrame) -> int:
    """As many as the texts can place, unless the groups' curves would make too many columns."""
    curves = 0
    for factors in terms:
        if any(map(_FREE_SMOOTH.fullmatch, factors)):
            crossed = (x for x in used.select_dtypes("category") if x in "".join(factors))
            curves += int(np.prod([used[x].nunique() - 1 for x in crossed]))
    room = min(len(used) // _TEXTS_PER_COLUMN, _MOST_SMOOTH_COLUMNS) // max(curves, 1)
    return max(min(len(used) // _TEXTS_PER_KNOT, room), _LEAST_KNOTS)


@functools.cache
def _context(knots: int) -> dict[str, Any]:
    @stateful_transform
    def smooth(x: pd.Series, df: int | None = None, _state: Any = None) -> np.ndarray:
        values = np.asarray(x, float)
        if not _state:
            if df is None and knots:
                _state["basis"] = _free_basis(values, knots)
            else:
                _state["basis"] = _fixed_basis(values, _DEFAULT_DF if df is None else df)
            _state["mean"] = _state["basis"](values).mean(0)
        return _state["basis"](values) - _state["mean"]

    return {"s": smooth, "base": _based, "log1p": np.log1p, "sqrt": np.sqrt}


def _knots(values: Any, most: int) -> np.ndarray:
    distinct = np.unique(np.asarray(values, float))
    return np.quantile(distinct, np.linspace(0, 1, min(most, len(distinct))))


def _free_basis(values: np.ndarray, most_knots: int) -> Any:
    """A cubic spline whose coefficients are its heights at the knots, but for the first."""
    knots = _knots(values, most_knots)
    return interpolate.CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")


def _fixed_basis(values: np.ndarray, df: int) -> Any:
    df = min(df, len(np.unique(values)) - 1)
    degree = min(3, df)
    knots = _knots(values, df - degree + 2)[:, None]
    spline = SplineTransformer(degree=degree, knots=knots, include_bias=False).fit(values[:, None])
    return lambda x: spline.transform(x[:, None])


def _based(x: pd.Series, level: Any) -> pd.Series:
    x = x.astype("category")
    levels = list(x.cat.categories)
    level = level if level in levels else cells.spell(level)
    if level not in levels:
        raise InputError(f"{x.name!r} has no value {level!r}, but {quoted(levels)}.")
    return x.cat.reorder_categories(sorted(levels, key=lambda other: other != level))
