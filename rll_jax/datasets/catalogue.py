"""The data sets that have a name: where each lies, and how it is read and split."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rll_jax import notes
from rll_jax.datasets import downloads, imbalance, sample_corpus
from rll_jax.datasets.downloads import DataFile
from rll_jax.io import arrays, corpora, files, text_folders


class Stored(NamedTuple):
    """A data set in the data folder.

    Attributes:
        path: The file or folder to read.
        files: All that must be there.
        origin: Whose it is.
        columns: Of a table of texts, the columns to read unless the user names others.
        read: What reads a corpus that the usual readers would misread.
    """

    path: str
    files: tuple[DataFile, ...]
    origin: str
    columns: Mapping[str, str] = {}
    read: Callable[[Path], corpora.Corpora] | None = None


def locate(name: str, data_dir: files.StrPath | None = None) -> Path:
    """Returns the file or folder of a stored data set, after downloading what is missing."""
    stored, folder = (STORED_IMAGES | STORED_TEXTS)[name], downloads.data_folder(data_dir)
    downloads.ensure(name, stored.files, stored.origin, folder)
    return folder / stored.path


def _digits(labelled: bool) -> arrays.Splits:
    from sklearn import datasets  # Slow to import.

    digits = datasets.load_digits()
    pixels, labels, classes = digits.images / 16, digits.target, np.arange(10)
    if not labelled:  # With no labels, there is no reason to unbalance them.
        return arrays.Split(pixels), None
    rare, common, tested = 5, 120, 50
    test = imbalance.draw(labels, classes, np.full(10, tested), seed=0)
    rest = np.setdiff1d(np.arange(len(labels)), test)
    train = rest[imbalance.draw(labels[rest], classes, np.repeat([rare, common], 5), seed=0)]
    notes.add(
        f"scikit-learn's digits were made imbalanced: training has {rare} images of each of 0 to 4 "
        f"and {common} of each of 5 to 9; the test set has {tested} of every digit."
    )
    return arrays.Split(pixels[train], labels[train]), arrays.Split(pixels[test], labels[test])


def _sample() -> corpora.Corpora:
    texts, years, groups = sample_corpus.generate()
    notes.add("The sample corpus is generated from lists of words; its texts mean nothing.")
    return corpora.Corpus(texts, ids=corpora.numbered(len(texts)), times=years, groups=groups), None


def _newsgroups(path: Path) -> corpora.Corpora:
    """The messages without their headers, which name the group."""
    with files.listing(path) as listing, notes.collect(pass_on=False):
        messages = text_folders.read_texts(path, listing, "latin-1")
    return corpora.from_files({name: text.partition("\n\n")[2] for name, text in messages.items()})


_MNIST_URL = "https://storage.googleapis.com/cvdf-datasets/mnist"
_MNIST_SUMS = {
    "train-images-idx3": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}

BUILT_IN_IMAGES = {"digits": _digits}
BUILT_IN_TEXTS = {"sample": _sample}
STORED_IMAGES = {
    "mnist": Stored(
        "mnist",
        tuple(
            DataFile(f"mnist/{name}-ubyte.gz", f"{_MNIST_URL}/{name}-ubyte.gz", sha256)
            for name, sha256 in _MNIST_SUMS.items()
        ),
        "MNIST, by LeCun, Cortes and Burges",
    ),
    "cifar10": Stored(
        "cifar-10-batches-bin",
        tuple(
            DataFile(f"cifar-10-batches-bin/{name}.bin")
            for name in (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
        ),
        "the binary version of CIFAR-10, by Krizhevsky, Nair and Hinton",
    ),
}
STORED_TEXTS = {
    "20newsgroups": Stored(
        "20news-bydate.tar.gz",
        (
            DataFile(
                "20news-bydate.tar.gz",
                "https://ndownloader.figshare.com/files/5975967",  # scikit-learn's copy.
                "8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
            ),
        ),
        "Ken Lang's 20 Newsgroups, as split by Jason Rennie",
        read=_newsgroups,
    ),
    "20newsgroups_standard": Stored(
        "20news-standard",
        tuple(
            DataFile(f"20news-standard/{name}")
            for name in ("docword.train.txt.gz", "docword.test.txt.gz", "vocab.txt")
        ),
        'the 20 Newsgroups counts of Srivastava and Sutton, "Autoencoding Variational Inference '
        'for Topic Models", in UCI bag-of-words format',
    ),
    "un_debates": Stored(
        "un-general-debates.csv.xz",
        (DataFile("un-general-debates.csv.xz"),),
        "the UN General Debate corpus of Baturo, Dasandi and Mikhaylov (doi:10.7910/DVN/0TJX8Y), "
        "as a table with the columns year and text",
        columns={"text_column": "text", "time_column": "year"},
    ),
}
