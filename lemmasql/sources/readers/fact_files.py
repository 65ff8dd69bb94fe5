"""Soufflé's fact files: no header, no quoting and no nulls, and fields past the last column are ignored."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice

from lemmasql.errors import counted
from lemmasql.sources.readers.files import HEAD_BYTES, File, clean_copy, numbered_names, quoted_line, text_columns
from lemmasql.sources.scan import Field, Request, Scan, shown
from lemmasql.sql import text as sql
from lemmasql.syntax.souffle.value_text import SHAPES_OPTION, Shapes

LONGEST_DELIMITER = 4  # bytes, in DuckDB
BUFFER_BYTES = 1 << 23  # a quarter of what DuckDB would take for each of several buffers, and as fast
COMMA_IN_BRACKETS = re.compile(rb"\[[^\][,\n]*+[\[,]")  # or brackets in brackets, which may hide one
LENIENCIES = b".eExXbB_ \t"  # in a file with none of these bytes, DuckDB and Soufflé read integers alike


def _delimiter(request: Request) -> str:
    return request.options.get("delimiter", "," if _is_quoted(request) else "\t")


def _is_quoted(request: Request) -> bool:
    return request.options.get("rfc4180") == "true"


ANY_BYTES = "(FROM read_blob({}) WHERE size > 0)"


def scan_facts(request: Request, file: File, mended: bool = False) -> Scan:
    delimiter, skip = _delimiter(request), int(request.options.get("headers") == "true")
    if not delimiter or (_is_quoted(request) and '"' in delimiter):
        raise request.fault("bad-option", f"{shown(delimiter)} cannot be the delimiter of {request.label}")
    if b"\n" not in file.head and b"\r" in file.head.rstrip(b"\r"):  # all rows but the first would be ignored
        message = f"{request.label} ends its lines with carriage returns alone"
        raise request.fault("bad-row", message, "save it with Unix or Windows line ends")
    first = b"".join(file.head.split(b"\n", skip + 1)[skip : skip + 1])
    found = first.count(delimiter.encode()) + 1
    positions = list(range(found)) if request.columns is None else _positions(request, len(request.columns))
    needed = max(positions, default=0) + 1

    def place(row: int) -> str:
        return f"line {next(islice(_records(request, file, needed), row - 1, None), (row,))[0]}"

    scan = Scan(request, "", [], place, positional=True)
    if not positions:
        scan.relation = ANY_BYTES.format(file.literal)
        scan.portable = lambda locate: ANY_BYTES.format(locate(file.path))
        return scan
    if mended or SHAPES_OPTION in request.options or _needs_own_splitting(request, file):
        names = numbered_names(needed)
        scan.relation = clean_copy(request, map(quoted_line, _rows(request, file, positions)), names)
    else:
        names = numbered_names(max(needed, found))
        quote = sql.string('"' if _is_quoted(request) else "")
        options = f"header=false, skip={skip}, delim={sql.string(delimiter)}, quote={quote}, escape={quote}"
        options += f", force_not_null={names}, {text_columns(names)}"
        scan.relation = f"read_csv({file.arguments}, {options}, buffer_size={BUFFER_BYTES})"
        if file.original:
            scan.portable = lambda locate: sql.wrapped(f"read_csv({file.arguments_at(locate(file.path))}, {options})")
        scan.mend = lambda: scan_facts(request, file, mended=True)
    scan.is_empty, scan.is_filled, scan.is_repetitive = not file.head, True, _starts_with_repeats(file)
    is_numeric = all(column.type.kind in ("int32", "uint32", "int64", "uint64") for column in request.columns or ())
    proven = is_numeric and not file.holds_any(LENIENCIES.replace(delimiter.encode(), b""))
    scan.fields = [Field("", names[position], conventions={"decimal": "."}, proven=proven) for position in positions]
    return scan


def _starts_with_repeats(file: File) -> bool:
    """A tool that writes a fact whenever it meets one, as Doop's does, may write each of them dozens of times."""
    lines = file.head.split(b"\n")
    return len(file.head) == HEAD_BYTES and 2 * len(set(lines)) < len(lines)


def _positions(request: Request, arity: int) -> list[int]:
    written = request.options.get("columns")
    if not written:
        return list(range(arity))
    if not re.fullmatch(r" *[0-9]{1,4}(: *[0-9]{1,4})*", written) or len(set(written.split(":"))) < arity:
        help = f'give a different field for each of the {counted(arity, "column")}, as in "2:0:1"'
        raise request.fault("bad-option", f"`columns` cannot be {shown(written)}", help)
    return [int(position) for position in written.split(":")[:arity]]


def _needs_own_splitting(request: Request, file: File) -> bool:
    delimiter = _delimiter(request)
    if len(delimiter.encode()) > LONGEST_DELIMITER or re.search(r"[\\\r\n\0]", delimiter):
        return True
    if re.search(rb"\r[^\n]", file.head):  # DuckDB would take a lone carriage return for a line end
        return True
    if _is_quoted(request):  # DuckDB drops spaces around quotes
        return any(b' "' in block or b'" ' in block for block in file.blocks())
    return "," in delimiter and any(map(COMMA_IN_BRACKETS.search, file.blocks()))


def _rows(request: Request, file: File, positions: list[int]) -> Iterator[list[str]]:
    """The fields of each row, with any recursive record or algebraic value in its canonical text."""
    shapes = Shapes(*json.loads(request.options[SHAPES_OPTION])) if SHAPES_OPTION in request.options else None
    for number, cells in _records(request, file, max(positions) + 1):
        if shapes:
            try:
                for position, value in zip(positions, shapes.canonical([cells[n] for n in positions]), strict=True):
                    cells[position] = value
            except ValueError as error:
                remedy = "write a value as in `[1, [2, nil]]` or `$Branch(1, a)`"
                raise request.fault("bad-value", f"{request.label}, line {number}: {error}", remedy) from None
        yield cells


def _records(request: Request, file: File, needed: int) -> Iterator[tuple[int, list[str]]]:
    """Each row's line and its first `needed` fields."""
    delimiter, is_quoted = _delimiter(request), _is_quoted(request)
    lines = islice(_lines(request, file), request.options.get("headers") == "true", None)
    for number, line in lines:
        cells = _split_quoted(line, delimiter, lines) if is_quoted else _split(_chomp(line), delimiter)
        if cells is None:
            message = f"{request.label}, line {number} has a quote that is not closed at the end of its field"
            raise request.fault("bad-row", message, "double each quote inside a quoted field")
        if len(cells) >= needed:
            yield number, cells[:needed]
        elif _chomp(line):
            message = f"{request.label}, line {number} has {counted(len(cells), 'field')}, not {needed}"
            raise request.fault("bad-row", message, f"separate the fields with {shown(delimiter)}")


def _lines(request: Request, file: File) -> Iterator[tuple[int, str]]:
    with file.binary() as stream:
        for number, line in enumerate(stream, 1):
            try:
                yield number, line.decode("utf-8-sig" if number == 1 else "utf-8")
            except UnicodeDecodeError:
                message = f"{request.label}, line {number} is not UTF-8 text"
                raise request.fault("bad-encoding", message, "save it as UTF-8") from None


def _chomp(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")


def _split(line: str, delimiter: str) -> list[str]:
    """A comma inside the brackets of a record is no delimiter."""
    if "," not in delimiter or "[" not in line:
        return line.split(delimiter)
    cells: list[str] = []
    for piece in line.split(delimiter):
        if cells and cells[-1].count("[") > cells[-1].count("]"):
            piece = cells.pop() + delimiter + piece
        cells.append(piece)
    return cells


def _split_quoted(text: str, delimiter: str, lines: Iterator[tuple[int, str]]) -> list[str] | None:
    """A quoted field takes as many further lines as it needs."""
    cells = []
    while True:
        if text.startswith('"'):
            while not (quoted := re.match(r'"((?:[^"]|"")*+)"', text)):
                if not (more := next((line for _, line in lines), "")):
                    return None
                text += more
            cells.append(quoted[1].replace('""', '"'))
            rest, separator, text = text[quoted.end() :].partition(delimiter)
            if _chomp(rest):
                return None
        else:
            cell, separator, text = text.partition(delimiter)
            cells.append(cell if separator else _chomp(cell))
        if not separator:
            return cells
