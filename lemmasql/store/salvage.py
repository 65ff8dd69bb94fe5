"""Clears a store's tables before they are derived from the ledger again. Nothing is assumed of what they hold."""

from __future__ import annotations

from collections import defaultdict

from lemmasql.analysis.logic import Relation
from lemmasql.engine.database import count_of
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names, column_types
from lemmasql.sql.relations import empty_query
from lemmasql.store.definition import Columns
from lemmasql.store.schema import DATABASE, FEED, STATE, feed_creation, slots, table_in
from lemmasql.store.transaction import Transaction


def mend_columns(transaction: Transaction) -> None:
    """Drops the hidden tables, and gives each of the user's relations a table and a feed with the expected columns.

    Where one has to be replaced, the commit reports the relation as built whole.
    """
    run, found = transaction.connection.execute, _tables(transaction)
    run("".join(f"CREATE SCHEMA IF NOT EXISTS {schema};" for schema in (STATE, FEED, f"{DATABASE}.lemmasql")))
    views = f"SELECT view_name FROM duckdb_views() WHERE concat(database_name, '.\"', schema_name, '\"') = '{STATE}'"
    for (view,) in run(views).fetchall():
        run(f"DROP VIEW {STATE}.{text.name(view)}")
    expected = {table_in(STATE, name) for name in transaction.layout.visible}
    for table in found.keys() - expected:
        if table.startswith(STATE):
            run(f"DROP TABLE {table}")
    for name, columns in transaction.layout.visible.items():
        table, feed, wanted = table_in(STATE, name), table_in(FEED, name), _spelt_types(transaction, columns)
        has_table = found.get(table, [])[: len(wanted)] == list(zip(column_names(columns), wanted, strict=True))
        has_feed = [type for _, type in found.get(feed, [])] == [*wanted, "TINYINT", "BIGINT"]
        if not (has_table and has_feed):
            size = count_of(transaction.connection, f"SELECT count(*) FROM {table}") if table in found else 0
            transaction.dropped(name, size)
            run(f"CREATE OR REPLACE TABLE {table} AS {empty_query(Relation(name, columns))}")
        if not has_feed:
            run(f"DROP TABLE IF EXISTS {feed}; {feed_creation(name, columns)}")
    transaction.tables.sizes.clear()


def set_aside(transaction: Transaction, name: str, columns: Columns) -> str:
    """Drops the relation's table, and gives a temporary one with its distinct rows, to compare the new ones with."""
    table, own = table_in(STATE, name), slots(columns)
    items = ", ".join(map("{} AS {}".format, own, column_names(columns)))
    rows = transaction.tables.temporary(f"SELECT DISTINCT {items} FROM {table} AS old({', '.join(own)})")
    transaction.connection.execute(f"DROP TABLE {table}")
    return rows.table


def _tables(transaction: Transaction) -> dict[str, list[tuple[str, str]]]:
    """The name and type of each column of each table in the store."""
    query = f"""
        SELECT schema_name, table_name, column_name, data_type FROM duckdb_columns()
        WHERE database_name = '{DATABASE}' AND table_oid IN (SELECT table_oid FROM duckdb_tables())
        ORDER BY column_index"""
    tables = defaultdict(list)
    for schema, table, column, type in transaction.connection.execute(query).fetchall():
        tables[f"{DATABASE}.{text.name(schema)}.{text.name(table)}"].append((text.name(column), type))
    return dict(tables)


def _spelt_types(transaction: Transaction, columns: Columns) -> list[str]:
    """The types as DuckDB's catalog spells them."""
    return [str(transaction.connection.sqltype(type)) for type in column_types(columns)]
