"""What a reader is asked for, and what it returns: a source's rows as SQL, before any value is trusted."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import duckdb

from lemmasql.errors import DataError, DataWarning, Diagnostic, Span
from lemmasql.sql.macros import Macros
from lemmasql.sql.site import Site
from lemmasql.syntax.tree import Column, Value
from lemmasql.syntax.types import TEXT, Type

if TYPE_CHECKING:
    from lemmasql.databases.address import Address
    from lemmasql.databases.reading import Reader

SAMPLED_ROWS = 100
LONGEST_SHOWN = 60
_serial = count(1)


class Locate(Protocol):
    """Gives the literal by which compiled SQL names a file, or a `pattern` in a folder."""

    def __call__(self, path: Path, pattern: str = "") -> str: ...


@dataclass(eq=False)
class Field:
    """A column of a source, with the SQL for its `value`."""

    name: str
    value: str
    type: Type = TEXT
    sql_type: str = "VARCHAR"
    written: bool = True  # it holds text that may spell a value of any type
    samples: list[str] = field(default_factory=list)  # the texts seen so far, from which its spelling is chosen
    conventions: dict[str, str] = field(default_factory=dict)  # the options for values, given or worked out
    quoted: bool = False  # it holds JSON strings, which are not inferred to be numbers
    listed: bool = False  # it holds JSON arrays, which are inferred to be lists
    text: str = ""  # SQL for its text, where a cast would not do
    proven: bool = False  # its bytes are such that no cast can misread it
    changed: str = ""  # a condition under which a compiled script can no longer read it


@dataclass(eq=False)
class Scan:
    """`relation` goes after FROM, as does what `portable` gives on plain DuckDB.

    `place` names its nth row for people.
    """

    request: Request
    relation: str
    fields: list[Field]
    place: Callable[[int], str]
    portable: Callable[[Locate], str] | None = None
    changed: dict[str, str] = field(default_factory=dict)  # conditions that stop a compiled script, by their messages
    file: str = ""  # its literal in `relation`, if a list of files can stand there
    changed_header: Callable[[Locate], str] | None = None  # one more, which reads the file itself
    shorthand: Callable[[Locate, Macros], str] | None = None  # a macro that does for `portable` and `changed_header`
    takes_pattern: bool = False  # `portable` can read all the files of a pattern at once
    positional: bool = False  # fields match columns by position
    sparse: bool = False  # a field that is absent is null
    strict: bool = False  # text is never a number, nor a number text
    prefers_point: bool = False  # 1.234 is a fraction
    is_grid: bool = False  # it is delimited text or a sheet, and so may have empty rows and a total
    is_empty: bool = False  # it is known to have no rows
    is_filled: bool = False  # no field of it is ever null
    is_repetitive: bool = False  # most of its first rows repeat others
    places: str = ""  # SQL for where each row stands in a nested document
    absence: Callable[[], DataError | None] | None = None  # if a path picked no rows, says whether that is a mistake
    advice: Callable[[], str] = str  # a remedy for a source that has none of the declared columns
    mend: Callable[[], Scan] | None = None  # reads what DuckDB cannot, or says where it is broken

    @property
    def label(self) -> str:
        return self.request.label


class Loaded(NamedTuple):
    """`portable` writes the query for the same rows on plain DuckDB, where that can read the source."""

    columns: tuple[Column, ...]
    rows: int
    portable: Callable[[Site], str] | None = None
    parts: tuple[tuple[str, int], ...] = ()  # the label and the rows of each file
    is_nested: bool = False  # its rows come from inside a document
    places: str = ""  # a table with the `place` of each row of a nested document, by its `part` and its `number` there
    warnings: Mapping[str, Sequence[Diagnostic]] = {}  # those that were given, by the label of their file
    only_row: tuple[Value, ...] | None = None  # if it was given as one tuple of Python's
    headings: tuple[tuple[str, ...], ...] = ()  # those of each file
    has_blank_column: bool = False  # some column is text only because no value showed its type
    has_lookalikes: bool = False  # some column is text, though in some file it looks like numbers or dates


class Request(NamedTuple):
    """One file or table to be read."""

    label: str
    columns: tuple[Column, ...] | None  # without the numbered ones
    options: Mapping[str, str]
    span: Span
    workspace: Workspace

    def fault(self, code: str, message: str, help: str = "", notes: tuple[str, ...] = ()) -> DataError:
        return DataError(Diagnostic(code, message, self.span, help, notes))

    def warn(self, code: str, message: str, help: str) -> None:
        warning = Diagnostic(code, message, help=help, severity="warning")
        self.workspace.warnings.setdefault(self.label, []).append(warning)
        if not self.workspace.is_quiet:
            warnings.warn(DataWarning(warning), stacklevel=1)

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Points the errors of a database or an object store at the source that names it."""
        try:
            yield
        except DataError as error:
            raise DataError(error.diagnostics[0]._replace(span=self.span)) from None

    def unreadable(self, error: Exception, help: str = "") -> DataError:
        raise_unless_from_data(error)
        return self.fault("unreadable-data", f"cannot read {self.label}: {reason(error)}", help)


class Snapshots(ExitStack):
    """Keeps each database open from one load to the next, so that its tables are read as they were at one moment."""

    def __init__(self) -> None:
        super().__init__()
        self.readers: dict[Address, Reader] = {}


class Workspace(ExitStack):
    """The connection, and whatever must be cleared away after a load. If it `is_quiet`, warnings are only listed."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, snapshots: Snapshots | None = None, is_quiet: bool = False
    ) -> None:
        super().__init__()
        self.is_quiet = is_quiet
        self.connection, self.snapshots = connection, snapshots or self.enter_context(Snapshots())
        self.warnings: dict[str, list[Diagnostic]] = {}

    @cached_property
    def _folder(self) -> Path:
        from tempfile import TemporaryDirectory

        return Path(self.enter_context(TemporaryDirectory(prefix="lemmasql-")))

    def new_name(self) -> str:
        return f"lemmasql_source_{next(_serial)}"

    def new_file(self) -> Path:
        return self._folder / self.new_name()

    def register(self, frame: object) -> str:
        self.connection.register(name := self.new_name(), frame)
        self.callback(self.connection.unregister, name)
        return name


def raise_unless_from_data(error: Exception) -> None:
    """An interrupt, a lack of memory or a fault in DuckDB is for the caller to word."""
    if isinstance(error, duckdb.InterruptException | duckdb.OutOfMemoryException | duckdb.FatalException):
        raise error
    if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
        raise error


def reason(error: Exception) -> str:
    """The cause in a library's or the system's error, without the prefix that names its class."""
    text = (getattr(error, "strerror", None) or str(error) or type(error).__name__).splitlines()[0]
    return str(text.partition(" Error: ")[2] or text)


def shown(text: str) -> str:
    short = text if len(text) <= LONGEST_SHOWN else text[:LONGEST_SHOWN] + "..."
    return "`" + "".join(c if c.isprintable() else repr(c)[1:-1] for c in short) + "`"


def listed(names: list[str], most: int = 12) -> str:
    return ", ".join(map(shown, names[:most])) + (", ..." if len(names) > most else "")
