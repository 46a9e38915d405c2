"""Shares each word of some documents out among the topics, and among the parts of split ones.

Axes: D documents have Z entries, one for each of their distinct words. An *atom* is a fitted topic
or a part of a split. They are numbered in that order, and what a user sees are sums of them.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

_ENTRIES_AT_ONCE = 1 << 15
_INFERENCE_STEPS = 15
_PART_PRIOR = 0.3


class Split(NamedTuple):
    """A topic's parts.

    Attributes:
        whole: The atoms that made up the topic.
        sizes: [parts] each one's share of its tokens.
        lifts: [V, parts] how many times likelier a word is in a part than in the whole.
    """

    whole: Sequence[int]
    sizes: np.ndarray
    lifts: np.ndarray

    def tokens(self, counts: sparse.csr_matrix, steps: int = _INFERENCE_STEPS) -> np.ndarray:
        """[D, parts] each part's tokens, with the prior's, given [D, V] those of the whole."""
        prior = _PART_PRIOR * len(self.sizes) * self.sizes
        tokens = prior + np.asarray(counts.sum(1)) * self.sizes
        for _ in range(steps):
            weights = self.weights(tokens)
            tokens = prior + weights * (self.ratios(counts, weights) @ self.lifts)
        return tokens

    def weights(self, tokens: np.ndarray) -> np.ndarray:
        """How much each part draws a document's words, as in LDA's coordinate ascent."""
        return np.exp(special.digamma(tokens + 0.1))

    def ratios(self, counts: sparse.csr_matrix, weights: np.ndarray) -> sparse.csr_matrix:
        """[D, V] each count over the parts' total pull on it."""
        pull = np.einsum("zp,zp->z", weights[owners(counts)], self.lifts[counts.indices])
        return with_entries(counts, counts.data / pull)


@dataclasses.dataclass(frozen=True)
class Assignments:
    """Works out only what is asked of it.

    Attributes:
        counts: [D, V].
        proportions: [D, K] of the fitted topics.
        topic_word: [T, K, V], where a static model has one period.
        periods: [D].
        splits: In the order in which they were made.
    """

    counts: sparse.csr_matrix
    proportions: np.ndarray
    topic_word: np.ndarray
    periods: np.ndarray
    splits: Sequence[Split] = ()

    @functools.cached_property
    def probabilities(self) -> np.ndarray:
        """[Z] of each entry's word, under its document's proportions."""
        result = np.empty(self.counts.nnz, np.float32)
        for period in np.unique(self.periods):
            by_word = np.ascontiguousarray(self.topic_word[period].T, np.float32)
            entries = np.flatnonzero(self._entry_periods == period)
            for some in np.array_split(entries, 1 + len(entries) // _ENTRIES_AT_ONCE):
                shares, words = self.proportions[self._owners[some]], self.counts.indices[some]
                result[some] = np.einsum("zk,zk->z", shares, by_word[words])
        return result.clip(1e-30)

    @property
    def shares(self) -> np.ndarray:
        """[D, atoms]."""
        return self._parts[0]

    def responsibility(self, atoms: Sequence[int]) -> np.ndarray:
        """[Z] the part of each entry that some atoms take together."""
        return self._taken(atoms, self._parts[1])

    def counts_of(self, atoms: Sequence[int]) -> sparse.csr_matrix:
        """[D, V] the tokens that they take."""
        return with_entries(self.counts, self.counts.data * self.responsibility(atoms))

    @functools.cached_property
    def _owners(self) -> np.ndarray:
        return owners(self.counts)

    @functools.cached_property
    def _entry_periods(self) -> np.ndarray:
        return self.periods[self._owners]

    @functools.cached_property
    def _parts(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """All the atoms' shares, and each part's `responsibility`."""
        shares = self.proportions
        of_parts: list[np.ndarray] = []
        for split in self.splits:
            taken = self._taken(split.whole, of_parts)
            tokens = split.tokens(with_entries(self.counts, self.counts.data * taken))
            pulls = split.weights(tokens)[self._owners] * split.lifts[self.counts.indices]
            of_parts += [*(taken * pulls.T / pulls.sum(1))]
            parts = shares[:, split.whole].sum(1, keepdims=True) * tokens / tokens.sum(1)[:, None]
            shares = np.hstack([shares, parts], dtype=shares.dtype)
        return shares, of_parts

    def _taken(self, atoms: Sequence[int], of_parts: list[np.ndarray]) -> np.ndarray:
        total, count = np.zeros(self.counts.nnz, np.float32), self.proportions.shape[1]
        for atom in atoms:
            if atom >= count:
                total += of_parts[atom - count]
            else:
                words = self.topic_word[self._entry_periods, atom, self.counts.indices]
                total += self.proportions[self._owners, atom] * words / self.probabilities
        return total


def with_parts(
    topic_word: np.ndarray, tokens: np.ndarray, splits: Sequence[Split]
) -> tuple[np.ndarray, np.ndarray]:
    """From the fitted topics' [..., K, V] words and [..., K] sizes to those of all the atoms."""
    for split in splits:
        weights = tokens[..., split.whole, None] + np.float32(1e-6)
        whole = (topic_word[..., split.whole, :] * weights).sum(-2, keepdims=True)
        parts = whole * (split.lifts * split.sizes).T
        sizes = parts.sum(-1, keepdims=True)
        topic_word = np.concatenate([topic_word, parts / sizes], -2, dtype=topic_word.dtype)
        tokens = np.concatenate([tokens, sizes[..., 0]], -1, dtype=tokens.dtype)
    return topic_word, tokens


def owners(counts: sparse.csr_matrix) -> np.ndarray:
    """[Z] each entry's document."""
    return np.repeat(np.arange(counts.shape[0], dtype=np.int32), np.diff(counts.indptr))


def with_entries(counts: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    """A matrix with [Z] other values in the same places."""
    return sparse.csr_matrix((values, counts.indices.copy(), counts.indptr.copy()), counts.shape)
