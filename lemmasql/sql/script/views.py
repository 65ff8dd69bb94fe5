"""A program's relations as views.

DuckDB plans a view anew for each reference to it. So views simply read each other only where none of them would then
compute something twice, and nothing must be checked. Otherwise one table macro holds every definition as a CTE, and
each view asks it for one of them. DuckDB computes just the CTEs that the one needs, and each of them once.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from lemmasql.sql import text
from lemmasql.sql.script.outline import Outline, Query, cte_of
from lemmasql.sql.script.ownership import MARK
from lemmasql.sql.script.problems import checks_for, guarded

WANTED = "lemmasql_view"  # A macro's parameter hides any column of its name.


class Views(NamedTuple):
    keys: list[str]
    statements: list[str]


def views(outline: Outline) -> Views:
    objects = outline.objects()
    if outline.fatal_checks or any(_repeats_work(outline, key, objects) for key in objects):
        return _over_one_macro(outline)
    return Views(objects, [_plain_view(outline, key, objects) for key in objects])


def _repeats_work(outline: Outline, key: str, objects: list[str]) -> bool:
    read_views = outline.outside_reads(outline.needed_for([key], objects))
    behind = [other for view in read_views for other in outline.needed_for([view])]
    return len(behind) > len(set(behind))


def _plain_view(outline: Outline, key: str, objects: list[str]) -> str:
    held = outline.needed_for([key], objects)
    stored = [
        outline.catalog.tables[view] for view in outline.outside_reads(held) if view in outline.materialized(held)
    ]
    heading, closing = outline.heading(key), outline.closing(key)
    query = outline.whole_query(key, objects).sql([cte_of(view, f"FROM {view}", materialized=True) for view in stored])
    if outline.definitions[key].is_recursion and not closing:
        return f"{heading}{_creating(outline, key)}\n{query} AS {MARK};"
    return f"{heading}{_creating(outline, key)} {closing}FROM {text.nested(query)} AS {MARK};"


def _over_one_macro(outline: Outline) -> Views:
    macro, wanted, held = outline.in_schema(_macro_name(outline)), f"query_table({WANTED})", list(outline.definitions)
    if outline.fatal_checks:
        query = guarded(outline, held, wanted, outline.fatal_checks, dict(_conditions(outline)))
    else:
        query = Query(outline.ctes(held), outline.has_recursion(held), f"FROM {wanted}")
    purpose = "-- The rules. Each view below picks one of these CTEs, and DuckDB computes only what that one needs."
    lines = (
        f"{_creating(outline, key)} {outline.closing(key)}FROM {macro}({_asking(outline, key)}) AS {MARK};"
        for key in outline.shown
    )
    definition = f"{purpose}\nCREATE OR REPLACE MACRO {macro}({WANTED}) AS TABLE\n{query.sql()};"
    return Views(outline.shown, [definition, "\n".join(text.wrapped(line, text.WIDEST_STATEMENT) for line in lines)])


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
