"""Arrow data, and whatever can be had as Arrow: pandas, Polars and DuckDB relations."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from decimal import Context
from math import isnan
from typing import Any

import duckdb
import pyarrow

from lemmasql.errors import DataError, Diagnostic
from lemmasql.sources.conversion.convert import convert
from lemmasql.sources.conversion.readings import decimal_for, digits_of
from lemmasql.sources.names import keys_of, name_key
from lemmasql.sources.readers.tuples import load_tuples
from lemmasql.sources.readers.typed import scan_typed
from lemmasql.sources.scan import Loaded, Request, Scan, reason
from lemmasql.syntax.types import MOST_DIGITS

ARROW_FAULTS = (pyarrow.ArrowException, duckdb.Error, ValueError, TypeError, OverflowError, OSError)


def load_arrow(request: Request, data: Any, table: str) -> Loaded:
    wanted = keys_of(request.columns)
    is_pandas, is_renamed = hasattr(data, "reset_index"), False
    if is_pandas:
        data, is_renamed = _plain_pandas(data, len(wanted))
    try:
        if isinstance(data, duckdb.DuckDBPyRelation) and re.search("UHUGEINT|BIGNUM", str(data.types)):
            # Arrow has no type for these, and DuckDB would hand over their bits as a signed number.
            return load_tuples(request, [dict(zip(data.columns, row, strict=True)) for row in data.fetchall()], table)
        scan = scan_arrow(request, _from_pandas(data) if is_pandas else _as_table(data))
    except ARROW_FAULTS as error:
        if not is_pandas or not data.columns.is_unique:
            raise request.unreadable(error, "cast its columns to plain types, with a name for each") from None
        # Some column mixes types. Reading the frame as tuples either converts it exactly or names the row at fault.
        return load_tuples(request, data.astype(object).where(data.notna(), None).to_dict("records"), table)
    scan.strict, found = True, {name_key(field.name) for field in scan.fields}
    scan.positional = len(wanted) == len(scan.fields) and (wanted.isdisjoint(found) or (is_renamed and wanted != found))
    plan, [rows] = convert(request.workspace.connection, [scan], request.columns, table)
    return Loaded(plan.columns, rows)


def scan_arrow(request: Request, frame: pyarrow.Table) -> Scan:
    wanted = keys_of(request.columns)
    if wanted and wanted <= set(keys := list(map(name_key, frame.column_names))):
        frame = frame.select([index for index, key in enumerate(keys) if key in wanted])
    for field in frame.schema:
        noted = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
        if getattr(field.type, "extension_name", noted) == "pandas.period":
            message = f"column `{field.name}` of {request.label} holds pandas periods, which are stored as mere counts"
            raise request.fault("unreadable-data", message, "convert it with `.astype(str)` or `.dt.to_timestamp()`")
    frame = pyarrow.table(list(map(_within_duckdb, frame.columns)), frame.column_names) if frame.columns else frame
    with request.workspace.connection.cursor() as cursor:  # here an unknown type cannot end the transaction
        cursor.from_arrow(frame.slice(0, 0))
    return scan_typed(request, request.workspace.register(frame), None)


def _within_duckdb(column: pyarrow.ChunkedArray) -> pyarrow.ChunkedArray:
    """Casts what DuckDB would refuse or round. Arrow raises if that would change a value."""
    is_list = pyarrow.types.is_list(column.type) or pyarrow.types.is_large_list(column.type)
    if is_list and pyarrow.types.is_decimal256(column.type.value_type):
        return column.cast(pyarrow.list_(_within_duckdb(column.combine_chunks().flatten()).type))
    if pyarrow.types.is_decimal256(column.type):
        exact = Context(prec=column.type.precision)
        digits = digits_of([value.normalize(exact) for value in column.drop_null().unique().to_pylist()])
        if sum(digits) > MOST_DIGITS:
            raise ValueError(f"a column needs {sum(digits)} digits, and a `decimal` has at most {MOST_DIGITS}")
        type = decimal_for(*digits)
        return column.cast(pyarrow.decimal128(type.precision, type.scale))
    return column.cast(pyarrow.duration("us")) if column.type == pyarrow.duration("ns") else column


def drained(stream: Any) -> pyarrow.Table:
    try:
        return _as_table(stream)
    except ARROW_FAULTS as error:
        raise DataError(Diagnostic("unreadable-data", f"cannot read the stream: {reason(error)}")) from None


def _plain_pandas(data: Any, width: int) -> tuple[Any, bool]:
    """Moves the index into columns, and turns periods and bins into their labels. Also says if it made up a name.

    An index is data if it has a name, or holds labels that the `width` declared columns have room for.
    """
    is_series = data.ndim == 1
    data = data.to_frame() if is_series else data.copy(deep=False)
    has_room, is_renamed = not 0 < width <= len(data.columns), False
    for level, name in reversed(list(enumerate(data.index.names))):
        labels = data.index.get_level_values(level)
        is_copy = not is_series and name in data.columns and labels.tolist() == data[name].to_numpy().tolist()
        if not is_copy and (name is not None or (has_room and labels.dtype.kind not in "iu" and len(labels))):
            is_renamed |= name is None or name in data.columns
            if name is not None and has_room:  # as after `groupby("k")["k"].count()`
                data = data.rename(columns={name: f"{name}_2"})
            if name not in data.columns:
                data.insert(0, f"index_{level}" if name is None else name, labels)
    for index, dtype in enumerate(data.dtypes):
        if str(getattr(dtype, "categories", data.iloc[:0, index]).dtype).startswith(("period", "interval")):
            data.isetitem(index, data.iloc[:, index].astype(object).map(str, na_action="ignore"))
    return data, is_renamed


def _from_pandas(data: Any) -> pyarrow.Table:
    """Arrow converts Python objects to the type of the first, and drops nanoseconds, so such columns are refused."""
    for index, dtype in enumerate(data.dtypes):
        values = data.iloc[:, index].dropna() if str(dtype) == "object" else ()
        classes = set(map(type, values))
        classes = set(_element_classes(values)) if classes & {list, tuple} else classes
        if len(classes) > 1 or (classes - {str} and any(map(_has_nanoseconds, values))):
            raise TypeError("a column mixes types")
    return pyarrow.Table.from_pandas(data, preserve_index=False)


def _element_classes(values: Iterable[Any]) -> Iterator[type]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _element_classes(value)
        elif value is not None and not (isinstance(value, float) and isnan(value)):
            yield type(value)


def _as_table(data: Any) -> pyarrow.Table:
    if isinstance(data, pyarrow.Table):
        return data
    if isinstance(data, duckdb.DuckDBPyRelation):
        return data.to_arrow_table()
    chunks = pyarrow.chunked_array(data if hasattr(data, "__arrow_c_stream__") else [pyarrow.array(data)])
    is_table = pyarrow.types.is_struct(chunks.type)
    return pyarrow.Table.from_struct_array(chunks) if is_table else pyarrow.table([chunks], ["0"])


def _has_nanoseconds(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_nanoseconds, value))
    return bool(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0))
