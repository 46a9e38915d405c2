"""Models saved in format version 1 must open in every later release, and give what they gave.

Never write them again. Running this file adds only those of `MODELS` that have no folder yet.
"""

import json
import pathlib

import numpy as np
import pandas as pd
import pytest

import rll_jax

FOLDER = pathlib.Path(__file__).parent / "saved_models_v1"
ROWS = np.arange(12)
LABELS = np.array(["été", "-1", "b"])[ROWS % 3]
TABLE = pd.DataFrame(
    {"size": np.where(ROWS == 4, np.nan, ROWS % 3 + ROWS / 9), "city": ["Oslo", "Århus"] * 6}
)
IMAGES = (np.arange(12 * 16).reshape(12, 4, 4) ** 2 % 251).astype(np.uint8)
TEXTS = ["été Straße été cats", "мир हिन्दी мир dogs", "cats dogs мир été"] * 4
YEARS = np.repeat([2000, 2001, 2003], 4)

CLASSIFIER = {"hidden": (3,), "epochs": 1, "augmentation": 0, "learning_rate": 0.02}
TOPICS = {"num_topics": 2, "epochs": 30}
ETM = TOPICS | {"hidden_sizes": (3,), "embedding_size": 4, "start": "random", "learning_rate": 0.05}
PICTURES = {"latent_size": 2, "hidden_size": 4, "embedding_size": 4, "blocks": (1, 1), "epochs": 2}
PICTURES |= {"validation_share": 0, "batch_size": 4, "learning_rate": 0.02}
MODELS = {
    "table": rll_jax.Classifier(**CLASSIFIER),
    "cnn": rll_jax.Classifier(**CLASSIFIER, channels=(2,)),
    "lda": rll_jax.TopicModel("lda", **TOPICS),
    "neural": rll_jax.TopicModel("neural", **TOPICS, hidden_sizes=(3, 3)),
    "etm": rll_jax.TopicModel("etm", **ETM),
    "dynamic_etm": rll_jax.TopicModel("dynamic_etm", **ETM, lstm_sizes=(2,)),
    "vae": rll_jax.ImageModel("vae", **PICTURES, network="convolutional", channels=(2,)),
    "lima": rll_jax.ImageModel("lima", **PICTURES, num_components=2),
    "svae": rll_jax.ImageModel("svae", **PICTURES, num_components=2),
    "kvae": rll_jax.ImageModel("kvae", **PICTURES, num_components=2),
}


def outputs(name, model):
    """What involves no random draws."""
    if isinstance(model, rll_jax.Classifier):
        inputs = (TABLE if name == "table" else IMAGES)[3:6]
        return {"classes": model.classes_, "probabilities": model.predict_proba(inputs)}
    if isinstance(model, rll_jax.TopicModel):
        proportions = model.transform(TEXTS[3:6], times=YEARS[3:6])
        return {"words": model.vocabulary_, "topics": model.topic_word_, "proportions": proportions}
    methods = ("transform", "component_weights", "reconstruct")
    return {method: getattr(model, method)(IMAGES[:2]) for method in methods}


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_opens_and_gives_its_old_outputs(name):
    expected = json.loads((FOLDER / name / "expected.json").read_text())
    found = outputs(name, rll_jax.load(FOLDER / name))
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        if key in ("classes", "words"):
            assert list(found[key]) == value and "été" in value
        else:
            np.testing.assert_allclose(found[key], value, rtol=1e-4, atol=1e-5)


def write(name, model):
    if isinstance(model, rll_jax.TopicModel):
        model.fit(TEXTS, times=YEARS if name == "dynamic_etm" else None)
    else:
        model.fit(TABLE if name == "table" else IMAGES, LABELS)
    model.save(FOLDER / name)
    expected = {key: np.asarray(value).tolist() for key, value in outputs(name, model).items()}
    (FOLDER / name / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    for name, model in MODELS.items():
        if not (FOLDER / name).exists():
            write(name, model)
