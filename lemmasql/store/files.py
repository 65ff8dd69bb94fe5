"""Makes, recognises and attaches the file of a store."""

from __future__ import annotations

import random
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lemmasql import atomic
from lemmasql.atomic import copy_access
from lemmasql.engine.database import is_full_disk, open_scratch
from lemmasql.engine.options import Options
from lemmasql.errors import StoreError
from lemmasql.sql import text
from lemmasql.store import schema, views
from lemmasql.store.errors import refusal
from lemmasql.store.schema import DATABASE

LONGEST_PAUSE = 0.05  # seconds between tries for the lock
LONGEST_LOG = 64 * 1024 * 1024  # bytes
LONGEST_NAME = 255  # bytes, on common file systems


def log_of(path: Path) -> Path:
    """DuckDB's write-ahead log, which may hold the latest commits. DuckDB puts `.wal` before the first `?`."""
    stem, mark, rest = path.name.partition("?")
    return path.with_name(f"{stem}.wal{mark}{rest}")


def check_path(path: Path, writes: bool) -> None:
    """Refuses a path that DuckDB would misread, or beside which it could not keep its log."""
    if any("\ud800" <= character <= "\udfff" for character in str(path)):
        cause = "its path is not UTF-8"
    elif "\\" in path.as_posix():
        cause = "DuckDB takes the `\\` in its path for a `/`"
    elif writes and "?" in str(path.parent).removeprefix(path.anchor):
        cause = "DuckDB cannot write in a folder that has `?` in its path"
    elif writes and len(path.name.encode()) + len(".wal") > LONGEST_NAME:
        cause = "its name is too long for DuckDB to add `.wal` to"
    else:
        return
    shown = str(path).encode(errors="replace").decode()
    raise refusal("file", f"{shown} cannot be used as a store: {cause}", "rename it, or choose another place")


def protect_log(path: Path) -> None:
    """The log holds the latest facts, but DuckDB makes it with the process's usual mode and owner, not the store's."""
    with suppress(OSError):
        access = attrgetter("st_mode", "st_uid", "st_gid")
        if access(log_of(path).stat()) != access(path.stat()):
            copy_access(path, log_of(path))


def fold_long_log(connection: Connection, path: Path) -> None:
    """DuckDB leaves texts out when it estimates a commit, so long ones would stay in the log and in memory for now."""
    with suppress(OSError):
        if log_of(path).stat().st_size > LONGEST_LOG:
            connection.execute(f"CHECKPOINT {DATABASE}")


def connect(path: Path | None, read_only: bool, wait: float, options: Options) -> Connection:
    """A new DuckDB with the store attached."""
    connection = open_scratch(options)
    try:
        if path is None:
            connection.execute(f"ATTACH ':memory:' AS {DATABASE}")
            _initialise(connection)
        else:
            check_path(path, writes=not read_only)
            _attach_in_turn(connection, path, read_only, wait)
            atomic.clear_abandoned(path.parent)
    except BaseException:
        connection.close()
        raise
    return connection


def _initialise(connection: Connection) -> None:
    connection.execute(f"BEGIN; {schema.CREATE} {views.statements({}, (), set())} COMMIT")


def create(path: Path) -> None:
    """The file appears whole or not at all. Of several processes that make it at once, one wins."""
    check_path(path, writes=True)
    if log_of(path).exists() and not path.exists():
        message = f"{path} is gone, but its log {log_of(path).name} is still there"
        raise refusal("stray-log", message, "put the file back, or delete the log to start anew")
    with drafted(path) as (drafts, draft):
        with open_scratch(Options()) as connection:
            connection.execute(f"ATTACH {text.string(str(draft))} AS {DATABASE} ({schema.STORAGE})")
            _initialise(connection)
            connection.execute(f"CHECKPOINT {DATABASE}; DETACH {DATABASE}")
        with suppress(FileExistsError):
            drafts.publish(overwrite=False)


@contextmanager
def drafted(path: Path, like: Path | None = None) -> Iterator[tuple[atomic.Drafts, Path]]:
    """Yields the draft of a store, for the caller to write and publish. A failure to do so is reported in our words."""
    check_path(path, writes=True)
    try:
        with atomic.Drafts() as drafts:
            yield drafts, drafts.add(path, like)
            drafts.sync()
    except (OSError, duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
        cause = getattr(error, "strerror", None) or cause_of(error).rpartition(": ")[2]
        remedy = "check that its folder can be written to, and has room"
        raise refusal("unwritable-store", f"cannot write {path}: {cause}", remedy) from None


def _attach_in_turn(connection: Connection, path: Path, read_only: bool, wait: float) -> None:
    deadline = time.monotonic() + wait
    while True:
        try:
            if _attach(connection, path, read_only):
                return
        except (duckdb.Error, OSError) as error:
            problem = _why_not(path, error, wait)
            if problem.code != "locked" or time.monotonic() >= deadline:
                raise problem from None
        time.sleep(random.uniform(0, LONGEST_PAUSE))


def _attach(connection: Connection, path: Path, read_only: bool) -> bool:
    """Returns False if another process replaced the file meanwhile.

    The file is first checked read-only, since even opening someone else's database for writing may change it.
    """
    attach, identity = f"ATTACH {text.string(str(path))} AS {DATABASE}", path.stat().st_ino
    connection.execute(f"{attach} (TYPE duckdb, READ_ONLY)")
    _check_stamp(connection, path)
    if not read_only:
        connection.execute(f"DETACH {DATABASE}; {attach} (TYPE duckdb)")
    if path.stat().st_ino == identity:
        return True
    connection.execute(f"SET checkpoint_on_detach = 'DISABLED'; DETACH {DATABASE}; RESET checkpoint_on_detach")
    return False


def _check_stamp(connection: Connection, path: Path) -> None:
    stamps = []
    with suppress(duckdb.CatalogException, duckdb.BinderException):
        stamps = connection.execute(f"SELECT product, format FROM {schema.STAMP}").fetchall()
    if len(stamps) != 1 or stamps[0][0] != schema.PRODUCT:
        remedy = 'choose another file; rules can read this one with `from table "NAME" in "FILE"`'
        raise refusal("foreign-file", f"{path} is a DuckDB database, but not a lemmasql store", remedy)
    if stamps[0][1] not in range(1, schema.FORMAT + 1):
        message = f"{path} is a store of format {stamps[0][1]}, and this lemmasql reads up to format {schema.FORMAT}"
        raise refusal("newer-store", message, "upgrade lemmasql")


def _why_not(path: Path, error: duckdb.Error | OSError, wait: float) -> StoreError:
    cause = getattr(error, "strerror", None) or cause_of(error)
    if isinstance(error, FileNotFoundError):
        return refusal("no-store", f"there is no store {path}", "check the path, or make one: `run RULES --db FILE`")
    if "Could not set lock" in cause or "file handle conflict" in cause or "used by another process" in cause:
        holder = f"process {found[1]}" if (found := re.search(r"\(PID (\d+)\)", cause)) else "another connection"
        remedy = "close the program that has it open, or wait longer with --wait"
        return refusal("locked", f"{path} is still in use by {holder} after {wait:g} s", remedy)
    if "version number" in cause:
        return refusal("newer-store", f"{path} was written by another version of DuckDB", "upgrade lemmasql")
    if isinstance(error, OSError) or "Cannot open file" in cause or path.is_dir() or is_full_disk(error):
        return refusal("file", f"cannot open {path}: {cause.rpartition(': ')[2]}", "check the path and its permissions")
    with path.open("rb") as file:
        start = file.read(12)
    if any(start) and not start.endswith(b"DUCK"):
        return refusal("foreign-file", f"{path} is not a lemmasql store", "choose another file")
    return refusal("damaged", f"{path} is empty or damaged", "choose another file, or `restore` a backup over it")


def cause_of(error: Exception) -> str:
    first = str(error).partition("\n")[0]
    return first.partition("Error: ")[2] or first
