"""Cuts raw text into words that make readable topics."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc
import regex

# Written in capitals, these are names and no stop words.
ACRONYMS = frozenset(("IT", "UN", "US", "WHO"))

# Combining marks and joiners belong to the word: Hindi and Persian fall apart without them.
_WORD = regex.compile(r"[\p{L}\p{N}](?:[\p{L}\p{N}\p{M}]|[-_'\u200c\u200d]\p{L})*+")
_TERM = regex.compile(
    r"(?:[a-z]\.){2,}(?!\w)|[a-z](?:\.[a-z])++(?!\w)"  # U.S.
    r"|[a-z]++\+\+|[a-z]#(?!\w)|[a-z]{1,2}&[a-z](?!\w)"  # C++, C#, R&D
    r"|(?<![/.,])\d\d?/\d\d?(?![\w/])"  # 9/11
    rf"|{_WORD.pattern}(?:(?<=\p{{L}})-\d++s?(?![\w/]))?"  # G-77
)
_STARTS_WITH_DIGITS = regex.compile(r"\d\d?/\d\d?|\d{1,3}[a-df-rt-z]")  # 9/11, 5G
_ACRONYM = regex.compile(rf"[^\w@]*({'|'.join(sorted(ACRONYMS))})(?:['’]s)?[^\w@]*")
_CONTRACTION = regex.compile(r"^.*n't$|(?:'(?:s|d|m|ll|re|ve))+$|^(?:[cdjlmnst]|qu|dell|all)'")
_NOT_PROSE = regex.compile(
    r"(?:https?|ftp)://[!-~]*+|\bwww\.[!-~]*+"  # links
    r"|(?<![\w.+%!$-])[\w.+%!$-]++@[\w.-]++"  # e-mail addresses and message identifiers
    r"|(?<![\w.-])(?:[\w-]++\.)+?(?:com|edu|gov|net|org)\b[!-~]*+"  # host names
    r"|</?[a-z]++/?>|&[a-z]++;|\x1b\[[0-9;]*+m"  # HTML tags, entities and terminal colours
)
# Each match of that holds one of these.
_SIGNS = frozenset(".:@<&\x1b")
_SYMBOLS = re.compile(r"[#$%&*+<=>@\\^`|~]+")
_TYPOGRAPHY = str.maketrans(
    {"’": "'", "‐": "-", "‑": "-", "\N{SOFT HYPHEN}": None}
    | {ligature: unicodedata.normalize("NFKC", ligature) for ligature in "ﬀﬁﬂﬃﬄ"}
)
_PUNCTUATION = '"()[],.:;?!'
# In the syntax of RE2: ASCII with no letter or slash, an e-mail address, and five runs of symbols.
_NO_WORD = (
    r"^(?:[!-.0-@\[-`{-~]*|>*[<(]?[\w.+%!$-]+@[\w.-]+[>),:;]*"
    r"|(?:[!-~]*[#$%&*+<=>@\\^`|~][\w!\"'(),./:;?\[\]{}-]+){4}[#$%&*+<=>@\\^`|~][!-~]*)$"
)
_TURKIC = regex.compile("[İıĞğ]")
_TURKIC_CAPITALS = str.maketrans("İI", "iı")


def tokenize(text: str) -> list[str]:
    """Returns the lower-case words of a text, in any script that puts spaces between words.

    Numbers, single letters, English contractions, links, e-mail addresses and encoded
    attachments are left out. No rule looks across white space, so callers may cache the result
    for each run of other characters.

    >>> tokenize("Zoë's 2 co-workers didn't write to zoe@example.org about CO2.")
    ['zoë', 'co-workers', 'write', 'to', 'about', 'co2']
    >>> tokenize("The G-77, the U.S. and the WHO on 9/11, 5G and C++ in the 1990s")[1::2]
    ['g-77', 'u.s.', 'the', 'on', '5g', 'c++', 'the']
    """
    words = []
    for run in normalize(text).split():
        # Most runs are one plain word, which no other rule would touch.
        bare = run.strip(_PUNCTUATION)
        if len(bare) > 3 and bare.isascii() and bare.isalpha():
            words.append(bare.lower())
        elif not run.islower() and (acronym := _ACRONYM.fullmatch(run)):
            words.append(acronym[1])
        else:
            for word in _candidates(lower(run), _TERM):
                if _is_word(word) or _STARTS_WITH_DIGITS.fullmatch(word):
                    lacks_last_dot = "." in word and not word.endswith(".")  # As "u.s" does.
                    words.append(f"{word}." if lacks_last_dot else word)
    return words


def simplified(runs: pa.Array) -> pa.Array:
    """Fewer distinct runs of UTF-8 bytes, to each of which `tokenize` gives the words that it did.

    >>> simplified(pa.array([b">Cats,", b"(1993)", b"zoe@example.org", b"US."])).to_pylist()
    [b'cats', b'', b'', b'US.']
    """
    texts = runs.view(pa.string())
    bare = pc.ascii_trim(pc.ascii_ltrim(texts, ">"), f"{_PUNCTUATION}'-")
    lowered = pc.ascii_lower(bare)
    is_special = pc.is_in(
        lowered, pa.array(["www", "com", "edu", "gov", "net", "org", *map(str.lower, ACRONYMS)])
    )
    is_plain = pc.and_not(pc.ascii_is_alpha(bare), is_special)
    others = pc.if_else(pc.match_substring_regex(runs, _NO_WORD), b"", runs)
    return pc.if_else(is_plain, lowered.view(pa.binary()), others)


def tokenize_version_1(text: str) -> list[str]:
    """`tokenize` for the models of format version 1, which knew English capitals and no terms."""
    return list(filter(_is_word, _candidates(text.lower(), _WORD)))


def lower(word: str) -> str:
    """Lowers a word. One with a letter that only Turkic languages have follows their rule for I.

    >>> lower("İstanbul"), lower("Işık"), lower("India")
    ('istanbul', 'ışık', 'india')
    """
    is_turkic = not word.isascii() and _TURKIC.search(word)
    return (word.translate(_TURKIC_CAPITALS) if is_turkic else word).lower()


def fold(word: str) -> str:
    """Returns what all of a word's letter cases share: STRASSE and Straße give the same."""
    return word.lower() if word.isascii() else normalize(lower(normalize(word)).casefold())


def _candidates(text: str, pattern: regex.Pattern[str]) -> list[str]:
    words = []
    for run in (text if text.isascii() else normalize(text).translate(_TYPOGRAPHY)).split():
        if run.isalpha():
            words.append(run)
        elif len(run) < 9 or len(_SYMBOLS.findall(run)) < 5:
            prose = run if _SIGNS.isdisjoint(run) else _NOT_PROSE.sub(" ", run)
            matches = pattern.findall(prose)
            words.extend(_CONTRACTION.sub("", word) if "'" in word else word for word in matches)
    return words


def _is_word(word: str) -> bool:
    # One character can be a word in a script that has no letter case.
    return word[:1].isalpha() and (len(word) > 1 or not word.islower())


def normalize(word: str) -> str:
    """Gives one spelling to a word whose accents may be composed or separate characters."""
    return unicodedata.normalize("NFC", word)
