"""A program's relations as views.

DuckDB plans a view anew for each reference to it. So views simply read each other only where none of them would then
compute something twice, and nothing must be checked. Otherwise one table macro holds every definition as a CTE, and
each view asks it for one of them. DuckDB computes just the CTEs that the one needs, and each of them once.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator

from lemmasql.sql import text
from lemmasql.sql.instants import readable_items
from lemmasql.sql.script.outline import Outline
from lemmasql.sql.script.ownership import MARK
from lemmasql.sql.script.problems import checks_for, problems_cte, unless_problems

WANTED = "lemmasql_view"  # A macro's parameter hides any column of its name.


def views(outline: Outline) -> dict[str, list[str]]:
    """For each view, the statements that make it."""
    objects = outline.objects()
    if outline.fatal_checks or any(_repeats_work(outline, key, objects) for key in objects):
        return _over_one_macro(outline)
    return {key: [_plain_view(outline, key, objects)] for key in objects}


def _read_views(outline: Outline, key: str, objects: list[str]) -> list[str]:
    held = outline.needed_for([key], objects)
    return [read for read in outline.reads_of(held) if read not in held]


def _repeats_work(outline: Outline, key: str, objects: list[str]) -> bool:
    behind = [other for view in _read_views(outline, key, objects) for other in outline.needed_for([view])]
    return len(behind) > len(set(behind))


def _plain_view(outline: Outline, key: str, objects: list[str]) -> str:
    stored = outline.materialized(outline.needed_for([key], objects))
    imports = {view: outline.catalog.tables[view] for view in _read_views(outline, key, objects) if view in stored}
    heading = outline.heading(key)
    query = outline.whole_query(key, imports, objects)
    if outline.definitions[key].is_recursion and not _closing(outline, key):
        return f"{heading}{_creating(outline, key)}\n{query} AS {MARK};"
    return f"{heading}{_creating(outline, key)} {_closing(outline, key)}FROM {text.nested(query)} AS {MARK};"


def _over_one_macro(outline: Outline) -> dict[str, list[str]]:
    macro = outline.in_schema(_macro_name(outline))
    ctes, wanted = outline.with_clause(list(outline.definitions)), f"query_table({WANTED})"
    if outline.fatal_checks:
        problems = problems_cte(outline, outline.fatal_checks, dict(_conditions(outline)))
        body = f"{ctes},\n\n{problems}\n\n-- A view stops at the first problem.\n{unless_problems(wanted)}"
    else:
        body = f"{ctes}\n\nFROM {wanted}"
    purpose = "-- The rules. Each view below picks one of these CTEs, and DuckDB computes only what that one needs."
    statements = {
        key: [f"{_creating(outline, key)} {_closing(outline, key)}FROM {macro}({_asking(outline, key)}) AS {MARK};"]
        for key in outline.shown
    }
    statements[outline.shown[0]].insert(0, f"{purpose}\nCREATE OR REPLACE MACRO {macro}({WANTED}) AS TABLE\n{body};\n")
    return statements


def _macro_name(outline: Outline) -> str:
    """Programs in files of the same name get different macros, unless they define the same views too."""
    digest = zlib.crc32(" ".join(sorted(map(outline.name, outline.shown))).encode())
    return f"{outline.program.name}_{digest % 16**6:06x}"


def _conditions(outline: Outline) -> Iterator[tuple[str, str]]:
    """For each check that does not stop every view, the test of whether it stops the one that is wanted."""
    stopped: dict[str, list[str]] = {step.check.relation: [] for step in outline.fatal_checks}
    for key in outline.shown:
        for step in checks_for(outline, key):
            stopped[step.check.relation].append(key)
    for check, keys in stopped.items():
        if spared := [key for key in outline.shown if key not in keys]:
            operator, listed = ("IN", keys) if 0 < len(keys) < len(spared) else ("NOT IN", spared)
            yield check, f"{WANTED} {operator} ({', '.join(_asking(outline, key) for key in listed)})"


def _asking(outline: Outline, key: str) -> str:
    return text.string(outline.catalog.tables[key])


def _creating(outline: Outline, key: str) -> str:
    return f"CREATE OR REPLACE VIEW {outline.in_schema(outline.name(key))} AS"


def _closing(outline: Outline, key: str) -> str:
    """A select list that gives the open ends of a constraint's solutions as null, as relations have them already."""
    if key not in outline.shown:
        return ""
    items = readable_items(outline.relations[key].columns)
    return "" if items == outline.catalog.columns(key) else f"{text.select(items)}\n"
