"""Finds the recursions that may never end.

A recursion that only copies values ends, because there are only so many ways to combine them. One that computes new
values from its own results may not, unless it counts towards a bound:

    power(N + 1, P * 2) :- power(N, P), N < 9.      ends, since the rule applies at most nine times in a row
    power(0, P) :- power(9, P).                     with this rule too, `P` grows for ever

A value that the recursion only hands on from finished relations is as good as one read from them. So it makes no
difference if a body has been split between the atom that gives a bound and the test that uses it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lemmasql.analysis.internal_functions import RESULTS as INTERNAL
from lemmasql.analysis.logic import IDEMPOTENT
from lemmasql.analysis.strata import Stratum, components
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Call, Const, Rule, Term, Test, Var
from lemmasql.syntax.walk import positive_atoms, variables, walk

STEPS = {"+": 1, "-": -1, "souffle.add": 1, "souffle.sub": -1}
Place = tuple[str, int]  # a relation, and a position in it


class _Recursion(NamedTuple):
    """`growing` has the `_node` of each column that may get ever more values."""

    stratum: Stratum
    growing: set[str]


def inventing_rule(stratum: Stratum) -> Rule | None:
    """A recursive rule whose head has a value that is computed from the recursion's results, with no bound."""
    if not (growing := _growing_columns(stratum)):
        return None
    recursion = _Recursion(stratum, growing)
    suspects = [rule for rule in stratum.rules if _invented_positions(rule, recursion)]
    finite: list[Rule] = []  # These apply only so many times in a chain of derivations, whatever they compute.
    while found := [rule for rule in suspects if rule not in finite and _counters(rule, recursion, finite)]:
        finite += found
    for rule in (rule for rule in suspects if rule not in finite):
        # A counter may be set back for ever, as it has only so many values. Nothing else may be computed beside it.
        if _invented_positions(rule, recursion) - _counters(rule, recursion, _rules_beside(rule, stratum)):
            return rule
    return None


def _node(relation: str, position: int) -> str:
    return f"{position} {relation}"


def _growing_columns(stratum: Stratum) -> set[str]:
    """The totals, the columns whose values come back to them through a computation, and all that those flow into."""
    sources: dict[str, dict[str, bool]] = {}  # whence a column takes values, and whether it computes from them
    totals = set()
    for relation in stratum.relations:
        sources |= {_node(relation.name, position): {} for position in range(len(relation.columns))}
        totals |= {_node(relation.name, n) for n, function in relation.folds.items() if function not in IDEMPOTENT}
    for rule in stratum.rules:
        for position, source, is_computed in _flows(rule, stratum):
            own = sources[_node(rule.head.relation, position)]
            own[source] = is_computed or own.get(source, False)
    growing: set[str] = set()
    for cycle in map(set, components({column: list(own) for column, own in sources.items()})):
        flows = (flow for column in cycle for flow in sources[column].items())
        if cycle & totals or any(source in growing or (computed and source in cycle) for source, computed in flows):
            growing |= cycle
    return growing


def _flows(rule: Rule, stratum: Stratum) -> Iterator[tuple[int, str, bool]]:
    """A position of the head, a column of the recursion that its value comes from, and whether it is computed."""
    joins = positive_atoms(rule.body)
    finished = variables(tuple(atom for atom in joins if atom.relation not in stratum.members))
    origins: dict[Term, set[tuple[str, bool]]] = defaultdict(set)
    for atom in (atom for atom in joins if atom.relation in stratum.members):
        for position, arg in enumerate(atom.args):
            if arg not in finished:
                origins[arg].add((_node(atom.relation, position), False))
    for bind in (literal for literal in rule.body if origins and isinstance(literal, Bind)):
        used, computes = [origin for var in variables(bind.term) for origin in origins[var]], _computes(bind.term)
        origins[bind.var] |= {(column, computes or is_computed) for column, is_computed in used}
    for position, term in enumerate(rule.head.args if origins else ()):
        yield from ((position, *origin) for var in variables(term) for origin in origins[var])


def _rules_beside(rule: Rule, stratum: Stratum) -> list[Rule]:
    return [other for other in stratum.rules if other is not rule and other.head.relation == rule.head.relation]


def _invented_positions(rule: Rule, recursion: _Recursion) -> set[int]:
    found, invented = _growing_variables(rule, recursion), set[Var]()
    for bind in (literal for literal in rule.body if isinstance(literal, Bind) and literal.var in found):
        if invented & variables(bind.term) or _computes(bind.term):
            invented.add(bind.var)
    return {position for position, term in enumerate(rule.head.args) if invented & variables(term)}


def _growing_variables(rule: Rule, recursion: _Recursion) -> set[Var]:
    """The variables that stand only in growing columns, and those that are computed from them."""
    joins = positive_atoms(rule.body)
    places = ((arg, _node(atom.relation, position)) for atom in joins for position, arg in enumerate(atom.args))
    found = variables(tuple(joins)) - {arg for arg, column in places if column not in recursion.growing}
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


def _counters(rule: Rule, recursion: _Recursion, ignored: Sequence[Rule]) -> set[int]:
    """The positions of the head that step one way, and meet a bound on every way round that avoids the `ignored`."""
    return {
        position
        for position in range(len(rule.head.args))
        for link in _links(rule, position, recursion)
        if link.step and _comes_round(rule, position, link, recursion, ignored)
    }


def _comes_round(rule: Rule, position: int, first: _Link, recursion: _Recursion, ignored: Sequence[Rule]) -> bool:
    """Follows the counter back through every rule that can have given it, until it reaches its own rule again.

    In `tick(X + 1) :- seen(X). seen(X) :- tick(X), X < 9.`, the way leads from the head of the first rule through
    `seen` to `tick`, and passes the bound. A rule on the way that sets the counter back spoils it.
    """
    rules = {relation.name: relation.rules for relation in recursion.stratum.relations}
    direction = 1 if first.step > 0 else -1
    pending = [(first.source, direction in first.limits)]
    seen = set(pending)
    while pending:
        (relation, column), is_bounded = pending.pop()
        for other in rules[relation]:
            if other is rule:
                if column != position or not is_bounded:
                    return False
            elif recursion.stratum.recursive_positions(other) and other not in ignored:
                link = next((link for link in _links(other, column, recursion) if link.step * direction >= 0), None)
                if link is None:
                    return False
                if (state := (link.source, is_bounded or direction in link.limits)) not in seen:
                    seen.add(state)
                    pending.append(state)
    return True


def _links(rule: Rule, position: int, recursion: _Recursion) -> Iterator[_Link]:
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
    found = _growing_variables(rule, recursion)
    tests = (literal.term for literal in rule.body if isinstance(literal, Test))
    limits = {limit for test in tests for limit in _limits(test, {value, before}, found)}
    for atom in (rule.body[place] for place in recursion.stratum.recursive_positions(rule)):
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
