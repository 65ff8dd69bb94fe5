"""Fill a table with the rows of an input."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import duckdb

from lemmasql.errors import NOWHERE, DataError, Diagnostic
from lemmasql.sources.conversion.convert import convert
from lemmasql.sources.conversion.faults import is_not
from lemmasql.sources.conversion.selects import NO_COLUMNS, Plan, portable_select, select
from lemmasql.sources.options import check_options
from lemmasql.sources.paths import files_named, matched_folders, pattern_in, source_in, suffix_of
from lemmasql.sources.readers.fact_files import scan_facts
from lemmasql.sources.readers.files import File, open_file
from lemmasql.sources.scan import Field, Request, Scan, Workspace
from lemmasql.sql import text as sql
from lemmasql.syntax.tree import Column, Declaration, Source, Value
from lemmasql.syntax.types import Type

SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
FOREIGN = (
    (rb"(?s).{8}DUCK..\0\0", "a DuckDB file", 'name a table: `from table "NAME" in "FILE"`'),
    (rb"SQLite format 3\0", "an SQLite file", "export its table as CSV or Parquet"),
    (rb"\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf", "compressed, but not with gzip", "unpack it first"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)\b", "HTML or XML", "save its table as .xlsx or CSV"),
)


class Loaded(NamedTuple):
    """`portable` gives the same rows on plain DuckDB, where that can read the source."""

    columns: tuple[Column, ...]
    rows: int
    portable: str | None
    parts: tuple[tuple[str, int], ...] = ()  # the label and the rows of each file, if they were counted


def load(
    connection: duckdb.DuckDBPyConnection,
    declaration: Declaration,
    table: str,
    facts: Path | None = None,
    shared: bool = False,
    counted: bool = False,
) -> Loaded:
    """Create `table` with the rows of every source, in order and with their repeats.

    It is temporary, unless it has a source and is to be `shared` with other cursors.
    """
    if declaration.validity:
        from lemmasql.sources.temporal import load_temporal

        return load_temporal(
            connection, declaration, table, shared, lambda it, raw: load(connection, it, raw, facts, counted=counted)
        )
    sources = declaration.sources or (() if facts is None else (source_in(facts, declaration),))
    if not sources:
        if declaration.columns is None:
            message = f"input `{declaration.name}` has neither columns nor a source to take them from"
            help = 'declare its columns, or add `from "FILE"`'
            raise DataError(Diagnostic("missing-source", message, declaration.span, help))
        loaded = load_frame(connection, [], declaration.name, declaration.columns, table)
        nulls = [
            f"NULL::{sql.type_name(column.type)} AS {sql.name(name)}"
            for column, name in zip(loaded.columns, sql.unique(c.name for c in loaded.columns), strict=True)
        ]
        return loaded._replace(portable=f"SELECT {', '.join(nulls) or NO_COLUMNS} WHERE false")
    columns = declaration.columns and tuple(column for column in declaration.columns if not column.numbered)
    with Workspace(connection) as workspace:
        groups = []
        for source in sources:
            source = source._replace(folder=facts or Path()) if source.kind == "facts" else source
            span = declaration.span if source.span is NOWHERE else source.span
            groups.append((source, _scans(Request(source.location, columns, source.options, span, workspace), source)))
        plan, rows = convert(
            connection, [scan for _, scans in groups for _, scan in scans], declaration.columns, table, shared
        )
        parts = _parts(connection, plan, rows) if counted else ()
    return Loaded(plan.columns, rows, _portable(plan, groups), parts)


def _parts(connection: duckdb.DuckDBPyConnection, plan: Plan, rows: int) -> tuple[tuple[str, int], ...]:
    queries = (f"SELECT count(*) FROM ({select(plan, index)})" for index in range(len(plan.scans) - 1))
    sizes = [connection.execute(query).fetchall()[0][0] for query in queries]
    return tuple(zip((scan.label for scan in plan.scans), [*sizes, rows - sum(sizes)], strict=True))


def load_frame(
    connection: duckdb.DuckDBPyConnection, data: object, name: str, columns: tuple[Column, ...] | None, table: str
) -> Loaded:
    """As `load`, for Python data. A fault in the data leaves the connection's transaction usable."""
    with Workspace(connection) as workspace:
        request = Request(f"the data for `{name}`", columns, {}, NOWHERE, workspace)
        data = rereadable(data)
        if _is_arrow(data):
            from lemmasql.sources.readers.frames import load_arrow

            return Loaded(*load_arrow(request, data, table), None)
        from lemmasql.sources.readers.tuples import load_tuples

        return Loaded(*load_tuples(request, data, table), None)


def rereadable(data: object) -> object:
    """The same rows, in a form that can be read more than once."""
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):  # a lazy Polars frame
        return data.collect()
    if _is_arrow(data) and not hasattr(data, "__len__"):
        from lemmasql.sources.readers.frames import drained

        return drained(data)
    return list(data) if isinstance(data, Iterator) else data


def _is_arrow(data: object) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def parse_value(text: str, type: Type) -> Value:
    """Read one value as a cell of a CSV file is read."""
    if type.nullable and text == "null":
        return None
    if type.kind == "text":
        return text
    field = Field("value", "value", witnesses=[text])
    relation = f"(SELECT {sql.string(text.encode(errors='replace').decode())} AS value)"
    scan = Scan("the text", relation, [field], str, prefers_point=True)
    with duckdb.connect() as connection:
        try:
            convert(connection, [scan], (Column("value", type),), "parsed")
        except DataError:
            example = {"date": "2026-01-31", "timestamp": "2026-01-31 10:14", "bool": "true", "int": "1234"}
            help = f"write it like {example.get(type.kind, '1234.5')}"
            raise DataError(Diagnostic("bad-value", is_not(text, type), help=help)) from None
        value: Value = connection.execute("FROM parsed").fetchall()[0][0]
    return value


def _scans(request: Request, source: Source) -> list[tuple[Path | None, Scan]]:
    try:
        if source.kind in ("table", "sql"):
            from lemmasql.sources.readers import typed

            database = files_named(request, source.folder, source.database)[0] if source.database else None
            label = f"table {source.location}" if source.kind == "table" else "the query"
            request = request._replace(label=f"{label} in {source.database}" if database else label)
            reader = typed.scan_table if source.kind == "table" else typed.scan_query
            return [(None, reader(request, source.location, database))]
        scans: list[tuple[Path | None, Scan]] = []
        for path in files_named(request, source.folder, source.location):
            if path.is_relative_to(source.folder.absolute()) and source.kind == "file":
                request = request._replace(label=str(path.relative_to(source.folder.absolute())))
            file = open_file(request, path)
            folders = matched_folders(path, source)
            scan = scan_facts(request, file) if source.kind == "facts" else _scan_file(request, file, folders)
            scans.append((path, scan))
    except (duckdb.Error, OSError, EOFError, ValueError, RuntimeError, zlib.error) as error:
        raise request.unreadable(error) from None
    return scans


def _scan_file(request: Request, file: File, folders: list[str]) -> Scan:
    for signature, kind, help in () if "format" in request.options else FOREIGN:
        if re.match(signature, file.head):
            raise request.fault("unreadable-data", f"{request.label} is {kind}", help)
    match request.options.get("format") or SIGNATURES.get(file.head[:4], suffix_of(file.path)):
        case "parquet":
            from lemmasql.sources.readers.typed import scan_parquet

            return scan_parquet(request, file, folders)
        case "json" | "jsonl" | "ndjson":
            from lemmasql.sources.readers.json_files import scan_json

            return scan_json(request, file)
        case "xlsx":
            from lemmasql.sources.readers.excel import scan_spreadsheet

            return scan_spreadsheet(request, file)
        case "facts":
            check_options(request, {"format", "delimiter"})
            return scan_facts(request, file)
    from lemmasql.sources.readers.delimited import scan_delimited

    return scan_delimited(request, file)


def _portable(plan: Plan, groups: list[tuple[Source, list[tuple[Path | None, Scan]]]]) -> str | None:
    """Files that are read alike keep their pattern, so that later files are read too."""
    selects: list[str] = []
    indexes = iter(range(len(plan.scans)))
    for source, scans in groups:
        label = "the query" if source.kind == "sql" else source.location
        texts = [text for _ in scans if (text := portable_select(plan, next(indexes), label))]
        if len(texts) < len(scans):
            return None
        named = source.folder / source.location
        if source.kind == "file" and not named.exists() and not any("auto_detect=false" in text for text in texts):
            pattern = sql.string(pattern_in(source.folder, source.location))
            alike = {
                text.replace(File(path, b"").literal, pattern)
                for (path, _), text in zip(scans, texts, strict=True)
                if path
            }
            texts = list(alike) if len(alike) == 1 else texts
        selects += texts
    return plan.numbering("\nUNION ALL\n".join(selects))
