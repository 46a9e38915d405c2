"""Names, merges, splits and drops: a view of a model's topics that leaves its parameters alone."""

import dataclasses
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from rll_jax.errors import InputError, quoted

Topic = int | str


@dataclasses.dataclass(frozen=True)
class Edits:
    """The topics that a user sees.

    Attributes:
        members: The atoms that make up each; see `assignments`.
        given: The name that each was given, or "".
    """

    members: Sequence[list[int]]
    given: Sequence[str]

    def __post_init__(self) -> None:
        if not self.members:
            raise InputError("That would drop every topic.")
        names = self.names
        if len(set(names)) < len(names):
            raise InputError(f"Two topics would be named {max(names, key=names.count)!r}.")

    @classmethod
    def none(cls, count: int, names: Iterable[str] = ()) -> Self:
        """The topics as they were fitted, of which the first may have names."""
        return cls([[k] for k in range(count)], [*names, *[""] * count][:count])

    @property
    def names(self) -> list[str]:
        """Each topic's name; by default "topic_0", "topic_1" and so on."""
        return [name or f"topic_{k}" for k, name in enumerate(self.given)]

    def number(self, topic: Topic) -> int:
        """The place of a topic that is given by number or name."""
        if isinstance(topic, numbers.Integral) and 0 <= int(topic) < len(self.members):
            return int(topic)
        if isinstance(topic, str) and topic in self.names:
            return self.names.index(topic)
        given = quoted(filter(None, self.given))
        named = f", and some are named {given}" if given else ""
        raise InputError(
            f"There is no topic {topic!r}; they run from 0 to {len(self.members) - 1}{named}."
        )

    def renamed(self, names: Mapping[Any, str] | list[str]) -> Self:
        """With other names for some topics, or with a list of them for all."""
        if isinstance(names, list) and len(names) == len(self.members):
            names = dict(enumerate(names))
        if not isinstance(names, Mapping):
            raise InputError("Give the names by their topics, as in {3: 'Climate'}.")
        new = {self.number(topic): str(name).strip() for topic, name in names.items()}
        return type(self)(self.members, [new.get(k, x) for k, x in enumerate(self.given)])

    def regrouped(
        self, merges: Iterable[Iterable[Topic]] = (), drops: Topic | Iterable[Topic] = ()
    ) -> Self:
        """Each merged topic takes the lowest of its places, and the others close up."""
        groups = [sorted(self._numbers(group)) for group in merges]
        used = [*self._numbers(drops), *(k for group in groups for k in group)]
        if len(set(used)) < len(used):
            raise InputError(f"Topic {max(used, key=used.count)} is merged or dropped twice.")
        if any(len(group) < 2 for group in groups):
            raise InputError("A merge needs two topics or more, as in [3, 7] or 3+7.")
        groups = sorted(groups + [[k] for k in range(len(self.members)) if k not in used])
        return type(self)(
            [[x for k in group for x in self.members[k]] for group in groups],
            [next(filter(None, (self.given[k] for k in group)), "") for group in groups],
        )

    def split(self, topic: int, parts: Sequence[int]) -> Self:
        """With some atoms in a topic's place. The parts of "Trade" are "Trade 1", "Trade 2"."""
        members, given, name = list(self.members), list(self.given), self.given[topic]
        members[topic : topic + 1] = [[atom] for atom in parts]
        given[topic : topic + 1] = [name and f"{name} {k + 1}" for k in range(len(parts))]
        return type(self)(members, given)

    def with_topics(self, fitted: int, count: int) -> Self:
        """With so many more fitted topics, which come last for the user and before any parts."""
        members = [shifted(atoms, fitted, count) for atoms in self.members]
        members += [[atom] for atom in range(fitted, fitted + count)]
        return type(self)(members, [*self.given, *[""] * count])

    def _numbers(self, topics: Topic | Iterable[Topic]) -> set[int]:
        listed: Any = [topics] if np.isscalar(topics) else topics
        return set(map(self.number, listed))

    def proportions(self, fitted: np.ndarray) -> np.ndarray:
        """From [D, atoms] to [D, topics]. Nothing takes a dropped one's place."""
        if len(self.members) == fitted.shape[1]:
            return fitted
        return np.stack([fitted[:, members].sum(1) for members in self.members], 1)

    def mixed(self, values: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Averages [..., atoms, n] values, by the atoms' [..., atoms] sizes."""
        if len(self.members) == tokens.shape[-1]:
            return values
        return np.stack([_mean(values[..., x, :], tokens[..., x]) for x in self.members], -2)


def shifted(atoms: Sequence[int], fitted: int, count: int) -> list[int]:
    """The numbers of some atoms, once `count` more topics follow the `fitted` ones."""
    return [atom if atom < fitted else atom + count for atom in atoms]


def _mean(values: np.ndarray, tokens: np.ndarray) -> Any:
    """[..., n] the weighted mean of [..., topics, n] values. An empty period weighs all alike."""
    weights = tokens[..., None] + np.float32(1e-6)
    return (values * (weights / weights.sum(-2, keepdims=True))).sum(-2)
