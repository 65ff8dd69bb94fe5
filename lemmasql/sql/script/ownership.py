"""Keeps a script from replacing what it did not make.

Each thing that a script makes has a mark that goes when the thing does, and leaves its comment free: a view has it in
its SQL, a table as the comment of its first column, and a macro in its parameter's name.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from lemmasql.sql import text
from lemmasql.sql.instants import MOMENT
from lemmasql.sql.select import union

MARK = "made_by_lemmasql"
# For each kind of object: where DuckDB lists them, the column with the name, and the test for one that is not ours.
LISTS = {
    "VIEW": ("duckdb_views()", "view_name", f"sql NOT LIKE '%{MARK}%'"),
    "TABLE": ("duckdb_columns()", "table_name", f"column_index = 1 AND comment IS DISTINCT FROM '{MARK}'"),
    "MACRO": ("duckdb_functions()", "function_name", f"parameters != ['{MOMENT}']"),
}


def refusing_foreign(schema: str, kind: str, names: Sequence[str], macros: Sequence[str]) -> str:
    """A query that fails if a name is taken. DuckDB itself replaces no table by a view, nor a view by a table."""
    selects = [_foreign(schema, kind, names), *([_foreign(schema, "MACRO", macros)] if macros else [])]
    problem = "name || ' exists, and lemmasql did not make it: drop it, or compile with another --schema'"
    return f"SELECT error({problem})\nFROM {text.nested(union(selects))}"


def _foreign(schema: str, kind: str, names: Iterable[str]) -> str:
    listing, column, is_foreign = LISTS[kind]
    home = f"lower(schema_name) = {text.string(schema.lower())}" if schema else "schema_name = current_schema()"
    listed = ", ".join(text.string(name.lower()) for name in names) or "NULL"
    conditions = [f"database_name = current_database() AND {home}", is_foreign, f"lower(name) IN ({listed})"]
    return f"SELECT {column} AS name FROM {listing}\n{text.where(conditions)}"


def marking_table(table: str, first_column: str) -> str:
    return f"COMMENT ON COLUMN {table}.{first_column} IS '{MARK}';"
