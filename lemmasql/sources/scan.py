"""What every reader returns: a source's rows as SQL, before any value is trusted."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple

import duckdb

from lemmasql.errors import NOWHERE, DataError, Diagnostic, Span
from lemmasql.syntax.tree import Column
from lemmasql.syntax.types import TEXT, Type

SAMPLED_ROWS = 100
LONGEST_SHOWN = 60
_serial = count(1)


@dataclass(eq=False)
class Field:
    """A column of a source.

    A `written` field holds text that may spell a value of any type. `witnesses` are the texts seen so far, from
    which its spelling is chosen, and `conventions` holds what is known of its `decimal` mark and order of `dates`.
    """

    name: str
    value: str
    type: Type = TEXT
    sql_type: str = "VARCHAR"
    written: bool = True
    witnesses: list[str] = field(default_factory=list)
    conventions: dict[str, str] = field(default_factory=dict)
    quoted: bool = False  # its format has numbers, and these are not
    proven: bool = False  # its bytes are such that no cast can misread it


@dataclass(eq=False)
class Scan:
    """`relation` goes after FROM, as does `portable` on plain DuckDB. `place` names its nth row for people."""

    label: str
    relation: str
    fields: list[Field]
    place: Callable[[int], str]
    portable: str | None = None
    span: Span = NOWHERE
    file: str = ""  # its literal in `relation`, if a list of files can stand there
    positional: bool = False  # fields match columns by position
    sparse: bool = False  # a field that is absent is null
    strict: bool = False  # text is never a number, nor a number text
    prefers_point: bool = False  # 1.234 is a fraction
    has_blank_rows: bool = False
    mend: Callable[[], Scan] | None = None  # reads what DuckDB cannot, or says where it is broken


class Request(NamedTuple):
    """One file or table to be read."""

    label: str
    columns: tuple[Column, ...] | None  # less the numbered ones
    options: Mapping[str, str]
    span: Span
    workspace: Workspace

    def fault(self, code: str, message: str, help: str = "") -> DataError:
        return DataError(Diagnostic(code, message, self.span, help))

    def unreadable(self, error: Exception, help: str = "") -> DataError:
        raise_unless_from_data(error)
        return self.fault("unreadable-data", f"cannot read {self.label}: {reason(error)}", help)


class Workspace(ExitStack):
    """The connection, and whatever must be cleared away after a load."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        super().__init__()
        self.connection = connection

    @cached_property
    def _folder(self) -> Path:
        from tempfile import TemporaryDirectory

        return Path(self.enter_context(TemporaryDirectory(prefix="lemmasql-")))

    def new_name(self) -> str:
        return f"lemmasql_source_{next(_serial)}"

    def new_file(self) -> Path:
        return self._folder / self.new_name()


def raise_unless_from_data(error: Exception) -> None:
    """An interrupt, a lack of memory or a fault in DuckDB is for the caller to word."""
    if isinstance(error, duckdb.InterruptException | duckdb.OutOfMemoryException | duckdb.FatalException):
        raise error
    if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
        raise error


def reason(error: Exception) -> str:
    """The cause in a library's or the system's error, without its dressing."""
    text = (getattr(error, "strerror", None) or str(error) or type(error).__name__).splitlines()[0]
    return str(text.partition(" Error: ")[2] or text)


def shown(text: str) -> str:
    short = text if len(text) <= LONGEST_SHOWN else text[:LONGEST_SHOWN] + "..."
    return "`" + "".join(c if c.isprintable() else repr(c)[1:-1] for c in short) + "`"


def listed(names: list[str], most: int = 12) -> str:
    return ", ".join(map(shown, names[:most])) + (", ..." if len(names) > most else "")
