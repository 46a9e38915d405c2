"""Libraries that take long to import, and that many programs never call."""

import importlib
from typing import Any


class Module:
    """Stands for a module, which is imported when one of its names is first read.

    >>> Module("json").dumps([])
    '[]'
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools that inspect a module's globals ask for such names.
            raise AttributeError(name)
        return getattr(importlib.import_module(self._name), name)
