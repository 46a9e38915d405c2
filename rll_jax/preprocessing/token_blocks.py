"""Documents' words as arrays, a block at a time, so that no token becomes a Python object.

Arrow cuts texts at white space and numbers the distinct pieces, on all cores. Python then reads
only the pieces that it has not met before.
"""

import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from rll_jax import iterators
from rll_jax.errors import InputError

_BLOCK_SIZE = 4 << 20
_CACHE_ENTRIES = 1 << 19
_CACHE_KEY_LENGTH = 40


class Pieces(NamedTuple):
    """D texts, cut at ASCII's white space.

    Attributes:
        distinct: Each different piece, in UTF-8.
        places: The texts' pieces one after another, as places in `distinct`.
        offsets: [D + 1] where each text starts among those.
    """

    distinct: pa.Array
    places: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        """Cuts texts up."""
        encoded = pa.array([x.encode(errors="surrogatepass") for x in texts], pa.binary())
        cut = pc.ascii_split_whitespace(encoded.view(pa.string()))
        numbered = cut.values.view(pa.binary()).dictionary_encode()
        return cls(numbered.dictionary, numbered.indices.to_numpy(), cut.offsets.to_numpy())

    def replaced(self, distinct: pa.Array) -> Self:
        """With another piece for each distinct one. Those that are then equal become one."""
        numbered = distinct.dictionary_encode()
        places = numbered.indices.to_numpy()[self.places]
        return self._replace(distinct=numbered.dictionary, places=places)


class Block(NamedTuple):
    """Documents as rows of pieces, and pieces as rows of a vocabulary's columns.

    Attributes:
        places: See `Pieces`.
        offsets: See `Pieces`.
        columns: The columns of each distinct piece's words, one piece after another.
        starts: Where each piece starts among those, and where the last ends.
    """

    places: np.ndarray
    offsets: np.ndarray
    columns: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, packed: Sequence[bytes], pieces: Pieces | None = None) -> Self:
        """Takes the packed columns of each distinct piece, or else of each whole document."""
        starts = np.append(0, np.fromiter(map(len, packed), int, len(packed)).cumsum() // 4)
        places = pieces.places if pieces else np.arange(len(packed))
        offsets = pieces.offsets if pieces else np.arange(len(starts))
        return cls(places, offsets, np.frombuffer(b"".join(packed), np.int32), starts)

    def counts(self, width: int = 0) -> sparse.csr_matrix:
        """[D, at least `width`] how often each column occurs in each document."""
        width = max(width, self.columns.max(initial=0) + 1)
        words = _ones(self.columns, self.starts, width)
        return _ones(self.places, self.offsets, words.shape[0]) @ words

    def in_order(self) -> list[np.ndarray]:
        """Each document's columns in reading order."""
        sizes = np.diff(self.starts)[self.places]
        ends = np.append(0, sizes.cumsum())
        sources = np.repeat(self.starts[self.places] - ends[:-1], sizes) + np.arange(ends[-1])
        return np.split(self.columns[sources], ends[self.offsets[1:]])[:-1]


class ColumnCache(dict[Any, bytes]):
    """Remembers the packed columns of each piece, so that a repeated one costs one look-up."""

    def __init__(self, find: Callable[[Any], Iterable[int | None]], kind: type = str) -> None:
        self._find, self._kind = find, kind

    def __missing__(self, piece: Any) -> bytes:
        if not isinstance(piece, self._kind):
            raise InputError(f"Tokens must be strings, not {piece!r}; pass counts as a CSR matrix.")
        columns = array.array("i", [x for x in self._find(piece) if x is not None]).tobytes()
        if len(self) >= _CACHE_ENTRIES:
            self.clear()
        if len(piece) <= _CACHE_KEY_LENGTH:  # type: ignore[arg-type]
            self[piece] = columns
        return columns

    def columns(self, pieces: Iterable[Any]) -> bytes:
        """The packed columns of a whole document."""
        return b"".join(map(self.__getitem__, pieces))


def batched(documents: Iterable[Any]) -> Iterator[list[Any]]:
    """Gathers documents into blocks, of which there is at least one."""
    return iterators.grouped(documents, lambda document: 8 + len(document), _BLOCK_SIZE)


def _ones(columns: np.ndarray, starts: np.ndarray, width: int) -> sparse.csr_matrix:
    entries = np.ones(len(columns), np.int32), columns, starts
    return sparse.csr_matrix(entries, shape=(len(starts) - 1, width))
