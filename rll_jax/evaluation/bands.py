"""How sure a dynamic topic model is of a word's probability in each period."""

import numpy as np
from scipy import special


def word_bands(
    probabilities: np.ndarray,
    word_embeddings: np.ndarray,
    tokens: np.ndarray,
    step_std: float,
    words: np.ndarray,
    level: float = 0.9,
) -> tuple[np.ndarray, np.ndarray]:
    """Uncalibrated bands from a Laplace approximation to one topic's embedding along time.

    Each token of the topic is evidence about its embedding in that period, and the random walk
    passes evidence between periods, so bands widen over gaps and thin periods. Word embeddings and
    the tokens' topics are taken as known: the bands are the least uncertainty there is.

    Args:
        probabilities: [T, V] the topic's words in each period.
        word_embeddings: [V, E].
        tokens: [T] how many training tokens the topic explains.
        step_std: The deviation of one step of the embedding's walk.
        words: [n] word numbers.
        level: The probability inside a band.

    Returns:
        The low and the high ends, each [T, n].
    """
    overall = probabilities.mean(0, dtype=np.float64)
    centred = word_embeddings - overall @ word_embeddings
    information, axes = np.linalg.eigh((centred.T * overall) @ centred)
    variances = _smoothed_variances(np.outer(tokens, information.clip(0)), step_std**2)
    offsets = word_embeddings[words] - (probabilities @ word_embeddings)[:, None]
    log_std = np.sqrt(np.einsum("tne,te->tn", (offsets @ axes) ** 2, variances))
    width = np.exp(np.minimum(special.ndtri(0.5 + level / 2) * log_std, 50))
    return probabilities[:, words] / width, np.minimum(probabilities[:, words] * width, 1)


def _smoothed_variances(precisions: np.ndarray, step_variance: float) -> np.ndarray:
    """The posterior variances of random walks that are observed with [T, E] precisions."""

    def passed_on(observed: np.ndarray) -> np.ndarray:
        received = np.zeros_like(observed)
        for t in range(1, len(observed)):
            known = received[t - 1] + observed[t - 1]
            received[t] = known / (1 + step_variance * known)
        return received

    total = precisions + passed_on(precisions) + passed_on(precisions[::-1])[::-1]
    return 1 / np.maximum(total, 1e-6)
