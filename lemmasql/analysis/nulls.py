"""A group that holds only nulls has no minimum, in a head as in a body."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import ALWAYS_VALUED, Logic, Relation
from lemmasql.analysis.terms import call
from lemmasql.syntax.tree import Aggregate, Rule, Test


def skip_null_solutions(logic: Logic) -> Logic:
    """Leaves out the solutions that give nothing to any aggregate, so that they alone make no group.

    A `count`, `sum` or `list` has a value for every group, so a head with one of those is left as it is.

    >>> after(skip_null_solutions, "price(a, null). price(b, 2). least(Item, min(P)) :- price(Item, P).")
    least(Item, min(P)) :- price(Item, P), P != null.
    """
    return logic.with_relations(
        relation.with_rules(_with_a_value(rule, relation) for rule in relation.rules)
        for relation in logic.relations.values()
        if relation.folds and ALWAYS_VALUED.isdisjoint(relation.folds.values())
    )


def _with_a_value(rule: Rule, relation: Relation) -> Rule:
    ways = []
    for term in (rule.head.args[position] for position in relation.folds):
        args = term.args if isinstance(term, Aggregate) else (term,)
        if not (present := [call("not", call("is_null", arg)) for arg in args if arg.type.nullable]):
            return rule
        ways.append(call("and", *present) if present[1:] else present[0])
    return replace(rule, body=(*rule.body, Test(call("or", *ways) if ways[1:] else ways[0])))
