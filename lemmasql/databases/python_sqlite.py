"""Chooses the SQLite library for a file.

The driver has its own copy of SQLite, and two copies in one process cannot see each other's locks. So if the calling
program has the file open, the driver could remove a log that is in use. Then we go through Python's `sqlite3` instead.
"""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

import pyarrow

from lemmasql.databases.adbc import Connection, worded
from lemmasql.databases.address import Address, open_descriptors

T = TypeVar("T")
BATCH_ROWS = 1 << 14

_choosing = threading.Lock()
_through_driver = WeakSet[Connection]()


def connect_sqlite(address: Address, doing: str, writes: bool = False) -> Connection | PythonConnection:
    with _choosing:
        is_ours = any(other.address == address and other.is_open for other in _through_driver)
        if not is_ours and open_descriptors(Path(address.location)):
            return PythonConnection(address, doing, writes)
        _through_driver.add(connection := Connection(address, doing, writes))
        return connection


class PythonConnection(ExitStack):
    """What SQLite's reader and target need of an `adbc.Connection`."""

    def __init__(self, address: Address, doing: str, writes: bool) -> None:
        super().__init__()
        self.address, self.doing = address, doing
        with self._worded():
            uri = f"{Path(address.location).as_uri()}?mode={'rw' if writes else 'ro'}"
            self._connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        self.callback(self._connection.close)

    def execute(self, statement: str, values: pyarrow.RecordBatchReader | None = None) -> int:
        with self._worded():
            if values is None:
                return self._connection.execute(statement).rowcount
            rows = (zip(*(column.to_pylist() for column in batch.columns), strict=True) for batch in values)
            return self._connection.executemany(statement, chain.from_iterable(rows)).rowcount

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self._worded():
            return self._connection.execute(query).fetchall()

    def stream(self, query: str, consume: Callable[[pyarrow.RecordBatchReader], T]) -> T:
        """The first row gives the types."""

        def batches() -> Iterator[pyarrow.RecordBatch]:
            rows = [first]
            while rows:
                yield pyarrow.record_batch(list(zip(*rows, strict=True)), schema=schema)
                rows = cursor.fetchmany(BATCH_ROWS)

        with self._worded():
            cursor = self._connection.execute(query)
            first = cursor.fetchone()
            schema = pyarrow.schema((f"c{index}", pyarrow.scalar(value).type) for index, value in enumerate(first))
            return consume(pyarrow.RecordBatchReader.from_batches(schema, batches()))

    @contextmanager
    def _worded(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise worded(error, self.doing) from None
