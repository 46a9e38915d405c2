import gzip
import tracemalloc

import numpy as np
import pytest

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.io.embeddings import read_embeddings

ENTRIES = {
    "Apple": [9, 9],
    "apple": [1, -2.5],
    "LONDON": [3, 4],
    "London": [8, 8],
    "e\u0301te\u0301": [0.5, 1e-3],
    "no\xa0break": [7, 7],
    "2019": [6, 6],
}
WORDS = ["été", "absent", "london", "apple"]
VECTORS = np.array([[0.5, 1e-3], [0, 0], [3, 4], [1, -2.5]], np.float32)
GLOVE = "".join(f"{word} {x} {y}\n" for word, (x, y) in ENTRIES.items())


def binary(end=b"\n"):
    entries = (f"{w} ".encode() + np.array(v, "<f4").tobytes() + end for w, v in ENTRIES.items())
    return b"7 2\n" + b"".join(entries)


@pytest.mark.parametrize(
    "data",
    [
        GLOVE.encode(),
        b"cut\xd0 1 2\n" + GLOVE.encode(),
        GLOVE.replace("e\u0301", "é").encode("cp1252"),
        GLOVE.replace("Apple 9 9\n", "Apple 9 9\napple . pie 5 5\n").encode(),
        GLOVE.replace(" ", "\t").replace("\n", "\r").encode("utf-16"),
        f"7 2\n{GLOVE}".encode(),
        f"7 2\n{GLOVE}\n".replace("\n", " \r\n").encode("utf-8-sig"),
        binary(),
        gzip.compress(binary(end=b""), mtime=0),
    ],
    ids=[
        "glove",
        "cut word",
        "cp1252",
        "phrase",
        "utf-16",
        "word2vec",
        "windows",
        "binary",
        "gzip",
    ],
)
def test_every_format_gives_the_same_vectors(tmp_path, data):
    (tmp_path / "vectors").write_bytes(data)
    with notes.collect() as found:
        embeddings = read_embeddings(tmp_path / "vectors", WORDS)
    np.testing.assert_array_equal(embeddings.vectors, VECTORS, strict=True)
    assert embeddings.found.tolist() == [True, False, True, True]
    assert "3 of 4 words (75.0%); it lacks words such as 'absent'" in found[-1]


@pytest.mark.parametrize("is_binary", [False, True])
def test_files_that_gensim_writes(tmp_path, is_binary):
    saved = pytest.importorskip("gensim").models.KeyedVectors(25)
    saved.add_vectors(["мир", "b", "c"], np.random.default_rng(0).normal(size=(3, 25)))
    saved.save_word2vec_format(str(tmp_path / "vectors"), binary=is_binary)
    vectors = read_embeddings(tmp_path / "vectors", ["c", "мир"]).vectors
    np.testing.assert_array_equal(vectors, saved[["c", "мир"]])


def test_memory_follows_the_vocabulary(tmp_path):
    values = " 0.123456" * 300
    (tmp_path / "big.txt").write_text("".join(f"w{i}{values}\n" for i in range(10_000)))
    tracemalloc.start()
    try:
        assert read_embeddings(tmp_path / "big.txt", ["w9999"]).found.all()
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / "big.txt").stat().st_size / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"pear 1 2\n", "none of the 4 words"),
        (b"pear 1 2\napple 1\n", "line 2: expected a word and 2 numbers"),
        (b"pear 1 2\napple 1 2 3\n", "line 2: expected a word and 2 numbers"),
        (b"apple 1 2\npear 1", "line 2: expected a word and 2 numbers"),
        (b"apple,1,2\n", "line 1: expected a word"),
        (b"apple 1 1e99\n", "line 1: the vector of 'apple' is not finite"),
        (b"2 2\napple 1 2\n", "1 vectors, but its first line promises 2"),
        (b"1 999999999\napple \x00", "limit"),
        (binary()[:-4], "cut off or damaged at vector 7"),
        (binary().replace(b"7 2", b"3 2"), "more than the 3 vectors"),
        (b"\xba\x16\x4f\x2f\x0c\x00\x00\x00", r"\.vec"),
    ],
)
def test_refusals(tmp_path, data, message):
    (tmp_path / "vectors").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_embeddings(tmp_path / "vectors", WORDS)


@pytest.mark.parametrize("line", ["absent 1", "absent nan 2", "absent 1 x"])
def test_one_damaged_vector_is_left_out_with_a_warning(tmp_path, line):
    (tmp_path / "vectors").write_text(GLOVE.replace("LONDON", f"{line}\nLONDON"), "utf-8")
    with pytest.warns(UserWarning, match="left out: 1.*line 3"):
        np.testing.assert_array_equal(read_embeddings(tmp_path / "vectors", WORDS).vectors, VECTORS)
