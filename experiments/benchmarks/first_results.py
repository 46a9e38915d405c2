"""How long a user waits for a table's first results, beside CatBoost and pandas."""

import functools
import os
import pathlib
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn import datasets

from rll_jax import Classifier
from rll_jax.datasets import downloads

from .. import cli
from ..tables import cells
from . import table_peers, timing

_MOST_ROWS = 1500
# In each, the label is the last column.
_TABLES = (
    *("adult", "german", "glass", "hypothyroid", "oil-spill", "phoneme"),
    *("shuttle_train", "smog", "winequality-white"),
)
_ONE_ROW = "import pandas, {}; {}.predict_proba(pandas.read_csv('row.csv'))"
# Each job's command, and its peer's.
_COMMANDS = {
    "one_row": (
        ["-c", _ONE_ROW.format("rll_jax", "rll_jax.load('model')")],
        ["-c", _ONE_ROW.format("catboost", "catboost.CatBoostClassifier().load_model('peer')")],
    ),
    "apply": (
        ["-m", "rll_jax.experiments.apply", "--model_dir=model", "--data=rows.csv"],
        ["-c", "import pandas; pandas.read_csv('rows.csv').to_csv('copy.csv', index=False)"],
    ),
}
JOBS = ("small_tables", *_COMMANDS)


def run(*, rows: Sequence[str] = JOBS, rounds: int = 3, data_dir: str | None = None) -> None:
    """Times each job in a new process, with nothing compiled.

    Args:
        rows: small_tables is the CPU time of a dozen fits. one_row is starting, loading a model
            and scoring a row. apply is rll-apply on 400,000 x 20, beside pandas copying the file.
        rounds: How often each is timed.
        data_dir: Where the tables are; by default RLL_JAX_DATA_DIR, else the user's cache.
    """
    cells.check_rows(rows, JOBS)
    table = []
    with tempfile.TemporaryDirectory() as folder:
        if {*rows} & {*_COMMANDS}:
            _write_models_and_rows(pathlib.Path(folder))
        for row in rows:
            if row in _COMMANDS:
                programs = [functools.partial(_launch, x, folder) for x in _COMMANDS[row]]
                ours, theirs = timing.in_turns(programs, rounds)
            else:
                fit = functools.partial(timing.in_new_process, _cpu_seconds, data_dir)
                ours, theirs = np.transpose([(fit(True), fit(False)) for _ in range(rounds)])
            seconds = (f"{np.median(x):.1f}" for x in (ours, theirs))
            table.append([f"`{row}`", *seconds, timing.median_and_range(ours / theirs)])
    cells.print_table(["Job", "Seconds", "The peer's", "Ours over the peer's"], table)


def _cpu_seconds(data_dir: str | None, is_ours: bool) -> float:
    folder = downloads.data_folder(data_dir) / "tables"
    tables = [pd.read_csv(folder / f"{name}.csv.gz") for name in _TABLES]
    bundled = datasets.load_wine, datasets.load_breast_cancer, datasets.load_iris
    tables += [load(as_frame=True).frame for load in bundled]
    tables = [table.sample(min(len(table), _MOST_ROWS), random_state=0) for table in tables]
    models = [Classifier() if is_ours else table_peers.CatBoost(0) for _ in tables]
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for model, table in zip(models, tables, strict=True):
            model.fit(table.iloc[:, :-1], table.iloc[:, -1])
    return time.process_time() - start


def _write_models_and_rows(folder: pathlib.Path) -> None:
    from catboost import CatBoostClassifier

    values, labels = datasets.make_classification(
        405_000, 20, n_informative=10, weights=[0.9], random_state=0
    )
    table = pd.DataFrame(values.round(4)).add_prefix("x")
    known = table[:5000], labels[:5000]
    Classifier().fit(*known).save(folder / "model")
    peer = CatBoostClassifier(verbose=0, allow_writing_files=False)
    peer.fit(*known).save_model(str(folder / "peer"))
    table[:1].to_csv(folder / "row.csv", index=False)
    table[5000:].to_csv(folder / "rows.csv", index=False)


def _launch(arguments: list[str], folder: str) -> None:
    environment = os.environ | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=folder)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    subprocess.check_output([sys.executable, *arguments], cwd=folder, env=environment)


if __name__ == "__main__":
    cli.launch(run)
