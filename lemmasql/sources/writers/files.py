"""Write the rows of queries to files, all or none."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import duckdb

from lemmasql.errors import DataError, Diagnostic
from lemmasql.sources.readers.files import File
from lemmasql.sources.scan import Workspace, reason
from lemmasql.sources.writers.formats import Export, write_file


def write(connection: duckdb.DuckDBPyConnection, files: Sequence[Export]) -> list[Diagnostic]:
    """Each file is drafted beside its place, and none is moved there until all are whole. Gives any warnings."""
    warnings = []
    with ExitStack() as cleanup:
        drafts = []
        for export in files:  # a path that cannot be written is found before any query runs
            with _writing(export.path):
                drafts.append(_draft(export.path, cleanup))
        for export, (draft, _) in zip(files, drafts, strict=True):
            if draft:
                with _writing(export.path, draft):
                    warnings += write_file(connection, export, draft)
        moves = [(draft, target) for draft, target in drafts if draft]
        try:
            _move(moves)
        except KeyboardInterrupt:  # stopping halfway would mix old files with new
            _move(moves)
            raise
    for export, (draft, target) in zip(files, drafts, strict=True):
        if not draft:
            with _writing(export.path), target.open("wb") as stream:
                warnings += render(connection, export, stream)
    return warnings


def render(connection: duckdb.DuckDBPyConnection, export: Export, stream: BinaryIO) -> list[Diagnostic]:
    """Write to a stream the bytes that `write` would put in the file."""
    with Workspace(connection) as workspace:
        with _writing(Path("a temporary file")):
            draft = workspace.new_file()
        with _writing(draft, draft):
            warnings = write_file(connection, export, draft)
        stream.writelines(File(draft, b"").blocks())
    return warnings


def _draft(path: Path, cleanup: ExitStack) -> tuple[Path | None, Path]:
    """A device or pipe has no draft. A link is kept, and so are the permissions of a file that is replaced."""
    if path.is_dir():
        raise OSError(errno.EISDIR, "it is a folder")
    if path.exists() and not path.is_file():
        return None, path
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".lemmasql-{os.urandom(6).hex()}.tmp")
    cleanup.callback(_remove, draft)
    draft.touch(exist_ok=False)
    if target.exists():
        draft.chmod(target.stat().st_mode | 0o200)
    return draft, target


def _remove(draft: Path) -> None:
    with suppress(OSError):
        draft.unlink()


def _move(moves: Sequence[tuple[Path, Path]]) -> None:
    for draft, target in moves:
        if draft.exists():
            with _writing(target):
                draft.replace(target)


@contextmanager
def _writing(path: Path, draft: Path | None = None) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.IOException) as error:
        if isinstance(error, duckdb.IOException) and not (draft and draft.name in str(error)):
            raise  # it comes from the query
        cause = reason(error).rpartition(": ")[2]
        help = "check that its folder can be written to, and has room"
        raise DataError(Diagnostic("unwritable-output", f"cannot write {path}: {cause}", help=help)) from None
