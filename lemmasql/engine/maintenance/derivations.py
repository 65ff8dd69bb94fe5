"""Goes from changed rows to the keys that they affect, and from keys to their derivations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import NamedTuple

from lemmasql.analysis.logic import Relation
from lemmasql.engine.crowds import sliced_if_crowded
from lemmasql.engine.maintenance.copies import HASH, Copy
from lemmasql.engine.maintenance.tables import SMALL, Delta, Rows, Tables
from lemmasql.plan.planner import join_order
from lemmasql.plan.triggers import Trigger
from lemmasql.sql import text
from lemmasql.sql.merging import equals
from lemmasql.sql.select import Select, Wanted
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Rule, Term, Var
from lemmasql.syntax.walk import atoms, contributed, fresh, positive_atoms, variables

MEASURED_FROM = 50  # rows
FEW_PER_ROW = 20
FEW_IN_ALL = 100_000
MOST_UNPLANNED = 200_000_000  # combinations of rows that a join without the optimiser may have to try
Fired = Sequence[tuple[Trigger, Delta]]  # the triggers that a change has reached, each with the change
State = Callable[[str, Copy | None], str]  # gives a table for a relation's rows, from its sorted copy if it has one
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


class Bodies:
    """Tells whether the joins of a stratum are simple enough to do without DuckDB's optimiser."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.reads = [[atom.relation for atom in atoms(rule.body)] for rule in rules]
        self.names = {*(rule.head.relation for rule in rules), *(name for names in self.reads for name in names)}

    def are_simple(self, rows: int, tables: Tables) -> bool:
        """For joins that start from so many rows. Unoptimised, they may try each combination of their tables' rows."""
        if "prepare" in tables.options.forced:
            return tables.options.forced["prepare"]
        sizes = {name: tables.size(name) + rows for name in self.names}
        if sum(sizes.values()) > SMALL:
            return False
        return all(rows * prod(sizes[name] for name in names) <= MOST_UNPLANNED for names in self.reads)


def derives_once(relation: Relation) -> bool:
    """Whether a row tells its whole solution, so that it comes and goes with that one solution."""
    if len(relation.rules) != 1 or relation.folds or relation.is_ranked:
        return False
    [rule] = relation.rules
    chosen = (literal.var for literal in rule.body if isinstance(literal, Bind) and literal.each)
    return {*variables(tuple(positive_atoms(rule.body))), *chosen} <= set(rule.head.args)


def select_from(
    body: Body,
    start: int,
    rows: str,
    tables: Tables,
    wanted: Wanted | None = None,
    states: Mapping[int, State] = {},
) -> Select:
    """The body's solutions, joined outwards from the few `rows` that the atom at `start` reads.

    Any other atom reads what is stored, unless `states` has another state of its relation at its position.
    """
    positions = [start, *(position for position in range(len(body)) if position != start)]
    order = [positions[n] for n in join_order(tuple(body[position] for position in positions))]
    reads, lookups, bound = {start: rows}, [], set[Term]()
    for position in order:
        if not isinstance(atom := body[position], Atom):
            continue
        if position != start:
            known = tuple(n for n, arg in enumerate(atom.args) if arg in bound)
            copy = tables.copy_for(atom.relation, known) if known else None
            if position in states:
                reads[position] = states[position](atom.relation, copy)
            if copy:
                reads.setdefault(position, copy.table)
                lookups.append((position, copy, [atom.args[n] for n in known]))
        bound.update(arg for arg in atom.args if isinstance(arg, Var))
    select = Select(body, tables.catalog, reads, wanted=wanted or _given(body, start, rows, tables), order=order)
    tests = [f"{select.aliases[n]}.{HASH} = {copy.hash(list(map(select.term, keys)))}" for n, copy, keys in lookups]
    return select.where(*tests) if tests else select


def with_lost(body: Body, tables: Tables) -> dict[int, State]:
    """Has each atom read the rows that have just gone, as well as those that are stored."""
    return dict.fromkeys(range(len(body)), tables.old_or_new)


def _given(body: Body, start: int, rows: str, tables: Tables) -> Wanted | None:
    """The values that the rows give, if a subquery reads a large table. DuckDB would hash all of it for one row."""
    subqueries = tuple(literal for literal in body if not isinstance(literal, Atom))
    if not isinstance(first := body[start], Atom) or all(tables.is_small(atom.relation) for atom in atoms(subqueries)):
        return None
    args = zip(first.args, tables.catalog.columns(first.relation), strict=False)
    return Wanted(rows, {arg: column for arg, column in args if isinstance(arg, Var)})


def head_items(rule: Rule, select: Select, positions: Sequence[int]) -> list[str]:
    names = select.catalog.columns(rule.head.relation)
    terms = [contributed(rule.head.args[n]) for n in positions]
    return select.items(terms, [names[n] for n in positions] or [text.PLACEHOLDER])


def affected_keys(trigger: Trigger, rows: str, positions: Sequence[int], tables: Tables) -> str:
    """The other atoms read the rows from both before and after the change, so that no solution of either is missed."""
    select = select_from(trigger.body, trigger.position, rows, tables, states=with_lost(trigger.body, tables))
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
        return _matching(rule, rows.table, positions, tables)
    start = _cheapest(starts, rows, tables)
    joined = f"FROM {catalog.tables[start.relation]} AS premise JOIN {rows.table} AS {GIVEN} ON {start.condition}"
    query = f"SELECT premise.*, {GIVEN} {joined}"
    premises, _ = tables.workbench.fill(start.relation, query)
    select = select_from(rule.body, start.position, premises, tables, _wanted(rule, rows.table, columns))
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
            return found[0], _matching(found[0], keys.table, positions, tables.reading(found[1])).select
    return rule, derivations(rule, keys, positions, tables).select


def _matching(rule: Rule, rows: str, positions: Sequence[int], tables: Tables) -> Derivations:
    """The rows join the body as one more atom. A column that no join can match, such as one with nulls, is tested."""
    head = {n: contributed(rule.head.args[n]) for n in positions}
    joined = variables(tuple(positive_atoms(rule.body)))
    direct = {
        n: term for n, term in head.items() if isinstance(term, Var) and term in joined and not term.type.nullable
    }
    atom = Atom(rule.head.relation, tuple(direct.get(n) or fresh() for n in range(len(rule.head.args))))
    names = tables.catalog.columns(atom.relation)
    wanted = _wanted(rule, rows, {var: names[n] for n, var in direct.items()})
    select = select_from((*rule.body, atom), len(rule.body), rows, tables, wanted)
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
    sizes: dict[int, int] = {}
    for start in sorted(starts, key=lambda start: tables.size(start.relation)):
        keys = ", ".join(dict.fromkeys(start.pairs.values()))
        counts = f'(SELECT {keys}, count(*) AS "#n" FROM {rows.table} GROUP BY ALL) AS {GIVEN}'
        join = f"FROM {tables.catalog.tables[start.relation]} AS premise JOIN {counts} ON {start.condition}"
        [(sizes[start.position],)] = tables.workbench.run(f'SELECT coalesce(sum("#n"), 0) {join}')
        if sizes[start.position] <= max(FEW_PER_ROW * rows.size, FEW_IN_ALL):
            return start
    if min(sizes.values()) > FEW_IN_ALL + sum(tables.size(start.relation) for start in starts):
        raise TooCostly
    return min(starts, key=lambda start: sizes[start.position])
