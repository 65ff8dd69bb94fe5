"""Describes a relation whose columns have SQL types: a Parquet file, a frame, a table or the result of a query."""

from __future__ import annotations

import re
from collections.abc import Callable

from lemmasql.sources.conversion.sql_types import type_of
from lemmasql.sources.scan import Field, Locate, Request, Scan
from lemmasql.sql import text as sql
from lemmasql.syntax import types

IN_UTC = "SET SESSION TimeZone = 'UTC'; SET SESSION Calendar = 'gregorian'"
NEEDS_UTC = {"needs SET TimeZone = 'UTC' first": "current_setting('TimeZone') NOT IN ('UTC', 'Etc/UTC')"}
HAS_ZONE = "TIME ZONE|TIMESTAMP_?TZ"


def scan_typed(
    request: Request, relation: str, portable: Callable[[Locate], str] | None, has_collations: bool = False
) -> Scan:
    connection, fields = request.workspace.connection, []
    for name, found, *_ in connection.execute(f"DESCRIBE FROM {relation}").fetchall():
        value, sql_type = _neutral(sql.name(name), found, has_collations)
        fields.append(Field(name, value, type_of(sql_type), sql_type, False, conventions=dict(request.options)))
        if fields[-1].type != types.NULL:
            fields[-1].changed = f"typeof({sql.name(name)}) <> {sql.string(found)}"
    scan = Scan(request, relation, fields, lambda row: f"row {row}", portable)
    if any(re.search(HAS_ZONE, field.sql_type) for field in fields):  # such a value is read as text, with its zone
        connection.execute(IN_UTC)
        scan.changed |= NEEDS_UTC
    return scan


def _neutral(value: str, sql_type: str, has_collations: bool) -> tuple[str, str]:
    """The value without its time zone, collation or encoding, and the type that it then has."""
    if sql_type.endswith("[]") and not sql_type.endswith("[][]"):
        element, element_type = _neutral("element", sql_type.removesuffix("[]"), has_collations)
        listed = value if element == "element" else f"list_transform({value}, lambda element: {element})"
        return listed, f"{element_type}[]"
    if sql_type == "TIMESTAMP WITH TIME ZONE":
        return f"if(isfinite({value}), make_timestamp(epoch_us({value})), {value}::TIMESTAMP)", "TIMESTAMP"
    if sql_type == "TIMESTAMPTZ_NS":
        return f"make_timestamp_ns(epoch_ns({value}))", "TIMESTAMP_NS"
    if sql_type == "BLOB":  # Hive and Impala write text as plain bytes, and a cast would escape its accents and quotes
        text = f"TRY(decode({value}))"
        return rf"if(regexp_full_match({text}, '[\PC\s]*'), {text}, {value}::VARCHAR)", "VARCHAR"
    # A cast keeps a collation such as NOCASE, and a round trip through bytes does not.
    return f"decode(encode({value}))" if sql_type == "VARCHAR" and has_collations else value, sql_type
