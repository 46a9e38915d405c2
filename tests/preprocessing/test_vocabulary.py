import json
import os
import pickle
import subprocess
import sys
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.preprocessing import markup, tokens
from rll_jax.preprocessing.vocabulary import Vocabulary
from rll_jax.preprocessing.word_reader import WordReader
from rll_jax.training.splits import random_halves

WORLD = ["été", "straße", "мир", "हिन्दी", "می\u200cخواهم", "м'ясо", "水"]


def reloaded(vocabulary, **options):
    return Vocabulary.from_json(json.loads(json.dumps(vocabulary.to_json())), **options)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\ufeff155.\tIn 1970, the 3rd G20", ["in", "the", "g20"]),
        ("We’ve won; they won't. Kenya's O'Brien", ["we", "won", "they", "kenya", "o'brien"]),
        ("l'été qu'il", ["été", "il"]),
        ("<1993Apr5.x@cs.example.edu> jo@example.com (Jo) wrote:", ["jo", "wrote"]),
        ("see https://example.org/a_page?x=1 or ftp.example.edu.", ["see", "or"]),
        ("MAX>'AX>'AX>'AX>'AX>'AX>'AX >>quoted *very*", ["quoted", "very"]),
        (
            "<b>War</b>&amp;peace--and/or co-operation",
            ["war", "peace", "and", "or", "co-operation"],
        ),
        ("\x1b[31mRed\x1b[0m", ["red"]),
        ("ﬁnan\xadcial new_york", ["financial", "new_york"]),
    ],
)
def test_tokenize(text, words):
    assert tokens.tokenize(text) == words


def test_words_of_any_script_survive_fit_save_and_load_in_either_normal_form():
    text = "Été, Straße; МИР (हिन्दी) می\u200cخواهم м’ясо 水。"
    texts = [text, unicodedata.normalize("NFD", text), [unicodedata.normalize("NFD", "été")]]
    vocabulary, counts = Vocabulary.fit(texts)
    assert vocabulary.words == sorted(WORLD)
    assert counts.sum(1).A1.tolist() == [7, 7, 1]
    for copy in (reloaded(vocabulary), pickle.loads(pickle.dumps(vocabulary))):
        assert copy.words == vocabulary.words
        assert (copy.count(texts) != counts).nnz == 0


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.text("abÉe\u0301Σ水 \n\xa0'-.@1", max_size=60), max_size=5))
def test_cached_counting_equals_tokenizing_each_text(texts):
    texts = [*texts, "word"]
    vocabulary, counts = Vocabulary.fit(iter(texts), stop_words=None)
    for text, row, columns in zip(texts, counts.toarray(), vocabulary.encode(texts), strict=True):
        assert columns.tolist() == list(map(vocabulary.find, tokens.tokenize(text)))
        assert row.tolist() == np.bincount(columns, minlength=len(vocabulary)).tolist()


def test_blocks_and_cache_evictions_do_not_change_the_counts(monkeypatch):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{i}" for i in rng.zipf(1.5, length)) for length in range(80)]
    vocabulary, counts = Vocabulary.fit(texts)
    monkeypatch.setattr("rll_jax.preprocessing.token_blocks._BLOCK_SIZE", 200)
    monkeypatch.setattr("rll_jax.preprocessing.token_blocks._CACHE_ENTRIES", 5)
    again, recounted = Vocabulary.fit(texts)
    assert again.words == vocabulary.words
    assert recounted.has_canonical_format
    assert (recounted != counts).nnz == (again.count(texts) != counts).nnz == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, ["ant", "bee", "cow", "dog"]),
        ({"min_documents": 2}, ["ant", "bee", "dog"]),
        ({"max_share": 0.5}, ["ant", "bee", "cow"]),
        ({"max_words": 2}, ["ant", "dog"]),
        ({"stop_words": None}, ["ant", "bee", "cow", "dog", "the"]),
        ({"stop_words": ["DOG", "ant "]}, ["bee", "cow", "the"]),
    ],
)
def test_pruning(options, words):
    texts = ["dog bee ant", "the dog bee", "dog ant", "dog cow cow cow"]
    assert Vocabulary.fit(texts, **options)[0].words == words


def test_defaults_drop_rare_and_ubiquitous_words_and_say_so():
    with notes.collect() as found:
        vocabulary, _ = Vocabulary.fit(f"common kind{i % 3} once{i}" for i in range(300))
    assert vocabulary.words == ["kind0", "kind1", "kind2"]
    assert "300 in fewer than 2 documents" in found[-1]
    assert "1 in over 70%" in found[-1]


def test_defaults_spare_a_corpus_whose_words_are_all_common():
    assert Vocabulary.fit(["red green"] * 100)[0].words == ["green", "red"]


def test_the_result_does_not_depend_on_the_hash_seed():
    code = (
        "from rll_jax.preprocessing.vocabulary import Vocabulary;"
        "print(Vocabulary.fit([{'d', 'b', 'a', 'c'}], max_words=2, stop_words={'a'})[0].words)"
    )
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
        assert output.strip() == "['b', 'c']"


def test_a_given_list_is_kept_as_it_is():
    words = ["zoo", "London", "the", "e\u0301te\u0301", "unseen"]
    vocabulary = reloaded(Vocabulary(np.array(words)))
    assert vocabulary.words == words
    assert vocabulary.count(["The London zoo, été"]).toarray().tolist() == [[1, 1, 1, 1, 0]]
    assert Vocabulary({"ant": 1, "bee": 0}).words == ["bee", "ant"]


def test_empty_and_missing_documents_keep_their_rows():
    vocabulary, counts = Vocabulary.fit(pd.Series(["", "cat", None, np.nan, "the 42"]))
    assert counts.sum(1).A1.tolist() == [0, 1, 0, 0, 0]
    assert vocabulary.count([]).shape == (0, 1)


def test_whitespace_tokenizer_takes_tokens_as_they_are_and_is_saved():
    texts = ["我 爱\u3000北京 C++ 2019"]
    vocabulary, _ = Vocabulary.fit(texts, tokenizer="whitespace", stop_words=None)
    assert set(vocabulary.words) == {"我", "爱", "北京", "C++", "2019"}
    assert reloaded(vocabulary).count(["C++ 北京"]).sum() == 2


def test_own_tokenizer_must_be_passed_again():
    vocabulary, _ = Vocabulary.fit(["北京北"], tokenizer=list)
    with pytest.raises(InputError, match="tokenizer="):
        reloaded(vocabulary)
    assert reloaded(vocabulary, tokenizer=list).count(["北北"]).toarray().tolist() == [[0, 2]]


def test_a_language_with_no_spaces_and_no_dictionary_is_pointed_out():
    with notes.collect() as found:
        Vocabulary.fit(["วันนี้สมัชชาใหญ่หารือเรื่องการเปลี่ยนแปลงสภาพภูมิอากาศ"])
    assert any('`tokenizer="whitespace"`' in note for note in found)


def test_halves_follow_reading_order_over_known_words():
    observed, held_out = Vocabulary(["aa", "bb", "cc"]).halves(["cc xx yy cc aa bb aa", "bb", ""])
    assert observed.toarray().tolist() == [[0, 0, 2], [0, 0, 0], [0, 0, 0]]
    assert held_out.toarray().tolist() == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]


def test_random_halves_are_an_even_unbiased_seeded_partition():
    counts = sparse.csr_array(np.vstack([np.tile([1.0, 0, 6, 2], (1000, 1)), np.zeros(4)]))
    observed, held_out = random_halves(counts, seed=0)
    np.testing.assert_array_equal((observed + held_out).toarray(), counts.toarray())
    assert observed.sum(1).A1.tolist() == [4] * 1000 + [0]
    np.testing.assert_allclose(observed.mean(0).A1, np.array([1, 0, 6, 2]) * 4 / 9, atol=0.07)
    assert (random_halves(counts, seed=0)[0] != observed).nnz == 0
    assert (random_halves(counts, seed=1)[0] != observed).nnz > 0
    with pytest.raises(InputError, match="whole numbers"):
        random_halves(counts / 4, seed=0)


@pytest.mark.parametrize(
    ("documents", "options", "message"),
    [
        ("one text", {}, "not one str"),
        (pd.DataFrame({"text": ["cat"]}), {}, "not one DataFrame"),
        (["cat", b"dog"], {}, "Document 1 is of type bytes"),
        (np.ones((2, 2)), {}, "Tokens must be strings"),
        (["the", "42"], {}, "no words"),
        (["cat"], {"min_documents": 2}, "`min_documents`"),
        (["cat"], {"stop_words": "french"}, "stop_words"),
        (["cat"], {"tokenizer": "spaces"}, "tokenizer"),
    ],
)
def test_refusals(documents, options, message):
    with pytest.raises(InputError, match=message):
        Vocabulary.fit(documents, **options)


def test_markup_is_not_words_but_other_angle_brackets_lose_nothing():
    pages = [
        '<p class="lead">Rivers <a href="https://example.org/a" rel="nofollow">valleys</a></p>',
        "<style>p {color: red}</style><h2>Markets</h2><td>stocks</td>don&#x27;t caf&eacute;",
        "&lt;span lang=&quot;en&quot;&gt;Flood&lt;/span&gt;",
        "if price<limit and cost>budget",
    ]
    wanted = "budget café cost flood limit markets price rivers stocks valleys"
    assert Vocabulary.fit(pages)[0].words == wanted.split()


def test_letter_cases_are_one_word_in_any_language_under_the_commonest_spelling():
    vocabulary, counts = Vocabulary.fit(["STRASSE İSTANBUL Işık", "Straße straße istanbul ışık"])
    assert vocabulary.words == ["istanbul", "straße", "ışık"]
    assert counts.toarray().tolist() == [[1, 1, 1], [1, 2, 1]]
    assert reloaded(vocabulary).count(["Strasse İstanbul"]).toarray().tolist() == [[1, 1, 0]]


def test_phrases_of_a_given_vocabulary_are_counted():
    words = ["New York", "new york city", "york", "vitamin c"]
    text = "In new\nYork, New York City. (Vitamin C) is new. York has vitamin d."
    assert reloaded(Vocabulary(words)).encode([text])[0].tolist() == [0, 1, 3, 2]


def test_a_vocabulary_of_format_version_1_reads_as_it_did():
    words, text = ["href", "sea level", "sea", "straße"], '<a href="x">sea level</a> STRASSE'
    assert Vocabulary(words, WordReader(version=1)).count([text]).toarray().tolist() == [
        [1, 0, 1, 0]
    ]
    assert Vocabulary(words).count([text]).toarray().tolist() == [[0, 1, 0, 1]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("dogs <br> bark <![ loudly <![foo bar]>", "dogs bark loudly foo bar"),
        ('does <script src="a.js"> block pages', "does script src js block pages"),
        ("use &lt;style&gt; blocks or &lt;br&gt; inside", "use blocks or inside"),
        ("while (i<n) total grows; when count > zero <br/>", "while total grows when count zero"),
        (
            "<!doctype html><!-- note --><input disabled type=text>one<script>a<bc</script>two",
            "one two",
        ),
    ],
)
def test_prose_survives_broken_markup(text, words):
    assert tokens.tokenize(markup.remove(text)) == words.split()


def test_given_tokens_keep_their_letter_case():
    documents = [["Apple", "US"], ["apple", "us"], "APPLE"]
    vocabulary, counts = Vocabulary.fit(documents, stop_words=None)
    assert vocabulary.words == ["Apple", "US", "apple", "us"]
    assert (vocabulary.count(documents) != counts).nnz == 0
