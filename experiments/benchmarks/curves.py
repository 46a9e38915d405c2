"""How often the bands of `expected_shares` hold a planted curve, and `joint_tests` cry wolf."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

import rll_jax
from rll_jax.datasets import sample_corpus

from .. import cli
from ..tables import cells

_THEMES = [theme.steady.split() for theme in sample_corpus.THEMES.values()]
_WORDS = [word for theme in _THEMES for word in theme]
_TOPICS = np.array([np.isin(_WORDS, theme) / len(theme) for theme in _THEMES])
# The shares of the first topics on each day. The last two topics take what is left.
SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Flat": lambda day: np.full(len(day), 0.1),
    "Line": lambda day: 0.04 + 0.12 * day / 365,
    "Burst": lambda day: 0.04 + 0.2 * np.exp(-0.5 * ((day - 250) / 10) ** 2),
    "Faint burst": lambda day: 0.06 + 0.04 * np.exp(-0.5 * ((day - 100) / 15) ** 2),
    "Step": lambda day: 0.04 + 0.1 * (day > 150),
    "A month high": lambda day: 0.05 + 0.25 * ((day > 30) & (day <= 60)),
}
# The numbers of texts and of speakers, and whether each speaks on one day alone.
DESIGNS = {
    "300 texts": (300, None, False),
    "3,000 texts": (3000, None, False),
    "3,000 by 12 speakers": (3000, 12, False),
    "3,000 by 60 speakers": (3000, 60, False),
    "3,000 in 250 threads of one day": (3000, 250, True),
}


def run(*, designs: Sequence[str] = tuple(DESIGNS), seeds: int = 3, draws: int = 50) -> None:
    """Fits LDA to one planted corpus, and estimates `s(day)` in many others.

    Args:
        designs: The kinds of corpus. A speaker or thread has habits of its own, and is a cluster.
        seeds: How many fits each figure is a mean of.
        draws: How many corpora each fit is tried on.
    """
    cells.check_rows(designs, DESIGNS, "designs")
    figures = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        model = rll_jax.TopicModel("lda", num_topics=len(_TOPICS), random_state=seed)
        model.fit(_corpus(rng, 3000, None, False)[0], vocabulary=_WORDS)
        trials = [[_trial(model, rng, name) for _ in range(draws)] for name in designs]
        figures.append(100 * np.mean(trials, 1))
    by_design = zip(designs, np.transpose(figures, (1, 2, 0)), strict=True)
    rows = [[name, *(cells.spread(x, 1) for x in columns)] for name, columns in by_design]
    cells.print_table(["Corpus", *SHAPES, "Flat rejected", "Burst found"], rows)


def _means(days: np.ndarray) -> np.ndarray:
    planted = np.stack([shape(days) for shape in SHAPES.values()], 1)
    return np.hstack([planted, np.tile((1 - planted.sum(1, keepdims=True)) / 2, 2)])


def _corpus(
    rng: np.random.Generator, texts: int, speakers: int | None, are_brief: bool
) -> tuple[np.ndarray, pd.DataFrame]:
    day, speaker = rng.integers(1, 366, texts), np.arange(texts)
    habits = np.zeros((texts, len(_TOPICS)))
    if speakers:
        speaker = rng.choice(speakers, texts, p=rng.dirichlet(np.full(speakers, 4)))
        day = rng.integers(1, 366, speakers)[speaker] if are_brief else day
        habits = rng.uniform(-0.03, 0.03, (speakers, len(_TOPICS)))
        habits[:, -2:] = -habits[:, :-2].sum(1, keepdims=True) / 2
        habits = habits[speaker]
    shares = np.array([rng.dirichlet(3 * means) for means in _means(day) + habits])
    return rng.multinomial(100, shares @ _TOPICS), pd.DataFrame({"day": day, "speaker": speaker})


def _trial(model: rll_jax.TopicModel, rng: np.random.Generator, design: str) -> list[float]:
    """The share of each curve's days that its band holds, and two tests' verdicts at 5%."""
    counts, metadata = _corpus(rng, *DESIGNS[design])
    planted = (model.topic_word_ @ _TOPICS.T).argmax(1)
    bands = model.expected_shares(counts, metadata, "s(day)", along="day", cluster="speaker")
    shape = planted[bands["topic"]]
    truth = _means(bands["day"].to_numpy())[np.arange(len(bands)), shape]
    held = ((bands["low"] <= truth) & (truth <= bands["high"])).groupby(shape).mean()
    tests = model.joint_tests(counts, metadata, "s(day)", cluster="speaker")
    is_rejected = (tests["p_value"] < 0.05).groupby(planted).mean()
    return [*held[: len(SHAPES)], is_rejected[0], is_rejected[2]]


if __name__ == "__main__":
    cli.launch(run)
