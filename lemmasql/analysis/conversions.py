"""The types of constants, and the conversions that happen without being asked for."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import reduce
from itertools import combinations

from lemmasql.errors import Diagnostic, RuleError
from lemmasql.syntax import types
from lemmasql.syntax.intervals import OpenEnd
from lemmasql.syntax.limits import refuse_large_type
from lemmasql.syntax.tree import Call, Const, Term, Value
from lemmasql.syntax.types import MOST_DIGITS, DecimalType, RecordType, Type
from lemmasql.syntax.values import Case, assembled, typed_parts

INT_DIGITS = 19
LARGEST_FLOAT32 = 3.4e38
# Each kind widens to those after it.
LADDERS = (
    ("int32", "int", "decimal", "float"),
    ("uint32", "int", "decimal", "float"),
    ("float32", "float"),
    ("int64", "int", "decimal", "float"),
    ("uint64", "decimal", "float"),
    ("float64", "float"),
    ("date", "timestamp", "bound"),
    ("period", "interval"),
)
WIDENINGS = {pair for ladder in LADDERS for pair in combinations(ladder, 2)}
NARROW_RANGES = {"int32": range(-(2**31), 2**31), "uint32": range(2**32)}
NARROW_RANGES |= {"int64": range(-(2**63), 2**63), "uint64": range(2**64)}
SIMPLE_TYPES = {bool: types.BOOL, str: types.TEXT, float: types.FLOAT, date: types.DATE, datetime: types.TIMESTAMP}


def type_of(value: Value) -> Type:
    if value is None:
        return types.NULL
    if type(value) is int and -(2**63) <= value < 2**63:
        return types.INT
    if isinstance(value, OpenEnd):
        return types.BOUND
    if type(value) in SIMPLE_TYPES:
        return SIMPLE_TYPES[type(value)]
    if isinstance(value, Case):
        return value.variant or types.UNKNOWN
    if isinstance(value, dict):
        return RecordType(tuple((name, type_of(part)) for name, part in sorted(value.items())))
    if isinstance(value, tuple | list):
        shared = types.NULL
        for own in dict.fromkeys(map(type_of, value)):
            shared = common_type(shared, own) or types.UNKNOWN
        return types.list_of(shared)
    whole, scale = _digits_of(value)
    return types.decimal(whole + scale, scale)


def type_of_constant(constant: Const) -> Type:
    """As `type_of`, but refuses a list that mixes types."""
    if constant.type is not types.UNKNOWN:
        return constant.type
    found = type_of(constant.value)
    if not types.is_structured(found):
        return found
    if types.UNKNOWN in types.scalars(found):
        raise RuleError(Diagnostic("type", "this list mixes types", constant.span, "give its elements one type"))
    refuse_large_type(found, constant.span)
    return found


def _digits_of(value: Value) -> tuple[int, int]:
    assert isinstance(value, int | Decimal)
    whole, _, fraction = format(Decimal(value).copy_abs(), "f").partition(".")
    return len(whole.lstrip("0")), len(fraction)


def whole_digits(type: Type) -> int:
    if type.kind == "uint64":
        return INT_DIGITS + 1
    return INT_DIGITS if type.kind in ("int", *NARROW_RANGES) else type.precision - type.scale


def widens(narrow: Type, wide: Type) -> bool:
    if narrow is wide:
        return True
    if narrow.element and wide.element:
        return widens(narrow.element, wide.element)
    if isinstance(narrow, RecordType) and (pairs := _paired_fields(narrow, wide)):
        return all(widens(one, other) and other.nullable >= one.nullable for one, other in pairs)
    if narrow.fields:
        return narrow.required == wide.required
    return narrow.kind in ("null", wide.kind) or (narrow.kind, wide.kind) in WIDENINGS


def _paired_fields(first: Type, second: Type) -> list[tuple[Type, Type]]:
    """The types of each field, if both are records with the same names."""
    if not first.kind == second.kind == "record" or dict(first.fields).keys() != dict(second.fields).keys():
        return []
    return list(zip(types.parts(first), types.parts(second), strict=True))


def common_type(first: Type, second: Type) -> Type | None:
    """The narrowest type that holds the values of both."""
    if first == second:
        return first
    nullable = first.nullable or second.nullable
    if first.element and second.element:
        element = common_type(first.element, second.element)
        return element and types.list_of(element).or_null(nullable)
    if pairs := _paired_fields(first, second):
        shared = (common_type(*pair) for pair in pairs)
        fields = tuple((name, type) for (name, _), type in zip(first.fields, shared, strict=True) if type)
        return RecordType(fields, nullable=nullable) if len(fields) == len(pairs) else None
    narrow, wide = (first, second) if widens(first, second) else (second, first)
    if not widens(narrow, wide):
        return None
    wide = wide.or_null(nullable)
    match narrow, wide:
        case _, DecimalType() if narrow.kind != "null" and narrow.required != wide.required:
            scale = max(first.scale, second.scale)
            return types.decimal(max(whole_digits(first), whole_digits(second)) + scale, scale).or_null(wide.nullable)
    return wide


def shared_type(args: Sequence[Term]) -> Type | None:
    """A whole-number constant needs no more room than its own digits."""
    has_decimal = any(isinstance(arg.type, DecimalType) for arg in args)
    own = [sized(arg) if has_decimal else arg.type for arg in args]
    shared = reduce(lambda a, b: a and b and common_type(a, b), own[1:], own[0] if own else None)
    return shared.required if shared else None


def sized(term: Term) -> Type:
    if isinstance(term, Const) and term.type.kind == "int":
        return DecimalType(len(str(term.value)))
    return term.type


def may_lose_digits(source: Type, target: Type) -> bool:
    """A decimal of the most digits is taken to have room: if it has none, evaluation stops all the same."""
    if source.element and target.element:
        return may_lose_digits(source.element, target.element)
    if pairs := _paired_fields(source, target):
        return any(may_lose_digits(*pair) for pair in pairs)
    if target.kind == "int":
        return source.kind in ("decimal", "float")
    if not isinstance(target, DecimalType) or source.kind == "null":
        return False
    too_short = whole_digits(source) > whole_digits(target) and target.precision < MOST_DIGITS
    return source.kind == "float" or source.scale > target.scale or too_short


def fits(value: Value, target: Type) -> bool:
    """Whether the constant can take the type with nothing lost."""
    if value is not None and (target.fields or isinstance(value, dict)):
        parts = typed_parts(value, target)
        return parts is not None and all(fits(part, own) and (part is not None or own.nullable) for part, own in parts)
    if isinstance(value, tuple | list):
        return target.element is not None and all(fits(element, target.element) for element in value)
    if type(value) is int and target.kind in NARROW_RANGES:  # a goal on a Soufflé program has our own constants
        return value in NARROW_RANGES[target.kind]
    if target.kind in ("float32", "float64") and isinstance(value, int | float | Decimal) and type(value) is not bool:
        return target.kind == "float64" or -LARGEST_FLOAT32 < value < LARGEST_FLOAT32
    if value is None or not widens(type_of(value), target):
        return value is None
    if not isinstance(target, DecimalType):
        return True
    assert isinstance(value, int | Decimal)
    places = len(format(Decimal(value), "f").partition(".")[2].rstrip("0"))
    return _digits_of(value)[0] <= whole_digits(target) and places <= target.scale


def convert_value(value: Value, target: Type) -> Value:
    if (parts := typed_parts(value, target)) is not None:
        return assembled(value, target, [convert_value(*part) for part in parts])
    if isinstance(value, tuple | list) and target.element:
        return tuple(convert_value(element, target.element) for element in value)
    match value, target.kind:
        case int() | Decimal(), "float" | "float32" | "float64":
            return float(value)
        case int(), "decimal":
            return Decimal(value)
        case date(), "timestamp" | "bound" if not isinstance(value, datetime):
            return datetime.combine(value, time())
    return value


def convert(term: Term, target: Type) -> Term:
    """The term in the target's type, as nullable as it was."""
    target = target.or_null(term.type.nullable)
    if term.type == target:
        return term
    if isinstance(term, Const) and fits(term.value, target):
        return Const(convert_value(term.value, target), target, term.span)
    return Call("cast", (term,), target, term.span)
