"""Drops the overflow checks of sums that the size of the inputs shows to be safe.

A check costs more than its own query. That of a sum in a head reads every group, so no filter can move into the
relation, and that of a sum in a body totals it a second time. Yet a million amounts of up to a billion stay far below
64 bits. So we carry two upper bounds up from the inputs: the rows of each relation, and the size of each column's
numbers. What we cannot bound, such as any recursion, counts as infinite and keeps its check.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from math import inf, prod

from lemmasql.analysis.faults import WIDE_INT, beyond_int
from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.signatures import SUM_OVERFLOW
from lemmasql.analysis.strata import stratify
from lemmasql.analysis.terms import call
from lemmasql.rewrite.context import PassContext, Statistics
from lemmasql.syntax import types
from lemmasql.syntax.tree import Aggregate, Bind, Body, Call, Const, Term, Test
from lemmasql.syntax.walk import contributed, positive_atoms, walk

SAFE = 2.0**62  # This leaves room for the rounding of our own arithmetic, which is in floats.
Sizes = dict[Term, float]  # how far from 0 each variable can be


def drop_safe_sum_checks(logic: Logic, context: PassContext) -> Logic:
    """Drop each check that looks for the overflow of a sum that cannot overflow.

    >>> from lemmasql.rewrite.tidy import drop_orphans
    >>> preview(lambda logic, context: drop_orphans(drop_safe_sum_checks(logic, context), context), '''
    ...     paid(ann, 5). spent(Who, sum(X)) :- paid(Who, X). output spent.''')
    % spent#fault is dropped
    """
    rules = {check: logic.relations[check.relation].rules for check in logic.checks if check.kind == "fault"}
    checks = [check for check in rules if Const(SUM_OVERFLOW, types.TEXT) in walk(rules[check])]
    if not checks:
        return logic
    bounds, needed = _Bounds(context.statistics), logic.needed_for(check.relation for check in checks)
    for stratum in stratify(logic):
        if not stratum.is_recursive and stratum.names[0] in needed:
            bounds.add(stratum.relations[0])
    safe = {check for check in checks if all(bounds.never_holds(rule.body) for rule in rules[check])}
    return replace(logic, checks=tuple(check for check in logic.checks if check not in safe))


class _Bounds:
    """No bound is below 1, since 0 times infinity is no number."""

    def __init__(self, statistics: Statistics) -> None:
        self.statistics = statistics
        self.rows: dict[str, float] = defaultdict(lambda: inf)
        self.sizes: dict[tuple[str, int], float] = defaultdict(lambda: inf)
        self.sums: set[tuple[str, int]] = set()  # the columns that are null only if a sum has overflowed

    def add(self, relation: Relation) -> None:
        name, rules = relation.name, relation.rules
        if relation.is_timeline:  # It can have more rows than solutions.
            return
        self.rows[name] = 1.0 + (self.statistics.rows(name) if relation.is_base else 0)
        self.rows[name] += sum(self.solutions(rule.body) for rule in rules)
        for position in (n for n, column in enumerate(relation.columns) if column.type.kind == "int"):
            if relation.is_base:
                self.sizes[name, position] = max(1.0, *map(abs, self.statistics.bounds(name, position) or [inf]))
            elif rules:
                terms = [(rule.head.args[position], rule.body) for rule in rules]
                self.sizes[name, position] = self.aggregated(relation.folds.get(position, "max"), terms, {})
        self.sums |= {(name, position) for position, function in relation.folds.items() if function == "sum"}

    def solutions(self, body: Body) -> float:
        generates = any(isinstance(literal, Bind) and literal.each for literal in body)
        return inf if generates else prod(self.rows[atom.relation] for atom in positive_atoms(body))

    def aggregated(self, function: str, terms: list[tuple[Term, Body]], outer: Sizes) -> float:
        """Each term is that of a head, or a plain value, with the body whose solutions it ranges over."""
        if function not in ("sum", "count", "min", "max"):
            return inf
        sizes = []
        for term, body in terms:
            is_counted = isinstance(term, Aggregate) and term.function == "count"
            size = 1.0 if is_counted else self.size(contributed(term), self.variables(body, outer))
            sizes.append(size * self.solutions(body) if function in ("sum", "count") else size)
        return sum(sizes)

    def variables(self, body: Body, outer: Sizes) -> Sizes:
        known = dict(outer)
        for atom in positive_atoms(body):
            known |= {arg: self.sizes[atom.relation, position] for position, arg in enumerate(atom.args)}
        for bind in (literal for literal in body if isinstance(literal, Bind) and not literal.each):
            known[bind.var] = self.size(bind.term, known)
        return known

    def size(self, term: Term, known: Sizes) -> float:
        match term:
            case Const(int() as value):
                return max(1.0, abs(value))
            case Call("+" | "-" | "*" as function, args):
                return (prod if function == "*" else sum)(float(self.size(arg, known)) for arg in args)
            case Aggregate(function, _, bodies):
                return self.aggregated(function, [(term, body) for body in bodies], known)
        return known.get(term, inf)

    def never_holds(self, body: Body) -> bool:
        """The check of a head looks for a null, and that of a body for a total beyond the limits of an `int`."""
        known = self.variables(body, {})
        sums = {
            arg for atom in positive_atoms(body) for n, arg in enumerate(atom.args) if (atom.relation, n) in self.sums
        }
        tests = {*(Test(call("is_null", total)) for total in sums if known[total] < SAFE)}
        tests |= {beyond_int(total) for total in known if total.type == WIDE_INT and known[total] < SAFE}
        return not tests.isdisjoint(body)
