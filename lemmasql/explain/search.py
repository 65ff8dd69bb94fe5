"""Finds derivations from the top down, for all the goals of a relation at once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lemmasql.analysis.logic import Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.errors import Diagnostic, EvaluationError
from lemmasql.explain.cells import Cells, Goal, goal_table, read_goal, typed_cells
from lemmasql.explain.citations import cite
from lemmasql.explain.derivations import Choice, Derivations, Way
from lemmasql.explain.evidence import Evidence
from lemmasql.explain.proof import Citation
from lemmasql.rewrite.carried import carried_columns
from lemmasql.sql import text

WALK_AFTER = 24  # steps into a recursion
SLICE_FROM = 200_000  # rows
MOST_DERIVATIONS = 1_000_000


class Derivation(NamedTuple):
    """`cells` go with `way.reported`, and `premises` with `way.premises`. It is one of `solutions`."""

    way: Way
    cells: Cells
    premises: tuple[Goal, ...]
    solutions: int


class Search:
    """Every goal reached has either derivations or citations. `most` limits the solutions listed for a total."""

    def __init__(self, evidence: Evidence, most: int | None, choice: Choice = "founded") -> None:
        self.evidence, self.most, self.choice = evidence, most, choice
        self.sql = Derivations(evidence.rules, evidence.catalog)
        self.derived: dict[Goal, list[Derivation]] = {}
        self.cited: dict[Goal, list[Citation]] = {}
        self.fetched = 0

    def run(self, goals: Iterable[Goal]) -> Search:
        pending: dict[str, dict[Goal, None]] = defaultdict(dict)
        steps: Counter[float] = Counter()

        def ask(goals: Iterable[Goal]) -> None:
            for goal in goals:
                if goal not in self.derived and goal not in self.cited:
                    pending[goal.relation][goal] = None

        ask(goals)
        while pending:
            level = max(map(self.sql.levels.__getitem__, pending))
            names = [name for name in pending if self.sql.levels[name] == level]
            if (stratum := self.evidence.rules.strata.get(names[0])) and stratum.is_recursive:
                waiting = [goal for name in names for goal in pending[name]]
                steps[level] += 1
                if steps[level] == 1:
                    self._slice(stratum, waiting)
                elif steps[level] % WALK_AFTER == 0 and self.choice == "founded":
                    ask(
                        self._goal(it)
                        for (it,) in self.evidence.fetch(self.sql.walk(stratum.names, goal_table(waiting), self.most))
                    )
            batches = {name: list(pending.pop(name)) for name in list(pending) if self.sql.levels[name] == level}
            for name, batch in batches.items():
                if (relation := self.sql.relation(name)).rules:
                    self.derived |= self.derivations(relation, batch, self.choice, self.most)
                elif self.evidence.rules.is_derived_timeline(name):
                    self.cited |= {goal: [] for goal in batch}
                else:
                    self.cited |= cite(self.evidence, relation, batch)
            found = (self.derived.get(goal, ()) for batch in batches.values() for goal in batch)
            ask(premise for derivations in found for it in derivations for premise in it.premises)
        self.sql.catalog = self.evidence.catalog
        return self

    def derivations(
        self, relation: Relation, goals: Sequence[Goal], choice: Choice, most: int | None
    ) -> dict[Goal, list[Derivation]]:
        method = self.sql.method(relation, choice)
        if len(relation.folds) > 1 and choice == "every":
            choice = "founded"  # no one solution need give all its values
        query = self.sql.query(method, goal_table(goals), choice, most)
        rows = self.evidence.fetch(f"{query} ORDER BY place, way LIMIT {MOST_DERIVATIONS + 1 - self.fetched}")
        self.fetched += len(rows)
        if self.fetched > MOST_DERIVATIONS:
            message = f"this explanation takes more than {MOST_DERIVATIONS:,} derivations"
            remedy = "lower --limit, leave out --confidence, or ask for the base facts as a table"
            raise EvaluationError(Diagnostic("limit", message, help=remedy))
        found: dict[Goal, list[Derivation]] = {goal: [] for goal in goals}
        for goal, way, cells, premises, solutions, _ in rows:
            derivation = Derivation(method.ways[way], tuple(cells), tuple(map(self._goal, premises)), solutions)
            found[read_goal(goal)].append(derivation)
        return found

    def _goal(self, fields: dict[str, Any]) -> Goal:
        """SQL gives a relation's name as plain text, so the name with its role is looked up."""
        goal = read_goal(fields)
        return goal._replace(relation=self.sql.relation(goal.relation).name)

    def _slice(self, stratum: Stratum, goals: Sequence[Goal]) -> None:
        """A proof never leaves the rows that share its carried value, so one scan serves all its steps."""
        catalog, ranked = self.sql.catalog, self.evidence.rules.ranked
        carried = carried_columns(stratum) if all(name in ranked for name in stratum.names) else []
        is_closed = not any(name in ranked and ranked[name] != set(stratum.names) for name in stratum.names)
        if not carried or not is_closed:
            return
        positions, first = carried[0], stratum.relations[0]
        values = {Goal("", None, (goal.cells[positions[goal.relation]],)) for goal in goals}
        column = first.columns[positions[first.name]]
        [value] = typed_cells("goal.cells", [column])
        for name in stratum.names:
            table, own = catalog.tables[name], catalog.columns(name)[positions[name]]
            if self.evidence.fetch(f"SELECT count(*) FROM {table}")[0][0] >= SLICE_FROM:
                same = f"stored.{own} {'IS NOT DISTINCT FROM' if column.type.nullable else '='} {value}"
                rows = f"FROM {table} AS stored SEMI JOIN {goal_table(values)} AS {text.name('#wanted')} ON {same}"
                self.sql.catalog = self.sql.catalog.reading({name: self.evidence.temporary(rows)[0]})
