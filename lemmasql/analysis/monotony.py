"""Recursion through `min` and `max` has one answer only if a better value never makes a result worse.

    far(To, min(D)) :- far(From, Far), road(From, To, Km), D = Far + Km, Far < 100.

While this runs, the second column of `far` holds the best value so far, which can only fall. Evaluation reads whichever
values it happens to have, and overwrites them. That is sound if all that follows from an old value also follows from a
better one, or is bettered by it. So we follow which way each value moves. `Far` falls. The signature of `+` says that
`D` falls with it, and `D` goes to a column that keeps the least. `Far < 100` can only turn from false to true.

`Far > 5` could turn false, `D = Km - Far` would rise, and a join on `Far` could lose its partner. With any of these the
answer would depend on the order of evaluation, so they are refused. Which way `Far * Km` moves depends on the sign of
`Km`. We take it to be positive, and list `Km` among the `factors` for which `faults` adds a check.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from lemmasql.analysis.functions import signature_of
from lemmasql.analysis.strata import Stratum
from lemmasql.errors import Diagnostic, RuleError, Span, raise_any
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Call, Const, Rule, Term, Test, Var
from lemmasql.syntax.walk import occurrences, positive_atoms, variables

# How a value moves as the recursion improves it. A condition rises when it can only become true.
FALLS, STEADY, RISES = -1, 0, 1
FOLD_TRENDS = {"min": FALLS, "max": RISES, "sum": RISES, "count": RISES}
CONDITION_TRENDS = {"<": "-+", "<=": "-+", ">": "+-", ">=": "+-", "not": "-"}

# Why a recursive total may turn out to have no one meaning on its data.
NEGATIVE_TERM = "a negative term in a recursive total"
CYCLE = "a total that depends on itself"
TWO_VALUES = "two values for one row inside a recursive total"

Trends = Mapping[tuple[str, int], int]


class Monotony(NamedTuple):
    """`moving` has the columns that hold an improving value, and `factors` the terms that must not be negative."""

    moving: Trends
    factors: list[tuple[Rule, Term]]


def check_monotony(stratum: Stratum) -> Monotony:
    """Recursive totals have checks of their own."""
    return Monotony({}, []) if stratum.has_running_totals else follow_trends(stratum)


def follow_trends(stratum: Stratum) -> Monotony:
    moving = {
        (relation.name, position): FOLD_TRENDS[function]
        for relation in stratum.relations
        for position, function in relation.folds.items()
        if stratum.is_recursive and function in FOLD_TRENDS
    }
    folded = {relation.name for relation in stratum.relations if relation.folds}
    readers: dict[str, list[Rule]] = defaultdict(list)
    for rule in stratum.rules if moving else ():
        for atom in positive_atoms(rule.body):
            readers[atom.relation].append(rule)
    followers: dict[int, _Follower] = {}
    pending = deque(stratum.rules if moving else ())
    problems: dict[int, tuple[Diagnostic, ...]] = {}
    while pending:
        rule = pending.popleft()
        try:
            followers[id(rule)] = follower = _Follower(rule, moving)
            for position, term, trend in follower.head():
                column = rule.head.relation, position
                if rule.head.relation not in folded and column not in moving:
                    moving[column] = trend
                    pending += readers[rule.head.relation]
                if moving.get(column) != trend:
                    raise _refuse(term.span, "reaches a column that does not keep its best value")
        except RuleError as error:
            problems.setdefault(id(rule), error.diagnostics)
    raise_any([problem for found in problems.values() for problem in found])
    factors = [(follower.rule, factor) for follower in followers.values() for factor in follower.factors]
    if any(follower.multiplies_moving_values for follower in followers.values()):  # then none may be negative
        factors += [(rule, term) for rule in stratum.rules for term in _moving_terms(rule, moving)]
    return Monotony(moving, factors)


def _value(term: Term) -> Term:
    return term.args[0] if isinstance(term, Aggregate) and term.args else term


def _moving_terms(rule: Rule, moving: Trends) -> list[Term]:
    return [_value(term) for position, term in enumerate(rule.head.args) if (rule.head.relation, position) in moving]


def _refuse(span: Span, how: str, remedy: str = "do this in a later relation") -> RuleError:
    message = f"a `min` or `max` that is still improving {how}, which is not supported"
    note = "inside the recursion, a better value may only give better or more results"
    return RuleError(Diagnostic("not-monotone", message, span, remedy, (note,)))


class _Follower:
    """Follows the improving values through one rule."""

    def __init__(self, rule: Rule, moving: Trends) -> None:
        self.rule = rule
        self.trends: dict[Var, int] = {}
        self.factors: list[Term] = []
        self.multiplies_moving_values = False
        joined = occurrences(tuple(positive_atoms(rule.body)))
        for atom in positive_atoms(rule.body):
            for position, arg in enumerate(atom.args):
                if trend := moving.get((atom.relation, position)):
                    if not isinstance(arg, Var) or joined.count(arg) > 1:
                        raise _refuse(arg.span, "is matched exactly")
                    self.trends[arg] = trend
        for literal in rule.body:
            match literal:
                case Test() if self.trend(literal.term) == FALLS:
                    raise _refuse(literal.term.span, "may stop passing this test")
                case Bind(var, Var() | Const() | Call() as term, each=False):
                    self.trends[var] = self.trend(term)
                case Atom() | Test():
                    pass
                case _:
                    for var in variables(literal):
                        if self.trends.get(var):
                            raise _refuse(var.span, "is used in a negation, aggregate or range")

    def head(self) -> Iterator[tuple[int, Term, int]]:
        for position, term in enumerate(self.rule.head.args):
            if trend := self.trend(_value(term)):
                yield position, term, trend

    def trend(self, term: Term) -> int:
        if not isinstance(term, Call):
            return self.trends.get(term, STEADY) if isinstance(term, Var) else STEADY
        signs = CONDITION_TRENDS.get(term.function) or signature_of(term).trend
        signs = "+" * len(term.args) if term.function in ("and", "or") else signs.ljust(len(term.args), "?")
        moves = [self.trend(arg) for arg in term.args]
        if term.function == "is_null" and moves[0]:
            return FALLS  # any value is better than null
        if term.function in ("not", "least", "greatest"):
            for arg in (arg for arg, move in zip(term.args, moves, strict=True) if move and arg.type.nullable):
                raise _refuse(arg.span, "may be null here", "test it `!= null` anywhere in the body")
        found = set()
        for position, (move, sign) in enumerate(zip(moves, signs, strict=False)):
            if move and sign == "*":
                self.multiplies_moving_values |= all(moves)
                found.add(move * self.sign_of(term.args[1 - position]))
            elif move:
                found.add({"+": move, "-": -move}.get(sign, STEADY))
        if len(found) > 1 or STEADY in found:
            raise _refuse(term.span, "can make this better or worse")
        return found.pop() if found else STEADY

    def sign_of(self, factor: Term) -> int:
        if isinstance(factor, Const) and isinstance(factor.value, int | float | Decimal):
            return -1 if factor.value < 0 else 1
        self.factors.append(factor)
        return 1
