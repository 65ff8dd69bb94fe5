"""Following a store's commits, in this process and from another."""

import json
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import command, run, seeds

import lemmasql
from lemmasql.store import following

RULES = (
    "input edge(x: int, y: int). input other(x: int). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z)."
)


def waiting(subscription):
    return list(iter(subscription.poll, None))


@pytest.fixture
def db():
    with lemmasql.connect() as db:
        db.set_rules(RULES)
        yield db


def test_each_commit_comes_once_and_in_order(db):
    updates = db.subscribe()
    assert (updates.since, updates.poll()) == (1, None)
    db.add("edge(1, 2).")
    db.add("edge(1, 2).")
    db.what_if(add="edge(5, 6).")
    db.add("edge(1, 2).", source="another")
    db.retract("edge(1, 2).")
    assert [(update.commit, update.summary, update.changes.rows()) for update in waiting(updates)] == [
        (2, "add edge", [("gained", "edge", "edge(1, 2)"), ("gained", "path", "path(1, 2)")]),
        (3, "add edge", []),
        (4, "retract edge", [("lost", "edge", "edge(1, 2)"), ("lost", "path", "path(1, 2)")]),
    ]
    assert not updates.has_news


def test_a_follower_is_stopped_if_a_fact_that_it_holds_is_erased(db):
    behind, prompt, unrelated = db.subscribe("path"), db.subscribe("path"), db.subscribe("other")
    db.add("edge(1, 2).")
    assert waiting(behind) and not waiting(unrelated)
    db.retract("edge(1, 2).")
    assert len(waiting(prompt)) == 2
    db.erase({"edge": {"x": [1]}})
    for stopped in (behind, db.subscribe(since=2)):
        with pytest.raises(lemmasql.StoreError, match="erased"):
            stopped.poll()
    assert waiting(prompt) == waiting(unrelated) == []
    assert [update.changes.rows() for update in waiting(db.subscribe(since=1))] == [[], [], []]


def test_one_relation_is_followed_in_its_own_columns(db):
    updates = db.subscribe(relation="path", since=1)
    db.add("other(1).")
    db.add("edge(1, 2).")
    db.add("other(2).")
    [update] = waiting(updates)
    assert (update.commit, update.changes.columns[0], update.changes.rows()) == (3, "change", [("gained", 1, 2)])
    assert updates.since == 4


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(2))
def test_a_follower_that_stops_and_resumes_mirrors_the_store(db, seed, monkeypatch):
    monkeypatch.setattr(following, "MOST_PER_TURN", 3)
    chance, edges, mirror, since = random.Random(seed), set(), set(), 0
    for step in range(30):
        edge = chance.randrange(4), chance.randrange(4)
        (db.delete if edge in edges else db.insert)("edge", [edge])
        edges ^= {edge}
        if step == 15:  # a relation that is dropped loses its feed
            db.set_rules("input edge(x: int, y: int).")
            db.set_rules(RULES)
        if chance.random() < 0.3 or step == 29:
            with db.subscribe("path", since) as updates:
                for _ in range(100 if step == 29 else chance.randrange(4)):
                    for change, *row in update.changes if (update := updates.poll()) else ():
                        assert (tuple(row) in mirror) == (change == "lost")
                        mirror ^= {tuple(row)}
                since = updates.since
    facts = "".join(f"edge({x}, {y})." for x, y in edges)
    assert mirror == run(f"{RULES} {facts} output path.")["path"]


def test_a_commit_wakes_a_follower_and_closing_ends_its_wait(db):
    updates, got = db.subscribe(), threading.Event()

    def follow():
        return [got.set() or update.commit for update in updates]

    with ThreadPoolExecutor(1) as pool:
        followed = pool.submit(follow)
        db.add("edge(1, 2).")
        assert got.wait(30)
        db.close()
        assert followed.result(30) == [2]


def test_mistakes_are_refused_at_once(db):
    for arguments, code in (({"relation": "pth"}, "unknown-relation"), ({"since": 9}, "unknown-commit")):
        with pytest.raises(lemmasql.Error, match=code):
            db.subscribe(**arguments)
    with db.transaction(), pytest.raises(lemmasql.Error, match="in-transaction"):
        db.subscribe()


@pytest.mark.slow
def test_a_follower_notices_that_the_store_was_restored(tmp_path):
    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        db.add("p(1).")
        db.backup(tmp_path / "backup.duckdb")
        db.add("p(2).")
        updates = db.subscribe()
        lemmasql.restore(tmp_path / "backup.duckdb", tmp_path / "kb.duckdb", replace=True)
        db.add("p(3).")
        db.add("p(4).")
        with pytest.raises(lemmasql.StoreError, match="no longer has commit 2"):
            updates.poll()


@pytest.mark.slow
@pytest.mark.parametrize("read_only", [True, False])
def test_a_follower_leaves_the_file_to_another_process(tmp_path, read_only):
    path = tmp_path / "kb.duckdb"
    with lemmasql.connect(path) as db:
        db.add("p(1).")
        db.add("p(2).")
    with lemmasql.connect(path, read_only=read_only) as db, db.subscribe(since=0) as updates:
        assert next(updates).commit == 1
        assert command("add", "p(3).", "--db", path, "--wait", 0).returncode == 0
        assert [update.commit for update in waiting(updates)] == [2, 3]
        assert command("add", "p(4).", "--db", path, "--wait", 0).returncode == 0


@pytest.mark.slow
def test_the_command_follows_through_a_lock_and_a_compaction(tmp_path):
    path = tmp_path / "kb.duckdb"
    with lemmasql.connect(path) as db:
        db.add("p(0).")
    line = [sys.executable, "-m", "lemmasql", "changes", "--follow", "--db", path, "--wait", "0", "--format"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*line, "jsonl"], **options) as rows, subprocess.Popen([*line, "csv"], **options) as table:
        try:
            assert "after commit 1" in rows.stderr.readline() and "after commit 1" in table.stderr.readline()
            with lemmasql.connect(path) as db:
                db.add("p(1).")
                db.compact()
                db.retract("p(0).")
            assert [json.loads(rows.stdout.readline()) for _ in range(2)] == [
                {"commit": 2, "change": "gained", "relation": "p", "fact": "p(1)"},
                {"commit": 3, "change": "lost", "relation": "p", "fact": "p(0)"},
            ]
            lines = [table.stdout.readline() for _ in range(3)]
            assert lines == ["commit,change,relation,fact\n", "2,gained,p,p(1)\n", "3,lost,p,p(0)\n"]
            rows.send_signal(signal.SIGINT)
            assert "resumes from here" in rows.stderr.read()
        finally:
            rows.kill()
            table.kill()
