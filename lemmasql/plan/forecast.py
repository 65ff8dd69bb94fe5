"""Refines a whole plan beforehand, from the base relations alone. A run on DuckDB measures as it goes instead."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lemmasql.plan.adaptive import AdaptivePlanner
from lemmasql.plan.nodes import Computation, Procedure
from lemmasql.rewrite.context import Statistics, range_size
from lemmasql.syntax.collector import collector_paused
from lemmasql.syntax.names import Role, parent_of, role_of

GUESSED_FAN_OUT = 2.0


@collector_paused()
def forecast(procedure: Procedure, statistics: Statistics, forced: Mapping[str, bool]) -> Procedure:
    guesses = _Guesses(procedure, statistics)
    planner = AdaptivePlanner(procedure, forced, guesses)
    for step in procedure.computations:
        planner.solve(step)
    for name in procedure.logic.goals:
        planner.need(name)
    relations = {relation.name: relation for step in guesses.steps for relation in step.stratum.relations}
    steps = (*guesses.steps, *procedure.verifications)
    return Procedure(replace(procedure.logic, relations=relations), steps, notes=tuple(planner.context.notes))


class _Guesses:
    """Notes each step rather than carrying it out, and takes its result to be as large as the largest that it reads."""

    def __init__(self, procedure: Procedure, statistics: Statistics) -> None:
        self.statistics, self.steps = statistics, list[Computation]()
        self._base = {name for name, relation in procedure.logic.relations.items() if relation.is_base}
        self._inputs = {name for name in self._base if not procedure.logic.relations[name].facts}
        self._sizes: dict[str, int] = {}

    def has(self, relation: str) -> bool:
        return relation in self._sizes

    def carry_out(self, step: Computation) -> None:
        self.steps.append(step)
        rows = max([1, *map(self.rows, step.stratum.reads), *map(range_size, step.stratum.rules)])
        self._sizes |= dict.fromkeys(step.stratum.names, rows)

    def rows(self, relation: str) -> int:
        return self.statistics.rows(relation) if relation in self._base else self._sizes.get(relation, 0)

    def bits(self, relation: str) -> int:
        return self.rows(relation)

    def distinct(self, relation: str, positions: Sequence[int]) -> int:
        return self.statistics.distinct(relation, positions) if relation in self._base else self.rows(relation)

    def fan_out(self, relation: str, positions: Sequence[int]) -> float:
        source = parent_of(relation) if role_of(relation) is Role.CODED else relation
        return self.statistics.fan_out(source, positions) if source in self._inputs else GUESSED_FAN_OUT

    def bounds(self, relation: str, position: int) -> tuple[int, int] | None:
        return self.statistics.bounds(relation, position) if relation in self._base else None
