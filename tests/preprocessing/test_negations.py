import pytest

from rll_jax import InputError, notes
from rll_jax.preprocessing.vocabulary import Vocabulary


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("en", "It DOES NOT WORK AT ALL", "not_work"),
        ("en", "Doesn’t work, dont like it. Never really worked", "not_like not_work not_worked"),
        ("en", "No sound. Not the best. Knot tied", "knot not_best not_sound tied"),
        ("en", "Loud or not. Works, not only here", "loud works"),
        ("de", "Funktioniert nicht. Kein Ton", "nicht_funktioniert nicht_ton"),
        ("fr", "Il ne marche pas et n'imprime plus", "pas_imprime pas_marche"),
        ("es", "No se conecta", "no_conecta"),
    ],
)
def test_a_negation_stays_with_its_word(language, text, words):
    vocabulary, counts = Vocabulary.fit([text], language=language, negations=True)
    assert vocabulary.words == words.split()
    restored = Vocabulary.from_json(vocabulary.to_json())
    assert (restored.count([text]) != counts).nnz == 0


def test_lemmas_and_phrases_work_beside_it():
    texts = ["The sound bar never worked", "A sound bar. It does not work"] * 5
    vocabulary, _ = Vocabulary.fit(texts, language="en", negations=True, lemmas=True, phrases=True)
    assert "not_work" in vocabulary.words and "work" not in vocabulary.words


@pytest.mark.parametrize(
    ("text", "negations", "is_suggested"),
    [
        ("The speaker does not work", False, True),
        ("The speaker does not work", True, False),
        ("The speaker works well", False, False),
        ("The speaker does not work. " * 40, False, False),
    ],
)
def test_it_is_suggested_for_short_texts_that_negate(text, negations, is_suggested):
    with notes.collect() as said:
        Vocabulary.fit([text] * 3, language="en", negations=negations)
    assert any(isinstance(note, notes.Tip) for note in said) == is_suggested


def test_it_is_refused_where_it_cannot_work():
    with pytest.raises(InputError, match="knows the languages"):
        Vocabulary.fit(["ei toimi"], language="fi", negations=True)
    with pytest.raises(InputError, match="`negations` needs texts"):
        Vocabulary.fit([["not", "work"]], negations=True)
