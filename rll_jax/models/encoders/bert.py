"""*BERT* (Devlin and others), pooled as in *Sentence-BERT* (Reimers and Gurevych)."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from rll_jax.models.encoders import layers


class Tokens(NamedTuple):
    """R rows of L tokens. A row holds several windows of text, which cannot see each other.

    Attributes:
        ids: [R, L] numbers in the tokenizer's vocabulary.
        positions: [R, L] each token's place in its window.
        windows: [R, L] its window's number in the batch, and -1 for padding.
    """

    ids: Any
    positions: Any
    windows: Any


class Block(nn.Module):
    """Attention and a feed-forward layer, each normalised afterwards."""

    heads: int
    hidden: int
    epsilon: float

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        """Maps [R, L, D] tokens to the same shape."""
        x += layers.Attention(self.heads, name="attention")(x, x, mask)
        x = layers.norm(self.epsilon, "attention_norm")(x)
        x += layers.FeedForward(self.hidden, name="feed_forward")(x)
        return layers.norm(self.epsilon, "feed_forward_norm")(x)


class Bert(nn.Module):
    """BERT, RoBERTa or XLM-RoBERTa.

    Attributes:
        vocabulary: The number of distinct tokens.
        positions: The number of position embeddings.
        width: The length of a token's vector.
        depth: The number of blocks.
        heads: Attention heads in a block.
        hidden: The feed-forward layers' width.
        epsilon: That of the layer normalisations.
        pooling: "mean" of a window's tokens, or its first, "cls".
    """

    vocabulary: int
    positions: int
    width: int
    depth: int
    heads: int
    hidden: int
    epsilon: float = 1e-12
    pooling: str = "mean"

    @nn.compact
    def __call__(self, tokens: Tokens, count: int | None = None) -> jax.Array:
        """Returns [count, D] the vectors of the first so many windows; by default R of them."""
        count = count or len(tokens.ids)
        x = nn.Embed(self.vocabulary, self.width, name="words")(tokens.ids)
        x += nn.Embed(self.positions, self.width, name="places")(tokens.positions)
        x = layers.norm(self.epsilon, "norm")(x)
        mask = tokens.windows[:, :, None] == tokens.windows[:, None]
        for k in range(self.depth):
            x = Block(self.heads, self.hidden, self.epsilon, name=f"block_{k}")(x, mask)
        is_pooled = (tokens.positions == 0) | (self.pooling == "mean")
        owners = jnp.where(is_pooled, tokens.windows, -1).ravel()
        sums = jax.ops.segment_sum(x.reshape(-1, self.width), owners, count)
        return sums / jax.ops.segment_sum(jnp.ones((len(owners), 1)), owners, count).clip(1)
