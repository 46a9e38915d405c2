"""A run on several hosts: every process trains, and only the first touches the disk.

So the hosts need no shared file system. With one process, none of this communicates.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.numpy

from rll_jax import lazy
from rll_jax.errors import DivergenceError, InputError

jax = lazy.Module("jax")
multihost_utils = lazy.Module("jax.experimental.multihost_utils")

_SHARED_ERRORS = (InputError, DivergenceError, OSError)
_MOST_BYTES = 1 << 22


def is_first() -> bool:
    """Whether this is the process that writes."""
    return jax.process_index() == 0


def together(action: Callable[[], Any]) -> list[Any]:
    """Calls `action` in every process, and gives each all their JSON results, or the first error.

    All processes must call this together. They then fail together too, and none is left waiting.
    """
    if jax.process_count() == 1:
        return [action()]
    outcome: tuple[int | None, Any]
    try:
        outcome = None, action()
    except _SHARED_ERRORS as error:
        outcome = [isinstance(error, kind) for kind in _SHARED_ERRORS].index(True), str(error)
    outcomes = list(map(json.loads, gather(json.dumps(outcome).encode())))
    for kind, value in outcomes:
        if kind is not None:
            raise _SHARED_ERRORS[kind](value)
    return [value for _, value in outcomes]


def on_first(action: Callable[[], Any]) -> Any:
    """`together`, for an action that only the first process takes."""
    return together(action if is_first() else lambda: None)[0]


def gather(message: bytes) -> list[bytes]:
    """Every process's message, in every process of a run that has several."""
    sizes = multihost_utils.process_allgather(np.int32(len(message)))
    # Only a few sizes are sent, since each new one compiles.
    size = min(1 << max(int(sizes.max()).bit_length(), 10), _MOST_BYTES)
    pieces = [
        multihost_utils.process_allgather(np.frombuffer(message[at : at + size].ljust(size), "u1"))
        for at in range(0, max(sizes.max(), 1), size)
    ]
    return [row[:size].tobytes() for row, size in zip(np.hstack(pieces), sizes, strict=True)]


def pooled(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """All the processes' named arrays, in the order of their names."""
    if jax.process_count() > 1:
        each = map(safetensors.numpy.load, gather(safetensors.numpy.save(arrays)))
        arrays = {name: array for of_process in each for name, array in of_process.items()}
    return dict(sorted(arrays.items()))


def from_first(tree: Any) -> Any:
    """The first process's arrays, in every process."""
    if jax.process_count() == 1:
        return tree
    return multihost_utils.broadcast_one_to_all(jax.device_get(tree))


def largest(number: int) -> int:
    """The largest of the processes' numbers."""
    if jax.process_count() == 1:
        return number
    return int(multihost_utils.process_allgather(np.int32(number)).max())
