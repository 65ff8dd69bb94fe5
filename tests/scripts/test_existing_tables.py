"""A script reads the tables that are there, exactly, and replaces nothing that it did not make."""

from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pytest

import lemmasql

PATHS = "path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z). "
EDGE = "input edge(x: int, y: int). "
FILL = "CREATE TABLE edge AS FROM (VALUES (1, 2), (2, 3), (2, 3)) AS rows(x, y);"
CLOSURE = [(1, 2), (1, 3), (2, 3)]
BOTH = pytest.mark.parametrize("tables", [False, True])


def rows(connection, source):
    return connection.sql(f"FROM {source} ORDER BY ALL").fetchall()


@BOTH
@pytest.mark.parametrize("schema", ["", "derived", "My Views"])
def test_an_input_with_no_source_is_the_table_of_its_name(plain, tables, schema):
    plain.execute(FILL)
    for _ in range(2):
        plain.execute(lemmasql.compile(EDGE + PATHS, tables=tables, schema=schema))
    assert rows(plain, f'"{schema or "main"}".path') == CLOSURE
    assert rows(plain, "edge") == [(1, 2), (2, 3), (2, 3)]
    made = plain.sql("SELECT table_schema, table_name FROM information_schema.tables").fetchall()
    assert set(made) == {("main", "edge"), (schema or "main", "path")}


@BOTH
@pytest.mark.parametrize("table", ["raw.edge", "raw.path", "path", 'raw.\\"My Edges\\"'])
def test_a_table_may_have_any_name(plain, tables, table):
    plain.execute("CREATE SCHEMA raw;" + FILL.replace("edge", table.replace("\\", "")))
    plain.execute(lemmasql.compile(f'input edge(x: int, y: int) from table "{table}". {PATHS}', tables=tables))
    assert rows(plain, "path_2" if table == "path" else "path") == CLOSURE
    assert rows(plain, "edge") == [(1, 2), (2, 3)]


@BOTH
def test_facts_add_to_a_table_and_need_none(plain, tables):
    script = lemmasql.compile(EDGE + PATHS + "edge(0, 1).", tables=tables)
    assert rows(plain.execute(script), "path") == [(0, 1)]
    plain.execute("INSERT INTO edge VALUES (1, 2)")
    assert rows(plain.execute(script), "path") == [(0, 1), (0, 2), (1, 2)]


def test_views_are_read_under_any_name_of_their_database(plain, tmp_path):
    with duckdb.connect(tmp_path / "w.duckdb") as first:
        first.execute(FILL + lemmasql.compile(EDGE + PATHS + "never path(X, X).", schema="derived"))
    plain.execute(f"CREATE TABLE edge (x INT, y INT); ATTACH '{tmp_path / 'w.duckdb'}' AS other")
    assert rows(plain, "other.derived.path") == CLOSURE


@pytest.mark.parametrize(
    ("type", "cell", "value"),
    [
        ("int", "7::TINYINT", 7),
        ("int", "'007'", 7),
        ("int", "7.00", 7),
        ("int", "1.6", "does not fit int: 1.6"),
        ("int", "'1e3'", "does not fit int"),
        ("int", "true", "does not fit int"),
        ("int", "9223372036854775808", "does not fit int"),
        ("int", "NULL::INT", "t, column v is empty"),
        ("int?", "NULL::INT", None),
        ("float", "0.5", 0.5),
        ("float", "9007199254740993", "does not fit float"),
        ("decimal", "1.25", Decimal("1.25")),
        ("decimal(5, 1)", "1.25", "does not fit decimal"),
        ("decimal(5, 1)", "123456", "does not fit decimal"),
        ("bool", "1", True),
        ("bool", "2", "does not fit bool"),
        ("date", "TIMESTAMP '2020-01-02'", date(2020, 1, 2)),
        ("date", "TIMESTAMP '2020-01-02 10:00'", "does not fit date"),
        ("date", "TIMESTAMPTZ '2020-01-02 00:00:00-05'", "does not fit date"),
        ("date", "'01/02/03'", "does not fit date"),
        ("timestamp", "TIMESTAMPTZ '2020-01-02 00:00:00+01'", datetime(2020, 1, 1, 23)),
        ("timestamp", "'2020-01-02T10:00:00Z'", datetime(2020, 1, 2, 10)),
        ("timestamp", "'2020-01-02 10:00:00.000000001'::TIMESTAMP_NS", "does not fit timestamp"),
    ],
)
def test_a_value_arrives_exact_or_is_an_error(plain, type, cell, value):
    rules = f"input t(v: {type}). q(V) :- t(V)."
    plain.execute(f"SET TimeZone = 'America/New_York'; CREATE TABLE t AS SELECT {cell} AS v; {lemmasql.compile(rules)}")
    for source in ("q", f"({lemmasql.compile(rules, relation='q')})"):
        if isinstance(value, str):
            with pytest.raises(duckdb.Error, match=value):
                plain.sql(f"SELECT count(*) FROM {source}").fetchall()
        else:
            assert rows(plain, source) == [(value,)]


def test_a_collation_has_no_say(plain):
    plain.execute("CREATE TABLE t (v VARCHAR COLLATE NOCASE); INSERT INTO t VALUES ('Acme'), ('ACME')")
    assert rows(plain.execute(lemmasql.compile('input t(v: text). q(V) :- t(V), V != "ACME".')), "q") == [("Acme",)]


def test_a_collation_has_no_say_inside_a_list(plain):
    texts = ["Acme", "ACME", "NULL", ' "a", [b]\\', ""]
    plain.execute("CREATE TABLE s (v VARCHAR COLLATE NOCASE); CREATE VIEW t AS SELECT [v] AS v FROM s")
    plain.execute("INSERT INTO s SELECT unnest(?)", [texts])
    plain.execute(lemmasql.compile('input t(v: list(text)). q(X) :- t(V), X in V, X != "acme".'))
    assert rows(plain, "q") == [(text,) for text in sorted(texts)]


def test_a_repeated_row_is_refused_under_a_total(plain):
    plain.execute(FILL + lemmasql.compile(EDGE + "total(sum(Y)) :- edge(_, Y)."))
    with pytest.raises(duckdb.Error, match="`edge` repeats a row"):
        rows(plain, "total")
    plain.execute(lemmasql.compile("input edge(n: row, x: int, y: int). total(sum(Y)) :- edge(_, _, Y)."))
    assert rows(plain, "total") == [(8,)]


@pytest.mark.parametrize(
    ("columns", "validity", "ends"),
    [
        ("", "temporal", (None, None)),
        (", DATE '2020-01-01' AS valid_from", "temporal", (datetime(2020, 1, 1), None)),
        (", NULL AS hired, '2021-01-01' AS gone", "during [hired, gone)", (None, datetime(2021, 1, 1))),
    ],
)
def test_a_table_has_intervals_as_a_file_does(plain, columns, validity, ends):
    plain.execute(f"CREATE TABLE job AS SELECT 'ann' AS who{columns}")
    plain.execute(lemmasql.compile(f"input job(who: text) {validity}. works(Who) :- job(Who)."))
    assert rows(plain, "works") == [("ann", *ends)]
    assert rows(plain, "job_at('2020-06-01')") == [("ann",)]


@pytest.mark.parametrize("source", ["", ' from table "edge"'])
def test_columns_must_be_declared(source):
    with pytest.raises(lemmasql.Error, match="columns are not known"):
        lemmasql.compile(f"input edge{source}. {PATHS}")


@BOTH
@pytest.mark.parametrize("kind", ["VIEW", "TABLE"])
@pytest.mark.parametrize("goes_on", [False, True])
def test_nothing_of_the_users_is_replaced(plain, tables, kind, goes_on):
    """DuckDB's shell goes on after an error."""
    plain.execute(f"{FILL} CREATE {kind} PATH AS SELECT 'mine' AS whose")
    script = lemmasql.RuleFile(EDGE + PATHS).script(tables=tables, transaction=goes_on)
    if goes_on:
        for statement in plain.extract_statements(script):
            with suppress(duckdb.Error):
                plain.execute(statement.query).fetchall()
    else:
        with pytest.raises(duckdb.Error, match=r"lemmasql did not make it|is of type"):
            plain.execute(script)
    assert rows(plain, "path") == [("mine",)]


@BOTH
def test_what_took_the_place_of_ours_is_not_ours(plain, tables):
    script = lemmasql.RuleFile(EDGE + PATHS).script(tables=tables, transaction=True)
    plain.execute(f"{FILL}{script} CREATE OR REPLACE {'TABLE' if tables else 'VIEW'} path AS SELECT 0 AS x, 0 AS y")
    with pytest.raises(duckdb.Error, match="path exists, and lemmasql did not make it"):
        plain.execute(script)
    assert rows(plain, "path") == [(0, 0)]


@BOTH
@pytest.mark.parametrize(
    ("setup", "name", "schema"),
    [
        ("CREATE SCHEMA mart; USE MART", "path", ""),
        ("ATTACH ':memory:' AS shop; USE SHOP", "path", ""),
        ('CREATE SCHEMA "İzmir"', '"İzmir".path', "İzmir"),
    ],
)
def test_a_name_is_taken_in_any_letter_case(plain, tables, setup, name, schema):
    plain.execute(f"{setup}; CREATE {'TABLE' if tables else 'VIEW'} {name} AS SELECT 'not made by lemmasql'")
    with pytest.raises(duckdb.Error, match="path exists, and lemmasql did not make it"):
        plain.execute(lemmasql.compile("path(1, 2).", tables=tables, schema=schema))


@BOTH
@pytest.mark.parametrize("kind", ["VIEW", "TABLE"])
def test_a_temporary_table_is_not_taken_for_ours(plain, tables, kind):
    plain.execute(f"CREATE TEMP {kind} a AS SELECT 9 AS x")
    with pytest.raises(duckdb.Error, match="a exists, and lemmasql did not make it"):
        plain.execute(lemmasql.compile("a(1). b(X) :- a(X).", tables=tables))


@BOTH
@pytest.mark.parametrize("schema", ["", "Ann's views"])
def test_a_macro_for_an_instant_never_reads_the_callers_table(plain, tmp_path, tables, schema):
    script = lemmasql.compile("input hired(who: text) temporal. job(Who) :- hired(Who).", tables=tables, schema=schema)
    call = f""""{schema or "main"}".job_at('2020-01-01')"""
    with duckdb.connect(tmp_path / "w.duckdb") as first:
        first.execute(f"CREATE TABLE hired AS SELECT 'ann' AS who; {script}")
    plain.execute(f"CREATE TABLE hired (who VARCHAR); {script} ATTACH '{tmp_path / 'w.duckdb'}' AS other")
    with pytest.raises(duckdb.Error, match="works only after USE"):
        rows(plain, f"other.{call}")
    assert rows(plain.execute("USE OTHER; DETACH memory"), call) == [("ann",)]


def test_macros_for_an_instant_in_two_schemas_read_their_own(plain):
    for schema in ("", "dev", "prod"):
        plain.execute(lemmasql.compile(f"job({schema or 'main'}) [2020-01-01, ...).", schema=schema))
    for schema in ("main", "dev", "prod"):
        assert rows(plain, f"{schema}.job_at('2021-01-01')") == [(schema,)]
    with pytest.raises(duckdb.Error, match="works only after USE"):
        rows(plain.execute("USE dev"), "main.job_at('2021-01-01')")


def test_a_script_keeps_off_the_optimisers_that_were_off(plain):
    plain.execute("SET disabled_optimizers = 'top_n';" + lemmasql.compile("a(1).", tables=True))
    assert "top_n" in rows(plain, "(SELECT current_setting('disabled_optimizers'))")[0][0]


def test_a_macro_of_the_users_is_not_replaced(plain):
    plain.execute("CREATE MACRO job_at(day) AS TABLE SELECT 'mine'")
    with pytest.raises(duckdb.Error, match="job_at exists"):
        plain.execute(lemmasql.compile("job(ann) [2020-01-01, ...)."))


def test_tables_stay_as_they_were_when_a_constraint_is_broken(plain):
    script = lemmasql.compile(EDGE + PATHS + "never path(X, X).", tables=True)
    plain.execute(f"{FILL}{script} INSERT INTO edge VALUES (3, 1)")
    with pytest.raises(duckdb.Error, match="is broken"):
        plain.execute(script)
    assert rows(plain, "path") == CLOSURE


def test_two_programs_share_a_schema(plain):
    for name in "ab":
        plain.execute(lemmasql.compile(f"{name}_in(1). {name}(X) :- {name}_in(X). never {name}_bad: {name}(2)."))
    assert rows(plain, "a") == rows(plain, "b") == [(1,)]
