"""The tables that maintenance works on, and what has changed in each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.engine.database import count_of
from lemmasql.engine.options import Options
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.merging import LEVEL, same_row
from lemmasql.sql.select import union

SIGN = '"#sign"'
_serial = count(1)


class Rows(NamedTuple):
    """A temporary table, which ends with the connection."""

    table: str
    size: int

    def __bool__(self) -> bool:
        return self.size > 0


class Delta(NamedTuple):
    """A table of the rows that a relation gained and lost, with a sign of 1 or -1."""

    table: str
    gained: int
    lost: int

    @property
    def size(self) -> int:
        return self.gained + self.lost

    def rows(self, sign: int) -> str | None:
        """Those with the sign, or all for 0. None if there are none."""
        wanted = {1: self.gained, -1: self.lost, 0: self.size}[sign]
        if not wanted:
            return None
        return self.table if wanted == self.size else f"(FROM {self.table} WHERE sign({SIGN}) = {sign})"


class Scratch(NamedTuple):
    """A connection that sees only what has been committed, and a new database in memory for it to work in.

    A transaction sees that database as it is when first read.
    """

    connection: Connection
    database: str


def temporary_name() -> str:
    return f'"#{next(_serial)}"'


def netted(columns: Sequence[str], selects: Sequence[str]) -> str:
    """Each select gives the columns and a sign. Rows whose signs cancel are left out."""
    listed = ", ".join(columns)
    return (
        f"SELECT {listed}, sum({SIGN})::TINYINT AS {SIGN} FROM ({union(selects)}) AS signed({listed}, {SIGN})\n"
        f"GROUP BY ALL HAVING sum({SIGN}) != 0"
    )


class Tables:
    """`connection` is in a transaction. `aside` lends room outside it, for as long as it lasts.

    Tables change in place, so each holds its new state, and its delta tells the old.
    """

    def __init__(
        self,
        connection: Connection,
        aside: Callable[[], Scratch],
        catalog: Catalog,
        options: Options,
        sizes: dict[str, int],
    ) -> None:
        self.connection, self.aside, self.catalog, self.options, self.sizes = connection, aside, catalog, options, sizes
        self.has_faults = False  # A function that failed has left null in a column that takes none.
        self.deltas: dict[str, list[Delta]] = defaultdict(list)
        # The tables that this transaction has changed, each with a copy that other connections can see if there is one.
        self.uncommitted: dict[str, str | None] = {}

    def temporary(self, query: str) -> Rows:
        table = temporary_name()
        return Rows(table, count_of(self.connection, f"CREATE TEMP TABLE {table} AS {query}"))

    def distinct(self, selects: Sequence[str]) -> Rows:
        return self.temporary(f"SELECT DISTINCT * FROM ({union(selects)})")

    def listed(self, name: str) -> str:
        return ", ".join(self.catalog.columns(name))

    def size(self, name: str) -> int:
        if name not in self.sizes:
            self.sizes[name] = count_of(self.connection, f"SELECT count(*) FROM {self.catalog.tables[name]}")
        return self.sizes[name]

    def same(self, name: str, left: str, right: str, positions: Iterable[int] | None = None) -> str:
        """The condition that two rows of the relation agree, in all columns unless `positions` are given."""
        return same_row(self.catalog.relations[name], left, right, positions, self.has_faults)

    def among(self, name: str, rows: str, positions: Iterable[int] | None = None) -> str:
        """The FROM clause for the stored rows that match `rows`. DuckDB then skips most of a large table."""
        condition = self.same(name, "stored", "wanted", positions)
        return f"FROM {self.catalog.tables[name]} AS stored SEMI JOIN {rows} AS wanted ON {condition}"

    def missing(self, name: str, rows: str) -> str:
        """The FROM clause for those of `rows` that are not stored."""
        return f"FROM {rows} AS new ANTI JOIN ({self.among(name, rows)}) AS old ON {self.same(name, 'new', 'old')}"

    def insert(self, name: str, rows: Rows, levelled: bool = False) -> None:
        """`rows` have a sign of 1, and none is stored yet."""
        if rows:
            columns = f"{self.listed(name)}, {LEVEL}" if levelled else self.listed(name)
            self.connection.execute(f"INSERT INTO {self.catalog.tables[name]} SELECT {columns} FROM {rows.table}")
            self.record(name, Delta(rows.table, rows.size, 0))

    def delete(self, name: str, rows: Rows) -> None:
        """`rows` have a sign of -1, and all are stored."""
        if rows:
            self.discard(name, rows.table)
            self.record(name, Delta(rows.table, 0, rows.size))

    def discard(self, name: str, rows: str, positions: Iterable[int] | None = None) -> None:
        condition = self.same(name, "stored", "gone", positions)
        self.connection.execute(
            f"DELETE FROM {self.catalog.tables[name]} AS stored USING {rows} AS gone WHERE {condition}"
        )

    def difference(self, name: str, old: str, new: str) -> Delta:
        """Each of `old` and `new` is a FROM clause that gives a set of rows."""
        listed = self.listed(name)
        return self.net(name, [f"SELECT {listed}, -1 {old}", f"SELECT {listed}, 1 {new}"])

    def whole_difference(self, name: str, new: str) -> Delta:
        """The delta from all the stored rows to those of the query. The sizes often show that one join is enough."""
        table = self.catalog.tables[name]
        if self.has_faults:
            return self.difference(name, f"FROM {table}", f"FROM ({new})")
        growth = count_of(self.connection, f"SELECT count(*) FROM ({new})") - self.size(name)
        larger, smaller, sign = (f"({new})", table, 1) if growth > 0 else (table, f"({new})", -1)

        def only_in(one: str, other: str, sign: int) -> str:
            rows = f"FROM {one} AS one ANTI JOIN {other} AS other ON {self.same(name, 'one', 'other')}"
            return f"SELECT {self.listed(name)}, {sign} AS {SIGN} {rows}"

        rows = self.temporary(only_in(larger, smaller, sign))
        if others := rows.size - abs(growth):
            self.connection.execute(f"INSERT INTO {rows.table} {only_in(smaller, larger, -sign)}")
        return Delta(rows.table, rows.size, others) if growth > 0 else Delta(rows.table, others, rows.size)

    def replace(self, name: str, old: str, new: str) -> None:
        """Puts the rows of `new` in place of the stored rows that `old` gives."""
        delta = self.difference(name, old, new)
        if lost := delta.rows(-1):
            self.discard(name, lost)
        if gained := delta.rows(1):
            self.connection.execute(f"INSERT INTO {self.catalog.tables[name]} SELECT {self.listed(name)} FROM {gained}")
        self.record(name, delta)

    def record(self, name: str, delta: Delta) -> None:
        if delta.size:
            self.deltas[name].append(delta)
            self.uncommitted[name] = None
            if name in self.sizes:
                self.sizes[name] += delta.gained - delta.lost

    def delta(self, name: str) -> Delta | None:
        """All that the relation has gained and lost since its delta was last taken."""
        if len(deltas := self.deltas.get(name, [])) > 1:
            whole = self.net(name, [f"SELECT {self.listed(name)}, {SIGN} FROM {part.table}" for part in deltas])
            deltas[:] = [whole] if whole.size else []
        return deltas[0] if deltas else None

    def net(self, name: str, selects: Sequence[str]) -> Delta:
        rows = self.temporary(netted(self.catalog.columns(name), selects))
        gained = rows.size and count_of(self.connection, f"SELECT count(*) FROM {rows.table} WHERE {SIGN} > 0")
        return Delta(rows.table, gained, rows.size - gained)

    def old_or_new(self, name: str) -> str:
        """Every row that the relation has, or had before its delta."""
        table, delta = self.catalog.tables[name], self.delta(name)
        if not delta or not delta.lost:
            return table
        listed = self.listed(name)
        return f"(SELECT {listed} FROM {table} UNION ALL SELECT {listed} FROM {delta.rows(-1)})"
