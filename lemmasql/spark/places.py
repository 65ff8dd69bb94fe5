"""Paths and addresses as Spark takes them. It reads every path as a pattern, and writes to it as it is spelt."""

from __future__ import annotations

import os
import re
from pathlib import Path

from lemmasql.errors import DataError, Diagnostic, Span
from lemmasql.sources.paths import matching, pattern_in

ADDRESS = re.compile(r"[A-Za-z][\w+.-]+:/")  # A single letter would be a drive of Windows.
GLOB_SIGN = re.compile(r"[][*?{}]")


def is_address(location: str) -> bool:
    return bool(ADDRESS.match(location))


def local_path(location: str) -> Path | None:
    """None for an address that is not on this machine."""
    location = re.sub(r"\Afile:/+", "/", location)
    return None if is_address(location) else Path(location)


def location_of(location: str, folder: Path = Path()) -> str:
    """An address stays as it is. A path must lead to the same files on every machine of the cluster."""
    return location if is_address(location) else f"file://{(folder / os.path.expanduser(location)).absolute()}"


def exactly(location: str) -> str:
    """The pattern that matches only this location."""
    return GLOB_SIGN.sub(r"\\\g<0>", location)


def pattern_of(location: str, folder: Path, span: Span) -> str:
    """What Spark must be given to read a source. As on DuckDB, a file of exactly that name goes before a pattern."""
    _refuse_hidden(location, folder, span)
    if not is_address(location) and os.path.exists(folder / os.path.expanduser(location)):
        return exactly(location_of(location, folder))
    return location_of(location, Path(exactly(str(folder.absolute()))))


def folder_above(pattern: str) -> str:
    """The last folder that a pattern spells out, or the whole of one that has no wildcards."""
    spelt = re.match(r"(?:\\.|[^][*?{}])*", pattern)
    assert spelt
    return re.sub(r"\\(.)", r"\1", pattern if spelt[0] == pattern else spelt[0].rpartition("/")[0])


def _refuse_hidden(location: str, folder: Path, span: Span) -> None:
    """Spark passes over such files in silence. That is right only for markers like `_SUCCESS`, with no ending."""
    matched = [] if is_address(location) else [path for path in matching(pattern_in(folder, location)) if path.suffix]
    for name in (Path(location).name, *(path.name for path in matched)):
        if name.startswith(("_", ".")) and name != "..":
            message = f"Spark would pass over {name}, since its name starts with `{name[0]}`"
            raise DataError(Diagnostic("not-on-spark", message, span, "rename it"))
