"""Topic models behind one scikit-learn estimator."""

import dataclasses
import os
import pathlib
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Self

import jax
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from rll_jax import training
from rll_jax.data import tokens
from rll_jax.data.dates import Calendar
from rll_jax.data.embeddings import read_embeddings
from rll_jax.data.vocabulary import Vocabulary, random_halves
from rll_jax.errors import InputError
from rll_jax.estimators import seeds, storage
from rll_jax.estimators.topics import RECIPES, checks, dating
from rll_jax.estimators.topics.recipe import Job, Recipe, Size
from rll_jax.evaluation import bands, coherence, perplexity
from rll_jax.training import workdir as workdirs

_PRUNING = ("max_words", "min_documents", "max_share")
# The estimator's own settings. All others belong to the model's recipe.
_OWN = {
    "model",
    "num_topics",
    "random_state",
    "validation_share",
    "patience",
    "workdir",
    "progress",
}
_OWN |= {*_PRUNING, "stop_words", "tokenizer", "period", "day_first"}
_VALIDATION_SAMPLES = 10


class TopicModel(TransformerMixin, BaseEstimator):
    """Finds topics in texts, token lists or word counts.

    An option left at None takes the model's own default, which may depend on the corpus's size;
    `settings_` shows what was used. An option that the model does not have is refused.

    >>> texts = ["cats purr and cats nap", "stocks fall and stocks rise"] * 20
    >>> model = TopicModel("lda", num_topics=2).fit(texts)
    >>> sorted(words[0] for words in model.top_words())
    ['cats', 'stocks']

    Args:
        model: "etm" (the Embedded Topic Model), "lda", "neural" (the paper's autoencoder) or
            "dynamic_etm" (topics that drift over time, for dated documents).
        num_topics: How many topics to find.
        objective: "vae", "iwae" or "rae". ETM's default is "vae" and the neural model's "rae".
        random_state: Fixes every draw.
        max_words: The vocabulary keeps this many words, those in most documents; 10,000 by default.
        min_documents: Drops words in fewer documents; by default 5, or less in a small corpus.
        max_share: Drops words in a larger share of the documents; 0.7 by default.
        stop_words: "english", a list of words to drop, or None.
        tokenizer: "words", "whitespace" for text that is already split, or a function.
        epochs: Passes over the corpus.
        batch_size: Documents per step.
        learning_rate: Adam's, or for stochastic LDA the weight of each new batch.
        decay_epochs: The learning rate has halved after this many epochs; 0 keeps it constant.
        validation_share: The share of the documents to set aside, and score after each epoch.
        patience: Stop after this many epochs with no better completion of the documents set aside,
            and keep the best epoch.
        start: For ETM "lda" or "random"; for LDA "clusters" (of documents) or "random".
        word_prior: Tokens of every word that each topic is taken to have seen already (LDA, ETM).
            0 removes it from ETM's objective.
        inference_steps: Steps that fit a document's proportions: LDA's coordinate ascent, or EM
            ahead of ETM's encoder, where 0 gives the published encoder.
        stochastic: Whether LDA updates its topics after each batch (the default) or each epoch.
        proportion_prior: LDA's Dirichlet prior on a document's proportions, per topic.
        mean_topics: Whether LDA assigns words by the topics' posterior means (the default) or, as
            published, by their expected logarithms.
        hidden_sizes: The widths of the encoder's layers, and of the neural model's decoder.
        importance_samples: Draws per document in training; 1 by default.
        kl_warmup_epochs: Epochs over which the prior's weight rises from 0 to 1; 0 by default.
        alpha: RAE's reflective weight; 0.01 by default.
        adaptive: Whether RAE penalises only the documents that others explain as well (the
            default).
        reflective_samples: How many other documents RAE draws for each one; 5 by default.
        embeddings: A word2vec, GloVe or fastText file for ETM; by default it learns its own.
        tune_embeddings: Whether training may change the vectors from that file. It always learns
            those of words that the file lacks.
        embedding_size: The length of the vectors that ETM learns; by default num_topics + 50.
        word_bias: Whether ETM gives each word a logit of its own in all topics (the default).
        prior_std: The deviation of ETM's prior on the logits of proportions; 1 as published.
        coherence_weight: How much ETM rewards topics whose leading words share documents; 0 as
            published.
        diversity_weight: How much ETM penalises similar topics; 0 as published.
        period: The dynamic ETM's bins: "year" (the default), "quarter", "month", or several years,
            as in "5y".
        day_first: Whether a date such as 03/04/2019 is in April. By default other dates settle it.
        topic_drift: How fast the dynamic ETM's topics may change: the deviation of a year's change
            in a typical word's log-probability. By default it suits the corpus's span.
        share_drift: The same for the logits of the topics' expected shares.
        lstm_sizes: The widths of the LSTM that infers those shares; 32 by default.
        dtype: What the encoder and the neural model's decoder compute in: "float32" (the default),
            or "bfloat16" for a GPU or TPU. The parameters and the loss stay float32.
        workdir: Where checkpoints and TensorBoard events go. The same fit resumes from there.
        progress: Whether to show a progress bar; by default only on a terminal or in a notebook.

    Attributes:
        topic_word_: [topics, words] probabilities, or [periods, topics, words] over time.
        periods_: The name of each period, first to last, empty ones included; else None.
        vocabulary_: The word of each column.
        settings_: The model's options, with the defaults filled in.
        history_: For each epoch, the means of the loss and other metrics.
        epoch_: The epoch that the parameters come from.
        notes_: What the user should know about the fit.
    """

    def __init__(
        self,
        model: str = "etm",
        *,
        num_topics: int = 50,
        objective: str | None = None,
        random_state: int | None = 0,
        max_words: int | None = None,
        min_documents: int | None = None,
        max_share: float | None = None,
        stop_words: str | Collection[str] | None = "english",
        tokenizer: str | Callable[[str], Iterable[str]] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        decay_epochs: float | None = None,
        validation_share: float = 0.0,
        patience: int | None = None,
        start: str | None = None,
        word_prior: float | None = None,
        inference_steps: int | None = None,
        stochastic: bool | None = None,
        proportion_prior: float | None = None,
        mean_topics: bool | None = None,
        hidden_sizes: Sequence[int] | None = None,
        importance_samples: int | None = None,
        kl_warmup_epochs: float | None = None,
        alpha: float | None = None,
        adaptive: bool | None = None,
        reflective_samples: int | None = None,
        embeddings: str | os.PathLike[str] | None = None,
        tune_embeddings: bool | None = None,
        embedding_size: int | None = None,
        word_bias: bool | None = None,
        prior_std: float | None = None,
        coherence_weight: float | None = None,
        diversity_weight: float | None = None,
        period: str | None = None,
        day_first: bool | None = None,
        topic_drift: float | None = None,
        share_drift: float | None = None,
        lstm_sizes: Sequence[int] | None = None,
        dtype: str | None = None,
        workdir: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
    ) -> None:
        self.model = model
        self.num_topics = num_topics
        self.objective = objective
        self.random_state = random_state
        self.max_words = max_words
        self.min_documents = min_documents
        self.max_share = max_share
        self.stop_words = stop_words
        self.tokenizer = tokenizer
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.decay_epochs = decay_epochs
        self.validation_share = validation_share
        self.patience = patience
        self.start = start
        self.word_prior = word_prior
        self.inference_steps = inference_steps
        self.stochastic = stochastic
        self.proportion_prior = proportion_prior
        self.mean_topics = mean_topics
        self.hidden_sizes = hidden_sizes
        self.importance_samples = importance_samples
        self.kl_warmup_epochs = kl_warmup_epochs
        self.alpha = alpha
        self.adaptive = adaptive
        self.reflective_samples = reflective_samples
        self.embeddings = embeddings
        self.tune_embeddings = tune_embeddings
        self.embedding_size = embedding_size
        self.word_bias = word_bias
        self.prior_std = prior_std
        self.coherence_weight = coherence_weight
        self.diversity_weight = diversity_weight
        self.period = period
        self.day_first = day_first
        self.topic_drift = topic_drift
        self.share_drift = share_drift
        self.lstm_sizes = lstm_sizes
        self.dtype = dtype
        self.workdir = workdir
        self.progress = progress

    def fit(
        self, X: Any, y: Any = None, *, times: Any = None, vocabulary: Iterable[str] | None = None
    ) -> Self:
        """Chooses the vocabulary and fits the topics.

        Args:
            X: Texts, token lists or a [documents, words] matrix of counts.
            y: Ignored.
            times: Each document's date, for a model of topics over time.
            vocabulary: The words to count, or the names of the matrix's columns.

        Raises:
            InputError: If a setting or the data is unusable.
            DivergenceError: If the loss turns NaN or runs away.
        """
        self._fit(X, times, vocabulary)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, times: Any = None, vocabulary: Iterable[str] | None = None
    ) -> np.ndarray:
        """Fits the topics and returns the documents' proportions, reading them only once."""
        return self.transform(self._fit(X, times, vocabulary), times=times)

    def transform(self, X: Any, *, times: Any = None) -> np.ndarray:
        """Returns [documents, topics] proportions; the prior's for one with no known word."""
        counts = self.count(X)
        periods = self._periods(times, counts.shape[0])
        return self._recipe.proportions(self._params, counts, periods)

    def count(self, X: Any) -> sparse.csr_matrix:
        """Returns [documents, words] counts. An empty row marks a document with no known word."""
        check_is_fitted(self)
        if checks.is_matrix(X):
            return checks.as_counts(X, len(self.vocabulary_))
        return self._vocabulary.count(X)

    def evaluate(
        self, X: Any, *, times: Any = None, importance_samples: int = 100
    ) -> dict[str, float]:
        """Scores new documents by importance sampling. Empty ones do not count.

        Args:
            X: Texts and token lists are halved in reading order, and counts at random.
            times: Each document's date, for a model of topics over time.
            importance_samples: Draws per document; more give lower, truer perplexities.

        Returns:
            "perplexity", "completion_perplexity" (of each second half given the first), "kl" and
            "active_units".

        Raises:
            InputError: If no document holds a known word.
        """
        check_is_fitted(self)
        checks.plain_settings({"importance_samples": importance_samples})
        if checks.is_matrix(X):
            halves = perplexity.join_halves(*random_halves(self.count(X), 0))
        else:
            halves = perplexity.join_halves(*self._vocabulary.halves(X))
        if not halves.nnz:
            raise InputError("None of the documents to score holds a word of the vocabulary.")
        halves, periods = _take(halves, self._periods(times, halves.shape[0]), halves.getnnz(1) > 0)
        return self._recipe.held_out_scores(self._params, halves, 0, importance_samples, periods)

    def score(self, X: Any, y: Any = None, *, times: Any = None) -> float:
        """Returns minus the log of the completion perplexity, so that higher is better."""
        return -float(np.log(self.evaluate(X, times=times)["completion_perplexity"]))

    def top_words(self, count: int = 10) -> list[list[str]]:
        """Returns each topic's likeliest words, best first, averaged over any periods."""
        check_is_fitted(self)
        topics = self.topic_word_.mean(0) if self.periods_ else self.topic_word_
        columns = coherence.top_words(topics, count)
        return np.array(self.vocabulary_, object)[columns].tolist()

    def word_trends(
        self, topic: int, words: Iterable[str], *, level: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Follows words through the periods of one of the dynamic ETM's topics.

        Args:
            topic: The topic's number.
            words: Words of the vocabulary.
            level: The probability inside the credible bands.

        Returns:
            The words' probabilities, and the low and high ends of their bands, each [periods, n].

        Raises:
            InputError: If the model is static, or there is no such word or topic.
        """
        check_is_fitted(self)
        if not self.periods_:
            raise InputError(f"{self._recipe.label} is static; use the model 'dynamic_etm'.")
        self._check_topic(topic)
        columns = np.array([self._column(word) for word in words], int)
        tokens, step_std = self._params["topic_tokens"][:, topic], float(self._params["step_std"])
        topics = self.topic_word_[:, topic]
        ends = bands.word_bands(topics, self.word_embeddings_, tokens, step_std, columns, level)
        return topics[:, columns], *ends

    @property
    def word_embeddings_(self) -> np.ndarray:
        """ETM's [words, embedding_size] vectors."""
        return self._embeddings("word_embeddings")

    @property
    def topic_embeddings_(self) -> np.ndarray:
        """ETM's [topics, embedding_size] vectors, with a leading axis for any periods."""
        return self._embeddings("topic_embeddings")

    def nearest_words(self, to: str | int, count: int = 10) -> list[tuple[str, float]]:
        """Returns the words whose ETM embeddings point most like a word's or a topic's.

        Args:
            to: A word of the vocabulary, or a topic's number.
            count: How many words.

        Returns:
            Words with their cosines, nearest first. A word is not its own neighbour.

        Raises:
            InputError: If there is no such word or topic.
        """
        words, topics = normalize(self.word_embeddings_), self.topic_embeddings_
        itself = None
        if isinstance(to, str):
            itself = self._column(to)
            cosines = words @ words[itself]
        else:
            self._check_topic(to)
            cosines = words @ normalize(topics.mean(0) if self.periods_ else topics)[to]
        ranked = [i for i in coherence.top_words(cosines, count + 1) if i != itself]
        return [(self.vocabulary_[i], float(cosines[i])) for i in ranked[:count]]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Returns "topic_0", "topic_1" and so on."""
        check_is_fitted(self)
        return np.array([f"topic_{k}" for k in range(self._recipe.num_topics)], object)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the fitted model, for `rll_jax.load`."""
        check_is_fitted(self)
        config = {
            "arguments": self._arguments() | {"workdir": None},
            "model": next(name for name, kind in RECIPES.items() if type(self._recipe) is kind),
            "recipe": dataclasses.asdict(self._recipe),
            "vocabulary": self._vocabulary.to_json(),
            "calendar": self._calendar and self._calendar.to_json(),
            "history": self.history_,
            "epoch": self.epoch_,
            "notes": self.notes_,
        }
        storage.write(folder, "topic_model", config, storage.flatten(self._params, "params"))

    @classmethod
    def _from_saved(cls, saved: storage.Saved, *, tokenizer: Any = None) -> Self:
        config = saved.config
        if config["model"] not in RECIPES:
            raise InputError(f"This release has no {config['model']!r} model. Upgrade rll_jax.")
        recipe = RECIPES[config["model"]](**checks.plain_settings(config["recipe"]))
        model = cls(**config["arguments"])
        if tokenizer is not None:
            model.tokenizer = tokenizer
        model._adopt(
            recipe,
            storage.unflatten(saved.arrays, "params", recipe.parameter_shapes()),
            Vocabulary.from_json(config["vocabulary"], tokenizer),
            config["calendar"] and Calendar.from_json(config["calendar"]),
        )
        model.history_, model.epoch_ = config["history"], config["epoch"]
        model.notes_ = tuple(config["notes"])
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.positive_only = True
        return tags

    def _fit(self, X: Any, times: Any, words: Iterable[str] | None) -> sparse.csr_matrix:
        """Fits the model, and returns the counts of all the documents."""
        if self.model not in RECIPES:
            raise InputError(f"--model must be one of {', '.join(RECIPES)}, not {self.model!r}.")
        seed = seeds.resolve(self.random_state)
        settings = checks.plain_settings(self._arguments() | {"random_state": seed})
        options = {name: value for name, value in settings.items() if name not in _OWN}
        vocabulary, counts = self._read(X, words)
        notes = list(vocabulary.notes)
        calendar = periods = None
        if RECIPES[self.model].dated:
            calendar, periods = dating.fit(
                times, counts.shape[0], self.period, self.day_first, notes
            )
            options |= {
                "num_periods": calendar.num_periods,
                "years_per_period": calendar.years_per_period,
            }
        elif times is not None or self.period is not None:
            notes.append(f"The model {self.model!r} is static, so the dates were not used.")
        kept, aside = self._split(counts, periods, seed, notes)
        train, train_periods = _take(counts, periods, kept)
        validation, validation_periods = _take(counts, periods, aside)
        if len(aside):
            validation = perplexity.join_halves(*random_halves(validation, seed))

        embeddings = None
        if self.embeddings is not None:
            embeddings = read_embeddings(self.embeddings, vocabulary.words)
            notes += embeddings.notes
            size = embeddings.vectors.shape[1]
            if options.setdefault("embedding_size", size) != size:
                raise InputError(
                    f"{self.embeddings} has vectors of {size} numbers. Leave out --embedding_size."
                )
        recipe = RECIPES[self.model].resolve(Size.of(train, settings["num_topics"]), options)
        checks.check_size(recipe.num_topics, recipe.num_words, getattr(recipe, "embedding_size", 0))

        def validate(state: training.TrainState) -> dict[str, float]:
            scores = recipe.held_out_scores(
                recipe.fitted(state), validation, seed, _VALIDATION_SAMPLES, validation_periods
            )
            return {"loss": np.log(scores["completion_perplexity"]), **scores}

        workdir = None if self.workdir is None else pathlib.Path(self.workdir)
        job = Job(train, seed, workdir, self.progress, embeddings, train_periods)
        run = self._arguments() | dataclasses.asdict(recipe) | {"random_state": seed}
        with workdirs.claim(workdir, run, counts, periods, embeddings and embeddings.vectors):
            result = recipe.fit(job, validate if len(aside) else None, self.patience)
        self._adopt(recipe, jax.device_get(recipe.fitted(result.state)), vocabulary, calendar)
        self.history_, self.epoch_, self.notes_ = result.history, result.epoch, tuple(notes)
        return counts

    def _arguments(self) -> dict[str, Any]:
        """The constructor's arguments, without the user's own code."""
        arguments = self.get_params()
        if not isinstance(self.stop_words, str | None):
            arguments["stop_words"] = sorted(self.stop_words)
        if callable(self.tokenizer):
            arguments["tokenizer"] = None
        if not isinstance(self.random_state, int | np.integer):
            arguments["random_state"] = None
        return arguments

    def _read(self, X: Any, words: Iterable[str] | None) -> tuple[Vocabulary, sparse.csr_matrix]:
        pruning = {name: getattr(self, name) for name in _PRUNING}
        if words is None and not checks.is_matrix(X):
            return Vocabulary.fit(
                X, stop_words=self.stop_words, tokenizer=self.tokenizer, **pruning
            )
        if given := [name for name, value in pruning.items() if value is not None]:
            raise InputError(f"A given vocabulary is kept as it is. Leave out --{given[0]}.")
        words = map(str, range(X.shape[1])) if words is None else words
        vocabulary = Vocabulary(words, tokenizer=self.tokenizer)
        if checks.is_matrix(X):
            return vocabulary, checks.as_counts(X, len(vocabulary))
        return vocabulary, vocabulary.count(X)

    def _split(
        self, counts: sparse.csr_matrix, periods: np.ndarray | None, seed: int, notes: list[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows to train on, and those set aside."""
        usable = np.flatnonzero(counts.getnnz(1))
        if not len(usable):
            raise InputError("No document holds a word of the vocabulary.")
        if empty := counts.shape[0] - len(usable):
            notes.append(
                f"{empty:,} of {counts.shape[0]:,} documents hold no word of the vocabulary. "
                "They were left out of training, and get the prior's proportions."
            )
        if periods is not None and not len(usable := usable[periods[usable] >= 0]):
            raise InputError("No document has both a date and a word of the vocabulary.")
        if not self.validation_share:
            if self.patience is not None:
                raise InputError("--patience needs documents to score: set --validation_share.")
            return usable, usable[:0]
        size = max(round(self.validation_share * len(usable)), 1)
        if size == len(usable):
            raise InputError("No document is left to train on. Lower --validation_share.")
        aside, kept = np.split(np.random.default_rng(seed).permutation(usable), [size])
        return np.sort(kept), aside

    def _adopt(
        self, recipe: Recipe, params: Any, vocabulary: Vocabulary, calendar: Calendar | None
    ) -> None:
        self._calendar, self.periods_ = calendar, calendar and calendar.labels
        self._recipe, self._params, self._vocabulary = recipe, params, vocabulary
        self.vocabulary_ = vocabulary.words
        self.topic_word_ = recipe.topic_word(params)
        self.settings_ = {k: x for k, x in dataclasses.asdict(recipe).items() if hasattr(self, k)}

    def _periods(self, times: Any, num_documents: int) -> np.ndarray | None:
        if self._calendar is None:
            return None
        periods, notes = dating.locate(self._calendar, times, num_documents, self.day_first)
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return periods

    def _check_topic(self, topic: int) -> None:
        if not 0 <= topic < (count := self._recipe.num_topics):
            raise InputError(f"There is no topic {topic}; they run from 0 to {count - 1}.")

    def _embeddings(self, name: str) -> np.ndarray:
        check_is_fitted(self)
        if not (isinstance(self._params, dict) and name in self._params):
            raise AttributeError(f"{self._recipe.label} has no embeddings; use the model 'etm'.")
        return self._params[name]

    def _column(self, word: str) -> int:
        for spelling in (word, tokens.normalize(word.lower())):
            if (found := self._vocabulary.encode([[spelling]])[0]).size:
                return int(found[0])
        raise InputError(f"{word!r} is not in the vocabulary.")


def _take(
    counts: sparse.csr_matrix, periods: np.ndarray | None, rows: np.ndarray
) -> tuple[sparse.csr_matrix, np.ndarray | None]:
    """Some documents with their periods. A large corpus is not copied if all of it is wanted."""
    if np.array_equal(rows, np.arange(counts.shape[0])):
        return counts, periods
    return counts[rows], None if periods is None else periods[rows]
