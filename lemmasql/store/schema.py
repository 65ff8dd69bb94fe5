"""The tables of a store. Their schemas have names that no file is likely to have, as DuckDB would confuse the two."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from lemmasql.engine.maintenance.tables import SIGN
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names, column_types
from lemmasql.syntax.tree import Column

PRODUCT = "lemmasql"
# The format is the tables of META, LEDGER and FEED with the JSON in them, and the user's relations in STATE.
# tests/store/test_releases.py opens a file of each format that has been released.
FORMAT = 2
STORAGE = "STORAGE_VERSION 'v1.4.0'"  # so that older DuckDBs open the file
DATABASE = "store"
META, LEDGER, STATE, FEED = (f'{DATABASE}."lemmasql#{part}"' for part in ("meta", "ledger", "state", "feed"))
STAMP, COMMITS, BATCHES, DEFINITIONS, LAYOUT, RULES = (
    f"{META}.{table}" for table in ("stamp", "commits", "batches", "definitions", "layout", "rules")
)
GIVEN_TYPES, ARCHIVE = f"{META}.given_types", f"{META}.archived_changes"
BATCH, ROW, COMMIT = '"#batch"', '"#row"', '"#commit"'
CHANGES_TYPE = "STRUCT(relation VARCHAR, gained BIGINT, lost BIGINT, itemised BOOLEAN)[]"

# Release 0.1 had neither of these tables, so only writes may count on them. given_types.py explains the first. The
# second has, as text, the entries of feeds that no longer fit the types of their relations.
CREATE_ADDITIONS = f"""
CREATE TABLE IF NOT EXISTS {GIVEN_TYPES} (
    relation VARCHAR, batch BIGINT, position INTEGER, kind VARCHAR, scale INTEGER, only_values VARCHAR[]
);
CREATE TABLE IF NOT EXISTS {ARCHIVE} (commit BIGINT, relation VARCHAR, fact VARCHAR, {SIGN} TINYINT);
"""

# A batch is what one source did to one relation in one commit. Each row of a ledger belongs to a batch.
CREATE = f"""
CREATE SCHEMA {META}; CREATE SCHEMA {LEDGER}; CREATE SCHEMA {STATE}; CREATE SCHEMA {FEED};
CREATE SCHEMA {DATABASE}.lemmasql;
CREATE TABLE {STAMP} AS SELECT '{PRODUCT}' AS product, {FORMAT} AS format, uuid() AS id;
CREATE TABLE {COMMITS} (
    id BIGINT, time TIMESTAMP, summary VARCHAR, last_batch BIGINT,
    changes {CHANGES_TYPE}
);
CREATE TABLE {BATCHES} (
    id BIGINT, commit BIGINT, relation VARCHAR, action VARCHAR, kind VARCHAR, source VARCHAR, confidence DOUBLE
);
CREATE TABLE {DEFINITIONS} (commit BIGINT, definition VARCHAR, ledgers VARCHAR);
CREATE TABLE {LAYOUT} (token VARCHAR, layout VARCHAR);
CREATE TABLE {RULES} (rule_set VARCHAR, relation VARCHAR, label VARCHAR, place VARCHAR, rule VARCHAR);
{CREATE_ADDITIONS}"""


@lru_cache(maxsize=16_384)
def table_in(schema: str, relation: str) -> str:
    """SQL ignores case, so a name with capitals is told apart by a checksum."""
    suffix = "" if relation == relation.lower() else f"~{zlib.crc32(relation.encode()):08x}"
    return f"{schema}.{text.name(relation + suffix)}"


def in_file(table: str) -> str:
    """The name for use in a view, which must work whatever the file is attached as."""
    return table.removeprefix(f"{DATABASE}.")


def slots(columns: Sequence[Any]) -> list[str]:
    """Ledgers and feeds outlive the names of columns, so they number them."""
    return [f"c{n}" for n in range(1, max(1, len(columns)) + 1)]


def as_typed(columns: Sequence[Column]) -> str:
    """Items that read the columns of these names, and give them these types."""
    return ", ".join(map("{0}::{1} AS {0}".format, column_names(columns), column_types(columns)))


def feed_creation(relation: str, columns: Sequence[Column]) -> str:
    definitions = f"{slot_definitions(columns)}, {SIGN} TINYINT, {COMMIT} BIGINT"
    return f"CREATE TABLE IF NOT EXISTS {table_in(FEED, relation)} ({definitions})"


def has_additions(connection: Connection) -> bool:
    return has_table(connection, "given_types")


def has_table(connection: Connection, name: str) -> bool:
    """Whether META has it. Some of its tables are made only when first needed."""
    found = f"FROM duckdb_tables() WHERE database_name = '{DATABASE}' AND table_name = '{name}'"
    return bool(connection.execute(f"{found} AND schema_name = 'lemmasql#meta'").fetchall())


def slot_definitions(columns: Sequence[Column]) -> str:
    return ", ".join(f"{slot} {type}" for slot, type in zip(slots(columns), column_types(columns), strict=True))
