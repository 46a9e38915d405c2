import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image
from sklearn.base import clone

import rll_jax
from rll_jax import Classifier, InputError, TopicModel
from rll_jax.workflows import apply, classify, topics

RNG = np.random.default_rng(0)
IS_CAT = np.arange(120) % 4 == 0
TEXTS = [
    " ".join(RNG.choice(["cat", "purrs", "naps"] if x else ["stock", "falls", "rises"], 3))
    for x in IS_CAT
]
TICKETS = pd.DataFrame({"note": TEXTS, "age": RNG.normal(size=120)})
# These words are in no training text, but mean the same to the encoder.
FOREIGN = ["katze kitten", "börse market"]
QUICK = {"members": ["linear", "embeddings"], "text_columns": ["note"]}
TOPICS = {"num_topics": 2, "epochs": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Red and blue photos of many sizes."""
    top = tmp_path_factory.mktemp("photos")
    for k in range(40):
        name, colour = ("red", [200, 0, 0]) if k % 4 == 0 else ("blue", [0, 0, 200])
        (top / name).mkdir(exist_ok=True)
        pixels = colour + RNG.integers(0, 55, (9 + k, 50 - k, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(top / name / f"{k}.png")
    return top


def test_a_text_column_is_read_by_its_meaning_and_other_weights_are_refused(bert, tmp_path):
    own = shutil.copytree(bert, tmp_path / "own")
    model = clone(Classifier(encoder=rll_jax.Encoder(own), **QUICK)).fit(TICKETS, IS_CAT)
    new = pd.DataFrame({"note": [*FOREIGN, None], "age": 0})
    assert model.predict(new)[:2].tolist() == [True, False]
    assert model.feature_importances_[0] > 0.9
    pushes = model.explain(new).note
    assert (pushes[:2] > 0.3).all() and pushes[2] == 0

    model.save(tmp_path / "model")
    for copy in (rll_jax.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.predict_proba(new), model.predict_proba(new))
    weights = safetensors.numpy.load_file(bert / "model.safetensors")
    safetensors.numpy.save_file({k: x + 1 for k, x in weights.items()}, own / "model.safetensors")
    with pytest.raises(InputError, match="not those that this model was fitted with"):
        rll_jax.load(tmp_path / "model").predict(new)
    assert rll_jax.load(tmp_path / "model", encoder=bert).predict(new)[0]


@pytest.mark.parametrize("kind", ["texts", "mpnet", "truncated", "photos"])
def test_tuning_changes_the_last_blocks_alone_and_is_saved(
    bert, mpnet, variant, dino, folder, tmp_path, kind
):
    X, y, options = TICKETS, IS_CAT, {"encoder": mpnet if kind == "mpnet" else bert, **QUICK}
    if kind == "truncated":
        options["encoder"] = variant({"config_sentence_transformers.json": {"truncate_dim": 9}})
    if kind == "photos":
        X = sorted(folder.glob("*/*"))
        y, options = [x.parent.name for x in X], {"encoder": dino, "members": ["embeddings"]}
    model = Classifier(tuned_blocks=1, **options).fit(X, y)
    pretrained = model.preprocessor_.pretrained
    assert {name.split("/")[1] for name in pretrained.tuned} == {"block_1"}
    assert len(model.network_.voters) == 1 and model.score(X, y) == 1
    frozen = Classifier(**options).fit(X, y).fitted_.encode(X).embeddings
    assert 0 < np.abs(model.fitted_.encode(X).embeddings - frozen).max() < 0.1
    model.save(tmp_path / "model")
    loaded = rll_jax.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_folder_of_photos_is_encoded_once_for_all_losses_and_reruns(
    dino, folder, tmp_path, computed
):
    options = {"data": folder, "workdir": tmp_path / "run", "encoder": str(dino), "epochs": 2}
    found = classify.run(**options, min_precision=0.8)
    assert found["balanced_accuracy"] == 1 and len(found["losses"]) == 3
    assert classify.run(**options, min_precision=0.8) == found and len(computed) == 40
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert 'alt="Example red/' in page and 'class="tip"' not in page

    apply.run(model_dir=tmp_path / "run/model", data=folder / "red", output=tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").prediction.tolist() == ["red"] * 10


def test_a_table_may_name_the_photos_and_their_groups(dino, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "photos")
    files = sorted(copy.glob("*/*"))
    table = {"file": [x.relative_to(copy) for x in files], "patient": np.arange(40) // 2}
    pd.DataFrame(table | {"label": [x.parent.name for x in files]}).to_csv(
        copy / "t.csv", index=False
    )
    found = classify.run(
        data=copy / "t.csv", group_column="patient", encoder=dino, workdir=tmp_path / "run"
    )
    assert found["balanced_accuracy"] == 1
    files[0].unlink()
    with pytest.raises(InputError, match="is no file"):
        apply.run(model_dir=tmp_path / "run/model", data=copy / "t.csv", output=tmp_path / "o.csv")


def test_photos_with_no_encoder_get_the_resnet_and_a_tip(folder, tmp_path):
    options = {"loss": ["reflective"], "epochs": 1, "steps_per_epoch": 40, "batch_size": 8}
    found = classify.run(data=folder, image_size=17, workdir=tmp_path, **options)
    assert found["balanced_accuracy"] == 1
    assert rll_jax.load(tmp_path / "model").settings_["network"] == "resnet"
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "encoder=" in page.partition("<section")[0]


def test_plain_lists_of_texts_and_iterators_of_photos_are_taken(bert, dino, folder):
    model = Classifier(encoder=bert, members=["embeddings"], text_columns=["text"])
    model.fit(pd.Series(TEXTS), IS_CAT)
    assert model.predict(iter(FOREIGN)).tolist() == [True, False]
    files = sorted(folder.glob("*/*"))
    labels = [x.parent.name for x in files]
    model = Classifier(encoder=dino, members=["embeddings"]).fit(iter(files), labels)
    assert model.predict(iter(files)).tolist() == labels
    with pytest.raises(InputError, match="one colour photo"):
        model.predict(np.zeros((20, 20, 3), np.uint8))
    with pytest.raises(InputError, match="X names files"):
        Classifier().fit(files, labels)


def test_tuning_holds_out_a_class_of_three_rows(bert):
    rows = np.append(np.flatnonzero(~IS_CAT), np.flatnonzero(IS_CAT)[:3])
    model = Classifier(encoder=bert, tuned_blocks=1, text_columns=["note"], members=["embeddings"])
    X = pd.DataFrame({"note": np.take(TEXTS, rows)})
    np.testing.assert_array_equal(model.fit(X, IS_CAT[rows]).predict(X), IS_CAT[rows])


def test_other_pooling_gets_its_own_vectors_and_is_refused_by_a_saved_model(bert, tmp_path):
    other = shutil.copytree(bert, tmp_path / "other")
    (other / "1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')
    found = [rll_jax.Encoder(x, workdir=tmp_path).transform(TEXTS[:1]) for x in (bert, other)]
    assert not np.allclose(*found, atol=0.01)
    TopicModel(encoder=bert, **TOPICS).fit(TEXTS).save(tmp_path / "model")
    with pytest.raises(InputError, match="is set to cls pooling"):
        rll_jax.load(tmp_path / "model", encoder=other).transform(TEXTS)


def test_an_encoder_that_cannot_serve_is_said(bert, dino):
    with pytest.raises(InputError, match="reads photos, and this data is texts"):
        Classifier(encoder=dino, **QUICK).fit(TICKETS, IS_CAT)
    with pytest.warns(UserWarning, match="`encoder` has no effect"):
        Classifier(encoder="no/download", members=["linear"]).fit(TICKETS[["age"]], IS_CAT)
    for model, options, message in [
        (TopicModel("lda", encoder=bert), {}, "LDA takes no `encoder`"),
        (TopicModel(), {"document_embeddings": np.ones((3, 2))}, "3 rows of `document_embeddings`"),
        (TopicModel(), {"document_embeddings": np.full((120, 2), np.nan)}, "finite numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(TEXTS, **options)


@pytest.mark.parametrize("name", ["etm", "dynamic_etm"])
def test_embeddings_place_documents_and_it_stays_a_topic_model(bert, tmp_path, name):
    def times(count):
        return {"times": 2000 + np.arange(count) % 3} if name != "etm" else {}

    model = TopicModel(name, encoder=bert, **TOPICS)
    shares = model.fit_transform(TEXTS, **times(120))
    cat = shares[0].argmax()
    assert ((shares.argmax(1) == cat) == IS_CAT).all()
    assert {*model.top_words(3)[cat]} == {"cat", "purrs", "naps"}
    np.testing.assert_allclose(model.topic_word_.sum(-1), 1, rtol=1e-5)
    assert 2.5 < model.evaluate(TEXTS, **times(120))["completion_perplexity"] < 4

    new = [*FOREIGN, "", "cat purrs naps stock falls rises"]
    found = model.transform(new, **times(4))
    assert found[0, cat] > 0.9 and found[1, cat] < 0.1
    assert found[2].min() > 0.3 and found[3].min() > 0.05 > shares.min(1).max()
    np.testing.assert_allclose(model.transform(new[:1], **times(1)), found[:1], atol=1e-5)
    model.save(tmp_path)
    np.testing.assert_array_equal(rll_jax.load(tmp_path).transform(new, **times(4)), found)

    own = TopicModel(name, **TOPICS)
    vectors = rll_jax.Encoder(bert).transform(TEXTS)
    again = own.fit_transform(TEXTS, document_embeddings=3 * vectors, **times(120))
    np.testing.assert_allclose(again, shares, atol=1e-3)
    with pytest.warns(UserWarning, match="by their words alone"):
        own.transform(new, **times(4))
    with pytest.raises(InputError, match="has 2 columns, and the model takes 16"):
        own.transform(new, document_embeddings=np.ones((4, 2)), **times(4))


def test_the_topics_binary_keeps_its_embeddings_or_else_gives_a_tip(bert, tmp_path, computed):
    (data := tmp_path / "texts.txt").write_text("\n".join([*TEXTS, "katze"]))
    options = {"data": data, "num_topics": [2], "epochs": 3}
    for _ in range(2):
        topics.run(**options, encoder=str(bert), workdir=tmp_path / "run")
    # Beside them, each run encodes up to eight phrases that might name each topic.
    assert len(computed) <= len({*TEXTS, "katze"}) + 2 * 8 * 2
    assert {computed.count(text) for text in {*TEXTS, "katze"}} == {1}
    table = pd.read_csv(tmp_path / "run/document_topics.csv")
    last, first = table.iloc[-1], table.iloc[0]
    assert (last["words"], last["empty"]) == (0, False)
    assert (last.topic_0 > 0.5) == (first.topic_0 > 0.5) and abs(last.topic_0 - 0.5) > 0.4

    topics.run(**options, model="lda", workdir=tmp_path / "plain")
    pages = ((tmp_path / x / "report.html").read_text(encoding="utf-8") for x in ("run", "plain"))
    assert ['class="tip"' in page for page in pages] == [False, True]
