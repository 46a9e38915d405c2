"""Which language texts are in, and what that means for their words."""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import opencc
import regex

from rll_jax.errors import InputError, needing
from rll_jax.preprocessing import tokens
from rll_jax.preprocessing.stop_lists import stop_words

SEGMENTED = {"zh": "chinese", "ja": "japanese"}

_SAMPLE = 500
_SAMPLE_CHARACTERS = 300
# One short text says little, so only a guess this sure counts.
_SURE = 0.5
# A text with three of these, and so many English stop words in all, needs no identifier.
_ONLY_ENGLISH = frozenset(("the", "and", "that", "with", "you", "this", "from", "of", "to", "is"))
_LEAST_ENGLISH_SHARE = 0.4
_MOST_FOREIGN_SHARE = 0.05
_LEAST_SECOND_SHARE = 0.1
# Codes of dialects, and other codes of one language, with the code that the stop lists use.
_VARIANTS = {
    **dict.fromkeys(("cmn", "wuu", "yue"), "zh"),
    **dict.fromkeys(("ary", "arz"), "ar"),
    **dict.fromkeys(("hbo", "iw"), "he"),
    **dict.fromkeys(("cnr", "sh"), "hbs"),
    "fil": "tl",
    "in": "id",
    "mo": "ro",
}
# Languages whose dictionaries simplemma keeps under other codes.
_DICTIONARIES = {"no": ("nb", "nn"), "bs": ("hbs",), "hr": ("hbs",), "sr": ("hbs",)}
_LEAST_KNOWN_SHARE = 0.6
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}]+")
# A run of this many such characters is rarely one word.
_CLAUSE = 5
_LEAST_UNSPACED_SHARE = 0.02
_TO_SEGMENT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー]{1,2000}")
_JAPANESE_PARTICLES = ("助詞", "助動詞")


def parse(codes: str) -> list[str]:
    """The languages that a user names, without any region or script.

    >>> parse("zh-TW, pt_BR,fil")
    ['zh', 'pt', 'tl']
    """
    bare = (regex.split("[-_]", code.strip().lower())[0] for code in codes.split(","))
    return list(dict.fromkeys(_VARIANTS.get(code, code) for code in bare if code))


def is_english(texts: Sequence[str]) -> bool:
    """Whether the texts as a whole are English, and hardly any is clearly something else.

    >>> is_english(["My card has not arrived yet"] * 9 + ["Meine Karte ist noch nicht angekommen"])
    False
    """
    return detect(texts, _MOST_FOREIGN_SHARE) == ("en",)


def detect(texts: Sequence[str], least_share: float = _LEAST_SECOND_SHARE) -> tuple[str, ...]:
    """The ISO 639-1 code of the texts as a whole, then of any language that a share of them has.

    >>> detect(["Meine Karte ist noch nicht angekommen"]), detect(["zorp blick", "w1 w2"])
    (('de',), ('en',))
    """
    filled = [text[:_SAMPLE_CHARACTERS] for text in texts if text.strip()]
    sample = filled[:: 1 + len(filled) // _SAMPLE]
    unclear = [text for text in sample if not _is_plainly_english(text)]
    if len(unclear) < least_share * len(sample):
        return ("en",)
    sure = collections.Counter(code for code, chance in map(_guess, unclear) if chance > _SURE)
    sure["en"] += len(sample) - len(unclear)
    others = [code for code, count in sure.most_common() if count > least_share * len(sample)]
    whole = " ".join(sample)
    words = tokens.fold(whole).split()

    def covered(code: str) -> int:
        return sum(map(stop_words(code).__contains__, words))

    def is_credible(code: str) -> bool:
        """Lists of keywords are taken for all sorts of languages, whose stop words they lack."""
        if not stop_words(code):
            return _known_share(whole, code) > _LEAST_KNOWN_SHARE
        has_some = covered(code) > 0.01 * len(words) and len(stop_words(code) & {*words}) > 2
        return has_some or (code in SEGMENTED and not whole.isascii())

    first = "en" if others == ["en"] and 2 * sure["en"] > len(sample) else _guess(whole)[0]
    if not is_credible(first) and (covered("en") > covered(first) or whole.isascii()):
        first = "en"
    return tuple(dict.fromkeys([first, *filter(is_credible, others)]))


def is_unsegmented(texts: Sequence[str]) -> bool:
    """Whether some texts have clauses with no space, as Chinese, Japanese and Thai do."""

    def has_clauses(text: str) -> bool:
        runs = [*map(len, _UNSPACED.findall(text))]
        return 2 * sum(run for run in runs if run >= _CLAUSE) > sum(runs)

    return sum(map(has_clauses, texts)) > _LEAST_UNSPACED_SHARE * len(texts)


@functools.cache
def segmenter(code: str, knows_traditional: bool = True) -> Callable[[str], str]:
    """What puts spaces between the words of Chinese or Japanese.

    Raises:
        InputError: If the extra for that language is not installed.
    """
    with needing(SEGMENTED[code], f"Finding the words of {SEGMENTED[code].title()} text"):
        if code == "zh":
            import rjieba

            simplified = opencc.OpenCC("t2s").convert if knows_traditional else str

            def cut(run: str) -> list[str]:
                """The dictionary has simplified words, which are as long as traditional ones."""
                ends = itertools.accumulate(map(len, rjieba.cut(simplified(run))), initial=0)
                return [run[start:end] for start, end in itertools.pairwise(ends)]

        else:
            import sudachipy

            analyser = sudachipy.Dictionary(dict="small").tokenizer()

            def cut(run: str) -> list[str]:
                tagged = ((x.surface(), x.part_of_speech()[0]) for x in analyser.tokenize(run))
                return [word for word, tag in tagged if tag not in _JAPANESE_PARTICLES]

    return functools.partial(_TO_SEGMENT.sub, lambda run: f" {' '.join(cut(run[0]))} ")


@functools.cache
def lemmatiser(code: str) -> Callable[[str], str]:
    """What gives a lower-case word's dictionary form.

    Raises:
        InputError: If there is no dictionary for the language.
    """
    import simplemma

    dictionaries = _DICTIONARIES.get(code, code)
    try:
        simplemma.lemmatize("a", dictionaries)
    except ValueError:
        raise InputError(
            f"`lemmas` has no dictionary for the language {code!r}. Leave it out, or correct "
            "`language`."
        ) from None
    return lambda word: (
        tokens.lower(simplemma.lemmatize(word, dictionaries))
        if word not in tokens.ACRONYMS
        else word
    )


def _known_share(text: str, code: str) -> float:
    """The share of a text's words that are in a language's dictionary, if there is one."""
    import simplemma

    try:
        return simplemma.in_target_language(text, code)
    except ValueError:
        return 0.0


def _is_plainly_english(text: str) -> bool:
    words = text.lower().split()
    stopped = sum(map(stop_words("en").__contains__, words))
    has_markers = len(_ONLY_ENGLISH.intersection(words)) >= 3
    return text.isascii() and has_markers and stopped >= _LEAST_ENGLISH_SHARE * len(words)


def _guess(text: str) -> tuple[str, float]:
    code, chance = _identifier().classify(text)
    # The two written forms of Norwegian are easily confused, and "no" covers both.
    return "no" if code == "nn" else _VARIANTS.get(code, code), chance


@functools.cache
def _identifier() -> Any:
    from py3langid import langid  # It takes half a second to load.

    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
