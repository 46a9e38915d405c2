import copy
import pathlib
import pickle

import numpy as np
import pandas as pd
import pytest

import rll_jax
from rll_jax import InputError, TopicModel

THEMES = {
    "cats": "cat kitten purr whiskers litter claws pet vet animal fur",
    "dogs": "dog puppy bark kennel leash collar pet vet animal fur",
    "money": "stock bond bank loan market price trade tariff debt profit",
    "space": "orbit rocket planet comet launch moon star probe galaxy asteroid",
    "food": "bread cheese soup butter onion pasta rice salad garlic pepper",
}
SEEN = ["cats", "dogs", "money", "money", "space", "space"]


def corpus(themes, count=40, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(THEMES[x].split(), 20)) for x in themes for _ in range(count)]


def extras(kind, texts):
    """Dates or embeddings, for the models that need them."""
    if kind == "dynamic_etm":
        return {"times": np.resize([2000, 2001], len(texts))}
    if kind != "guided":
        return {}
    marks = [[len({*text.split()} & {*own.split()}) for own in THEMES.values()] for text in texts]
    return {
        "document_embeddings": np.array(marks) + np.random.default_rng(0).random((len(texts), 5))
    }


def topic_of(model, word):
    topics = model.topic_word_.mean(0) if model.periods_ else model.topic_word_
    return int(topics[:, model.vocabulary_.index(word)].argmax())


TEXTS = corpus(SEEN)


@pytest.fixture(scope="module", params=["lda", "etm", "dynamic_etm", "guided"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(kind):
    model = TopicModel(kind.replace("guided", "etm"), num_topics=3, epochs=10)
    return model.fit(TEXTS, **extras(kind, TEXTS))


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def test_a_split_finds_the_parts_which_add_up_and_leaves_the_rest(kind, model, tmp_path):
    given, pets = extras(kind, TEXTS), topic_of(model, "pet")
    before, words = model.transform(TEXTS, **given), model.topic_word_
    model.rename_topics({pets: "Pets"}).split_topic("Pets", TEXTS, **given).save(tmp_path / "model")
    model, parts = rll_jax.load(tmp_path / "model"), [pets, pets + 1]
    after = model.transform(TEXTS, **given)
    assert model.topic_names_[pets : pets + 2] == ["Pets 1", "Pets 2"]
    np.testing.assert_array_equal(np.delete(after, parts, 1), np.delete(before, pets, 1))
    np.testing.assert_allclose(after[:, parts].sum(1), before[:, pets], atol=1e-6)
    np.testing.assert_allclose(model.topic_word_.sum(-1), 1, atol=1e-4)
    cats, dogs = topic_of(model, "kitten"), topic_of(model, "puppy")
    assert after[:80].argmax(1).tolist() == [cats] * 40 + [dogs] * 40 and {cats, dogs} == {*parts}
    alone = model.transform(TEXTS[:1], **{name: x[:1] for name, x in given.items()})
    np.testing.assert_allclose(alone, after[:1], atol=1e-5)
    if kind != "lda":
        assert model.nearest_words(cats, 1) != model.nearest_words(dogs, 1)

    model.split_topic(cats, TEXTS, 3, **given)
    model.merge_topics(range(pets, pets + 4))
    np.testing.assert_allclose(model.transform(TEXTS, **given), before, atol=1e-5)
    np.testing.assert_allclose(model.topic_word_, words, atol=1e-5)


def test_a_split_that_cannot_be_made_changes_nothing(kind, model):
    for texts, parts, message in (TEXTS, 1, "`parts`"), (TEXTS[-9:], 2, "too few for 2 parts"):
        with pytest.raises(InputError, match=message):
            model.split_topic(topic_of(model, "pet"), texts, parts, **extras(kind, texts))
    assert len(model.topic_names_) == 3


def test_novelty_ranks_a_new_subject_first_whatever_the_batch(kind, model, tmp_path):
    later = [*corpus([*SEEN, "food"], 5, seed=1), "cat orbit bank leash comet debt", ""]
    given = extras(kind, later)
    scores = model.novelty(later, **given)
    assert scores[30:35].min() > scores[35] > scores[:30].max() > scores[36] == 0
    model.save(tmp_path / "model")
    for other in rll_jax.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        alone = other.novelty(later[30:31], **{name: x[30:31] for name, x in given.items()})
        assert alone == pytest.approx(scores[30], abs=1e-5)


def test_a_new_topic_takes_the_new_subject_and_edits_survive(kind, model, tmp_path):
    model.split_topic(topic_of(model, "pet"), TEXTS, **extras(kind, TEXTS))
    places = [topic_of(model, word) for word in ("kitten", "puppy", "bank", "orbit")]
    later = corpus(["food", "money"], seed=1)
    novel = model.novelty(later, **extras(kind, later))[:40]
    model.partial_fit(later, new_topics=1, **extras(kind, later)).save(tmp_path / "model")
    model, texts = rll_jax.load(tmp_path / "model"), corpus(THEMES, 5, seed=2)
    assert {*model.top_words(5)[4]} < {*THEMES["food"].split()}
    leaders = model.transform(texts, **extras(kind, texts)).argmax(1)
    assert leaders.tolist() == np.repeat([*places, 4], 5).tolist()
    assert model.novelty(texts, **extras(kind, texts))[-5:].max() < novel.min() / 2
    with pytest.raises(InputError, match="too few for 9 `new_topics`"):
        model.partial_fit(texts, new_topics=9, **extras(kind, texts))


def test_wording_is_found_within_a_topic(kind, model):
    groups = pd.Series([1] * 40 + [2] * 40 + [1, 2] * 80)
    table = model.wording(TEXTS, groups, count=3, **extras(kind, TEXTS))
    assert list(table)[:4] == ["topic", "group", "word", "z_score"]
    pets = table[table["topic"] == topic_of(model, "pet")]
    for group, theme in (1, "cats"), (2, "dogs"):
        words = pets["word"][(pets["group"] == group) & (pets["z_score"] > 3)]
        assert len(words) == 3 and {*words} < {*THEMES[theme].split()[:6]}
    assert table.drop(pets.index)["z_score"].max() < 2
    with pytest.raises(InputError, match="two different values"):
        model.wording(TEXTS, [1, None] * 120, **extras(kind, TEXTS))


def test_names_are_phrases_of_the_texts_or_come_from_a_namer(kind, model):
    texts = [f"The Rocket launch. {text}" if "orbit" in text else text for text in TEXTS]
    given, prompts = extras(kind, texts), []
    names = model.suggest_names(texts, **given)
    assert names[topic_of(model, "orbit")] == "Rocket launch" and len({*names}) == 3
    assert model.rename_topics(names).topic_names_ == names

    def namer(prompt):
        prompts.append(prompt)
        return '"Finance."\nSince these…' if "tariff" in prompt else ""

    names[topic_of(model, "bank")] = "Finance"
    assert model.suggest_names(texts, namer, **given) == names and len(prompts) == 3


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_of_an_earlier_release_tells_what_is_new(version):
    model = rll_jax.load(pathlib.Path(__file__).parents[1] / f"saved_models_v{version}/etm")
    usual, strange = model.novelty([" ".join(model.top_words(3)[0]), "quarks gluons hadrons"])
    assert strange > usual + 0.2


@pytest.mark.parametrize("paragraphs", [False, True])
def test_copies_are_pointed_out_and_can_count_once(paragraphs):
    texts = [f"{text}\n\n{other}" for text, other in zip(TEXTS, TEXTS[::-1], strict=True)]
    copied, metadata = [*texts[:1] * 60, *texts[1:]], pd.DataFrame({"x": np.arange(299) % 2})
    options = {"num_topics": 3, "epochs": 10, "paragraphs": paragraphs}
    once = TopicModel("lda", **options, deduplicate=True)
    assert len(once.fit_transform(iter(copied))) == 299
    np.testing.assert_array_equal(
        once.topic_word_, TopicModel("lda", **options).fit(texts).topic_word_
    )
    assert {*once.effects(copied, metadata, "x")["n"]} == {240}
    with pytest.warns(UserWarning, match="59 of 299 texts are exact copies.*`deduplicate=True`"):
        assert {*once.set_params(deduplicate=False).effects(copied, metadata, "x")["n"]} == {299}


@pytest.mark.parametrize("name", ["lda", "etm"])
def test_a_small_seeded_subject_stays_small(name, data_dir):
    texts = pd.read_csv(data_dir / "research/alexa_reviews.tsv.gz", sep="\t")["verified_reviews"]
    model = TopicModel(name, num_topics=15, seeds="Privacy: privacy, spying, recording").fit(texts)
    shares = model.transform(texts)
    assert np.count_nonzero(shares[:, 0] > shares[:, 1:].max(1)) < 50  # An empty text is a tie.
    assert {"privacy", "spying"} < {*model.top_words()[0]} and "alarm" not in model.top_words()[0]


def test_a_rare_seed_is_kept_and_its_texts_are_counted():
    texts = [*corpus(["cats", "money"]), "privacy camera", "camera camera"]
    model = TopicModel("lda", num_topics=3, seeds={"Privacy": ["privacy"]}, epochs=10).fit(texts)
    assert any("in 2 texts, of which 1 hold one of its `seeds`" in note for note in model.notes_)


def test_a_seeded_topic_that_has_drifted_is_warned_of():
    with pytest.warns(UserWarning, match="241 texts, of which 1 hold one.*drifted"):
        TopicModel("lda", num_topics=1, seeds={"Privacy": ["spy"]}).fit([*TEXTS, "spy cat"])
