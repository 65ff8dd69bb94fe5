"""The query with which a compiled script reads an input, on plain DuckDB and after its source may have changed.

The tests are in WHERE clauses, so that they run even when a query uses none of the columns.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lemmasql.sources.conversion.selects import NO_COLUMNS, Plan, blank_test
from lemmasql.sources.conversion.totals import ADVICE, TOTALS, helper_columns
from lemmasql.sources.paths import pattern_in
from lemmasql.sources.scan import Scan
from lemmasql.sql import text as sql
from lemmasql.syntax.tree import Source


def portable_query(plan: Plan, groups: Sequence[tuple[Source, list[Scan]]]) -> str | None:
    """A pattern is kept if its files are read alike and by name. Otherwise the query insists on the same files."""
    if not all(scan.portable for scan in plan.scans):
        return None
    selects: list[str] = []
    indexes = iter(range(len(plan.scans)))
    for source, scans in groups:
        label = "the query" if source.kind == "sql" else source.location
        texts = [_select(plan, next(indexes), label) for _ in scans]
        if source.kind == "file" and not (source.folder / source.location).expanduser().exists():
            pattern = sql.string(pattern_in(source.folder, source.location))
            alike = {text.replace(scan.portable_file, pattern) for scan, text in zip(scans, texts, strict=True)}
            if len(alike) == 1 and all(scan.portable_file for scan in scans):
                texts = list(alike)
            else:
                message = sql.string(f"{label} matches other files than when it was compiled")
                check = f"if((SELECT count(*) FROM glob({pattern})) = {len(scans)}, true, error({message}))"
                texts[0] = f"FROM {sql.nested(texts[0])}\nWHERE {check}"
        selects += texts
    return plan.numbering("\nUNION ALL\n".join(f"({text})" if len(selects) > 1 else text for text in selects))


def _select(plan: Plan, index: int, label: str) -> str:
    scan, names = plan.scans[index], plan.names
    values = {names[column]: reading.value for column, _, reading in plan.of_scan(index)}
    items = [name if value == name else f"{value} AS {name}" for name, value in values.items()] or [NO_COLUMNS]
    may_have_total = scan.is_grid and "footer" not in scan.request.options
    helpers = helper_columns(plan, index, "filename") if may_have_total else []
    checks = "".join(f"\n    {check}" for check in _checks(plan, index, label))
    query = "SELECT\n    " + ",\n    ".join([*items, *helpers]) + f"\nFROM {scan.portable}"
    query += f"\nWHERE CASE{checks}\n    ELSE true\nEND" if checks else ""
    if not may_have_total:
        return query
    message = sql.string(f"the last row of {label} looks like a total: {ADVICE}")
    return (
        f"WITH cells AS MATERIALIZED {sql.nested(query)}\nSELECT {', '.join(values) or NO_COLUMNS} FROM cells\n"
        f"WHERE if(EXISTS {sql.nested(TOTALS)},\n    error({message}), true)"
    )


def _checks(plan: Plan, index: int, label: str) -> Iterator[str]:
    for problem, condition in plan.scans[index].changed.items():
        yield f"WHEN {condition}\n        THEN error({sql.string(f'{label} {problem}')})"
    if blank := blank_test(plan, index):
        yield f"WHEN {blank} THEN false"
    for column, cell, reading in plan.of_scan(index):
        place = f"{label}, column {column.name}"
        if cell.field.changed:
            yield f"WHEN {cell.field.changed} THEN error({sql.string(f'{place} is no longer of the same type')})"
        if not column.type.nullable:
            yield f"WHEN {reading.text or reading.value} IS NULL THEN error({sql.string(place + ' is empty')})"
        if reading.test:
            message = f"{sql.string(f'{place} does not fit {column.type}: ')} || {cell.raw}"
            yield f"WHEN NOT ({reading.test})\n        THEN error({message})"
