import numpy as np
import pandas as pd
import pytest

import rll_jax
from rll_jax import InputError, TopicModel

THEMES = {
    "pets": "cat dog hamster parrot kennel leash purr bark collar aquarium",
    "money": "stock bond bank loan market price trade tariff debt profit",
    "space": "orbit rocket planet comet launch moon star probe galaxy asteroid",
    "food": "bread cheese soup butter onion pasta rice salad garlic pepper",
}
MODELS = ["lda", "etm", "dynamic_etm"]


def corpus(themes, count=60, seed=0, extra=""):
    rng = np.random.default_rng(seed)
    words = [(THEMES[x] + extra * (x == "space")).split() for x in themes]
    return [" ".join(rng.choice(x, 20)) for x in words for _ in range(count)]


def dates(model, texts, years=(2000, 2001, 2002)):
    return {"times": np.resize(years, len(texts))} if model == "dynamic_etm" else {}


def theme(words):
    (found,) = (name for name, own in THEMES.items() if set(words[:3]) <= {*own.split(), "mars"})
    return found


TEXTS = corpus(THEMES)


@pytest.fixture(scope="module", params=MODELS)
def saved(request, tmp_path_factory):
    seeds = {"Sky": ["Rocket", "unicorn"], "Meals": ["soup"]}
    model = TopicModel(request.param, num_topics=4, seeds=seeds, epochs=10)
    with pytest.warns(UserWarning, match="'Sky', the vocabulary lacks 'unicorn'"):
        model.fit(TEXTS, **dates(request.param, TEXTS))
    model.save(folder := tmp_path_factory.mktemp("seeded") / "model")
    return folder


def test_seeded_topics_come_first_under_their_names(saved):
    model = rll_jax.load(saved)
    assert model.topic_names_ == ["Sky", "Meals", "topic_2", "topic_3"]
    assert [*map(theme, model.top_words())][:2] == ["space", "food"]


@pytest.mark.parametrize(
    ("seeds", "message"),
    [
        ({"Myth": ["unicorn"]}, "lacks 'unicorn'"),
        ("a: cat; b: dog; c: bank", "names 3 topics"),
        (["cat"], "names with their words"),
    ],
)
def test_unusable_seeds_are_refused(seeds, message):
    with pytest.raises(InputError, match=message):
        TopicModel("lda", num_topics=2, seeds=seeds).fit(TEXTS)


def test_names_merges_and_drops_are_saved(saved, tmp_path):
    model = rll_jax.load(saved)
    times = dates(model.model, TEXTS)
    before = model.transform(TEXTS, **times)
    model.rename_topics({3: "Last"}).merge_topics([2, "Sky"]).save(tmp_path / "model")
    model = rll_jax.load(tmp_path / "model")
    assert model.topic_names_ == ["Sky", "Meals", "Last"]
    merged = model.transform(TEXTS, **times)
    np.testing.assert_allclose(merged[:, 0], before[:, 0] + before[:, 2], atol=1e-5)
    np.testing.assert_allclose(model.topic_word_.sum(-1), 1, atol=1e-4)
    left = model.drop_topics("Meals").set_output(transform="pandas").transform(TEXTS, **times)
    assert list(left) == ["Sky", "Last"]
    np.testing.assert_allclose(left["Last"], before[:, 3], atol=1e-6)
    texts = pd.Series(TEXTS)
    for edit, message in [
        (lambda: model.drop_topics([0, 1]), "every topic"),
        (lambda: model.rename_topics({0: "Last"}), "Two topics"),
        (lambda: model.merge_topics(0, np.int64(1)), "two topics or more"),
        (lambda: model.effects(texts[::-1], texts.to_frame("x"), "x"), "different orders"),
        (lambda: model.merge_topics([0, 7]), "no topic 7"),
    ]:
        with pytest.raises(InputError, match=message):
            edit()
    assert model.topic_names_ == ["Sky", "Last"]


def test_more_documents_teach_new_words_and_keep_the_topics(saved, tmp_path):
    model = rll_jax.load(saved)
    themes, earlier = [*map(theme, model.top_words())], model.topic_word_.copy()
    new = corpus(["space"], 100, seed=1, extra=" mars" * 9)
    model.partial_fit(new, **dates(model.model, new, [2004])).save(tmp_path / "model")
    model = rll_jax.load(tmp_path / "model")
    assert [*map(theme, model.top_words())] == themes
    assert model.topic_names_[:2] == ["Sky", "Meals"]
    latest = model.topic_word_[-1] if model.periods_ else model.topic_word_
    assert model.vocabulary_[latest[0].argmax()] == "mars"
    assert latest[1:, -1].max() < 0.02
    if model.periods_:
        assert model.periods_ == ["2000", "2001", "2002", "2003", "2004"]
        old = model.topic_word_[:3, :, :-1]
        np.testing.assert_allclose(old / old.sum(-1, keepdims=True), earlier, atol=1e-4)
    shares = model.transform(TEXTS, **dates(model.model, TEXTS))
    assert [themes[k] for k in shares.argmax(1)] == np.repeat([*THEMES], 60).tolist()


def test_a_word_that_was_too_common_does_not_come_back_with_more_documents():
    model = TopicModel("lda", num_topics=4, epochs=10).fit([f"{x} chairman" for x in TEXTS])
    model.partial_fit([f"{x} chairman virus" for x in TEXTS])
    assert "virus" in model.vocabulary_ and "chairman" not in model.vocabulary_


def test_stability_tells_real_topics_from_noise(tmp_path):
    real = TopicModel("lda", num_topics=4, epochs=10, workdir=tmp_path).fit(TEXTS)
    assert real.stability(TEXTS, refits=1).min() >= 8
    noise = np.random.default_rng(0).poisson(0.1, (240, 200))
    found = TopicModel("lda", num_topics=4, epochs=10).fit(noise).stability(noise, refits=1)
    assert found.shape == (4,) and found.mean() < 7


def test_relevance_passes_over_a_word_that_all_topics_have():
    texts = [f"{text} {'thing ' * 5}" for text in TEXTS]
    model = TopicModel("lda", num_topics=4, epochs=10, max_share=1).fit(texts)
    assert {words[0] for words in model.top_words()} == {"thing"}
    assert "thing" not in np.ravel(model.top_words(8, relevance=0.3))


def test_the_input_of_pyldavis_is_consistent(saved):
    model, texts = rll_jax.load(saved), [*TEXTS, ""]
    found = model.to_pyldavis(texts, **dates(model.model, texts))
    assert found["doc_topic_dists"].shape == (240, 4)
    assert found["topic_term_dists"].shape == (4, len(found["vocab"]))
    assert found["doc_lengths"].sum() == found["term_frequency"].sum() == 240 * 20
