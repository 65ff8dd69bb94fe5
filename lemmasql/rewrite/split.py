"""Splits a body where variables drop out, so that the rest of it is joined once for each distinct remainder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from operator import eq

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import Context
from lemmasql.rewrite.draft import Draft
from lemmasql.syntax.names import Role, written
from lemmasql.syntax.tree import Atom, Bind, Const, Literal, Not, Rule, Test, Var
from lemmasql.syntax.walk import bound_variables, occurrences, ordered_variables, positive_atoms, variables

MANY_JOINS = 6  # on variables that the head lacks: each can multiply the solutions
SHORT_BODY = 4
MOST_STARTS = 40


def project_filters(logic: Logic, context: Context) -> Logic:
    """In `p(X) :- a(X, _), b(X, _)`, each atom reads a projection, so that the wildcards do not multiply."""
    draft = Draft(logic)
    projections: dict[tuple[object, ...], str] = {}

    def project(atom: Atom, rule: Rule, uses: Counter[Var]) -> Atom:
        live = [var for var in ordered_variables(atom) if uses[var] > atom.args.count(var)]
        others = variables(tuple(other for other in positive_atoms(rule.body) if other is not atom))
        if len(live) == len(variables(atom)) or not others or not others.issuperset(live):
            return atom
        if not context.choose("semijoin", rule.head.relation, f"`{written(atom.relation)}` only filters its rows"):
            return atom
        shape = (
            atom.relation,
            *(arg if isinstance(arg, Const) else (atom.args.index(arg), arg in live) for arg in atom.args),
        )
        if shape not in projections:
            projections[shape] = draft.define(atom.relation, "some", live, (atom,), rule.origin).relation
        return Atom(projections[shape], tuple(live))

    def change(rule: Rule, _stratum: Stratum) -> list[Rule]:
        if _stays_whole(logic.relations[rule.head.relation]):
            return [rule]
        uses, body = Counter(occurrences(rule)), list(rule.body)
        for position, literal in enumerate(rule.body):
            if isinstance(literal, Atom):
                body[position] = project(literal, Rule(rule.head, tuple(body), rule.origin), uses)
        return [Rule(rule.head, tuple(body), rule.origin)]

    return draft.rewrite_rules(change)


def split_bodies(logic: Logic, context: Context) -> Logic:
    """Other bodies stay whole, since DuckDB orders their joins with the true sizes at hand."""
    draft, weights = Draft(logic), context.weights(logic)

    def change(rule: Rule, stratum: Stratum) -> list[Rule]:
        joins = positive_atoms(rule.body)
        if len(joins) < 3 or _stays_whole(logic.relations[rule.head.relation]):
            return [rule]
        recursive = [atom for atom in joins if atom.relation in stratum.names]
        in_atoms = Counter(var for atom in joins for var in variables(atom))
        inner = [var for var, count in in_atoms.items() if count > 1 and var not in variables(rule.head)]
        is_walk = len(inner) >= 3 and max(Counter(atom.relation for atom in joins).values()) > 3
        is_chained = (
            len(recursive) > 1 and len(joins) <= SHORT_BODY and all(len(variables(atom)) <= 2 for atom in joins)
        )
        if not inner or not context.forced.get("split", is_chained or is_walk or len(inner) >= MANY_JOINS):
            return [rule]
        orders = (_order(start, joins, rule, stratum, weights) for start in (recursive or joins)[:MOST_STARTS])
        shortened = _split(
            draft, rule, min(orders, key=lambda pair: pair[0])[1], set(inner), 1 if recursive or is_walk else 2
        )
        if shortened.body != rule.body:
            context.choose("split", rule.head.relation, "its long body is joined in steps, each without repeats")
        return [shortened]

    return draft.rewrite_rules(change)


def _stays_whole(relation: Relation) -> bool:
    """A timeline's rules were split before they got their intervals."""
    return relation.counts_solutions or relation.is_timeline


def _order(
    start: Atom, joins: Sequence[Atom], rule: Rule, stratum: Stratum, weights: Mapping[str, int]
) -> tuple[float, list[Atom]]:
    """Greedily keeps few variables alive, and puts finished relations before growing ones."""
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
        growing = sum(it.relation in stratum.names for it in order)
        cost += 8 ** len(live) * (1 + growing) * (1 + weights[atom.relation]) ** (0.1 / len(order))
    # Other things equal, the last atom is one that hands a column to the same place in the head, as that can be packed.
    hands_on = order[-1].relation == rule.head.relation and any(map(eq, order[-1].args, rule.head.args))
    return cost * (0.9 if hands_on else 1), order


def _split(draft: Draft, rule: Rule, order: list[Atom], inner: set[Var], dropped_per_step: int) -> Rule:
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
            step = [draft.define(rule.head.relation, Role.JOIN, live, tuple(body), rule.origin)]
    if len(step) >= len(order) - 1 and all(atom in step for atom in order[:-1]):
        return rule
    body = sorted([*step, order[-1]], key=lambda item: not isinstance(item, Atom))
    return Rule(rule.head, (*body, *rest), rule.origin)
