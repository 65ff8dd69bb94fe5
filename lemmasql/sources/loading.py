"""Fill a table with the rows of an input."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import duckdb

from lemmasql.errors import NOWHERE, DataError, Diagnostic
from lemmasql.sources.conversion.convert import convert
from lemmasql.sources.conversion.faults import is_not
from lemmasql.sources.conversion.script_query import portable_query
from lemmasql.sources.options import check_options
from lemmasql.sources.paths import LocalFile, files_named, is_in_s3, label_of, matched_folders, sources_of, suffix_of
from lemmasql.sources.readers.fact_files import scan_facts
from lemmasql.sources.readers.files import File, open_file
from lemmasql.sources.scan import Field, Loaded, Request, Scan, Snapshots, Workspace
from lemmasql.sources.temporal import load_temporal
from lemmasql.sql import text as sql
from lemmasql.syntax.tree import Column, Declaration, Source, Value
from lemmasql.syntax.types import Type

SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
SMALL_FILE = 16_000_000  # bytes. DuckDB gives a thread 8 MB of a file at a time.
FOREIGN = (
    (rb"(?s).{8}DUCK..\0\0", "a DuckDB file", 'name a table: `from table "NAME" in "FILE"`'),
    (rb"SQLite format 3\0", "an SQLite file", 'name a table: `from table "NAME" in "FILE"`'),
    (rb"\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf", "compressed, but not with gzip", "unpack it first"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)\b", "HTML or XML", "save its table as .xlsx or CSV"),
)


def load(
    connection: duckdb.DuckDBPyConnection,
    declaration: Declaration,
    table: str,
    facts: Path | None = None,
    shared: bool = False,
    snapshots: Snapshots | None = None,
    places: str = "",
    may_merge: bool = False,
    only: Sequence[LocalFile] | None = None,
    is_quiet: bool = False,
) -> Loaded:
    """Create `table` with the rows of every source, in order and with their repeats.

    It is temporary, unless it has a source and is to be `shared` with other cursors. If `places` names a table,
    and a source is a nested document, that table is made too. With `may_merge`, the caller needs neither order nor
    repeats, and sources that seem to be mostly repeats are stored without them.

    Of its `local_files`, `only` some may be wanted. If it `is_quiet`, warnings are listed in the result, and not given.
    """
    if declaration.validity:
        undated = partial(
            load, connection, facts=facts, snapshots=snapshots, places=places, only=only, is_quiet=is_quiet
        )
        return load_temporal(connection, declaration, table, shared, undated)
    if not (sources := sources_of(declaration, facts)):
        if declaration.columns is None:
            message = f"input `{declaration.name}` has neither columns nor a source to take them from"
            help = 'declare its columns, or add `from "FILE"`'
            raise DataError(Diagnostic("missing-source", message, declaration.span, help))
        return load_frame(connection, [], declaration.name, declaration.columns, table)
    columns = declaration.columns and tuple(column for column in declaration.columns if not column.numbered)
    with Workspace(connection, snapshots, is_quiet) as workspace:
        groups = []
        for position, source in enumerate(sources):
            paths = None if only is None else [file.path for file in only if file.source == position]
            if paths == []:
                continue
            span = declaration.span if source.span is NOWHERE else source.span
            request = Request(source.location, columns, source.options, span, workspace)
            groups.append((source, _scans(request, source, paths)))
            _refuse_unmatched_path(groups[-1][1])
        scans = [scan for _, group in groups for scan in group]
        merges = may_merge and all(scan.is_repetitive for scan in scans)
        plan, sizes = convert(connection, scans, declaration.columns, table, shared, merges)
        places = places and _keep_places(connection, scans, places)
    parts = tuple(zip((scan.label for scan in scans), sizes, strict=True))
    return Loaded(
        plan.columns,
        sum(sizes),
        portable_query(plan, groups),
        parts,
        is_nested=any(scan.places for scan in scans),
        places=places,
        warnings=workspace.warnings,
        headings=tuple(tuple(field.name for field in scan.fields) for scan in plan.scans),
        has_blank_column=plan.has_blank_column,
        has_lookalikes=plan.has_lookalikes,
    )


def has_small_fact_files(declaration: Declaration, facts: Path | None) -> bool:
    """Whether any thread can load it, and soon be done: its reader gives no warnings, and waits for no pipe."""
    paths = [os.path.join(facts or "", source.location) for source in declaration.sources if source.kind == "facts"]
    are_files = len(paths) == len(declaration.sources) and all(map(os.path.isfile, paths))
    return bool(paths) and are_files and sum(map(os.path.getsize, paths)) < SMALL_FILE


def _refuse_unmatched_path(scans: list[Scan]) -> None:
    """A path is a mistake only if it leads nowhere in every file of a pattern."""
    if all(scan.absence for scan in scans):
        errors = (scan.absence and scan.absence() for scan in scans)
        if (first := next(errors, None)) and all(errors):
            raise first


def _keep_places(connection: duckdb.DuckDBPyConnection, scans: list[Scan], table: str) -> str:
    selects = [
        f"SELECT {part} AS part, row_number() OVER () AS number, {scan.places} AS place FROM {scan.relation}"
        for part, scan in enumerate(scans)
        if scan.places
    ]
    for index, select in enumerate(selects):
        connection.execute(f"INSERT INTO {table} {select}" if index else f"CREATE OR REPLACE TABLE {table} AS {select}")
    return table if selects else ""


def load_frame(
    connection: duckdb.DuckDBPyConnection, data: object, name: str, columns: tuple[Column, ...] | None, table: str
) -> Loaded:
    """As `load`, for Python data. A fault in the data leaves the connection's transaction usable."""
    with Workspace(connection) as workspace:
        request = Request(f"the data for `{name}`", columns, {}, NOWHERE, workspace)
        data = rereadable(data)
        if _is_arrow(data):
            from lemmasql.sources.readers.frames import load_arrow

            return load_arrow(request, data, table)
        from lemmasql.sources.readers.tuples import load_tuples

        return load_tuples(request, data, table)


def inline_rows(
    connection: duckdb.DuckDBPyConnection, data: object, name: str, columns: tuple[Column, ...] | None
) -> tuple[Loaded, str] | None:
    """As `load_frame`, with a subquery in place of the table. None unless the data is a short list."""
    from lemmasql.sources.readers.tuples import are_inline, tuples_query

    if not are_inline(data, columns):
        return None
    with Workspace(connection) as workspace:
        loaded, query = tuples_query(Request(f"the data for `{name}`", columns, {}, NOWHERE, workspace), data)
    return loaded, f"({query})"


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
    field = Field("value", "value", samples=[text])
    relation = f"(SELECT {sql.string(text.encode(errors='replace').decode())} AS value)"
    with duckdb.connect() as connection:
        request = Request("the text", None, {}, NOWHERE, Workspace(connection))
        scan = Scan(request, relation, [field], str, prefers_point=True)
        try:
            convert(connection, [scan], (Column("value", type),), "parsed")
        except DataError:
            example = {"date": "2026-01-31", "timestamp": "2026-01-31 10:14", "bool": "true", "int": "1234"}
            help = f"write it like {example.get(type.kind, '1234.5')}"
            raise DataError(Diagnostic("bad-value", is_not(text, type), help=help)) from None
        value: Value = connection.execute("FROM parsed").fetchall()[0][0]
    return value


def _scans(request: Request, source: Source, paths: Sequence[Path] | None) -> list[Scan]:
    """A new kind of source starts here, and a new format of file in `_scan_file`."""
    try:
        if source.kind in ("table", "sql"):
            from lemmasql.sources.readers.databases import scan_database

            return [scan_database(request, source)]
        if is_in_s3(source.location):
            from lemmasql.sources.readers.objects import objects_named

            # A script cannot name our copies, which are gone by the time it runs.
            return [replace(_scan_file(*copy), portable=None) for copy in objects_named(request, source.location)]
        scans = []
        for path in paths or files_named(request, source.folder, source.location):
            request = request._replace(label=label_of(path, source))
            file = open_file(request, path)
            folders = matched_folders(path, source)
            scans.append(scan_facts(request, file) if source.kind == "facts" else _scan_file(request, file, folders))
    except (duckdb.Error, OSError, EOFError, ValueError, RuntimeError, zlib.error) as error:
        raise request.unreadable(error) from None
    return scans


def _scan_file(request: Request, file: File, folders: list[str]) -> Scan:
    for signature, kind, help in () if "format" in request.options else FOREIGN:
        if re.match(signature, file.head):
            raise request.fault("unreadable-data", f"{request.label} is {kind}", help)
    match request.options.get("format") or SIGNATURES.get(file.head[:4], suffix_of(file.path)):
        case "parquet":
            from lemmasql.sources.readers.parquet import scan_parquet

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
