"""Opening a saved estimator of any kind."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import rll_jax
from rll_jax.errors import InputError
from rll_jax.estimators import storage


def load(
    folder: str | os.PathLike[str],
    *,
    module: Any = None,
    tokenizer: Callable[[str], Iterable[str]] | None = None,
) -> Any:
    """Opens what `estimator.save(folder)` wrote. Nothing in the folder is run as code.

    Args:
        folder: The saved model's folder.
        module: The Linen module that a classifier was given, since code is not stored.
        tokenizer: The function that a topic model was given, for the same reason.

    Returns:
        The fitted estimator.

    Raises:
        InputError: If a file is missing, cut off, altered or from a newer release, or if the
            model needs a `module` or `tokenizer` that was not passed.
    """
    saved = storage.read(folder)
    if saved.kind == "classifier" and tokenizer is None:
        return rll_jax.Classifier._from_saved(saved, module=module)
    if saved.kind == "topic_model" and module is None:
        return rll_jax.TopicModel._from_saved(saved, tokenizer=tokenizer)
    if saved.kind == "image_model" and module is None and tokenizer is None:
        return rll_jax.ImageModel._from_saved(saved)
    if saved.kind in ("classifier", "topic_model", "image_model"):
        unused = "tokenizer" if saved.kind == "classifier" or module is None else "module"
        raise InputError(f"{folder}: this {saved.kind.replace('_', ' ')} takes no `{unused}`.")
    raise InputError(f"{folder}: this release has no {saved.kind!r} model. Upgrade rll_jax.")
