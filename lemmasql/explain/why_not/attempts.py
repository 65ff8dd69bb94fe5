"""Satisfies as much of a rule's body as can be."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lemmasql.explain.evidence.base import Evidence
from lemmasql.explain.evidence.goals import as_cells, read_value
from lemmasql.explain.evidence.joins import PRIOR, Stage, next_literal
from lemmasql.syntax.tree import Atom, Body, Literal, Value, Var
from lemmasql.syntax.walk import bound_variables, variables

MOST_PARTIAL = 500_000  # Only so many solutions are kept after each literal, so a nearer miss may be overlooked.
MOST_RETRIES = 12


class Attempt(NamedTuple):
    """`solution` is a subquery with one row, in which `columns` hold the values that the other literals accept."""

    failed: list[Literal]
    unreached: list[Literal]
    solution: str
    columns: Mapping[Var, str]

    @property
    def distance(self) -> tuple[int, int]:
        return len(self.failed), len(self.unreached)

    def values(self, evidence: Evidence, body: Body = (), most: int = 1) -> list[dict[Var, Value]]:
        """The solution or, with a `body`, its extensions by that."""
        stage = Stage(self.solution, self.columns, body, evidence.catalog)
        values = {var: stage.select.term(var) for var in stage.columns}
        query = stage.select.sql([*values.values(), as_cells((value, var.type) for var, value in values.items())])
        rows = evidence.fetch(f"SELECT #{len(values) + 1} FROM ({query} ORDER BY ALL LIMIT {most})")
        return [{var: read_value(cell, var.type) for var, cell in zip(values, row, strict=True)} for (row,) in rows]


def nearest(evidence: Evidence, body: Body, given: Mapping[Var, str]) -> Attempt:
    """`given` has the SQL for the values of some variables.

    If just one literal is to blame, joining it last shows that. So while several fail, each atom is tried as last.
    """
    best = _attempt(evidence, body, given, None)
    for last in [literal for literal in body if isinstance(literal, Atom)][:MOST_RETRIES]:
        if len(best.failed) > 1:
            best = min(best, _attempt(evidence, body, given, last), key=lambda attempt: attempt.distance)
    return best


def _attempt(evidence: Evidence, body: Body, given: Mapping[Var, str], last: Literal | None) -> Attempt:
    """Join one literal at a time, and pass over any that would leave no solution."""
    columns = {var: f"v{n}" for n, var in enumerate(given)}
    source = f"(SELECT {', '.join(['true AS holds', *(f'{given[var]} AS {columns[var]}' for var in given)])})"
    outer, pending, failed = {*given, *bound_variables(body)}, list(body), []
    while literal := _next(pending, last, set(columns), outer):
        pending = [other for other in pending if other is not literal]
        stage, live = Stage(source, columns, (literal,), evidence.catalog), variables(tuple(pending))
        joined = f"{stage.select.sql([f'{PRIOR}.*', *stage.new_items])} LIMIT {MOST_PARTIAL}"
        kept = ", ".join(["holds", *(column for var, column in stage.columns.items() if var in live)])
        order = ", ".join(["holds", *stage.columns.values()])
        table, size = evidence.temporary(f"SELECT DISTINCT ON ({kept}) * FROM ({joined}) ORDER BY {order}")
        if size:
            source, columns = table, stage.columns
        else:
            failed.append(literal)
    return Attempt(failed, pending, f"(FROM {source} ORDER BY ALL LIMIT 1)", columns)


def _next(pending: Sequence[Literal], last: Literal | None, known: set[Var], outer: set[Var]) -> Literal | None:
    others = [literal for literal in pending if literal is not last]
    return next_literal(others, known, outer) or next_literal(pending, known, outer)
