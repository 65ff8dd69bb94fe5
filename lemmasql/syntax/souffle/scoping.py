"""Settles which variables are local to each aggregate, brings out its witnesses, and checks that all are grounded."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import count

from lemmasql.errors import Diagnostic, raise_any
from lemmasql.syntax.souffle.problems import invalid
from lemmasql.syntax.souffle.statements import CAST, RECORD, Clause
from lemmasql.syntax.souffle.traversal import Node, equal, is_wildcard, names, rebuild, rename, variables, walk
from lemmasql.syntax.tree import Aggregate, Atom, Body, Call, Literal, Not, Term, Test, Var


def resolve_scopes(clause: Clause, given: Set[str], warnings: list[Diagnostic]) -> Clause:
    """Afterwards a name means one variable throughout the clause. The caller grounds the `given` variables."""
    if any(isinstance(node, Aggregate) for node in walk([clause.head, *clause.body])):
        args, body = _Scopes(warnings).resolve(clause.head.args, clause.body, given)
        return clause._replace(head=replace(clause.head, args=args), body=body)
    return clause


def check_grounded(clause: Clause, given: Set[str]) -> None:
    raise_any([_explain(variable) for variable in ungrounded(clause.head.args, clause.body, given)])


def ungrounded(results: Sequence[Term], body: Body, given: Set[str]) -> list[Var]:
    """The first use of each variable that nothing gives a value to."""
    known = grounded(body, given)
    ignored = {arg for literal in body if isinstance(literal, Not) for arg in _negated(literal) if is_wildcard(arg)}
    loose = []
    for node in walk([*results, *body], into_aggregates=False):
        if isinstance(node, Aggregate):
            loose += ungrounded(node.args, node.bodies[0], known)
        elif isinstance(node, Var) and node.name not in known and node not in ignored:
            loose.append(node)
    return list(dict.fromkeys(loose))


def _negated(literal: Not) -> list[Term]:
    return [arg for atom in literal.body if isinstance(atom, Atom) for arg in atom.args]


def _explain(variable: Var) -> Diagnostic:
    if is_wildcard(variable):
        return Diagnostic("unbound", "`_` has no value here", variable.span, "use a variable that an atom binds")
    remedy = "use it in a positive atom, or give it a value with `=`"
    return Diagnostic("unbound", f"`{variable.name.partition('#')[0]}` is not grounded", variable.span, remedy)


def grounded(body: Body, given: Set[str], pending: Aggregate | None = None) -> set[str]:
    """The variables that the body gives values to, if every aggregate but the `pending` one has a value."""
    known = {*given, *(name for atom in body if isinstance(atom, Atom) for arg in atom.args for name in _matched(arg))}
    equations = [pair for literal in body for pair in _equations(literal)]
    size = -1
    while size < len(known):
        size = len(known)
        for pattern, value in equations:
            parts = list(walk([value], into_aggregates=False))
            if all(part.name in known if isinstance(part, Var) else part is not pending for part in parts):
                known.update(_matched(pattern))
    return known


def _equations(literal: Literal) -> list[tuple[Term, Term]]:
    match literal:
        case Test(Call("=", (Call() as left, Call() as right))) if left.function == right.function == RECORD:
            return [pair for sides in zip(left.args, right.args, strict=False) for pair in _equations(equal(*sides))]
        case Test(Call("=" | "in", (left, right))):
            return [(left, right), (right, left)]
    return []


def _matched(pattern: Term) -> list[str]:
    match pattern:
        case Var(name):
            return [name]
        case Call(function, args) if function in (RECORD, CAST):
            return [name for arg in args for name in _matched(arg)]
    return []


class _Scopes:
    def __init__(self, warnings: list[Diagnostic]) -> None:
        self.warnings = warnings
        self.serial = count(1)

    def resolve(self, results: Sequence[Term], body: Body, given: Set[str]) -> tuple[tuple[Term, ...], Body]:
        wanted = names([*results, *body], into_aggregates=False) - grounded(body, given)
        lifted: list[Literal] = []

        def change(node: Node) -> Term | None:
            if not isinstance(node, Aggregate):
                return None
            witnesses = wanted & grounded(node.bodies[0], set())
            shared = grounded(body, given, pending=node) - names(node.args, into_aggregates=False)
            (aggregate,) = rename([node], self.own(node) - shared - witnesses, next(self.serial))
            args, inner = self.resolve(aggregate.args, aggregate.bodies[0], shared)
            aggregate = replace(aggregate, args=args, bodies=(inner,))
            return self.witnessed(aggregate, witnesses, shared, lifted) if witnesses else aggregate

        return rebuild(results, change), (*rebuild(body, change), *lifted)

    def own(self, aggregate: Aggregate) -> set[str]:
        return names([*aggregate.args, *aggregate.bodies[0]], into_aggregates=False)

    def witnessed(self, aggregate: Aggregate, witnesses: set[str], shared: set[str], lifted: list[Literal]) -> Var:
        """`m = max y : a(w, y)` finds its witness `w` as `m = max y : a(_, y), a(w, m)`."""
        if aggregate.function not in ("min", "max"):
            witness = next(variable for variable in variables([aggregate]) if variable.name in witnesses)
            message = f"`{witness.name}` is used outside this `{aggregate.function}`, but grounded only inside"
            raise invalid(
                "witness", message, witness.span, "ground it outside too: only `min` and `max` have witnesses"
            )
        (target,), (body,) = aggregate.args, aggregate.bodies
        named = {name for name in self.own(aggregate) if not name.startswith("_#")}
        groups = named - shared - witnesses - names([target])
        is_free = isinstance(target, Var) and target.name in witnesses
        if groups or is_free:
            self.warnings.append(_surprise(aggregate, min(groups or names([target])), is_free and not groups))
        result = Var(f"{aggregate.function}#{next(self.serial)}", span=aggregate.span)
        (private,) = rename([aggregate], names([aggregate]) - shared - groups, next(self.serial))
        lifted += [equal(result, private), *body, *([] if is_free else [equal(result, target)])]
        return result


def _surprise(aggregate: Aggregate, name: str, is_target: bool) -> Diagnostic:
    name, function = name.partition("#")[0], aggregate.function
    if is_target:
        message, remedy = f"as in Soufflé, `{name}` takes every value outside this `{function}`", "use its result"
    else:
        message = f"as in Soufflé, a `{function}` with a witness is taken for each `{name}` separately"
        remedy = f"for one overall, write `_` for `{name}`, or move the body to a relation"
    return Diagnostic("witness", message, aggregate.span, remedy, severity="warning")
