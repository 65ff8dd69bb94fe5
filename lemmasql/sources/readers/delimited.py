"""CSV and TSV as people save them.

DuckDB's sniffer can drop rows, so the layout is found from the head of the file and given to DuckDB in full.
Python walks the whole file only to mend it or to find a line.
"""

from __future__ import annotations

import csv
import os
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from mmap import ACCESS_READ, mmap
from typing import NamedTuple

from lemmasql.errors import counted
from lemmasql.sources.conversion.totals import check_label
from lemmasql.sources.names import are_positions
from lemmasql.sources.options import FOR_GRIDS, check_options
from lemmasql.sources.readers import grids
from lemmasql.sources.readers.files import (
    BLOCK_BYTES,
    LONGEST_ROW,
    File,
    as_utf8,
    clean_copy,
    numbered_names,
    open_file,
    text_columns,
    without_end_mark,
)
from lemmasql.sources.readers.grids import Layout, Record
from lemmasql.sources.scan import Request, Scan
from lemmasql.sql import text as sql
from lemmasql.sql.macros import Macro

DELIMITERS = ",;\t|"
AS_TEXT = "comment='', allow_quoted_nulls=false"
BY_NAME = "all_varchar=true, strict_mode=true"
DRESSED = '^".*"$|[{}] | $'  # a line with quotes at both ends, or with spaces around its cells


class Dialect(NamedTuple):
    delimiter: str
    quote: str

    def __str__(self) -> str:
        delimiter, quote = sql.string(self.delimiter.replace("\t", "\\t")), sql.string(self.quote)
        return f"delim={delimiter}, quote={quote}, escape={quote}"

    def all_quoted(self, cells: Iterable[str]) -> str:
        mark = self.quote or '"'
        return self.delimiter.join(mark + cell.replace(mark, 2 * mark) + mark for cell in cells)

    def records(self, lines: Iterable[str], strict: bool = False) -> Iterator[Record]:
        """A `csv.Error` gains the line on which its record starts."""
        taken: list[str] = []

        def watched() -> Iterator[str]:
            for line in lines:
                taken.append(line)
                yield line

        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
        number = 1
        try:
            for cells in csv.reader(
                watched(),
                delimiter=self.delimiter,
                quotechar=self.quote or None,
                quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
                skipinitialspace=self.delimiter != " ",
                strict=strict,
            ):
                yield Record(number, cells, "".join(taken).rstrip("\r\n"))
                number += len(taken)
                taken.clear()
        except csv.Error:
            raise csv.Error(number) from None


def scan_delimited(request: Request, file: File, mended: bool = False) -> Scan:
    check_options(request, FOR_GRIDS | {"delimiter", "quote", "encoding", "ragged"})
    file = as_utf8(request, file, thorough=mended)
    try:
        return _scan(request, without_end_mark(request, file), mended)
    except UnicodeDecodeError:
        return _scan(request, without_end_mark(request, as_utf8(request, file, thorough=True)), mended)
    except csv.Error as error:
        message = f"{request.label}, line {error} has a quote that is not closed at the end of its field"
        help = 'double each quote inside a quoted field, or add `with (quote: "")` if quotes are ordinary text'
        raise request.fault("bad-row", message, help) from None


def _scan(request: Request, file: File, mended: bool) -> Scan:
    dialect, head = _dialect(request, file)
    layout = grids.find_layout(request, head)
    width, footer = len(layout.headings), 0 if file.tidied else int(request.options.get("footer", 0))
    check_label(request, [] if file.tidied else _last_cells(file, dialect))
    by_name = _has_plain_header(dialect, head, layout)
    names = layout.headings if by_name else numbered_names(width)

    def rows(strict: bool = False) -> Iterator[Record]:
        with file.text() as lines:
            for record in islice(dialect.records(lines, strict), layout.start, None):
                if width == 1 or len(record.cells) > 1 or record.filled:
                    yield record

    def place(row: int) -> str:
        return next((f"line {record.line}" for record in islice(rows(), row - 1, None)), f"row {row}")

    fields = grids.grid_fields(request, layout, names, list(_before_footer(head, footer)))
    table = [record for record in head[max(0, layout.start - 1) :] if record.filled]
    if is_padded(table, dialect):
        for field in fields:
            field.value, field.samples = f"nullif(trim({field.value}), '')", [w.strip() for w in field.samples]
    elif width > 1 and all(record.text == dialect.all_quoted(record.cells) for record in table):
        for field in fields:  # a file that quotes every field has no other way to write a null
            field.value = f"nullif({field.value}, '')"
    scan = Scan(request, "", fields, place, positional=not layout.has_header, is_grid=True)
    scan.prefers_point = dialect.delimiter == "," and width > 1
    needs_copy = mended or footer or _misleads_duckdb(file, dialect, head, layout)
    is_long = len(head) == grids.head_size(request)
    if needs_copy and is_long and not file.tidied and (tidy := _tidied(request, file, dialect, footer)):
        return _scan(request._replace(options={**request.options, "delimiter": dialect.delimiter}), tidy, mended=False)
    if needs_copy:
        lines = (_line(request, record, width, dialect) for record in _before_footer(rows(strict=True), footer))
        scan.relation = clean_copy(request, lines, names, str(dialect))
        return scan
    options = f"header={sql.literal(layout.has_header)}, skip={layout.start - layout.has_header}, {dialect}, {AS_TEXT}"
    scan.relation = f"read_csv({file.arguments}, {options}, {text_columns(names)})"
    if file.original:
        columns = BY_NAME if by_name else text_columns(names)
        scan.portable = lambda locate: sql.wrapped(
            f"read_csv({file.arguments_at(locate(file.path))}, {options}, {columns})"
        )
        scan.takes_pattern = by_name
        if names:
            scan.changed["ends in the byte 0x1A"] = f"ends_with({sql.name(names[-1])}, chr(26))"
        if layout.header is not None:
            _watch_header(scan, file, dialect, head[layout.header].text, layout.header, by_name)
    scan.file = file.literal
    scan.mend = lambda: scan_delimited(request, file, mended=True)
    return scan


def _watch_header(scan: Scan, file: File, dialect: Dialect, header: str, skip: int, by_name: bool) -> None:
    """Columns that are read by name may move, but not repeat or gain or lose quotes or padding. Others must stay."""
    pattern = DRESSED.format(dialect.delimiter)
    is_dressed = bool(re.search(pattern, header))
    differs = f"{'NOT ' if is_dressed else ''}regexp_matches(line, {sql.string(pattern)})"
    names = re.findall(f"[^{re.escape(dialect.delimiter)}]+", header.lower())
    differs += f" OR {_repeats_a_name(dialect.delimiter)}" if len(set(names)) == len(names) else ""
    differs = differs if by_name else f"line IS DISTINCT FROM {sql.string(header)}"
    scan.changed_header = lambda locate: _of_line(differs, file.arguments_at(locate(file.path)), skip)
    is_plain = not is_dressed and len(set(names)) == len(names)
    if by_name and not skip and is_plain and dialect == Dialect(",", '"') and _is_csv(file):
        scan.shorthand = lambda locate, macros: macros.value(PLAIN_CSV, locate(file.path))


def _repeats_a_name(delimiter: str) -> str:
    names = f"regexp_extract_all(lower(line), {sql.string(f'[^{re.escape(delimiter)}]+')})"
    return f"list_unique({names}) < len({names})"


def _is_csv(file: File) -> bool:
    return not file.zipped and file.path.suffix.lower() in (".csv", ".txt")


def _of_line(value: str, arguments: str, skip: int) -> str:
    """A subquery for a value of one `line` of a file."""
    options = f"skip={skip}, delim=chr(31), quote='', escape='', strict_mode=false, {text_columns(['line'])}"
    return sql.nested(f"{sql.select([value])}\n{sql.wrapped(f'FROM read_csv({arguments}, {options}) LIMIT 1')}")


def _plain_csv(path: str) -> str:
    arguments, dialect = f"{path}, hive_partitioning=false", Dialect(",", '"')
    reader = sql.wrapped(f"FROM read_csv({arguments}, header=true, skip=0, {dialect}, {AS_TEXT}, {BY_NAME})")
    changed = _of_line(
        f"regexp_matches(line, {sql.string(DRESSED.format(','))}) OR {_repeats_a_name(',')}", arguments, 0
    )
    return f"{reader}\nWHERE if({changed}, error({path} || ' has a changed header'), true)"


PLAIN_CSV = Macro("csv", ("csv_path",), _plain_csv, "The cells of a CSV file, as text.", ())


def _dialect(request: Request, file: File) -> tuple[Dialect, list[Record]]:
    """The delimiter that finds the declared columns or, failing that, splits most rows alike."""
    usual = "\t" if ".tsv" in file.path.suffixes or request.options.get("format") == "tsv" else ","
    tried: list[tuple[tuple[float, ...], Dialect, list[Record]]] = []
    for delimiter in request.options.get("delimiter") or dict.fromkeys(usual + DELIMITERS):
        dialect = Dialect(delimiter, request.options.get("quote", '"'))
        if tried and delimiter.encode() not in file.head:
            continue
        with file.text() as lines:
            head = list(islice(dialect.records(lines), grids.head_size(request)))
        table = head[int(request.options.get("skip", 0)) :]
        named = grids.best_header(request, table)[0]
        tried.append(((named, *_regularity(request, table)), dialect, head))
        if named == len(request.columns or ()) > 1:
            break
    _, dialect, head = max(tried, key=lambda attempt: attempt[0])
    return dialect, head


def _regularity(request: Request, records: Sequence[Record]) -> tuple[bool, float, bool, int]:
    widths = [len(record.cells) for record in records if record.filled]
    width, alike = Counter(widths).most_common(1)[0] if widths else (0, 0)
    has_header = request.options.get("header") != "false"
    is_width_open = has_header or request.columns is None or are_positions(request.columns)
    fits = width > 1 if is_width_open else width == len(request.columns or ())
    # In `a;1,5`, the comma splits rows as evenly as the semicolon does, but it leaves a semicolon inside a cell.
    is_clean = not any(mark in cell for record in records[-3:] for cell in record.cells for mark in ";\t")
    return fits, alike / max(1, len(widths)), is_clean, width


def _has_plain_header(dialect: Dialect, head: Sequence[Record], layout: Layout) -> bool:
    """Whether DuckDB reads the headings as we do, so that a compiled script can find moved columns by name."""
    headings, table = layout.headings, head[layout.start - 1 :]
    return (
        layout.header == layout.start - 1
        and not {"filename", "file_index"} & {heading.lower() for heading in headings}  # DuckDB's own columns
        and bool(head[0].cells)  # DuckDB's sniffer miscounts a first line that is empty
        and all(heading and heading.isprintable() for heading in headings)
        and sql.unique(headings) == headings
        and all(len(record.cells) in (0, len(headings)) for record in table)
        and table[0].text in (dialect.delimiter.join(headings), dialect.all_quoted(headings))
    )


def is_padded(lines: Sequence[Record], dialect: Dialect) -> bool:
    """Spaces are layout, and not data, when every line has them in the same place."""
    after = all(0 < len(r.cells) - 1 <= r.text.count(dialect.delimiter + " ") for r in lines)
    return len(lines) > 1 and (after or all(record.text.endswith(" ") for record in lines))


def _misleads_duckdb(file: File, dialect: Dialect, head: Sequence[Record], layout: Layout) -> bool:
    """DuckDB misreads quotes or line breaks in skipped rows, a quote after a byte-order mark, and mixed line ends."""
    top = head[: max(1, layout.start)]
    is_plain = all(
        "\n" not in r.text and "\r" not in r.text and r.text.count(dialect.quote or "\n") % 2 == 0 for r in top
    )
    hides_quote = not layout.has_header and file.head.startswith(b"\xef\xbb\xbf" + dialect.quote.encode())
    line_ends = set(re.findall(rb"\r\n?|\n", re.sub(rb'"[^"]*("|$)', b"", file.head).removesuffix(b"\r")))
    return not is_plain or hides_quote or len(line_ends) > 1


def _tidied(request: Request, file: File, dialect: Dialect, footer: int) -> File | None:
    """A copy with one kind of line end and no footer. That is quick to make, but only where each line is a row."""
    quote, delimiter = re.escape(dialect.quote), re.escape(dialect.delimiter)
    unclosed = re.compile(rf"{quote}(?<![^{delimiter}\n ]{quote})(?:[^{quote}\n]++|{quote}{quote})*+(?:\n|\Z)")
    path = request.workspace.new_file()
    with file.text(newline=None) as source, path.open("wb") as copy:
        while block := source.read(BLOCK_BYTES) + source.readline():
            if quote and unclosed.search(block):
                return None
            copy.write(block.encode())
    if footer:
        with path.open("rb") as whole, mmap(whole.fileno(), 0, access=ACCESS_READ) as content:
            end = len(content)
            while footer and end > 0:
                start = content.rfind(b"\n", 0, end - 1) + 1
                footer -= any(record.filled for record in dialect.records([content[start:end].decode()]))
                end = start
        os.truncate(path, end)
    return open_file(request, path)._replace(original=False, tidied=True)


def _last_cells(file: File, dialect: Dialect) -> list[str]:
    lines = file.tail().decode(errors="replace").rstrip(" \r\n" + dialect.delimiter).splitlines()
    with suppress(csv.Error):
        return next(dialect.records(lines[-1:])).cells if len(lines) > 2 else []
    return []


def _before_footer(records: Iterable[Record], footer: int) -> Iterator[Record]:
    """The footer is the last so many records that are not empty."""
    held: deque[Record] = deque()
    filled = 0
    for record in records:
        held.append(record)
        filled += bool(footer and record.filled)
        while held and filled - bool(footer and held[0].filled) >= footer:
            filled -= bool(footer and held[0].filled)
            yield held.popleft()


def _line(request: Request, record: Record, width: int, dialect: Dialect) -> str:
    if len(record.cells) == width and record.filled:
        return record.text
    if not record.filled:
        return record.text.strip(" ") if len(record.cells) == width else dialect.delimiter * (width - 1)
    if record.width <= width < len(record.cells):
        return record.text.rsplit(dialect.delimiter, len(record.cells) - width)[0]
    if len(record.cells) < width and request.options.get("ragged") == "true":
        return record.text.ljust(len(record.text) + width - len(record.cells), dialect.delimiter)
    message = f"{request.label}, line {record.line} has {counted(len(record.cells), 'field')}, not {width}"
    help = (
        f"put quotes around a field that holds `{dialect.delimiter}`"
        if len(record.cells) > width
        else "add `with (ragged: true)` if rows leave out empty last fields, or `with (footer: 1)` for a last note"
    )
    raise request.fault("bad-row", message, help)
