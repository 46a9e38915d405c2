import functools
import inspect

import docstring_parser
import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import optimize, sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import rll_jax
from rll_jax import DivergenceError, InputError, TopicModel

WORDS = ["été", "Straße", "мир", "हिन्दी", *(f"w{i}" for i in range(56))]
MODELS = ["lda", "etm", "neural"]


def plant(num_documents, seed, num_topics=4, num_words=60):
    """Topics that each favour a run of words, and documents of about 40 tokens."""
    rng = np.random.default_rng(seed)
    run = 0.85 ** np.arange(num_words // num_topics)
    topics = np.kron(np.eye(num_topics), run) + 0.005
    topics /= topics.sum(1, keepdims=True)
    proportions = rng.dirichlet(np.full(num_topics, 0.15), num_documents)
    return sparse.csr_matrix(rng.poisson(40 * proportions @ topics)), topics, proportions


TRAIN, TOPICS, _ = plant(320, 0)
TEST, _, TEST_PROPORTIONS = plant(200, 1)


def as_tokens(counts):
    return [np.repeat(WORDS, row).tolist() for row in counts.toarray()]


def fit(model="etm", counts=TRAIN, **options):
    return TopicModel(model, **{"num_topics": 4} | options).fit(counts, vocabulary=WORDS)


@functools.cache
def fitted(model):
    return fit(model, epochs=60 if model == "neural" else None)


def match(model):
    """The fitted topic for each planted one, and the largest total variation between them."""
    distances = np.abs(TOPICS[:, None] - model.topic_word_).sum(-1) / 2
    rows, columns = optimize.linear_sum_assignment(distances)
    return columns, distances[rows, columns].max()


@pytest.mark.parametrize("name", ["lda", "etm"])
def test_planted_topics_and_proportions_are_recovered(name):
    order, distance = match(fitted(name))
    assert distance < 0.08
    assert np.abs(fitted(name).transform(TEST)[:, order] - TEST_PROPORTIONS).mean() < 0.04


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lda", {"stochastic": False, "mean_topics": False, "start": "random"}),
        ("etm", {"objective": "contrast", "contrast_weight": 0.5, "free_bits": 0.5}),
        ("etm", {"start": "random", "objective": "rae", "importance_samples": 3}),
        (
            "etm",
            {"inference_steps": 0, "word_bias": False, "word_prior": 0, "prior_std": 1}
            | {"coherence_weight": 0, "diversity_weight": 0},
        ),
    ],
)
def test_other_settings_recover_them_too(name, options):
    # A random start can end in a local optimum, so restart as a user would.
    fits = [fit(name, **options, random_state=seed) for seed in range(1 + ("start" in options))]
    model = min(fits, key=lambda model: model.history_[-1]["loss"])
    assert match(model)[1] < 0.15
    assert options.items() <= model.settings_.items()


def test_without_its_additions_etms_loss_is_the_published_bound():
    last = fit(word_prior=0, coherence_weight=0, diversity_weight=0, epochs=1).history_[-1]
    assert last["loss"] == pytest.approx(-last["bound"])


@pytest.mark.parametrize("name", MODELS)
def test_held_out_scores_are_near_those_of_the_truth(name):
    truth = np.exp(-TEST.multiply(np.log(TEST_PROPORTIONS @ TOPICS)).sum() / TEST.sum())
    scores = fitted(name).evaluate(TEST)
    assert truth < scores["completion_perplexity"] < scores["perplexity"] < 1.25 * truth
    assert scores["active_units"] >= 3
    assert fitted(name).score(TEST) == pytest.approx(-np.log(scores["completion_perplexity"]))


def test_repeating_the_test_set_leaves_perplexity_alone():
    once, tenfold = (fitted("etm").evaluate(sparse.vstack([TEST] * n)) for n in (1, 10))
    assert tenfold["perplexity"] == pytest.approx(once["perplexity"], rel=0.005)
    assert tenfold["completion_perplexity"] == pytest.approx(
        once["completion_perplexity"], rel=0.02
    )


def test_completion_does_not_see_the_second_half():
    steady, turning = ([[first] * 10 + ["w11"] * 10] * 8 for first in ("w11", "été"))
    scores = [fitted("etm").evaluate(x)["completion_perplexity"] for x in (steady, turning)]
    assert scores[1] > 4 * scores[0]


@pytest.mark.parametrize("name", MODELS)
def test_a_document_gets_the_same_proportions_alone_in_a_batch_and_reloaded(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path)
    loaded, together = rll_jax.load(tmp_path), model.transform(TEST)
    np.testing.assert_allclose(model.transform(TEST[7]), together[7:8], atol=1e-5)
    np.testing.assert_array_equal(loaded.transform(as_tokens(TEST)), together)
    np.testing.assert_array_equal(loaded.topic_word_, model.topic_word_)
    assert loaded.vocabulary_ == WORDS
    assert loaded.get_params() == model.get_params()
    assert (loaded.history_, loaded.settings_) == (model.history_, model.settings_)


@pytest.mark.parametrize("name", MODELS)
def test_empty_and_one_word_documents_keep_their_rows(name):
    documents = [[], ["été"], ["unknown"], *as_tokens(TRAIN[:-1])]
    model = TopicModel(name, num_topics=4, epochs=2)
    proportions = model.fit_transform(iter(documents), vocabulary=WORDS)
    assert np.isfinite([epoch["loss"] for epoch in model.history_]).all()
    assert proportions.shape == (322, 4)
    np.testing.assert_allclose(proportions.sum(1), 1, atol=1e-5)
    np.testing.assert_array_equal(proportions[[0, 2]], 0.25)
    assert np.flatnonzero(model.count(documents).getnnz(1) == 0).tolist() == [0, 2]
    assert "2 of 322 documents hold no word" in model.notes_[0]
    assert model.transform([]).shape == (0, 4)


def test_more_topics_than_documents_or_words():
    model = TopicModel(num_topics=7).fit(["cats purr", "dogs bark", "cats"])
    np.testing.assert_allclose(model.topic_word_.sum(1), np.ones(7))
    assert model.vocabulary_ == ["bark", "cats", "dogs", "purr"]


def test_scoring_noise_changes_nothing():
    model = fit("lda", validation_share=0.2, patience=2)
    before = model.topic_word_.copy(), model.transform(TEST), model.epoch_
    model.evaluate(sparse.csr_matrix(np.random.default_rng(0).poisson(1, TEST.shape)))
    model.transform([["new", "words"]])
    np.testing.assert_equal((model.topic_word_, model.transform(TEST), model.epoch_), before)
    assert model.vocabulary_ == WORDS
    losses = [epoch["validation_loss"] for epoch in model.history_]
    assert model.epoch_ == np.argmin(losses) + 1 == len(losses) - 2


def test_completion_improves_up_to_the_planted_number_of_topics():
    train, test = (plant(n, n, num_topics=10, num_words=100)[0] for n in (640, 200))
    models = [TopicModel("lda", num_topics=k).fit(train) for k in (2, 5, 10, 20)]
    scores = [model.evaluate(test, importance_samples=10) for model in models]
    two, five, ten, twenty = (-np.log(found["completion_perplexity"]) for found in scores)
    assert two + 0.1 < five < ten - 0.1
    assert twenty < ten + 0.01


@pytest.mark.parametrize("name", ["etm", "neural"])
def test_a_huge_learning_rate_stops_training(name):
    with pytest.raises(DivergenceError, match=r"step \d+.*`learning_rate`"):
        fit(name, learning_rate=10)


@pytest.mark.parametrize("seed", [-1, 2**32, 0.5, "seven"])
def test_an_unusable_seed_is_refused(seed):
    with pytest.raises(InputError, match="seed"):
        fit("lda", random_state=seed)


def test_another_seed_gives_another_model():
    assert not np.array_equal(fit("lda", random_state=1).topic_word_, fitted("lda").topic_word_)


@pytest.mark.parametrize("name", ["lda", "etm"])
def test_a_run_carries_on_to_the_same_model_and_refuses_another(name, tmp_path):
    fit(name, epochs=2, workdir=tmp_path)
    resumed = fit(name, workdir=tmp_path)
    np.testing.assert_array_equal(resumed.topic_word_, fitted(name).topic_word_)
    assert resumed.history_ == fitted(name).history_
    with pytest.raises(InputError, match="word_prior was"):
        fit(name, workdir=tmp_path, word_prior=0.77)
    with pytest.raises(InputError, match="the data has changed"):
        fit(name, TRAIN[::-1], workdir=tmp_path)


def test_neighbours_come_from_the_same_planted_topic():
    model = fitted("etm")
    neighbours = dict(model.nearest_words("e\u0301te\u0301", 5))
    assert len(neighbours) == 5
    assert neighbours.keys() <= set(WORDS[1:15])
    assert list(neighbours.values()) == sorted(neighbours.values(), reverse=True)
    assert dict(model.nearest_words(match(model)[0][1], 5)).keys() <= set(WORDS[15:30])
    for missing in ("absent", 4):
        with pytest.raises(InputError, match=str(missing)):
            model.nearest_words(missing)
    assert not hasattr(fitted("lda"), "word_embeddings_")


@pytest.mark.parametrize("tune", [False, True])
def test_embeddings_from_a_file_are_fixed_or_tuned(tune, tmp_path):
    vectors = np.round(np.log(TOPICS.T) + np.random.default_rng(0).normal(0, 0.1, (60, 4)), 3)
    path = tmp_path / "vectors.txt"
    lines = [" ".join([word, *map(str, x)]) for word, x in zip(WORDS, vectors, strict=True)]
    path.write_text("\n".join(lines[:-1]), encoding="utf-8")
    model = fit(embeddings=path, tune_embeddings=tune)
    assert np.array_equal(model.word_embeddings_[:-1], vectors[:-1].astype(np.float32)) != tune
    assert model.word_embeddings_[-1].any()
    assert match(model)[1] < 0.15
    assert "59 of 60 words" in model.notes_[0]
    with pytest.raises(InputError, match="vectors of 4 numbers"):
        fit(embeddings=path, embedding_size=9)
    model.save(tmp_path / "model")
    path.unlink()
    np.testing.assert_array_equal(rll_jax.load(tmp_path / "model").topic_word_, model.topic_word_)


def test_a_tokenizer_is_passed_again_on_loading(tmp_path):
    model = TopicModel("lda", num_topics=2, tokenizer=list).fit(["猫猫犬", "山川川"])
    model.save(tmp_path)
    with pytest.raises(InputError, match="tokenizer="):
        rll_jax.load(tmp_path)
    loaded = rll_jax.load(tmp_path, tokenizer=list)
    np.testing.assert_array_equal(loaded.transform(["猫山猫"]), model.transform(["猫山猫"]))


def test_it_works_inside_scikit_learn():
    pipeline = make_pipeline(TopicModel("lda"), LogisticRegression())
    search = GridSearchCV(pipeline, {"topicmodel__num_topics": np.array([1, 4])}, cv=2)
    search.fit(as_tokens(TEST), TEST_PROPORTIONS.argmax(1))
    assert search.best_params_ == {"topicmodel__num_topics": 4}
    assert search.best_score_ > 0.85
    assert search.best_estimator_[0].get_feature_names_out()[-1] == "topic_3"
    with pytest.raises(NotFittedError):
        clone(fitted("lda")).transform(TEST)


def test_any_form_of_counts_gives_the_same_result_and_is_left_alone():
    twice = sparse.csr_matrix(([1, 2, 0], [5, 5, 3], [0, 3]), (1, 60))
    forms = twice, twice.toarray(), sparse.coo_array(twice.toarray().astype(float)), [["w1"] * 3]
    assert len({fitted("lda").transform(form).tobytes() for form in forms}) == 1
    assert twice.nnz == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "plsa"}, "`model` must be one of"),
        ({"objective": "map"}, "`objective` must be one of"),
        ({"model": "lda", "objective": "rae"}, "LDA takes no objective"),
        ({"model": "lda", "learning_rate": 10}, "at most 1"),
        ({"model": "lda", "stochastic": False, "learning_rate": 0.1}, "Batch LDA takes no"),
        ({"model": "lda", "word_prior": 0}, "above 0"),
        ({"num_topics": 0}, "`num_topics` must be a whole number"),
        ({"num_topics": 10**6}, "the limit is"),
        ({"embedding_size": 10**8}, "over the limit"),
        ({"hidden_sizes": ()}, "`hidden_sizes`"),
        ({"alpha": 2}, "from 0 to 1"),
        ({"prior_std": float("nan")}, "above 0"),
        ({"start": "clusters"}, "`start`"),
        ({"tune_embeddings": True}, "`embeddings`"),
        ({"patience": 3}, "`validation_share`"),
        ({"max_words": 10}, "kept as it is"),
        ({"counts": TRAIN[:, :50]}, "50 columns and the vocabulary 60"),
        ({"counts": TRAIN * 0.5}, "Row 0, column .* whole numbers"),
        ({"counts": -TRAIN}, "from 0 up"),
        ({"counts": TRAIN * 0}, "No document holds a word"),
    ],
)
def test_unusable_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(**options)


def test_every_argument_is_documented_for_the_flags():
    documented = docstring_parser.parse(inspect.getdoc(TopicModel)).params
    assert TopicModel().get_params().keys() <= {item.arg_name for item in documented}


TEXTS = [" ".join(tokens) for tokens in as_tokens(TEST)]


@pytest.mark.parametrize(
    "form",
    [np.array(TEXTS)[:, None], pd.DataFrame({"text": TEXTS}), pl.DataFrame({"text": TEXTS}),
     pl.Series(TEXTS), pa.table({"tokens": as_tokens(TEST)}),
     pa.array(TEXTS), pd.DataFrame(TEST.toarray(), columns=WORDS).iloc[:, ::-1]],
)  # fmt: skip
def test_a_column_of_texts_is_texts_and_a_frame_of_counts_is_matched_by_word(form):
    assert (fitted("lda").count(form) != TEST).nnz == 0


def test_counts_of_other_words_are_not_read_in_silence():
    frame = pd.DataFrame(TEST.toarray()).add_prefix("column ")
    with pytest.warns(UserWarning, match="knows none of those words"):
        fitted("lda").transform(frame)
    np.testing.assert_array_equal(fit("lda", frame).topic_word_, fit("lda", TEST).topic_word_)


def test_pandas_output_keeps_the_index():
    model = TopicModel("lda", num_topics=2, epochs=1).set_output(transform="pandas")
    texts = pd.Series(TEXTS, range(700, 900))
    pd.testing.assert_frame_equal(model.fit_transform(texts), model.transform(texts))
    assert model.transform(texts).index.equals(texts.index)


def test_a_model_of_paragraphs_cuts_new_texts_too(tmp_path):
    texts = ["\n\n".join(TEXTS[start::20]) for start in range(20)]
    model = TopicModel("lda", num_topics=4, paragraphs=True)
    found = model.fit_transform(texts)
    model.save(tmp_path)
    np.testing.assert_array_equal(rll_jax.load(tmp_path).transform(texts), found)
    two = [" ".join([word] * count) for word, count in (("w10", 40), ("w50", 120))]
    mixed = model.transform(["\n\n".join(two)])
    np.testing.assert_allclose(mixed[0], [0.25, 0.75] @ model.transform(two), atol=1e-6)


def test_any_number_of_documents_compiles_a_handful_of_programs(caplog):
    model = fitted("lda")
    with jax.log_compiles():
        for size in range(1, 200, 7):
            model.transform(TEST[:size])
        jax.jit(lambda x: x + 1)(1)  # Shows that compilations are seen.
    assert 1 <= sum(line.startswith("Compiling") for line in caplog.messages) <= 4
