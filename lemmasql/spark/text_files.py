"""Delimited text and fact files as a `Scan`.

Spark's own CSV reader changes line ends inside quotes, drops lines of spaces, and refuses an empty heading, among other
things. So Spark gives us only lines, and SQL splits them. The layout is found from the first lines, by the code that
finds it for DuckDB.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import duckdb

from lemmasql.errors import counted
from lemmasql.sources.conversion.readings import NUMERIC
from lemmasql.sources.conversion.totals import LABEL
from lemmasql.sources.names import column_name
from lemmasql.sources.options import VALUES, check_options
from lemmasql.sources.readers import grids
from lemmasql.sources.readers.delimited import Dialect, _dialect, is_padded
from lemmasql.sources.readers.fact_files import COMMA_IN_BRACKETS
from lemmasql.sources.readers.files import open_file
from lemmasql.sources.scan import Request, Workspace, shown
from lemmasql.spark.readings import Field
from lemmasql.spark.refusals import AS_PARQUET, format_of
from lemmasql.spark.scans import Check, Scan
from lemmasql.spark.session import Session
from lemmasql.spark.sql.values import string
from lemmasql.syntax.tree import Column, Source

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Spark cuts a file into blocks, and numbers the lines of each in order.
PLACED = (
    "value",
    "_metadata.file_path AS file",
    "struct(_metadata.file_block_start, monotonically_increasing_id()) AS place",
)
BY_POSITION = "if it has no header, add `with (header: false)` to match columns by position"
BY_NUMBER = "with no header, declare every column in order, or only some, named by position from `column_1`"
AS_UTF8 = f"save it as UTF-8, or {AS_PARQUET}"
IN_UTF8 = Check(
    "NOT is_valid_utf8(value)",
    "make_valid_utf8(value)",
    "bad-encoding",
    lambda row: f"the row {shown(row)} is not UTF-8 text",
    AS_UTF8,
)


def scan_text(session: Session, source: Source, place: str, columns: tuple[Column, ...]) -> Scan:
    with duckdb.connect() as connection, Workspace(connection) as workspace:
        request = Request(source.location, columns, source.options, source.span, workspace)
        if source.kind == "file":
            check_options(request, set(VALUES))
        return (_scan_facts if format_of(source) == "facts" else _scan_delimited)(session, request, place)


def _row_check(fails: str, problem: str, remedy: str, code: str = "bad-row") -> Check:
    return Check(fails, "value", code, lambda row: f"the row {shown(row)} {problem}", remedy)


def _matches(value: str, pattern: str) -> str:
    return f"regexp_like({value}, {string(pattern)})"


def _with_cells(cells: str, lines: str, condition: str) -> str:
    """Without `explode`, Spark would split a line again for each cell that a later condition reads."""
    return f"(SELECT value, explode(array({cells})) AS cells FROM {lines} WHERE {condition})"


def _chomped(line: str) -> str:
    return f"if(endswith({line}, chr(13)), left({line}, length({line}) - 1), {line})"


def _scan_facts(session: Session, request: Request, place: str) -> Scan:
    """Fields past the last column are ignored, and none is null."""
    width, delimiter = len(request.columns or ()), request.options.get("delimiter", "\t")
    if not delimiter:
        raise request.fault("bad-option", f"the delimiter of {request.label} is empty", "give one, or leave it out")
    lines = session.name(session.spark.read.text(place, lineSep="\n"))
    cells = f"split({_chomped('value')}, {string(re.escape(delimiter))})"
    rows = _with_cells(cells, lines, f"{_chomped('value')} != ''" if width > 1 else "true")
    checks = [
        IN_UTF8,
        _row_check(
            _matches("value", r"\r[^\n]"),
            "has a carriage return inside it",
            "save the file with Unix or Windows line ends",
        ),
        _row_check(
            f"size(cells) < {width}", f"has fewer than {width} fields", f"separate the fields with {shown(delimiter)}"
        ),
    ]
    if "," in delimiter:
        hides_comma = _matches("value", COMMA_IN_BRACKETS.pattern.decode().replace("][", r"]\[", 1))
        checks.append(_row_check(hides_comma, "has a comma inside brackets", f"use tabs, or {AS_PARQUET}"))
    fields = [Field(column_name("", n), f"get(cells, {n})", None, is_plain=True) for n in range(width)]
    return Scan(request.label, rows, fields, True, checks)


class Grammar:
    """The rows of a dialect as Java's patterns. As in DuckDB, a quoted field may have one space before it."""

    def __init__(self, dialect: Dialect) -> None:
        self.delimiter, self.quote = dialect
        self._mark, quote = rf"\x{{{ord(self.delimiter):x}}}", self.quote or "(?!)"
        self._space = "" if self.delimiter == " " else " "
        self._quoted = f"{quote}(?:[^{quote}]++|{quote}{quote})*+{quote}"
        before, after = (" ?", " *+") if self._space else ("", "")
        self._field = rf"(?:{before}{self._quoted}{after}|(?!{before}{quote})[^{self._mark}\r\n]*+)"

    def is_row(self, value: str) -> str:
        whole = _matches(value, rf"\A{self._field}(?:{self._mark}{self._field})*+\z")
        return f"({self._is_unquoted(value)} OR {whole})"

    def is_all_quoted(self, value: str) -> str:
        return _matches(value, rf"\A{self._quoted}(?:{self._mark}{self._quoted})++\z")

    def is_padded(self, value: str) -> str:
        return _matches(value, rf"\A{self._field}(?:{self._mark}(?= ){self._field})++\z")

    def quotes_in(self, value: str) -> str:
        return f"(octet_length({value}) - octet_length(replace({value}, {string(self.quote)})))"

    def cells(self, value: str) -> str:
        """An empty field is null, and one that is empty between quotes is an empty text."""
        pattern = string(rf"\G({self._field}){self._mark}")
        fields = f"regexp_extract_all(concat({value}, {string(self.delimiter)}), {pattern}, 1)"
        fields = f"if({self._is_unquoted(value)}, split({value}, {string(re.escape(self.delimiter))}), {fields})"
        is_quoted = f"startswith(_cell, {string(self.quote)}) OR startswith(_cell, {string(self._space + self.quote)})"
        inside = "substring(trim(_cell), 2, length(trim(_cell)) - 2)"
        inside = f"replace({inside}, {string(2 * self.quote)}, {string(self.quote)})"
        return f"transform({fields}, _cell -> if({is_quoted if self.quote else 'false'}, {inside}, nullif(_cell, '')))"

    def _is_unquoted(self, value: str) -> str:
        """Such a line needs no pattern. One with a carriage return left in it was not cut where it should be."""
        has_quote = f"contains({value}, {string(self.quote)})" if self.quote else "false"
        return f"NOT ({has_quote} OR contains({value}, chr(13)))"


def _scan_delimited(session: Session, request: Request, place: str) -> Scan:
    lines, columns = session.spark.read.text(place), request.columns or ()
    dialect, head = _head(request, lines)
    layout, grammar = grids.find_layout(request, head), Grammar(dialect)
    if layout.header:
        message = f"{request.label} has {counted(head[layout.header].line - 1, 'line')} above its header"
        raise request.fault("not-on-spark", message, f"make the header its first line, or {AS_PARQUET}")
    width = len(layout.headings)
    is_header = f"replace(value, chr(13)) = {string(head[0].text)}" if layout.has_header else "false"
    rows = session.name(lines.selectExpr(*PLACED))
    is_data = f"NOT {is_header}"
    if not _survey(session, request, rows, grammar, is_header, are_lines=True):
        rows = _numbered_rows(session.name(session.spark.read.text(place, lineSep="\n").selectExpr(*PLACED)), grammar)
        _survey(session, request, rows, grammar, is_header, are_lines=False)
        is_data = f"place > {layout.start}"
    rows = _with_cells(grammar.cells("value"), rows, is_data + (" AND trim(value) != ''" if width > 1 else ""))
    cells, table = [f"get(cells, {n})" for n in range(width)], [record for record in head if record.filled]
    if is_padded(table, dialect):
        cells = [f"nullif(trim({cell}), '')" for cell in cells]
    elif width > 1 and all(record.text == dialect.all_quoted(record.cells) for record in table):
        cells = [f"nullif({cell}, '')" for cell in cells]  # A file that quotes every field has no other null.
    if not all(column.type.nullable for column in columns):  # Then an empty row is left out.
        is_text = all(column.type.kind == "text" for column in columns)
        is_filled = (
            f"coalesce({', '.join(cells)}) IS NOT NULL" if is_text else f"concat_ws('', {', '.join(cells)}) != ''"
        )
        rows = f"(SELECT * FROM {rows} WHERE {is_filled} OR {_has_more_than(width)})"
    is_settled = (dialect.delimiter == "," and width > 1) or "decimal" in request.options
    names = [heading if layout.has_header else column_name("", n) for n, heading in enumerate(layout.headings)]
    fields = [
        Field(name, cell, None, request.options.get("null"), is_settled)
        for name, cell in zip(names, cells, strict=True)
    ]
    scan = Scan(request.label, rows, fields, not layout.has_header, _checks(request, dialect, cells))
    return scan._replace(remedy=BY_POSITION if layout.has_header else BY_NUMBER)


def _has_more_than(width: int) -> str:
    """Empty fields at the end of a row do not count."""
    return f"(size(cells) > {width} AND trim(concat_ws('', slice(cells, {width + 1}, size(cells)))) != '')"


def _checks(request: Request, dialect: Dialect, cells: Sequence[str]) -> list[Check]:
    width = len(cells)
    checks = [
        IN_UTF8,
        _row_check("endswith(rtrim(value), chr(26))", "ends in the byte 0x1A", f"remove it, or {AS_PARQUET}"),
        _row_check(
            _has_more_than(width),
            f"has more than {counted(width, 'field')}",
            f"put quotes around a field that holds {shown(dialect.delimiter)}",
        ),
        _row_check(
            f"size(cells) < {width} AND size(array_compact(cells)) > 0",
            f"has fewer than {width} fields",
            f"complete or remove it, or {AS_PARQUET}",
        ),
    ]
    if "footer" not in request.options and any(column.type.kind in NUMERIC for column in request.columns or ()):
        is_total = _matches(f"array_join(array({', '.join(cells)}), chr(9), '')", f"(?iu){LABEL}")
        remedy = "remove it from the file, or add `with (footer: 0)` to keep it"
        checks.insert(1, _row_check(is_total, "looks like a total", remedy, "total-row"))
    return checks


def _head(request: Request, lines: DataFrame) -> tuple[Dialect, list[grids.Record]]:
    """The dialect and the first rows of one of the files. These are the only lines that we fetch."""
    first = lines.selectExpr("value::BINARY", "_metadata.file_path").take(grids.head_size(request))
    path = request.workspace.new_file().with_suffix(".tsv" if ".tsv" in request.label else ".csv")
    path.write_bytes(content := b"".join(bytes(line) + b"\n" for line, file in first if file == first[0][1]))
    if content.decode(errors="ignore").encode() != content or content.count(0) * 4 > len(content):
        raise request.fault("bad-encoding", f"{request.label} is not UTF-8 text", AS_UTF8)
    return _dialect(request, open_file(request, path))


def _numbered_rows(lines: str, grammar: Grammar) -> str:
    """One core goes through each file in order. A row starts where an even number of quotes have gone before."""
    quotes, so_far = grammar.quotes_in("value"), "OVER (PARTITION BY file ORDER BY place)"
    starts = f"SELECT *, (sum({quotes}) {so_far} - {quotes}) % 2 = 0 AS is_start FROM {lines}"
    numbered = f"SELECT *, count_if(is_start) {so_far} AS number FROM ({starts})"
    whole = "array_join(sort_array(collect_list(struct(place, value))).value, chr(10))"
    rows = f"SELECT file, number AS place, {whole} AS value FROM ({numbered}) GROUP BY file, number"
    return f"(SELECT file, place, if(is_valid_utf8(value), {_chomped('value')}, value) AS value FROM ({rows}))"


def _survey(session: Session, request: Request, rows: str, grammar: Grammar, is_header: str, are_lines: bool) -> bool:
    """Raises unless the files are well formed and alike.

    It gives False if their lines cannot be read in any order, since a field spans some or a row looks like the header.
    """
    of_file = {
        "broken": f"min_by(left(make_valid_utf8(value), 200), place) FILTER (WHERE NOT {grammar.is_row('value')})",
        "is_open": f"sum({grammar.quotes_in('value')}) % 2 = 1",
        "headers": f"count_if({is_header})",
        "lacks_header": f"NOT min_by({is_header}, place)",
        "dress": f"CASE WHEN count(*) = count_if({is_header}) THEN NULL"
        f" WHEN bool_and({grammar.is_all_quoted('value')}) FILTER (WHERE value != '') THEN 'quotes'"
        f" WHEN count(*) > 1 AND (bool_and({grammar.is_padded('value')}) FILTER (WHERE value != '')"
        " OR bool_and(endswith(value, ' ')) FILTER (WHERE value != '')) THEN 'spaces' ELSE '' END",
    }
    files = f"SELECT file, {', '.join(f'{sql} AS {name}' for name, sql in of_file.items())} FROM {rows} GROUP BY file"
    broken, unclosed, repeating, other, dress, least = session.row(
        "SELECT min(broken), min(if(is_open, broken, NULL)), max(headers) > 1,"
        f" min(if(lacks_header, file, NULL)), max(dress), min(dress) FROM ({files})"
    )
    if are_lines and (broken or repeating) and not unclosed:
        return False
    if broken:
        message = (
            f"{request.label} has a quote that is not closed at the end of its field, in {shown(unclosed or broken)}"
        )
        remedy = 'double each quote inside a quoted field, or add `with (quote: "")` if quotes are ordinary text'
        raise request.fault("bad-row", message, remedy)
    apart = "or name each kind of file in a source of its own, after a comma"
    if other and is_header != "false":
        raise request.fault(
            "bad-row", f"{other} starts with another header than the other files", f"make them alike, {apart}"
        )
    if dress != least:
        message = f"only some files of {request.label} have {dress} around every field"
        raise request.fault("bad-row", message, f"save them alike, {apart}")
    return True
