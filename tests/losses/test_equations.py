"""Values and gradients against the paper's equations, written out slowly in float64."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rll_jax

SIZE, CLASSES = 6, 4
KEY = jax.random.key(7)


def log_p(logits, label):
    best = max(logits)
    return logits[label] - best - math.log(sum(math.exp(x - best) for x in logits))


def transcription(logits, labels, alphas, where, partners, form, adaptive, floor, tests=None):
    """Eq. 7, 8, 10 and 11 with loops. Returns the losses and the adaptive tests' outcomes."""
    losses, outcomes = [], []
    for n, label in enumerate(labels):
        if not where[n]:
            losses.append(0.0)
            outcomes.append(False)
            continue
        own = log_p(logits[n], label)
        others = [math.exp(log_p(logits[m], label)) + floor for m in partners[n]]
        if form == "strong":
            term = math.log(sum(others) / len(others))
        else:
            term = sum(map(math.log, others)) / len(others)
        outcomes.append(tests[n] if tests else own <= term + 1e-12)
        losses.append(-(own - (alphas[n] if outcomes[-1] or not adaptive else 0) * term))
    return np.array(losses), outcomes


@functools.cache
def compiled(form, adaptive, samples, floor):
    def total(logits, labels, alpha, where):
        losses = rll_jax.reflective_cross_entropy(
            logits, labels, alpha=alpha, form=form, adaptive=adaptive, floor=floor,
            reflective_samples=samples, key=KEY, where=where,
        )  # fmt: skip
        return losses @ jnp.arange(1.0, SIZE + 1), losses

    return jax.jit(jax.grad(total, has_aux=True))


@functools.partial(jax.jit, static_argnums=1)
def drawn(where, samples):
    rows = jnp.arange(SIZE)
    return rll_jax.pairwise_log_likelihood(
        lambda m, _: m, rows, rows, reflective_samples=samples, key=KEY, where=where
    )[0]


@pytest.mark.parametrize(
    ("form", "adaptive", "samples", "floor"),
    [
        *itertools.product(["strong", "weak"], [False, True], [None, 3], [None]),
        ("strong", False, None, 0.02),
        ("strong", False, 1, 0.0),
        ("weak", False, None, 0.0),
    ],
)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**31), scale=st.sampled_from([0.3, 3.0, 40.0]), masked=st.booleans())
def test_values_and_gradients(form, adaptive, samples, floor, seed, scale, masked):
    rng = np.random.default_rng(seed)
    logits = (scale * rng.normal(size=(SIZE, CLASSES))).astype(np.float32).astype(float)
    labels, alphas = rng.integers(CLASSES, size=SIZE), rng.uniform(size=SIZE)
    where = rng.uniform(size=SIZE) < (0.7 if masked else 1)
    gradient, losses = compiled(form, adaptive, samples, floor)(logits, labels, alphas, where)

    partners = [np.flatnonzero(where)] * SIZE if samples is None else drawn(where, samples).tolist()
    if floor is None:
        floor = 0 if adaptive or (form == "strong" and samples is None) else 0.01 / CLASSES
    rest = (labels, alphas, where, partners, form, adaptive, floor)
    expected, tests = transcription(logits, *rest)
    np.testing.assert_allclose(losses, expected, rtol=1e-5, atol=2e-5 * max(scale, 1))

    slopes = np.zeros_like(logits)
    for index in np.ndindex(logits.shape):
        nudge = np.zeros_like(logits)
        nudge[index] = 1e-5
        up, down = (transcription(logits + x, *rest, tests)[0] for x in (nudge, -nudge))
        slopes[index] = (up - down) @ np.arange(1, SIZE + 1) / 2e-5
    np.testing.assert_allclose(gradient, slopes, atol=3e-4)


@pytest.fixture
def example():
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(SIZE, CLASSES)), rng.integers(CLASSES, size=SIZE)
    table = np.array([[log_p(row, label) for row in logits] for label in labels])
    return logits, labels, table


def test_equation_6_as_printed(example):
    logits, labels, table = example
    reflected, _ = rll_jax.pairwise_log_likelihood(
        lambda row, label: jax.nn.log_softmax(row)[label], logits, labels
    )
    np.testing.assert_allclose(reflected, table, rtol=1e-5)
    paired = -rll_jax.reflective_cross_entropy(logits, labels, alpha=0.0).mean()
    weak = rll_jax.reflective_cross_entropy(logits, labels, alpha=1.0, form="weak", floor=0.0)
    independent = weak.mean() + paired
    off_diagonal = table[~np.eye(SIZE, dtype=bool)].sum()
    np.testing.assert_allclose(paired, SIZE * independent - off_diagonal / SIZE, rtol=1e-4)


def test_equation_9_is_the_diagnostic(example):
    logits, labels, table = example
    expected = np.log(np.exp(table).mean(1))
    np.testing.assert_allclose(rll_jax.log_reflective_probability(logits, labels), expected, 1e-5)
    np.testing.assert_allclose(rll_jax.input_use(logits, labels), table.diagonal() - expected, 1e-4)
    blind = np.tile(logits[0], (SIZE, 1))
    np.testing.assert_allclose(rll_jax.input_use(blind, labels), 0, atol=1e-6)


@pytest.mark.parametrize("form", ["strong", "weak"])
@pytest.mark.parametrize("adaptive", [False, True])
def test_the_general_loss_agrees_with_the_one_for_classes(example, form, adaptive):
    logits, labels, table = example
    options = {"form": form, "adaptive": adaptive, "alpha": 0.3}
    np.testing.assert_allclose(
        rll_jax.reflective_loss(table.diagonal(), table, log_floor=np.log(0.05), **options),
        rll_jax.reflective_cross_entropy(logits, labels, floor=0.05, **options),
        rtol=1e-5,
    )


def test_the_ranking_identity_holds_only_while_the_adaptive_test_is_true(example):
    own, other, alpha = example[2].diagonal(), np.roll(example[2], 1, 1).diagonal(), 0.3
    loss = rll_jax.reflective_loss(own, other[:, None], alpha=alpha)
    mixture = (1 - alpha) * -own + alpha * rll_jax.ranking_loss(own, other)
    assert 0 < (own <= other).sum() < SIZE
    np.testing.assert_allclose(mixture - loss, np.where(own <= other, 0, alpha * own), atol=1e-6)
