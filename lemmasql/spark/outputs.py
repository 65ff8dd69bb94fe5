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
    from pyspark.sql import DataFrame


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
        with Drafts() as drafts:
            # Executors may run as another user, so only the lock and the replaced outputs are in the private folder.
            private = drafts.add(Path(folder, "replaced")).parent
            staging = Path(folder, f"_{private.stem.lstrip('.')}")
            drafts.callback(shutil.rmtree, staging, ignore_errors=True)
            for name, frame in zip(names, frames.values(), strict=True):
                with worded(f"writing {name}"):
                    frame.write.parquet(location_of(str(staging / name)))
                if not any((staging / name).glob("*.parquet")):
                    raise OSError(0, "the cluster does not share it with this machine")
            for name in names:
                if os.path.lexists(target := Path(folder, name)):
                    target.rename(private / name)
                (staging / name).rename(target)
    except OSError as error:
        message, remedy = (
            f"cannot write to {folder}: {error.strerror}",
            "give a folder or an address that all can write",
        )
        raise DataError(Diagnostic("unwritable-output", message, help=remedy)) from None


def save_tables(frames: Mapping[str, DataFrame], schema: str | None = None) -> None:
    """Makes each frame a table of Spark's catalog, in place of any of its name. All are written before any is moved."""
    prefix = "".join(f"{_quoted(part)}." for part in schema.split(".")) if schema else ""
    mark = os.urandom(4).hex()
    with ExitStack() as cleanup:
        for name, frame in frames.items():
            draft = prefix + _quoted(f"{name}_draft_{mark}")
            cleanup.callback(_execute, frame, f"DROP TABLE IF EXISTS {draft}", name)
            with worded(f"writing the table {name}"):
                frame.write.saveAsTable(draft)
        for name, frame in frames.items():
            table = prefix + _quoted(name)
            _execute(frame, f"DROP TABLE IF EXISTS {table}", name)
            _execute(frame, f"ALTER TABLE {prefix}{_quoted(f'{name}_draft_{mark}')} RENAME TO {table}", name)


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _execute(frame: DataFrame, statement: str, name: str) -> None:
    with worded(f"replacing the table {name}"):
        frame.sparkSession.sql(statement)
