"""Terms that build a structured value from its parts."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.syntax.limits import DEEPEST_VALUE
from lemmasql.syntax.tree import Call, Const, Rule, Term

LIST = "[]"
WITH_REST = "[|]"  # `[A, B | Rest]`
INDEX = "[i]"  # `List[2]`


def is_structure(call: Call) -> bool:
    """Whether the call can also be read as a pattern."""
    return call.function in (LIST, WITH_REST)


def as_constant(term: Term, level: int = 0) -> Term:
    """One constant for a structure that holds only constants. Any other term stays as it is."""
    if not isinstance(term, Call) or term.function != LIST or level == DEEPEST_VALUE:
        return term
    parts = (as_constant(arg, level + 1) for arg in term.args)
    values = [part.value for part in parts if isinstance(part, Const)]
    return Const(tuple(values), span=term.span) if len(values) == len(term.args) else term


def with_constants(rule: Rule) -> Rule:
    """A rule such as `route([a, b]).` as the plain fact that it states."""
    if rule.body or not any(isinstance(arg, Call) for arg in rule.head.args):
        return rule
    args = tuple(map(as_constant, rule.head.args))
    return replace(rule, head=replace(rule.head, args=args)) if all(isinstance(arg, Const) for arg in args) else rule
