"""From `TrainingData` to `FittedTopics`. The estimator and the workflow both call `fit`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rll_jax import notes, training
from rll_jax.errors import InputError
from rll_jax.estimators.run import Run
from rll_jax.estimators.topics import seeding
from rll_jax.estimators.topics.baseline import Baseline
from rll_jax.estimators.topics.editing import Edits
from rll_jax.estimators.topics.fitted import FittedTopics
from rll_jax.estimators.topics.guide import Guide
from rll_jax.estimators.topics.inputs import CorpusSize, Counted, FitInputs
from rll_jax.estimators.topics.options import MODELS, TopicOptions
from rll_jax.estimators.topics.preparing import TrainingData
from rll_jax.estimators.topics.settings import TopicSettings
from rll_jax.estimators.topics.word_statistics import word_totals
from rll_jax.evaluation import coherence, perplexity
from rll_jax.io.embeddings import Embeddings, read_embeddings
from rll_jax.options import saved
from rll_jax.preprocessing.calendar import Calendar
from rll_jax.preprocessing.documents import Documents
from rll_jax.training import splits
from rll_jax.training.training_set import TrainingSet

_VALIDATION_SAMPLES = 10
_ENCODER_WEIGHT = 2.0
_CHECKED_DOCUMENTS = 50_000


@dataclasses.dataclass(frozen=True)
class _Plan:
    """All that is settled before training."""

    settings: TopicSettings
    calendar: Calendar | None
    guide: Guide | None
    everything: Counted
    rows: np.ndarray
    validation: Counted
    inputs: FitInputs


def fit(options: TopicOptions, data: TrainingData, run: Run) -> FittedTopics:
    """Trains the model that the checked options describe.

    Raises:
        InputError: If they do not suit the model or the documents.
        DivergenceError: If the loss turns NaN or runs away.
    """
    with notes.collect() as said:
        notes.add(*data.remarks)
        plan = _plan(options, data, run)
        settings, seeds = plan.settings, seeding.by_name(options.seeds)
        with run.claimed(*_identity(options, data, plan)) as run:
            inputs = dataclasses.replace(plan.inputs, run=run)
            result = settings.fit(inputs, _validator(plan), options.patience)
        params = jax.device_get(settings.fitted(result.state))
        fitted = FittedTopics(
            options=options,
            settings=settings,
            params=params,
            tokens=settings.tokens(params, inputs.documents.growth * word_totals(inputs.counts)),
            vocabulary=data.vocabulary,
            calendar=plan.calendar,
            guide=plan.guide,
            encoder=data.encoder,
            edits=Edits.none(settings.num_topics, seeds),
            history=result.history,
            epoch=result.epoch,
        )
        learned = dataclasses.replace(data.documents, texts=None, ids=None).take(plan.rows)
        nothing = Baseline.empty(settings.num_topics, settings.num_words)
        fitted = fitted.having_seen(learned, nothing, inputs.documents.growth)
        if seeds:
            sample = learned.sample_of_texts(_CHECKED_DOCUMENTS)
            seeding.warn_of_drift(
                seed_counts(fitted, sample, fitted.proportions(sample)), fitted.edits.names
            )
        fitted.warn_of_unused()
    return dataclasses.replace(fitted, remarks=said)


def stability(
    options: TopicOptions, model: FittedTopics, data: TrainingData, refits: int
) -> np.ndarray:
    """See `TopicModel.stability`."""
    first, shared = options.random_state if isinstance(options.random_state, int) else 0, []
    for number in range(1, refits + 1):
        other = dataclasses.replace(options, random_state=(first + number) % 2**32)
        with notes.silenced():
            refitted = fit(other, data, Run.of(other, shares_workdir=True))
        shared.append(coherence.shared_words(model.mean_topics, refitted.mean_topics))
    return np.mean(shared, 0)


def seed_counts(
    model: FittedTopics, documents: Documents, proportions: np.ndarray
) -> dict[int, seeding.Held]:
    """For each topic that grew from seeds, how many of the texts that it leads hold one."""
    leaders = np.where(documents.is_text_placed, documents.by_text(proportions).argmax(1), -1)
    by_origin = {str(k): x for k, x in enumerate(seeding.by_name(model.options.seeds).values())}
    origins, counts = model.origins, {}
    for topic, atoms in enumerate(model.edits.members):
        words = [word for atom in atoms for word in by_origin.get(origins[atom].split(".")[0], ())]
        if columns := [x for x in map(model.vocabulary.find, words) if x is not None]:
            holds = np.bincount(documents.text_numbers, documents.counts[:, columns].getnnz(1)) > 0
            is_led = leaders == topic
            counts[topic] = seeding.Held(int(is_led.sum()), int((holds & is_led).sum()))
    return counts


def usable_rows(documents: Documents, periods: np.ndarray | None) -> np.ndarray:
    """Those that are neither empty nor undated."""
    rows, total = np.flatnonzero(documents.counts.getnnz(1)), len(documents)
    if not len(rows):
        raise InputError("No document holds a word of the vocabulary.")
    if empty := total - len(rows):
        is_embedded = documents.embeddings is not None
        fate = "are placed by their embeddings" if is_embedded else "get the prior's proportions"
        tell = notes.doubt if empty > total / 10 else notes.add
        tell(
            f"{empty:,} of {total:,} documents hold no word of the vocabulary. They were left out "
            f"of training, and {fate}."
        )
    if periods is not None and (undated := np.count_nonzero(periods < 0)):
        notes.doubt(
            f"{undated:,} of {total:,} documents have no date, and were left out of training."
        )
        rows = rows[periods[rows] >= 0]
        if not len(rows):
            raise InputError("No document has both a date and a word of the vocabulary.")
    return rows


def _plan(options: TopicOptions, data: TrainingData, run: Run) -> _Plan:
    documents, calendar, periods = data.documents, data.calendar(options.period or "year"), None
    if calendar and documents.dates:
        periods = calendar.index(documents.dates.days)
        if calendar.num_periods == 1:
            notes.doubt(
                "All dates fall in one period, so nothing can drift; try a shorter `period`."
            )
    everything = Counted(documents.counts, periods)
    rows, aside = _split(usable_rows(documents, periods), options, run.seed)
    train = data.training_set(everything.take(rows), calendar)
    size = _size(options, train, calendar, is_embedded=documents.embeddings is not None)
    embeddings = _word_embeddings(options, data)
    if embeddings:
        options = dataclasses.replace(options, embedding_size=embeddings.vectors.shape[1])
    settings, guide = MODELS[options.model].resolve(size, options), None
    anchors = seeded = _seed_tokens(options, settings, data, train)
    if seeded is not None:
        anchors = (seeded + seeding.ballast(train.sample.counts, seeded)) * train.growth
    if documents.embeddings is not None:
        vectors, sample = documents.embeddings[rows], train.sample
        guide = Guide.fit(vectors, sample.counts, size.num_topics, run.seed, seeded)
        leads = size.lead_tokens * guide(vectors, sample.counts)
        train = data.training_set(sample._replace(leads=leads), calendar)
    inputs = FitInputs(train, run, embeddings, anchors, seeded)
    return _Plan(settings, calendar, guide, everything, rows, everything.take(aside), inputs)


def _split(rows: np.ndarray, options: TopicOptions, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows to train on, and those set aside."""
    if not options.validation_share:
        if options.patience is not None:
            raise InputError("`patience` needs documents to score: set `validation_share`.")
        return rows, rows[:0]
    count = max(round(options.validation_share * len(rows)), 1)
    if count == len(rows):
        raise InputError("No document is left to train on. Lower `validation_share`.")
    kept, aside = splits.at_random(len(rows), count, seed=seed)
    return np.sort(rows[kept]), rows[aside]


def _size(
    options: TopicOptions, train: TrainingSet[Counted], calendar: Calendar | None, is_embedded: bool
) -> CorpusSize:
    size = CorpusSize.of(train.sample.counts, options.num_topics, train.growth)
    if calendar:
        size = size._replace(
            num_periods=calendar.num_periods, years_per_period=calendar.years_per_period
        )
    if is_embedded:
        tokens = (options.encoder_weight or _ENCODER_WEIGHT) * size.num_tokens / size.num_documents
        size = size._replace(lead_tokens=float(f"{tokens:.3g}"))
    return size


def _word_embeddings(options: TopicOptions, data: TrainingData) -> Embeddings | None:
    if options.embeddings is None:
        return None
    embeddings = read_embeddings(options.embeddings, data.vocabulary.words)
    if options.embedding_size not in (None, width := embeddings.vectors.shape[1]):
        raise InputError(
            f"{options.embeddings} has vectors of {width} numbers. Leave out `embedding_size`."
        )
    return embeddings


def _seed_tokens(
    options: TopicOptions, settings: TopicSettings, data: TrainingData, train: TrainingSet[Counted]
) -> np.ndarray | None:
    if not (seeds := seeding.by_name(options.seeds)):
        return None
    if not settings.takes_seeds:
        raise InputError(f'{settings.label} takes no `seeds`. Use `model="etm"`.')
    return seeding.anchors(seeds, data.vocabulary, train.sample.counts, settings.num_topics)


def _identity(options: TopicOptions, data: TrainingData, plan: _Plan) -> list[Any]:
    """The settings that a resumed run must have too, and then its data."""
    described, inputs = saved(options) | dataclasses.asdict(plan.settings), plan.inputs
    for name in "stop_words", "negations", "deduplicate":  # The counts show what became of them.
        del described[name]
    if plan.calendar is None:  # They shape only its report.
        described |= {"period": None, "day_first": None}
    vectors = inputs.embeddings.vectors if inputs.embeddings else None
    seen = [plan.everything.counts, plan.everything.periods, vectors]
    if inputs.anchors is not None:
        seen.append(inputs.anchors)
    seen += data.spill.identity
    if plan.guide:  # The encoder's weights, or the user's vectors, are a part of the data.
        seen.append(data.encoder.identity if data.encoder else data.documents.embeddings)
        del described["encoder"]
    return [described, *seen]


def _validator(plan: _Plan) -> Callable[[training.TrainState], dict[str, float]] | None:
    """What scores a state by completing the documents that were set aside, if any were."""
    settings, seed, (counts, periods, _) = plan.settings, plan.inputs.run.seed, plan.validation
    if not counts.shape[0]:
        return None
    halves = Counted(perplexity.join_halves(*splits.random_halves(counts, seed)), periods)

    def validate(state: training.TrainState) -> dict[str, float]:
        scores = settings.held_out_scores(settings.fitted(state), halves, seed, _VALIDATION_SAMPLES)
        return {"loss": np.log(scores["completion_perplexity"]), **scores}

    return validate
