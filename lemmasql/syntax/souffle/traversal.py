"""Walks in which only an aggregate has variables of its own: in Soufflé, a negation has none."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from typing import Any, TypeVar

from lemmasql.errors import Span
from lemmasql.syntax.names import invent, written
from lemmasql.syntax.tree import Aggregate, Call, Term, Test, Var
from lemmasql.syntax.walk import Node, children, map_children, occurrences, transform, walk

N = TypeVar("N", bound=Node)


def in_scope(*nodes: Node) -> Iterator[Node]:
    """Every node in reading order, less those inside aggregates."""
    pending = list(nodes[::-1])
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, Aggregate):
            pending += children(node)[::-1]


def scope_names(*nodes: Node) -> set[str]:
    return {node.name for node in in_scope(*nodes) if isinstance(node, Var)}


def all_names(*nodes: Node) -> set[str]:
    return {variable.name for variable in occurrences(nodes)}


def is_wildcard(node: Node) -> bool:
    return isinstance(node, Var) and written(node.name) == "_"


def replace_outermost(node: N, change: Callable[[Any], Any]) -> N:
    """Where `change` returns a node, that replaces the one it was given; elsewhere it is tried on the children."""
    return change(node) or map_children(node, lambda child: replace_outermost(child, change))


def rename(node: N, chosen: Set[str], suffix: object) -> N:
    def renamed(part: Node) -> Node:
        return (
            replace(part, name=invent(part.name, label=suffix))
            if isinstance(part, Var) and part.name in chosen
            else part
        )

    return transform(node, renamed)


def equal(left: Term, right: Term) -> Test:
    return Test(Call("=", (left, right), span=left.span))


def functor(name: str, *args: Term, span: Span) -> Call:
    return Call(f"souffle.{name}", args, span=span)


def calls(node: Node, function: str) -> list[Call]:
    return [part for part in walk(node) if isinstance(part, Call) and part.function == function]
