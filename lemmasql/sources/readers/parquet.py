"""Parquet files, alone or as the partitions of a table."""

from __future__ import annotations

import re
from typing import NoReturn

import duckdb

from lemmasql.sources.names import name_key
from lemmasql.sources.options import FOR_VALUES, check_options
from lemmasql.sources.readers.files import File, copied
from lemmasql.sources.readers.typed import scan_typed
from lemmasql.sources.scan import Field, Locate, Request, Scan, raise_unless_from_data
from lemmasql.sql import text as sql

NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def scan_parquet(request: Request, file: File, folders: list[str]) -> Scan:
    check_options(request, FOR_VALUES | {"format"})
    file = copied(request, file) if file.zipped else file

    def portable(locate: Locate) -> str:
        """Without union_by_name, the later files of a pattern are cast, and so rounded, to the types of the first."""
        return f"read_parquet({locate(file.path)}, hive_partitioning=false, union_by_name=true)"

    def refuse() -> NoReturn:
        message = f"cannot read {request.label}: it is damaged, cut short or not a Parquet file"
        raise request.fault("unreadable-data", message, "copy or export it again") from None

    try:
        relation = f"read_parquet({file.literal}, hive_partitioning=false)"
        scan = scan_typed(request, relation, portable if file.original else None)
        if _is_rounded_by_duckdb(scan, file) or _has_periods(scan, file):
            from pyarrow.parquet import ParquetFile

            from lemmasql.sources.readers.frames import scan_arrow

            scan = scan_arrow(request, ParquetFile(file.path).read())
    except duckdb.Error as error:
        raise_unless_from_data(error)
        refuse()
    scan.mend, scan.takes_pattern = refuse, True
    _add_partitions(request, scan, folders)
    return scan


def _is_rounded_by_duckdb(scan: Scan, file: File) -> bool:
    """DuckDB reads a decimal of over 38 digits as a double, and drops the nanoseconds of an aware time in a list."""
    has_nested_times = any(re.search(r"TIME.*[])]", field.sql_type) for field in scan.fields)
    if not has_nested_times and not any("DOUBLE" in field.sql_type for field in scan.fields):
        return False
    is_lost = f"precision > 38 OR {has_nested_times} AND logical_type LIKE '%NANOS=Nano%'"
    query = f"FROM parquet_schema({file.literal}) WHERE {is_lost}"
    return bool(scan.request.workspace.connection.execute(query).fetchall())


def _has_periods(scan: Scan, file: File) -> bool:
    """pandas stores a period as a count from 1970, and only its own notes in the file say so."""
    query = f"FROM parquet_kv_metadata({file.literal}) WHERE key = 'pandas' AND contains(value::VARCHAR, 'period[')"
    return bool(scan.request.workspace.connection.execute(query).fetchall())


def _add_partitions(request: Request, scan: Scan, folders: list[str]) -> None:
    """A partitioned table keeps some columns in the names of its folders, as in `year=2026`."""
    own = {name_key(field.name) for field in scan.fields}
    named = dict(folder.split("=", 1) for folder in folders if "=" in folder)
    if not (values := {key: sql.string(value) for key, value in named.items() if name_key(key) not in own}):
        return

    def with_columns(relation: str, texts: dict[str, str]) -> str:
        columns = (f"nullif(url_decode({text}), '{NO_PARTITION}') AS {sql.name(key)}" for key, text in texts.items())
        return sql.nested(f"{sql.select(['*', *columns])}\nFROM {relation}")

    patterns = {key: sql.string(rf".*[/\\]{re.escape(key)}=([^/\\]*)[/\\]") for key in values}
    found = {key: f"regexp_extract(filename, {pattern}, 1)" for key, pattern in patterns.items()}
    scan.fields += [Field(key, sql.name(key), conventions=dict(request.options)) for key in values]
    scan.relation = with_columns(scan.relation, values)
    if portable := scan.portable:
        scan.portable = lambda locate: with_columns(portable(locate), values if "filename" in own else found)
