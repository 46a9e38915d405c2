"""Mends the words that a hyphen divides at the end of a line."""

import functools
import re
from collections.abc import Callable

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
_WITHIN_WORD = regex.compile(r"(?<=[\p{L}\p{N}]\p{M}*-?)")
# A hyphen before one of these stands for a part that comes later: "pre- and post-war".
_CONJUNCTIONS = ("and", "or", "und", "oder", "og", "och", "eller")


def mend(text: str) -> str:
    r"""Spells each divided word as the text mostly does within a line, with or without a hyphen.

    >>> mend("Long-\nterm infra-\nstructure needs long-term Anglo-\nSaxon loans")
    'Long-term infrastructure needs long-term Anglo-Saxon loans'
    """
    ends = [at_end.finditer(text) for x, at_end in _HYPHENS_AT_ENDS.items() if x in text]
    if not (places := sorted(match.start() for matches in ends for match in matches)):
        return text
    count = functools.cache(functools.partial(_count, _key(text)))

    def mended(match: regex.Match[str]) -> str:
        word = match.string[match.start() : match.starts("hyphen")[0]]
        for hyphen, part in zip(match.captures("hyphen"), match.captures("part"), strict=True):
            word += part if hyphen == "\N{SOFT HYPHEN}" else _joint(word, part, count) + part
        return word

    pieces: list[str] = []
    done = 0
    for place in places:
        if place < done:
            continue
        # `_DIVIDED` is slow to pass over other words, so it starts just before the hyphen.
        match = _DIVIDED.search(text, max(done, text.rfind(" ", done, place)))
        if match is None:
            break
        pieces += text[done : match.start()], mended(match)
        done = match.end()
    return "".join([*pieces, text[done:]])


def _joint(left: str, right: str, count: Callable[[str], int]) -> str:
    """What stands between the end of one line and the start of the next."""
    with_hyphen, without = count(_key(f"{left}-{right}")), count(_key(left + right))
    if with_hyphen != without:
        return "-" if with_hyphen > without else ""
    if right in _CONJUNCTIONS:
        return "- "
    is_compound = "-" in _key(left + right) or len(left) == 1
    has_number = left[-1].isdigit() or right[0].isdigit()
    changes_case = left.isupper() != right[0].isupper()  # As "Anglo-Saxon" and "EU-wide" do.
    return "-" if is_compound or has_number or changes_case else ""


def _count(text: str, key: str) -> int:
    """How often a text has a key as a whole word. Searching is quicker than cutting it all up."""
    count, start = 0, -1
    while (start := text.find(key, start + 1)) >= 0:
        word = _WORD.match(text, start)
        count += bool(word and word[0] == key and not _WITHIN_WORD.match(text, start))
    return count


def _key(word: str) -> str:
    # How a capital sigma is lowered depends on what follows it, even in the next word.
    return word.lower().replace("ς", "σ").replace("‐", "-")
