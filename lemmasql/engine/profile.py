"""The time and rows of each rule that the user wrote."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from time import perf_counter

from lemmasql.analysis.logic import Logic
from lemmasql.engine.database import count_of, worded
from lemmasql.engine.executor import Executor
from lemmasql.plan.nodes import Assign
from lemmasql.plan.planner import plan_join
from lemmasql.sql.relations import assign_query
from lemmasql.syntax.names import Role, roles_of
from lemmasql.syntax.tree import Origin, Rule
from lemmasql.syntax.walk import positive_atoms

# A rule's rows are those of its own relation in any representation, not of the steps that lead there.
HOLDS_RESULTS = {Role.ANSWER, Role.STEP, Role.HALF, Role.CODED, Role.PACKED}


@dataclass
class Cost:
    seconds: float = 0
    rows: int = 0


def profile_rules(executor: Executor, source: Logic) -> dict[Origin, Cost]:
    """The executor must have kept all its relations. `source` is the logic from before it was optimised.

    The rules of a step run as one statement. So each is run again alone, on the finished relations, and the step's
    time is shared out in proportion.
    """
    costs: dict[Origin, Cost] = defaultdict(Cost)
    rules = ((relation, rule) for relation in source.relations.values() for rule in relation.rules)
    written = {rule.origin for relation, rule in rules if rule.origin.span != relation.span}
    for stratum in (step.stratum for step in executor.procedure.computations):
        replays = [(rule, _replay(rule, executor)) for rule in stratum.rules if rule.origin in written]
        total = sum(replay.seconds for _, replay in replays)
        for rule, replay in replays:
            costs[rule.origin].seconds += executor.seconds[stratum.names[0]] * replay.seconds / total
            if roles_of(rule.head.relation) <= HOLDS_RESULTS and not _only_copies_steps(rule):
                costs[rule.origin].rows += replay.rows
    return costs


def _only_copies_steps(rule: Rule) -> bool:
    """A closure starts from a copy of its steps, whose rows were counted where they were derived."""
    read = [roles_of(atom.relation) for atom in positive_atoms(rule.body)]
    return any(Role.STEP in roles for roles in read) and not any(roles <= HOLDS_RESULTS - {Role.STEP} for roles in read)


def _replay(rule: Rule, executor: Executor) -> Cost:
    catalog = executor.catalog
    relation = replace(catalog.relations[rule.head.relation], rules=(rule,), repeats="merge")
    is_packed = "bit_or" in relation.folds.values()
    rows = f"coalesce(sum(bit_count({catalog.columns(relation.name)[-1]})), 0)" if is_packed else "count(*)"
    query, started = assign_query(Assign(relation, (plan_join(rule),)), catalog), perf_counter()
    with worded("timing a rule", rule.origin.span):
        found = count_of(executor.connection, f"SELECT {rows} FROM ({query})")
    return Cost(perf_counter() - started, found)
