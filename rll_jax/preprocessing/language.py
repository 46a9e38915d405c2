"""Which language texts are in."""

import functools
from collections.abc import Sequence
from typing import Any

_SAMPLE = 500
_SAMPLE_CHARACTERS = 300
# One short text says little, so only a guess this sure counts.
_SURE = 0.5
_MOST_FOREIGN_SHARE = 0.05


def is_english(texts: Sequence[str]) -> bool:
    """Whether the texts as a whole are English, and hardly any is clearly something else.

    >>> is_english(["My card has not arrived yet"] * 9 + ["Meine Karte ist noch nicht angekommen"])
    False
    """
    filled = [text[:_SAMPLE_CHARACTERS] for text in texts if text.strip()]
    sample = filled[:: 1 + len(filled) // _SAMPLE]
    guesses = map(_identifier().classify, sample)
    foreign = sum(language != "en" and chance > _SURE for language, chance in guesses)
    whole, _ = _identifier().classify(" ".join(sample))
    return whole == "en" and foreign <= _MOST_FOREIGN_SHARE * len(sample)


@functools.cache
def _identifier() -> Any:
    from py3langid import langid  # It takes half a second to load.

    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
