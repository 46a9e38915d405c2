import sys

import numpy as np
import pytest
import stopwordsiso

from rll_jax import InputError, TopicModel, notes
from rll_jax.preprocessing import language
from rll_jax.preprocessing.vocabulary import Vocabulary

CHINESE = ["中国经济今年继续保持稳定增长的态势", "国家足球队在比赛中取得了重要的胜利"]


@pytest.mark.parametrize(
    ("code", "texts", "kept", "dropped"),
    [
        ("de", ["Wir sind aber nicht für die Steuer, wenn ich das sagen darf."], "steuer", "aber"),
        ("fr", ["Nous sommes dans la forêt avec les enfants et leurs amis."], "forêt", "nous"),
        ("ru", ["Мы не знаем, когда он будет в городе, но это важно для страны."], "страны", "это"),
        ("zh", CHINESE, "经济", "的"),
        ("zh", ["物价太高了，生活困难", "房价上涨太快", "希望改善教育"], "教育", "了"),
        (
            "de",
            [f"<script>{'var x;' * 600}</script><p>Wir sind aber für das Recht.</p>"],
            "recht",
            "wir",
        ),
        ("ja", ["東京の天気はとても良いですが、明日は雨が降るでしょう。"], "天気", "です"),
    ],
)
def test_the_language_is_named_and_its_words_are_found(code, texts, kept, dropped):
    with notes.collect() as found:
        vocabulary, _ = Vocabulary.fit(texts)
    assert f"language is {code!r}" in found[0]
    assert kept in vocabulary.words and dropped not in vocabulary.words
    assert Vocabulary.from_json(vocabulary.to_json()).count(texts)[:, vocabulary.find(kept)].sum()


def test_over_thirty_languages_can_be_found_and_have_stop_words():
    assert len(set(stopwordsiso.langs()) & set(language._identifier().nb_classes)) > 30


def test_a_missing_segmenter_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rjieba", None)
    language.segmenter.cache_clear()
    with pytest.raises(InputError, match=r"\[chinese\]"):
        Vocabulary.fit(CHINESE)


def test_terms_stay_whole_and_extra_stop_words_add_to_the_list():
    text = "The G-77, 9/11, C++, 5G, the U.S. and WHO, who spoke of delegations."
    vocabulary, _ = Vocabulary.fit([text], extra_stop_words=["Spoke"], language="en")
    assert set(vocabulary.words) == {"g-77", "9/11", "c++", "5g", "u.s.", "WHO", "delegations"}


def test_phrases_and_lemmas_count_as_one_word():
    rng, words = np.random.default_rng(0), [f"w{k}x" for k in range(50)]
    ends = ["Climate change hurts children", "a child sees climate change", "no change", "none"]
    texts = [" ".join([*rng.choice(words, 10), *ends[k % 4].split(" ", 9)]) for k in range(400)]
    found, _ = Vocabulary.fit(texts, phrases=True, lemmas=True, language="en")
    assert any("climate change" in word for word in found.words)
    assert "children" not in found.words and "child" in " ".join(found.words)
    assert not any(" " in word and word[0] == "w" for word in found.words)


def test_seeds_and_kept_words_are_no_stop_words():
    model = TopicModel("lda", num_topics=2, epochs=1, keep_words=["Never"], seeds={"We": ["our"]})
    assert model.fit(["Our cats never nap.", "The dogs bark."]).vocabulary_[3:] == [
        "nap",
        "never",
        "our",
    ]


@pytest.mark.parametrize("code", ["auto", "zh", "zh-TW", "zh_Hant", "yue"])
def test_traditional_chinese_is_cut_and_stopped_as_simplified_is(code):
    texts = ["這個球隊在昨天獲得了冠軍，他們因為這樣非常高興。", "我們的政府為什麼公布經濟政策"]
    words = set(Vocabulary.fit(texts, language=code)[0].words)
    assert {"冠軍", "球隊", "經濟"} <= words
    assert not words & {"我們", "他們", "因為", "這個", "這樣", "為什麼"}


NORWEGIAN = "Det er ikke mange bilene som står ved husene, og jeg vet ikke hvorfor de er der."
CROATIAN = "Mi smo bili u gradovima koji su lijepi, ali nismo vidjeli kuće jer je padala kiša."
ICELANDIC = "Ég sá hestana í gær og þeir voru mjög fallegir en börnin vildu ekki fara heim."


@pytest.mark.parametrize(
    ("codes", "text", "lemma", "dropped"),
    [
        ("auto no nb nb-NO", NORWEGIAN, "hus", "ikke"),
        (
            "auto no nn",
            "Eg veit ikkje kvifor bilane står ved kyrkjene, men dei er der.",
            "bil",
            "ikkje",
        ),
        ("auto hr bs sr sh hbs", CROATIAN, "grad", "ali"),
        ("auto sr", "Ми смо били у градовима који су лепи, али нисмо видели куће.", "град", "али"),
    ],
)
def test_every_code_of_a_language_finds_its_lemmas_and_stop_words(codes, text, lemma, dropped):
    for code in codes.split():
        words = Vocabulary.fit([text], language=code, lemmas=True)[0].words
        assert lemma in words and dropped not in words, code


def test_a_language_with_lemmas_and_no_stop_list_is_not_taken_for_english():
    assert language.detect([f"{ICELANDIC} The end."]) == ("is",)


GERMAN = "Wir haben die Unterlagen gestern erhalten und werden sie bis zum Ende der Woche lesen. "
ENGLISH = "This is the copy that you asked for, and it comes with the best wishes from all of us. "


@pytest.mark.parametrize(
    ("texts", "wanted"),
    [
        ([4 * GERMAN + 2 * ENGLISH] * 20, ("de",)),
        ([GERMAN + "The Lord of the Rings, Beauty and the Beast. " + GERMAN] * 20, ("de",)),
        ([ENGLISH] * 11 + [3 * GERMAN] * 9, ("de", "en")),
        ([ENGLISH] * 20, ("en",)),
    ],
)
def test_a_little_english_does_not_hide_another_language(texts, wanted):
    assert language.detect(texts) == wanted
