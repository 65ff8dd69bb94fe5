"""Finds the recursions that may never end.

A recursion that only copies values ends, because there are only so many ways to combine them. One that computes new
values from its own results may not, unless it counts towards a bound.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from lemmasql.analysis.internal_functions import RESULTS as INTERNAL
from lemmasql.analysis.strata import Stratum
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Call, Const, Rule, Term, Test, Var
from lemmasql.syntax.walk import variables, walk

STEPS = {"+": 1, "-": -1, "souffle.add": 1, "souffle.sub": -1}
Place = tuple[str, int]  # a relation, and a position in it


def inventing_rule(stratum: Stratum) -> Rule | None:
    """A recursive rule whose head has a value that is computed from the recursion's results, with no bound."""
    for rule in stratum.rules:
        found, invented = _recursive_variables(rule, stratum), set[Var]()
        for bind in (literal for literal in rule.body if isinstance(literal, Bind) and literal.var in found):
            if invented & variables(bind.term) or _computes(bind.term):
                invented.add(bind.var)
        if invented & variables(rule.head) and not _counts_to_a_bound(rule, stratum):
            return rule
    return None


def _recursive_variables(rule: Rule, stratum: Stratum) -> set[Var]:
    """The variables of the recursive atoms, and those that are computed from them."""
    found = variables(tuple(rule.body[position] for position in stratum.recursive_positions(rule)))
    for literal in rule.body:
        if isinstance(literal, Bind) and found & variables(literal.term):
            found.add(literal.var)
    return found


def _computes(term: Term) -> bool:
    """The optimiser's own functions only move values between representations."""
    return any(
        (isinstance(node, Aggregate) and node.function != "#gaps")
        or (isinstance(node, Call) and node.function not in INTERNAL)
        for node in walk(term)
    )


class _Link(NamedTuple):
    """A head's column takes the value of `source` plus `step`. `limits` has 1 for an upper bound, -1 for a lower."""

    source: Place
    step: int
    limits: set[int]


def _counts_to_a_bound(rule: Rule, stratum: Stratum) -> bool:
    """Whether a column of the head steps one way, and meets a bound on every way round the cycle.

    In `tick(X + 1) :- seen(X). seen(X) :- tick(X), X < 9.`, the value is followed back from the head of the first rule
    through `seen` to `tick` again, and passes the bound on its way.
    """
    rules = {relation.name: relation.rules for relation in stratum.relations}

    def comes_round(link: _Link, start: Place, direction: int, is_bounded: bool, seen: set[tuple[Place, bool]]) -> bool:
        is_bounded = is_bounded or direction in link.limits
        relation, position = link.source
        if link.step * direction < 0 or relation == start[0]:
            return link.step * direction >= 0 and link.source == start and is_bounded
        if (link.source, is_bounded) in seen:
            return True
        seen.add((link.source, is_bounded))
        return all(
            any(
                comes_round(earlier, start, direction, is_bounded, seen) for earlier in _links(other, position, stratum)
            )
            for other in rules[relation]
            if stratum.recursive_positions(other)
        )

    return any(
        link.step and comes_round(link, (rule.head.relation, position), 1 if link.step > 0 else -1, False, set())
        for position in range(len(rule.head.args))
        for link in _links(rule, position, stratum)
    )


def _links(rule: Rule, position: int, stratum: Stratum) -> Iterator[_Link]:
    """Each column of a recursive atom that the head's column copies, or moves by a constant."""
    value = before = rule.head.args[position]
    step = 0
    for literal in reversed(rule.body):
        match literal:
            case Bind(var, Var() as other, each=False) if var == before:
                before = other
            case Bind(var, Call(function, (Var() as other, Const(int() as size)))) if var == before:
                if function in STEPS:
                    before, step = other, step + STEPS[function] * size
            case Bind(var, Call("+" | "souffle.add", (Const(int() as size), Var() as other))) if var == before:
                before, step = other, step + size
    found = _recursive_variables(rule, stratum)
    tests = (literal.term for literal in rule.body if isinstance(literal, Test))
    limits = {limit for test in tests for limit in _limits(test, {value, before}, found)}
    for atom in (rule.body[place] for place in stratum.recursive_positions(rule)):
        if isinstance(atom, Atom) and isinstance(before, Var):
            yield from (_Link((atom.relation, n), step, limits) for n, arg in enumerate(atom.args) if arg == before)


def _limits(test: Term, counter: set[Term], found: set[Var]) -> Iterator[int]:
    """1 if the test bounds the counter from above by something that the recursion cannot move, and -1 from below."""
    match test:
        case Call("and", parts):
            for part in parts:
                yield from _limits(part, counter, found)
        case Call("<" | "<=" | ">" | ">=" as function, (left, right)):
            lower, upper = (left, right) if "<" in function else (right, left)
            for side, bound, direction in ((lower, upper, 1), (upper, lower, -1)):
                if side in counter and not variables(bound) & found:
                    yield direction
