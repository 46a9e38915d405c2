"""What a fitted topic model finds in texts: `TopicModel`'s methods for it, and their workings."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rll_jax import rules
from rll_jax.errors import InputError
from rll_jax.estimators.base import Estimator, current_model
from rll_jax.estimators.topics import assignments, copies, naming
from rll_jax.estimators.topics.fitted import FittedTopics
from rll_jax.estimators.topics.novelty import NewDocuments
from rll_jax.estimators.topics.options import TopicOptions
from rll_jax.evaluation import effects, wording
from rll_jax.io import cells, values
from rll_jax.preprocessing.design import Design
from rll_jax.preprocessing.documents import Documents


class Findings(Estimator[TopicOptions, FittedTopics]):
    """The part of `TopicModel` that answers questions about texts."""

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
            formula: Its columns, as in "region + year". `s(year)` is a curve that is as smooth
                as the data allows, `C(code)` takes numbers for categories, and
                `base(region, 'Asia')` chooses what the others are compared with. It is evaluated
                as Python code.
            cluster: A column's name, or a value for each text, such as its speaker. Texts with the
                same value are not taken for independent evidence.
            times: Each text's date, for a model of topics over time.
            document_embeddings: Their vectors, if `fit` had such.

        Returns:
            A row for each term and topic, with "topic", "name", "term", "estimate", the 95%
            interval's "low" and "high", "std_error", "p_value", and "q_value", which corrects that
            for testing all the topics. A curve's rows also have its "curve" and a value, "at".
            Last come the topic's "intercept" and "intercept_std_error", the number of texts "n",
            and the interval's degrees of freedom "df".
        """
        return effects.table(
            *self._regression(X, metadata, formula, cluster, times, document_embeddings)
        )

    def expected_shares(
        self,
        X: Any,
        metadata: Any,
        formula: str,
        *,
        along: str,
        by: str | None = None,
        cluster: Any = None,
        times: Any = None,
        document_embeddings: Any = None,
    ) -> pd.DataFrame:
        """Estimates each topic's share of a text at each value of a column: a curve, or means.

        The formula's other columns are averaged over the texts, as they are.

        Args:
            X: As for `effects`.
            metadata: As for `effects`.
            formula: As for `effects`. "party * s(day)" gives each party a curve of its own, and
                "party + s(day)" gives parallel ones.
            along: One of its columns: numbers, dates or categories.
            by: Another, for a curve or means in each of its groups. One with many numbers is set
                to its 10th, 50th and 90th percentiles.
            cluster: As for `effects`.
            times: As for `effects`.
            document_embeddings: As for `effects`.

        Returns:
            "topic", the `along` and `by` columns, "estimate", the 95% band's "low" and "high", and
            the topic's "name". Of over 400 numbers along the curve, 400 are taken.
        """
        regression = self._regression(X, metadata, formula, cluster, times, document_embeddings)
        return effects.expected_shares(*regression, along, by)

    def joint_tests(
        self,
        X: Any,
        metadata: Any,
        formula: str,
        *,
        cluster: Any = None,
        times: Any = None,
        document_embeddings: Any = None,
    ) -> pd.DataFrame:
        """Tests each term as a whole: whether a curve is flat, or two groups' curves are parallel.

        The arguments are those of `effects`. A term is tested with all the others held fixed, but
        for the interactions that contain it.

        Returns:
            A row for each term and topic, with "topic", "name", "term", the F "statistic", its
            "df" and "error_df", "p_value", and "q_value", which corrects that for all the topics.
        """
        return effects.tests(
            *self._regression(X, metadata, formula, cluster, times, document_embeddings)
        )

    def wording(
        self,
        X: Any,
        groups: Any,
        *,
        count: int = 10,
        times: Any = None,
        document_embeddings: Any = None,
    ) -> pd.DataFrame:
        """Finds the words that each group favours when it speaks of each topic.

        Args:
            X: The texts.
            groups: A value for each, such as its party. A text with none does not count.
            count: The most words for a topic and a group.
            times: Each text's date, for a model of topics over time.
            document_embeddings: Their vectors, if `fit` had such.

        Returns:
            "topic", "group", "word", and how far that group favours the word there, against all
            other groups: "z_score", by which the words are ranked, and "log_odds". Then come the
            number of the group's "texts" that use it for the topic, and the topic's "name".
        """
        cells.check_same_order(X=X, groups=groups)
        model, documents = self._ready(X, times, document_embeddings)
        copies.tell(documents, model.options, are_inferred=True)
        labels = np.asarray(groups, object).ravel()
        return group_wording(model, documents, labels, rules.COUNT.check("count", count))

    def novelty(self, X: Any, *, times: Any = None, document_embeddings: Any = None) -> np.ndarray:
        """Returns [texts] how unlike the training texts each is: larger is newer, and blank is 0.

        It ranks texts, and has no unit. Compare texts of like length under one model.
        """
        return NewDocuments.of(*self._ready(X, times, document_embeddings)).novelty_by_text()

    def suggest_names(
        self,
        X: Any,
        namer: naming.Namer | None = None,
        *,
        times: Any = None,
        document_embeddings: Any = None,
    ) -> list[str]:
        """Returns a different short name for each topic, to pass to `rename_topics` if they suit.

        Each is a phrase from the topic's typical texts, or else two of its words. With an
        `encoder`, it is the one that is nearest in meaning to those texts.

        Args:
            X: The texts, such as those of training.
            namer: A function from a prompt to a name, such as a call to your own language model.
                It is called once for each topic, with its words and five of its texts. A name
                that a larger topic has taken gives way to a phrase.
            times: Each text's date, for a model of topics over time.
            document_embeddings: Their vectors, if `fit` had such.
        """
        if namer is not None and not callable(namer):
            raise InputError("`namer` must be a function from a prompt to a name.")
        model, documents = self._ready(X, times, document_embeddings)
        return naming.suggest(model, documents, model.proportions(documents), namer)

    def _ready(self, X: Any, times: Any, embeddings: Any) -> tuple[FittedTopics, Documents]:
        model = current_model(self)
        return model, model.ready(model.reader.read(X, times, embeddings).listed())

    def _regression(
        self, X: Any, metadata: Any, formula: str, cluster: Any, times: Any, embeddings: Any
    ) -> tuple[np.ndarray, Design, list[str]]:
        cells.check_same_order(X=X, metadata=metadata, cluster=cluster)
        model, documents = self._ready(X, times, embeddings)
        design = Design.of(metadata, formula, copies.are_counted(documents, model.options), cluster)
        copies.tell(documents, model.options, are_inferred=True)
        return documents.by_text(model.proportions(documents)), design, model.edits.names


def group_wording(
    model: FittedTopics, documents: Documents, groups: Any, count: int
) -> pd.DataFrame:
    """See `TopicModel.wording`. The documents are `ready`, and each whole text has a group."""
    is_counted, texts = copies.are_counted(documents, model.options), documents.text_numbers
    if len(groups) != len(is_counted):
        raise InputError(f"There are {len(groups):,} groups for {len(is_counted):,} texts.")
    codes, spellings = values.sorted_groups(groups)
    codes = np.where(is_counted & np.append(spellings != "", False)[codes], codes, -1)
    if len(np.unique(codes[codes >= 0])) < 2:
        raise InputError("To compare their wording, `groups` needs at least two different values.")
    assigned, counts = model.assigned(documents), documents.counts
    of_texts = sparse.csr_matrix((np.ones(len(texts), np.float32), (texts, np.arange(len(texts)))))
    # Each entry's part of its text's uses of the word, since a word counts once in a text.
    totals = (of_texts @ counts).tocsr()[texts[assignments.owners(counts)], counts.indices]
    parts = counts.data / np.asarray(totals).ravel().clip(1) if counts.nnz else counts.data
    by_topic = (
        assignments.with_entries(counts, parts * assigned.responsibility(atoms))
        for atoms in model.edits.members
    )
    names = dict(zip(codes, groups, strict=True))
    own_values = [names.get(code) for code in range(len(spellings))]
    frame = wording.table(by_topic, codes[texts], own_values, model.vocabulary.words, count)
    return frame.assign(name=np.take(model.edits.names, frame["topic"]))
