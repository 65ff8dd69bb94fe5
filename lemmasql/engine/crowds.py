"""Finds out whether a rule over time joins keys with so many intervals that slicing their time pays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.logic import Relation
from lemmasql.engine.database import count_of
from lemmasql.plan.nodes import Assign
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.relations import join_select, relation_query
from lemmasql.sql.select import Select, Wanted
from lemmasql.syntax.intervals import split_interval
from lemmasql.syntax.tree import Atom, Call, Rule, Term, Test
from lemmasql.syntax.types import BOUND
from lemmasql.syntax.walk import atoms, contributed, variables

CROWD = 400  # rows with the key of the average row: testing that many intervals costs about as much as slicing one
MOST_UNNARROWED = 100_000  # rows that a small change may read, just to look for a crowd

Size = Callable[[str], int]


def sliced_query(step: Assign, catalog: Catalog, connection: Connection, size: Size) -> str | None:
    """As `assign_query`, with the rules whose keys are crowded in slices of time. None if there is no such rule."""
    found = [sliced_if_crowded(join.rule, catalog, connection, size) for join in step.joins]
    if not any(found):
        return None
    bodies = [
        (own[0], Select(own[0].body, own[1])) if own else (join.rule, join_select(join, catalog))
        for join, own in zip(step.joins, found, strict=True)
    ]
    return relation_query(replace(step.relation, repeats="merge"), catalog, bodies)


def _interval(rule: Rule, relation: Relation) -> Sequence[Term]:
    """The ends of the time in which a solution holds, or none if it cannot be found slice by slice.

    The check for a fault has no interval in its head, but still tests that its atoms hold together.
    """
    if relation.is_timeline:
        return list(map(contributed, split_interval(rule.head.args).ends))
    for literal in () if relation.folds or relation.is_ranked else reversed(rule.body):
        match literal:
            case Test(Call("<", (start, end))) if start.type == end.type == BOUND:
                return start, end
    return ()


def sliced_if_crowded(
    rule: Rule, catalog: Catalog, connection: Connection, size: Size, wanted: Wanted | None = None
) -> tuple[Rule, Catalog] | None:
    """With `wanted`, the result is right only for those values of the head's variables."""
    ends = _interval(rule, catalog.relations[rule.head.relation])
    if not ends or sum(size(atom.relation) >= CROWD for atom in atoms(rule.body)) < 2:
        return None
    from lemmasql.sql import time_slices

    def narrowing(atom: Atom) -> list[str]:
        own = time_slices.columns_of(atom, catalog)
        return [
            f"own.{own[var]} = wanted.{name}" for var, name in (wanted.columns if wanted else {}).items() if var in own
        ]

    def rows_of(atom: Atom) -> str:
        table = catalog.tables[atom.relation]
        if wanted and (same := narrowing(atom)):
            return f"(FROM {table} AS own SEMI JOIN {wanted.table} AS wanted ON {' AND '.join(same)})"
        return table

    def is_crowded(atom: Atom) -> bool:
        if wanted and wanted.columns and not narrowing(atom) and size(atom.relation) > MOST_UNNARROWED:
            return False
        others = variables(tuple(other for other in atoms(rule.body) if other is not atom))
        joined = [name for arg, name in zip(atom.args, catalog.columns(atom.relation), strict=True) if arg in others]
        groups = f"SELECT count(*) AS size FROM {rows_of(atom)} GROUP BY {', '.join(joined) or '()'}"
        return (
            count_of(connection, f"SELECT coalesce(sum(size * size) // nullif(sum(size), 0), 0) FROM ({groups})")
            >= CROWD
        )

    large = [atom for atom in time_slices.current_atoms(rule.body, ends) if size(atom.relation) >= CROWD]
    large.sort(key=lambda atom: (not narrowing(atom), size(atom.relation)))
    crowded = 0
    for position, atom in enumerate(large):
        if crowded + len(large) - position < 2:
            return None
        if (crowded := crowded + is_crowded(atom)) == 2:
            return time_slices.sliced(rule, ends, catalog, rows_of)
    return None
