"""Tells which database an address or a path names."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from lemmasql.errors import DataError, Diagnostic
from lemmasql.syntax.passwords import masked, revealed

Kind = Literal["postgresql", "sqlite", "duckdb"]

SCHEME = re.compile(r"\s*([A-Za-z][\w+:.-]+)://")
POSTGRESQL = re.compile(r"(?i)postgres(ql)?(\+\w+)?")  # SQLAlchemy adds the name of its driver
# What people also write for a server: libpq's `key=value` pairs, or an address with its scheme mistyped or missing.
NEARLY_AN_ADDRESS = re.compile(r"(?i)postgres(ql)?(:/|//)|\w+ *=.*[ ;]\w+ *=|\w\w[^/]*:.*@")
SQLITE_SIGNATURE = b"SQLite format 3\0"
SUFFIXES: dict[str, Kind] = {
    ".duckdb": "duckdb",
    ".ddb": "duckdb",
    ".sqlite": "sqlite",
    ".sqlite3": "sqlite",
    ".db": "sqlite",
}


@dataclass(frozen=True)
class Address:
    """`label` is for people, and has no password. `location` is the whole address, or the real path of a file."""

    kind: Kind
    label: str = field(compare=False)
    location: str = field(repr=False)


class Table(NamedTuple):
    schema: str
    name: str
    is_default: bool  # its name finds it with no schema


def failure(code: str, message: str, help: str = "") -> DataError:
    return DataError(Diagnostic(code, message, help=help))


def is_remote(location: str) -> bool:
    return bool(SCHEME.match(location) or NEARLY_AN_ADDRESS.match(location))


def server_address(location: str) -> Address:
    label, scheme = masked(location), SCHEME.match(location)
    if not scheme or not POSTGRESQL.fullmatch(scheme[1]):
        help = "give the path of a DuckDB or SQLite file, or an address like postgresql://user@host/database"
        raise failure("bad-address", f"{label} is no database that lemmasql can reach", help)
    return Address("postgresql", label, SCHEME.sub("postgresql://", revealed(location), count=1).strip())


def open_descriptors(path: Path) -> list[int]:
    """Those by which this process has the file open, on the systems whose locks make that matter."""
    found = []
    with suppress(OSError):
        wanted = path.stat()
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if os.path.samestat(os.fstat(descriptor), wanted):
                    found.append(descriptor)
    return found


def _head(path: Path) -> bytes:
    """Closing a file drops every lock that this process has on it, so one that is open already is not opened again."""
    for descriptor in open_descriptors(path):
        with suppress(OSError):
            return os.pread(descriptor, len(SQLITE_SIGNATURE), 0)
    with path.open("rb") as file:
        return file.read(len(SQLITE_SIGNATURE))


def file_address(path: Path, label: str) -> Address:
    """A file goes by its content, and one that is empty or yet to be made by its name."""
    try:
        head = _head(path)
    except FileNotFoundError:
        head = b""
    except (OSError, ValueError) as error:
        raise failure("file", f"cannot open {label}: {getattr(error, 'strerror', error)}", "check the path") from None
    if head and head != SQLITE_SIGNATURE and head[8:12] != b"DUCK":
        raise failure("foreign-file", f"{label} is neither a DuckDB nor a SQLite file", "choose another file")
    if not head and path.suffix.lower() not in SUFFIXES:
        help = "end its name in .duckdb or .sqlite, or give an address like postgresql://user@host/database"
        raise failure("bad-address", f"{label} does not say which kind of database to make", help)
    kind: Kind = SUFFIXES[path.suffix.lower()] if not head else "sqlite" if head == SQLITE_SIGNATURE else "duckdb"
    return Address(kind, label, os.path.realpath(path))


def address_of(location: str | os.PathLike[str]) -> Address:
    text = os.fspath(location)
    return server_address(text) if is_remote(text) else file_address(Path(os.path.expanduser(text)), masked(text))
