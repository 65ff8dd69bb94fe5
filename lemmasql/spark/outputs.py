"""Writes outputs as Parquet or as tables. Each is first written under another name, so none is seen half done."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lemmasql.atomic import Drafts, copy_access
from lemmasql.errors import DataError, Diagnostic
from lemmasql.spark.places import local_path, location_of
from lemmasql.spark.session import worded
from lemmasql.spark.sql.values import backquoted
from lemmasql.sql import text

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

OURS = "lemmasql.output"  # the property of a table that we may replace


def fetched(frame: DataFrame) -> list[tuple[Any, ...]]:
    """A few rows to show. Python has no months and no far dates, so where it meets one, all times come as text."""
    try:
        rows = frame.collect()
    except (NotImplementedError, OverflowError, ValueError):
        columns = (
            backquoted(name) + "::STRING" * bool(re.search("date|time|interval", type)) for name, type in frame.dtypes
        )
        rows = frame.selectExpr(*columns).collect()
    return [tuple(map(_plain, row)) for row in rows]


def _plain(value: Any) -> Any:
    """A value from Spark as DuckDB would give it, with a dict for a record."""
    if hasattr(value, "asDict"):
        return value.asDict(recursive=True)
    return list(map(_plain, value)) if isinstance(value, list) else value


def head(frame: DataFrame, limit: int) -> tuple[int, list[str], list[tuple[Any, ...]]]:
    """The number of rows, the names of the columns, and the first rows in order."""
    with worded("showing an output"):
        first = frame.orderBy(*(frame[backquoted(name)].asc_nulls_last() for name in frame.columns)).limit(limit)
        return frame.count(), frame.columns, fetched(first)


def write_parquet(frames: Mapping[str, DataFrame], folder: str | os.PathLike[str]) -> None:
    """Makes a folder `NAME.parquet` for each frame, in place of any that is there.

    At an address such as s3a://bucket/out nothing can be renamed, so there Spark deletes the old output first.
    """
    names = [f"{name}.parquet" for name in text.unique(frames)]  # Some file systems ignore case, as SQL does.
    for name in (name for name in names if Path(name).name != name):
        raise DataError(Diagnostic("unwritable-output", f"{name} is a path, not a name", help="rename the output"))
    if not (path := local_path(folder := os.fspath(folder))):
        for name, frame in zip(names, frames.values(), strict=True):
            with worded(f"writing {name}"):
                frame.write.mode("overwrite").parquet(f"{folder.rstrip('/')}/{name}")
        return
    try:
        _write_and_rename(dict(zip(names, frames.values(), strict=True)), path)
    except OSError as error:
        message = f"cannot write to {folder}: {error.strerror}"
        remedy = "give a folder or an address that every machine can write"
        raise DataError(Diagnostic("unwritable-output", message, help=remedy)) from None


def _write_and_rename(frames: Mapping[str, DataFrame], folder: Path) -> None:
    """Executors may run as another user, so they write beside our private folder, which has the lock, and not in it."""
    from pyarrow.parquet import read_metadata

    with Drafts() as drafts:
        private = drafts.add(folder / "replaced").parent
        for earlier in folder.glob("_.lemmasql-*.tmp"):
            if not (folder / earlier.name[1:]).exists():  # The job that wrote it was killed.
                shutil.rmtree(earlier, ignore_errors=True)
        drafts.callback(shutil.rmtree, staging := folder / f"_{private.name}", ignore_errors=True)
        for name, frame in frames.items():
            with worded(f"writing {name}"):
                frame.write.parquet(location_of(str(staging / name)))
                is_whole = frame.count() == sum(
                    read_metadata(part).num_rows for part in (staging / name).glob("*.parquet")
                )
            if not is_whole or not (staging / name).exists():
                raise OSError(0, "some machine of the cluster does not share it with this one")
        for name in frames:
            _replace(folder / name, staging / name, aside=private / name)


def _replace(target: Path, draft: Path, aside: Path) -> None:
    """A folder cannot be renamed over another, so the old one steps aside, and comes back if the new one fails."""
    if target.exists():
        copy_access(target, draft)
        mode = draft.stat().st_mode
        draft.chmod(
            mode | 0o700 | (mode & 0o044) >> 2
        )  # It may replace a file, whose readers must be able to enter it.
    try:
        if os.path.lexists(target):
            target.rename(aside)
        draft.rename(target)
    finally:
        if os.path.lexists(aside) and not os.path.lexists(target):
            aside.rename(target)


def save_tables(frames: Mapping[str, DataFrame], schema: str | None = None) -> None:
    """Makes each frame a table of the catalog, in place of one that we made. It writes all before it moves any."""
    if not frames:
        return
    spark, mark = next(iter(frames.values())).sparkSession, os.urandom(4).hex()
    parts = [backquoted(part) for part in schema.split(".")] if schema else []
    tables = [
        [".".join([*parts, backquoted(name + ending)]) for ending in ("", f"_draft_{mark}", f"_old_{mark}")]
        for name in text.unique(frames)
    ]
    with worded("writing the tables"), ExitStack() as cleanup:
        if parts and not spark.catalog.databaseExists(".".join(parts)):
            spark.sql(f"CREATE SCHEMA IF NOT EXISTS {'.'.join(parts)}")
        for table, *_ in tables:
            _refuse_foreign(spark, table)
        for frame, (_, draft, _) in zip(frames.values(), tables, strict=True):
            cleanup.callback(spark.sql, f"DROP TABLE IF EXISTS {draft}")
            frame.write.saveAsTable(draft)
            spark.sql(f"ALTER TABLE {draft} SET TBLPROPERTIES ('{OURS}' = 'true')")
        for table, draft, aside in tables:
            with ExitStack() as undo:
                if spark.catalog.tableExists(table):
                    spark.sql(f"ALTER TABLE {table} RENAME TO {aside}")
                    undo.callback(spark.sql, f"ALTER TABLE {aside} RENAME TO {table}")
                spark.sql(f"ALTER TABLE {draft} RENAME TO {table}")
                undo.pop_all()
            spark.sql(f"DROP TABLE IF EXISTS {aside}")


def _refuse_foreign(spark: SparkSession, table: str) -> None:
    if spark.catalog.tableExists(table):
        properties = [row[0] for row in spark.sql(f"SHOW TBLPROPERTIES {table}").collect()]
        if OURS not in properties:
            message = f"the table {table} exists, and lemmasql did not make it"
            raise DataError(Diagnostic("foreign-table", message, help="drop it, or write to another schema"))
