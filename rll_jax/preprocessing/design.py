"""From a formula and a table of covariates to a regression's inputs."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import formulaic
import numpy as np
import pandas as pd
from scipy import linalg

from rll_jax import notes
from rll_jax.errors import InputError, blaming, quoted
from rll_jax.io import cells, names
from rll_jax.preprocessing import contrasts, covariates
from rll_jax.preprocessing.contrasts import Contrast
from rll_jax.preprocessing.formulas import Aliased
from rll_jax.preprocessing.model_matrix import ModelMatrix

_MOST_POINTS = 400
_MOST_GROUPS = 50
# A number with more values than this makes groups by its quantiles.
_MOST_VALUES_AS_GROUPS = 7
_GROUP_QUANTILES = (0.1, 0.5, 0.9)
# A test cannot use the smoothness that the data chose, so a tested curve has so many knots.
_TESTED_KNOTS = 12


class Term(NamedTuple):
    """A term's name and columns, and the columns of all the terms that do not contain it."""

    name: str
    columns: np.ndarray
    others: np.ndarray


@dataclasses.dataclass(frozen=True)
class Design:
    """What is known of a regression before its outcomes.

    Attributes:
        aliased: The formula.
        rows: [N] the texts that take part.
        clusters: [N] numbers from 0.
        shown: Their covariates as the user has them, by alias.
        model: The formula's columns.
        roughness: See `ModelMatrix.roughness`. With its rows, the matrix is of full rank.
    """

    aliased: Aliased
    rows: np.ndarray
    clusters: np.ndarray
    shown: pd.DataFrame
    model: ModelMatrix
    roughness: list[np.ndarray]

    @classmethod
    def of(cls, metadata: Any, formula: str, is_usable: np.ndarray, cluster: Any = None) -> Self:
        """Follows the arguments of `TopicModel.effects`, for the texts that a mask marks.

        Raises:
            InputError: If the formula does not suit the table, or cannot be estimated from it.
        """
        frame, aliased = table_of(metadata, len(is_usable)), _read(formula)
        read = _covariates(frame, aliased)
        used = pd.DataFrame({name: covariate.values for name, covariate in read.items()})
        codes = clusters_in(frame, cluster)
        is_known = used.notna().all(axis=1).to_numpy()
        if lacking := np.count_nonzero(is_usable & ~is_known):
            notes.warn(
                f"The effects leave out {lacking:,} texts that lack a value of "
                f"{quoted(used.columns[used.isna().any()])}."
            )
        rows = np.flatnonzero(is_usable & is_known)
        used = used.iloc[rows].apply(covariates.without_unused_levels)
        used.columns = [*aliased.columns]
        try:
            with blaming(f"The formula {formula!r}", "cannot be used"), np.errstate(all="ignore"):
                model = ModelMatrix.of(aliased.plain, used)
                _check_finite(model.values, model.labels)
                roughness = model.roughness()
                # The prior would hide that a slope is a part of its own covariate's curve.
                lines = ModelMatrix.of(aliased.plain, used, most_knots=2) if roughness else None
        except InputError as error:
            raise InputError(_likely_cause(aliased, used) or aliased.named(str(error))) from None
        if lines:
            _check_rank(lines.values, [], list(map(aliased.named, lines.labels)))
        _check_rank(model.values, roughness, list(map(aliased.named, model.labels)))
        shown = pd.DataFrame({alias: read[name].shown for alias, name in aliased.columns.items()})
        return cls(aliased, rows, pd.factorize(codes[rows])[0], shown.iloc[rows], model, roughness)

    @property
    def matrix(self) -> np.ndarray:
        """[N, P]."""
        return self.model.values

    @property
    def contrasts(self) -> list[Contrast]:
        """What a table of effects estimates."""
        named, columns = self.aliased.named, self.aliased.columns
        with self.aliased.naming_errors():
            return [
                x._replace(term=named(x.term), curve=x.curve and columns[x.curve])
                for x in contrasts.of(self.model)
            ]

    @property
    def intercept(self) -> np.ndarray:
        """[P] weights that pick the intercept, which are all 0 if there is none."""
        return np.equal(self.model.labels, "Intercept").astype(float)

    @property
    def method(self) -> str:
        """A sentence on the regression."""
        count, texts = self.clusters.max() + 1, len(self.rows)
        related = f"in {count:,} clusters" if count < texts else "taken to be independent"
        return f"The terms are {self.aliased.formula}, for {texts:,} texts {related}."

    def terms(self) -> Iterator[Term]:
        """What can be tested as a whole.

        The curves that are held fixed keep all their knots. What a coarser one missed of a burst
        would be credited to any group that writes more at that time.
        """
        fine = self.model
        coarse = ModelMatrix.of(self.aliased.plain, fine.used, _TESTED_KNOTS)
        for term in filter(fine.variables, fine.spec.terms):
            others = (x for x in fine.spec.terms if not {*term.factors} <= {*x.factors})
            yield Term(
                self.aliased.named(str(term)),
                coarse.values[:, coarse.spec.term_indices[term]],
                fine.values[:, [place for x in others for place in fine.spec.term_indices[x]]],
            )

    def settings(self, along: str, by: str | None = None) -> tuple[pd.DataFrame, np.ndarray]:
        """M values of one or two columns, and [M, P] weights of the mean outcome at each.

        Raises:
            InputError: If the formula lacks such a column, or `by` makes too many groups.
        """
        wanted = {"along": along} if by is None else {"by": by, "along": along}
        aliases = {option: self._alias(name, option) for option, name in wanted.items()}
        if aliases["along"] == aliases.get("by"):
            raise InputError("`along` and `by` must name two different columns.")
        rows = [self._examples(alias, option) for option, alias in aliases.items()]
        crossed = dict(zip(aliases.values(), np.meshgrid(*rows, indexing="ij"), strict=True))

        def at_rows(table: pd.DataFrame) -> pd.DataFrame:
            columns = {x: table[x].iloc[crossed[x].ravel()] for x in reversed(crossed)}
            return pd.DataFrame({x: values.reset_index(drop=True) for x, values in columns.items()})

        with self.aliased.naming_errors():
            weights = self.model.averaged(at_rows(self.model.used))
        return at_rows(self.shown).rename(columns=self.aliased.columns), weights

    def views(self) -> list[tuple[str, str | None]]:
        """The `along` and `by` that show each covariate: a curve by any group that it crosses."""
        used, model = self.model.used, self.model
        curved = {x for term in model.spec.terms for x in model.smoothed(term)}
        is_few = used.nunique() <= _MOST_VALUES_AS_GROUPS
        views: list[tuple[str, str | None]] = []
        for alias in sorted(used, key=lambda x: (x not in curved, is_few[x])):
            groups: list[str | None] = [x for x in model.partners([alias]) if is_few[x]]
            is_too_fine = used[alias].dtype.kind != "f" and used[alias].nunique() > _MOST_GROUPS
            if not is_too_fine and not any(alias == by for _, by in views):
                views += [(alias, by) for by in groups or [None]]
        columns = self.aliased.columns
        return [(columns[along], by and columns[by]) for along, by in views]

    def _alias(self, name: str, option: str) -> str:
        aliases = {column: alias for alias, column in self.aliased.columns.items()}
        return aliases[names.require(name, list(aliases), source="The formula", option=option)]

    def _examples(self, alias: str, option: str) -> np.ndarray:
        """A row for each value of a covariate that is to be shown, in rising order."""
        column = self.model.used[alias]
        is_number = column.dtype.kind == "f"
        values, rows = np.unique(column if is_number else column.cat.codes, return_index=True)
        if option == "by" and not is_number and len(rows) > _MOST_GROUPS:
            raise InputError(f"`by` makes {len(rows):,} groups; the limit is {_MOST_GROUPS}.")
        if option == "by" and is_number and len(rows) > _MOST_VALUES_AS_GROUPS:
            return rows[np.isin(values, np.quantile(column, _GROUP_QUANTILES, method="nearest"))]
        if is_number and len(rows) > _MOST_POINTS:
            return rows[np.linspace(0, len(rows) - 1, _MOST_POINTS).round().astype(int)]
        return rows


def table_of(metadata: Any, count: int) -> pd.DataFrame:
    """The user's `metadata`, numbered from 0. Raises InputError unless it has `count` rows."""
    is_columns = isinstance(metadata, dict | pd.Series)
    frame = pd.DataFrame(metadata) if is_columns else cells.as_frame(metadata)
    if frame is None or len(frame) != count:
        raise InputError(f"`metadata` must be a data frame with {count:,} rows.")
    return frame.rename(columns=str).reset_index(drop=True)


def clusters_in(frame: pd.DataFrame, cluster: Any) -> np.ndarray:
    """Numbers the values of a column that is given by its name, or as it is."""
    values = _column(frame, cluster, "cluster") if isinstance(cluster, str) else cluster
    return covariates.cluster_codes(values, len(frame))


def variables(formula: str) -> list[str]:
    """The columns that a formula names.

    >>> variables("base(region, 'Asia') + s(year) + `GDP per head`")
    ['GDP per head', 'region', 'year']
    """
    return sorted(_read(formula).columns.values())


def _read(formula: str) -> Aliased:
    aliased = Aliased.of(formula)
    with blaming(f"The formula {formula!r}", "cannot be read"):
        parsed = formulaic.Formula(aliased.plain)
    if not aliased.columns or not isinstance(parsed, formulaic.SimpleFormula):
        raise InputError(f"The formula {formula!r} must list columns alone, as in 'region + year'.")
    return aliased


def _column(frame: pd.DataFrame, name: str, option: str) -> pd.Series:
    return frame[names.require(name, list(frame), source="The metadata", option=option)]


def _covariates(frame: pd.DataFrame, aliased: Aliased) -> dict[str, covariates.Covariate]:
    for base, power in aliased.idle_powers():
        notes.warn(
            f"In `effects`, {f'{base}^{power}'!r} is the same as {base!r}, since a formula's ^ "
            f"and ** cross terms. For a power, write {f'I({base}**{power})'!r}."
        )

    def is_inside(functions: str, alias: str) -> bool:
        return bool(re.search(rf"\b({functions})\(\s*{alias}\s*[,)]", aliased.plain))

    return {
        name: covariates.read(
            _column(frame, name, "effects"),
            is_category=is_inside("C|base", alias),
            is_smoothed=is_inside("s", alias),
        )
        for alias, name in aliased.columns.items()
    }


def _likely_cause(aliased: Aliased, used: pd.DataFrame) -> str | None:
    """Why a formula could not be worked out, if it holds one of the usual slips."""
    if aliased.has_caret_for_power:
        return f"In the formula {aliased.formula!r}, write a power with ** and not with ^."
    for alias in aliased.logged:
        values, name = used[alias], aliased.columns[alias]
        if values.dtype.kind != "f":
            return f"`effects` takes the log of {name!r}, which holds categories and not numbers."
        if count := np.count_nonzero(values < 0):
            return (
                f"`effects` takes the log of {name!r}, which is below 0 for {count:,} texts. Use "
                f"the column as it is, or write {aliased.typed(f'np.arcsinh({alias})')!r}."
            )
        if count := np.count_nonzero(values == 0):
            return (
                f"`effects` takes the log of {name!r}, which is 0 for {count:,} texts, and zero "
                f"has no log. Write {aliased.typed(f'log1p({alias})')!r}, the log of 1 more."
            )
    return None


def _check_finite(matrix: np.ndarray, labels: list[str]) -> None:
    counts = np.count_nonzero(~np.isfinite(matrix), axis=0)
    if counts.any():
        raise InputError(
            f"In `effects`, {labels[counts.argmax()]!r} is infinite for {counts.max():,} texts, as "
            "after a division by zero or a log of zero. For the latter, use log1p."
        )


def _check_rank(matrix: np.ndarray, roughness: list[np.ndarray], labels: list[str]) -> None:
    if len(matrix) <= len(labels):
        raise InputError(
            f"{len(matrix):,} texts are too few for the {len(labels):,} terms of `effects`."
        )
    matrix = np.vstack([matrix, *roughness])
    unexplained = np.abs(linalg.qr(matrix, mode="r")[0].diagonal())
    is_implied = unexplained <= 1e-9 * np.linalg.norm(matrix, axis=0)
    if is_implied.any():
        raise InputError(
            f"In `effects`, {labels[is_implied.argmax()]!r} follows from the other terms, as a "
            "region does from its country. Leave one out."
        )
