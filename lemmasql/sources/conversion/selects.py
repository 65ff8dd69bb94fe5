"""The SELECT that reads a source, and raises where a row fails its tests."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from lemmasql.sources.conversion.readings import Cell, Reading
from lemmasql.sources.scan import Scan
from lemmasql.sql import text as sql
from lemmasql.syntax.tree import Column

NO_COLUMNS = f"true AS {sql.PLACEHOLDER}"
FILES = "\0"  # holds their place in a query


class Plan(NamedTuple):
    """`cells` and `readings` have an entry for each column that is not numbered, and in it one for each scan."""

    columns: tuple[Column, ...]
    scans: list[Scan]
    cells: list[list[Cell]]
    readings: list[list[Reading]]
    inferred: bool

    def of_scan(self, index: int) -> Iterator[tuple[Column, Cell, Reading]]:
        read = [column for column in self.columns if not column.numbered]
        for column, cells, readings in zip(read, self.cells, self.readings, strict=True):
            yield column, cells[index], readings[index]

    @property
    def names(self) -> dict[Column, str]:
        return dict(zip(self.columns, map(sql.name, sql.unique(c.name for c in self.columns)), strict=True))

    def numbering(self, query: str) -> str:
        if not any(column.numbered for column in self.columns):
            return query
        items = [f"row_number() OVER () AS {name}" if c.numbered else name for c, name in self.names.items()]
        return f"SELECT {', '.join(items)} FROM {sql.nested(query)}"


def blank_test(plan: Plan, index: int) -> str:
    """An empty row is left out, unless the declaration makes it a row of nulls, or its quotes one of empty texts."""
    scan = plan.scans[index]
    types = [column.type for column, _, _ in plan.of_scan(index)]
    if not scan.has_blank_rows or (not plan.inferred and all(type.nullable for type in types)):
        return ""
    values = [field.value for field in scan.fields]
    every = ", ".join(values)  # DuckDB plans a long conjunction in quadratic time
    is_blank = f"coalesce({every}) IS NULL" if all(type.kind == "text" for type in types) else f"concat({every}) = ''"
    return f"if({values[0]} != '', false, {is_blank})" if values else ""


def select_all(plan: Plan) -> str:
    """Neighbouring files that are read alike share one reader, which is much cheaper than one for each."""

    def shape(index: int) -> str:
        query, file = select(plan, index), plan.scans[index].file
        return query.replace(f"({file},", f"({FILES},") if file else query

    selects = [
        query.replace(FILES, f"[{', '.join(plan.scans[index].file for index in indexes)}]")
        if FILES in query
        else "\nUNION ALL\n".join(query for _ in indexes)
        for query, indexes in groupby(range(len(plan.scans)), shape)
    ]
    return plan.numbering("\nUNION ALL\n".join(selects))


def select(plan: Plan, index: int) -> str:
    """For loading, where a failure is only the signal for a survey.

    The tests ride on one column and reuse the cast values, which costs half as much as a WHERE clause.
    """
    entries, names = list(plan.of_scan(index)), plan.names
    items = [f'"#{position}"' for position in range(len(entries))]
    casts = [f"{reading.value} AS {item}" for (_, _, reading), item in zip(entries, items, strict=True)]
    tested = {at: reading for at, (_, cell, reading) in enumerate(entries) if reading.test and not cell.field.proven}
    if tested:
        quick = {at: reading.quick(items[at]) for at, reading in tested.items()}
        each = [f"CASE WHEN {quick[at]} THEN true ELSE {reading.test} END" for at, reading in tested.items()]
        value = items[min(tested)]
        items[min(tested)] = (
            f"CASE WHEN {' AND '.join(quick.values())} THEN {value} "
            f"WHEN NOT ({' AND '.join(each)}) THEN error('misfit') ELSE {value} END"
        )
    named = [f"{item} AS {names[column]}" for (column, _, _), item in zip(entries, items, strict=True)]
    where = f" WHERE NOT ({blank})" if (blank := blank_test(plan, index)) else ""
    rows = f"SELECT {', '.join(['*', *casts])} FROM {plan.scans[index].relation}{where}"
    return f"SELECT {', '.join(named) or NO_COLUMNS} FROM ({rows})"


def portable_select(plan: Plan, index: int, label: str) -> str | None:
    """For plain DuckDB, where the source may have changed. The tests are in WHERE, so that no query prunes them."""
    relation, names = plan.scans[index].portable, plan.names
    checks = [f"WHEN {blank} THEN false"] if (blank := blank_test(plan, index)) else []
    items = []
    for column, cell, reading in plan.of_scan(index):
        items.append(reading.value if reading.value == names[column] else f"{reading.value} AS {names[column]}")
        checks += _checks(f"{label}, column {column.name}", column, cell, reading)
    separator = "\n    "
    where = f"\nWHERE CASE{separator}{separator.join(checks)}{separator}ELSE true\nEND" if checks else ""
    return relation and f"SELECT{separator}{(',' + separator).join(items) or NO_COLUMNS}\nFROM {relation}{where}"


def _checks(place: str, column: Column, cell: Cell, reading: Reading) -> Iterator[str]:
    field = cell.field
    if not field.written and field.type.kind != "null":
        message = sql.string(f"{place} is no longer {field.sql_type}")
        yield f"WHEN typeof({field.value}) <> {sql.string(field.sql_type)} THEN error({message})"
    if not column.type.nullable:
        yield f"WHEN {reading.text or reading.value} IS NULL THEN error({sql.string(place + ' is empty')})"
    if reading.test:
        message = f"{sql.string(f'{place} does not fit {column.type}: ')} || {cell.raw}"
        yield f"WHEN NOT ({reading.test})\n        THEN error({message})"
