"""The hidden relations on which a recursive total is computed."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import starmap

from lemmasql.analysis.conversions import convert
from lemmasql.analysis.faults import Faults
from lemmasql.analysis.logic import Relation, relation_of
from lemmasql.analysis.strata import TOTALS
from lemmasql.analysis.terms import call
from lemmasql.syntax import types
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Const, Rule, Term, Var
from lemmasql.syntax.walk import bound_variables, fresh, positive_atoms, variables

ONE = Const(1, types.INT)


class Drafts(Faults):
    def put(self, *relations: Relation) -> None:
        self.relations |= {relation.name: relation for relation in relations}

    def terms(self, name: str, rules: Sequence[Rule], ignored: Sequence[set[Var]]) -> Atom:
        """A relation with each rule's head, then whatever tells its solutions apart. Gives an atom that reads it."""
        pairs = zip(rules, ignored, strict=True)
        solution = [
            (n, var) for n, (rule, skip) in enumerate(pairs) for var in bound_variables(rule.body) if var not in skip
        ]

        def widened(number: int, rule: Rule) -> Rule:
            padded = (var if n == number else Const(None, var.type.or_null()) for n, var in solution)
            return replace(rule, head=Atom(name, (*rule.head.args, Const(number, types.INT), *padded)))

        relation, width = relation_of(*starmap(widened, enumerate(rules))), len(rules[0].head.args)
        padding = (column._replace(type=column.type.or_null()) for column in relation.columns[width:])
        self.put(replace(relation, columns=(*relation.columns[:width], *padding)))
        return self.relations[name].atom()


def contributing(rule: Rule, relation: Relation) -> Rule:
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


def dependent_variables(rule: Rule, moving: Container[tuple[str, int]]) -> set[Var]:
    """The variables whose values come from a total."""
    places = ((atom, n, arg) for atom in positive_atoms(rule.body) for n, arg in enumerate(atom.args))
    found = {arg for atom, n, arg in places if (atom.relation, n) in moving and isinstance(arg, Var)}
    for literal in rule.body:
        if isinstance(literal, Bind) and found & variables(literal.term):
            found.add(literal.var)
    return found
