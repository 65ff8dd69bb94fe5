"""Writes outputs as Parquet or as tables. Each is first written under another name, so none is seen half done."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lemmasql.atomic import Drafts
from lemmasql.errors import DataError, Diagnostic
from lemmasql.spark.inputs import location_of
from lemmasql.spark.session import worded
from lemmasql.sql import text

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

OURS = "lemmasql.output"  # the property of a table that we may replace


def plain(value: Any) -> Any:
    """A value from Spark as DuckDB would give it, with a dict for a record."""
    if hasattr(value, "asDict"):
        return value.asDict(recursive=True)
    return list(map(plain, value)) if isinstance(value, list) else value


def head(frame: DataFrame, limit: int) -> tuple[int, list[str], list[tuple[Any, ...]]]:
    """The number of rows, the names of the columns, and the first rows in order."""
    with worded("showing an output"):
        rows = frame.orderBy(*map(_quoted, frame.columns)).take(limit)
        return frame.count(), frame.columns, [tuple(map(plain, row)) for row in rows]


def write_parquet(frames: Mapping[str, DataFrame], folder: str | os.PathLike[str]) -> None:
    """Makes a folder `NAME.parquet` for each frame, in place of any that is there.

    At an address such as s3a://bucket/out nothing can be renamed, so there an output is whole when Spark commits it.
    """
    names = [f"{name}.parquet" for name in text.unique(frames)]  # Some file systems ignore case, as SQL does.
    if "://" in (folder := os.fspath(folder).removeprefix("file://")):
        for name, frame in zip(names, frames.values(), strict=True):
            with worded(f"writing {name}"):
                frame.write.mode("overwrite").parquet(f"{folder.rstrip('/')}/{name}")
        return
    try:
        _write_and_rename(dict(zip(names, frames.values(), strict=True)), Path(folder))
    except OSError as error:
        message = f"cannot write to {folder}: {error.strerror}"
        remedy = "give a folder or an address that every machine can write"
        raise DataError(Diagnostic("unwritable-output", message, help=remedy)) from None


def _write_and_rename(frames: Mapping[str, DataFrame], folder: Path) -> None:
    """Executors may run as another user, so they write beside our private folder, which has the lock, and not in it."""
    with Drafts() as drafts:
        private = drafts.add(folder / "replaced").parent
        for earlier in folder.glob("_.lemmasql-*.tmp"):
            if not (folder / earlier.name[1:]).exists():  # The job that wrote it was killed.
                shutil.rmtree(earlier, ignore_errors=True)
        drafts.callback(shutil.rmtree, staging := folder / f"_{private.name}", ignore_errors=True)
        for name, frame in frames.items():
            with worded(f"writing {name}"):
                frame.write.parquet(location_of(str(staging / name)))
            if not any((staging / name).glob("*.parquet")):
                raise OSError(0, "the cluster does not share it with this machine")
        for name in frames:
            if os.path.lexists(folder / name):
                (folder / name).rename(private / name)
            (staging / name).rename(folder / name)


def save_tables(frames: Mapping[str, DataFrame], schema: str | None = None) -> None:
    """Makes each frame a table of the catalog, in place of one that we made. It writes all before it moves any."""
    prefix, mark = "".join(f"{_quoted(part)}." for part in schema.split(".")) if schema else "", os.urandom(4).hex()
    tables = [
        (frame, prefix + _quoted(name), prefix + _quoted(f"{name}_draft_{mark}"))
        for name, frame in zip(text.unique(frames), frames.values(), strict=True)
    ]
    with worded("writing the tables"), ExitStack() as cleanup:
        for frame, table, _ in tables:
            _refuse_foreign(frame.sparkSession, table)
        for frame, _, draft in tables:
            cleanup.callback(frame.sparkSession.sql, f"DROP TABLE IF EXISTS {draft}")
            frame.write.saveAsTable(draft)
            frame.sparkSession.sql(f"ALTER TABLE {draft} SET TBLPROPERTIES ('{OURS}' = 'true')")
        for frame, table, draft in tables:
            frame.sparkSession.sql(f"DROP TABLE IF EXISTS {table}")
            frame.sparkSession.sql(f"ALTER TABLE {draft} RENAME TO {table}")


def _refuse_foreign(spark: SparkSession, table: str) -> None:
    if spark.catalog.tableExists(table):
        properties = [row[0] for row in spark.sql(f"SHOW TBLPROPERTIES {table}").collect()]
        if OURS not in properties:
            message = f"the table {table} exists, and lemmasql did not make it"
            raise DataError(Diagnostic("foreign-table", message, help="drop it, or write to another schema"))


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
