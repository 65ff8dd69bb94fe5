"""Settles which variables are local to each aggregate, and brings out its witnesses.

A variable that is grounded outside an aggregate keeps its value inside, unless the aggregated term mentions it.
One that is used outside but grounded only inside is a witness. The rest are local.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from lemmasql.errors import Diagnostic
from lemmasql.syntax.names import invent, written
from lemmasql.syntax.souffle.grounding import grounded
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.statements import Clause
from lemmasql.syntax.souffle.traversal import all_names, equal, rename, replace_outermost, scope_names
from lemmasql.syntax.tree import Aggregate, Body, Call, Literal, Term, Test, Var
from lemmasql.syntax.walk import Node, branches, occurrences, positive_atoms


def resolve_scopes(clause: Clause, warnings: list[Diagnostic]) -> Clause:
    """Afterwards a name means one variable throughout the clause."""
    if Aggregate not in map(type, branches((clause.head, *clause.body))):
        return clause
    args, body = _Resolver(warnings).resolve(clause.head.args, clause.body, set(), ())
    return clause._replace(head=replace(clause.head, args=args), body=body)


def _refuse_capture(body: Body, given: Set[str]) -> None:
    """In `v = count : { r(v) }` within an aggregate, Soufflé forgets that an outer `v` is the same variable."""
    for literal in body:
        match literal:
            case Test(Call("=", (Var(name), Aggregate() as inner) | (Aggregate() as inner, Var(name)))) if (
                name in given
            ):
                if name in all_names(inner.bodies) - all_names(inner.args, *positive_atoms(body)):
                    feature = f"equating `{written(name)}` with a nested aggregate that uses it"
                    raise unsupported(feature, inner.span, "move the inner aggregate to a rule of its own")


class _Scope(NamedTuple):
    """A clause or aggregate. It grounds the `known` variables, and the `added` literals ground the `wanted` ones."""

    known: set[str]
    wanted: set[str]
    added: list[Literal]


class _Resolver:
    def __init__(self, warnings: list[Diagnostic]) -> None:
        self.warnings = warnings
        self.serial = count(1)

    def resolve(
        self, results: tuple[Term, ...], body: Body, given: Set[str], outer: tuple[_Scope, ...]
    ) -> tuple[tuple[Term, ...], Body]:
        _refuse_capture(body, given)
        known = grounded(body, given)
        scopes = (_Scope(known, scope_names(results, body) - known, []), *outer)

        def change(node: Node) -> Term | None:
            if not isinstance(node, Aggregate):
                return None
            shared = grounded(body, given, pending=node) - scope_names(node.args)
            grounded_inside = grounded(node.bodies[0], set()) - known
            owner = next((scope for scope in scopes if scope.wanted & grounded_inside), scopes[0])
            witnesses = owner.wanted & grounded_inside
            aggregate = rename(node, scope_names(node.args, node.bodies) - shared - witnesses, next(self.serial))
            args, inner = self.resolve(aggregate.args, aggregate.bodies[0], shared, scopes)
            aggregate = replace(aggregate, args=args, bodies=(inner,))
            if not witnesses:
                return aggregate
            if (all_names(aggregate) & shared) - owner.known:
                feature = "a witness of an aggregate that depends on the one around it"
                raise unsupported(feature, node.span, "move the inner aggregate to a rule of its own")
            result = self.bring_out(aggregate, witnesses, shared, owner.added)
            return result if owner is scopes[0] else self.private(aggregate, shared)

        return replace_outermost(results, change), (*replace_outermost(body, change), *scopes[0].added)

    def private(self, aggregate: Aggregate, shared: Set[str]) -> Aggregate:
        return rename(aggregate, all_names(aggregate) - shared, next(self.serial))

    def bring_out(self, aggregate: Aggregate, witnesses: set[str], shared: set[str], added: list[Literal]) -> Var:
        """`m = max y : a(w, y)` finds its witness `w` as `m = max y : a(_, y), a(w, m)`."""
        function, span = aggregate.function, aggregate.span
        if function not in ("min", "max"):
            witness = next(variable for variable in occurrences(aggregate) if variable.name in witnesses)
            message = f"`{written(witness.name)}` is used outside this `{function}`, but grounded only inside"
            raise invalid(
                "witness", message, witness.span, "ground it outside too; only `min` and `max` have witnesses"
            )
        (target,), (body,) = aggregate.args, aggregate.bodies
        # Soufflé copies the body as it stands, which grounds its other variables outside as well.
        groups = {name for name in scope_names(body) if written(name) != "_"} - shared - witnesses - all_names(target)
        result = Var(invent(function, label=next(self.serial)), span=span)
        added += [equal(result, self.private(aggregate, shared | groups)), *body]
        if isinstance(target, Var) and target.name in witnesses:
            message = f"as in Soufflé, `{written(target.name)}` takes all its values outside this `{function}`"
            self.warnings.append(Diagnostic("witness", message, span, "use the result instead", severity="warning"))
        else:
            added.append(equal(result, target))
        for name in sorted(map(written, groups))[:1]:
            message = f"as in Soufflé, a `{function}` with a witness is taken for each `{name}` separately"
            remedy = f"for one overall, write `_` for `{name}`, or move the body to a relation"
            self.warnings.append(Diagnostic("witness", message, span, remedy, severity="warning"))
        return result
