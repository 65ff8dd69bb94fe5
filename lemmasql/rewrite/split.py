"""Splits a body where variables drop out, so that the rest of it is joined once for each distinct remainder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from operator import eq

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import PassContext
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax.names import Role, written
from lemmasql.syntax.tree import Atom, Bind, Const, Literal, Not, Rule, Test, Var
from lemmasql.syntax.walk import bound_variables, occurrences, ordered_variables, positive_atoms, variables

MANY_JOINS = 6  # This counts join variables that the head lacks, since each can multiply the solutions.
SHORT_BODY = 4
MOST_STARTS = 40


def project_filters(logic: Logic, context: PassContext) -> Logic:
    """Let an atom that only filters read a projection, so that its wildcards do not multiply the solutions.

    >>> preview(project_filters, "bought(1, 2). sold(1, 3). trader(X) :- bought(X, _), sold(X, _).")
    trader(X) :- bought#some(X), sold#some(X).
    bought#some(X) :- bought(X, _).
    sold#some(X) :- sold(X, _).
    """
    editor = Editor(logic)
    projections: dict[tuple[object, ...], str] = {}

    def project(atom: Atom, rule: Rule, uses: Counter[Var]) -> Atom:
        live = [var for var in ordered_variables(atom) if uses[var] > atom.args.count(var)]
        others = variables(tuple(other for other in positive_atoms(rule.body) if other is not atom))
        if len(live) == len(variables(atom)) or not others or not others.issuperset(live):
            return atom
        if not context.choose("semijoin", rule.head.relation, f"`{written(atom.relation)}` only filters its rows"):
            return atom
        args = (arg if isinstance(arg, Const) else (atom.args.index(arg), arg in live) for arg in atom.args)
        shape = (atom.relation, *args)
        if shape not in projections:
            projections[shape] = editor.define(atom.relation, "some", live, (atom,), rule.origin).relation
        return Atom(projections[shape], tuple(live))

    def change(rule: Rule, _stratum: Stratum) -> Rule:
        if _stays_whole(logic.relations[rule.head.relation]):
            return rule
        uses, body = Counter(occurrences(rule)), list(rule.body)
        for position, literal in enumerate(rule.body):
            if isinstance(literal, Atom):
                body[position] = project(literal, Rule(rule.head, tuple(body), rule.origin), uses)
        return Rule(rule.head, tuple(body), rule.origin)

    return editor.rewrite_rules(change)


def split_bodies(logic: Logic, context: PassContext) -> Logic:
    """Join long walks, and chains of recursive atoms, in steps. DuckDB orders other joins better, knowing true sizes.

    >>> preview(split_bodies, "e(1, 2). far(A, E) :- e(A, B), e(B, C), e(C, D), e(D, E).")
    far(A, E) :- far#join2(A, D), e(D, E).
    far#join(A, C) :- e(A, B), e(B, C).
    far#join2(A, D) :- far#join(A, C), e(C, D).
    """
    editor, weights = Editor(logic), context.weights(logic)

    def change(rule: Rule, stratum: Stratum) -> Rule:
        joins = positive_atoms(rule.body)
        if len(joins) < 3 or _stays_whole(logic.relations[rule.head.relation]):
            return rule
        recursive = [atom for atom in joins if atom.relation in stratum.names]
        in_atoms = Counter(var for atom in joins for var in variables(atom))
        inner = [var for var, count in in_atoms.items() if count > 1 and var not in variables(rule.head)]
        is_walk = len(inner) >= 3 and max(Counter(atom.relation for atom in joins).values()) > 3
        is_binary = all(len(variables(atom)) <= 2 for atom in joins)
        is_chained = len(recursive) > 1 and len(joins) <= SHORT_BODY and is_binary
        if not inner or not context.forced.get("split", is_chained or is_walk or len(inner) >= MANY_JOINS):
            return rule
        orders = (_order(start, joins, rule, stratum, weights) for start in (recursive or joins)[:MOST_STARTS])
        _, order = min(orders, key=lambda pair: pair[0])
        shortened = _split(editor, rule, order, set(inner), dropped_per_step=1 if recursive or is_walk else 2)
        if shortened.body != rule.body:
            context.choose("split", rule.head.relation, "its long body is joined in steps, each without repeats")
        return shortened

    return editor.rewrite_rules(change)


def _stays_whole(relation: Relation) -> bool:
    """A total needs every solution, and a timeline's rules were already split before they got their intervals."""
    return relation.counts_solutions or relation.is_timeline


def _order(
    start: Atom, joins: Sequence[Atom], rule: Rule, stratum: Stratum, weights: Mapping[str, int]
) -> tuple[float, list[Atom]]:
    """A join order from `start`, and its cost. It greedily keeps few variables live, and puts recursive atoms late."""
    own = {id(atom): variables(atom) for atom in joins}
    kept = variables((rule.head, *(literal for literal in rule.body if isinstance(literal, Bind))))
    waiting = Counter(var for atom in joins for var in own[id(atom)])
    order: list[Atom] = []
    pending, live, cost = list(joins), set[Var](), 0.0

    def after(atom: Atom) -> set[Var]:
        return {var for var in live | own[id(atom)] if var in kept or waiting[var] > (var in own[id(atom)])}

    def merit(atom: Atom) -> tuple[bool, int, bool, int]:
        return not own[id(atom)] & live, len(after(atom)), atom.relation in stratum.names, weights[atom.relation]

    while pending:
        atom = min(pending, key=merit) if order else start
        live = after(atom)
        waiting.subtract(own[id(atom)])
        order.append(atom)
        pending = [other for other in pending if other is not atom]
        growing = sum(joined.relation in stratum.names for joined in order)
        cost += 8 ** len(live) * (1 + growing) * (1 + weights[atom.relation]) ** (0.1 / len(order))
    # Other things equal, the last atom is one that carries a column to the head, because that can be packed.
    carries = order[-1].relation == rule.head.relation and any(map(eq, order[-1].args, rule.head.args))
    return cost * (0.9 if carries else 1), order


def _split(editor: Editor, rule: Rule, order: list[Atom], inner: set[Var], dropped_per_step: int) -> Rule:
    """Join the atoms in order, and start a new step wherever enough `inner` variables are no longer needed."""
    step: list[Literal] = []
    rest = [literal for literal in rule.body if not isinstance(literal, Atom)]
    bound = set(bound_variables(rule.body))
    for position, atom in enumerate(order[:-1]):
        step.append(atom)
        known = set(bound_variables(step))
        ready = [item for item in rest if isinstance(item, Test | Not) and variables(item) & bound <= known]
        step, rest = step + ready, [item for item in rest if item not in ready]
        later = variables((rule.head, *order[position + 1 :], *rest))
        if len((known - later) & inner) >= dropped_per_step:
            live = [var for var in bound_variables(step) if var in later]
            body = sorted(step, key=lambda item: not isinstance(item, Atom))
            step = [editor.define(rule.head.relation, Role.JOIN, live, tuple(body), rule.origin)]
    if len(step) >= len(order) - 1 and all(atom in step for atom in order[:-1]):
        return rule
    body = sorted([*step, order[-1]], key=lambda item: not isinstance(item, Atom))
    return Rule(rule.head, (*body, *rest), rule.origin)
