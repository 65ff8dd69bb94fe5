import gzip
import lzma
import zipfile
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pytest
import xlsxwriter

OBJECTS = ['{"Id": 1, "x": 0.1234567890123456789012, "code": "007"}', '{"x": 1.10, "Id": 2, "on": "2024-01-02"}']
LINES = "\n".join(OBJECTS) + "\n"
LATER = "PARTITION_BY year, APPEND"


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "[\n" + ",\n".join(OBJECTS) + "]",
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        gzip.compress(LINES.encode()),
    ],
    ids=["lines", "array", "bom", "utf-16", "gzip"],
)
def test_json_keeps_every_digit(read, content):
    assert read(content, name="a.json") == [
        (1, Decimal("0.1234567890123456789012"), "007", None),
        (2, Decimal("1.1"), None, date(2024, 1, 2)),
    ]
    assert read.types == "id: int, x: decimal(38, 22), code: text?, on: date?"


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ('{"n": 1.5}', "line 3, column `n`: `1.5` does not fit"),
        ('{"n": 1.00000000000000000001}', "line 3, column `n`"),
        ("{}", "line 3, column `n` is empty"),
        ('{"n": }', "line 3, character 7 is not JSON"),
        ("[1]", "line 3 is not a JSON object"),
        ('{"N": 2}', "several columns"),
    ],
)
def test_json_faults(read, last, expected):
    assert expected in read.error('{"n": 1}\n\n' + last, "n: int", "a.jsonl")


def test_json_absent_keys_and_nesting(read):
    assert read('{"a": {"b": 1}, "a/b": "2"}', "a: text, a_b: int, note: text?", "a.json") == [('{"b":1}', 2, None)]
    assert read("[]", "a: int", "a.json") == read("", "a: int, b: int", "a.jsonl") == []


def test_json_with_none_of_the_columns_is_not_a_row_of_nulls(read):
    assert "no column `a`" in read.error('{"data": [{"a": 1}]}', "a: int?", "a.json")


@pytest.mark.parametrize(
    ("content", "kind"),
    [(b"<html><table>", "HTML"), (b"SQLite format 3\0", "SQLite"), (lzma.compress(b"a\n1\n"), "not with gzip")],
)
def test_a_file_of_another_kind_is_named(read, content, kind):
    assert kind in read.error(content, name="a.xls")


def save_parquet(read, query, name="a.parquet"):
    read.plain.execute(f"COPY ({query}) TO '{read.folder / name}'")


def test_parquet_types(read):
    save_parquet(
        read, """SELECT 1::TINYINT "Unit Count", 1.5 d, TIMESTAMPTZ '2024-01-01 02:00:00+02' t, NULL::TEXT s, [1] l"""
    )
    assert read.source("a.parquet") == [(1, Decimal("1.5"), datetime(2024, 1, 1), None, [1])]
    assert read.types == "unit_count: int, d: decimal(18, 1), t: timestamp, s: text?, l: list(int)"
    assert read.source("a.parquet", "t: date, unit_count: decimal, d: float") == [(date(2024, 1, 1), 1, 1.5)]


@pytest.mark.parametrize(
    ("values", "type"),
    [
        ("[1, 1.5]::DOUBLE[]", "int"),
        ("[1, 1.25]", "decimal(5, 1)"),
        ("[1, 9223372036854775808]::UBIGINT[]", "int"),
        ("['1', 'x']", "int"),
        ("['2024-01-01', '2024-01-01 10:00:00']::TIMESTAMP[]", "date"),
        ("['2024-01-01', '2024-01-01 00:00:00.000000001']::TIMESTAMP_NS[]", "timestamp"),
        ("[1, NULL]", "int"),
    ],
)
def test_parquet_values_are_never_rounded(read, values, type):
    save_parquet(read, f"SELECT unnest({values}) AS x")
    assert "a.parquet, row 2, column `x`" in read.error("a.parquet", f"x: {type}", how=read.source)


def test_the_portable_query_raises_when_a_parquet_type_changes(read):
    save_parquet(read, "SELECT 1 AS x")
    read.source("*.parquet", "x: int")
    save_parquet(read, "SELECT 1.6 AS x", "b.parquet")
    with pytest.raises(duckdb.Error, match="no longer"):
        read.plain.sql(read.portable).fetchall()


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
def test_a_broken_file_is_a_data_error(read, name):
    assert f"cannot read {name}" in read.error(b"PK\x03\x04 nonsense", name=name)


def save_workbook(read, **sheets):
    with xlsxwriter.Workbook(read.folder / "a.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows, 1):
                sheet.write_row(number, 1, row)
                if "=1/0" in row:
                    sheet.write_formula(number, 1 + row.index("=1/0"), "=1/0", None, "#DIV/0!")


def test_a_sheet_is_found_under_its_title(read):
    rows = [["Report"], [], ["Code", "Amount", "Day"], ["007", 1.234, date(2024, 1, 2)], [], ["8", 2, None]]
    save_workbook(read, Notes=[["read me"]], Q1=rows)
    expected = [("007", Decimal("1.234"), date(2024, 1, 2)), ("8", 2, None)]
    assert read.source("a.xlsx", "code: text, amount: decimal, day: date?") == expected
    assert read.source("a.xlsx", sheet="Q1", decimal=",") == expected
    assert "with (sheet:" in read.error("a.xlsx", how=read.source)
    assert "did you mean `Q1`" in read.error("a.xlsx", sheet="q1", how=read.source)
    assert "sheet `Q1`, row 5, column `amount`" in read.error("a.xlsx", "amount: int", how=read.source)


def test_an_error_cell_is_not_a_null(read):
    save_workbook(read, S=[["x"], [1], ["=1/0"]])
    assert "#DIV/0!" in read.error("a.xlsx", "x: int?", how=read.source)


@pytest.fixture
def warehouse(read):
    with duckdb.connect(read.folder / "w.duckdb") as database:
        database.execute("CREATE SCHEMA s; CREATE TABLE s.pay AS SELECT 1 AS n; CREATE VIEW t AS FROM s.pay")
    before = (read.folder / "w.duckdb").read_bytes()
    yield lambda kind, location, declared=None: read.source(location, declared, kind, "w.duckdb")
    assert (read.folder / "w.duckdb").read_bytes() == before
    assert read.connection.execute("SELECT count(*) FROM duckdb_databases() WHERE NOT internal").fetchall() == [(1,)]


def test_tables_and_queries(read, warehouse):
    assert warehouse("table", "S.pay") == warehouse("table", "t", "n: int") == [(1,)]
    assert warehouse("sql", "SELECT sum(n) + 1 AS total FROM t; -- é") == [(2,)]
    assert read.types == "total: int"
    assert read.source("SELECT 'é;' AS x;", kind="sql") == [("é;",)]
    assert "did you mean `s.pay`" in read.error("table", "s.pya", how=warehouse)
    assert "from table" in read.error("w.duckdb", how=read.source)
    assert 'Candidate bindings: "n"' in read.error("sql", "SELECT m FROM t", how=warehouse)
    assert "nowhere" in read.error("sql", "FROM nowhere", how=warehouse)


@pytest.mark.parametrize("query", ["DROP TABLE s.pay", "SELECT 1; SELECT 2", "", "COPY t TO 'out.csv'"])
def test_only_a_select_is_run(read, warehouse, query):
    assert "single SELECT" in read.error("sql", query, how=warehouse)


def test_damage_inside_a_parquet_file_is_a_data_error(read):
    save_parquet(read, "FROM range(1000)")
    whole = (read.folder / "a.parquet").read_bytes()
    for damaged in (whole[:-20], whole[:4] + b"\xff" * 30 + whole[34:], whole[:-60] + b"\xff" * 30 + whole[-30:]):
        assert "damaged" in read.error(damaged, name="a.parquet")


def sheet_with(read, rows, fill):
    with xlsxwriter.Workbook(read.folder / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        fill(sheet, book)


def test_a_merged_label_belongs_to_each_row_and_a_merged_number_is_in_doubt(read):
    def merge(sheet, _):
        sheet.merge_range("A2:A3", "north")
        sheet.merge_range("C2:C3", 10)

    sheet_with(read, [["region", "rep", "freight"], [None, "ann"], [None, "bo"], [None, "cy"]], merge)
    assert read.source("a.xlsx", "region: text?, rep: text") == [("north", "ann"), ("north", "bo"), (None, "cy")]
    assert "cells C2:C3 merge one number" in read.error("a.xlsx", how=read.source)
    assert read.source("a.xlsx", "freight: int?", merged="repeat") == [(10,), (10,), (None,)]
    assert read.source("a.xlsx", merged="once") == [("north", "ann", 10), ("north", "bo", None), (None, "cy", None)]


@pytest.mark.parametrize("placeholder", [0, ""])
def test_a_formula_that_was_never_calculated_is_no_value(read, placeholder):
    sheet_with(read, [["n", "twice"], [2]], lambda sheet, _: sheet.write_formula("B2", "=A2*2", None, placeholder))
    assert "cell B2 has a formula that was never calculated" in read.error("a.xlsx", how=read.source)
    assert read.source("a.xlsx", "n: int") == [(2,)]


def test_cells_keep_their_digits(read):
    def fill(sheet, book):
        sheet.write_formula("C2", "=0.1+0.2", None, 0.1 + 0.2)
        sheet.write("D2", 1.5, book.add_format({"num_format": "[h]:mm"}))

    sheet_with(read, [["id", "rate", "sum", "hours"], [1234567890123456, 0.00001]], fill)
    assert read.source("a.xlsx") == [(1234567890123456, Decimal("0.00001"), Decimal("0.3"), "36:00:00")]


def test_a_pattern_passes_over_the_lock_file_of_an_open_workbook(read):
    save_workbook(read, S=[["x"], [1]])
    read.save("~$a.xlsx", b"\x03ann\0\0")
    assert read.source("*.xlsx") == [(1,)]


def test_older_files_of_a_pattern_may_lack_a_column(read):
    read.save("1.csv", "id\n1\n")
    read.save("2.csv", "fee,id\n2.5,2\n")
    assert read.source("*.csv") == read.source("*.csv", "id: int, fee: decimal?") == [(1, None), (2, Decimal("2.5"))]
    assert "if some files may lack it" in read.error("*.csv", "id: int, fee: decimal", how=read.source)
    read.save("3.csv", "id,charge\n3,4\n")
    assert "3.csv has no column `fee`" in read.error("*.csv", "id: int, fee: decimal?", how=read.source)


def test_files_that_share_a_reader_keep_their_order_and_their_own_line_ends(read):
    for number, end in enumerate(["\n", "\r\n", "\r", "\n"] * 300):
        read.save(f"{number:04}.csv", f"id,name{end}{number},a{end}")
    assert read.source("*.csv", "n: row, id: int, name: text") == [(n + 1, n, "a") for n in range(1200)]


def test_the_folders_of_a_partitioned_table_are_columns(read):
    rows = "SELECT 5 AS v, 2025 AS year, unnest(['a/b c', NULL]) AS kind"
    read.plain.execute(f"COPY ({rows}) TO '{read.folder / 'x=1'}' (FORMAT parquet, PARTITION_BY (year, kind))")
    assert read.source("x=1/**/*.parquet") == [(5, 2025, None), (5, 2025, "a/b c")]
    assert read.source("x=1/**/*.parquet", "year: int") == [(2025,), (2025,)]
    read.plain.execute(f"COPY (SELECT 5 AS v, 2026 AS year) TO '{read.folder / 'x=1'}' (FORMAT parquet, {LATER})")
    assert read.plain.sql(read.portable).fetchall() == [(2025,), (2025,), (2026,)]
    assert "is a folder" in read.error("x=1", how=read.source)


@pytest.mark.parametrize(("row", "problem"), [(3, "16,384 columns"), (1_000_000, "100 million cells")])
def test_a_stray_cell_far_from_the_table_is_refused(read, tmp_path, row, problem):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 1])
        sheet.write(row, 16_383, "x")
    message = read.error("far.xlsx", "a: int", how=read.source)
    assert problem in message and "stray cells" in message


def test_a_workbook_whose_xml_names_no_known_encoding_is_refused(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "whole.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["a", 1])
    with zipfile.ZipFile(tmp_path / "whole.xlsx") as whole, zipfile.ZipFile(tmp_path / "odd.xlsx", "w") as odd:
        for part in whole.namelist():
            odd.writestr(part, whole.read(part).replace(b'"UTF-8"', b'"yes"'))
    assert "cannot read odd.xlsx" in read.error("odd.xlsx", how=read.source)
