"""The day that `$today` stands for in a store: the present day in UTC, unless a setting pins it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import date, timedelta

from duckdb import DuckDBPyConnection as Connection

from lemmasql.store.definition import TODAY, Definition
from lemmasql.store.rulesets import RuleSet
from lemmasql.store.schema import COMMITS, DEFINITIONS
from lemmasql.syntax.intervals import today

WESTERNMOST, EASTERNMOST = timedelta(hours=-12), timedelta(hours=14)  # the offsets of time zones


def day_for(sets: Mapping[str, RuleSet]) -> date | None:
    """Today, if the rules read `$today` and give it no value of their own."""
    is_pinned = any(
        TODAY in dict(rules.settings) or any(parameter.name == TODAY for parameter in rules.program.parameters)
        for rules in sets.values()
    )
    return today() if not is_pinned and any(rules.reads_today for rules in sets.values()) else None


def is_behind(definition: Definition) -> bool:
    """Whether the tables were derived for another day than today."""
    return definition.today is not None and definition.today != today()


def unpinned(sets: Mapping[str, RuleSet]) -> dict[str, RuleSet]:
    return {
        name: rules._replace(settings=tuple(setting for setting in rules.settings if setting[0] != TODAY))
        for name, rules in sets.items()
    }


def upgraded(source: str, connection: Connection, known: str = "true") -> str:
    """The encoded definition as this release writes it. `known` holds for the commits up to the definition's own.

    Release 0.1 stored the machine's local day just as it stored a pinned one. A day is taken to be unpinned if it was
    the date somewhere on earth at the commit that brought it in.
    """
    if TODAY in json.loads(source):
        return source
    definition = Definition.decode(source)
    day = definition.settings.get(TODAY)
    if type(day) is date and day_for(sets := unpinned(definition.sets)):
        before = f"SELECT coalesce(max(commit), 0) FROM {DEFINITIONS} WHERE {known} AND NOT contains(definition, ?)"
        query = f"SELECT min(time) FROM {COMMITS} JOIN {DEFINITIONS} ON id = commit WHERE id > ({before})"
        [(made,)] = connection.execute(query, [json.dumps([TODAY, {"date": str(day)}])]).fetchall()
        if made and (made + WESTERNMOST).date() <= day <= (made + EASTERNMOST).date():
            definition = definition._replace(sets=sets, today=day)
    return definition.encode()
