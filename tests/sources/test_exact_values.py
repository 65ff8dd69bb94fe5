"""A value arrives exact or is an error, whatever its source, and whatever the machine's zone or folder."""

from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy
import pandas
import pyarrow
import pyarrow.parquet
import pytest

from lemmasql.errors import DataError

NANOSECOND = pandas.Timestamp("2024-01-01 00:00:00.000000001")


def in_warehouse(read, statements):
    with duckdb.connect(read.folder / "w.duckdb") as database:
        database.execute(statements)


def from_parquet(read, values, declared=None):
    pyarrow.parquet.write_table(pyarrow.table({"x": values}), read.folder / "a.parquet")
    return read.source("a.parquet", declared)


@pytest.mark.parametrize("declared", [None, "a: text"])
@pytest.mark.parametrize(("kind", "location"), [("table", "t"), ("table", "v"), ("sql", "FROM t")])
def test_a_collation_stays_behind(read, kind, location, declared):
    table = "CREATE TABLE t(a VARCHAR COLLATE NOCASE); INSERT INTO t VALUES ('Acme')"
    in_warehouse(read, f"{table}; CREATE VIEW v AS SELECT a, [a] AS b FROM t")
    read.source(location, declared, kind, "w.duckdb")
    assert read.connection.sql("SELECT a = 'ACME', a = 'Acme' FROM t").fetchall() == [(False, True)]
    if read.loaded.portable:
        assert not read.plain.sql(f"FROM ({read.portable}) WHERE a = 'ACME'").fetchall()
    if len(read.loaded.columns) > 1:
        assert not read.connection.sql("FROM t WHERE b[1] = 'ACME'").fetchall()


def test_the_zone_of_the_machine_changes_nothing(read):
    moments = "SELECT TIMESTAMPTZ '2024-01-01 02:00:00+00' AS t"
    view = "SELECT t::DATE AS day, [t] AS times, {'t': t} AS struct, 'infinity'::TIMESTAMPTZ AS never FROM moments"
    in_warehouse(read, f"CREATE TABLE moments AS {moments}; CREATE VIEW v AS {view}")
    instant = datetime(2024, 1, 1, 2)
    assert from_parquet(read, [[instant.replace(tzinfo=UTC)]]) == [([instant],)]
    assert read.frame(pyarrow.table({"x": [[instant.replace(tzinfo=UTC)]]})) == [([instant],)]
    assert read.source("v", None, "table", "w.duckdb") == [
        (date(2024, 1, 1), [instant], "{'t': '2024-01-01 02:00:00+00'}", datetime.max)
    ]


@pytest.mark.parametrize("source", ["'a.parquet'", "'a.csv'", "(SELECT TIMESTAMPTZ '2024-01-01 22:00:00+00' AS x)"])
def test_a_compiled_query_that_depends_on_the_zone_insists_on_utc(read, source):
    from_parquet(read, [datetime(2024, 1, 1, 22, tzinfo=UTC)])
    read.save("a.csv", "x\n2024-01-01 22:00:00+00\n")
    with pytest.raises(duckdb.Error, match="SET TimeZone"):
        read.source(f"SELECT x::DATE AS day FROM {source}", kind="sql")
    read.plain.execute("SET TimeZone = 'UTC'")
    assert read.source(f"SELECT x::DATE AS day FROM {source}", kind="sql") == [(date(2024, 1, 1),)]


@pytest.mark.parametrize("declared", [None, "x: decimal?"])
def test_a_wide_decimal_keeps_its_value(read, declared):
    values = [Decimal("1.50"), Decimal("0.000000000000000000000000000001"), None]
    array = pyarrow.array(values, pyarrow.decimal256(65, 30))
    assert from_parquet(read, array, declared) == read.frame(pyarrow.table({"x": array}), declared)
    assert from_parquet(read, array, declared) == [(value,) for value in values]
    with pytest.raises(DataError):
        from_parquet(read, pyarrow.array([Decimal(f"{'1' * 30}.{'1' * 30}")], array.type), declared)


@pytest.mark.parametrize("declared", [None, "k: text, n: int"])
def test_an_index_that_holds_data_is_kept(read, declared):
    frame = pandas.DataFrame({"k": ["a", "b"]})
    for counts in (frame.groupby("k")["k"].count(), pandas.Series({"a": 1, "b": 1})):
        assert read.frame(counts, declared) == [("a", 1), ("b", 1)]
    assert read.frame(frame.set_index("k", drop=False)) == read.frame(frame[::-1][::-1]) == [("a",), ("b",)]
    assert list(frame.columns) == ["k"]


@pytest.mark.parametrize("way", ["tuples", "arrow", "decimals", "parquet", "csv", "json"])
def test_a_whole_number_is_not_rounded_into_a_float(read, way):
    def load(number):
        return {
            "tuples": lambda: read.frame([number], "x: float"),
            "arrow": lambda: read.frame(pyarrow.table({"x": [number]}), "x: float"),
            "decimals": lambda: read.frame(pyarrow.table({"x": [Decimal(number)]}), "x: float"),
            "parquet": lambda: from_parquet(read, [number], "x: float"),
            "csv": lambda: read(f"x\n{number}\n", "x: float"),
            "json": lambda: read(f'{{"x": {number}}}', "x: float", "a.json"),
        }[way]()

    assert load(2**53 + 2) == [(2.0**53 + 2,)]
    for number in (2**53 + 1, -(2**53) - 1, 2**63 - 1):
        assert "does not fit `float`" in read.error(number, how=load)


@pytest.mark.parametrize(
    ("data", "declared"),
    [
        (pandas.DataFrame({"x": pandas.Series([NANOSECOND], dtype=object)}), "x: timestamp"),
        (pandas.DataFrame({"x": [[NANOSECOND]]}), None),
        (pyarrow.table({"x": pyarrow.array([[1]], pyarrow.list_(pyarrow.timestamp("ns")))}), None),
        (pyarrow.table({"x": pyarrow.array([1], pyarrow.duration("ns"))}), None),
        ([NANOSECOND], "x: date"),
        ([NANOSECOND.to_datetime64()], None),
        (numpy.array([[NANOSECOND.to_datetime64()]]), None),
    ],
)
def test_nanoseconds_are_not_dropped(read, data, declared):
    with pytest.raises(DataError):
        read.frame(data, declared)


def test_an_unsigned_huge_integer_does_not_wrap(read):
    assert read.frame(duckdb.sql("SELECT 7::UHUGEINT AS x"), "x: int") == [(7,)]
    assert "does not fit" in read.error(duckdb.sql(f"SELECT {2**128 - 1}::UHUGEINT AS x"), "x: int", how=read.frame)


@pytest.mark.parametrize("declared", [None, "x: timestamp"])
def test_aware_nanosecond_times_in_parquet(read, declared):
    aware = pyarrow.timestamp("ns", "Asia/Tokyo")
    assert from_parquet(read, pyarrow.array([1000], aware), declared) == [(datetime(1970, 1, 1, 0, 0, 0, 1),)]
    assert "microseconds" in read.error(read, pyarrow.array([1], aware), declared, how=from_parquet)
    assert "microseconds" in read.error(read, pyarrow.array([[1]], pyarrow.list_(aware)), how=from_parquet)


@pytest.mark.parametrize(
    "query",
    [
        "FROM 'p.csv'",
        "SELECT 'é' AS e, p.n FROM p.csv",
        "SELECT q.n FROM 'p.csv' AS q JOIN \"p.csv\" r USING (n)",
        "SELECT n FROM 'p.csv' q(n) WHERE 'p.csv' IS DISTINCT FROM 'other.csv'",
        "FROM read_csv(['p.csv'], header = true)",
        "FROM read_csv('p' || '.csv')",
        "SELECT count(*) FROM glob('p.*')",
        "SELECT size - 3 FROM read_text('p.csv')",
    ],
)
def test_paths_in_a_query_start_beside_the_rules(read, monkeypatch, query):
    read.save("p.csv", "n\n1\n")
    read.save("elsewhere/p.tsv", "")
    monkeypatch.chdir(read.save("elsewhere/p.csv", "n\n22\n").parent)
    assert [row[-1] for row in read.source(query, kind="sql")] == [1]


def test_wide_decimals_in_lists_are_exact_and_too_many_digits_are_named(read):
    wide = pyarrow.decimal256(65, 45)
    assert read.frame(pyarrow.table({"a": pyarrow.array([[Decimal("1.5")]], pyarrow.list_(wide))})) == [([1.5],)]
    long = pyarrow.table({"a": pyarrow.array([Decimal("1." + "1" * 45)], wide)})
    assert "needs 46 digits" in read.error(long, how=read.frame)


def test_counts_that_equal_their_keys_keep_the_keys(read):
    assert read.frame(pandas.DataFrame({"k": [1, 2, 2]}).groupby("k")["k"].count()) == [(1, 1), (2, 2)]


def test_nanoseconds_are_named_as_a_misfit_of_a_timestamp(read):
    assert "fit `timestamp`" in read.error([NANOSECOND], how=read.frame)


def test_text_that_is_stored_as_bytes_is_decoded(read):
    names = pyarrow.table({"name": ["Zoë O'Hara".encode(), b"\xff\0", b"\0", None]})
    pyarrow.parquet.write_table(names, read.folder / "a.parquet")
    assert read.source("a.parquet") == read.frame(names) == [("Zoë O'Hara",), (r"\xFF\x00",), (r"\x00",), (None,)]


def test_a_period_in_parquet_is_not_read_as_its_count(read):
    frame = pandas.DataFrame({"n": [1], "month": pandas.period_range("2026-01", periods=1, freq="M")})
    frame.to_parquet(read.folder / "a.parquet")
    with pytest.raises(DataError, match=r"`month`.*periods"):
        read.source("a.parquet")
    assert read.source("a.parquet", "n: int") == [(1,)]
