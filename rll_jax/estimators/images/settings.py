"""`ImageModel`'s settings: their rules, the defaults that follow the data, and the model."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import jax
import numpy as np

from rll_jax.errors import InputError
from rll_jax.estimators import options
from rll_jax.models import autoencoder
from rll_jax.models.images.kvae import KVAE
from rll_jax.models.images.ladder import Ladder
from rll_jax.models.images.likelihoods import LIKELIHOODS
from rll_jax.models.images.lima import LIMA
from rll_jax.models.images.networks import Architecture
from rll_jax.models.images.svae import SVAE
from rll_jax.models.images.vae import VAE
from rll_jax.preprocessing import pixels
from rll_jax.training import mesh

MAX_IMAGE_VALUES = 1 << 17

_COMPONENTS = {"vae": 1, "lima": 4, "svae": 10, "kvae": 3, "ladder": 1}
# The ladder's widths are those of each cell of a map, and it learns most from many small steps.
_DEFAULTS = {  # For the ladder, and for the other models.
    "latent_size": (4, 32),
    "hidden_size": (32, 128),
    "batch_size": (16, 128),
    "learning_rate": (0.004, 0.002),
    "kl_warmup_epochs": (0.0, 2.0),
}
_LEAST_STEPS_PER_EPOCH = 50
_MOST_VALIDATION_IMAGES = 1000
# With fewer, an encoder does better to learn its own directions.
_LEAST_IMAGES_TO_WHITEN = 10_000
# What a training step holds for each decoded value, as XLA reports it.
_BYTES_PER_VALUE = 16
_DRAWS_IN_A_PART = {"ladder": 32, "vae": 128}
_LIMA_DEFAULTS = {
    "noise": "image",
    "shared_trunk": True,
    "pixel_embeddings": True,
    "pretraining_epochs": 0,
}

RULES = {
    "model": options.one_of(_COMPONENTS),
    "likelihood": options.one_of(LIKELIHOODS),
    "network": options.one_of(("dense", "convolutional")),
    "noise": options.one_of(("image", "pixel")),
    "blocks": options.several(
        "two whole numbers, for the encoder and the decoder", options.whole(0), range(2, 3)
    ),
    "channels": options.WIDTHS,
    "levels": options.several("one to six whole numbers above 0", options.COUNT, range(1, 7)),
    "weight_decay": options.NOT_NEGATIVE,
    **dict.fromkeys(("num_components", "latent_size", "hidden_size"), options.COUNT),
    **dict.fromkeys(("pretraining_epochs", "elbo_epochs"), options.whole(0)),
    **dict.fromkeys(("shared_trunk", "whiten", "pixel_embeddings"), options.SWITCH),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageSettings:
    """The checked settings, with every default filled in. `ImageModel` describes them."""

    model: str
    objective: str
    likelihood: str
    network: str
    num_components: int
    latent_size: int
    hidden_size: int
    embedding_size: int
    blocks: tuple[int, ...]
    channels: tuple[int, ...]
    noise: str
    shared_trunk: bool
    importance_samples: int
    alpha: float
    adaptive: bool
    reflective_samples: int
    epochs: int
    pretraining_epochs: int
    elbo_epochs: int
    kl_warmup_epochs: float
    steps_per_epoch: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    validation_share: float
    patience: int
    dtype: str
    whiten: bool = False
    levels: tuple[int, ...] = Ladder.levels
    pixel_embeddings: bool = True
    contrast_weight: float = autoencoder.Criterion.contrast_weight
    free_bits: float = autoencoder.Criterion.free_bits

    @classmethod
    def resolve(cls, given: Mapping[str, Any], images: np.ndarray, more: int = 0) -> Self:
        """Fills in what the estimator's checked options leave as None, for [N, H, W, C] images.

        So many `more` are on disk.

        Raises:
            InputError: If a setting does not suit the model or the data.
        """
        names = (field.name for field in dataclasses.fields(cls))
        chosen = {name: given[name] for name in names if given[name] is not None}
        _check_together(chosen, images.shape[1:])
        is_elbo = chosen.setdefault("objective", "vae") in autoencoder.ELBO_OBJECTIVES
        chosen.setdefault("importance_samples", 1 if is_elbo else 5)
        chosen.setdefault("num_components", _COMPONENTS[chosen["model"]])
        is_ladder, likelihood = chosen["model"] == "ladder", pixels.choose_likelihood(images)
        chosen = {name: both[not is_ladder] for name, both in _DEFAULTS.items()} | chosen
        is_shaded = likelihood == "logistic"
        chosen.setdefault("likelihood", "mixture" if is_ladder and is_shaded else likelihood)
        dense = chosen["network"] == "dense" and not is_ladder
        binary = chosen["likelihood"] == "bernoulli"
        chosen.setdefault("whiten", dense and not binary and len(images) >= _LEAST_IMAGES_TO_WHITEN)
        kept = len(images) + more - held_out_count(len(images), chosen["validation_share"])
        one_pass = math.ceil(kept / chosen["batch_size"])
        chosen.setdefault("steps_per_epoch", max(one_pass, _LEAST_STEPS_PER_EPOCH))
        settings = cls(**chosen)
        settings._check_memory(images.shape[1:])
        return settings

    def _check_memory(self, image_shape: tuple[int, ...]) -> None:
        partners = self.reflective_samples if self.objective == "rae" else 0
        draws = self.batch_size * self.importance_samples * (1 + partners)
        needed = _BYTES_PER_VALUE * draws * self.build(image_shape, 1).values_per_training_draw
        if needed > (memory := mesh.memory_bytes()):
            raise InputError(
                f"A training step would need about {needed / 1e9:,.1f} GB, and there are "
                f"{memory / 1e9:,.1f}. Lower `batch_size`, the images' size or "
                "`importance_samples`, which counts the draws in training, not those in scoring."
            )

    @property
    def parts(self) -> int:
        """In how many parts one CPU takes a batch of convolutions, if no loss compares examples."""
        is_convolutional = self.model == "ladder" or (
            self.model == "vae" and self.network != "dense"
        )
        is_alone = jax.default_backend() == "cpu" and jax.device_count() == 1
        if (
            not (is_convolutional and is_alone and self.objective in ("vae", "iwae"))
            or self.free_bits
        ):
            return 1
        wanted = self.batch_size * self.importance_samples // _DRAWS_IN_A_PART[self.model]
        return max(x for x in range(1, max(wanted, 1) + 1) if self.batch_size % x == 0)

    def unused(self) -> dict[str, str]:
        """Why each setting that has no effect has none."""
        found = options.unused_by_objective(self.objective)
        if self.model != "lima":
            found |= dict.fromkeys(_LIMA_DEFAULTS, "the model is not LIMA")
        if self.model == "ladder":
            others = ("network", "blocks", "channels", "embedding_size")
            found |= dict.fromkeys(others, "the ladder's sizes are `levels` and `hidden_size`")
        else:
            found["levels"] = "the model is not the ladder"
            if self.network == "dense":
                found["channels"] = "the network is dense"
            elif self.model != "lima" or not self.pixel_embeddings:
                found["embedding_size"] = "the decoder is convolutional"
        if not self.validation_share:
            found["patience"] = "`validation_share` is 0"
        return found

    def build(self, image_shape: tuple[int, ...], num_images: int) -> VAE | KVAE:
        """The model, for a training set of this many images."""
        sizes = Architecture(
            image_shape=image_shape,
            latent_size=self.latent_size,
            hidden_size=self.hidden_size,
            blocks=self.blocks,
            embedding_size=self.embedding_size,
            channels=self.channels if self.network == "convolutional" else (),
            whiten=self.whiten,
            dtype=self.dtype,
        )
        criterion = autoencoder.Criterion.of(self)
        warmup = self.kl_warmup_epochs * self.steps_per_epoch
        common = (sizes, LIKELIHOODS[self.likelihood], criterion, self.importance_samples, warmup)
        if self.model == "lima":
            return LIMA(
                *common,
                num_components=self.num_components,
                noise=self.noise,
                shared_trunk=self.shared_trunk,
                pixel_embeddings=self.pixel_embeddings,
            )
        if self.model == "ladder":
            return Ladder(*common, levels=self.levels)
        if self.model == "svae":
            return SVAE(*common, num_images=num_images, num_components=self.num_components)
        return KVAE(VAE(*common), self.num_components) if self.model == "kvae" else VAE(*common)


def held_out_count(num_images: int, share: float) -> int:
    """How many images validation takes: at least one of a few, which are the soonest memorised."""
    wanted = max(int(share * num_images), share > 0)
    return min(wanted, num_images - 1, _MOST_VALIDATION_IMAGES)


def _check_together(settings: Mapping[str, Any], image_shape: tuple[int, ...]) -> None:
    model = settings["model"]
    for name, default in _LIMA_DEFAULTS.items():
        if model != "lima" and settings[name] != default:
            raise InputError(f"`{name}` is a setting of LIMA, and the model is {model}.")
    if _COMPONENTS[model] == 1 and settings.get("num_components", 1) != 1:
        raise InputError(f"A {model} has one component. For more, choose lima, svae or kvae.")
    is_dense = settings["network"] == "dense" and model != "ladder"
    is_one_network = settings["shared_trunk"] and not is_dense
    if not (settings["pixel_embeddings"] or is_one_network):
        raise InputError(
            'LIMA does without `pixel_embeddings` only with `network="convolutional"` and a '
            "`shared_trunk`."
        )
    if settings.get("whiten") and not is_dense:
        raise InputError(
            "`whiten` is a setting of the dense network. Convolutions need the pixels."
        )
    if settings["elbo_epochs"] >= settings["epochs"]:
        raise InputError("`epochs` counts the `elbo_epochs` too, and must be more than them.")
    if math.prod(image_shape) > MAX_IMAGE_VALUES:
        raise InputError(
            f"Images of shape {image_shape} hold over {MAX_IMAGE_VALUES:,} values each, which is "
            "the limit. Shrink them, as reading them with `image_size=64` does."
        )
