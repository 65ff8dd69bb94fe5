"""The signatures of the calls that build a record or a variant, and of those that take one apart."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.analysis.conversions import fits, widens
from lemmasql.analysis.list_functions import ELEMENT, list_signature
from lemmasql.analysis.signatures import Signature
from lemmasql.errors import Diagnostic, RuleError, Span, did_you_mean
from lemmasql.syntax import types
from lemmasql.syntax.structures import CASE, INDEX, RECORD
from lemmasql.syntax.tree import Const, Term
from lemmasql.syntax.types import BOOL, NULL, TEXT, RecordType, Type, VariantType

IS_CASE = "#is_case"  # It takes a value, and then the first two arguments of a `CASE`.
RECORD_FUNCTIONS = (RECORD, CASE, IS_CASE, INDEX, ELEMENT)


def name_in(term: Term) -> str:
    """The name of a field or case, which is a constant."""
    return term.value if isinstance(term, Const) and isinstance(term.value, str) else ""


def record_signature(function: str, args: Sequence[Term]) -> Signature | None:
    given = tuple(arg.type.required for arg in args)
    if function == RECORD:
        fields = tuple((name_in(name), value.type) for name, value in zip(args[::2], args[1::2], strict=True))
        return None if types.BOUND in given else Signature(given, RecordType(fields), strict=False)
    if function == IS_CASE:
        return Signature((given[1], given[1], TEXT), BOOL)
    if function == CASE:
        own = [type for _, type in _fields_of_case(args)]
        if any(arg.type.nullable and not type.nullable for arg, type in zip(args[2:], own, strict=True)):
            return None
        return Signature((given[0], TEXT, *(type.required for type in own)), given[0], strict=False)
    if not (name := name_in(args[1])):
        return list_signature(function, args)
    whole = args[0].type
    if not (field := NULL if whole.kind == "null" else dict(whole.fields).get(name)):
        return None
    if isinstance(whole, VariantType):
        field = whole.opened(whole.declared_fields[name] if function == ELEMENT else field)
    is_missed = function == INDEX and whole.nullable
    return Signature((given[0], TEXT), field.or_null(field.nullable or is_missed), strict=False)


def _fields_of_case(args: Sequence[Term]) -> list[tuple[str, Type]]:
    variant = args[0].type
    assert isinstance(variant, VariantType)
    return [(name, variant.opened(type)) for name, type in variant.cases[name_in(args[1])]]


def misused_record(function: str, args: Sequence[Term], span: Span) -> RuleError | None:
    """None for a call that is meant for a list."""
    shown, found = f"`{args[0].span.text[:60]}`", types.outline(args[0].type)
    if function == CASE:
        for (name, type), arg in zip(_fields_of_case(args), args[2:], strict=True):
            where = f"the field `{name}` of `{name_in(args[1])}`"
            if arg.type.nullable and not type.nullable:
                return _error(f"{where} takes no null", arg.span, f"declare it `{type}?`, or test `!= null` first")
            if not widens(arg.type, type) and not (isinstance(arg, Const) and fits(arg.value, type)):
                return _error(
                    f"{where} is {types.outline(type)}, but this is {types.outline(arg.type)}", arg.span, "convert it"
                )
    if function == IS_CASE:
        return _error(f"{shown} is {found}, not {args[1].type.required}", span, "check the order of the arguments")
    place, names = span if span.text else args[0].span, [name for name, _ in args[0].type.fields]
    if function in (INDEX, ELEMENT) and (name := name_in(args[1])) and not args[0].type.element:
        remedy = did_you_mean(
            name, names, f"its fields are: {', '.join(names)}" if names else "only a record has fields"
        )
        return _error(f"{shown} is {found}, which has no field `{name}`", place, remedy)
    if function == INDEX and names:
        return _error("the name of a field is a constant", place, f"write it as in `[{names[0]}]`")
    return None


def _error(message: str, span: Span, remedy: str) -> RuleError:
    return RuleError(Diagnostic("type", message, span, remedy))
