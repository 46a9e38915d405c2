"""Topic models behind one scikit-learn estimator."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags

from rll_jax import notes, rules
from rll_jax.estimators.base import current_model
from rll_jax.estimators.topics import copies, fitting, preparing, reading, splitting, updating
from rll_jax.estimators.topics.editing import Edits, Topic
from rll_jax.estimators.topics.findings import Findings
from rll_jax.estimators.topics.fitted import SCORING_SAMPLES, FittedTopics
from rll_jax.estimators.topics.options import TopicOptions
from rll_jax.estimators.topics.word_statistics import word_totals
from rll_jax.options import checked, documenting
from rll_jax.preprocessing.documents import Documents

# What `partial_fit` follows: how long to train, and how new words are chosen.
_UPDATE_OPTIONS = (
    *updating.LENGTHS,
    "stop_words",
    "extra_stop_words",
    "keep_words",
    "min_documents",
    "max_words",
)


@documenting(TopicOptions)
class TopicModel(TopicOptions, TransformerMixin, Findings):
    """Finds topics in texts, token lists or word counts.

    An option left at None takes the model's own default, which may depend on the corpus's size;
    `settings_` shows what was used. An option that the model does not have is refused. Most uses
    need only the first few. Then come the vocabulary's, each model's own and the run's.

    >>> texts = ["cats purr and cats nap", "stocks fall and stocks rise"] * 20
    >>> model = TopicModel("lda", num_topics=2).fit(texts)
    >>> sorted(words[0] for words in model.top_words())
    ['cats', 'stocks']

    Attributes:
        topic_word_: [topics, words] probabilities, or [periods, topics, words] over time.
        periods_: The name of each period, first to last, empty ones included; else None.
        vocabulary_: The word of each column.
        epoch_: The epoch that the parameters come from.
        settings_: The training settings, with the defaults filled in.
        history_: The loss and metrics of each epoch.
        notes_: What the user should know about the fit.
    """

    _options_class = TopicOptions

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
        given, learned = self._fit(X, times, vocabulary, document_embeddings)
        documents = self.fitted_.ready(given) if self.deduplicate else learned
        return documents.by_text(self.fitted_.proportions(documents))

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        times: Any = None,
        document_embeddings: Any = None,
        new_topics: int = 0,
    ) -> Self:
        """Learns more documents, without the earlier ones. The first call is `fit`.

        Topics keep their numbers, names and edits. Words that have become common join the
        vocabulary. The dynamic ETM gains any new periods, and changes only those with new
        documents. With `new_topics`, so many are added at the end, for what the others do not
        explain in these documents.
        """
        new_topics = rules.WHOLE.check("new_topics", new_topics)
        if not self.__sklearn_is_fitted__():
            notes.unused("the first fit makes `num_topics`", new_topics=new_topics or None)
            return self.fit(X, times=times, document_embeddings=document_embeddings)
        given, run = self._begin()
        with notes.collect() as said:
            old = current_model(self, _UPDATE_OPTIONS)
            documents = old.reader.read(X, times, document_embeddings).listed()
            copies.tell(documents, given)
        as_fitted = {name: getattr(old.options, name) for name in old.later_options}
        options = dataclasses.replace(given, **as_fitted)
        old = dataclasses.replace(old, remarks=(*old.remarks, *said))
        self.fitted_ = updating.update(options, old, documents, run, new_topics)
        return self

    def transform(
        self, X: Any, *, times: Any = None, document_embeddings: Any = None
    ) -> np.ndarray:
        """Returns [documents, topics] proportions.

        A document with no known word is placed by its embedding, or else gets the prior's. Give
        `document_embeddings` if `fit` had them.
        """
        model = current_model(self)
        documents = model.ready(model.reader.read(X, times, document_embeddings))
        return documents.by_text(model.proportions(documents))

    def count(self, X: Any) -> sparse.csr_matrix:
        """Returns [documents, words] counts. An empty row marks a document with no known word."""
        vocabulary = self.fitted_.vocabulary
        return Documents.of(X).counted(vocabulary).counts

    def evaluate(
        self, X: Any, *, times: Any = None, importance_samples: int = SCORING_SAMPLES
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
        samples = rules.COUNT.check("importance_samples", importance_samples)
        model = current_model(self)
        return model.evaluate(model.reader.read(X, times), samples)

    def score(self, X: Any, y: Any = None, *, times: Any = None) -> float:
        """Returns minus the log of the completion perplexity, so that higher is better."""
        return -float(np.log(self.evaluate(X, times=times)["completion_perplexity"]))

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
        model, documents = self._ready(X, times, document_embeddings)
        options = checked(model.options)
        data = preparing.TrainingData(copies.without(documents, options), model.encoder)
        return fitting.stability(options, self.fitted_, data, rules.COUNT.check("refits", refits))

    def to_pyldavis(
        self, X: Any, *, times: Any = None, document_embeddings: Any = None
    ) -> dict[str, Any]:
        """Returns the arguments of `pyLDAvis.prepare`, which numbers our topic 0 as 1."""
        _, documents = self._ready(X, times, document_embeddings)
        rows, topics = documents.lengths > 0, self.fitted_.mean_topics.astype(float)
        shares = self.fitted_.proportions(documents)[rows].astype(float)
        return {
            "topic_term_dists": normalize(topics, "l1"),
            "doc_topic_dists": normalize(shares, "l1"),
            "doc_lengths": documents.lengths[rows],
            "vocab": self.vocabulary_,
            "term_frequency": word_totals(documents.counts),
            "sort_topics": False,
        }

    @property
    def topic_names_(self) -> list[str]:
        """Each topic's name: its seeds', or one that you gave, or else such as "topic_3"."""
        return self.fitted_.edits.names

    def rename_topics(self, names: Mapping[Topic, str] | list[str]) -> Self:
        """Names some topics, as in `{3: "Climate"}`, or all by a list. All edits are saved."""
        return self._edit(self.fitted_.edits.renamed(names))

    def merge_topics(self, *groups: Iterable[Topic]) -> Self:
        """Makes one topic of each group, as in `[3, 7], [1, 4]`, whose share is their sum.

        It takes the group's lowest number and first name. Later topics are renumbered.
        """
        return self._edit(self.fitted_.edits.regrouped(groups))

    def split_topic(
        self,
        topic: Topic,
        X: Any,
        parts: int = 2,
        *,
        times: Any = None,
        document_embeddings: Any = None,
    ) -> Self:
        """Puts a topic's parts in its place, the largest first. Later topics are renumbered.

        The parts' shares add up to the topic's in every text, and no other topic changes.

        Args:
            topic: Its number or name.
            X: The texts to find the parts in, such as those of training.
            parts: How many.
            times: Each text's date, for a model of topics over time.
            document_embeddings: Their vectors, if `fit` had such.
        """
        parts = rules.whole(2).check("parts", parts)
        model, documents = self._ready(X, times, document_embeddings)
        self.fitted_ = splitting.split(model, topic, documents, parts)
        return self

    def drop_topics(self, topics: Topic | Iterable[Topic]) -> Self:
        """Leaves topics out. The others are renumbered, and keep their shares."""
        return self._edit(self.fitted_.edits.regrouped(drops=topics))

    def top_words(self, count: int = 10, *, relevance: float = 1.0) -> list[list[str]]:
        """Returns each topic's leading words, best first, averaged over any periods.

        Args:
            count: How many words.
            relevance: 1 ranks them by their probability. Less, such as 0.6, also favours those
                that other topics lack.
        """
        relevance = rules.FROM_0_TO_1.check("relevance", relevance)
        return current_model(self).top_words(count, relevance)

    def word_trends(
        self, topic: Topic, words: Iterable[str], *, level: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Follows words through the periods of one of the dynamic ETM's topics.

        Args:
            topic: The topic's number or name.
            words: Words of the vocabulary.
            level: The nominal probability inside the bands. They take the word embeddings and each
                token's topic as known, so they are too narrow to be credible intervals.

        Returns:
            The words' probabilities, and the low and high ends of their bands, each [periods, n].

        Raises:
            InputError: If the model is static, or there is no such word or topic.
        """
        return self.fitted_.word_trends(topic, words, level)

    @property
    def word_embeddings_(self) -> np.ndarray:
        """ETM's [words, embedding_size] vectors."""
        return self.fitted_.embeddings()[0]

    @property
    def topic_embeddings_(self) -> np.ndarray:
        """ETM's [topics, embedding_size] vectors, with a leading axis for any periods."""
        return self.fitted_.embeddings()[1]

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
        return self.fitted_.nearest_words(to, count)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Returns `topic_names_`."""
        return np.array(self.topic_names_, object)

    def _set_attributes(self, fitted: FittedTopics) -> None:
        self.topic_word_, self.epoch_ = fitted.topic_word, fitted.epoch
        self.preprocessor_, self.vocabulary_ = fitted.vocabulary, fitted.vocabulary.words
        self.calendar_ = fitted.calendar
        self.periods_ = fitted.calendar.labels if fitted.calendar else None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _fit(
        self, X: Any, times: Any, words: Iterable[str] | None, embeddings: Any
    ) -> tuple[Documents, Documents]:
        """Fits the model. Returns the documents as they were given, and those counted for it."""
        options, run = self._begin()
        with notes.collect() as said:
            documents = reading.Reader.for_training(options).read(X, times, embeddings)
            copies.tell(documents, options)
            data = preparing.prepare(options, documents, words)
        self.fitted_ = fitting.fit(options, dataclasses.replace(data, remarks=said), run)
        return documents, data.documents

    def _edit(self, edits: Edits) -> Self:
        self.fitted_ = dataclasses.replace(self.fitted_, edits=edits)
        return self
