"""Table 2 of *Learning with Reflective Likelihoods*: a neural topic model under each objective."""

import functools
import pathlib
from typing import Any

import rll_jax
from rll_jax.data import corpora

from . import cells

# Perplexity, completion perplexity and KL, for each objective and number of samples.
PRINTED = {
    ("vae", 1): (841, 911, 2.3),
    ("iwae", 1): (820, 884, 2.8),
    ("rae", 1): (809, 875, 3.0),
    ("vae", 100): (818, 886, 3.1),
    ("iwae", 100): (780, 838, 3.5),
    ("rae", 100): (763, 822, 4.0),
}
EPOCHS = 200
_SCORING_SAMPLES = 50
_SCORES = {"perplexity": 0, "completion_perplexity": 0, "kl": 1, "active_units": 1}


def run(
    workdir: pathlib.Path, *, seeds: int = 3, data_dir: str | None = None, epochs: int = EPOCHS
) -> str:
    """Returns test scores beside the printed ones, as Markdown.

    A step with 100 samples costs about 100 times as much, so those rows get one seed and a
    fiftieth of the epochs, with one row at 1 sample and as few epochs to compare them with.
    """
    short = max(epochs // 50, 1)
    plan = [(objective, 1, epochs, seeds) for objective, samples in PRINTED if samples == 1]
    plan += [("iwae", 1, short, 1)]
    plan += [(objective, 100, short, 1) for objective, samples in PRINTED if samples == 100]
    rows = []
    for objective, samples, length, repeats in plan:
        runs = [
            neural_run(workdir, data_dir, objective, samples, length, seed)
            for seed in range(repeats)
        ]
        scores = [cells.spread((r[name] for r in runs), n) for name, n in _SCORES.items()]
        printed = " / ".join(map(str, PRINTED[objective, samples]))
        rows.append([objective.upper(), samples, length, repeats, *scores, printed])
    header = ["Objective", "Samples", "Epochs", "Seeds", "Perplexity", "Completion", "KL"]
    return cells.markdown([*header, "Active units", "Printed (200 epochs)"], rows)


def neural_run(
    workdir: pathlib.Path,
    data_dir: str | None,
    objective: str,
    samples: int,
    epochs: int,
    seed: int,
    **options: Any,
) -> dict[str, Any]:
    """Returns the scores and top words of the paper's model, fitting it unless they are kept."""
    settings = {"objective": objective, "samples": samples, "epochs": epochs, "seed": seed}
    settings |= options

    def measure() -> dict[str, Any]:
        train, test = standard_newsgroups(data_dir)
        model = rll_jax.TopicModel(
            "neural",
            num_topics=15,
            objective=objective,
            importance_samples=samples,
            batch_size=200,
            epochs=epochs,
            random_state=seed,
            workdir=workdir / "-".join(map(str, ("neural", *settings.values()))),
            **options,
        ).fit(train.counts, vocabulary=train.vocabulary)
        scores = model.evaluate(test.counts, importance_samples=_SCORING_SAMPLES)
        return {**scores, "top_words": model.top_words()}

    return cells.cell(workdir, measure, **settings)


@functools.cache
def standard_newsgroups(data_dir: str | None) -> Any:
    """Returns the training and test counts that neural topic model papers report on."""
    return corpora.read_corpus("20newsgroups_standard", data_dir=data_dir)
