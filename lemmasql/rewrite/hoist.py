"""Gives negations and aggregates that can stand alone a relation of their own, which is computed once."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import ALWAYS_VALUED, Logic
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.context import PassContext
from lemmasql.rewrite.editor import Editor
from lemmasql.syntax.tree import Aggregate, Bind, Body, Literal, Not, Rule, Var
from lemmasql.syntax.walk import bound_variables, ordered_variables, positive_atoms, variables


def hoist_subqueries(logic: Logic, context: PassContext) -> Logic:
    """Hoist subqueries out of recursive rules. Elsewhere DuckDB does better: it computes them only for rows that ask.

    >>> preview(hoist_subqueries, '''
    ...     edge(1, 2). shut(2, 9). open(1).
    ...     open(Y) :- open(X), edge(X, Y), not (shut(Y, Hour), Hour > 8).''')
    open(Y) :- open#base(Y).
    open(Y) :- open(X), edge(X, Y), not open#found(Y).
    open#found(Y) :- shut(Y, Hour), Hour > 8.
    """
    editor = Editor(logic)

    def change(rule: Rule, stratum: Stratum) -> Rule:
        pays = bool(stratum.recursive_positions(rule))
        if not context.forced.get("hoist", pays):
            return rule
        hoisted = Rule(rule.head, _hoist(rule.body, set(), rule, editor), rule.origin)
        if hoisted != rule:
            context.choose("hoist", rule.head.relation, "a subquery is computed once, rather than in each round")
        return hoisted

    return editor.rewrite_rules(change)


def _hoist(body: Body, outer: set[Var], rule: Rule, editor: Editor) -> Body:
    bound = outer | set(bound_variables(body))
    return tuple(_hoisted(literal, bound, rule, editor) for literal in body)


def _keys(inner: Body, bound: set[Var]) -> list[Var] | None:
    """The outer variables of a subquery, if its own atoms bind them all."""
    keys = [var for var in ordered_variables(inner) if var in bound]
    return keys if variables(tuple(positive_atoms(inner))).issuperset(keys) else None


def _hoisted(literal: Literal, bound: set[Var], rule: Rule, editor: Editor) -> Literal:
    owner, origin = rule.head.relation, rule.origin
    match literal:
        case Not(body) if len(body) > 1 and (keys := _keys(body, bound)) is not None:
            return Not((editor.define(owner, "found", keys, _hoist(body, set(), rule, editor), origin),), literal.span)
        case Bind(var, Aggregate(function, args, (body,)) as total, each=False) if function != "list":
            keys = _keys(body, bound)
            if keys is None or variables(args) - variables(body):
                return literal
            may_be_null = function not in ALWAYS_VALUED and any(arg.type.nullable for arg in args)
            fold = replace(total, bodies=(), type=total.type.or_null(may_be_null))
            totals = editor.define(owner, "total", [*keys, fold], _hoist(body, set(), rule, editor), origin)
            # A group has one row at most. The lookup is an aggregate only so that a missing group counts as empty.
            lookup = "sum" if function in ALWAYS_VALUED else "min"
            return Bind(var, Aggregate(lookup, totals.args[-1:], ((totals,),), total.type, total.span))
    return literal
