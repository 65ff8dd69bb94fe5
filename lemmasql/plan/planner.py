"""Turns each stratum into a step, and recursion into semi-naive rounds.

The naive way to a fixpoint applies every rule to all the known rows until nothing new appears. That derives each row
again in every later round. The semi-naive way rests on one observation: a derivation is new only if one of its premises
is. So each round joins only against the *delta*, the rows that the round before it found.

    path(X, Y) :- edge(X, Y).                      edge: (1, 2) (2, 3) (3, 4)
    path(X, Z) :- path(X, Y), edge(Y, Z).

    round   joins                  delta of path
    0       edge                   (1, 2) (2, 3) (3, 4)
    1       delta path, edge       (1, 3) (2, 4)
    2       delta path, edge       (1, 4)
    3       delta path, edge       nothing, so the fixpoint is reached

A rule with several recursive atoms gets one *variant* for each, in which that atom reads the delta. The atoms before
it read all the rows (NEW), and those after it only the rows from before the delta (OLD). A derivation with several
fresh premises is then found by exactly one variant, that of its last fresh premise.
"""

from __future__ import annotations

from collections.abc import Iterator

from lemmasql.analysis.logic import Check, Logic, Relation
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.plan.nodes import Assign, Computation, Fixpoint, Join, Load, Merge, Step, Strategy, Table, Verify, Version
from lemmasql.plan.termination import inventing_rule
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Atom, Body, Rule, Selection, Var
from lemmasql.syntax.walk import variables


def plan_steps(logic: Logic, source: Logic) -> tuple[Step, ...]:
    """`source` is the same program at an earlier stage, in which checks still have the user's variables."""
    checks = {check.relation: check for check in logic.checks}
    steps: list[Step] = []
    for stratum in stratify(logic):
        selections = tuple(each for each in logic.selections if each.relation in stratum.members)
        steps.append(_plan_selective(stratum, selections) if selections else plan_stratum(stratum))
        if check := checks.get(stratum.names[0]):
            steps.append(_plan_check(check, logic, source))
    return tuple(steps)


def plan_stratum(stratum: Stratum) -> Computation:
    if stratum.is_recursive:
        merges = tuple(_plan_merge(relation, stratum) for relation in stratum.relations)
        return Fixpoint(merges, inventing=inventing_rule(stratum))
    (relation,) = stratum.relations
    return Load(relation) if relation.is_base else Assign(relation, tuple(map(plan_join, relation.rules)))


def _plan_selective(stratum: Stratum, selections: tuple[Selection, ...]) -> Fixpoint:
    """A selection looks for dominated rows by itself, so no merge finds or reads them."""
    dominated = {selection.dominated for selection in selections}
    merges = []
    for relation, seeds, variants in (_plan_merge(relation, stratum) for relation in stratum.relations):
        kept = (join for join in variants if dominated.isdisjoint((relation.name, join.driver)))
        merges.append(Merge(relation, seeds, tuple(kept)))
    return Fixpoint(tuple(merges), Strategy.LOOP, inventing=inventing_rule(stratum), selections=selections)


def plan_join(rule: Rule) -> Join:
    return Join(rule, join_order(rule.body))


def join_order(body: Body) -> tuple[int, ...]:
    """Atoms go first, each after one that it shares a variable with if there is one. The rest keeps its order."""
    pending = {position: variables(literal) for position, literal in enumerate(body) if isinstance(literal, Atom)}
    others = [position for position in range(len(body)) if position not in pending]
    order: list[int] = []
    bound: set[Var] = set()
    while pending:
        order.append(next((position for position, own in pending.items() if own & bound), next(iter(pending))))
        bound |= pending.pop(order[-1])
    return (*order, *others)


def _plan_merge(relation: Relation, stratum: Stratum) -> Merge:
    seeds = (plan_join(rule) for rule in relation.rules if not stratum.recursive_positions(rule))
    variants = (variant for rule in relation.rules for variant in _delta_variants(rule, stratum))
    return Merge(relation, tuple(seeds), tuple(variants))


def _delta_variants(rule: Rule, stratum: Stratum) -> Iterator[Join]:
    names = {n: atom.relation for n in stratum.recursive_positions(rule) if isinstance(atom := rule.body[n], Atom)}
    order = join_order(rule.body) if names else ()
    for changed in names:
        versions = (Version.NEW if n < changed else Version.DELTA if n == changed else Version.OLD for n in names)
        yield Join(rule, order, tuple(zip(names, map(Table, names.values(), versions), strict=True)))


def _plan_check(check: Check, logic: Logic, source: Logic) -> Verify:
    head = (source if check.relation in source.relations else logic).relations[check.relation].rules[0].head
    names = tuple(written(term.name) if isinstance(term, Var) else "" for term in head.args)
    return Verify(check, logic.relations[check.relation].columns, names)
