"""The other ways in which the facts of a proof hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from copy import copy
from itertools import chain

from lemmasql.explain.answers import Proof
from lemmasql.explain.evidence.goals import Goal
from lemmasql.explain.steps import Step
from lemmasql.explain.why.assembly import Assembly
from lemmasql.explain.why.search import Derivation
from lemmasql.syntax.names import Role, role_of

MOST_EXAMINED = 200  # Each alternative brings more facts, up to a whole recursion, so only the nearest are examined.


def add_alternatives(root: Proof, assembly: Assembly) -> None:
    """An alternative may rest on rows of any level, so it is looked for with the rules exactly as written."""
    search, relations = assembly.search, assembly.evidence.rules.written.relations
    examined: set[str] = set()

    def may_have_some(step: Proof) -> bool:
        relation = relations[step.relation]
        is_plain = bool(relation.rules) and len(relation.folds) < 2 and not search.sql.plan(relation).is_total
        return is_plain and not step.superseded and step.fact not in examined

    while True:
        cells = {built: goal.cells for goal, built in assembly.built.items() if _is_of_this_instant(goal, built)}
        nearest_last = reversed([step for step in root.steps() if step in cells and may_have_some(step)])
        steps = list({step.fact: step for step in nearest_last}.values())[::-1]
        for step in steps[MOST_EXAMINED - len(examined) :]:
            step.more_alternatives = True
        if not (steps := steps[: MOST_EXAMINED - len(examined)]):
            return
        examined.update(step.fact for step in steps)
        asked: dict[str, dict[Goal, Proof]] = defaultdict(dict)
        for step in steps:
            asked[step.relation][Goal(step.relation, None, cells[step][: len(step.row)])] = step
        found: dict[Goal, list[Derivation]] = {}
        for name, goals in asked.items():
            found |= search.derivations(relations[name], list(goals), "some", search.most and search.most + 1)
        search.run(premise for derivation in chain(*found.values()) for premise in derivation.premises)
        assembly.build()
        for goal, derivations in found.items():
            step = asked[goal.relation][goal]
            step.alternatives = _others(step, (assembly.derived_by(goal, [derivation]) for derivation in derivations))
            step.more_alternatives = any(derivation.solutions > len(derivations) for derivation in derivations)


def _is_of_this_instant(goal: Goal, built: object) -> bool:
    return isinstance(built, Proof) and role_of(goal.relation) is not Role.TIMELINE


def _others(step: Proof, candidates: Iterable[Proof]) -> tuple[Proof, ...]:
    def likeness(proof: Proof) -> object:
        return proof.rule, *(part.fact if isinstance(part, Step) else part.text for part in proof.parts)

    others = {likeness(proof): copy(proof) for proof in candidates if likeness(proof) != likeness(step)}
    for other in others.values():
        other.alternatives = ()
        other.circular = any(used.fact == step.fact for used in other.steps(alternatives=False) if used is not other)
    return tuple(sorted(others.values(), key=lambda other: other.circular))
