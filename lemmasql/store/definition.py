"""All that a commit needs, beside the ledger, to say what follows from its facts."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from lemmasql.store.rulesets import RuleSet
from lemmasql.syntax.tree import Column, Value
from lemmasql.syntax.types import Box, DecimalType, Fields, ListType, RecordType, Scalar, Type, VariantType

Columns = tuple[Column, ...]
TODAY = "today"
FORMAT_1_FIELDS = ("kind", "nullable", "precision", "scale", "element")
READERS = {"Decimal": Decimal, "date": date.fromisoformat, "datetime": datetime.fromisoformat}


class Definition(NamedTuple):
    """`read` has the columns that each input's files gave, and `given` those that facts added by hand need.

    `today` is the day that the tables are derived for, if the rules read `$today` and no setting pins it.
    """

    sets: Mapping[str, RuleSet] = {}
    read: Mapping[str, Columns] = {}
    given: Mapping[str, Columns] = {}
    today: date | None = None

    @property
    def settings(self) -> dict[str, Value]:
        settings = dict(pair for rules in self.sets.values() for pair in rules.settings)
        return settings | {TODAY: self.today} if self.today else settings

    def supposing(self, today: date, settings: Mapping[str, Value]) -> Definition:
        """The same rules on another day, and with these parameters set. One named `today` pins the day."""
        sets = {
            name: rules._replace(settings=tuple({**dict(rules.settings), **settings}.items()))
            for name, rules in self.sets.items()
        }
        return self._replace(sets=sets, today=today if self.today and TODAY not in settings else None)

    def encode(self) -> str:
        sets = {name: rules._asdict() for name, rules in self.sets.items()}
        parts = {"sets": sets, "read": dict(sorted(self.read.items())), "given": dict(sorted(self.given.items()))}
        return to_json({**parts, TODAY: self.today})

    @staticmethod
    def decode(text: str) -> Definition:
        parts = json.loads(text)
        sets = {
            name: RuleSet(**{field: _thawed(value) for field, value in fields.items()})
            for name, fields in parts["sets"].items()
        }
        read, given = ({name: decode_columns(parts[key][name]) for name in parts[key]} for key in ("read", "given"))
        return Definition(sets, read, given, _thawed(parts.get(TODAY)))


def to_json(value: object) -> str:
    """A type is kept as its kind and its fields by name. Any other value that JSON lacks is kept as text."""

    def spelt(part: object) -> dict[str, Any]:
        if not isinstance(part, Type):
            return {type(part).__name__: str(part)}
        return {"kind": part.kind, **{field.name: getattr(part, field.name) for field in dataclasses.fields(part)}}

    return json.dumps(value, default=spelt)


def _thawed(value: Any) -> Any:
    if isinstance(value, dict):
        [(kind, text)] = value.items()
        return READERS[kind](text)  # type: ignore[operator]
    return tuple(map(_thawed, value)) if isinstance(value, list) else value


def decode_columns(columns: list[Any]) -> Columns:
    return tuple(Column(name, _type(type), *rest) for name, type, *rest in columns)


def _type(stored: Any) -> Type:
    """Format 1 kept the fields of a type as a list."""
    fields = stored if isinstance(stored, dict) else dict(zip(FORMAT_1_FIELDS, stored, strict=True))
    match fields["kind"]:
        case "decimal":
            return DecimalType(fields["precision"], fields["scale"], nullable=fields["nullable"])
        case "list":
            return ListType(_type(fields["element"]), nullable=fields["nullable"])
        case "record":
            return RecordType(_fields(fields["fields"]), nullable=fields["nullable"])
        case "variant":
            group = ((name, tuple((case, _fields(own)) for case, own in cases)) for name, cases in fields["group"])
            return VariantType(fields["name"], tuple(group), nullable=fields["nullable"])
        case "box":
            return Box(fields["name"], nullable=fields["nullable"])
    return Scalar(fields["kind"], nullable=fields["nullable"])


def _fields(stored: list[Any]) -> Fields:
    return tuple((name, _type(type)) for name, type in stored)
