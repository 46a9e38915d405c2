"""The classifier on real tables beside scikit-learn, and what each default for tables is worth."""

import functools
import pathlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble, linear_model, model_selection, pipeline, preprocessing

from rll_jax import Classifier
from rll_jax.data import imbalance
from rll_jax.datasets import downloads
from rll_jax.evaluation.classification import scores
from rll_jax.training import splits

from .. import cli
from ..tables import cells

Labelled = tuple[np.ndarray, np.ndarray]

MODELS: dict[str, Callable[..., Any]] = {
    "Default": Classifier,
    "Balanced batches, cross-entropy": functools.partial(Classifier, "cross_entropy"),
    "Logistic regression, class-weighted": lambda random_state: pipeline.make_pipeline(
        preprocessing.StandardScaler(),
        linear_model.LogisticRegression(class_weight="balanced", max_iter=1000),
    ),
    "HistGradientBoosting, class-weighted": functools.partial(
        ensemble.HistGradientBoostingClassifier, class_weight="balanced"
    ),
}
ABLATIONS = {
    "Default with cross-entropy": functools.partial(
        Classifier, "cross_entropy", least_per_batch=2.0
    ),
    "Default on plain batches": functools.partial(Classifier, least_per_batch=0.0),
}


def run(
    *,
    validation: bool = False,
    seeds: int = 3,
    workdir: str = "runs/tables",
    data_dir: str | None = None,
) -> None:
    """Prints balanced accuracy. Needs tables/shuttle_*.csv.gz and tables/winequality-white.csv.gz.

    Args:
        validation: Score on folds of the training rows, with more tables and with ablations.
        seeds: How many seeds each figure is a mean of.
        workdir: Where measurements are kept.
        data_dir: Where the tables are; by default RLL_JAX_DATA_DIR, else the user's cache.
    """
    folder = downloads.data_folder(data_dir) / "tables"
    by_seed = [dict(_splits(folder, validation, seed)) for seed in range(seeds)]
    rows = []
    for model, make in (MODELS | ABLATIONS if validation else MODELS).items():
        rows.append([model])
        for table in by_seed[0]:
            results = [
                cells.cell(
                    workdir,
                    functools.partial(_measure, make(random_state=seed), *split[table]),
                    model=model,
                    table=table,
                    seed=seed,
                    validation=validation,
                )
                for seed, split in enumerate(by_seed)
            ]
            rows[-1].append(cells.spread(100 * x["balanced_accuracy"] for x in results))
    print(cells.markdown(["", *by_seed[0]], rows))
    print(f"\nHardware: {cells.hardware()}.")


def _measure(model: Any, train: Labelled, test: Labelled) -> dict[str, float]:
    return scores(test[1], model.fit(*train).predict(test[0]))


def _splits(
    folder: pathlib.Path, validation: bool, seed: int
) -> Iterator[tuple[str, tuple[Labelled, Labelled]]]:
    wine = _read(folder / "winequality-white.csv.gz", header=None)
    real = {
        "Shuttle": (_read(folder / "shuttle_train.csv.gz"), _read(folder / "shuttle_test.csv.gz")),
        # One test set for every seed, so that validation never touches it.
        "White wine": _take(wine, *splits.by_class(wine[1], 0.25, seed=0)),
    }
    if not validation:
        yield from real.items()
        return
    for name, (train, _) in real.items():
        with warnings.catch_warnings(action="ignore"):
            folds = list(
                model_selection.StratifiedKFold(3, shuffle=True, random_state=0).split(*train)
            )
        yield name, _take(train, *folds[seed % 3])
    generate = functools.partial(datasets.make_classification, 12_000, random_state=0)
    for name, data, counts in [
        ("Breast cancer", datasets.load_breast_cancer(return_X_y=True), [12, 250]),
        ("Clusters", generate(20, n_informative=6, n_classes=4), [2500, 600, 100, 25]),
        ("Noisy linear", generate(30, n_clusters_per_class=1, class_sep=0.5), [4000, 80]),
    ]:
        used = imbalance.draw(data[1], np.arange(len(counts)), np.array(counts), seed=seed)
        yield name, _take(data, used, np.setdiff1d(np.arange(len(data[1])), used))


def _read(path: pathlib.Path, **options: Any) -> Labelled:
    frame = pd.read_csv(path, **options)
    return frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1].to_numpy()


def _take(data: Labelled, train: np.ndarray, test: np.ndarray) -> tuple[Labelled, Labelled]:
    return (data[0][train], data[1][train]), (data[0][test], data[1][test])


if __name__ == "__main__":
    cli.launch(run)
