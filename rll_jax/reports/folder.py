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

MODEL = "model/model.json"
FIGURES = "figures"

_RECORD = ".written.json"
# In place of a sum that is not known.
_ANY_SUM = "any"


def check(folder: Path, names: Iterable[str]) -> None:
    """Raises InputError if any of these files is there and is the user's own."""
    _checked_sums(folder, names)


def write(folder: Path, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """Has each writer make its file, and removes the files that only an earlier report had.

    Raises:
        InputError: One of the files is the user's own. Nothing has been written.
    """
    sums = _checked_sums(folder, writers)
    with contextlib.ExitStack() as stack:
        for name, writer in writers.items():
            temporary = stack.enter_context(atomic.replacing(folder / name))
            writer(temporary)
            sums.setdefault(name, []).append(_sha256(temporary))
        atomic.write_text(folder / _RECORD, json.dumps(sums))
    for name in sums.keys() - {*writers, MODEL}:
        (folder / name).unlink()


def write_model(folder: Path, save: Callable[[Path], object]) -> None:
    """Has a model saved, unless that would replace one that the user put there."""
    sums = _checked_sums(folder, [MODEL])
    atomic.write_text(folder / _RECORD, json.dumps(sums | {MODEL: [_ANY_SUM]}))
    save((folder / MODEL).parent)
    atomic.write_text(folder / _RECORD, json.dumps(sums | {MODEL: [_sha256(folder / MODEL)]}))


def _checked_sums(folder: Path, wanted: Iterable[str]) -> dict[str, list[str]]:
    """Returns the sum of each file that is as a run left it, and refuses other `wanted` files."""
    present = {path.name for path in folder.glob("*")} | {MODEL}
    present |= {f"{FIGURES}/{path.name}" for path in folder.glob(f"{FIGURES}/*")}
    sums: dict[str, list[str]] = {}
    for name, known in _record(folder).items():
        if name in present and (folder / name).is_file():
            sha256 = _sha256(folder / name)
            if sha256 in known or _ANY_SUM in known:
                sums[name] = [sha256]
    for name in wanted:
        if (folder / name).exists() and name not in sums:
            raise InputError(
                f"{folder / name} would be replaced, but no run wrote it, or it has been changed "
                "since. Move it, or choose another folder or `workdir`."
            )
    return sums


def _record(folder: Path) -> dict[str, list[str]]:
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        return {k: list(x) for k, x in json.loads((folder / _RECORD).read_bytes()).items()}
    # Release 0.1.0 kept no record but its page's links.
    path = folder / "report.html"
    page = path.read_text("utf-8", "replace") if path.is_file() else ""
    names = [MODEL] if any(folder.glob("training/**/checkpoints")) else []
    if "<footer>Made with rll_jax." in page:
        names += ["report.html", "metrics.json", "settings.flags"]
        names += re.findall(r'href="(\w+\.csv)"', page)
        if "<dt>paragraphs</dt><dd>True" in page:
            names.append("text_topics.csv")
    return {name: [_ANY_SUM] for name in names}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
