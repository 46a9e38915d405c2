"""Between users' [N, H, W, C] images and the [N, C, pixels] values that a likelihood scores."""

import zlib

import numpy as np

_SAMPLE = 10_000


def choose_likelihood(images: np.ndarray) -> str:
    """Bernoulli for ink on paper, and for anything else the discretised logistic."""
    values = _planes(images[:: 1 + len(images) // 500])
    distance = np.minimum(values, 1 - values)
    inked = images.shape[-1] == 1 and (distance < 0.1).mean() >= 0.5
    return "bernoulli" if inked or not distance.any() else "logistic"


def moments(images: np.ndarray, likelihood: str) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's [C, pixels] mean and deviation, over evenly spaced images."""
    some = images[:: 1 + len(images) // _SAMPLE]
    sums = np.zeros((2, *_planes(some[:1]).shape[1:]))
    for start in range(0, len(some), 256):
        values = _planes(some[start : start + 256])
        squares = values if likelihood == "bernoulli" else values**2
        sums += [values.sum(0, dtype=float), squares.sum(0, dtype=float)]
    mean, square = sums / len(some)
    return mean.astype(np.float32), np.sqrt((square - mean**2).clip(0)).astype(np.float32)


def for_training(images: np.ndarray, likelihood: str, rng: np.random.Generator) -> np.ndarray:
    """A batch's values. For a Bernoulli, each grey is the chance of a fresh coin."""
    values = _planes(images)
    if likelihood == "bernoulli":
        return rng.random(values.shape, np.float32) < values
    return np.rint(255 * values) / 255 if likelihood == "logistic" else values


def for_scoring(images: np.ndarray, likelihood: str) -> tuple[np.ndarray, np.ndarray]:
    """Values and a seed for each image. Both follow from the image alone, its coins included."""
    levels = np.rint(255 * _planes(images)).astype(np.uint8)
    seeds = np.array([zlib.crc32(image.tobytes()) for image in levels], np.uint32)
    values = [
        for_training(image[None], likelihood, np.random.default_rng(seed))
        for image, seed in zip(images, seeds, strict=True)
    ]
    return np.concatenate(values, dtype=np.float32), seeds


def to_images(values: np.ndarray, image_shape: tuple[int, ...]) -> np.ndarray:
    """Maps [..., C, pixels] to [..., H, W, C]."""
    return values.swapaxes(-1, -2).reshape(*values.shape[:-2], *image_shape)


def _planes(images: np.ndarray) -> np.ndarray:
    values = images.reshape(len(images), -1, images.shape[-1]).swapaxes(1, 2)
    return np.divide(values, 255 if images.dtype == np.uint8 else 1, dtype=np.float32, order="C")
