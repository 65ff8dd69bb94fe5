"""Chooses the size of the blocks in a store's file.

DuckDB gives each table that has rows a block of its own, and a relation has two or three tables. With the usual blocks
of 256 KB, 300 relations of three rows take 160 MB. Blocks of 16 KB cure that, but DuckDB cannot pack integers into
them, so large tables get several times as large and as slow to scan. A file keeps the size that it was made with. So a
store starts with large blocks, and a copy of it takes whichever size fits what it holds.
"""

from __future__ import annotations

from duckdb import DuckDBPyConnection as Connection

from lemmasql.engine.database import count_of
from lemmasql.store.schema import DATABASE

SMALL, LARGE = 16 * 1024, 256 * 1024
MANY_TABLES = 64  # Fewer waste at most 16 MB.
BYTES_PER_CELL = 8
MUCH_FREE = 8 * 1024 * 1024  # bytes


def _figure(connection: Connection, name: str) -> int:
    return count_of(connection, f"SELECT {name} FROM pragma_database_size() WHERE database_name = '{DATABASE}'")


def fitting_size(connection: Connection) -> int:
    """A store must grow fourfold to go back to large blocks, so that it does not go to and fro."""
    tables = f"FROM duckdb_tables() WHERE database_name = '{DATABASE}' AND estimated_size > 0"
    [(count, cells)] = connection.execute(f"SELECT count(*), sum(estimated_size * column_count) {tables}").fetchall()
    if _figure(connection, "block_size") == SMALL:
        return SMALL if BYTES_PER_CELL * (cells or 0) < LARGE * max(count, MANY_TABLES) else LARGE
    if count < MANY_TABLES or BYTES_PER_CELL * cells > count * LARGE / 4:
        return LARGE
    # Long texts make a file large with few cells, and then the blocks that tables leave empty matter little.
    return SMALL if _figure(connection, "used_blocks") < 2 * count else LARGE


def is_worth_copying(connection: Connection, may_take_long: bool) -> bool:
    """Only a store that has outgrown small blocks takes long to copy.

    DuckDB writes a changed table to new blocks, so commits that reach most tables double the file. A copy then costs
    no more than they did.
    """
    present, fitting = _figure(connection, "block_size"), fitting_size(connection)
    if fitting == LARGE:
        return present == SMALL and may_take_long
    if present == LARGE:
        return True
    connection.execute(f"CHECKPOINT {DATABASE}")
    return _figure(connection, "free_blocks") > max(MUCH_FREE / SMALL, _figure(connection, "used_blocks") / 2)
