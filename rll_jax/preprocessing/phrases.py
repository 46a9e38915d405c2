"""Entries of a vocabulary that are several words long: finding them, and counting them."""

import collections
import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable

import regex

from rll_jax.preprocessing import tokens

_PUNCTUATION = "\"'.,:;!?()[]{}*_«»“”„‘’¿¡…"
_LONGEST = 5
_LEAST_COUNT = 5
_LEAST_NPMI = 0.5
_MOST_TOKENS = 2_000_000
# A phrase that is nearly always a part of a longer one is none by itself.
_MOST_NESTED_SHARE = 0.8
# The mark of a list item, or the line under a heading, is no word and so ends a phrase by itself.
_PASSAGE_END = regex.compile(
    r"\n[^\S\n]*+\n|\u2029"
    r"|^ {0,3}#{1,6}[ \t].*+\K\n"  # a Markdown heading
    r"|^(?=.* \| ).*+\K\n"  # a row of a table
    r"|^[ \t]*+(?:[-*+•]|\d[\d.]*[.)]|\d+(?:\.\d+)+)[ \t].{1,40}\K\n(?=\p{Lu})",  # a short item
    regex.MULTILINE,
)
_WRAPPED_QUOTE = regex.compile(r"^(>[> ]*+)\S.*+(?:\n\1[^>\s].*+)++", regex.MULTILINE)


def passages(text: str) -> list[str]:
    r"""Cuts a text where a paragraph, heading or list item ends, and not where a line wraps.

    >>> passages("# Summary\nSea\nlevel\n\nFarmers")
    ['# Summary', 'Sea\nlevel', 'Farmers']
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = _WRAPPED_QUOTE.sub(lambda quote: quote[0].replace(f"\n{quote[1]}", "\n"), text)
    return _PASSAGE_END.split(text)


class Phrases:
    """The longest phrase that starts at a word takes all of its words.

    Punctuation may stand around a phrase, and ends one: "climate. Change" holds none.

    >>> Phrases(["sea", "sea level"], str.lower).mark("The (Sea level) rose".split())
    ['The', 'sea level', 'rose']

    Args:
        words: A vocabulary. Entries of one word are passed over.
        fold: Gives the form in which words are compared.
    """

    def __init__(self, words: Iterable[str], fold: Callable[[str], str]) -> None:
        self._fold = fold
        self._entries: dict[str, str] = {}
        self._longest: dict[str, int] = {}
        for entry in words:
            if len(parts := entry.split()) > 1:
                phrase = " ".join(map(fold, parts)).strip(_PUNCTUATION)
                self._entries.setdefault(phrase, entry)
                first = phrase.partition(" ")[0]
                self._longest[first] = max(self._longest.get(first, 0), len(parts))

    def __len__(self) -> int:
        return len(self._entries)

    def mark(self, pieces: list[str]) -> list[str]:
        """The pieces of a text, with each phrase made one, as the vocabulary spells it."""
        if not self:
            return pieces
        folded = list(map(_cached(self._fold), pieces))
        marked, done = [], 0
        for start, first in enumerate(folded):
            if start >= done and (longest := self._longest.get(first.lstrip(_PUNCTUATION))):
                for end in range(start + longest, start + 1, -1):
                    if entry := self._entries.get(" ".join(folded[start:end]).strip(_PUNCTUATION)):
                        marked += [*pieces[done:start], entry]
                        done = end
                        break
        return marked + pieces[done:]


def find(texts: Iterable[list[str]], stopped: Collection[str], most: int) -> list[str]:
    """The commonest runs of words that stay together wherever one cuts them in two.

    Stop words may stand inside a phrase, as in "rule of law", and are passed over at a cut.

    Args:
        texts: The pieces of each passage. Those after the first two million are not read.
        stopped: Folded stop words.
        most: How many to return.
    """
    stream, plain = [], functools.cache(plain_words)
    for pieces in texts:
        stream += [word for piece in [*pieces, "."] for word in plain(piece)]
        if len(stream) > _MOST_TOKENS:
            break
    is_edge = {word: bool(word) and tokens.fold(word) not in stopped for word in set(stream)}
    counts = collections.Counter(
        run
        for length in range(1, _LONGEST + 1)
        for run in zip(*(stream[k:] for k in range(length)), strict=False)
        if is_edge[run[0]] and is_edge[run[-1]] and all(run)
    )

    def npmi(run: tuple[str, ...]) -> float:
        edges = [k for k, word in enumerate(run) if is_edge[word]]
        apart = max(
            counts[run[: left + 1]] * counts[run[right:]]
            for left, right in itertools.pairwise(edges)
        )
        return math.log(counts[run] * len(stream) / apart) / math.log(len(stream) / counts[run])

    runs = {run for run, count in counts.items() if len(run) > 1 and count >= _LEAST_COUNT}
    nested = {
        part
        for run in runs
        for part in (run[i:j] for i in range(len(run)) for j in range(i + 2, len(run) + 1))
        if part != run and counts[run] > _MOST_NESTED_SHARE * counts[part]
    }
    ranked = sorted(runs - nested, key=lambda run: (-counts[run], run))
    return [" ".join(run) for run in ranked if npmi(run) >= _LEAST_NPMI][:most]


def plain_words(piece: str) -> list[str]:
    """A piece's word, with "" wherever a phrase must end."""
    bare = piece.strip(_PUNCTUATION)
    word = tokens.lower(bare)
    if not word[:1].isalnum() or tokens.tokenize(piece) != [word]:
        return [""]
    before = [""] if piece[0] != bare[0] else []
    after = [""] if piece[-1] != bare[-1] else []
    return [*before, word, *after]


@functools.cache
def _cached(fold: Callable[[str], str]) -> Callable[[str], str]:
    return functools.lru_cache(1 << 17)(fold)
