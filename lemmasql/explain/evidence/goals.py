"""Goals, which are the rows still to be proved, and how they pass between SQL and Python.

Each value of a goal is a cell of text. Every type survives that exactly, and one query can then mix relations.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from lemmasql.sql import text
from lemmasql.sql.structures import from_json, to_json
from lemmasql.syntax.intervals import ALWAYS
from lemmasql.syntax.limits import DEEPEST_RULE
from lemmasql.syntax.tree import Column, Row
from lemmasql.syntax.types import Type, is_structured
from lemmasql.syntax.values import assembled, typed_parts

Cells = tuple[str | None, ...]
GOAL_TYPE = "STRUCT(relation VARCHAR, level BIGINT, cells VARCHAR[])"
OPEN_ENDS: dict[str | None, datetime] = {str(end): end for end in ALWAYS}
READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("int", "int32", "uint32", "int64", "uint64"), int),
    **dict.fromkeys(("float", "float32", "float64"), float),
    "decimal": Decimal,
    "bool": "true".__eq__,
    "date": date.fromisoformat,
    **dict.fromkeys(("timestamp", "bound"), datetime.fromisoformat),
}


class Goal(NamedTuple):
    """A stored row, with its level if it is recursive. For a timeline, `level` is the microsecond that `at` read."""

    relation: str
    level: int | None
    cells: Cells


def as_cells(values: Iterable[tuple[str, Type]]) -> str:
    cells = (to_json(sql, type) if is_structured(type) else f"({sql})::VARCHAR" for sql, type in values)
    return f"[{', '.join(cells)}]::VARCHAR[]"


def row_cells(values: Sequence[str], columns: Sequence[Column]) -> str:
    return as_cells(zip(values, (column.type for column in columns), strict=False))


def as_goal(relation: str, level: str | None, cells: str) -> str:
    return f"{{relation: {text.string(relation)}, level: {level or 'NULL'}::BIGINT, cells: {cells}}}"


def typed_cells(cells: str, columns: Sequence[Column]) -> list[str]:
    """The casts must not raise, as DuckDB may try them on the goals of other relations before it filters those out."""
    values = []
    for number, column in enumerate(columns, 1):
        cell = f"{cells}[{number}]"
        cell = f"TRY({from_json(cell, column.type)})" if is_structured(column.type) else cell
        values.append(f"TRY_CAST({cell} AS {text.type_name(column.type)})")
    return values


def goal_table(goals: Iterable[Goal]) -> str:
    """A subquery with the one column `goal`."""
    listed = text.string(json.dumps([goal._asdict() for goal in goals]))
    shape = """'[{"relation": "VARCHAR", "level": "BIGINT", "cells": ["VARCHAR"]}]'"""
    return f"(SELECT unnest(from_json({listed}, {shape})) AS goal)"


def read_goal(fields: dict[str, Any]) -> Goal:
    return Goal(fields["relation"], fields["level"], tuple(fields["cells"]))


def read_value(cell: Any, type: Type) -> Any:
    """What Python has no value for, such as a period or a date before the year 1, stays text."""
    if cell is not None and is_structured(type):
        with suppress(RecursionError):
            return _read_structure(cell, type, 0)
    if type.kind == "bound" and cell in OPEN_ENDS:
        return OPEN_ENDS[cell]
    if cell is not None and type.kind in READERS:
        with suppress(ValueError):
            return READERS[type.kind](cell)
    return cell


def _read_structure(cell: Any, type: Type, level: int) -> Any:
    if cell is None or not is_structured(type):
        return read_value(cell, type) if isinstance(cell, str) else cell
    if level > DEEPEST_RULE:  # No fact can be written with it, so nothing needs more than its text.
        return cell if isinstance(cell, str) else json.dumps(cell)
    value = json.loads(cell) if isinstance(cell, str) else cell
    if type.element:
        return [_read_structure(element, type.element, level + 1) for element in value]
    parts = typed_parts(value, type) or ()
    return assembled(value, type, [_read_structure(part, own, level + 1) for part, own in parts])


def read_row(cells: Cells, columns: Sequence[Column]) -> Row:
    return tuple(read_value(cell, column.type) for cell, column in zip(cells, columns, strict=True))
