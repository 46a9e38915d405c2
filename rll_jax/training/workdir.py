"""A run's folder: one run at a time, and resumed only with the same settings and data."""

import contextlib
import hashlib
import json
import os
import pathlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from rll_jax import atomic, lazy
from rll_jax.errors import InputError
from rll_jax.training import processes

filelock = lazy.Module("filelock")
jax = lazy.Module("jax")

CHECKPOINTS = "checkpoints"

_RUN = "run.json"
# A resumed run may differ in these, since they do not change what an epoch computes.
_FREE_TO_CHANGE = frozenset({"epochs", "progress", "workdir", "data_dir"})


@contextlib.contextmanager
def claim(
    folder: str | os.PathLike[str] | None, settings: Mapping[str, Any], *data: Any
) -> Iterator[None]:
    """Holds a folder for one run. On several hosts, the first process holds it for all.

    Args:
        folder: The run's working directory, made if need be, or None.
        settings: What defines the run.
        *data: The run's data, in any form that `fingerprint` takes.

    Raises:
        InputError: If another run holds the folder or has checkpoints in it, or if this run's
            processes differ in their settings or data.
    """
    if jax.process_count() > 1:
        run = describe(settings, *data)
        if processes.largest(run != processes.on_first(lambda: run)):
            raise InputError("The processes differ in their settings, seed or data.")
    with contextlib.ExitStack() as stack:
        if folder is not None:
            path = atomic.location(folder)
            processes.on_first(lambda: _take(path, describe(settings, *data), stack))
        yield


def describe(settings: Mapping[str, Any], *data: Any) -> dict[str, Any]:
    """What must stay the same for a run to resume, as plain JSON values."""
    kept = {name: value for name, value in settings.items() if name not in _FREE_TO_CHANGE}
    return json.loads(json.dumps({"settings": kept, "data": fingerprint(*data)}, default=_plain))


def name_for(settings: Mapping[str, Any], *data: Any) -> str:
    """Eight characters that only a run with these settings and data leads to."""
    run = json.dumps(describe(settings, *data), sort_keys=True)
    return hashlib.sha256(run.encode()).hexdigest()[:8]


def holds(folder: pathlib.Path, settings: Mapping[str, Any], *data: Any) -> bool:
    """Whether the run that claimed a folder is this one."""
    before = _recorded(folder)
    return before is not None and not _changes(before, describe(settings, *data))


def has_checkpoint(folder: pathlib.Path | None) -> bool:
    """Whether a run has been in this very folder, and may have nothing left to do."""
    return folder is not None and any(folder.glob(f"{CHECKPOINTS}/*"))


def fingerprint(*data: Any) -> str:
    """A digest of arrays, sparse matrices, lists of strings and other JSON values."""
    digest = hashlib.sha256()
    for item in data:
        if sparse.issparse(item):
            rows = item.tocsr()
            digest.update(fingerprint(rows.shape, rows.indptr, rows.indices, rows.data).encode())
        elif isinstance(item, np.ndarray) and item.dtype != object:
            digest.update(f"{item.dtype}{item.shape}".encode())
            digest.update(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
        else:
            for part in item if isinstance(item, list | np.ndarray) else [item]:
                digest.update(json.dumps(part, sort_keys=True, default=_plain).encode() + b"\n")
    return digest.hexdigest()


def _take(folder: pathlib.Path, run: dict[str, Any], stack: contextlib.ExitStack) -> None:
    if folder.is_file():
        raise InputError(f"{folder}: this is a file, and `workdir` needs a folder.")
    try:
        if not atomic.is_remote(folder):  # An object store has no lock that ends with its holder.
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
    except filelock.Timeout:
        raise InputError(
            f"{folder}: another run is using this folder. Wait for it, or choose another `workdir`."
        ) from None
    _record(folder, run)
    for place in (folder, folder / "model"):
        atomic.remove_partial(place)


def _record(folder: pathlib.Path, run: dict[str, Any]) -> None:
    path, before = folder / _RUN, _recorded(folder)
    if path.exists() and before is None:
        raise InputError(f"{path} is damaged, or no run wrote it. Choose another `workdir`.")
    # A run that never reached a checkpoint has nothing to lose, so a corrected command may follow.
    if before is None or not any(folder.glob(f"**/{CHECKPOINTS}/*")):
        atomic.write_text(path, json.dumps(run, indent=2))
    elif changes := _changes(before, run):
        raise InputError(
            f"{folder}: this folder holds another run ({'; '.join(changes)}). "
            "Choose another `workdir`."
        )


def _recorded(folder: pathlib.Path) -> dict[str, Any] | None:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        run = json.loads((folder / _RUN).read_bytes())
        if run.keys() == {"settings", "data"} and isinstance(run["settings"], dict):
            return run
    return None


def _changes(before: Mapping[str, Any], run: Mapping[str, Any]) -> list[str]:
    changes = [
        f"{name} was {before['settings'][name]!r} and is now {value!r}"
        for name, value in run["settings"].items()
        if before["settings"].get(name, value) != value
    ]
    if not changes and before["data"] != run["data"]:
        return ["the data has changed"]
    return changes


def _plain(value: Any) -> Any:
    """Describes what JSON cannot hold, without memory addresses."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return fingerprint(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x[0-9a-f]+", "", str(value))
