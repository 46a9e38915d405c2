"""Tells folders that split data into training and test parts from folders that are classes."""

import re
from collections.abc import Collection

from rll_jax import notes

_ROLES = {
    "train": "train|training",
    "test": "test|testing",
    "validation": "val|valid|validation|dev|eval|evaluation|hold[-_ ]?out|held[-_ ]?out",
    "other": "pred|predict|predictions?|single_prediction|unlabell?ed|unsup",
}
_NAME = r"(?i)(.*[-_. ])?({})([-_. ]?(sets?|data|dataset|images?|imgs?|split|files|dir|\d+))?"


def find(folders: Collection[str]) -> tuple[str, str | None] | None:
    """Returns the training folder and any test folder, or None if these are not such folders.

    >>> find(["Testing", "Training"]), find(["bus", "train"])
    (('Training', 'Testing'), None)
    """
    roles = {_role(folder): folder for folder in sorted(folders)}
    # "freight train" beside "steam train" are classes.
    if None in roles or [*map(_role, folders)].count("train") != 1:
        return None
    train, test = roles["train"], roles.get("test", roles.get("validation"))
    if test:
        notes.add(f"The folder {test!r} is the test set, and {train!r} the training set.")
    notes.add(*(f"The folder {x!r} was left out." for x in sorted({*folders} - {train, test})))
    return train, test


def _role(folder: str) -> str | None:
    return next(
        (role for role, words in _ROLES.items() if re.fullmatch(_NAME.format(words), folder)), None
    )
