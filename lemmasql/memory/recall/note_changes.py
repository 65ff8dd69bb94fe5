"""What has happened to a scope's notes since a commit."""

from __future__ import annotations

from datetime import datetime

from duckdb import DuckDBPyConnection as Cursor

from lemmasql.memory.models import NoteChange, Scope
from lemmasql.memory.storage import ledger
from lemmasql.memory.storage.rows import FORGETTING, TRIPLES, among, instant, millis
from lemmasql.sql import text as sql

CHANGES = {"forget": "forgotten", "restore": "restored", "erase": "erased"}


def note_changes(cursor: Cursor, scope: Scope, since: int | datetime, limit: int) -> list[NoteChange]:
    """A note that is forgotten by now is listed without its words."""
    first = (
        f"(SELECT coalesce(max(commit), 0) FROM lemmasql.commits WHERE time <= {instant(millis(since))})"
        if isinstance(since, datetime)
        else int(since)
    )
    chosen = f"""
        SELECT number FROM memory_event
        WHERE scope = {sql.string(scope.label)} AND commit > {first} AND source != {sql.string(TRIPLES)} AND text != ''
        ORDER BY number LIMIT {int(limit)}
    """
    entries = ledger.entries_where(cursor, f"number IN ({chosen})")
    ids = [entry.id for entry in entries]
    ends = f"""
        SELECT how, older.event, newer.event, arg_max(older.text, (older.op != 'source', -older.number))
        FROM memory_end JOIN memory_node AS older ON older.id = old LEFT JOIN memory_node AS newer ON newer.id = newer
        WHERE how = 'forgotten' OR how = 'supersedes' AND {among("newer.event", ids)}
        GROUP BY ALL ORDER BY ALL
    """
    rows = cursor.execute(ends).fetchall()
    forgotten, changes = {older for how, older, *_ in rows if how == "forgotten"}, []
    for entry in entries:
        details = entry.details
        common = {"commit": entry.commit, "author": details.get("author")}
        if entry.source == FORGETTING:
            changes.append(
                NoteChange.of(change=CHANGES[entry.name], id=details["id"], text=details.get("reason", ""), **common)
            )
            continue
        text = "" if entry.id in forgotten else entry.text
        changes.append(
            NoteChange.of(change="remembered", id=entry.id, text=text, source=details.get("source"), **common)
        )
        changes += [
            NoteChange.of(change="replaced", id=older, text="" if older in forgotten else said, **common)
            for how, older, newer, said in rows
            if newer == entry.id
        ]
    return changes
