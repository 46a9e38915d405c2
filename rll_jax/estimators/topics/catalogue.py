"""`TopicModel`'s models by name, and the rules of its options."""

import re

import numpy as np

from rll_jax.estimators import options
from rll_jax.estimators.pretrained import chosen
from rll_jax.estimators.topics import seeding
from rll_jax.estimators.topics.dynamic_etm import DynamicETMSettings
from rll_jax.estimators.topics.etm import ETMSettings
from rll_jax.estimators.topics.lda import LDASettings
from rll_jax.estimators.topics.neural import NeuralSettings
from rll_jax.estimators.topics.settings import TopicSettings

MODELS: dict[str, type[TopicSettings]] = {
    "lda": LDASettings,
    "neural": NeuralSettings,
    "etm": ETMSettings,
    "dynamic_etm": DynamicETMSettings,
}

_WORDS = options.Rule(
    "a list of words",
    lambda x: np.iterable(x) and not isinstance(x, str) and all(isinstance(y, str) for y in x),
    lambda x: tuple(sorted(x)),
)
RULES = {
    "model": options.one_of(MODELS),
    "max_share": options.number("above 0 and at most 1", lambda x: 0 < x <= 1),
    "inference_steps": options.whole(0),
    "quick_steps": options.whole(0),
    "embeddings": options.PATH,
    "encoder": chosen.RULE,
    "seeds": seeding.RULE,
    "language": options.Rule(
        "auto, or ISO 639-1 codes such as de or de,fr",
        lambda x: isinstance(x, str) and bool(re.fullmatch(r"auto|\w\w(,\w\w)*", x.lower())),
        str.lower,
    ),
    **dict.fromkeys(("extra_stop_words", "keep_words"), _WORDS),
    "encoder_weight": options.POSITIVE,
    **dict.fromkeys(("num_topics", "max_words", "min_documents"), options.COUNT),
    **dict.fromkeys(("hidden_sizes", "lstm_sizes"), options.WIDTHS),
    **dict.fromkeys(
        ("proportion_prior", "prior_std", "topic_drift", "share_drift"), options.POSITIVE
    ),
    **dict.fromkeys(("decay_epochs", "word_prior"), options.NOT_NEGATIVE),
    **dict.fromkeys(("coherence_weight", "diversity_weight"), options.NOT_NEGATIVE),
    **dict.fromkeys(("stochastic", "mean_topics", "tune_embeddings", "word_bias"), options.SWITCH),
    **dict.fromkeys(("paragraphs", "day_first", "phrases", "lemmas"), options.SWITCH),
}
