"""Whether an autoencoder's latent variables carry anything."""

import numpy as np
from numpy.typing import ArrayLike


def active_units(means: ArrayLike, threshold: float = 0.01) -> int:
    """Counts the latent dimensions whose posterior mean varies between examples.

    The measure and its threshold are from *Importance Weighted Autoencoders* (Burda, Grosse and
    Salakhutdinov). A collapsed model has none.

    >>> active_units([[0.0, 3.0], [1.0, 3.0]])
    1

    Args:
        means: [examples, dimensions] posterior means.
        threshold: The variance that makes a dimension active.
    """
    return int((np.var(np.asarray(means), axis=0, dtype=np.float64) > threshold).sum())
