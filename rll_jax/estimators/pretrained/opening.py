"""From a pretrained model's name to the model."""

import functools
import os

from rll_jax import rules
from rll_jax.errors import InputError, blaming
from rll_jax.estimators.pretrained import hub, texts
from rll_jax.estimators.pretrained.photos import PhotoModel
from rll_jax.estimators.pretrained.texts import TextModel

Model = TextModel | PhotoModel

_KINDS: dict[str, type[Model]] = {
    **dict.fromkeys(("bert", "roberta", "xlm-roberta", "mpnet"), TextModel),
    "dinov2": PhotoModel,
}


def locate(name: str | os.PathLike[str]) -> hub.Source:
    """A model's newest files, to be read in the newest way."""
    if name == "auto":
        raise InputError("An Encoder needs a model's name. Only estimators choose one by 'auto'.")
    checked = rules.PATH.check("encoder", name)
    return hub.Source(checked, hub.commit_of(checked), texts.prefix_for(checked), hub.VERSION)


def load(source: hub.Source) -> tuple[Model, str]:
    """A model, and the sum of its weights."""
    with blaming(source.name, "has a config.json that cannot be used"):
        _kind(source)  # Before the weights are downloaded.
        digest = source.digest()
        return _load(source, digest), digest


def _kind(source: hub.Source) -> type[Model]:
    config = source.json("config.json")
    if config.get("model_type") not in _KINDS:
        raise source.unsupported(f"the architecture {config.get('model_type')!r}")
    if config.get("hidden_act", "gelu") != "gelu":
        raise source.unsupported(f"the activation {config['hidden_act']!r}")
    if source.version > 1:
        texts.refuse_cross_encoder(source, config)
    return _KINDS[config["model_type"]]


@functools.lru_cache(maxsize=2)
def _load(source: hub.Source, digest: str) -> Model:
    return _kind(source).load(source, source.json("config.json"))
