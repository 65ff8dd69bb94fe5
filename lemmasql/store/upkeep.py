"""Checks, copies and compacts a store."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lemmasql.engine.maintenance.tables import SIGN, netted
from lemmasql.engine.options import Options
from lemmasql.errors import Error, StoreError, counted
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.store import blocks, files
from lemmasql.store.errors import refusal
from lemmasql.store.history import Past, latest_commit
from lemmasql.store.schema import BATCH, BATCHES, COMMITS, DATABASE, STAMP, STATE, STORAGE, table_in
from lemmasql.store.store import Session, Store, join

IS_STORE = f"database_name = '{DATABASE}'"


class Health(NamedTuple):
    id: str
    format: int
    commits: int
    relations: int
    bytes: int
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems


def health(session: Session, path: Path | None) -> Health:
    [(id, format)] = session.connection.execute(f"SELECT id::VARCHAR, format FROM {STAMP}").fetchall()
    return Health(id, format, latest_commit(session), len(session.layout.visible), size_of(path), _problems(session))


def _problems(session: Session, recomputed: bool = True) -> tuple[str, ...]:
    """Finds gaps in the ledger and, if `recomputed`, stored relations that differ from what the ledger implies."""
    latest = latest_commit(session)
    return (*_gaps(session, latest), *(_differences(session, latest) if recomputed else ()))


def size_of(path: Path | None) -> int:
    return sum(file.stat().st_size for file in (path, files.log_of(path)) if file.exists()) if path else 0


def _gaps(session: Session, latest: int) -> Iterator[str]:
    queries = {
        "commits are missing": f"FROM {COMMITS} HAVING count(DISTINCT id) != {latest}",
        "the ledger has entries of no commit": f"FROM {BATCHES} WHERE commit > {latest} LIMIT 1",
    }
    for name, ledger in session.layout.ledgers.items():
        strays = f"FROM {ledger.table} ANTI JOIN {BATCHES} ON id = {BATCH} LIMIT 1"
        queries[f"the ledger of `{name}` has entries of no commit"] = strays
    for problem, rows in queries.items():
        if session.connection.execute(f"SELECT 1 {rows}").fetchall():
            yield problem


def _differences(session: Session, latest: int) -> Iterator[str]:
    past = Past(session, latest)
    for name, table in past.tables(past.relations).items():
        names = column_names(past.relations[name])
        sides = {1: table_in(STATE, name), -1: table}
        selects = [f"SELECT {', '.join(names)}, {sign} FROM {side}" for sign, side in sides.items()]
        query = f"SELECT count_if({SIGN} > 0), count_if({SIGN} < 0), count(*) FROM ({netted(names, selects)})"
        try:
            [(extra, missing, wrong)] = session.connection.execute(query).fetchall()
        except duckdb.CatalogException:
            yield f"the table of `{name}` is gone"
            return
        if wrong:
            yield f"`{name}` has {counted(extra, 'row')} too many, and lacks {counted(missing, 'row')}"


def _copy(connection: Connection, draft: Path) -> None:
    """Copies one snapshot of the store. The copy stays attached, and so locked."""
    name = _alias(draft)
    block = blocks.fitting_size(connection)
    connection.execute(f"ATTACH {text.string(str(draft))} AS {name} ({STORAGE}, BLOCK_SIZE {block})")
    connection.execute(f"COPY FROM DATABASE {DATABASE} TO {name}; CHECKPOINT {name}")


def _alias(draft: Path) -> str:
    """The name under which a draft is attached. It is that of its folder, which no other backup shares."""
    return text.name(draft.parent.name)


def backup(session: Session, target: Path) -> None:
    files.check_path(target, writes=True)
    taken = refusal("file-exists", f"{target} exists already", "a backup never overwrites: choose another name")
    if os.path.lexists(target) or files.log_of(target).exists():
        raise taken
    [(source,)] = session.connection.execute(f"SELECT path FROM duckdb_databases() WHERE {IS_STORE}").fetchall()
    with files.drafted(target, like=Path(source) if source else None) as (drafts, draft):
        with session.root.cursor() as cursor:
            try:
                _copy(session.cursor(), draft)
            finally:  # this cursor is not the session's, so an interrupt cannot stop it from tidying up
                cursor.execute(f"DETACH DATABASE IF EXISTS {_alias(draft)}")
        try:
            drafts.publish(overwrite=False)
        except FileExistsError:
            raise taken from None


def compact(store: Store) -> None:
    """DuckDB never shrinks a file, so a copy takes its place."""
    with store.alone(), store.worded("compacting the store"):
        if store.path:
            _replace(store.path, store.path, store.open(), store.open())


def refit(store: Store, may_take_long: bool) -> None:
    """Compacts a file that this process wrote to, if its blocks do not suit what it holds.

    Nobody asked for this, so it gives up on any failure, or if the file would lose anything.
    """
    if not store.path or not store.is_open or store.commits == store.fitted_after:
        return
    store.fitted_after = store.commits
    with suppress(Error, OSError), store.alone(), store.worded("compacting the store"):
        connection = store.open()
        if _can_be_replaced_unnoticed(store.path) and blocks.is_worth_copying(connection, may_take_long):
            _replace(store.path, store.path, connection, connection)


def _can_be_replaced_unnoticed(path: Path) -> bool:
    """Whether a copy that this user makes can have all the names of the file, and its owner, group and mode."""
    found = path.stat()
    if sys.platform == "win32":
        return found.st_nlink == 1
    return found.st_nlink == 1 and found.st_uid == os.geteuid() and found.st_gid in (os.getegid(), *os.getgroups())


def _replace(path: Path, original: Path, source: Connection, holder: Connection | None) -> None:
    """Puts a copy of `original`, which `source` has open, at `path`, which `holder` has open unless it is damaged.

    Closing a database removes its log, and the old and new files have the same log. So both stay locked, and no other
    process can commit, until the old one is closed. Windows cannot replace an open file, so there we close them first.
    """
    with files.drafted(path, like=original) as (drafts, draft):
        _copy(source, draft)
        if sys.platform == "win32":
            source.execute(f"DETACH {_alias(draft)}")
            if holder:
                holder.execute(f"CHECKPOINT {DATABASE}; DETACH {DATABASE}")
            else:
                files.log_of(path).unlink(missing_ok=True)
            drafts.publish()
        else:
            if holder:
                holder.execute(f"CHECKPOINT {DATABASE}")
            files.log_of(path).unlink(missing_ok=True)
            drafts.publish()
            if holder:
                holder.execute(f"DETACH {DATABASE}")
            source.execute(f"DETACH {_alias(draft)}")


def restore(copy: Path, path: Path, wait: float, options: Options) -> None:
    """Replaces a store, or what is left of one, but never another file."""
    if copy == path:
        raise refusal("same-file", f"{copy} is the store itself", "give the backup to restore from")
    with ExitStack() as cleanup:
        source = join(copy, True, wait, options)
        cleanup.callback(source.leave)
        with source.session("checking the backup", options) as session:
            if problems := _problems(session, recomputed=session.layout.is_current):
                raise refusal("damaged", f"the backup {copy} is not sound", "try an earlier one", *problems)
        holder = None
        try:
            target = join(path, False, wait, options)
        except StoreError as error:
            if error.code not in ("no-store", "damaged"):
                raise
        else:
            cleanup.callback(target.leave)
            cleanup.enter_context(target.alone())
            holder = target.open()
        with source.alone(), source.worded("restoring the store"):
            _replace(path, copy, source.open(), holder)
