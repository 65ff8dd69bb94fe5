"""A first rule file, which declares the data as it is."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple
from warnings import catch_warnings

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lemmasql import sources
from lemmasql.display import declared
from lemmasql.engine.database import count_of, open_scratch, worded
from lemmasql.engine.options import Options
from lemmasql.errors import DataError, DataWarning, Diagnostic, Error, counted
from lemmasql.sources.names import column_name
from lemmasql.sources.paths import SUFFIXES, literal, matching, suffix_of
from lemmasql.sql import text as sql
from lemmasql.syntax.constants import quote
from lemmasql.syntax.parse import parse
from lemmasql.syntax.show import printable
from lemmasql.syntax.tree import Column

STATEMENT_WORDS = {"input", "output", "include", "use", "param", "never", "warn"}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
WIDEST_LINE = 120


class Found(NamedTuple):
    """`source` is what follows `from`. A part of a nested document has `links` to add, and columns to leave out."""

    name: str
    source: str
    options: Mapping[str, str] = {}
    links: tuple[Column, ...] = ()
    left_out: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()


class Proposal(NamedTuple):
    text: str
    inputs: list[str]


def propose_rules(
    data: Sequence[str],
    folder: Path = Path(),
    options: Mapping[str, str] = {},
    on_progress: Callable[[str], None] = lambda _: None,
) -> Proposal:
    """Rules to save in `folder` that declare the data: files, folders, patterns, workbooks and DuckDB files."""
    inputs: dict[str, tuple[str, tuple[Column, ...]]] = {}
    unread: list[DataError] = []
    for found in (found for location in dict.fromkeys(data) for found in _find(location, folder, options)):
        name = _free_name(found.name, inputs)
        on_progress(f"reading `{name}`")
        try:
            inputs[name] = _declare(found._replace(name=name), folder)
        except DataError as error:
            if found.options.get("path") == options.get("path"):
                raise
            unread.append(error)  # one odd collection of a document must not cost the others
    if unread and not inputs:
        raise unread[0]
    problems = (error.diagnostics[0] for error in unread)
    notes = "".join(f"% Left out: {printable(f'{problem.message}; {problem.help}')}\n\n" for problem in problems)
    return Proposal(notes + _rule_file(inputs), list(inputs))


def _find(location: str, folder: Path, options: Mapping[str, str]) -> list[Found]:
    path = Path(location).expanduser()
    if os.path.isdir(path):
        return [found for inner in _data_in(path) for found in _find(str(inner), folder, options)]
    is_near = not path.is_absolute() or path.is_relative_to(folder.absolute())
    quoted = quote(Path(os.path.relpath(path, folder.resolve()) if is_near else path).as_posix())
    stem = Path(path.name.removesuffix(".gz")).stem
    if not os.path.isfile(path):  # a pattern, or a mistake that the reader will report
        words = (re.sub(r"[*?]|\[.*?\]", "", part).strip("-_ .") for part in (stem, *reversed(path.parent.parts)))
        return [Found(next(filter(None, words), ""), quoted, options)]
    if path.suffix.lower() in (".duckdb", ".ddb", ".db"):
        return [Found(name, f"table {quote(table)} in {quoted}", options) for name, table in _tables(path)]
    if options.get("format", suffix_of(path)) in ("json", "jsonl", "ndjson") and "path" not in options:
        return _parts_of_document(path, Found(stem, quoted, options))
    sheets = _sheets(path) if path.suffix.lower() in WORKBOOKS and "sheet" not in options else []
    if len(sheets) > 1:
        return [Found(sheet, quoted, {**options, "sheet": sheet}) for sheet in sheets]
    return [Found(stem, quoted, options)]


def _parts_of_document(path: Path, whole: Found) -> list[Found]:
    from lemmasql.sources.readers.json_inputs import suggest_inputs

    suggestions, further = suggest_inputs(path, dict(whole.options))
    parts = [
        Found("_".join(names) or whole.name, whole.source, {**whole.options, "path": inside}, links, left_out)
        for names, inside, links, left_out in suggestions
    ]
    if further:
        more = f"{path.name} has {counted(len(further), 'more collection')}, such as {', '.join(further[:3])}"
        parts[-1] = parts[-1]._replace(notes=(more,))
    return parts or [whole]


def _data_in(folder: Path) -> list[Path]:
    """Its data files or, if it is one table in partitions such as `year=2026`, the pattern for those."""
    if found := [path for path in matching(f"{literal(folder)}/*") if suffix_of(path) in SUFFIXES]:
        return [folder / path.name for path in found]
    if matching(f"{literal(folder)}/*=*/**/*.parquet"):
        return [Path(glob.escape(str(folder)), "**", "*.parquet")]
    remedy = f"their names end in .{', .'.join(SUFFIXES)}"
    raise DataError(Diagnostic("missing-file", f"{folder} has no data files", help=remedy))


def _tables(database: Path) -> list[tuple[str, str]]:
    query = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = 'found' ORDER BY ALL"
    try:
        with open_scratch(Options()) as connection:
            connection.execute(f"ATTACH {sql.string(str(database.absolute()))} AS found (TYPE duckdb, READ_ONLY)")
            tables = connection.execute(query).fetchall()
    except duckdb.Error:
        remedy = "check that it is one, and that no other program is writing to it"
        message = f"cannot open {database} as a DuckDB file"
        raise DataError(Diagnostic("unreadable-data", message, help=remedy)) from None
    if not tables:
        raise DataError(Diagnostic("missing-table", f"{database} has no tables", help="check the path"))
    return [(row[1], ".".join(part if part.isidentifier() else sql.name(part) for part in row)) for row in tables]


def _sheets(workbook: Path) -> list[str]:
    """No sheets are listed for a workbook that cannot be opened, so that the reader then reports why."""
    from python_calamine import CalamineError, CalamineWorkbook

    from lemmasql.sources.readers.excel import filled_sheets

    try:
        with CalamineWorkbook.from_path(workbook) as book:
            return [sheet.name for sheet in filled_sheets(book)] if len(book.sheet_names) > 1 else []
    except (CalamineError, OSError):
        return []


def _free_name(wanted: str, taken: Mapping[str, object]) -> str:
    name = re.sub(r"^column_", "data_", column_name(wanted or "data"))
    name = f"data_{name}" if name in STATEMENT_WORDS else name
    return next(free for n in count(1) if (free := f"{name}_{n}" if n > 1 else name) not in taken)


def _declare(found: Found, folder: Path) -> tuple[str, tuple[Column, ...]]:
    options = ", ".join(f"{name}: {quote(value)}" for name, value in found.options.items())
    source = f"from {found.source}" + (f" with ({options})" if options else "")
    bare = f"input {found.name} {source}."
    with open_scratch(Options()) as connection, worded(f"reading `{found.name}`"):
        with catch_warnings(record=True, action="always", category=DataWarning) as doubts:
            loaded = _load(connection, bare, folder, "inferred")
        notes = [*_remarks(connection, loaded, "inferred")]
        columns = (*found.links, *(column for column in loaded.columns if column.name not in found.left_out))
        line = _declaration(found.name, columns, source)
        connection.execute("DROP TABLE inferred")
        try:
            notes = [*_remarks(connection, _load(connection, line, folder, "declared"), "declared")]
        except Error:  # two headings may be too alike to tell apart by name
            columns, line = loaded.columns, bare
            notes.append(f"Its columns are {', '.join(column.name for column in columns)}.")
        notes += dict.fromkeys(f"{d.message.args[0].message}." for d in doubts if isinstance(d.message, DataWarning))
    return "".join(f"% {printable(note)}\n" for note in (*notes, *found.notes)) + line, columns


def _load(connection: Connection, line: str, folder: Path, table: str) -> sources.Loaded:
    [declaration] = parse(line).declarations
    located = tuple(source._replace(folder=folder) for source in declaration.sources)
    try:
        return sources.load(connection, declaration._replace(sources=located), table)
    except Error as error:
        raise type(error)(*map(_for_the_command_line, error.diagnostics)) from None


def _remarks(connection: Connection, loaded: sources.Loaded, table: str) -> Iterator[str]:
    """Comments on an input, for someone who is about to write rules over it."""
    yield counted(loaded.rows, "row")
    if repeats := loaded.rows - count_of(connection, f"SELECT count(*) FROM (SELECT DISTINCT * FROM {table})"):
        yield f"{repeats:,} repeated: to count or sum the rows, add a column `n: row` or end with `distinct`."


def _for_the_command_line(problem: Diagnostic) -> Diagnostic:
    """There is no rule file yet to point into, or to put an option in."""
    remedy = re.sub(r"with \((\w+): ([^()]*)\)", r"--with \1=\2", problem.help)
    return Diagnostic(problem.code, problem.message, help=remedy, notes=problem.notes)


def _declaration(name: str, columns: Sequence[Column], source: str) -> str:
    typed = list(map(declared, columns))
    line = f"input {name}({', '.join(typed)}) {source}."
    return line if len(line) <= WIDEST_LINE else f"input {name}(\n    " + ",\n    ".join(typed) + f"\n) {source}."


def _rule_file(inputs: Mapping[str, tuple[str, tuple[Column, ...]]]) -> str:
    parts = [text for text, _ in inputs.values()]
    return "\n\n".join([*parts, f"output {', '.join(inputs)}.", *_first_rule(inputs)]) + "\n"


def _first_rule(inputs: Mapping[str, tuple[str, tuple[Column, ...]]]) -> Iterator[str]:
    name, (_, columns) = next(iter(inputs.items()))
    for column in sorted(columns, key=lambda column: column.type.kind != "text")[:1]:
        head = _free_name(f"{column.name}_seen", inputs)
        lines = [f"{head}(Value) :- {name}({column.name}: Value).", f"output {head}."]
        yield "\n% ".join(["% A rule names the columns that it needs. To try this one, uncomment it:", *lines])
