"""Goes from changed rows to the keys that they affect, and from keys to their derivations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lemmasql.engine.crowds import sliced_if_crowded
from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.tables import Rows, Tables
from lemmasql.plan.triggers import Trigger
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.merging import equals
from lemmasql.sql.select import Select, Wanted
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Rule, Var
from lemmasql.syntax.walk import contributed, fresh, positive_atoms, variables

MEASURED_FROM = 50  # rows
FEW_PER_ROW = 20
FEW_IN_ALL = 100_000
GIVEN = '"#given"'


class TooCostly(Exception):
    """Recomputing is cheaper than going on."""


class Derivations(NamedTuple):
    """`given` is the SQL for the row that a solution derives, with all the columns that it was given with."""

    select: Select
    given: str


class _Start(NamedTuple):
    """An atom to look for derivations from. `pairs` maps its columns to those of the head with the same variable."""

    position: int
    relation: str
    pairs: dict[str, str]

    @property
    def condition(self) -> str:
        return " AND ".join(f"premise.{own} = {GIVEN}.{head}" for own, head in self.pairs.items())


def head_items(rule: Rule, select: Select, positions: Sequence[int]) -> list[str]:
    names = select.catalog.columns(rule.head.relation)
    terms = [contributed(rule.head.args[n]) for n in positions]
    return select.items(terms, [names[n] for n in positions] or [text.PLACEHOLDER])


def affected_keys(trigger: Trigger, rows: str, positions: Sequence[int], tables: Tables) -> str:
    """The other atoms read the rows from both before and after the change, so that no solution of either is missed."""
    reads = {n: tables.old_or_new(atom.relation) for n, atom in enumerate(positive_atoms(trigger.body))}
    select = Select(trigger.body, tables.catalog, reads | {trigger.position: rows})
    return select.sql(head_items(trigger.rule, select, positions))


def derivations(rule: Rule, rows: Rows, positions: Sequence[int], tables: Tables) -> Derivations:
    """The solutions of the rule whose head matches one of the rows at the positions.

    DuckDB assumes that values are spread evenly, so it might pair each of many rows with all the neighbours of a hub.
    For many rows, we therefore measure which premise gives the fewest solutions to try, and start from that one.
    """
    catalog = tables.catalog
    head = {catalog.columns(rule.head.relation)[n]: contributed(rule.head.args[n]) for n in positions}
    columns = {term: column for column, term in head.items() if isinstance(term, Var) and not term.type.nullable}
    starts = []
    for position, atom in enumerate(rule.body):
        if isinstance(atom, Atom):
            args = zip(catalog.columns(atom.relation), atom.args, strict=False)
            if pairs := {column: columns[arg] for column, arg in args if isinstance(arg, Var) and arg in columns}:
                starts.append(_Start(position, atom.relation, pairs))
    if len(starts) < 2 or not tables.options.forced.get("measure", rows.size >= MEASURED_FROM):
        return _matching(rule, rows.table, positions, catalog)
    start = _cheapest(starts, rows, tables)
    joined = f"FROM {catalog.tables[start.relation]} AS premise JOIN {rows.table} AS {GIVEN} ON {start.condition}"
    reads = {start.position: tables.temporary(f"SELECT premise.*, {GIVEN} {joined}").table}
    select = Select(rule.body, catalog, reads, wanted=_wanted(rule, rows.table, columns))
    given = f"{select.aliases[start.position]}.{GIVEN}"
    tests = (f"{given}.{column} {equals(term.type.nullable)} ({select.term(term)})" for column, term in head.items())
    return Derivations(select.where(*tests), given)


def rederivation(rule: Rule, keys: Rows, positions: Sequence[int], tables: Tables) -> tuple[Rule, Select]:
    """As `derivations`, for a rule that does not recurse. Over time, an equal rule may stand in for it."""
    catalog = tables.catalog
    if catalog.relations[rule.head.relation].is_timeline:
        head = {contributed(rule.head.args[n]): catalog.columns(rule.head.relation)[n] for n in positions}
        wanted = Wanted(keys.table, {term: name for term, name in head.items() if isinstance(term, Var)})
        if found := sliced_if_crowded(rule, catalog, tables.connection, tables.size, wanted):
            return found[0], _matching(found[0], keys.table, positions, found[1]).select
    return rule, derivations(rule, keys, positions, tables).select


def _matching(rule: Rule, rows: str, positions: Sequence[int], catalog: Catalog) -> Derivations:
    """The rows join the body as one more atom. A column that no join can match, such as one with nulls, is tested."""
    head = {n: contributed(rule.head.args[n]) for n in positions}
    joined = variables(tuple(positive_atoms(rule.body)))
    direct = {
        n: term for n, term in head.items() if isinstance(term, Var) and term in joined and not term.type.nullable
    }
    atom = Atom(rule.head.relation, tuple(direct.get(n) or fresh() for n in range(len(rule.head.args))))
    names = catalog.columns(atom.relation)
    wanted = _wanted(rule, rows, {var: names[n] for n, var in direct.items()})
    select = Select((*rule.body, atom), catalog, {len(rule.body): rows}, wanted=wanted)
    given = select.aliases[len(rule.body)]
    others = ((names[n], term) for n, term in head.items() if n not in direct)
    tests = (f"{given}.{column} {equals(term.type.nullable)} ({select.term(term)})" for column, term in others)
    return Derivations(select.where(*tests), given)


def _wanted(rule: Rule, rows: str, columns: Mapping[Var, str]) -> Wanted | None:
    """DuckDB narrows other subqueries to the given values by itself, but not one that sweeps over time."""
    binds = (literal for literal in rule.body if isinstance(literal, Bind))
    return Wanted(rows, columns) if any(bind.each and isinstance(bind.term, Aggregate) for bind in binds) else None


def _cheapest(starts: Sequence[_Start], rows: Rows, tables: Tables) -> _Start:
    """Small tables are measured first, and if one of them will do, the large ones are not scanned."""
    sizes = {}
    for start in sorted(starts, key=lambda start: tables.size(start.relation)):
        keys = ", ".join(dict.fromkeys(start.pairs.values()))
        counts = f'(SELECT {keys}, count(*) AS "#n" FROM {rows.table} GROUP BY ALL) AS {GIVEN}'
        join = f"FROM {tables.catalog.tables[start.relation]} AS premise JOIN {counts} ON {start.condition}"
        sizes[start.position] = count_of(tables.connection, f'SELECT coalesce(sum("#n"), 0) {join}')
        if sizes[start.position] <= max(FEW_PER_ROW * rows.size, FEW_IN_ALL):
            return start
    if min(sizes.values()) > FEW_IN_ALL + sum(tables.size(start.relation) for start in starts):
        raise TooCostly
    return min(starts, key=lambda start: sizes[start.position])
