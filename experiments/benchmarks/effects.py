"""How often the intervals of `TopicModel.effects` hold an effect that was planted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

import rll_jax
from rll_jax.datasets import sample_corpus

from .. import cli
from ..tables import cells

_THEMES = [theme.steady.split() for theme in sample_corpus.THEMES.values()]
_WORDS = [word for theme in _THEMES for word in theme]
_TOPICS = np.array([np.isin(_WORDS, theme) / len(theme) for theme in _THEMES])
# The mean shares on each side. One topic gains what another loses, and the rest have no effect.
_MEANS = {"a": np.full(8, 0.125), "b": 0.125 + np.array([0.05, -0.05, *[0] * 6])}


def run(
    *,
    models: Sequence[str] = ("lda", "etm"),
    speakers: Sequence[int] = (12, 60),
    seeds: int = 3,
    draws: int = 200,
) -> None:
    """Fits a model to one planted corpus, and estimates the effects in many others.

    Args:
        models: Static topic models.
        speakers: How many clusters a corpus has. Each has 2 to 39 texts of 100 words.
        seeds: How many fits each figure is a mean of.
        draws: How many corpora each fit is tried on.
    """
    table = []
    for name in models:
        found = []
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            model = rll_jax.TopicModel(name, num_topics=8, random_state=seed)
            model.fit(_corpus(rng, 100)[0], vocabulary=_WORDS)
            found.append([_coverage(model, rng, count, draws) for count in speakers])
        for count, figures in zip(speakers, np.transpose(found, (1, 2, 0)), strict=True):
            table.append([f"`{name}`", count, *(cells.spread(100 * x, 1) for x in figures)])
    header = ["Model", "Speakers", "Planted effects", "Absent effects", "All, with no `cluster`"]
    print(cells.markdown(header, table))


def _corpus(rng: np.random.Generator, speakers: int) -> tuple[np.ndarray, pd.DataFrame]:
    speaker = np.repeat(np.arange(speakers), rng.integers(2, 40, speakers))
    sides = np.where(np.arange(speakers) % 3, "a", "b")
    habits = np.array([rng.dirichlet(30 * _MEANS[side]) for side in sides])
    shares = np.array([rng.dirichlet(3 * habit) for habit in habits[speaker]])
    metadata = pd.DataFrame({"speaker": speaker, "side": sides[speaker]})
    return rng.multinomial(100, shares @ _TOPICS), metadata


def _coverage(
    model: rll_jax.TopicModel, rng: np.random.Generator, speakers: int, draws: int
) -> tuple[float, float, float]:
    truth = (_MEANS["b"] - _MEANS["a"])[(model.topic_word_ @ _TOPICS.T).argmax(1)]
    held = np.zeros((2, len(truth)))
    for _ in range(draws):
        counts, metadata = _corpus(rng, speakers)
        for row, cluster in enumerate(("speaker", None)):
            found = model.effects(counts, metadata, "side", cluster=cluster)
            held[row] += ((found["low"] < truth) & (truth < found["high"])).to_numpy() / draws
    return held[0, truth != 0].mean(), held[0, truth == 0].mean(), held[1].mean()


if __name__ == "__main__":
    cli.launch(run)
