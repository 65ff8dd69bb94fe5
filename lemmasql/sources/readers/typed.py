"""Sources whose columns have types: Parquet files, and tables and queries in DuckDB."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NoReturn

import duckdb

from lemmasql.errors import did_you_mean
from lemmasql.sources.names import name_key
from lemmasql.sources.options import FOR_VALUES, check_options, conventions
from lemmasql.sources.readers.files import File, copied
from lemmasql.sources.scan import Field, Request, Scan, listed, raise_unless_from_data, shown
from lemmasql.sql import text as sql
from lemmasql.syntax import types
from lemmasql.syntax.types import Type

NAME_PART = r'"((?:[^"]|"")+)"|([^."]+)'
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
KINDS = (
    (r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER", types.INT),
    (r"FLOAT|DOUBLE", types.FLOAT),
    (r"BOOLEAN", types.BOOL),
    (r"DATE", types.DATE),
    (r"TIMESTAMP[A-Z_ ]*", types.TIMESTAMP),
    (r'"?NULL"?', types.NULL),
)


def scan_typed(request: Request, relation: str, portable: str | None) -> Scan:
    described = request.workspace.connection.execute(f"DESCRIBE FROM {relation}").fetchall()
    fields = [
        Field(name, sql.name(name), _type_of(sql_type), sql_type, False, conventions=conventions(request.options))
        for name, sql_type, *_ in described
    ]
    return Scan(request.label, relation, fields, lambda row: f"row {row}", portable, request.span)


def _type_of(sql_type: str) -> Type:
    """What the language has no type for is text."""
    if sql_type.endswith("[]"):
        element = _type_of(sql_type[:-2])
        return types.TEXT if element.element or "HUGE" in sql_type or "UBIG" in sql_type else types.list_of(element)
    if digits := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", sql_type):
        return types.decimal(int(digits[1]), int(digits[2]))
    return next((type for pattern, type in KINDS if re.fullmatch(pattern, sql_type)), types.TEXT)


def scan_parquet(request: Request, file: File, folders: list[str]) -> Scan:
    check_options(request, FOR_VALUES | {"format"})
    file = copied(request, file) if file.zipped else file
    reader = f"read_parquet({file.literal}, hive_partitioning=false"

    def refuse() -> NoReturn:
        message = f"cannot read {request.label}: it is damaged, cut short or not a Parquet file"
        raise request.fault("unreadable-data", message, "copy or export it again") from None

    try:
        # Without union_by_name, the later files of a pattern are cast, and so rounded, to the types of the first.
        scan = scan_typed(request, f"{reader})", f"{reader}, union_by_name=true)" if file.original else None)
    except duckdb.Error as error:
        raise_unless_from_data(error)
        refuse()
    scan.mend = refuse
    _add_partitions(request, scan, folders)
    return scan


def _add_partitions(request: Request, scan: Scan, folders: list[str]) -> None:
    """A partitioned table keeps some columns in the names of its folders, as in `year=2026`."""
    own = {name_key(field.name) for field in scan.fields}
    named = dict(folder.split("=", 1) for folder in folders if "=" in folder)
    if not (values := {key: sql.string(value) for key, value in named.items() if name_key(key) not in own}):
        return

    def with_columns(relation: str, texts: dict[str, str]) -> str:
        columns = (f"nullif(url_decode({text}), '{NO_PARTITION}') AS {sql.name(key)}" for key, text in texts.items())
        return f"(SELECT *, {', '.join(columns)} FROM {relation})"

    patterns = {key: sql.string(rf".*[/\\]{re.escape(key)}=([^/\\]*)[/\\]") for key in values}
    found = {key: f"regexp_extract(filename, {pattern}, 1)" for key, pattern in patterns.items()}
    scan.fields += [Field(key, sql.name(key), conventions=conventions(request.options)) for key in values]
    scan.relation = with_columns(scan.relation, values)
    scan.portable = scan.portable and with_columns(scan.portable, values if "filename" in own else found)


def scan_table(request: Request, name: str, database: Path | None) -> Scan:
    check_options(request, FOR_VALUES)
    connection = request.workspace.connection
    catalog = sql.string(_attach(request, database)) if database else "current_database()"
    wanted = [(quoted.replace('""', '"') or plain).lower() for quoted, plain in re.findall(NAME_PART, name)]
    tables = connection.execute(
        "SELECT table_catalog, table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables "
        f"WHERE table_catalog = {catalog} ORDER BY ALL"
    ).fetchall()
    for owner, schema, table, is_view in tables:
        if [schema.lower(), table.lower()] in (wanted, ["main", *wanted]):
            portable = local = f"{sql.name(schema)}.{sql.name(table)}"
            if database:
                names = f"schema_name={sql.string(schema)}, table_name={sql.string(table)}"
                portable = f"read_duckdb({File(database, b'').literal}, {names})"
            return scan_typed(request, f"{sql.name(owner)}.{local}", None if database and is_view else portable)
    known = [table if schema == "main" else f"{schema}.{table}" for _, schema, table, _ in tables]
    help = f"its tables are {listed(known)}" if known else 'name a file that has it: `in "warehouse.duckdb"`'
    message = f"{database.name if database else 'the database'} has no table {shown(name)}"
    raise request.fault("missing-table", message, did_you_mean(name, known, help))


def scan_query(request: Request, query: str, database: Path | None) -> Scan:
    """The query runs once, on a cursor of its own, where no temporary table can hide a table that it names."""
    check_options(request, FOR_VALUES)
    connection = request.workspace.connection
    if [statement.type for statement in connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
        raise request.fault("bad-query", "the query of an input must be a single SELECT")
    ends = [start for start, _ in duckdb.tokenize(query) if query.encode()[start : start + 1] == b";"]
    select = "(\n" + query.encode()[: min(ends, default=None)].decode() + "\n)"
    catalog = _attach(request, database) if database else None
    scratch = request.workspace.new_name()
    connection.execute(f"ATTACH ':memory:' AS {scratch} (READ_WRITE)")
    request.workspace.callback(connection.execute, f"DETACH {scratch}")
    with connection.cursor() as cursor:
        cursor.execute("SET SESSION TimeZone = 'UTC'" + (f"; USE {sql.name(catalog)}" if catalog else ""))
        try:
            cursor.execute(f"CREATE TABLE {scratch}.result AS FROM {select}")
        except duckdb.Error as error:
            hints = re.findall(r"(?m)^(?:Did you mean|Candidate bindings).*", str(error))
            raise request.unreadable(error, next(iter(hints), "correct the query")) from None
    return scan_typed(request, f"{scratch}.result", None if database else select)


def _attach(request: Request, database: Path) -> str:
    connection, path = request.workspace.connection, sql.string(str(database.resolve()))
    for (name,) in connection.execute(f"SELECT database_name FROM duckdb_databases() WHERE path = {path}").fetchall():
        return str(name)
    name = request.workspace.new_name()
    try:
        connection.execute(f"ATTACH {path} AS {name} (TYPE duckdb, READ_ONLY)")
    except duckdb.Error as error:
        raise_unless_from_data(error)
        if re.search(r"Conflicting lock|file handle conflict", str(error)):
            message = f"{database.name} is open for writing elsewhere"
            raise request.fault("locked-database", message, "close it there, or open it there read-only") from None
        if "not a valid DuckDB" in str(error):
            message = f"{database.name} is not a DuckDB file"
            raise request.fault("unreadable-data", message, 'read a data file with `from "FILE"`') from None
        raise
    request.workspace.callback(connection.execute, f"DETACH {name}")
    return name
