"""Reads a table that holds a timeline: with null for its open ends, or at one instant."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from lemmasql.analysis.internal_functions import closed
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.expressions import Expressions
from lemmasql.sql.functions.time_text import timestamp_of_text
from lemmasql.syntax.intervals import distinctly_named, is_temporal, without_time
from lemmasql.syntax.tree import Column, Var

MOMENT = '"#instant"'


def readable_items(columns: Sequence[Column]) -> list[str]:
    """A select list in which no infinity is left."""
    calls = [closed(Var("value", column.type)) for column in columns] or [None]
    pairs = zip(calls, column_names(columns), strict=True)
    return [f"{Expressions({Var('value'): name}).term(call)} AS {name}" if call else name for call, name in pairs]


def readable_columns(columns: Sequence[Column]) -> tuple[Column, ...]:
    columns = distinctly_named(columns)
    return tuple(it._replace(type=call.type) if (call := closed(Var(it.name, it.type))) else it for it in columns)


def readable_query(
    table: str, columns: Sequence[Column], as_of: datetime | None = None
) -> tuple[str, tuple[Column, ...]]:
    """The query and the columns with which a user sees a table: whole, or at one instant."""
    if as_of:
        table, columns = at_instant(table, columns, as_of), without_time(columns)
    return f"SELECT {', '.join(readable_items(columns))} FROM {table}", readable_columns(columns)


def holds_at(columns: Sequence[Column], moment: datetime) -> str:
    """The condition on a stored row."""
    if not is_temporal(columns):
        return "true"
    (start, end), instant = column_names(columns)[-2:], text.literal(moment)
    return f"{start} <= {instant} AND {instant} < {end}"


def at_instant(table: str, columns: Sequence[Column], moment: datetime) -> str:
    """A table or subquery with the rows that hold then, and no interval."""
    if not is_temporal(columns):
        return table
    return f"(SELECT {_values(columns)} FROM {table} WHERE {holds_at(columns, moment)})"


def instant_macro(macro: str, view: str, columns: Sequence[Column]) -> str:
    """It takes a time of any type, and reads it as text, where the session's zone has no say."""
    start, end = column_names(columns)[-2:]
    instant = timestamp_of_text().format(f"{MOMENT}::VARCHAR")
    return (
        f"CREATE OR REPLACE MACRO {macro}({MOMENT}) AS TABLE\n"
        f'SELECT {_values(columns)}\nFROM {view}, (SELECT {instant} AS "#utc")\n'
        f"WHERE coalesce({start}, '-infinity') <= \"#utc\" AND \"#utc\" < coalesce({end}, 'infinity');"
    )


def _values(columns: Sequence[Column]) -> str:
    return ", ".join(column_names(columns)[:-2]) if without_time(columns) else f"true AS {text.PLACEHOLDER}"
