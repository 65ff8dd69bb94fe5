"""The hidden relations on which a recursive total is computed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lemmasql.analysis.conversions import convert
from lemmasql.analysis.logic import Check, Logic, Relation, relation_of
from lemmasql.analysis.strata import TOTALS
from lemmasql.analysis.terms import call
from lemmasql.errors import Span
from lemmasql.syntax import types
from lemmasql.syntax.names import Role, invent, written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Const, Rule, Term, Var
from lemmasql.syntax.walk import bound_variables, fresh, positive_atoms, variables

ONE = Const(1, types.INT)


class Drafts:
    def __init__(self, logic: Logic) -> None:
        self.relations, self.checks = dict(logic.relations), list[Check]()

    def add(self, *relations: Relation) -> None:
        self.relations |= {relation.name: relation for relation in relations}

    def fault(self, rule: Rule, cause: str, shown: Sequence[Var], body: Body, span: Span) -> None:
        name = invent(written(rule.head.relation), Role.CHECK, "fault", self.relations)
        head = Atom(name, (var := fresh("Cause", types.TEXT), *shown))
        self.add(relation_of(Rule(head, (*body, Bind(var, Const(cause, types.TEXT))), rule.origin)))
        self.checks.append(Check("fault", name, rule.origin, span if span.text else rule.origin.span))

    def terms(self, name: str, rules: Sequence[Rule], ignored: Sequence[set[Var]]) -> Atom:
        """A relation with each rule's head, then whatever tells its solutions apart. Gives an atom that reads it."""
        own = [
            [var for var in bound_variables(it.body) if var not in skip]
            for it, skip in zip(rules, ignored, strict=True)
        ]
        heads = []
        for number, rule in enumerate(rules):
            padded = (
                var if n == number else Const(None, var.type.or_null()) for n, its in enumerate(own) for var in its
            )
            heads.append(Atom(name, (*rule.head.args, Const(number, types.INT), *padded)))
        relation = relation_of(*(replace(rule, head=head) for rule, head in zip(rules, heads, strict=True)))
        columns = tuple(column._replace(type=column.type.or_null()) for column in relation.columns)
        self.add(
            replace(
                relation, columns=(*relation.columns[: len(rules[0].head.args)], *columns[len(rules[0].head.args) :])
            )
        )
        return self.relations[name].atom()


def offering(rule: Rule, relation: Relation) -> Rule:
    """The rule with each aggregate replaced by what one solution adds to it."""
    args, binds = [], []
    for position, term in enumerate(rule.head.args):
        function, type = relation.folds.get(position), relation.columns[position].type
        if isinstance(term, Aggregate) and function == "count":
            term = call("int", call("not", call("is_null", term.args[0]))) if term.args else ONE
        elif isinstance(term, Aggregate):
            term = term.args[0]
        if function in TOTALS and term.type.nullable:
            term = call("coalesce", term, convert(Const(0, types.INT), term.type))
        name = "Term" if function else relation.columns[position].name.capitalize()
        binds.append(Bind(var := fresh(name, type), convert(term, type)))
        args.append(var)
    return Rule(replace(rule.head, args=tuple(args)), (*rule.body, *binds), rule.origin)


def running(function: str, term: Term) -> Aggregate:
    return Aggregate("sum" if function in TOTALS else function, (term,), type=term.type)


def dependent_variables(rule: Rule, moving: Mapping[tuple[str, int], object]) -> set[Var]:
    """The variables whose values come from a total."""
    places = ((atom, n, arg) for atom in positive_atoms(rule.body) for n, arg in enumerate(atom.args))
    found = {arg for atom, n, arg in places if (atom.relation, n) in moving and isinstance(arg, Var)}
    for literal in rule.body:
        if isinstance(literal, Bind) and found & variables(literal.term):
            found.add(literal.var)
    return found
