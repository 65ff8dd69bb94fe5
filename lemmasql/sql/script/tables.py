"""A program's relations as tables, which are computed when the script runs."""

from __future__ import annotations

from lemmasql.sql import text
from lemmasql.sql.macros import PREFIX
from lemmasql.sql.script.outline import Outline
from lemmasql.sql.script.ownership import marking_table
from lemmasql.sql.script.problems import asserting, is_spelt_out, problems

SETTING = (
    "-- This optimizer can merge subqueries that differ.\n"
    "SET disabled_optimizers = ltrim(current_setting('disabled_optimizers') || ',common_subplan', ',');"
)


def tables(outline: Outline) -> list[str]:
    """What a check needs is computed first, in temporary tables, so a script that a check stops replaces nothing."""
    fatal = {step.check.relation: step for step in outline.fatal_checks}
    checked, shown, kept = outline.needed_for(fatal), set(outline.shown), outline.catalog.tables
    stored = [key for key in dict.fromkeys([*checked, *outline.definitions]) if not is_spelt_out(outline, key)]
    temporary = [key for key in stored if key in checked or key not in shown or outline.closing(key)]
    outline.catalog = outline.catalog.reading({key: text.name(PREFIX + outline.name(key)) for key in temporary})
    names = outline.catalog.tables

    def keeping(key: str, query: str) -> str:
        mark = marking_table(kept[key], outline.catalog.columns(key)[0])
        return f"CREATE OR REPLACE TABLE {kept[key]} AS\n{query};\n{mark}"

    def computing(key: str) -> str:
        heading, query = outline.heading(key), outline.query(key)
        is_kept = key not in temporary
        return heading + (keeping(key, query) if is_kept else f"CREATE OR REPLACE TEMP TABLE {names[key]} AS\n{query};")

    statements = [SETTING, *(computing(key) for key in stored if key in checked)]
    if fatal:
        found = problems(outline, outline.fatal_checks)
        statements.append(asserting(f"SELECT error(message) FROM {text.nested(found)} AS problem(message)"))
    statements += [computing(key) for key in stored if key not in checked]
    statements += [keeping(key, f"{outline.closing(key)}FROM {names[key]}") for key in temporary if key in shown]
    return [*statements, "\n".join(f"DROP TABLE temp.{names[key]};" for key in temporary)]
