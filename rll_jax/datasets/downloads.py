"""Finds a named data set's files on disk, and downloads a missing one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pooch

from rll_jax.errors import InputError
from rll_jax.io import files


class DataFile(NamedTuple):
    """A path under the data folder and, if it can be downloaded, its address and SHA-256."""

    path: str
    url: str | None = None
    sha256: str | None = None


def data_folder(data_dir: files.StrPath | None = None) -> Path:
    """Returns `data_dir`, else the folder that `RLL_JAX_DATA_DIR` names, else the user's cache."""
    folder = data_dir or os.environ.get("RLL_JAX_DATA_DIR") or pooch.os_cache("rll_jax")
    return Path(folder).expanduser()


def ensure(name: str, wanted: Sequence[DataFile], origin: str, folder: Path) -> None:
    """Downloads those of a data set's files that a folder lacks.

    Raises:
        InputError: One cannot be downloaded intact. The message says what to put where.
    """
    missing = [file for file in wanted if not (folder / file.path).is_file()]
    for done, file in enumerate(missing):
        if problem := _download(file, folder / file.path):
            places = "; ".join(
                f"{other.url or Path(other.path).name} at {folder / other.path}"
                for other in missing[done:]
            )
            raise InputError(
                f"{name} is not in {folder}, and {problem}. It is {origin}. Put {places}. Or name "
                "the folder that has it with `data_dir`."
            )


def _download(file: DataFile, target: Path) -> str | None:
    """Fetches one file, which appears only once it is checked. Returns what went wrong, if so."""
    if file.url is None:
        return "it is not offered for download"
    try:
        downloader = pooch.HTTPDownloader(progressbar=True, timeout=30)
        pooch.retrieve(file.url, file.sha256, target.name, target.parent, downloader=downloader)
    except OSError as error:
        return f"the download failed ({error.strerror or type(error).__name__})"
    except ValueError:
        return f"what {file.url} sent does not match the data set's checksum"
    return None
