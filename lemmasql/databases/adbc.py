"""A connection through one of Apache's ADBC drivers, with its errors in our words.

This uses the drivers' own interface, since their DB-API layer imports pandas, which takes longer than most jobs.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote_to_bytes, urlencode

import pyarrow

from lemmasql.databases.address import Address, failure
from lemmasql.errors import DataError
from lemmasql.syntax.passwords import LOGIN, MASK, PARAMETER

T = TypeVar("T")

# Without these, a server that has vanished would hold a job for hours. An address can override them.
SERVER_DEFAULTS = {
    "fallback_application_name": "lemmasql",
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "keepalives_count": 4,
}
CONNECT_TIMEOUT = 15  # seconds
# These decide how PostgreSQL reads and writes text. They last for one transaction, which suits a connection pooler.
SERVER_SETTINGS = """
SET LOCAL client_encoding = 'UTF8'; SET LOCAL standard_conforming_strings = on; SET LOCAL TimeZone = 'UTC';
SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'postgres'; SET LOCAL extra_float_digits = 3;
SET LOCAL bytea_output = 'hex'
"""
LOST = re.compile(
    r"SQLSTATE: (08...|57P0.|25P03)|server closed the connection|no connection to the server|terminating connection"
    r"|could not (send|receive) data|connection not open|SSL SYSCALL|SSL connection has been closed"
)
BUSY = re.compile(r"SQLSTATE: (55P03|40P01)|database( table)? is locked")
DRESSING = re.compile(r"(?s)^.*?(?:ERROR|FATAL): +|^(?:[A-Z_]+: )?(?:\[\w+\] )?(?:(?:Failed to|failed to)[^:]*: )?")


def name(text: str) -> str:
    """Quotes a name for any of the three databases."""
    return '"' + text.replace('"', '""') + '"'


def string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Connection(ExitStack):
    """The caller begins and ends transactions in SQL. Closing undoes one that is open.

    `doing` completes "cannot ..." in errors. Each call runs on another thread, so that Ctrl-C can cancel it.
    """

    def __init__(self, address: Address, doing: str, writes: bool = False) -> None:
        super().__init__()
        self.address, self.doing = address, doing
        self._running: Any = None
        try:
            self._manager = import_module("adbc_driver_manager")
            driver = import_module(f"adbc_driver_{address.kind}")
        except ImportError:
            message = f"{address.label} needs the driver adbc-driver-{address.kind}, which is not installed"
            raise failure("missing-library", message, "pip install 'lemmasql[databases]'") from None
        if address.kind == "postgresql":
            uri = _server_uri(address.location)
        else:
            uri = f"{Path(address.location).as_uri()}?mode={'rwc' if writes else 'ro'}"
        with ExitStack() as opened:
            try:
                database = opened.enter_context(driver.connect(uri))
                self._connection = opened.enter_context(self._manager.AdbcConnection(database))
            except (self._manager.Error, ValueError) as error:
                raise _cannot_connect(address, error) from None
            self._worker = opened.enter_context(ThreadPoolExecutor(1, "database"))
            self.is_open = True
            self.callback(setattr, self, "is_open", False)
            self.push(opened.pop_all())

    def execute(self, statement: str, values: pyarrow.RecordBatchReader | None = None) -> int:
        """Returns the number of rows changed. With `values`, the statement runs once for each of their rows."""
        with self._statement(statement) as prepared:
            if values is not None:
                prepared.bind_stream(values)
            return int(self._call(prepared.execute_update))

    def append(self, temporary_table: str, rows: pyarrow.RecordBatchReader) -> None:
        """Loads rows in bulk, which is COPY in PostgreSQL."""
        options = {"target_table": temporary_table, "mode": "adbc.ingest.mode.append", "temporary": "true"}
        with self._statement() as prepared:
            prepared.set_options(**{f"adbc.ingest.{key}": value for key, value in options.items()})
            prepared.bind_stream(rows)
            self._call(prepared.execute_update)

    def describe(self, query: str) -> pyarrow.Schema:
        """The columns of a query, which does not run."""
        with self._statement(query) as prepared:
            return pyarrow.schema(self._call(prepared.execute_schema))

    def stream(self, query: str, consume: Callable[[pyarrow.RecordBatchReader], T]) -> T:
        def read() -> T:
            with pyarrow.RecordBatchReader.from_stream(prepared.execute_query()[0]) as batches:
                return consume(batches)

        with self._statement(query) as prepared:
            return self._call(read)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        table = self.stream(query, pyarrow.RecordBatchReader.read_all)
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def cancel(self) -> None:
        """Stops the statement in progress, from any thread. SQLite's driver cannot."""
        with suppress(self._manager.Error, RuntimeError):
            if self._running is not None:
                self._connection.cancel()

    @contextmanager
    def _statement(self, text: str = "") -> Iterator[Any]:
        if "\0" in text:  # the driver would take it for the end of the statement
            raise failure("database", f"cannot {self.doing}: a name or a query has a NUL character", "take it out")
        try:
            with self._manager.AdbcStatement(self._connection) as statement:
                if text:
                    statement.set_sql_query(text)
                yield statement
        except (self._manager.Error, pyarrow.ArrowException, OSError) as error:
            raise worded(error, self.doing, self._is_cut_off()) from None

    def _call(self, work: Callable[[], T]) -> T:
        self._running = future = self._worker.submit(work)
        try:
            return future.result()
        finally:
            while not future.done():
                self.cancel()
                with suppress(Exception, KeyboardInterrupt):
                    future.result(timeout=0.2)
            self._running = None

    def _is_cut_off(self) -> bool:
        """libpq words its own errors in the user's language, but knows no status for a connection that is gone."""
        with suppress(self._manager.Error):
            return bool(self._connection.get_option("adbc.postgresql.transaction_status") == "unknown")
        return False


def worded(error: Exception, doing: str, is_cut_off: bool = False) -> DataError:
    text, message = str(error), f"cannot {doing}: {_cause(error)}"
    if is_cut_off or LOST.search(text):
        help = "check the server and the network, and run again; nothing was left half done"
        return failure("lost-connection", f"cannot {doing}: the connection was lost", help)
    if BUSY.search(text):
        help = "end the transaction that holds it, or wait longer with --wait"
        return failure("locked-database", f"cannot {doing}: another connection holds a lock", help)
    if "SQLSTATE: 42501" in text:
        return failure("database", message, "ask for the privilege, or connect as another user")
    if "multiple commands" in text:
        return failure("bad-query", f"cannot {doing}: it must be a single SELECT")
    hint = re.search(r"(?m)^HINT: +(.*)", text)
    return failure("database", message, hint[1] if hint else "")


def _cause(error: Exception) -> str:
    first = DRESSING.sub("", str(error), count=1).strip().partition("\n")[0]
    return re.sub(r"\. SQLSTATE: .*", "", first)


def _server_uri(location: str) -> str:
    """Escapes the password, and adds our defaults. For a password that is masked, libpq looks in its usual places."""

    def login(found: re.Match[str]) -> str:
        user = found["user"].replace("@", "%40")
        return f"{user}@" if found["password"] == MASK else f"{user}:{_escaped(found['password'])}@"

    def parameter(found: re.Match[str]) -> str:
        return found["key"] + _escaped(found["password"])

    start, _, query = re.sub(LOGIN, login, location, count=1).partition("?")
    pairs = (pair.partition("=") for pair in re.sub(PARAMETER, parameter, query).split("&") if pair)
    given = {key: unquote_to_bytes(value) for key, _, value in pairs if value != MASK}
    defaults = {**SERVER_DEFAULTS, "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", CONNECT_TIMEOUT)}
    return f"{start}?{urlencode(defaults | given, quote_via=quote)}"


def _escaped(password: str) -> str:
    return quote(unquote_to_bytes(password), safe="*")


def _cannot_connect(address: Address, error: Exception) -> DataError:
    """libpq quotes an address that it cannot parse, or a part of it, so none of that message is passed on."""
    cause = _cause(error)
    if address.kind == "sqlite":
        help = "check the path and its permissions"
    elif re.search(r"://|URI|percent-encoded|connection option", str(error)):
        cause, help = "the address is malformed", "write postgresql://user@host:port/database?parameter=value"
    elif "password" in cause:
        help = "check the user, and give the password in $PGPASSWORD or ~/.pgpass"
    else:
        help = "check the address, and that the server is running"
    return failure("no-connection", f"cannot connect to {address.label}: {cause}", help)
