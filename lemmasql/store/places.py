"""Where in a nested document each entry of a ledger stood, for proofs to cite after the file has changed or gone.

The table is made when a store first reads such a document.
"""

from __future__ import annotations

from duckdb import DuckDBPyConnection as Connection

from lemmasql.sql import text
from lemmasql.store.inputs import Reading, labelled_parts
from lemmasql.store.ledger import Ledger
from lemmasql.store.schema import BATCH, BATCHES, META, ROW, has_table
from lemmasql.store.transaction import Transaction

PLACES = f"{META}.places"
COLUMNS = f"{BATCH} BIGINT, {ROW} BIGINT, file VARCHAR, place VARCHAR"


def keep_places(transaction: Transaction, ledger: Ledger, reading: Reading) -> None:
    """Keeps the places of the entries that this commit has added from the reading."""
    # A file that is read by two paths is two sources, and the label of the second is not the file's name.
    pairs = enumerate(zip(labelled_parts(reading), reading.loaded.parts, strict=True))
    parts = ", ".join(f"({n}, {text.string(label)}, {text.string(file)})" for n, ((label, _, _), (file, _)) in pairs)
    added = ledger.entries(condition=f"commit = {transaction.commit.id} AND kind = 'file' AND action = 'add'")
    transaction.connection.execute(
        f"CREATE TABLE IF NOT EXISTS {PLACES} ({COLUMNS});\n"
        f"INSERT INTO {PLACES} SELECT {BATCH}, {ROW}, parts.file, found.place {added}\n"
        f"JOIN (VALUES {parts}) AS parts(part, label, file) ON parts.label = batch.source\n"
        f"JOIN {reading.loaded.places} AS found ON found.part = parts.part AND found.number = {ROW}"
    )


def erase_places(connection: Connection, ledger: Ledger) -> None:
    """A place holds keys of the document, so it goes when its entry is erased."""
    if has_places(connection):
        batches = f"SELECT id FROM {BATCHES} WHERE relation = {text.string(ledger.relation)}"
        kept = f"SELECT ({BATCH}, {ROW}) FROM {ledger.table} WHERE {ROW} IS NOT NULL"
        connection.execute(f"DELETE FROM {PLACES} WHERE {BATCH} IN ({batches}) AND ({BATCH}, {ROW}) NOT IN ({kept})")


def has_places(connection: Connection) -> bool:
    return has_table(connection, "places")
