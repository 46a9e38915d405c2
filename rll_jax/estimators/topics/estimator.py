"""Topic models behind one scikit-learn estimator."""

import dataclasses
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin, clone
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators import options, storage
from rll_jax.estimators.base import Arrays, Estimator
from rll_jax.estimators.pretrained.chosen import Chosen
from rll_jax.estimators.pretrained.encoder import Encoder
from rll_jax.estimators.topics import fitting, reading, seeding, updating
from rll_jax.estimators.topics.catalogue import MODELS, RULES
from rll_jax.estimators.topics.editing import Edits
from rll_jax.estimators.topics.etm import ETMSettings
from rll_jax.estimators.topics.guide import Guide
from rll_jax.estimators.topics.inspecting import FittedTopics
from rll_jax.estimators.topics.updating import Fitted
from rll_jax.estimators.topics.word_statistics import word_totals
from rll_jax.evaluation import coherence, effects, perplexity
from rll_jax.io import cells
from rll_jax.preprocessing.calendar import Calendar
from rll_jax.preprocessing.design import Design
from rll_jax.preprocessing.documents import Documents
from rll_jax.preprocessing.vocabulary import Vocabulary
from rll_jax.training import splits


class TopicModel(FittedTopics, TransformerMixin, Estimator):
    """Finds topics in texts, token lists or word counts.

    An option left at None takes the model's own default, which may depend on the corpus's size;
    `settings_` shows what was used. An option that the model does not have is refused. Most uses
    need only those down to `period`. Then come the vocabulary's, training's and each model's own.

    >>> texts = ["cats purr and cats nap", "stocks fall and stocks rise"] * 20
    >>> model = TopicModel("lda", num_topics=2).fit(texts)
    >>> sorted(words[0] for words in model.top_words())
    ['cats', 'stocks']

    Args:
        model: "etm" (the Embedded Topic Model), "lda", "neural" (the paper's autoencoder) or
            "dynamic_etm" (topics that drift over time, for dated documents).
        num_topics: How many topics to find.
        random_state: Fixes every draw.
        seeds: Names, each with words that steer a topic, as in `{"Trade": ["tariffs", "exports"]}`.
            These topics come first, in that order.
        encoder: A pretrained model of texts, whose embeddings guide ETM or the dynamic ETM: "auto",
            a name on the Hugging Face hub, or a folder. It helps most with short texts. By default
            none, and nothing is downloaded.
        language: "auto", or an ISO 639-1 code such as "de". Several go with commas between.
        phrases: Whether to find phrases, such as "climate change", and count each as one word.
        lemmas: Whether to count words by their dictionary forms.
        extra_stop_words: Words to drop besides the `stop_words`.
        keep_words: Words to keep, though they are on the language's stop list. Seeds are kept too.
        paragraphs: Whether to cut texts into paragraphs and model those. A text's proportions are
            then its paragraphs', weighted by their lengths.
        period: The dynamic ETM's bins: "year" (the default), "quarter", "month", or several years,
            as in "5y".
        stop_words: "auto" for the language's, "english", a list of words to drop, or None.
        max_words: The vocabulary keeps this many words, those in most documents; 10,000 by default.
        min_documents: Drops words in fewer documents; by default 5, or less in a small corpus.
        max_share: Drops words in a larger share of the documents; 0.7 by default.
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
        quick_steps: The over-relaxed steps that LDA's training takes in place of those: 4 by
            default, or 0 with `inference_steps` or the published forms.
        stochastic: Whether LDA updates its topics after each batch (the default) or each epoch.
        proportion_prior: LDA's Dirichlet prior on a document's proportions, per topic.
        mean_topics: Whether LDA assigns words by the topics' posterior means (the default) or, as
            published, by their expected logarithms.
        encoder_weight: How much a document's embedding counts beside the words of an average
            document; 2 by default. Less gives more mixed proportions.
        objective: "vae", "iwae", "rae" or "contrast", which stops collapse. ETM's default is
            "vae" and the neural model's "rae".
        hidden_sizes: The widths of the encoder's layers, and of the neural model's decoder.
        importance_samples: Draws per document in training; 1 by default.
        kl_warmup_epochs: Epochs over which the prior's weight rises from 0 to 1; 0 by default.
        alpha: RAE's reflective weight; 0.01 by default.
        adaptive: Whether RAE penalises only the documents that others explain as well (the
            default).
        reflective_samples: How many other documents RAE draws for each one; 5 by default.
        contrast_weight: The reward for proportions that pick out their document; 1 by default.
        free_bits: The nats of KL divergence that "vae" and "contrast" leave unpunished; 0 by
            default.
        embeddings: A word2vec, GloVe or fastText file for ETM; by default it learns its own.
        tune_embeddings: Whether training may change the vectors from that file. It always learns
            those of words that the file lacks.
        embedding_size: The length of the vectors that ETM learns; by default num_topics + 50.
        word_bias: Whether ETM gives each word a logit of its own in all topics (the default).
        prior_std: The deviation of ETM's prior on the logits of proportions; 1 as published.
        coherence_weight: How much ETM rewards topics whose leading words share documents; 0 as
            published.
        diversity_weight: How much ETM penalises similar topics; 0 as published.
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

    _kind, _rules, _code_option = "topic_model", RULES, "tokenizer"

    def __init__(
        self,
        model: str = "etm",
        *,
        num_topics: int = 50,
        random_state: int | None = 0,
        seeds: str | seeding.Seeds | None = None,
        encoder: str | os.PathLike[str] | Encoder | None = None,
        language: str = "auto",
        phrases: bool = False,
        lemmas: bool = False,
        extra_stop_words: Sequence[str] = (),
        keep_words: Sequence[str] = (),
        paragraphs: bool = False,
        period: str | None = None,
        stop_words: str | Collection[str] | None = "auto",
        max_words: int | None = None,
        min_documents: int | None = None,
        max_share: float | None = None,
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
        quick_steps: int | None = None,
        stochastic: bool | None = None,
        proportion_prior: float | None = None,
        mean_topics: bool | None = None,
        encoder_weight: float | None = None,
        objective: str | None = None,
        hidden_sizes: Sequence[int] | None = None,
        importance_samples: int | None = None,
        kl_warmup_epochs: float | None = None,
        alpha: float | None = None,
        adaptive: bool | None = None,
        reflective_samples: int | None = None,
        contrast_weight: float | None = None,
        free_bits: float | None = None,
        embeddings: str | os.PathLike[str] | None = None,
        tune_embeddings: bool | None = None,
        embedding_size: int | None = None,
        word_bias: bool | None = None,
        prior_std: float | None = None,
        coherence_weight: float | None = None,
        diversity_weight: float | None = None,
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
        self.seeds = seeds
        self.language = language
        self.phrases = phrases
        self.lemmas = lemmas
        self.extra_stop_words = extra_stop_words
        self.keep_words = keep_words
        self.encoder = encoder
        self.encoder_weight = encoder_weight
        self.max_words = max_words
        self.min_documents = min_documents
        self.max_share = max_share
        self.stop_words = stop_words
        self.tokenizer = tokenizer
        self.paragraphs = paragraphs
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.decay_epochs = decay_epochs
        self.validation_share = validation_share
        self.patience = patience
        self.start = start
        self.word_prior = word_prior
        self.inference_steps = inference_steps
        self.quick_steps = quick_steps
        self.stochastic = stochastic
        self.proportion_prior = proportion_prior
        self.mean_topics = mean_topics
        self.hidden_sizes = hidden_sizes
        self.importance_samples = importance_samples
        self.kl_warmup_epochs = kl_warmup_epochs
        self.alpha = alpha
        self.adaptive = adaptive
        self.reflective_samples = reflective_samples
        self.contrast_weight = contrast_weight
        self.free_bits = free_bits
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
        self,
        X: Any,
        y: Any = None,
        *,
        times: Any = None,
        vocabulary: Iterable[str] | None = None,
        document_embeddings: Any = None,
    ) -> Self:
        """Chooses the vocabulary and fits the topics.

        Args:
            X: Texts or token lists, as a list or one column; or counts, as a [documents, words]
                matrix or a data frame with a column for each word.
            y: Ignored.
            times: Each document's date, for a model of topics over time.
            vocabulary: The words to count, or the names of the matrix's columns.
            document_embeddings: [documents, E] vectors of your own, in place of an `encoder`'s.

        Raises:
            InputError: If a setting or the data is unusable.
            DivergenceError: If the loss turns NaN or runs away.
        """
        self._fit(X, times, vocabulary, document_embeddings)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        times: Any = None,
        vocabulary: Iterable[str] | None = None,
        document_embeddings: Any = None,
    ) -> np.ndarray:
        """Fits the topics and returns the documents' proportions, reading them only once."""
        documents = self._fit(X, times, vocabulary, document_embeddings)
        return documents.by_text(self._proportions(documents))

    def partial_fit(
        self, X: Any, y: Any = None, *, times: Any = None, document_embeddings: Any = None
    ) -> Self:
        """Learns more documents, without the earlier ones. The first call is `fit`.

        Topics keep their numbers, names and edits. Words that have become common join the
        vocabulary. The dynamic ETM gains any new periods, and changes only those with new
        documents.
        """
        if not hasattr(self, "topic_word_"):
            return self.fit(X, times=times, document_embeddings=document_embeddings)
        earlier = self.notes_
        with self._fitting() as checked:
            documents = self._read(
                list(X) if isinstance(X, Iterator) else X, times, document_embeddings
            )
            found, result = updating.update(self._fitted, self._embedded(documents), checked)
            self._set_fitted(found, self._edits)
            self.history_, self.epoch_ = result.history, result.epoch
        self.notes_ = tuple(dict.fromkeys([*earlier, *self.notes_]))
        return self

    def transform(
        self, X: Any, *, times: Any = None, document_embeddings: Any = None
    ) -> np.ndarray:
        """Returns [documents, topics] proportions.

        A document with no known word is placed by its embedding, or else gets the prior's. Give
        `document_embeddings` if `fit` had them.
        """
        documents = self._ready(self._read(X, times, document_embeddings))
        proportions = self._proportions(documents)
        return proportions if isinstance(X, Documents) else documents.by_text(proportions)

    def count(self, X: Any) -> sparse.csr_matrix:
        """Returns [documents, words] counts. An empty row marks a document with no known word."""
        check_is_fitted(self)
        return Documents.of(X).counted(self.preprocessor_).counts

    def evaluate(
        self, X: Any, *, times: Any = None, importance_samples: int = 100
    ) -> dict[str, float]:
        """Scores new documents by importance sampling. Empty ones do not count.

        Only their words are read, since an embedding would give away those to be predicted.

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
        samples = options.COUNT.check("importance_samples", importance_samples)
        documents = self._read(X, times)
        if documents.texts is None:
            counts = documents.counted(self.preprocessor_).counts
            halves = perplexity.join_halves(*splits.random_halves(counts, 0))
        else:
            halves = perplexity.join_halves(*self.preprocessor_.halves(documents.texts))
        if not halves.nnz:
            raise InputError("None of the documents to score holds a word of the vocabulary.")
        documents = dataclasses.replace(documents, counts=halves).checked()
        periods = reading.periods_of_new(documents, self.calendar_)
        halves, periods = fitting.Part(halves, periods).take(np.flatnonzero(halves.getnnz(1)))
        return self._settings.held_out_scores(self._params, halves, 0, samples, periods)

    def score(self, X: Any, y: Any = None, *, times: Any = None) -> float:
        """Returns minus the log of the completion perplexity, so that higher is better."""
        return -float(np.log(self.evaluate(X, times=times)["completion_perplexity"]))

    def effects(
        self,
        X: Any,
        metadata: Any,
        formula: str,
        *,
        cluster: Any = None,
        times: Any = None,
        document_embeddings: Any = None,
    ) -> pd.DataFrame:
        """Estimates how covariates change each topic's share of a text, by linear regression.

        Args:
            X: The texts. Each counts once, whatever its length; empty ones do not count.
            metadata: A data frame with a row for each.
            formula: Its columns, as in "region + year". `s(year)` is a smooth curve, `C(code)`
                takes numbers for categories, and `base(region, 'Asia')` chooses what the others
                are compared with. It is evaluated as Python code.
            cluster: A column's name, or a value for each text, such as its speaker. Texts with the
                same value are not taken for independent evidence.
            times: Each text's date, for a model of topics over time.
            document_embeddings: Their vectors, if `fit` had such.

        Returns:
            A row for each term and topic, with "topic", "name", "term", "estimate", the 95%
            interval's "low" and "high", "std_error", "p_value", and "q_value", which corrects that
            for testing all the topics. A curve's rows also have its "curve" and a value, "at".
        """
        cells.check_same_order(X=X, metadata=metadata, cluster=cluster)
        documents = self._ready(self._read(X, times, document_embeddings))
        shares = documents.by_text(self._proportions(documents))
        design = Design.of(metadata, formula, documents.is_text_placed, cluster)
        return effects.table(shares, design, self.topic_names_)

    def stability(
        self, X: Any, *, refits: int = 3, times: Any = None, document_embeddings: Any = None
    ) -> np.ndarray:
        """Fits again with other seeds, to see which topics come back.

        Args:
            X: The training documents.
            refits: How many more fits.
            times: Their dates, for a model of topics over time.
            document_embeddings: Their vectors, if `fit` had such.

        Returns:
            [topics] how many of each one's top 10 words its match has, on average.
        """
        documents, found = self._ready(self._read(X, times, document_embeddings)), []
        first = self.random_state if isinstance(self.random_state, int) else 0
        for k in range(1, options.COUNT.check("refits", refits) + 1):
            with notes.collect(pass_on=False), notes.showing():
                other = clone(self).set_params(random_state=(first + k) % 2**32).fit(documents)
            found.append(coherence.shared_words(self._mean_topics, other._mean_topics))
        return np.mean(found, 0)

    def to_pyldavis(
        self, X: Any, *, times: Any = None, document_embeddings: Any = None
    ) -> dict[str, Any]:
        """Returns the arguments of `pyLDAvis.prepare`, which numbers our topic 0 as 1."""
        documents = self._ready(self._read(X, times, document_embeddings))
        rows, topics = documents.lengths > 0, self._mean_topics.astype(float)
        return {
            "topic_term_dists": normalize(topics, "l1"),
            "doc_topic_dists": normalize(self._proportions(documents)[rows].astype(float), "l1"),
            "doc_lengths": documents.lengths[rows],
            "vocab": self.vocabulary_,
            "term_frequency": word_totals(documents.counts),
            "sort_topics": False,
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _fit(self, X: Any, times: Any, words: Iterable[str] | None, embeddings: Any) -> Documents:
        """Fits the model, and returns all the documents, counted."""
        with self._fitting() as checked:
            documents = reading.documents(X, times, checked, embeddings=embeddings)
            documents = reading.with_vocabulary(documents, checked, words)
            encoder = reading.choose_encoder(documents, checked)
            documents = reading.embedded(documents, encoder, vars(self))
            if encoder:
                _check_width(documents, encoder.width)
            notes.add(*documents.notes)
            if documents.dates is None:
                notes.unused(f"the model {self.model} is static", times=times)
            plan = fitting.Plan.of(documents, checked)
            settings, vectors = plan.settings, plan.embeddings and plan.embeddings.vectors
            run = self._plain_params() | dataclasses.asdict(settings)
            del run["stop_words"]  # The counts show what became of them.
            run["random_state"] = checked["random_state"]
            data = [*plan.everything, vectors]
            data += [] if plan.anchors is None else [plan.anchors]
            data += [plan.rest.spill.digest] if plan.rest else []
            if plan.guide:  # The encoder's weights, or the user's vectors, are a part of the data.
                data.append(encoder.digest if encoder else documents.embeddings)
                del run["encoder"]
            with self._claim(run, *data) as folder:
                result = plan.fit(checked, folder)
            params = jax.device_get(settings.fitted(result.state))
            assert documents.vocabulary is not None
            tokens = settings.tokens(params, plan.growth * word_totals(plan.train.counts))
            self._encoder, seeds = encoder, checked["seeds"] or {}
            self._set_fitted(
                Fitted(settings, params, tokens, documents.vocabulary, plan.calendar, plan.guide),
                Edits.none(settings.num_topics, seeds),
            )
            seeding.warn_of_strays(seeds, self.preprocessor_, self._mean_topics)
            self.history_, self.epoch_ = result.history, result.epoch
        return documents

    def _read(self, X: Any, times: Any, embeddings: Any = None) -> Documents:
        check_is_fitted(self)
        order = self.calendar_.day_first if self.calendar_ else None
        if self.calendar_ is None:
            notes.unused(f"the model {self.model} is static", times=times)
        return reading.documents(X, times, self._reading_options(), order, embeddings=embeddings)

    def _ready(self, documents: Documents) -> Documents:
        """Counts and embeds documents as in training, unless that has been done."""
        return self._embedded(documents.counted(self.preprocessor_))

    def _embedded(self, documents: Documents) -> Documents:
        if self._guide is None:
            notes.unused("the fit had none", document_embeddings=documents.embeddings)
            return dataclasses.replace(documents, embeddings=None)
        if documents.texts is not None:
            documents = reading.embedded(documents, self._encoder, vars(self))
        _check_width(documents, len(self._guide.centre))
        return documents

    def _reading_options(self) -> dict[str, Any]:
        """The options, but with the fitted model and encoder, whatever has been set since."""
        name = next(name for name, kind in MODELS.items() if type(self._settings) is kind)
        return self.get_params() | {"model": name, "encoder": self._encoder}

    def _proportions(self, documents: Documents) -> np.ndarray:
        periods = reading.periods_of_new(documents, self.calendar_)
        settings, leads = self._settings, None
        if self._guide and documents.embeddings is None:
            notes.warn("With no `document_embeddings`, documents were placed by their words alone.")
        elif self._guide and documents.embeddings is not None:
            assert isinstance(settings, ETMSettings)
            leads = settings.lead_tokens * self._guide(documents.embeddings, documents.counts)
        found = settings.proportions(self._params, documents.counts, periods, leads)
        return self._edits.proportions(found)

    def _set_fitted(self, fitted: Fitted, edits: Edits) -> None:
        self._fitted = fitted
        settings, self._params, self._tokens, vocabulary, calendar, self._guide = fitted
        self._settings, self.preprocessor_, self.vocabulary_ = (
            settings,
            vocabulary,
            vocabulary.words,
        )
        self.calendar_, self.periods_ = calendar, calendar.labels if calendar else None
        self._edit(edits)
        self.settings_ = {k: x for k, x in dataclasses.asdict(settings).items() if hasattr(self, k)}
        self.settings_ |= {"encoder": self._encoder.name} if self._encoder else {}

    def _unused_options(self) -> dict[str, str]:
        names = () if self.calendar_ else ("period", "day_first")
        found = self._settings.unused() | dict.fromkeys(names, f"the model {self.model} is static")
        return found | ({} if self._guide else {"encoder_weight": "there is no `encoder`"})

    def _plain_params(self) -> dict[str, Any]:
        params = super()._plain_params()
        if not isinstance(self.stop_words, str | None):
            params["stop_words"] = sorted(self.stop_words)
        params |= {name: sorted(getattr(self, name)) for name in ("extra_stop_words", "keep_words")}
        params["seeds"] = self.seeds and RULES["seeds"].check("seeds", self.seeds)
        return params

    def _export(self) -> tuple[dict[str, Any], Arrays]:
        config = {
            "model": self._reading_options()["model"],
            "settings": dataclasses.asdict(self._settings),
            "vocabulary": self.preprocessor_.to_json(),
            "calendar": self.calendar_ and self.calendar_.to_json(),
            "epoch": self.epoch_,
            "encoder": self._encoder and self._encoder.to_json(),
            "edits": dataclasses.asdict(self._edits),
        }
        arrays = storage.flatten(self._params, "params") | storage.flatten(self._guide, "guide")
        return config, arrays | {"tokens": self._tokens}

    def _restore(self, config: Mapping[str, Any], arrays: Arrays) -> None:
        if config["model"] not in MODELS:
            raise InputError(f"This release has no {config['model']!r} model. Upgrade rll_jax.")
        settings = MODELS[config["model"]](**storage.with_tuples(config["settings"]))
        self._encoder = Chosen.restore(config, arrays)
        params = storage.unflatten(arrays, "params", settings.parameter_shapes())
        fitted = Fitted(
            settings,
            params,
            arrays["tokens"] if "tokens" in arrays else settings.tokens(params, None),
            Vocabulary.from_json(config["vocabulary"], self.tokenizer),
            config["calendar"] and Calendar.from_json(config["calendar"]),
            storage.named_tuple(arrays, Guide, "guide") if "guide/bias" in arrays else None,
        )
        edits = Edits(**config["edits"]) if "edits" in config else Edits.none(settings.num_topics)
        self._set_fitted(fitted, edits)
        self.epoch_ = config["epoch"]


def _check_width(documents: Documents, width: int) -> None:
    if documents.embeddings is not None and (found := documents.embeddings.shape[1]) != width:
        raise InputError(f"`document_embeddings` has {found} columns, and the model takes {width}.")
