"""Finds the entries of a given vocabulary that are several words long."""

from collections.abc import Callable, Iterable, Iterator

_PUNCTUATION = "\"'.,:;!?()[]{}*_«»“”„‘’¿¡…"


class Phrases:
    """Phrases, each with its column. The longest one that starts at a word takes all of its words.

    Punctuation may stand around a phrase, and ends one: "climate. Change" holds none.

    >>> list(Phrases(["sea", "sea level"], str.lower).mark("The (Sea level) rose".split()))
    ['The', 1, 'rose']

    Args:
        words: A vocabulary. Entries of one word are passed over.
        fold: Gives the form in which words are compared.
    """

    def __init__(self, words: Iterable[str], fold: Callable[[str], str]) -> None:
        self._fold = fold
        self._columns: dict[str, int] = {}
        self._longest: dict[str, int] = {}
        for column, entry in enumerate(words):
            if len(parts := entry.split()) > 1:
                phrase = " ".join(map(fold, parts)).strip(_PUNCTUATION)
                self._columns.setdefault(phrase, column)
                first = phrase.partition(" ")[0]
                self._longest[first] = max(self._longest.get(first, 0), len(parts))

    def __bool__(self) -> bool:
        return bool(self._columns)

    def mark(self, pieces: list[str]) -> Iterator[str | int]:
        """Yields the pieces of a text, with each phrase replaced by its column."""
        folded, start = list(map(self._fold, pieces)), 0
        while start < len(pieces):
            found: str | int = pieces[start]
            for length in range(self._longest.get(folded[start].lstrip(_PUNCTUATION), 1), 0, -1):
                phrase = " ".join(folded[start : start + length]).strip(_PUNCTUATION)
                if phrase in self._columns:
                    found = self._columns[phrase]
                    break
            yield found
            start += length
