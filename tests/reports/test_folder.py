import pathlib

import pytest

from rll_jax.errors import InputError
from rll_jax.reports import folder


def write(path, **texts):
    folder.write(path, {name: lambda file, x=x: file.write_text(x) for name, x in texts.items()})


def contents(path):
    return {file.name: file.read_text() for file in path.glob("[!.]*")}


def test_a_new_report_replaces_and_removes_the_old_ones_files_and_no_other(tmp_path):
    (tmp_path / "mine").write_text("kept")
    write(tmp_path, scores="1", groups="1", edited="1")
    (tmp_path / "edited").write_text("my notes")
    write(tmp_path, scores="2")
    assert contents(tmp_path) == {"mine": "kept", "scores": "2", "edited": "my notes"}


@pytest.mark.parametrize("name", ["mine", "edited"])
def test_a_users_file_in_the_way_stops_everything(tmp_path, name):
    write(tmp_path, scores="1", edited="1")
    for own in ("mine", "edited"):
        (tmp_path / own).write_text("kept")
    with pytest.raises(InputError, match=f"{name} would be replaced"):
        write(tmp_path, scores="2", **{name: "2"})
    assert contents(tmp_path) == {"scores": "1", "mine": "kept", "edited": "kept"}


def test_files_that_a_kill_left_half_replaced_are_still_the_runs_own(tmp_path, monkeypatch):
    write(tmp_path, a="1", b="1")
    replace = pathlib.Path.replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            pathlib.Path, "replace", lambda x, to: 1 / 0 if to.name == "a" else replace(x, to)
        )
        write(tmp_path, a="2", b="2")
    assert contents(tmp_path) == {"a": "1", "b": "2"}
    write(tmp_path, a="3", b="3")
    assert contents(tmp_path) == {"a": "3", "b": "3"}


def test_the_first_releases_files_are_known_by_its_page(tmp_path):
    page = '<a href="scores.csv">scores.csv</a><footer>Made with rll_jax. This page'
    for name, text in {"report.html": page, "scores.csv": "1", "topics.csv": "mine"}.items():
        (tmp_path / name).write_text(text)
    folder.check(tmp_path, ["report.html", "scores.csv"])
    with pytest.raises(InputError, match=r"topics\.csv"):
        folder.check(tmp_path, ["topics.csv"])
