"""Mends the words that a hyphen divides at the end of a line."""

import collections
import functools
import re

import regex

_LINE_END = r"[^\S\r\n]*+(?:\r\n?|\n)[^\S\r\n]*+"
# `re` finds a pattern that starts with one fixed character many times as fast as any other.
_HYPHENS_AT_ENDS = {x: re.compile(rf"{x}(?<=[^\s-].){_LINE_END}[^\W_]") for x in "-‐\xad"}
_PART = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*+"
_WORD = regex.compile(rf"{_PART}(?:[-‐]{_PART})*+")
# A word, with all the parts of it that lie on later lines.
_DIVIDED = regex.compile(
    rf"{_WORD.pattern}(?:(?:(?P<hyphen>[-‐\xad]){_LINE_END}(?P<part>{_WORD.pattern}))++|(*SKIP)(*F))"
)
# A hyphen before one of these stands for a part that comes later: "pre- and post-war".
_CONJUNCTIONS = ("and", "or", "und", "oder", "og", "och", "eller")


class _Spellings:
    """How often a text has each `_key`. It is seldom necessary to cut the text into words."""

    def __init__(self, text: str) -> None:
        self._text, self._folded = text, text.casefold().replace("‐", "-")

    def __getitem__(self, key: str) -> int:
        return self._counts[key] if key.casefold() in self._folded else 0

    @functools.cached_property
    def _counts(self) -> collections.Counter[str]:
        counts: collections.Counter[str] = collections.Counter()
        for piece, count in collections.Counter(self._text.split()).items():
            for word in [piece] if piece.isalpha() else _WORD.findall(piece):
                counts[_key(word)] += count
        return counts


def mend(text: str) -> str:
    r"""Spells each divided word as the text mostly does within a line, with or without a hyphen.

    >>> mend("Long-\nterm infra-\nstructure needs long-term Anglo-\nSaxon loans")
    'Long-term infrastructure needs long-term Anglo-Saxon loans'
    """
    if not _may_divide(text):
        return text
    spellings = _Spellings(text)

    def mended(match: regex.Match[str]) -> str:
        word = match.string[match.start() : match.starts("hyphen")[0]]
        for hyphen, part in zip(match.captures("hyphen"), match.captures("part"), strict=True):
            word += part if hyphen == "\N{SOFT HYPHEN}" else _joint(word, part, spellings) + part
        return word

    paragraphs = text.split("\n\n")
    return "\n\n".join(_DIVIDED.sub(mended, x) if _may_divide(x) else x for x in paragraphs)


def _may_divide(text: str) -> bool:
    return any(x in text and at_end.search(text) for x, at_end in _HYPHENS_AT_ENDS.items())


def _joint(left: str, right: str, spellings: _Spellings) -> str:
    """What stands between the end of one line and the start of the next."""
    with_hyphen, without = spellings[_key(f"{left}-{right}")], spellings[_key(left + right)]
    if with_hyphen != without:
        return "-" if with_hyphen > without else ""
    if right in _CONJUNCTIONS:
        return "- "
    is_compound = "-" in _key(left + right) or len(left) == 1
    has_number = left[-1].isdigit() or right[0].isdigit()
    changes_case = left.isupper() != right[0].isupper()  # As "Anglo-Saxon" and "EU-wide" do.
    return "-" if is_compound or has_number or changes_case else ""


def _key(word: str) -> str:
    return word.lower().replace("‐", "-")
