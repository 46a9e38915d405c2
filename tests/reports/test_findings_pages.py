import dataclasses

import numpy as np
import pandas as pd
import pytest

from rll_jax.preprocessing.design import Design
from rll_jax.reports import new_texts, topics
from rll_jax.reports.topic_results import Results, Texts, Timeline
from rll_jax.reports.topic_tree import Tree
from rll_jax.workflows import topic_regression


@pytest.fixture
def results(rng):
    return Results(
        topic_word=rng.dirichlet(np.full(40, 0.1), 4),
        vocabulary=[f"w{i}" for i in range(40)],
        proportions=rng.dirichlet(np.ones(4), 120),
        lengths=np.full(120, 30),
        texts=[f"Text {i % 60}{'!' * (i // 60)}" for i in range(120)],
        timeline=Timeline(periods=["2020", "2021", "2022"], document_periods=np.arange(120) % 3),
    )


def test_a_long_text_counts_once_along_time(tmp_path, results):
    proportions = np.eye(4)[[0] * 118 + [1, 1]]
    whole = Texts(np.array([0, 118, 119]), [*"abc"], np.zeros(3, bool), np.eye(4)[[0, 1, 1]])
    timeline = Timeline(periods=["2020"], document_periods=np.zeros(120, int))
    changed = dataclasses.replace(results, proportions=proportions, whole=whole, timeline=timeline)
    topics.build(changed).save(tmp_path)
    by_period = pd.read_csv(tmp_path / "period_shares.csv").iloc[0]
    assert by_period[["documents", "texts", "topic_0"]].tolist() == pytest.approx([120, 3, 1 / 3])
    assert pd.read_csv(tmp_path / "topics.csv")["share"][0] == pytest.approx(1 / 3)


def test_themes_are_in_view_and_hostile_text_stays_text(tmp_path, results, visit, hostile, rng):
    names, day = [f"{hostile}{k}" for k in range(4)], np.arange(120) // 2
    frame = pd.DataFrame(
        {"<day>": day, "side": [hostile, "b"] * 60, "arm": rng.integers(2, size=120)}
    )
    design = Design.of(frame, "side * s(`<day>`) + arm", np.ones(120, bool))
    wording = pd.DataFrame({"topic": 0, "group": [hostile, "b"], "word": hostile, "z_score": 4.0})
    changed = dataclasses.replace(
        results,
        names=names,
        numbers={hostile: np.arange(120.0)},
        wording=wording,
        methods=hostile,
        **topic_regression.results(results.proportions, design, names),
    )
    page = topics.build(changed)
    tab = visit(page.save(tmp_path))
    for part in "h3", "blockquote", "dl":
        assert tab.locator(f"article {part}").first.bounding_box()["y"] < 450
    assert tab.locator("article dl").first.inner_text().count("Steady") == 1
    quotes = [x.rstrip("!") for x in tab.locator("#topics blockquote > p").all_text_contents()]
    assert len(quotes) == len({*quotes}) == 20
    assert tab.locator("#share-chart .band").count() == 1 and not tab.locator("#word-chart").count()
    assert {"0%", "<day>"} < {
        *tab.locator(".smooths svg").first.locator("text").all_text_contents()
    }
    assert "Percentage points" in tab.locator(".forest").first.inner_text()
    assert tab.locator("#wording td").count() == 2
    for name, figure in page.figures.items():
        assert figure.get_supxlabel() or figure.axes[0].get_xlabel(), name


def test_the_tree_keeps_parts_together_and_suggests_twins(rng):
    topic_word = rng.dirichlet(np.full(300, 0.05), 6)
    topic_word[4] = 0.7 * topic_word[0] + 0.3 * topic_word[4]
    tree = Tree.of(topic_word, [*"012245"])
    assert [pair[:2] for pair in tree.merges] == [(0, 4)]
    for first, second in (0, 4), (2, 3):
        assert abs(tree.leaves.index(first) - tree.leaves.index(second)) == 1


def test_the_page_on_new_texts_shows_them_as_text(tmp_path, visit, hostile):
    quote = new_texts.Quote(hostile, hostile)
    changes = {
        "topic": [0, 1],
        "estimate": [0.1, -0.1],
        "low": [0.05, np.nan],
        "high": [0.2, np.nan],
    }
    results = new_texts.Results(
        texts=30,
        searched=20,
        themes=[new_texts.Theme(9, [hostile], [quote])],
        members={"id": [hostile]},
        strangest=[quote],
        names=[hostile, "b"],
        changes=pd.DataFrame(changes).assign(q_value=[0.01, np.nan]),
    )
    tab = visit(new_texts.build(results).save(tmp_path))
    assert tab.locator("blockquote p").all_inner_texts() == [hostile] * 2
    assert "1 topic moved" in tab.inner_text("header")
