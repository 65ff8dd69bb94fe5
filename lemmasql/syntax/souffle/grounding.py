"""Which variables a body gives values to."""

from __future__ import annotations

from collections.abc import Sequence, Set

from lemmasql.errors import Diagnostic, raise_any
from lemmasql.syntax.names import written
from lemmasql.syntax.souffle.problems import invalid
from lemmasql.syntax.souffle.statements import BRANCH, CAST, MATCH, RECORD, Clause
from lemmasql.syntax.souffle.traversal import all_names, equal, in_scope, is_wildcard
from lemmasql.syntax.tree import Aggregate, Body, Call, Literal, Not, Term, Test, Var
from lemmasql.syntax.walk import atoms, branches, positive_atoms


def check_grounded(clause: Clause, given: Set[str]) -> None:
    raise_any([_explain(variable) for variable in ungrounded(clause.head.args, clause.body, given)])
    _check_independent(clause.body)


def _check_independent(body: Body) -> None:
    """Soufflé rejects two aggregates if each grounds a variable that the other merely uses."""
    earlier: list[tuple[set[str], set[str]]] = []
    for literal in body if Aggregate in map(type, branches(body)) else ():
        if aggregates := [node for node in branches(literal) if isinstance(node, Aggregate)]:
            given = grounded((literal, *(inner for each in aggregates for inner in each.bodies[0])), set())
            used = all_names(literal) - given
            if any(used & other_given and other_used & given for other_given, other_used in earlier):
                message = "this aggregate and an earlier one depend on each other"
                raise invalid("cycle", message, aggregates[0].span, "move one of them to a rule of its own")
            earlier.append((given, used))


def ungrounded(results: Sequence[Term], body: Body, given: Set[str]) -> list[Var]:
    """The first use of each variable that nothing gives a value to."""
    known = grounded(body, given)
    negated = [atom for literal in body if isinstance(literal, Not) for atom in atoms(literal.body, subqueries=False)]
    ignored = {arg for atom in negated for arg in atom.args if is_wildcard(arg)}
    loose = []
    for node in in_scope(*results, *body):
        if isinstance(node, Aggregate):
            loose += ungrounded(node.args, node.bodies[0], known)
        elif isinstance(node, Var) and node.name not in known and node not in ignored:
            loose.append(node)
    return list(dict.fromkeys(loose))


def grounded(body: Body, given: Set[str], pending: Aggregate | None = None) -> set[str]:
    """The variables that the body gives values to, if every aggregate but the `pending` one has a value."""
    known = {*given, *(name for atom in positive_atoms(body) for arg in atom.args for name in _matched(arg))}
    equations = [pair for literal in body if isinstance(literal, Test) for pair in _equations(literal)]
    size = -1
    while size < len(known):
        size = len(known)
        for pattern, value in equations:
            if all(part.name in known if isinstance(part, Var) else part is not pending for part in in_scope(value)):
                known.update(_matched(pattern))
    return known


def without(body: Body, dropped: Sequence[Literal]) -> Body:
    """The body less some literals, and less all that needs a value that only those give."""
    known, kept = grounded(body, set()), tuple(literal for literal in body if literal not in dropped)
    while True:
        lost = known - grounded(kept, set())
        if not lost & all_names(kept):
            return kept
        kept = tuple(literal for literal in kept if not lost & all_names(literal))


def _equations(literal: Literal) -> list[tuple[Term, Term]]:
    match literal:
        case Test(Call("=", (Call() as left, Call() as right))) if have_one_constructor(left, right):
            return [pair for sides in zip(left.args, right.args, strict=False) for pair in _equations(equal(*sides))]
        case Test(Call(function, parts)) if function == MATCH:
            return [pair for part in parts for pair in _equations(Test(part))]
        case Test(Call("=" | "in", (left, right))):
            return [(left, right), (right, left)]
    return []


def have_one_constructor(left: Call, right: Call) -> bool:
    """Whether both are records, or both the same branch, so that they are equal when their fields are."""
    if left.function == right.function == BRANCH:
        return left.args[0] == right.args[0]
    return left.function == right.function == RECORD


def _matched(pattern: Term) -> list[str]:
    if isinstance(pattern, Call) and pattern.function in (RECORD, BRANCH, CAST):
        return [name for arg in pattern.args for name in _matched(arg)]
    return [pattern.name] if isinstance(pattern, Var) else []


def _explain(variable: Var) -> Diagnostic:
    if is_wildcard(variable):
        return Diagnostic("unbound", "`_` has no value here", variable.span, "use a variable that an atom binds")
    remedy = "use it in a positive atom, or give it a value with `=`"
    return Diagnostic("unbound", f"`{written(variable.name)}` is not grounded", variable.span, remedy)
