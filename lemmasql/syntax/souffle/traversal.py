"""Visits and rebuilds terms and literals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, TypeAlias, TypeVar

from lemmasql.syntax.tree import Aggregate, Atom, Call, Literal, Not, Or, Term, Test, Var

Node: TypeAlias = Term | Literal
N = TypeVar("N", bound=Node)


def walk(nodes: Iterable[Node], into_aggregates: bool = True) -> Iterator[Node]:
    """Every node, before its parts."""
    pending = list(nodes)[::-1]
    while pending:
        yield (node := pending.pop())
        match node:
            case Atom() | Call():
                pending += node.args[::-1]
            case Aggregate() if into_aggregates:
                pending += (*node.args, *chain(*node.bodies))[::-1]
            case Not():
                pending += node.body[::-1]
            case Or():
                pending += [*chain(*node.arms)][::-1]
            case Test():
                pending.append(node.term)


def variables(nodes: Iterable[Node], into_aggregates: bool = True) -> list[Var]:
    return [node for node in walk(nodes, into_aggregates) if isinstance(node, Var)]


def names(nodes: Iterable[Node], into_aggregates: bool = True) -> set[str]:
    return {variable.name for variable in variables(nodes, into_aggregates)}


def is_wildcard(node: Node) -> bool:
    return isinstance(node, Var) and node.name.startswith("_#")


def rebuild(nodes: Iterable[N], change: Callable[[Any], Any]) -> tuple[N, ...]:
    """Where `change` returns a node, that replaces the one it was given; elsewhere the parts are rebuilt."""
    return tuple([change(node) or _with_parts(node, change) for node in nodes])


def _with_parts(node: N, change: Callable[[Any], Any]) -> Any:
    match node:
        case Atom() | Call():
            return replace(node, args=rebuild(node.args, change))
        case Aggregate():
            return replace(node, args=rebuild(node.args, change), bodies=(rebuild(node.bodies[0], change),))
        case Not():
            return replace(node, body=rebuild(node.body, change))
        case Or():
            return replace(node, arms=tuple(rebuild(arm, change) for arm in node.arms))
        case Test():
            return Test(*rebuild([node.term], change))
    return node


def substitute(nodes: Iterable[N], values: Mapping[str, Term]) -> tuple[N, ...]:
    return rebuild(nodes, lambda node: isinstance(node, Var) and values.get(node.name))


def rename(nodes: Iterable[N], chosen: set[str], suffix: object) -> tuple[N, ...]:
    def renamed(node: Node) -> Var | None:
        return replace(node, name=f"{node.name}#{suffix}") if isinstance(node, Var) and node.name in chosen else None

    return rebuild(nodes, renamed)


def equal(left: Term, right: Term) -> Test:
    return Test(Call("=", (left, right), span=left.span))
