"""The SELECT that reads a source, and raises where a row fails its tests."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from lemmasql.sources.readings import Cell, Reading
from lemmasql.sources.scan import Scan
from lemmasql.sql import text as sql
from lemmasql.syntax.tree import Column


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
    if all(type.kind == "text" for type in types):
        return " AND ".join(f"{field.value} IS NULL" for field in scan.fields)
    return " AND ".join(f"({field.value} IS NULL OR {field.value} = '')" for field in scan.fields)


def select(plan: Plan, index: int) -> str:
    """For loading, where a failure is only the signal for a survey."""
    tests = [
        f"({reading.quick} OR {reading.test})" if reading.quick else f"({reading.test})"
        for _, cell, reading in plan.of_scan(index)
        if reading.test and not cell.field.proven
    ]
    checks = [f"WHEN NOT ({' AND '.join(tests)}) THEN error('misfit')"] if tests else []
    return _select(plan, index, plan.scans[index].relation, checks)


def portable_select(plan: Plan, index: int, label: str) -> str | None:
    """For plain DuckDB, where the source may have changed and nothing of ours is there to look."""
    relation, checks = plan.scans[index].portable, []
    for column, cell, reading in plan.of_scan(index):
        place, field = f"{label}, column {column.name}", cell.field
        if not field.written and field.type.kind != "null":
            message = sql.string(f"{place} is no longer {field.sql_type}")
            checks.append(f"WHEN typeof({field.value}) <> {sql.string(field.sql_type)} THEN error({message})")
        if not column.type.nullable:
            checks.append(f"WHEN {reading.text or reading.value} IS NULL THEN error({sql.string(place + ' is empty')})")
        if reading.test:
            message = f"{sql.string(f'{place} does not fit {column.type}: ')} || {cell.raw}"
            checks.append(f"WHEN NOT ({reading.test})\n        THEN error({message})")
    return relation and _select(plan, index, relation, checks)


def _select(plan: Plan, index: int, relation: str, checks: list[str]) -> str:
    names = plan.names
    items = [
        reading.value if reading.value == names[column] else f"{reading.value} AS {names[column]}"
        for column, _, reading in plan.of_scan(index)
    ] or [f"true AS {sql.PLACEHOLDER}"]
    if blank := blank_test(plan, index):
        checks = [f"WHEN {blank} THEN false", *checks]
    separator = "\n    "
    where = f"\nWHERE CASE{separator}{separator.join(checks)}{separator}ELSE true\nEND" if checks else ""
    return f"SELECT{separator}{(',' + separator).join(items)}\nFROM {relation}{where}"
