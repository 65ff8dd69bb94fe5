"""Keeps running counts and totals for the keys of a relation that are dear to derive again.

    spent(Who, sum(Cents)) :- sale(_, Who, Cents).

If ann has a million sales, deriving `spent(ann, _)` again reads them all. So a hidden table has a *tally* for her: the
number of her solutions, and their total. A change gives solutions with signs, and those are added to the tally. With no
aggregate in the head, the tally is just the number of a row's derivations, and the row goes when that reaches zero.

Only keys with many solutions have a tally, and the table exists only if some key has one. Every tally is exact, and any
may be dropped, since a key without one is derived again. Floats have none: their sum depends on the order of its terms.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lemmasql.analysis.logic import Relation
from lemmasql.engine.maintenance.derivations import Fired, derivations, derives_once, select_from
from lemmasql.engine.maintenance.tables import SIGN, SMALL, Rows, Tables
from lemmasql.plan.triggers import key_positions
from lemmasql.sql import text
from lemmasql.sql.aggregates import mean, typed_sum
from lemmasql.sql.select import Select, aliased, union
from lemmasql.syntax import types
from lemmasql.syntax.names import invent
from lemmasql.syntax.tree import Aggregate, Atom, Rule
from lemmasql.syntax.walk import contributed

MANY = 100  # solutions of one key
MANY_IF_FORCED = 2  # Then small tests have keys of both kinds.
SOLUTIONS = '"#solutions"'
WHOLE = ("int", "int32", "uint32", "int64", "uint64")


def tally_name(relation: str) -> str:
    return invent(relation, label="tally")


class _Total(NamedTuple):
    """An aggregated column. The tally has the `sum` of its terms, and for a mean the `number` that are not null."""

    position: int
    aggregate: Aggregate
    type: str  # of the sum, in SQL

    @property
    def sum(self) -> str:
        return f'"#sum{self.position}"'

    @property
    def number(self) -> str:
        return f'"#number{self.position}"'

    @property
    def value(self) -> str:
        if self.aggregate.function == "avg":
            return mean(self.sum, self.number, self.aggregate.args[0].type)
        return typed_sum(self.sum, self.aggregate.type)


def _total(relation: Relation, position: int) -> _Total | None:
    """None unless the column is a count, or a sum or mean of exact numbers."""
    terms = [rule.head.args[position] for rule in relation.rules]
    aggregate = [term for term in terms if isinstance(term, Aggregate)][-1]
    if aggregate.function == "count":
        return _Total(position, aggregate, "HUGEINT")
    if aggregate.function not in ("sum", "avg"):
        return None
    given = [contributed(term).type for term in terms]
    if all(type.kind in (WHOLE if aggregate.function == "sum" else ["int"]) for type in given):
        return _Total(position, aggregate, "HUGEINT")
    if all(type.kind == "decimal" and type.scale == given[0].scale for type in given):
        return _Total(position, aggregate, text.type_name(types.decimal(types.MOST_DIGITS, given[0].scale)))
    return None


class Tally:
    def __init__(self, relation: Relation, totals: Sequence[_Total]) -> None:
        self.relation, self.name, self.keys, self.totals = relation, relation.name, relation.keys, totals
        self.counters = {SOLUTIONS: "HUGEINT"} | {total.sum: total.type for total in totals}
        self.counters |= {total.number: "HUGEINT" for total in totals if total.aggregate.function == "avg"}

    @staticmethod
    def of(relation: Relation) -> Tally | None:
        """None for a relation that has no use for tallies, or whose rows do not follow from any."""
        if relation.is_ranked or relation.is_timeline or derives_once(relation):
            return None
        totals = [total for position in relation.folds if (total := _total(relation, position))]
        is_tallied = len(totals) == len(relation.folds) and key_positions(relation) == relation.keys
        return Tally(relation, totals) if is_tallied else None

    def exists(self, tables: Tables) -> bool:
        return has_tally(self.name, tables)

    def build(self, tables: Tables) -> str:
        """Tallies every key, and keeps those that are worth it. Gives the query for the relation's rows."""
        solutions = [self._terms(rule, Select(rule.body, tables.catalog)) for rule in self.relation.rules]
        tallies = self._counted(solutions, tables)
        self._keep(tallies, tables)
        return self._rows(tallies.table, tables)

    def rows_for(self, keys: Rows, tables: Tables) -> str:
        """The query for the rows of these keys. Those without a tally are derived, and may get one."""
        parts = []
        if self.exists(tables):
            same = tables.same(self.name, "tally", "wanted", self.keys)
            kept = self._fill(f"FROM {self._table(tables)} AS tally SEMI JOIN {keys.table} AS wanted ON {same}", tables)
            if kept.size == keys.size:
                return self._rows(kept.table, tables)
            others = f"FROM {keys.table} AS wanted ANTI JOIN {kept.table} AS tally ON {same}"
            keys = tables.fill(self.name, others, positions=self.keys, is_simple=True)
            parts.append(f"FROM {kept.table}")
        selects = ((rule, derivations(rule, keys, self.keys, tables).select) for rule in self.relation.rules)
        derived = self._counted([self._terms(rule, select) for rule, select in selects], tables)
        self._keep(derived, tables)
        return self._rows(f"({union([*parts, f'FROM {derived.table}'])})", tables)

    def follow(self, fired: Fired, tables: Tables) -> Rows:
        """Adds the solutions that changed premises give and take, and gives the change to each key's counters."""
        changes = self._counted(list(self._signed_solutions(fired, tables)), tables)
        if changes:
            sums = ", ".join(f"{counter} = tally.{counter} + change.{counter}" for counter in self.counters)
            tables.workbench.run(
                f"MERGE INTO {self._table(tables)} AS tally USING {changes.table} AS change\n"
                f"ON {tables.same(self.name, 'tally', 'change', self.keys)}\n"
                f"WHEN MATCHED AND tally.{SOLUTIONS} + change.{SOLUTIONS} = 0 THEN DELETE\n"
                f"WHEN MATCHED THEN UPDATE SET {sums}"
            )
        return changes

    def forget(self, keys: Rows, tables: Tables) -> None:
        same = tables.same(self.name, "tally", "gone", self.keys)
        tables.workbench.run(f"DELETE FROM {self._table(tables)} AS tally USING {keys.table} AS gone WHERE {same}")

    def _signed_solutions(self, fired: Fired, tables: Tables) -> Iterator[str]:
        """Atoms before the changed one read the new rows, and later ones the old, so each solution counts just once."""
        for trigger, delta in fired:
            body, start = trigger.rule.body, trigger.place or 0
            later = enumerate(body[start + 1 :], start + 1)
            old = [position for position, atom in later if isinstance(atom, Atom) and tables.delta(atom.relation)]
            select = select_from(body, start, delta.table, tables, states=dict.fromkeys(old, tables.signed_old))
            yield self._terms(trigger.rule, select, " * ".join(f"{select.aliases[n]}.{SIGN}" for n in (start, *old)))

    def _terms(self, rule: Rule, select: Select, sign: str = "1") -> str:
        slots = [f"term{position}" for position in range(len(rule.head.args))]
        return select.sql([*select.contributions(rule.head.args, slots), f"{sign} AS {SIGN}"])

    def _counted(self, solutions: Sequence[str], tables: Tables) -> Rows:
        items = {SOLUTIONS: f"sum({SIGN})"}
        for total in self.totals:
            term = f"term{total.position}"
            items[total.sum] = f"coalesce(sum({term}::{total.type}) FILTER ({SIGN} > 0), 0)"
            items[total.sum] += f" - coalesce(sum({term}::{total.type}) FILTER ({SIGN} < 0), 0)"
            items[total.number] = f"coalesce(sum({SIGN}) FILTER ({term} IS NOT NULL), 0)"
        keys = ", ".join(f"term{position}" for position in self.keys)
        counters = ", ".join(items[counter] for counter in self.counters)
        grouping = f"GROUP BY {keys}" if keys else "HAVING count(*) > 0"
        return self._fill(f"SELECT {keys or 'true'}, {counters} FROM ({union(solutions)}) {grouping}", tables)

    def _fill(self, query: str, tables: Tables) -> Rows:
        return tables.fill(self.name, query, self.counters, self.keys)

    def _rows(self, tallies: str, tables: Tables) -> str:
        names, values = tables.catalog.columns(self.name), {total.position: total.value for total in self.totals}
        if self.relation.always_has_a_row:  # With no solutions there is no tally, and its counters count as zero.
            counters = ", ".join(f"coalesce(sum({name}), 0)::{type} AS {name}" for name, type in self.counters.items())
            tallies = f"(SELECT {counters} FROM {tallies})"
        items = (aliased(values[n], name) if n in values else name for n, name in enumerate(names))
        return f"SELECT {', '.join(items)} FROM {tallies}"

    def _keep(self, tallies: Rows, tables: Tables) -> None:
        is_forced, table = tables.options.forced.get("tally"), self._table(tables)
        worthy = f"FROM {tallies.table} WHERE {SOLUTIONS} >= {MANY_IF_FORCED if is_forced else MANY}"
        [(solutions,)] = tables.workbench.run(f"SELECT coalesce(sum({SOLUTIONS}), 0) {worthy}", is_simple=True)
        if solutions and self.exists(tables):
            tables.workbench.run(f"INSERT INTO {table} {worthy}", is_simple=True)
        elif solutions >= (1 if is_forced else SMALL):
            [(tables.sizes[tally_name(self.name)],)] = tables.workbench.define(f"CREATE TABLE {table} AS {worthy}")

    def _table(self, tables: Tables) -> str:
        return tables.catalog.tables[tally_name(self.name)]


def has_tally(name: str, tables: Tables) -> bool:
    """The catalog is slow to search, so one search serves all relations. A size of 0 says that there is no table."""
    if tally_name(name) not in tables.sizes:
        query = (
            "SELECT database_name, schema_name, table_name FROM duckdb_tables() WHERE contains(table_name, '#tally')"
        )
        found = {".".join(map(text.name, parts)) for parts in tables.workbench.run_once(query)}
        for tally in map(tally_name, tables.catalog.relations):
            tables.sizes[tally] = int(tables.catalog.tables[tally] in found)
    return tables.sizes[tally_name(name)] > 0


def drop_tally(name: str, tables: Tables) -> None:
    if has_tally(name, tables):
        tables.workbench.define(f"DROP TABLE {tables.catalog.tables[tally_name(name)]}")
        tables.sizes[tally_name(name)] = 0
