"""Reads a temporal input: its own columns, and then the interval of each row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress

from duckdb import DuckDBPyConnection as Connection

from lemmasql.errors import DataError, Diagnostic, did_you_mean
from lemmasql.sources.names import name_key, sql_names
from lemmasql.sources.scan import Loaded
from lemmasql.sql import text as sql
from lemmasql.sql.row_ids import ROW_ID, with_row_ids
from lemmasql.sql.select import aliased
from lemmasql.syntax import types
from lemmasql.syntax.intervals import ALWAYS, BEGINNING, END, VALID
from lemmasql.syntax.show import show_row
from lemmasql.syntax.tree import Column, Declaration

USUAL = tuple(column.name for column in VALID)
END_TYPE = types.TIMESTAMP.or_null()
REVERSED = "has an interval that ends before it starts"

Load = Callable[[Declaration, str], Loaded]


def load_temporal(connection: Connection, declaration: Declaration, table: str, shared: bool, load: Load) -> Loaded:
    """Without `during`, the ends are in `valid_from` and `valid_to` if the source has those, as our outputs do."""
    raw = sql.name("#undated " + table.replace('"', ""))

    def read(columns: tuple[Column, ...] | None) -> Loaded:
        connection.execute(f"DROP TABLE IF EXISTS {raw}")
        return load(declaration._replace(columns=columns, validity=None), raw)

    during = declaration.validity and declaration.validity.during
    loaded = _as_found(read, during) if declaration.columns is None else _as_declared(read, declaration.columns, during)
    columns, select, start, end = _with_intervals(declaration, loaded.columns)
    numbered = with_row_ids(raw, sql_names(loaded.columns))
    first_reversed = f"{select}, {ROW_ID} + 1 FROM {numbered} WHERE {start} > {end} ORDER BY {ROW_ID} LIMIT 1"
    for *row, number in connection.execute(first_reversed).fetchall():
        note = f"row {number:,}: {show_row(declaration.name, columns, row)}"
        message = f"`{declaration.name}` {REVERSED}"
        raise DataError(Diagnostic("interval", message, declaration.span, "correct the row", (note,)))
    connection.execute(f"CREATE {'' if shared else 'TEMP '}TABLE {table} AS {select} FROM {raw}; DROP TABLE {raw}")
    if not (rows := loaded.portable):
        return loaded._replace(columns=columns)
    return loaded._replace(
        columns=columns, portable=lambda site: portable_intervals(declaration, loaded.columns, rows(site))
    )


def portable_intervals(declaration: Declaration, read: tuple[Column, ...], rows: str) -> str:
    """The query for the input's own columns and intervals, given one for the columns that are `read`."""
    _, select, start, end = _with_intervals(declaration, read)
    query, message = f"{select}\nFROM {sql.nested(rows)}", sql.string(f"{declaration.name} {REVERSED}")
    if sql.literal(BEGINNING) == start or sql.literal(END) == end:
        return query
    return f"{query}\n{sql.where([f'if({start} > {end}, error({message}), true)'])}"


def _with_intervals(declaration: Declaration, read: tuple[Column, ...]) -> tuple[tuple[Column, ...], str, str, str]:
    """The input's columns, the select list that makes them of those that are `read`, and its start and its end."""
    during = declaration.validity and declaration.validity.during
    ends = [_position(name, read, declaration, bool(during)) for name in during or USUAL]
    is_own = [n < len(declaration.columns or ()) or n not in ends for n in range(len(read))]
    names = sql_names(read)
    start, end = (
        sql.literal(open_end) if n is None else f"coalesce({names[n]}, {sql.literal(open_end)})"
        for n, open_end in zip(ends, ALWAYS, strict=True)
    )
    columns = (*compress(read, is_own), *VALID)
    return columns, sql.select(map(aliased, [*compress(names, is_own), start, end], sql_names(columns))), start, end


def _as_found(read: Callable[[tuple[Column, ...] | None], Loaded], during: Sequence[str] | None) -> Loaded:
    """An end that was not inferred to be a time is read again as one, since it is either empty or has a bad cell."""
    loaded = read(None)
    ends = {_find(name, loaded.columns) for name in during or USUAL}
    untimed = [column for n, column in enumerate(loaded.columns) if n in ends and not _is_time(column)]
    wanted = tuple(column._replace(type=END_TYPE) if column in untimed else column for column in loaded.columns)
    if wanted == loaded.columns:
        return loaded
    return read(wanted)._replace(has_blank_column=loaded.has_blank_column, has_lookalikes=loaded.has_lookalikes)


def _as_declared(
    read: Callable[[tuple[Column, ...]], Loaded], columns: tuple[Column, ...], during: Sequence[str] | None
) -> Loaded:
    def with_ends(ends: Sequence[str]) -> Loaded:
        added = [Column(name, END_TYPE) for name in dict.fromkeys(ends) if name and _find(name, columns) is None]
        return read((*columns, *added))

    if during:
        return with_ends(during)
    errors: list[DataError] = []
    for ends in (USUAL, USUAL[:1], USUAL[1:], ()):
        try:
            loaded = with_ends(ends)
            break
        except DataError as error:
            if not ends or error.diagnostics[0].code != "missing-column":
                raise
            errors.append(error)
    # An end that only some files could be read for must not be dropped, or their rows would hold for all time.
    headings = {name_key(heading) for own in loaded.headings for heading in own}
    if errors and any(name_key(end) in headings and _find(end, loaded.columns) is None for end in USUAL):
        raise errors[0]
    return loaded


def _is_time(column: Column) -> bool:
    return column.type.kind in ("date", "timestamp")


def _find(name: str, columns: Sequence[Column]) -> int | None:
    return next((n for n, column in enumerate(columns) if name and name_key(column.name) == name_key(name)), None)


def _position(name: str, columns: Sequence[Column], declaration: Declaration, is_needed: bool) -> int | None:
    position, names = _find(name, columns), [column.name for column in columns]
    if position is None and name and is_needed:
        message = f"the source of `{declaration.name}` has no column `{name}`"
        remedy = did_you_mean(name, names, f"its columns are: {', '.join(names)}")
        raise DataError(Diagnostic("missing-column", message, declaration.span, remedy))
    if position is not None and not _is_time(columns[position]):
        message = f"column `{name}` of `{declaration.name}` is {columns[position].type}, so it cannot end an interval"
        raise DataError(Diagnostic("type", message, declaration.span, "declare it `date?` or `timestamp?`"))
    return position
