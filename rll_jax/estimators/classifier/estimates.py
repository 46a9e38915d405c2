"""What a model's outputs for unlabelled rows say of their targets. The keys are `Monitoring`'s."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

import rll_jax
from rll_jax.estimators.classifier import label_policy
from rll_jax.estimators.classifier.fitted import FittedClassifier
from rll_jax.estimators.classifier.labels import Labels
from rll_jax.estimators.classifier.values import Values
from rll_jax.evaluation.thresholds import Margins

_TINY = np.finfo(float).tiny


def of(model: FittedClassifier, outputs: np.ndarray) -> dict[str, Any]:
    """The estimates for some rows."""
    likelihood, policy, rare = model.likelihood, model.predictor.policy, model.rare
    chosen = policy.choose(outputs + policy.shift)
    if isinstance(likelihood, Values):
        return {"mean_prediction": float(likelihood.decode(outputs).mean())}
    if isinstance(likelihood, Labels):
        shares = _estimated_shares(outputs, rll_jax.Memory.of_labels(len(likelihood.names)))
        # The rarest label against its absence is a pair of classes.
        pair = np.column_stack([np.zeros(len(outputs)), outputs[:, rare]])
        usual, now = (np.array([1 - x[rare], x[rare]]) for x in (model.real_shares, shares))
        figures = _of_class(pair, 1, chosen[:, rare] > 0, usual, now)
    elif model.predictor.is_calibrated:
        shares = _estimated_shares(outputs)
        shares /= shares.sum()
        figures = _of_class(outputs, rare, chosen == rare, model.real_shares, shares)
    else:
        shares = np.bincount(chosen, minlength=len(model.counts)) / len(chosen)
        figures = {"alarm_rate": float(shares[rare])}
    names = pd.Index(likelihood.names).tolist()
    return {"prevalence": dict(zip(names, shares.tolist(), strict=True)), **figures}


def expected(model: FittedClassifier) -> dict[str, Any]:
    """What the estimates are compared with."""
    likelihood, predictor, rare = model.likelihood, model.predictor, model.rare
    if isinstance(likelihood, Values):
        return {"training_mean": float(likelihood.units[0])}
    cuts, share, rate = (
        -predictor.policy.shift - predictor.policy.preference,
        model.real_shares[rare],
        None,
    )
    if isinstance(likelihood, Labels):
        if margins := label_policy.margins_of(predictor.summary, rare):
            rate = margins.share_over(cuts[rare], np.array([1 - share, share]))
    elif predictor.summary:
        of_second = Margins.from_arrays(predictor.summary).share_over(
            cuts[1] - cuts[0], model.real_shares
        )
        rate = of_second if rare else 1 - of_second
    return {"rare_class": pd.Index(likelihood.names).tolist()[rare], "expected_alarm_rate": rate}


def _of_class(
    logits: np.ndarray, place: int, is_alarm: np.ndarray, usual: np.ndarray, now: np.ndarray
) -> dict[str, Any]:
    """The figures of one class, given all the classes' usual shares and their estimated ones."""
    low, high = _interval(logits, now, place)
    return {
        "prevalence_low": low,
        "prevalence_high": high,
        "alarm_rate": float(is_alarm.mean()),
        "mean_chance": _mean_chance(logits, usual, place),
        "precision": _mean_chance(logits[is_alarm], now, place) if is_alarm.any() else None,
    }


def _interval(logits: np.ndarray, shares: np.ndarray, place: int) -> tuple[float, float]:
    """The shares of one class that a likelihood-ratio test at 5% does not reject."""
    chances = special.softmax(logits.astype(float), axis=1)
    others = np.delete(shares, place) + _TINY
    own, rest = chances[:, place], np.delete(chances, place, axis=1) @ (others / others.sum())

    def log_likelihood(share: float) -> float:
        return np.log(share * own + (1 - share) * rest + _TINY).sum()

    least = log_likelihood(shares[place]) - 1.96**2 / 2
    low, high = (
        end
        if log_likelihood(end) >= least
        else optimize.brentq(lambda x: log_likelihood(x) - least, end, shares[place])
        for end in (0.0, 1.0)
    )
    return low, high


def _mean_chance(logits: np.ndarray, shares: np.ndarray, place: int) -> float:
    log_shares = np.log(np.maximum(shares, _TINY))
    return float(special.softmax(logits + log_shares, axis=1)[:, place].mean())


def _estimated_shares(logits: np.ndarray, memory: "rll_jax.Memory | None" = None) -> np.ndarray:
    """Pads the rows to a power of two, so that periods share a few compiled programs."""
    count = len(logits)
    padded = np.pad(logits, [(0, (1 << count.bit_length()) - count), (0, 0)])
    is_row = np.arange(len(padded)) < count
    return np.array(rll_jax.estimate_prevalence(padded, memory=memory, where=is_row), float)
