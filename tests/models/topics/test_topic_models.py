"""Each packed computation against a dense transcription of its formula."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse, special, stats

from rll_jax import training
from rll_jax.models import autoencoder
from rll_jax.models.topics import bags, etm, lda, neural_topic, topic_penalties
from rll_jax.training import packing

D, V, K, S = 6, 40, 3, 4
KEY = jax.random.key(0)
DENSE = np.random.default_rng(0).poisson(np.linspace(0.2, 1.5, D)[:, None], (D, V))
COUNTS = sparse.csr_matrix(DENSE)
BATCH = packing.pack(COUNTS, np.arange(D), 8, 24)
MODULES = {
    "neural": neural_topic.NeuralTopicModel(V, K, (5, 7)),
    "etm": etm.ETM(V, K, 4, etm.Encoder(V, (5,), 3, 2.0)),
    "published_etm": etm.ETM(V, K, 4, etm.Encoder(V, (5, 5), 0, 1.0), word_bias=False),
}


def random_params(module):
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(lambda: module.init(KEY, BATCH, KEY, 1))
    return jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype(np.float32), shapes)


def dense_probabilities(model, proportions):
    if isinstance(model, etm.ETM):
        logits = model.word_embeddings @ model.topic_embeddings.T + model.bias
        return proportions @ jax.nn.softmax(logits, 0).T
    hidden = proportions
    for layer in model.decoder:
        hidden = jnp.tanh(layer(hidden))
    return jax.nn.softmax(hidden @ model.output_kernel.T + model.output_bias)


@pytest.mark.parametrize(
    ("name", "objective"),
    [("neural", "rae"), ("etm", "rae"), ("etm", "iwae"), ("published_etm", "vae")],
)
def test_the_loss_and_its_gradient_equal_dense_ones(name, objective):
    module = MODULES[name]
    criterion = autoencoder.Criterion(objective, alpha=0.5, adaptive=False)

    def packed(params):
        return bags.Autoencoding(criterion, S)(module.bind(params), BATCH, KEY, 0)[0]

    def dense(params):
        model, (draw_key, partner_key) = module.bind(params), jax.random.split(KEY)
        draws = model(BATCH, draw_key, S).draws
        log_probabilities = jnp.log(dense_probabilities(model, jax.nn.softmax(draws.z)))
        pairs = jnp.einsum("nv,msv->nms", np.pad(DENSE, [(0, 2), (0, 0)]), log_probabilities)
        rows = np.arange(8)
        losses, _ = criterion(
            criterion.draw_partners(partner_key, rows < D),
            draws,
            pairs[rows, rows],
            lambda m: pairs[rows[:, None], m],
            where=rows < D,
        )
        return losses.sum() / D

    found, wanted = (jax.jit(jax.value_and_grad(f))(random_params(module)) for f in (packed, dense))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4), found, wanted)


def test_warm_up_raises_the_weight_of_the_kl_to_one():
    module = MODULES["neural"]
    loss = bags.Autoencoding(autoencoder.Criterion("vae"), kl_warmup_steps=4)
    at = jax.jit(lambda step: loss(module.bind(random_params(module)), BATCH, KEY, step))
    for step, weight in [(0, 0.25), (3, 1), (100, 1)]:
        value, metrics = jax.device_get(at(step))
        assert value == pytest.approx(-metrics["bound"] - (1 - weight) * metrics["kl"], rel=1e-5)


def test_penalties_follow_their_formulas():
    rng = np.random.default_rng(0)
    topics, table = rng.dirichlet(np.ones(5), K).T, rng.uniform(-1, 1, (4, 4))
    corpus = topic_penalties.CorpusSummary(10.0, 7.0, jnp.array(table), jnp.array([0, 1, 2, 3, -1]))
    unit = topics / np.linalg.norm(topics, axis=0)
    cosine = (unit.T @ unit)[np.triu_indices(K, 1)].mean()
    different = 1 - np.eye(4)
    association = np.mean(
        [np.average(table, weights=np.outer(t, t) * different) for t in topics[:4].T]
    )
    found = topic_penalties.Penalties(0.5, 2.0, 3.0)(jnp.log(topics), corpus)
    wanted = 7 * (2 * cosine - 3 * association) - 0.5 * np.log(topics).sum() / 10
    assert found == pytest.approx(wanted, rel=1e-5)
    assert topic_penalties.Penalties()(jnp.log(topics), corpus) == 0


def expected_log(x, axis):
    return special.digamma(x) - special.digamma(x.sum(axis, keepdims=True))


def test_digamma_equals_scipys():
    x = np.geomspace(1e-4, 1e9, 200, dtype=np.float32)
    np.testing.assert_allclose(jax.jit(lda.digamma)(x), special.digamma(x), rtol=1e-6, atol=2e-5)


START = np.random.default_rng(2).gamma(1.0, 2.0, (V, K)).astype(np.float32)


@pytest.mark.parametrize("mean_topics", [True, False])
def test_ldas_e_step_equals_the_textbook_one(mean_topics):
    prior, topics = 0.3, START + 0.1
    log_topics = np.log(topics / topics.sum(0)) if mean_topics else expected_log(topics, 0)
    posterior = np.ones((D, K))
    for _ in range(5):
        shares = special.softmax(expected_log(posterior, 1)[:, None] + log_topics, -1)
        posterior = prior + np.einsum("dv,dvk->dk", DENSE, shares)
    logs = expected_log(posterior, 1)
    shares = special.softmax(logs[:, None] + log_topics, -1)
    bounds = np.einsum("dv,dvk->d", DENSE, shares * (logs[:, None] + log_topics - np.log(shares)))
    bounds += special.gammaln(K * prior) - K * special.gammaln(prior) + (prior - 1) * logs.sum(1)
    bounds += [stats.dirichlet(x).entropy() for x in posterior]

    counts, found = jax.jit(lda.LDA(prior, 0.1, 5, mean_topics).expected_counts)(START, BATCH)
    np.testing.assert_allclose(counts, np.einsum("dv,dvk->vk", DENSE, shares), rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(found[:D], bounds, rtol=1e-4)


def test_batch_lda_does_not_depend_on_the_batches_and_equals_a_whole_stochastic_step():
    model = lda.LDA(0.3, 0.1, 5, True)

    def run(step, batch_size):
        state = training.TrainState.create(START, model_state=np.zeros_like(START))
        batches = packing.Packer(COUNTS, batch_size).batches
        return training.train(step, state, batches, epochs=4, key=KEY)

    in_parts, whole = (
        run(lda.BatchStep(model, 3), 2),
        run(lda.StochasticStep(model, 1, jnp.ones_like), D),
    )
    np.testing.assert_allclose(in_parts.state.params, whole.state.params, rtol=1e-3, atol=1e-5)
    assert (np.diff([epoch["bound"] for epoch in in_parts.history]) > 0).all()


def test_gamma_draws_have_the_right_distribution_and_are_independent_within_a_row():
    shapes = np.float32([[0.04, 0.5, 3.0, 4000.0], [1.0, 1.0, 1.0, 1.0]])
    draws = np.asarray(lda.log_gamma_draws(jax.random.key(0), shapes, 5000), float)
    for logs, shape in zip(draws[0].T, shapes[0], strict=True):
        assert stats.kstest(logs, stats.loggamma(shape).cdf).pvalue > 0.001
    np.testing.assert_allclose(np.corrcoef(draws[1].T), np.eye(4), atol=0.05)
