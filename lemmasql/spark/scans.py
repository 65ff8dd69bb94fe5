"""A source's rows as a view, before any value is trusted."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lemmasql.errors import DataError, Diagnostic
from lemmasql.sources.conversion.totals import LABEL
from lemmasql.sources.names import NAME_PART, column_name
from lemmasql.sources.scan import shown
from lemmasql.spark.readings import Field
from lemmasql.spark.refusals import AS_PARQUET
from lemmasql.spark.session import Session, worded
from lemmasql.spark.sql.values import string
from lemmasql.syntax.tree import Declaration, Source

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

DELIMITERS = ",;\t|"
NEVER = "\ufdd0"  # Unicode keeps this character out of texts. Spark would otherwise read `""` as null.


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
    """Spark reads each cell as text. A row of another width, or a file with another header, stops it."""
    given, reader = source.options, session.spark.read
    header = "".join(row[0] for row in reader.text(place).head(1))
    delimiter = given.get("delimiter") or max(DELIMITERS, key=re.sub('"[^"]*"', "", header).count)
    has_header, quote = given.get("header", "true") == "true", given.get("quote", '"')
    options: dict[str, Any] = {
        "sep": delimiter,
        "quote": quote,
        "escape": quote,
        "header": has_header,
        "nullValue": NEVER,
    }
    options |= {"multiLine": bool(quote), "unescapedQuoteHandling": "STOP_AT_CLOSING_QUOTE", "enforceSchema": False}
    frame = session.spark.read.options(**options, mode="FAILFAST").csv(place)
    scan = scan_frame(session, frame, source.location, not has_header)
    is_settled = delimiter == "," or "decimal" in given
    fields = [
        Field(field.name if has_header else column_name("", n), field.value, None, given.get("null"), is_settled)
        for n, field in enumerate(scan.fields)
    ]
    cells = ", ".join(f"coalesce({field.value}, '')" for field in fields) or "''"
    rows = scan.rows
    if not all(column.type.nullable for column in declaration.columns or ()):
        rows = f"(SELECT * FROM {rows} WHERE trim(concat({cells})) != '')"
    line = f"concat_ws(chr(9), {cells})"
    checks = [_misread(line)]
    if "footer" not in given and any(own.type.kind in ("int", "decimal", "float") for own in declaration.columns or ()):
        total = f"regexp_like({line}, {string('(?iu)' + LABEL)})"
        remedy = "remove it from the file, or add `with (footer: 0)` to keep it"
        checks.append(Check(total, line, "total-row", lambda row: f"the row {shown(row)} looks like a total", remedy))
    return scan._replace(rows=rows, fields=fields, checks=checks)
