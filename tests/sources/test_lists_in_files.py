import csv
import io
import json
from datetime import date, datetime
from decimal import Decimal

import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest

import lemmasql
from lemmasql.sources import Export, write

LISTS = {
    "list(text)": ["a,b", 'q"\\', "", " x ", "null", "1.10", "[2]", None],
    "list(int)": [2**63 - 1, -(2**63), 0],
    "list(float)": [0.1, 1e300, 5e-324, float("inf")],
    "list(decimal(38, 30))": [Decimal("0.123456789012345678901234567891"), Decimal("-7")],
    "list(bool)": [True, False],
    "list(date)": [date(2026, 2, 1)],
    "list(timestamp)": [datetime(2026, 2, 1, 3, 4, 5, 6)],
    "list(list(int))": [[1, 2], [], None, [3]],
}
DECLARED = ", ".join(f"c{n}: {type}?" for n, type in enumerate(LISTS)) + ", n: int"
ROWS = [(*LISTS.values(), 1), (*([] for _ in LISTS), 2), (*(None for _ in LISTS), 3)]


@pytest.mark.parametrize("format", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
def test_lists_come_back_as_they_were_written(read, format):
    assert read.frame(ROWS, DECLARED) == ROWS
    write(read.connection, [Export("FROM t", read.loaded.columns, read.folder / f"a.{format}", format)])
    assert read.source(f"a.{format}", DECLARED) == ROWS
    if format == "json":
        assert read.source("a.json", DECLARED, path="$[*]") == ROWS


@pytest.mark.parametrize("convert", [lambda table: table, polars.from_arrow, pyarrow.Table.to_pandas])
def test_lists_in_frames(read, convert):
    table = pyarrow.table({f"c{n}": [row[n] for row in ROWS] for n in range(7)} | {"c7": [[[1], []], [], None]})
    rows = read.frame(convert(table), DECLARED.removesuffix(", n: int"))
    assert [row[:7] for row in rows] == [row[:7] for row in ROWS]
    assert [row[7] for row in rows] == [[[1], []], [], None]


def test_a_pandas_column_of_mixed_numbers_is_not_rounded(read):
    frame = pandas.DataFrame({"x": [[2**53 + 1], [2.0]]})
    assert read.frame(frame, "x: list(int)") == [([2**53 + 1],), ([2],)]


def test_a_pandas_list_is_not_converted_to_the_type_of_its_first_element(read):
    frame = pandas.DataFrame({"x": [[date(2026, 1, 1), datetime(2026, 1, 1, 5)]]})
    assert read.frame(frame, "x: list(timestamp)") == [([datetime(2026, 1, 1), datetime(2026, 1, 1, 5)],)]
    assert "does not fit" in read.error(pandas.DataFrame({"x": [[1.5, True]]}), "x: list(float)", how=read.frame)


@pytest.mark.parametrize(
    ("value", "type"), [("TIMESTAMPTZ '2026-01-01 00:00Z'", "timestamp"), ("true", "int"), ("1.5", "int")]
)
def test_a_view_refuses_a_table_whose_elements_would_change(read, value, type):
    read.plain.execute(f"CREATE TABLE t AS SELECT [{value}] AS x")
    script = lemmasql.compile(f"input t(x: list({type})). q(X) :- t(X). output q.")
    with pytest.raises(Exception, match="does not fit list"):
        read.plain.execute(f"{script} FROM q").fetchall()


def as_csv(cells):
    csv.writer(text := io.StringIO()).writerows([["n", "x"], *enumerate(cells)])
    return text.getvalue()


@pytest.mark.parametrize(
    ("type", "cell", "value"),
    [
        ("int", " [1, 2.0, 1e3] ", [1, 2, 1000]),
        ("text", '[1.10, true, {"a": 1.10}, "x\\u00e9"]', ["1.10", "true", '{"a":1.10}', "xé"]),
        ("timestamp", '["2026-01-01T02:00:00+02:00"]', [datetime(2026, 1, 1)]),
        ("date", '["13/02/2026", "01/02/2026"]', [date(2026, 2, 13), date(2026, 2, 1)]),
    ],
)
def test_elements_are_read_as_cells_are(read, type, cell, value):
    assert read(as_csv([*("[]" for _ in range(150)), cell]), f"x: list({type})")[-1] == (value,)


@pytest.mark.parametrize("before", [0, 150])
@pytest.mark.parametrize(
    ("type", "cell"),
    [
        ("int", "[1.5]"),
        ("int", "[1.0000000000000000000001]"),
        ("int", "[9223372036854775808]"),
        ("int", "[true]"),
        ("int", '["1,234"]'),
        ("int", '[""]'),
        ("int", "[[1]]"),
        ("int", "7"),
        ("list(int)", "[1]"),
        ("list(int)", "[[1], [2.5]]"),
        ("float", "[9007199254740993]"),
        ("float", "[1e999]"),
        ("decimal(20, 18)", "[0.1234567890123456789]"),
        ("date", '["2026-02-30"]'),
        ("date", '["2026-01-01 10:00"]'),
        ("date", '["01/02/2026"]'),
        ("timestamp", '["2026-01-01 10:00:00.1234567"]'),
        ("bool", "[2]"),
        ("text", "[a, b]"),
        ("text", '{"a": 1}'),
        ("text", '["a"], ["b"]'),
    ],
)
def test_an_element_that_does_not_fit_is_an_error(read, type, cell, before):
    error = read.error(as_csv([*("[]" for _ in range(before)), cell]), f"x: list({type})")
    assert f"line {before + 2}, column `x`: `{cell}`" in error


@pytest.mark.parametrize("way", ["arrow", "parquet", "tuples"])
@pytest.mark.parametrize(
    ("type", "given", "value"),
    [
        ("int", [2.0, None], [2, None]),
        ("int", [2.5], None),
        ("int", [True], None),
        ("float", [2**53 + 1], None),
        ("decimal(4, 1)", [0.1], [Decimal("0.1")]),
        ("decimal(4, 1)", [Decimal("0.15")], None),
        ("date", [datetime(2026, 1, 1, 0, 0, 1)], None),
        ("timestamp", [date(2026, 1, 1)], [datetime(2026, 1, 1)]),
        ("list(int)", [[1.0], [2.5]], None),
        ("int", 7, None),
    ],
)
def test_typed_elements_change_type_only_if_they_stay_the_same(read, way, type, given, value):
    def load():
        table, declared = pyarrow.table({"x": [given]}), f"x: list({type})"
        if way != "parquet":
            return read.frame(table if way == "arrow" else [(given,)], declared)
        pyarrow.parquet.write_table(table, read.folder / "a.parquet")
        return read.source("a.parquet", declared)

    assert load() == [(value,)] if value else "row 1, column `x`" in read.error(how=load)


def test_lists_in_tables(read):
    read.plain.execute("SET TimeZone = 'UTC'")
    query = "SELECT [1, 2]::UBIGINT[2] AS a, [TIMESTAMPTZ '2026-01-01 02:00+02'] AS b, [3]::JSON AS c"
    rows = read.source(query, "a: list(int), b: list(timestamp), c: list(int)", "sql")
    assert rows == [([1, 2], [datetime(2026, 1, 1)], [3])]


def test_a_script_refuses_a_list_that_stops_fitting(read):
    read(json.dumps({"x": [1]}), "x: list(int)", "a.json")
    read.save("a.json", json.dumps({"x": [1.5]}))
    with pytest.raises(Exception, match="does not fit list"):
        read.plain.sql(read.portable).fetchall()
