"""The pages as they are read: on paper, on a phone, by keyboard, and after Back."""

import dataclasses
import io

import numpy as np
import pandas as pd
import pypdf
import pytest

from rll_jax.evaluation.classification import Answers
from rll_jax.reports import classification, images, timeline, topics
from rll_jax.reports.rare_class import RareClass
from rll_jax.reports.topic_results import Timeline

WORDS = ["nuclear", "weapon", "trade", "policy", "trade policy", "human rights", "武器", "贸易"]

# All that the reader sees of the page's state.
STATE = """() => ({
  values: [...document.querySelectorAll("main :is(input, select)")].map(x => x.value),
  html: document.querySelector("main").innerHTML,
  top: Math.round(scrollY),
})"""


def classifier(rng, num_classes=2, num_runs=2):
    labels, classes = np.arange(400) % num_classes, np.arange(num_classes)
    logits = rng.normal(np.eye(num_classes)[labels])
    answers = Answers.of([logits], labels, classes)._replace(input_use=rng.normal(size=400))
    counts = 1000 - classes
    cells = {f"a_long_column_{i}": [f"a rather long cell {i}"] * 400 for i in range(7)}
    return classification.Results(
        runs=[classification.Run(f"reflective_{i}", answers) for i in range(num_runs)],
        classes=classes,
        train_counts=counts,
        labels=labels,
        inputs=pd.DataFrame(cells | {"last": 0.654321}),
        rare=RareClass.of(labels, answers, classes, counts),
    )


def dated(rng, years=range(0, 31, 3), num_groups=30):
    """Topic 0 owns the first two words, topic 1 the next two, and topic 2 the next four."""
    topic_word = rng.uniform(0.5, 1, (max(years) + 1, 3, 40))
    topic_word[..., :8] = 0.01 + 9 * np.eye(3)[:, [0, 0, 1, 1, 2, 2, 2, 2]]
    return topics.Results(
        topic_word=topic_word / topic_word.sum(axis=2, keepdims=True),
        vocabulary=[*WORDS, *(f"w{i}" for i in range(8, 40))],
        proportions=rng.dirichlet(np.ones(3), 120),
        lengths=np.full(120, 30),
        texts=[f"Opening {i}. {'More is said. ' * 60}\nThe end." for i in range(120)],
        groups=[f"department {i % num_groups}" for i in range(120)],
        timeline=Timeline(
            periods=range(1990, 1991 + max(years)), document_periods=np.resize(years, 120)
        ),
    )


def lima(rng):
    pictures = rng.random((10, 5, 5, 3))
    metrics = {"log_likelihood": -85.0, "standard_error": 1.0, "bits_per_dimension": 1.5}
    return images.Results(
        model="lima",
        metrics=metrics | {"importance_samples": 100, "active_units": 2, "parameters": 1234},
        images=pictures,
        ids=range(10),
        scores=-rng.random(10),
        codes=rng.random((10, 2)),
        weights=rng.dirichlet(np.ones(10), 10),
        samples=pictures,
        reconstructions=pictures[:2],
        drawings=rng.random((2, 10, 5, 5, 3)),
        claims=rng.random((2, 10, 5, 5)),
    )


PAGES = {
    "classifier": lambda rng: classification.build(classifier(rng, 20, 4)),
    "few groups": lambda rng: topics.build(dated(rng, num_groups=8)),
    "many groups": lambda rng: topics.build(dated(rng)),
    "images": lambda rng: images.build(lima(rng)),
}


def printed(tab):
    pages = pypdf.PdfReader(io.BytesIO(tab.pdf(format="A4"))).pages
    return " ".join(word for page in pages for word in page.extract_text().split())


def assert_back_restores(tab):
    tab.evaluate("new Promise(requestAnimationFrame)")  # Scrolling is reported at the next frame.
    before = tab.evaluate(STATE)
    for _ in range(2):
        tab.goto("about:blank")
        tab.go_back()
        tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        assert tab.evaluate(STATE) == before


@pytest.mark.parametrize("kind", PAGES)
def test_on_paper_every_table_is_whole(tmp_path, rng, visit, kind):
    tab = visit(PAGES[kind](rng).save(tmp_path), width=700)
    tab.emulate_media(media="print")
    for table in tab.locator("table").all():
        assert table.evaluate("x => x.checkVisibility()")
        assert table.evaluate("x => x.getBoundingClientRect().right") <= 700
        assert table.evaluate("x => x.offsetHeight <= x.parentElement.clientHeight + 1")
    tab.emulate_media(media="screen")


def test_closed_sections_and_last_columns_are_printed(tmp_path, rng, visit):
    results = dataclasses.replace(classifier(rng), inputs=np.full((400, 8), -1.23456e-05))
    tab = visit(classification.build(results).save(tmp_path))
    assert printed(tab).count("-1.23456e-05") == 2 * 12 * 8
    assert tab.locator("details[open]").count() == 1


def test_a_document_is_printed_in_full_only_if_it_was_opened(tmp_path, rng, visit):
    tab = visit(topics.build(dated(rng)).save(tmp_path))
    tab.locator("#period-documents summary").first.click()
    text = printed(tab)
    assert text.count("Opening") == tab.locator("blockquote").count()
    assert text.count("The end.") == 1


@pytest.mark.parametrize("by_slider", [True, False])
def test_back_restores_the_threshold(tmp_path, rng, visit, by_slider):
    tab = visit(classification.build(classifier(rng)).save(tmp_path))
    first = tab.inner_text("#reading")
    tab.locator("#ignored summary").last.click()
    if by_slider:
        tab.press("#point", "End")
    else:
        tab.click("#curve", position={"x": 100, "y": 20})
    assert tab.inner_text("#reading") != first
    assert_back_restores(tab)


def test_back_restores_every_control_of_a_dated_page(tmp_path, rng, visit):
    tab = visit(topics.build(dated(rng)).save(tmp_path))
    tab.select_option("#pick-topic", index=1)
    tab.click("nav a[href='#timeline']")
    tab.locator("#chosen button").first.click()
    tab.select_option("#pick-word", index=2)
    tab.click("#add-word")
    tab.press("#word-period", "Home")
    tab.select_option("#pick-period", "1996")
    tab.locator("#period-documents summary").last.click()
    tab.fill("#sought", "nuclear weapons")
    tab.select_option("#pick-group", index=4)
    tab.locator("article summary").first.click()
    tab.locator("#count-chart rect").nth(6).hover()
    assert tab.inner_text("#share-readout b") == "1996"
    assert_back_restores(tab)


def test_a_search_takes_several_words(tmp_path, rng, visit, hostile):
    tab = visit(topics.build(dated(rng)).save(tmp_path))
    for sought, words, shared in [
        ("nuclear weapons", ["nuclear", "weapon"], ["#topic-0"]),
        (' "Nuclear  weapon", ', ["nuclear", "weapon"], ["#topic-0"]),
        ("policy on trade", ["policy", "trade"], ["#topic-1"]),
        ("nuclear trade", ["nuclear", "trade"], []),
        ("武器贸易", ["武器", "贸易"], ["#topic-2"]),
        ("human_rights", ["human rights"], []),
        ("trade policies", ["trade policy", "trade", "policy"], ["#topic-1"]),
        ("nucl", ["nuclear"], []),
        ("cabbages and kings", [], []),
        (f"nuclear {hostile}", ["nuclear"], []),
    ]:
        tab.fill("#sought", sought)
        assert tab.locator("#found th").all_inner_texts() == words
        assert tab.eval_on_selector_all("#found p a", "all => all.map(x => x.hash)") == shared
    tab.fill("#sought", "nuclear cabbage")
    assert tab.inner_text("#found .aside").endswith("cabbage.")


@pytest.mark.parametrize("kind", PAGES)
def test_a_phone_says_what_a_box_hides_and_keeps_charts_legible(tmp_path, rng, visit, kind):
    tab = visit(PAGES[kind](rng).save(tmp_path), width=390)
    tab.wait_for_selector(".cue:visible")
    for box in tab.locator(".scroll:visible").all():
        cue = box.evaluate("x => x.nextElementSibling.innerText")
        rows = f"all {box.locator('tbody tr').count()} rows"
        assert (rows in cue) == box.evaluate("x => x.scrollHeight > x.clientHeight + 1")
        assert ("sideways" in cue) == box.evaluate("x => x.scrollWidth > x.clientWidth + 1")
    sizes = tab.locator("svg:visible text").evaluate_all(
        """all => all.map(x =>
          parseFloat(getComputedStyle(x).fontSize) * x.ownerSVGElement.getScreenCTM().a)"""
    )
    assert bool(sizes) == (kind != "images")
    assert all(size > 11 for size in sizes)


@pytest.mark.parametrize(
    ("years", "pauses"), [(range(0, 31, 3), 0), ([0, 4, 7, 11, 16], 0), ([0, 3, 6, 21, 24], 1)]
)
def test_spaced_documents_make_lines_and_no_empty_stops(tmp_path, rng, visit, years, pauses):
    tab = visit(topics.build(dated(rng, years)).save(tmp_path))
    for line in tab.locator("#share-chart g, #word-chart g").all():
        counts = [line.locator(part).count() for part in ("circle", "polyline", ".pause")]
        assert counts == [len(years), pauses + 1, pauses]
    for name in ("share", "word"):
        for year in reversed(years):
            assert tab.inner_text(f"#{name}-readout b") == str(1990 + year)
            tab.press(f"#{name}-period", "ArrowLeft")


@pytest.mark.parametrize("width", [390, 1280])
def test_focus_never_hides_under_the_topics_picker(tmp_path, rng, visit, width):
    tab = visit(topics.build(dated(rng)).save(tmp_path), width=width)
    for selector in ("#pick-period", "#add-word", "#snapshots button >> nth=0", "#share-period"):
        control = tab.locator(selector)
        control.evaluate("x => { scrollBy(0, x.getBoundingClientRect().top - 66); x.focus(); }")
        picker = tab.locator(".topic-picker").bounding_box()
        assert control.bounding_box()["y"] >= picker["y"] + picker["height"]


def test_a_periods_documents_are_read_in_full(tmp_path, rng, visit, hostile):
    texts = [f"{i} {'word ' * 2000}\n{hostile}" for i in range(120)]
    tab = visit(topics.build(dataclasses.replace(dated(rng), texts=texts)).save(tmp_path))
    tab.select_option("#pick-period", "1993")
    quote = tab.locator("#period-documents blockquote").first
    quote.get_by_text("Read it in full").click()
    assert quote.locator("p:visible").text_content() in texts[1::11]


def test_only_the_longest_documents_are_cut_to_fit_the_page(rng, monkeypatch):
    monkeypatch.setattr(timeline, "_FULL_CHARACTERS", 2000)
    results = dataclasses.replace(dated(rng), texts=["a" * 5000, "b" * 300, "c" * 800, "d"] * 30)
    full = timeline._full_texts(results, np.array([0, 1, 1, 2, 3, -1]))
    assert full == {0: ("a" * 900, True), 1: ("b" * 300, False), 2: ("c" * 800, False)}


def test_the_threshold_counts_false_alarms(tmp_path, rng, visit):
    results = classifier(rng)
    tab = visit(classification.build(results).save(tmp_path))
    wrong = np.sum((results.runs[0].answers.predicted == 1) & (results.labels == 0))
    assert tab.inner_text("#reading").endswith(f"with {wrong} false alarms.")
    tab.press("#point", "End")
    assert tab.inner_text("#reading").endswith("50% of 400 alarms right, with 200 false alarms.")


@pytest.mark.parametrize("counts", [[190, 10], [100, 90, 10]])
def test_a_model_that_finds_nothing_is_never_the_best(tmp_path, visit, counts):
    classes = np.arange(len(counts))
    labels = classes.repeat(counts)
    blind = Answers(np.where(labels == classes[-1], 0, labels), np.full(200, 0.95), np.zeros(200))
    eager = blind._replace(predicted=np.where(np.arange(200) < 30, classes[-1], labels))
    runs = [classification.Run("blind", blind), classification.Run("eager", eager)]
    results = classification.Results(
        runs=runs,
        classes=classes,
        train_counts=counts,
        labels=labels,
        rare=RareClass.of(labels, blind, classes, counts),
    )
    for shown, bold in [(runs, [0, 4]), (runs[:1], [0]), (runs[1:], [0])]:
        tab = visit(classification.build(dataclasses.replace(results, runs=shown)).save(tmp_path))
        rows = tab.locator("#scores tbody tr").all()
        assert [row.locator(".best").count() for row in rows] == bold
        assert ("blind finds no" in tab.inner_text("#scores")) == (shown[0].name == "blind")
