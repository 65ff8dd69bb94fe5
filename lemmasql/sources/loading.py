"""Fill a table with the rows of an input."""

from __future__ import annotations

import glob
import zlib
from pathlib import Path
from typing import NamedTuple

import duckdb

from lemmasql.errors import NOWHERE, DataError, Diagnostic, did_you_mean
from lemmasql.sources.conversion import convert
from lemmasql.sources.facts import scan_facts
from lemmasql.sources.faults import is_not
from lemmasql.sources.files import File, open_file
from lemmasql.sources.options import check_options
from lemmasql.sources.scan import Field, Request, Scan, Workspace, listed
from lemmasql.sources.selects import NO_COLUMNS, Plan, portable_select, select
from lemmasql.sql import text as sql
from lemmasql.syntax.tree import Column, Declaration, Source, Value
from lemmasql.syntax.types import Type

SUFFIXES = ("csv", "tsv", "parquet", "jsonl", "json", "xlsx", "facts")
SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}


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
        from lemmasql.sources.intervals import load_temporal

        return load_temporal(
            connection, declaration, table, shared, lambda it, raw: load(connection, it, raw, facts, counted=counted)
        )
    sources = declaration.sources or (() if facts is None else (_source_in(facts, declaration),))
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
        if any(hasattr(data, method) for method in ("__arrow_c_stream__", "__arrow_c_array__")):
            from lemmasql.sources.frames import load_arrow

            return Loaded(*load_arrow(request, data, table), None)
        from lemmasql.sources.tuples import load_tuples

        return Loaded(*load_tuples(request, data, table), None)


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


def _source_in(folder: Path, declaration: Declaration) -> Source:
    names = [f"{declaration.name}.{suffix}{zipped}" for suffix in SUFFIXES for zipped in ("", ".gz")]
    found = [name for name in names if (folder / name).exists()]
    if len(found) == 1:
        return Source("file", str(folder / found[0]))
    if found:
        message = f"{folder} has several files for `{declaration.name}`: {listed(found)}"
        raise DataError(Diagnostic("ambiguous-source", message, declaration.span, "keep one, or name it with `from`"))
    help = f"add {names[0]}, or a file of that name ending in .{', .'.join(SUFFIXES[1:])}"
    message = f"{folder} has no file for `{declaration.name}`"
    raise DataError(Diagnostic("missing-file", message, declaration.span, _near(folder / names[0], help)))


def _near(path: Path, otherwise: str) -> str:
    siblings = glob.glob("*", root_dir=path.parent)
    return did_you_mean(path.name, siblings, otherwise)


def _paths(request: Request, folder: Path, location: str) -> list[Path]:
    """A file of that very name comes before the files that it matches as a pattern."""
    path = (folder / Path(location).expanduser()).absolute()
    if path.exists():
        return [path]
    matched = glob.glob(str(Path(location).expanduser()), root_dir=folder, recursive=True)
    if files := [file for name in sorted(matched) if (file := (folder / name).absolute()).is_file()]:
        return files
    problem = "no file matches" if glob.escape(location) != location else "there is no file"
    raise request.fault("missing-file", f"{problem} {location}", _near(path, f"looked in {path.parent}"))


def _scans(request: Request, source: Source) -> list[tuple[Path | None, Scan]]:
    try:
        if source.kind in ("table", "sql"):
            from lemmasql.sources import typed

            database = _paths(request, source.folder, source.database)[0] if source.database else None
            label = f"table {source.location}" if source.kind == "table" else "the query"
            request = request._replace(label=f"{label} in {source.database}" if database else label)
            reader = typed.scan_table if source.kind == "table" else typed.scan_query
            return [(None, reader(request, source.location, database))]
        scans: list[tuple[Path | None, Scan]] = []
        for path in _paths(request, source.folder, source.location):
            if path.is_relative_to(source.folder.absolute()) and source.kind == "file":
                request = request._replace(label=str(path.relative_to(source.folder.absolute())))
            file = open_file(request, path)
            scans.append((path, scan_facts(request, file) if source.kind == "facts" else _scan_file(request, file)))
    except (duckdb.Error, OSError, EOFError, ValueError, RuntimeError, zlib.error) as error:
        raise request.unreadable(error) from None
    return scans


def _scan_file(request: Request, file: File) -> Scan:
    suffix = file.path.name.lower().removesuffix(".gz").rpartition(".")[2]
    match request.options.get("format") or SIGNATURES.get(file.head[:4], suffix):
        case "parquet":
            from lemmasql.sources.typed import scan_parquet

            return scan_parquet(request, file)
        case "json" | "jsonl" | "ndjson":
            from lemmasql.sources.json_files import scan_json

            return scan_json(request, file)
        case "xlsx":
            from lemmasql.sources.spreadsheets import scan_spreadsheet

            return scan_spreadsheet(request, file)
        case "facts":
            check_options(request, {"format", "delimiter"})
            return scan_facts(request, file)
    from lemmasql.sources.delimited import scan_delimited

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
            pattern = sql.string(
                str(Path(glob.escape(str(source.folder.absolute()))) / Path(source.location).expanduser())
            )
            alike = {
                text.replace(File(path, b"").literal, pattern)
                for (path, _), text in zip(scans, texts, strict=True)
                if path
            }
            texts = list(alike) if len(alike) == 1 else texts
        selects += texts
    return plan.numbering("\nUNION ALL\n".join(selects))
