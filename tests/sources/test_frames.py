from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import duckdb
import numpy
import pandas
import polars
import pyarrow
import pytest

import lemmasql

AWARE = datetime(2024, 1, 1, 2, tzinfo=timezone(timedelta(hours=2)))
COLUMNS = {"Name": ["it's\n", None], "n": [1, 2], "cost": [0.1, 2.25], "at": [AWARE, AWARE]}
ROWS = [(1, "it's\n", Decimal("0.1"), datetime(2024, 1, 1)), (2, None, Decimal("2.25"), datetime(2024, 1, 1))]
FRAMES = {
    "dicts": lambda columns: [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
    "arrow": pyarrow.table,
    "stream": lambda columns: pyarrow.table(columns).to_reader(),
    "pandas": pandas.DataFrame,
    "polars": polars.DataFrame,
    "relation": lambda columns: duckdb.connect().from_arrow(pyarrow.table(columns)),
}


@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_same_rows(read, kind, copies):
    columns = {name: values * copies for name, values in COLUMNS.items()}
    assert read.frame(FRAMES[kind](columns), "n: int, name: text?, cost: decimal, at: timestamp") == ROWS * copies
    assert read.types == "n: int, name: text?, cost: decimal(18, 2), at: timestamp"
    read.frame(FRAMES[kind](columns))
    assert read.types == "name: text?, n: int, cost: float, at: timestamp"


@pytest.mark.parametrize("kind", ["dicts", "arrow"])
@pytest.mark.parametrize(
    ("value", "type"),
    [
        (1.5, "int"),
        ("7", "int"),
        (True, "int"),
        (1, "bool"),
        (7, "text"),
        (7, "timestamp"),
        (datetime(2024, 1, 1, 10), "date"),
        (Decimal("1.25"), "decimal(5, 1)"),
        (float("inf"), "decimal"),
        (2**31, "int32"),
        (None, "int"),
    ],
)
def test_a_value_is_never_coerced_and_the_transaction_survives(read, kind, value, type):
    read.connection.execute("BEGIN; CREATE TABLE kept AS SELECT 1")
    assert "row 1, column `x`" in read.error(FRAMES[kind]({"x": [value]}), f"x: {type}", how=read.frame)
    assert read.connection.execute("COMMIT; FROM kept").fetchall() == [(1,)]


def test_shapes_of_rows(read):
    assert read.frame(iter(["a", "b"]), "n: row, x: text") == [(1, "a"), (2, "b")]
    assert read.frame(numpy.array([[1, 2]]), "a: int, b: float") == [(1, 2.0)]
    assert read.frame([(numpy.int8(1), pandas.NaT, date(2024, 1, 1))], "a: int, b: date?, c: timestamp") == [
        (1, None, datetime(2024, 1, 1))
    ]
    assert read.frame([()], "") == [(True,)]
    assert read.frame([], "a: decimal") == []
    assert read.frame([(-(2**63),), (2**63 - 1,)], "a: int") == [(-(2**63),), (2**63 - 1,)]
    assert "row 2 has 1 value, not 2" in read.error([(1, 2), (3,)], "a: int, b: int", how=read.frame)
    assert "must be rows" in read.error("abc", "a: text", how=read.frame)
    assert "does not fit" in read.error(["\ud800"], "a: text", how=read.frame)


def test_pandas_habits(read):
    assert read.frame(pandas.DataFrame({"n": [1, None]}), "n: int?") == [(1,), (None,)]
    assert read.frame(pandas.DataFrame([(1, "a")]), "n: int, x: text") == [(1, "a")]
    assert read.frame(pandas.DataFrame({"n": [1], "x": pandas.Categorical(["a"])}).set_index("n")) == [(1, "a")]
    assert read.frame(pandas.Series([1, 2]), "n: int") == read.frame(polars.Series([1, 2]), "n: int") == [(1,), (2,)]
    assert "row 2, column `n`" in read.error(pandas.DataFrame({"n": [1, "x"]}), "n: int", how=read.frame)


def test_a_relation_of_the_same_connection(read):
    assert read.frame(read.connection.sql("SELECT 1 AS n"), "n: int") == [(1,)]
    assert read.connection.execute("SELECT count(*) FROM duckdb_views() WHERE NOT internal").fetchall() == [(0,)]


def test_pandas_values_are_not_bent_on_their_way_to_arrow(read):
    def column(values, declared):
        return read.frame(pandas.DataFrame({"x": values}), f"x: {declared}")

    days = [date(2024, 1, 1), datetime(2024, 1, 2, 10)]
    assert column(days, "timestamp") == [(datetime(2024, 1, 1),), (days[1],)]
    assert "row 2" in read.error([0.5, True], "float", how=column)
    assert column(pandas.period_range("2024-01", periods=1, freq="M"), "text") == [("2024-01",)]
    assert column(pandas.cut([1, 9], [0, 2]), "text?") == [("(0, 2]",), (None,)]
    assert "round" in read.error(pandas.to_datetime([1], unit="ns", utc=True), "timestamp", how=column)


def test_grouped_series_lazy_frames_and_unread_columns(read):
    totals = pandas.DataFrame({"k": ["a", "a"], "n": [1, 2]}).groupby("k")["n"].sum()
    assert read.frame(totals, "k: text, n: int") == [("a", 3)]
    assert read.frame(polars.LazyFrame({"n": [1]}), "n: int") == [(1,)]
    wide = pyarrow.array([Decimal(1)], pyarrow.decimal256(50))
    assert read.frame(pyarrow.table({"n": [1], "wide": wide}), "n: int") == [(1,)]


def test_a_store_takes_a_stream_and_gives_pandas_every_digit():
    with lemmasql.connect() as db:
        db.set_rules("input t(n: int?).")
        db.insert("t", pyarrow.table({"n": [2**53 + 1, None, 7]}).to_reader())
        db.delete("t", pyarrow.table({"n": [7]}).to_reader())
        assert db.relation("t").df().to_dict("list") == {"n": [2**53 + 1, None]}
