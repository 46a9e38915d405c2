"""The errors that a user can act on, and the way that a message names an option.

A message writes an option as Python does, in backticks: `label_column` or `header=False`. Only the
command line respells those as flags.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

# A match inside quotation marks is the user's own text, and has no groups.
OPTION = re.compile(r"(?<!\w)'[^'\n]*'|`(?P<name>[a-z_]+)(?:=(?P<value>[^`]+))?`")


class _ActionableError(Exception):
    @property
    def options(self) -> tuple[str, ...]:
        """The names of the options that may settle this error."""
        names = (match["name"] for match in OPTION.finditer(str(self)))
        return tuple(dict.fromkeys(filter(None, names)))


class InputError(ValueError, _ActionableError):
    """A file, array or setting cannot be used; the message says where, why and what settles it.

    >>> InputError("Cannot tell. Give `header=True` or `header=False`.").options
    ('header',)
    """


class DivergenceError(RuntimeError, _ActionableError):
    """Training stopped because the loss turned NaN or ran away."""


def quoted(texts: Iterable[Any], limit: int = 12) -> str:
    """Quotes the first few of a user's texts, shortened, for a message."""
    texts = list(map(str, texts))
    shown = [repr(text if len(text) <= 40 else text[:37] + "...") for text in texts[:limit]]
    return ", ".join(shown) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


@contextlib.contextmanager
def blaming(file: Any, fault: str = "is damaged or cut off") -> Iterator[None]:
    """Words a library's failure to read a file. On damaged content they raise any type of error."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{file} {fault}: {error}.") from None


@contextlib.contextmanager
def needing(extra: str, job: str) -> Iterator[None]:
    """Words the failure to import what an optional extra installs."""
    try:
        yield
    except ImportError:
        raise InputError(f'{job} needs an extra: pip install "rll_jax[{extra}]".') from None
