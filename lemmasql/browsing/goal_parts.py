"""Takes a goal apart, so that each of its facts can be asked about by itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import NamedTuple

from lemmasql.syntax.names import Role, role_of
from lemmasql.syntax.parse import parse_goal
from lemmasql.syntax.show import show_value
from lemmasql.syntax.tree import Atom, Const, Term, Value, Var
from lemmasql.syntax.walk import walk


class GoalPart(NamedTuple):
    """An atom of a goal. `before` is the goal up to it, and `pieces` are its text with each variable on its own.

    `formulas` says where its text has an argument such as `2 + 1` or `$least`, which is computed from no variable.
    """

    before: str
    pieces: tuple[str, ...]
    formulas: tuple[slice, ...]

    def fact(self, values: Mapping[str, Value] = {}) -> str:
        """The atom as it was written, with these values for its variables."""
        return "".join(
            show_value(values[piece]) if position % 2 and piece in values else piece
            for position, piece in enumerate(self.pieces)
        )

    def computed(self, evaluate: Callable[[str], Value]) -> str:
        """The atom with the value of each formula in its place.

        >>> goal_parts("paid(Who, (1 + 2) * 3, 4)")[0].computed(eval)
        'paid(Who, 9, 4)'
        """
        fact = self.fact()
        for formula in reversed(self.formulas):
            fact = fact[: formula.start] + show_value(evaluate(fact[formula])) + fact[formula.stop :]
        return fact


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
            start = atom.span.start
            formulas = (slice(arg.span.start - start, arg.span.end - start) for arg in atom.args if _is_formula(arg))
            parts.append(GoalPart(goal[:start].rstrip().removesuffix(","), pieces, tuple(formulas)))
    return parts


def _is_formula(term: Term) -> bool:
    return not isinstance(term, Const) and not any(isinstance(node, Var) for node in walk(term))
