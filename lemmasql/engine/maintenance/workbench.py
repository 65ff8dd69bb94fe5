"""The connection on which changes are worked out. It outlasts a commit, so that the next one starts prepared.

A small commit spends its time on parsing, planning and making tables, rather than on rows. So intermediate rows go into
temporary tables that are emptied and used again. Their names then stay the same, and so does the text of each
statement. A statement that comes a second time is kept:

- A *simple* statement only copies rows, or joins small tables. It is prepared with DuckDB's optimiser off, and then
  runs several times as fast. DuckDB would plan it again for each run otherwise, as optimised plans depend on the data.
- Any other statement is kept parsed. It needs the optimiser, which lets a few rows skip most of a large table.

DuckDB itself plans a prepared statement again if a table has been made or dropped since, so a kept one is never wrong.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import count
from time import perf_counter, process_time
from typing import Any

from duckdb import DuckDBPyConnection as Connection
from duckdb import Statement

from lemmasql.sql import text

MOST_STATEMENTS = 20_000
SLOW_SECONDS = 0.05  # A simple statement that takes longer gets the optimiser from then on.
# Up to this many rows, a join hands its very keys to the scan on its other side, and not only their range.
MOST_PUSHED_KEYS = 20_000
Columns = tuple[tuple[str, str], ...]  # each with its name and its type
Values = Sequence[tuple[str | None, str]]  # each as a text, with the type that it casts to
_serial = count(1)


def temporary_name() -> str:
    return f'"#{next(_serial)}"'


def _typed(query: str, columns: Columns) -> str:
    items = ", ".join(f"{name}::{type} AS {name}" for name, type in columns)
    return f"SELECT {items} FROM ({query}) AS filling({', '.join(name for name, _ in columns)})"


class Stopwatch:
    """Leaves out the time for which other programs had the processor, so that a busy machine changes no choice."""

    def __init__(self) -> None:
        self._started = perf_counter(), process_time()

    @property
    def seconds(self) -> float:
        return min(perf_counter() - self._started[0], process_time() - self._started[1])


class Workbench:
    """It can serve the next transaction only if this one commits, and nobody has borrowed its `connection`."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._is_lent = connection, False
        self._seen: dict[str, str] = {}  # the name under which each statement is prepared, if it ever is
        self._parsed: dict[str, Statement] = {}
        self._texts: dict[Hashable, str] = {}
        self._settled: set[str] = set()
        self._prepared: set[str] = set()
        self._slow: set[str] = set()
        self._empty: dict[Hashable, list[str]] = defaultdict(list)
        self._filled: dict[str, tuple[Hashable, int]] = {}  # the kind and the size of each table that is in use

    @property
    def connection(self) -> Connection:
        """For any other work. That may leave tables or settings behind, which end only with the connection."""
        self._is_lent = True
        return self._connection

    @property
    def tidy_connection(self) -> Connection:
        """For work that leaves nothing behind."""
        return self._connection

    @property
    def is_reusable(self) -> bool:
        return not self._is_lent and len(self._seen) < MOST_STATEMENTS

    @cached_property
    def memory_limit(self) -> int:
        """In bytes."""
        [(limit,)] = self.run_once("SELECT parse_formatted_bytes(current_setting('memory_limit'))")
        return int(limit)

    def tune(self) -> None:
        self.run_once(f"SET SESSION dynamic_or_filter_threshold = {MOST_PUSHED_KEYS}")

    def run_once(self, statement: str) -> list[Any]:
        """For a statement that leaves nothing behind, and is not worth keeping."""
        return self._connection.execute(statement).fetchall()

    def run(self, statement: str, is_simple: bool = False) -> list[Any]:
        is_new, is_settled = self._note(statement)
        if is_new:
            return self.run_once(statement)
        if not (is_simple and is_settled) or statement in self._slow:
            return self._run_parsed(statement)
        execution, watch = f"EXECUTE {self._prepare(statement)}", Stopwatch()
        rows = self._run_parsed(execution)
        if watch.seconds > SLOW_SECONDS:
            self._slow.add(statement)
        return rows

    def run_with(self, statement_for: Callable[..., str], values: Values, is_simple: bool = True) -> list[Any]:
        """Runs a statement whose values differ each time.

        A prepared plan serves only values of the very types that it was made for, and texts are the quickest to parse.
        """
        template = statement_for(*[f"${number}::VARCHAR::{type}" for number, (_, type) in enumerate(values, 1)])
        literals = ["NULL::VARCHAR" if value is None else text.string(value) for value, _ in values]
        _, is_settled = self._note(template)
        if not (is_simple and is_settled):
            return self.run_once(statement_for(*map("{}::{}".format, literals, (type for _, type in values))))
        return self.run_once(f"EXECUTE {self._prepare(template)}({', '.join(literals)})")

    def remembered(self, key: Hashable, write: Callable[[], str]) -> str:
        """For SQL that is the same whenever its key is, and slow to put together."""
        if key not in self._texts:
            self._texts[key] = write()
        return self._texts[key]

    def forget_rules(self) -> None:
        """After a change of rules or types, the same key may need other SQL, and the same query give other types."""
        self._texts.clear()
        self._empty.clear()

    def _note(self, statement: str) -> tuple[bool, bool]:
        """Whether it is new, and whether it has run since a table was last made. Until then, a plan would not last."""
        is_new, is_settled = statement not in self._seen, statement in self._settled
        if is_new:
            self._seen[statement] = f"statement_{len(self._seen)}"
        self._settled.add(statement)
        return is_new, is_settled

    def _run_parsed(self, statement: str) -> list[Any]:
        if statement not in self._parsed:
            [self._parsed[statement]] = self._connection.extract_statements(statement)
        return self._connection.execute(self._parsed[statement]).fetchall()

    def _prepare(self, statement: str) -> str:
        name = self._seen[statement]
        if name not in self._prepared:
            self._run_parsed("SET SESSION enable_optimizer = false")
            self._connection.execute(f"PREPARE {name} AS {statement}")
            self._run_parsed("SET SESSION enable_optimizer = true")
            self._prepared.add(name)
        return name

    def fill(
        self, purpose: str, query: str, columns: Columns = (), is_simple: bool = False, once: bool = False
    ) -> tuple[str, int]:
        """Gives a table with the rows of the query, and their number. Each table serves only one `purpose`.

        With no `columns`, they are the query's own. With `once`, the query has values in it, so it will not come again.
        """
        kind = (purpose, columns) if columns else query
        if self._empty[kind]:
            table = self._empty[kind].pop()
            statement = f"INSERT INTO {table} {query}"
            [(size,)] = self.run_once(statement) if once else self.run(statement, is_simple)
        else:
            table = temporary_name()
            [(size,)] = self.define(f"CREATE TEMP TABLE {table} AS {_typed(query, columns) if columns else query}")
        self._filled[table] = kind, size
        return table, size

    def fill_row(self, purpose: str, columns: Columns, values: Values) -> str:
        """As `fill`, for one row."""
        if empty := self._empty[purpose, columns]:
            table = empty.pop()
        else:
            table = temporary_name()
            self.define(f"CREATE TEMP TABLE {table} ({', '.join(map(' '.join, columns))})")
        self.run_with(lambda *given: f"INSERT INTO {table} VALUES ({', '.join(given)})", values)
        self._filled[table] = (purpose, columns), 1
        return table

    def define(self, statement: str) -> list[Any]:
        """For a statement that makes or drops a table, after which no prepared plan is of use."""
        self._prepared.clear()
        self._settled.clear()
        return self.run_once(statement)

    def release(self, table: str) -> None:
        """Nothing will read the table any more. One that `fill` did not give is left alone."""
        if table in self._filled:
            kind, size = self._filled.pop(table)
            if size:
                self.run(f"DELETE FROM {table}", is_simple=True)
            self._empty[kind].append(table)
            self._empty[kind].sort(reverse=True)  # The same work then meets the same names.

    def clear(self) -> None:
        """Goes before the commit, since DuckDB keeps no trace of rows that came and went in one transaction."""
        for table in list(self._filled):
            self.release(table)
