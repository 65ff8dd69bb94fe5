"""Whether two bodies are the same but for the names of variables and the order of literals."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from lemmasql.syntax.tree import Call, Literal, Term, Test, Var
from lemmasql.syntax.walk import Node, children, map_children

MIRRORED = {"=": "=", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
LONGEST_BODY = 7  # The search tries every order of the literals, so it must stay short.

Renaming = Mapping[Var, Var]


def alike(
    left_terms: Sequence[Term], left: Sequence[Literal], right_terms: Sequence[Term], right: Sequence[Literal]
) -> bool:
    """Whether one renaming takes the left terms to the right ones, and the left body to the right one."""
    if len(left) != len(right) or len(left) > LONGEST_BODY:
        return False
    starts = _match(tuple(left_terms), tuple(right_terms), {})
    return any(_match_bodies(list(left), list(right), renaming) for renaming in starts)


def _match_bodies(left: list[Literal], right: list[Literal], renaming: Renaming) -> bool:
    return not left or any(
        _match_bodies(left[1:], right[:position] + right[position + 1 :], extended)
        for position, literal in enumerate(right)
        for spelling in _spellings(literal)
        for extended in _match(left[0], spelling, renaming)
    )


def _spellings(literal: Literal) -> Iterator[Literal]:
    yield literal
    match literal:
        case Test(Call(function, (left, right), type)) if function in MIRRORED:
            yield Test(Call(MIRRORED[function], (right, left), type))


def _match(left: Node, right: Node, renaming: Renaming) -> list[Renaming]:
    """The renaming extended to take one node to the other, if it can be."""
    if isinstance(left, Var) and isinstance(right, Var):
        is_free = left not in renaming and right not in renaming.values()
        return [{**renaming, left: right}] if is_free or renaming.get(left) == right else []
    if len(children(left)) != len(children(right)) or _without_children(left) != _without_children(right):
        return []
    found = [renaming]
    for pair in zip(children(left), children(right), strict=True):
        found = [extended for known in found for extended in _match(*pair, known)]
    return found


def _without_children(node: Node) -> Node:
    return map_children(node, lambda _: ())
