"""What a table of effects estimates: weighted sums of coefficients, with readable names."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rll_jax.preprocessing.model_matrix import ModelMatrix

_CURVE_POINTS = 10


class Contrast(NamedTuple):
    """A weighted sum of coefficients. One of a smooth says which curve it is on, and where."""

    term: str
    weights: np.ndarray
    curve: str | None = None
    at: float = np.nan


def of(matrix: ModelMatrix) -> list[Contrast]:
    """Those of all the terms but the intercept."""
    by_name: dict[str, Contrast] = {}
    for term in filter(matrix.variables, matrix.spec.terms):
        if not matrix.smoothed(term):
            contrasts = _coefficients(term, matrix)
        elif len(term.factors) == 1:
            contrasts = _changes(term, matrix)
        else:
            contrasts = _gaps(term, matrix)
        by_name |= {contrast.term: contrast for contrast in contrasts}
    return list(by_name.values())


def _coefficients(term: Any, matrix: ModelMatrix) -> Iterator[Contrast]:
    places, name = matrix.spec.term_indices[term], matrix.variables(term)[0]
    all_labels = matrix.labels
    labels = [all_labels[place] for place in places]
    if len(term.factors) == 1:
        levels = [label.partition("[T.")[2][:-1] for label in labels]
        bases = set(map(str, matrix.used[name].unique())) - {*levels}
        if len(bases) == 1:
            labels = [f"{name}: {level} vs {min(bases)}" for level in levels]
    where = _conditions(term, matrix)
    for label, place in zip(labels, places, strict=True):
        yield Contrast(label + where, np.eye(1, len(all_labels), place)[0])


def _changes(term: Any, matrix: ModelMatrix) -> Iterator[Contrast]:
    """How far a curve is from its first value."""
    name, places = matrix.variables(term)[0], matrix.spec.term_indices[term]
    points, rows = _points(matrix.used[name])
    basis = matrix.values[rows] * np.isin(np.arange(matrix.values.shape[1]), places)
    where = _conditions(term, matrix)
    for at, row in zip(points[1:], basis[1:], strict=True):
        yield Contrast(f"{name}{where}: {at:.8g} vs {points[0]:.8g}", row - basis[0], name, at)


def _gaps(term: Any, matrix: ModelMatrix) -> Iterator[Contrast]:
    """The effect of each of a smooth's partners, at some points along it."""
    name = matrix.smoothed(term)[0]
    points, _ = _points(matrix.used[name])
    for partner in matrix.variables(term):
        if partner == name:
            continue
        column = matrix.used[partner]
        if column.dtype.kind == "f":
            values, labels = pd.Series(column.mean() + np.arange(2)), [partner]
        else:
            values = pd.Series(_levels(partner, term, matrix), dtype=column.dtype)
            labels = [f"{partner}: {level} vs {values[0]}" for level in values[1:]]
        settings = pd.DataFrame({partner: values}).merge(pd.DataFrame({name: points}), "cross")
        base, *others = matrix.averaged(settings).reshape(len(values), len(points), -1)
        for label, rows in zip(labels, others, strict=True):
            for at, row in zip(points, rows - base, strict=True):
                yield Contrast(f"{label} (at {name} {at:.8g})", row, name, at)


def _levels(name: str, term: Any, matrix: ModelMatrix) -> list[Any]:
    """A category's values, with its base first."""
    factor = next(x for x in term.factors if name in str(x))
    coded = matrix.spec.encoder_state.get(str(factor), (None, {}))[1]
    return list(coded.get("categories", matrix.used[name].cat.categories))


def _points(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Some values from the least to the largest, and a row that has each."""
    values, rows = np.unique(np.asarray(column, float), return_index=True)
    places = np.unique(np.linspace(0, len(values) - 1, _CURVE_POINTS).round().astype(int))
    return values[places], rows[places]


def _conditions(term: Any, matrix: ModelMatrix) -> str:
    """Where a term that is a part of an interaction holds."""
    wider = (other for other in matrix.spec.terms if {*term.factors} < {*other.factors})
    partners = {x for other in wider for x in matrix.variables(other)} - {*matrix.variables(term)}
    places = [
        f"{'mean' if matrix.used[x].dtype.kind == 'f' else 'base'} {x}" for x in sorted(partners)
    ]
    return f" (at the {' and '.join(places)})" if places else ""
