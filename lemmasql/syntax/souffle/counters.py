"""Lowers `autoinc()`. Soufflé counts as it evaluates, whereas we rank the solutions of the rule by their values.

All calls share one sequence from 0. Each starts where the one before it ended, and comes after every call that its rule
depends on.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from lemmasql.errors import Span
from lemmasql.syntax.names import invent
from lemmasql.syntax.souffle.grounding import grounded, without
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.relations import Relations
from lemmasql.syntax.souffle.schema import Schema
from lemmasql.syntax.souffle.statements import COUNTER, MATCH
from lemmasql.syntax.souffle.traversal import all_names, calls, equal, functor
from lemmasql.syntax.tree import Aggregate, Atom, Body, Call, Column, Const, Literal, Rank, Rule, Term, Test, Var
from lemmasql.syntax.walk import atoms, ordered_variables, positive_atoms


def number_solutions(relations: Relations, schema: Schema, inlined: Set[str]) -> None:
    """Replaces each `n = COUNTER()` in the rules."""
    rules, reach = relations.rules, relations.reach()
    users = [position for position, rule in enumerate(rules) if calls(rule, COUNTER)]
    users.sort(key=lambda position: len(reach(rules[position].head.relation) | {rules[position].head.relation}))
    counter = _Counter(relations, schema)
    for position in users:
        rule = rules[position]
        name, span = rule.head.relation, calls(rule, COUNTER)[0].span
        if any(name in (atom.relation, *reach(atom.relation)) for atom in atoms(rule.body)):
            raise invalid("cycle", "`autoinc()` stands in a recursive rule", span, "number the rows in a later rule")
        if name in inlined:
            raise invalid("inline", "`autoinc()` stands in an inline relation", span, "remove `inline`")
        if len(list(filter(_counted_variable, rule.body))) < len(calls(rule, COUNTER)):
            raise unsupported("`autoinc()` in an aggregate", span, "number the rows in a rule of their own")
        rules[position] = counter.lower(rule, span)


def _counted_variable(literal: Literal) -> Term | None:
    match literal:
        case Test(Call("=", (number, Call(function)))) if function == COUNTER:
            return number
    return None


def _distinguishing(body: Body, needed: Set[str]) -> set[str]:
    """The variables, `_` among them, that tell solutions apart: the `needed` ones, and those they are computed from.

    An atom that is the first to bind one of these adds all its own. Of any other, Soufflé only asks whether it holds.
    """
    tests = [literal for literal in body if isinstance(literal, Test)]
    sources = [(all_names(test), all_names(test)) for test in tests if _gives_values(test)]
    scans = positive_atoms(body)
    for position, atom in enumerate(scans):
        sources.append((all_names(atom) - grounded((*scans[:position], *tests), set()), all_names(atom)))
    found = set(needed)
    while fresh := {name for given, names in sources if given & found for name in names} - found:
        found |= fresh
    return found


def _gives_values(test: Test) -> bool:
    return isinstance(test.term, Call) and test.term.function in ("=", "in", MATCH)


class _Counter:
    def __init__(self, relations: Relations, schema: Schema) -> None:
        self.relations, self.schema = relations, schema
        self.free = ""  # the relation that has the first number that no call has taken

    def lower(self, rule: Rule, span: Span) -> Rule:
        equations = list(filter(_counted_variable, rule.body))
        given = without(rule.body, equations)
        rest = [literal for literal in rule.body if literal not in (*given, *equations)]
        solutions = self.solutions(rule.head.relation, given, all_names(rule.head, *equations, *rest), span)
        body = [solutions, *rest]
        keys = solutions.args or (Const(0, span=span),)
        rank = functor(self.schema.sized("to_number"), Rank(keys, (False,) * len(keys), span=span), span=span)
        place = Var(invent("autoinc", label="place"), span=span)
        ranked = Atom(invent(solutions.relation, label="ranked"), (*solutions.args, place), span=span)
        from_zero = functor("sub", rank, self.schema.number(1, span), span=span)
        self.relations.derive(span, ranked, solutions, equal(place, from_zero))
        body[0] = ranked
        for number in filter(None, map(_counted_variable, equations)):
            start, literals = self.take(solutions, span)
            body += [*literals, equal(number, functor("add", start, place, span=span))]
        return replace(rule, body=tuple(body))

    def solutions(self, name: str, body: Body, needed: Set[str], span: Span) -> Atom:
        names = grounded(body, set()) & _distinguishing(body, needed)
        columns = tuple(var for var in ordered_variables(body, subqueries=False) if var.name in names)
        head = Atom(invent(name, label=f"numbered{len(self.relations.rules)}"), columns, span=span)
        self.relations.derive(span, head, *body)
        return head

    def take(self, solutions: Atom, span: Span) -> tuple[Term, Body]:
        """The first of as many numbers as there are solutions, and the literals that give it."""
        label = len(self.relations.rules)
        start = Var(invent("autoinc", label=label), span=span) if self.free else self.schema.number(0, span)
        literals = (Atom(self.free, (start,), span=span),) if self.free else ()
        rows = Aggregate("count", (), ((solutions,),), span=span)
        end = functor("add", start, functor(self.schema.sized("to_number"), rows, span=span), span=span)
        column = Column("next", self.schema.primitives["number"])
        self.free = self.relations.declare(invent(solutions.relation, label=f"free{label}"), (column,), span)
        self.relations.derive(span, Atom(self.free, (end,)), *literals)
        return start, literals
