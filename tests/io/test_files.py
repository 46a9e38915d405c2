import bz2
import gzip
import lzma

import pytest

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.io import files, text

TEXT = "été, „Spaß“\nsecond line\n"


def read(path, encoding=None):
    with notes.collect() as found:
        file = files.at(path)
        return "".join(text.blocks(file, text.find_encoding(file, encoding))), found


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress, bz2.compress])
def test_every_ordinary_form_gives_the_same_text(tmp_path, encoding, line_end, pack):
    content = TEXT.replace("\n", line_end).encode(encoding)
    path = tmp_path / "données (copy 2).txt"
    path.write_bytes(pack(content))
    whole, found = read(path)
    assert whole == text.decode(content, "a") == TEXT
    assert any("Windows-1252" in note for note in found) == (encoding == "cp1252")


def test_windows_1252_is_found_after_megabytes_of_ascii(tmp_path):
    (tmp_path / "a").write_bytes(b"plain\n" * 500_000 + b"caf\xe9")
    assert read(tmp_path / "a")[0].endswith("café")


def test_a_character_across_two_blocks_is_utf8(tmp_path):
    (tmp_path / "a").write_bytes(b"a" * (2**20 - 1) + "ééé".encode())
    whole, found = read(tmp_path / "a")
    assert whole.endswith("aééé") and not found


def test_a_named_encoding_is_used_and_checked(tmp_path):
    (tmp_path / "a").write_bytes("ok\nмир\n".encode("cp1251"))
    assert read(tmp_path / "a", encoding="cp1251") == ("ok\nмир\n", [])
    with pytest.raises(InputError, match=r"line 2: .*utf-8.*`encoding`"):
        read(tmp_path / "a", encoding="utf-8")
    with pytest.raises(InputError, match="not a text encoding"):
        read(tmp_path / "a", encoding="rot13")


def test_unmarked_utf16_names_the_flag(tmp_path):
    (tmp_path / "a").write_bytes(TEXT.encode("utf-16-le"))
    with pytest.raises(InputError, match='`encoding="utf-16-le"`'):
        read(tmp_path / "a")
    assert read(tmp_path / "a", encoding="utf-16-le")[0] == TEXT


def test_one_bad_document_is_noted_not_refused():
    with notes.collect() as found:
        assert text.decode(b"caf\xe9", "b.txt", "utf-8") == "caf\ufffd"
    assert "b.txt" in found[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(4))
def test_a_sample_may_end_inside_any_character(tmp_path, monkeypatch, encoding, shift):
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 16)
    content = "é" + "a" * shift + "😊" * 30
    (tmp_path / "a").write_bytes(content.encode(encoding))
    assert read(tmp_path / "a") == (content, [])


def test_a_file_that_a_browser_unpacked_may_keep_its_suffix(tmp_path):
    (tmp_path / "a.txt.gz").write_bytes(TEXT.encode())
    assert read(tmp_path / "a.txt.gz")[0] == TEXT


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress, bz2.compress])
def test_a_cut_off_file_is_refused(tmp_path, pack):
    (tmp_path / "a").write_bytes(pack(TEXT.encode() * 100)[:-12])
    with pytest.raises(InputError, match="cut off"):
        read(tmp_path / "a")


def test_the_unpacked_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 1000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"a" * 1001))
    with pytest.raises(InputError, match="limit"):
        read(tmp_path / "a.gz")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        read(tmp_path / "absent.csv")


def test_progress_is_shown_only_on_a_terminal(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(files, "_PROGRESS_DELAY_SECONDS", 0)
    (tmp_path / "a.txt").write_text("a")
    read(tmp_path / "a.txt")
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    read(tmp_path / "a.txt")
    assert "Reading a.txt" in capsys.readouterr().err
