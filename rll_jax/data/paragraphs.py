"""Cuts a long text into pieces of about a paragraph."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable

_NOT_AFTER_TITLE = r"(?<!\bMr\.)(?<!\bMrs\.)(?<!\bMs\.)(?<!\bDr\.)(?<!\bSt\.)"
_CLOSERS = r"[\"'”’»)\]」]{0,3}"
_END = rf"[.!?।؟。！？]{_NOT_AFTER_TITLE}{_CLOSERS}"

_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n\s*+")
_LINE_END = re.compile(rf"{_END}[^\S\n]*+\n")
_SENTENCE = re.compile(rf"{_END}(?:\s|(?<=[。！？」]))")
_SPACE = re.compile(r"\s")


def cut(text: str, min_characters: int, max_characters: int) -> list[str]:
    """Returns at least one piece; together they hold all the words, in order.

    The text is cut at blank lines. A piece over `max_characters` is cut again at line ends that
    follow a sentence, then into runs of sentences, then of words. A piece under `min_characters`,
    such as a heading, joins the next.
    """
    ends = (gap.end() for gap in _BLANK_LINE.finditer(text))
    pieces = _cut_at(text, ends, min_characters)
    half = max_characters // 2
    for boundary, least in (_LINE_END, min_characters), (_SENTENCE, half), (_SPACE, half):
        pieces = [
            part
            for piece in pieces
            for part in (
                _cut_at(piece, (match.end() for match in boundary.finditer(piece)), least)
                if len(piece) > max_characters
                else [piece]
            )
        ]
    return pieces


def _cut_at(text: str, positions: Iterable[int], least: int) -> list[str]:
    """Cuts at each position that leaves `least` characters on either side."""
    cuts, last = [0], len(text.rstrip()) - least
    for position in positions:
        if cuts[-1] + least <= position <= last:
            cuts.append(position)
    pieces = (text[start:stop].strip() for start, stop in itertools.pairwise([*cuts, len(text)]))
    return [piece for piece in pieces if piece] or [""]
