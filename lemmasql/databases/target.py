"""A schema to publish in. The statements here suit all three databases, and a subclass has what its own needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import pyarrow
from duckdb import DuckDBPyConnection

from lemmasql.databases.adbc import name
from lemmasql.databases.address import Address, failure
from lemmasql.errors import DataError

# A table of ours carries this in its definition, where it goes with the table if that is dropped or dumped.
MARK = "made_by_lemmasql"
STAGE = "lemmasql_stage"
MOST_INDEXED = 16  # columns


class Column(NamedTuple):
    """A column of an output, as a target has it."""

    name: str
    type: str  # in the target's dialect
    sent: str = "{}"  # DuckDB's SQL for the value that travels as Arrow, with {} for the column
    received: str = "{}"  # the target's SQL for the value to store, with {} for what arrived


class Target(ABC):
    """Rows arrive in a temporary table, the stage, which has columns c0, c1, ... and `is_gained`."""

    same = "IS NOT DISTINCT FROM"

    def __init__(self, address: Address, schema: str | None) -> None:
        self.address, self.schema = address, schema or ""
        self.wait = 0.0  # seconds, for each lock
        self.doing = f"publish to {address.label}"  # completes "cannot ..." in errors

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Waits for other publishers and makes the schema. All that is done inside shows at once, or never."""

    @abstractmethod
    def execute(self, statement: str) -> int:
        """Returns the number of rows that an INSERT or DELETE changed."""

    @abstractmethod
    def rows(self, query: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def stage(self, rows: pyarrow.RecordBatchReader) -> None: ...

    @abstractmethod
    def objects(self) -> dict[str, bool]:
        """The names that are taken in the schema, as `key` gives them, and whether each is a table with our mark."""

    @abstractmethod
    def column(self, title: str, type: str, source: DuckDBPyConnection, table: str) -> Column:
        """The column for one of `table`, whose DuckDB type is `type`."""

    @abstractmethod
    def columns(self, table: str) -> list[tuple[str, str]]:
        """The names and types that a table has now."""

    def close(self) -> None:  # noqa: B027
        """Lets go of a connection that was kept between transactions."""

    def cancel(self) -> None:  # noqa: B027
        """Stops the statement in progress from another thread, where the database is one that can keep it waiting."""

    def key(self, table: str) -> str:
        """Names with the same key are the same name to the database. It ignores case, but only in ASCII."""
        return table.encode().lower().decode()

    def qualified(self, table: str) -> str:
        return f"{name(self.schema)}.{name(table)}"

    def create(self, table: str, columns: list[Column]) -> None:
        definitions = ", ".join(f"{name(column.name)} {column.type}" for column in columns)
        self.execute(f"CREATE TABLE {self.qualified(table)} ({definitions}, CONSTRAINT {MARK} CHECK (1 = 1))")

    @abstractmethod
    def reshape(self, table: str, columns: list[Column]) -> None:
        """Gives an empty table other columns, and keeps what users have built on it."""

    def index(self, table: str, columns: list[Column], is_refilled: bool) -> None:  # noqa: B027
        """Makes sure that `delete_staged` can find a row without reading the whole table."""

    def insert_staged(self, table: str, columns: list[Column]) -> int:
        names = ", ".join(name(column.name) for column in columns)
        values = ", ".join(staged(columns))
        return self.execute(
            f"INSERT INTO {self.qualified(table)} ({names}) SELECT {values} FROM {STAGE} WHERE is_gained"
        )

    def delete_staged(self, table: str, columns: list[Column]) -> int:
        """Deletes every row that equals one of the stage."""
        return self.execute(f"DELETE FROM {self.qualified(table)} AS old USING {STAGE} WHERE {self.matches(columns)}")

    def matches(self, columns: list[Column]) -> str:
        pairs = zip(columns, staged(columns), strict=True)
        return " AND ".join(f"old.{name(column.name)} {self.same} {value}" for column, value in pairs)

    def clear(self, table: str) -> int:
        return self.execute(f"DELETE FROM {self.qualified(table)}")

    def checksum(self, table: str, columns: list[Column], only_staged: bool = False) -> int:
        """The sum of a hash of each row, or of each that equals one of the stage. A sum can follow the changes."""
        rows = f"{self.qualified(table)} AS old"
        if only_staged:
            rows = f"{STAGE} CROSS JOIN {rows} WHERE {self.matches(columns)}"
        return self.sum_of_hashes([f"old.{name(column.name)}" for column in columns], rows)

    @abstractmethod
    def sum_of_hashes(self, values: list[str], rows: str) -> int:
        """Each row's hash has 32 bits."""

    def in_the_way(self, table: str, dependents: Iterable[str]) -> DataError:
        message = f"cannot {self.doing}: its columns have changed, and {', '.join(dependents)} needs the old ones"
        return failure("dependent-view", message, f"drop that, publish, and make it again on the new `{table}`")

    def recreate(self, table: str, columns: list[Column], views: list[str], attached: Mapping[str, str]) -> None:
        """`reshape`, for databases whose views find a table by its name. `attached` has the statements that make its
        indexes and triggers, by their descriptions.
        """
        working = [view for view in views if self.is_readable(view)]
        self.execute(f"DROP TABLE {self.qualified(table)}")
        self.create(table, columns)
        for description, statement in [*attached.items(), *((f"view {view}", _probe(view)) for view in working)]:
            try:
                self.execute(statement)
            except DataError:
                raise self.in_the_way(table, [description]) from None

    def is_readable(self, view: str) -> bool:
        try:
            self.execute(_probe(view))
        except DataError:
            return False
        return True


def _probe(view: str) -> str:
    return f"SELECT * FROM {view} LIMIT 0"


def staged(columns: list[Column]) -> list[str]:
    return [column.received.format(f"{STAGE}.c{index}") for index, column in enumerate(columns)]


def index_name(table: str) -> str:
    """It is short enough for PostgreSQL, however long the name of the table."""
    from hashlib import sha256

    return f"lemmasql_rows_{sha256(table.encode()).hexdigest()[:16]}"
