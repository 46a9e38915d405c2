"""Posterior collapse with an LSTM decoder on newsgroup sentences, and what prevents it.

The setting follows *Generating Sentences from a Continuous Space* (Bowman and others), scaled down.
"""

import collections
import functools
import pathlib
import re
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import optax

from rll_jax import training
from rll_jax.data import corpora
from rll_jax.errors import InputError
from rll_jax.models.autoencoder import Criterion

from . import cells
from .sentence_model import END, LATENT, PADDING, SentenceAutoencoder, SentenceObjective, assess

WORDS = 1000
LONGEST = 11
BATCH = 32
STEPS_PER_EPOCH = 250
TEST_SENTENCES = 1000

ROWS: dict[str, dict[str, Any]] = {
    "vae": {"objective": "vae"},
    "vae_warm_up": {"objective": "vae", "warm_up": True},
    "iwae": {"objective": "iwae"},
    "iwae_5_samples": {"objective": "iwae", "samples": 5},
    "rae_0.01": {"objective": "rae", "alpha": 0.01},
    "rae_0.5": {"objective": "rae", "alpha": 0.5},
}
_COLUMNS = {
    "perplexity": ("Perplexity", 1),
    "kl": ("KL", 2),
    "active_units": (f"Active units of {LATENT}", 1),
}


def run(
    workdir: pathlib.Path,
    *,
    seeds: int = 3,
    data_dir: str | None = None,
    epochs: int = 6,
    rows: Sequence[str] = tuple(ROWS),
) -> str:
    """Returns each objective's test perplexity, KL and active units, as Markdown."""
    if unknown := set(rows) - ROWS.keys():
        raise InputError(f"--rows takes {', '.join(ROWS)}, not {min(unknown)!r}.")
    body = []
    for name in rows:
        settings = [{**ROWS[name], "epochs": epochs, "seed": seed} for seed in range(seeds)]
        results = [
            cells.cell(workdir, functools.partial(measure, data_dir, **x), table="collapse", **x)
            for x in settings
        ]
        scores = [cells.spread((x[k] for x in results), n) for k, (_, n) in _COLUMNS.items()]
        body.append([f"`{name}`", *scores])
    table = cells.markdown(["Objective", *(title for title, _ in _COLUMNS.values())], body)
    return f"{epochs * STEPS_PER_EPOCH:,} steps of {BATCH} sentences, {seeds} seed(s).\n\n{table}"


def measure(
    data_dir: str | None,
    *,
    epochs: int,
    seed: int,
    samples: int = 1,
    warm_up: bool = False,
    **criterion: Any,
) -> dict[str, float]:
    """Trains one autoencoder and scores it on test sentences."""
    train, test = _newsgroup_sentences(data_dir)
    module = SentenceAutoencoder(WORDS)
    warm_up_steps = epochs * STEPS_PER_EPOCH * 2 // 3 if warm_up else 0
    objective = SentenceObjective(module, Criterion(**criterion), samples, warm_up_steps)
    init_key, train_key, test_key = jax.random.split(jax.random.key(seed), 3)

    def batches(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).choice(train, (STEPS_PER_EPOCH, BATCH))

    result = training.train(
        training.gradient_step(objective, _OPTIMIZER),
        training.TrainState.create(jax.jit(module.init)(init_key, train[:2]), _OPTIMIZER),
        batches,
        epochs=epochs,
        key=train_key,
    )
    return assess(module, result.state.params, test, test_key)


_OPTIMIZER = optax.chain(optax.clip_by_global_norm(5.0), optax.adam(0.005))


@functools.cache
def _newsgroup_sentences(data_dir: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Distinct short sentences as padded token ids; no test sentence is a training one."""
    train, test = (
        _sentences(part.texts or [])
        for part in corpora.read_corpus("20newsgroups", data_dir=data_dir)
        if part
    )
    test = sorted(set(test) - set(train))
    counts = collections.Counter(word for sentence in train for word in sentence)
    unknown = END + 1
    ids = {
        word: i for i, (word, _) in enumerate(counts.most_common(WORDS - unknown - 1), unknown + 1)
    }

    def encode(sentences: list[tuple[str, ...]]) -> np.ndarray:
        tokens = np.full((len(sentences), LONGEST + 1), PADDING, np.int32)
        for row, sentence in zip(tokens, sentences, strict=True):
            row[: len(sentence) + 1] = [*(ids.get(word, unknown) for word in sentence), END]
        return tokens

    return encode(train), np.random.default_rng(0).permutation(encode(test))[:TEST_SENTENCES]


def _sentences(texts: Sequence[str]) -> list[tuple[str, ...]]:
    parts = (part for text in texts for part in re.split(r"[.!?]\s|\n\n", text.lower()))
    words = (tuple(re.findall(r"[a-z]+(?:'[a-z]+)?", part)) for part in parts if "@" not in part)
    return sorted({sentence for sentence in words if 4 <= len(sentence) <= LONGEST})
