"""A pretrained model of photos, which are opened, resized and cropped a few at a time."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import jax
import numpy as np
from PIL import Image

from rll_jax import iterators
from rll_jax.estimators.pretrained import hub
from rll_jax.io import pictures
from rll_jax.models.encoders.vit import VisionTransformer

_NAMES = {
    r"^dinov2\.": "",
    r"^embeddings\.cls_token": "class_token",
    r"^embeddings\.position_embeddings": "places",
    r"^embeddings\.patch_embeddings\.projection": "patches",
    r"^layernorm": "norm",
    r"^encoder\.layer\.": "block_",
    r"attention\.attention": "attention",
    r"attention\.output\.dense": "attention.output",
    r"norm1": "attention_norm",
    r"norm2": "feed_forward_norm",
    r"layer_scale1\.lambda1": "attention_scale",
    r"layer_scale2\.lambda1": "feed_forward_scale",
    r"mlp\.fc1": "feed_forward.up",
    r"mlp\.fc2": "feed_forward.down",
}
# What DINOv2 was evaluated with, for a folder that does not say.
_PROCESSOR = {
    "size": {"shortest_edge": 256},
    "crop_size": {"height": 224, "width": 224},
    "image_mean": (0.485, 0.456, 0.406),
    "image_std": (0.229, 0.224, 0.225),
    "resample": Image.Resampling.BICUBIC,
}


@dataclasses.dataclass(frozen=True)
class PhotoModel:
    """A module with its parameters, and the way that transformers would feed it.

    Attributes:
        module: The network.
        params: Its parameters.
        shortest: What a photo's shorter side is resized to.
        side: The side of the square that is then cut from its centre.
        resample: Pillow's filter.
    """

    reads: ClassVar[str] = "photos"
    chunk: ClassVar[int] = 64

    module: VisionTransformer
    params: Any
    shortest: int
    side: int
    resample: int

    @classmethod
    def load(cls, source: hub.Source, config: Mapping[str, Any]) -> Self:
        """Reads a DINOv2 of transformers."""
        if config.get("use_swiglu_ffn"):
            raise source.unsupported("SwiGLU layers")
        processor = _PROCESSOR | source.json("preprocessor_config.json", {})
        side, width = processor["crop_size"]["height"], config["hidden_size"]
        module = VisionTransformer(
            config["patch_size"],
            width,
            config["num_hidden_layers"],
            config["num_attention_heads"],
            int(config.get("mlp_ratio", 4) * width),
            config.get("layer_norm_eps", 1e-6),
            tuple(processor["image_mean"]),
            tuple(processor["image_std"]),
        )
        weights = source.weights(_NAMES)
        weights["class_token"] = weights["class_token"].ravel()
        weights["places"] = _resampled(weights["places"][0], side // module.patch)
        kernel = np.moveaxis(weights["patches.weight"], 1, -1)
        weights["patches.weight"] = kernel.reshape(width, -1)
        pixels = np.zeros((1, side, side, 3), np.uint8)
        like = jax.eval_shape(lambda: module.init(jax.random.key(0), pixels)["params"])
        params = hub.as_params(weights, like, source.name)
        return cls(module, params, processor["size"]["shortest_edge"], side, processor["resample"])

    @property
    def width(self) -> int:
        """The length of its vectors."""
        return self.module.width

    @property
    def recipe(self) -> str:
        """What decides a vector, beside the weights."""
        colours = f"mean {self.module.mean}, deviation {self.module.std}"
        return f"{self.side} of {self.shortest} pixels, filter {int(self.resample)}, {colours}"

    def embed(self, photos: Sequence[pictures.Photo]) -> np.ndarray:
        """[N, D] vectors. Batches run side by side, since one alone leaves cores idle."""
        size = 4 if jax.default_backend() == "cpu" else self.chunk
        batch, device = self.batcher(photos), jax.default_device.value

        def embedded(start: int) -> np.ndarray:
            pixels = batch(np.arange(start, min(start + size, len(photos))))
            padded = np.resize(pixels, (size, *pixels.shape[1:]))
            with jax.default_device(device):  # It is set for each thread.
                return np.asarray(_apply(self.module, self.params, padded))[: len(pixels)]

        return np.concatenate([*iterators.mapped(embedded, range(0, len(photos), size))])

    def batcher(self, photos: Sequence[pictures.Photo]) -> Callable[[np.ndarray], np.ndarray]:
        """What gives a training batch of the photos at some places."""
        return lambda rows: np.stack([self._pixels(photos[row]) for row in rows])

    def _pixels(self, photo: pictures.Photo) -> np.ndarray:
        """The uint8 [side, side, 3] that the network sees of a photo."""
        picture = pictures.as_picture(photo).convert("RGB")
        width, height = (int(self.shortest * x / min(picture.size)) for x in picture.size)
        left, top = (width - self.side) // 2, (height - self.side) // 2
        picture = picture.resize((width, height), self.resample)
        return np.asarray(picture.crop((left, top, left + self.side, top + self.side)))


def _resampled(places: np.ndarray, side: int) -> np.ndarray:
    """The class token's position and a square grid of others, for a grid of another side.

    This is PyTorch's bicubic filter, whose a is -0.75 where JAX's and Pillow's is -0.5.
    """
    before = math.isqrt(len(places) - 1)
    centres = (np.arange(side)[:, None] + 0.5) * before / side - 0.5
    taps = np.floor(centres) + np.arange(-1, 3)
    d, a = np.abs(taps - centres), -0.75
    weights = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2)
    matrix = np.einsum("st,stb->sb", weights, np.eye(before)[taps.clip(0, before - 1).astype(int)])
    grid = places[1:].reshape(before, before, -1)
    grid = np.einsum("yh,xw,hwd->yxd", matrix, matrix, grid, optimize=True)
    return np.vstack([places[:1], grid.reshape(side * side, -1)], dtype=np.float32)


@functools.partial(jax.jit, static_argnums=0)
def _apply(module: VisionTransformer, params: Any, pixels: jax.Array) -> Any:
    with jax.default_matmul_precision("highest"):
        return module.apply({"params": params}, pixels)
