"""Recognises a transitive closure however it is written, and makes it linear in the better direction."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import LARGE_ROWS, PassContext
from lemmasql.rewrite.editor import Editor, deriving
from lemmasql.rewrite.matching import alike
from lemmasql.syntax.names import Role
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Call, Rule, Var
from lemmasql.syntax.walk import atoms, occurrences, positive_atoms, rename_relations, variables, walk

ASSOCIATIVE = {"+", "souffle.add", "least", "greatest"}


class Composition(NamedTuple):
    """`p(X, Z) :- p(X, Y), p(Y, Z)`: the two `sides` are its atoms, and each gives the head one of the `ends`."""

    rule: Rule
    sides: tuple[Atom, Atom]
    ends: tuple[list[int], list[int]]


def linearise_closures(logic: Logic, context: PassContext) -> Logic:
    """Extend a closure by one step at a time, rather than join it with itself.

    >>> preview(linearise_closures, "edge(1, 2). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), path(Y, Z).")
    path(X, Y) :- path#step(X, Y).
    path(X, Z) :- path(X, Y), path#step(Y, Z).
    path#step(X, Y) :- edge(X, Y).
    """
    editor, weights, goals = Editor(logic), context.weights(logic), set(logic.goals)
    readers: dict[str, list[Rule]] = defaultdict(list)  # The outside ones restrict a closure only if it is no goal.
    for stratum in editor.strata():
        for relation in stratum.relations:
            for name in (name for name in relation.reads if name in stratum.members or name not in goals):
                readers[name] += relation.rules
    for stratum in editor.strata():
        for relation in stratum.relations if stratum.is_recursive and not stratum.relations[0].is_timeline else ():
            name = relation.name
            if composition := next(filter(None, (_composition(rule, relation) for rule in relation.rules)), None):
                if context.choose("linearise", name, "joining a closure with itself finds each path many times"):
                    side = _better_side(composition, stratum, readers[name], logic, weights[name], context)
                    _linearise(editor, relation, composition, side)
            elif composition := _linear_as_composition(relation, stratum):
                pays = _better_side(composition, stratum, readers[name], logic, weights[name], context) == 1
                if context.choose("turn", name, "its closure is cheaper from the other end", pays):
                    base_cases = [rule for rule in relation.rules if not stratum.recursive_positions(rule)]
                    _linearise(editor, relation.with_rules(base_cases), composition, side=1)
    return editor.finish()


def _composition(rule: Rule, relation: Relation) -> Composition | None:
    """The rule as a composition, if it joins two rows of the relation end to end and tests nothing else."""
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
    aggregate = rule.head.args[position]
    return any(
        isinstance(aggregate, Aggregate) and aggregate.args == (literal.var,)
        and literal.term.function in ASSOCIATIVE and len(literal.term.args) == len(values) == 2
        and set(literal.term.args) == values and "float" not in literal.var.type.kind
        for literal in rule.body
        if isinstance(literal, Bind) and isinstance(literal.term, Call)
    )  # fmt: skip


def _linear_as_composition(relation: Relation, stratum: Stratum) -> Composition | None:
    """The non-linear form of `p(X, Y) :- E(X, Y). p(X, Z) :- p(X, Y), E(Y, Z).` Its side 0 is the recursive atom."""
    rules = sorted(relation.rules, key=stratum.recursive_positions)
    recursive_atoms = [len(stratum.recursive_positions(rule)) for rule in rules]
    if len(stratum.relations) > 1 or relation.folds or recursive_atoms != [0, 1]:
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
    return composition if composition and same_types and alike(start.head.args, start.body, args, rest) else None


def _better_side(
    composition: Composition, stratum: Stratum, readers: list[Rule], logic: Logic, weight: int, context: PassContext
) -> int:
    """The side to keep recursive, whose end becomes a carried column.

    The best end is one that readers restrict, since a filter on it can be pushed. Next comes one that packs well.
    """
    name = composition.rule.head.relation
    inside = [rule for rule in readers if rule.head.relation in stratum.members and rule.head.relation != name]
    outside = [rule for rule in readers if rule.head.relation not in stratum.members]

    def merit(end: list[int]) -> tuple[int, int]:
        restricted = sum(
            _restriction(atom, end, rule) for rule in outside for atom in atoms(rule.body) if atom.relation == name
        )
        carried = sum(
            atom.args[end[0]] in rule.head.args and list(walk(rule.body)).count(atom.args[end[0]]) == 1
            for rule in inside
            for atom in positive_atoms(rule.body)
            if atom.relation == name
        )
        return restricted, carried

    first, second = map(merit, composition.ends)
    if first != second:
        return int(second > first)
    if weight < LARGE_ROWS:
        return 0
    left, right = (_distinct_values(end, stratum, logic, context) for end in composition.ends)
    return int(right > 1.5 * left)


def _restriction(atom: Atom, end: list[int], rule: Rule) -> int:
    """How far the rule restricts this end: 2 for a constant or a wildcard, 1 for a filter, and otherwise 0."""
    term = atom.args[end[0]]
    if not isinstance(term, Var) or occurrences(rule).count(term) == 1:
        return 2
    own = variables(tuple(atom.args[position] for position in end))
    return int(any(literal is not atom and variables(literal) and variables(literal) <= own for literal in rule.body))


def _distinct_values(end: list[int], stratum: Stratum, logic: Logic, context: PassContext) -> int:
    """How many values an end has, if the edges are a base relation. The end with more values packs better."""
    for rule in stratum.rules:
        match rule.body:
            case (Atom() as edge,) if logic.relations[edge.relation].is_base and rule.head.args[end[0]] in edge.args:
                return context.statistics.distinct(edge.relation, [edge.args.index(rule.head.args[end[0]])])
    return 0


def _linearise(editor: Editor, relation: Relation, composition: Composition, side: int) -> None:
    rule, step = composition.rule, editor.new_name(relation.name, Role.STEP)
    others = [other for other in relation.rules if other is not rule]
    editor.put(replace(relation, name=step, rules=tuple(deriving(step, other) for other in others)))
    row, origin = relation.atom(), others[0].origin if others else rule.origin
    pairs = zip(rule.head.args, row.args, strict=True)
    head = tuple(replace(term, args=(var,)) if isinstance(term, Aggregate) else var for term, var in pairs)
    start = Rule(replace(row, args=head), (replace(row, relation=step),), origin)
    one_step = rename_relations(composition.sides[1 - side], {relation.name: step})
    editor.put(relation.with_rules([start, replace(rule, body=(composition.sides[side], one_step, *rule.body[2:]))]))
