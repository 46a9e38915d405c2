"""ETM's comparisons in the talk *Structured Deep Generative Models*, on 20 Newsgroups."""

import functools
import importlib.util
import pathlib
from collections.abc import Sequence
from typing import Any

import rll_jax
from rll_jax.data import corpora
from rll_jax.errors import InputError
from rll_jax.evaluation import coherence
from rll_jax.preprocessing.vocabulary import Vocabulary

from . import cells

SIZES = (2000, 10_000, 50_000)
# The terms that reward coherence and diversity are off, since the talk's ETM has none.
MODELS: dict[str, dict[str, Any]] = {
    "LDA": {"model": "lda"},
    "ETM": {"model": "etm", "coherence_weight": 0, "diversity_weight": 0},
}
# The talk's neighbours, from the New York Times: skip-gram's, then ETM's.
PRINTED = {
    "love": ("loved passion loves affection adore", "joy loves loved passion wonderful"),
    "family": ("families grandparents mother friends relatives", "children son mother father wife"),
    "woman": ("man girl boy teenager person", "girl boy mother daughter pregnant"),
    "politics": (
        "political religion politicking ideology partisanship",
        "political politician ideology speeches ideological",
    ),
}
_NEIGHBOURS_SIZE = 10_000
_SCORING_SAMPLES = 20
_SCORES = {"completion_perplexity": 0, "coherence": 3, "diversity": 2}


def run(
    workdir: pathlib.Path, *, seeds: int = 3, data_dir: str | None = None, epochs: int | None = None
) -> str:
    """Returns ETM's and LDA's test scores by vocabulary size, and word neighbours, as Markdown."""
    if importlib.util.find_spec("gensim") is None:
        raise InputError("The skip-gram embeddings come from gensim: pip install gensim.")

    def cell(name: str, size: int, seed: int) -> dict[str, Any]:
        measure = functools.partial(_topic_run, data_dir, name, size, seed, epochs)
        return cells.cell(workdir, measure, model=name, words=size, seed=seed, epochs=epochs)

    scores = []
    for size in SIZES:
        for name in MODELS:
            runs = [cell(name, size, seed) for seed in range(seeds)]
            found = [cells.spread((r[x] for r in runs), n) for x, n in _SCORES.items()]
            scores.append([f"{size:,}", name, *found])
    skip_gram = cells.cell(workdir, functools.partial(_skip_gram, data_dir), model="skip-gram")
    etm = cell("ETM", _NEIGHBOURS_SIZE, 0)["neighbours"]
    neighbours = [[word, skip_gram[word], etm[word], *PRINTED[word]] for word in PRINTED]
    tables = (
        (["Words", "Model", "Completion perplexity", "Coherence", "Diversity"], scores),
        (["Word", "Skip-gram", "ETM", "Skip-gram, printed", "ETM, printed"], neighbours),
    )
    return "\n\n".join(cells.markdown(*table) for table in tables)


@functools.cache
def _texts(data_dir: str | None) -> Any:
    return [part and part.texts for part in corpora.read_corpus("20newsgroups", data_dir=data_dir)]


def _topic_run(
    data_dir: str | None, name: str, size: int, seed: int, epochs: int | None
) -> dict[str, Any]:
    train, test = _texts(data_dir)
    model = rll_jax.TopicModel(
        **MODELS[name], max_words=size, min_documents=1, random_state=seed, epochs=epochs
    ).fit(train)
    result: dict[str, Any] = {
        **model.evaluate(test, importance_samples=_SCORING_SAMPLES),
        "coherence": coherence.npmi(model.topic_word_, model.count(train)).mean(),
        "diversity": coherence.diversity(model.topic_word_),
    }
    if name == "ETM" and size == _NEIGHBOURS_SIZE:
        result["neighbours"] = {word: _words(model.nearest_words(word, 5)) for word in PRINTED}
    return result


def _skip_gram(data_dir: str | None) -> dict[str, str]:
    from gensim.models import Word2Vec

    train, _ = _texts(data_dir)
    vocabulary, _ = Vocabulary.fit(train, max_words=_NEIGHBOURS_SIZE, min_documents=1)
    documents = [[vocabulary.words[i] for i in columns] for columns in vocabulary.encode(train)]
    vectors = Word2Vec(documents, vector_size=100, sg=1, min_count=1, workers=1, seed=0).wv
    return {word: _words(vectors.most_similar(word, topn=5)) for word in PRINTED}


def _words(neighbours: Sequence[tuple[str, float]]) -> str:
    return " ".join(word for word, _ in neighbours)
