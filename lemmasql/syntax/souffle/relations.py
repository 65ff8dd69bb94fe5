"""The rules and declarations of a program while it is lowered, and the rules for `eqrel`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache

from lemmasql.errors import Span
from lemmasql.syntax.graphs import components
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.souffle.problems import invalid
from lemmasql.syntax.souffle.statements import Relation
from lemmasql.syntax.tree import (
    Atom,
    Bind,
    Column,
    Const,
    Declaration,
    Literal,
    Origin,
    Rule,
    Term,
    Test,
    Var,
)
from lemmasql.syntax.walk import atoms, rename_relations


class Relations:
    """`rules` may be added to, and any of them replaced. Only `set_head` may move one to another relation."""

    def __init__(self, rules: Sequence[Rule], declarations: Sequence[Declaration]) -> None:
        self.rules = list(rules)
        self.declarations = {declaration.name: declaration for declaration in declarations}
        self._positions: dict[str, set[int]] = defaultdict(set)
        self._indexed = 0  # how many of the rules those cover

    def positions(self, name: str) -> list[int]:
        """Where a relation's rules are."""
        for position in range(self._indexed, len(self.rules)):
            self._positions[self.rules[position].head.relation].add(position)
        self._indexed = len(self.rules)
        return sorted(self._positions[name])

    def set_head(self, position: int, head: Atom) -> None:
        rule = self.rules[position]
        self._positions[rule.head.relation].discard(position)
        self._positions[head.relation].add(position)
        self.rules[position] = replace(rule, head=head)

    def row(self, name: str, prefix: str = "") -> tuple[Term, ...]:
        declaration = self.declarations[name]
        return tuple(
            Var(invent(prefix, label=column.name) if prefix else column.name, span=declaration.span)
            for column in declaration.columns or ()
        )

    def add_helper(self, name: str, role: Role, label: str = "") -> str:
        """Declare a hidden relation with the same columns."""
        helper = invent(name, role, label)
        self.declarations[helper] = self.declarations[name]._replace(name=helper, is_input=False, sources=())
        return helper

    def divert(self, name: str, label: str) -> str:
        """Moves a relation's inputs and rules to a hidden relation, from which the caller then derives it."""
        helper, declaration = invent(name, Role.STATED, label), self.declarations[name]
        self.declarations[helper] = declaration._replace(name=helper)
        self.declarations[name] = declaration._replace(is_input=False, sources=())
        for position in self.positions(name):
            self.set_head(position, replace(self.rules[position].head, relation=helper))
        return helper

    def declare(self, name: str, columns: Sequence[Column], span: Span) -> str:
        self.declarations[name] = Declaration(name, tuple(columns), False, distinct=True, span=span)
        return name

    def separate_input(self, name: str) -> Rule:
        """Moves a relation's input to a hidden relation, and gives the rule that copies it back."""
        helper, declaration = invent(name, Role.STATED, "input"), self.declarations[name]
        self.declarations[helper] = declaration._replace(name=helper)
        self.declarations[name] = declaration._replace(is_input=False, sources=())
        self.derive(declaration.span, Atom(name, self.row(name)), Atom(helper, self.row(name)))
        return self.rules[-1]

    def seal(self, names: Iterable[str]) -> None:
        """Makes these relations derived ones, to which a store lets nobody add facts. Their own facts are hidden."""
        facts = {rule.head.relation for rule in self.rules if _is_fact(rule)}
        derived = {rule.head.relation for rule in self.rules} - facts
        helpers = {name: self.add_helper(name, Role.STATED, "facts") for name in names if name not in derived}
        for position, rule in enumerate(self.rules):
            if rule.head.relation in helpers and _is_fact(rule):
                self.set_head(position, rename_relations(rule.head, helpers))
        for name, helper in helpers.items():
            self.derive(self.declarations[name].span, Atom(name, self.row(name)), Atom(helper, self.row(name)))

    def derive(self, span: Span, head: Atom, *body: Literal) -> None:
        placed = (
            each if isinstance(each, Test | Bind) or each.span.text else replace(each, span=span) for each in body
        )
        self.rules.append(Rule(replace(head, span=span), tuple(placed), Origin(span)))

    def reach(self) -> Callable[[str], set[str]]:
        """A function for all that a relation depends on, by the rules as they are now."""
        graph = _graph(_edges(self.rules))
        return cache(lambda name: _reached(graph, {name}))

    def recursions(self, extra: Iterable[tuple[str, str]] = ()) -> Callable[[str], Set[str]]:
        """A function for all that is in a cycle with a relation, by the rules as they are now and the `extra` edges."""
        rules = list(self.rules)
        cycles = cache(lambda: _cycles(_graph((*_edges(rules), *extra))))  # most programs never ask
        return lambda name: cycles().get(name, frozenset())

    def dependants(self, names: set[str]) -> set[str]:
        """These relations, and all that depend on one of them."""
        return names | _reached(_graph((read, reader) for reader, read in _edges(self.rules)), names)

    def close_equivalence(self, relation: Relation) -> None:
        """Each round extends the pairs by one stated link, which is far less work than joining them to each other."""
        name, span = relation.name, relation.span
        if len(relation.attributes) != 2 or len({attribute.type for attribute in relation.attributes}) != 1:
            raise invalid("eqrel", f"`{name}` cannot be an `eqrel`", span, "give it two attributes of one type")
        stated, link = self.divert(name, "stated"), self.add_helper(name, Role.PART, "link")
        x, y, z = (self.row(name, prefix)[: len(self.row(name)) // 2] for prefix in "xyz")
        self.derive(span, Atom(link, x + y), Atom(stated, x + y))
        self.derive(span, Atom(link, y + x), Atom(stated, x + y))
        self.derive(span, Atom(name, x + x), Atom(link, x + y))
        self.derive(span, Atom(name, x + z), Atom(name, x + y), Atom(link, y + z))


def _graph(edges: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    graph: dict[str, set[str]] = {}
    for start, end in edges:
        graph.setdefault(start, set()).add(end)
    return graph


def _cycles(graph: Mapping[str, set[str]]) -> dict[str, frozenset[str]]:
    inner = {name: [read for read in reads if read in graph] for name, reads in graph.items()}
    cycles = (frozenset(names) for names in components(inner) if names[1:] or names[0] in graph[names[0]])
    return {name: cycle for cycle in cycles for name in cycle}


def _reached(graph: Mapping[str, set[str]], starts: set[str]) -> set[str]:
    reached, pending = set[str](), list(starts)
    while pending:
        fresh = graph.get(pending.pop(), set()) - reached
        reached |= fresh
        pending += fresh
    return reached


def _is_fact(rule: Rule) -> bool:
    return not rule.body and all(isinstance(arg, Const) for arg in rule.head.args)


def _edges(rules: Iterable[Rule]) -> Iterator[tuple[str, str]]:
    """Each relation, with each that it reads."""
    for rule in rules:
        if not _is_fact(rule):
            yield from ((rule.head.relation, atom.relation) for atom in atoms((rule.body, rule.head.args)))
