"""The tables that maintenance works on, and what has changed in each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from operator import add
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.copies import HASH, Copies, Copy
from lemmasql.engine.maintenance.workbench import Values
from lemmasql.engine.maintenance.workbench import temporary_name as temporary_name
from lemmasql.engine.options import Options
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_types
from lemmasql.sql.merging import LEVEL, equals, same_row
from lemmasql.sql.select import union

SIGN = '"#sign"'
SIGNED, LEVELLED = {SIGN: "TINYINT"}, {LEVEL: "BIGINT"}
SMALL = 10_000  # rows: to read them all costs less than to plan how to skip some
SORTED_FROM = 200_000  # rows


class Rows(NamedTuple):
    """A temporary table, which lasts until the transaction ends or it is released.

    If it has one row whose `values` are known, a filter on those finds the stored row in half the time of a join.
    """

    table: str
    size: int
    values: Values = ()

    def __bool__(self) -> bool:
        return self.size > 0


class Delta(NamedTuple):
    """A table of the rows that a relation gained and lost, with a sign of 1 or -1.

    Unless it `is_net`, a row may have come and gone in it.
    """

    table: str
    gained: int
    lost: int
    is_net: bool = True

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


def netted(columns: Sequence[str], selects: Sequence[str]) -> str:
    """Each select gives the columns and a sign. Rows whose signs cancel are left out."""
    listed = ", ".join(columns)
    return (
        f"SELECT {listed}, sum({SIGN})::TINYINT AS {SIGN} FROM ({union(selects)}) AS signed({listed}, {SIGN})\n"
        f"GROUP BY ALL HAVING sum({SIGN}) != 0"
    )


class Tables:
    """The workbench of the `copies` is in a transaction. `aside` lends room outside it, for as long as it lasts.

    Tables change in place, so each holds its new state, and its delta tells the old.
    """

    def __init__(
        self,
        copies: Copies,
        aside: Callable[[], Scratch],
        catalog: Catalog,
        options: Options,
        sizes: dict[str, int],
    ) -> None:
        self.copies, self.workbench = copies, copies.workbench
        self.aside, self.catalog, self.options, self.sizes = aside, catalog, options, sizes
        self.has_faults = False  # A function that failed has left null in a column that takes none.
        self.deltas: dict[str, list[Delta]] = defaultdict(list)
        # The tables that this transaction has changed, each with a copy that other connections can see if there is one.
        self.uncommitted: dict[str, str | None] = {}
        self._gathering: set[str] = set()  # the tables that `condense` has made

    @property
    def connection(self) -> Connection:
        return self.workbench.connection

    def adopt(self, catalog: Catalog) -> None:
        """From now on, the relations are those of other rules or types."""
        self.catalog = catalog
        self.workbench.forget_rules()

    def reading(self, catalog: Catalog) -> Tables:
        """The same, to put together selects that read some relations from elsewhere. So no sorted copy serves them."""
        options = self.options._replace(forced={**self.options.forced, "copy": False})
        return Tables(self.copies, self.aside, catalog, options, self.sizes)

    def fill(
        self,
        name: str,
        query: str,
        extras: Mapping[str, str] = {},
        positions: Sequence[int] | None = None,
        is_simple: bool = False,
    ) -> Rows:
        """A reusable table. The query gives the relation's columns, or those at the positions, and then `extras`."""
        own = list(zip(self.catalog.columns(name), column_types(self.catalog.relations[name].columns), strict=True))
        chosen = own if positions is None else [own[n] for n in positions] or [(text.PLACEHOLDER, "BOOLEAN")]
        return self.fill_columns(name, query, [*chosen, *extras.items()], is_simple)

    def fill_columns(
        self, name: str, query: str, columns: Sequence[tuple[str, str]], is_simple: bool = False, once: bool = False
    ) -> Rows:
        """As `fill`, with the name and the type of each column."""
        return Rows(*self.workbench.fill(name, query, tuple(columns), is_simple, once))

    def release(self, *rows: Rows) -> None:
        for each in rows:
            self.workbench.release(each.table)

    def temporary(self, query: str) -> Rows:
        """A table of its own, for work that is rare or large. The next commit then starts with a new workbench."""
        table = temporary_name()
        return Rows(table, count_of(self.connection, f"CREATE TEMP TABLE {table} AS {query}"))

    def remembered(self, is_simple: bool, key: Hashable, write: Callable[[], str]) -> str:
        """The SQL for a join depends only on its key, unless a table is large enough to get a sorted copy."""
        return self.workbench.remembered(key, write) if is_simple and "copy" not in self.options.forced else write()

    def listed(self, name: str) -> str:
        return ", ".join(self.catalog.columns(name))

    def size(self, name: str) -> int:
        if name not in self.sizes:
            [(self.sizes[name],)] = self.workbench.run_once(f"SELECT count(*) FROM {self.catalog.tables[name]}")
        return self.sizes[name]

    def is_small(self, name: str) -> bool:
        return self.options.forced.get("prepare", self.size(name) <= SMALL)

    def copy_for(self, name: str, positions: tuple[int, ...]) -> Copy | None:
        """A copy in which rows are found quickly by these columns, if it has come to be worth having one."""
        if (forced := self.options.forced.get("copy")) is False:
            return None
        return self.copies.for_lookup(name, positions, self.catalog, self.size(name), bool(forced))

    def same(self, name: str, left: str, right: str, positions: Iterable[int] | None = None) -> str:
        """The condition that two rows of the relation agree, in all columns unless `positions` are given."""
        return same_row(self.catalog.relations[name], left, right, positions, self.has_faults)

    def among(self, name: str, rows: str, positions: Iterable[int] | None = None) -> str:
        """The FROM clause for the stored rows that match `rows`. DuckDB then skips most of a large table."""
        condition = self.same(name, "stored", "wanted", positions)
        return f"FROM {self.catalog.tables[name]} AS stored SEMI JOIN {rows} AS wanted ON {condition}"

    def missing(self, name: str, rows: str) -> str:
        """The FROM clause for those of `rows` that are not stored."""
        known = self.catalog.tables[name] if self.is_small(name) else f"({self.among(name, rows)})"
        return f"FROM {rows} AS new ANTI JOIN {known} AS old ON {self.same(name, 'new', 'old')}"

    def sift(self, name: str, rows: Rows, are_stored: bool) -> Rows:
        """Those of the rows that are stored, with a sign of -1, or else those that are not, with a sign of 1."""
        named, sign = f"(FROM {rows.table} AS given({self.listed(name)}))", -1 if are_stored else 1
        if not rows.values:
            source = self.among(name, named) if are_stored else self.missing(name, named)
            if not (found := self.fill(name, f"SELECT *, {sign} {source}", SIGNED, is_simple=self.is_small(name))):
                self.release(found)
            return found
        if bool(self.run_on_row(name, f"SELECT 1 FROM {self.catalog.tables[name]}", rows.values)) != are_stored:
            return Rows("", 0)
        signed = self.fill(name, f"SELECT *, {sign} FROM {rows.table}", SIGNED, is_simple=True)
        return signed._replace(values=rows.values)

    def run_on_row(self, name: str, start: str, values: Values) -> list[Any]:
        """Runs the statement with a WHERE clause for the relation's row that has these values."""
        columns = zip(self.catalog.columns(name), self.catalog.relations[name].columns, strict=True)
        tests = [f"{own} {equals(column.type.nullable or self.has_faults)} " for own, column in columns]
        return self.workbench.run_with(
            lambda *given: f"{start} WHERE {' AND '.join(map(add, tests, given))}", values, self.is_small(name)
        )

    def insert(self, name: str, rows: Rows, levelled: bool = False) -> None:
        """`rows` have a sign of 1, and none is stored yet."""
        if rows:
            self._append(name, rows, levelled)
            self.record(name, Delta(rows.table, rows.size, 0))

    def _append(self, name: str, rows: Rows, levelled: bool = False) -> None:
        """DuckDB finds a few rows quickly only among rows that are in order, so many are sorted."""
        columns = f"{self.listed(name)}, {LEVEL}" if levelled else self.listed(name)
        order = " ORDER BY ALL" if rows.size >= SORTED_FROM and not levelled else ""
        statement = f"INSERT INTO {self.catalog.tables[name]} SELECT {columns} FROM {rows.table}{order}"
        self.workbench.run(statement, is_simple=not order)
        for copy in self.copies.of(name):
            values = f"SELECT {columns}, {copy.hash(copy.columns)} FROM {rows.table}"
            self.workbench.run(f"INSERT INTO {copy.table} {values}", is_simple=True)
            copy.unsorted_rows += rows.size

    def delete(self, name: str, rows: Rows) -> None:
        """`rows` have a sign of -1, and all are stored."""
        if rows:
            self.discard(name, rows)
            self.record(name, Delta(rows.table, 0, rows.size))

    def discard(self, name: str, rows: Rows) -> None:
        """Without the optimiser, DuckDB compares every stored row with each of the `rows`."""
        if rows.values and not any(self.copies.of(name)):
            self.run_on_row(name, f"DELETE FROM {self.catalog.tables[name]}", rows.values)
            return
        is_simple = self.is_small(name) and rows.size * self.size(name) <= 10 * SMALL
        for table, same in self._matches(name):
            self.workbench.run(f"DELETE FROM {table} AS stored USING {rows.table} AS given WHERE {same}", is_simple)

    def alter(self, name: str, rows: Rows, actions: str) -> None:
        """Does the `actions` of a MERGE to the `stored` rows that match the `given` ones. It records nothing."""
        for table, same in self._matches(name):
            self.workbench.run(f"MERGE INTO {table} AS stored USING {rows.table} AS given ON {same} {actions}")

    def _matches(self, name: str) -> Iterator[tuple[str, str]]:
        """The relation's table and its copies, each with the condition that a `stored` row is a `given` one."""
        same = self.same(name, "stored", "given")
        yield self.catalog.tables[name], same
        for copy in self.copies.of(name):
            yield copy.table, f"stored.{HASH} = {copy.hash_of('given')} AND {same}"

    def difference(self, name: str, old: str, new: str, is_simple: bool = False) -> Delta:
        """Each of `old` and `new` is a FROM clause that gives a set of rows."""
        listed = self.listed(name)
        return self.net(name, [f"SELECT {listed}, -1 {old}", f"SELECT {listed}, 1 {new}"], is_simple)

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

    def replace(self, name: str, old: str, new: str, is_simple: bool = False) -> None:
        """Puts the rows of `new` in place of the stored rows that `old` gives."""
        delta = self.difference(name, old, new, is_simple)
        if lost := delta.rows(-1):
            self.discard(name, Rows(lost, delta.lost))
        if gained := delta.rows(1):
            self._append(name, Rows(gained, delta.gained))
        self.record(name, delta)

    def exchange(self, name: str, old: Rows, new: Rows) -> None:
        """Puts the `new` rows with their levels in place of the `old`, even where only a level differs."""
        self.record(name, self.difference(name, f"FROM {old.table}", f"FROM {new.table}"))
        self.discard(name, old)
        self._append(name, new, levelled=True)

    def record(self, name: str, delta: Delta) -> None:
        if delta.size:
            self.deltas[name].append(delta)
            self.uncommitted[name] = None
            if name in self.sizes:
                self.sizes[name] += delta.gained - delta.lost

    def condense(self, name: str) -> None:
        """Moves the parts of the relation's delta into one table, and releases theirs."""
        parts = self.deltas.get(name, [])
        whole = parts[0].table if parts and parts[0].table in self._gathering else None
        for part in parts[1:] if whole else parts:
            rows = f"SELECT {self.listed(name)}, {SIGN} FROM {part.table}"
            if whole:
                self.workbench.run(f"INSERT INTO {whole} {rows}", is_simple=True)
            else:
                whole = self.fill(name, rows, SIGNED, is_simple=True).table
                self._gathering.add(whole)
            self.workbench.release(part.table)
        if whole:
            gained, lost = sum(part.gained for part in parts), sum(part.lost for part in parts)
            is_net = parts[0].is_net if len(parts) == 1 else not (gained and lost)
            parts[:] = [Delta(whole, gained, lost, is_net)]

    def tidy(self, name: str, *spent: Rows) -> None:
        """Goes after a change by hand, so that a transaction of many changes uses the same few tables for all."""
        self.release(*spent)
        if len(self.deltas.get(name, ())) > 1:
            self.condense(name)

    def delta(self, name: str) -> Delta | None:
        """All that the relation has gained and lost since its delta was last taken."""
        if len(parts := self.deltas.get(name, [])) > 1 or (parts and not parts[0].is_net):
            selects = [f"SELECT {self.listed(name)}, {SIGN} FROM {part.table}" for part in parts]
            gained, lost = sum(part.gained for part in parts), sum(part.lost for part in parts)
            is_mixed = gained and lost
            whole = self.net(name, selects, is_simple=True) if is_mixed else Delta(f"({union(selects)})", gained, lost)
            parts[:] = [whole] if whole.size else []
        return parts[0] if parts else None

    def net(self, name: str, selects: Sequence[str], is_simple: bool = False) -> Delta:
        rows = self.fill(name, netted(self.catalog.columns(name), selects), SIGNED, is_simple=is_simple)
        counting = f"SELECT count(*) FROM {rows.table} WHERE {SIGN} > 0"
        [(gained,)] = self.workbench.run(counting, is_simple=True) if rows else [(0,)]
        return Delta(rows.table, gained, rows.size - gained)

    def old_or_new(self, name: str, copy: Copy | None = None) -> str:
        """Every row that the relation has, or had before its delta."""
        if (delta := self.delta(name)) and (lost := delta.rows(-1)):
            return self._stored_and(lost, name, copy)
        return copy.table if copy else self.catalog.tables[name]

    def signed_old(self, name: str, copy: Copy | None = None) -> str:
        """The rows of a relation before its delta, as the stored ones with a sign of 1 and the delta's reversed."""
        delta = self.delta(name)
        assert delta
        return self._stored_and(delta.table, name, copy, (f", 1 AS {SIGN}", f", -{SIGN}"))

    def _stored_and(self, others: str, name: str, copy: Copy | None, extras: tuple[str, str] = ("", "")) -> str:
        """`extras` end the two select lists. From a `copy`, the rows come with their hashes."""
        stored, more = (self.listed(name) + extra for extra in extras)
        if not copy:
            return f"(SELECT {stored} FROM {self.catalog.tables[name]} UNION ALL SELECT {more} FROM {others})"
        hashed = f"SELECT {more}, {copy.hash(copy.columns)} FROM {others}"
        return f"(SELECT {stored}, {HASH} FROM {copy.table} UNION ALL {hashed})"
