"""A small residual network for colour photos, after *Deep Residual Learning* (He and others)."""

import functools

import flax.linen as nn
import jax

from rll_jax.models.classification.networks import MLP
from rll_jax.models.maps import folded

# The first map is about this many cells high, whatever the photos' size.
_FIRST_SIDE = 16


class ResNet(nn.Module):
    """Stages that each halve the map, and add to it what their 3 x 3 convolutions find.

    Attributes:
        num_classes: The number of logits.
        channels: Each stage's width.
        hidden: The widths of any dense layers before the logits.
        dropout: The rate before and after each of those.
        dtype: The type that the layers compute in. Parameters and logits stay float32.
    """

    num_classes: int
    channels: tuple[int, ...] = (32, 64, 128)
    hidden: tuple[int, ...] = ()
    dropout: float = 0.0
    dtype: str = "float32"

    @nn.compact
    def __call__(self, images: jax.Array, *, train: bool = False) -> jax.Array:
        """Takes [B, H, W, C] images."""
        norm = functools.partial(nn.BatchNorm, not train, momentum=0.95, dtype=self.dtype)
        convolve = functools.partial(nn.Conv, use_bias=False, dtype=self.dtype)
        x = folded(images, max(min(images.shape[1:3]) // _FIRST_SIDE, 1))
        for stage, width in enumerate(self.channels):
            x = convolve(width, (1, 1))(folded(x)) if stage else convolve(width, (3, 3))(x)
            x = inner = nn.relu(norm()(x))
            for _ in range(2 if stage == 1 else 1):
                inner = nn.relu(norm()(convolve(width, (3, 3))(inner)))
            x += inner
        x = nn.Dropout(self.dropout, deterministic=not train)(x.mean((1, 2)))
        return MLP(self.num_classes, self.hidden, self.dropout, self.dtype)(x, train=train)
