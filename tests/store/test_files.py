"""The file: who may open it, and what survives."""

import os
import shutil
import subprocess
import sys
import threading
from types import SimpleNamespace

import duckdb
import durability
import psutil
import pytest

import lemmasql
from lemmasql.store import upkeep


@pytest.fixture
def path(tmp_path):
    durability.prepare(tmp_path / "store.duckdb")
    return tmp_path / "store.duckdb"


@pytest.mark.slow
def test_killed_writers_lose_no_acknowledged_commit(path):
    durability.kill_repeatedly(path, kills=3, seed=1)


@pytest.mark.slow
def test_eight_processes_take_turns(path):
    durability.write_at_once(path, writers=8, commits=4)


@pytest.mark.parametrize("room", [lambda size: 3000, lambda size: size], ids=["log", "file"])
@pytest.mark.slow
def test_a_full_disk_leaves_no_half_commit(path, room):
    """A limit on the size of files stands in for the disk."""
    lines, errors = durability.start(path, commits=12, room=room(path.stat().st_size)).communicate()
    assert errors.startswith("error[disk-full]") or (not errors and lines.split()[-1] == "11")
    durability.check(path, {0: int(("-1 " + lines).split()[-1])})


def test_the_wait_for_a_lock_is_bounded(path):
    attempt = [sys.executable, "-m", "lemmasql", "log", "--db", path, "--wait", "0.1"]
    with lemmasql.connect(path) as db:
        assert f"in use by process {os.getpid()}" in subprocess.run(attempt, capture_output=True, text=True).stderr
        db.release()
        assert subprocess.run(attempt, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ('DROP SCHEMA "lemmasql#meta" CASCADE', "foreign-file"),
        ('UPDATE "lemmasql#meta".stamp SET format = 99', "newer-store"),
        (None, "foreign-file"),
    ],
)
def test_other_files_are_refused_untouched(path, change, code):
    copy = shutil.copy(path, path.with_name("copy.duckdb"))
    if change:
        with duckdb.connect(path) as plain:
            plain.execute(f"PRAGMA disable_checkpoint_on_shutdown; {change}")
    else:
        path.write_text("a,b\n1,2\n")
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    with pytest.raises(lemmasql.StoreError, match=code):
        lemmasql.connect(path)
    with pytest.raises(lemmasql.StoreError, match=code):
        lemmasql.restore(copy, path, replace=True)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


@pytest.mark.parametrize("name", ["main", "it's a.store"])
def test_plain_duckdb_reads_the_views_of_a_store_its_backup_and_its_compacted_self(tmp_path, name):
    file = tmp_path / f"{name}.duckdb"
    with lemmasql.connect(file) as db:
        db.set_rules(".decl Edge(a: number, A: symbol) .input Edge .decl edge(x: number) edge(x) :- Edge(x, _).")
        db.insert("Edge", [(1, "x")])
        db.backup(tmp_path / "copy.duckdb")
        db.compact()
    for copy in (file, tmp_path / "copy.duckdb"):
        with duckdb.connect() as plain:
            plain.execute("ATTACH '{}' AS kb (READ_ONLY)".format(str(copy).replace("'", "''")))
            assert "v1.4" in str(plain.sql("SELECT tags FROM duckdb_databases()").fetchall())
            assert plain.sql("FROM kb.Edge, kb.edge_2").fetchall() == [(1, "x", 1)]
            assert plain.sql("SELECT fact FROM kb.lemmasql.ledger").fetchall() == [("Edge(1, x)",)]
    with duckdb.connect(file, read_only=True) as plain:
        assert plain.sql("FROM edge_2").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("main", "part"),
    [
        ('include "lib/part.dl". param n: int = 1. q(X + $n) :- p(X).', 'input p(x: int) from "p.csv".'),
        ('#include "lib/part.dl"\n.decl q(x: number) q(x + 1) :- p(x).', ".decl p(x: number) p(1)."),
        ('.include "lib/part.dl"\n.decl q(x: number) q(x + 1) :- p(x).', ".decl p(x: number) p(1)."),
    ],
)
@pytest.mark.slow
def test_a_store_opens_whole_without_its_files(tmp_path, main, part):
    (tmp_path / "rules/lib").mkdir(parents=True)
    for name, text in {"main.dl": main, "lib/part.dl": part, "lib/p.csv": "x\n1\n"}.items():
        (tmp_path / "rules" / name).write_text(text)
    with lemmasql.connect(tmp_path / "s.duckdb") as db:
        db.set_rules(tmp_path / "rules/main.dl")
    shutil.rmtree(tmp_path / "rules")
    subprocess.run([sys.executable, "-m", "lemmasql", "add", "p(5)", "--db", "s.duckdb"], cwd=tmp_path, check=True)
    with lemmasql.connect(tmp_path / "s.duckdb", read_only=True) as db:
        assert (db.query("q(X)").rows(), db.query("q(X)", known_at=1).rows()) == ([(2,), (6,)], [(2,)])


@pytest.mark.parametrize("damage", ['DELETE FROM "lemmasql#state".run', 'DROP TABLE "lemmasql#state".pair'])
def test_health_finds_what_rebuild_mends(path, damage):
    with lemmasql.connect(path) as db:
        db.add("left(1, 0). right(1, 0).")
    with duckdb.connect(path) as plain:
        plain.execute(damage)
    with pytest.raises(lemmasql.StoreError, match="is not sound"):
        lemmasql.restore(path, path.with_name("other.duckdb"))
    with lemmasql.connect(path) as db:
        assert not db.health().ok
        db.rebuild()
        assert db.health().ok


def test_a_backup_never_overwrites_and_a_restore_needs_confirming(path):
    copy = path.with_name("copy.duckdb")
    with lemmasql.connect(path) as db:
        db.backup(copy)
        db.add("left(1, 0).")
        with pytest.raises(lemmasql.StoreError, match="never overwrites"):
            db.backup(copy)
        with pytest.raises(lemmasql.StoreError, match="discards"):
            lemmasql.restore(copy, path)
        lemmasql.restore(copy, path, replace=True)
        assert db.relation("left").rows() == []
    path.write_bytes(path.read_bytes()[:5000])
    lemmasql.restore(copy, path, replace=True)
    durability.check(path, {})
    assert sorted(os.listdir(path.parent)) == ["copy.duckdb", "store.duckdb"]


def access(file):
    found = file.stat()
    return found.st_mode & 0o777, found.st_uid, found.st_gid


@pytest.mark.parametrize("mode", [0o600, 0o660])
def test_every_copy_of_a_store_keeps_its_owner_and_mode(path, mode):
    path.chmod(mode)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    expected, backup, restored = access(path), path.with_name("backup"), path.with_name("restored")
    with lemmasql.connect(path) as db:
        db.add("left(1, 0).")
        db.backup(backup)
        db.compact()
    lemmasql.restore(backup, restored)
    assert [access(file) for file in (path, backup, restored)] == [expected] * 3
    backup.chmod(0o444)
    lemmasql.restore(backup, path, replace=True)
    lemmasql.connect(path).close()
    assert access(path) == expected
    assert sorted(os.listdir(path.parent)) == ["backup", "restored", "store.duckdb"]


@pytest.mark.parametrize("work", ["db.compact()", "db.backup('b')", "db.close(); restore('copy', path, replace=True)"])
def test_the_next_command_clears_what_a_killed_one_left(path, work):
    shutil.copy(path, path.with_name("copy"))
    script = f"""if True:
        import os
        from lemmasql import atomic, connect, restore
        atomic.Drafts.publish = lambda *args, **options: os.kill(os.getpid(), 9)
        db = connect(path := {path.name!r})
        {work}
    """
    assert subprocess.run([sys.executable, "-c", script], cwd=path.parent).returncode == -9
    assert list(path.parent.glob(".lemmasql-*"))
    durability.check(path, {})
    assert sorted(os.listdir(path.parent)) == ["copy", "store.duckdb"]


@pytest.mark.parametrize("name", ["a?x=1", "a#b/c#", "a%20b/%41", 'it\'s/"q"', "md:x", "./:memory:", "*/[1]", "s.csv"])
@pytest.mark.slow
def test_a_store_can_have_an_odd_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with lemmasql.connect(name) as db:
        db.set_rules("input p(x: int).")
        db.backup(name + "2")
        db.add("p(1).")
        assert db.health().bytes == sum(
            file.stat().st_size for file in (tmp_path / name).parent.iterdir() if file != tmp_path / (name + "2")
        )
        db.compact()
        assert db.relation("p").rows() == [(1,)]
    lemmasql.restore(name + "2", name, replace=True)
    with lemmasql.connect(name) as db:
        assert db.relation("p").rows() == []
    assert len(os.listdir((tmp_path / name).parent)) == 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a?b/s", "has `.` in its path"), ("a\\b", "for a `/`"), ("x" * 253, "too long"), ("\udcff", "UTF-8")],
)
def test_a_path_that_duckdb_cannot_use_is_refused_with_the_cause(path, name, cause):
    with pytest.raises(lemmasql.StoreError, match=cause):
        lemmasql.connect(path.parent / name)
    with lemmasql.connect(path) as db, pytest.raises(lemmasql.StoreError, match=cause):
        db.backup(path.parent / name)
    assert os.listdir(path.parent) == [path.name]


def test_a_new_store_cannot_have_the_name_of_our_schema(tmp_path):
    with pytest.raises(lemmasql.StoreError, match="would confuse it with its own schema"):
        lemmasql.connect(tmp_path / "lemmasql.duckdb")
    assert not os.listdir(tmp_path)


def test_a_store_that_was_moved_under_a_question_mark_can_be_read(path):
    (path.parent / "what?").mkdir()
    moved = path.rename(path.parent / "what?" / path.name)
    with lemmasql.connect(moved, read_only=True) as db:
        assert db.health().ok
    with pytest.raises(lemmasql.StoreError, match="cannot write in a folder"):
        lemmasql.connect(moved)


def test_files_are_closed_before_they_are_replaced_on_windows(path, monkeypatch):
    def replace(draft, target):
        assert not {str(draft), str(target)} & {file.path for file in psutil.Process().open_files()}
        os.rename(draft, target)

    monkeypatch.setattr(upkeep, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "replace", replace)
    with lemmasql.connect(path) as db:
        db.backup(path.with_name("copy"))
        db.add("left(1, 0).")
        db.compact()
        assert db.relation("left").rows() == [(1, 0)]
        lemmasql.restore(path.with_name("copy"), path, replace=True)
        assert db.relation("left").rows() == []


def test_threads_and_connections_share_a_file(path):
    def write(db, writer):
        for n in range(5):
            db.add(f"left({writer}, {n}). right({writer}, {n}).")
            totals.append(db.query("total($w, N)", {"w": writer}).rows() == [(n + 1,)])
            db.release() if n == writer else None

    totals = []
    with lemmasql.connect(path, read_only=True), lemmasql.connect(path) as one, lemmasql.connect(path) as other:
        threads = [threading.Thread(target=write, args=(db, n)) for n, db in enumerate([one, one, other, other])]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    assert totals == [True] * 20
    durability.check(path, dict.fromkeys(range(4), 4))


def test_the_log_is_as_private_as_its_store(tmp_path):
    lemmasql.connect(path := tmp_path / "private.duckdb").close()
    path.chmod(0o600)
    with lemmasql.connect(path) as db:
        db.add("secret(1).")
        assert (tmp_path / "private.duckdb.wal").stat().st_mode & 0o777 == 0o600
