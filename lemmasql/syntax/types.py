"""The types of values."""

from __future__ import annotations

from typing import NamedTuple

NARROW_DIGITS = 18  # DuckDB holds decimals of up to 18 digits in 64 bits
MOST_DIGITS = 38


class Type(NamedTuple):
    """A `decimal` of precision 0 has yet to take its digits from its data."""

    kind: str
    nullable: bool = False
    precision: int = 0
    scale: int = 0
    element: Type | None = None

    def __str__(self) -> str:
        details = f"({self.precision}, {self.scale})" if self.precision else ""
        details += f"({self.element})" if self.element else ""
        return self.kind + details + ("?" if self.nullable and self.kind != "null" else "")

    def or_null(self, nullable: bool = True) -> Type:
        return self._replace(nullable=nullable)

    @property
    def required(self) -> Type:
        return self.or_null(False)


INT = Type("int")
FLOAT = Type("float")
DECIMAL = Type("decimal")
TEXT = Type("text")
BOOL = Type("bool")
DATE = Type("date")
TIMESTAMP = Type("timestamp")
BOUND = Type("bound")  # an end of an interval: a timestamp, or an infinity where it is open
PERIOD = Type("period")  # whole days, which keep a date a date
MONTHS = Type("months")  # these have no length in days, though DuckDB would take a year for 360
INTERVAL = Type("interval")
NULL = Type("null", nullable=True)
UNKNOWN = Type("unknown")

# Soufflé's number, unsigned and float. The optimiser also keeps its own ids in INT32.
INT32 = Type("int32")
UINT32 = Type("uint32")
FLOAT32 = Type("float32")
BITS = Type("bits")  # 64 values of a packed column


def decimal(digits: int, scale: int) -> Type:
    """The cheapest decimal with room for `digits` digits, `scale` of them after the point."""
    return Type("decimal", precision=NARROW_DIGITS if digits <= NARROW_DIGITS else MOST_DIGITS, scale=scale)


def list_of(element: Type) -> Type:
    return Type("list", element=element.required)
