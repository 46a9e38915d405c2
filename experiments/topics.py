"""rll-topics: from raw text to a saved topic model and a report."""

import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from rll_jax.data import corpora, files, tables
from rll_jax.errors import InputError
from rll_jax.estimators.topic_model import TopicModel
from rll_jax.estimators.topics import RECIPES
from rll_jax.training import processes
from rll_jax.training import workdir as workdirs

from . import cli, topic_outputs
from .documents import Documents, has_long_texts

_VALIDATION_SHARE = 0.1
_COMPARED = ("completion_perplexity", "npmi", "diversity")


def run(
    *,
    data: str = "sample",
    text_column: str | None = None,
    time_column: str | None = None,
    group_column: str | None = None,
    vocabulary_file: str | None = None,
    paragraphs: bool | None = None,
    stop_words: str = "english",
    model: str = "etm",
    num_topics: Sequence[int] | None = None,
    test_data: str | None = None,
    test_share: float = 0.1,
    track_words: Sequence[str] = (),
    seed: int = 0,
    workdir: str | None = None,
    data_dir: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Fits a topic model, scores it on held-out documents and writes a report.

    The same command resumes an interrupted run.

    Args:
        data: A table, a file with one document per line, a folder or archive of texts, word counts,
            or a name: sample, 20newsgroups, 20newsgroups_standard, un_debates or tfds:NAME.
        text_column: By name or position; by default the column with the most text.
        time_column: The dates, for --model=dynamic_etm.
        group_column: A column to compare the topics' shares by, such as a country.
        vocabulary_file: The words of a file of counts; by default the one beside it.
        paragraphs: Whether to model paragraphs, not whole texts. By default yes if the median text
            has over 5,000 characters.
        stop_words: english, none, or a file of words to drop.
        model: etm, lda, neural or dynamic_etm.
        num_topics: A number, or several to choose from on validation documents. By default half
            the square root of the number of documents, from 5 to 50.
        test_data: Documents to score on. By default the data's own test set, else a held-out share.
        test_share: The share of the texts to hold out when there is no test set; 0 trains on all.
        track_words: Words to follow along time, and to list the nearest words of.
        seed: Seeds the held-out texts and the fit.
        workdir: Where the results go; by default a folder under runs/ named after the settings.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
        **options: Arguments of `TopicModel` and of `read_table`.

    Returns:
        What metrics.json holds.
    """
    cli.check_options(options, TopicModel, tables.read_table)
    if model not in RECIPES:
        raise InputError(f"--model must be one of {', '.join(RECIPES)}, not {model!r}.")
    if not 0 <= test_share < 1 or seed < 0:
        raise InputError("--test_share must be at least 0 and below 1, and --seed at least 0.")
    dated = RECIPES[model].dated
    if time_column is not None and not dated:
        raise InputError(
            f"--model={model} is static and would not use --time_column. Choose "
            f"--model=dynamic_etm, or compare its shares by date with --group_column={time_column}."
        )
    reading = {"text_column": text_column, "time_column": time_column, "data_dir": data_dir}
    reading |= {"vocabulary_file": vocabulary_file, **cli.pick(options, tables.read_table)}
    corpus, test_corpus = corpora.read_corpus(data, group_column=group_column, **reading)
    if test_data is not None:
        parts = corpora.read_corpus(test_data, **reading)
        test_corpus = parts[1] or parts[0]
    paragraphs = has_long_texts(corpus) if paragraphs is None else paragraphs
    form: dict[str, Any] = {"dated": dated, "paragraphs": paragraphs}
    form["day_first"] = options.get("day_first")
    everything = Documents.of(corpus, name=str(data), **form)
    if test_corpus is None:
        train, test = everything.hold_out(test_share, seed)
    else:
        train, test = everything, Documents.of(test_corpus, name=str(test_data or data), **form)
    cli.tell(everything.corpus.notes + test.corpus.notes)

    usual = np.clip(round(len(train) ** 0.5 / 2), 5, 50)
    counts = np.unique(usual if num_topics is None else num_topics).tolist()
    if not counts:
        raise InputError("--num_topics needs a number, or several with commas between them.")
    given = cli.pick(options, TopicModel)
    recipe = {**given, "stop_words": _stop_words(stop_words), "random_state": seed}
    job = {"model": model, "num_topics": counts, "seed": seed}
    identity = train.inputs(), train.dates
    folder = cli.choose_workdir(workdir, "topics", job | recipe, *identity)

    def fit(documents: Documents, count: int, stage: str) -> TopicModel:
        estimator = TopicModel(model, num_topics=count, workdir=folder / stage, **recipe)
        vocabulary = documents.corpus.vocabulary
        return estimator.fit(documents.inputs(), times=documents.dates, vocabulary=vocabulary)

    with workdirs.claim(folder, job, *identity):
        comparison = []
        if len(counts) > 1:
            smaller, validation = train.hold_out(_VALIDATION_SHARE, seed)
            for count in counts:
                candidate = fit(smaller, count, f"comparison/{count}")
                scores = topic_outputs.held_out_scores(candidate, validation)
                if not scores:
                    raise InputError("There is too little text to compare several --num_topics.")
                scores |= topic_outputs.topic_scores(candidate, smaller)[0]
                comparison.append({"num_topics": count} | {k: scores[k] for k in _COMPARED})
        best = min(comparison, key=lambda row: row["completion_perplexity"], default=None)
        fitted = fit(train, int(best["num_topics"]) if best else counts[0], "training")
        if not processes.is_first():
            return {}
        fitted.save(folder / "model")
        cli.tell(fitted.notes_)
        settings: dict[str, Any] = {"data": data, **reading}
        settings |= {"group_column": group_column, "paragraphs": paragraphs}
        settings |= {"test_data": test_data, "test_share": test_share, "stop_words": stop_words}
        # Several topic counts may each resolve a default differently.
        resolved = {} if comparison else fitted.settings_
        settings |= given | resolved | job | {"track_words": track_words or None}
        metrics = topic_outputs.write(folder, fitted, everything, train, test, settings, comparison)
    _print(fitted, metrics, folder)
    return metrics


def _stop_words(choice: str) -> str | list[str] | None:
    if choice in ("english", "none"):
        return None if choice == "none" else choice
    if not pathlib.Path(choice).is_file():
        raise InputError(f"--stop_words takes english, none or a file, and {choice} is no file.")
    with files.open_text(choice) as file:
        return file.read().replace(",", " ").split()


def _print(model: TopicModel, metrics: dict[str, Any], folder: pathlib.Path) -> None:
    print()
    for topic, words in enumerate(model.top_words(8)):
        print(f"{topic:>4}  {' '.join(words)}")
    print()
    for name, value in metrics.items():
        if isinstance(value, int | float):
            print(f"{name:<24}{value:.4g}")
    print(f"\nReport: {folder / 'report.html'}\nModel:  {folder / 'model'}")


def main() -> None:
    """The entry point."""
    cli.launch(
        run, TopicModel, tables.read_table, skip=("random_state", "expect"), distributed=True
    )


if __name__ == "__main__":
    main()
