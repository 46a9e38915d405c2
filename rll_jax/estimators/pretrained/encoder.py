"""A pretrained model as a scikit-learn transformer."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import tqdm.auto
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from rll_jax import atomic
from rll_jax.errors import InputError
from rll_jax.estimators.pretrained import store
from rll_jax.io import cells, pictures

if TYPE_CHECKING:
    from rll_jax.estimators.pretrained.opening import Model


class Encoder(TransformerMixin, BaseEstimator):
    """Turns texts or photos into vectors with a pretrained model, which runs in JAX.

    The vectors are those of sentence-transformers for a model of the BERT family, and the class
    token of transformers for DINOv2. A text that is too long for the model is read in windows,
    whose vectors are averaged. An e5 model gets "query: " before each text, as its authors ask.

    Args:
        name: A model on the Hugging Face hub, which is downloaded when it is first used, or a
            folder with its config.json and model.safetensors.
        workdir: A folder in which vectors are kept, so that none is computed twice.
        progress: Whether to show a progress bar; by default on a terminal or in a notebook.
    """

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        workdir: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
    ) -> None:
        self.name = name
        self.workdir = workdir
        self.progress = progress

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Does nothing, since the model is trained already."""
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Returns [N, D] float32 vectors.

        Args:
            X: A list or column of texts, where a missing one counts as empty. Or photos of any
                sizes: paths, which are read a few at a time, Pillow images or arrays.

        Raises:
            InputError: If the model cannot be had, or X is not what it reads.
        """
        from rll_jax.estimators.pretrained import opening  # It imports JAX and the hub's client.

        model, digest = opening.load(opening.locate(self.name))
        return embed(model, digest, X, self.workdir, self.progress)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string = False, True
        return tags


def embed(
    model: Model, digest: str, X: Any, workdir: str | os.PathLike[str] | None, progress: bool | None
) -> np.ndarray:
    """Encodes each distinct text or photo that `workdir` does not hold for these weights."""
    items = as_items(X, model.reads)
    keys = [store.key(item) for item in items]
    distinct = dict(zip(keys, items, strict=True))
    name = store.key(f"{digest} {model.recipe} {getattr(model, 'normalises', '')}").hex()[:16]
    folder = None if workdir is None else atomic.location(workdir) / "embeddings" / name
    by_key = dict(store.read(folder, distinct)) if folder else {}
    missing = [key for key in distinct if key not in by_key]
    if model.reads == "texts":  # Those of one length share their batches.
        missing.sort(key=lambda key: len(distinct[key]))
    hidden = None if progress is None else not progress
    with tqdm.auto.tqdm(
        desc=f"Encoding {model.reads}", total=len(missing), disable=hidden if missing else True
    ) as bar:
        for start in range(0, len(missing), model.chunk):
            part = missing[start : start + model.chunk]
            vectors = np.ascontiguousarray(model.embed([distinct[key] for key in part]), np.float32)
            if folder:
                store.write(folder, part, vectors)
            by_key.update(zip(part, vectors, strict=True))
            bar.update(len(part))
    return np.array([by_key[key] for key in keys], np.float32).reshape(-1, model.width)


def as_items(X: Any, reads: str) -> Sequence[Any]:
    """Checks "texts" or "photos", and returns them as a sequence."""
    if isinstance(X, str | bytes | os.PathLike) or not isinstance(X, Iterable | pd.DataFrame):
        raise InputError(f"The encoder takes a list of {reads}, and not one {type(X).__name__}.")
    if (column := cells.only_column(X)) is not None:
        X = column
    elif cells.as_frame(X) is not None:
        raise InputError(f"X is a table of several columns. Pass the one that holds the {reads}.")
    X = X.to_pylist() if hasattr(X, "to_pylist") else X
    if reads == "photos":
        return pictures.as_photos(X)
    X = X[:, 0] if isinstance(X, np.ndarray) and X.shape[1:] == (1,) else X
    return [_as_text(item) for item in X]


def _as_text(item: Any) -> str:
    if isinstance(item, str):
        return item.encode(errors="replace").decode()  # The tokenizer refuses lone surrogates.
    if pd.api.types.is_scalar(item) and not isinstance(item, bytes):
        return "" if pd.isna(item) else cells.spell(item)
    raise InputError(f"The encoder reads texts, and X holds a {type(item).__name__}.")
