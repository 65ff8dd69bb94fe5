"""DuckDB's own numbers for the rows of a table."""

from __future__ import annotations

from collections.abc import Sequence

ROW_ID = '"#rowid"'


def with_row_ids(table: str, names: Sequence[str]) -> str:
    """A subquery for the table with `ROW_ID` as one more column. Its first columns take these names.

    A user's column named `rowid`, as in an export from SQLite, would hide DuckDB's. So the columns go by position.
    """
    positions = ", ".join(f'"#{position}"' for position in range(len(names)))
    rows = f"SELECT *, rowid AS {ROW_ID} FROM {table} AS by_position({positions})"
    return f"(FROM ({rows}) AS by_name({', '.join(names)}))"
