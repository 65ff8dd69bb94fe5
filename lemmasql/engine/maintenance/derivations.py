"""Looks for the derivations of given rows, starting from the premise that gives the fewest to try.

DuckDB assumes that values are spread evenly, and would pair each of many rows with all the neighbours of a hub.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.tables import Rows, Tables, equals
from lemmasql.engine.maintenance.triggers import matching, wanted_by
from lemmasql.sql.relations import offered
from lemmasql.sql.select import Select
from lemmasql.syntax.tree import Atom, Rule, Var

MEASURED_FROM = 50  # rows
FEW_PER_ROW = 20
FEW_IN_ALL = 100_000
GIVEN = '"#given"'

Pairs = dict[str, str]  # columns of an atom, each with the column of the head that has the same variable


class TooCostly(Exception):
    """Recomputing is cheaper than going on."""


class Derivations(NamedTuple):
    """`given` is the SQL for the row that a solution derives, with all the columns that it was given with."""

    select: Select
    given: str


def derivations(rule: Rule, rows: Rows, positions: Sequence[int], tables: Tables) -> Derivations:
    catalog, name = tables.catalog, rule.head.relation
    head = {catalog.columns(name)[n]: offered(rule.head.args[n]) for n in positions}
    columns = {term: column for column, term in head.items() if isinstance(term, Var) and not term.type.nullable}

    def shared(atom: Atom) -> Pairs:
        own = zip(catalog.columns(atom.relation), atom.args, strict=False)
        return {column: columns[arg] for column, arg in own if isinstance(arg, Var) and arg in columns}

    starts = [(n, it, pairs) for n, it in enumerate(rule.body) if isinstance(it, Atom) and (pairs := shared(it))]
    if len(starts) < 2 or not tables.options.forced.get("measure", rows.size >= MEASURED_FROM):
        select = matching(rule, rows.table, positions, catalog)
        return Derivations(select, select.aliases[len(rule.body)])
    place, atom, pairs = _cheapest(starts, rows, tables)
    joined = f"FROM {catalog.tables[atom.relation]} AS premise JOIN {rows.table} AS {GIVEN} ON {_joined(pairs)}"
    reads = {place: tables.temporary(f"SELECT premise.*, {GIVEN} {joined}").table}
    select = Select(rule.body, catalog, reads, wanted=wanted_by(rule, rows.table, columns))
    given = f"{select.aliases[place]}.{GIVEN}"
    for column, term in head.items():
        select.conditions.append(f"{given}.{column} {equals(term.type.nullable)} ({select.term(term)})")
    return Derivations(select, given)


def _joined(pairs: Pairs) -> str:
    return " AND ".join(f"premise.{own} = {GIVEN}.{head}" for own, head in pairs.items())


def _cheapest(starts: Sequence[tuple[int, Atom, Pairs]], rows: Rows, tables: Tables) -> tuple[int, Atom, Pairs]:
    """Small tables are measured first, and spare the scan of a large one if they will do."""
    sizes = {}
    for start in sorted(starts, key=lambda it: tables.size(it[1].relation)):
        place, atom, pairs = start
        counts = f'(SELECT {", ".join(dict.fromkeys(pairs.values()))}, count(*) AS "#n" FROM {rows.table} GROUP BY ALL)'
        join = f"FROM {tables.catalog.tables[atom.relation]} AS premise JOIN {counts} AS {GIVEN} ON {_joined(pairs)}"
        sizes[place] = count_of(tables.connection, f'SELECT coalesce(sum("#n"), 0) {join}')
        if sizes[place] <= max(FEW_PER_ROW * rows.size, FEW_IN_ALL):
            return start
    if min(sizes.values()) > FEW_IN_ALL + sum(tables.size(atom.relation) for _, atom, _ in starts):
        raise TooCostly
    return min(starts, key=lambda start: sizes[start[0]])
