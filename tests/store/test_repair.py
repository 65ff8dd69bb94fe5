"""A store's tables are put right from its ledger, whoever got them wrong.

Release 0.1.0 wrote the two files beside this one. In damaged.1.xz, it was given RULES without the test for null, on a
p.csv in which ann had no amount; 1.5 and 0.125 were added to `d`, and 0.125 retracted; then the cell was filled and
RULES were set. In today.1.xz, it was given `day($today).`
"""

from datetime import timedelta
from pathlib import Path

import duckdb
import pytest
from test_releases import unpacked

import lemmasql
from lemmasql.syntax import intervals

RULES = """input p from "p.csv". o(W, A) :- p(W, A). a(null). a(1). b(X) :- a(X), X != null. \
input d(a: decimal). k(T) :- d(A), T = text(A)."""
WRITES = {
    "run": lambda db: db.set_rules(RULES),
    "more rules": lambda db: db.set_rules("z(1).", "more"),
    "add": lambda db: db.add("a(1)."),
    "retract nothing": lambda db: db.retract("a(7)."),
    "rebuild": lambda db: db.rebuild(),
}
PATH, EDGE = '"lemmasql#state".path', '"lemmasql#state".edge'


@pytest.mark.parametrize("write", WRITES)
def test_the_first_write_mends_what_the_first_release_damaged(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    Path("p.csv").write_text("who,amount\nann,1\nbo,2\n")
    with lemmasql.connect(unpacked(Path(__file__).with_name("damaged.1.xz"), tmp_path)) as db:
        assert not db.health().ok
        WRITES[write](db)
        assert db.relation("p").rows() == db.relation("o").rows() == [("ann", 1), ("bo", 2)]
        assert (db.relation("b").rows(), db.relation("k").rows()) == ([(1,)], [("1.5",)])
        assert db.health().ok
        assert db.changes(1, relation="o").rows() == [("gained", "ann", 1), ("lost", "ann", None)]


@pytest.mark.parametrize("was_pinned", [False, True])
def test_a_day_of_the_first_release_was_pinned_unless_it_was_that_of_its_commit(tmp_path, monkeypatch, was_pinned):
    path = unpacked(Path(__file__).with_name("today.1.xz"), tmp_path)
    with duckdb.connect(path) as plain:
        [(made,)] = plain.execute("SELECT time FROM lemmasql.commits").fetchall()
        if was_pinned:
            plain.execute('UPDATE "lemmasql#meta".commits SET time = time + INTERVAL 3 DAY')
    monkeypatch.setattr(intervals, "now", lambda: made + timedelta(days=9))
    for read_only in (True, False):
        with lemmasql.connect(path, read_only=read_only) as db:
            assert db.relation("day").rows() == [(made.date() + timedelta(days=0 if was_pinned else 9),)]
            assert db.relation("day", known_at=1).rows() == [(made.date(),)]


def test_an_empty_store_of_the_first_release_takes_its_first_write(tmp_path):
    lemmasql.connect(tmp_path / "kb.duckdb").close()
    with duckdb.connect(tmp_path / "kb.duckdb") as plain:
        plain.execute('DROP TABLE "lemmasql#meta".given_types; DROP TABLE "lemmasql#meta".archived_changes')
    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        db.add("p(1). p(2.5).")
        assert len(db.changes(0)) == 2


@pytest.mark.parametrize(
    "damage",
    [
        f"INSERT INTO {EDGE} FROM {EDGE}; INSERT INTO {PATH} FROM {PATH}",
        f"INSERT INTO {EDGE} VALUES (NULL, 1), (8, 9); UPDATE {PATH} SET y = NULL",
        f"ALTER TABLE {EDGE} ALTER x TYPE VARCHAR; ALTER TABLE {PATH} DROP y",
        f"ALTER TABLE {EDGE} ADD z INTEGER; ALTER TABLE {PATH} RENAME x TO w",
        f"DROP TABLE {EDGE}; DROP TABLE {PATH}; DROP VIEW path",
        f'DROP TABLE {PATH}; CREATE VIEW {PATH} AS SELECT 1; DROP TABLE "lemmasql#feed".edge',
        'DELETE FROM "lemmasql#meta".layout',
        """UPDATE "lemmasql#meta".layout SET layout = '[1'""",
        """UPDATE "lemmasql#meta".layout SET layout = replace(layout, 'path(X, Y), edge', 'path(Y, X), edge')""",
        'DROP SCHEMA "lemmasql#state" CASCADE; DROP SCHEMA "lemmasql#feed" CASCADE; DROP SCHEMA lemmasql CASCADE',
    ],
)
@pytest.mark.slow
def test_a_rebuild_trusts_only_the_ledger(tmp_path, damage):
    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        db.set_rules("input edge(x: int, y: int). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z).")
        db.add("edge(1, 2). edge(2, 3).")
        assert not db.rebuild().is_new
    with duckdb.connect(tmp_path / "kb.duckdb") as plain:
        plain.execute(damage)
    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        db.rebuild()
        assert db.sql("FROM path ORDER BY ALL").rows() == [(1, 2), (1, 3), (2, 3)]
        before = db.retract("edge(2, 3).").id - 1
        assert [fact for _, _, fact in db.changes(before)] == ["edge(2, 3)", "path(1, 3)", "path(2, 3)"]
        assert db.health().ok
