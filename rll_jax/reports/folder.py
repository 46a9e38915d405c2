"""Writes files into a results folder, replacing only those that a run wrote and nobody changed.

A hidden record holds the SHA-256 of each. It is written before the files are moved into place, and
lists their old sums beside the new, so a kill at any moment leaves every file accounted for.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from rll_jax import atomic
from rll_jax.errors import InputError

_RECORD = ".written.json"


def check(folder: Path, names: Iterable[str]) -> None:
    """Raises InputError if any of these files is there and is the user's own."""
    written = _written(folder)
    for name in names:
        if (folder / name).exists() and name not in written:
            raise InputError(
                f"{folder / name} would be replaced, but no run wrote it, or it has been changed "
                "since. Move it, or choose another folder or `workdir`."
            )


def write(folder: Path, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """Has each writer make its file, and removes the files that only an earlier run had.

    Raises:
        InputError: One of the files is the user's own. Nothing has been written.
    """
    check(folder, writers)
    earlier = _written(folder)
    sums = {name: [sha256] for name, sha256 in earlier.items()}
    with contextlib.ExitStack() as stack:
        for name, writer in writers.items():
            writer(temporary := stack.enter_context(atomic.replacing(folder / name)))
            sums.setdefault(name, []).append(_sha256(temporary))
        atomic.write_text(folder / _RECORD, json.dumps(sums))
    for name in earlier.keys() - writers.keys():
        (folder / name).unlink()


def _written(folder: Path) -> dict[str, str]:
    """Returns the sum of each file that is as a run left it."""
    present = {path.name: path for path in folder.glob("*") if path.is_file()}
    if _RECORD not in present:
        return {name: _sha256(present[name]) for name in _unrecorded(present) if name in present}
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        record = json.loads(present[_RECORD].read_bytes())
        found = {name: _sha256(present[name]) for name in record.keys() & present.keys()}
        return {name: sha256 for name, sha256 in found.items() if sha256 in record[name]}
    return {}


def _unrecorded(present: Mapping[str, Path]) -> list[str]:
    """The files of a folder from release 0.1.0, which kept no record but its page's links."""
    page = present["report.html"].read_text("utf-8", "replace") if "report.html" in present else ""
    if "<footer>Made with rll_jax." not in page:
        return []
    names = [
        "report.html",
        "metrics.json",
        "settings.flags",
        *re.findall(r'href="(\w+\.csv)"', page),
    ]
    return names + ["text_topics.csv"] * ("<dt>paragraphs</dt><dd>True" in page)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
