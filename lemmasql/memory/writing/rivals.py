"""Reads, for a whole batch at once, the stored memories that its new ones may end or be ended by.

Forgetting is ignored here. The links are the same whatever is forgotten, so a memory that is restored takes the place
that it would have had, and a rebuild gives the same links.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Cursor

from lemmasql.memory.storage.rows import NEVER, Node, columns, lent

ENDS = """(
    SELECT target AS old, epoch_ms(min(since)) AS until FROM memory_link WHERE kind IN ('supersedes', 'restates')
    GROUP BY target
)"""


class Member(NamedTuple):
    """A memory in a slot, or among those with the same words. `until` is when a link first ends it."""

    slot: int
    side: int
    node: Node
    until: int = NEVER


def in_slots(cursor: Cursor, slots: Collection[int], since: int) -> list[Member]:
    return _members(cursor, "(SELECT slot, side, node AS number FROM memory_slot)", slots, since)


def with_words(cursor: Cursor, keys: Collection[int], since: int) -> list[Member]:
    return _members(cursor, "(SELECT key AS slot, 0 AS side, number FROM memory_node)", keys, since)


def _members(cursor: Cursor, table: str, slots: Collection[int], since: int) -> list[Member]:
    """The members that had not ended before `since`, and for each slot the last that had."""
    if not slots:
        return []
    with lent(cursor, {"slot": list(slots)}) as given:
        chosen = f"(FROM {table} SEMI JOIN {given} USING (slot))"
        if not cursor.execute(f"FROM {chosen} LIMIT 1").fetchall():  # the usual case, and far quicker to learn
            return []
        query = f"""
            SELECT slot, side, {columns(Node, "node")}, coalesce(until, {NEVER}) AS last
            FROM {chosen} JOIN memory_node AS node USING (number) LEFT JOIN {ENDS} ON old = node.id
            QUALIFY last >= {since}
                OR row_number() OVER (PARTITION BY slot, last < {since} ORDER BY node.since DESC, number DESC) = 1
        """
        return [Member(slot, side, Node(*node), until) for slot, side, *node, until in cursor.execute(query).fetchall()]
