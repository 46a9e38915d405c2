"""Models saved in any format version must open in every later release, and give what they gave.

Never write them again. Running this file adds only those of `MODELS` that have no folder yet for
the current version.
"""

import json
import pathlib
import shutil
import tempfile

import numpy as np
import pandas as pd
import pytest

import rll_jax
from rll_jax.estimators.storage import FORMAT_VERSION

HERE = pathlib.Path(__file__).parent
FOLDER = HERE / f"saved_models_v{FORMAT_VERSION}"
ROWS = np.arange(12)
LABELS = np.array(["été", "-1", "b"])[ROWS % 3]
TABLE = pd.DataFrame(
    {"size": np.where(ROWS == 4, np.nan, ROWS % 3 + ROWS / 9), "city": ["Oslo", "Århus"] * 6}
)
IMAGES = (np.arange(12 * 16).reshape(12, 4, 4) ** 2 % 251).astype(np.uint8)
TEXTS = ["été Straße été cats", "мир हिन्दी мир dogs", "cats dogs мир été"] * 4
# These two are read differently in each format version.
MESSY = TABLE.assign(
    country=["NA", "ZA", "ZA", None] * 3,
    tick=["x", None] * 6,
    day=pd.to_datetime(["2019-03-04", "2020-01-01"] * 6),
    stay=pd.to_timedelta([10, 90_000, 10] * 4, unit="s"),
)
PAGES = ['<a href="x">été STRASSE</a> sea level', "İzmir &eacute;t&eacute; Straße sea"] * 6
PAGE_WORDS = ["été", "href", "straße", "sea level", "sea", "izmir"]
YEARS = np.repeat([2000, 2001, 2003], 4)

CLASSIFIER = {"hidden": (3,), "epochs": 1, "augmentation": 0, "learning_rate": 0.02}
TOPICS = {"num_topics": 2, "epochs": 30}
ETM = TOPICS | {"hidden_sizes": (3,), "embedding_size": 4, "start": "random", "learning_rate": 0.05}
PICTURES = {"latent_size": 2, "hidden_size": 4, "embedding_size": 4, "blocks": (1, 1), "epochs": 2}
PICTURES |= {"validation_share": 0, "batch_size": 4, "learning_rate": 0.02}
MODELS = {
    "table": rll_jax.Classifier(**CLASSIFIER),
    "messy": rll_jax.Classifier(**CLASSIFIER),
    "pages": rll_jax.TopicModel("lda", **TOPICS),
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
# The first format version had none of these.
NEWER = {
    "ensemble": rll_jax.Classifier(
        **CLASSIFIER, text_columns=["note"], costs={"b": 2}, inner_folds=2
    ),
    "resnet": rll_jax.Classifier(**CLASSIFIER, network="resnet", channels=(2, 2)),
    "guided": rll_jax.TopicModel("etm", **ETM),
    "ladder": rll_jax.ImageModel(
        "ladder", latent_size=2, hidden_size=4, levels=(1, 1), epochs=1, validation_share=0
    ),
}
# These read with the tiny encoders beside this file, which are as fixed as the models are.
ENCODERS = {"texts": "bert", "tuned_texts": "bert", "photos": "dino", "tuned_photos": "dino"}
ENCODERS |= {"encoded_topics": "bert", "encoded_periods": "bert"}
NOTES = {"text_columns": ["note"], "inner_folds": 2, "members": ["linear", "terms", "embeddings"]}
NEWER |= {
    "texts": rll_jax.Classifier(**NOTES, prevalence={"b": 0.1}),
    "tuned_texts": rll_jax.Classifier(**NOTES, tuned_blocks=1),
    "photos": rll_jax.Classifier(**CLASSIFIER, inner_folds=2),
    "tuned_photos": rll_jax.Classifier(members=["embeddings"], inner_folds=2, tuned_blocks=1),
    "encoded_topics": rll_jax.TopicModel("etm", **ETM),
    "encoded_periods": rll_jax.TopicModel("dynamic_etm", **ETM, lstm_sizes=(2,)),
    "edited_lda": rll_jax.TopicModel("lda", num_topics=5, seeds={"Pets": ["dogs"]}, epochs=30),
    "edited_etm": rll_jax.TopicModel("etm", **ETM | {"num_topics": 5}, lemmas=True, language="en"),
    "edited_periods": rll_jax.TopicModel("dynamic_etm", **ETM | {"num_topics": 5}, lstm_sizes=(2,)),
    "updated": rll_jax.TopicModel("etm", **ETM, phrases=True, paragraphs=True, min_documents=2),
}
FROM_VERSION_3 = {
    "labels": rll_jax.Classifier(**CLASSIFIER, text_columns=["note"], inner_folds=2),
    "number": rll_jax.Regressor(correction=0.5, hidden=(3,), epochs=1, inner_folds=2),
    "grown": rll_jax.TopicModel("lda", num_topics=1, language="en", negations=True),
}
BY_VERSION = {1: MODELS, 2: MODELS | NEWER, 3: MODELS | NEWER | FROM_VERSION_3}
TARGETS = {"labels": [["été", "b"], [], ["b"]] * 4, "number": np.maximum(ROWS - 3.0, 0) ** 2}
INPUTS = {"table": TABLE, "messy": MESSY, "pages": PAGES, "ensemble": TABLE.assign(note=TEXTS)}
MEANINGS = ["été cat purrs", "stock falls été", "the kitten market"] * 4
INPUTS |= dict.fromkeys(("texts", "tuned_texts"), TABLE.assign(note=MEANINGS))
INPUTS |= dict.fromkeys(("encoded_topics", "encoded_periods"), MEANINGS)
INPUTS |= dict.fromkeys(("photos", "tuned_photos"), np.stack([IMAGES] * 3, axis=-1))
INPUTS |= {"labels": TABLE.assign(note=TEXTS), "number": TABLE}
VECTORS = np.eye(3)[ROWS % 3] + np.cos(ROWS)[:, None] / 5


def outputs(name, model):
    """What involves no random draws."""
    if isinstance(model, rll_jax.Regressor):
        return {
            "predictions": model.predict(TABLE),
            "quantiles": model.predict_quantiles(TABLE[9:]),
            "exceedance": model.exceedance(TABLE, 0),
        }
    if isinstance(model, rll_jax.Classifier):
        inputs = INPUTS.get(name, IMAGES)[3:6]
        answers = {"classes": model.classes_, "probabilities": model.predict_proba(inputs)}
        if name in ("texts", "tuned_texts"):
            answers |= {"importances": model.feature_importances_, "reasons": model.explain(inputs)}
        if name == "labels":
            answers |= {"thresholds": model.threshold_, "given": model.predict(inputs)}
        return answers
    if isinstance(model, rll_jax.TopicModel):
        proportions = model.transform(
            INPUTS.get(name, TEXTS)[3:6],
            times=YEARS[3:6] if model.periods_ else None,
            document_embeddings=VECTORS[3:6] if name == "guided" else None,
        )
        answers = {"words": model.vocabulary_, "topics": model.topic_word_}
        answers |= {"names": model.topic_names_} if name.startswith("edited") else {}
        if name == "grown":
            answers["novelty"] = model.novelty([*TEXTS[:2], "owls do not hoot", "quarks"])
        return answers | {"proportions": proportions}
    methods = ("transform", "component_weights", "reconstruct")
    return {method: getattr(model, method)(IMAGES[:2]) for method in methods}


@pytest.mark.parametrize(
    ("version", "name"),
    [(v, x) for v in range(1, FORMAT_VERSION + 1) for x in BY_VERSION[v]],
)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_saved_model_opens_and_gives_its_old_outputs(tmp_path, version, name, saved_again):
    folder = HERE / f"saved_models_v{version}" / name
    assert json.loads((folder / "model.json").read_text())["format_version"] == version
    expected = json.loads((folder / "expected.json").read_text())
    encoder = HERE / "saved_encoders" / ENCODERS[name] if name in ENCODERS else None
    if saved_again:
        rll_jax.load(folder).save(folder := tmp_path)
    found = outputs(name, rll_jax.load(folder, encoder=encoder))
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        if key in ("classes", "words"):
            assert list(found[key]) == value and ("été" in value or name.startswith("encoded"))
        elif key == "names":
            assert found[key] == value and "Ünï" in value
        else:
            np.testing.assert_allclose(found[key], value, rtol=1e-4, atol=1e-5)


def write(name, model, encoders):
    if name in ENCODERS:
        model.set_params(encoder=encoders / ENCODERS[name])
    if isinstance(model, rll_jax.TopicModel):
        times, words = (
            YEARS if model.model == "dynamic_etm" else None,
            PAGE_WORDS if name == "pages" else None,
        )
        vectors = VECTORS if name == "guided" else None
        model.fit(
            INPUTS.get(name, TEXTS), times=times, vocabulary=words, document_embeddings=vectors
        )
        if name.startswith("edited"):
            model.rename_topics({2: "Ünï"}).merge_topics([1, 3]).drop_topics(3)
        if name == "grown":
            model.split_topic(0, TEXTS).partial_fit(["owls do not hoot été"] * 6, new_topics=1)
        if name == "updated":
            model.partial_fit(["owls hoot été dogs"] * 6)
    else:
        model.fit(INPUTS.get(name, IMAGES), TARGETS.get(name, LABELS))
    model.save(FOLDER / name)
    expected = {key: np.asarray(value).tolist() for key, value in outputs(name, model).items()}
    (FOLDER / name / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:  # A saved model records where its encoder was.
        copies = shutil.copytree(HERE / "saved_encoders", pathlib.Path(scratch, "encoders"))
        for name, model in BY_VERSION[FORMAT_VERSION].items():
            if not (FOLDER / name).exists():
                write(name, model, copies)


def test_renamed_classes_are_predicted_and_saved(tmp_path):
    X = np.arange(40.0)[:, None]
    model = rll_jax.Classifier(members=["linear"]).fit(X, np.arange(40) // 20)
    model.classes_ = ["low", "high"]
    model.save(tmp_path / "model")
    assert rll_jax.load(tmp_path / "model").predict(X[[0, -1]]).tolist() == ["low", "high"]
