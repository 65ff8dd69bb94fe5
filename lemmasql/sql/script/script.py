"""The forms of compiled SQL that are one text: a script, or a single query."""

from __future__ import annotations

from collections.abc import Iterator

from lemmasql.errors import Diagnostic, RuleError, did_you_mean
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names, column_types
from lemmasql.sql.instants import instant_macro
from lemmasql.sql.macros import Macros
from lemmasql.sql.script.outline import Outline, Portable
from lemmasql.sql.script.ownership import own_rows, refusing_foreign
from lemmasql.sql.script.problems import asserting, checked_query, checks_for
from lemmasql.sql.script.tables import tables
from lemmasql.sql.script.views import views
from lemmasql.sql.site import Site
from lemmasql.syntax.intervals import is_temporal
from lemmasql.syntax.names import is_hidden, written

MOST_IN_A_VIEW = 100  # Planning more definitions than this takes longer than storing them.
ELSEWHERE = (
    "SELECT error('these views read tables of the schema main: name another with `from table \"SCHEMA.NAME\"`')\n"
    "WHERE lower(current_schema()) != 'main'"
)


def fits_in_views(program: Portable) -> bool:
    """DuckDB binds every check for each view, whether that check counts for it or not."""
    outline = Outline(program, Site())
    checks = [step.check.relation for step in outline.fatal_checks]
    if len(outline.definitions) <= MOST_IN_A_VIEW:
        return True
    return all(len(outline.needed_for([key, *checks])) <= MOST_IN_A_VIEW for key in reversed(outline.shown))


def write_script(program: Portable, as_tables: bool = False, schema: str = "", transaction: bool = False) -> str:
    macros = Macros(text.name(schema) if schema else "")
    # A view looks for a bare name in its own schema, and then in that of whoever reads it, who may have another table.
    needs_home = any(len(table) == 1 for input in program.inputs.values() for table in input.tables)
    home = "main" if schema and needs_home and not as_tables else ""
    outline = Outline(program, Site(macros, home=home), schema, qualified=as_tables)
    if as_tables:
        kind, made, body = "TABLE", outline.shown, tables(outline)
    else:
        kind, (made, body) = "VIEW", views(outline)
    temporal = [key for key in outline.shown if not is_hidden(key) and is_temporal(outline.relations[key].columns)]
    at_instants = [
        instant_macro(
            outline.in_schema(f"{key}_at"),
            own_rows(outline.in_schema(outline.name(key)), schema, macros),
            outline.relations[key].columns,
            macros,
        )
        for key in temporal
    ]
    guard = refusing_foreign(schema, kind, list(map(outline.name, made)), [f"{key}_at" for key in temporal])
    paragraphs = [
        f"-- Compiled by lemmasql, for DuckDB 2.\n{_in_transaction(guard) if transaction else asserting(guard)}",
        asserting(ELSEWHERE) if home else "",
        f"CREATE SCHEMA IF NOT EXISTS {text.name(schema)};" if schema else "",
        "\n".join(_optional_tables(outline)),
        *macros.definitions,
        *body,
        *at_instants,
        "\n".join(_comments(outline, kind)),
        "COMMIT;" if transaction else "",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def write_select(program: Portable, relation: str) -> str:
    """One query, with no semicolon, so that it can stand in another."""
    outline = Outline(program, Site())
    names = {outline.name(key): key for key in outline.shown}
    names |= {key: key for key in outline.definitions if not is_hidden(key)}
    if relation not in names:
        remedy = did_you_mean(relation, names, f"the relations are: {', '.join(names)}")
        raise RuleError(Diagnostic("unknown-relation", f"there is no relation `{relation}`", help=remedy))
    key = names[relation]
    return outline.readable(key, checked_query(outline, key, checks_for(outline, key)).sql()) + "\n"


def _in_transaction(guard: str) -> str:
    """A client that stops at an error does so before the transaction, which it would have to roll back. DuckDB's shell
    goes on, so it meets the error again inside, and then every later statement fails."""
    check = asserting("FROM lemmasql_check")
    return f"CREATE OR REPLACE TEMP VIEW lemmasql_check AS\n{guard};\n{check}\nBEGIN;\n{check}"


def _optional_tables(outline: Outline) -> Iterator[str]:
    """An input that names no source, and has facts in the rules, gets an empty table if there is none."""
    for key, input in outline.program.inputs.items():
        declared = outline.relations[key].input
        if outline.relations[key].facts and input.tables == ((written(key),),) and declared and not declared.sources:
            columns = map("{} {}".format, column_names(input.columns), column_types(input.columns))
            yield text.wrapped(f"CREATE TABLE IF NOT EXISTS {text.name(written(key))} ({', '.join(columns)});")


def _comments(outline: Outline, kind: str) -> Iterator[str]:
    for key in outline.shown:
        if comment := outline.program.comments.get(written(key)):
            yield text.commenting(kind, outline.in_schema(outline.name(key)), comment)
