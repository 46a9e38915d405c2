"""Opening a saved estimator of any kind."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import rll_jax
from rll_jax.errors import InputError
from rll_jax.estimators import storage

# By name, so that only the one that is needed is imported.
_ESTIMATORS = {"classifier": "Classifier", "topic_model": "TopicModel", "image_model": "ImageModel"}


def load(
    folder: str | os.PathLike[str],
    *,
    module: Any = None,
    tokenizer: Callable[[str], Iterable[str]] | None = None,
    encoder: str | os.PathLike[str] | None = None,
) -> Any:
    """Opens what `estimator.save(folder)` wrote. Nothing in the folder is run as code.

    Args:
        folder: The saved model's folder.
        module: The Linen module that a classifier was given, since code is not stored.
        tokenizer: The function that a topic model was given, for the same reason.
        encoder: Where the pretrained model that it was fitted with is now, if that has moved. It
            is loaded when it is first needed, and must have the same weights.

    Returns:
        The fitted estimator.

    Raises:
        InputError: If a file is missing, cut off, altered or from a newer release, or if the
            model needs a `module` or `tokenizer` that was not passed.
    """
    saved = storage.read(folder)
    if saved.kind not in _ESTIMATORS:
        raise InputError(f"{folder}: this release has no {saved.kind!r} model. Upgrade rll_jax.")
    estimator = getattr(rll_jax, _ESTIMATORS[saved.kind])
    code = {
        name: x for name, x in {"module": module, "tokenizer": tokenizer}.items() if x is not None
    }
    if unused := code.keys() - {estimator._code_option}:
        raise InputError(f"{folder}: this {estimator.__name__} takes no `{min(unused)}`.")
    if encoder is not None and not saved.config.get("encoder"):
        raise InputError(f"{folder}: this model was fitted with no `encoder`.")
    return estimator._from_saved(saved, code | ({} if encoder is None else {"encoder": encoder}))
