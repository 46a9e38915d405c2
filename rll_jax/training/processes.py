"""A run on several hosts: every process trains, and only the first touches the disk.

So the hosts need no shared file system. With one process, none of this communicates.
"""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from rll_jax.errors import DivergenceError, InputError

_SHARED_ERRORS = (InputError, DivergenceError, OSError)


def is_first() -> bool:
    """Whether this is the process that writes."""
    return jax.process_index() == 0


def on_first(action: Callable[[], Any]) -> Any:
    """Calls `action` in the first process, and gives every process its JSON result or its error.

    All processes must call this together. They then fail together too, and none is left waiting.
    """
    if jax.process_count() == 1:
        return action()
    outcome: tuple[int | None, Any] = None, None
    if is_first():
        try:
            outcome = None, action()
        except _SHARED_ERRORS as error:
            outcome = [isinstance(error, kind) for kind in _SHARED_ERRORS].index(True), str(error)
    kind, value = json.loads(_broadcast(json.dumps(outcome).encode()))
    if kind is not None:
        raise _SHARED_ERRORS[kind](value)
    return value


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


def _broadcast(message: bytes) -> bytes:
    # Sizes are powers of two, since each new one compiles.
    size = 1 << max(largest(len(message)).bit_length(), 10)
    return from_first(np.frombuffer(message.ljust(size), np.uint8)).tobytes()
