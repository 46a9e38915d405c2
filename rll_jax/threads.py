"""Work on all cores, for functions that spend their time outside Python."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import TypeVar

import joblib

_A = TypeVar("_A")
_B = TypeVar("_B")

# Beyond this many, the thread that feeds them is the limit, and they only take memory.
_MOST_THREADS = 8


def mapped(function: Callable[[_A], _B], pieces: Iterable[_A]) -> Iterator[_B]:
    """`map`, a few pieces ahead. The executor's own would read all the pieces at once."""
    workers = min(joblib.cpu_count(), _MOST_THREADS)
    pending: collections.deque[futures.Future[_B]] = collections.deque()
    with futures.ThreadPoolExecutor(workers) as pool:
        for piece in pieces:
            pending.append(pool.submit(function, piece))
            if len(pending) > workers:
                yield pending.popleft().result()
        yield from (result.result() for result in pending)
