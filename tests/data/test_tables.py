import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rll_jax.data import formats, tables
from rll_jax.errors import InputError

CLEAN = "size,city,label\n1200.5,Zürich,007\n-2.25,New York,NA\n3,Zürich,007\n"
EXPECTED = {"size": [1200.5, -2.25, 3], "city": ["Zürich", "New York", "Zürich"]}
RECORDS = pd.DataFrame({**EXPECTED, "label": ["007", "NA", "007"]})


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode())
        return tables.read_table(tmp_path / name, **options)

    return read


def values(table):
    return table.typed(notes=[]).to_dict("list")


def assert_is_clean(table):
    assert list(table.frame.columns) == ["size", "city", "label"]
    assert {name: values(table)[name] for name in EXPECTED} == EXPECTED
    assert table.text("label") == ["007", "NA", "007"]


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "accountant": CLEAN.replace("-2.25", "($2.25)"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "runs of spaces": CLEAN.replace(",", "   ").replace("New York", '"New York"'),
    "space after commas": CLEAN.replace(",", ", "),
    "padded names": CLEAN.replace("size,city", " size ,city  "),
    "title": "Sizes, by city\n\n" + CLEAN,
    "padded titles": "Sizes,,\nExported,2024-01-31,\n,,\n" + CLEAN,
    "full-width details": "By,a,script\n3,rows,below\n\n" + CLEAN,
    "comment": "# Sizes, cities, labels\n" + CLEAN,
    "group names": "measured,measured,target\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "json lines": RECORDS.to_json(orient="records", lines=True),
    "json array": json.dumps(RECORDS.to_dict("records")),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_read_like_the_clean_one(read, form):
    assert_is_clean(read(FORMS[form]))


def test_parquet_keeps_its_index_out_of_the_last_column(tmp_path):
    RECORDS.set_axis([7, 3, 9]).to_parquet(tmp_path / "a.parquet")
    table = tables.read_table(tmp_path / "a.parquet")
    assert_is_clean(table)
    assert table.text("size") == ["1200.5", "-2.25", "3"]


def test_parquet_dates_lists_and_nulls_become_text(tmp_path):
    day = datetime.datetime(2019, 3, 4)
    frame = pd.DataFrame({"day": [day, None], "words": [["a", "é"], None], "n": [1, 2]})
    frame.to_parquet(tmp_path / "a.parquet")
    table = tables.read_table(tmp_path / "a.parquet")
    assert table.frame.to_numpy().tolist() == [["2019-03-04", '["a", "é"]', "1"], ["", "", "2"]]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_only_sheet_with_a_table_is_read_and_several_need_the_flag(tmp_path):
    rows = [["A title"], [], list(RECORDS), *RECORDS.to_numpy().tolist()]
    table = tables.read_table(workbook(tmp_path / "a.xlsx", about=[["Read me"]], data=rows))
    assert_is_clean(table)
    assert list(table.frame.index) == [4, 5, 6]
    assert "'data'" in table.notes[0]
    path = workbook(tmp_path / "b.xlsx", old=rows[:-1], new=rows)
    with pytest.raises(InputError, match=r"'old', 'new'.*--sheet"):
        tables.read_table(path)
    assert_is_clean(tables.read_table(path, sheet="NEW"))


@pytest.mark.parametrize("content", [b"PK\x03\x04junk", b"PAR1junk", b"\xd0\xcf\x11\xe0junk"])
def test_damaged_binary_formats_are_refused(tmp_path, content):
    (tmp_path / "broken").write_bytes(content)
    with pytest.raises(InputError, match="broken"):
        tables.read_table(tmp_path / "broken")


def test_rows_keep_their_line_numbers_around_quoted_line_breaks(read):
    table = read('year,text\r\n1970,"one\r\n\r\n""two"""\r\n\r\n1971,three\r\n')
    assert table.text("text") == ['one\n\n"two"', "three"]
    assert list(table.frame.index) == [2, 6]


def test_fields_of_several_megabytes(read):
    speech = "peace; and, security\tfor all\n" * 100_000
    assert read(f'year,text\n1970,"{speech}"\n1971,short\n').text("text") == [speech, "short"]


def test_rows_beyond_the_first_batch_stay_in_order(read):
    table = read("n,half\n" + "".join(f"{n},{n / 2}\n" for n in range(3000)))
    np.testing.assert_array_equal(table.typed(notes=[]), np.arange(3000)[:, None] / [1, 2])


def test_tab_separated_text_with_bare_quotation_marks(read):
    table = read('year\ttext\n1970\t"Peace," he said\n1971\t"unclosed\n1972\tlast\n')
    assert table.text("text") == ['"Peace," he said', '"unclosed', "last"]


def test_json_keys_may_be_missing_or_come_late(read):
    lines = ['{"a": 1.50}'] * 600 + ['{"b": "x\\ud83d", "a": null}']
    table = read("\n".join(lines), "a.jsonl")
    assert table.frame.iloc[[0, -1]].to_numpy().tolist() == [["1.50", ""], ["", "x?"]]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("1,2.5,a\n3,4.5,b\n", None),
        ("1,5;2,5;a\n3,5;4,5;b\n", None),
        ("1,5  2,5  1\n3,5  4,5  0\n", None),
        ('1  2\t"a b"\n3  4\tc\n', None),
        ("1\t\t2\t3\n4\t5\t6\n7\t8\t\t9\n1\t5\t2\n", None),
        ("# a b\n1 2\n3 4\n5 6\n", ["a", "b"]),
        (",NA,5,a\n1,2,3,b\n4,5,6,a\n", None),
        ("red,s,yes\nred,m,no\nblue,s,yes\n", None),
        ("colour,label\nred,yes\nred,no\nblue,yes\n", ["colour", "label"]),
        ("0,1,2,label\n.5,.1,.7,1\n.2,.4,.3,0\n", ["0", "1", "2", "label"]),
        ("land,2019,2020,2021\nx,.5,.1,.7\ny,.2,.4,.3\n", ["land", "2019", "2020", "2021"]),
        (",size\n0,5\n1,7\n", ["column_0", "size"]),
        ('"a" "b"\n"1" 5 x\n"2" 7 y\n', ["column_0", "a", "b"]),
        ("a,a,b\n1,2,3\n", ["a", "a_1", "b"]),
        ('text\n"First, a long enough sentence"\nAnd then another of them\n', ["text"]),
    ],
)
def test_the_header_is_found_or_its_absence_noted(read, content, names):
    table = read(content)
    assert len(table.frame) == content.count("\n") - bool(names)
    if names:
        assert list(table.frame.columns) == names
    else:
        assert table.frame.shape[1] >= 3 and not table.has_header
        assert "--header" in table.notes[0]


@pytest.mark.parametrize("content", ["ann,oslo\nbob,rome\ncy,bern\n", "x,2,7\n4,5,6\n7,8,9\n"])
def test_an_unclear_first_row_needs_the_flag(read, content):
    with pytest.raises(InputError, match=r"line 1: .*--header or --noheader"):
        read(content)
    assert len(read(content, header=True).frame) == 2
    assert len(read(content, header=False).frame) == 3


def test_an_expected_name_settles_the_header(read):
    assert read("who,TEXT\nbob,rome\ncy,bern\n", expect=["text"]).text("TEXT") == ["rome", "bern"]


def test_an_unclear_mark_needs_the_flag_unless_the_file_settles_it(read):
    unclear = "a;b\n1.234;1\n15;2\n"
    with pytest.raises(InputError, match=r"line 2, column 'a'.*'1.234'.*--decimal"):
        values(read(unclear))
    assert values(read(unclear, decimal=","))["a"] == [1234, 15]
    assert values(read(unclear, decimal="."))["a"] == [1.234, 15]
    assert values(read(unclear.replace(";", ",")))["a"] == [1.234, 15]
    notes = []
    assert list(read(unclear + "7;0,5\n").typed(notes=notes)["a"]) == [1234, 15, 7]
    assert any("'1.234' was read as 1234" in note for note in notes)
    with pytest.raises(InputError, match="--decimal"):
        values(read('a,b\n"1,234",1\n15,2\n'))


def test_two_decimal_marks_in_a_column_are_refused(read):
    with pytest.raises(InputError, match=r"line 3, column 'a': '2\.5' has another decimal mark"):
        values(read("a;b\n1,5;1\n2.5;2\n"))


def test_a_row_of_totals_is_left_out_but_a_class_of_that_name_is_not(read):
    table = read("item,size\na,1\nb,2\nTotal,3\n")
    assert table.text("item") == ["a", "b"] and "line 4" in table.notes[0]
    assert len(read("size,loss\n1,partial\n2,total\n").frame) == 2


@pytest.mark.parametrize(
    ("spec", "name"), [("CITY ", "city"), (0, "size"), ("1", "city"), ("-1", "label")]
)
def test_columns_by_name_or_position(read, spec, name):
    assert read(CLEAN).column(spec, flag="label_column") == name


@pytest.mark.parametrize("spec", ["town", 3, "-4"])
def test_an_unknown_column_lists_the_others(read, spec):
    with pytest.raises(InputError, match=r"'size', 'city', 'label'.*--text_column"):
        read(CLEAN).column(spec, flag="--text_column")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        (CLEAN + "4,Bern", "line 5: 2 fields"),
        (CLEAN + "4,5,Bern,007\n", "line 5: 4 fields"),
        ("a,b\n7,5,x\n2,5,y\n", "line 2: 3 fields"),
        (CLEAN + '4,"Bern,007\n5,Rome,NA\n', "line 5: a quoted field"),
        ('{"a": 1}\n{"a": \n', "line 2, .*not valid JSON"),
        ('{"a": 1}\n[1]\n', "line 2: expected"),
    ],
)
def test_broken_tables_name_the_line(read, content, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        read(content)


@pytest.mark.parametrize("limit", ["MAX_LINE_CHARACTERS", "MAX_COLUMNS"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(formats, limit, 2)
    with pytest.raises(InputError, match="limit of 2"):
        read(CLEAN)


PIECES = [*',;\t "\n\n.-{}[]:é\0', "1", "234", "a", "NA", '{"a":', "sep=", "Total"]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30), st.sampled_from([None, True, False]))
def test_any_text_gives_a_table_or_a_refusal(tmp_path_factory, pieces, header):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_bytes("".join(pieces).encode())
    try:
        table = tables.read_table(path, header=header)
        assert table.typed(notes=[]).shape == table.frame.shape
    except InputError as error:
        assert "fuzz.csv" in str(error)
