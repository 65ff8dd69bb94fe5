"""Gives negations and aggregates that can stand alone a relation of their own, which is computed once."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import ALWAYS_VALUED, Logic
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import Context
from lemmasql.rewrite.draft import Draft
from lemmasql.syntax.tree import Aggregate, Bind, Body, Literal, Not, Rule, Var
from lemmasql.syntax.walk import bound_variables, ordered_variables, positive_atoms, variables


def hoist_subqueries(logic: Logic, context: Context) -> Logic:
    """Outside recursion a subquery is left to DuckDB, which computes it only for the rows that ask."""
    draft = Draft(logic)

    def change(rule: Rule, stratum: Stratum) -> list[Rule]:
        pays = bool(stratum.recursive_positions(rule))
        if not context.forced.get("hoist", pays):
            return [rule]
        hoisted = Rule(rule.head, _hoist(rule.body, set(), rule, draft), rule.origin)
        if hoisted != rule:
            context.choose("hoist", rule.head.relation, "a subquery is computed once, rather than in each round")
        return [hoisted]

    return draft.rewrite_rules(change)


def _hoist(body: Body, outer: set[Var], rule: Rule, draft: Draft) -> Body:
    bound = outer | set(bound_variables(body))
    return tuple(new for literal in body for new in _hoisted(literal, bound, rule, draft))


def _keys(inner: Body, bound: set[Var]) -> list[Var] | None:
    """The outer variables of a subquery, if its own atoms bind them all."""
    keys = [var for var in ordered_variables(inner) if var in bound]
    return keys if variables(tuple(positive_atoms(inner))).issuperset(keys) else None


def _hoisted(literal: Literal, bound: set[Var], rule: Rule, draft: Draft) -> list[Literal]:
    owner, origin = rule.head.relation, rule.origin
    match literal:
        case Not(body) if len(body) > 1 and (keys := _keys(body, bound)) is not None:
            return [Not((draft.define(owner, "found", keys, _hoist(body, set(), rule, draft), origin),), literal.span)]
        case Bind(var, Aggregate(function, args, (body,)) as total, each=False) if function != "list":
            keys = _keys(body, bound)
            if keys is None or variables(args) - variables(body):
                return [literal]
            fold = replace(
                total,
                bodies=(),
                type=total.type.or_null(function not in ALWAYS_VALUED and any(arg.type.nullable for arg in args)),
            )
            totals = draft.define(owner, "total", [*keys, fold], _hoist(body, set(), rule, draft), origin)
            # Each group has one row, so this only supplies the value for no group.
            lookup = Aggregate(
                "sum" if function in ALWAYS_VALUED else "min", totals.args[-1:], ((totals,),), total.type, total.span
            )
            return [Bind(var, lookup)]
    return [literal]
