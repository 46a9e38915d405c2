"""Chooses which of a corpus's words make its vocabulary."""

import numpy as np

from rll_jax import notes
from rll_jax.errors import InputError

DEFAULT_MAX_WORDS = 10_000
_DEFAULT_MAX_SHARE = 0.7


def prune(
    words: list[str],
    frequency: np.ndarray,
    size: int,
    max_words: int | None,
    min_documents: int | None,
    max_share: float | None,
    protected: np.ndarray,
) -> list[int]:
    """Returns the positions of the words to keep, in alphabetical order, and notes the rest.

    `frequency` is how many of the `size` documents hold each word. The words that are
    `protected` are never too rare. See `Vocabulary.fit`.
    """
    if not words:
        raise InputError(
            f"The {size:,} documents hold no words but stop words and numbers. "
            "Check the texts, `stop_words` and `tokenizer`."
        )
    if min_documents is None:
        min_documents = min(1 if size < 50 else 2 if size < 1000 else 5, int(frequency.max()))
    rare = (frequency < min_documents) & ~protected
    if max_share is None:
        too_many = 2 * np.sum(frequency / size > _DEFAULT_MAX_SHARE) >= np.sum(~rare)
        max_share = 1.0 if size < 50 or too_many else _DEFAULT_MAX_SHARE
    common = ~rare & (frequency / size > max_share)
    usable = sorted(np.flatnonzero(~rare & ~common).tolist(), key=words.__getitem__)
    ranked = np.lexsort((-frequency[usable], ~protected[usable]))[: max_words or DEFAULT_MAX_WORDS]
    kept = [usable[rank] for rank in np.sort(ranked)]
    reasons = {
        f"in fewer than {min_documents} documents (`min_documents`)": rare.sum(),
        f"in over {max_share:.0%} of the documents (`max_share`)": common.sum(),
        "beyond the most widespread (`max_words`)": len(usable) - len(kept),
    }
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
    if not kept:
        raise InputError(f"No word is left: there are {dropped}.")
    summary = f"Kept {len(kept):,} of {len(words):,} distinct words"
    notes.add(f"{summary}; left out {dropped}." if dropped else f"{summary}.")
    return kept
