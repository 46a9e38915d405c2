"""Each loss against its definition, as a float64 sum over every pair of examples."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import optimize, special, stats

import rll_jax

SIZE, WIDTH = 6, 4
KEY = jax.random.key(3)
RNG = np.random.default_rng(0)
X, OTHER = RNG.normal(size=(2, SIZE, WIDTH)).astype(np.float32)
LABELS = np.array([0, 0, 2, 0, 1, 0])  # The last class is absent.
ONE_HOT = np.eye(WIDTH)[LABELS]
SOFT = 0.7 * ONE_HOT + 0.3 * ONE_HOT[::-1]
YES = (RNG.random((SIZE, WIDTH)) < [0.5, 0.3, 0.8, 0]).astype(int)
WHERE = np.array([True, True, True, False, True, True])


def classes(logits, labels, *, over, alpha, form="strong", floor=0.0):
    log_p = special.log_softmax(logits, 1)
    floored = np.logaddexp(log_p, np.log(floor)) if floor else log_p
    losses = []
    for n, label in enumerate(labels):
        if form == "weak":
            pairs = floored @ label if over == "inputs" else labels @ floored[n]
            term = pairs.mean()
        elif over == "inputs":
            term = label @ special.logsumexp(floored, 0, 1 / len(labels))
        else:
            term = special.logsumexp([special.logsumexp(floored[n], b=y) for y in labels])
            term -= np.log(len(labels))
        losses.append(alpha * term - label @ log_p[n])
    return np.array(losses)


def sigmoid(logits, labels, **options):
    pairs = np.stack([0 * logits, logits], -1), np.stack([1 - labels, labels], -1)
    return np.transpose([classes(*(x[:, k] for x in pairs), **options) for k in range(WIDTH)])


def squared(predictions, targets, *, over, alpha, scale):
    table = np.array([[stats.norm.logpdf(y, x, scale).sum() for y in targets] for x in predictions])
    term = special.logsumexp(table, 1 if over == "targets" else 0) - np.log(len(table))
    return alpha * term - table.diagonal()


def contrast(mean, noise):
    std = np.exp(mean[:, ::-1] / 40 - 0.5)
    table = np.array([stats.norm.logpdf(z, mean, std).sum(1) for z in mean + std * noise])
    return table.diagonal() - special.logsumexp(table, 1) + np.log(len(table))


def our_contrast(mean, noise, **options):
    log_std = mean[:, ::-1] / 40 - 0.5
    z = mean + jnp.exp(jnp.nan_to_num(log_std)) * jnp.nan_to_num(noise)
    return rll_jax.code_contrast(z, mean, log_std, **options)


def any_likelihood(logits, labels, *, where=None, axis_name=None):
    def log_prob(row, label):
        return jax.nn.log_softmax(row)[label]

    reflected, pairs = rll_jax.pairwise_log_likelihood(
        log_prob, logits, labels, over="targets", where=where, axis_name=axis_name
    )
    own = jax.vmap(log_prob)(jnp.nan_to_num(logits), labels)
    return rll_jax.reflective_loss(
        own, reflected, alpha=1.0, adaptive=False, where=where, reflected_where=pairs
    )


def case(ours, theirs, labels, **options):
    return functools.partial(ours, **options), functools.partial(theirs, **options), labels


def integers(logits, labels, **options):
    return classes(logits, np.eye(WIDTH)[labels], **options)


softmax = rll_jax.reflective_cross_entropy
binary = rll_jax.reflective_sigmoid_cross_entropy
numbers = rll_jax.reflective_squared_error
FULL, HALF = {"over": "targets", "alpha": 1.0}, {"over": "inputs", "alpha": 0.5}
PART = {"over": "targets", "alpha": 0.6}
CASES = {
    "targets": case(softmax, integers, LABELS, **FULL),
    "targets, in part": case(softmax, integers, LABELS, **PART),
    "targets, weak": case(softmax, integers, LABELS, **FULL, form="weak", floor=0.01),
    "soft targets": case(softmax, classes, SOFT, **FULL),
    "soft targets, in part": case(softmax, classes, SOFT, **PART),
    "soft inputs": case(softmax, classes, SOFT, **HALF),
    "soft inputs, weak": case(softmax, classes, SOFT, **HALF, form="weak", floor=0.01),
    "any likelihood": (any_likelihood, functools.partial(integers, **FULL), LABELS),
    "sigmoid": case(binary, sigmoid, YES, **FULL),
    "sigmoid, soft": case(binary, sigmoid, 0.9 * YES + 0.05, **PART),
    "sigmoid, inputs": case(binary, sigmoid, YES, **HALF),
    "squared": case(numbers, squared, OTHER, **FULL, scale=1.5),
    "squared, inputs": case(numbers, squared, OTHER, **HALF, scale=np.arange(1.0, 5)),
    "contrast": (our_contrast, contrast, OTHER),
}
every_case = pytest.mark.parametrize("name", CASES)


def weighted(values):
    return (values.T * np.arange(1.0, len(values) + 1)).sum()


@functools.cache
def compiled(name, shards=None):
    def total(x, labels, where):
        loss = functools.partial(CASES[name][0], axis_name=shards and "shards")
        if shards:
            parts = (a.reshape(shards, -1, *a.shape[1:]) for a in (x, labels, where))
            mapped = jax.vmap(lambda x, y, w: loss(x, y, where=w), axis_name="shards")(*parts)
            values = mapped.reshape(-1, *mapped.shape[2:])
        else:
            values = loss(x, labels, where=where)
        return weighted(values), values

    return jax.jit(jax.grad(total, has_aux=True))


@every_case
@pytest.mark.parametrize("scale", [0.3, 30])
@pytest.mark.parametrize("where", [WHERE, np.ones(SIZE, bool)])
def test_values_and_gradients_whatever_the_padding_holds(name, scale, where):
    _, definition, labels = CASES[name]
    padded = np.where(where, labels.T, np.nan if labels.dtype.kind == "f" else -1).T

    def expected(x):
        found = definition(x.reshape(X.shape)[where], labels[where])
        values = np.zeros((SIZE, *found.shape[1:]))
        values[where] = found
        return values

    x = np.float64(scale * X).ravel()
    gradient, values = compiled(name)(np.where(where[:, None], scale * X, np.nan), padded, where)
    # A squared error is a difference of large numbers.
    slack = 2e-5 * max(scale, 1) ** (2 if "squared" in name else 1)
    np.testing.assert_allclose(values, expected(x), rtol=1e-5, atol=slack)
    steps = 1e-5 * np.eye(len(x))
    slopes = [weighted(expected(x + step) - expected(x - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(gradient.ravel(), slopes, rtol=1e-4, atol=5e-4)


@every_case
def test_shards_give_the_global_batch(name):
    arguments = X, CASES[name][2], np.arange(SIZE) > 1  # The first shard holds only padding.
    for whole, split in zip(compiled(name)(*arguments), compiled(name, 3)(*arguments), strict=True):
        np.testing.assert_allclose(split, whole, rtol=1e-4, atol=1e-5)


@every_case
@pytest.mark.parametrize("where", [WHERE, np.arange(SIZE) == 2, np.zeros(SIZE, bool)])
def test_finite_at_extremes(name, where):
    x = X * (1e3 if name == "contrast" else 1e6)
    gradient, values = compiled(name)(x, CASES[name][2], where)
    assert np.isfinite(values).all() and np.isfinite(gradient).all()
    assert not values[~where].any() and not gradient[~where].any()


@pytest.mark.parametrize("name", ["targets", "sigmoid", "squared", "contrast"])
def test_forward_mode_and_second_derivatives(name):
    loss, _, labels = CASES[name]
    with jax.enable_x64():
        check_grads(jax.jit(lambda x: loss(x, labels)), (np.float64(X),), order=2)


@pytest.mark.parametrize("over", ["inputs", "targets"])
@pytest.mark.parametrize("options", [{"adaptive": True}, {"reflective_samples": 3, "key": KEY}])
def test_one_hot_labels_are_integers_and_both_are_the_general_loss(over, options):
    draws = {name: x for name, x in options.items() if name != "adaptive"}

    @jax.jit
    def three_ways(logits):
        log_p = jax.nn.log_softmax(logits)
        reflected, pairs = rll_jax.pairwise_log_likelihood(
            lambda row, y: row[y], log_p, LABELS, over=over, where=WHERE, **draws
        )
        general = rll_jax.reflective_loss(
            log_p[np.arange(SIZE), LABELS], reflected, alpha=0.8, adaptive="adaptive" in options,
            log_floor=np.log(0.01), where=WHERE, reflected_where=pairs,
        )  # fmt: skip
        rest = {"over": over, "alpha": 0.8, "floor": 0.01, "where": WHERE, **options}
        return general, softmax(logits, LABELS, **rest), softmax(logits, ONE_HOT, **rest)

    general, *others = three_ways(X)
    np.testing.assert_allclose(others, [general] * 2, rtol=1e-5, atol=1e-6)


def test_alpha_defaults_to_1_over_targets_and_to_a_half_over_inputs():
    np.testing.assert_allclose(
        softmax(X, LABELS, over="targets"), integers(X, LABELS, **FULL), 0, 1e-5
    )
    np.testing.assert_allclose(softmax(X, LABELS), integers(X, LABELS, **HALF), 0, 1e-5)
    np.testing.assert_allclose(binary(X, YES), sigmoid(X, YES, **FULL), 0, 1e-5)


@pytest.mark.parametrize("batch", [64, 2048])
def test_correction_is_the_power_of_the_odds_that_is_divided_out(batch):
    """A model with no input sees a class of 1 in 500, which most small batches lack."""
    labels = np.random.default_rng(0).random((400_000 // batch, batch)) < 1 / 500

    @jax.jit
    @jax.grad
    def slope(logit, correction):
        def one(y):
            return binary(jnp.full(batch, logit), y, correction=correction).sum()

        return jax.vmap(one)(labels).sum()

    log_odds = special.logit(labels.mean())
    for correction in (0.0, 0.25, 0.5, 0.75, 1.0):
        best = optimize.brentq(slope, -9.0, 3.0, (correction,), xtol=1e-3)
        slack = 0.01 if correction in (0, 1) else 0.07
        assert 1 - best / log_odds == pytest.approx(correction, abs=slack)


def test_a_segmentation_is_one_batch_of_pixels_and_unknown_labels_are_masked():
    known = RNG.random(X.shape) < 0.7
    shaped = (a.reshape(1, 2, 3, WIDTH) for a in (X, np.where(known, YES, -1), known))
    found = binary(next(shaped), next(shaped), where=next(shaped)).reshape(X.shape)
    for k, kept in enumerate(known.T):
        pairs = np.stack([0 * X[kept, k], X[kept, k]], 1)
        np.testing.assert_allclose(
            found[kept, k], classes(pairs, np.eye(2)[YES[kept, k]], **FULL), atol=1e-5
        )
    assert not found[~known].any()


@pytest.mark.parametrize(("loss", "labels"), [(binary, YES[:, 0]), (softmax, SOFT)])
@pytest.mark.parametrize("bad", [-1, 2, np.nan])
def test_a_bad_label_is_nan_alone_and_is_not_counted(loss, labels, bad):
    logits = X if labels.ndim == 2 else X[:, 0]
    found = loss(logits, np.where(WHERE, labels.T, bad).T, over="targets")
    assert np.isnan(found[~WHERE]).all()
    np.testing.assert_allclose(
        found[WHERE], loss(logits, labels, over="targets", where=WHERE)[WHERE]
    )


def test_impossible_classes_and_certain_answers_are_finite():
    logits = np.where(ONE_HOT + np.roll(ONE_HOT, 1, 1), X, -np.inf)
    for loss, x, labels in [
        (softmax, logits, ONE_HOT),
        (binary, np.where(YES, np.inf, -np.inf), YES),
    ]:
        for options in (FULL, PART, HALF):
            value, gradient = jax.value_and_grad(lambda x: loss(x, labels, **options).sum())(x)  # noqa: B023
            assert np.isfinite(value) and np.isfinite(gradient).all()


def test_the_scale_is_learned_as_the_deviation_of_the_noise():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=500)
    targets = truth + 0.5 * rng.normal(size=500)
    slope = jax.jit(jax.grad(lambda scale: numbers(truth, targets, scale=scale, alpha=0.0).sum()))
    assert optimize.brentq(slope, 0.1, 3.0) == pytest.approx((targets - truth).std(), rel=0.01)


@pytest.mark.parametrize("log_std", [-100.0, -8.0, 60.0])
def test_contrast_runs_from_0_to_the_log_of_the_batch(log_std):
    log_stds = np.full_like(X, log_std)
    value = jax.jit(jax.value_and_grad(lambda *x: rll_jax.code_contrast(*x).mean(), (0, 1, 2)))
    found, gradients = value(X + 1000, X + 1000, log_stds)
    assert found == pytest.approx(np.log(SIZE) if log_std < 0 else 0, abs=1e-3)
    assert np.isfinite(gradients).all()


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: softmax(X, LABELS, over="labels"), ValueError),
        (lambda: softmax(X, LABELS, correction=0.5), ValueError),
        (lambda: softmax(X, LABELS, over="targets", correction=-1), ValueError),
        (lambda: softmax(X, ONE_HOT.astype(int)), AssertionError),
        (lambda: rll_jax.focal_loss(X, SOFT), AssertionError),
        (lambda: binary(X[:, :1], YES[:, 0]), AssertionError),
        (lambda: numbers(X[:, :1], X[:, 0], scale=1.0), AssertionError),
        (lambda: numbers(X, X, scale=0.0), ValueError),
        (lambda: numbers(X, X, scale=1.0, over="both"), ValueError),
        (lambda: rll_jax.code_contrast(X, X, X[0]), AssertionError),
    ],
)
def test_bad_arguments_are_refused(call, error):
    with pytest.raises(error):
        call()


def test_a_soft_label_may_be_a_rounding_error_past_one():
    labels = np.float32([1.0000002, 0, 0.5])
    found = rll_jax.reflective_sigmoid_cross_entropy(np.float32([1, -1, 0]), labels)
    exact = rll_jax.reflective_sigmoid_cross_entropy(np.float32([1, -1, 0]), labels.round(3))
    np.testing.assert_allclose(found, exact, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("log_std", [-4, -7, -10, 50])
def test_contrast_of_repeated_examples_stays_in_range_at_any_width(log_std):
    rng = np.random.default_rng(0)
    mean = np.float32(rng.normal(size=(16, 32))).repeat(4, 0)
    z = np.float32(mean + np.exp(log_std) * rng.normal(size=mean.shape))
    found = rll_jax.code_contrast(z, mean, np.full_like(mean, log_std)).mean()
    least = np.log(16) - 0.05 if log_std < 0 else -np.inf
    assert least < found <= np.log(64) + 1e-4
