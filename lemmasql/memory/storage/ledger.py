"""Reads and writes the ledger of events."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple
from uuid import uuid4

from duckdb import DuckDBPyConnection as Cursor

from lemmasql.errors import Diagnostic
from lemmasql.memory.errors import ConflictError, bad_request, unknown_memory
from lemmasql.memory.models import Event, RememberRequest, Scope
from lemmasql.memory.storage.rows import DIRECT, FORGETTING, Entry, Node, columns, lent, now
from lemmasql.memory.words import clip, digest
from lemmasql.sql import text as sql


class Position(NamedTuple):
    """How far the ledger and its projection have come."""

    events: int
    last_event: int
    distilled: int
    last_turn: int
    commit: int


def position(cursor: Cursor) -> Position:
    query = """
        FROM (SELECT count(*), coalesce(max(number), 0) FROM memory_event),
             (SELECT count(*), coalesce(max(turn), 0) FROM memory_distilled),
             (SELECT max(commit) FROM lemmasql.commits)
    """
    return Position(*cursor.execute(query).fetchall()[0])


def scope_fields(scope: Scope) -> dict[str, str | None]:
    return {name: getattr(scope, name) for name in Scope.model_fields}


def direct_event(request: RememberRequest) -> Event:
    """The event for a `remember`. Its trace is named after the idempotency key, or at random if there is none."""
    key, time = request.idempotency_key, now()
    identity = digest(uuid4()) if key is None else digest(request.label, request.kind, key)
    return Event.of(
        **scope_fields(request),
        source=DIRECT,
        trace_id=f"direct-{identity}",
        span_id="write",
        span_kind="memory.write",
        name=request.kind,
        text=request.text,
        payload=request.model_dump(
            include={"idempotency_key", "key", "replaces", "source", "author"}, exclude_none=True
        ),
        observed_at_unix_ms=time if request.observed_at_unix_ms is None else request.observed_at_unix_ms,
        ingested_at_unix_ms=time,
    )


def own_entry(scope: Scope, source: str, name: str, text: str, payload: object, at: int | None = None) -> Entry:
    """The event that records a call on triples, or a `forget` or `restore`."""
    time = now()
    event = Event.of(
        **scope_fields(scope),
        source=source,
        trace_id=f"{source.removeprefix('lemmasql.')}-{digest(uuid4())}",
        span_id=name,
        span_kind="memory.write",
        name=name,
        text=text.encode(errors="replace").decode(),
        payload=payload,
        observed_at_unix_ms=time if at is None else at,
        ingested_at_unix_ms=time,
    )
    return entry_of(event)


def entry_of(event: Event) -> Entry:
    """The row that stores an event. Its number and commit are filled in when it is written."""
    scope = event.label
    try:
        payload = json.dumps(event.payload, sort_keys=True)
    except (TypeError, ValueError, RecursionError) as error:
        raise bad_request(f"`payload` is not JSON: {error}", "give dictionaries, lists, texts and numbers") from None
    return Entry(
        f"event_{digest(scope, event.trace_id, event.span_id, event.seq)}",
        0,
        scope,
        event.tenant_id,
        event.project_id,
        event.environment_id,
        event.source,
        event.trace_id,
        event.span_id,
        event.seq,
        event.span_kind,
        event.name,
        event.status,
        event.text,
        payload,
        event.observed_at_unix_ms,
        event.ingested_at_unix_ms,
        0,
    )


def event_of(entry: Entry) -> Event:
    return Event(
        id=entry.id,
        tenant_id=entry.tenant,
        project_id=entry.project,
        environment_id=entry.environment,
        source=entry.source,
        trace_id=entry.trace,
        span_id=entry.span,
        seq=entry.seq,
        span_kind=entry.span_kind,
        name=entry.name,
        status=entry.status,
        text=entry.text,
        payload=json.loads(entry.payload),
        observed_at_unix_ms=entry.observed,
        ingested_at_unix_ms=entry.ingested,
    )


def recorded_texts(cursor: Cursor, ids: Sequence[str]) -> dict[str, str]:
    """The text of each of these events that the ledger has."""
    if not ids:
        return {}
    with lent(cursor, {"id": ids}) as given:
        return dict(cursor.execute(f"SELECT id, text FROM memory_event SEMI JOIN {given} USING (id)").fetchall())


def conflict(key: str | None, recorded: str) -> ConflictError:
    message = f"the idempotency key `{key}` was used for another text"
    notes = (f"it was: {clip(recorded, 200)}" if recorded else "that text has been erased",)
    return ConflictError(Diagnostic("conflict", message, help="give each memory a key of its own", notes=notes))


def pending(cursor: Cursor, limit: int) -> list[Entry]:
    """The events not yet distilled, in the ledger's order, so that the result never depends on when this is called."""
    first = f"""
        SELECT number FROM memory_event ANTI JOIN memory_distilled ON memory_distilled.event = number
        ORDER BY number LIMIT {limit}
    """
    return entries(cursor, [number for (number,) in cursor.execute(first).fetchall()])


def entries(cursor: Cursor, numbers: Sequence[int]) -> list[Entry]:
    """Reads the events with these numbers, in the order given."""
    if not numbers:
        return []
    with lent(cursor, {"number": numbers}) as given:
        query = f"""
            SELECT {columns(Entry, "event")} FROM memory_event AS event SEMI JOIN {given} USING (number)
            WHERE number BETWEEN {min(numbers)} AND {max(numbers)}
        """
        found = {entry.number: entry for entry in map(Entry._make, cursor.execute(query).fetchall())}
    return [found[number] for number in numbers if number in found]


def entries_where(cursor: Cursor, condition: str) -> list[Entry]:
    query = f"SELECT {columns(Entry, 'event')} FROM memory_event AS event WHERE {condition} ORDER BY number"
    return list(map(Entry._make, cursor.execute(query).fetchall()))


def nodes_where(cursor: Cursor, condition: str) -> list[Node]:
    query = f"SELECT {columns(Node, 'node')} FROM memory_node AS node WHERE {condition} ORDER BY number"
    return list(map(Node._make, cursor.execute(query).fetchall()))


def event_behind(cursor: Cursor, scope: str, id: str) -> Entry:
    """The event with this id, or the one that the node with this id was drawn from."""
    of_node = f"(SELECT event FROM memory_node WHERE id = {sql.string(id)})"
    within = f"scope = {sql.string(scope)} AND source != {sql.string(FORGETTING)}"
    if not (found := entries_where(cursor, f"{within} AND (id = {sql.string(id)} OR id IN {of_node})")):
        raise unknown_memory(id)
    return found[0]
