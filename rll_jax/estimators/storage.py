"""The saved-model format: `model.json` and one safetensors file, with no pickle.

`model.json` holds the format version, the estimator's kind and configuration, and a digest of both
itself and the arrays. The arrays' file is named after its content and written first, so replacing
`model.json` switches from one whole model to another.
"""

import hashlib
import json
import os
import pathlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from rll_jax import atomic, lazy
from rll_jax.errors import InputError
from rll_jax.estimators import migrations
from rll_jax.training import processes

jax = lazy.Module("jax")

FORMAT_VERSION = 3
MANIFEST = "model.json"

Arrays = Mapping[str, np.ndarray]

_START = b'{"format_version"'


class Saved(NamedTuple):
    """A saved model as read from its folder."""

    kind: str
    config: dict[str, Any]
    arrays: dict[str, np.ndarray]


def write(
    folder: str | os.PathLike[str], kind: str, config: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Saves an estimator's JSON configuration and named arrays, replacing any model there.

    On several hosts only the first process writes.
    """
    if not processes.is_first():
        return
    folder = atomic.location(folder)
    if (folder / MANIFEST).is_file() and not _START.startswith(
        (folder / MANIFEST).read_bytes()[: len(_START)]
    ):
        raise InputError(f"{folder / MANIFEST} is not a saved model. Save to another folder.")
    # safetensors would scramble an array that is not in C order.
    payload = safetensors.numpy.save({k: np.asarray(x, order="C") for k, x in arrays.items()})
    manifest = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "config": json.loads(json.dumps(dict(config), default=_plain)),
        "arrays_sha256": hashlib.sha256(payload).hexdigest(),
    }
    path = _arrays_path(folder, manifest)
    with atomic.replacing(path) as temporary:
        temporary.write_bytes(payload)
    atomic.write_text(folder / MANIFEST, json.dumps({**manifest, "sha256": _digest(manifest)}))
    for older in folder.glob(f"arrays-{'[0-9a-f]' * 16}.safetensors"):
        if older != path:
            older.unlink()


def read(folder: str | os.PathLike[str]) -> Saved:
    """Reads a saved model, of any format version so far.

    Raises:
        InputError: If a file is missing, cut off, altered or from a newer release.
    """
    folder = atomic.location(folder)
    path = folder / MANIFEST
    if not path.is_file():
        hint = "Give the folder that a model was saved in."
        if (folder / "model" / MANIFEST).is_file():
            hint = f"Use {folder / 'model'}."
        raise InputError(f"{path}: no such file. {hint}")
    try:
        manifest = json.loads(path.read_bytes())
        newer = manifest["format_version"] > FORMAT_VERSION
        intact = manifest.pop("sha256", None) == _digest(manifest)
    except (ValueError, KeyError, TypeError, RecursionError):
        newer = intact = False
    if newer:
        raise InputError(
            f"{path}: format version {manifest['format_version']} is newer than this release's "
            f"{FORMAT_VERSION}. Upgrade rll_jax to open it."
        )
    if not intact:
        raise InputError(f"{path}: the file is cut off or altered. Copy or save the model again.")
    path = _arrays_path(folder, manifest)
    payload = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(payload).hexdigest() != manifest["arrays_sha256"]:
        raise InputError(
            f"{path}: the file is missing, cut off or altered. Copy or save the model again."
        )
    saved = Saved(manifest["kind"], manifest["config"], safetensors.numpy.load(payload))
    migrations.upgrade(*saved, manifest["format_version"])
    return saved


def under(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """Names arrays as in "prefix/kernel"."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """Undoes `under`, and leaves out all other arrays."""
    start = f"{prefix}/"
    return {name.removeprefix(start): x for name, x in arrays.items() if name.startswith(start)}


def flatten(tree: Any, prefix: str) -> dict[str, np.ndarray]:
    """Names each of a module's variables by its path, as in "prefix/Dense_0/kernel"."""
    return {
        f"{prefix}/{jax.tree_util.keystr(path, simple=True, separator='/')}": leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def unflatten(arrays: Arrays, prefix: str, like: Any) -> Any:
    """Undoes `flatten`, given a pytree of the right shapes such as `jax.eval_shape` gives.

    Raises:
        InputError: If the names or shapes are not those of `like`.
    """
    wanted = {name: tuple(leaf.shape) for name, leaf in flatten(like, prefix).items()}
    stored = {name: x.shape for name, x in arrays.items() if name.startswith(f"{prefix}/")}
    for name in sorted(wanted.keys() | stored.keys()):
        if wanted.get(name) != stored.get(name):
            raise InputError(
                f"The saved model does not fit the module: {name} has shape {stored.get(name)} in "
                f"the file and {wanted.get(name)} in the module."
            )
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in wanted])


def nested(arrays: Arrays) -> dict[str, Any]:
    """Turns names such as "Dense_0/kernel" into dictionaries within dictionaries."""
    heads = dict.fromkeys(name.partition("/")[0] for name in arrays)
    return {x: arrays[x] if x in arrays else nested(within(x, arrays)) for x in heads}


def with_tuples(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Gives saved settings back the tuples that JSON turned into lists."""
    sizes = {k: tuple(x) for k, x in settings.items() if isinstance(x, list) and k != "stop_words"}
    return {**settings, **sizes}


def _arrays_path(folder: pathlib.Path, manifest: Mapping[str, Any]) -> pathlib.Path:
    return folder / f"arrays-{manifest['arrays_sha256'][:16]}.safetensors"


def _digest(manifest: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"A saved model cannot hold {value!r}.")
