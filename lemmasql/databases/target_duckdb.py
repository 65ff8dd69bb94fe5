"""Publishes in a DuckDB file.

DuckDB lets nobody write a file that someone reads, nor read one that is being written. So we change a copy, and move
that into place. A reader that has the old file open goes on with it, and sees the new one when it next connects.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow
from duckdb import DuckDBPyConnection

from lemmasql import atomic
from lemmasql.databases.adbc import name, string
from lemmasql.databases.address import failure
from lemmasql.databases.target import MARK, STAGE, Column, Target

CATALOG = "lemmasql_target"
LARGEST_COPIED = 1 << 26  # bytes: a larger file is changed in place, unless someone has it open
LOCKED = re.compile(r"Could not set lock|file handle conflict|used by another process")
PAUSE = 0.05  # seconds between tries for a lock


class DuckdbTarget(Target):
    _connection: DuckDBPyConnection

    @contextmanager
    def transaction(self) -> Iterator[None]:
        path, self.schema = Path(self.address.location), self.schema or "main"
        self._deadline = time.monotonic() + self.wait
        try:
            with ExitStack() as held:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._take_turn(path.parent, held)
                drafts = held.enter_context(atomic.Drafts())
                self._connection = held.enter_context(duckdb.connect(config={"autoinstall_known_extensions": False}))
                is_new = not path.exists()
                self._patiently(lambda: self._open(path, drafts, held))
                if self.rows(
                    f"FROM duckdb_schemas() WHERE (database_name, schema_name) = ('{CATALOG}', 'lemmasql#meta')"
                ):
                    raise failure("foreign-file", f"cannot {self.doing}: it is a store", "choose another file")
                self.execute(f"USE {CATALOG}; BEGIN; CREATE SCHEMA IF NOT EXISTS {name(self.schema)}")
                yield
                self.execute(f"COMMIT; CHECKPOINT {CATALOG}; USE memory; DETACH {CATALOG}")
                drafts.publish(overwrite=not is_new)
                drafts.sync()
        except OSError as error:
            help = "check that its folder can be written to, and has room"
            raise failure("unwritable-output", f"cannot {self.doing}: {error.strerror}", help) from None

    def _take_turn(self, folder: Path, held: ExitStack) -> None:
        """Of two publishers that each changed a copy, one would lose. The file gets replaced, so we lock its folder."""
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            held.callback(os.close, descriptor)

            def lock() -> bool:
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError as error:  # any other error is from a file system that has no such locks
                    return not isinstance(error, BlockingIOError)
                return True

            self._patiently(lock)

    def _patiently(self, attempt: Callable[[], bool]) -> None:
        while not attempt():
            if time.monotonic() >= self._deadline:
                message = f"cannot {self.doing}: it is still open for writing elsewhere after {self.wait:g} s"
                raise failure("locked-database", message, "close it there, or open it there read-only")
            time.sleep(PAUSE)

    def _open(self, path: Path, drafts: atomic.Drafts, held: ExitStack) -> bool:
        """Attaches the file or a draft of it. Returns False if it is locked.

        A log that a writer left behind belongs to the file at that path, so such a file is never replaced.
        """
        if not path.exists() or not path.stat().st_size:
            return self._attach(drafts.add(path), CATALOG, "STORAGE_VERSION 'v1.4.0'")  # older DuckDBs can open this
        log = Path(f"{path}.wal")
        can_replace = sys.platform != "win32" and not log.exists()
        if (not can_replace or path.stat().st_size > LARGEST_COPIED) and self._attach(path, CATALOG):
            return True
        if not can_replace or not self._attach(path, "original", "READ_ONLY"):
            return False
        if log.exists():
            self.execute("DETACH original")
            return False
        # Being attached keeps writers out. Closing any descriptor of the file would end that, so ours stays open.
        original, draft = held.enter_context(path.open("rb")), drafts.add(path)
        if not os.access(path, os.W_OK):
            raise PermissionError(0, "it is read-only")
        with draft.open("wb") as copy:
            shutil.copyfileobj(original, copy)
        return self._attach(draft, CATALOG)

    def _attach(self, path: Path, alias: str, option: str = "READ_WRITE") -> bool:
        with self._worded():
            try:
                self._connection.execute(f"ATTACH {string(str(path))} AS {alias} (TYPE duckdb, {option})")
            except duckdb.Error as error:
                if LOCKED.search(str(error)):
                    return False
                raise
        return True

    @contextmanager
    def _worded(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            cause = str(error).partition("\n")[0].split("Error: ", 1)[-1]
            raise failure("database", f"cannot {self.doing}: {cause}") from None

    def execute(self, statement: str) -> int:
        found = self.rows(statement)
        return int(found[0][0]) if found else 0

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self._worded():
            return self._connection.execute(query).fetchall()

    def stage(self, rows: pyarrow.RecordBatchReader) -> None:
        with self._worded():
            self._connection.register("arriving", rows)
        self.execute(f"CREATE OR REPLACE TEMP TABLE {STAGE} AS FROM arriving")

    def qualified(self, table: str) -> str:
        return f"{CATALOG}.{super().qualified(table)}"

    def _in_schema(self, listing: str) -> str:
        return (
            f"FROM {listing}() WHERE database_name = '{CATALOG}' AND lower(schema_name) = lower({string(self.schema)})"
        )

    def objects(self) -> dict[str, bool]:
        is_marked = f"contains(sql, '{MARK}')"
        found = self.rows(
            f"SELECT table_name, {is_marked} {self._in_schema('duckdb_tables')} "
            f"UNION ALL SELECT view_name, false {self._in_schema('duckdb_views')}"
        )
        return {self.key(table): marked for table, marked in found}

    def create(self, table: str, columns: list[Column]) -> None:
        """DuckDB keeps no name for a constraint, so the mark is in the condition."""
        definitions = ", ".join(f"{name(column.name)} {column.type}" for column in columns)
        self.execute(f"CREATE TABLE {self.qualified(table)} ({definitions}, CHECK ('{MARK}' != ''))")

    def column(self, title: str, type: str, source: DuckDBPyConnection, table: str) -> Column:
        return Column(title, type)

    def columns(self, table: str) -> list[tuple[str, str]]:
        return [(title, type) for title, type, *_ in self.rows(f"DESCRIBE {self.qualified(table)}")]

    def sum_of_hashes(self, values: list[str], rows: str) -> int:
        return int(self.rows(f"SELECT coalesce(sum(hash(hash({', '.join(values)})) >> 32), 0) FROM {rows}")[0][0])

    def reshape(self, table: str, columns: list[Column]) -> None:
        views = self.rows(f"SELECT schema_name, view_name FROM duckdb_views() WHERE database_name = '{CATALOG}'")
        own = f"lower(table_name) = lower({string(table)})"
        indexes = self.rows(f"SELECT 'index ' || index_name, sql {self._in_schema('duckdb_indexes')} AND {own}")
        self.recreate(table, columns, [f"{name(schema)}.{name(view)}" for schema, view in views], dict(indexes))

    def is_readable(self, view: str) -> bool:
        """An error would end our transaction, so this asks in another, which sees the file as it was."""
        with self._connection.cursor() as cursor, suppress(duckdb.Error):
            cursor.execute(f"USE {CATALOG}; SELECT * FROM {view} LIMIT 0")
            return True
        return False
