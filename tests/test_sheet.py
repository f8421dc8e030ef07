"""Tables as people and spreadsheets save them."""

import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import write
from hypothesis import given
from hypothesis import strategies as st

from jaxau import InputError
from jaxau.io import contents, read_folds, read_tables
from jaxau.io.files import csv_bytes
from jaxau.io.sheet import read_sheet


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("rows_before", [0, 40_000])
def test_one_accent_survives_each_of_excels_encodings(encoding, rows_before, tmp_path):
    for word in ("café", "smørbrød", "ñandú", "År", "Größe", "l\N{RIGHT SINGLE QUOTATION MARK}œil", "5°"):
        text = "subject;fold\r\n" + "p1;1\r\n" * rows_before + f"{word};2\r\n"
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        assert read_sheet(tmp_path / "t.csv", text=True).cells.iloc[-1].tolist() == [word, "2"]


def test_sheets_of_notes_are_passed_over_but_two_tables_are_ambiguous(tmp_path):
    table, notes = [["subject", "fold"], ["007", 1], ["p2", 2]], [["subject", "remark"], ["p2", 3]]
    path = workbook(tmp_path / "t.xlsx", Before=notes, Study=table, After=[["Coded in week", 3]])
    assert read_folds(path) == {None: {"007": "1", "p2": "2"}}
    with pytest.raises(InputError, match="sheets Day1, Day2"):
        read_folds(workbook(path, Day1=table, Day2=table))
    with pytest.raises(InputError, match="as a workbook"):
        read_folds(write(path, "not a workbook"))


def test_a_workbooks_time_cells_are_seconds(tmp_path):
    rows = [["start"], [datetime.time(0, 1, 2, 500000)], [datetime.timedelta(hours=25, seconds=0.25)], [3]]
    assert read_sheet(workbook(tmp_path / "t.xlsx", A=rows)).seconds("start").tolist() == [62.5, 90000.25, 3]


def test_thousands_of_columns(tmp_path):
    values = np.random.default_rng(0).random((3, 9000))
    pd.DataFrame(values).add_prefix("f").to_csv(tmp_path / "t.csv", index=False)
    np.testing.assert_allclose(read_tables(tmp_path / "t.csv")[0].recording.features, values, atol=1e-12)


@pytest.mark.parametrize("notes", [['"big', "none", "x"], ['"big', "none", 'so"'], ['"a" b', '5" away', '"']])
def test_a_stray_quote_swallows_no_rows(notes, tmp_path):
    rows = "".join(f"{i}\t{i + 1}\t{note}\n" for i, note in enumerate(notes))
    sheet = read_sheet(write(tmp_path / "t.txt", f'start\tend\tnote\n{rows}3\t4\t"two\nlines"\n'))
    assert sheet.text("note").tolist() == [*notes, "two\nlines"]


def test_a_repeated_column_must_agree(tmp_path):
    assert read_sheet(write(tmp_path / "t.csv", "frame,x,frame\n0,5,0\n1,6,1\n")).columns == ["frame", "x"]
    with pytest.raises(InputError, match="two columns named 'frame'"):
        read_sheet(write(tmp_path / "t.csv", "frame,x,frame\n0,5,0\n1,6,2\n"))


def test_a_packed_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"x\n" + b"1\n" * 5000))
    monkeypatch.setattr(contents, "MOST_TABLE_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        read_sheet(tmp_path / "t.csv.gz")


@pytest.mark.parametrize(
    ("cell", "rate", "expected"),
    [
        ("01:02:03.5", None, 3723.5),
        ("-0:01,5", None, -1.5),
        ("1:00:02.25 PM", None, 46802.25),
        ("1970-01-02T01:00:01.5+01:00", None, 86401.5),
        ("00:00:01:250", None, 1.25),
        ("00:00:01:10", 25, 1.4),
        ("00:01:00:00", 30000 / 1001, 60.06),
        ("00:01:00;02", None, 60.06),
    ],
)
def test_clock_times_and_timecodes(cell, rate, expected, tmp_path):
    sheet = read_sheet(write(tmp_path / "t.tsv", f"start\tend\n{cell}\t1\n"))
    assert sheet.seconds("start", rate) == pytest.approx([expected])


@pytest.mark.parametrize(("base", "step"), [(24, 1), (25, 1), (30, 1), (50, 2), (60, 2)])
def test_a_timecodes_rate_is_seen_in_dense_rows_and_never_guessed(base, step, tmp_path):
    frames = np.arange(0, 3 * base, step)
    sheet = read_sheet(write(tmp_path / "t.csv", "time\n" + "".join(f"0:0:{f // base}:{f % base}\n" for f in frames)))
    np.testing.assert_allclose(sheet.seconds("time"), frames / base)
    with pytest.raises(InputError, match="no known frame rate"):
        sheet.rows(np.array([3, 40])).seconds("time")


@pytest.mark.parametrize("text", ["time,x\n(s),px\n0,1\n1,2\nTotal,3\n", "```csv\ntime,x\n0,1\n1,2\n```\n"])
def test_units_totals_and_fences_are_no_rows(text, tmp_path):
    assert read_sheet(write(tmp_path / "a.csv", text)).numbers("x").tolist() == [1, 2]


def test_rows_that_only_look_like_trimmings_stay(tmp_path):
    assert len(read_sheet(write(tmp_path / "a.csv", "x,y\n-,-\n1,2\n"))) == 2
    assert len(read_sheet(write(tmp_path / "a.csv", "subject,recording\nAnn,a.mp4\nSum,b.mp4\n"))) == 2


@pytest.mark.parametrize("cell", ["1,200.5", "1.200,5", "1\N{NO-BREAK SPACE}200,5", "1'200.5", "\uff11200.5"])
def test_grouping_that_can_mean_only_one_number(cell, tmp_path):
    assert read_sheet(write(tmp_path / "a.csv", f"time;x\n0;{cell}\n")).numbers("x").tolist() == [1200.5]


def test_a_formulas_error_is_no_empty_cell(tmp_path):
    pd.DataFrame({"start": [1, "#DIV/0!"], "end": [2, 3]}).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(InputError, match="line 3, column start: '#DIV/0!'"):
        read_sheet(tmp_path / "a.xlsx").seconds("start")


def test_a_cell_merged_downwards_is_in_each_of_its_rows(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"recording": list("abc"), "group": ["x", None, "y"]}).to_excel(book, index=False)
        book.sheets["Sheet1"].merge_cells("B2:B3")
    assert read_sheet(tmp_path / "a.xlsx").text("group").tolist() == ["x", "x", "y"]


@given(st.lists(st.tuples(st.floats(), st.floats(width=32), st.integers(-9, 9), st.booleans(), st.text('a,"\n é'))))
def test_tables_are_written_as_pandas_writes_them(rows):
    table = pd.DataFrame(rows, columns=["x", "narrow", "n,", "flag", "text"]).astype({"narrow": "float32"})
    table[["x", "narrow"]] += 0.0  # -0.0 may be written as 0.0
    table = table.assign(kind=table.text.astype("category"))
    assert csv_bytes(table).decode() == table.to_csv(index=False, lineterminator="\n")


def test_points_beside_decimal_commas_may_group_thousands(tmp_path):
    (tmp_path / "t.csv").write_text("time_ms;seconds;AU12\n967;0.967;0,5\n1.033;1.033;1,25\n")
    sheet = read_sheet(tmp_path / "t.csv")
    assert sheet.numbers("seconds").tolist() == [0.967, 1.033]
    with pytest.raises(InputError, match=r"line 3, column time_ms.*decimal or thousands"):
        sheet.numbers("time_ms")
