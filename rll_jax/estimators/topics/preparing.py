"""From documents to a topic model's `TrainingData`: the words, any encoder, the second pass."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from rll_jax import notes
from rll_jax.errors import InputError, quoted
from rll_jax.estimators.pretrained.chosen import Chosen
from rll_jax.estimators.topics import copies, reading, seeding
from rll_jax.estimators.topics.inputs import Counted
from rll_jax.estimators.topics.options import TopicOptions, for_vocabulary
from rll_jax.preprocessing.calendar import Calendar
from rll_jax.preprocessing.documents import Documents
from rll_jax.preprocessing.vocabulary import Vocabulary
from rll_jax.training import processes
from rll_jax.training.spill import NO_REMAINDER, Arrays, Portion, Remainder, Spill
from rll_jax.training.training_set import TrainingSet

_UNDATED = "{count:,} of {total:,} documents have no date, and were left out of training."


@dataclasses.dataclass(frozen=True)
class TrainingData:
    """Documents that are ready for any number of topics.

    Attributes:
        documents: Those in memory, counted and embedded.
        encoder: What embedded them, unless the user did.
        spill: Any others.
        stored_days: The first and the last date of some batches of those, as days since 1970.
        remarks: The notes of preparing them.
    """

    documents: Documents
    encoder: Chosen | None = None
    spill: Spill = dataclasses.field(default_factory=Spill)
    stored_days: Sequence[int] = ()
    remarks: Sequence[str] = ()

    @property
    def vocabulary(self) -> Vocabulary:
        """The words that were counted."""
        assert self.documents.vocabulary is not None
        return self.documents.vocabulary

    def calendar(self, period: str) -> Calendar | None:
        """The periods that span all the dates, if there are any."""
        if (dates := self.documents.dates) is None:
            return None
        days = np.append(dates.days, np.array(self.stored_days, "datetime64[D]"))
        return Calendar.fit(dates._replace(days=days), period)

    def training_set(self, sample: Counted, calendar: Calendar | None) -> TrainingSet[Counted]:
        """Some of the documents in memory, with all that are stored."""

        def restore(arrays: Arrays) -> Counted:
            entries = arrays["counts"], arrays["words"], np.append(0, arrays["lengths"].cumsum())
            counts = sparse.csr_matrix(entries, (len(arrays["lengths"]), len(self.vocabulary)))
            if calendar is None:
                return Counted(counts)
            return Counted(counts, calendar.index(arrays["days"].astype("datetime64[D]")))

        return TrainingSet(sample, spill=self.spill, restore=restore)


def prepare(
    options: TopicOptions,
    documents: Documents,
    words: Iterable[str] | None = None,
    remainder: Remainder[Documents] = NO_REMAINDER,
) -> TrainingData:
    """Counts the given words or chooses some, as the checked options ask.

    Raises:
        InputError: If the documents cannot be learned.
    """
    reader = reading.Reader.for_training(options)
    with notes.collect() as said:
        documents = _counted(options, copies.without(documents, options), words)
        encoder = reader.choose_encoder(documents)
        data = TrainingData(reader.embedded(documents, encoder), encoder)
        if encoder:
            reading.check_width(data.documents, encoder.width)
        if remainder is not NO_REMAINDER:
            data = _with_stored(data, remainder)
    return dataclasses.replace(data, remarks=said)


def _counted(options: TopicOptions, documents: Documents, words: Iterable[str] | None) -> Documents:
    if words is not None or documents.texts is None:
        return documents.with_vocabulary(words, **for_vocabulary(options))
    seeds = [*itertools.chain(*seeding.by_name(options.seeds).values())]
    with notes.collect() as said:
        documents = documents.with_vocabulary(None, **for_vocabulary(options, seed_words=seeds))
    is_embedded = options.encoder is not None or documents.embeddings is not None
    if isinstance(documents.texts, Sequence) and not is_embedded:
        _check_emptiness(documents, " ".join(said))
    return documents


def _check_emptiness(documents: Documents, assumptions: str) -> None:
    """Raises InputError if the chosen words miss most of the documents that are not blank."""
    texts = documents.prose(has_markup=False)
    filled = sum(bool(text.strip()) for text in texts)
    lost = [texts[row] for row in np.flatnonzero(documents.lengths == 0) if texts[row].strip()]
    if 2 * len(lost) > filled:
        raise InputError(
            f"{len(lost):,} of {filled:,} documents, such as {quoted(lost[:1])}, would have no "
            f"word left. {assumptions} Check `language` and `stop_words`, lower "
            "`min_documents`, or have an `encoder` place them."
        )


def _with_stored(data: TrainingData, remainder: Remainder[Documents]) -> TrainingData:
    """The second pass. It keeps the documents that have a word and, if they need one, a date."""
    extreme_days: list[int] = []

    def encode(documents: Documents) -> Portion:
        counts, dates = documents.counted(data.vocabulary).counts, documents.dates
        is_usable, days = counts.getnnz(1) > 0, None
        if dates:
            days, is_dated = dates.days.astype(np.int64), ~np.isnat(dates.days)
            notes.add(notes.Doubt.of(_UNDATED, count=int((~is_dated).sum()), total=len(days)))
            is_usable &= is_dated
            if is_dated.any():
                extreme_days.extend([int(days[is_dated].min()), int(days[is_dated].max())])
        kept = np.flatnonzero(is_usable)

        def take(rows: np.ndarray) -> Arrays:
            some = counts[kept[rows]]
            arrays = {"lengths": np.diff(some.indptr), "words": some.indices, "counts": some.data}
            return arrays if days is None else arrays | {"days": days[kept[rows]]}

        return Portion(len(kept), take)

    spill = remainder.spilled(encode, 8 * data.documents.counts.nnz)
    of_hosts = processes.together(lambda: extreme_days)
    return dataclasses.replace(data, spill=spill, stored_days=[*itertools.chain(*of_hosts)])
