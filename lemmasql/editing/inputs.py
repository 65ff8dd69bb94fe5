"""Finds the columns of the inputs that declare none, as far as that is harmless and quick.

To open a rule file is not to run it. So this reads only small files on this machine, and no database or bucket.
"""

from __future__ import annotations

import glob
import os
import re
import warnings
from itertools import islice
from typing import NamedTuple

from lemmasql.errors import NOWHERE, Diagnostic, Error
from lemmasql.syntax.tree import Column, Declaration, Source

MOST_BYTES = 20_000_000  # of one input. The types of a text file depend on all of its rows.
MOST_FILES = 100
MOST_FOLDERS = 1000  # that a pattern may have to search, which it does again at each key
PACKED = (".gz", ".xlsx", ".xls", ".ods", ".parquet")  # these may hold ten times their size
MOST_REMEMBERED = 256

Stamp = tuple[tuple[str, int, int], ...]  # the name, size and time of each file


class Reading(NamedTuple):
    stamp: Stamp | None
    columns: tuple[Column, ...] | None = None
    errors: tuple[Diagnostic, ...] = ()


def stamp_of(declaration: Declaration) -> Stamp | None:
    """None if the input is not to be read."""
    if not declaration.sources or not all(map(_is_local, declaration.sources)):
        return None
    if any(map(_is_wide_pattern, declaration.sources)):
        return None
    paths = [path for source in declaration.sources for path in _matching(source)]
    try:
        stamp = tuple((path, (status := os.stat(path)).st_size, status.st_mtime_ns) for path in paths)
    except (OSError, ValueError):
        return None
    size = sum(size * (10 if path.lower().endswith(PACKED) else 1) for path, size, _ in stamp)
    is_special = not all(os.path.isfile(path) or os.path.isdir(path) for path in paths)  # a pipe would block
    return None if is_special or len(paths) > MOST_FILES or size > MOST_BYTES else stamp


def _is_local(source: Source) -> bool:
    is_remote = "://" in source.location or source.location.startswith(("//", "\\\\"))
    return source.kind == "file" and not is_remote and "\0" not in source.location


def _is_wide_pattern(source: Source) -> bool:
    """Whether wildcards stand for folders, of which there are too many, as in `~/**/pay.csv`."""
    if not (wildcard := re.search(r"\*\*|[*?[].*[/\\]", location := os.path.expanduser(source.location))):
        return False
    top = os.path.join(source.folder, os.path.dirname(location[: wildcard.start()]))
    for count, (_, folders, _) in enumerate(os.walk(top, followlinks=True)):
        folders[:] = [name for name in folders if name[0] != "."]  # wildcards skip these too
        if count == MOST_FOLDERS:
            return True
    return False


def _matching(source: Source) -> list[str]:
    location = os.path.expanduser(source.location)
    if os.path.exists(exact := os.path.join(source.folder, location)):
        return [exact]
    pattern = os.path.join(glob.escape(str(source.folder)), location)
    return sorted(islice(glob.iglob(pattern, recursive=True), MOST_FILES + 1))


class InputColumns:
    """Remembers what it has read, until the files change."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, Stamp], Reading] = {}

    def read(self, declaration: Declaration) -> Reading:
        if (stamp := stamp_of(declaration)) is None:
            return Reading(None)
        # A declaration that has merely moved is not read again, so its errors are kept without a place.
        sources = tuple(source._replace(span=NOWHERE) for source in declaration.sources)
        unplaced = declaration._replace(span=NOWHERE, sources=sources)
        if (key := (repr(unplaced), stamp)) not in self._known:
            if len(self._known) >= MOST_REMEMBERED:
                del self._known[next(iter(self._known))]
            self._known[key] = _load(unplaced, stamp)
        reading = self._known[key]
        place = declaration.span if declaration.sources[1:] else declaration.sources[0].span
        return reading._replace(errors=tuple(error._replace(span=place) for error in reading.errors))


def _load(declaration: Declaration, stamp: Stamp) -> Reading:
    from lemmasql import sources
    from lemmasql.engine.database import open_scratch, worded
    from lemmasql.engine.options import Options

    doing = f"reading `{declaration.name}`"
    try:
        with open_scratch(Options()) as connection, worded(doing), warnings.catch_warnings(action="ignore"):
            return Reading(stamp, sources.load(connection, declaration, "input").columns)
    except Error as error:
        return Reading(stamp, errors=error.diagnostics)
