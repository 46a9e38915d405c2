"""`TopicModel`'s options. Those of the models themselves are in `model_options`."""

import dataclasses
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from rll_jax import rules
from rll_jax.estimators.pretrained import chosen
from rll_jax.estimators.pretrained.encoder import Encoder
from rll_jax.estimators.run import RunOptions
from rll_jax.estimators.topics import seeding
from rll_jax.estimators.topics.dynamic_etm import DynamicETMSettings
from rll_jax.estimators.topics.etm import ETMSettings
from rll_jax.estimators.topics.lda import LDASettings
from rll_jax.estimators.topics.model_options import ModelOptions
from rll_jax.estimators.topics.neural import NeuralSettings
from rll_jax.estimators.topics.settings import TopicSettings
from rll_jax.options import copied, option

MODELS: dict[str, type[TopicSettings]] = {
    kind.name: kind for kind in (LDASettings, NeuralSettings, ETMSettings, DynamicETMSettings)
}

_WORDS = rules.Rule(
    "a list of words",
    lambda x: np.iterable(x) and not isinstance(x, str) and all(isinstance(y, str) for y in x),
    lambda x: tuple(sorted(x)),
)
_CODE = r"[a-z]{2,3}([-_][a-z0-9]{2,4})*"
_LANGUAGE = rules.Rule(
    "auto, or ISO 639-1 codes such as de or de,fr",
    lambda x: isinstance(x, str) and bool(re.fullmatch(rf"auto|{_CODE}(, ?{_CODE})*", x.lower())),
)
# The vocabulary checks these two itself.
_STOP_WORDS = rules.ANYTHING._replace(saved=lambda x: x if isinstance(x, str | None) else sorted(x))
_TOKENIZER = rules.ANYTHING._replace(saved=lambda x: x if isinstance(x, str) else None)


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class VocabularyOptions:
    """The arguments of `Vocabulary.fit`."""

    language: str = option("auto", _LANGUAGE)
    """Either "auto", or an ISO 639-1 code such as "de". Several go with commas between."""
    phrases: bool = option(False, rules.SWITCH)
    """Whether to find phrases, such as "climate change", and count each as one word."""
    lemmas: bool = option(False, rules.SWITCH)
    """Whether to count words by their dictionary forms."""
    negations: bool = option(False, rules.SWITCH)
    """Whether to keep a negation with its word, so that "does not work" counts as not_work."""
    stop_words: str | Collection[str] | None = option("auto", _STOP_WORDS)
    """Either "auto" for the language's, "english", a list of words to drop, or None."""
    extra_stop_words: Sequence[str] = option((), _WORDS)
    """Words to drop besides the `stop_words`."""
    keep_words: Sequence[str] = option((), _WORDS)
    """Words to keep, though they are on the language's stop list. Seeds are kept too."""
    max_words: int | None = option(None, rules.COUNT)
    """The vocabulary keeps this many words, those in most documents; 10,000 by default."""
    min_documents: int | None = option(None, rules.COUNT)
    """Drops words in fewer documents; by default 5, or less in a small corpus."""
    max_share: float | None = option(None, rules.UP_TO_1)
    """Drops words in a larger share of the documents; 0.7 by default."""
    tokenizer: str | Callable[[str], Iterable[str]] | None = option(None, _TOKENIZER)
    """Either "words", "whitespace" for text that is already split, or a function."""


@dataclasses.dataclass(eq=False, repr=False)
class TopicOptions(VocabularyOptions, ModelOptions, RunOptions):
    """One that is left as None takes the model's own default."""

    model: str = option("etm", rules.one_of(MODELS))
    """One of "etm" (the Embedded Topic Model), "lda", "neural" (the paper's autoencoder) and
    "dynamic_etm" (topics that drift over time, for dated documents)."""
    _: dataclasses.KW_ONLY
    num_topics: int = option(50, rules.COUNT)
    """How many topics to find."""
    seeds: str | seeding.Seeds | None = option(None, seeding.RULE)
    """Names, each with words that steer a topic, as in `{"Trade": ["tariffs", "exports"]}`. These
    topics come first, in that order."""
    encoder: str | os.PathLike[str] | Encoder | None = option(None, chosen.RULE)
    """A pretrained model of texts, whose embeddings guide ETM or the dynamic ETM: "auto", a name on
    the Hugging Face hub, or a folder. It helps most with short texts. By default none, and nothing
    is downloaded."""
    encoder_weight: float | None = option(None, rules.POSITIVE)
    """How much a document's embedding counts beside the words of an average document; 2 by default.
    Less gives more mixed proportions."""
    paragraphs: bool = option(False, rules.SWITCH)
    """Whether to cut texts into paragraphs and model those. A text's proportions are then its
    paragraphs', weighted by their lengths."""
    deduplicate: bool = option(False, rules.SWITCH)
    """Whether texts that are exact copies count once: in training, in effects and in reports. Each
    still gets its proportions."""
    period: str | None = None
    """The bins along time: "year", "quarter", "month", or several years, as in "5y". The dynamic
    ETM's default is "year". A static model's report also takes "week" and "day", and by default
    suits the dates."""
    day_first: bool | None = option(None, rules.SWITCH)
    """Whether a date such as 03/04/2019 is in April. By default other dates settle it."""
    validation_share: float = option(0.0, rules.SHARE_OR_NONE)
    """The share of the documents to set aside, and score after each epoch."""
    patience: int | None = option(None, rules.COUNT)
    """Stop after this many epochs with no better completion of the documents set aside, and keep
    the best epoch."""


def for_vocabulary(options: VocabularyOptions, **changes: Any) -> dict[str, Any]:
    """The keyword arguments of `Vocabulary.fit`."""
    arguments = vars(copied(options, VocabularyOptions))
    return arguments | {"language": options.language.lower()} | changes
