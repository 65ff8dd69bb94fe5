"""Takes a goal apart, so that each of its facts can be asked about by itself."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from lemmasql.syntax.names import Role, role_of
from lemmasql.syntax.parse import parse_goal
from lemmasql.syntax.show import show_value
from lemmasql.syntax.tree import Atom, Value, Var
from lemmasql.syntax.walk import walk


class GoalPart(NamedTuple):
    """An atom of a goal. `before` is the goal up to it, and `pieces` are its text with each variable on its own."""

    before: str
    pieces: tuple[str, ...]

    def fact(self, values: Mapping[str, Value] = {}) -> str:
        """The atom as it was written, with these values for its variables."""
        return "".join(
            show_value(values[piece]) if position % 2 and piece in values else piece
            for position, piece in enumerate(self.pieces)
        )


def goal_parts(goal: str) -> list[GoalPart]:
    """The atoms that must hold at the goal's own instant, in order.

    >>> parts = goal_parts('owns(Who, company: C), not listed(Who), paid(C, _)')
    >>> [part.fact({"C": "Dune Ltd"}) for part in parts]
    ['owns(Who, company: "Dune Ltd")', 'paid("Dune Ltd", _)']
    >>> parts[1].before
    'owns(Who, company: C), not listed(Who)'
    """
    parts = []
    for atom in parse_goal(goal)[0]:
        if isinstance(atom, Atom) and role_of(atom.relation) is not Role.TIMELINE:
            spans = {node.span for node in walk(atom) if isinstance(node, Var) and node.span.text == node.name}
            cuts = [atom.span.start, *sorted(end for span in spans for end in (span.start, span.end)), atom.span.end]
            pieces = tuple(goal[start:end] for start, end in pairwise(cuts))
            parts.append(GoalPart(goal[: atom.span.start].rstrip().removesuffix(","), pieces))
    return parts
