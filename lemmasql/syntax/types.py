"""The types of values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self, TypeAlias

from lemmasql.errors import Span

NARROW_DIGITS = 18  # DuckDB holds decimals of up to 18 digits in 64 bits
MOST_DIGITS = 38
TAG = "tag"  # the field of a variant that names its case


@dataclass(frozen=True)
class _Type:
    """What can be asked of any type. `kind` is its name less the details, which overloads and messages go by."""

    nullable: bool = field(default=False, kw_only=True)

    def or_null(self, nullable: bool = True) -> Self:
        return self if nullable == self.nullable else replace(self, nullable=nullable)

    @property
    def required(self) -> Self:
        return self.or_null(False) if self.nullable else self

    def _marked(self, name: str) -> str:
        return f"{name}?" if self.nullable and name != "null" else name


@dataclass(frozen=True, eq=False, init=False)
class Scalar(_Type):
    """Each exists only once. Every stage compares and hashes types all the time, and identity makes that cheap."""

    kind: str
    precision, scale, element, fields = 0, 0, None, ()
    _made: ClassVar[dict[tuple[str, bool], Scalar]] = {}

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __new__(cls, kind: str, nullable: bool = False) -> Scalar:
        if made := cls._made.get((kind, nullable)):
            return made
        made = super().__new__(cls)
        vars(made).update(kind=kind, nullable=nullable)
        return cls._made.setdefault((kind, nullable), made)

    def __init__(self, kind: str, nullable: bool = False) -> None:
        pass

    def __reduce__(self) -> tuple[type[Scalar], tuple[str, bool]]:
        return Scalar, (self.kind, self.nullable)

    def __str__(self) -> str:
        return self._marked(self.kind)


@dataclass(frozen=True)
class DecimalType(_Type):
    """It has `precision` digits, `scale` of them after the point. With none, it has yet to take them from its data."""

    precision: int = 0
    scale: int = 0
    kind, element, fields = "decimal", None, ()

    def __str__(self) -> str:
        return self._marked(f"decimal({self.precision}, {self.scale})" if self.precision else "decimal")


@dataclass(frozen=True)
class ListType(_Type):
    """Its `element` is never marked nullable."""

    element: Type
    kind, precision, scale, fields = "list", 0, 0, ()

    def __str__(self) -> str:
        return self._marked(f"list({self.element})")


@dataclass(frozen=True)
class RecordType(_Type):
    """Its fields are in the order of their names, so that the order in which they are written does not matter."""

    fields: Fields
    kind, precision, scale, element = "record", 0, 0, None

    def __str__(self) -> str:
        names = (name if name.isidentifier() else f'"{name}"' for name, _ in self.fields)
        return self._marked(
            "{" + ", ".join(f"{name}: {own}" for name, (_, own) in zip(names, self.fields, strict=True)) + "}"
        )


@dataclass(frozen=True)
class VariantType(_Type):
    """Its `group` has its cases, and those of each variant that it holds and that holds it in turn."""

    name: str
    group: tuple[tuple[str, Cases], ...]
    kind, precision, scale, element = "variant", 0, 0, None

    def __str__(self) -> str:
        return self._marked(self.name)

    @cached_property
    def cases(self) -> dict[str, Fields]:
        return dict(dict(self.group)[self.name])

    @cached_property
    def declared_fields(self) -> dict[str, Type]:
        return {TAG: TEXT} | {name: type for fields in self.cases.values() for name, type in fields}

    @cached_property
    def fields(self) -> Fields:
        """Those of the record that it is stored as."""
        return tuple((name, type.or_null(name != TAG)) for name, type in self.declared_fields.items())

    def opened(self, field: Type) -> Type:
        """The type of one of its fields as rules see it, with a variant for each box."""
        return map_boxes(field, lambda box: VariantType(box.name, self.group, nullable=box.nullable))


@dataclass(frozen=True)
class Box(_Type):
    """Inside a variant, a variant of the same group. It is stored as JSON."""

    name: str
    kind, precision, scale, element, fields = "box", 0, 0, None, ()

    def __str__(self) -> str:
        return self._marked(self.name)


@dataclass(frozen=True)
class NamedType(_Type):
    """A name that a `type` line should define. None is left once a program has been read."""

    name: str
    span: Span = field(compare=False)
    kind, precision, scale, element, fields = "named", 0, 0, None, ()

    def __str__(self) -> str:
        return self._marked(self.name)


Type: TypeAlias = Scalar | DecimalType | ListType | RecordType | VariantType | Box | NamedType
Fields: TypeAlias = tuple[tuple[str, Type], ...]
Cases: TypeAlias = tuple[tuple[str, Fields], ...]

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
    return isinstance(type, ListType | RecordType | VariantType)


def map_scalars(type: Type, change: Callable[[Type], Type]) -> Type:
    """The same structure, with `change` applied to each type in it that has no parts. A variant gives a record."""
    if isinstance(type, ListType):
        return replace(type, element=map_scalars(type.element, change))
    if type.fields:
        return RecordType(tuple((name, map_scalars(own, change)) for name, own in type.fields), nullable=type.nullable)
    return change(type)


def map_boxes(type: Type, change: Callable[[Box], Type]) -> Type:
    """The boxes inside another variant are that one's own, and stay."""
    match type:
        case ListType(element):
            return replace(type, element=map_boxes(element, change))
        case RecordType(fields):
            return replace(type, fields=tuple((name, map_boxes(own, change)) for name, own in fields))
    return change(type) if isinstance(type, Box) else type


def parts(type: Type) -> list[Type]:
    return [type.element] if type.element else [own for _, own in type.fields]


def scalars(type: Type) -> list[Type]:
    return [scalar for part in parts(type) for scalar in scalars(part)] or [type]


def outline(type: Type) -> str:
    """What a message calls the type: its kind, and what it holds."""
    return str(type.required) if is_structured(type) else type.kind


def nesting(type: Type) -> int:
    return 1 + max(map(nesting, parts(type)), default=-1)
