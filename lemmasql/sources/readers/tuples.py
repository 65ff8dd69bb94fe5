"""Rows of Python values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from lemmasql.errors import counted, did_you_mean
from lemmasql.sources.conversion.faults import allow_null
from lemmasql.sources.conversion.python_values import RANGES, exact_number, exactly, plain
from lemmasql.sources.conversion.readings import decimal_for, digits_of
from lemmasql.sources.names import column_name, sql_names
from lemmasql.sources.scan import Loaded, Request, shown
from lemmasql.sql import text as sql
from lemmasql.syntax import types
from lemmasql.syntax.limits import DEEPEST_VALUE
from lemmasql.syntax.show import show_value
from lemmasql.syntax.tree import Column, Value
from lemmasql.syntax.types import Type
from lemmasql.syntax.values import Record, is_field_name

MOST_INLINE = 500  # values; Arrow is quicker for more
LONGEST_INLINE = 1_000_000  # characters of text in one statement, of which DuckDB's parser makes several copies
NATURAL = {
    bool: types.BOOL,
    int: types.INT,
    float: types.FLOAT,
    Decimal: types.DECIMAL,
    str: types.TEXT,
    datetime: types.TIMESTAMP,
    date: types.DATE,
}


def load_tuples(request: Request, data: object, table: str) -> Loaded:
    loaded, values = _checked_values(request, data)
    parts = [(values, loaded.rows)]
    if 0 < loaded.rows * len(values) <= MOST_INLINE and _has_long_texts(values):
        parts = [([[cell] for cell in row], 1) for row in zip(*values, strict=True)]
    for number, (part, rows) in enumerate(parts):
        start = f"INSERT INTO {table}" if number else f"CREATE TEMP TABLE {table} AS"
        request.workspace.connection.execute(f"{start} {_query(request, loaded.columns, part, rows)}")
    return loaded


def are_inline(data: object, columns: Sequence[Column] | None) -> bool:
    """Whether the query for these rows spells them out, and so needs nothing of its workspace."""
    if not isinstance(data, list | tuple) or columns is None:
        return False
    return len(data) * len(columns) <= MOST_INLINE and not _has_long_texts(data)


def _has_long_texts(groups: Iterable[Any]) -> bool:
    """Each group is a dictionary of values, a sequence of them, or a single one."""
    listed = (list(group.values()) if isinstance(group, dict) else group for group in groups)
    values = (value for group in listed for value in (group if isinstance(group, list | tuple) else [group]))
    return sum(len(value) for value in values if isinstance(value, str)) > LONGEST_INLINE


def tuples_query(request: Request, data: object) -> tuple[Loaded, str]:
    loaded, values = _checked_values(request, data)
    only_row = tuple(column[0] for column in values) if loaded.rows == 1 else None
    return loaded._replace(only_row=only_row), _query(request, loaded.columns, values, loaded.rows)


def _checked_values(request: Request, data: object) -> tuple[Loaded, list[Sequence[Value]]]:
    """The values come column by column."""
    if not isinstance(data, Iterable) or isinstance(data, str | bytes | Mapping):
        message = f"{request.label} must be rows, and is of type {type(data).__name__}"
        raise request.fault("bad-data", message, "pass a list of tuples, such as [(1, 2)], or a data frame")
    given = list(data)
    declared = _columns_found(request, given) if request.columns is None else request.columns
    names = [column.name for column in declared if not column.numbered]
    rows = [
        row if type(row) is tuple and len(row) == len(names) else _row(request, number, row, names)
        for number, row in enumerate(given, 1)
    ]
    read = iter(zip(*rows, strict=True) if rows else [()] * len(names))
    checked = [_checked(request, c, range(1, len(rows) + 1) if c.numbered else next(read)) for c in declared]
    columns = tuple(column for column, _ in checked)
    return Loaded(columns, len(rows)), [values for _, values in checked]


def _columns_found(request: Request, rows: list[Any]) -> tuple[Column, ...]:
    if not rows:
        raise request.fault("bad-data", f"{request.label} has no rows to take columns from", "declare its columns")
    first = rows[0]
    width = len(first) if isinstance(first, tuple | list) else 1
    headings = first if isinstance(first, Mapping) else getattr(first, "_fields", [""] * width)
    return tuple(map(Column, sql.unique(column_name(str(heading), index) for index, heading in enumerate(headings))))


def _row(request: Request, number: int, row: Any, names: list[str]) -> Sequence[Any]:
    if isinstance(row, Mapping):
        keyed = {column_name(str(key), index): value for index, (key, value) in enumerate(row.items())} | dict(row)
        for name in names:
            if name not in keyed:
                help = did_you_mean(name, map(str, row), "give None for a missing value")
                raise request.fault("missing-column", f"{request.label}, row {number} has no key `{name}`", help)
        return [keyed[name] for name in names]
    if getattr(row, "ndim", 0) or getattr(getattr(row, "dtype", None), "names", None):
        row = tuple(row)  # NumPy's `tolist` would turn nanosecond times into integers
    values = row if isinstance(row, tuple | list) else (row,)
    if len(values) != len(names):
        message = f"{request.label}, row {number} has {counted(len(values), 'value')}, not {len(names)}"
        raise request.fault("bad-row", message, f"each row is a tuple: ({', '.join(names)})")
    return values


def _checked(request: Request, column: Column, values: Sequence[Any]) -> tuple[Column, Sequence[Value]]:
    classes = set(map(type, values))
    if not classes <= {*NATURAL, type(None)}:
        values = list(map(plain, values))
        classes = set(map(type, values))
    wanted = types.INT if column.numbered else _infer(values) if column.type == types.UNKNOWN else column.type
    column = column._replace(type=(wanted := _with_digits(wanted, values)))
    if classes == {int} and (room := RANGES.get(wanted.kind)) and min(values) in room and max(values) in room:
        return column, values
    if classes == {str} and wanted.kind == "text" and "".join(values).isascii():
        return column, values
    converted = [None if value is None else exactly(value, wanted) for value in values]
    for number, (value, result) in enumerate(zip(values, converted, strict=True), 1):
        if result is None and (value is not None or not wanted.nullable):
            place = f"{request.label}, row {number}, column `{column.name}`"
            if value is None:
                raise request.fault("missing-value", f"{place} is None", allow_null(column))
            message = f"{place}: {_written(value)} does not fit `{wanted.required}`"
            raise request.fault("bad-value", message, "convert it first")
    return column, converted


def _with_digits(type: Type, values: Sequence[Any]) -> Type:
    if type.required != types.DECIMAL:
        return type
    numbers = [exact for value in values if (exact := exact_number(value)) is not None]
    return decimal_for(*digits_of(numbers)).or_null(type.nullable)


def _written(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 999:  # Python refuses to print very long integers
        return "a huge number"
    if isinstance(value, Decimal | date):
        return shown(str(value))
    try:
        return shown(show_value(value) if isinstance(value, Record) else repr(value))
    except RecursionError:
        return "a value that nests so deeply"


def _infer(values: Sequence[Any], level: int = 0) -> Type:
    """The widest type of a column of numbers or times, or else that of its first value."""
    found = dict.fromkeys(type(value) for value in values if value is not None)
    classes = [datetime if issubclass(own, datetime) else own for own in found]  # pandas has a class of its own
    if classes and set(classes) <= {list, tuple} and level < DEEPEST_VALUE:
        elements = [plain(element) for value in values for element in value or ()]
        return types.list_of(_infer_part(elements, level)).or_null(any(value is None for value in values))
    if classes and set(classes) <= {dict, Record} and level < DEEPEST_VALUE:
        records = [value for value in values if value is not None]
        if records[0] and all(isinstance(name, str) and is_field_name(name) for name in records[0]):
            columns = {name: [plain(record.get(name)) for record in records] for name in sorted(records[0])}
            fields = tuple((name, _infer_part(parts, level)) for name, parts in columns.items())
            return types.RecordType(fields, nullable=len(records) < len(values))
    if set(classes) <= {int, Decimal, float} or set(classes) <= {date, datetime}:
        classes = [widest for widest in (float, Decimal, int, datetime, date) if widest in classes]
    return NATURAL.get(classes[0] if classes else str, types.TEXT).or_null(any(value is None for value in values))


def _infer_part(parts: Sequence[Any], level: int) -> Type:
    return _with_digits(_infer(parts, level + 1), parts) if any(part is not None for part in parts) else types.NULL


def _query(request: Request, columns: Sequence[Column], values: list[Sequence[Value]], count: int) -> str:
    names = sql_names(columns)
    items = [f"{name}::{sql.type_name(column.type)} AS {name}" for name, column in zip(names, columns, strict=True)]
    if not columns:
        items, rows = [f"true AS {sql.PLACEHOLDER}"], f"range({count})"
    elif count * len(columns) <= MOST_INLINE:
        literals = [[sql.typed_literal(v, c.type) for v in vs or [None]] for c, vs in zip(columns, values, strict=True)]
        tuples = ", ".join(f"({', '.join(row)})" for row in zip(*literals, strict=True))
        rows = f"(VALUES {tuples}) AS given({', '.join(names)}){'' if count else ' WHERE false'}"
    else:
        import pyarrow

        # An empty result from DuckDB tells which Arrow type stands for each of the SQL types.
        empty = ", ".join(f"NULL::{sql.type_name(c.type)} AS c{n}" for n, c in enumerate(columns))
        schema = request.workspace.connection.sql(f"SELECT {empty}").to_arrow_table().schema
        frame = pyarrow.table(list(map(pyarrow.array, values, schema.types)), schema=schema)
        rows = f"{request.workspace.register(frame)} AS given({', '.join(names)})"
    return f"SELECT {', '.join(items)} FROM {rows}"
