"""A source's rows as a view, before any value is trusted."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from lemmasql.errors import DataError, Diagnostic
from lemmasql.sources.names import NAME_PART
from lemmasql.sources.scan import shown
from lemmasql.spark.places import folder_above
from lemmasql.spark.readings import Field
from lemmasql.spark.session import SETTINGS, Session, worded
from lemmasql.spark.sql.values import backquoted
from lemmasql.syntax.tree import Declaration, Source

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

PARTITION = re.compile(r"/([^/=]+)=[^/]*(?=/)")
PARSING_TIMES = ("spark.sql.session.timeZone", "spark.sql.legacy.timeParserPolicy")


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
    remedy: str = "declare only columns that it has"  # for a column that is missing


def scan_frame(session: Session, frame: DataFrame | Any, label: str, may_match_by_position: bool = True) -> Scan:
    if not hasattr(frame, "sparkSession"):
        message = f"{label} is a {type(frame).__name__}, not a DataFrame of Spark's"
        raise DataError(Diagnostic("bad-data", message, help="make one with `session.createDataFrame(...)`"))
    with worded(f"reading {label}"):
        fields = [Field(own.name, f"column{n}", own.dataType) for n, own in enumerate(frame.schema.fields)]
        # Dropping a view of the frame itself would also drop it from the caller's cache.
        view = session.name(frame.toDF(*(field.value for field in fields)).selectExpr("*", "0 AS ours"))
    return Scan(label, view, fields, may_match_by_position)


def scan_given(session: Session, frame: DataFrame, label: str) -> Scan:
    """A frame means what it does under the caller's settings, so this must be called before we change any.

    A view fixes the meaning of its expressions. But Spark parses the times in CSV and JSON by the settings in force
    when it runs, so if ours would differ, it runs now.
    """
    scan = scan_frame(session, frame, label)
    with worded(f"reading {label}"):
        parses_alike = all(str(session.spark.conf.get(name)).upper().endswith(SETTINGS[name]) for name in PARSING_TIMES)
        if parses_alike or all(file.endswith(".parquet") for file in frame.inputFiles()):
            return scan
        return scan._replace(rows=session.counted(session.store(f"SELECT * FROM {scan.rows}")).view)


def scan_table(session: Session, source: Source, declaration: Declaration) -> Scan:
    parts = re.findall(NAME_PART, source.location)
    name = ".".join(backquoted(quoted.replace('""', '"') or plain) for quoted, plain in parts)
    if not parts or not session.spark.catalog.tableExists(name):
        message, remedy = f"Spark's catalog has no table {shown(source.location)}", "name it as Spark's SQL does"
        raise DataError(Diagnostic("missing-table", message, declaration.span, remedy))
    return scan_frame(session, session.spark.table(name), f"table {source.location}", False)


def scan_parquet(session: Session, source: Source, pattern: str) -> Scan:
    """A folder such as `year=2026` gives a column, unless the pattern spells it out. Its values are text."""
    reader, above = session.spark.read.option("mergeSchema", "true"), folder_above(pattern)
    frame = reader.parquet(pattern)
    keys = {key for file in frame.inputFiles() for key in PARTITION.findall(unquote(file))}
    keys -= set(PARTITION.findall(f"{above}/"))
    scan = scan_frame(
        session, reader.option("basePath", above).parquet(pattern) if keys else frame, source.location, False
    )
    fields = [
        own._replace(spark_type=None) if own.name in keys and own.spark_type.typeName() == "string" else own
        for own in scan.fields
    ]
    return scan._replace(fields=fields)
