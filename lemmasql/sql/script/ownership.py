"""Keeps a script from replacing what it did not make, or taking that for its own.

Each thing that a script makes has a mark that goes when the thing does, and leaves its comment free: a view has it in
its SQL, a table as the comment of its first column, and a macro in its parameter's name.
"""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.sql import text
from lemmasql.sql.instants import MOMENT
from lemmasql.sql.macros import PREFIX, Macro, Macros
from lemmasql.sql.script.problems import PROBLEM, unless_problem
from lemmasql.sql.select import union

MARK = "made_by_lemmasql"
# For each kind of object: where DuckDB lists them, the column with the name, and the test for one that is not ours.
LISTS = {
    "VIEW": ("duckdb_views()", "view_name", f"NOT contains(sql, '{MARK}')"),
    "TABLE": ("duckdb_columns()", "table_name", f"column_index = 1 AND comment IS DISTINCT FROM '{MARK}'"),
    "MACRO": ("duckdb_functions()", "function_name", f"parameters != ['{MOMENT}']"),
}
TEMPORARY = "SELECT table_name FROM information_schema.tables WHERE table_catalog = 'temp'"


def refusing_foreign(schema: str, kind: str, names: Sequence[str], macros: Sequence[str]) -> str:
    """A query that fails if a name is taken. DuckDB itself replaces no table by a view, nor a view by a table.

    A temporary table would not be replaced, but it would be read in place of ours. Only tables that are made in a
    schema are always named with it.
    """
    rivals = [_foreign(schema, kind), *([] if schema and kind == "TABLE" else [TEMPORARY])]
    selects = [f"FROM {text.nested(union(rivals))}\n{text.where([_is_among(names)])}"]
    selects += [_foreign(schema, "MACRO", _is_among(macros))] if macros else []
    problem = "name || ' exists, and lemmasql did not make it: drop it, or compile with another --schema'"
    return f"SELECT error({problem})\n" + (f"FROM {text.nested(union(selects))}" if macros else selects[0])


def _foreign(schema: str, kind: str, *conditions: str) -> str:
    listing, column, is_foreign = LISTS[kind]
    return f"SELECT {column} AS name FROM {listing}\n{text.where([_is_in(_home(schema)), is_foreign, *conditions])}"


def _is_among(names: Sequence[str]) -> str:
    return f"name COLLATE nocase IN ({', '.join(map(text.string, names)) or 'NULL'})"


def _home(schema: str) -> str:
    return text.string(schema) if schema else "current_schema()"


def _is_in(home: str) -> str:
    """`current_database()` and `current_schema()` keep the letter case in which `USE` had them."""
    return f"database_name COLLATE nocase = current_database() AND schema_name COLLATE nocase = {home}"


def own_rows(relation: str, schema: str, macros: Macros) -> str:
    """What follows FROM in a macro to read one of the script's relations, and never another of that name.

    DuckDB looks a macro's tables up where it is called, and a macro cannot learn where it is itself. It can see all
    macros that read the name, though. If none of them is elsewhere, it is in the caller's database and schema.
    """
    return macros.value(OWN, text.string(relation), _home(schema))


def _own(relation: str, home: str) -> str:
    call = f"'{PREFIX}own(''' || replace({relation}, '''', '''''') || ''''"
    remedy = "', which works only after USE and with no copy attached: filter by time instead'"
    message = f"concat(database_name, '.', schema_name, ' has a macro for ', {relation}, {remedy}) AS message"
    conditions = [f"contains(macro_definition, {call})", f"NOT ({_is_in(home)})"]
    elsewhere = f"{text.select([message])}\nFROM duckdb_functions()\n{text.where(conditions)}"
    return f"WITH {PROBLEM} AS {text.nested(elsewhere)}\n{unless_problem(f'query_table({relation})')}"


OWN = Macro(
    "own", ("lemmasql_name", "lemmasql_home"), _own, "A relation's rows, or an error if they may be another's.", ()
)


def marking_table(table: str, first_column: str) -> str:
    return f"COMMENT ON COLUMN {table}.{first_column} IS '{MARK}';"
