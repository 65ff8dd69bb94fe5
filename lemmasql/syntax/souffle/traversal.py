"""Walks in which only an aggregate has variables of its own: in Soufflé, a negation has none."""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import Any, TypeVar

from lemmasql.errors import Span
from lemmasql.syntax.names import invent, written
from lemmasql.syntax.tree import Aggregate, Call, Term, Test, Var
from lemmasql.syntax.walk import LEAVES, Node, branches, children, map_children, map_variables, occurrences

N = TypeVar("N", bound=Node)
_CLOSED = {*LEAVES, Aggregate}


def in_scope(*nodes: Node) -> list[Node]:
    """Every node in reading order, less those inside aggregates."""
    found, pending = [], list(nodes[::-1])
    while pending:
        found.append(node := pending.pop())
        if type(node) not in _CLOSED:
            pending += children(node)[::-1]
    return found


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
    def renamed(var: Var) -> Var:
        return Var(invent(var.name, label=suffix), var.type, var.span) if var.name in chosen else var

    return map_variables(node, renamed)


def equal(left: Term, right: Term) -> Test:
    return Test(Call("=", (left, right), span=left.span))


def functor(name: str, *args: Term, span: Span) -> Call:
    return Call(f"souffle.{name}", args, span=span)


def calls(node: Node, function: str) -> list[Call]:
    return [part for part in branches(node) if isinstance(part, Call) and part.function == function]
