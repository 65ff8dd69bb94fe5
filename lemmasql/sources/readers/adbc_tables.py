"""Tables and queries in PostgreSQL and SQLite, which arrive as Arrow."""

from __future__ import annotations

from functools import partial

from lemmasql.databases.address import Address
from lemmasql.databases.read_postgresql import PostgresqlReader
from lemmasql.databases.read_sqlite import SqliteReader
from lemmasql.databases.reading import Origin, Reader, Rows
from lemmasql.sources.names import name_key, table_named
from lemmasql.sources.readers.typed import scan_typed
from lemmasql.sources.scan import Request, Scan
from lemmasql.sql import text as sql
from lemmasql.syntax import types
from lemmasql.syntax.tree import Source


def scan_adbc(request: Request, source: Source, address: Address) -> Scan:
    with request.placing_errors():
        rows = _read(request, source, address)
    relation, names = request.workspace.register(rows.table), rows.table.column_names
    items = [
        f"{_as_decimal(request, relation, name, origin)} AS {name}" if origin.is_numeric else name
        for name, origin in zip(names, rows.origins, strict=True)
    ]
    scan = scan_typed(request, f"(SELECT {', '.join(items)} FROM {relation})", None)
    for field, origin in zip(scan.fields, rows.origins, strict=True):
        field.name, field.written = origin.name, origin.is_loose
    scan.prefers_point = True
    return scan


def _read(request: Request, source: Source, address: Address) -> Rows:
    snapshots = request.workspace.snapshots
    if address not in snapshots.readers:
        snapshots.readers[address] = (PostgresqlReader if address.kind == "postgresql" else SqliteReader)(address)
        snapshots.callback(lambda: snapshots.readers.pop(address).connection.close())
        snapshots.readers[address].begin()
    reader: Reader = snapshots.readers[address]
    reader.connection.doing = f"read {request.label}"
    choose, spool = partial(_wanted, request), request.workspace.new_file()
    if source.kind == "sql":
        return reader.read_query(source.location, choose, spool)
    return reader.read_table(table_named(request, source.location, reader.tables(), address.label), choose, spool)


def _wanted(request: Request, names: list[str]) -> list[int]:
    """Only declared columns are fetched. If one is missing, the conversion needs the others to say what is wrong."""
    wanted, keys = {name_key(column.name) for column in request.columns or ()}, list(map(name_key, names))
    is_complete = bool(wanted) and wanted <= set(keys)
    return [index for index, key in enumerate(keys) if key in wanted or not is_complete]


def _as_decimal(request: Request, relation: str, column: str, origin: Origin) -> str:
    """A NUMERIC arrives as text, and becomes a decimal that holds all its values.

    If none does, it stays text, and only a declaration can say what it is to be.
    """
    connection = request.workspace.connection
    declared = {name_key(own.name): own.type for own in request.columns or ()}.get(name_key(origin.name))
    brackets = "[]" if str(connection.sql(f"SELECT {column} FROM {relation}").types[0]).endswith("[]") else ""
    if declared and declared.kind == "text":
        return column
    texts = f"(SELECT {f'unnest({column})' if brackets else column} AS text FROM {relation})"

    def most(*measures: str) -> list[int]:
        items = ", ".join(f"coalesce(max({measure}), 0)::BIGINT" for measure in measures)
        return list(connection.execute(f"SELECT {items} FROM {texts}").fetchall()[0])

    is_special = "text >= 'A' OR text = '-inf'"  # NaN or an infinity
    if origin.digits and origin.digits[0] <= types.MOST_DIGITS:
        [has_special], scale, whole = most(is_special), origin.digits[1], origin.digits[0] - origin.digits[1]
    else:
        point = "strpos(text || '.', '.')"
        has_special, whole, scale = most(
            is_special, f"{point} - 1 - starts_with(text, '-')::INTEGER", f"greatest(0, strlen(text) - {point})"
        )
        if origin.digits or whole + scale > types.MOST_DIGITS:  # zeros at either end need no room
            whole, scale = most(
                "strlen(ltrim(split_part(text, '.', 1), '-0'))", "strlen(rtrim(split_part(text, '.', 2), '0'))"
            )
    if not has_special and whole + scale <= types.MOST_DIGITS:
        return f"{column}::{sql.type_name(types.decimal(whole + scale, scale))}{brackets}"
    if request.columns is None:
        cause = "NaN or an infinity" if has_special else f"values that need {whole + scale} digits"
        message = f"{request.label}, column `{origin.name}` has {cause}, which no decimal holds"
        raise request.fault("bad-value", message, "declare it `float` or `text`, or round it in a `from sql` query")
    return column
