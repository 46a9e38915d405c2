"""Notes: what a user should be told about what was assumed, filled in or left out.

Any code may `add` a note, which reaches every `collect` block around it. Readers and estimators
collect those of their own work, and a workflow those of a whole run.

>>> with collect() as everything:
...     add("The label is the last column.")
...     with collect(prefix="Test data: "):
...         add("One cell was empty.")
>>> everything
['The label is the last column.', 'Test data: One cell was empty.']
"""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

# How options are written in a note that is shown. The command line sets it, to write flags.
spelling: ContextVar[Callable[[str], str]] = ContextVar("spelling", default=str)

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)
_are_shown: ContextVar[bool] = ContextVar("are_shown", default=False)


class Doubt(str):
    """A note that puts a run's results in doubt, and so comes first in its report."""


class Tip(str):
    """A note on what would give far better results, which also stands at the top of a report."""


def add(*texts: str) -> None:
    """Hands notes to the `collect` blocks around this call, if there are any."""
    if listener := _listener.get():
        for text in texts:
            listener(text)


@contextlib.contextmanager
def collect(*, pass_on: bool = True, prefix: str = "") -> Iterator[list[str]]:
    """Yields a list that gains each distinct note of the block.

    Args:
        pass_on: Whether the blocks around this one get the notes too.
        prefix: What is put before each note that they get.
    """
    found: list[str] = []
    outer = _listener.get() if pass_on else None

    def listen(text: str) -> None:
        if text not in found:
            found.append(text)
            if outer:
                outer(type(text)(prefix + text))

    token = _listener.set(listen)
    try:
        yield found
    finally:
        _listener.reset(token)


def doubt(*texts: str) -> None:
    """Adds notes that put the results in doubt."""
    add(*map(Doubt, texts))


def warn(*texts: str) -> None:
    """Adds doubts that must not be missed: outside a workflow, each is a `UserWarning` as well."""
    doubt(*texts)
    if not _are_shown.get():
        for text in texts:
            warnings.warn(text, stacklevel=2)


def unused(reason: str, **options: object) -> None:
    """Warns that options have no effect, for those of them that are not None."""
    given = (name for name, value in options.items() if value is not None)
    warn(*(f"`{name}` has no effect, since {reason}." for name in given))


@contextlib.contextmanager
def showing() -> Iterator[list[str]]:
    """`collect`, for a caller that shows all the notes itself, so that none need be a warning."""
    token = _are_shown.set(True)
    try:
        with collect() as found:
            yield found
    finally:
        _are_shown.reset(token)


def add_of_parts(parts: Sequence[Sequence[str]]) -> None:
    """Adds the notes of some data's parts. Those that differ only in their numbers become one."""
    by_form: dict[str, list[str]] = {}
    for note in (note for found in parts for note in found):
        by_form.setdefault(re.sub(r"\d[\d,]*", "", note), []).append(note)
    for first, *others in by_form.values():
        if not re.search(r"\d", first) or others.count(first) == len(parts) - 1:
            add(first, *others)
        else:
            where = f"In {1 + len(others):,} of the data's {len(parts):,} parts, as in this one: "
            add(type(first)(where + first))
