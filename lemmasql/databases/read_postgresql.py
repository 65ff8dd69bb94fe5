"""Reads from PostgreSQL.

The driver alone would change some values: it flattens an array of several dimensions, wraps an infinite date round to
a finite one, gives `money` in cents, and leaves enums and ranges as bytes. So the query first casts each column to a
type that arrives whole.
"""

from __future__ import annotations

from pathlib import Path

import pyarrow
from pyarrow import compute

from lemmasql.databases.adbc import SERVER_SETTINGS, Connection, name
from lemmasql.databases.address import Address, Table, failure
from lemmasql.databases.reading import Choose, Origin, Reader, Rows, spooled, subquery

UNCHANGED = {"bool", "int2", "int4", "int8", "float4", "float8", "numeric", "text", "varchar"}
TIMES = {"date", "timestamp", "timestamptz"}
CASTS = {"money": "numeric", "oid": "int8"}  # every other type is read as text
DAYS_TO_2000 = 10_957  # PostgreSQL counts from 2000, and Arrow from 1970

TABLES = """
SELECT nspname::text, relname::text, coalesce(pg_table_is_visible(pg_class.oid), nspname = current_schema())
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') ORDER BY nspname IN ('pg_catalog', 'information_schema'), 1, 2
"""
# A snapshot does not protect a table from TRUNCATE, nor from another taking its name: it would just seem empty. We
# hold a lock on each table that we have read. Our snapshot of pg_class shows it as it was, and the functions as it is.
REPLACED = """
SELECT now.name FROM pg_locks
CROSS JOIN pg_identify_object('pg_class'::regclass, relation, 0) AS now
LEFT JOIN pg_class AS was ON was.oid = relation
WHERE pid = pg_backend_pid() AND locktype = 'relation' AND now.schema != 'pg_catalog'
AND now.type IN ('table', 'materialized view')
AND (quote_ident(was.relname), was.relfilenode) IS DISTINCT FROM (now.name, coalesce(pg_relation_filenode(relation), 0))
"""


class PostgresqlReader(Reader):
    connection: Connection

    def __init__(self, address: Address) -> None:
        self.connection = Connection(address, f"read {address.label}")

    def begin(self) -> None:
        self.connection.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {SERVER_SETTINGS}")

    def tables(self) -> list[Table]:
        return [Table(*row) for row in self.connection.rows(TABLES)]

    def read_table(self, table: Table, choose: Choose, spool: Path) -> Rows:
        return self._read(f"{name(table.schema)}.{name(table.name)}", choose, spool)

    def read_query(self, query: str, choose: Choose, spool: Path) -> Rows:
        """The query is first checked as it was written, so that a syntax error speaks of that text."""
        if not self.connection.describe(query):
            raise failure("bad-query", f"cannot {self.connection.doing}: it must be a single SELECT, with columns")
        return self._read(subquery(query), choose, spool)

    def _read(self, relation: str, choose: Choose, spool: Path) -> Rows:
        described = self.connection.describe(f"SELECT * FROM {relation} AS source")
        if not described:
            raise failure("database", f"cannot {self.connection.doing}: it has no columns")
        source = f"{relation} AS source({', '.join(f'c{index}' for index in range(len(described)))})"
        fields = {f"c{index}": described.field(index) for index in choose(described.names)}
        types = self._types(fields, source)
        arrays = [column for column, type in types.items() if type.endswith("[]")]
        items = [_cast(column, type) for column, type in types.items()]
        items += [f"array_ndims({column}) > 1" for column in arrays]
        array_names = [fields[column].name for column in arrays]

        def spool_all(batches: pyarrow.RecordBatchReader) -> pyarrow.Table:
            types = map(_plain_type, batches.schema.types)
            schema = pyarrow.schema(zip(fields, types, strict=False))
            return spooled((self._checked(batch, schema, array_names) for batch in batches), schema, spool)

        table = self.connection.stream(f"SELECT {', '.join(items)} FROM {source}", spool_all)
        for (replaced,) in self.connection.rows(REPLACED):
            message = f"cannot {self.connection.doing}: {replaced} was truncated or replaced while the inputs were read"
            raise failure("changed-table", message, "run again")
        return Rows(table, [_origin(field, types[column]) for column, field in fields.items()])

    def _types(self, fields: dict[str, pyarrow.Field], source: str) -> dict[str, str]:
        """The name of each column's type, as in `int4` or `uuid[]`. A domain counts as the type that it narrows."""
        listed = ", ".join(f"({index}, pg_typeof(coalesce({column}, NULL)))" for index, column in enumerate(fields))
        found = self.connection.rows(
            "SELECT coalesce(element.typname || '[]', own.typname::text)\n"
            f"FROM (SELECT) AS one LEFT JOIN (SELECT {', '.join(fields)} FROM {source} LIMIT 0) AS source ON true\n"
            f"CROSS JOIN LATERAL (VALUES {listed}) AS listed(position, type)\n"
            "JOIN pg_type AS own ON own.oid = type LEFT JOIN pg_type AS element ON element.typarray = type\n"
            "ORDER BY position"
        )
        return {column: type for column, (type,) in zip(fields, found, strict=True)}

    def _checked(self, batch: pyarrow.RecordBatch, schema: pyarrow.Schema, arrays: list[str]) -> pyarrow.RecordBatch:
        """After the columns of `schema`, the batch says of each array whether it has several dimensions."""
        for array, is_nested in zip(arrays, batch.columns[len(schema) :], strict=True):
            if is_nested.true_count:
                message = f"cannot {self.connection.doing}: column `{array}` has an array of several dimensions"
                raise failure("bad-value", message, "leave the column out, or cast it to text in a `from sql` query")
        try:
            return pyarrow.record_batch(list(map(_plain, batch.columns[: len(schema)])), schema=schema)
        except OverflowError:
            message = f"cannot {self.connection.doing}: a timestamp is after the year 294246"
            raise failure("bad-value", message, "write 'infinity' for an open end") from None


def _cast(column: str, type: str) -> str:
    element = type.removesuffix("[]")
    if element in UNCHANGED | TIMES:
        return column
    if type == "inet":  # a cast would add /32 to a single address
        return f"abbrev({column})"
    return f"{column}::{CASTS.get(element, 'text')}{type.removeprefix(element)}"


def _origin(field: pyarrow.Field, type: str) -> Origin:
    """A NUMERIC's modifier is 4 more than its precision and scale, in 16 bits each, or -1 if it declares none."""
    if type.removesuffix("[]") not in ("numeric", "money"):
        return Origin(field.name)
    modifier = int((field.metadata or {}).get(b"POSTGRESQL:typmod", -1))
    precision, scale = divmod(modifier - 4, 1 << 16)
    return Origin(field.name, is_numeric=True, digits=(precision, scale) if 0 <= scale <= precision else None)


def _plain_type(type: pyarrow.DataType) -> pyarrow.DataType:
    if pyarrow.types.is_list(type):
        return pyarrow.list_(_plain_type(type.value_type))
    return pyarrow.timestamp("us") if pyarrow.types.is_timestamp(type) else getattr(type, "storage_type", type)


def _plain(values: pyarrow.Array) -> pyarrow.Array:
    """Drops extension types and the zone, which is always UTC, and gives infinities as DuckDB has them."""
    if pyarrow.types.is_list(values.type):
        return pyarrow.ListArray.from_arrays(values.offsets, _plain(values.values), mask=values.is_null())
    if pyarrow.types.is_date(values.type):
        return _with_infinities(values.view(pyarrow.int32()), DAYS_TO_2000).view(values.type)
    if pyarrow.types.is_timestamp(values.type):
        return _with_infinities(values.view(pyarrow.int64()), DAYS_TO_2000 * 86_400 * 10**6).view("timestamp[us]")
    return getattr(values, "storage", values)


def _with_infinities(numbers: pyarrow.Array, shift: int) -> pyarrow.Array:
    """PostgreSQL's infinities are the least and greatest integers. The driver adds `shift` to them like any others,
    so the greatest wraps round to just below the least, as does a timestamp that is too late for Arrow.
    """
    greatest = 2 ** (numbers.type.bit_width - 1) - 1
    past = -greatest - 1 + shift
    future = past - 1
    least = compute.min(numbers).as_py()
    if least is None or least > past:
        return numbers
    if least < future:
        raise OverflowError
    for arrived, meant in ((future, greatest), (past, -greatest)):
        numbers = compute.if_else(compute.equal(numbers, arrived), pyarrow.scalar(meant, numbers.type), numbers)
    return numbers
