"""What all kinds of page owe their reader."""

import dataclasses
import io

import numpy as np
import pytest
from PIL import Image

from rll_jax.evaluation.classification import Answers
from rll_jax.reports import classification, images, topics
from rll_jax.reports.topic_results import Timeline

LOGGED = {
    "classifier": "loss cross_entropy ignored_share validation_loss validation_balanced_accuracy",
    "topics": "loss bound kl ignored_share walks_kl validation_loss validation_perplexity "
    "validation_completion_perplexity validation_kl validation_active_units",
    "images": "loss bound kl ignored_share corrected_share discriminator_loss validation_loss",
}

# The least contrast, as WCAG defines it, of any text with what lies behind it.
TEXT_CONTRAST = """() => {
  const parse = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const behind = (node) => {
    if (!node) return [255, 255, 255];
    const [r, g, b, alpha = 1] = parse(getComputedStyle(node).backgroundColor);
    return behind(node.parentElement).map((x, i) => x + alpha * ([r, g, b][i] - x));
  };
  const linear = (x) => (x <= 10 ? x / 3294 : ((x / 255 + 0.055) / 1.055) ** 2.4);
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const hasText = (node) => [...node.childNodes].some((x) => x.nodeType === 3 && x.data.trim());
  return Math.min(...[...document.body.querySelectorAll("*")].filter(hasText).map((node) => {
    const ink = getComputedStyle(node)[node instanceof SVGElement ? "fill" : "color"];
    const ratio = light(parse(ink)) / light(behind(node));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


def classifier_results(rng, history, count=12):
    labels = np.arange(300) % count
    predicted = np.where(rng.random(300) < 0.7, labels, rng.integers(count, size=300))
    predicted[labels == 0] = 0
    answers = Answers(predicted, rng.random(300), rng.normal(size=300))
    classes = np.array([f"complaints_about_{i}" for i in range(count)])
    names = ("reflective", "cross_entropy", "plain")
    return classification.Results(
        runs=[classification.Run(name, answers, history) for name in names],
        classes=classes,
        train_counts=1000 * np.arange(count),
        labels=[*classes[labels[:-1]], "unseen"],
        inputs=rng.random((300, 8)),
    )


def topic_results(rng, history, *, dated):
    topic_word = rng.dirichlet(np.full(200, 0.1), (24, 12))
    topic_word[:, 1] = topic_word[:, 0]
    months = [f"{2000 + i // 12}-{i % 12 + 1:02}" for i in range(24)]
    scores = "perplexity completion_perplexity kl active_units npmi windowed_npmi diversity quality"
    return topics.Results(
        topic_word=topic_word if dated else topic_word[0],
        vocabulary=[f"word{i}" for i in range(200)],
        proportions=rng.dirichlet(np.ones(12), 96),
        lengths=np.full(96, 30),
        scores=dict.fromkeys(scores.split(), 1.0),
        groups=[f"department {i % 8}" for i in range(96)],
        comparison=[{"num_topics": count, "npmi": 0.1} for count in (5, 12)],
        timeline=Timeline(periods=months, document_periods=np.arange(96) % 24) if dated else None,
        history=history,
    )


def image_results(rng, history):
    pictures = rng.random((10, 5, 7, 3))
    metrics = {"log_likelihood": -85.0, "standard_error": 1.0, "bits_per_dimension": 1.5}
    return images.Results(
        model="lima",
        metrics=metrics | {"importance_samples": 100, "active_units": 0, "parameters": 1234},
        images=pictures,
        ids=range(10),
        scores=-rng.random(10),
        codes=rng.random((10, 2)),
        weights=rng.dirichlet(np.ones(4), 10),
        samples=pictures,
        reconstructions=pictures[:2],
        drawings=rng.random((2, 4, 5, 7, 3)),
        claims=rng.random((2, 4, 5, 7)),
        history=history,
    )


def make(kind, rng, *, validated=True, **about):
    """Returns a page with every curve of its kind, and one warning of its own."""
    keys = LOGGED[kind.split()[-1]].split()
    keys = [key for key in keys if validated or not key.startswith("validation_")]
    history = [{key: rng.random() for key in keys} for _ in range(3)]
    if kind.endswith("classifier"):
        results = classifier_results(rng, history, 12 if kind == "classifier" else 40)
        return classification.build(dataclasses.replace(results, **about))
    if kind.endswith("topics"):
        results = topic_results(rng, history, dated=kind == "dated topics")
        return topics.build(dataclasses.replace(results, **about))
    return images.build(dataclasses.replace(image_results(rng, history), **about))


@pytest.fixture(params=["classifier", "large classifier", "topics", "dated topics", "images"])
def kind(request):
    return request.param


def test_doubts_stand_first_and_the_scores_say_what_was_scored(tmp_path, kind, rng, visit, hostile):
    about = {"doubts": [hostile], "notes": ["one", "two"], "test_source": f"From {hostile}."}
    tab = visit(make(kind, rng, **about).save(tmp_path))
    classes = tab.eval_on_selector_all("main > *", "parts => parts.map(x => x.id + x.className)")
    assert [name.endswith("warning") for name in classes[:3]] == [True, True, False]
    assert tab.inner_text(".warning") == f"Warning. {hostile}"
    assert "2 notes" in tab.inner_text("header")
    assert tab.locator("#details li").all_inner_texts() == ["one", "two"]
    assert f"From {hostile}." in tab.inner_text("#scores")
    assert "held" not in tab.inner_text("main")


@pytest.mark.parametrize("validated", [False, True])
@pytest.mark.parametrize("kind", LOGGED)
def test_scores_and_curves_are_defined_and_only_real_dashes_described(
    tmp_path, kind, rng, visit, validated
):
    tab = visit(make(kind, rng, validated=validated).save(tmp_path))
    for part in tab.locator("#training figure, #comparison figure, #scores dl > div").all():
        assert len(part.inner_text().split("Dashed")[0].split()) > 8
    dashed = tab.eval_on_selector_all(
        "#training img", "all => all.map(x => atob(x.src.split(',')[1]).includes('dasharray'))"
    )
    assert ["Dashed" in x for x in tab.locator("#training figure").all_inner_texts()] == dashed
    assert ("validation" in tab.inner_text("#training").lower()) == validated


def test_a_topic_models_two_losses_do_not_share_a_scale(tmp_path, rng, visit):
    names = visit(make("topics", rng).save(tmp_path)).locator("#training figcaption")
    assert {"Loss", "Validation loss"} < set(names.all_inner_texts())


def test_a_phone_shows_whole_charts_and_keeps_a_tables_names(tmp_path, kind, rng, visit):
    tab = visit(make(kind, rng).save(tmp_path), width=390)
    for part in tab.locator("svg, picture img, #scores table, #classes .scroll").all():
        if box := part.bounding_box():
            assert 0 <= box["x"] < box["x"] + box["width"] <= 390
            drawn = part.evaluate("x => x.viewBox?.baseVal.width ?? x.naturalWidth ?? 0")
            assert box["width"] > 0.8 * drawn
    for scroller in tab.locator(".scroll:has(thead):visible").all():
        scroller.evaluate("box => box.scrollTo(1e4, 1e4)")
        box = scroller.bounding_box()
        row_name = scroller.locator("tbody tr > :first-child").last.bounding_box()
        assert row_name["x"] == pytest.approx(box["x"], abs=2)
        assert row_name["width"] < box["width"] / 2
        assert scroller.locator("thead").bounding_box()["y"] >= box["y"]
        assert box["height"] < 800


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_is_legible_in_the_readers_scheme(tmp_path, kind, rng, visit, scheme):
    tab = visit(make(kind, rng).save(tmp_path), scheme=scheme)
    assert tab.evaluate(TEXT_CONTRAST) >= 4.5
    for part in tab.locator("#training figure:first-child img, .chart").all():
        grey = np.asarray(Image.open(io.BytesIO(part.screenshot())).convert("L"), float)
        assert (np.median(grey) < 128) == (scheme == "dark")
        assert np.abs(grey - np.median(grey)).max() > 120
