"""Gives the user's relations as the user reads them: with null for an open end, or at one instant."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

from lemmasql.analysis.internal_functions import closed
from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.terms import call
from lemmasql.rewrite.context import PassContext
from lemmasql.syntax import types
from lemmasql.syntax.intervals import distinctly_named, is_temporal, split_interval, without_time
from lemmasql.syntax.names import Role, invent, is_hidden
from lemmasql.syntax.tree import Atom, Bind, Const, Literal, Origin, Rule, Test
from lemmasql.syntax.walk import fresh, rename_relations


def make_readable(logic: Logic, context: PassContext) -> Logic:
    """Add a rule that turns infinities into null. Other rules read the `#timeline`, shown here as `[From, To)`.

    >>> preview(make_readable, '''
    ...     job(ann) [2020-01-01, ...). stint(P, From, To) :- job(P) [From, To).''')
    stint(P, From, To) :- stint(P) [From2, To2), From = #closed(From2), To = #closed(To2).
    stint(P) [From, To) :- job(P) [From, To).
    """
    shown = {*(output.name for output in logic.outputs), *(name for name in logic.relations if not is_hidden(name))}
    bounded = [name for name, relation in logic.relations.items() if any(map(closed, relation.atom().args))]
    inner = {name: invent(name, Role.TIMELINE) for name in bounded if name in shown}
    relations = [
        replace(relation, name=inner.get(name, name), rules=rename_relations(relation.rules, inner))
        for name, relation in logic.relations.items()
    ]
    relations += [_readable(logic.relations[name], context.as_of) for name in inner]
    return replace(logic, relations={}).with_relations(relations)


def _readable(relation: Relation, as_of: datetime | None) -> Relation:
    row, columns = relation.atom(), distinctly_named(relation.columns)
    body: list[Literal] = [replace(row, relation=invent(relation.name, Role.TIMELINE))]
    if as_of and is_temporal(columns):
        body.append(Test(call("#inside", Const(as_of, types.BOUND), *split_interval(row.args).ends)))
        columns = without_time(columns)
    head = list(row.args[: len(columns)])
    for position, term in enumerate(map(closed, head)):
        if term:
            head[position] = var = fresh(columns[position].name, term.type)
            body.append(Bind(var, term))
    rule = Rule(Atom(relation.name, tuple(head), span=relation.span), tuple(body), Origin(relation.span))
    columns = tuple(column._replace(type=term.type) for column, term in zip(columns, head, strict=True))
    # Both infinities become null, so two rows that differ in such a value of their own can become the same.
    is_exact = not any(map(closed, row.args[: len(without_time(columns))]))
    return Relation(relation.name, columns, (rule,), repeats="keep" if is_exact else "merge", span=relation.span)
