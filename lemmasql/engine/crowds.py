"""Finds out whether a rule over time joins keys with so many intervals that slicing their time pays."""

from __future__ import annotations

from collections.abc import Callable

from duckdb import DuckDBPyConnection as Connection

from lemmasql.engine.database import count_of
from lemmasql.plan.nodes import Assign
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.relations import assign_query, join_select, relation_query
from lemmasql.sql.select import Select, Wanted
from lemmasql.syntax.tree import Atom, Rule
from lemmasql.syntax.walk import atoms, variables

CROWD = 400  # rows with the key of the average row: testing that many intervals costs about as much as slicing one
MOST_UNNARROWED = 100_000  # rows that a small change may read, just to look for a crowd

Size = Callable[[str], int]


def uncrowded_query(step: Assign, catalog: Catalog, connection: Connection, size: Size) -> str:
    """As `assign_query`, with each rule of a timeline in slices of time if its keys are crowded."""
    if not step.relation.is_timeline:
        return assign_query(step, catalog)
    bodies = []
    for join in step.joins:
        if found := sliced_if_crowded(join.rule, catalog, connection, size):
            bodies.append((found[0], Select(found[0].body, found[1])))
        else:
            bodies.append((join.rule, join_select(join, catalog)))
    return relation_query(step.relation, catalog, bodies)


def sliced_if_crowded(
    rule: Rule, catalog: Catalog, connection: Connection, size: Size, wanted: Wanted | None = None
) -> tuple[Rule, Catalog] | None:
    """For a rule of a timeline. With `wanted`, the result is right only for those values of the head's variables."""
    if sum(size(atom.relation) >= CROWD for atom in atoms(rule.body)) < 2:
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

    large = [atom for atom in time_slices.current_atoms(rule) if size(atom.relation) >= CROWD]
    large.sort(key=lambda atom: (not narrowing(atom), size(atom.relation)))
    crowded = 0
    for position, atom in enumerate(large):
        if crowded + len(large) - position < 2:
            return None
        if (crowded := crowded + is_crowded(atom)) == 2:
            return time_slices.sliced(rule, catalog, rows_of)
    return None
