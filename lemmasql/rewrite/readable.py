"""Gives the user's relations as the user reads them: with null for an open end, or at one instant."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

from lemmasql.analysis.internal_functions import closed
from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.terms import call
from lemmasql.syntax import types
from lemmasql.syntax.intervals import distinctly_named, is_temporal, without_time
from lemmasql.syntax.names import Role, invent, is_hidden
from lemmasql.syntax.tree import Atom, Bind, Const, Literal, Origin, Rule, Test
from lemmasql.syntax.walk import fresh, rename_relations


def make_readable(logic: Logic, as_of: datetime | None = None) -> Logic:
    """Rules go on reading the relations with their infinities, under other names."""
    shown = {*(output.name for output in logic.outputs), *(name for name in logic.relations if not is_hidden(name))}
    bounded = [it for it in logic.relations.values() if it.name in shown and any(map(closed, it.atom().args))]
    inner = {relation.name: invent(relation.name, Role.TIMELINE) for relation in bounded}
    relations = [
        replace(it, name=inner.get(it.name, it.name), rules=rename_relations(it.rules, inner))
        for it in logic.relations.values()
    ]
    return replace(logic, relations={}).with_relations([*relations, *(_readable(it, as_of) for it in bounded)])


def _readable(relation: Relation, as_of: datetime | None) -> Relation:
    row, columns = relation.atom(), distinctly_named(relation.columns)
    body: list[Literal] = [replace(row, relation=invent(relation.name, Role.TIMELINE))]
    if as_of and is_temporal(columns):
        body.append(Test(call("#inside", Const(as_of, types.BOUND), *row.args[-2:])))
        columns = without_time(columns)
    head = list(row.args[: len(columns)])
    for position, term in enumerate(map(closed, head)):
        if term:
            head[position] = var = fresh(columns[position].name, term.type)
            body.append(Bind(var, term))
    rule = Rule(Atom(relation.name, tuple(head), span=relation.span), tuple(body), Origin(relation.span))
    columns = tuple(column._replace(type=term.type) for column, term in zip(columns, head, strict=True))
    is_exact = not any(map(closed, row.args[: len(without_time(columns))]))  # both kinds of open end become null
    return Relation(relation.name, columns, (rule,), repeats="keep" if is_exact else "merge", span=relation.span)
