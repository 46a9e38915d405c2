import bz2
import gzip
import lzma

import pytest

from rll_jax.data import files
from rll_jax.errors import InputError

TEXT = "été, „Spaß“\nsecond line\n"


def read(path, **options):
    notes = []
    with files.open_text(path, notes=notes, **options) as text:
        return text.read(), notes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress, bz2.compress])
def test_every_ordinary_form_gives_the_same_text(tmp_path, encoding, line_end, pack):
    content = TEXT.replace("\n", line_end).encode(encoding)
    path = tmp_path / "données (copy 2).txt"
    path.write_bytes(pack(content))
    text, notes = read(path)
    assert text == files.decode(content, name="a") == TEXT
    assert any("Windows-1252" in note for note in notes) == (encoding == "cp1252")


def test_windows_1252_is_found_after_megabytes_of_ascii(tmp_path):
    (tmp_path / "a").write_bytes(b"plain\n" * 500_000 + b"caf\xe9")
    assert read(tmp_path / "a")[0].endswith("café")


def test_a_character_across_two_blocks_is_utf8(tmp_path):
    (tmp_path / "a").write_bytes(b"a" * (2**20 - 1) + "ééé".encode())
    text, notes = read(tmp_path / "a")
    assert text.endswith("aééé") and not notes


def test_a_named_encoding_is_used_and_checked(tmp_path):
    (tmp_path / "a").write_bytes("ok\nмир\n".encode("cp1251"))
    assert read(tmp_path / "a", encoding="cp1251") == ("ok\nмир\n", [])
    with pytest.raises(InputError, match=r"line 2: .*utf-8.*--encoding"):
        read(tmp_path / "a", encoding="utf-8")
    with pytest.raises(InputError, match="not a text encoding"):
        read(tmp_path / "a", encoding="rot13")


def test_unmarked_utf16_names_the_flag(tmp_path):
    (tmp_path / "a").write_bytes(TEXT.encode("utf-16-le"))
    with pytest.raises(InputError, match="--encoding=utf-16-le"):
        read(tmp_path / "a")
    assert read(tmp_path / "a", encoding="utf-16-le")[0] == TEXT


def test_one_bad_document_is_noted_not_refused():
    notes = []
    assert files.decode(b"caf\xe9", name="b.txt", encoding="utf-8", notes=notes) == "caf\ufffd"
    assert "b.txt" in notes[0]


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
