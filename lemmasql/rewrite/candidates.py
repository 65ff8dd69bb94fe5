"""Sets apart the values that a recursive `min` or `max` has superseded."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.strata import stratify
from lemmasql.rewrite.context import PassContext
from lemmasql.rewrite.editor import aggregating
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.walk import rename_relations


def separate_candidates(logic: Logic, _context: PassContext) -> Logic:
    """The recursion keeps every value that it finds for a key, and a later relation picks the best.

    A row's only finite proof may use a value that was later bettered, so stores and proofs need them all.

    >>> preview(separate_candidates, "edge(1, 2). hops(Y, min(N + 1)) :- hops(X, N), edge(X, Y). hops(1, 0).")
    hops(Y, min(Min)) :- hops#candidates(Y, Min).
    hops#candidates(Y, Min) :- hops#base(Y, Min).
    hops#candidates(Y, min(V)) :- hops#candidates(X, N), edge(X, Y), V = N + 1.
    """
    for stratum in stratify(logic):
        if stratum.supersedes and not stratum.has_running_totals:
            aggregated = [relation for relation in stratum.relations if relation.folds]
            names: dict[str, str] = {relation.name: invent(relation.name, Role.CANDIDATES) for relation in aggregated}
            inside = (
                replace(member, name=names.get(member.name, member.name), rules=rename_relations(member.rules, names))
                for member in stratum.relations
            )
            best = (own.with_rules([aggregating(own, names[own.name], own.rules[0].origin)]) for own in aggregated)
            logic = logic.with_relations([*inside, *best])
    return logic
