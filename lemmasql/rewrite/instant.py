"""The plain program of one instant, on which proofs are made."""

from __future__ import annotations

from datetime import datetime

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.terms import call
from lemmasql.analysis.validity import interval_of, temporal_relations
from lemmasql.syntax.names import Role, invent, parent_of, role_of
from lemmasql.syntax.tree import Const, Declaration, Test
from lemmasql.syntax.types import BOUND
from lemmasql.syntax.walk import Node, transform


def at_one_instant(logic: Logic, moment: datetime) -> tuple[Logic, dict[str, str]]:
    """Fix an analysed program at one moment. Also give the inputs that it gains, each with its timed relation.

    Those inputs are the timelines that rules read whole, and the rows of an input as its `key` has ended them.

    >>> march = datetime(2026, 3, 1)
    >>> preview(lambda logic, _: at_one_instant(logic, march)[0], "p(1). q(X) [2026-01-01, ...) :- p(X).")
    q(X) :- p(X), at 2026-03-01 00:00:00.
    """
    temporal = temporal_relations(logic)
    timelines = [name for name in logic.relations if role_of(name) is Role.TIMELINE]
    filled = {name: parent_of(name) for name in timelines if parent_of(name) in temporal}
    keyed = [relation for relation in logic.relations.values() if relation.superseding_key is not None]
    filled |= {relation.name: invent(relation.owner, Role.ENDED) for relation in keyed}

    def now(node: Node) -> Node:
        ends = interval_of(node) if isinstance(node, Test) else ()
        return Test(call("#inside", Const(moment, BOUND), *ends)) if ends else node

    def plain(relation: Relation) -> Relation:
        name, columns = relation.name, relation.columns
        if name in filled:
            return Relation(name, columns, input=Declaration(name, columns, distinct=True), span=relation.span)
        return relation.with_rules(transform(relation.rules, now))

    return logic.with_relations(map(plain, logic.relations.values())), filled
