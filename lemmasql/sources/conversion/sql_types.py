"""The type that the language has for a SQL type."""

from __future__ import annotations

import re

from lemmasql.syntax import types
from lemmasql.syntax.types import Type

KINDS = (
    (r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER", types.INT),
    (r"FLOAT|DOUBLE", types.FLOAT),
    (r"BOOLEAN", types.BOOL),
    (r"DATE", types.DATE),
    (r"TIMESTAMP[A-Z_ ]*", types.TIMESTAMP),
    (r'"?NULL"?', types.NULL),
)


def type_of(sql_type: str) -> Type:
    """A SQL type that the language lacks is read as text."""
    if sql_type.endswith("[]"):
        element = type_of(sql_type.removesuffix("[]"))
        return types.TEXT if element.element or "HUGE" in sql_type or "UBIG" in sql_type else types.list_of(element)
    if digits := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", sql_type):
        return types.decimal(int(digits[1]), int(digits[2]))
    return next((type for pattern, type in KINDS if re.fullmatch(pattern, sql_type)), types.TEXT)
