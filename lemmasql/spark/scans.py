"""A source's rows as a view, before any value is trusted."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lemmasql.errors import DataError, Diagnostic
from lemmasql.sources.conversion.readings import NUMERIC
from lemmasql.sources.conversion.totals import LABEL
from lemmasql.sources.names import NAME_PART, column_name
from lemmasql.sources.readers.delimited import DELIMITERS, Dialect, is_padded
from lemmasql.sources.readers.grids import HEADER_WITHIN
from lemmasql.sources.scan import SAMPLED_ROWS, shown
from lemmasql.spark.readings import Field
from lemmasql.spark.refusals import AS_PARQUET
from lemmasql.spark.session import Session, worded
from lemmasql.spark.sql.values import string
from lemmasql.syntax.tree import Declaration, Source

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

STRICT = {
    "mode": "FAILFAST",
    "enforceSchema": False,  # A file with another header stops the job.
    "unescapedQuoteHandling": "RAISE_ERROR",
    "nullValue": "\ufdd0",  # Unicode keeps this character out of texts. Spark would otherwise read `""` as null.
}


class Check(NamedTuple):
    """`fails` is a condition on a row. `problem` words it, given the text that `shown` has for that row."""

    fails: str
    shown: str
    code: str
    problem: Callable[[str], str]
    remedy: str


class Scan(NamedTuple):
    label: str
    rows: str
    fields: Sequence[Field]
    may_match_by_position: bool = False
    checks: Sequence[Check] = ()


def scan_frame(session: Session, frame: DataFrame | Any, label: str, may_match_by_position: bool = True) -> Scan:
    if not hasattr(frame, "sparkSession"):
        message = f"{label} is a {type(frame).__name__}, not a DataFrame of Spark's"
        raise DataError(Diagnostic("bad-data", message, help="make one with `session.createDataFrame(...)`"))
    with worded(f"reading {label}"):
        fields = [Field(own.name, f"column{n}", own.dataType) for n, own in enumerate(frame.schema.fields)]
        # Dropping a view of the frame itself would also drop it from the caller's cache.
        view = session.name(frame.toDF(*(field.value for field in fields)).selectExpr("*", "0 AS ours"))
    return Scan(label, view, fields, may_match_by_position)


def scan_source(session: Session, source: Source, format: str, place: str, declaration: Declaration) -> Scan:
    spark, label = session.spark, source.location
    if format == "table":
        name = ".".join(f"`{(quoted or plain).replace('`', '``')}`" for quoted, plain in re.findall(NAME_PART, place))
        if not spark.catalog.tableExists(name):
            message, remedy = f"Spark's catalog has no table {shown(place)}", "name it as Spark's SQL does"
            raise DataError(Diagnostic("missing-table", message, declaration.span, remedy))
        return scan_frame(session, spark.table(name), f"table {label}", False)
    if format == "parquet":
        return scan_frame(session, spark.read.option("mergeSchema", "true").parquet(place), label, False)
    return (_scan_facts if format == "facts" else _scan_delimited)(session, source, place, declaration)


def _misread(column: str) -> Check:
    fails = f"NOT is_valid_utf8({column}) OR contains({column}, '\ufffd')"
    return Check(fails, "''", "bad-encoding", lambda _: "a row is not UTF-8", f"save it as UTF-8, or {AS_PARQUET}")


def _scan_facts(session: Session, source: Source, place: str, declaration: Declaration) -> Scan:
    """Fields past the last column are ignored, and none is null."""
    width, delimiter = len(declaration.columns or ()), string(re.escape(source.options.get("delimiter", "\t")))
    rows = f"(SELECT value, split(value, {delimiter}) AS cells FROM {session.name(session.spark.read.text(place))})"
    fields = [Field(column_name("", n), f"get(cells, {n})", None, is_plain=True) for n in range(width)]
    return Scan(source.location, rows, fields, True, [_misread("value")])


def _scan_delimited(session: Session, source: Source, place: str, declaration: Declaration) -> Scan:
    """Spark reads each cell as text. The first lines, which tell the layout, are the only ones that we fetch."""
    given, label, lines = source.options, source.location, session.spark.read.text(place)
    first = [
        row[0].removeprefix("\ufeff")
        for row in lines.selectExpr("make_valid_utf8(value)").take(HEADER_WITHIN + SAMPLED_ROWS)
    ]
    unquoted = re.sub('"[^"]*"', "", next(filter(None, first), ""))
    dialect = Dialect(given.get("delimiter") or max(DELIMITERS, key=unquoted.count), given.get("quote", '"'))
    head = [record for record in dialect.records(f"{line}\n" for line in first) if record.filled]
    if not head:
        raise DataError(Diagnostic("empty-file", f"{label} is empty", declaration.span, "give it at least a header"))
    columns, has_header = declaration.columns or (), given.get("header", "true") == "true"
    keeps_blanks, is_spaced = all(column.type.nullable for column in columns), is_padded(head, dialect)
    spans_lines, has_blanks = _survey(
        session, session.name(lines.select("value", "_metadata.file_path")), dialect, source
    )
    if has_blanks and keeps_blanks and len(head[0].cells) == 1:
        message = f"{label} has an empty line, which may be a null"
        raise DataError(Diagnostic("bad-row", message, declaration.span, f"remove it, or {AS_PARQUET}"))
    options: dict[str, Any] = {"sep": dialect.delimiter, "quote": dialect.quote, "escape": dialect.quote}
    options |= {"header": has_header, "multiLine": spans_lines, "ignoreLeadingWhiteSpace": is_spaced, **STRICT}
    scan = scan_frame(session, session.spark.read.options(**options).csv(place), label, not has_header)
    cells = [field.value for field in scan.fields]
    if is_spaced:
        cells = [f"nullif(trim({cell}), '')" for cell in cells]
    elif cells[1:] and all(record.text == dialect.all_quoted(record.cells) for record in head):
        cells = [f"nullif({cell}, '')" for cell in cells]  # A file that quotes every field has no other null.
    is_settled = (dialect.delimiter == "," and len(cells) > 1) or "decimal" in given
    names = [heading if has_header else column_name("", n) for n, heading in enumerate(head[0].cells)]
    fields = [Field(name, cell, None, given.get("null"), is_settled) for name, cell in zip(names, cells, strict=False)]
    is_text = all(column.type.kind == "text" for column in columns)
    is_filled = f"coalesce({', '.join(cells)}) IS NOT NULL" if is_text else f"concat_ws('', {', '.join(cells)}) != ''"
    rows = scan.rows if keeps_blanks else f"(SELECT * FROM {scan.rows} WHERE {is_filled})"
    line = f"array_join(array({', '.join(cells)}), chr(9), '')"
    checks = [_misread(line)]
    if "footer" not in given and any(column.type.kind in NUMERIC for column in columns):
        total = f"regexp_like({line}, {string('(?iu)' + LABEL)})"
        remedy = "remove it from the file, or add `with (footer: 0)` to keep it"
        checks.append(Check(total, line, "total-row", lambda row: f"the row {shown(row)} looks like a total", remedy))
    return scan._replace(rows=rows, fields=fields, checks=checks)


def _survey(session: Session, lines: str, dialect: Dialect, source: Source) -> tuple[bool, bool]:
    """Whether a field spans lines, and whether a line is empty. Spark would let an open quote swallow what follows."""
    quotes = f"length(value) - length(replace(value, {string(dialect.quote)}, ''))"
    files = f"SELECT sum({quotes}) AS quotes, max(({quotes}) % 2) AS odd, min(length(value)) AS shortest FROM {lines}"
    query = f"SELECT max(quotes % 2), max(odd), min(shortest) FROM ({files} GROUP BY file_path)"
    is_open, spans_lines, shortest = session.row(query)
    if is_open:
        remedy = 'double each quote inside a quoted field, or add `with (quote: "")` if quotes are ordinary text'
        raise DataError(Diagnostic("bad-row", f"{source.location} has a quote that is not closed", source.span, remedy))
    return bool(spans_lines), shortest == 0
