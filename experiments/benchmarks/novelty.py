"""How well a topic model finds the texts of a subject that was withheld from its training."""

import functools
import tempfile
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import rll_jax
from rll_jax.data import corpora
from rll_jax.datasets import downloads
from rll_jax.workflows import apply

from .. import cli
from ..tables import cells


class Trial(NamedTuple):
    """Training texts, later ones, which of those are of the withheld subject, and the options."""

    train: list[str]
    later: list[str]
    is_new: np.ndarray
    options: dict[str, object]


def _newsgroups(prefix: str, data_dir: str | None) -> Trial:
    train, test = corpora.read_corpus("20newsgroups", data_dir=data_dir)
    assert test and train.texts and train.groups and test.texts and test.groups
    kept = [
        x
        for x, group in zip(train.texts, train.groups, strict=True)
        if not group.startswith(prefix)
    ]
    return Trial(kept, test.texts, np.char.startswith(test.groups, prefix), {"num_topics": 30})


def _clinc(options: dict[str, object], data_dir: str | None) -> Trial:
    table = pd.read_csv(downloads.data_folder(data_dir) / "short-texts/clinc150.csv.gz")
    train, test = table.query("split == 'train' and label != 'oos'"), table.query("split == 'test'")
    return Trial([*train["text"]], [*test["text"]], (test["label"] == "oos").to_numpy(), options)


def _reviews(data_dir: str | None) -> Trial:
    path = downloads.data_folder(data_dir) / "research/alexa_reviews.tsv.gz"
    table = pd.read_csv(path, sep="\t").fillna("").drop_duplicates("verified_reviews")
    texts, is_new = table["verified_reviews"], table["variation"].str.contains("Fire TV").to_numpy()
    is_later = is_new | (np.arange(len(table)) % 4 == 0)
    return Trial([*texts[~is_later]], [*texts[is_later]], is_new[is_later], {"num_topics": 12})


TRIALS: dict[str, Callable[[str | None], Trial]] = {
    "rec": functools.partial(_newsgroups, "rec"),
    "sci": functools.partial(_newsgroups, "sci"),
    "clinc": functools.partial(_clinc, {}),
    "clinc_encoder": functools.partial(_clinc, {"encoder": "auto"}),
    "fire_tv": _reviews,
}


def run(
    *, rows: Sequence[str] = tuple(TRIALS), seeds: int = 3, data_dir: str | None = None
) -> None:
    """Fits ETM without the subject, and has `rll-apply --report` read later texts with it.

    Args:
        rows: What is withheld: newsgroups, CLINC150's out-of-scope queries, or a product's reviews.
        seeds: How many fits each figure is a mean of.
        data_dir: Where the data is; by default RLL_JAX_DATA_DIR.
    """
    cells.check_rows(rows, TRIALS)
    table = []
    for name in rows:
        trial = TRIALS[name](data_dir)
        with tempfile.TemporaryDirectory() as folder:
            auc, themes, found, right = np.transpose(
                [_measure(trial, x, folder) for x in range(seeds)]
            )
        percents = (cells.spread(100 * x, 0) for x in (found, right))
        table.append([f"`{name}`", cells.spread(auc, 3), cells.spread(themes, 1), *percents])
    header = [
        "Withheld",
        "AUC",
        "Themes",
        "Its texts in a theme, %",
        "Themes' texts that are its, %",
    ]
    cells.print_table(header, table)


def _measure(trial: Trial, seed: int, folder: str) -> tuple[float, int, float, float]:
    model = rll_jax.TopicModel(random_state=seed).set_params(**trial.options)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(trial.train).save(f"{folder}/model")
    pd.DataFrame({"row": range(len(trial.later)), "text": trial.later}).to_parquet(
        f"{folder}/later.parquet"
    )
    apply.run(
        model_dir=f"{folder}/model",
        data=f"{folder}/later.parquet",
        text_column="text",
        id_column="row",
        output=f"{folder}/out.csv",
        report=f"{folder}/report",
    )
    auc = roc_auc_score(trial.is_new, pd.read_csv(f"{folder}/out.csv")["novelty"])
    members = pd.read_csv(f"{folder}/report/new_theme_texts.csv")
    hits = trial.is_new[members["id"].to_numpy(int)].sum()
    return auc, members["theme"].nunique(), hits / trial.is_new.sum(), hits / max(len(members), 1)


if __name__ == "__main__":
    cli.launch(run)
