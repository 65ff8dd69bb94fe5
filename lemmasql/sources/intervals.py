"""Reads a temporal input: its own columns, and then the interval of each row."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from duckdb import DuckDBPyConnection as Connection

from lemmasql.errors import DataError, Diagnostic, did_you_mean
from lemmasql.sources.loading import Loaded
from lemmasql.sources.names import name_key
from lemmasql.sql import text as sql
from lemmasql.syntax import types
from lemmasql.syntax.intervals import ALWAYS, VALID
from lemmasql.syntax.show import show_row
from lemmasql.syntax.tree import Column, Declaration

USUAL = tuple(column.name for column in VALID)
END_TYPE = types.TIMESTAMP.or_null()
REVERSED = "has an interval that ends before it starts"


def load_temporal(
    connection: Connection,
    declaration: Declaration,
    table: str,
    shared: bool,
    load: Callable[[Declaration, str], Loaded],
) -> Loaded:
    """Without `during`, the ends are in `valid_from` and `valid_to` if the source has those, as our outputs do."""
    raw = sql.name("#undated " + table.replace('"', ""))
    loaded, ends = _with_ends(declaration._replace(validity=None), declaration, lambda it: load(it, raw))
    names = [sql.name(name) for name in sql.unique(column.name for column in loaded.columns)]
    count = len(declaration.columns) if declaration.columns is not None else len(names)
    own = [n for n in range(count) if declaration.columns is not None or n not in ends]
    columns = (*(loaded.columns[n] for n in own), *VALID)
    start, end = (
        sql.literal(open_end) if n is None else f"coalesce({names[n]}::TIMESTAMP, {sql.literal(open_end)})"
        for n, open_end in zip(ends, ALWAYS, strict=True)
    )
    titles = [sql.name(name) for name in sql.unique(column.name for column in columns)]
    select = sql.select(map("{} AS {}".format, [*(names[n] for n in own), start, end], titles))
    source = f'(SELECT *, rowid + 1 AS "#row" FROM {raw})'
    for *row, number in connection.execute(
        f'{select}, "#row" FROM {source} WHERE {start} > {end} ORDER BY "#row" LIMIT 1'
    ).fetchall():
        message, note = (
            f"`{declaration.name}` {REVERSED}",
            f"row {number:,}: {show_row(declaration.name, columns, row)}",
        )
        raise DataError(Diagnostic("interval", message, declaration.span, "correct the row", (note,)))
    connection.execute(f"CREATE {'' if shared else 'TEMP '}TABLE {table} AS {select} FROM {raw}; DROP TABLE {raw}")
    guard = f"CASE WHEN {start} > {end} THEN error({sql.string(f'{declaration.name} {REVERSED}')}) ELSE true END"
    portable = loaded.portable and f"{select}\nFROM {sql.nested(loaded.portable)}\nWHERE {guard}"
    return loaded._replace(columns=columns, portable=portable)


def _with_ends(
    plain: Declaration, declaration: Declaration, load: Callable[[Declaration], Loaded]
) -> tuple[Loaded, list[int | None]]:
    """The rows as read, and the positions of the two ends in them."""
    during = declaration.validity and declaration.validity.during
    if plain.columns is None:
        loaded = load(plain)
        return loaded, [_position(name, loaded.columns, declaration, bool(during)) for name in during or USUAL]
    failure = None
    for ends in [during] if during else [USUAL, USUAL[:1], USUAL[1:], ()]:
        extra = (Column(name, END_TYPE) for name in dict.fromkeys(ends) if name and _find(name, plain.columns) is None)
        try:
            loaded = load(plain._replace(columns=(*plain.columns, *extra)))
        except DataError as error:
            if error.diagnostics[0].code != "missing-column":
                raise
            failure = error
        else:
            return loaded, [_position(name, loaded.columns, declaration, bool(during)) for name in during or USUAL]
    assert failure
    raise failure


def _find(name: str, columns: Sequence[Column]) -> int | None:
    return next((n for n, column in enumerate(columns) if name and name_key(column.name) == name_key(name)), None)


def _position(name: str, columns: Sequence[Column], declaration: Declaration, is_needed: bool) -> int | None:
    position, names = _find(name, columns), [column.name for column in columns]
    if position is None and name and is_needed:
        message = f"the source of `{declaration.name}` has no column `{name}`"
        remedy = did_you_mean(name, names, f"its columns are: {', '.join(names)}")
        raise DataError(Diagnostic("missing-column", message, declaration.span, remedy))
    if position is not None and (kind := columns[position].type.kind) not in ("date", "timestamp", "null"):
        message = f"column `{name}` of `{declaration.name}` is {kind}, so it cannot end an interval"
        remedy = "give dates or timestamps, and leave an open end empty; declaring the columns shows the cell at fault"
        raise DataError(Diagnostic("type", message, declaration.span, remedy))
    return position
