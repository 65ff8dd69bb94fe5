"""Arrow data, and whatever can be had as Arrow: pandas, Polars and DuckDB relations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow

from lemmasql.errors import DataError, Diagnostic
from lemmasql.sources.conversion.convert import convert
from lemmasql.sources.names import name_key
from lemmasql.sources.readers.tuples import load_tuples
from lemmasql.sources.readers.typed import scan_typed
from lemmasql.sources.scan import Request, reason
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
ARROW_FAULTS = (pyarrow.ArrowException, duckdb.Error, ValueError, TypeError, OverflowError, OSError)


def load_arrow(request: Request, data: Any, table: str) -> tuple[tuple[Column, ...], int]:
    wanted = {name_key(column.name) for column in request.columns or () if not column.numbered}
    if is_pandas := hasattr(data, "reset_index"):
        data = _plain_pandas(data)
    try:
        frame = _from_pandas(data) if is_pandas else _as_table(data)
        if wanted and wanted <= set(keys := list(map(name_key, frame.column_names))):
            frame = frame.select([index for index, key in enumerate(keys) if key in wanted])
        with request.workspace.connection.cursor() as cursor:  # where an unknown type cannot end the transaction
            cursor.from_arrow(frame.slice(0, 0))
    except ARROW_FAULTS as error:
        if not is_pandas or not data.columns.is_unique:
            raise request.unreadable(error, "cast its columns to plain types, with a name for each") from None
        # Some column mixes types, and the way of tuples names the row.
        return load_tuples(request, data.astype(object).where(data.notna(), None).to_dict("records"), table)
    scan = scan_typed(request, _register(request, _in_utc(frame)), None)
    scan.strict = True
    scan.positional = len(wanted) == len(scan.fields) and wanted.isdisjoint(map(name_key, frame.column_names))
    plan, rows = convert(request.workspace.connection, [scan], request.columns, table)
    return plan.columns, rows


def drained(stream: Any) -> pyarrow.Table:
    try:
        return _as_table(stream)
    except ARROW_FAULTS as error:
        raise DataError(Diagnostic("unreadable-data", f"cannot read the stream: {reason(error)}")) from None


def _plain_pandas(data: Any) -> Any:
    """An index is data only if it has a name. Periods and bins are their labels, not their inner numbers."""
    data = data.to_frame() if data.ndim == 1 else data
    data = data.reset_index([name for name in data.index.names if name and name not in data.columns])
    for index, dtype in enumerate(data.dtypes):
        if str(getattr(dtype, "categories", data.iloc[:0, index]).dtype).startswith(("period", "interval")):
            data.isetitem(index, data.iloc[:, index].astype(object).map(str, na_action="ignore"))
    return data


def _from_pandas(data: Any) -> pyarrow.Table:
    """Arrow would bend the values of a mixed column to fit its first, and so cut a time down to its day."""
    for index, dtype in enumerate(data.dtypes):
        if str(dtype) == "object" and len(set(map(type, data.iloc[:, index].dropna()))) > 1:
            raise TypeError("a column mixes types")
    return pyarrow.Table.from_pandas(data, preserve_index=False)


def _as_table(data: Any) -> pyarrow.Table:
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


def _in_utc(frame: pyarrow.Table) -> pyarrow.Table:
    """Arrow keeps an aware time in UTC, so its zone can simply be dropped."""
    for index, field in enumerate(frame.schema):
        if getattr(field.type, "tz", None):
            frame = frame.set_column(index, field.name, frame[index].cast(pyarrow.timestamp(field.type.unit)))
    return frame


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
