"""Training examples that do not fit in memory: on disk, and read back a window at a time.

Each part of the data is dealt at random among the windows. So a window is a fair sample of all the
data however that was sorted, and is the same on any number of hosts. A host stores its own parts.
"""

import array
import hashlib
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator

import numpy as np
import safetensors.numpy

from rll_jax.training import processes

# Arrays that are joined along their first axis.
Arrays = dict[str, np.ndarray]


class Spill:
    """The examples beyond the sample that a model is given. `add` them all, and then `finish`.

    Attributes:
        windows: How many there are. Each is trained on with its slice of the sample.
        count: The examples of all hosts.
        digest: A sum of them, which a resumed run must have too.
    """

    def __init__(self, windows: int) -> None:
        self.windows, self.count, self.digest = windows, 0, ""
        self._file = tempfile.TemporaryFile()  # noqa: SIM115, since it lives as long as this does.
        weakref.finalize(self, self._file.close)
        self._ends = array.array("q", [0])
        self._parts: list[tuple[str, int, str]] = []

    def add(self, key: str, count: int, take: Callable[[np.ndarray], Arrays]) -> None:
        """Stores a part of so many examples, given what makes arrays of some of them."""
        rng, digest = np.random.default_rng(zlib.crc32(key.encode())), hashlib.sha256()
        pieces = np.array_split(rng.permutation(count), self.windows)
        for number in rng.permutation(self.windows):
            named = {f"{key} {k}": np.ascontiguousarray(x) for k, x in take(pieces[number]).items()}
            digest.update(payload := safetensors.numpy.save(named))
            self._ends.append(self._ends[-1] + self._file.write(payload))
        self._parts.append((key, count, digest.hexdigest()))

    def finish(self) -> None:
        """Agrees with the other hosts on what has been stored."""
        parts = sorted(tuple(x) for own in processes.together(lambda: self._parts) for x in own)
        self.count = sum(count for _, count, _ in parts)
        self.digest = hashlib.sha256(repr(parts).encode()).hexdigest()

    def window(self, turn: int) -> Arrays:
        """Reads the window whose turn it is. All hosts must ask together."""
        own: Arrays = {}
        for place in range(turn % self.windows, len(self._ends) - 1, self.windows):
            self._file.seek(start := self._ends[place])
            own |= safetensors.numpy.load(self._file.read(self._ends[place + 1] - start))
        pieces: dict[str, list[np.ndarray]] = {}
        for name, piece in processes.pooled(own).items():
            pieces.setdefault(name.partition(" ")[2], []).append(piece)
        return {name: np.concatenate(some) for name, some in pieces.items()}

    def beside(self, turn: int, rows: np.ndarray) -> np.ndarray:
        """Those of some rows of the sample that go with a turn's window."""
        return rows[turn % self.windows :: self.windows]


def stretches(
    rest: Spill | None, epoch: int, steps: int, batch_size: int, sampled: int
) -> Iterator[tuple[int, int, slice]]:
    """For epochs of so many steps: each window's turn in one, its steps, and those in the epoch.

    With no `rest`, an epoch is one turn.
    """
    length = -(-(rest.count + sampled) // (rest.windows * batch_size)) if rest else steps
    first, last = epoch * steps, (epoch + 1) * steps
    for turn in range(first // length, -(-last // length)):
        yield turn, length, slice(max(first - turn * length, 0), last - turn * length)
