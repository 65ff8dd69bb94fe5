"""Turns a body as written into conjunctions in which every variable is bound before it is used."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from itertools import chain, product
from math import prod

from lemmasql.analysis.matching import has_fields, taken_apart
from lemmasql.analysis.scopes import bindings, bound_by, match_in, needs, preference
from lemmasql.errors import Diagnostic, RuleError, did_you_mean
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Const, Literal, Not, Or, Rank, Term, Test, Var
from lemmasql.syntax.walk import (
    OURS,
    Node,
    bound_variables,
    fresh,
    is_subquery,
    map_children,
    occurrences,
    variables,
    walk,
)

MOST_ALTERNATIVES = 1024


def conjunctions(body: Body, uses: tuple[Term, ...], outer: Set[Var] = frozenset(), level: int = 0) -> list[Body]:
    """One ordered conjunction for each way through the body's disjunctions. Each binds the variables of `uses`."""
    return [_schedule(_flatten(each), uses, outer, level) for each in _alternatives(body, outer, level)]


def count_alternatives(body: Body) -> int:
    return prod(sum(map(count_alternatives, literal.arms)) for literal in body if isinstance(literal, Or))


def name_terms(terms: tuple[Term, ...]) -> tuple[tuple[Term, ...], Body]:
    """Variables in place of the terms that compute something, and the equations that define them."""
    names = tuple(term if isinstance(term, (Var, Const)) else _stand_in(term) for term in terms)
    return names, tuple(_equation(name, term) for name, term in zip(names, terms, strict=True) if name is not term)


def _stand_in(term: Term) -> Var:
    return fresh(OURS, span=term.span)


def _equation(name: Term, term: Term) -> Test:
    return Test(Call("=", (name, term), span=term.span))


def _alternatives(body: Body, outer: Set[Var], level: int) -> list[Body]:
    if Or not in map(type, body):
        return [body]
    choices: list[list[Body]] = []
    remaining = list(body)
    for literal in body:
        if not isinstance(literal, Or):
            choices.append([(literal,)])
            continue
        others = [other for other in remaining if other is not literal]
        if _only_filters(literal) and variables(literal) <= bound_by(tuple(others), outer, level):
            remaining = others
            choices.append([(Test(_condition(literal)),)])
        else:
            choices.append([each for arm in literal.arms for each in _alternatives(arm, outer, level)])
        if prod(map(len, choices)) > MOST_ALTERNATIVES:
            message = f"the disjunctions of this body combine in more than {MOST_ALTERNATIVES:,} ways"
            raise RuleError(Diagnostic("limit", message, literal.span, "give some of them a relation of their own"))
    return [tuple(chain.from_iterable(choice)) for choice in product(*choices)]


def _only_filters(literal: Literal) -> bool:
    """Whether it reads no relation, and holds no equality that would serve better as a join."""
    for node in walk(literal):
        if isinstance(node, Atom | Aggregate) or (isinstance(node, Call) and has_fields(node)):
            return False
        if isinstance(node, Call) and node.function == "=" and all(map(occurrences, node.args)):
            return False
    return True


def _condition(node: Literal | Body) -> Term:
    match node:
        case Test():
            return node.term
        case (single,):
            return _condition(single)
        case tuple():
            return Call("and", tuple(map(_condition, node)))
        case Or():
            return Call("or", tuple(map(_condition, node.arms)), span=node.span)
        case Not():
            return Call("not", (_condition(node.body),), span=node.span)
    raise AssertionError(node)


def _flatten(body: Body) -> list[Literal]:
    """Give each aggregate, and each computed argument of an atom, a variable and an equation of its own."""
    flat: list[Literal] = []

    def named(term: Term) -> Var:
        # The fields that a pattern leaves out tell solutions apart, as a `_` does.
        var = fresh(span=term.span) if has_fields(term) else _stand_in(term)
        flat.append(_equation(var, term))
        return var

    def lifted(term: Term) -> Term:
        if isinstance(term, Rank):
            remedy = "write `R = rank { ... }` directly in a rule's body, outside `not`, `;` and `{ }`"
            raise RuleError(Diagnostic("misplaced-rank", "a rank cannot stand here", term.span, remedy))
        return named(term) if isinstance(term, Aggregate) else map_children(term, lifted)

    def simple(term: Term) -> Term:
        is_simple = isinstance(term, Var) or (isinstance(term, Const) and term.value is not None)
        return term if is_simple else named(term if isinstance(term, Aggregate) else lifted(term))

    for literal in body:
        change = simple if isinstance(literal, Atom) else lifted
        flat.append(literal if isinstance(literal, Not) else map_children(literal, change))
    return flat


def _schedule(pending: list[Literal], uses: tuple[Term, ...], outer: Set[Var], level: int) -> Body:
    """Atoms come first, then each binding after those that it needs, then the tests and negations."""
    ordered: list[Literal] = [literal for literal in pending if isinstance(literal, Atom)]
    pending = [literal for literal in pending if not isinstance(literal, Atom)]
    bound = {*outer, *bound_variables(ordered)}
    while ready := _ready(pending, bound, level):
        bind, literal = min(ready, key=lambda pair: preference(pair[0])) if ready[1:] else ready[0]
        pending = [other for other in pending if other is not literal]
        ordered.append(Bind(bind.var, _aggregate(bind.term, bound, level), bind.each))
        bound.add(bind.var)
    _refuse_unbound((*pending, *uses), bound, level)
    for literal in pending:
        match literal:
            case Not():
                ordered += _negations(literal, bound, level)
            case Test(Call("=", (known, Aggregate() as total))):  # an aggregate stands only in a binding
                ordered += [Bind(value := _stand_in(total), _aggregate(total, bound, level)), _equation(known, value)]
            case _:
                ordered.append(literal)
    return tuple(ordered)


def _ready(pending: list[Literal], bound: Set[Var], level: int) -> list[tuple[Bind, Literal]]:
    """The bindings that can come next. Where there is none, a match among the `pending` is taken apart in place."""
    while not (ready := [(bind, literal) for literal in pending for bind in bindings(literal, bound, level)]):
        for position, literal in enumerate(pending):
            if isinstance(literal, Test) and (found := match_in(literal, bound, level)):
                pending[position : position + 1] = taken_apart(literal, *found)
                break
        else:
            break
    return ready


def _aggregate(term: Term, bound: Set[Var], level: int) -> Term:
    if not isinstance(term, Aggregate):
        return term
    args, equations = name_terms(term.args)
    bodies = [each for body in term.bodies for each in conjunctions(body + equations, args, bound, level + 1)]
    return replace(term, args=args, bodies=tuple(bodies))


def _negations(negation: Not, bound: Set[Var], level: int) -> list[Literal]:
    """`not (a ; b)` is `not a, not b`."""
    literals: list[Literal] = []
    for body in conjunctions(negation.body, (), bound, level + 1):
        tests_only = all(isinstance(literal, Test) for literal in body)
        literals.append(Test(_condition(Not(body, negation.span))) if tests_only else Not(body, negation.span))
    return literals


def _refuse_unbound(users: tuple[Node, ...], bound: Set[Var], level: int) -> None:
    if not (unbound := needs(users, level) - bound):
        return
    in_reading_order = sorted(occurrences(users), key=lambda var: var.span.start)
    blamed = list(dict.fromkeys(var for var in in_reading_order if var in unbound and written(var.name) != OURS))
    # A variable that an equation would set is innocent, unless all are.
    tests = [user for user in users if isinstance(user, Test)]
    waiting = {var for var in blamed for test in tests if any(bindings(test, unbound - {var} | bound, level))}
    if blamed:
        enclosed = variables(tuple(node for node in walk(users) if is_subquery(node)))
        roots = [var for var in blamed if var not in waiting] or blamed[:1]
        raise RuleError(*(_unbound(var, bound, var in enclosed) for var in roots))


def _unbound(var: Var, bound: Set[Var], is_enclosed: bool) -> Diagnostic:
    name = written(var.name)
    remedy = f"use `{name}` in a positive atom of the body, in every arm of a `;`, or set it with `=`"
    if name == "_":
        remedy = "`_` means any value, so it can only be an argument of an atom in a body"
    elif is_enclosed:
        remedy = f"`not` and `{{ }}` give no values to the rule around them: use `{name}` in an atom outside them too"
    elif len(name) > 2:
        remedy = did_you_mean(name, (written(other.name) for other in bound), remedy)
    return Diagnostic("unsafe", f"nothing gives `{name}` a value", var.span, remedy)
