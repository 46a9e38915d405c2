"""The `encoder` option of an estimator: choosing the model, using it and recording it."""

import dataclasses
import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators import options, storage
from rll_jax.estimators.pretrained import encoder as encoders
from rll_jax.estimators.pretrained.encoder import Encoder
from rll_jax.preprocessing import language
from rll_jax.training import workdir as workdirs

FOR_PHOTOS = "facebook/dinov2-small"
FOR_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
FOR_OTHER_LANGUAGES = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

Option = str | os.PathLike[str] | Encoder | None
RULE = options.Rule(
    "auto, a model's name or folder, or an Encoder",
    lambda x: options.PATH.holds(name := x.name if isinstance(x, Encoder) else x) and name != "",
    lambda x: os.fspath(x.name if isinstance(x, Encoder) else x),
)


@dataclasses.dataclass(frozen=True)
class Chosen:
    """The pretrained model that an estimator was fitted with. It is loaded when it is needed.

    Attributes:
        name: On the hub, or a whole path.
        digest: The sum of its weights.
        reads: "texts" or "photos".
        width: The length of its vectors.
        recipe: How it was fed and pooled.
        tuned: The parameters of the blocks that were tuned, by their paths.
    """

    name: str
    digest: str
    reads: str
    width: int
    recipe: str
    tuned: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, name: str, texts: Sequence[str] | None) -> Self:
        """Follows the checked option, for some texts or else for photos."""
        if name == "auto":
            name = FOR_PHOTOS
            if texts is not None:
                name = FOR_ENGLISH if language.is_english(texts) else FOR_OTHER_LANGUAGES
            notes.add(f'`encoder="auto"` chose {name}.')
        elif (folder := pathlib.Path(name).expanduser()).is_dir():
            name = str(folder.absolute())
        model, digest = encoders.load(name)
        return cls(name, digest, model.reads, model.module.width, model.recipe)

    @classmethod
    def suiting(cls, name: str, texts: Sequence[str] | None) -> Self:
        """`of`, which raises InputError for a model that reads the other kind of data."""
        found, reads = cls.of(name, texts), "photos" if texts is None else "texts"
        if found.reads != reads:
            raise InputError(
                f'{name} reads {found.reads}, and this data is {reads}. `encoder="auto"` chooses '
                "one that suits it."
            )
        return found

    def model(self, option: Option = None) -> encoders.Model:
        """Loads the model, from wherever an estimator's option now says that it is.

        Raises:
            InputError: If its weights are not those of the fit.
        """
        name = "auto" if option is None else RULE.check("encoder", option)
        # A relative path that was given for the fit may lead nowhere from another folder.
        is_same = name == "auto" or self.name.endswith(os.sep + os.path.normpath(name))
        name = self.name if is_same and not pathlib.Path(name).is_dir() else name
        model, digest = encoders.load(name)
        if digest != self.digest:
            raise InputError(
                f"The weights of {name} are not those that this model was fitted with: their "
                f"SHA-256 sum is {digest}, and not {self.digest}. Give `encoder` a folder with the "
                "original ones, or fit again."
            )
        if model.recipe != self.recipe:
            raise InputError(
                f"{name} is set to {model.recipe}, and this model was fitted with {self.recipe}. "
                "Give `encoder` a folder with the original files, or fit again."
            )
        blocks = {name.split("/")[1] for name in self.tuned}
        own = storage.unflatten(self.tuned, "tuned", {k: model.params[k] for k in blocks})
        return dataclasses.replace(model, params=model.params | own)

    def embed(self, items: Any, given: Mapping[str, Any]) -> np.ndarray:
        """[N, width] vectors of unit length, and zeros for a blank text or a missing photo.

        `given` holds an estimator's `encoder`, `workdir` and `progress`.
        """
        vectors = np.zeros((len(items), self.width), np.float32)
        if rows := [i for i, x in enumerate(items) if not isinstance(x, str) or x.strip()]:
            folder = getattr(given["encoder"], "workdir", None) or given["workdir"]
            tuned = [self.tuned[name] for name in sorted(self.tuned)]
            digest = workdirs.fingerprint(self.digest, *tuned) if tuned else self.digest
            model, filled = self.model(given["encoder"]), [items[i] for i in rows]
            found = encoders.embed(model, digest, filled, folder, given["progress"])
            vectors[rows] = normalize(found)
        return vectors

    def to_json(self) -> dict[str, Any]:
        """All but the tuned parameters."""
        return {name: x for name, x in vars(self).items() if name != "tuned"}

    @classmethod
    def restore(cls, config: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self | None:
        """Reads the "encoder" of a saved model, if it has one."""
        tuned = {name: x for name, x in arrays.items() if name.startswith("tuned/")}
        return cls(**config["encoder"], tuned=tuned) if config.get("encoder") else None
