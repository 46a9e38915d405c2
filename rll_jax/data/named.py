"""Finds the named data sets on disk, and downloads a missing file from its publisher."""

import hashlib
import os
import tarfile
from pathlib import Path
from typing import NamedTuple

import pooch

from rll_jax.data import files
from rll_jax.errors import InputError


class _File(NamedTuple):
    """A file under the data folder, and the sum of its content if it can be downloaded."""

    path: str
    url: str | None = None
    content_sum: str | None = None


class _DataSet(NamedTuple):
    """The path that readers are given, the files that must exist, and where they come from."""

    path: str
    files: tuple[_File, ...]
    origin: str


_MNIST_SUMS = {
    "train-images-idx3": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
_MNIST_URL = "https://storage.googleapis.com/cvdf-datasets/mnist"

_DATA_SETS = {
    "mnist": _DataSet(
        "mnist",
        tuple(
            _File(f"mnist/{name}-ubyte.gz", f"{_MNIST_URL}/{name}-ubyte.gz", content_sum)
            for name, content_sum in _MNIST_SUMS.items()
        ),
        "MNIST, by LeCun, Cortes and Burges",
    ),
    "cifar10": _DataSet(
        "cifar-10-batches-bin",
        tuple(
            _File(f"cifar-10-batches-bin/{name}.bin")
            for name in (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
        ),
        "the binary version of CIFAR-10, by Krizhevsky, Nair and Hinton",
    ),
    "20newsgroups": _DataSet(
        "20news-bydate.tar.gz",
        (
            _File(
                "20news-bydate.tar.gz",
                "http://qwone.com/~jason/20Newsgroups/20news-bydate.tar.gz",
                "8ed3bdad4b4132d2f328c8b544afc5dca44edb9ea37e667ba0a673efe12d9c6e",
            ),
        ),
        "Ken Lang's 20 Newsgroups, as split by Jason Rennie",
    ),
    "20newsgroups_standard": _DataSet(
        "20news-standard",
        tuple(
            _File(f"20news-standard/{name}")
            for name in ("docword.train.txt.gz", "docword.test.txt.gz", "vocab.txt")
        ),
        'the 20 Newsgroups counts of Srivastava and Sutton, "Autoencoding Variational Inference '
        'for Topic Models", in UCI bag-of-words format',
    ),
    "un_debates": _DataSet(
        "un-general-debates.csv.xz",
        (_File("un-general-debates.csv.xz"),),
        "the UN General Debate corpus of Baturo, Dasandi and Mikhaylov (doi:10.7910/DVN/0TJX8Y), "
        "as a table with the columns year and text",
    ),
}
NAMES = tuple(_DATA_SETS)


def data_folder(data_dir: files.StrPath | None = None) -> Path:
    """Returns `data_dir`, else the folder that `RLL_JAX_DATA_DIR` names, else the user's cache."""
    folder = data_dir or os.environ.get("RLL_JAX_DATA_DIR") or pooch.os_cache("rll_jax")
    return Path(folder).expanduser()


def locate(name: str, data_dir: files.StrPath | None = None) -> Path:
    """Returns the file or folder of a named data set, after downloading what is missing.

    Args:
        name: One of `NAMES`.
        data_dir: See `data_folder`.

    Raises:
        InputError: The name is unknown, or a file is missing and cannot be downloaded intact.
    """
    if name not in _DATA_SETS:
        raise InputError(f"No data set is named {name!r}. The names are {', '.join(NAMES)}.")
    data_set, folder = _DATA_SETS[name], data_folder(data_dir)
    missing = [file for file in data_set.files if not (folder / file.path).is_file()]
    for done, file in enumerate(missing):
        problem = _download(file, folder) if file.url else "it is not offered for download"
        if problem:
            wanted = "; ".join(
                f"{other.url or Path(other.path).name} at {folder / other.path}"
                for other in missing[done:]
            )
            raise InputError(
                f"{name} is not in {folder}, and {problem}. It is {data_set.origin}. "
                f"Put {wanted}. Or name the folder that has it with --data_dir."
            )
    return folder / data_set.path


def content_sum(path: Path, *, is_archive: bool = False) -> str:
    """Returns a SHA-256 of what a file holds, which packing it afresh leaves alone."""
    with files.open_binary(path) as binary:
        if not is_archive:
            return hashlib.sha256(binary.read()).hexdigest()
        sums = []
        with tarfile.open(fileobj=binary, mode="r|") as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    digest = hashlib.sha256(content.read()).hexdigest()
                    sums.append(f"{member.name.removeprefix('./')} {digest}\n")
    return hashlib.sha256("".join(sorted(sums)).encode(errors="replace")).hexdigest()


def _download(file: _File, folder: Path) -> str | None:
    """Fetches one file, which appears only once it is checked. Returns what went wrong, if so."""
    fetch = pooch.HTTPDownloader(progressbar=True, timeout=30)

    def fetch_and_check(url: str, temporary: str, registry: None) -> None:
        fetch(url, temporary, registry)
        is_archive = files.logical_suffix(file.path) == ".tar"
        if content_sum(Path(temporary), is_archive=is_archive) != file.content_sum:
            raise InputError("wrong content")

    target = folder / file.path
    # pooch compares packed bytes, and would log the sum that it was not given.
    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        pooch.retrieve(file.url, None, target.name, target.parent, downloader=fetch_and_check)
    except (InputError, tarfile.TarError):
        return f"what {file.url} sent does not match the data set's checksum"
    except OSError as error:
        return f"the download failed ({error.strerror or type(error).__name__})"
    finally:
        logger.disabled = was_disabled
    return None
