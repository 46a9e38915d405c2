"""The built-in classifier networks. Each maps a batch to [B, classes] logits."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rll_jax.models.classification.convolution import ConvPool
from rll_jax.models.classification.ramps import with_ramps


class CNN(nn.Module):
    """The network of *Learning with Reflective Likelihoods*: 5 x 5 convolutions, each pooled.

    Attributes:
        num_classes: The number of logits.
        channels: Each convolution's width.
        hidden: Each dense layer's width.
        dropout: The rate on the last convolution's channels and on the dense layers.
        dtype: The type that the layers compute in. Parameters and logits stay float32.
    """

    num_classes: int
    channels: tuple[int, ...] = (10, 20)
    hidden: tuple[int, ...] = (50,)
    dropout: float = 0.5
    dtype: str = "float32"

    @nn.compact
    def __call__(self, images: jax.Array, *, train: bool = False) -> jax.Array:
        """Takes [B, H, W, C] images."""
        x = images
        for features in self.channels:
            # A small map is padded, or the convolutions would leave too little of it.
            padding = [(2, 2 + (size == 1)) if size < 12 else (0, 0) for size in x.shape[1:3]]
            x = jnp.pad(x.astype(self.dtype), [(0, 0), *padding, (0, 0)])
            x = nn.relu(ConvPool(features)(x))
        x = nn.Dropout(self.dropout, broadcast_dims=(1, 2), deterministic=not train)(x)
        return MLP(self.num_classes, self.hidden, self.dropout, self.dtype)(x, train=train)


class MLP(nn.Module):
    """Dense ReLU layers. With none it is a logistic regression.

    Attributes:
        num_classes: The number of logits.
        hidden: Each layer's width.
        dropout: The rate after each layer.
        dtype: The type that the layers compute in. Parameters and logits stay float32.
    """

    num_classes: int
    hidden: tuple[int, ...] = (128, 128)
    dropout: float = 0.0
    dtype: str = "float32"

    @nn.compact
    def __call__(self, inputs: jax.Array, *, train: bool = False) -> jax.Array:
        """Takes [B, ...] inputs, and flattens them."""
        x = inputs.reshape(len(inputs), -1)
        for features in self.hidden:
            x = nn.relu(nn.Dense(features, dtype=self.dtype)(x))
            x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return nn.Dense(self.num_classes, dtype=self.dtype)(x).astype(jnp.float32)


class EmbeddingMLP(nn.Module):
    """An MLP that also sees each number as a few ramps, and so can act on a sharp limit.

    These are the piecewise linear embeddings of *On Embeddings for Numerical Features in Tabular
    Deep Learning* (Gorishniy, Rubachev and Babenko). Set the "knots" with `knots` before training.

    Attributes:
        mlp: The layers.
        embedded: The features that are numbers.
        pieces: The ramps of each.
    """

    mlp: MLP
    embedded: tuple[int, ...]
    pieces: int

    @nn.compact
    def __call__(self, inputs: jax.Array, *, train: bool = False) -> jax.Array:
        """Takes [B, F] inputs."""
        knots = self.variable("knots", "at", jnp.zeros, (self.pieces + 1, len(self.embedded))).value
        return self.mlp(with_ramps(inputs, self.embedded, knots), train=train)

    @nn.nowrap
    def knots(self, sample: np.ndarray) -> dict[str, np.ndarray]:
        """Quantiles of [N, F] inputs. A value that fills most rows leaves half to the others."""
        levels = np.linspace(0, 1, self.pieces + 1)
        found = np.zeros((len(levels), len(self.embedded)), np.float32)
        for place, feature in enumerate(self.embedded):
            values, counts = np.unique(sample[:, feature], return_counts=True)
            ranks = np.cumsum(counts / counts.sum() + 1 / len(counts))
            found[:, place] = np.interp(ranks[0] + levels * np.ptp(ranks), ranks, values)
        return {"at": found}
