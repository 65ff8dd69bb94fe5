"""Lowers `eqrel` and subsumption, which change what a relation holds, to plain rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from lemmasql.errors import Span
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.statements import Relation
from lemmasql.syntax.souffle.traversal import equal
from lemmasql.syntax.tree import (
    Aggregate,
    Atom,
    Bind,
    Call,
    Column,
    Const,
    Declaration,
    Literal,
    Not,
    Origin,
    Rule,
    Term,
    Test,
    Var,
)
from lemmasql.syntax.walk import atoms, positive_atoms, rename_relations

# Which way a relation improves, given `dominated OPERATOR dominant`.
KEPT = {"<": "max", "<=": "max", ">": "min", ">=": "min"}


class Relations:
    """The rules and declarations of the program being built."""

    def __init__(self, rules: Sequence[Rule], declarations: Sequence[Declaration]) -> None:
        self.rules = list(rules)
        self.declarations = {declaration.name: declaration for declaration in declarations}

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
        self.rules = [
            replace(rule, head=replace(rule.head, relation=helper)) if rule.head.relation == name else rule
            for rule in self.rules
        ]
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

    def derive(self, span: Span, head: Atom, *body: Literal) -> None:
        placed = (
            each if isinstance(each, Test | Bind) or each.span.text else replace(each, span=span) for each in body
        )
        self.rules.append(Rule(replace(head, span=span), tuple(placed), Origin(span)))

    def edges(self) -> Iterator[tuple[str, str]]:
        """Each relation, with each that it reads."""
        for rule in self.rules:
            if rule.body or not all(isinstance(arg, Const) for arg in rule.head.args):
                yield from ((rule.head.relation, atom.relation) for atom in _atoms(rule))

    def reach(self, extra: Iterable[tuple[str, str]] = ()) -> Callable[[str], set[str]]:
        """A function for all that a relation depends on, by the rules as they are now and the `extra` edges."""
        graph = _graph((*self.edges(), *extra))
        return cache(lambda name: _reached(graph, {name}))

    def dependants(self, names: set[str]) -> set[str]:
        """These relations, and all that depend on one of them."""
        return names | _reached(_graph((read, reader) for reader, read in self.edges()), names)

    def is_recursive(self, name: str, extra: Sequence[Atom] = ()) -> bool:
        """Whether the relation depends on itself, if it also reads the `extra` atoms."""
        return name in self.reach((name, atom.relation) for atom in extra)(name)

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

    def subsume(self, name: str, deletions: Sequence[Rule]) -> None:
        """The body of each deletion starts with the dominated row, and the row that dominates it."""
        span = deletions[0].origin.span
        if any(positive_atoms(rule.body)[1].relation != name for rule in deletions):
            raise invalid("subsumption", "these rows are of different relations", span, f"use `{name}` on both sides")
        extremes = set(map(_extreme, deletions))
        if len(extremes) == 1 and (extreme := extremes.pop()):
            self.keep_extreme(name, *extreme, span)
        elif self.is_recursive(name, [atom for rule in deletions for atom in _atoms(rule) if atom.relation != name]):
            remedy = "in recursion, keep one column's minimum or maximum: `r(x, a) <= r(x, b) :- b < a.`"
            raise unsupported("this subsumption of a recursive relation", span, remedy)
        else:
            self.drop_dominated(name, deletions)

    def keep_extreme(self, name: str, position: int, function: str, span: Span) -> None:
        def pooled(head: Atom) -> Atom:
            best = Aggregate(function, (head.args[position],), span=span)
            return replace(head, args=(*head.args[:position], best, *head.args[position + 1 :]))

        if not any(rule.head.relation == name for rule in self.rules):
            self.derive(span, Atom(name, self.row(name)), Atom(self.divert(name, "all"), self.row(name)))
        self.rules = [
            replace(rule, head=pooled(rule.head)) if rule.head.relation == name else rule for rule in self.rules
        ]

    def drop_dominated(self, name: str, deletions: Sequence[Rule]) -> None:
        everything, dominated = self.divert(name, "all"), self.add_helper(name, Role.DOMINATED)

        for rule in deletions:
            worse, better = positive_atoms(rule.body)[:2]
            same = tuple(equal(*pair) for pair in zip(worse.args, better.args, strict=True))
            body = rename_relations((*rule.body, Not(same, rule.origin.span)), {name: everything})
            self.rules.append(Rule(replace(worse, relation=dominated), body, rule.origin))
        row = self.row(name)
        self.derive(deletions[0].origin.span, Atom(name, row), Atom(everything, row), Not((Atom(dominated, row),)))


def _graph(edges: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    graph: dict[str, set[str]] = {}
    for start, end in edges:
        graph.setdefault(start, set()).add(end)
    return graph


def _reached(graph: Mapping[str, set[str]], starts: set[str]) -> set[str]:
    reached, pending = set[str](), list(starts)
    while pending:
        fresh = graph.get(pending.pop(), set()) - reached
        reached |= fresh
        pending += fresh
    return reached


def _atoms(rule: Rule) -> list[Atom]:
    return atoms((rule.body, rule.head.args))


def _extreme(deletion: Rule) -> tuple[int, str] | None:
    """The column and function, if the deletion has the form `r(x, a) <= r(x, b) :- a < b.`"""
    match deletion.body:
        case (Atom(_, worse), Atom(_, better), Test(Call(function, sides))):
            operator = function.removeprefix("souffle.")
        case _:
            return None
    differing = [index for index, pair in enumerate(zip(worse, better, strict=True)) if pair[0] != pair[1]]
    distinct = {arg for arg in (*worse, *better) if isinstance(arg, Var)}
    if operator not in KEPT or len(differing) != 1 or len(distinct) != len(worse) + 1:
        return None
    pair = worse[differing[0]], better[differing[0]]
    if sides == pair:
        return differing[0], KEPT[operator]
    return (differing[0], "min" if KEPT[operator] == "max" else "max") if sides == pair[::-1] else None
