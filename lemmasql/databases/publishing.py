"""Publishes outputs as tables, all in one transaction of the target.

Beside the tables is a register, which has a row for each: the store and the commit that its rows are from. It is
written in the same transaction as they are, so it is always true of them, and the store needs no record of its own.
Publishing is then one step that can be repeated at any time:

    register says       store has                     what is sent
    commit 7            commits 1 to 9                the changes of commits 8 and 9
    commit 7            another 7, after a restore    every row
    another store's 7   commits 1 to 9                every row
    nothing             commits 1 to 9                every row, into a new table

A commit is known by its number and its time together, since a store that was restored uses numbers again. The
register also has a checksum of each table's rows. If they no longer add up to it, they were edited, and all are sent.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from lemmasql.databases.adbc import name, string
from lemmasql.databases.address import Address, address_of, failure
from lemmasql.databases.target import STAGE, Column, Target
from lemmasql.errors import Diagnostic
from lemmasql.sql import text

REGISTER = "lemmasql_published"
REGISTER_TYPES = ("VARCHAR", "VARCHAR", "BIGINT", "VARCHAR", "BIGINT", "BIGINT", "VARCHAR", "VARCHAR")
BATCH_ROWS = 1 << 16
ALWAYS_CHECKED = 10_000  # rows
CHECK_EVERY = 60.0  # seconds


class Rows(NamedTuple):
    """An output."""

    name: str
    table: str  # a table or subquery, with one column if the relation has none
    columns: Sequence[str]
    relation: str = ""


class Position(NamedTuple):
    commit: int = 0
    time: str = ""


@dataclass
class Snapshot:
    """The outputs at one moment, on a connection that reads them. `job` tells its tables from those of other jobs.

    A store also gives its `position`, and `changes`. That takes a relation and an earlier position, and returns a query
    for what was `gained` or `lost` since, followed by the relation's columns. It returns None if it cannot tell.
    """

    connection: DuckDBPyConnection
    outputs: Sequence[Rows]
    job: str
    position: Position = field(default_factory=Position)
    changes: Callable[[str, Position], str | None] | None = None


class Entry(NamedTuple):
    """A row of the register. Changes apply only to a table that has the same `shape`: relation, columns and types."""

    table_name: str
    job: str
    commit_id: int
    commit_time: str
    row_count: int
    checksum: int
    shape: str
    published_at: str


class Sent(NamedTuple):
    """What was done to one table. One that is sent `whole` loses all its rows first."""

    inserted: int
    deleted: int
    whole: bool


@dataclass
class Publication:
    database: str  # without its password
    commit: int | None
    tables: dict[str, Sent]
    warnings: list[Diagnostic]


class Publisher:
    """Publishes to one schema, any number of times. Threads take turns."""

    def __init__(self, into: str | os.PathLike[str], schema: str | None) -> None:
        self.target = _target(address_of(into), schema)
        self._turn = threading.Lock()
        self._thread: threading.Thread | None = None
        self._next_checks: dict[str, float] = {}

    def close(self) -> None:
        with self._turn:
            self.target.close()

    def interrupt(self, thread: threading.Thread | None) -> None:
        if thread in (None, self._thread):
            self.target.cancel()

    def publish(self, taking: AbstractContextManager[Snapshot], wait: float) -> Publication:
        """The snapshot is taken once the target is ours, so that no publisher replaces newer rows with older ones.

        Each lock is waited for up to `wait` seconds.
        """
        target = self.target
        with self._turn:
            self._thread, target.wait = threading.current_thread(), wait
            target.doing = f"publish to {target.address.label}"
            with target.transaction(), taking as snapshot:
                next_checks = dict(self._next_checks)
                publication = _Round(target, snapshot, next_checks).run()
            self._next_checks = next_checks
        return publication


def _target(address: Address, schema: str | None) -> Target:
    match address.kind:
        case "postgresql":
            from lemmasql.databases.target_postgresql import PostgresqlTarget

            return PostgresqlTarget(address, schema)
        case "sqlite":
            from lemmasql.databases.target_sqlite import SqliteTarget

            return SqliteTarget(address, schema)
        case "duckdb":
            from lemmasql.databases.target_duckdb import DuckdbTarget

            return DuckdbTarget(address, schema)


class _Round:
    """One transaction. `next_checks` says when the rows of each table are due to be checked again."""

    def __init__(self, target: Target, snapshot: Snapshot, next_checks: dict[str, float]) -> None:
        self.target, self.snapshot, self.source, self.next_checks = target, snapshot, snapshot.connection, next_checks
        self.objects = target.objects()
        self.register = target.qualified(REGISTER)
        self.entries = self._read_register()

    def run(self) -> Publication:
        target, label = self.target, self.target.address.label
        distinct = list({(output.name, output.table): output for output in self.snapshot.outputs}.values())
        outputs = dict(zip(text.unique(output.name for output in distinct), distinct, strict=True))
        for table in outputs:
            if table.lower() in (REGISTER, STAGE):
                raise failure(
                    "foreign-table", f"cannot {target.doing}: it needs the name `{table}`", "rename the output"
                )
            self._refuse_foreign(table, is_registered=target.key(table) in self.entries)
        sent, entries = {}, []
        for table, output in outputs.items():
            target.doing = f"publish `{table}` to {label}"
            sent[table], entry = self._send(table, output)
            entries.append(entry)
        target.doing = f"publish to {label}"
        self._write_register(entries)
        return Publication(label, self.snapshot.position.commit or None, sent, self._left_behind(outputs))

    def _refuse_foreign(self, table: str, is_registered: bool = True) -> None:
        """A table is ours if it has our mark and is registered. A copy that a user made may have the mark alone."""
        key = self.target.key(table)
        if key in self.objects and not (self.objects[key] and is_registered):
            message = f"cannot {self.target.doing}: `{table}` is there already, and lemmasql did not make it"
            raise failure("foreign-table", message, "rename the output, or publish elsewhere, as with --schema derived")

    def _read_register(self) -> dict[str, Entry]:
        self._refuse_foreign(REGISTER)
        if REGISTER not in self.objects:
            pairs = zip(Entry._fields, REGISTER_TYPES, strict=True)
            self.target.create(REGISTER, [self.target.column(title, type, self.source, "") for title, type in pairs])
        found = self.target.rows(f"SELECT {', '.join(Entry._fields)} FROM {self.register}")
        return {self.target.key(row[0]): Entry(*row) for row in found}

    def _write_register(self, entries: list[Entry]) -> None:
        keys = {self.target.key(entry.table_name) for entry in entries}
        stale = [old.table_name for key, old in self.entries.items() if key in keys or key not in self.objects]
        if stale:
            self.target.execute(f"DELETE FROM {self.register} WHERE table_name IN {_row(stale)}")
        if entries:
            self.target.execute(f"INSERT INTO {self.register} VALUES {', '.join(map(_row, entries))}")

    def _left_behind(self, outputs: Iterable[str]) -> list[Diagnostic]:
        """Someone may still need the table of a former output, so it is not ours to drop."""
        current = set(map(self.target.key, outputs))
        return [
            Diagnostic(
                "stale-table",
                f"`{entry.table_name}` is no longer an output, so its table keeps the rows of {entry.published_at} UTC",
                help=f"drop it in {self.target.address.label}",
                severity="warning",
            )
            for key, entry in sorted(self.entries.items())
            if entry.job and entry.job == self.snapshot.job and self.objects.get(key) and key not in current
        ]

    def _send(self, table: str, output: Rows) -> tuple[Sent, Entry]:
        target, key, snapshot = self.target, self.target.key(table), self.snapshot
        titles = text.unique(output.columns) or [text.PLACEHOLDER]
        rows = f"(FROM {output.table}) AS output({', '.join(map(name, titles))})"
        types = list(map(str, self.source.sql(f"FROM {rows}").types))
        columns = [target.column(title, type, self.source, rows) for title, type in zip(titles, types, strict=True)]
        shape = f"{output.relation}({', '.join(map('{} {}'.format, titles, types))})"
        exists = key in self.objects
        fits = exists and set(target.columns(table)) == {(column.name, column.type) for column in columns}
        old = self.entries.get(key)
        changed = None
        if old and fits and (old.job, old.shape) == (snapshot.job, shape):
            changed = self._send_changes(table, output, columns, old)
        if old and changed:
            sent, checksum = changed
            size = old.row_count + sent.inserted - sent.deleted
        else:
            self._stage(f"SELECT 'gained', * FROM {rows}", columns)
            deleted = target.clear(table) if exists else 0
            if not exists:
                target.create(table, columns)
            elif not fits or (old and old.shape != shape):
                target.reshape(table, columns)
            size = target.insert_staged(table, columns)
            sent, self.next_checks[table] = Sent(size, deleted, whole=True), time.monotonic() + CHECK_EVERY
            checksum = 0
            if snapshot.changes:
                target.index(table, columns, is_refilled=True)
                checksum = target.checksum(table, columns)
        now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
        return sent, Entry(table, snapshot.job, *snapshot.position, size, checksum, shape, now)

    def _send_changes(self, table: str, output: Rows, columns: list[Column], old: Entry) -> tuple[Sent, int] | None:
        """Returns what was sent, and the new checksum.

        Returns None if the table needs all its rows: the store cannot tell the changes, or they do not add up.
        """
        target, changes = self.target, self.snapshot.changes
        query = changes and changes(output.relation, Position(old.commit_id, old.commit_time))
        if not query:
            return None
        [(gained, lost, size)] = self.source.execute(
            f"SELECT count(*) FILTER (#1 = 'gained'), count(*) FILTER (#1 = 'lost'), "
            f"(SELECT count(*) FROM {output.table}) FROM ({query})"
        ).fetchall()
        if old.row_count + gained - lost != size:
            return None
        if self._was_edited(table, columns, old):
            return None
        checksum = old.checksum
        if gained or lost:
            self._stage(query, columns)
            target.index(table, columns, is_refilled=False)
            checksum -= target.checksum(table, columns, only_staged=True)
            if target.delete_staged(table, columns) != lost:
                return None
            target.insert_staged(table, columns)
            checksum += target.checksum(table, columns, only_staged=True)
        return Sent(gained, lost, whole=False), checksum

    def _was_edited(self, table: str, columns: list[Column], old: Entry) -> bool:
        """Finding out reads all the rows, so a large table is not checked each time."""
        if old.row_count > ALWAYS_CHECKED and time.monotonic() < self.next_checks.get(table, 0):
            return False
        self.next_checks[table] = time.monotonic() + CHECK_EVERY
        return self.target.checksum(table, columns) != old.checksum

    def _stage(self, changes: str, columns: list[Column]) -> None:
        names = [f"c{index}" for index in range(len(columns))]
        items = [f"{column.sent.format(own)} AS {own}" for column, own in zip(columns, names, strict=True)]
        rows = f"({changes}) AS rows(change, {', '.join(names)})"
        query = f"SELECT {', '.join(items)}, change = 'gained' AS is_gained FROM {rows}"
        batches: Any = self.source.sql(query).to_arrow_reader(BATCH_ROWS)
        with batches:
            self.target.stage(batches)


def _row(values: Iterable[str | int]) -> str:
    return "(" + ", ".join(string(value) if isinstance(value, str) else str(value) for value in values) + ")"
