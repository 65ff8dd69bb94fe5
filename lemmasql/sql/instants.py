"""Reads a table that holds a timeline: with null for its open ends, or at one instant."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from lemmasql.analysis.internal_functions import closed
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.expressions import Expressions
from lemmasql.sql.functions.time_text import timestamp_of_text
from lemmasql.sql.macros import Macro, Macros
from lemmasql.syntax.intervals import distinctly_named, is_temporal, split_interval, without_time
from lemmasql.syntax.tree import Column, Var

MOMENT = "lemmasql_instant"  # A macro's parameter hides any column of its name.


def readable_items(columns: Sequence[Column]) -> list[str]:
    """A select list in which no infinity is left."""
    calls = [closed(Var("value", column.type)) for column in columns] or [None]
    pairs = zip(calls, column_names(columns), strict=True)
    return [f"{Expressions({Var('value'): name}).term(call)} AS {name}" if call else name for call, name in pairs]


def readable_columns(columns: Sequence[Column]) -> tuple[Column, ...]:
    columns = distinctly_named(columns)
    return tuple(
        column._replace(type=call.type) if (call := closed(Var(column.name, column.type))) else column
        for column in columns
    )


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
    (start, end), instant = split_interval(column_names(columns)).ends, text.literal(moment)
    return f"{start} <= {instant} AND {instant} < {end}"


def at_instant(table: str, columns: Sequence[Column], moment: datetime) -> str:
    """A table or subquery with the rows that hold then, and no interval."""
    if not is_temporal(columns):
        return table
    return f"({text.select(_values(columns))} FROM {table} WHERE {holds_at(columns, moment)})"


def _holds(moment: str, start: str, end: str) -> str:
    """It takes a time of any type, and reads it as text, where the session's zone has no say."""
    instant = timestamp_of_text().format(f"{moment}::VARCHAR")
    last = f"coalesce({end} - INTERVAL 1 MICROSECOND, 'infinity')"
    return f"(SELECT {instant}) BETWEEN coalesce({start}, '-infinity') AND {last}"


HOLDS = Macro("holds", ("moment", "opens", "closes"), _holds, "Whether a date, a time or its text is in an interval.")


def instant_macro(
    macro: str, view: str, columns: Sequence[Column], macros: Macros | None = None, temporary: bool = False
) -> str:
    """Defines a table macro that gives the rows of a view which hold at an instant."""
    holds = (macros or Macros(inline=True)).value(HOLDS, MOMENT, *split_interval(column_names(columns)).ends)
    select = f"{text.select(_values(columns))} FROM {view}\n{text.where([holds])}"
    return f"CREATE OR REPLACE {'TEMP ' if temporary else ''}MACRO {macro}({MOMENT}) AS TABLE\n{select};"


def _values(columns: Sequence[Column]) -> list[str]:
    return list(split_interval(column_names(columns)).values) or [f"true AS {text.PLACEHOLDER}"]
