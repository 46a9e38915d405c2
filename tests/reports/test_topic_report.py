import dataclasses
import re

import numpy as np
import pandas as pd
import pytest

from rll_jax.reports import topic_map
from rll_jax.reports.topics import Results, build


@pytest.fixture
def results(rng):
    """Topic k owns words 10k to 10k + 9. Document 0 is empty and document 1 has one word."""
    topic_word = np.kron(np.eye(3), np.arange(10, 0, -1)) + 0.01
    proportions = rng.dirichlet(np.ones(3), 40)
    proportions[:3] = [[1 / 3] * 3, [1, 0, 0], [0.98, 0.01, 0.01]]
    return Results(
        topic_word=topic_word / topic_word.sum(axis=1, keepdims=True),
        vocabulary=[f"w{i}" for i in range(30)],
        proportions=proportions,
        lengths=np.array([0, 1] + [30] * 38),
        texts=[f"text {i}" for i in range(40)],
    )


def warnings(folder, results, **changes):
    html = build(dataclasses.replace(results, **changes)).save(folder).read_text("utf-8")
    found = re.findall(r'class="warning" id="(\w+)">(.*?)</p>', html, re.DOTALL)
    return {name: re.sub("<.*?>", "", text) for name, text in found}


def test_tables_stay_aligned_with_the_documents(tmp_path, results):
    groups = ["b"] * 10 + ["a"] * 29 + [None]
    build(dataclasses.replace(results, groups=groups)).save(tmp_path)
    documents = pd.read_csv(tmp_path / "document_topics.csv")
    np.testing.assert_allclose(documents.filter(like="topic_"), results.proportions)
    assert documents["empty"].tolist() == [True] + [False] * 39
    topics = pd.read_csv(tmp_path / "topics.csv")
    np.testing.assert_allclose(topics["share"], results.proportions[1:].mean(axis=0))
    words = pd.read_csv(tmp_path / "topic_words.csv")
    assert words.query("rank == 1")["word"].tolist() == ["w0", "w10", "w20"]
    assert pd.read_csv(tmp_path / "typical_documents.csv")["text"][0] == "text 2"
    shares = pd.read_csv(tmp_path / "group_shares.csv", index_col="group")
    assert shares["documents"].to_dict() == {"a": 29, "b": 9}
    assert shares.at["b", "topic_1"] == pytest.approx(results.proportions[1:10, 1].mean())


def test_a_healthy_model_has_no_warning(tmp_path, results):
    assert warnings(tmp_path, results, scores={"kl": 2.0, "active_units": 3}) == {}


@pytest.mark.parametrize("shared", [6, 7])
def test_topics_that_share_seven_top_words_are_named(tmp_path, results, shared):
    results.topic_word[2, :shared] = 1
    found = warnings(tmp_path, results).get("duplicates", "")
    assert (f"Topics 0 and 2 share {shared} of" in found) == (shared == 7)


def test_an_unused_topic_is_named(tmp_path, results):
    results.proportions[:, 1] = 0
    assert "draws on topic 1." in warnings(tmp_path, results)["unused"]


@pytest.mark.parametrize(
    "sign",
    [
        {"scores": {"kl": 0.01}},
        {"scores": {"active_units": 0}},
        {"proportions": np.full((40, 3), 1 / 3)},
    ],
)
def test_each_sign_of_collapse_is_reported(tmp_path, results, sign):
    assert list(warnings(tmp_path, results, **sign)) == ["collapse"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("num_topics", "length"), [(1, 5), (4, 5), (4, 0)])
def test_tiny_and_degenerate_models_make_a_page(tmp_path, num_topics, length, visit):
    results = Results(
        topic_word=np.full((num_topics, 2), 0.5),
        vocabulary=["a", "b"],
        proportions=np.full((1, num_topics), 1 / num_topics),
        lengths=np.array([length]),
        groups=[None],
    )
    assert visit(build(results).save(tmp_path)).locator("article").count() == num_topics


def test_misaligned_results_are_refused(results):
    with pytest.raises(ValueError, match="ids has 2 values for 40 documents"):
        dataclasses.replace(results, ids=[1, 2])
    with pytest.raises(ValueError, match="topic_word has shape"):
        dataclasses.replace(results, vocabulary=["a"])
    with pytest.raises(TypeError, match="texts is read by position"):
        dataclasses.replace(results, texts=pd.Series(results.texts, index=range(2, 42)))


def test_similar_topics_are_neighbours_on_the_map(rng):
    topic_word = np.repeat(rng.dirichlet(np.full(200, 0.05), 4), 2, axis=0)
    topic_word = 0.9 * topic_word + 0.1 * rng.dirichlet(np.ones(200), 8)
    circles = topic_map.layout(topic_map.positions(topic_word), np.full(8, 1 / 8), ["name"] * 8)[
        "circles"
    ]
    points = np.array([complex(circle["x"], circle["y"]) for circle in circles])
    nearest = np.argsort(np.abs(points[:, None] - points))[:, 1]
    assert nearest.tolist() == [1, 0, 3, 2, 5, 4, 7, 6]


def test_identical_topics_do_not_cover_each_other(rng):
    topic_word = np.repeat(rng.dirichlet(np.ones(50), 3), 3, axis=0)
    circles = topic_map.layout(topic_map.positions(topic_word), np.full(9, 1 / 9), ["name"] * 9)[
        "circles"
    ]
    points = np.array([complex(circle["x"], circle["y"]) for circle in circles])
    assert np.sort(np.abs(points[:, None] - points))[:, 1].min() > 2 * circles[0]["radius"]


@pytest.mark.parametrize("num_groups", [2, 20])
def test_every_part_shows_and_hostile_text_stays_text(
    tmp_path, results, visit, hostile, num_groups
):
    results = dataclasses.replace(
        results,
        vocabulary=[hostile, *results.vocabulary[1:]],
        ids=[hostile] * 40,
        texts=[f"{hostile} {i}" for i in range(40)],
        scores={"perplexity": 1234.5, "kl": None, "npmi": np.nan, hostile: 2.0},
        scored_on=hostile,
        coherence=np.array([0.1, 0.2, np.nan]),
        topic_neighbours=[[hostile]] * 3,
        word_neighbours={hostile: [hostile]},
        comparison=[{"num_topics": 5, "npmi": 0.1}, {"num_topics": 3, "perplexity": 9.0}],
        groups=[f"{hostile}{i % num_groups}" for i in range(40)],
        group_name=hostile,
        history=[{"epoch": 1, "loss": 3.0}],
    )
    tab = visit(build(results).save(tmp_path))
    targets = tab.eval_on_selector_all("nav a", "links => links.map(link => link.hash.slice(1))")
    assert targets == tab.eval_on_selector_all("section", "parts => parts.map(part => part.id)")
    assert len(targets) == 10
    assert tab.locator("#scores b").all_inner_texts() == ["1,234", "2"]
    assert tab.inner_text("#comparison .best th") == "3"
    tab.click("#map .wide a[href='#topic-0'] .index")
    tab.click("article:target summary")
    assert tab.inner_text("article:target blockquote p") == f"{hostile} 2"
    assert pd.read_csv(tmp_path / "topic_words.csv")["word"][0] == f"'{hostile}"
    assert pd.read_csv(tmp_path / "nearest_words.csv")["topic"].count() == 3
