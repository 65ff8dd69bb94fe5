"""All that a commit needs, beside the ledger, to say what follows from its facts."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from lemmasql.store.rulesets import RuleSet
from lemmasql.syntax.tree import Column, Value
from lemmasql.syntax.types import Type

Columns = tuple[Column, ...]
TODAY = "today"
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

    def encode(self) -> str:
        sets = {name: rules._asdict() for name, rules in self.sets.items()}
        parts = {"sets": sets, "read": dict(sorted(self.read.items())), "given": dict(sorted(self.given.items()))}
        return json.dumps({**parts, TODAY: self.today}, default=lambda value: {type(value).__name__: str(value)})

    @staticmethod
    def decode(text: str) -> Definition:
        parts = json.loads(text)
        sets = {
            name: RuleSet(**{field: _thawed(value) for field, value in fields.items()})
            for name, fields in parts["sets"].items()
        }
        read, given = ({name: decode_columns(parts[key][name]) for name in parts[key]} for key in ("read", "given"))
        return Definition(sets, read, given, _thawed(parts.get(TODAY)))


def _thawed(value: Any) -> Any:
    if isinstance(value, dict):
        [(kind, text)] = value.items()
        return READERS[kind](text)  # type: ignore[operator]
    return tuple(map(_thawed, value)) if isinstance(value, list) else value


def decode_columns(columns: list[Any]) -> Columns:
    return tuple(Column(name, _type(type), *rest) for name, type, *rest in columns)


def _type(fields: list[Any]) -> Type:
    type = Type(*fields)
    return type._replace(element=_type(list(type.element))) if type.element else type
