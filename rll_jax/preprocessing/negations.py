"""Joins a negation to its word, so that "does not work" counts as not_work and not as work."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import regex

from rll_jax.preprocessing import stop_lists, tokens

# Texts are told of the option if they are short, and this share of their words are negations.
_COMMON_SHARE = 0.012
_MOST_WORDS = 100


class _Rules(NamedTuple):
    """One language's.

    Attributes:
        mark: What stands for all its negations.
        negations: A pattern for them.
        fillers: Words that may stand between one and its word.
        verbs: Stop words that are worth keeping when they are negated.
        may_follow: Whether a negation that ends a clause belongs to the word before it.
    """

    mark: str
    negations: str
    fillers: str
    verbs: str = ""
    may_follow: bool = False


_RULES = {
    "en": _Rules(
        "not",
        r"not|no|never|cannot|without|\p{L}+n['’]t|(?:do|does|did|is|was|are|could|would|ca|wo)nt",
        "a an the any my be been being have had has to very really so too that as at all even ever "
        "always quite much yet still longer able seem seems seemed",
        "like get find go see do",
    ),
    "de": _Rules(
        "nicht",
        r"nicht|nie|niemals|kein(?:e[mnrs]?)?",
        "sehr so mehr wirklich ganz zu besonders immer richtig",
        "gut",
        may_follow=True,
    ),
    "nl": _Rules("niet", r"niet|nooit|geen", "erg zo meer echt heel te", "goed", may_follow=True),
    "fr": _Rules(
        "pas", r"ne|n['’]|pas|jamais|aucune?", "pas plus jamais est a ai de du très se me"
    ),
    "es": _Rules("no", r"no|nunca|sin", "es está muy tan se me lo la le ha he"),
    "it": _Rules("non", r"non|mai|senza", "è molto più si mi lo la ha ho mai"),
    "pt": _Rules("não", r"não|nunca|sem", "é está muito tão se me"),
    "ru": _Rules("не", r"не|нет|без", "очень так совсем"),
}
LANGUAGES = tuple(_RULES)


def joined(text: str, languages: Sequence[str]) -> str:
    """Writes each negation and its word as one, in those of the languages that have rules.

    >>> joined("It doesn't work, and is not very loud. Not that I mind.", ["en"])
    'It  not_work, and is  not_loud. Not that I mind.'
    """
    for code in filter(_RULES.__contains__, languages):
        text = _pattern(code).sub(functools.partial(_replacement, code), text)
    return text


def parts(word: str) -> tuple[str, str]:
    """A word's mark of negation, if it has one, and the rest.

    >>> parts("not_works"), parts("works")
    (('not_', 'works'), ('', 'works'))
    """
    mark, joint, rest = word.partition("_")
    is_marked = joint and any(mark == rules.mark for rules in _RULES.values())
    return (mark + joint, rest) if is_marked else ("", word)


def are_common(texts: Sequence[str], languages: Sequence[str]) -> bool:
    """Whether some texts are as short and as full of negations as reviews and complaints are."""
    words = sum(len(text.split()) for text in texts)
    patterns = [_pattern(code) for code in languages if code in _RULES]
    count = sum(len(pattern.findall(text)) for pattern in patterns for text in texts)
    return 0 < _COMMON_SHARE * words <= count and words <= _MOST_WORDS * len(texts)


@functools.cache
def _pattern(code: str) -> regex.Pattern[str]:
    rules = _RULES[code]
    word, gap = r"(?P<word>\p{L}[\p{L}\p{M}-]*+)", r"(?:[^\S\n]++\n?|\n|(?<=['’]))"
    negation, fillers = rf"(?:{rules.negations})", "|".join(rules.fillers.split())
    forms = [rf"{negation}{gap}(?:(?:{fillers}){gap})*+{word}"]
    if rules.may_follow:
        forms.append(rf"{word}{gap}{negation}(?:{gap}(?:{fillers}))*+(?=\s*+(?:[.,;:!?]|$))")
    return regex.compile(rf"(?<![\w'’-])(?:{'|'.join(forms)})", regex.IGNORECASE)


def _replacement(code: str, match: regex.Match[str]) -> str:
    rules, word = _RULES[code], tokens.lower(match["word"])
    is_stop = tokens.fold(word) in stop_lists.stop_words(code) and word not in rules.verbs.split()
    return match[0] if is_stop or len(word) < 2 else f" {rules.mark}_{word}"
