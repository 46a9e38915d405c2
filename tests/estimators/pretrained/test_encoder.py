import json
import math
import os
import shutil
import socket
import subprocess
import sys

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import tokenizers
from PIL import Image
from scipy import special

from rll_jax import Encoder, InputError
from rll_jax.estimators.pretrained import chosen, opening, photos
from rll_jax.estimators.pretrained import texts as text_models

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 8, 8, 3), np.uint8)
REAL = {
    "sentence-transformers/all-MiniLM-L6-v2": [0.01277, 0.10336, 0.04981, -0.00474],
    "sentence-transformers/all-mpnet-base-v2": [-0.04729, 0.02587, 0.02609, 0.04018],
    "intfloat/e5-small-v2": [-0.0447, 0.02371, 0.00403, -0.00013],
    "facebook/dinov2-small": [-4.64101, 1.18971, 0.99212, -2.81432],
}


class Plain:
    """One example at a time, in float64, straight from PyTorch's weights."""

    def __init__(self, folder):
        stored = safetensors.numpy.load_file(folder / "model.safetensors")
        self.folder, self.w = folder, {k: x.astype(float) for k, x in stored.items()}

    def dense(self, name, x):
        return x @ self.w[f"{name}.weight"].T + self.w[f"{name}.bias"]

    def norm(self, name, x):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def attend(self, name, inner, x):
        parts = (
            np.hsplit(self.dense(f"{name}.{inner}.{k}", x), 2) for k in ("query", "key", "value")
        )
        heads = [special.softmax(q @ k.T / 8**0.5, 1) @ v for q, k, v in zip(*parts, strict=True)]
        return self.dense(f"{name}.output.dense", np.hstack(heads))

    def feed(self, up, down, x):
        return self.dense(down, (wide := self.dense(up, x)) * special.ndtr(wide))

    def tokens(self, text):
        ids = tokenizers.Tokenizer.from_file(str(self.folder / "tokenizer.json")).encode(text).ids
        rows = {"word": ids, "position": range(len(ids)), "token_type": 0}
        x = sum(self.w[f"embeddings.{k}_embeddings.weight"][at] for k, at in rows.items())
        x = self.norm("embeddings.LayerNorm", x)
        for at in ("encoder.layer.0", "encoder.layer.1"):
            x += self.attend(f"{at}.attention", "self", x)
            x = self.norm(f"{at}.attention.output.LayerNorm", x)
            x += self.feed(f"{at}.intermediate.dense", f"{at}.output.dense", x)
            x = self.norm(f"{at}.output.LayerNorm", x)
        return x

    def photo(self, pixels):
        x, name = (pixels / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.3, 0.4], "embeddings.patch_embeddings"
        x = np.einsum(
            "iyjxc,dcyx->ijd", x.reshape(2, 4, 2, 4, 3), self.w[f"{name}.projection.weight"]
        )
        x = np.vstack([self.w["embeddings.cls_token"][0], *x + self.w[f"{name}.projection.bias"]])
        x += self.w["embeddings.position_embeddings"][0]
        for at in ("encoder.layer.0", "encoder.layer.1"):
            read = self.attend(f"{at}.attention", "attention", self.norm(f"{at}.norm1", x))
            x += self.w[f"{at}.layer_scale1.lambda1"] * read
            fed = self.feed(f"{at}.mlp.fc1", f"{at}.mlp.fc2", self.norm(f"{at}.norm2", x))
            x += self.w[f"{at}.layer_scale2.lambda1"] * fed
        return self.norm("layernorm", x)[0]


class PlainMPNet(Plain):
    def bias(self, ahead):
        far = abs(ahead)
        bucket = far if far < 8 else min(8 + int(2 * math.log2(far / 8)), 15)
        return self.w["encoder.relative_attention_bias.weight"][bucket + 16 * (ahead > 0)]

    def tokens(self, text):
        ids = tokenizers.Tokenizer.from_file(str(self.folder / "tokenizer.json")).encode(text).ids
        rows = {"word": ids, "position": range(2, len(ids) + 2)}
        x = sum(self.w[f"embeddings.{k}_embeddings.weight"][at] for k, at in rows.items())
        x = self.norm("embeddings.LayerNorm", x)
        bias = np.array([[self.bias(j - i) for j in range(len(x))] for i in range(len(x))])
        for at in ("encoder.layer.0", "encoder.layer.1"):
            q, k, v = (np.hsplit(self.dense(f"{at}.attention.attn.{k}", x), 2) for k in "qkv")
            heads = [
                special.softmax(q[h] @ k[h].T / 8**0.5 + bias[..., h], 1) @ v[h] for h in (0, 1)
            ]
            x += self.dense(f"{at}.attention.attn.o", np.hstack(heads))
            x = self.norm(f"{at}.attention.LayerNorm", x)
            x += self.feed(f"{at}.intermediate.dense", f"{at}.output.dense", x)
            x = self.norm(f"{at}.output.LayerNorm", x)
        return x


def prompted(prompt):
    usage = {"prompts": {"topic": prompt}, "default_prompt_name": "topic"}
    return {"config_sentence_transformers.json": usage}


def unit(x):
    return x / np.linalg.norm(x)


def edited(folder, tmp_path, file, **changes):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / file).write_text(json.dumps(json.loads((copy / file).read_text()) | changes))
    return copy


def test_packed_texts_equal_the_plain_form_and_long_ones_are_read_in_windows(bert):
    rng, words = np.random.default_rng(0), ["cat", "naps", "stock", "falls", "the", "what"]
    texts = [" ".join(rng.choice(words, size)) for size in rng.integers(0, 7, 400)]
    found, plain = Encoder(bert).transform(texts), Plain(bert)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, [unit(plain.tokens(x).mean(0)) for x in texts], atol=1e-5)

    whole = np.vstack([plain.tokens("cat " * 6), plain.tokens("stock falls")]).mean(0)
    np.testing.assert_allclose(
        Encoder(bert).transform(["CAT " * 6 + "stock falls"]), [unit(whole)], atol=1e-5
    )


def test_mpnet_equals_its_plain_form_wherever_a_text_lies_in_a_row(mpnet):
    rng, words = np.random.default_rng(0), ["cat", "naps", "stock", "falls", "the", "what"]
    texts = [" ".join(rng.choice(words, size)) for size in [138, 70, *rng.integers(0, 30, 40)]]
    expected = [unit(PlainMPNet(mpnet).tokens(x).mean(0)) for x in texts]
    np.testing.assert_allclose(Encoder(mpnet).transform(texts), expected, atol=1e-5)
    np.testing.assert_allclose(Encoder(mpnet).transform(texts[-1:]), expected[-1:], atol=1e-5)


@pytest.mark.parametrize(("is_pooled", "first"), [(True, 0), (False, 3)])
def test_a_prompt_opens_every_window_and_is_pooled_or_not(bert, variant, is_pooled, first):
    folder = variant(prompted("the a ") | {"1_Pooling/config.json": {"include_prompt": is_pooled}})
    windows = ["cat naps cat purrs", "stock falls market rises", "kitten"]
    tokens = [Plain(bert).tokens(f"the a {x}")[first:] for x in windows]
    found = Encoder(folder).transform([" ".join(windows), "kitten"])
    expected = [unit(np.vstack(tokens).mean(0)), unit(tokens[-1].mean(0))]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_truncate_dim_keeps_the_first_numbers(bert, variant):
    folder = variant({"config_sentence_transformers.json": {"truncate_dim": 5}})
    expected = Encoder(bert).transform(["cat", "stock"])[:, :5]
    np.testing.assert_array_equal(Encoder(folder).transform(["cat", "stock"]), expected)


@pytest.mark.parametrize("lowers", [True, False])
def test_the_casing_of_tokenizer_config_overrules_tokenizer_json(bert, variant, lowers):
    normalizer = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True}
    files = {
        "tokenizer.json": {"normalizer": normalizer | {"lowercase": not lowers}},
        "tokenizer_config.json": {"do_lower_case": lowers},
        "sentence_bert_config.json": {"do_lower_case": False},
    }
    expected = Encoder(bert).transform(["cat" if lowers else "unknown"])
    np.testing.assert_array_equal(Encoder(variant(files)).transform(["CAT"]), expected)


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("intfloat/e5-small-v2", "query: "),
        ("intfloat/multilingual-e5-base", "query: "),
        ("/models/e5-large/", "query: "),
        ("/hub/models--intfloat--e5-small-v2/snapshots/ffb93f", "query: "),
        ("intfloat/multilingual-e5-large-instruct", ""),
        ("/e5-small-trials/minilm", ""),
        ("someone/code5-base", ""),
    ],
)
def test_e5_is_known_by_its_name(name, prefix):
    assert text_models.prefix_for(name) == prefix


@pytest.mark.parametrize(
    "config",
    [
        {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "LABEL_0"}},
        {
            "architectures": ["BertForSequenceClassification"],
            "id2label": {"0": "ENTAILMENT", "1": "OTHER"},
        },
        {"sbert_ce_default_activation_function": "Identity"},
    ],
)
def test_a_cross_encoder_is_refused_before_its_weights_are_needed(variant, config):
    folder = variant({"config.json": config})
    assert Encoder(folder).transform(["cat"]).shape == (1, 16)  # It has been given a pooling.
    (folder / "modules.json").unlink()
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="is a cross-encoder"):
        Encoder(folder).transform(["cat"])


@pytest.mark.parametrize(
    ("prompt", "pooling", "message"),
    [
        ("the ", {"pooling_mode": "cls", "include_prompt": False}, "CLS pooling with include_"),
        ("the " * 6, {}, "a prompt that fills its window of 8"),
    ],
)
def test_a_prompt_that_cannot_be_followed_is_refused(variant, prompt, pooling, message):
    with pytest.raises(InputError, match=message):
        Encoder(variant(prompted(prompt) | {"1_Pooling/config.json": pooling})).transform(["cat"])


def test_the_first_token_is_pooled_where_the_model_says_so(bert, tmp_path):
    first = edited(bert, tmp_path, "1_Pooling/config.json", pooling_mode="cls")
    expected = [unit(Plain(bert).tokens(x)[0]) for x in ("cat naps", "stock")]
    np.testing.assert_allclose(Encoder(first).transform(["cat naps", "stock"]), expected, atol=1e-5)


def test_texts_come_in_any_column_and_a_missing_one_is_empty(bert):
    encoder, texts = Encoder(bert), ["cat", None, "stock \ud800"]
    expected = encoder.transform(["cat", "", "stock ?"])
    for X in (iter(texts), pd.DataFrame({"a": texts}, dtype=object), np.array([texts], object).T):
        np.testing.assert_array_equal(encoder.transform(X), expected)
    assert encoder.transform([]).shape == (0, 16)


def test_photos_equal_the_plain_form_as_arrays_pictures_or_files(dino, tmp_path):
    expected = [Plain(dino).photo(x) for x in PIXELS]
    wide = [Image.fromarray(np.pad(x, [(0, 0), (3, 3), (0, 0)])) for x in PIXELS]
    for k, picture in enumerate(wide):
        picture.save(tmp_path / f"{k}.png")
    for X in (PIXELS, PIXELS / 255, wide, sorted(map(str, tmp_path.iterdir()))):
        np.testing.assert_allclose(Encoder(dino).transform(X), expected, atol=1e-4)


def test_positions_are_resampled_as_in_pytorch():
    grid = np.add.outer([0.0, 10], [0, 1]).reshape(4, 1)
    found = photos._resampled(np.vstack([[7], grid]), 4)
    line = np.array([-0.10546875, 0.2265625, 0.7734375, 1.10546875])
    np.testing.assert_allclose(found.ravel(), [7, *np.add.outer(10 * line, line).ravel()])


def test_kept_vectors_are_not_computed_again_unless_damaged_or_changed(dino, tmp_path, computed):
    path, encoder = tmp_path / "a.png", Encoder(dino, workdir=tmp_path)
    Image.fromarray(PIXELS[0]).save(path)
    first = encoder.transform([path, PIXELS[1], PIXELS[1]])
    np.testing.assert_array_equal(encoder.transform([PIXELS[1], path]), first[[1, 0]])
    assert len(computed) == 2
    next(tmp_path.glob("embeddings/*/*")).write_bytes(b"cut")
    Image.fromarray(PIXELS[2, :7]).save(path)
    again = encoder.transform([path, PIXELS[1]])
    assert (
        len(computed) == 4
        and np.allclose(again[1], first[1])
        and not np.allclose(again[0], first[0])
    )


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config.json", {"model_type": "gpt2"}, "architecture 'gpt2'"),
        ("config.json", {"hidden_act": "relu"}, "activation 'relu'"),
        ("config.json", {"intermediate_size": 8}, "do not fit its config.json"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "pooling mean_tokens.max"),
    ],
)
def test_another_kind_of_model_is_refused(bert, tmp_path, file, changes, message):
    with pytest.raises(InputError, match=message):
        Encoder(edited(bert, tmp_path, file, **changes)).transform(["cat"])


def test_only_safetensors_are_loaded(bert, tmp_path):
    copy = shutil.copytree(bert, tmp_path / "copy")
    (copy / "model.safetensors").rename(copy / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"no model\.safetensors.*never loaded"):
        Encoder(copy).transform(["cat"])
    (copy / "model.safetensors.index.json").write_text("{}")
    with pytest.raises(InputError, match="has its weights in several files"):
        Encoder(copy).transform(["cat"])


def test_the_wrong_data_is_refused(bert, dino):
    for folder, X, message in [
        (bert, "cat", "a list of texts"),
        (bert, PIXELS, "reads texts"),
        (dino, ["a long text " * 99], "is no file"),
        (dino, [np.zeros((8, 8), int)], "uint8"),
    ]:
        with pytest.raises(InputError, match=message):
            Encoder(folder).transform(X)


def test_an_unknown_name_is_told_from_no_network(monkeypatch, tmp_path):
    code = "import rll_jax; rll_jax.Encoder('some/model').transform(['a'])"
    with socket.socket() as closed:  # It is bound, and so ours, but does not listen.
        closed.bind(("127.0.0.1", 0))
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "NO_PROXY": "*"}
        env = os.environ | own | {"HF_HOME": str(tmp_path)}
        run = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert "is no folder, and the Hugging Face hub cannot be reached" in run.stderr

    def refuse(*_, **__):
        error = OSError()
        error.response = type("Response", (), {"status_code": 401})
        raise error

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(InputError, match="neither a folder nor a model"):
        Encoder("some/model").transform(["a"])


def test_auto_follows_the_data_and_its_language(monkeypatch, bert):
    source = opening.locate(bert)
    monkeypatch.setattr(opening, "locate", lambda name: source)
    assert chosen.Chosen.of("auto", None).name == chosen.FOR_PHOTOS
    assert chosen.Chosen.of("auto", ["My card has not arrived", ""]).name == chosen.FOR_ENGLISH
    for text in ("Meine Karte ist noch nicht da", "我的卡还没有到"):
        assert chosen.Chosen.of("auto", [text]).name == chosen.FOR_OTHER_LANGUAGES


@pytest.mark.parametrize("name", REAL)
def test_a_real_model_gives_what_transformers_gave(name, data_dir):
    """The vectors' starts are from transformers 5.27 and sentence-transformers 6.3."""
    X = [np.tile(PIXELS[0], (3, 4, 1))] if "dino" in name else ["Grüße aus Köln 😀"]
    try:
        found = Encoder(name).transform(X)
    except InputError as error:
        if "Hugging Face hub" not in str(error):
            raise
        pytest.skip(str(error))
    np.testing.assert_allclose(found[0, :4], REAL[name], atol=1e-4)
