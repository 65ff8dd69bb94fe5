"""Checks what Python callers pass to a store or a rule file, so that a mistake gets our own error."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from lemmasql.analysis.conversions import SIMPLE_TYPES
from lemmasql.engine.options import Options
from lemmasql.errors import DataError, Diagnostic, RuleError, StoreError
from lemmasql.syntax.limits import DEEPEST_VALUE
from lemmasql.syntax.passwords import hidden
from lemmasql.syntax.tree import Value


def whole_number(number: int, of: str) -> int:
    if type(number) is not int or not 0 <= number < 2**62:
        raise StoreError(Diagnostic("limit", f"{number!r:.60} is no number of {of}", help="give a whole number from 0"))
    return number


def checked_options(
    threads: int | None, memory_limit: str | None, recursion_limit: int, forced: Mapping[str, bool]
) -> Options:
    memory = None if memory_limit is None else str(memory_limit)
    return Options(
        threads and whole_number(threads, "threads"), memory, whole_number(recursion_limit, "rounds"), forced
    )


def checked_rules(rules: object) -> str | Path:
    if not isinstance(rules, str | Path):
        message = f"rules must be a text or a Path, not {type(rules).__name__}"
        raise RuleError(Diagnostic("bad-rules", message, help="pass the rules as a str, or their file as a Path"))
    return rules


def checked_name(name: object, of: str) -> str:
    if not isinstance(name, str) or not name.isprintable() or not name:
        raise DataError(Diagnostic("usage", f"{name!r:.60} is not the name of a {of}", help="give a name, on one line"))
    return name


def checked_database(location: str | os.PathLike[str]) -> str:
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        message = "a database is a DuckDB file, a SQLite file or a postgresql:// address"
        raise DataError(Diagnostic("bad-address", message, help="give it as a str or a Path"))
    return os.fspath(location)


def checked_source(database: str | os.PathLike[str] | None, facts: object) -> str | None:
    """The database for inputs that name no source: a path that is the same from any folder, or a masked address."""
    if database is None:
        return None
    if facts is not None:
        message = "inputs are either in a folder of `facts` or in a `database`"
        raise DataError(Diagnostic("ambiguous-source", message, help="give one of the two"))
    from lemmasql.databases.address import is_remote

    location = checked_database(database)
    return hidden(location) if is_remote(location) else os.path.abspath(os.path.expanduser(location))


def checked_settings(values: Mapping[str, Value]) -> dict[str, Value]:
    """A time with a zone becomes UTC."""
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        remedy = 'give a dictionary, as in {"start": 1} for `$start`'
        raise RuleError(Diagnostic("parameter", f"{values!r:.60} does not give parameters by name", help=remedy))
    return {name: _checked_setting(name, value) for name, value in values.items()}


def _checked_setting(name: str, value: Any, level: int = 0) -> Any:
    if isinstance(value, list | tuple) and level < DEEPEST_VALUE:
        return tuple(_checked_setting(name, element, level + 1) for element in value)
    is_number = type(value) is int or (isinstance(value, Decimal) and value.is_finite())
    if not (is_number or value is None or type(value) in SIMPLE_TYPES):
        remedy = "give a number, text, bool, date or datetime, or a list of them"
        raise RuleError(Diagnostic("parameter", f"`${name}` cannot be {value!r:.60}", help=remedy))
    is_zoned = isinstance(value, datetime) and value.utcoffset() is not None
    return value.astimezone(UTC).replace(tzinfo=None) if isinstance(value, datetime) and is_zoned else value
