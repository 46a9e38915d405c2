"""Texts that are exact copies of earlier ones: they are pointed out, or counted once."""

import numpy as np

from rll_jax import notes
from rll_jax.estimators.topics.options import TopicOptions
from rll_jax.preprocessing.documents import Documents

# With more copies than this, intervals are too narrow by enough to matter.
_HARMFUL_SHARE = 0.05


def are_counted(documents: Documents, options: TopicOptions) -> np.ndarray:
    """Whether each whole text counts in shares and effects: it has topics, and is not left out."""
    if options.deduplicate:
        return documents.is_text_placed & ~documents.are_texts_copies
    return documents.is_text_placed


def distinct_rows(documents: Documents, options: TopicOptions) -> np.ndarray:
    """Those of the documents to learn from."""
    if not options.deduplicate or not documents.are_texts_copies.any():
        return np.arange(len(documents))
    return np.flatnonzero(~documents.are_texts_copies[documents.text_numbers])


def without(documents: Documents, options: TopicOptions) -> Documents:
    """The documents to learn from."""
    return documents.take(distinct_rows(documents, options)) if options.deduplicate else documents


def tell(documents: Documents, options: TopicOptions, *, are_inferred: bool = False) -> None:
    """Says how many there are. Where intervals rest on them, many are a warning."""
    if options.deduplicate and documents.texts is None:
        notes.unused("counts have no texts to compare", deduplicate=True)
    marks = documents.are_texts_copies
    if not marks.any():
        return
    said = f"{marks.sum():,} of {len(marks):,} texts are exact copies of earlier ones"
    if options.deduplicate:
        notes.add(f"{said}, and were counted once.")
        return
    said += ". They count as further evidence, unless `deduplicate=True` counts each text once."
    if marks.mean() <= _HARMFUL_SHARE:
        notes.add(said)
    elif are_inferred:
        notes.warn(said)
    else:
        notes.doubt(said)
