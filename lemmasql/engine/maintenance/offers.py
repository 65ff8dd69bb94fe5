"""Sets apart the values that a recursive `min` or `max` has superseded.

A row's only finite proof may use such a value, so the recursion keeps them all, and the best is a later relation.
"""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import stratify
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.tree import Aggregate, Atom, Rule
from lemmasql.syntax.walk import rename_relations


def separate_offers(logic: Logic) -> Logic:
    for stratum in stratify(logic):
        offers = {it.name: invent(it.name, Role.CANDIDATES) for it in stratum.relations if it.folds}
        if stratum.supersedes and not stratum.has_running_totals:
            inside = (
                replace(it, name=offers.get(it.name, it.name), rules=rename_relations(it.rules, offers))
                for it in stratum.relations
            )
            best = (_best(it, offers[it.name]) for it in stratum.relations if it.folds)
            logic = logic.with_relations([*inside, *best])
    return logic


def _best(relation: Relation, offers: str) -> Relation:
    row = relation.atom().args
    head = [
        Aggregate(relation.folds[n], (var,), type=var.type) if n in relation.folds else var for n, var in enumerate(row)
    ]
    return relation.with_rules([Rule(Atom(relation.name, tuple(head)), (Atom(offers, row),), relation.rules[0].origin)])
