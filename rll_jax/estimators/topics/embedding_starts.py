"""Embeddings whose dot products give chosen topics, as a start for an embedded model."""

import numpy as np
from scipy import optimize, special


def factorise(logits: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Splits [V, K] logits into [V, E] and [K, E] vectors, with E = min(size, V, K).

    Both get entries of the same scale, so that one learning rate suits them.
    """
    words, values, topics = np.linalg.svd(logits - logits.mean(0), full_matrices=False)
    scale, balance = np.sqrt(values), (len(logits) / logits.shape[1]) ** 0.25
    return (words * scale * balance)[:, :size], (topics.T * scale / balance)[:, :size]


def fit_topic_embeddings(topics: np.ndarray, words: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Returns the [K, E] vectors that bring softmax(words @ vector + bias) nearest to each topic.

    Args:
        topics: [V, K] probabilities.
        words: [V, E] word embeddings.
        bias: [V, 1].
    """
    scale = float(np.sqrt(np.square(words).mean())) or 1.0
    words, bias = (words / scale).astype(np.float32), bias.astype(np.float32)
    wanted = topics.T @ words

    def cross_entropy(flat: np.ndarray) -> tuple[float, np.ndarray]:
        vectors = flat.reshape(wanted.shape)
        logits = vectors.astype(np.float32) @ words.T + bias.T
        log_totals = special.logsumexp(logits, 1, keepdims=True)
        gradient = np.exp(logits - log_totals) @ words - wanted
        return log_totals.sum(dtype=float) - (vectors * wanted).sum(), gradient.ravel()

    start = np.zeros(wanted.size)
    found = optimize.minimize(
        cross_entropy, start, jac=True, method="L-BFGS-B", options={"maxiter": 50}
    )
    return found.x.reshape(wanted.shape) / scale
