"""The time and rows of each rule that the user wrote."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from time import perf_counter

from lemmasql.engine.database import count_of, worded
from lemmasql.engine.evaluate import Evaluation
from lemmasql.sql.relations import derived_query
from lemmasql.syntax.names import Role, roles_of
from lemmasql.syntax.tree import Origin, Rule
from lemmasql.syntax.walk import positive_atoms

# A rule's rows are those of its own relation in any representation, not of the steps that lead there.
HOLDS_RESULTS = {Role.ANSWER, Role.STEP, Role.HALF, Role.CODED, Role.PACKED}


@dataclass
class Cost:
    seconds: float = 0
    rows: int = 0


def profile_rules(evaluation: Evaluation) -> dict[Origin, Cost]:
    """The rules of a step run as one statement. So each is run again alone, on the finished relations, and the step's
    time is shared out in proportion. The evaluation must have kept all its relations.
    """
    plan = evaluation.plan
    costs: dict[Origin, Cost] = defaultdict(Cost)
    own = {rule.origin for it in plan.source.relations.values() for rule in it.rules if rule.origin.span != it.span}
    for step in plan.steps:
        replays = [(rule, _replay(rule, evaluation)) for rule in step.stratum.rules if rule.origin in own]
        total = sum(replay.seconds for _, replay in replays)
        for rule, replay in replays:
            costs[rule.origin].seconds += evaluation.seconds[step.stratum.names[0]] * replay.seconds / total
            if roles_of(rule.head.relation) <= HOLDS_RESULTS and not _only_passes_on(rule):
                costs[rule.origin].rows += replay.rows
    return costs


def _only_passes_on(rule: Rule) -> bool:
    """The rows of a closure's first step were counted there."""
    read = [atom.relation for atom in positive_atoms(rule.body)]
    return any(Role.STEP in roles_of(name) for name in read) and not any(
        roles_of(it) <= HOLDS_RESULTS - {Role.STEP} for it in read
    )


def _replay(rule: Rule, evaluation: Evaluation) -> Cost:
    relation = replace(evaluation.catalog.relations[rule.head.relation], rules=(rule,), repeats="merge")
    names = evaluation.catalog.columns(relation.name)
    is_packed = "bit_or" in relation.folds.values()
    rows = f"coalesce(sum(bit_count({names[-1]})), 0)" if is_packed else "count(*)"
    started = perf_counter()
    with worded("timing a rule", rule.origin.span):
        found = count_of(evaluation.connection, f"SELECT {rows} FROM ({derived_query(relation, evaluation.catalog)})")
    return Cost(perf_counter() - started, found)
