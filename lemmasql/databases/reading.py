"""What reading from PostgreSQL and from SQLite have in common."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow

from lemmasql.databases.adbc import Connection
from lemmasql.databases.address import Table

if TYPE_CHECKING:
    from lemmasql.databases.python_sqlite import PythonConnection

# A comment may follow it. With a quote in it, that may really be the end of a text or a name.
FINAL_SEMICOLON = re.compile(r";[\s;]*(?:--[^\n'\"$]*(?:\n\s*|\Z))*\Z")

Choose = Callable[[list[str]], list[int]]  # takes the names of all columns, and gives the positions of those to read


class Origin(NamedTuple):
    """A column, with what its Arrow type does not say."""

    name: str
    is_loose: bool = False  # its texts may spell values of any type, as in a CSV file
    is_numeric: bool = False  # its texts, or those in its lists, are exact numbers
    digits: tuple[int, int] | None = None  # the precision and scale that the database declares for those


class Rows(NamedTuple):
    table: pyarrow.Table
    origins: list[Origin]


class Reader(ABC):
    """One read-only transaction, so that all it reads is from one moment."""

    connection: Connection | PythonConnection

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def tables(self) -> list[Table]: ...

    @abstractmethod
    def read_table(self, table: Table, choose: Choose, spool: Path) -> Rows:
        """`spool` is an unused path, at which the rows are kept for as long as they are in use."""

    @abstractmethod
    def read_query(self, query: str, choose: Choose, spool: Path) -> Rows: ...


def subquery(query: str) -> str:
    """In parentheses, nothing but a single SELECT is valid."""
    return "(\n" + FINAL_SEMICOLON.sub("", query) + "\n)"


def spooled(batches: Iterable[pyarrow.RecordBatch], schema: pyarrow.Schema, path: Path) -> pyarrow.Table:
    """The rows are mapped from a file, so that a table need not fit in memory."""
    with pyarrow.ipc.new_stream(str(path), schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    with pyarrow.memory_map(str(path)) as mapped:
        return pyarrow.ipc.open_stream(mapped).read_all()
