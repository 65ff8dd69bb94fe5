"""Finds derivations from the top down, for all the goals of a relation at once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lemmasql.analysis.logic import Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.errors import Diagnostic, EvaluationError
from lemmasql.explain.evidence.base import Evidence
from lemmasql.explain.evidence.goals import Cells, Goal, goal_table, read_goal, typed_cells
from lemmasql.explain.steps import Citation
from lemmasql.explain.why.citations import cite
from lemmasql.explain.why.derivations import Choice, DerivationSql, RulePlan
from lemmasql.rewrite.carried import carried_columns
from lemmasql.sql import text

WALK_AFTER = 24  # After this many steps into a recursion, one recursive query finds the rest of its goals.
SLICE_FROM = 200_000  # From this many rows, a recursion's table is first cut down to those that the proof can use.
MOST_DERIVATIONS = 1_000_000


class Derivation(NamedTuple):
    """One of the `solutions` of a goal. `cells` has the values of `plan.reported`, and `premises` the rows read."""

    plan: RulePlan
    cells: Cells
    premises: tuple[Goal, ...]
    solutions: int


class Search:
    """Every goal reached has either derivations or citations. `most` limits the solutions listed for a total."""

    def __init__(self, evidence: Evidence, most: int | None, choice: Choice = "founded") -> None:
        self.evidence, self.most, self.choice = evidence, most, choice
        self.sql = DerivationSql(evidence.rules, evidence.catalog)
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
            # The latest stratum goes first, so that each earlier one gets all its goals in one batch.
            order = self.sql.stratum_order
            latest = max(map(order.__getitem__, pending))
            names = [name for name in pending if order[name] == latest]
            if (stratum := self.evidence.rules.strata.get(names[0])) and stratum.is_recursive:
                waiting = [goal for name in names for goal in pending[name]]
                steps[latest] += 1
                if steps[latest] == 1:
                    self._slice(stratum, waiting)
                elif steps[latest] % WALK_AFTER == 0 and self.choice == "founded":
                    walk = self.sql.walk(stratum.names, goal_table(waiting), self.most)
                    ask(self._goal(fields) for (fields,) in self.evidence.fetch(walk))
            batches = {name: list(pending.pop(name)) for name in list(pending) if order[name] == latest}
            for name, batch in batches.items():
                if (relation := self.sql.relation(name)).rules:
                    self.derived |= self.derivations(relation, batch, self.choice, self.most)
                elif self.evidence.rules.is_derived_timeline(name):
                    self.cited |= {goal: [] for goal in batch}
                else:
                    self.cited |= cite(self.evidence, relation, batch)
            found = (self.derived.get(goal, ()) for batch in batches.values() for goal in batch)
            ask(premise for derivations in found for derivation in derivations for premise in derivation.premises)
        self.sql.catalog = self.evidence.catalog
        return self

    def derivations(
        self, relation: Relation, goals: Sequence[Goal], choice: Choice, most: int | None
    ) -> dict[Goal, list[Derivation]]:
        plan = self.sql.plan(relation, choice)
        if len(relation.folds) > 1 and choice == "every":
            choice = "founded"  # With several aggregates, there may be no one solution that gives all the values.
        query = self.sql.query(plan, goal_table(goals), choice, most)
        rows = self.evidence.fetch(f"{query} ORDER BY place, plan LIMIT {MOST_DERIVATIONS + 1 - self.fetched}")
        self.fetched += len(rows)
        if self.fetched > MOST_DERIVATIONS:
            message = f"this explanation takes more than {MOST_DERIVATIONS:,} derivations"
            remedy = "lower --limit, leave out --confidence, or ask for the base facts as a table"
            raise EvaluationError(Diagnostic("limit", message, help=remedy))
        found: dict[Goal, list[Derivation]] = {goal: [] for goal in goals}
        for goal, number, cells, premises, solutions, _ in rows:
            derivation = Derivation(plan.rules[number], tuple(cells), tuple(map(self._goal, premises)), solutions)
            found[read_goal(goal)].append(derivation)
        return found

    def _goal(self, fields: dict[str, Any]) -> Goal:
        """SQL gives a relation's name as plain text, so the name with its role is looked up."""
        goal = read_goal(fields)
        return goal._replace(relation=self.sql.relation(goal.relation).name)

    def _slice(self, stratum: Stratum, goals: Sequence[Goal]) -> None:
        """Copy out the rows that share a goal's carried value. A proof uses no others, so one scan serves all steps."""
        catalog, levelled = self.sql.catalog, self.evidence.rules.levelled
        carried = carried_columns(stratum) if all(name in levelled for name in stratum.names) else []
        is_closed = not any(name in levelled and levelled[name] != set(stratum.names) for name in stratum.names)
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
