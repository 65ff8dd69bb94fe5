"""Outputs as tables. What a target holds is read with its own client, and compared with the store."""

import math
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest
from database_servers import cli, slow, wait_until
from helpers import seeds

import lemmasql
from lemmasql.databases import publishing, target_duckdb
from lemmasql.databases.target import Target
from lemmasql.memory.storage import rule_sets
from lemmasql.restricted import Restricted

PATHS = """
input edge(src: int, dst: int).
path(src: X, dst: Y) :- edge(X, Y).
path(src: X, dst: Z) :- path(X, Y), edge(Y, Z).
output edge, path.
"""


@pytest.fixture
def db():
    with lemmasql.connect("store.duckdb") as db:
        db.set_rules(PATHS)
        db.insert("edge", [(1, 2), (2, 3)])
        yield db


def assert_current(database, db):
    for output in db.outputs():
        assert database.rows(output.name) == sorted(db.relation(output.name).rows(), key=repr)


def run(rules, database, *options, status=0):
    Path("rules.dl").write_text(rules)
    return cli("run", "rules.dl", "--into", database.address, *options, status=status)


def test_values_arrive_exact_and_can_be_taken_back(database):
    columns = (
        "n: int?, x: float?, d: decimal(38, 18)?, price: decimal(9, 2)?, t: text?, b: bool?, day: date?, at: timestamp?"
    )
    long = "".join(random.Random(0).choices("abcdefghé'\"\\;%?\n", k=20_000))
    wide, moment = Decimal("-12345678901234567890.123456789012345678"), datetime(2026, 3, 29, 2, 30, 0, 1)
    rows = [
        (-(2**63), 0.1 + 0.2, wide, Decimal("0.10"), long, True, date(1, 1, 1), moment),
        (1, math.inf, Decimal("1e-18"), Decimal(7), "", False, date(9999, 12, 31), datetime(1969, 1, 1)),
        (2, math.nan, None, None, "007", None, None, None),
        (2, None, None, None, "007", None, None, None),
        (None,) * 8,
    ]
    with lemmasql.connect() as db, lemmasql.connect() as back:
        db.set_rules(f"input t({columns}). output t.")
        db.insert("t", rows)
        db.publish(database.address)
        first = (-(2**63), 0.1 + 0.2, str(wide), 0.1, long, 1, "0001-01-01", "2026-03-29 02:30:00.000001")
        assert database.sql("SELECT * FROM t WHERE n < 0") == [first if database.kind == "sqlite" else rows[0]]
        back.set_rules(f"input t({columns}). output t.", database=database.address)
        assert repr(back.relation("t").rows()) == repr(db.relation("t").rows())
        for index, row in enumerate(rows[:1:-1], 1):
            db.delete("t", [row])
            assert db.publish(database.address).tables == {"t": (0, 1, False)}
            assert len(database.rows("t")) == len(rows) - index
        db.delete("t", [rows[1]])
        assert db.publish(database.address).tables == {"t": (0, 1, False)}


def test_lists_truths_and_intervals(database):
    rules = """
        n(1). n(2). yes() :- n(1). no() :- n(3).
        all(numbers: L) :- L = list { N : n(N) }.
        gap(length: G) :- G = timestamp("2026-01-02 03:00") - timestamp("2026-01-01").
        output yes, no, all, gap.
    """
    run(rules, database)
    assert (database.rows("yes"), database.rows('"no"')) == ([(True,)], [])
    assert database.rows('"all"') == [("[1,2]" if database.kind == "sqlite" else [1, 2],)]
    assert str(database.rows("gap")[0][0]) in ("1 day 03:00:00", "1 day, 3:00:00")


@pytest.mark.slow
def test_unusual_times_pass_through_postgresql(pg):
    pg.sql("CREATE TABLE t (day date, at timestamp)")
    for time in ("infinity", "-infinity", "0044-03-15 10:00 BC"):
        pg.sql(f"INSERT INTO t VALUES ('{time}', '{time}')")
    run('input t from table "t". output t.', pg, "--in", pg.address, "--schema", "derived")
    assert pg.sql("SELECT count(*) FROM t NATURAL JOIN derived.t") == [(3,)]


@pytest.mark.slow
def test_intervals_are_published_whole_or_at_an_instant(database):
    rules = "rate(1) [2026-01-01, 2026-02-01). rate(2) [2026-02-01, ...). output rate."
    for store in ((), ("--db", "store.duckdb")):
        run(rules, database, *store)
        assert [(row[0], row[2] is None) for row in database.rows("rate")] == [(1, False), (2, True)]
        for day, rate in (("2026-01-15", 1), ("2026-02-15", 2)):
            run(rules, database, "--as-of", day, *store)
            assert database.rows("rate") == [(rate,)]


@pytest.mark.slow
def test_a_run_replaces_the_rows_and_keeps_views(database):
    assert "published" in run("n(value: 1). output n.", database)
    database.sql("CREATE VIEW doubled AS SELECT 2 * value AS value FROM n")
    run("n(value: 2). n(value: 3). output n.", database)
    assert database.rows("doubled") == [(4,), (6,)]


@pytest.mark.slow
def test_a_run_can_publish_where_it_reads(database):
    database.sql("CREATE TABLE edge (src int, dst int); INSERT INTO edge VALUES (1, 2), (2, 3)")
    for store in ((), (), ("--db", "store.duckdb")):
        run(PATHS.replace("output edge,", "output"), database, "--in", database.address, "--wait", 0, *store)
        assert database.rows("path") == [(1, 2), (1, 3), (2, 3)]


@pytest.mark.slow
def test_a_schema_is_only_a_name(database):
    schema = """it's "x"; --"""
    if database.kind == "sqlite":
        assert "no schemas" in run("n(1). output n.", database, "--schema", schema, status=1)
        return
    for store in ((), ("--db", "store.duckdb"), ("--db", "store.duckdb")):
        run("n(1). output n.", database, "--schema", schema, *store)
    assert database.rows('"it\'s ""x""; --".n') == [(1,)]


@pytest.mark.parametrize("made", ["TABLE path AS SELECT 7 AS n", slow("VIEW path AS SELECT 7 AS n")])
@pytest.mark.parametrize("was_ours", [False, slow(True)])
def test_what_lemmasql_did_not_make_is_refused(database, db, made, was_ours):
    if was_ours:
        db.publish(database.address)
        database.sql("DROP TABLE path")
    database.sql(f"CREATE {made}")
    db.insert("edge", [(8, 9)])
    with pytest.raises(lemmasql.DataError, match="`path` is there already, and lemmasql did not make it"):
        db.publish(database.address)
    assert database.rows("path") == [(7,)]
    assert not was_ours or database.rows("edge") == [(1, 2), (2, 3)]


def test_a_table_that_a_user_renamed_is_theirs(database):
    run("a(1). output a.", database)
    database.sql("ALTER TABLE a RENAME TO b")
    assert "did not make it" in run("b(2). output b.", database, status=1)


def test_new_columns_keep_views_and_indexes(database):
    run('t(id: 1, old: "x", size: 1). output t.', database)
    database.sql("CREATE VIEW ids AS SELECT id FROM t; CREATE INDEX by_id ON t (id)")
    run('t(id: 2, new: true, size: "large"). output t.', database)
    assert (database.rows("t"), database.rows("ids")) == ([(2, True, "large")], [(2,)])
    database.sql("DROP INDEX by_id")
    assert "ids" in run("t(other: 3). output t.", database, status=1)
    assert database.rows("ids") == [(2,)]


def test_grants_stay(pg):
    run("t(id: 1, price: 1.5). output t.", pg)
    pg.sql("CREATE ROLE guest; GRANT SELECT ON t TO guest; GRANT UPDATE (price) ON t TO guest")
    pg.sql("CREATE VIEW prices AS SELECT price FROM t")
    run('t(id: 1, note: "x", price: 1.125). output t.', pg)
    asked = "has_table_privilege('guest', 't', 'SELECT'), has_column_privilege('guest', 't', 'price', 'UPDATE')"
    assert pg.sql(f"SELECT {asked}, * FROM prices") == [(True, True, Decimal("1.125"))]


@pytest.mark.slow
def test_a_former_output_stays_with_a_warning(database):
    run("a(1). b(1). output a, b.", database)
    Path("other.dl").write_text("c(1). output c.")
    assert "warning" not in cli("run", "other.dl", "--into", database.address)
    assert "`b` is no longer an output" in run("a(2). output a.", database)
    assert [database.rows(table) for table in "abc"] == [[(2,)], [(1,)], [(1,)]]
    database.sql("DROP TABLE b")
    assert "warning" not in run("a(2). output a.", database)


def test_what_postgresql_cannot_hold_changes_nothing(pg):
    run('a(1). b("x"). output a, b.', pg)
    assert "cannot publish `b`" in run('a(2). b("\\u0000"). output a, b.', pg, status=1)
    assert "longer than 63 bytes" in run(f"a(2). {'b' * 64}(1).\noutput a, {'b' * 64}.", pg, status=1)
    assert pg.rows("a") == [(1,)]


def test_only_the_changes_are_sent(database, db):
    assert db.publish(database.address).tables == {"edge": (2, 0, True), "path": (3, 0, True)}
    assert db.publish(database.address).tables == {"edge": (0, 0, False), "path": (0, 0, False)}
    db.insert("edge", [(3, 4), (7, 8)])
    commit = db.delete("edge", [(1, 2), (7, 8)])
    publication = db.publish(database.address)
    assert (publication.commit, publication.tables) == (commit.id, {"edge": (1, 1, False), "path": (2, 2, False)})
    assert_current(database, db)


@pytest.mark.slow
def test_rows_that_stay_are_not_written_again(pg, db):
    db.publish(pg.address)
    versions = set(pg.sql("SELECT xmin::text, ctid::text FROM path"))
    db.insert("edge", [(3, 4)])
    db.publish(pg.address)
    assert versions < set(pg.sql("SELECT xmin::text, ctid::text FROM path"))


@pytest.mark.slow
def test_a_restored_store_is_not_taken_for_the_one_before(database, db):
    db.backup("backup.duckdb")
    db.insert("edge", [(5, 6)])
    db.publish(database.address)
    db.close()
    lemmasql.restore("backup.duckdb", "store.duckdb", replace=True)
    with lemmasql.connect("store.duckdb") as restored:
        restored.insert("edge", [(7, 8)])
        restored.publish(database.address)
        assert_current(database, restored)


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE path SET dst = 9 WHERE src = 2",
        "DELETE FROM path WHERE src = 2",
        "DROP TABLE path",
        "ALTER TABLE path ADD x int",
    ],
)
@pytest.mark.slow
def test_a_table_that_was_edited_is_sent_again(database, db, edit):
    db.publish(database.address)
    database.sql(edit)
    db.delete("edge", [(1, 2)])
    assert db.publish(database.address).tables["path"].whole
    assert_current(database, db)


def test_an_edit_that_only_moves_values_or_changes_a_sign_is_seen(database):
    with lemmasql.connect() as db:
        db.set_rules("t(id: 1, amount: 1.5). t(id: 2, amount: 2.5). output t.")
        db.publish(database.address)
        for edit in ("amount = -amount", "id = 3 - id"):
            assert not db.publish(database.address).tables["t"].whole
            database.sql(f"UPDATE t SET {edit}")
            assert db.publish(database.address).tables["t"].whole


def test_a_foreign_key_never_costs_a_user_their_rows(pg):
    run("t(id: 1). output t.", pg)
    pg.sql("ALTER TABLE t ADD UNIQUE (id); CREATE TABLE note (id bigint REFERENCES t (id) ON DELETE CASCADE)")
    pg.sql("INSERT INTO note VALUES (1)")
    assert "note_id_fkey on table note" in run("t(id: 1). output t.", pg, status=1)
    pg.sql("ALTER TABLE note DROP CONSTRAINT note_id_fkey, ADD FOREIGN KEY (id) REFERENCES t (id) INITIALLY DEFERRED")
    run("t(id: 1). t(id: 2). output t.", pg)
    assert (pg.rows("t"), pg.rows("note")) == ([(1,), (2,)], [(1,)])


def test_an_empty_schema_is_not_taken_for_the_default(sqlite):
    assert "--schema is empty" in run("n(1). output n.", sqlite, "--schema", "", status=2)


@pytest.mark.slow
def test_a_new_run_notices_missing_rows_in_a_large_table(database, monkeypatch):
    monkeypatch.setattr(publishing, "ALWAYS_CHECKED", 0)
    run("n(1). n(2). output n.", database, "--db", "store.duckdb")
    database.sql("DELETE FROM n")
    run("n(1). n(2). output n.", database, "--db", "store.duckdb")
    assert database.rows("n") == [(1,), (2,)]


@pytest.mark.parametrize("seed", seeds(3))
@pytest.mark.slow
def test_any_history_ends_in_the_rows_of_the_store(database, monkeypatch, seed):
    chance = random.Random(f"{seed}{database.kind}")
    variants = [
        PATHS,
        PATHS.replace("edge(Y, Z).", "edge(Y, Z), X != Z."),
        PATHS.replace("src: X, dst", "start: X, dst"),
        "input edge(src: int, dst: int). path(src: text(X)) :- edge(X, _). output edge, path.",
        "input edge(src: int, dst: int). output edge.",
    ]
    stores = [lemmasql.connect(f"{name}.duckdb") for name in "ab"]
    for store in stores:
        store.set_rules(PATHS)
    insert = Target.insert_staged

    def failing(*arguments):
        insert(*arguments)
        raise ConnectionError

    for _ in range(25):
        store, pair = chance.choices(stores, (6, 1))[0], (chance.randrange(4), chance.randrange(3))
        match chance.randrange(10):
            case 0:
                store.set_rules(chance.choice(variants))
            case 1:
                store.rebuild()
            case 2 | 3:
                store.delete("edge", store.relation("edge").rows(1))
            case _:
                store.insert("edge", [pair])
        with monkeypatch.context() as patch:
            if is_doomed := chance.random() < 0.3:
                patch.setattr(Target, "insert_staged", failing)
            try:
                store.publish(database.address)
            except (ConnectionError, lemmasql.DataError):
                assert is_doomed
                continue
        assert_current(database, store)
    for store in stores:
        store.close()


STALLED = """
import sys, lemmasql
from lemmasql.databases.target import Target

insert = Target.insert_staged

def stall(target, table, columns):
    insert(target, table, columns)
    print("midway", flush=True)
    sys.stdin.read()

Target.insert_staged = stall
lemmasql.connect("store.duckdb").publish(sys.argv[1])
"""


@pytest.mark.slow
def test_a_publish_that_is_killed_leaves_nothing_and_is_made_up_for(database, db):
    db.publish(database.address)
    db.insert("edge", [(3, 4)])
    db.release()
    command = [sys.executable, "-c", STALLED, database.address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "midway\n"
        assert database.rows("edge") == [(1, 2), (2, 3)]
        process.kill()
    assert (len(database.rows("edge")), len(database.rows("path"))) == (2, 3)
    assert db.publish(database.address).tables == {"edge": (1, 0, False), "path": (3, 0, False)}
    assert_current(database, db)
    assert not list(Path().glob(".lemmasql-*"))


def test_a_lost_connection_leaves_nothing_and_is_made_up_for(pg, db):
    db.publish(pg.address)
    db.insert("edge", [(3, 4)])
    with ThreadPoolExecutor() as pool, pg.connect() as other, other.transaction():
        other.execute("LOCK path")
        sending = pool.submit(db.publish, pg.address)
        [process] = wait_until(lambda: pg.ours("wait_event_type = 'Lock'"))
        pg.sql(f"SELECT pg_terminate_backend({process})")
        with pytest.raises(lemmasql.DataError, match="the connection was lost"):
            sending.result()
    assert len(pg.rows("edge")) == 2
    assert db.publish(pg.address).tables == {"edge": (1, 0, False), "path": (3, 0, False)}
    pg.sql(f"SELECT pg_terminate_backend({pg.ours()[0]}, 5000)")
    db.insert("edge", [(4, 5)])
    db.publish(pg.address)
    assert_current(pg, db)


@pytest.mark.slow
def test_a_lock_is_waited_for_only_so_long(pg):
    run("n(1). output n.", pg)
    with pg.connect() as other, other.transaction():
        other.execute("LOCK n")
        assert "--wait" in run("n(2). output n.", pg, "--wait", 0.05, status=1)


@pytest.mark.slow
def test_jobs_that_publish_at_once_take_turns(database):
    def job(number):
        with lemmasql.connect() as db:
            db.set_rules(f"a({number}). b({number}). own{number}(1). output a, b, own{number}.")
            db.publish(database.address)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(job, range(4)))
    assert len(database.rows("a")) == 1
    assert database.rows("a") == database.rows("b")
    assert all(database.rows(f"own{number}") == [(1,)] for number in range(4))


def holding(path, read_only):
    """Another process, which has the file open until its input ends."""
    code = f"import duckdb, sys; c = duckdb.connect({path!r}, {read_only}); print(flush=True); sys.stdin.read()"
    process = subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


@pytest.mark.parametrize("largest_copied", [0, 1 << 26])
@pytest.mark.slow
def test_a_duckdb_file_is_refreshed_under_its_readers(duck, db, monkeypatch, largest_copied):
    monkeypatch.setattr(target_duckdb, "LARGEST_COPIED", largest_copied)
    duck.sql("CREATE TABLE own AS SELECT 7 AS n")
    Path(duck.address).chmod(0o640)
    db.publish(duck.address)
    db.insert("edge", [(3, 4)])
    with holding(duck.address, read_only=True):
        assert db.publish(duck.address).tables["edge"] == (1, 0, False)
        assert_current(duck, db)
    with duckdb.connect(duck.address, read_only=True) as reader:
        db.insert("edge", [(4, 5)])
        db.publish(duck.address)
        assert len(reader.sql("FROM edge")) == 3
    assert_current(duck, db)
    assert (duck.rows("own"), Path(duck.address).stat().st_mode & 0o777) == ([(7,)], 0o640)


@pytest.mark.slow
def test_a_duckdb_file_is_never_taken_from_a_writer(duck):
    run("n(1). output n.", duck)
    with holding(duck.address, read_only=False):
        assert "open it there read-only" in run("n(2). output n.", duck, "--wait", 0, status=1)
    assert duck.rows("n") == [(1,)]


def test_what_a_writer_left_in_its_log_is_kept(duck):
    with duckdb.connect("live.duckdb") as writer:
        writer.execute("CREATE TABLE own AS SELECT 7 AS n")
        for ending in ("", ".wal"):
            shutil.copy(f"live.duckdb{ending}", f"{duck.address}{ending}")
    run("n(1). output n.", duck)
    assert (duck.rows("own"), duck.rows("n")) == ([(7,)], [(1,)])


@pytest.mark.slow
def test_only_a_database_is_published_to(db):
    Path("notes.db").write_text("these are my notes")
    db.backup("backup.duckdb")
    causes = {
        "notes.db": "neither",
        "out": "which kind",
        "store.duckdb": "store",
        "backup.duckdb": "store",
        ".": "open",
    }
    for place, cause in causes.items():
        with pytest.raises(lemmasql.Error, match=cause):
            db.publish(place)
    assert Path("notes.db").read_text() == "these are my notes"


@pytest.mark.slow
def test_a_sqlite_file_that_the_caller_has_open_stays_one_database(sqlite, db):
    db.publish(sqlite.address)
    with sqlite.connect() as own:
        own.execute("CREATE TABLE notes AS SELECT 1 AS n, NULL AS x UNION ALL SELECT 2, 0.5")
        db.insert("edge", [(3, 4)])
        assert db.publish(sqlite.address).tables["edge"] == (1, 0, False)
        assert own.execute("SELECT count(*) FROM edge").fetchall() == [(3,)]
        notes = lemmasql.RuleFile("input notes. output notes.", database=sqlite.address).run()["notes"]
        assert notes.head(None) == [(1, None), (2, 0.5)]
        own.execute("BEGIN IMMEDIATE")
        with pytest.raises(lemmasql.DataError, match="holds a lock"):
            db.publish(sqlite.address, wait=0)
        own.execute("INSERT INTO notes VALUES (3, NULL)")
        own.execute("COMMIT")
        sqlite.sql_apart("INSERT INTO notes VALUES (4, NULL)")
    assert len(sqlite.rows("notes")) == 4


@pytest.mark.slow
def test_a_duckdb_file_that_the_caller_has_open_keeps_its_lock(duck, db):
    with duckdb.connect(duck.address):
        with pytest.raises(lemmasql.DataError, match="open for writing"):
            db.publish(duck.address, wait=0)
        with pytest.raises(lemmasql.DataError, match="open for writing"):
            lemmasql.RuleFile("input t.", database=duck.address).check()
        code = f"import duckdb; duckdb.connect({duck.address!r})"
        assert b"lock" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr


@pytest.mark.slow
def test_a_user_needs_only_to_read_the_columns_and_create_in_the_schema(pg):
    pg.sql("CREATE ROLE guest LOGIN PASSWORD 'x'; CREATE SCHEMA derived; GRANT USAGE ON SCHEMA public TO guest")
    pg.sql("CREATE TABLE t AS SELECT 1 AS n, 2 AS salary; GRANT SELECT (n) ON t TO guest")
    pg.address = f"postgresql://guest:x@127.0.0.1:{pg.port}/postgres"
    job = "input t(n: int). output t.", pg, "--in", pg.address, "--schema", "derived", "--db", "store.duckdb"
    assert "ask for the privilege" in run(*job, status=1)
    pg.sql("GRANT USAGE, CREATE ON SCHEMA derived TO guest")
    run(*job)
    assert pg.rows("derived.t") == [(1,)]


@pytest.mark.slow
def test_rows_with_lists_and_awkward_names_are_found_again(database):
    rules = "input n(v: int). t(change: 1, old: L, is_gained: 2, c0: 3) :- L = list { N : n(N) }. output t."
    with lemmasql.connect() as db:
        db.set_rules(rules)
        db.publish(database.address)
        for number in (1, 2):
            db.insert("n", [number])
            assert db.publish(database.address).tables == {"t": (1, 1, False)}
    assert database.rows("t") == [(1, "[1,2]" if database.kind == "sqlite" else [1, 2], 2, 3)]


@pytest.mark.slow
def test_an_interrupt_ends_the_wait_for_a_lock(pg, db):
    db.publish(pg.address)
    db.insert("edge", [(3, 4)])
    with ThreadPoolExecutor() as pool, pg.connect() as other, other.transaction():
        other.execute("LOCK path")
        sending = pool.submit(db.publish, pg.address, wait=600)
        wait_until(lambda: pg.ours("wait_event_type = 'Lock'"))
        db.interrupt()
        assert "cancel" in str(sending.exception(30))
    assert len(pg.rows("edge")) == 2


@pytest.mark.slow
def test_a_rebuild_that_mends_the_store_repeats_no_row(database, db):
    db.publish(database.address)
    db.release()
    with duckdb.connect("store.duckdb") as plain:
        plain.execute('DELETE FROM "lemmasql#state".path WHERE src = 1')
    assert db.rebuild().changes["path"].gained == 2
    db.publish(database.address)
    assert database.rows("path") == [(1, 2), (1, 3), (2, 3)]


def test_the_memory_is_no_output_unless_it_is_named(sqlite):
    rules = "n(1). twice(2 * N) :- n(N)."
    with lemmasql.connect("store.duckdb") as db:
        rule_sets.install(db)
        with pytest.raises(lemmasql.Error, match="memory_event"):
            Restricted(db, rule_sets.is_internal).set_rules("output memory_event.", "agent")
    run(rules, sqlite, "--db", "store.duckdb", "-D", "out")
    assert [path.name for path in Path("out").iterdir()] == ["twice.csv"]
    assert sqlite.rows("(SELECT table_name FROM lemmasql_published)") == [("twice",)]
    with lemmasql.connect("store.duckdb") as db:
        db.set_rules("output current_in.")
        assert [output.name for output in db.outputs()] == ["current_in"]


def test_a_rule_set_of_a_user_may_have_the_name_of_one_of_the_memory(sqlite):
    with lemmasql.connect() as db:
        db.set_rules("n(1). a(N) :- n(N).", "triples")
        db.set_rules("b(N) :- n(N).", "memory")
        assert set(db.publish(sqlite.address).tables) == {"a", "b"}
