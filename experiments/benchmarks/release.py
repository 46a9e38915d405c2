"""Whole jobs here and in an earlier release, each in a new process with nothing compiled."""

import os
import pathlib
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rll_jax.data import corpora
from rll_jax.datasets import downloads
from rll_jax.errors import InputError

from .. import cli
from ..tables import cells
from . import timing, topic_splits

_SCRIPT = """
import pathlib, pickle, time
from rll_jax import TopicModel
counts, texts = pickle.loads(pathlib.Path("../data.pickle").read_bytes())
{before}
start = time.perf_counter()
{timed}
print(time.perf_counter() - start)
"""
_BRIEF = "model = TopicModel({!r}, epochs=1, start='random').fit(texts[5000:])"
# What comes first, and what is timed. Or else a binary, and its flags.
JOBS: dict[str, tuple[str, str] | list[str]] = {
    "fit_etm": ("", "TopicModel('etm').fit(counts)"),
    "score_lda": (_BRIEF.format("lda"), "model.evaluate(texts[:5000])"),
    "score_etm": (_BRIEF.format("etm"), "model.evaluate(texts[:5000])"),
    "classify": ["classify", "--data=../rows.csv", "--label_column=label"],
    "topics": ["topics", "--data=../texts.csv"],
}


def run(
    *,
    release: str | None = None,
    rows: Sequence[str] = tuple(JOBS),
    rounds: int = 3,
    data_dir: str | None = None,
) -> None:
    """Times fitting and scoring topics of 20 Newsgroups, and two whole binaries.

    rll-classify gets 10,000 rows of adult, and rll-topics 2,000 posts as long as news articles.

    Args:
        release: Where `pip install --no-deps --target` put the earlier release.
        rows: The jobs.
        rounds: How often each is timed.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
    """
    cells.check_rows(rows, JOBS)
    if release is None or not pathlib.Path(release, "rll_jax").is_dir():
        raise InputError("--release must be a folder that holds the package rll_jax.")
    counts = topic_splits.load("20newsgroups", 2000, validation=False, data_dir=data_dir).train
    texts, table = corpora.read_corpus("20newsgroups", data_dir=data_dir)[0].texts, []
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "data.pickle").write_bytes(pickle.dumps((counts, texts)))
        adult = pd.read_csv(downloads.data_folder(data_dir) / "tables/adult.csv.gz", nrows=10_000)
        adult.to_csv(f"{folder}/rows.csv", index=False)
        articles = [text for text in texts or () if 1200 < len(text) < 5000][::2][:2000]
        pd.DataFrame({"text": articles}).to_csv(f"{folder}/texts.csv", index=False)
        paths = os.environ.get("PYTHONPATH", ""), str(pathlib.Path(release).absolute())
        for row in rows:
            turns = [[_seconds(row, x, folder) for x in paths] for _ in range(rounds)]
            ours, theirs = np.transpose(turns)
            seconds = (f"{np.median(x):.1f}" for x in (ours, theirs))
            table.append([f"`{row}`", *seconds, timing.median_and_range(ours / theirs)])
    cells.print_table(["Job", "Seconds", "The release's", "Ours over the release's"], table)


def _seconds(row: str, path: str, parent: str) -> float:
    job, folder = JOBS[row], tempfile.mkdtemp(dir=parent)
    command = ["-m", f"rll_jax.experiments.{job[0]}", *job[1:]]
    if isinstance(job, tuple):
        command = ["-c", _SCRIPT.format(before=job[0], timed=job[1])]
    environment = os.environ | {"PYTHONPATH": path, "XDG_CACHE_HOME": folder}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    start = time.perf_counter()
    said = subprocess.check_output([sys.executable, *command], cwd=folder, env=environment)
    return float(said) if isinstance(job, tuple) else time.perf_counter() - start


if __name__ == "__main__":
    cli.launch(run)
