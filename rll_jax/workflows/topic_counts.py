"""How many topics a run fits."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators import options as rules
from rll_jax.estimators.topics import reading
from rll_jax.estimators.topics.estimator import TopicModel
from rll_jax.preprocessing.documents import Documents
from rll_jax.training import splits
from rll_jax.workflows import topic_report

_VALIDATION_SHARE = 0.1
_COMPARED = ("completion_perplexity", "npmi", "diversity")


def candidates(wanted: Sequence[int] | None, num_documents: int, seeded: int) -> list[int]:
    """Those that were asked for, or else one that suits the corpus and leaves unseeded topics."""
    usual = max(np.clip(round(num_documents**0.5 / 2), 5, 50), seeded + 2)
    counts = np.unique(usual if wanted is None else wanted).tolist()
    if not counts:
        raise InputError("`num_topics` needs a number, or several to choose from.")
    return [rules.COUNT.check("num_topics", count) for count in counts]


def split(documents: Documents, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep and to hold out. A text's paragraphs stay together."""
    texts = np.arange(len(documents)) if documents.sources is None else documents.sources
    return splits.by_source(texts, share, seed=seed)


def choose(
    counts: Sequence[int],
    fit: Callable[[Documents, int, str], TopicModel],
    train: Documents,
    options: dict[str, Any],
) -> tuple[int, list[dict[str, float]]]:
    """Fits each to most of the training documents. Returns the best on the rest, and all scores."""
    if len(counts) == 1:
        return counts[0], []
    smaller, validation = map(train.take, split(train, _VALIDATION_SHARE, options["random_state"]))
    rows = []
    with notes.collect(pass_on=False):  # The final fit has notes of its own.
        smaller = reading.with_vocabulary(smaller, options)
        for count in counts:
            candidate = fit(smaller, count, f"comparison/{count}")
            validation = validation.counted(candidate.preprocessor_)
            scores = topic_report.held_out_scores(candidate, validation)
            if not scores:
                raise InputError("There is too little text to compare several `num_topics`.")
            scores |= topic_report.topic_scores(candidate, smaller)[0]
            rows.append({"num_topics": count} | {name: scores[name] for name in _COMPARED})
    best = int(min(rows, key=lambda row: row["completion_perplexity"])["num_topics"])
    if best == counts[-1] or best == counts[0] > 2:
        edge, way = ("largest", "more") if best == counts[-1] else ("smallest", "fewer")
        notes.doubt(
            f"The chosen number of topics, {best}, is at the edge of those tried: it is the "
            f"{edge}. So {way} may fit better still; widen `num_topics`."
        )
    return best, rows
