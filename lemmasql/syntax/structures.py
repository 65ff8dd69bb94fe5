"""Terms that build a structured value from its parts."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import datetime

from lemmasql.errors import Span
from lemmasql.syntax.intervals import DURING
from lemmasql.syntax.limits import DEEPEST_RULE
from lemmasql.syntax.tree import Call, Const, Interval, Rule, Term, Test
from lemmasql.syntax.types import VariantType
from lemmasql.syntax.values import Case, Record

LIST = "[]"
WITH_REST = "[|]"  # `[A, B | Rest]`
INDEX = "[i]"  # `List[2]`
RECORD = "{}"  # Its arguments are the name and the value of each field, in the order of the names.
CASE = "#case"  # Its arguments are a null of the variant's type, the name of the case, and its fields.


def is_structure(call: Call) -> bool:
    """Whether the call can also be read as a pattern."""
    return call.function in (LIST, WITH_REST, RECORD, CASE)


def case_call(variant: VariantType, name: str, args: tuple[Term, ...], span: Span) -> Call:
    return Call(CASE, (Const(None, variant.or_null()), Const(name), *args), span=span)


def is_written_as_call(call: Call) -> bool:
    """Whether it reads `name(...)`. An operator or a cast is a call too, but the program cannot take over its name."""
    return re.match(rf"[(\s]*{re.escape(call.function)}\s*\(", call.span.text) is not None


def as_constant(term: Term, any_case: bool = False, level: int = 0) -> Term:
    """One constant for a structure that holds only constants. Any other term stays as it is.

    A fact that is typed comes without the `type` lines, so there, with `any_case`, each call is taken for a case.
    """
    if not isinstance(term, Call) or level == DEEPEST_RULE:
        return term
    if term.function not in (LIST, RECORD, CASE) and not (any_case and is_written_as_call(term)):
        return term
    parts = [as_constant(arg, any_case, level + 1) for arg in term.args]
    if len(values := [part.value for part in parts if isinstance(part, Const)]) < len(parts):
        return term
    if term.function == LIST:
        return Const(tuple(values), span=term.span)
    if term.function == RECORD:
        return Const(Record(zip(map(str, values[::2]), values[1::2], strict=True)), span=term.span)
    if term.function == CASE and isinstance(variant := parts[0].type.required, VariantType):
        return Const(Case(str(values[1]), values[2:], variant), span=term.span)
    return Const(Case(term.function, values), span=term.span)


def with_constants(rule: Rule, any_case: bool = False) -> Rule:
    """A rule such as `route([a, b]).` as the plain fact that it states."""
    if len(rule.body) > 1 or not any(isinstance(arg, Call) for arg in rule.head.args):
        return rule
    match rule.body:
        case ():
            valid = rule.valid
        case (Test(Call(function, (Const(datetime() as start), Const(datetime() as end)))),) if function == DURING:
            valid = Interval(start, end)
        case _:
            return rule
    args = tuple(as_constant(arg, any_case) for arg in rule.head.args)
    is_fact = all(isinstance(arg, Const) for arg in args)
    return Rule(replace(rule.head, args=args), (), rule.origin, valid) if is_fact else rule
