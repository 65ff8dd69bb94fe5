"""Tables, views and queries. Those in DuckDB are read here, and the others by `adbc_tables`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from lemmasql.databases.address import Address, Table, file_address, is_remote, server_address
from lemmasql.sources.names import table_named
from lemmasql.sources.options import FOR_VALUES, check_options
from lemmasql.sources.paths import files_named, pattern_in
from lemmasql.sources.readers.typed import HAS_ZONE, IN_UTC, NEEDS_UTC, scan_typed
from lemmasql.sources.scan import Locate, Request, Scan, raise_unless_from_data
from lemmasql.sql import text as sql
from lemmasql.syntax.tree import Source

FILE_FUNCTION = r"(?i)read_\w+|parquet_\w+|glob|sniff_csv"
FILE_NAME = r"(?is).*\.(csv|tsv|parquet|json|jsonl|ndjson|duckdb)(\.gz|\.zst)?"


def scan_database(request: Request, source: Source) -> Scan:
    address = _address(request, source) if source.database else None
    label = f"table {source.location}" if source.kind == "table" else "the query"
    request = request._replace(label=f"{label} in {address.label}" if address else label)
    check_options(request, FOR_VALUES)
    if address and address.kind != "duckdb":
        from lemmasql.sources.readers.adbc_tables import scan_adbc

        return scan_adbc(request, source, address)
    database = Path(address.location) if address else None
    if source.kind == "table":
        return _scan_table(request, source.location, database)
    return _scan_query(request, source.location, source.folder, database)


def _address(request: Request, source: Source) -> Address:
    with request.placing_errors():
        if is_remote(source.database):
            return server_address(source.database)
        return file_address(files_named(request, source.folder, source.database)[0], source.database)


def _scan_table(request: Request, name: str, database: Path | None) -> Scan:
    connection = request.workspace.connection
    catalog = sql.string(_attach(request, database)) if database else "current_database()"
    found = connection.execute(
        "SELECT table_catalog, table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables "
        f"WHERE table_catalog = {catalog} ORDER BY ALL"
    ).fetchall()
    tables = {Table(schema, table, schema == "main"): (owner, is_view) for owner, schema, table, is_view in found}
    table = table_named(request, name, list(tables), database.name if database else "the database")
    owner, is_view = tables[table]
    names = f"schema_name={sql.string(table.schema)}, table_name={sql.string(table.name)}"
    connection.execute(IN_UTC)  # a view may turn an aware time into a date
    relation = ".".join(map(sql.name, (owner, table.schema, table.name)))
    scan = scan_typed(request, relation, None, has_collations=True)
    if database and not is_view:
        scan.portable = lambda locate: f"read_duckdb({locate(database)}, {names})"
    return scan


def _scan_query(request: Request, query: str, folder: Path, database: Path | None) -> Scan:
    """The query runs once, on a cursor of its own, where no temporary table can hide a table that it names."""
    connection = request.workspace.connection
    if [statement.type for statement in connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
        raise request.fault("bad-query", "the query of an input must be a single SELECT")
    ends = [start for start, _ in duckdb.tokenize(query) if query.encode()[start : start + 1] == b";"]
    written = query.encode()[: min(ends, default=None)].decode()
    tables = _tables_in(written, connection)
    query = _with_paths_in(folder, written, tables, lambda path, pattern="": sql.string(pattern_in(path, pattern)))

    def portable(locate: Locate) -> str:
        """A script indents its subqueries, which would change a text that spans lines. Such a query goes in quotes."""
        select = _with_paths_in(folder, written, tables, locate)
        spans_lines = "$$" in select or any("\n" in quoted for quoted in re.findall(sql.QUOTED, select))
        return f"query({sql.string(select)})" if spans_lines else sql.nested(select)

    catalog = _attach(request, database) if database else None
    scratch = request.workspace.new_name()
    connection.execute(f"ATTACH ':memory:' AS {scratch} (READ_WRITE)")
    request.workspace.callback(connection.execute, f"DETACH {scratch}")
    with connection.cursor() as cursor:
        cursor.execute(IN_UTC + (f"; USE {sql.name(catalog)}" if catalog else ""))
        try:
            cursor.execute(f"CREATE TABLE {scratch}.result AS FROM (\n{query}\n)")
        except duckdb.Error as error:
            hints = re.findall(r"(?m)^(?:Did you mean|Candidate bindings).*", str(error))
            raise request.unreadable(error, next(iter(hints), "correct the query")) from None
        needs_utc = not database and _uses_zone(query, cursor)
    scan = scan_typed(request, f"{scratch}.result", None if database else portable, has_collations=True)
    scan.changed |= NEEDS_UTC if needs_utc else {}
    return scan


def _tables_in(query: str, connection: duckdb.DuckDBPyConnection) -> list[Any]:
    """The nodes of DuckDB's syntax tree that stand after FROM or JOIN."""
    [(tree,)] = connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    nodes: list[Any] = []

    def collect(node: Any) -> Any:
        nodes.append(node)
        return node

    json.loads(tree, object_hook=collect)
    return [node for node in nodes if node.get("type") in ("BASE_TABLE", "TABLE_FUNCTION")]


def _uses_zone(query: str, connection: duckdb.DuckDBPyConnection) -> bool:
    """Whether the query makes an aware time, or names a column of a file that has one."""
    texts = [query]
    for node in _tables_in(query, connection):
        with suppress(duckdb.CatalogException, duckdb.BinderException, duckdb.ParserException):  # it is no file
            table = query.encode()[node["query_location"] :][: node["query_location_length"]].decode()
            columns = connection.execute(f"DESCRIBE FROM {table}").fetchall()
            texts += [type for name, type, *_ in columns if re.search(f"(?i){re.escape(name)}|columns", query)]
    return bool(re.search(rf"(?i){HAS_ZONE}|\b(now|today|to_timestamp)\(|\bcurrent_(date|time)|%z", " ".join(texts)))


def _with_paths_in(folder: Path, query: str, tables: list[Any], locate: Locate) -> str:
    """Makes the query's relative paths start at `folder`. DuckDB would look in the working folder first."""
    text, found = query.encode(), []
    for node in tables:
        if node["type"] == "BASE_TABLE":
            name = ".".join(node["qualified_name"]["path"])
            found += [(node, name)] if re.fullmatch(FILE_NAME, name) else []
        elif re.fullmatch(FILE_FUNCTION, node["function"]["function_name"]):
            found += [pair for first in node["function"]["arguments"][:1] for pair in _paths(first["expression"])]
    for node, path in sorted(found, key=lambda pair: -pair[0]["query_location"]):
        if "://" not in path and not os.path.isabs(os.path.expanduser(path)):
            start, written = node["query_location"], locate(folder, path)
            if node["type"] == "BASE_TABLE":
                alias = node["alias"] or Path(path).name.partition(".")[0]
                written += f" AS {sql.name(alias)}"
            text = text[:start] + written.encode() + text[start + node["query_location_length"] :]
    return text.decode()


def _paths(expression: dict[str, Any]) -> Iterator[tuple[Any, str]]:
    """The constants with which the paths in an expression start."""
    if expression.get("literal", {}).get("kind") == "STRING":
        yield expression, expression["literal"]["text"]
    elif (function := expression.get("function_name")) in ("list_value", "||", "concat", "format", "printf"):
        for argument in expression["arguments"][: None if function == "list_value" else 1]:
            yield from _paths(argument["expression"])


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
        raise
    request.workspace.snapshots.callback(connection.execute, f"DETACH {name}")
    return name
