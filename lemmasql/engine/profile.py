"""The time and rows of each rule that the user wrote, from DuckDB's own profile of each statement."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from lemmasql.plan.nodes import Assign, Computation, Fixpoint, Join
from lemmasql.syntax.names import Role, roles_of
from lemmasql.syntax.tree import Origin, Rule
from lemmasql.syntax.walk import positive_atoms

# Watches the statement that is run inside it, which is the union of these joins. None is a branch that is no join.
Observer = Callable[[Connection, Sequence[Join | None]], AbstractContextManager[None]]
Operator = dict[str, Any]
# A rule's rows are those of its own relation in any form, not those of the steps that lead there.
HOLDS_RESULTS = {Role.ANSWER, Role.STEP, Role.HALF, Role.CODED, Role.PACKED}
GIVES_ROWS = ("PROJECTION", "HASH_JOIN", "TABLE_SCAN", "FILTER", "CROSS_PRODUCT")
SECONDS_PER_ROW = 3e-8  # About what it takes to merge a row, which DuckDB does for all the joins together.


def unobserved(_connection: Connection, _joins: Sequence[Join | None]) -> AbstractContextManager[None]:
    return nullcontext()


@dataclass
class Cost:
    seconds: float = 0
    rows: int = 0


class Profiler:
    def __init__(self) -> None:
        self._costs: dict[tuple[str, Origin], Cost] = defaultdict(Cost)  # by the relation that a rule's joins fill

    @contextmanager
    def observe(self, connection: Connection, joins: Sequence[Join | None]) -> Iterator[None]:
        connection.execute("SET enable_profiling = 'no_output'")
        yield
        roots: list[Operator] = json.loads(connection.get_profiling_information("json")).get("operator", [])
        connection.execute("RESET enable_profiling")
        for join, branch in zip(joins, _branches(roots, len(joins)), strict=False):
            cost = self._costs[join.rule.head.relation, join.rule.origin] if join else Cost()
            cost.seconds += sum(operator.get("timing", 0) for operator in _breadth_first([branch]))
            cost.rows += branch.get("intermediate_rows", 0)

    def by_rule(self, steps: Iterable[tuple[Computation, float]]) -> dict[Origin, Cost]:
        """Each step's time is shared out among its rules, in proportion to the work of their joins.

        A recursion that was planned again has a step for each attempt, and one cost for each rule over them all.
        """
        totals: dict[Origin, Cost] = defaultdict(Cost)
        rows: dict[tuple[str, Origin], int] = {}
        for step, seconds in steps:
            rules = {(join.rule.head.relation, join.rule.origin): join.rule for join in _joins(step)}
            work = {key: self._costs[key].seconds + SECONDS_PER_ROW * (1 + self._costs[key].rows) for key in rules}
            all_work = sum(work.values())
            for key, rule in rules.items():
                totals[rule.origin].seconds += seconds * work[key] / all_work
                rows[key] = self._costs[key].rows if _gives_results(rule) else 0
        for (_, origin), count in rows.items():
            totals[origin].rows += count
        return totals


def _gives_results(rule: Rule) -> bool:
    """A closure starts from a copy of its steps, whose rows were counted where they were derived."""
    read = [roles_of(atom.relation) for atom in positive_atoms(rule.body)]
    reads_steps = [Role.STEP in roles for roles in read if roles <= HOLDS_RESULTS]
    return roles_of(rule.head.relation) <= HOLDS_RESULTS and reads_steps != [True]


def _joins(step: Computation) -> list[Join]:
    if isinstance(step, Fixpoint):
        return [join for merge in step.merges for join in (*merge.seeds, *merge.variants)]
    return list(step.joins) if isinstance(step, Assign) else []


def _breadth_first(operators: list[Operator]) -> list[Operator]:
    found = list(operators)
    for operator in found:
        found += operator.get("children", [])
    return found


def _flattened(operator: Operator) -> list[Operator]:
    """The branches of a union, and those of a recursive CTE: first the seeds, and then those of each round."""
    inner = operator
    while inner["type"] in ("PROJECTION", "CROSS_PRODUCT"):  # These stand above a union that passes through a gate.
        inner = inner["children"][0]
    if inner["type"] not in ("UNION", "RECURSIVE_CTE"):
        return [operator]
    return [branch for child in inner["children"] for branch in _flattened(child)]


def _branches(roots: list[Operator], joins: int) -> list[Operator]:
    """An operator for each join. DuckDB keeps the branches of a union in order, even those that it knows are empty."""
    operators = _breadth_first(roots)
    unions = (branches for branches in map(_flattened, operators) if len(branches) >= max(joins, 2))
    return next(unions, []) if joins > 1 else [operator for operator in operators if operator["type"] in GIVES_ROWS][:1]
