"""Topics of short texts, against their labels and beside other users of the same embeddings."""

import functools
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import cluster, metrics
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

import rll_jax
from rll_jax.data import corpora
from rll_jax.datasets import downloads
from rll_jax.estimators.pretrained.chosen import FOR_ENGLISH
from rll_jax.evaluation import coherence
from rll_jax.preprocessing.vocabulary import Vocabulary

from .. import cli
from ..tables import cells

_DIGITS = {"NMI": 3, "Purity": 3, "Coherence": 3, "Diversity": 2, "CPU seconds": 0}


class Corpus(NamedTuple):
    """Texts with their labels, their counted words and their embeddings."""

    texts: list[str]
    labels: np.ndarray
    vocabulary: Vocabulary
    counts: sparse.csr_matrix
    vectors: Any

    @property
    def cleaned(self) -> list[str]:
        """Each text as the numbers of its words, so that every program has the same vocabulary."""
        return [" ".join(map(str, row.indices.repeat(row.data.astype(int)))) for row in self.counts]


# Each document's topic, and [K, V] weights that rank each topic's words.
Found = tuple[np.ndarray, np.ndarray]


def _etm(corpus: Corpus, topics: int, seed: int, *, is_guided: bool, **options: Any) -> Found:
    model = rll_jax.TopicModel(num_topics=topics, random_state=seed, **options)
    vectors = corpus.vectors if is_guided else None
    shares = model.fit_transform(corpus.texts, document_embeddings=vectors)
    return shares.argmax(1), model.topic_word_


def _k_means(corpus: Corpus, topics: int, seed: int) -> Found:
    found = cluster.KMeans(topics, n_init=10, random_state=seed).fit_predict(corpus.vectors)
    by_cluster = np.eye(topics)[found].T @ corpus.counts
    return found, TfidfTransformer().fit_transform(by_cluster).toarray()


def _bertopic(corpus: Corpus, topics: int, seed: int) -> Found:
    import bertopic
    import umap

    reducer = umap.UMAP(n_components=5, min_dist=0, metric="cosine", random_state=seed)
    words = [*map(str, range(corpus.counts.shape[1]))]
    counter = CountVectorizer(vocabulary=words, token_pattern=r"\d+")
    model = bertopic.BERTopic(nr_topics=topics + 1, umap_model=reducer, vectorizer_model=counter)
    found, _ = model.fit_transform(texts := corpus.cleaned, corpus.vectors)
    has_outliers = -1 in found
    if has_outliers:
        found = model.reduce_outliers(
            texts, found, strategy="embeddings", embeddings=corpus.vectors
        )
    return np.array(found), model.c_tf_idf_.toarray()[int(has_outliers) :]


def _fastopic(corpus: Corpus, topics: int, seed: int) -> Found:
    import fastopic
    import torch

    class Given:
        def preprocess(self, texts: Any) -> dict[str, Any]:
            return {"train_bow": corpus.counts.astype(np.float32), "vocab": corpus.vocabulary.words}

        def encode(self, texts: Any, **options: Any) -> np.ndarray:
            return corpus.vectors

    torch.manual_seed(seed)
    model = fastopic.FASTopic(topics, preprocess=Given(), doc_embed_model=Given())
    _, shares = model.fit_transform(corpus.texts)
    return shares.argmax(1), model.get_beta()


ROWS: dict[str, Callable[[Corpus, int, int], Found]] = {
    "etm_encoder": functools.partial(_etm, is_guided=True),
    "etm": functools.partial(_etm, is_guided=False),
    "etm_longer": functools.partial(_etm, is_guided=False, epochs=30, decay_epochs=18),
    "k_means": _k_means,
    "bertopic": _bertopic,
    "fastopic": _fastopic,
}


def run(
    *,
    data: Sequence[str] = ("banking77", "stackoverflow", "search_snippets", "20newsgroups"),
    rows: Sequence[str] = tuple(ROWS),
    seeds: int = 3,
    workdir: str = "runs/short_texts",
    data_dir: str | None = None,
) -> None:
    """Fits as many topics as there are labels. The peers need bertopic and fastopic.

    Args:
        data: 20newsgroups, for a quarter of its test messages, or the NAME of any table
            short-texts/NAME.csv.gz with the columns text and label.
        rows: The programs. All get one vocabulary and, but for etm and etm_longer, the same
            embeddings.
        seeds: How many seeds each figure is a mean of.
        workdir: Where measurements and embeddings are kept.
        data_dir: Where the data is; by default RLL_JAX_DATA_DIR, else the user's cache.
    """
    cells.check_rows(rows, ROWS)
    is_encoded = not set(rows) <= {"etm", "etm_longer"}
    load, table = functools.cache(functools.partial(_load, workdir, data_dir, is_encoded)), []

    def measure(_: Any, data: str, row: str, seed: int) -> dict[str, float]:
        corpus, start = load(data), time.process_time()
        with warnings.catch_warnings(action="ignore"):
            found, words = ROWS[row](corpus, len(np.unique(corpus.labels)), seed)
        seconds = time.process_time() - start
        scores = (
            metrics.normalized_mutual_info_score(corpus.labels, found),
            pd.crosstab(found, corpus.labels).max(axis=1).sum() / len(found),
            coherence.npmi(words, corpus.counts).mean(),
            coherence.diversity(words),
        )
        return dict(zip(_DIGITS, map(float, (*scores, seconds)), strict=True))

    for name in data:
        for row in rows:
            runs = cells.seeded(workdir, measure, data_dir, seeds, data=name, row=row)
            figures = [cells.spread((x[score] for x in runs), n) for score, n in _DIGITS.items()]
            table.append([name * (row == rows[0]), f"`{row}`", *figures])
    cells.print_table(["Corpus", "Program", *_DIGITS], table)


def _load(workdir: str, data_dir: str | None, is_encoded: bool, name: str) -> Corpus:
    if name == "20newsgroups":
        test: Any = corpora.read_corpus(name, data_dir=data_dir)[1]
        texts, labels = test.texts[::4], test.groups[::4]
    else:
        table = pd.read_csv(downloads.data_folder(data_dir) / f"short-texts/{name}.csv.gz")
        texts, labels = table["text"].tolist(), table["label"]
    vectors = rll_jax.Encoder(FOR_ENGLISH, workdir=workdir).transform(texts) if is_encoded else None
    return Corpus(texts, np.array(labels), *Vocabulary.fit(texts), vectors)


if __name__ == "__main__":
    cli.launch(run)
