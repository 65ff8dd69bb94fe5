"""Records and variants as Python holds them.

A variant is stored as a record with its `tag` and the fields of all its cases, of which those of the other cases are
null. DuckDB has no recursive types, so a field that leads back to its variant is a *box*: such a record as JSON.
A box has one spelling, whether SQL or Python made it, so that values with the same content are equal.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from lemmasql.syntax.types import TAG, Box, ListType, RecordType, Type, VariantType

JSON_KINDS = ("int", "bool", "text")  # A box has other scalars as texts, which keeps their digits.
READERS: dict[str, Callable[[str], Any]] = {
    "float": float,
    "decimal": Decimal,
    "date": date.fromisoformat,
    "timestamp": datetime.fromisoformat,
}


class Record(dict[str, Any]):
    """Its fields are in the order of their names. It is never changed."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))


class Case(Record):
    """`name(args)`. Once `stored`, its items are the record that stands for it."""

    def __init__(self, name: str, args: Sequence[Any], variant: VariantType | None = None) -> None:
        super().__init__({TAG: name, "": tuple(args)})
        self.name, self.args, self.variant = name, tuple(args), variant

    def stored(self, variant: VariantType) -> Case:
        """The arguments must have the types of their fields."""
        case = Case(self.name, self.args, variant)
        given = {name: _boxed(arg, type) for (name, type), arg in zip(variant.cases[self.name], self.args, strict=True)}
        case.clear()
        case.update({name: given.get(name) for name, _ in variant.fields} | {TAG: self.name})
        return case


def typed_parts(value: object, type: Type) -> list[tuple[Any, Type]] | None:
    """Each field of a record or variant with the type that it must have, or None if the value has another shape."""
    if isinstance(type, VariantType) and (case := _as_case(value, type)):
        return [(arg, type.opened(own)) for arg, (_, own) in zip(case.args, type.cases[case.name], strict=True)]
    if isinstance(type, RecordType) and isinstance(value, Mapping) and value.keys() == dict(type.fields).keys():
        return [(value[name], own) for name, own in type.fields]
    return None


def assembled(like: object, type: Type, parts: Sequence[Any]) -> Record:
    """A value of the same shape, from new values for its `typed_parts`."""
    if isinstance(type, VariantType) and (case := _as_case(like, type)):
        return Case(case.name, parts).stored(type)
    return Record(zip(dict(type.fields), parts, strict=True))


def _as_case(value: object, variant: VariantType) -> Case | None:
    """The case that a value spells: as a case, as its bare name, or as a mapping with its tag."""
    if isinstance(value, Mapping) and not isinstance(value, Case):
        if not isinstance(name := value.get(TAG), str) or name not in variant.cases:
            return None
        own = dict(variant.cases[name])
        if any(part is not None for key, part in value.items() if key != TAG and key not in own):
            return None
        value = Case(name, [value.get(key) for key in own])
    case = Case(value, ()) if isinstance(value, str) else value
    if not isinstance(case, Case) or case.name not in variant.cases:
        return None
    return case if len(case.args) == len(variant.cases[case.name]) else None


def from_box(value: Any, type: Type) -> Any:
    """The parsed JSON of a box, with its scalars read back from their texts. A box inside it is left as it is."""
    if isinstance(value, list | tuple) and type.element:
        return [from_box(part, type.element) for part in value]
    if isinstance(value, dict) and type.fields and not isinstance(value, Case):
        fields = dict(type.fields)
        return {name: from_box(part, fields[name]) if name in fields else part for name, part in value.items()}
    return READERS[type.kind](value) if isinstance(value, str) and type.kind in READERS else value


def is_field_name(name: str) -> bool:
    return bool(name) and name.isprintable() and set(name).isdisjoint('{}"\\')


def _boxed(value: Any, type: Type) -> Any:
    match type:
        case Box() if isinstance(value, Case) and value.variant:
            return _json(value, value.variant)
        case ListType(element) if value is not None:
            return tuple(_boxed(part, element) for part in value)
        case RecordType(fields) if value is not None:
            return Record({name: _boxed(value[name], own) for name, own in fields})
    return value


def _json(value: Any, type: Type) -> str:
    """What DuckDB writes for the same value."""
    if value is None or isinstance(type, Box):
        return str(value or "null")
    if type.element:
        return f"[{','.join(_json(part, type.element) for part in value)}]"
    if type.fields:
        return "{" + ",".join(f"{_string(name)}:{_json(value[name], own)}" for name, own in type.fields) + "}"
    if type.kind == "decimal":
        digits = format(value or abs(value), f".{type.scale}f")
        return _string(digits.replace("0.", ".", 1) if type.scale == type.precision else digits)
    if isinstance(value, datetime) and value.microsecond:
        return _string(str(value).rstrip("0"))
    return json.dumps(value) if type.kind in ("int", "bool") else _string(str(value))


def _string(text: str) -> str:
    return re.sub(
        r"\\(?:u(....)|.)",
        lambda found: f"\\u{found[1].upper()}" if found[1] else found[0],
        json.dumps(text, ensure_ascii=False),
    )
