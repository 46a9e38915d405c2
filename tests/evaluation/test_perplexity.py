"""Importance sampling against integrals that two topics make one-dimensional."""

import jax
import numpy as np
import pytest
from scipy import sparse, special, stats

from rll_jax.evaluation import perplexity
from rll_jax.models.topics import etm, lda
from rll_jax.training import packing

RNG = np.random.default_rng(0)
V = 12
TOPICS = RNG.dirichlet(np.ones(V), 2).T.astype(np.float32)
OBSERVED, HELD_OUT = RNG.poisson(0.4, (2, 16, V))
QUANTILES = (np.arange(4000) + 0.5) / 4000


def infer_lda(params, bags, key, samples):
    return lda.LDA(1.0, 1e-9, 10, True).infer(params, bags, key, samples)


def infer_etm(params, bags, key, samples):
    module = etm.ETM(V, 2, 2, etm.Encoder(V, (3,), 0, 0.8), word_bias=False)
    untrained = module.init(jax.random.key(0), bags, key, 1)["params"]
    embeddings = {"word_embeddings": jax.numpy.log(params), "topic_embeddings": np.eye(2)}
    return module.apply({"params": untrained | embeddings}, bags, key, samples)


def scores(infer, samples):
    halves = perplexity.join_halves(sparse.csr_matrix(OBSERVED), sparse.csr_matrix(HELD_OUT))
    batches, key = packing.Packer(halves, 6).batches(), jax.random.key(0)
    return perplexity.held_out_scores(
        infer, TOPICS, batches, key, num_words=V, importance_samples=samples
    )


@pytest.mark.parametrize(
    ("infer", "prior_quantiles"),
    [
        (infer_lda, QUANTILES),
        (infer_etm, special.expit(stats.norm(0, 0.8 * np.sqrt(2)).ppf(QUANTILES))),
    ],
)
def test_both_perplexities_match_the_exact_ones(infer, prior_quantiles):
    log_words = np.log(TOPICS @ [prior_quantiles, 1 - prior_quantiles])
    first, whole = (
        special.logsumexp(counts @ log_words, 1, b=1 / len(QUANTILES)).sum()
        for counts in (OBSERVED, OBSERVED + HELD_OUT)
    )
    found = scores(infer, 3000)
    tokens = OBSERVED.sum() + HELD_OUT.sum()
    assert found["perplexity"] == pytest.approx(np.exp(-whole / tokens), rel=0.005)
    completion = np.exp((first - whole) / HELD_OUT.sum())
    assert found["completion_perplexity"] == pytest.approx(completion, rel=0.005)


def test_an_encoder_that_ignores_its_input_has_no_active_units():
    found = scores(infer_etm, 3000)
    assert found["active_units"] == 0
    assert found["kl"] == pytest.approx(2 * (np.log(0.8) + 0.5 / 0.64 - 0.5), rel=1e-4)
    assert scores(infer_lda, 3000)["active_units"] == 2
