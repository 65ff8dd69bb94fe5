"""Fill a table with the rows of an input."""

from __future__ import annotations

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.errors import DataError, Diagnostic
from lemmasql.sql import text as sql
from lemmasql.syntax import types
from lemmasql.syntax.tree import Column, Declaration, Source, Value
from lemmasql.syntax.types import Type


class Loaded(NamedTuple):
    columns: tuple[Column, ...]
    rows: int
    portable: str | None


def load(connection: Connection, declaration: Declaration, table: str, facts: Path | None = None) -> Loaded:
    sources, columns = declaration.sources, declaration.columns
    if not sources and facts:
        sources = tuple(Source("file", path.name, facts) for path in facts.glob(declaration.name + ".*"))
    if not sources:
        return load_frame(connection, [], declaration.name, columns, table)
    scans = []
    for source in sources:
        path = sql.string(
            str((((facts or Path()) if source.kind == "facts" else source.folder) / source.location).absolute())
        )
        if source.kind == "facts":
            assert columns is not None
            names = sql.unique(c.name for c in columns) or [sql.PLACEHOLDER]
            spec = ", ".join(f"{sql.string(n)}: 'VARCHAR'" for n in names)
            scans.append(
                f"FROM read_csv({path}, auto_detect=false, header={source.options.get('headers', 'false')}, quote='', escape='', "
                f"delim={sql.string(source.options.get('delimiter', chr(9)))}, columns={{{spec}}}, force_not_null={names})"
            )
        else:
            scans.append(f"FROM {path}")
    scan = " UNION ALL ".join(scans)
    if columns is None:
        kinds = {
            "BIGINT": types.INT,
            "DOUBLE": types.DECIMAL,
            "DATE": types.DATE,
            "BOOLEAN": types.BOOL,
            "TIMESTAMP": types.TIMESTAMP,
        }
        columns = tuple(
            Column(row[0], kinds.get(row[1], types.TEXT)) for row in connection.execute(f"DESCRIBE {scan}").fetchall()
        )
    columns = _settled(columns)
    items = [
        f"{'row_number() OVER ()' if c.numbered else sql.name(n)}::{sql.type_name(c.type)} AS {sql.name(n)}"
        for c, n in zip(columns, sql.unique(c.name for c in columns), strict=True)
    ]
    query = f"SELECT {', '.join(items) or 'true AS ' + sql.PLACEHOLDER} FROM ({scan})"
    return Loaded(columns, connection.execute(f"CREATE TEMP TABLE {table} AS {query}").fetchall()[0][0], query)


def _settled(columns: tuple[Column, ...]) -> tuple[Column, ...]:
    return tuple(
        c._replace(type=types.decimal(18, 2).or_null(c.type.nullable)) if c.type.required == types.DECIMAL else c
        for c in columns
    )


def load_frame(connection: Connection, data: Any, name: str, columns: tuple[Column, ...] | None, table: str) -> Loaded:
    assert columns is not None
    columns = _settled(columns)
    names = sql.unique(c.name for c in columns)
    spec = ", ".join(f"{sql.name(n)} {sql.type_name(c.type)}" for n, c in zip(names, columns, strict=True))
    connection.execute(f"CREATE TEMP TABLE {table} ({spec or sql.PLACEHOLDER + ' BOOLEAN'})")
    rows = [
        "(" + (", ".join(map(sql.literal, row if isinstance(row, tuple | list) else [row])) or "true") + ")"
        for row in data
    ]
    if rows:
        connection.execute(f"INSERT INTO {table} VALUES {', '.join(rows)}")
    return Loaded(columns, len(rows), None)


def parse_value(text: str, type: Type) -> Value:
    parsers: dict[str, Any] = {
        "int": int,
        "float": float,
        "decimal": Decimal,
        "text": str,
        "date": date.fromisoformat,
        "timestamp": datetime.fromisoformat,
        "bool": {"true": True, "false": False}.__getitem__,
    }
    try:
        value: Value = parsers[type.kind](text)
    except (ValueError, KeyError, ArithmeticError):
        raise DataError(Diagnostic("bad-value", f"`{text}` is not of type {type}")) from None
    return value
