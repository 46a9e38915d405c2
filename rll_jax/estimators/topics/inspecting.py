"""Reading a fitted model's topics, and naming, merging and dropping them."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from rll_jax.errors import InputError
from rll_jax.estimators import options
from rll_jax.estimators.topics.editing import Edits, Topic
from rll_jax.estimators.topics.settings import TopicSettings
from rll_jax.evaluation import bands, coherence
from rll_jax.preprocessing.vocabulary import Vocabulary


class FittedTopics:
    """The methods of `TopicModel` that need no documents."""

    preprocessor_: Vocabulary
    vocabulary_: list[str]
    periods_: list[str] | None
    _settings: TopicSettings
    _params: Any
    # [fitted topics], or that for each period: how many of the training tokens each took.
    _tokens: np.ndarray

    @property
    def topic_names_(self) -> list[str]:
        """Each topic's name: its seeds', or one that you gave, or else such as "topic_3"."""
        check_is_fitted(self)
        return self._edits.names

    def rename_topics(self, names: Mapping[Topic, str]) -> Self:
        """Names some topics, as in `{3: "Climate"}`. This and other edits are saved."""
        check_is_fitted(self)
        return self._edit(self._edits.renamed(names))

    def merge_topics(self, *groups: Iterable[Topic]) -> Self:
        """Makes one topic of each group, as in `[3, 7], [1, 4]`, whose share is their sum.

        It takes the group's lowest number and first name. Later topics are renumbered.
        """
        check_is_fitted(self)
        return self._edit(self._edits.regrouped(groups))

    def drop_topics(self, topics: Topic | Iterable[Topic]) -> Self:
        """Leaves topics out. The others are renumbered, and keep their shares."""
        check_is_fitted(self)
        return self._edit(self._edits.regrouped(drops=topics))

    def top_words(self, count: int = 10, *, relevance: float = 1.0) -> list[list[str]]:
        """Returns each topic's leading words, best first, averaged over any periods.

        Args:
            count: How many words.
            relevance: 1 ranks them by their probability. Less, such as 0.6, also favours those
                that other topics lack.
        """
        check_is_fitted(self)
        weight = options.SHARED["alpha"].check("relevance", relevance)
        columns = coherence.top_words(coherence.relevance(self._mean_topics, weight), count)
        return np.array(self.vocabulary_, object)[columns].tolist()

    def word_trends(
        self, topic: Topic, words: Iterable[str], *, level: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Follows words through the periods of one of the dynamic ETM's topics.

        Args:
            topic: The topic's number or name.
            words: Words of the vocabulary.
            level: The probability inside the credible bands.

        Returns:
            The words' probabilities, and the low and high ends of their bands, each [periods, n].

        Raises:
            InputError: If the model is static, or there is no such word or topic.
        """
        check_is_fitted(self)
        if not self.periods_:
            raise InputError(f"{self._settings.label} is static; use the model 'dynamic_etm'.")
        topic = self._edits.number(topic)
        columns = np.array([self._column(word) for word in words], int)
        topics, tokens = self.topic_word_[:, topic], self._tokens[:, self._edits.members[topic]]
        step_std = float(self._params["step_std"])
        ends = bands.word_bands(
            topics, self.word_embeddings_, tokens.sum(1), step_std, columns, level
        )
        return topics[:, columns], *ends

    @property
    def word_embeddings_(self) -> np.ndarray:
        """ETM's [words, embedding_size] vectors."""
        return self._embeddings("word_embeddings")

    @property
    def topic_embeddings_(self) -> np.ndarray:
        """ETM's [topics, embedding_size] vectors, with a leading axis for any periods."""
        vectors = self._embeddings("topic_embeddings")
        return self._edits.mixed(vectors, self._tokens)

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
            to = self._edits.number(to)
            cosines = words @ normalize(topics.mean(0) if self.periods_ else topics)[to]
        ranked = [i for i in coherence.top_words(cosines, count + 1) if i != itself]
        return [(self.vocabulary_[i], float(cosines[i])) for i in ranked[:count]]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Returns `topic_names_`."""
        return np.array(self.topic_names_, object)

    def _edit(self, edits: Edits) -> Self:
        self._edits = edits
        self.topic_word_ = edits.mixed(self._settings.topic_word(self._params), self._tokens)
        return self

    @property
    def _mean_topics(self) -> np.ndarray:
        return self.topic_word_.mean(0) if self.periods_ else self.topic_word_

    def _embeddings(self, name: str) -> np.ndarray:
        check_is_fitted(self)
        if not (isinstance(self._params, dict) and name in self._params):
            raise AttributeError(f"{self._settings.label} has no embeddings; use the model 'etm'.")
        return self._params[name]

    def _column(self, word: str) -> int:
        if (column := self.preprocessor_.find(word)) is None:
            raise InputError(f"{word!r} is not in the vocabulary.")
        return column
