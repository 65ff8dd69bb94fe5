"""Makes each way that a rule can fail at run time a check of its own.

A function that fails gives null instead of stopping the query. So a rule can be reordered, split and rerun freely, and
no plan can trip over a row that another plan would have filtered out first. Whether a failure matters is asked
afterwards, of the finished relations, by a hidden relation that must be empty. It has the solutions that the rest of
the body accepts and on which the function did fail:

>>> after(add_fault_checks, "team(red, 0). share(T, E) :- team(T, S), E = 100 div S, E > 5, T != blue.")
share#fault(Cause, S) :- team(T, S), T != blue, (100 div S) = null, Cause = if(S = -1, overflow, "division by zero").

`T != blue` stays in the check, which is how a test protects wherever it is written. `E > 5` goes, since it would reject
the very null that we look for. Where a body has several terms that can fail, the null of one could hide the failure of
another in the same way, so the check of each forgives those that come after it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lemmasql.analysis.conversions import convert
from lemmasql.analysis.functions import signature_of
from lemmasql.analysis.logic import Check, Logic, relation_of
from lemmasql.analysis.monotony import check_monotony
from lemmasql.analysis.signatures import BY_ZERO, OVERFLOW, SUM_OVERFLOW
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.analysis.terms import call
from lemmasql.errors import Span
from lemmasql.syntax import types
from lemmasql.syntax.names import Inventor, Role, written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Const, Literal, Not, Rule, Term, Test, Var
from lemmasql.syntax.walk import OURS, bound_variables, branches, fresh, ordered_variables, variables, walk

NEGATIVE_FACTOR = "a negative factor (not supported under a recursive `min` or `max`)"
WIDE_INT = types.decimal(types.MOST_DIGITS, 0)


class Faults:
    """Collects fault checks. They come before those that the program has already, and so are reported first."""

    def __init__(self, logic: Logic) -> None:
        self.logic, self.relations, self.checks = logic, dict(logic.relations), list[Check]()
        self.names = Inventor(self.relations)

    def add(self, rule: Rule, cause: str | Term, shown: Sequence[Var], body: Body, span: Span) -> None:
        name = self.names.invent(written(rule.head.relation), Role.CHECK, "fault")
        named = Bind(fresh("Cause", types.TEXT), Const(cause, types.TEXT) if isinstance(cause, str) else cause)
        self.relations[name] = relation_of(Rule(Atom(name, (named.var, *shown)), (*body, named), rule.origin))
        self.checks.append(Check("fault", name, rule.origin, span if span.text else rule.origin.span))

    def finish(self) -> Logic:
        return replace(self.logic, relations=self.relations, checks=(*self.checks, *self.logic.checks))


def add_fault_checks(logic: Logic) -> Logic:
    faults = Faults(logic)
    for stratum in stratify(logic):
        for rule, factor in dict.fromkeys(check_monotony(stratum).factors):
            is_negative = Test(call("<", convert(factor, factor.type), Const(0, factor.type.required)))
            faults.add(rule, NEGATIVE_FACTOR, _inputs(factor, rule.body), (*rule.body, is_negative), factor.span)
        for rule in stratum.rules:
            for body, term in _faulting_bodies(rule.body):
                faults.add(
                    rule, _cause(term), _inputs(term, body), (*body, *_not_from_faults(rule, stratum)), term.span
                )
    return faults.finish()


def check_sums_in_heads(logic: Logic) -> Logic:
    """A sum of nothing is 0, so a null can only be one that overflowed. Every group counts, whichever are read.

    >>> after(check_sums_in_heads, "paid(ann, 5). spent(Who, sum(X)) :- paid(Who, X).")
    spent#fault(Cause, Who) :- spent(Who, Sum_x), Sum_x = null, Cause = "overflow of a sum".
    """
    faults = Faults(logic)
    for relation in logic.relations.values():
        for position in relation.folds:
            for rule in [rule for rule in relation.rules if _can_overflow(rule.head.args[position])][:1]:
                row = relation.atom()
                keys = ordered_variables(tuple(row.args[key] for key in relation.keys))
                is_lost = Test(_is_null(row.args[position]))
                faults.add(rule, SUM_OVERFLOW, keys, (row, is_lost), rule.head.args[position].span)
    return faults.finish()


def _can_overflow(term: Term) -> bool:
    """A narrow decimal is summed in a wide one, which no number of rows can fill."""
    if not isinstance(term, Aggregate) or term.function != "sum":
        return False
    return term.type.required == types.INT or term.args[0].type.precision == types.MOST_DIGITS


def _not_from_faults(rule: Rule, stratum: Stratum) -> list[Test]:
    """A failure leaves a null for the next round, which is not to blame for what it causes there."""
    read = ordered_variables(tuple(rule.body[position] for position in stratum.recursive_positions(rule)))
    computed = variables(tuple(_fallible(rule.body))) if read else set()
    return [Test(call("not", _is_null(var))) for var in read if var in computed and not var.type.nullable]


def _inputs(term: Term, body: Body) -> list[Var]:
    """The variables of the term, and in place of those that we invented, the user's that are behind them."""
    shown = ordered_variables(term)
    for literal in reversed(body):
        if isinstance(literal, Bind) and literal.var in shown and written(literal.var.name) == OURS:
            shown += ordered_variables(literal.term, subqueries=False)
    bound = bound_variables(body)
    return [var for var in dict.fromkeys(shown) if var in bound and written(var.name) != OURS]


def can_fail(term: Term) -> bool:
    return any(isinstance(node, Call) and signature_of(node).fault for node in branches(term, subqueries=False))


def _fallible(body: Body) -> list[Test | Bind]:
    return [literal for literal in body if isinstance(literal, (Test, Bind)) and can_fail(literal.term)]


def _faulting_bodies(body: Body) -> Iterator[tuple[Body, Term]]:
    """For each term that can fail, the body that holds where it does."""
    fallible = _fallible(body)
    # A solution is reported for the first term that fails on it, so only later terms need forgiving.
    # Bindings keep their order, and equalities go early so that they can stay joins.
    fallible.sort(key=lambda literal: not _is_join(literal, body))
    yield from _overflowing_sums(body, fallible)
    for position, literal in enumerate(fallible):
        rest = _forgiving(_without(body, literal), fallible[position + 1 :])
        yield (*rest, Test(fails(literal.term))), literal.term
    for outer in body:
        inner = outer.term if isinstance(outer, Bind) else outer
        bodies = (inner.body,) if isinstance(inner, Not) else inner.bodies if isinstance(inner, Aggregate) else ()
        for nested in bodies:
            for faulting, term in _faulting_bodies(nested):
                yield (*_without(body, outer), *faulting), term


def _overflowing_sums(body: Body, fallible: Sequence[Test | Bind]) -> Iterator[tuple[Body, Term]]:
    """The check totals again in a wider type, since a pass may turn the null of a sum in a body into 0."""
    sums = [
        item for item in body if isinstance(item, Bind) and _can_overflow(item.term) and item.term.type == types.INT
    ]
    for position, bind in enumerate(sums):
        rest = list(body)
        for later in sums[position:]:  # their nulls must not hide this one
            rest = _without(rest, later)
        rest = _forgiving(rest, fallible)
        if variables(bind.term).intersection(bound_variables(body)) - set(bound_variables(rest)):
            rest = _without(body, bind)  # it needs a value that cannot be forgiven
        wide = Bind(fresh(OURS, WIDE_INT), replace(bind.term, type=WIDE_INT))
        yield (*rest, wide, beyond_int(wide.var)), bind.term


def beyond_int(total: Term) -> Test:
    least, most = (Const(limit, types.INT) for limit in (-(2**63), 2**63 - 1))
    return Test(call("or", call("<", total, least), call(">", total, most)))


def _is_join(literal: Literal, body: Body) -> bool:
    """Whether it is an equality that needs nothing but the atoms."""
    is_equality = isinstance(literal, Test) and isinstance(literal.term, Call) and literal.term.function == "="
    return is_equality and not any(isinstance(other, Bind) and other.var in variables(literal) for other in body)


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
    if isinstance(term, Aggregate):
        return Const(SUM_OVERFLOW, types.TEXT)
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
