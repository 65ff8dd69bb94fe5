import io
import json
import os
import re
import zipfile
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pytest

from lemmasql.atomic import Drafts
from lemmasql.errors import DataError
from lemmasql.sources import Export, render, write
from lemmasql.sources.writers import files
from lemmasql.syntax import types
from lemmasql.syntax.tree import Column

DECLARED = "n: int?, s: text?, d: decimal(38, 2)?, f: float?, b: bool?, day: date?, at: timestamp?"
ROWS = [
    (
        2**63 - 1,
        "==1.2",
        Decimal("12345678901234567890.05"),
        0.1,
        True,
        date(2024, 1, 2),
        datetime(2024, 1, 2, 3, 4, 5, 6),
    ),
    (-1, "", Decimal("1.50"), float("inf"), False, date(1850, 1, 1), datetime(2024, 1, 2, 3, 4, 5)),
    (0, None, None, None, None, None, None),
    (1, ' a,"b"\t\n;é ', 0, 1e-300, None, None, datetime(2024, 1, 2)),
    (2, "007", None, None, None, None, None),
    (3, "<r><t>x</t></r>", None, None, None, None, None),
    (10**15 - 1, "\r\x01_x0041_x0042_ &amp; ]]>", Decimal("-1234567890123.45"), None, None, date(9999, 12, 31), None),
    (10**15 + 1, None, Decimal("12345678901234.56"), None, None, None, datetime(9999, 12, 31, 23, 59, 59)),
]
N = (Column("n", types.INT),)


@pytest.mark.parametrize("format", ["csv", "tsv", "parquet", "jsonl", "json", "xlsx"])
def test_rows_round_trip(read, format):
    read.frame(ROWS, DECLARED)
    write(read.connection, [Export("FROM t", read.loaded.columns, read.folder / "new" / f"t.{format}", format)])
    assert read.source(f"new/t.{format}", DECLARED) == ROWS
    write(read.connection, [Export("FROM t LIMIT 0", read.loaded.columns, read.folder / f"t.{format}", format)])
    assert read.source(f"t.{format}", DECLARED) == []


def test_a_workbook_holds_no_formula(read):
    write(read.connection, [Export("SELECT '=1+1'", (Column("=x", types.TEXT),), read.folder / "t.xlsx", "xlsx")])
    sheet = zipfile.ZipFile(read.folder / "t.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"=1+1" in sheet
    assert b"<f>" not in sheet


def test_a_csv_file_holds_no_formula_and_says_so(read):
    formulas = ["=1+1", "=A1", " =1=F()", "+SUM(A1)", "-2+cmd|' /C calc'!A0", "@x.y(1)", "\t=a\nb", "'=A1", "''=A1"]
    plain = ["-5", "+49 (30) 1234", "@ann (admin)", "- note", "=", "==1.2rc1", "a=f(x)", "'tis", "", None]
    read.frame(formulas + plain, "s: text?")
    [[warning]] = write(read.connection, [Export("FROM t", read.loaded.columns, read.folder / "t.csv", "csv")]).values()
    assert "9 texts in" in warning.message
    assert read.source("t.csv", "s: text?") == [(f"'{text}",) for text in formulas] + [(text,) for text in plain]
    read.frame(formulas, "s: text")
    for format in ("tsv", "xlsx"):
        path = read.folder / f"t.{format}"
        assert write(read.connection, [Export("FROM t", read.loaded.columns, path, format)]) == {path: []}
        assert read.source(f"t.{format}", "s: text") == [(text,) for text in formulas]


@pytest.mark.parametrize(
    ("query", "cause"), [("FROM range(1048576)", "1,048,575 rows"), ("SELECT repeat('a', 32768)", "too long")]
)
def test_what_a_sheet_cannot_hold_is_refused(read, query, cause):
    with pytest.raises(DataError, match=cause):
        write(read.connection, [Export(query, N, read.folder / "a.xlsx", "xlsx")])


def test_the_rows_of_a_sheet_are_in_order_however_they_were_computed(read):
    read.connection.execute("SET preserve_insertion_order = false; CREATE TABLE many AS FROM range(400000)")
    write(read.connection, [Export("FROM many", N, read.folder / "t.xlsx", "xlsx")])
    sheet = zipfile.ZipFile(read.folder / "t.xlsx").read("xl/worksheets/sheet1.xml")
    assert list(map(int, re.findall(rb'<row r="(\d+)', sheet))) == list(range(1, 400_002))


def test_render(read):
    def rendered(format):
        columns = (Column("x", types.list_of(types.TEXT)), Column("X", types.FLOAT))
        render(
            read.connection, Export("SELECT ['a,b'], 'nan'::DOUBLE", columns, read.folder, format), out := io.BytesIO()
        )
        return out.getvalue().decode()

    assert rendered("csv") == 'x,X_2\n"[""a,b""]",nan\n'
    assert json.loads(rendered("json")) == [{"x": ["a,b"], "X_2": "nan"}]


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_a_failed_query_leaves_every_file_as_it_was(read, format):
    old = read.save("a.csv", "old")
    with pytest.raises(duckdb.InvalidInputException, match="boom"):
        write(
            read.connection,
            [Export("SELECT 1", N, old, "csv"), Export("SELECT error('boom')", N, read.folder / "b", format)],
        )
    assert [(path.name, path.read_text()) for path in read.folder.iterdir()] == [("a.csv", "old")]


def test_an_interrupt_leaves_nothing(read, monkeypatch):
    def interrupted(connection, export, path):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(files, "write_file", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(read.connection, [Export("SELECT 1", N, read.folder / "a.csv", "csv")])
    assert list(read.folder.iterdir()) == []


def test_an_unwritable_place_is_named(read):
    for path in (read.save("file", "") / "a.csv", read.folder):
        with pytest.raises(DataError, match="cannot write"):
            write(read.connection, [Export("SELECT 1", N, path, "csv")])


@pytest.mark.parametrize("format", ["csv", "parquet", "xlsx"])
def test_a_lack_of_room_is_named(read, format):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(DataError, match=r"cannot write .*: File too large\n"):
            write(read.connection, [Export("FROM range(20000)", N, read.folder / "a", format)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(read.folder.iterdir()) == []


def test_drafts_that_a_killed_run_left_are_cleared(read):
    read.save(".lemmasql-0123456789ab.tmp/draft-0.tmp", "half")
    with Drafts() as concurrent:
        concurrent.add(read.folder / "b.csv").write_text("whole")
        write(read.connection, [Export("SELECT 1", N, read.folder / "a.csv", "csv")])
        concurrent.publish()
    assert {path.name: path.read_text() for path in read.folder.iterdir()} == {"a.csv": "n\n1\n", "b.csv": "whole"}


def test_a_replaced_file_keeps_its_link_and_permissions(read):
    real, link = read.save("real.csv", "old"), read.folder / "link.csv"
    real.chmod(0o600)
    os.symlink(real, link)
    write(read.connection, [Export("SELECT 1", N, link, "csv")])
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "n\n1\n", 0o600)
