"""Write the rows of queries to files, all or none."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import duckdb

from lemmasql.atomic import Drafts
from lemmasql.errors import DataError, Diagnostic
from lemmasql.sources.cursors import side_by_side
from lemmasql.sources.readers.files import File
from lemmasql.sources.scan import Workspace, reason
from lemmasql.sources.writers.formats import Export, write_file


def write(
    connection: duckdb.DuckDBPyConnection, files: Sequence[Export], cursors: int = 1
) -> dict[Path, list[Diagnostic]]:
    """Gives each file's warnings. None takes its place until all are whole, except a device or pipe, which comes last.

    With several `cursors`, the queries must read only what every cursor of the connection sees.
    """
    streams = [
        export for export in files if export.path.exists() and not (export.path.is_file() or export.path.is_dir())
    ]
    plain, tasks = [export for export in files if export not in streams], []
    with Drafts() as drafts:
        for export in plain:
            with _writing(export.path):  # a path that cannot be written is found before any query runs
                tasks.append(partial(_write_draft, export, drafts.add(export.path)))
        if any(export.format == "xlsx" for export in files):  # Python writes these, and only its main thread can stop
            cursors = 1
        found = side_by_side(connection, tasks, cursors)
        warnings = {export.path: own for export, own in zip(plain, found, strict=True)}
        with _writing(None):
            drafts.publish()
    for export in streams:
        with _writing(export.path), export.path.open("wb") as stream:
            warnings[export.path] = render(connection, export, stream)
    return warnings


def _write_draft(export: Export, draft: Path, connection: duckdb.DuckDBPyConnection) -> list[Diagnostic]:
    with _writing(export.path, draft):
        return write_file(connection, export, draft)


def render(connection: duckdb.DuckDBPyConnection, export: Export, stream: BinaryIO) -> list[Diagnostic]:
    """Write to a stream the bytes that `write` would put in the file."""
    with Workspace(connection) as workspace:
        with _writing(Path("a temporary file")):
            draft = workspace.new_file()
        with _writing(draft, draft):
            warnings = write_file(connection, export, draft)
        stream.writelines(File(draft, b"").blocks())
    return warnings


@contextmanager
def _writing(path: Path | None, draft: Path | None = None) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.IOException) as error:
        if isinstance(error, duckdb.IOException) and not (draft and draft.name in str(error)):
            raise  # the query failed to read something, and the caller words that
        code = re.search(r'"errno":"(\d+)"', str(error))  # DuckDB reports a failed background write as JSON
        cause = os.strerror(int(code[1])) if code else reason(error).rpartition(": ")[2]
        path = path or getattr(error, "filename", None)
        help = "check that its folder can be written to, and has room"
        raise DataError(Diagnostic("unwritable-output", f"cannot write {path}: {cause}", help=help)) from None
