"""Turns a fact from a list of changes into one that `why` and `retract` can read."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from lemmasql.explain.evidence.goals import read_value
from lemmasql.syntax.show import show_value
from lemmasql.syntax.tree import Column
from lemmasql.syntax.types import is_structured

SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^,)]*')
JSON = json.JSONDecoder(parse_float=str)  # A float would lose a decimal's digits.
SEPARATOR = ", "


def without_json(fact: str, columns: Sequence[Column]) -> str:
    """Changes are worded in SQL, which gives lists, records and variants as JSON. This writes them as rules do.

    A fact that does not fit the columns, such as one from before they changed, is left as it is.
    """
    if not any(is_structured(column.type) for column in columns):
        return fact
    relation, bracket, rest = fact.partition("(")
    values = []
    try:
        for column in (column for column in columns if not column.valid):
            value, rest = _first_value(rest.removeprefix(SEPARATOR), column)
            values.append(value)
    except (ValueError, TypeError, RecursionError):
        return fact
    return f"{relation}{bracket}{SEPARATOR.join(values)}{rest}"


def _first_value(text: str, column: Column) -> tuple[str, str]:
    """The value that the text starts with, and the text after it."""
    if is_structured(column.type):
        value, end = JSON.raw_decode(text)
        return show_value(read_value(value, column.type)), text[end:]
    end = found.end() if (found := SCALAR.match(text)) else 0
    return text[:end], text[end:]
