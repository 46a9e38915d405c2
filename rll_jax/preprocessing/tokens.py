"""Cuts raw text into words that make readable topics."""

import unicodedata
from collections.abc import Iterable

import regex

from rll_jax.errors import InputError

# Combining marks and joiners belong to the word: Hindi and Persian fall apart without them.
_WORD = regex.compile(r"[\p{L}\p{N}](?:[\p{L}\p{N}\p{M}]|[-_'\u200c\u200d]\p{L})*+")
_CONTRACTION = regex.compile(r"^.*n't$|(?:'(?:s|d|m|ll|re|ve))+$|^(?:[cdjlmnst]|qu|dell|all)'")
_NOT_PROSE = regex.compile(
    r"(?:https?|ftp)://[!-~]*+|\bwww\.[!-~]*+"  # links
    r"|(?<![\w.+%!$-])[\w.+%!$-]++@[\w.-]++"  # e-mail addresses and message identifiers
    r"|(?<![\w.-])(?:[\w-]++\.)+?(?:com|edu|gov|net|org)\b[!-~]*+"  # host names
    r"|</?[a-z]++/?>|&[a-z]++;|\x1b\[[0-9;]*+m"  # HTML tags, entities and terminal colours
)
_SYMBOLS = regex.compile(r"[#$%&*+<=>@\\^`|~]+")
_TYPOGRAPHY = str.maketrans(
    {"’": "'", "‐": "-", "‑": "-", "\N{SOFT HYPHEN}": None}
    | {ligature: unicodedata.normalize("NFKC", ligature) for ligature in "ﬀﬁﬂﬃﬄ"}
)
_TURKIC = regex.compile("[İıĞğ]")
_TURKIC_CAPITALS = str.maketrans("İI", "iı")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}]{8}")

# scikit-learn's list holds some words that name a subject, and lacks some that name none.
_CONTENT_WORDS = "amount bill call cry detail fire front interest mill system thick thin"
_FILLER_WORDS = (
    "al cant did didnt does doesnt doing dont got having im isnt ive just let like mr mrs ok "
    "really said say says shall thats ve writes wrote yes"
)


def tokenize(text: str) -> list[str]:
    """Returns the lower-case words of a text, in any script that puts spaces between words.

    Numbers, single letters, English contractions, links, e-mail addresses and encoded
    attachments are left out. No rule looks across white space, so callers may cache the result
    for each run of other characters.

    >>> tokenize("Zoë's 2 co-workers didn't write to zoe@example.org about CO2.")
    ['zoë', 'co-workers', 'write', 'to', 'about', 'co2']
    """
    return _tokenize_lowered(" ".join(map(lower, normalize(text).split())))


def tokenize_version_1(text: str) -> list[str]:
    """`tokenize` for the models of format version 1, which knew only English capitals."""
    return _tokenize_lowered(text.lower())


def lower(word: str) -> str:
    """Lowers a word. One with a letter that only Turkic languages have follows their rule for I.

    >>> lower("İstanbul"), lower("Işık"), lower("India")
    ('istanbul', 'ışık', 'india')
    """
    return (word.translate(_TURKIC_CAPITALS) if _TURKIC.search(word) else word).lower()


def fold(word: str) -> str:
    """Returns what all of a word's letter cases share: STRASSE and Straße give the same."""
    return normalize(lower(normalize(word)).casefold())


def _tokenize_lowered(text: str) -> list[str]:
    words = []
    for run in normalize(text).translate(_TYPOGRAPHY).split():
        if run.isalpha():
            words.append(run)
        elif len(_SYMBOLS.findall(run)) < 5:
            found = _WORD.findall(_NOT_PROSE.sub(" ", run))
            words.extend(_CONTRACTION.sub("", word) if "'" in word else word for word in found)
    # One character can be a word in a script that has no letter case.
    return [word for word in words if word[:1].isalpha() and (word[1:] or not word.islower())]


def normalize(word: str) -> str:
    """Gives one spelling to a word whose accents may be composed or separate characters."""
    return unicodedata.normalize("NFC", word)


def is_unsegmented(word: str) -> bool:
    """Tells whether a "word" is more likely a whole clause of Chinese, Japanese or Thai."""
    return _UNSPACED.search(word) is not None


def stop_list(stop_words: str | Iterable[str] | None) -> frozenset[str]:
    """Returns the folded words to leave out.

    Args:
        stop_words: "english", the words themselves, or None for none.

    Raises:
        InputError: If a string other than "english" is given.
    """
    if stop_words is None:
        return frozenset()
    if not isinstance(stop_words, str):
        return frozenset(fold(word.strip()) for word in stop_words)
    if stop_words != "english":
        raise InputError(
            f"`stop_words` is {stop_words!r}; give 'english', None or a list of words."
        )
    # Importing scikit-learn takes a second, which applying a saved vocabulary need not spend.
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return ENGLISH_STOP_WORDS.difference(_CONTENT_WORDS.split()).union(_FILLER_WORDS.split())
