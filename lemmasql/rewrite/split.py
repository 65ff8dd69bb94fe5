"""Splits a body where variables drop out, so that the rest of it is joined once for each distinct remainder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Sequence
from operator import eq

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import LARGE_ROWS, PassContext
from lemmasql.rewrite.costs import cheapest_order
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax.names import Role, written
from lemmasql.syntax.tree import Atom, Bind, Const, Literal, Not, Rule, Test, Var
from lemmasql.syntax.walk import bound_variables, occurrences, ordered_variables, positive_atoms, variables

MANY_JOINS = 6  # This counts join variables that the head lacks, since each can multiply the solutions.
SHORT_BODY = 4
MOST_STARTS = 40
MANY_SOLUTIONS = 2_000_000
STEP_GROWTH = 8  # Storing a solution costs about as much as this many probes of a hash table.
Rows = Callable[[str], int]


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
    """Where there is no data to measure, join long walks and chains of recursive atoms in steps.

    >>> preview(split_bodies, "e(1, 2). far(A, E) :- e(A, B), e(B, C), e(C, D), e(D, E).")
    far(A, E) :- far#join2(A, D), e(D, E).
    far#join(A, C) :- e(A, B), e(B, C).
    far#join2(A, D) :- far#join(A, C), e(C, D).
    """
    editor, weights = Editor(logic), context.weights(logic)

    def change(rule: Rule, stratum: Stratum) -> Rule:
        if not (inner := _inner_variables(rule, logic.relations[rule.head.relation])):
            return rule
        joins = positive_atoms(rule.body)
        is_walk = len(inner) >= 3 and max(Counter(atom.relation for atom in joins).values()) > 3
        is_long = len(inner) >= MANY_JOINS and _is_acyclic(joins)
        if not context.forced.get("split", _is_chain(rule, stratum) or is_walk or is_long):
            return rule
        return _split_by_form(rule, stratum, inner, weights.__getitem__, editor, context, is_walk)

    return editor.rewrite_rules(change)


def split_by_cost(stratum: Stratum, editor: Editor, context: PassContext) -> None:
    """With measured fan-outs, end a step only where solutions have multiplied and are about to multiply again.

    A recursion has no measured sizes before it runs, so there only a short chain is split, which can then be packed.

    >>> preview(split_by_cost, "e(1, 2). far(A, E) :- e(A, B), e(B, C), e(C, D), e(D, E).", matches=5)
    far(A, E) :- far#join(A, D), e(D, E).
    far#join(A, D) :- e(A, B), e(B, C), e(C, D).
    """

    def rows(name: str) -> int:
        return context.weight(stratum) if name in stratum.members else context.statistics.rows(name)

    def change(rule: Rule, _stratum: Stratum) -> Rule:
        forced = context.forced.get("split")
        if forced is False or not (inner := _inner_variables(rule, editor.relations[rule.head.relation])):
            return rule
        if forced or _is_chain(rule, stratum):
            return _split_by_form(rule, stratum, inner, rows, editor, context, is_walk=True)
        if (
            len(inner) < (2 if context.weight(stratum) >= LARGE_ROWS else 3)
            or len(positive_atoms(rule.body)) < SHORT_BODY
        ):
            return rule
        order = cheapest_order(rule.body, next(iter(stratum.recursive_positions(rule)), None), stratum.members, context)
        joined = [(rule.body[n], size) for n, size in zip(order.positions, order.sizes, strict=True)]
        joins = [(atom, size) for atom, size in joined if isinstance(atom, Atom)]
        sizes, ends = [size for _, size in joins], [0]
        if len(stratum.recursive_positions(rule)) > 1 or (not stratum.is_recursive and max(sizes) < MANY_SOLUTIONS):
            return rule
        for n, size in enumerate(sizes[:-1]):
            if size >= STEP_GROWTH * sizes[ends[-1]] and max(sizes[n + 1 :]) >= STEP_GROWTH / 2 * size:
                ends.append(n)
        return _noted(_split(editor, rule, [atom for atom, _ in joins], inner, 1, ends[1:]), rule, context)

    if not context.levelled:
        editor.rewrite_stratum(stratum, change)


def _inner_variables(rule: Rule, relation: Relation) -> set[Var]:
    """The variables that only join atoms, if the rule may be split."""
    joins = positive_atoms(rule.body)
    if len(joins) < 3 or _stays_whole(relation):
        return set()
    in_atoms = Counter(var for atom in joins for var in variables(atom))
    return {var for var, count in in_atoms.items() if count > 1} - variables(rule.head)


def _is_acyclic(joins: Sequence[Atom]) -> bool:
    """Whether the atoms can be taken off one by one, each sharing with the rest only what a single other one has.

    The atom that closes a cycle is often what keeps its solutions few, so a step without it may have far more rows.
    """
    left = [variables(atom) for atom in joins]
    while len(left) > 1:
        uses = Counter(var for own in left for var in own)
        for position, own in enumerate(left):
            shared, others = {var for var in own if uses[var] > 1}, left[:position] + left[position + 1 :]
            if any(shared <= other for other in others):
                left = others
                break
        else:
            return False
    return True


def _is_chain(rule: Rule, stratum: Stratum) -> bool:
    joins = positive_atoms(rule.body)
    is_short = len(joins) <= SHORT_BODY and all(len(variables(atom)) <= 2 for atom in joins)
    return is_short and len(stratum.recursive_positions(rule)) > 1


def _split_by_form(
    rule: Rule, stratum: Stratum, inner: set[Var], rows: Rows, editor: Editor, context: PassContext, is_walk: bool
) -> Rule:
    joins = positive_atoms(rule.body)
    recursive = [atom for atom in joins if atom.relation in stratum.members]
    orders = (_order(start, joins, rule, stratum, rows) for start in (recursive or joins)[:MOST_STARTS])
    _, order = min(orders, key=lambda pair: pair[0])
    return _noted(
        _split(editor, rule, order, inner, 1 if recursive or is_walk else 2, range(len(order))), rule, context
    )


def _noted(shortened: Rule, rule: Rule, context: PassContext) -> Rule:
    if shortened is not rule:
        context.choose("split", rule.head.relation, "its long body is joined in steps, each without repeats")
    return shortened


def _stays_whole(relation: Relation) -> bool:
    """A total needs every solution, and a timeline's rules were already split before they got their intervals."""
    return relation.counts_solutions or relation.is_timeline


def _order(start: Atom, joins: Sequence[Atom], rule: Rule, stratum: Stratum, rows: Rows) -> tuple[float, list[Atom]]:
    """A join order from `start`, and its cost. It greedily keeps few variables live, and puts recursive atoms late."""
    own = {id(atom): variables(atom) for atom in joins}
    kept = variables((rule.head, *(literal for literal in rule.body if isinstance(literal, Bind))))
    waiting = Counter(var for atom in joins for var in own[id(atom)])
    order: list[Atom] = []
    pending, live, cost = list(joins), set[Var](), 0.0

    def after(atom: Atom) -> set[Var]:
        return {var for var in live | own[id(atom)] if var in kept or waiting[var] > (var in own[id(atom)])}

    def merit(atom: Atom) -> tuple[bool, int, bool, int]:
        return not own[id(atom)] & live, len(after(atom)), atom.relation in stratum.members, rows(atom.relation)

    while pending:
        atom = min(pending, key=merit) if order else start
        live = after(atom)
        waiting.subtract(own[id(atom)])
        order.append(atom)
        pending = [other for other in pending if other is not atom]
        growing = sum(joined.relation in stratum.names for joined in order)
        cost += 8 ** len(live) * (1 + growing) * (1 + rows(atom.relation)) ** (0.1 / len(order))
    # Other things equal, the last atom is one that carries a column to the head, because that can be packed.
    carries = order[-1].relation == rule.head.relation and any(map(eq, order[-1].args, rule.head.args))
    return cost * (0.9 if carries else 1), order


def _split(
    editor: Editor, rule: Rule, order: list[Atom], inner: set[Var], dropped_per_step: int, ends: Container[int]
) -> Rule:
    """Join the atoms in order, and end a step at each of `ends` where enough `inner` variables have dropped out."""
    step: list[Literal] = []
    rest = [literal for literal in rule.body if not isinstance(literal, Atom)]
    bound = set(bound_variables(rule.body))
    for position, atom in enumerate(order[:-1]):
        step.append(atom)
        known = set(bound_variables(step))
        ready = [item for item in rest if isinstance(item, Test | Not) and variables(item) & bound <= known]
        step, rest = step + ready, [item for item in rest if item not in ready]
        later = variables((rule.head, *order[position + 1 :], *rest))
        if position in ends and len((known - later) & inner) >= dropped_per_step:
            live = [var for var in bound_variables(step) if var in later]
            body = sorted(step, key=lambda item: not isinstance(item, Atom))
            step = [editor.define(rule.head.relation, Role.JOIN, live, tuple(body), rule.origin)]
    if len(step) >= len(order) - 1 and all(atom in step for atom in order[:-1]):
        return rule
    body = sorted([*step, order[-1]], key=lambda item: not isinstance(item, Atom))
    return Rule(rule.head, (*body, *rest), rule.origin)
