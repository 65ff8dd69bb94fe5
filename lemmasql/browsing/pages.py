"""One page of a relation or of a goal's answers, filtered and sorted by DuckDB."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from lemmasql.arguments import whole_number
from lemmasql.browsing.far_pages import SortKey, Stretch, narrowed
from lemmasql.engine.database import count_of
from lemmasql.errors import DataError, Diagnostic, did_you_mean
from lemmasql.explain.evidence.goals import read_value
from lemmasql.results import Result
from lemmasql.sources import parse_value
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.instants import readable_query
from lemmasql.store import goals
from lemmasql.store.compiled import with_open_digits
from lemmasql.store.history import State
from lemmasql.store.store import Session
from lemmasql.syntax.tree import Column, Row, Value
from lemmasql.syntax.types import is_structured

Filter = tuple[str, str, Value]  # a column, an operator and a value
OPERATORS = {"=": "IS NOT DISTINCT FROM", "!=": "IS DISTINCT FROM", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
CONTAINS = "contains"


class Page(NamedTuple):
    """`result` has the rows of the page, and `total` counts all that passed the filters."""

    result: Result
    columns: tuple[Column, ...]
    total: int

    def rows(self) -> list[Row]:
        """As those of `result`, but with each record and variant in the form that `Fact` can write."""
        return [tuple(map(_as_in_rules, row, self.columns)) for row in self.result]


def _as_in_rules(value: Value, column: Column) -> Value:
    typed: Value = read_value(value, column.type) if is_structured(column.type) else value
    return typed


def read_page(
    session: Session,
    state: State,
    source: str,
    as_of: datetime | None,
    where: Sequence[Filter],
    order: Sequence[str],
    offset: int,
    limit: int,
) -> Page:
    offset, limit = whole_number(offset, "rows"), whole_number(limit, "rows")
    is_relation = isinstance(source, str) and source in state.relations
    if is_relation:
        query, columns = readable_query(state.tables([source])[source], state.relations[source], as_of)
    else:
        query, columns = goals.answer(session, state, source, {}, as_of)
    tests = " AND ".join(_test(columns, *given) for given in where) or "true"
    names = column_names(columns)
    rows = f"FROM ({query}) AS listed({', '.join(names)}) WHERE {tests}"
    total = count_of(session.connection, f"SELECT count(*) {rows}")
    limit = max(0, min(limit, total - offset))
    keys, stretch = list(_sort_keys(columns, order)), Stretch(rows, total, offset)
    # A goal would be evaluated again for each pass, and DuckDB does not compare structures quite as it sorts them.
    structured = {name for name, column in zip(names, columns, strict=False) if is_structured(column.type)}
    if is_relation and keys[0].column not in structured:
        stretch = narrowed(session.connection, stretch, keys[0], limit)
    found = session.connection.sql(_page_query(stretch, keys, limit))
    return Page(Result(found, [column.name for column in columns]), columns, total)


def _page_query(stretch: Stretch, keys: Sequence[SortKey], limit: int) -> str:
    def sorted_by(backwards: bool) -> str:
        return f"ORDER BY {', '.join(key.sql(backwards) for key in keys)}"

    rows, total, offset = stretch
    if offset > total / 2:
        # DuckDB holds every row that it skips, so the later pages are counted from the end.
        skipped = max(0, total - offset - limit)
        rows, offset = f"FROM ({rows} {sorted_by(backwards=True)} LIMIT {limit} OFFSET {skipped})", 0
    return f"{rows} {sorted_by(backwards=False)} LIMIT {limit} OFFSET {offset}"


def _sort_keys(columns: Sequence[Column], order: Sequence[str]) -> Iterator[SortKey]:
    """The other columns break ties, so that no row is on two pages.

    Nulls come last, except at the ends of an interval, where a null stands for the earliest or the latest time.
    """
    names = column_names(columns)
    descending = {_position(columns, key.removeprefix("-")): key.startswith("-") for key in order}
    start = _start_of_interval(columns)
    for position in dict.fromkeys([*descending, *range(len(names))]):
        is_descending = descending.get(position, False)
        is_end = position >= start
        yield SortKey(names[position], is_descending, nulls_first=is_end and (position == start) != is_descending)


def _start_of_interval(columns: Sequence[Column]) -> int:
    """Its position or, if the rows have no interval, the position after the last column."""
    return next((position for position, column in enumerate(columns) if column.valid), len(columns))


def _test(columns: Sequence[Column], column: str, operator: str, value: Value) -> str:
    position = _position(columns, column)
    name, type = column_names(columns)[position], columns[position].type
    if operator == CONTAINS:
        return f"contains(lower({name}::VARCHAR), lower({text.string(str(value))}))"
    if operator not in OPERATORS:
        remedy = f"use one of {', '.join([*OPERATORS, CONTAINS])}"
        raise DataError(Diagnostic("bad-value", f"{operator!r:.60} is no way to filter", help=remedy))
    if value is not None and is_structured(type):
        message = f"`{column}` is {type}, which a filter cannot compare"
        raise DataError(Diagnostic("bad-value", message, help=f"use `{CONTAINS}`, or ask with a goal"))
    if isinstance(value, str):
        # A bound may have more digits than the column has.
        value = parse_value(value, with_open_digits(columns[position]).type.required)
    if columns[position].valid and operator not in ("=", "!="):  # An open end lies beyond every time.
        name = f"coalesce({name}, TIMESTAMP '{'-infinity' if position == _start_of_interval(columns) else 'infinity'}')"
    return f"{name} {OPERATORS[operator]} ({text.literal(value)})"


def _position(columns: Sequence[Column], name: str) -> int:
    names = [column.name for column in columns]
    if name not in names:
        remedy = did_you_mean(str(name), names, f"the columns are: {', '.join(names)}")
        raise DataError(Diagnostic("unknown-column", f"there is no column `{name}`", help=remedy))
    return names.index(name)
