"""The rows that a query gave."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from lemmasql.engine.database import open_scratch, worded
from lemmasql.engine.options import Options
from lemmasql.errors import DataError, Diagnostic, counted
from lemmasql.syntax import types
from lemmasql.syntax.tree import Column

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation


def _length_of_time(value: Any) -> Any:
    """A `timedelta` holds no months."""
    rest = timedelta(days=value.days, microseconds=value.nanoseconds // 1000)
    return f"{value.months} months {rest or ''}".rstrip() if value.months else rest


def _python_values(column: Any) -> list[Any]:
    """Python has no date outside the years 1 to 9999, so such a date is given as text, as DuckDB's own client does."""
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError):
        import duckdb
        import pyarrow

        with duckdb.connect() as connection:
            return [value for (value,) in connection.from_arrow(pyarrow.table({"value": column})).fetchall()]


# Arrow has the widest whole numbers as decimals, and intervals as triples.
FROM_ARROW: dict[str, Callable[[Any], Any]] = {"HUGEINT": int, "UHUGEINT": int, "INTERVAL": _length_of_time}


class Result:
    """A snapshot: later commits do not change it, and it outlives its connection."""

    def __init__(self, relation: DuckDBPyRelation, columns: Sequence[str] | None = None) -> None:
        self.columns = list(relation.columns if columns is None else columns)
        self._converters = {
            n: FROM_ARROW[type] for n, type in enumerate(map(str, relation.types)) if type in FROM_ARROW
        }
        self.warnings: list[Diagnostic] = []
        table = relation.to_arrow_table()
        self._table = table.rename_columns(self.columns) if self.columns else table

    def rows(self, limit: int | None = None) -> list[tuple[Any, ...]]:
        """A goal or relation with no columns has one empty row if it holds."""
        table = self._table.slice(0, limit)
        columns = [_python_values(column) for column in table.columns[: len(self.columns)]]
        for position, convert in self._converters.items():
            columns[position] = [value if value is None else convert(value) for value in columns[position]]
        return list(zip(*columns, strict=True)) if columns else [()] * table.num_rows

    def with_first_column(self, name: str, value: int) -> Result:
        """The same rows, each with the value in front."""
        import pyarrow

        wider = copy(self)
        wider.columns, wider._converters = [name, *self.columns], {n + 1: read for n, read in self._converters.items()}
        wider._table = self._table.add_column(0, name, pyarrow.repeat(value, len(self)))
        return wider

    def render(self, format: str, stream: BinaryIO) -> list[Diagnostic]:
        """Writes the rows in their order to the stream, as `csv`, `tsv`, `json` or `jsonl`, and gives the warnings."""
        from lemmasql.sources import Export, render

        # Only floats are written in a way of their own, and lists and structs in another.
        special = {"list": types.list_of(types.TEXT), "struct": types.list_of(types.TEXT), "double": types.FLOAT}
        with open_scratch(Options()) as connection, worded("writing the results"):
            connection.register("shown", self._table.rename_columns([f"c{n}" for n in range(self._table.num_columns)]))
            column_types = (special.get(type.id, types.TEXT) for type in connection.table("shown").types)
            export = Export("FROM shown", tuple(map(Column, self.columns, column_types)), Path(), format)
            return render(connection, export, stream)

    def arrow(self) -> Any:
        return self._table

    def df(self) -> Any:
        """Whole numbers with nulls among them are `Int64`, since as floats they could lose digits."""
        pandas = _library("pandas")
        try:
            frame = self._table.to_pandas()
        except (OverflowError, ValueError):  # a date is beyond Python's years, and `datetime64` has room for it
            frame = self._table.to_pandas(date_as_object=False)
        for position, column in enumerate(self._table.columns):
            if column.null_count and str(column.type) == "int64":
                frame.isetitem(position, pandas.Int64Dtype().__from_arrow__(column))
        return frame

    def pl(self) -> Any:
        return _library("polars").from_arrow(self._table)

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return self._table.__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.rows())

    def _repr_html_(self) -> str:
        from lemmasql.display import MOST_SHOWN, html_table

        return html_table(self.columns, self.rows(MOST_SHOWN), len(self))

    def __repr__(self) -> str:
        return f"<Result ({', '.join(self.columns)}): {counted(len(self), 'row')}>"


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise DataError(Diagnostic("missing-library", f"{name} is not installed", help=f"pip install {name}")) from None
