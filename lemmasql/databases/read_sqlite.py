"""Reads from SQLite.

In SQLite a value has a type, and a column has none. The driver would guess one from the first rows, and round the
others to fit. So we first ask which types each column holds. One that mixes them is read as text, like a CSV file's.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow

from lemmasql.databases.adbc import name, string
from lemmasql.databases.address import Address, Table, failure
from lemmasql.databases.python_sqlite import connect_sqlite
from lemmasql.databases.reading import Choose, Origin, Reader, Rows, spooled, subquery

WAIT_FOR_WRITER = 30_000  # milliseconds
# A CAST may keep only 15 digits of a real, where `quote` keeps all that it needs. Bytes are spelt as in PostgreSQL.
AS_TEXT = (
    "CASE WHEN typeof({0}) = 'real' AND abs({0}) < 9e999 THEN quote({0}) "
    "WHEN typeof({0}) = 'blob' THEN '\\x' || lower(hex({0})) ELSE CAST({0} AS TEXT) END"
)
EXAMPLES = {pyarrow.int64(): "0", pyarrow.bool_(): "0", pyarrow.float64(): "0.5", pyarrow.string(): "''"}


class Form(NamedTuple):
    """How a column is read."""

    type: pyarrow.DataType
    is_loose: bool = False


class SqliteReader(Reader):
    def __init__(self, address: Address) -> None:
        self.connection = connect_sqlite(address, f"read {address.label}")

    def begin(self) -> None:
        self.connection.execute(f"PRAGMA busy_timeout = {WAIT_FOR_WRITER}")
        self.connection.execute("BEGIN")
        self.tables()  # the snapshot is taken at the first read

    def tables(self) -> list[Table]:
        found = self.connection.rows("SELECT name FROM main.sqlite_master WHERE type IN ('table', 'view') ORDER BY 1")
        return [Table("main", table, True) for (table,) in found]

    def read_table(self, table: Table, choose: Choose, spool: Path) -> Rows:
        query = f"SELECT * FROM main.{name(table.name)}"
        is_view = self.connection.rows(
            f"SELECT 1 FROM sqlite_master WHERE (type, name) = ('view', {string(table.name)})"
        )
        return self._read(query, choose, spool, copied=bool(is_view))

    def read_query(self, query: str, choose: Choose, spool: Path) -> Rows:
        return self._read(f"SELECT * FROM {subquery(query)}", choose, spool, copied=True)

    def _read(self, query: str, choose: Choose, spool: Path, copied: bool) -> Rows:
        """The rows are gone through twice, so those of a query are first `copied`, lest they differ the second time."""
        run, view, copy = self.connection.execute, '"lemmasql#view"', '"lemmasql#copy"'
        run(f"CREATE TEMP VIEW {view} AS {query}")
        described = self.connection.rows("SELECT name, upper(type) FROM pragma_table_info('lemmasql#view')")
        chosen = [described[index] for index in choose([column for column, _ in described])]
        columns = [f"c{index}" for index in range(len(chosen))]
        # A plus does nothing but hide the declared type, to which a copy would convert the values.
        items = (f"+{name(column)} AS {alias}" for (column, _), alias in zip(chosen, columns, strict=True))
        source = f"(SELECT {', '.join(items)} FROM {view})"
        if copied:
            run(f"CREATE TEMP TABLE {copy} AS SELECT * FROM {source}")
            source = copy
        [held] = self.connection.rows(f"SELECT {', '.join(map(_classes, columns))} FROM {source}")
        forms = [_form(declared, set(classes.split(","))) for (_, declared), classes in zip(chosen, held, strict=True)]
        table = self._fetch(source, dict(zip(columns, forms, strict=True)), spool)
        run(f"DROP VIEW {view}")
        run(f"DROP TABLE IF EXISTS temp.{copy}")
        return Rows(table, [Origin(column, form.is_loose) for (column, _), form in zip(chosen, forms, strict=True)])

    def _fetch(self, source: str, forms: dict[str, Form], spool: Path) -> pyarrow.Table:
        """A first row of examples shows the driver each type, even where a column starts with nulls."""
        schema = pyarrow.schema((column, form.type) for column, form in forms.items())
        examples = ", ".join(EXAMPLES[type] for type in schema.types)
        items = (AS_TEXT.format(column) if form.type == pyarrow.string() else column for column, form in forms.items())

        def checked(batches: pyarrow.RecordBatchReader) -> Iterator[pyarrow.RecordBatch]:
            for batch in batches:
                try:
                    batch.validate(full=True)
                except pyarrow.ArrowInvalid:
                    message = f"cannot {self.connection.doing}: it has text that is not UTF-8"
                    raise failure("bad-encoding", message, "correct the text, or leave its column out") from None
                yield batch.rename_columns(schema.names).cast(schema)

        query = f"SELECT {examples} UNION ALL SELECT {', '.join(items)} FROM {source}"
        return self.connection.stream(query, lambda batches: spooled(checked(batches), schema, spool)).slice(1)


def _classes(column: str) -> str:
    """SQL for the storage classes that a column holds, with `bit` for the integers 0 and 1."""
    kind = f"iif(typeof({column}) = 'integer' AND {column} IN (0, 1), 'bit', typeof({column}))"
    return f"coalesce(group_concat(DISTINCT {kind}), 'null')"


def _form(declared: str, classes: set[str]) -> Form:
    """The values decide. The declared type tells truths from numbers, dates from texts, and types an empty column."""

    def says(*words: str) -> bool:
        return any(word in declared for word in words)

    classes = classes - {"null"}
    if says("CHAR", "CLOB", "TEXT") or (classes and classes <= {"text", "blob"} and declared in ("", "BLOB")):
        return Form(pyarrow.string())
    if says("BOOL") and classes <= {"bit"}:
        return Form(pyarrow.bool_())
    if classes <= {"bit", "integer"} and (classes or says("INT")):
        return Form(pyarrow.int64())
    if classes <= {"real"} and (classes or says("REAL", "FLOA", "DOUB")) and not says("DEC", "NUM", "MONEY"):
        return Form(pyarrow.float64())
    return Form(pyarrow.string(), is_loose=True)
