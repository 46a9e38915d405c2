"""Each model at a size that people use, on generated data, and the means to get at its steps."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from scipy import sparse

from rll_jax import Classifier, ImageModel, TopicModel, training

_WORDS, _TOPICS, _PERIODS = 10_000, 50, 46


class Workload(NamedTuple):
    """What makes an estimator, its usual batch size for much data, and its data's size in words."""

    estimator: Callable[..., Any]
    batch_size: int
    size: str
    data: Callable[[int], dict[str, Any]]

    def fit(self, **options: Any) -> Any:
        """Fits it to enough data for two batches."""
        options = {"batch_size": self.batch_size, "epochs": 1, "progress": False} | options
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return self.estimator(**options).fit(**self.data(2 * options["batch_size"]))

    def training(self, **options: Any) -> "Training":
        """What it would give the loop."""
        return Training(*first_call(training, "train", lambda: self.fit(**options)))


class Training(NamedTuple):
    """The first arguments of `training.train`."""

    step: training.Step
    state: training.TrainState
    batches: Callable[[int], Iterable[Any]]


class _Called(BaseException):
    """Carries a call's arguments past any handler of errors."""


def first_call(module: Any, name: str, action: Callable[[], Any]) -> tuple[Any, ...]:
    """Runs an action until it calls a module's function, and returns the positional arguments."""

    def stop(*arguments: Any, **_: Any) -> None:
        raise _Called(*arguments)

    try:
        with mock.patch.object(module, name, stop):
            action()
    except _Called as called:
        return called.args
    raise LookupError(f"{module.__name__}.{name} was never called.")


@contextlib.contextmanager
def untrained() -> Iterator[None]:
    """Within it, a fit keeps its first parameters."""

    def train(_: Any, state: training.TrainState, *__: Any, **___: Any) -> training.Result:
        return training.Result(state, [{"epoch": 1, "step": 0, "loss": 0.0}], 1)

    with mock.patch.object(training, "train", train):
        yield


def _table(count: int) -> dict[str, Any]:
    values = np.random.default_rng(0).normal(size=(max(count, 12_000), 30))
    return {"X": values, "y": values[:, 0] * values[:, 1] > 1}


def _images(shape: tuple[int, ...], count: int) -> dict[str, Any]:
    images = np.random.default_rng(0).integers(256, size=(count, *shape), dtype=np.uint8)
    return {"X": images, "y": np.arange(count) % 10}


def _documents(periods: int, count: int) -> dict[str, Any]:
    """A batch of a dynamic model comes from one period, so each has a batch."""
    count = max(count, periods * count // 2)
    words = (_WORDS * np.random.default_rng(0).random(100 * count) ** 3).astype(int)
    places = np.arange(len(words)) // 100, words
    counts = sparse.csr_matrix((np.ones(len(words), int), places), (count, _WORDS))
    return {"X": counts, "times": 1970 + np.arange(count) % periods if periods > 1 else None}


def _of_topics(model: str, periods: int = 1, **options: Any) -> Workload:
    estimator = functools.partial(TopicModel, model, num_topics=_TOPICS, **options)
    size = f"{_TOPICS} topics, {_WORDS:,} words" + (f", {periods} periods" if periods > 1 else "")
    return Workload(estimator, 2048, size, functools.partial(_documents, periods))


def _of_images(estimator: Callable[..., Any], batch_size: int, *shape: int) -> Workload:
    size = " x ".join(map(str, shape))
    return Workload(estimator, batch_size, size, functools.partial(_images, shape))


def _autoencoder(model: str, batch_size: int = 128) -> Workload:
    estimator = functools.partial(ImageModel, model, validation_share=0)
    return _of_images(estimator, batch_size, 32, 32, 3)


WORKLOADS = {
    "table": Workload(
        functools.partial(Classifier, members=["networks"]), 256, "30 columns, 5 copies", _table
    ),
    "cnn": _of_images(functools.partial(Classifier, network="cnn"), 64, 28, 28, 1),
    "resnet": _of_images(functools.partial(Classifier, network="resnet"), 64, 32, 32, 3),
    "lda": _of_topics("lda", start="random"),
    "etm": _of_topics("etm", start="random"),
    "neural": _of_topics("neural"),
    "dynamic_etm": _of_topics("dynamic_etm", _PERIODS, start="random"),
    **{model: _autoencoder(model) for model in ("vae", "lima", "svae", "kvae")},
    "ladder": _autoencoder("ladder", 16),
}
