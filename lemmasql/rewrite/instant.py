"""The plain program of one instant, on which proofs are made."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.terms import call
from lemmasql.analysis.validity import interval_of, temporal_relations
from lemmasql.syntax.names import Role, invent, parent_of, role_of
from lemmasql.syntax.tree import Const, Declaration, Test
from lemmasql.syntax.types import BOUND
from lemmasql.syntax.walk import Node, transform


def at_one_instant(logic: Logic, moment: datetime) -> tuple[Logic, dict[str, str]]:
    """Takes an analysed program. Also gives the inputs that it gains, each with its relation in `over_time(logic)`.

    Those are the timelines that rules read whole, and the rows of an input as its `key` has ended them.
    """
    temporal = temporal_relations(logic)
    timelines = [name for name in logic.relations if role_of(name) is Role.TIMELINE]
    filled = {name: parent_of(name) for name in timelines if parent_of(name) in temporal}
    filled |= {
        it.name: invent(it.owner, Role.ENDED) for it in logic.relations.values() if it.superseding_key is not None
    }

    def now(node: Node) -> Node:
        ends = interval_of(node) if isinstance(node, Test) else ()
        return Test(call("#inside", Const(moment, BOUND), *ends)) if ends else node

    def plain(it: Relation) -> Relation:
        if it.name in filled:
            return Relation(it.name, it.columns, input=Declaration(it.name, it.columns, distinct=True), span=it.span)
        return replace(it, rules=transform(it.rules, now))

    return logic.with_relations(map(plain, logic.relations.values())), filled
