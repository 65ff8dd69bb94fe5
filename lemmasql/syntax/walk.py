"""Visiting and rebuilding trees.

Every stage spends much of its time here. So these functions look a node's class up in a table rather than `match` it,
and deal with leaves in place. Those that only read keep their own stack, as they may meet a tree that is too deep.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar, cast

from lemmasql.errors import NOWHERE, Span
from lemmasql.syntax.names import invent, written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Const, Literal, Not, Or, Rank, Rule, Term, Test, Var
from lemmasql.syntax.types import UNKNOWN, Type

Node: TypeAlias = "Term | Literal | Rule | tuple[Node, ...]"
N = TypeVar("N", bound=Node)

OURS = "·"  # the name of a variable that stands for an expression
LEAVES = frozenset({Var, Const})

_CHILDREN: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    Var: lambda _: (),
    Const: lambda _: (),
    tuple: tuple,
    Atom: attrgetter("args"),
    Call: attrgetter("args"),
    Test: lambda test: (test.term,),
    Bind: attrgetter("var", "term"),
    Not: attrgetter("body"),
    Or: attrgetter("arms"),
    Aggregate: lambda total: (*total.args, *total.bodies),
    Rank: lambda rank: (*rank.keys, *rank.groups, *rank.values),
    Rule: lambda rule: (rule.head, *rule.body),
}


def _aggregate_with(total: Aggregate, parts: tuple[Any, ...]) -> Aggregate:
    return Aggregate(total.function, parts[: len(total.args)], parts[len(total.args) :], total.type, total.span)


def _rank_with(rank: Rank, parts: tuple[Any, ...]) -> Rank:
    keys, end = len(rank.keys), len(rank.keys) + len(rank.groups)
    return replace(rank, keys=parts[:keys], groups=parts[keys:end], values=parts[end:])


_WITH_CHILDREN: dict[type, Callable[[Any, tuple[Any, ...]], Any]] = {
    tuple: lambda _, parts: parts,
    Atom: lambda atom, parts: Atom(atom.relation, parts, atom.columns, atom.span),
    Call: lambda call, parts: Call(call.function, parts, call.type, call.span),
    Test: lambda _, parts: Test(parts[0]),
    Bind: lambda bind, parts: Bind(parts[0], parts[1], bind.each),
    Not: lambda negation, parts: Not(parts, negation.span),
    Or: lambda choice, parts: Or(parts, choice.span),
    Aggregate: _aggregate_with,
    Rank: _rank_with,
    Rule: lambda rule, parts: Rule(parts[0], parts[1:], rule.origin, rule.valid),
}


def children(node: Node) -> tuple[Node, ...]:
    return _CHILDREN[type(node)](node)


def map_children(node: N, change: Callable[[Any], Any]) -> N:
    """The node with `change` applied to each of its children."""
    kind = type(node)
    if kind not in LEAVES and (parts := _CHILDREN[kind](node)):
        node = _WITH_CHILDREN[kind](node, tuple([change(part) for part in parts]))
    return node


def transform(node: N, change: Callable[[Any], Any]) -> N:
    """Rebuild the tree from its leaves up, passing every node through `change`."""
    kind = type(node)
    if parts := _CHILDREN[kind](node):
        changed = [change(part) if type(part) in LEAVES else transform(part, change) for part in parts]
        node = _WITH_CHILDREN[kind](node, tuple(changed))
    changed_node: N = change(node)
    return changed_node


def map_branches(node: N, change: Callable[[Any], Any]) -> N:
    """As `transform`, for a change that concerns neither variables nor constants."""
    kind = type(node)
    if kind in LEAVES:
        return node
    if not LEAVES.issuperset(map(type, parts := _CHILDREN[kind](node))):
        node = _WITH_CHILDREN[kind](node, tuple([map_branches(part, change) for part in parts]))
    changed_node: N = change(node)
    return changed_node


def map_variables(node: N, change: Callable[[Var], Term]) -> N:
    """As `transform`, for a change that concerns only variables."""
    if isinstance(node, Var):
        return cast(N, change(node))
    if parts := _CHILDREN[type(node)](node):
        changed = [change(part) if type(part) is Var else map_variables(part, change) for part in parts]
        node = _WITH_CHILDREN[type(node)](node, tuple(changed))
    return node


def is_subquery(node: Node) -> bool:
    """Whether the node has variables of its own."""
    return type(node) is Not or (type(node) is Aggregate and bool(node.bodies))


def walk(node: Node, subqueries: bool = True) -> Iterator[Node]:
    """Every node in reading order, entering negations and aggregates only if `subqueries`."""
    stack = [node]
    while stack:
        yield (current := stack.pop())
        if type(current) not in LEAVES and (subqueries or not is_subquery(current)):
            stack += _CHILDREN[type(current)](current)[::-1]


def branches(node: Node, subqueries: bool = True) -> list[Node]:
    """As `walk`, without the variables and constants, which are most of a tree."""
    found, stack = [], [node]
    while stack:
        if type(current := stack.pop()) not in LEAVES:
            found.append(current)
            if subqueries or not is_subquery(current):
                stack += _CHILDREN[type(current)](current)[::-1]
    return found


def depth(node: Node) -> int:
    level, levels = children(node), 0
    while level:
        level = tuple([child for part in level if type(part) not in LEAVES for child in _CHILDREN[type(part)](part)])
        levels += 1
    return levels


def occurrences(node: Node, subqueries: bool = True) -> list[Var]:
    found, stack = [], [node]
    while stack:
        if type(current := stack.pop()) is Var:
            found.append(current)
        elif type(current) is not Const and (subqueries or not is_subquery(current)):
            stack += _CHILDREN[type(current)](current)
    found.reverse()  # the stack gave the last child first
    return found


def ordered_variables(node: Node, subqueries: bool = True) -> list[Var]:
    return list(dict.fromkeys(occurrences(node, subqueries)))


def variables(node: Node, subqueries: bool = True) -> set[Var]:
    return set(occurrences(node, subqueries))


def atoms(node: Node, subqueries: bool = True) -> list[Atom]:
    return [part for part in branches(node, subqueries) if type(part) is Atom]


def positive_atoms(body: Body) -> list[Atom]:
    return [literal for literal in body if isinstance(literal, Atom)]


def bound_variables(body: Iterable[Literal]) -> list[Var]:
    """The variables that an analysed body gives values to."""
    binders = [item if isinstance(item, Atom) else item.var for item in body if isinstance(item, (Atom, Bind))]
    return ordered_variables(tuple(binders))


def contributed(term: Term) -> Term:
    """What one solution gives to a column of a head."""
    return term.args[0] if isinstance(term, Aggregate) else term


def substitute(node: N, replacements: Mapping[Var, Term]) -> N:
    return map_variables(node, lambda var: replacements.get(var, var))


def rename_relations(node: N, names: Mapping[str, str]) -> N:
    def rename(part: Node) -> Node:
        if isinstance(part, Atom) and part.relation in names:
            return Atom(names[part.relation], part.args, span=part.span)
        return part

    return transform(node, rename)


_serial_numbers = count(1)


def fresh(name: str = "_", type: Type = UNKNOWN, span: Span = NOWHERE) -> Var:
    return Var(invent(written(name), label=f"v{next(_serial_numbers)}"), type, span)
