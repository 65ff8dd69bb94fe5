"""Tables and queries as inputs."""

import math
import random
import select
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path

import duckdb
import pytest
from database_servers import cli, free_port, slow, wait_until
from helpers import seeds

import lemmasql
from lemmasql.databases.read_postgresql import PostgresqlReader
from lemmasql.databases.read_sqlite import SqliteReader


def read(database, source='table "t"', columns=""):
    """The types and rows of an input."""
    with lemmasql.connect() as db:
        db.set_rules(f'input t{columns} from {source} in "{database.address}".\noutput t.')
        return [str(column.type) for column in db.relations()["t"]], db.relation("t").rows()


def refusal(database, *arguments, **named):
    with pytest.raises(lemmasql.DataError) as caught:
        read(database, *arguments, **named)
    return str(caught.value)


def test_postgresql_types_arrive_exact(pg):
    cases = {
        "(-9223372036854775807 - 1)": ("int", -(2**63)),
        "7::int2": ("int", 7),
        "4294967295::oid": ("int", 2**32 - 1),
        "0.1::float8 + 0.2": ("float", 0.1 + 0.2),
        "'-Infinity'::float4": ("float", -math.inf),
        "1.5::numeric(10, 2)": ("decimal(18, 2)", Decimal("1.50")),
        "12345678901234567890.123456789012345678": (
            "decimal(38, 18)",
            Decimal("12345678901234567890.123456789012345678"),
        ),
        "1.25::numeric(100, 50)": ("decimal(18, 2)", Decimal("1.25")),
        "12345::numeric(3, -2)": ("decimal(18, 0)", 12300),
        "0.00012::numeric(2, 5)": ("decimal(18, 5)", Decimal("0.00012")),
        "1.234::numeric": ("decimal(18, 3)", Decimal("1.234")),
        "9.99::price": ("decimal(18, 2)", Decimal("9.99")),
        "12.34::money": ("decimal(18, 2)", Decimal("12.34")),
        "true": ("bool", True),
        "'007'::text": ("text", "007"),
        "''::varchar(5)": ("text", ""),
        "'ab'::char(5)": ("text", "ab"),
        "'glad'::mood": ("text", "glad"),
        "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid": ("text", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        "'{\"a\":1.10}'::jsonb": ("text", '{"a": 1.10}'),
        r"'\x00ff'::bytea": ("text", r"\x00ff"),
        "'10.0.0.1'::inet": ("text", "10.0.0.1"),
        "'1 month 2 days'::interval": ("text", "1 mon 2 days"),
        "tstzrange('2026-02-01 10:00+01', NULL)": ("text", '["2026-02-01 09:00:00+00",)'),
        "'1969-12-31'::date": ("date", date(1969, 12, 31)),
        "'2026-03-29 02:30:00.000001'::timestamp": ("timestamp", datetime(2026, 3, 29, 2, 30, 0, 1)),
        "'2026-03-01 00:30+01'::timestamptz": ("timestamp", datetime(2026, 2, 28, 23, 30)),
        "ARRAY[1, 2]": ("list(int)", [1, 2]),
        "'{}'::text[]": ("list(text)", []),
        "ARRAY['glad'::mood]": ("list(text)", ["glad"]),
        "ARRAY['a'::char(3)]": ("list(text)", ["a"]),
        "ARRAY[1.5, 2.125]": ("list(decimal(18, 3))", [Decimal("1.5"), Decimal("2.125")]),
        "ARRAY['2026-03-01 00:30+01'::timestamptz]": ("list(timestamp)", [datetime(2026, 2, 28, 23, 30)]),
    }
    items = ", ".join(f"{value} AS c{index}" for index, value in enumerate(cases))
    pg.sql("CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN price AS numeric(6, 2)")
    pg.sql(f"CREATE TABLE t AS SELECT {items}")
    types, [row] = read(pg)
    assert dict(zip(cases, zip(types, row, strict=True), strict=True)) == cases
    pg.sql("INSERT INTO t DEFAULT VALUES")
    assert read(pg) == ([f"{type}?" for type in types], [row, tuple(None for _ in row)])
    pg.sql("DELETE FROM t")
    assert [type.partition("(")[0] for type in read(pg)[0]] == [type.partition("(")[0] for type in types]


@pytest.mark.parametrize("seed", seeds(3))
def test_numerics_keep_every_digit(pg, seed):
    chance = random.Random(seed)
    scale = chance.randrange(38)
    numbers = {Decimal(f"{chance.randrange(-(10**size), 10**size)}e-{scale}") for size in range(1, 39) for _ in "abc"}
    pg.sql(f"CREATE TABLE t AS SELECT unnest(ARRAY[{', '.join(f'{number:f}' for number in numbers)}]::numeric[]) AS n")
    for columns in ("", "(n: decimal)"):
        assert read(pg, columns=columns)[1] == [(number,) for number in sorted(numbers)]


@pytest.mark.parametrize("text", ["NaN", "Infinity", "1" * 39 + ".5", "0." + "3" * 45])
@pytest.mark.slow
def test_a_numeric_that_no_decimal_holds_needs_a_declared_type(pg, text):
    pg.sql(f"CREATE TABLE t AS SELECT '{text}'::numeric AS n")
    assert "declare it `float` or `text`" in refusal(pg)
    assert "bad-value" in refusal(pg, columns="(n: decimal)")
    assert repr(read(pg, columns="(n: float)")[1]) == repr([(float(text),)])
    assert repr(Decimal(read(pg, columns="(n: text)")[1][0][0])) == repr(Decimal(text))


@pytest.mark.slow
def test_a_declared_type_rounds_and_nulls_nothing(database):
    database.sql("CREATE TABLE t (n numeric(6, 2), note text); INSERT INTO t VALUES (1, 'a'), (2.25, NULL)")
    assert "row 2" in refusal(database, columns="(n: int)")
    assert "2.25" in refusal(database, columns="(n: decimal(5, 1))")
    assert "text?" in refusal(database, columns="(note: text)")
    assert "did you mean `note`" in refusal(database, columns="(notes: text)")


def test_infinite_times_stay_infinite(pg):
    pg.sql("CREATE TABLE t (n int, day date, moment timestamptz)")
    pg.sql("INSERT INTO t VALUES (1, '-infinity', '-infinity'), (2, 'infinity', 'infinity'), (3, NULL, '2026-01-01Z')")
    with lemmasql.connect() as db:
        db.set_rules(f'input t from table "t" in "{pg.address}".\noutput t.')
        assert db.sql("SELECT day::VARCHAR, moment::VARCHAR FROM t ORDER BY n").rows() == [
            ("-infinity", "-infinity"),
            ("infinity", "infinity"),
            (None, "2026-01-01 00:00:00"),
        ]
    pg.sql("INSERT INTO t VALUES (4, NULL, '294270-01-01')")
    assert "after the year" in refusal(pg)


def test_an_array_is_not_flattened(pg):
    pg.sql("CREATE TABLE t AS SELECT 1 AS id, ARRAY[[1, 2], [3, 4]] AS grid")
    assert "`grid` has an array of several dimensions" in refusal(pg)
    assert read(pg, columns="(id: int)")[1] == [(1,)]


def test_a_null_in_an_array_is_kept_and_matches_nothing(pg):
    pg.sql("CREATE TABLE t AS SELECT ARRAY[1, NULL] AS numbers")
    with lemmasql.connect() as db:
        db.set_rules("input t(numbers: list(int)). n(N) :- t(L), N in L. output t, n.", database=pg.address)
        db.publish(pg.address, schema="derived")
    assert (pg.rows("derived.t"), pg.rows("derived.n")) == ([([1, None],)], [(1,)])


def test_a_query_sees_utc_whatever_the_zone_of_the_session(pg, monkeypatch):
    monkeypatch.setenv("PGTZ", "Pacific/Auckland")
    query = "sql \"SELECT '2026-03-01 23:00Z'::timestamptz::date AS day; -- the day\""
    assert read(pg, query)[1] == [(date(2026, 3, 1),)]


def test_sqlite_values_decide_their_types(sqlite):
    sqlite.sql("""
        CREATE TABLE t (n INTEGER, late, mixed, code TEXT, price NUMERIC(9, 2), paid BOOL, at DATETIME, x REAL, b);
        WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 3000)
        INSERT INTO t SELECT n, NULL, 9007199254740993, '007', 2, 1, '2026-01-02 03:04:05', 1, NULL FROM up;
        INSERT INTO t VALUES (3001, '12', 0.30000000000000004, 8, 1.234, 0, '2026-01-02T03:04:05+01', 9e999, x'00ff');
    """)
    for source in ('table "t"', 'sql "SELECT * FROM t;"'):
        types, rows = read(sqlite, source)
        assert types[:5] == ["int", "text?", "decimal(38, 17)", "text", "decimal(18, 3)"]
        assert types[5:] == ["bool", "timestamp", "float", "text?"]
        assert rows[0] == (1, None, 9007199254740993, "007", 2, True, datetime(2026, 1, 2, 3, 4, 5), 1.0, None)
        assert rows[-1][:5] == (3001, "12", Decimal("0.30000000000000004"), "8", Decimal("1.234"))
        assert rows[-1][5:] == (False, datetime(2026, 1, 2, 2, 4, 5), math.inf, r"\x00ff")


def test_sqlite_strays_are_named(sqlite):
    sqlite.sql("CREATE TABLE t (n INTEGER, day TEXT); INSERT INTO t VALUES (1, '2026-01-31'), ('n/a', '2026-02-01')")
    message = refusal(sqlite, columns="(n: int)")
    assert "row 2" in message
    assert "n/a" in message
    assert read(sqlite, columns="(day: date)")[1] == [(date(2026, 1, 31),), (date(2026, 2, 1),)]
    sqlite.sql("UPDATE t SET day = CAST(x'ff' AS TEXT)")
    assert "not UTF-8" in refusal(sqlite, columns="(day: text)")


def test_a_sqlite_union_keeps_the_values_of_each_branch(sqlite):
    sqlite.sql(
        "CREATE TABLE a (v INTEGER); CREATE TABLE b (v TEXT); INSERT INTO a VALUES (7); INSERT INTO b VALUES ('007')"
    )
    assert read(sqlite, 'sql "SELECT v FROM a UNION ALL SELECT v FROM b"', "(v: text)")[1] == [("007",), ("7",)]


def test_names_are_only_names(database):
    database.sql("""CREATE TABLE "it's; --" ("a""b?" int, "Unit Price" text); INSERT INTO "it's; --" VALUES (1, 'x')""")
    assert read(database, 'table "it\'s; --"', "(unit_price: text, a_b: int)")[1] == [("x", 1)]
    assert "has no table" in refusal(database, 'table "t; DROP TABLE t"')


@pytest.mark.parametrize("query", ["DELETE FROM t", "SELECT 1; DELETE FROM t", "SELECT nothing FROM t", "SELECT ("])
def test_a_query_only_reads(database, query):
    database.sql("CREATE TABLE t (n int); INSERT INTO t VALUES (1)")
    message = refusal(database, f'sql "{query}"')
    assert "<rules>:1" in message
    assert not any(noise in message for noise in ("SQLSTATE", "libpq", "[SQLite]", "lemmasql#", "Failed to"))
    assert database.rows("t") == [(1,)]


def test_a_function_cannot_write_either(pg):
    pg.sql("CREATE SEQUENCE serial")
    assert "read-only" in refusal(pg, "sql \"SELECT nextval('serial')\"")


@pytest.mark.slow
def test_the_exact_name_comes_first(pg):
    pg.sql('CREATE SCHEMA raw; CREATE TABLE raw."T" AS SELECT 1 AS n; CREATE TABLE raw.t AS SELECT 2 AS n')
    assert [read(pg, f'table "{name}"')[1] for name in ("raw.T", "raw.t")] == [[(1,)], [(2,)]]
    assert "could be" in refusal(pg, 'table "RAW.t"')
    assert "raw.t" in refusal(pg).lower()


@pytest.mark.parametrize("store", [(), slow(("--db", "store.duckdb"))])
def test_in_gives_a_database_to_inputs_that_name_none(database, store):
    database.sql('CREATE TABLE "InvoiceLine" ("LineId" int); INSERT INTO "InvoiceLine" VALUES (1)')
    Path("own.csv").write_text("n\n1000\n")
    Path("rules.dl").write_text("""
        input invoice_line(line_id: int).
        input named from table "InvoiceLine".
        input asked from sql "SELECT 100 * count(*) AS n FROM \\"InvoiceLine\\"".
        input own from "own.csv".
        total(N) :- invoice_line(A), named(B), asked(C), own(D), N = A + 10 * B + C + D.
        output total.
    """)
    assert cli("run", "rules.dl", "--in", database.address, *store).split()[-1] == "1111"
    assert "give one" in cli("run", "rules.dl", "--in", database.address, "-F", ".", *store, status=2)


def after_first_table(monkeypatch, action):
    """Runs `action` between the reading of one table and the next."""
    pending = [action]

    def hooked(original):
        def read_table(*arguments):
            rows = original(*arguments)
            while pending:
                pending.pop()()
            return rows

        return read_table

    for reader in (PostgresqlReader, SqliteReader):
        monkeypatch.setattr(reader, "read_table", hooked(reader.read_table))


TWO_TABLES = "CREATE TABLE a (n int); CREATE TABLE b (n int); INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)"
DIFFERENCE = 'input a from table "a". input b(n: int). odd(N) :- b(N), not a(N). odd(N) :- a(N), not b(N). output odd.'


@pytest.mark.parametrize("store", [(), ("--db", "store.duckdb")])
def test_all_tables_are_of_one_moment(pg, monkeypatch, store):
    pg.sql(TWO_TABLES)
    Path("rules.dl").write_text(DIFFERENCE)
    after_first_table(monkeypatch, lambda: pg.sql("UPDATE a SET n = 2; UPDATE b SET n = 2"))
    assert "odd: 0 rows" in cli("run", "rules.dl", "--in", pg.address, *store)
    assert pg.rows("b") == [(2,)]
    wait_until(lambda: not pg.ours())


def test_all_sqlite_tables_are_of_one_moment(sqlite, monkeypatch):
    sqlite.sql(f"PRAGMA journal_mode = WAL; {TWO_TABLES}")
    Path("rules.dl").write_text(DIFFERENCE)
    after_first_table(monkeypatch, lambda: sqlite.sql_apart("UPDATE a SET n = 2; UPDATE b SET n = 2"))
    assert "odd: 0 rows" in cli("run", "rules.dl", "--in", sqlite.address)
    assert sqlite.rows("b") == [(2,)]


def test_no_writer_gets_into_a_duckdb_file_between_two_tables(duck):
    duck.sql(TWO_TABLES)

    def write(doing):
        if doing == "reading `b`":
            with pytest.raises(duckdb.Error) as refused:
                duck.sql("UPDATE b SET n = 2")
            refusals.append(refused)

    refusals = []
    assert lemmasql.RuleFile(DIFFERENCE, database=duck.address, on_progress=write).run()["odd"].count_rows() == 0
    assert refusals
    duck.sql("UPDATE b SET n = 2")


@pytest.mark.parametrize("change", ["TRUNCATE b; INSERT INTO b VALUES (1)", "DROP TABLE b; CREATE TABLE b AS TABLE a"])
@pytest.mark.slow
def test_a_table_that_is_reloaded_meanwhile_does_not_pass_for_empty(pg, monkeypatch, change):
    pg.sql(TWO_TABLES)
    Path("rules.dl").write_text(DIFFERENCE)
    after_first_table(monkeypatch, lambda: pg.sql(change))
    assert "b was truncated or replaced" in cli("run", "rules.dl", "--in", pg.address, status=1)


@pytest.mark.slow
def test_a_connection_that_is_lost_among_the_rows_leaves_the_store_as_it_was(pg):
    pg.sql("CREATE VIEW t AS SELECT 1 AS n")
    rules = f'input t(n: int) from table "t" in "{pg.address}".\noutput t.'
    with lemmasql.connect() as db, ThreadPoolExecutor() as pool:
        db.set_rules(rules)
        stalled = "SELECT n FROM generate_series(1, 9000) AS n WHERE n < 9000 OR pg_sleep(60) IS NULL"
        pg.sql(f"CREATE OR REPLACE VIEW t AS {stalled}")
        reading = pool.submit(db.set_rules, rules)
        [process] = wait_until(lambda: pg.ours("wait_event = 'PgSleep'"))
        pg.sql(f"SELECT pg_terminate_backend({process})")
        with pytest.raises(lemmasql.DataError, match="the connection was lost"):
            reading.result()
        assert db.relation("t").rows() == [(1,)]


def test_what_cannot_be_reached_is_named(sqlite):
    sqlite.address = f"postgresql://ann@127.0.0.1:{free_port()}/shop"
    assert "that the server is running" in refusal(sqlite)
    sqlite.address = "mysql://127.0.0.1/shop"
    assert "no database that lemmasql can reach" in refusal(sqlite)
    sqlite.address = "absent.sqlite"
    assert "there is no file" in refusal(sqlite)
    Path("absent.sqlite").write_bytes(b"SQLite format 3\0 and then rubbish")
    assert "not a database" in refusal(sqlite)


def test_a_missing_driver_names_the_extra(sqlite, monkeypatch):
    sqlite.sql("CREATE TABLE t (n int)")
    monkeypatch.setitem(sys.modules, "adbc_driver_sqlite", None)
    assert "pip install 'lemmasql[databases]'" in refusal(sqlite)


@pytest.mark.slow
def test_ctrl_c_cancels_a_query(pg):
    Path("rules.dl").write_text('input t from sql "SELECT 1 AS n FROM pg_sleep(600)".')
    command = [sys.executable, "-m", "lemmasql", "run", "rules.dl", "--in", pg.address]
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell makes its background jobs ignore it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        wait_until(lambda: pg.ours("wait_event = 'PgSleep'"))
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30)[1], process.returncode) == ("interrupted\n", 130)
    wait_until(lambda: not pg.ours())


@pytest.mark.slow
def test_a_network_that_fails_among_the_rows_is_no_end_of_the_table(pg):
    pg.sql("CREATE VIEW t AS SELECT repeat('x', 1000) || n AS text FROM generate_series(1, 3000) AS n")
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:

        def relay():
            """Passes connections on to the server, until a megabyte has gone by on one."""
            passed = 0
            while passed < 10**6:
                with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", pg.port)) as server:
                    passed, data = 0, b"?"
                    while data and passed < 10**6:
                        ready = select.select([client, server], [], [])[0][0]
                        (server if ready is client else client).sendall(data := ready.recv(1 << 16))
                        passed += len(data)

        listener.settimeout(30)
        pool.submit(relay)
        pg.address = pg.address.replace(f":{pg.port}/", f":{listener.getsockname()[1]}/")
        assert "the connection was lost" in refusal(pg)


def test_a_run_on_files_loads_nothing_for_databases():
    Path("t.csv").write_text("n\n1\n")
    Path("rules.dl").write_text('input t from "t.csv". output t.')
    command = [sys.executable, "-X", "importtime", "-m", "lemmasql", "run", "rules.dl", "-D", "out"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "lemmasql.sources" in imported
    assert "lemmasql.databases" not in imported
