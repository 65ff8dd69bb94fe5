"""Publishes in a SQLite file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from zlib import crc32

import pyarrow
from duckdb import DuckDBPyConnection

from lemmasql.databases.adbc import Connection, name, string
from lemmasql.databases.address import failure
from lemmasql.databases.python_sqlite import PythonConnection, connect_sqlite
from lemmasql.databases.target import MARK, MOST_INDEXED, STAGE, Column, Target, index_name
from lemmasql.errors import DataError

EXACT_DIGITS = 15  # SQLite keeps a decimal as a real, which gives back this many digits
TYPES = {
    "BIGINT": ("INTEGER", "{}"),
    "INTEGER": ("INTEGER", "{}::BIGINT"),
    "UINTEGER": ("INTEGER", "{}::BIGINT"),
    "BOOLEAN": ("BOOLEAN", "{}::BIGINT"),
    "VARCHAR": ("TEXT", "{}"),
    "DATE": ("DATE", "{}::VARCHAR"),
    "TIMESTAMP": ("TIMESTAMP", "{}::VARCHAR"),
    "INTERVAL": ("TEXT", "{}::VARCHAR"),
}


class SqliteTarget(Target):
    same = "IS"
    _connection: Connection | PythonConnection

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self.schema not in ("", "main"):
            raise failure("database", f"cannot {self.doing}: SQLite has no schemas", "leave --schema out")
        self.schema = "main"
        with suppress(OSError):  # connecting will say what is wrong with the path
            Path(self.address.location).parent.mkdir(parents=True, exist_ok=True)
        with connect_sqlite(self.address, self.doing, writes=True) as self._connection:
            self.execute(f"PRAGMA busy_timeout = {round(self.wait * 1000)}")
            if self.rows("PRAGMA page_count") == [(0,)]:
                with suppress(DataError):  # another publisher is making the file just now, and does the same
                    self.execute("PRAGMA journal_mode = WAL")  # so that readers never hold up a publisher
            self.execute("BEGIN IMMEDIATE")
            yield
            self.execute("COMMIT")

    def execute(self, statement: str) -> int:
        self._connection.doing = self.doing
        return self._connection.execute(statement)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._connection.rows(query)

    def stage(self, rows: pyarrow.RecordBatchReader) -> None:
        """Binding turns NaN into null, so each float column brings a second one that tells the two apart."""
        floats = [field.name for field in rows.schema if field.type == pyarrow.float64()]
        schema = pyarrow.schema([*rows.schema, *((f"{column}_is_nan", pyarrow.bool_()) for column in floats)])
        batches = (
            pyarrow.record_batch([*batch.columns, *(batch[column].is_nan() for column in floats)], schema=schema)
            for batch in rows
        )
        self.execute(f"DROP TABLE IF EXISTS temp.{STAGE}")
        self.execute(f"CREATE TEMP TABLE {STAGE} ({', '.join(schema.names)})")
        insert = f"INSERT INTO {STAGE} VALUES ({', '.join('?' for _ in schema)})"
        self._connection.execute(insert, pyarrow.RecordBatchReader.from_batches(schema, batches))

    def objects(self) -> dict[str, bool]:
        is_marked = f"type = 'table' AND instr(sql, 'CONSTRAINT {MARK} ') > 0"
        found = self.rows(f"SELECT name, {is_marked} FROM sqlite_master WHERE type != 'trigger'")
        return {self.key(table): bool(marked) for table, marked in found}

    def column(self, title: str, type: str, source: DuckDBPyConnection, table: str) -> Column:
        """SQLite would store NaN as null, and round a long decimal, so those stay text."""
        if type in ("DOUBLE", "FLOAT"):
            return Column(title, "REAL", "{}::DOUBLE", "iif({0}_is_nan, 'NaN', {0})")
        if type.startswith("DECIMAL"):
            value = f"abs({name(title)})"
            digits = f"length(trim(replace({value}::VARCHAR, '.', ''), '0'))"
            scale = int(type.rstrip(")").rpartition(",")[2])
            is_long = f"{value} >= 1e{EXACT_DIGITS - 1 - scale} AND ({value} >= 1e15 OR {digits} > {EXACT_DIGITS})"
            has_long = source.execute(f"SELECT 1 FROM {table} WHERE {is_long} LIMIT 1").fetchall()
            return Column(title, "TEXT" if has_long else "DECIMAL", "{}::VARCHAR")
        return Column(title, *TYPES.get(type, ("TEXT", "to_json({})::VARCHAR")))

    def columns(self, table: str) -> list[tuple[str, str]]:
        return self.rows(f"SELECT name, type FROM pragma_table_info({string(table)}, 'main')")

    def sum_of_hashes(self, values: list[str], rows: str) -> int:
        """SQLite has no hash function, so the rows come here. An empty first row shows the driver their types."""

        def add_up(batches: pyarrow.RecordBatchReader) -> int:
            texts = ([column.cast("binary").to_pylist() for column in batch.columns] for batch in batches)
            return sum(crc32(b"".join(row)) for columns in texts for row in zip(*columns, strict=True))

        first, items = ", ".join("''" for _ in values), ", ".join(f"quote({value}) || ','" for value in values)
        return self._connection.stream(f"SELECT {first} UNION ALL SELECT {items} FROM {rows}", add_up)

    def reshape(self, table: str, columns: list[Column]) -> None:
        views = [name(view) for (view,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'view'")]
        attached = self.rows(
            "SELECT type || ' ' || name, sql FROM sqlite_master WHERE type IN ('index', 'trigger') "
            f"AND tbl_name = {string(table)} COLLATE NOCASE AND name != '{index_name(self.key(table))}'"
        )
        self.recreate(table, columns, views, dict(attached))

    def index(self, table: str, columns: list[Column], is_refilled: bool) -> None:
        names = ", ".join(name(column.name) for column in columns[:MOST_INDEXED])
        self.execute(f"CREATE INDEX IF NOT EXISTS main.{index_name(self.key(table))} ON {name(table)} ({names})")

    def delete_staged(self, table: str, columns: list[Column]) -> int:
        """SQLite takes the tables of a CROSS JOIN in order, so it looks each staged row up in the index."""
        own = self.qualified(table)
        found = f"SELECT old._rowid_ FROM {STAGE} CROSS JOIN {own} AS old WHERE {self.matches(columns)}"
        return self.execute(f"DELETE FROM {own} WHERE _rowid_ IN ({found})")
