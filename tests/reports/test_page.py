import jinja2

from rll_jax.reports import page


def test_a_new_report_removes_the_old_ones_tables_and_no_other_file(tmp_path, monkeypatch):
    base = page._environment().loader.get_source(None, "base.html")[0]
    (links,) = (line for line in base.splitlines() if 'class="files"' in line)
    environment = jinja2.Environment(loader=jinja2.DictLoader({"links": links}))
    monkeypatch.setattr(page, "_environment", lambda: environment)
    (tmp_path / "mine.csv").write_text("kept")
    page.write(tmp_path, "links", {"scores.csv": {"a": [1]}, "group_shares.csv": {"a": [1]}})
    page.write(tmp_path, "links", {"scores.csv": {"a": [2]}})
    assert {path.name for path in tmp_path.glob("*.csv")} == {"mine.csv", "scores.csv"}
