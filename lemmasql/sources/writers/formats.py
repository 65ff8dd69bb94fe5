"""Write one query's rows in one format."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.errors import DataError, Diagnostic, counted
from lemmasql.sources.names import sql_names
from lemmasql.sql import text as sql
from lemmasql.sql.factored import Factored
from lemmasql.syntax.tree import Column
from lemmasql.syntax.types import is_structured

COPY_OPTIONS = {
    "csv": "FORMAT csv, HEADER true, COMPRESSION none",
    "tsv": "FORMAT csv, HEADER true, DELIMITER '\\t', COMPRESSION none",
    "parquet": "FORMAT parquet",
    "jsonl": "FORMAT json, COMPRESSION none",
    "json": "FORMAT json, ARRAY true, COMPRESSION none",
}
SEPARATORS = {"csv": ",", "tsv": "\t", "souffle": "\t"}
NEEDS_QUOTES = r'[",#\t\r\n]|^$'
# `+49 (30) 1234`, `@ann`, `- note` and `==1.2` call and refer to nothing, and so stay as they are.
# A formula that already follows apostrophes gains one more, so that different texts never give the same cell.
FORMULA = r"(?s)^'*\s*(=|[-+@].*(\pL[\w.]*\(|\|.*!))"
VERSION = r"=+ ?(\d[\w.]*)?"


class Export(NamedTuple):
    """`query` has one SQL column for each of `columns`, in order. `options` are those of Soufflé's `.output`."""

    query: str
    columns: tuple[Column, ...]
    path: Path
    format: str
    options: Mapping[str, str] = {}
    factored: Factored | None = None  # the same rows in packed form, which is quicker to write


def write_file(connection: Connection, export: Export, path: Path) -> list[Diagnostic]:
    names = sql_names(export.columns)
    rows = f"(\n{export.query}\n) AS result" + (f"({', '.join(names)})" if names else "")
    if export.factored and (lines := _factored_lines(connection, export, export.factored)):
        _copy(connection, *lines, path)
    elif export.format == "souffle":
        _copy(connection, *_souffle(export, rows, names), path)
    else:
        items = [_item(export.format, name, column) for name, column in zip(names, export.columns, strict=True)]
        query = f"SELECT {', '.join(items) or f'true AS {sql.PLACEHOLDER}'} FROM {rows}"
        texts = [name for name, column in zip(names, export.columns, strict=True) if column.type.kind == "text"]
        if export.format == "csv" and texts:
            return _copy_without_formulas(connection, query, texts, export.path, path)
        if export.format == "xlsx":
            from lemmasql.sources.writers.excel import write_workbook

            write_workbook(connection, query, export.path, path)
        else:
            _copy(connection, query, COPY_OPTIONS[export.format], path)
    return []


def _copy(connection: Connection, query: str, options: str, path: Path) -> None:
    connection.execute(f"COPY ({query}) TO {sql.string(str(path))} ({options}, USE_TMP_FILE false)")


def _copy_without_formulas(
    connection: Connection, query: str, texts: list[str], target: Path, path: Path
) -> list[Diagnostic]:
    """Only an apostrophe stops a spreadsheet from running a cell. A sequence counts the cells that get one."""
    connection.execute("CREATE OR REPLACE TEMP SEQUENCE lemmasql_formulas")
    mark = "if(nextval('lemmasql_formulas') > 0, chr(39), NULL)"
    casts = {name: f"{name}::VARCHAR" for name in texts}
    cells = [f"if({_is_formula(text)}, {mark} || {text}, {text}) AS {name}" for name, text in casts.items()]
    _copy(connection, f"SELECT * REPLACE ({', '.join(cells)}) FROM ({query})", COPY_OPTIONS["csv"], path)
    [(marked,)] = connection.execute("SELECT nextval('lemmasql_formulas') - 1").fetchall()
    place = f" in {target}" if target.name else ""
    message = f"a `'` was put before {counted(marked, 'text')}{place} that a spreadsheet would run as a formula"
    help = "xlsx keeps such text as it is for a spreadsheet, and every other format for a program"
    return [Diagnostic("formula", message, help=help, severity="warning")] if marked else []


def _is_formula(text: str) -> str:
    """Two cheap comparisons rule out text that starts with a letter or digit, before any pattern is tried."""
    fits = f"regexp_matches({text}, {sql.string(FORMULA)}) AND NOT regexp_full_match({text}, {sql.string(VERSION)})"
    return f"({text} < 'A' AND ({text} < '.' OR {text} >= '=') AND {fits})"


def _factored_lines(connection: Connection, export: Export, factored: Factored) -> tuple[str, str] | None:
    """Writes many lines in each row: it joins a word's values once, and adds the other cells to each line."""
    kinds = {column.type.kind for column in export.columns}
    is_plain = kinds <= {"int", "int32", "uint32", "int64", "uint64", "text"} and not any(
        c.type.nullable for c in export.columns
    )
    names = [column.name for column in export.columns]
    if export.format not in SEPARATORS or export.options.keys() - {"IO", "filename", "name"} or not is_plain:
        return None
    others = [f"c{n}" for n in range(len(names)) if n != factored.position]
    cells = [f"c{n} FROM ({factored.others})" for n in range(len(names))]
    cells[factored.position] = f"value FROM ({factored.members})"
    texts = [f"SELECT {cell}" for cell, column in zip(cells, export.columns, strict=True) if column.type.kind == "text"]
    is_odd = f"regexp_matches(cell, {sql.string(NEEDS_QUOTES)}) OR {_is_formula('cell')}"
    quoted = f"FROM ({' UNION ALL '.join(texts)}) AS cells(cell) WHERE {is_odd}"
    if re.search(NEEDS_QUOTES, "".join(names)) or (texts and connection.execute(f"{quoted} LIMIT 1").fetchall()):
        return None
    separator = sql.string(SEPARATORS[export.format])
    before = [f"{cell}, {separator}" for cell in others[: factored.position]]
    after = [f"{separator}, {cell}" for cell in others[factored.position :]]
    lines = f"replace(lines, chr(10), concat({', '.join([*after, 'chr(10)', *before])}))"
    words = f"SELECT word, bits, string_agg(value::VARCHAR, chr(10)) AS lines FROM ({factored.members}) GROUP BY ALL"
    header = sql.name(SEPARATORS[export.format].join(names))
    joined = f"({factored.others}) JOIN ({words}) USING (word, bits)"
    query = f"SELECT concat({', '.join([*before, lines, *after])}) AS {header} FROM {joined}"
    return query, f"FORMAT csv, QUOTE '', ESCAPE '', COMPRESSION none, HEADER {export.format != 'souffle'}"


def _item(format: str, name: str, column: Column) -> str:
    if is_structured(column.type) and format in ("csv", "tsv", "xlsx"):
        return f"to_json({name})::VARCHAR AS {name}"
    if column.type.kind == "float" and format in ("json", "jsonl"):  # JSON has no number for NaN or infinity
        return f"CASE WHEN isfinite({name}) THEN to_json({name}) ELSE to_json({name}::VARCHAR) END AS {name}"
    return name


def _souffle(export: Export, rows: str, names: list[str]) -> tuple[str, str]:
    is_quoted = export.options.get("rfc4180") == "true"
    delimiter = export.options.get("delimiter", "," if is_quoted else "\t")
    if is_quoted and '"' in delimiter:
        raise DataError(Diagnostic("bad-option", f"the delimiter of {export.path} cannot hold a quote with rfc4180"))
    items = [_souffle_item(name, c.type.kind, is_quoted) for name, c in zip(names, export.columns, strict=True)]
    compression = "gzip" if "compress" in export.options else "none"
    options = f"FORMAT csv, DELIMITER '\\t', QUOTE '', ESCAPE '', COMPRESSION {compression}"
    has_header = export.options.get("headers") == "true"
    if not items:
        header = "SELECT '' UNION ALL " if has_header else ""
        return f"{header}(SELECT '()' FROM {rows} LIMIT 1)", f"{options}, HEADER false"
    if delimiter != "\t" or has_header:
        # Soufflé joins the names with a tab even where rfc4180 makes the delimiter a comma.
        header = export.options.get("delimiter", "\t").join(column.name for column in export.columns)
        items = [f"concat_ws({sql.string(delimiter)}, {', '.join(items)}) AS {sql.name(header)}"]
    return f"SELECT {', '.join(items)} FROM {rows}", f"{options}, HEADER {has_header}"


def _souffle_item(name: str, kind: str, is_quoted: bool) -> str:
    if kind in ("float32", "float64"):
        return f"printf('%.{9 if kind == 'float32' else 17}g', {name})"
    if kind == "text" and is_quoted:
        return f"""'"' || replace({name}, '"', '\\""') || '"'"""
    return name
