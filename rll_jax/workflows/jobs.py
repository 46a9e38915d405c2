"""Each binary's own options. With its estimator's and `TableOptions`, they are its flags."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from rll_jax import options, rules
from rll_jax.datasets.opening import Opener
from rll_jax.estimators.classifier import by_class
from rll_jax.estimators.fitted import Fitted
from rll_jax.evaluation.importance import SCORING_SAMPLES
from rll_jax.io.tables import TableOptions
from rll_jax.io.target_columns import Target
from rll_jax.models.classification.loss_names import LOSSES
from rll_jax.options import option

_Model = TypeVar("_Model", bound=Fitted[Any])
_Job = TypeVar("_Job", bound="Job")

_SEPARATOR = rules.Rule("a mark such as ;", lambda x: isinstance(x, str) and x != "")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """What every binary has."""

    data_dir: str | None = None
    """Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingJob(Job):
    """What every binary that trains has. Each gives the first two its own defaults."""

    data: str
    test_share: float
    test_data: str | None = None
    """Data to score on. By default the data's own test set, else a held-out share."""
    seed: int = option(0, rules.SEED)
    """Seeds the held-out data, the parameters and the batches."""
    workdir: str | None = None
    """Where the results go; by default a folder under runs/ named after the settings."""
    in_memory_mb: float = option(256.0, rules.POSITIVE)
    """Data that takes more is read from disk in parts."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class LearningJob(TrainingJob, abc.ABC):
    """What rll-classify and rll-regress share."""

    label_column: str | None = None
    """The table's column of targets, by name or position; by default the last."""
    test_share: float = option(0.25, rules.TEST_SHARE)
    """The share of the rows, and of each class, to hold out when there is no test set."""
    folds: int | None = option(None, rules.whole(2))
    """Cross-validates in so many folds instead, and then trains the model on all the rows."""
    refit: bool = option(False, rules.SWITCH)
    """Whether the saved model is trained again after it is scored, on the test rows too."""
    id_column: str | None = None
    """The column whose values name the rows in every result. It is no feature."""
    group_column: str | None = None
    """Such as customers. It is no feature, and no model is scored on a group that it learned. With
    `time_column`, new and returning groups are scored apart instead."""
    time_column: str | None = None
    """Dates or numbers. Every model is scored on later rows than it learned."""
    weight_column: str | None = None
    """How much each row counts in training. It is no feature."""
    keep_columns: Sequence[str] | None = None
    """Columns to copy into test_predictions.csv."""
    image_size: int | None = None
    """Crops and resizes images to this side."""

    @property
    @abc.abstractmethod
    def losses(self) -> list[str]:
        """Those to compare."""

    @property
    @abc.abstractmethod
    def target(self) -> Target:
        """What the column of targets holds."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RegressJob(LearningJob):
    """rll-regress."""

    data: str = ""
    """A table, or a pattern or folder of shards."""

    @property
    def losses(self) -> list[str]:
        """There is only one."""
        return ["squared_error"]

    @property
    def target(self) -> Target:
        """A number."""
        return Target(is_number=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassifyJob(LearningJob):
    """rll-classify."""

    data: str = "digits"
    """A table, images, a pattern or folder of shards, or a name: digits, mnist or tfds:NAME."""
    label_separator: str | None = option(None, _SEPARATOR)
    """What parts the labels in a cell, as in ";", if a row may have any number of them."""
    loss: Sequence[str] = ("reflective", "cross_entropy", "plain")
    """The losses to compare, from reflective, cross_entropy, logit_adjusted, class_balanced, focal,
    ldam, and plain, which is one network with cross-entropy and no other aid. The first is saved as
    model/. After reflective, cross_entropy gets all of its other settings, and so shows what the
    loss alone changes. For several labels, only the first is trained."""

    @property
    def target(self) -> Target:
        """Classes, or lists of labels."""
        return Target(self.label_separator)

    @property
    def losses(self) -> list[str]:
        """Each of them once. Raises InputError for one that is not known."""
        rule = rules.one_of([*LOSSES, "plain"])
        return [rule.check("loss", name) for name in dict.fromkeys(rules.listed(self.loss) or [""])]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TopicsJob(TrainingJob):
    """rll-topics."""

    data: str = "sample"
    """A table, a file with one document per line, a folder or archive of texts, word counts, a
    pattern or folder of shards, or a name: sample, 20newsgroups, 20newsgroups_standard, un_debates
    or tfds:NAME."""
    text_column: str | None = None
    """By name or position; by default the column with the most text."""
    time_column: str | None = None
    """The dates, for the topics' shares along time. With `model="dynamic_etm"`, their words drift
    too."""
    group_column: str | None = None
    """A column to compare the topics' shares and wording by, such as a country."""
    id_column: str | None = None
    """The column whose values name the texts in all results; by default their lines."""
    keep_columns: Sequence[str] | None = None
    """Columns to show beside those ids. Of numbers, such as stars, each topic gets the mean."""
    effects: str | None = None
    """Columns whose effects on each topic's share to estimate, as in "region + s(year)", where s is
    a smooth curve. A folder's subfolders are "group"."""
    cluster_column: str | None = None
    """What marks related texts, such as their speaker, for honest intervals."""
    stability: int = option(0, rules.WHOLE)
    """How many more fits to make with other seeds, to see which topics come back."""
    topic_names: str | None = None
    """Names by the topics' numbers, as in "3: Climate; 5: Trade". Repeat a finished command with
    this or the next three, and it does not train again."""
    split_topics: Sequence[str] = ()
    """Topics to divide, each with its number of parts, as in 3:2,5:4. The other edits call the
    parts 3.1, 3.2 and so on."""
    merge_topics: Sequence[str] = ()
    """Topics to add up, as in 3+7,1+4. The rest are numbered anew."""
    drop_topics: Sequence[str] = ()
    """Topics to leave out."""
    start_from: str | None = None
    """A saved model that is to learn `data` as well, and keep its topics' numbers."""
    new_topics: int = option(0, rules.WHOLE)
    """With `start_from`, how many topics to add for what is new in `data`."""
    title: str | None = None
    """The report's heading."""
    vocabulary_file: str | None = None
    """The words of a file of counts; by default the one beside it."""
    paragraphs: bool | None = None
    """Whether to model paragraphs, not whole texts. By default yes if the median text has over
    5,000 characters."""
    stop_words: str = "auto"
    """One of auto for the language's, english, none, or a file of words to drop."""
    model: str = "etm"
    """One of etm, lda, neural and dynamic_etm."""
    num_topics: Sequence[int] | None = None
    """A number, or several to choose from on validation documents. By default half the square root
    of the number of documents, from 5 to 50."""
    test_share: float = option(0.1, rules.SHARE)
    """The share of the texts to hold out when there is no test set; 0 trains on all."""
    track_words: Sequence[str] = ()
    """Words to follow along time, and to list the nearest words of."""
    parquet: bool = False
    """Whether the tables with a row for each document are Parquet, and not CSV."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImagesJob(TrainingJob):
    """rll-images."""

    data: str = "digits"
    """A file or folder of images, a pattern or folder of shards, or a name: digits, mnist, cifar10
    or tfds:NAME."""
    test_share: float = option(0.1, rules.TEST_SHARE)
    """The share of the images to hold out when there is no test set."""
    test_samples: int = option(SCORING_SAMPLES, rules.COUNT)
    """Importance samples for each test image's log-likelihood."""
    image_size: int | None = None
    """Crops the centre of each image and resizes it to this side."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ApplyJob(Job):
    """rll-apply."""

    model_dir: str | None = None
    """A saved model, such as the model/ folder of a run."""
    data: str | None = None
    """The new data, in any form that the model could be trained on. Labels are not needed."""
    output: str = "predictions.csv"
    """The file, link or pipe to write: CSV, or Parquet if its name ends in .parquet."""
    id_column: str | None = None
    """The column whose values name the rows; by default their lines."""
    keep_columns: Sequence[str] | None = None
    """Columns to copy into the output."""
    reasons: int = option(0, rules.WHOLE)
    """For a classifier or regressor of tables, how many of the columns that did most for each
    row's prediction to name, with their cells."""
    prevalence: str | None = option(None, by_class.PREVALENCE)
    """For a classifier, how common its probabilities take the classes to be: equal, training, or
    shares as in fraud:0.01. By default as it was saved, and so too for the next three."""
    costs: str | None = option(None, by_class.RULE)
    """What it costs to miss an example of each class, as in fraud:20."""
    min_precision: float | None = option(None, rules.UP_TO_1)
    """For two classes, the share of the alarms that must be right."""
    alarm_rate: float | None = option(None, rules.TEST_SHARE)
    """For two classes, the share of the rows that are to raise an alarm, in data like the training
    data."""
    correction: float | None = option(None, rules.FROM_0_TO_1)
    """For a regressor, from 0 for the mean to 1, which serves rare values equally."""
    quantiles: Sequence[float] = (0.05, 0.5, 0.95)
    """For a regressor, those to write."""
    exceeding: float | None = option(None, rules.number("a number", lambda _: True))
    """For a regressor, a value. Each row gets the chance that its target is over it."""
    report: str | None = None
    """A folder for a report on how the data differs from the training data: a table's columns, or
    the new themes in texts. Image models have none."""
    title: str | None = None
    """That report's heading."""
    label_column: str | None = None
    """In a table with no header, the position of a label column to pass over."""
    text_column: str | None = None
    """For a topic model, a table's column of texts; by default that with most text."""
    time_column: str | None = None
    """The column of dates: for a dynamic topic model, or for a classifier's `report` by period."""
    day_first: bool | None = None
    """Whether a date such as 03/04/2019 is in April; by default the dates settle it, else those of
    training."""
    vocabulary_file: str | None = None
    """The words of a file of counts; by default the one beside it."""
    importance_samples: int = option(SCORING_SAMPLES, rules.COUNT)
    """For an image model, the draws behind each log-likelihood."""
    encoder: str | None = None
    """Where the pretrained model that it was fitted with is now, if that has moved."""


class Request(NamedTuple, Generic[_Job]):
    """A workflow's keyword arguments, sorted by whose they are.

    Attributes:
        job: The workflow's own, checked.
        for_model: The estimator's, as they were given. A default folder is named after those.
        for_tables: The `TableOptions`.
    """

    job: _Job
    for_model: dict[str, Any]
    for_tables: dict[str, Any]

    @property
    def opener(self) -> Opener:
        """What opens the data."""
        return Opener(TableOptions(**self.for_tables), self.job.data_dir)

    def with_delimiter(self, model: _Model) -> _Model:
        """Returns a model that remembers any delimiter that was given."""
        if (delimiter := self.for_tables.get("delimiter")) is None:
            return model
        remembered = {**model.table_options, "trained_delimiter": delimiter}
        return dataclasses.replace(model, table_options=remembered)


def request(keywords: Mapping[str, Any], job: type[_Job], *others: type) -> Request[_Job]:
    """Sorts keyword arguments among a job and the other classes of options that it takes.

    Raises:
        TypeError: For one that none of them has, as a plain call would.
        InputError: For one of the job's that breaks its rule.
    """
    for_job = options.among(keywords, job)
    rest = {name: value for name, value in keywords.items() if name not in for_job}
    for name in rest:
        if name == "random_state" or not any(name in options.among(rest, kind) for kind in others):
            raise TypeError(f"Unexpected option {name!r}.")
    for_tables = options.among(rest, TableOptions)
    for_model = {name: value for name, value in rest.items() if name not in for_tables}
    return Request(options.checked(job(**for_job)), for_model, for_tables)
