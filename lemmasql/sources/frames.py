"""Arrow data, and whatever can be had as Arrow: pandas, Polars and DuckDB relations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow

from lemmasql.sources.conversion import convert
from lemmasql.sources.names import name_key
from lemmasql.sources.scan import Request
from lemmasql.sources.tuples import load_tuples
from lemmasql.sources.typed import scan_typed
from lemmasql.syntax.tree import Column, Value

ARROW_TYPES = {
    "int": pyarrow.int64(),
    "int32": pyarrow.int32(),
    "uint32": pyarrow.uint32(),
    "float": pyarrow.float64(),
    "float32": pyarrow.float32(),
    "text": pyarrow.large_string(),
    "bool": pyarrow.bool_(),
    "date": pyarrow.date32(),
    "timestamp": pyarrow.timestamp("us"),
}


def load_arrow(request: Request, data: Any, table: str) -> tuple[tuple[Column, ...], int]:
    is_pandas = hasattr(data, "itertuples")
    if is_pandas:  # an index is data only if it has a name
        data = data.reset_index([name for name in data.index.names if name and name not in data.columns])
    try:
        frame = _as_table(data, is_pandas)
        with request.workspace.connection.cursor() as cursor:  # where an unknown type cannot end the transaction
            cursor.from_arrow(frame.slice(0, 0))
    except (pyarrow.ArrowException, duckdb.Error, ValueError, TypeError, OverflowError, OSError) as error:
        if not is_pandas or not data.columns.is_unique:
            raise request.unreadable(error) from None
        # Some column mixes types, and the way of tuples names the row.
        return load_tuples(request, data.astype(object).where(data.notna(), None).to_dict("records"), table)
    scan = scan_typed(request, _register(request, frame), None)
    wanted = {name_key(column.name) for column in request.columns or () if not column.numbered}
    scan.strict = True
    scan.positional = len(wanted) == len(scan.fields) and wanted.isdisjoint(map(name_key, frame.column_names))
    plan, rows = convert(request.workspace.connection, [scan], request.columns, table)
    return plan.columns, rows


def _as_table(data: Any, is_pandas: bool) -> pyarrow.Table:
    """A stream can be read only once, and is read more often if it has a fault."""
    if is_pandas:
        return pyarrow.Table.from_pandas(data, preserve_index=False)
    if isinstance(data, pyarrow.Table):
        return data
    if isinstance(data, duckdb.DuckDBPyRelation):
        return data.to_arrow_table()
    chunks = pyarrow.chunked_array(data if hasattr(data, "__arrow_c_stream__") else [pyarrow.array(data)])
    return (
        pyarrow.Table.from_struct_array(chunks)
        if pyarrow.types.is_struct(chunks.type)
        else pyarrow.table([chunks], ["0"])
    )


def register_columns(request: Request, columns: Sequence[Column], values: Sequence[Sequence[Value]]) -> str:
    arrays = {
        str(index): pyarrow.array(
            column_values,
            ARROW_TYPES.get(column.type.kind) or pyarrow.decimal128(column.type.precision, column.type.scale),
        )
        for index, (column, column_values) in enumerate(zip(columns, values, strict=True))
    }
    return _register(request, pyarrow.table(arrays))


def _register(request: Request, frame: pyarrow.Table) -> str:
    workspace, name = request.workspace, request.workspace.new_name()
    workspace.connection.register(name, frame)
    workspace.callback(workspace.connection.unregister, name)
    return name
