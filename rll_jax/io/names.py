"""Columns' names: how they are compared, and what a column with none is called."""

import re
import unicodedata
from collections.abc import Sequence


def tidy(name: str) -> str:
    """Drops a name's padding, and gives its accents one encoding."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def fold(name: str) -> str:
    """Returns the form in which names are compared: tidy, and in one letter case."""
    return tidy(name).casefold()


def find(wanted: str, names: Sequence[str]) -> str | None:
    """Returns `wanted` if it is among `names`, else the one like it but for case or padding."""
    if wanted in names:
        return wanted
    alike = [name for name in names if fold(name) == fold(wanted)]
    return alike[0] if len(alike) == 1 else None


def positional(position: int) -> str:
    """Names a column that its table leaves unnamed."""
    return f"column_{position}"


def are_positional(names: Sequence[str]) -> bool:
    """Whether all the names could come from `positional`."""
    return all(re.fullmatch(r"column_\d+", name) for name in names)
