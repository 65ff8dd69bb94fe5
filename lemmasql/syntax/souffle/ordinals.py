"""Gives `ord` a number for each symbol or record that reaches it.

Soufflé numbers values in the order in which it first meets them. We rank them by their text, in one table for the whole
program. The table has to be complete before any `ord` is taken, so it cannot read a *late* relation: one that itself
depends on an `ord`. The values of a late relation are therefore traced back through the rules that copy them.

    first(n) :- n = min ord(x) : name(x).            `name` is early, so its values go in the table
    picked(x) :- name(x), first(ord(x)).
    tag(cat(x, "!")) :- picked(x).
    code(ord(t)) :- tag(t).                          `tag` is late, and makes values of its own

A value that a late rule makes gets a hash instead, from a range above every rank. Two of those could be equal, so a
check looks for that, and stops the run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import replace
from itertools import count
from typing import Any

from lemmasql.errors import Span
from lemmasql.syntax.names import invent
from lemmasql.syntax.souffle.grounding import grounded, without
from lemmasql.syntax.souffle.problems import unsupported
from lemmasql.syntax.souffle.relations import Relations
from lemmasql.syntax.souffle.schema import Schema
from lemmasql.syntax.souffle.statements import ORD
from lemmasql.syntax.souffle.traversal import all_names, calls, equal, functor, replace_outermost
from lemmasql.syntax.tree import (
    Aggregate,
    Atom,
    Body,
    Call,
    Column,
    Const,
    Constraint,
    Literal,
    Not,
    Origin,
    Rank,
    Rule,
    Term,
    Test,
    Var,
)
from lemmasql.syntax.types import TEXT
from lemmasql.syntax.walk import Node, positive_atoms, walk

Place = tuple[str, int]  # a relation, and a position in it
# These spell out a record. They cannot fail, so they need none of the tests in the body around them.
SPELLING = {f"souffle.{name}" for name in ("ord_key", "pack", "escape", "write_field", "write_nil")}


def number_values(relations: Relations, schema: Schema, inlined: Set[str]) -> list[Constraint]:
    """Replaces each `n = ORD(text)` in the rules, and gives the check that hashes need, if there are any."""
    has_calls = any(calls(rule, ORD) for rule in relations.rules)  # an error may have removed them
    return _Ordinals(relations, schema, inlined).lower() if has_calls else []


class _Ordinals:
    def __init__(self, relations: Relations, schema: Schema, inlined: Set[str]) -> None:
        self.relations, self.schema, self.inlined = relations, schema, inlined
        self.users = {n: found[0] for n, rule in enumerate(relations.rules) if (found := calls(rule, ORD))}
        self.span = next(iter(self.users.values())).span
        self.late = relations.dependants({*(relations.rules[n].head.relation for n in self.users), *inlined})
        self.definitions: dict[str, list[Rule]] = defaultdict(list)
        for rule in relations.rules:
            self.definitions[rule.head.relation].append(rule)
        self.columns = Column("value", TEXT), Column("number", schema.primitives["number"])
        self.known = relations.declare(invent("ord", label="known"), self.columns[:1], self.span)
        self.table = relations.declare(invent("ord", label="table"), self.columns, self.span)
        self.hashed = invent("ord", label="hashed")
        self.traced: dict[Place, list[Place | None]] = {}
        self.serial = count(1)

    def lower(self) -> list[Constraint]:
        rules, span = self.relations.rules, self.span
        for position in self.users:
            rule = rules[position]
            rules[position] = Rule(self.nested(rule.head, rule.body), self.body(rule.body, ()), rule.origin)
        value = Var("value", span=span)
        rank = functor(self.schema.sized("to_number"), Rank((value,), (False,), span=span), span=span)
        number = Var("number", span=span)
        from_zero = equal(number, functor("sub", rank, self.schema.number(1, span), span=span))
        self.relations.derive(span, Atom(self.known, (Const("", TEXT, span),)))
        self.relations.derive(span, Atom(self.table, (value, number)), Atom(self.known, (value,)), from_zero)
        if self.hashed not in self.relations.declarations:
            return []
        other = Var("other", span=span)
        both = (Atom(self.hashed, (each, number), span=span) for each in (value, other))
        clash = Test(Call("<", (value, other), span=span)), Test(functor("collision", value, other, span=span))
        return [Constraint("never", (*both, *clash), Origin(span))]

    def nested(self, node: Literal, around: Body) -> Any:
        def change(part: Node) -> Node | None:
            if isinstance(part, Aggregate) and part.bodies:
                return replace(part, bodies=(self.body(part.bodies[0], around),))
            return None

        return replace_outermost(node, change)

    def body(self, body: Body, outer: Body) -> Body:
        literals: list[Literal] = []
        for literal in body:
            match literal:
                case Test(Call("=", (number, Call(function, (key,), span=span)))) if function == ORD:
                    literals.append(self.lookup(number, key, (*outer, *body), span))
                case _:
                    literals.append(self.nested(literal, (*outer, *body)))
        return tuple(literals)

    def lookup(self, number: Term, key: Term, around: Body, span: Span) -> Literal:
        seen = self.relations.declare(invent("ord", label=next(self.serial)), self.columns[:1], span)
        rule = Rule(Atom(seen, (key,), span=span), self.giving(key, around, span), Origin(span))
        self.relations.rules.append(rule)
        self.definitions[seen].append(rule)
        if any(isinstance(node, Atom) and node.relation in self.late for node in walk(rule.body)):
            self.late.add(seen)
        if self.trace((seen, 0)):
            return Atom(self.table, (key, number), span=span)
        value, rank = Var("value", span=span), Var(invent("rank", label=next(self.serial)), span=span)
        self.relations.declare(self.hashed, self.columns, span)
        head = Atom(self.hashed, (value, functor("ordinal", value, self.schema.number(0, span), span=span)))
        self.relations.derive(span, head, Atom(seen, (value,)), Not((Atom(self.table, (value, rank), span=span),)))
        rank_or_zero = Aggregate("sum", (rank,), ((Atom(self.table, (key, rank), span=span),),), span=span)
        return equal(number, functor("ordinal", key, rank_or_zero, span=span))

    def giving(self, key: Term, around: Body, span: Span) -> Body:
        """A body that gives at least the values that the key takes: where possible, a single atom."""
        if all(node.function in SPELLING for node in walk(key) if isinstance(node, Call)):
            for atom in sorted(positive_atoms(around), key=lambda atom: atom.relation in self.late):
                plain = tuple(arg for arg in atom.args if isinstance(arg, Var | Const))
                if atom.relation not in self.inlined and plain == atom.args and all_names(key) <= all_names(atom):
                    return (atom,) if all_names(key) else ()
        body = without(around, [literal for literal in around if calls(literal, ORD)])
        if not all_names(key) <= grounded(body, set()):
            feature = "`ord` of a value that comes from another `ord`, or from the caller of an inline relation,"
            raise unsupported(feature, span, "put the value in a relation that is not inline first")
        return body

    def trace(self, start: Place) -> bool:
        """Adds to the table the early values that can reach a column, and says whether no others can."""
        reached: set[Place | None] = set()
        pending: list[Place | None] = [start]
        while pending:
            if (place := pending.pop()) and place not in reached:
                if place not in self.traced:
                    self.traced[place] = list(self.sources(*place))
                pending += self.traced[place]
            reached.add(place)
        return None not in reached

    def sources(self, name: str, position: int) -> Iterator[Place | None]:
        """The columns that this one copies, and None for a value that it makes. What is early goes in the table."""
        if name not in self.late:
            row = self.relations.row(name)
            self.relations.derive(self.span, Atom(self.known, (row[position],)), Atom(name, row))
            return
        if self.relations.declarations[name].is_input:
            self.definitions[name].append(self.relations.separate_input(name))
        for rule in self.definitions[name]:
            term = rule.head.args[position]
            same = _aliases(term.args[0] if isinstance(term, Aggregate) and not term.bodies else term, rule.body)
            atoms = positive_atoms(rule.body)
            places = [(atom.relation, n) for atom in atoms for n, arg in enumerate(atom.args) if arg in same]
            if constant := next((term for term in same if isinstance(term, Const)), None):
                self.relations.derive(self.span, Atom(self.known, (constant,)))
            else:
                yield min(places, key=lambda place: place[0] in self.late, default=None)


def _aliases(term: Term, body: Body) -> list[Term]:
    """The term, and the variables and constants that the body sets equal to it."""
    same = [term]
    for known in same:  # the loop also visits the terms that it appends
        for literal in body:
            match literal:
                case Test(Call("=", sides)) if known in sides:
                    same += [side for side in sides if isinstance(side, Var | Const) and side not in same]
    return same
