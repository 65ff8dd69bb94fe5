"""Removes retracted facts from a store's history, so that it reads as if they had never been added.

Three places keep a fact after it is retracted. The ledger and the feed of its own relation lose exactly its entries.
The feeds of the relations derived from it may hold its values in any form, so they are emptied from the commit that
added it onwards. Those commits are then marked as not itemised, and `changes` compares two states instead.

A follower that was given such a fact, but not yet its loss, can never be told of that loss. So the store keeps between
which commits each erasure took something away, and from which relations, and a follower that stood there is stopped.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.conversions import common_type
from lemmasql.sql import text
from lemmasql.store.errors import refusal
from lemmasql.store.given_types import drop_erased_values
from lemmasql.store.history import Past
from lemmasql.store.layout import all_ledgers, columns_in
from lemmasql.store.ledger import Ledger
from lemmasql.store.notes import drop_notes
from lemmasql.store.places import erase_places
from lemmasql.store.schema import (
    ARCHIVE,
    BATCH,
    BATCHES,
    COMMIT,
    COMMITS,
    DEFINITIONS,
    FEED,
    META,
    has_table,
    slots,
    table_in,
)
from lemmasql.store.transaction import BEFORE_REASON, Transaction
from lemmasql.syntax.intervals import without_time
from lemmasql.syntax.tree import Value

Values = Mapping[str, Collection[Value]]  # the values to look for in each column
ERASURES = f"{META}.erasures"  # it is made by the first one


def erase(transaction: Transaction, matching: Mapping[str, Values], sources: Collection[str]) -> None:
    layout, first_commits = transaction.layout, dict[str, int]()
    shrunk_batches: list[int] = []
    for name in matching:
        columns_in(layout.visible, name)
    labels = ", ".join(map(text.string, sources)) or "NULL"
    batches = f"SELECT id FROM {BATCHES} WHERE kind = 'caller' AND source IN ({labels})"
    for name, ledger in layout.ledgers.items():
        wanted, before = matching.get(name, {}), _batch_sizes(transaction, name)
        firsts = [_erase_entries(transaction, ledger, _matches(ledger, wanted), batches)]
        for earlier in all_ledgers(transaction.connection):
            if earlier.relation == name and earlier.number < ledger.number:
                firsts.append(_erase_earlier(transaction, earlier, ledger, wanted, batches))
        for number in range(1, ledger.number):  # one that was replaced within its commit is in no definition
            transaction.connection.execute(
                f"DELETE FROM {ledger._replace(number=number).table} WHERE {BATCH} IN ({batches}) "
                f"AND {BATCH} NOT IN (SELECT {BATCH} FROM {ledger.table})"
            )
        if any(firsts):
            first_commits[name] = min(filter(None, firsts))
            drop_erased_values(transaction, ledger)
            erase_places(transaction.connection, ledger)
            after = _batch_sizes(transaction, name)
            shrunk = [id for id, size in before.items() if after.get(id, 0) < size]
            _erase_notes(transaction, shrunk, after)
            shrunk_batches += shrunk
    if not first_commits:
        return
    drop_notes(transaction.connection)  # the ledger no longer has all that the files said
    since = min(first_commits.values())
    definitions = f"SELECT commit FROM {DEFINITIONS} ORDER BY commit"
    commits = [commit for (commit,) in transaction.connection.execute(definitions).fetchall()]
    derived = set[str]()
    for commit in [since, *(commit for commit in commits if commit > since)]:
        compiled = Past(transaction.session, commit).layout.compiled
        erased = {base.name for name, base in compiled.bases.items() if name in first_commits}
        relations = compiled.logic.relations
        derived |= {
            name
            for name in layout.visible.keys() & relations.keys()
            if relations[name].rules and not erased.isdisjoint(compiled.logic.needed_for([name]))
        }
    archived = transaction.connection.execute(f"SELECT DISTINCT relation FROM {ARCHIVE}").fetchall()
    derived |= {name for (name,) in archived if name in first_commits and name in layout.visible}
    for name in sorted(derived):
        _empty_feed(transaction, name, since)
    _record(transaction, sorted({*first_commits, *derived}), since, max(shrunk_batches, default=0))
    transaction.deeds["erase"] = None


def _record(transaction: Transaction, relations: list[str], since: int, last_batch: int) -> None:
    columns = "commit BIGINT, relations VARCHAR[], first_commit BIGINT, last_commit BIGINT"
    row = f"SELECT {transaction.commit.id}, $1, {since}, commit FROM {BATCHES} WHERE id = {last_batch}"
    transaction.connection.execute(f"CREATE TABLE IF NOT EXISTS {ERASURES} ({columns})")
    transaction.connection.execute(f"INSERT INTO {ERASURES} {row}", [relations])


def erased_at(connection: Connection, commit: int, after: int) -> set[str]:
    """The relations that may have had other rows at the commit, until an erasure that was made `after` another."""
    if not has_table(connection, "erasures"):
        return set()
    condition = f"commit > {after} AND first_commit <= {commit} AND {commit} < last_commit"
    return {
        name for (name,) in connection.execute(f"SELECT unnest(relations) FROM {ERASURES} WHERE {condition}").fetchall()
    }


def _batch_sizes(transaction: Transaction, name: str) -> dict[int, int]:
    """How many entries each batch has, in all the ledgers that the relation has had."""
    numbered = transaction.layout.ledgers[name]
    tables = (numbered._replace(number=number).table for number in range(1, numbered.number + 1))
    entries = " UNION ALL ".join(f"SELECT {BATCH} FROM {table}" for table in tables)
    return dict(transaction.connection.execute(f"SELECT {BATCH}, count(*) FROM ({entries}) GROUP BY ALL").fetchall())


def _erase_notes(transaction: Transaction, shrunk: Collection[int], left: Collection[int]) -> None:
    """A reason may quote an erased fact, and a source that has no entry left would still tell who said one."""
    run, is_listed = transaction.connection.execute, "id IN (SELECT unnest($1::BIGINT[]))"
    commits = f"SELECT commit FROM {BATCHES} WHERE {is_listed}"
    without_reason = f"split_part(summary, {text.string(BEFORE_REASON)}, 1)"
    run(f"UPDATE {COMMITS} SET summary = {without_reason} WHERE id IN ({commits})", [list(shrunk)])
    emptied = [id for id in shrunk if id not in left]
    run(f"UPDATE {BATCHES} SET source = '' WHERE kind = 'caller' AND {is_listed}", [emptied])


def _matches(ledger: Ledger, wanted: Values) -> str:
    slot_of = dict(zip((column.name for column in ledger.columns), slots(ledger.columns), strict=False))
    if unknown := wanted.keys() - slot_of.keys():
        remedy = f"its columns are: {', '.join(slot_of)}"
        raise refusal("other-columns", f"`{ledger.relation}` has no column `{min(unknown)}`", remedy)
    tests = (
        f"{slot_of[name]} IN ({', '.join(map(text.literal, values))})" for name, values in wanted.items() if values
    )
    return " OR ".join(tests) or "false"


def _erase_entries(transaction: Transaction, ledger: Ledger, matches: str, batches: str) -> int | None:
    """Returns the first commit that had an entry which is now erased, if there was one."""
    run, values = transaction.connection.execute, slots(without_time(ledger.columns))

    def among(rows: str) -> str:
        same = " AND ".join(f"entry.{slot} IS NOT DISTINCT FROM other.{slot}" for slot in values)
        return f"EXISTS (FROM ({rows}) AS other({ledger.slots}) WHERE {same})"

    chosen = f"({matches} OR {BATCH} IN ({batches}))"
    [(first,)] = run(f"SELECT min(commit) FROM {ledger.table} JOIN {BATCHES} ON id = {BATCH} WHERE {chosen}").fetchall()
    if first is None:
        return None
    named = transaction.tables.temporary(f"SELECT DISTINCT {ledger.slots} FROM {ledger.table} WHERE {chosen}")
    # A fact that stands, or that a source outside the erased ones once added, keeps its history.
    kept = f"""
        FROM ({ledger.standing()}) UNION ALL
        SELECT {ledger.slots} FROM {ledger.table}
        WHERE {chosen} IS NOT TRUE AND {BATCH} IN (SELECT id FROM {BATCHES} WHERE action = 'add')
    """
    gone = transaction.tables.temporary(f"FROM {named.table} AS entry WHERE NOT {among(kept)}")
    is_gone = among(f"FROM {gone.table}")
    run(f"DELETE FROM {ledger.table} AS entry WHERE {is_gone}")
    if ledger.relation in transaction.layout.visible:
        run(f"DELETE FROM {table_in(FEED, ledger.relation)} AS entry WHERE {is_gone}")
    return int(first) if gone else None


def _erase_earlier(
    transaction: Transaction, earlier: Ledger, ledger: Ledger, wanted: Values, batches: str
) -> int | None:
    """As `_erase_entries`, for a ledger from before the types changed. It may have facts that the present one lacks."""
    run, own = transaction.connection.execute, slots(without_time(earlier.columns))
    now = {
        column.name: (slot, column.type) for slot, column in zip(slots(ledger.columns), ledger.columns, strict=False)
    }
    names = {column.name for column in earlier.columns}
    matches = _matches(earlier, {name: values for name, values in wanted.items() if name in names})
    shared = [
        f"entry.{slot} IS NOT DISTINCT FROM kept.{now[column.name][0]}"
        for slot, column in zip(own, earlier.columns, strict=False)
        if column.name in now and common_type(column.type, now[column.name][1])
    ]
    is_kept = f"EXISTS (FROM {ledger.table} AS kept WHERE {' AND '.join([f'kept.{BATCH} = entry.{BATCH}', *shared])})"
    gone = transaction.tables.temporary(
        f"FROM {earlier.table} AS entry WHERE ({matches} OR {BATCH} IN ({batches})) AND NOT {is_kept}"
    )
    same = " AND ".join(f"entry.{slot} IS NOT DISTINCT FROM gone.{slot}" for slot in own)
    run(f"DELETE FROM {earlier.table} AS entry WHERE EXISTS (FROM {gone.table} AS gone WHERE {same}) AND NOT {is_kept}")
    first: int | None = run(f"SELECT min(commit) FROM {gone.table} JOIN {BATCHES} ON id = {BATCH}").fetchall()[0][0]
    return first


def _empty_feed(transaction: Transaction, name: str, since: int) -> None:
    transaction.connection.execute(f"DELETE FROM {table_in(FEED, name)} WHERE {COMMIT} >= {since}")
    transaction.connection.execute(f"DELETE FROM {ARCHIVE} WHERE relation = {text.string(name)} AND commit >= {since}")
    entry = f"struct_update(entry, itemised := entry.itemised AND entry.relation != {text.string(name)})"
    transaction.connection.execute(
        f"UPDATE {COMMITS} SET changes = list_transform(changes, lambda entry: {entry}) WHERE id >= {since}"
    )
