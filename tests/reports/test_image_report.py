import numpy as np
import pandas as pd
import pytest

from rll_jax.reports import images


@pytest.mark.parametrize(
    ("model", "count", "units", "bits", "warnings"),
    [("lima", 30, 2, 1.5, []), ("svae", 30, 0, 1.5, ["The code"]), ("vae", 1, 0, 9, ["The test"])],
)
def test_the_page_shows_each_models_parts_and_keeps_text_as_text(
    model, count, units, bits, warnings, tmp_path, rng, hostile, visit
):
    pictures, components = rng.random((count, 5, 7, 3)), 1 if model == "vae" else 3
    lima = {"drawings": rng.random((2, 3, 5, 7, 3)), "claims": rng.random((2, 3, 5, 7))}
    metrics = {"log_likelihood": -85.257, "standard_error": None, "bits_per_dimension": bits}
    metrics |= {"importance_samples": 100, "active_units": units, "parameters": 1234}
    results = images.Results(
        model=model,
        metrics=metrics,
        images=pictures,
        ids=[f"{hostile}{i}" for i in range(count)],
        scores=-100.0 - np.arange(count),
        codes=rng.normal(size=(count, 2)),
        weights=np.eye(components)[np.zeros(count, int)],
        samples=rng.random((4, 5, 7, 3)),
        reconstructions=pictures[:2],
        title=hostile,
        **(lima if model == "lima" else {}),
    )
    tab = visit(images.build(results).save(tmp_path))
    assert tab.locator("h1").text_content() == hostile
    assert "-85.26" in tab.locator("#scores").text_content()
    assert tab.locator("#samples img").count() == 4
    assert tab.locator("#components img").count() == {"lima": 14, "svae": 12, "vae": 0}[model]
    assert tab.locator("#extremes figure").first.text_content().startswith(f"{-99 - count} nats")
    assert [text[:8] for text in tab.locator(".warning").all_text_contents()] == warnings
    table = pd.read_csv(tmp_path / "test_images.csv")
    assert table["id"][0] == f"'{hostile}0"
    assert ("component_0" in table) == (model != "vae")
