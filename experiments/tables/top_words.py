"""Table 4 of *Learning with Reflective Likelihoods*: five topics of each model, drawn at random."""

import pathlib
from typing import Any

import numpy as np

import rll_jax

from . import autoencoders, cells

PRINTED = {
    "lda": (
        "israel israeli jews arab state peace land jewish write policy",
        "pay tax insurance money write care year article health rate",
        "car drive engine buy write speed article light dealer driver",
        "offer sale condition mouse best old excellent tape month trade",
        "game team year win play season player fan write baseball",
    ),
    "vae": (
        "write article thanks want try need help buy work really",
        "write article thanks thing really look buy drive gun problem",
        "thanks run work write problem program software drive buy computer",
        "write article buy drive thanks problem car try want help",
        "armenians armenian kill turkish say child war government live attack",
    ),
    "iwae": (
        "game play team player year write article better win baseball",
        "god christian jesus faith bible truth church christ believe christianity",
        "write article car thanks buy problem game bike team player",
        "armenians armenian turks turkish government israel state genocide attack serve",
        "thanks buy write car article phone appreciate drive sale run",
    ),
    "rae": (
        "god christian jesus life faith church believe bible christ christianity",
        "game team play player win score year season hit toronto",
        "gun weapon say kill police come carry crime health criminal",
        "card drive windows mode driver problem pc disk printer scsi",
        "government key clipper chip secure encryption escrow law enforcement security",
    ),
}


def run(
    workdir: pathlib.Path,
    *,
    seeds: int = 1,
    data_dir: str | None = None,
    epochs: int = autoencoders.EPOCHS,
) -> str:
    """Returns top words beside the printed ones, as Markdown. It shares Table 2's measurements."""
    rows = []
    for name, printed in PRINTED.items():
        for seed in range(seeds):
            if name == "lda":
                found = _lda_run(workdir, data_dir, seed)
            else:
                found = autoencoders.neural_run(workdir, data_dir, name, 1, epochs, seed)
            chosen = np.random.default_rng(seed).permutation(found["top_words"])[: len(printed)]
            rows += [[name.upper(), " ".join(x), y] for x, y in zip(chosen, printed, strict=True)]
    return cells.markdown(["Model", "A topic of ours", "A printed topic"], rows)


def _lda_run(workdir: pathlib.Path, data_dir: str | None, seed: int) -> dict[str, Any]:
    def measure() -> dict[str, Any]:
        train, _ = autoencoders.standard_newsgroups(data_dir)
        model = rll_jax.TopicModel("lda", num_topics=15, random_state=seed)
        return {"top_words": model.fit(train.counts, vocabulary=train.vocabulary).top_words()}

    return cells.cell(workdir, measure, model="lda", seed=seed)
