"""The vision transformer (Dosovitskiy and others), in the form of *DINOv2* (Oquab and others)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from rll_jax.models.encoders import layers


class Block(nn.Module):
    """Attention and a feed-forward layer, each normalised beforehand and scaled afterwards."""

    heads: int
    hidden: int
    epsilon: float

    @nn.compact
    def __call__(self, x: jax.Array, wanted: int) -> jax.Array:
        """Maps [B, T, D] tokens to the first [B, wanted, D]."""
        first, second = (
            self.param(name, nn.initializers.ones, x.shape[-1:])
            for name in ("attention_scale", "feed_forward_scale")
        )
        normed = layers.norm(self.epsilon, "attention_norm")(x)
        read = layers.Attention(self.heads, name="attention")(normed[:, :wanted], normed)
        x = x[:, :wanted] + first * read
        normed = layers.norm(self.epsilon, "feed_forward_norm")(x)
        return x + second * layers.FeedForward(self.hidden, name="feed_forward")(normed)


class VisionTransformer(nn.Module):
    """Reads a picture as square patches, and answers with its class token.

    Attributes:
        patch: A patch's side in pixels.
        width: The length of a token's vector.
        depth: The number of blocks.
        heads: Attention heads in a block.
        hidden: The feed-forward layers' width.
        epsilon: That of the layer normalisations.
        mean: Each colour's mean in the pictures that it was trained on, from 0 to 1.
        std: Their deviations.
    """

    patch: int
    width: int
    depth: int
    heads: int
    hidden: int
    epsilon: float = 1e-6
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)

    @nn.compact
    def __call__(self, pixels: jax.Array) -> jax.Array:
        """Maps uint8 [B, H, W, 3] pictures to [B, D] vectors."""
        side, count = self.patch, len(pixels)
        rows, columns = pixels.shape[1] // side, pixels.shape[2] // side
        x = pixels[:, : rows * side, : columns * side] / 255
        x = (x - jnp.array(self.mean)) / jnp.array(self.std)
        x = x.reshape(count, rows, side, columns, -1).swapaxes(2, 3)
        x = nn.Dense(self.width, name="patches")(x.reshape(count, rows * columns, -1))
        start = self.param("class_token", nn.initializers.zeros, (self.width,))
        x = jnp.hstack([jnp.broadcast_to(start, (count, 1, self.width)), x])
        x += self.param("places", nn.initializers.zeros, x.shape[1:])
        for k in range(self.depth):
            wanted = x.shape[1] if k + 1 < self.depth else 1
            x = Block(self.heads, self.hidden, self.epsilon, name=f"block_{k}")(x, wanted)
        return layers.norm(self.epsilon, "norm")(x[:, 0])
