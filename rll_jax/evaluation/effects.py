"""Tables of how topics' shares go with covariates, from [texts, K] shares and a `Design`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from rll_jax import notes
from rll_jax.errors import InputError, quoted
from rll_jax.evaluation import joint_tests, least_squares, smoothing
from rll_jax.preprocessing.design import Design

_SHARE_COLUMNS = ("topic", "estimate", "low", "high", "name")


def table(shares: np.ndarray, design: Design, names: Sequence[str]) -> pd.DataFrame:
    """What `TopicModel.effects` returns."""
    terms, weights, curves, at = zip(*design.contrasts, strict=True)
    everything = _estimate(shares, design, np.array([*weights, design.intercept]))
    fitted = least_squares.Estimates(*(x[:-1] for x in everything))
    if lone := [x for x, errors in zip(terms, fitted.errors, strict=True) if np.isnan(errors[0])]:
        notes.warn(
            f"There are no intervals for {quoted(lone, 3)}: one side is a single cluster or text."
        )
    p_values = 2 * stats.t.sf(np.abs(fitted.values) / fitted.errors.clip(1e-12), fitted.freedom)
    frame = _by_term_and_topic(
        terms,
        names,
        {
            "estimate": fitted.values,
            "low": fitted.values - fitted.margins,
            "high": fitted.values + fitted.margins,
            "std_error": fitted.errors,
            "p_value": p_values,
            "q_value": q_values(p_values),
        },
    )
    if any(curves):
        frame["curve"] = np.array(curves, object).repeat(len(names))
        frame["at"] = np.repeat(at, len(names))
    intercepts = everything.values[-1] if design.intercept.any() else np.full(len(names), np.nan)
    frame["intercept"] = np.tile(intercepts, len(terms))
    frame["intercept_std_error"] = np.tile(everything.errors[-1], len(terms))
    frame["n"], frame["df"] = len(design.rows), fitted.freedom.ravel()
    frame.attrs["method"] = design.method
    return frame


def expected_shares(
    shares: np.ndarray, design: Design, names: Sequence[str], along: str, by: str | None = None
) -> pd.DataFrame:
    """What `TopicModel.expected_shares` returns."""
    settings, weights = design.settings(along, by)
    if taken := [name for name in settings if name in _SHARE_COLUMNS]:
        raise InputError(f"The result has its own column {taken[0]!r}. Rename that of the data.")
    fitted = _estimate(shares, design, weights)
    if np.isnan(fitted.errors).any():
        notes.warn("Some expected shares have no interval: they rest on a single cluster or text.")
    topic, row = np.indices(fitted.values.T.shape).reshape(2, -1)
    frame = settings.iloc[row].reset_index(drop=True)
    frame.insert(0, "topic", topic)
    for name, side in {"estimate": 0, "low": -fitted.margins, "high": fitted.margins}.items():
        frame[name] = (fitted.values + side).clip(0, 1).T.ravel()
    frame["name"] = np.take(names, topic)
    frame.attrs["method"] = design.method
    return frame


def tests(shares: np.ndarray, design: Design, names: Sequence[str]) -> pd.DataFrame:
    """What `TopicModel.joint_tests` returns."""
    outcomes = shares[design.rows].astype(float)
    by_term = {
        term.name: joint_tests.of_term(outcomes, term.columns, term.others, design.clusters)
        for term in design.terms()
    }
    by_cell = dict(zip(joint_tests.Tests._fields, np.stack([*by_term.values()], 1), strict=True))
    by_cell["q_value"] = q_values(by_cell["p_value"])
    return _by_term_and_topic([*by_term], names, by_cell)


def group_means(
    shares: np.ndarray, groups: np.ndarray, count: int, clusters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[count, K] means of [N, K] shares in groups, where -1 is none, and their `margins`."""
    means, margins = np.full((2, count, shares.shape[1]), np.nan)
    for group, rows in pd.RangeIndex(len(groups)).groupby(groups).items():
        if group >= 0:
            codes, ones = pd.factorize(clusters[rows])[0], np.ones((len(rows), 1))
            mean = least_squares.regress(shares[rows].astype(float), ones, ones[:1], codes)
            means[group], margins[group] = mean.values, mean.margins
    return means, margins


def q_values(p_values: np.ndarray) -> np.ndarray:
    """Corrects [..., K] p-values for testing all the topics. NaN stays NaN."""
    corrected = stats.false_discovery_control(np.nan_to_num(p_values, nan=1), axis=-1)
    return np.where(np.isnan(p_values), np.nan, corrected)


def _estimate(shares: np.ndarray, design: Design, weights: np.ndarray) -> least_squares.Estimates:
    outcomes = shares[design.rows].astype(float)
    return smoothing.regress(outcomes, design.matrix, weights, design.clusters, design.roughness)


def _by_term_and_topic(
    terms: Sequence[str], names: Sequence[str], by_cell: Mapping[str, Any]
) -> pd.DataFrame:
    term, topic = np.indices((len(terms), len(names))).reshape(2, -1)
    columns = {"topic": topic, "name": np.take(names, topic), "term": np.take(terms, term)}
    return pd.DataFrame(columns | {name: values.ravel() for name, values in by_cell.items()})
