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
READERS = {"Decimal": Decimal, "date": date.fromisoformat, "datetime": datetime.fromisoformat}


class Definition(NamedTuple):
    """`read` has the columns that each input's files gave, and `given` those that facts added by hand need."""

    sets: Mapping[str, RuleSet] = {}
    read: Mapping[str, Columns] = {}
    given: Mapping[str, Columns] = {}

    @property
    def settings(self) -> dict[str, Value]:
        return dict(pair for rules in self.sets.values() for pair in rules.settings)

    def encode(self) -> str:
        sets = {name: rules._asdict() for name, rules in self.sets.items()}
        parts = {"sets": sets, "read": dict(sorted(self.read.items())), "given": dict(sorted(self.given.items()))}
        return json.dumps(parts, default=lambda value: {type(value).__name__: str(value)})

    @staticmethod
    def decode(text: str) -> Definition:
        parts = json.loads(text)
        sets = {name: RuleSet(**{k: _thawed(v) for k, v in its.items()}) for name, its in parts["sets"].items()}
        read, given = ({name: decode_columns(its) for name, its in parts[key].items()} for key in ("read", "given"))
        return Definition(sets, read, given)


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
