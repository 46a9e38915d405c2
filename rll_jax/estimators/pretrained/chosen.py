"""The `encoder` option of an estimator: choosing the model, using it and recording it."""

from __future__ import annotations

import dataclasses
import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from sklearn.preprocessing import normalize

from rll_jax import notes, rules
from rll_jax.errors import InputError
from rll_jax.estimators import storage
from rll_jax.estimators.pretrained import encoder as encoders
from rll_jax.estimators.pretrained.encoder import Encoder
from rll_jax.preprocessing import language
from rll_jax.training import workdir as workdirs

if TYPE_CHECKING:
    from rll_jax.estimators.pretrained.opening import Model

FOR_PHOTOS = "facebook/dinov2-small"
FOR_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
FOR_OTHER_LANGUAGES = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

Option = str | os.PathLike[str] | Encoder | None


def name_of(option: Any) -> Any:
    """The model that the option names."""
    name = option.name if isinstance(option, Encoder) else option
    return os.fspath(name) if isinstance(name, os.PathLike) else name


RULE = rules.Rule(
    "auto, a model's name or folder, or an Encoder",
    lambda x: isinstance(name_of(x), str) and name_of(x) != "",
    saved=name_of,
)


class EncoderOptions(Protocol):
    """The options that say where the encoder is now, and where its vectors are kept."""

    encoder: Option
    workdir: str | os.PathLike[str] | None
    progress: bool | None


@dataclasses.dataclass(frozen=True)
class Chosen:
    """The pretrained model that an estimator was fitted with. It is loaded when it is needed.

    Attributes:
        name: On the hub, or a whole path.
        digest: The sum of its weights.
        reads: "texts" or "photos".
        width: The length of its vectors.
        recipe: How it was fed and pooled.
        commit: That of its files, if they came from the hub.
        prefix: The prompt that its name called for, which it keeps under any other name.
        version: That of the way in which its files were read: see `hub.Source`.
        tuned: The parameters of the blocks that were tuned, by their paths.
    """

    name: str
    digest: str
    reads: str
    width: int
    recipe: str
    commit: str | None = None
    prefix: str = ""
    version: int = 1
    tuned: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, option: Option, texts: Sequence[str] | None) -> Self:
        """Follows the checked option, for some texts or else for photos."""
        from rll_jax.estimators.pretrained import opening  # It imports JAX and the hub's client.

        name = name_of(option)
        if name == "auto":
            name = FOR_PHOTOS
            if texts is not None:
                name = FOR_ENGLISH if language.is_english(texts) else FOR_OTHER_LANGUAGES
            notes.add(f'`encoder="auto"` chose {name}.')
        elif (folder := pathlib.Path(name).expanduser()).is_dir():
            name = str(folder.absolute())
        source = opening.locate(name)
        model, digest = opening.load(source)
        return cls(
            name,
            digest,
            model.reads,
            model.width,
            model.recipe,
            commit=source.commit,
            prefix=source.prefix,
            version=source.version,
        )

    @classmethod
    def suiting(cls, option: Option, texts: Sequence[str] | None) -> Self:
        """`of`, which raises InputError for a model that reads the other kind of data."""
        chosen, reads = cls.of(option, texts), "photos" if texts is None else "texts"
        if chosen.reads != reads:
            raise InputError(
                f"{name_of(option)} reads {chosen.reads}, and this data is {reads}. "
                '`encoder="auto"` chooses one that suits it.'
            )
        return chosen

    @property
    def identity(self) -> str:
        """What a resumed run must share. For a plain recipe it is the sum, as in older runs."""
        is_plain = self.reads == "photos" or self.recipe.endswith("prompt ''")
        return self.digest if is_plain else f"{self.digest} {self.recipe}"

    def model(self, option: Option = None) -> Model:
        """Loads the model, from wherever an estimator's option now says that it is.

        Raises:
            InputError: If its weights are not those of the fit.
        """
        from rll_jax.estimators.pretrained import hub, opening

        name = "auto" if option is None else name_of(RULE.check("encoder", option))
        # A relative path that was given for the fit may lead nowhere from another folder.
        is_same = name == "auto" or self.name.endswith(os.sep + os.path.normpath(name))
        name = self.name if is_same and not pathlib.Path(name).is_dir() else name
        commit = hub.commit_of(name, self.commit if name == self.name else None)
        model, digest = opening.load(hub.Source(name, commit, self.prefix, self.version))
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
        tuned = storage.unflatten(self.tuned, "tuned", {k: model.params[k] for k in blocks})
        return dataclasses.replace(model, params=model.params | tuned)

    def embed(self, items: Any, options: EncoderOptions) -> np.ndarray:
        """[N, width] vectors of unit length, and zeros for a blank text or a missing photo."""
        vectors = np.zeros((len(items), self.width), np.float32)
        if rows := [i for i, x in enumerate(items) if not isinstance(x, str) or x.strip()]:
            folder = getattr(options.encoder, "workdir", None) or options.workdir
            tuned = [self.tuned[name] for name in sorted(self.tuned)]
            digest = workdirs.fingerprint(self.digest, *tuned) if tuned else self.digest
            model, filled = self.model(options.encoder), [items[i] for i in rows]
            embedded = encoders.embed(model, digest, filled, folder, options.progress)
            vectors[rows] = normalize(embedded)
        return vectors

    def to_json(self) -> dict[str, Any]:
        """All but the tuned parameters."""
        return {
            "name": self.name,
            "digest": self.digest,
            "reads": self.reads,
            "width": self.width,
            "recipe": self.recipe,
            "commit": self.commit,
            "prefix": self.prefix,
            "version": self.version,
        }

    @classmethod
    def restore(cls, config: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self | None:
        """Reads the "encoder" of a saved model, if it has one."""
        tuned = {name: x for name, x in arrays.items() if name.startswith("tuned/")}
        return cls(**config["encoder"], tuned=tuned) if config["encoder"] else None
