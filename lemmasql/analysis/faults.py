"""Makes each way that a rule can fail at run time a check of its own.

A function that fails gives null, so rules can be reordered, split and rerun freely. The check then looks, on the
finished relations, for a solution that the rest of the body accepts and on which the function did fail.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lemmasql.analysis.conversions import convert
from lemmasql.analysis.functions import signature_of
from lemmasql.analysis.logic import Check, Logic, relation_of
from lemmasql.analysis.monotony import check_monotony
from lemmasql.analysis.signatures import BY_ZERO, OVERFLOW
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.analysis.terms import call
from lemmasql.errors import Span
from lemmasql.syntax import types
from lemmasql.syntax.names import Role, invent, written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Const, Literal, Not, Rule, Term, Test, Var
from lemmasql.syntax.walk import OURS, fresh, ordered_variables, variables, walk

NEGATIVE_FACTOR = "a negative factor (not supported under a recursive `min` or `max`)"


def add_fault_checks(logic: Logic) -> Logic:
    relations, checks = dict(logic.relations), []

    def add(rule: Rule, body: Body, term: Term, cause: Term) -> None:
        name = invent(written(rule.head.relation), Role.CHECK, "fault", relations)
        var = fresh("Cause", types.TEXT)
        shown = [var for var in _inputs(term, body) if written(var.name) != OURS]
        relations[name] = relation_of(Rule(Atom(name, (var, *shown)), (*body, Bind(var, cause)), rule.origin))
        checks.append(Check("fault", name, rule.origin, _span(term, rule)))

    for stratum in stratify(logic):
        for rule, factor in dict.fromkeys(check_monotony(stratum).factors):
            is_negative = Test(call("<", convert(factor, factor.type), Const(0, factor.type.required)))
            add(rule, (*rule.body, is_negative), factor, Const(NEGATIVE_FACTOR, types.TEXT))
        for rule in stratum.rules:
            for body, term in _faulting_bodies(rule.body):
                add(rule, (*body, *_not_from_faults(rule, stratum)), term, _cause(term))
    return replace(logic, relations=relations, checks=(*checks, *logic.checks))


def _not_from_faults(rule: Rule, stratum: Stratum) -> list[Test]:
    """A failure leaves a null for the next round, which is not to blame for what it causes there."""
    read = ordered_variables(tuple(rule.body[position] for position in stratum.recursive_positions(rule)))
    computed = variables(tuple(it for it in rule.body if isinstance(it, Test | Bind) and can_fail(it.term)))
    return [Test(call("not", _is_null(var))) for var in read if var in computed and not var.type.nullable]


def _span(term: Term, rule: Rule) -> Span:
    return term.span if term.span.text else rule.origin.span


def _inputs(term: Term, body: Body) -> list[Var]:
    """The variables of the term, and those behind the variables that we invented."""
    shown = ordered_variables(term)
    for literal in reversed(body):
        if isinstance(literal, Bind) and literal.var in shown and written(literal.var.name) == OURS:
            shown += ordered_variables(literal.term, subqueries=False)
    return list(dict.fromkeys(shown))


def can_fail(term: Term) -> bool:
    return any(isinstance(node, Call) and signature_of(node).fault for node in walk(term, subqueries=False))


def _faulting_bodies(body: Body) -> Iterator[tuple[Body, Term]]:
    """For each term that can fail, the body that holds where it does."""
    fallible = [literal for literal in body if isinstance(literal, Test | Bind) and can_fail(literal.term)]
    # A solution is reported for the first term that fails on it, so only later terms need forgiving.
    # Bindings keep their order, and equalities go early so that they can stay joins.
    fallible.sort(
        key=lambda it: 0 if isinstance(it, Test) and _is_equality(it.term) and _is_independent(it, body) else 1
    )
    for position, literal in enumerate(fallible):
        rest = _forgiving(_without(body, literal), fallible[position + 1 :])
        yield (*rest, Test(fails(literal.term))), literal.term
    for outer in body:
        inner = outer.term if isinstance(outer, Bind) else outer
        bodies = (inner.body,) if isinstance(inner, Not) else inner.bodies if isinstance(inner, Aggregate) else ()
        for nested in bodies:
            for faulting, term in _faulting_bodies(nested):
                yield (*_without(body, outer), *faulting), term


def _is_equality(term: Term) -> bool:
    return isinstance(term, Call) and term.function == "="


def _is_independent(test: Test, body: Body) -> bool:
    return not any(isinstance(literal, Bind) and literal.var in variables(test) for literal in body)


def _without(body: Sequence[Literal], dropped: Literal) -> list[Literal]:
    """The body less one literal, and less all that needs the value it binds."""
    unknown = {dropped.var} if isinstance(dropped, Bind) else set()
    kept = []
    for literal in body:
        if literal is not dropped and not unknown & variables(literal):
            kept.append(literal)
        elif isinstance(literal, Bind):
            unknown.add(literal.var)
    return kept


def _forgiving(body: list[Literal], others: Sequence[Test | Bind]) -> list[Literal]:
    """The body, changed so that it does not reject a solution merely because one of the other terms failed."""
    failures: dict[Var, list[Term]] = {}
    forgiving: list[Literal] = []
    for literal in body:
        excuses = [failure for var in variables(literal) for failure in failures.get(var, ())]
        if isinstance(literal, Test | Bind) and any(literal is other for other in others):
            excuses.append(fails(literal.term))
        match literal:
            case Test() if excuses:
                literal = Test(call("or", literal.term, *dict.fromkeys(excuses)))
            case Bind() if excuses and (literal.each or isinstance(literal.term, Aggregate)):
                return _forgiving(_without(body, literal), others)
            case Bind() if excuses:
                failures[literal.var] = excuses
        forgiving.append(literal)
    return forgiving


def _is_null(term: Term) -> Term:
    return Call("is_null", (term,), types.BOOL)


def _any(conditions: Sequence[Term]) -> Term:
    return conditions[0] if len(conditions) == 1 else call("or", *conditions)


def _failed_here(term: Call) -> Term:
    present = (call("not", _is_null(arg)) for arg in term.args if arg.type.nullable or can_fail(arg))
    return call("and", _is_null(term), *present)


def fails(term: Term) -> Term:
    """The condition under which a function in the term fails where its value is needed."""
    assert isinstance(term, Call)
    signatures = [signature_of(node) for node in walk(term) if isinstance(node, Call)]
    if all(each.strict and not each.generates for each in signatures) and not term.type.nullable:
        return _is_null(term)
    inner = [fails(arg) for arg in term.args if can_fail(arg)]
    match term.function, term.args:
        case "if", (condition, *branches):
            chosen = call("if", condition, *(fails(b) if can_fail(b) else Const(False, types.BOOL) for b in branches))
            return _any([*([fails(condition)] if can_fail(condition) else []), chosen])
        case "coalesce", (first, *rest) if any(map(can_fail, rest)):  # a value protects those after it
            later = call("and", _is_null(first), fails(call("coalesce", *rest) if rest[1:] else rest[0]))
            return _any([*([fails(first)] if can_fail(first) else []), later])
        case "or" | "and", _:  # an arm that decides the whole protects the others
            decisive = [arg if term.function == "or" else call("not", arg) for arg in term.args]
            sound = [_sound(arm, arg) for arm, arg in zip(decisive, term.args, strict=True)]
            return call("and", _any(inner), call("not", _any(sound)))
    return _any([*inner, *([_failed_here(term)] if signature_of(term).fault else [])])


def _sound(condition: Term, term: Term) -> Term:
    return call("and", condition, call("not", fails(term))) if can_fail(term) else condition


def _cause(term: Term) -> Term:
    calls = [node for node in walk(term) if isinstance(node, Call) and signature_of(node).fault]
    cause = _own_cause(calls[0])
    if len(set(map(_own_cause, calls))) > 1:
        for inner in calls[1:]:
            cause = call("if", _failed_here(inner), _own_cause(inner), cause)
    return cause


def _own_cause(term: Call) -> Term:
    cause = Const(signature_of(term).fault, types.TEXT)
    if cause.value != BY_ZERO or term.type.kind != "int":
        return cause
    by_minus_one = call("=", term.args[1], Const(-1, types.INT))  # the least int has no opposite
    return call("if", by_minus_one, Const(OVERFLOW, types.TEXT), cause)
