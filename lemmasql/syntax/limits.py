"""How large one rule or goal may be."""

from __future__ import annotations

from lemmasql.errors import Diagnostic, RuleError, Span
from lemmasql.syntax.tree import Atom, Not, Or, Test
from lemmasql.syntax.types import Type, nesting, scalars
from lemmasql.syntax.walk import Node, branches, children, depth

DEEPEST_RULE = 120
LONGEST_BODY = 250
DEEPEST_VALUE = 32
MOST_FIELDS = 1000


def excess(node: Node, span: Span) -> Diagnostic | None:
    """Returns an error if the node is too deep or too long."""
    inner = branches(node)
    if len(inner) < min(DEEPEST_RULE, LONGEST_BODY):  # each level, and each condition, is one of these
        return None
    if depth(node) > DEEPEST_RULE:
        message = f"this nests more than {DEEPEST_RULE} levels deep"
        return Diagnostic("limit", message, span, "name its parts with `=`, or split the rule")
    for parts in map(children, inner):
        if len(parts) > LONGEST_BODY and isinstance(parts[-1], Atom | Test | Not | Or):
            message = f"this joins more than {LONGEST_BODY} conditions"
            return Diagnostic("limit", message, span, "split the rule, or keep lists of values as facts")
    return None


def refuse_large_type(type: Type, span: Span) -> None:
    if nesting(type) > DEEPEST_VALUE or len(scalars(type)) > MOST_FIELDS:
        message = f"this value nests more than {DEEPEST_VALUE} levels deep, or has more than {MOST_FIELDS:,} fields"
        raise RuleError(Diagnostic("limit", message, span, "keep its inner parts in a relation of their own"))
