"""A program's relations as tables, which are computed when the script runs."""

from __future__ import annotations

from lemmasql.sql import text
from lemmasql.sql.instants import readable_items
from lemmasql.sql.macros import PREFIX
from lemmasql.sql.script.outline import Outline
from lemmasql.sql.script.ownership import marking_table
from lemmasql.sql.script.problems import message

SETTING = "-- This optimizer can merge subqueries that differ.\nSET disabled_optimizers = 'common_subplan';"


def tables(outline: Outline) -> list[str]:
    """What a check needs is computed first, in temporary tables, so a script that a check stops replaces nothing."""
    fatal = {step.check.relation: step for step in outline.fatal_checks}
    checked, shown = outline.needed_for(fatal), set(outline.shown)
    temporary = [key for key in outline.definitions if key in checked or key not in shown or _is_open(outline, key)]
    kept = outline.catalog.tables
    outline.catalog = outline.catalog.reading({key: text.name(PREFIX + outline.name(key)) for key in temporary})
    statements, names = [SETTING], outline.catalog.tables
    for key in dict.fromkeys([*checked, *outline.definitions]):
        kind = "TEMP TABLE" if key in temporary else "TABLE"
        statement = f"{outline.heading(key)}CREATE OR REPLACE {kind} {names[key]} AS\n{outline.query(key)};"
        if key in fatal:
            statement += f"\n{text.select([f'error({message(outline, fatal[key])})'])} FROM {names[key]};"
        if key not in temporary:
            statement += f"\n{marking_table(names[key], outline.catalog.columns(key)[0])}"
        statements.append(statement)
    for key in (key for key in temporary if key in shown):
        select = text.select(readable_items(outline.relations[key].columns))
        mark = marking_table(kept[key], outline.catalog.columns(key)[0])
        statements.append(f"CREATE OR REPLACE TABLE {kept[key]} AS\n{select} FROM {names[key]};\n{mark}")
    return [*statements, "\n".join(f"DROP TABLE temp.{names[key]};" for key in temporary)]


def _is_open(outline: Outline, key: str) -> bool:
    """The solutions of a constraint over time have infinities, which the user is to see as null."""
    return readable_items(outline.relations[key].columns) != outline.catalog.columns(key)
