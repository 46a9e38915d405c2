"""Tiny random models, in the files and under the names that transformers gives them."""

import json
import re
import shutil

import numpy as np
import pytest
import safetensors.numpy
import tokenizers

WORDS = [
    "cat",
    "purrs",
    "naps",
    "kitten",
    "katze",
    "stock",
    "falls",
    "rises",
    "market",
    "börse",
    "the",
    "a",
]
WIDTH, HEADS, DEPTH = 16, 2, 2


def layers(rng, shapes):
    found = {}
    for name, shape in shapes.items():
        is_norm = len(shape) == 1
        found[f"{name}.weight"] = is_norm + rng.normal(0, 0.1 if is_norm else 0.2, shape)
        found[f"{name}.bias"] = rng.normal(0, 0.05, shape[0])
    return found


def blocks(shapes):
    return {f"encoder.layer.{k}.{name}": x for k in range(DEPTH) for name, x in shapes.items()}


def write(folder, weights, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    weights = {name: x.astype(np.float32) for name, x in weights.items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    """Reads 8 tokens at a time. The first five words mean alike, and so do the next five."""
    rng, square = np.random.default_rng(0), (WIDTH, WIDTH)
    shapes = {f"attention.self.{name}": square for name in ("query", "key", "value")}
    shapes |= {"attention.output.dense": square, "attention.output.LayerNorm": (WIDTH,)}
    shapes |= {"intermediate.dense": (32, WIDTH), "output.dense": (WIDTH, 32)}
    shapes |= {"output.LayerNorm": (WIDTH,)}
    weights = layers(rng, blocks(shapes) | {"embeddings.LayerNorm": (WIDTH,)})
    meanings = rng.normal(size=(3, WIDTH))[[2] * 3 + [0] * 5 + [1] * 5 + [2] * 2]
    for name, x in {
        "word": meanings,
        "position": np.zeros((12, WIDTH)),
        "token_type": np.zeros((2, WIDTH)),
    }.items():
        weights[f"embeddings.{name}_embeddings.weight"] = x + rng.normal(0, 0.2, x.shape)
    config = {"model_type": "bert", "vocab_size": len(meanings), "max_position_embeddings": 12}
    config |= {"hidden_size": WIDTH, "intermediate_size": 32}
    config |= {"num_hidden_layers": DEPTH, "num_attention_heads": HEADS}
    stages = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    files = {
        "config.json": config,
        "modules.json": [{"type": f"models.{k}", "path": x} for k, x in stages.items()],
        "1_Pooling/config.json": {
            "pooling_mode_mean_tokens": True,
            "pooling_mode_cls_token": False,
        },
        "sentence_bert_config.json": {"max_seq_length": 8, "do_lower_case": True},
    }
    folder = write(tmp_path_factory.mktemp("bert"), weights, files)
    numbers = {word: k for k, word in enumerate(["[UNK]", "[CLS]", "[SEP]", *WORDS])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture(scope="session")
def mpnet(bert, tmp_path_factory):
    """`bert`'s blocks under MPNet's names, with a bias by distance. Reads 140 tokens at a time."""
    folder = shutil.copytree(bert, tmp_path_factory.mktemp("mpnet"), dirs_exist_ok=True)
    rng, weights = np.random.default_rng(2), {}
    for name, x in safetensors.numpy.load_file(bert / "model.safetensors").items():
        renamed = re.sub(r"self\.(.)[a-z]+", r"attn.\1", name)
        renamed = renamed.replace("attention.output.dense", "attention.attn.o")
        weights[renamed.replace("attention.output.", "attention.")] = x
    del weights["embeddings.token_type_embeddings.weight"]
    weights["embeddings.position_embeddings.weight"] = rng.normal(0, 0.2, (142, WIDTH))
    weights["encoder.relative_attention_bias.weight"] = rng.normal(size=(32, HEADS))
    config = json.loads((bert / "config.json").read_text())
    config |= {"model_type": "mpnet", "pad_token_id": 1, "max_position_embeddings": 142}
    return write(folder, weights, {"config.json": config, "sentence_bert_config.json": {}})


@pytest.fixture
def variant(bert, tmp_path):
    """Copies `bert` to a folder of some name, with more settings in some of its files."""

    def copy(files, name="variant"):
        folder = shutil.copytree(bert, tmp_path / name)
        for file, changes in files.items():
            before = json.loads((folder / file).read_text()) if (folder / file).exists() else {}
            (folder / file).write_text(json.dumps(before | changes))
        return folder

    return copy


@pytest.fixture(scope="session")
def dino(tmp_path_factory):
    """Sees 8 x 8 pixels in four patches."""
    rng, square = np.random.default_rng(1), (WIDTH, WIDTH)
    shapes = {f"attention.attention.{name}": square for name in ("query", "key", "value")}
    shapes |= {"attention.output.dense": square, "norm1": (WIDTH,), "norm2": (WIDTH,)}
    shapes |= {"mlp.fc1": (32, WIDTH), "mlp.fc2": (WIDTH, 32)}
    ends = {"layernorm": (WIDTH,), "embeddings.patch_embeddings.projection": (WIDTH, 3, 4, 4)}
    weights = layers(rng, blocks(shapes) | ends)
    others = blocks({f"layer_scale{k}.lambda1": WIDTH for k in (1, 2)})
    others |= {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 5, WIDTH),
    }
    weights |= {name: rng.normal(0.5, 0.2, shape) for name, shape in others.items()}
    config = {"model_type": "dinov2", "hidden_size": WIDTH, "patch_size": 4, "mlp_ratio": 2}
    config |= {"num_hidden_layers": DEPTH, "num_attention_heads": HEADS}
    processor = {"size": {"shortest_edge": 8}, "crop_size": {"height": 8, "width": 8}}
    processor |= {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
    files = {"config.json": config, "preprocessor_config.json": processor}
    return write(tmp_path_factory.mktemp("dino"), weights, files)


@pytest.fixture
def computed(monkeypatch):
    """Gains each text or photo that a model encodes."""
    from rll_jax.estimators.pretrained import opening

    seen = []
    for kind in (opening.TextModel, opening.PhotoModel):

        def embed(self, items, original=kind.embed):
            seen.extend(items)
            return original(self, items)

        monkeypatch.setattr(kind, "embed", embed)
    return seen
