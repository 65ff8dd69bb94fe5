"""A store's file has blocks of a size that suits what it holds."""

import os
import subprocess
import sys

import pytest

import lemmasql
from lemmasql.store import blocks, files

RULES = "input r0(x: int)." + "".join(f"r{n}(X) :- r{n - 1}(X)." for n in range(1, 6))


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "MANY_TABLES", 12)
    return tmp_path / "kb.duckdb"


def write(path, rows, rules=RULES):
    with lemmasql.connect(path) as db:
        db.set_rules(rules)
        db.insert("r0", [(row,) for row in rows])


def block_size(path):
    with lemmasql.connect(path, read_only=True) as db:
        assert db.health().ok
        [(size,)] = db.sql("SELECT block_size FROM pragma_database_size() WHERE database_name = 'store'").rows()
    return size


@pytest.mark.slow
def test_many_small_tables_get_small_blocks_until_they_grow(path):
    write(path, [1, 2, 5], "input r0(x: int).")
    assert block_size(path) == blocks.LARGE
    write(path, [7, 11])
    assert block_size(path) == blocks.SMALL and path.stat().st_size < 1e6
    with lemmasql.connect(path) as db:
        assert (db.query("r5(X)", known_at=3).rows(), len(db.log())) == ([(1,), (2,), (5,)], 4)
        db.backup(path.with_name("backup.duckdb"))
    assert block_size(path.with_name("backup.duckdb")) == blocks.SMALL
    write(path, range(100_000))
    assert block_size(path) == blocks.LARGE


@pytest.mark.slow
def test_a_file_with_two_names_is_not_replaced(path):
    lemmasql.connect(path).close()
    os.link(path, path.with_name("other.duckdb"))
    write(path, [1, 2, 5])
    assert path.samefile(path.with_name("other.duckdb"))


@pytest.mark.slow
def test_a_file_of_a_group_that_the_writer_is_not_in_is_not_replaced(path, monkeypatch):
    lemmasql.connect(path).close()
    monkeypatch.setattr(os, "getegid", lambda: path.stat().st_gid + 1)
    monkeypatch.setattr(os, "getgroups", list)
    write(path, [1, 2, 5])
    assert block_size(path) == blocks.LARGE


FAILING_WRITER = """
import os, resource, signal, sys
import lemmasql
from lemmasql import atomic
from lemmasql.store import blocks, upkeep

path, rules, failure = sys.argv[1:]
blocks.MANY_TABLES, copy, publish = 12, upkeep._copy, atomic.Drafts.publish


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))


with lemmasql.connect(path) as db:
    db.set_rules(rules)
    db.add("r0(1).")
    match failure:
        case "killed after copying":
            upkeep._copy = lambda *given: (copy(*given), die())
        case "killed before renaming":
            atomic.Drafts.publish = lambda _: die()
        case "killed after renaming":
            atomic.Drafts.publish = lambda drafts: (publish(drafts), die())
        case "full while copying":
            upkeep._copy = lambda *given: (fill_disk(), copy(*given))
        case "full after copying":
            upkeep._copy = lambda *given: (copy(*given), fill_disk())
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it needs signals and limits on files")
@pytest.mark.parametrize(
    "failure",
    [
        "killed after copying",
        "killed before renaming",
        "killed after renaming",
        "full while copying",
        "full after copying",
    ],
)
def test_a_copy_that_fails_loses_nothing(path, failure):
    writer = subprocess.run([sys.executable, "-c", FAILING_WRITER, path, RULES, failure], check=False)
    assert writer.returncode == (-9 if "killed" in failure else 0)
    with lemmasql.connect(path) as db:
        assert (db.relation("r5").rows(), len(db.log())) == ([(1,)], 2)
    assert os.listdir(path.parent) == [path.name]
    assert block_size(path) == (blocks.SMALL if failure == "killed after renaming" else blocks.LARGE)


def test_a_long_text_does_not_stay_in_the_log(path, monkeypatch):
    monkeypatch.setattr(files, "LONGEST_LOG", 1_000_000)
    with lemmasql.connect(path) as db:
        db.insert("note", [(text := "long " * 200_000,)])
        assert not files.log_of(path).exists() or files.log_of(path).stat().st_size < 1000
        assert db.relation("note").rows() == [(text,)]
