"""Recognises a transitive closure however it is written, and makes it linear in the better direction."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import WORTHWHILE_ROWS, Context
from lemmasql.rewrite.draft import Draft
from lemmasql.rewrite.matching import alike
from lemmasql.syntax.names import Role
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Call, Rule, Var
from lemmasql.syntax.walk import atoms, occurrences, positive_atoms, rename_relations, variables, walk

ASSOCIATIVE = {"+", "souffle.add", "least", "greatest"}


class Composition(NamedTuple):
    """`p(X, Z) :- p(X, Y), p(Y, Z)`: each atom hands the columns at its `end` to the head."""

    rule: Rule
    sides: tuple[Atom, Atom]
    ends: tuple[list[int], list[int]]


def linearise_closures(logic: Logic, context: Context) -> Logic:
    """`p(X, Z) :- p(X, Y), p(Y, Z)` becomes `p(X, Z) :- p(X, Y), step(Y, Z)`, where `step` has p's other rules."""
    draft, weights = Draft(logic), context.weights(logic)
    for stratum in draft.strata():
        for relation in stratum.relations if stratum.is_recursive and not stratum.relations[0].is_timeline else ():
            if composition := next(filter(None, (_composition(rule, relation) for rule in relation.rules)), None):
                if context.choose(
                    "linearise", relation.name, "joining a closure with itself finds each path many times"
                ):
                    side = _better_side(composition, stratum, logic, weights[relation.name], context)
                    _linearise(draft, relation, composition, side)
            elif turned := _turned_round(relation, stratum):
                composition, written_side = turned
                side = _better_side(composition, stratum, logic, weights[relation.name], context, written_side)
                if context.choose(
                    "turn", relation.name, "its closure is cheaper from the other end", side != written_side
                ):
                    exits = [rule for rule in relation.rules if not stratum.recursive_positions(rule)]
                    _linearise(draft, relation.with_rules(exits), composition, 1 - written_side)
    return draft.finish()


def _composition(rule: Rule, relation: Relation) -> Composition | None:
    match rule.body:
        case (Atom() as left, Atom() as right, *rest) if left.relation == right.relation == relation.name:
            pass
        case _:
            return None
    head = [rule.head.args[position] for position in relation.keys]
    if any(len(variables(tuple(args))) != len(args) for args in (left.args, right.args, head)):
        return None
    if len(rest) != len(relation.folds) or not all(_combines(rule, position) for position in relation.folds):
        return None
    left_end = [n for n in relation.keys if rule.head.args[n] == left.args[n] and left.args[n] not in right.args]
    right_end = [n for n in relation.keys if rule.head.args[n] == right.args[n] and right.args[n] not in left.args]
    shared = [n for n in relation.keys if rule.head.args[n] == left.args[n] == right.args[n]]
    meet = {left.args[n] for n in right_end} == {right.args[n] for n in left_end}
    is_whole = len(left_end) + len(right_end) + len(shared) == len(relation.keys)
    return Composition(rule, (left, right), (left_end, right_end)) if left_end and meet and is_whole else None


def _combines(rule: Rule, position: int) -> bool:
    """Whether the head takes the best of an exact, associative combination of the two atoms' values."""
    values = {atom.args[position] for atom in positive_atoms(rule.body)}
    offered = rule.head.args[position]
    return any(
        isinstance(offered, Aggregate) and offered.args == (literal.var,)
        and literal.term.function in ASSOCIATIVE and len(literal.term.args) == len(values) == 2
        and set(literal.term.args) == values and "float" not in literal.var.type.kind
        for literal in rule.body
        if isinstance(literal, Bind) and isinstance(literal.term, Call)
    )  # fmt: skip


def _turned_round(relation: Relation, stratum: Stratum) -> tuple[Composition, int] | None:
    """For `p(X, Y) :- E(X, Y). p(X, Z) :- p(X, Y), E(Y, Z).`, its non-linear form and the side that recurses."""
    rules = sorted(relation.rules, key=stratum.recursive_positions)
    if len(stratum.relations) > 1 or relation.folds or [len(stratum.recursive_positions(it)) for it in rules] != [0, 1]:
        return None
    start, step = rules
    (position,) = stratum.recursive_positions(step)
    known, rest = step.body[position], step.body[:position] + step.body[position + 1 :]
    assert isinstance(known, Atom)
    carried = [n for n, arg in enumerate(step.head.args) if arg == known.args[n] and arg not in variables(rest)]
    moved = [n for n in relation.keys if n not in carried]
    if not carried or len(carried) != len(moved):
        return None
    edge = dict(zip(carried, (known.args[n] for n in moved), strict=True)) | {n: step.head.args[n] for n in moved}
    args = tuple(edge[n] for n in relation.keys)
    same_types = all(relation.columns[n].type == relation.columns[m].type for n, m in zip(carried, moved, strict=True))
    composition = _composition(Rule(step.head, (known, Atom(relation.name, args)), step.origin), relation)
    return (composition, 0) if composition and same_types and alike(start.head.args, start.body, args, rest) else None


def _better_side(
    composition: Composition, stratum: Stratum, logic: Logic, weight: int, context: Context, otherwise: int = 0
) -> int:
    """The side to keep recursive. Its end is carried: best a restricted one, else one that packs well."""
    name = composition.rule.head.relation
    readers = [rule for it in logic.relations.values() if name in it.reads for rule in it.rules]
    inside = [rule for rule in readers if rule.head.relation in stratum.names and rule.head.relation != name]
    outside = [rule for rule in readers if rule.head.relation not in stratum.names and name not in logic.goals]

    def merit(end: list[int]) -> tuple[int, int]:
        restricted = sum(
            _is_restricted(atom, end, rule) for rule in outside for atom in atoms(rule.body) if atom.relation == name
        )
        handed_on = sum(
            atom.args[end[0]] in rule.head.args and list(walk(rule.body)).count(atom.args[end[0]]) == 1
            for rule in inside
            for atom in positive_atoms(rule.body)
            if atom.relation == name
        )
        return restricted, handed_on

    first, second = map(merit, composition.ends)
    if first != second:
        return int(second > first)
    spreads = [
        _spread(end, stratum, logic, context) if weight >= 20 * WORTHWHILE_ROWS else 0 for end in composition.ends
    ]
    return int(spreads[1] > spreads[0]) if max(spreads) > 1.5 * min(spreads) else otherwise


def _is_restricted(atom: Atom, end: list[int], rule: Rule) -> int:
    """2 for a constant, or a column that nothing reads; 1 for a column that the rule filters."""
    term = atom.args[end[0]]
    if not isinstance(term, Var) or occurrences(rule).count(term) == 1:
        return 2
    own = variables(tuple(atom.args[position] for position in end))
    return int(any(literal is not atom and variables(literal) and variables(literal) <= own for literal in rule.body))


def _spread(end: list[int], stratum: Stratum, logic: Logic, context: Context) -> int:
    """How many values an end has, if the edges are a base relation. Many, which lead to few, pack best."""
    for rule in stratum.rules:
        match rule.body:
            case (Atom() as edge,) if logic.relations[edge.relation].is_base and rule.head.args[end[0]] in edge.args:
                return context.statistics.distinct(edge.relation, [edge.args.index(rule.head.args[end[0]])])
    return 0


def _linearise(draft: Draft, relation: Relation, composition: Composition, side: int) -> None:
    rule, step = composition.rule, draft.name(relation.name, Role.STEP)
    others = [other for other in relation.rules if other is not rule]
    draft.put(
        replace(relation, name=step, rules=tuple(replace(it, head=replace(it.head, relation=step)) for it in others))
    )
    row = relation.atom()
    head = (
        replace(fold, args=(var,)) if isinstance(fold, Aggregate) else var
        for fold, var in zip(rule.head.args, row.args, strict=True)
    )
    start = Rule(
        replace(row, args=tuple(head)), (replace(row, relation=step),), others[0].origin if others else rule.origin
    )
    body = (
        composition.sides[side],
        rename_relations(composition.sides[1 - side], {relation.name: step}),
        *rule.body[2:],
    )
    draft.put(relation.with_rules([start, replace(rule, body=body)]))
