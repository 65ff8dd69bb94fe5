"""The query with which a compiled script reads an input, on plain DuckDB and after its source may have changed.

The tests are in WHERE clauses, so that they run even when a query uses none of the columns.
"""

from __future__ import annotations

import glob
import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from lemmasql.sources.conversion.selects import NO_COLUMNS, Plan, blank_test
from lemmasql.sources.conversion.totals import ADVICE, TOTALS, described, line_of
from lemmasql.sources.scan import Locate, Scan
from lemmasql.sql import text as sql
from lemmasql.sql.macros import Macro, Macros
from lemmasql.sql.select import aliased, union
from lemmasql.sql.site import Site
from lemmasql.syntax.tree import Source

EMPTY, LINE = "lemmasql_empty", "lemmasql_line"
Groups = Sequence[tuple[Source, list[Scan]]]


def portable_query(plan: Plan, groups: Groups) -> Callable[[Site], str] | None:
    return partial(_query, plan, groups) if all(scan.portable for scan in plan.scans) else None


def _query(plan: Plan, groups: Groups, site: Site) -> str:
    selects: list[str] = []
    for source, scans in groups:
        first = plan.scans.index(scans[0])
        selects += _of_source(plan, range(first, first + len(scans)), source, site)
    return plan.numbering(union(selects))


def _of_source(plan: Plan, indexes: range, source: Source, site: Site) -> list[str]:
    """A pattern is kept if its files are read alike and by name. Otherwise the query insists on the same files."""
    named = source.database or source.location
    # A path that an option gave, and not the rules, says nothing about the machine that the SQL is for.
    is_written = named in source.span.document.text
    label = "the query" if source.kind == "sql" else source.location if is_written else Path(source.location).name

    def locate(path: Path, pattern: str = "") -> str:
        if os.path.isabs(pattern) or pattern.startswith("~"):
            return sql.string(pattern)
        if is_written and named.startswith("~/") and path.is_relative_to(Path.home()):
            place = f"~/{path.relative_to(Path.home()).as_posix()}"
        else:
            place = str(path) if is_written and os.path.isabs(named) else site.path(path)
        return sql.string(posixpath.join("" if place == "." else glob.escape(place), pattern).removesuffix("/"))

    if source.kind != "file" or (source.folder / source.location).expanduser().exists():
        return [_select(plan, index, label, locate, site) for index in indexes]
    every = locate(source.folder, source.location)

    def as_pattern(index: int, site: Site) -> str:
        return _select(plan, index, label, lambda path, pattern="": every, site, is_pattern=True)

    trial = Site(Macros(inline=True))
    if (
        all(_takes_pattern(plan.scans[index]) for index in indexes)
        and len({as_pattern(n, trial) for n in indexes}) == 1
    ):
        return [as_pattern(indexes[0], site)]
    first, *others = (_select(plan, index, label, locate, site) for index in indexes)
    message = sql.string(f"{label} matches other files than when it was compiled")
    check = f"if((SELECT count(*) FROM glob({every})) = {len(indexes)}, true, error({message}))"
    return [f"FROM {sql.nested(first)}\n{sql.where([check])}", *others]


def _takes_pattern(scan: Scan) -> bool:
    """Totals are looked for file by file, and a column `filename` would hide the one in which DuckDB names the file."""
    return scan.takes_pattern and not (scan.is_grid and any(field.name.lower() == "filename" for field in scan.fields))


def _select(plan: Plan, index: int, label: str, locate: Locate, site: Site, is_pattern: bool = False) -> str:
    scan, names, macros = plan.scans[index], plan.names, site.macros
    assert scan.portable
    items = [aliased(reading.value, names[column]) for column, _, reading in plan.of_scan(index)] or [NO_COLUMNS]
    may_have_total = scan.is_grid and "footer" not in scan.request.options
    changes = dict(scan.changed)
    if scan.shorthand and not macros.inline and not is_pattern:
        rows = scan.shorthand(locate, macros)
    else:
        rows = scan.portable(locate)
        changes |= {"has a changed header": scan.changed_header(locate)} if scan.changed_header else {}
    # A file that is read by name may gain columns, which count for whether a row is empty or a total.
    columns = "COLUMNS(*)" if scan.takes_pattern else ""
    if may_have_total and is_pattern:
        rows, columns = sql.nested(f"SELECT *, filename FROM {rows}"), "COLUMNS(* EXCLUDE filename)"
    blank = blank_test(plan, index, columns and f"*{columns}")
    of_whole_row = [f"{blank} AS {EMPTY}"] if blank else []
    if may_have_total:
        of_whole_row.append(f"{line_of(scan, columns)} AS {LINE}")
        items.append(f"{described(plan, index, 'filename' if is_pattern else '0', LINE)} AS lemmasql_row")
    rows = site.file(label, rows)
    if of_whole_row:
        rows = sql.nested(f"{sql.select(['*', *of_whole_row])}\nFROM {rows}")
    query = f"{sql.select(items)}\nFROM {rows}{_where(plan, index, label, changes, macros, bool(blank))}"
    return macros.rows(WITHOUT_TOTAL, {"loaded": query}, sql.string(label)) if may_have_total else query


def _where(plan: Plan, index: int, label: str, changes: dict[str, str], macros: Macros, may_be_empty: bool) -> str:
    """A change to the whole source is reported first, and an empty row is left out before its cells are tested."""
    arms = [_failing(condition, f"{label} {problem}") for problem, condition in changes.items()]
    if may_be_empty:
        arms.append(f"WHEN {EMPTY} THEN false")
    for column, cell, _ in plan.of_scan(index):
        if cell.field.changed:
            arms.append(_failing(cell.field.changed, f"{label}, column {column.name} is no longer of the same type"))
    tests = list(_cell_tests(plan, index, label, macros))
    if not arms:
        return f"\n{sql.where(tests)}" if tests else ""
    cases = "\n".join([*arms, sql.where(tests or ["true"], "ELSE")])
    return f"\nWHERE CASE\n{sql.indented(cases)}\nEND"


def _failing(condition: str, message: str) -> str:
    return sql.wrapped(f"WHEN {condition} THEN error({sql.string(message)})")


def _cell_tests(plan: Plan, index: int, label: str, macros: Macros) -> Iterator[str]:
    for column, _, reading in plan.of_scan(index):
        cell, place = reading.text or reading.value, sql.string(f"{label}, column {column.name}")
        if reading.test:
            macro = FITS_OR_NULL if column.type.nullable else FITS
            yield macros.value(macro, cell, place, sql.string(str(column.type)), reading.test)
        elif not column.type.nullable:
            yield macros.value(FILLED, cell, place)


def _filled(cell: str, place: str, then: str = "true") -> str:
    return f"if({cell} IS NULL, error({sql.concatenated(place, sql.string(' is empty'))}), {then})"


def _fits_or_null(cell: str, place: str, type: str, test: str) -> str:
    message = sql.concatenated(place, "' does not fit '", type, "': '", cell)
    return f"if(NOT ({test}), error({message}), true)"


def _fits(cell: str, place: str, type: str, test: str) -> str:
    return _filled(cell, place, _fits_or_null(cell, place, type, test))


def _without_total(loaded: str, label: str) -> str:
    message = sql.concatenated("'a row of '", label, sql.string(f" looks like a total: {ADVICE}"))
    totals = sql.nested(sql.wrapped(TOTALS, sql.WIDEST_LIST))
    return (
        f"WITH whole AS MATERIALIZED (FROM {loaded}), cells AS (SELECT lemmasql_row.* FROM whole)\n"
        "SELECT * EXCLUDE lemmasql_row FROM whole\n"
        f"WHERE if(EXISTS {totals}, {sql.wrapped(f'error({message})')}, true)"
    )


TESTED = ("cell", "place", "type", "test")
FILLED = Macro("filled", ("cell", "place"), _filled, "True, or an error if the cell is empty.")
FITS = Macro("fits", TESTED, _fits, "True, or an error if the cell is empty or fails the test.")
FITS_OR_NULL = Macro("fits_or_null", TESTED, _fits_or_null, "True, or an error if the cell fails the test.")
WITHOUT_TOTAL = Macro(
    "refuse_total", ("file_name",), _without_total, "A file's rows, or an error if one sums up the others.", ("loaded",)
)
