"""The SELECT that reads a source, and raises where a row fails its tests."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from lemmasql.sources.conversion.readings import Cell, Reading
from lemmasql.sources.names import sql_names
from lemmasql.sources.scan import Scan
from lemmasql.sql import text as sql
from lemmasql.syntax.tree import Column

NO_COLUMNS = f"true AS {sql.PLACEHOLDER}"
FILE = '"#file"'  # while an input of several files is being checked, the number of each row's file


class Plan(NamedTuple):
    """`cells` and `readings` have an entry for each column that is not numbered, and in it one for each scan."""

    columns: tuple[Column, ...]
    scans: list[Scan]
    cells: list[list[Cell]]
    readings: list[list[Reading]]
    inferred: bool
    has_blank_column: bool = False  # this and the next are as in `Loaded`
    has_lookalikes: bool = False

    def of_scan(self, index: int) -> Iterator[tuple[Column, Cell, Reading]]:
        read = [column for column in self.columns if not column.numbered]
        for column, cells, readings in zip(read, self.cells, self.readings, strict=True):
            yield column, cells[index], readings[index]

    @property
    def names(self) -> dict[Column, str]:
        return dict(zip(self.columns, sql_names(self.columns), strict=True))

    @property
    def file(self) -> str:
        return FILE if len(self.scans) > 1 else "0::BIGINT"

    def numbering(self, query: str, *kept: str) -> str:
        if not any(column.numbered for column in self.columns):
            return query
        items = [f"row_number() OVER () AS {name}" if c.numbered else name for c, name in self.names.items()]
        return f"SELECT {', '.join([*items, *kept])} FROM {sql.nested(query)}"


def blank_test(plan: Plan, index: int, every: str = "") -> str:
    """A condition for the empty rows to leave out. They stay if every column is nullable, or they hold quoted text.

    `every` lists the cells of a row, where they may be other than the scan's fields.
    """
    scan = plan.scans[index]
    types = [column.type for column, _, _ in plan.of_scan(index)]
    if not scan.is_grid or (not plan.inferred and all(type.nullable for type in types)):
        return ""
    values = [field.value for field in scan.fields]
    every = every or ", ".join(values)  # DuckDB plans a long conjunction in quadratic time
    # DuckDB cannot unpack `COLUMNS` under IS NULL.
    has_no_cell = f"coalesce({every}) IS NOT DISTINCT FROM NULL"
    is_blank = has_no_cell if all(type.kind == "text" for type in types) else f"concat({every}) = ''"
    return f"if({values[0]} != '', false, {is_blank})" if values else ""


def select_all(plan: Plan) -> str:
    """Neighbouring files that are read alike share one reader, which is much cheaper than one for each."""

    def shape(index: int) -> object:
        scan = plan.scans[index]
        return _select(plan, index, scan.relation.replace(scan.file, "", 1), "") if scan.file else index

    selects = []
    for _, (first, *others) in groupby(range(len(plan.scans)), shape):
        scan, files = plan.scans[first], ", ".join(plan.scans[index].file for index in (first, *others))
        relation = scan.relation.replace(scan.file, f"[{files}]", 1) if others else scan.relation
        selects.append(_select(plan, first, relation, f"{first} + file_index::INTEGER" if others else str(first)))
    return plan.numbering("\nUNION ALL\n".join(selects), *([FILE] if len(plan.scans) > 1 else []))


def _select(plan: Plan, index: int, relation: str, file_number: str) -> str:
    """Reads one scan. Its error has no detail, since a survey then finds the values at fault.

    All tests are part of one column's expression and reuse the cast values, which costs half as much as WHERE.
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
    rows = f"SELECT {', '.join(['*', *casts, f'{file_number} AS {FILE}'])} FROM {relation}{where}"
    return f"SELECT {', '.join(named) or NO_COLUMNS}{f', {FILE}' if len(plan.scans) > 1 else ''} FROM ({rows})"
