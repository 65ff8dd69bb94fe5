"""Publishes in PostgreSQL.

Tables are changed in place, with DELETE and INSERT. So views and grants stay, and readers neither wait nor see a
table empty, as they could after a TRUNCATE.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow
from duckdb import DuckDBPyConnection

from lemmasql.databases.adbc import SERVER_SETTINGS, Connection, name, string
from lemmasql.databases.address import failure
from lemmasql.databases.target import MARK, MOST_INDEXED, STAGE, Column, Target, index_name, staged
from lemmasql.errors import DataError

LONGEST_NAME = 63  # bytes, past which PostgreSQL cuts a name short
# These travel as themselves. The others travel as text, which PostgreSQL reads exactly or refuses.
BINARY_TYPES = {
    "BIGINT": "bigint",
    "INTEGER": "integer",
    "DOUBLE": "double precision",
    "FLOAT": "real",
    "BOOLEAN": "boolean",
    "VARCHAR": "text",
}
# A NUMERIC with no declared digits keeps those of each value, and need not change when the data's digits do.
TEXT_TYPES = {
    "DECIMAL": "numeric",
    "UINTEGER": "bigint",
    "UBIGINT": "numeric",
    "DATE": "date",
    "TIMESTAMP": "timestamp without time zone",
    "INTERVAL": "interval",
}
STAGE_TYPES = {"int64": "bigint", "int32": "integer", "double": "float8", "float": "real", "bool": "boolean"}


class PostgresqlTarget(Target):
    """The connection is kept between transactions, since making one takes longer than sending a small change."""

    _connection: Connection | None = None

    @property
    def connection(self) -> Connection:
        self._connection = self._connection or Connection(self.address, self.doing)
        self._connection.doing = self.doing
        return self._connection

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            self._begin()
            yield
            self.execute("COMMIT")
        except BaseException:
            self.close()
            raise

    def _begin(self) -> None:
        begin = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {SERVER_SETTINGS}; SET LOCAL jit = off;"
            f"SET LOCAL client_min_messages = error; SET LOCAL lock_timeout = {max(1, round(self.wait * 1000))}"
        )
        if self._connection:
            try:
                self.execute(begin)
            except DataError:  # the server may have closed it while it was idle
                self.close()
        if not self._connection:
            self.execute(begin)
        self.schema = self.schema or self.rows("SELECT current_schema()::text")[0][0]
        if not self.schema:
            raise failure("database", f"cannot {self.doing}: there is no schema to use by default", "give --schema")
        schema = string(self._checked(self.schema))
        self.execute(f"SELECT pg_advisory_xact_lock(hashtext('lemmasql'), hashtext({schema}))")
        if not self.rows(f"SELECT 1 FROM pg_namespace WHERE nspname = {schema}"):  # IF NOT EXISTS needs a privilege
            self.execute(f"CREATE SCHEMA {name(self.schema)}")

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def cancel(self) -> None:
        if connection := self._connection:
            connection.cancel()

    def execute(self, statement: str) -> int:
        return self.connection.execute(statement)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.rows(query)

    def stage(self, rows: pyarrow.RecordBatchReader) -> None:
        definitions = ", ".join(f"{field.name} {_stage_type(field.type)}" for field in rows.schema)
        self.execute(f"DROP TABLE IF EXISTS pg_temp.{STAGE}; CREATE TEMP TABLE {STAGE} ({definitions}) ON COMMIT DROP")
        self.connection.append(STAGE, rows)
        self.execute(f"ANALYZE {STAGE}")

    def key(self, table: str) -> str:
        return self._checked(table)

    def _checked(self, identifier: str) -> str:
        if len(identifier.encode()) > LONGEST_NAME:
            message = f"cannot {self.doing}: the name `{identifier}` is longer than {LONGEST_NAME} bytes"
            raise failure("long-name", message, "choose a shorter one")
        return identifier

    def objects(self) -> dict[str, bool]:
        is_marked = f"EXISTS (SELECT FROM pg_constraint WHERE conrelid = pg_class.oid AND conname = '{MARK}')"
        schema = f"{string(name(self.schema))}::regnamespace"
        return dict(self.rows(f"SELECT relname::text, {is_marked} FROM pg_class WHERE relnamespace = {schema}"))

    def column(self, title: str, type: str, source: DuckDBPyConnection, table: str) -> Column:
        self._checked(title)
        if type in BINARY_TYPES:
            return Column(title, BINARY_TYPES[type])
        element, brackets = (type[:-2], "[]") if type.endswith("[]") else (type, "")
        own = (BINARY_TYPES | TEXT_TYPES).get(element.partition("(")[0])
        if not own or element.endswith("]"):
            return Column(title, "jsonb", "to_json({})::VARCHAR", "{}::jsonb")
        return Column(title, own + brackets, f"{{}}::VARCHAR{brackets}", f"{{}}::{own}{brackets}")

    def columns(self, table: str) -> list[tuple[str, str]]:
        return self.rows(f"SELECT attname::text, format_type(atttypid, atttypmod) {self._attributes(table)}")

    def _attributes(self, table: str, joined: str = "", condition: str = "true") -> str:
        return (
            f"FROM pg_attribute {joined} WHERE attrelid = {string(self.qualified(table))}::regclass "
            f"AND attnum > 0 AND NOT attisdropped AND {condition} ORDER BY attnum"
        )

    def reshape(self, table: str, columns: list[Column]) -> None:
        """A column can only be added at the end. So those after a new one are made again too, unless something
        depends on them: then they keep their places, and the order of the columns differs from the output's.
        """
        self.execute(f"DROP INDEX IF EXISTS {self.qualified(index_name(table))}")
        old, new = dict(self.columns(table)), {column.name: column.type for column in columns}
        dependents = self._dependents(table)
        changed = [title for title, type in old.items() if new.get(title) != type]
        if views := {view for title in changed for view in dependents.get(title, ()) if view}:
            raise self.in_the_way(table, sorted(views))
        kept = [title for title in old if title in new]
        in_place = next((index for index, pair in enumerate(zip(kept, new, strict=False)) if len(set(pair)) > 1), None)
        if in_place is not None and dependents.keys().isdisjoint(kept[in_place:]):
            kept = kept[:in_place]
        steps = [f"DROP {name(title)}" for title in old if title not in kept]
        steps += [f"ALTER {name(title)} TYPE {new[title]} USING NULL" for title in kept if title in changed]
        steps += [f"ADD {name(title)} {type}" for title, type in new.items() if title not in kept]
        if steps:
            self.execute(f"ALTER TABLE {self.qualified(table)} {', '.join(steps)}")

    def _dependents(self, table: str) -> dict[str, list[str | None]]:
        """What needs each column: the description of a view, or None for an index, a grant or a comment."""
        found = self.rows(
            "SELECT attname::text, pg_describe_object('pg_class'::regclass, ev_class, 0) "
            + self._attributes(
                table,
                "LEFT JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, attrelid, attnum) "
                "LEFT JOIN pg_rewrite ON (classid, objid) = ('pg_rewrite'::regclass, pg_rewrite.oid)",
                "(objid IS NOT NULL OR attacl IS NOT NULL OR col_description(attrelid, attnum) IS NOT NULL)",
            )
        )
        dependents: dict[str, list[str | None]] = {}
        for title, view in found:
            dependents.setdefault(title, []).append(view)
        return dependents

    def index(self, table: str, columns: list[Column], is_refilled: bool) -> None:
        """Even CREATE INDEX IF NOT EXISTS would wait for a vacuum to give way, so we look first."""
        index = index_name(table)
        is_missing = self.rows(f"SELECT to_regclass({string(self.qualified(index))}) IS NULL")[0][0]
        if is_missing:
            hashed = _hash(name(column.name) for column in columns)
            self.execute(f"CREATE INDEX {index} ON {self.qualified(table)} ({hashed})")
        if is_missing or is_refilled:
            self.execute(f"ANALYZE (SKIP_LOCKED) {self.qualified(table)}")

    def clear(self, table: str) -> int:
        """A foreign key with an ON DELETE action would change a user's own rows, even for rows that come back."""
        keys = self.rows(
            "SELECT pg_describe_object('pg_constraint'::regclass, oid, 0) FROM pg_constraint "
            f"WHERE confrelid = {string(self.qualified(table))}::regclass AND confdeltype IN ('c', 'n', 'd')"
        )
        for (key,) in keys:
            message = f"cannot {self.doing}: replacing its rows would delete or change others, through {key}"
            raise failure(
                "foreign-key", message, "drop that constraint, or make it INITIALLY DEFERRED with no ON DELETE"
            )
        return super().clear(table)

    def sum_of_hashes(self, values: list[str], rows: str) -> int:
        """This hashes a row's text, since the hash of a NUMERIC ignores its sign."""
        return int(self.rows(f"SELECT coalesce(sum(hashtext(ROW({', '.join(values)})::text)), 0) FROM {rows}")[0][0])

    def matches(self, columns: list[Column]) -> str:
        old = _hash(f"old.{name(column.name)}" for column in columns)
        return f"{old} = {_hash(staged(columns))} AND {super().matches(columns)}"


def _hash(values: Iterable[str]) -> str:
    """An index on the columns themselves would refuse long texts, and IS NOT DISTINCT FROM could not use it.

    `hash_array` takes any type, and nulls.
    """
    hashes = [f"hash_array(ARRAY[{value}])" for value in values]
    return f"hash_array(ARRAY[{', '.join(hashes[:MOST_INDEXED])}])"


def _stage_type(type: pyarrow.DataType) -> str:
    return "text[]" if hasattr(type, "value_type") else STAGE_TYPES.get(str(type), "text")
