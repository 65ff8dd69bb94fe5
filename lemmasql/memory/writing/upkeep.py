"""Counts, checks and rebuilds the projection."""

from __future__ import annotations

from collections.abc import Collection
from itertools import groupby
from typing import Any

from duckdb import DuckDBPyConnection as Cursor

from lemmasql import Database, connect
from lemmasql.memory.errors import bad_request
from lemmasql.memory.models import GraphIntegrity, ProjectReport, Scope, Stats
from lemmasql.memory.storage import ledger
from lemmasql.memory.storage.rows import Distilled, among, instant, lent, now
from lemmasql.memory.storage.rule_sets import install
from lemmasql.memory.writing import batches
from lemmasql.sql import text as sql

ERASED = "(SELECT id FROM memory_node WHERE text = '')"
# The relations that a rebuild makes again. An erased event cannot be replayed, so its rows are left as they are.
PROJECTION = {
    "memory_node": "text != ''",
    "memory_link": f"source NOT IN {ERASED} AND target NOT IN {ERASED}",
    "memory_slot": "true",
    "memory_term": "true",
}
SOUND = "(FROM memory_node WHERE event IN (SELECT id FROM memory_event))"
ORPHANS = {
    "orphan_nodes": ("memory_node", "event NOT IN (SELECT id FROM memory_event)"),
    "orphan_edges": (
        "memory_link",
        f"source NOT IN (SELECT id FROM {SOUND}) OR target NOT IN (SELECT id FROM {SOUND})",
    ),
    "orphan_terms": ("memory_term", f"node NOT IN (SELECT number FROM {SOUND})"),
    "orphan_vectors": ("memory_vector", f"node NOT IN (SELECT number FROM {SOUND})"),
}


def stats(cursor: Cursor, scope: Scope | None, tenants: Collection[str] | None) -> Stats:
    """Counts events, nodes and edges. A node's edges are its links, one to its episode, and one to each cue."""
    within = f"scope = {sql.string(scope.label)}" if scope else "true"
    within += "" if tenants is None else f" AND {among('tenant', sorted(tenants))}"
    holds = f"coalesce(valid_from <= {instant(now())}, true) AND coalesce({instant(now())} < valid_to, true)"
    query = f"""
        WITH events AS (SELECT id, number, scope FROM memory_event WHERE {within}),
        nodes AS MATERIALIZED (
            SELECT id, kind, op, string_split(nullif(cues, ''), ' ') AS cues, scope,
                (length(regexp_replace(text, '\\s+', '', 'g')) + 3) // 4 AS tokens,
                id IN (SELECT id FROM memory_current WHERE {holds} UNION ALL (
                    SELECT id FROM observed WHERE since <= {instant(now())}
                    EXCEPT SELECT id FROM triple_end AS ends(id, _, newer, until) WHERE until <= {instant(now())}
                )) AS is_active
            FROM memory_node WHERE scope IN (SELECT scope FROM events) AND op != 'passage'
        )
        SELECT 'ledger_events', count(*) FROM events
        UNION ALL SELECT 'pending_events', count(*) FROM events ANTI JOIN memory_distilled ON event = number
        UNION ALL SELECT 'set_aside_events', count(refusal) FROM events JOIN memory_distilled ON event = number
        UNION ALL SELECT 'nodes', count(*) FROM nodes
        UNION ALL SELECT 'total_node_tokens', sum(tokens) FROM nodes
        UNION ALL SELECT 'active_nodes', count(*) FROM nodes WHERE is_active
        UNION ALL SELECT 'active_node_tokens', sum(tokens) FROM nodes WHERE is_active
        UNION ALL SELECT 'active_' || kind || '_nodes', count(*) FROM nodes WHERE is_active GROUP BY kind
        UNION ALL SELECT 'triples', count(*) FROM nodes WHERE is_active AND op = 'triple'
        UNION ALL SELECT 'edges', coalesce(sum(coalesce(len(cues), 0) + (op != 'source' AND kind != 'episode')::INT), 0)
            + (SELECT count(*) FROM memory_link WHERE source IN (SELECT id FROM nodes)) FROM nodes
    """
    return Stats(**{name: count or 0 for name, count in cursor.execute(query).fetchall() if name in Stats.model_fields})


def orphans(cursor: Cursor) -> dict[str, Any]:
    return {
        name: cursor.sql(f"FROM {relation} WHERE {condition}").to_arrow_table()
        for name, (relation, condition) in ORPHANS.items()
    }


def counted(found: dict[str, Any]) -> GraphIntegrity:
    return GraphIntegrity(**{name: len(rows) for name, rows in found.items()})


def set_aside(cursor: Cursor, limit: int, after: int) -> list[Distilled]:
    """The records of the events that a provider failed on, up to the turn `after`."""
    query = f"FROM memory_distilled WHERE refusal IS NOT NULL AND turn <= {after} ORDER BY event LIMIT {limit}"
    return list(map(Distilled._make, cursor.execute(query).fetchall()))


def replayed(db: Database, fingerprint: str | None, size: int) -> tuple[dict[str, tuple[Any, Any]], ProjectReport]:
    """Projects the ledger again in a store of its own. Gives the rows that each relation should lose and gain."""
    report = ProjectReport()
    with db.cursor() as cursor, connect() as scratch:
        query = "FROM memory_distilled WHERE refusal IS NULL ORDER BY turn, event"
        records = list(map(Distilled._make, cursor.execute(query).fetchall()))
        _refuse_missing(records, fingerprint)
        install(scratch)
        for is_replay, run in groupby(records, key=lambda record: record.reply is not None):
            left = list(run)
            while left:
                entries = ledger.entries(cursor, [record.event for record in left[:size]])
                numbers = {entry.number for entry in entries}
                left[:size] = [record for record in left[:size] if record.event in numbers]
                with scratch.cursor() as aside:
                    if is_replay:
                        batch = batches.by_replay(aside, entries, left[: len(entries)])
                    else:
                        batch = batches.by_heuristic(aside, entries, 0)
                with scratch.transaction():
                    batch.write(scratch)
                report.add(batch.report)
                del left[: len(batch.distilled)]
        return {name: _difference(cursor, name, scratch.sql(f"FROM {name}").arrow()) for name in PROJECTION}, report


def _refuse_missing(records: list[Distilled], fingerprint: str | None) -> None:
    others = sum(record.turn > 0 and record.distiller != fingerprint for record in records) if fingerprint else 0
    if others:
        raise bad_request(
            f"this provider has no stored reply for {others:,} of the events",
            "rebuild with no provider, which replays each event as it was first distilled",
        )


def _difference(cursor: Cursor, relation: str, wanted: Any) -> tuple[Any, Any]:
    with lent(cursor, wanted) as new:
        stored, replayed = (f"(FROM {table} WHERE {PROJECTION[relation]})" for table in (relation, new))
        lost, gained = f"{stored} EXCEPT {replayed}", f"{replayed} EXCEPT {stored}"
        return cursor.sql(lost).to_arrow_table(), cursor.sql(gained).to_arrow_table()
