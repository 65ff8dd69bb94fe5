"""Visiting and rebuilding trees."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any, TypeAlias, TypeVar, cast

from lemmasql.errors import NOWHERE, Span
from lemmasql.syntax.names import invent, written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Const, Literal, Not, Or, Rank, Rule, Term, Test, Var
from lemmasql.syntax.types import UNKNOWN, Type

Node: TypeAlias = "Term | Literal | Rule | tuple[Node, ...]"
N = TypeVar("N", bound=Node)

OURS = "·"  # the name of a variable that stands for an expression
LEAVES = (Var, Const)  # most nodes are these, so it pays to test for them first


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Var() | Const():
            return ()
        case tuple():
            return node
        case Atom() | Call():
            return node.args
        case Test():
            return (node.term,)
        case Bind():
            return (node.var, node.term)
        case Not():
            return node.body
        case Or():
            return node.arms
        case Aggregate():
            return (*node.args, *node.bodies)
        case Rank():
            return (*node.keys, *node.groups, *node.values)
        case Rule():
            return (node.head, *node.body)


def map_children(node: N, change: Callable[[Any], Any]) -> N:
    """The node with `change` applied to each of its children."""
    if type(node) in LEAVES or not (parts := tuple(map(change, children(node)))):
        return node
    rebuilt: Node = parts
    match node:
        case Atom():
            rebuilt = Atom(node.relation, parts, node.columns, node.span)
        case Call():
            rebuilt = Call(node.function, parts, node.type, node.span)
        case Test():
            rebuilt = Test(parts[0])
        case Bind():
            rebuilt = Bind(parts[0], parts[1], node.each)
        case Not():
            rebuilt = Not(parts, node.span)
        case Or():
            rebuilt = Or(parts, node.span)
        case Aggregate():
            rebuilt = Aggregate(node.function, parts[: len(node.args)], parts[len(node.args) :], node.type, node.span)
        case Rank():
            keys, end = len(node.keys), len(node.keys) + len(node.groups)
            rebuilt = replace(node, keys=parts[:keys], groups=parts[keys:end], values=parts[end:])
        case Rule():
            rebuilt = Rule(parts[0], parts[1:], node.origin, node.valid)
    return cast(N, rebuilt)


def transform(node: N, change: Callable[[Any], Any]) -> N:
    """Rebuild the tree from its leaves up, passing every node through `change`."""

    def visit(part: Node) -> Any:
        return change(map_children(part, visit))

    return cast(N, visit(node))


def is_subquery(node: Node) -> bool:
    """Whether the node has variables of its own."""
    return isinstance(node, Not) or (isinstance(node, Aggregate) and bool(node.bodies))


def walk(node: Node, subqueries: bool = True) -> Iterator[Node]:
    """Every node in reading order, entering negations and aggregates only if `subqueries`."""
    stack = [node]
    while stack:
        yield (current := stack.pop())
        if type(current) not in LEAVES and (subqueries or not is_subquery(current)):
            stack.extend(reversed(children(current)))


def depth(node: Node) -> int:
    level, levels = [node], 0
    while level := [child for part in level for child in children(part)]:
        levels += 1
    return levels


def occurrences(node: Node, subqueries: bool = True) -> list[Var]:
    return [part for part in walk(node, subqueries) if isinstance(part, Var)]


def ordered_variables(node: Node, subqueries: bool = True) -> list[Var]:
    return list(dict.fromkeys(occurrences(node, subqueries)))


def variables(node: Node, subqueries: bool = True) -> set[Var]:
    return set(occurrences(node, subqueries))


def atoms(node: Node, subqueries: bool = True) -> list[Atom]:
    return [part for part in walk(node, subqueries) if isinstance(part, Atom)]


def positive_atoms(body: Body) -> list[Atom]:
    return [literal for literal in body if isinstance(literal, Atom)]


def bound_variables(body: Iterable[Literal]) -> list[Var]:
    """The variables that an analysed body gives values to."""
    binders = [item if isinstance(item, Atom) else item.var for item in body if isinstance(item, Atom | Bind)]
    return ordered_variables(tuple(binders))


def contributed(term: Term) -> Term:
    """What one solution gives to a column of a head."""
    return term.args[0] if isinstance(term, Aggregate) else term


def substitute(node: N, replacements: Mapping[Var, Term]) -> N:
    return transform(node, lambda part: replacements.get(part, part) if isinstance(part, Var) else part)


def rename_relations(node: N, names: Mapping[str, str]) -> N:
    def rename(part: Node) -> Node:
        if isinstance(part, Atom) and part.relation in names:
            return Atom(names[part.relation], part.args, span=part.span)
        return part

    return transform(node, rename)


_serial_numbers = count(1)


def fresh(name: str = "_", type: Type = UNKNOWN, span: Span = NOWHERE) -> Var:
    return Var(invent(written(name), label=f"v{next(_serial_numbers)}"), type, span)
