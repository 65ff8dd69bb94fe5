"""The types of values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

NARROW_DIGITS = 18  # DuckDB holds decimals of up to 18 digits in 64 bits
MOST_DIGITS = 38


@dataclass(frozen=True)
class _Type:
    """What can be asked of any type. `kind` is its name less the details, which overloads and messages go by."""

    nullable: bool = field(default=False, kw_only=True)

    def or_null(self, nullable: bool = True) -> Self:
        return self if nullable == self.nullable else replace(self, nullable=nullable)

    @property
    def required(self) -> Self:
        return self.or_null(False)

    def _marked(self, name: str) -> str:
        return f"{name}?" if self.nullable and name != "null" else name


@dataclass(frozen=True)
class Scalar(_Type):
    kind: str
    precision, scale, element = 0, 0, None

    def __str__(self) -> str:
        return self._marked(self.kind)


@dataclass(frozen=True)
class DecimalType(_Type):
    """It has `precision` digits, `scale` of them after the point. With none, it has yet to take them from its data."""

    precision: int = 0
    scale: int = 0
    kind, element = "decimal", None

    def __str__(self) -> str:
        return self._marked(f"decimal({self.precision}, {self.scale})" if self.precision else "decimal")


@dataclass(frozen=True)
class ListType(_Type):
    element: Type
    kind, precision, scale = "list", 0, 0

    def __str__(self) -> str:
        return self._marked(f"list({self.element})")


Type: TypeAlias = Scalar | DecimalType | ListType

INT: Type = Scalar("int")
FLOAT: Type = Scalar("float")
DECIMAL: Type = DecimalType()
HUGEINT: Type = DecimalType(MOST_DIGITS, 0)
TEXT: Type = Scalar("text")
BOOL: Type = Scalar("bool")
DATE: Type = Scalar("date")
TIMESTAMP: Type = Scalar("timestamp")
BOUND: Type = Scalar("bound")  # an end of an interval: a timestamp, or an infinity where it is open
PERIOD: Type = Scalar("period")  # whole days, which keep a date a date
MONTHS: Type = Scalar("months")  # these have no length in days, though DuckDB would take a year for 360
INTERVAL: Type = Scalar("interval")
NULL: Type = Scalar("null", nullable=True)
UNKNOWN: Type = Scalar("unknown")

# Soufflé's number, unsigned and float. The optimiser also keeps its own ids in INT32.
INT32: Type = Scalar("int32")
UINT32: Type = Scalar("uint32")
FLOAT32: Type = Scalar("float32")
# The same under `--word-size 64`. They differ from INT and FLOAT in how they overflow, and are read and written.
INT64: Type = Scalar("int64")
UINT64: Type = Scalar("uint64")
FLOAT64: Type = Scalar("float64")
BITS: Type = Scalar("bits")  # 64 values of a packed column


def named(kind: str) -> Type:
    return DECIMAL if kind == DECIMAL.kind else Scalar(kind)


def decimal(digits: int, scale: int) -> Type:
    """The cheapest decimal with room for `digits` digits, `scale` of them after the point."""
    return DecimalType(NARROW_DIGITS if digits <= NARROW_DIGITS else MOST_DIGITS, scale)


def with_digits(type: Type, precision: int = 0, scale: int = 0) -> Type:
    """A decimal with other digits, or by default with none. Any other type stays as it is."""
    return DecimalType(precision, scale, nullable=type.nullable) if isinstance(type, DecimalType) else type


def list_of(element: Type) -> Type:
    return ListType(element.required)


def is_structured(type: Type) -> bool:
    return isinstance(type, ListType)


def map_scalars(type: Type, change: Callable[[Type], Type]) -> Type:
    """The same structure, with `change` applied to each type in it that has no parts."""
    if isinstance(type, ListType):
        return replace(type, element=map_scalars(type.element, change))
    return change(type)


def scalars(type: Type) -> list[Type]:
    return scalars(type.element) if isinstance(type, ListType) else [type]


def outline(type: Type) -> str:
    """What a message calls the type: its kind, and what it holds."""
    return str(type.required) if is_structured(type) else type.kind


def nesting(type: Type) -> int:
    return 1 + nesting(type.element) if isinstance(type, ListType) else 0
