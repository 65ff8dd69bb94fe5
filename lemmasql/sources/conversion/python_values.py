"""Python values in the type of a column, with nothing rounded."""

from __future__ import annotations

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from math import isfinite
from numbers import Integral
from typing import Any

from lemmasql.syntax import types
from lemmasql.syntax.tree import Value
from lemmasql.syntax.types import Type
from lemmasql.syntax.values import Case, assembled, from_box, typed_parts

RANGES = {"int": range(-(2**63), 2**63), "int32": range(-(2**31), 2**31), "uint32": range(2**32)}
RANGES |= {"int64": RANGES["int"], "uint64": range(2**64)}
LARGEST_FLOAT32 = 3.4028234663852886e38


def plain(value: Any) -> Any:
    """The built-in value that a NumPy or pandas scalar, or a member of an enumeration, stands for."""
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if isinstance(value, datetime):
        return value if getattr(value, "nanosecond", 0) else datetime.combine(value.date(), value.timetz())
    if getattr(value, "ndim", None) == 0:
        if value.dtype.kind != "M":
            return value.item()
        rounded = value.astype("datetime64[us]")
        return rounded.item() if rounded == value or rounded.item() is None else value
    if getattr(value, "ndim", None):
        return list(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    return "".join(value) if isinstance(value, str) else value


def exact_number(value: object) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    number = Decimal(repr(value) if isinstance(value, float) else value)
    return number if number.is_finite() else None


def exactly(value: Any, wanted: Type) -> Value:
    """The same value in the wanted type, or None if there is none."""
    if wanted.fields:
        return _with_fields(value, wanted)
    match wanted.kind, value:
        case "list", list() | tuple() if wanted.element:
            given = list(map(plain, value))
            elements = tuple(exactly(element, wanted.element) for element in given)
            return elements if elements.count(None) == sum(element is None for element in given) else None
        case "bool", bool():
            return value
        case "text", str():
            return value if value.encode(errors="replace").decode() == value else None
        case "timestamp", datetime() if type(value) is datetime:
            return value if value.utcoffset() is None else value.astimezone(UTC).replace(tzinfo=None)
        case "date", datetime() if type(value) is datetime:
            return value.date() if value.timetz() in (time(), time(tzinfo=UTC)) else None
        case "date" | "timestamp", date() if not isinstance(value, datetime):
            return value if wanted.kind == "date" else datetime.combine(value, time())
        case "float" | "float32" | "float64", float() if not isfinite(value):
            return value
    if (number := exact_number(value)) is None:
        return None
    if wanted.kind in ("float", "float32", "float64"):
        near = float(number) + 0.0  # adding zero turns -0.0 into 0.0
        is_held = isfinite(near) and (wanted.kind != "float32" or abs(near) <= LARGEST_FLOAT32)
        return near if is_held and (near == value or number != number.to_integral_value()) else None
    if wanted.kind not in (*RANGES, "decimal") or (number and abs(number.adjusted()) > types.MOST_DIGITS):
        return None
    numerator, denominator = number.as_integer_ratio()
    units, lost = divmod(numerator * 10**wanted.scale, denominator)
    if wanted.kind == "decimal":
        return None if lost or abs(units) >= 10**wanted.precision else Decimal(f"{units}e-{wanted.scale}")
    return None if lost or units not in RANGES[wanted.kind] or units != value else units


def _with_fields(value: Any, wanted: Type) -> Value:
    """A variant may also come as JSON, which is how a result has one that stands inside its own kind."""
    try:
        if wanted.kind == "variant" and not isinstance(value, Case):
            value = from_box(json.loads(value) if isinstance(value, str) and value.startswith("{") else value, wanted)
        if (parts := typed_parts(value, wanted)) is None:
            return None
        given = [(plain(part), own) for part, own in parts]
        exact = [exactly(part, own) for part, own in given]
    except (RecursionError, ValueError, ArithmeticError):
        return None
    pairs = zip(given, exact, strict=True)
    is_whole = all(result is not None or (part is None and own.nullable) for (part, own), result in pairs)
    return assembled(value, wanted, exact) if is_whole else None
