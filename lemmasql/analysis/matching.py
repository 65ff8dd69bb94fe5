"""Matches a value against a pattern, by turning the match into plain equations and a test of its shape.

`Path = [First | Rest]` builds `Path` if the other variables have values. If instead `Path` has one, it becomes:

    First = Path[1], Rest = list_slice(Path, 2, -1), length(Path) >= 1, Path[1] != null

A part that is a pattern again is matched in its turn, and a part that has a value already is compared. Records and
variants are taken apart in the same way, by their fields.
"""

from __future__ import annotations

from collections.abc import Callable

from lemmasql.analysis.list_functions import ELEMENT
from lemmasql.analysis.record_functions import IS_CASE, name_in
from lemmasql.syntax.names import written
from lemmasql.syntax.structures import CASE, INDEX, RECORD, WITH_REST, is_structure
from lemmasql.syntax.tree import Call, Const, Literal, Term, Test, Value, Var
from lemmasql.syntax.types import VariantType
from lemmasql.syntax.walk import OURS, fresh

IsKnown = Callable[[Term], bool]


def pattern_variables(term: Term) -> list[Var]:
    """The variables that a match gives values to. One inside a computation, as in `[X + 1]`, gets none."""
    if isinstance(term, Call) and is_structure(term):
        return [var for arg in term.args for var in pattern_variables(arg)]
    return [term] if isinstance(term, Var) else []


def has_fields(term: Term) -> bool:
    """Such a pattern is matched field by field even if all its variables have values, as it may leave some out."""
    if not isinstance(term, Call) or not is_structure(term):
        return False
    return term.function == RECORD or (term.function == CASE and len(term.args) > 2) or any(map(has_fields, term.args))


def find_match(literal: Literal, is_known: IsKnown) -> tuple[Call, Term] | None:
    """The pattern and the value, if the literal can be read as a match."""
    match literal:
        case Test(Call("=" | "in" as operator, (left, right))):
            for pattern, value in [(left, right), (right, left)] if operator == "=" else [(left, right)]:
                if not isinstance(pattern, Call) or not is_known(value):
                    continue
                is_built = operator == "=" and isinstance(value, Call) and is_structure(value)
                if (has_fields(pattern) and not is_built) or not all(map(is_known, pattern_variables(pattern))):
                    return pattern, value
    return None


def taken_apart(literal: Test, pattern: Call, value: Term) -> list[Literal]:
    """What stands for the match. A proof shows just the test of its shape, in the words of the whole."""
    span = literal.term.span

    def call(function: str, *args: Term | int | None) -> Call:
        return Call(function, tuple(arg if isinstance(arg, Term) else Const(arg, span=span) for arg in args), span=span)

    assert isinstance(literal.term, Call)
    if literal.term.function == "in" or not isinstance(value, Var):
        whole = fresh("_" if literal.term.function == "in" else OURS, span=value.span)
        naming = Call(literal.term.function, (whole, value), span=value.span)
        return [Test(naming), *taken_apart(Test(call("=", pattern, whole)), pattern, whole)]
    if pattern.function == RECORD:
        fields = zip(map(name_in, pattern.args[::2]), pattern.args[1::2], strict=True)
        return [
            Test(call("!=", value, None)),
            *(Test(call("=", part, _part(ELEMENT, value, name))) for name, part in fields),
        ]
    if isinstance(variant := pattern.args and pattern.args[0].type, VariantType) and pattern.function == CASE:
        fields = zip(dict(variant.cases[name_in(pattern.args[1])]), pattern.args[2:], strict=True)
        is_case = call(IS_CASE, value, *pattern.args[:2])
        return [Test(is_case), *(Test(call("=", part, _part(ELEMENT, value, name))) for name, part in fields)]
    has_rest = pattern.function == WITH_REST
    elements = dict(enumerate(pattern.args[:-1] if has_rest else pattern.args, 1))
    equations = [call("=", part, _part(ELEMENT, value, position)) for position, part in elements.items()]
    if has_rest:
        equations.append(call("=", pattern.args[-1], _part("list_slice", value, len(elements) + 1, -1)))
    needed = [position for position, part in elements.items() if not _is_anything(part)]
    shape = [call(">=" if has_rest else "=", call("len", value), len(elements))]
    shape += [call("!=", call(INDEX, value, position), None) for position in needed]
    return [*map(Test, equations), Test(call("and", *shape))]


def _part(function: str, whole: Term, *places: Value) -> Call:
    """Nobody wrote it, so it has no span."""
    return Call(function, (whole, *map(Const, places)))


def _is_anything(term: Term) -> bool:
    return isinstance(term, Var) and written(term.name) == "_"
