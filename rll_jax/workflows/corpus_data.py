"""Reads rll-topics' data, and holds out its test documents."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators.topics import copies
from rll_jax.estimators.topics.reading import Reader
from rll_jax.io import corpora, shards
from rll_jax.io.corpora import Corpus, TextBatch
from rll_jax.preprocessing import calendar, design
from rll_jax.preprocessing.documents import Documents
from rll_jax.training import first_pass, splits
from rll_jax.training.spill import Remainder
from rll_jax.workflows import jobs, runs
from rll_jax.workflows.jobs import TopicsJob

# Texts are cut into paragraphs by default when the median one is longer than this.
_LONG_TEXT_CHARACTERS = 5000


@dataclasses.dataclass(frozen=True)
class CorpusData:
    """The documents in memory, and the way to any others.

    Attributes:
        scan: The first pass.
        columns: Those of any further batch.
        reader: What makes documents of such a batch.
        corpus: The texts that the first pass kept.
        everything: Those as documents.
        kept: The rows of them to train on.
        held: The rows of them that were held out.
        test: Those, or a test set of their own.
        origin: Which of the two.
        periods: For a static model of dated texts, what `calendar.binned` makes of the dates.
    """

    scan: first_pass.Scan[TextBatch]
    columns: corpora.Columns
    reader: Reader
    corpus: Corpus
    everything: Documents
    kept: np.ndarray
    held: np.ndarray
    test: Documents
    origin: runs.TestOrigin
    periods: tuple[list[str], np.ndarray] | None

    @property
    def remainder(self) -> Remainder[Documents]:
        """The documents that are not in memory."""
        return self.scan.remainder.mapped(lambda batch: self._read(batch)[1])

    def batches(self) -> Iterator[tuple[Corpus, Documents]]:
        """Reads all the data again, if not all of it is in memory."""
        return map(self._read, self.scan.batches())

    def rejoined(self, train: Documents, test: Documents) -> Documents:
        """`everything`, with the counts that have been made of its two parts."""
        if len(train) + len(self.held) < len(self.everything):  # Copies were left out.
            assert train.vocabulary is not None
            return self.everything.counted(train.vocabulary)
        if not len(self.held):
            return train
        order = np.argsort(np.append(self.kept, self.held))
        counts = sparse.vstack([train.counts, test.counts], "csr")[order]
        return dataclasses.replace(self.everything, counts=counts, vocabulary=train.vocabulary)

    def _read(self, batch: TextBatch) -> tuple[Corpus, Documents]:
        corpus = corpora.of_batch(batch, self.columns)
        return corpus, self.reader.read(corpus, name=str(self.origin.job.data))


def read(request: jobs.Request[TopicsJob], reader: Reader) -> CorpusData:
    """Makes the first pass, and settles whether texts are cut and which are tested."""
    job = request.job
    source, columns = request.opener.corpus(job.data, _columns(job), job.vocabulary_file)
    shards.refuse_shared(source, job.test_data, "test_data")
    # These need all the texts at once.
    is_whole = job.start_from or reader.options.encoder is not None or reader.options.deduplicate
    scan = first_pass.scan(source, math.inf if is_whole else job.in_memory_mb, job.seed)
    scan.tell(
        len(scan.sample),
        "chose the words, and gave any held-out texts and this report's shares, effects and "
        "typical documents. The model learned from all the others too, and the tables by document "
        "list all.",
    )
    corpus = corpora.of_batch(scan.sample, columns)
    columns = dataclasses.replace(columns.settled_by(corpus), effects=None)
    if corpus.id_note:
        notes.add(corpus.id_note)
    if job.effects:  # A fault in it should not wait for the end of training.
        with notes.collect(pass_on=False):
            design_of(corpus, job.effects, np.ones(len(corpus), bool))
    apart = corpora.of_batch(source.test.whole(), columns) if source.test else None
    if job.test_data is not None:
        apart = _test_corpus(request, reader)
    origin = runs.TestOrigin(job, is_held_out=apart is None, is_sampled=not scan.is_whole)
    origin.note_unused_share()

    cut = _cuts_paragraphs(corpus, reader.options.paragraphs if job.start_from else job.paragraphs)
    its_options = dataclasses.replace(reader.options, paragraphs=cut)
    reader = dataclasses.replace(reader, options=its_options)
    everything = reader.read(corpus, name=str(job.data))
    reader = reader.after(everything)
    copies.tell(everything, reader.options)
    rows = copies.distinct_rows(everything, reader.options)
    texts = everything.text_numbers[rows]
    parts = splits.by_source(texts, 0 if apart else job.test_share, seed=job.seed)
    kept, held = (rows[part] for part in parts)
    test = everything.take(held)
    if apart:
        with notes.collect(prefix="Test data: "):
            test = reader.read(apart, name=str(job.test_data or job.data))
    periods = _periods(corpus, reader, str(job.data))
    return CorpusData(scan, columns, reader, corpus, everything, kept, held, test, origin, periods)


def _periods(corpus: Corpus, reader: Reader, name: str) -> tuple[list[str], np.ndarray] | None:
    options = reader.options
    if reader.model.dated:
        return None
    if corpus.times is None:
        notes.unused(
            "there is no `time_column`", period=options.period, day_first=options.day_first
        )
        return None
    return calendar.binned(reader.dates(corpus, name=name), options.period)


def split(documents: Documents, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep and to hold out. A text's paragraphs stay together."""
    texts = np.arange(len(documents)) if documents.sources is None else documents.sources
    return splits.by_source(texts, share, seed=seed)


def design_of(corpus: Corpus, formula: str, is_usable: np.ndarray) -> design.Design:
    """What `effects` makes of a table's columns, or of a folder's subfolders."""
    metadata = corpus.covariates
    if metadata is None:
        if corpus.groups is None:
            raise InputError("`effects` needs a table's columns, or a folder's subfolders.")
        years = {"year": corpus.times} if corpus.times else {}
        metadata = pd.DataFrame({"group": corpus.groups, **years})
    return design.Design.of(metadata, formula, is_usable, corpus.clusters)


def _columns(job: TopicsJob) -> corpora.Columns:
    parsed = [*(design.variables(job.effects) if job.effects else ()), *(job.keep_columns or ())]
    return corpora.Columns(
        text_column=job.text_column,
        time_column=job.time_column,
        group_column=job.group_column,
        id_column=job.id_column,
        cluster_column=job.cluster_column,
        keep_columns=job.keep_columns,
        effects=parsed or None,
    )


def _test_corpus(request: jobs.Request[TopicsJob], reader: Reader) -> Corpus:
    """The test set of `test_data`, or else all of it."""
    job = request.job
    wanted = corpora.Columns(job.text_column, job.time_column if reader.model.dated else None)
    assert job.test_data is not None
    source, columns = request.opener.corpus(
        job.test_data, wanted, job.vocabulary_file, is_training=False
    )
    return corpora.of_batch((source.test or source).whole(), columns)


def _cuts_paragraphs(corpus: Corpus, choice: bool | None) -> bool:
    """By default, whether the texts are too long for each to be about a few topics."""
    if corpus.texts is None:
        if choice:
            raise InputError("Word counts have no paragraphs to split. Leave out `paragraphs`.")
        return False
    is_long = np.median(list(map(len, corpus.texts))) > _LONG_TEXT_CHARACTERS
    return bool(is_long if choice is None else choice)
