import dataclasses
import html
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from rll_jax.errors import InputError
from rll_jax.reports import figures, timeline
from rll_jax.reports.period_shares import PeriodShares
from rll_jax.reports.topic_results import Results, Timeline
from rll_jax.reports.topics import build

YEARS = list(range(2000, 2006))


@pytest.fixture
def results(hostile):
    """Documents are from 2000, 2001 and 2005. In topic k, word k rises and word k + 2 falls."""
    topic_word = np.tile(np.linspace(0.06, 0.04, 20), (6, 2, 1))
    drift = np.linspace(0, 0.04, 6)
    for topic in range(2):
        topic_word[:, topic, topic] += drift
        topic_word[:, topic, topic + 2] -= drift
    return Results(
        topic_word=topic_word,
        vocabulary=["warming", hostile, "ozone", "__proto__", *(f"w{i}" for i in range(4, 20))],
        proportions=np.array([[0.9, 0.1], [0.7, 0.3], [0.6, 0.4], [0.2, 0.8], [0.5, 0.5]]),
        lengths=np.full(5, 30),
        texts=["first", "second", "third", hostile, "undated"],
        timeline=Timeline(
            periods=YEARS,
            document_periods=np.array([0, 0, 1, 5, -1]),
            word_bands=lambda k, words: (topic_word[:, k, words] / 2, topic_word[:, k, words] * 2),
            track_words=["W19", "absent"],
        ),
    )


def test_tables_follow_the_planted_drift_and_keep_gaps(tmp_path, results):
    build(results).save(tmp_path)

    def table(name):
        return pd.read_csv(tmp_path / f"{name}.csv")

    assert table("period_shares")["documents"].tolist() == [2, 1, 0, 0, 0, 1]
    np.testing.assert_allclose(table("period_shares")["topic_0"], [0.8, 0.6, *[np.nan] * 3, 0.2])
    np.testing.assert_array_equal(table("document_topics")["period"][2:], [2001, 2005, np.nan])
    changes = table("word_changes").query("topic == 0")
    assert changes[["direction", "word"]].values.tolist() == [
        ["rose", "warming"],
        ["fell", "ozone"],
    ]
    words = table("period_words").query("topic == 0 and word == 'ozone'")
    assert words[["period", "rank"]].values.tolist() == [[2000, 3], [2001, 10]]
    trend = table("word_trends").query("topic == 1 and word == '__proto__'")
    assert trend["period"].tolist() == YEARS
    np.testing.assert_allclose(
        trend[["low", "probability", "high"]], results.topic_word[:, 1, [3]] * [0.5, 1, 2]
    )
    documents = table("period_documents").query("topic == 1 and period == 2000")
    assert documents["text"].tolist() == ["second", "first"]


def test_the_reader_picks_a_topic_a_word_and_a_period(tmp_path, results, visit, hostile):
    tab = visit(build(results).save(tmp_path))

    def texts(selector):
        return tab.locator(selector).all_text_contents()

    assert "not in the vocabulary: absent" in tab.inner_text("#timeline")
    assert texts("#chosen button") == ["w19", "warming", "ozone"]
    assert tab.locator("#share-chart polyline").count() == 2
    assert tab.locator("#word-chart .band").count() == 3 * 2
    assert "warming 10% (5% to 20%)" in texts("#word-readout span")
    assert texts("#snapshots b") == ["2000", "2001", "2005"]

    tab.select_option("#pick-topic", "1")
    assert texts("#share-readout > *") == ["2005", "80% of 1 text"]
    assert texts("#chosen button") == ["w19", hostile, "__proto__"]
    assert texts("#rose td") == [hostile, "5.89%", "9.89%"]

    tab.select_option("#pick-word", "w5")
    tab.click("#add-word")
    tab.click("#chosen button[value=w19]")
    tab.click("#snapshots button[value=w4]")
    assert texts("#chosen button") == [hostile, "__proto__", "w5", "w4"]
    assert tab.locator("#word-chart polyline").count() == 4 * 2

    assert texts("#period-documents p") == [hostile]
    tab.select_option("#pick-period", "2000")
    assert texts("#period-documents p") == ["second", "first"]


@pytest.mark.parametrize("topic", ["0", "1"])
def test_after_back_the_charts_agree_with_the_pickers(tmp_path, results, visit, topic):
    tab = visit(build(results).save(tmp_path))
    tab.select_option("#pick-topic", topic)
    tab.select_option("#pick-period", "2000")
    before = tab.inner_html("#timeline")
    tab.goto("about:blank")
    tab.go_back()
    assert (tab.input_value("#pick-topic"), tab.input_value("#pick-period")) == (topic, "2000")
    assert tab.inner_html("#timeline") == before


def test_values_are_read_by_keyboard_and_by_touch(tmp_path, results, visit):
    tab = visit(build(results).save(tmp_path), width=390)

    def readout(name):
        return tab.locator(f"#{name}-readout > *").all_text_contents()

    tab.press("#share-period", "ArrowLeft")
    assert readout("share") == ["2001", "60% of 1 text"]
    tab.press("#share-period", "Home")
    assert readout("share") == ["2000", "80% (0% to 100%) of 2 texts"]
    tab.locator("#count-chart rect").nth(1).tap()
    assert readout("share") == ["2001", "60% of 1 text"]
    tab.press("#word-period", "ArrowLeft")
    assert readout("word")[:3:2] == ["2001", "warming 6.8% (3.4% to 13.6%)"]
    tab.locator("#word-chart circle").first.tap(force=True)
    assert readout("word")[:3:2] == ["2000", "warming 6% (3% to 12%)"]


def test_browsing_the_word_list_plots_nothing_until_add(tmp_path, results, visit):
    tab = visit(build(results).save(tmp_path))
    for key in ("ArrowDown", "ArrowDown", "w", "5", "Tab"):
        tab.press("#pick-word", key)
    assert tab.locator("#chosen button").count() == 3
    tab.keyboard.press("Enter")
    assert tab.locator("#chosen button").all_text_contents()[3:] == ["w5"]


def test_removing_a_word_passes_the_focus_on(tmp_path, results, visit):
    tab = visit(build(results).save(tmp_path))
    tab.focus("#chosen button[value=warming]")
    for successor in ("[value=ozone]", "[value=w19]", "#pick-word"):
        tab.keyboard.press("Enter")
        assert tab.locator(f"{successor}:focus").count() == 1


def test_a_ninth_word_is_refused_aloud(tmp_path, results, visit):
    tab = visit(build(results).save(tmp_path))
    for word in range(4, 10):
        tab.click(f"#snapshots button[value=w{word}]")
    chosen = tab.locator("#chosen button").all_text_contents()
    assert (len(chosen), chosen[0], chosen[-1]) == (8, "w19", "w8")
    assert "Remove one to add w9" in tab.inner_text("#word-limit")
    tab.click("#chosen button[value=w19]")
    assert tab.inner_text("#word-limit") == ""


def test_the_charts_work_in_a_notebooks_sandbox(tmp_path, results, visit):
    page = html.escape(build(results).html(framed=True))
    path = tmp_path / "notebook.html"
    frame = f'<iframe sandbox="allow-scripts" height="700" srcdoc="{page}"></iframe>'
    path.write_text(f'<meta charset="utf-8">{frame}', "utf-8")
    inside = visit(path).frame_locator("iframe")
    inside.locator("#pick-topic").select_option("1")
    inside.locator("#pick-word").select_option("w5")
    inside.locator("#add-word").press("Enter")
    assert inside.locator("#word-readout bdi").last.text_content() == "w5"


def test_one_period_without_bands_or_texts(tmp_path, results, visit, hostile):
    results = dataclasses.replace(
        results,
        topic_word=results.topic_word[:1],
        texts=None,
        timeline=Timeline(periods=[hostile], document_periods=np.zeros(5, int)),
    )
    tab = visit(build(results).save(tmp_path))
    assert tab.locator("#word-chart circle").count() == 3
    assert tab.locator("#word-chart .band").count() == 0
    assert tab.inner_text("#snapshots b") == hostile


def test_many_periods_thin_the_page_but_not_the_tables_and_copy_nothing_big(rng, monkeypatch):
    monkeypatch.setattr(timeline, "_MOST_WORD_POINTS", 3000)
    results = Results(
        topic_word=rng.random((100, 4, 20_000), np.float32),
        vocabulary=[f"w{i}" for i in range(20_000)],
        proportions=rng.dirichlet(np.ones(4), 100),
        lengths=np.full(100, 30),
        timeline=Timeline(periods=range(100), document_periods=np.arange(100)),
    )
    tracemalloc.start()
    by_period = PeriodShares.of(results, results.timeline)
    data, tables = timeline.build(results, results.timeline, by_period)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < results.topic_word.nbytes / 2
    assert (data["shown"][0], data["shown"][-1]) == (0, 99)
    assert len(json.dumps(data)) < 80_000
    assert len(set(tables["word_trends.csv"]["period"])) == 100


def test_top_words_figure_draws_dollars_literally(tmp_path, results):
    vocabulary = ["$\\x{$", "мир", *results.vocabulary[2:]]
    path = tmp_path / "words.png"
    figure = figures.save_top_words(
        path, results.topic_word, vocabulary, YEARS, 0, title="$^$", num_periods=2, num_words=3
    )
    drawn = [text.get_text() for text in figure.axes[0].texts]
    assert drawn[:-1] == [
        "$^$",
        "2000",
        "$\\x{$",
        "мир",
        "ozone",
        "2005",
        "$\\x{$",
        "мир",
        "__proto__",
    ]
    with Image.open(path) as image:
        assert image.format == "PNG"


def test_trends_figure_has_the_eight_topics_that_changed_most(tmp_path):
    topic_word = np.full((2, 10, 2), 0.5)
    topic_word[1] += np.arange(10)[:, None] * [0.01, -0.01]
    figure = figures.save_word_trends(tmp_path / "a.png", topic_word, ["$^$", "b"], ["$_$", "y"])
    assert [axes.get_title()[0] for axes in figure.axes] == list("98765432")
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), [0.5, 0.59])


def test_trends_figure_takes_chosen_words_and_bands(tmp_path, results):
    arguments = (tmp_path / "a.png", results.topic_word, results.vocabulary, YEARS)
    (axes,) = figures.save_word_trends(
        *arguments, {0: ["ozone"]}, titles={0: "Climate"}, word_bands=results.timeline.word_bands
    ).axes
    assert (axes.get_title(), len(axes.collections)) == ("Climate", 1)
    np.testing.assert_allclose(axes.lines[0].get_ydata(), results.topic_word[:, 0, 2])
    with pytest.raises(InputError, match="absent"):
        figures.save_word_trends(*arguments, {0: ["absent"]})
