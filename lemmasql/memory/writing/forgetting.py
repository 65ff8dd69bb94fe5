"""Forgets, restores and erases memories.

Forgetting adds rows to `memory_forgotten`, and the rules do the rest. Triples are instead retracted, and the event
that forgets them records enough to observe them again. Erasing forgets, replaces each row that has the words by one
that has none, and then has the store drop the old rows from its history.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from duckdb import DuckDBPyConnection as Cursor

from lemmasql import Database, read_facts
from lemmasql.memory.errors import bad_request
from lemmasql.memory.models import ForgetRequest, Forgetting, RestoreRequest
from lemmasql.memory.storage import ledger
from lemmasql.memory.storage.rows import (
    FORGETTING,
    QUOTES,
    TRIPLES,
    Distilled,
    Entry,
    Node,
    among,
    delete,
    insert,
    lent,
    spoken,
)
from lemmasql.memory.triples import observations
from lemmasql.memory.triples.lines import parse_lines
from lemmasql.memory.words import plain_words
from lemmasql.memory.writing import batches, provider_facts
from lemmasql.memory.writing.triple_writes import insert_observations
from lemmasql.memory.writing.writer import Writer, retried
from lemmasql.sql import text as sql


@retried
def forget(writer: Writer, request: ForgetRequest) -> Forgetting:
    db = writer.db
    writer.install()
    with writer.appending:
        has_facts = provider_facts.are_stored(db)
        with db.cursor() as cursor:
            read = ledger.position(cursor)
            ids, nodes = _tellings(cursor, request)
            already = {
                id for (id,) in cursor.execute(f"SELECT id FROM memory_forgotten WHERE {among('id', ids)}").fetchall()
            }
            triples = cursor.execute(f"FROM observed WHERE {among('id', [node.id for node in nodes])}").fetchall()
            erasure = Erasure(cursor, request.id, ids, nodes) if request.erase else None
        new, reply = [id for id in ids if id not in already], Forgetting(ids=ids, erased=request.erase)
        if new or (erasure and erasure.has_words):
            turns = {id: turn for id, *_, turn in triples}
            entry = _entry(request, "erase" if erasure else "forget", {"ids": ids, "turns": turns})
            with writer.recording(read, entry, request.reason) as commit:
                with provider_facts.following(db, has_facts):
                    insert(
                        db,
                        "memory_forgotten",
                        [(id, entry.id, entry.ingested) for id in new],
                        ("id", "forgetter", "known"),
                    )
                if triples:
                    db.delete("observed", triples)
                if erasure:
                    erasure.blank(db)
            reply.commit = commit.id
    if erasure:  # this runs even if the rows were blanked before, so that a second call finishes an interrupted one
        erasure.purge(db)
    return reply


@retried
def restore(writer: Writer, request: RestoreRequest) -> Forgetting:
    db = writer.db
    writer.install()
    with writer.appending:
        has_facts = provider_facts.are_stored(db)
        with db.cursor() as cursor:
            read, event = ledger.position(cursor), ledger.event_behind(cursor, request.label, request.id)
            if event.is_erased:
                raise bad_request(f"`{request.id}` was erased, and cannot be restored", "remember it again")
            names = [event.id, request.id]
            if request.id == event.id:
                names += [node.id for node in ledger.nodes_where(cursor, f"event = {sql.string(event.id)}")]
            forgetters = f"SELECT forgetter FROM memory_forgotten WHERE {among('id', names)}"
            erased = "SELECT id FROM memory_event WHERE text = '' UNION ALL SELECT id FROM memory_node WHERE text = ''"
            rows = cursor.execute(
                f"FROM memory_forgotten WHERE forgetter IN ({forgetters}) AND id NOT IN ({erased})"
            ).fetchall()
            forgettings = ledger.entries_where(cursor, f"id IN ({forgetters})")
        reply = Forgetting(ids=sorted({id for id, *_ in rows}))
        if rows:
            turns = {id: turn for entry in forgettings for id, turn in entry.details["turns"].items()}
            entry = _entry(request, "restore", {"ids": reply.ids})
            with writer.recording(read, entry, request.reason) as commit, provider_facts.following(db, has_facts):
                db.delete("memory_forgotten", rows)
                insert_observations(writer, event, _observations_of(event, turns))
            reply.commit = commit.id
    return reply


def _entry(request: RestoreRequest, name: str, payload: dict[str, Any]) -> Entry:
    payload |= request.model_dump(include={"id", "reason", "author"}, exclude_none=True)
    return ledger.own_entry(request, FORGETTING, name, request.reason or name, payload)


def _observations_of(event: Entry, turns: dict[str, int]) -> list[tuple[str, observations.Row, float | None]]:
    """The rows of `observed` that forgetting removed. Conditions and ends were left where they were."""
    rows = observations.rows_of(event, parse_lines(event.text)[0], 0) if turns else []
    return [
        (relation, (*row[:-1], turns[row[0]]), confidence)
        for relation, row, confidence in rows
        if relation == "observed" and row[0] in turns
    ]


def _tellings(cursor: Cursor, request: ForgetRequest) -> tuple[list[str], list[Node]]:
    """The ids to forget, and their nodes. A memory that was restated while it held is one memory, and goes whole.

    An event's id stands for all that was drawn from it. It is used wherever no other memory would go with it.
    """
    event = ledger.event_behind(cursor, request.label, request.id)
    own = ledger.nodes_where(cursor, f"event = {sql.string(event.id)}")
    named = [node for node in own if node.id == request.id and node.op not in QUOTES]
    chosen = [node.id for node in named or own]
    query = f"""
        WITH RECURSIVE restated AS (
            SELECT source, target FROM memory_link
            QUALIFY kind = 'restates'
                AND since = min(since) FILTER (kind IN ('supersedes', 'restates')) OVER (PARTITION BY target)
        ), pairs(one, other) AS (FROM restated UNION ALL SELECT target, source FROM restated),
        tellings(id) AS (
            SELECT id FROM memory_node WHERE {among("id", chosen)}
            UNION SELECT other FROM tellings JOIN pairs ON one = id
        ) FROM tellings
    """
    told = {id for (id,) in cursor.execute(query).fetchall()}
    events = f"SELECT event FROM memory_node WHERE {among('id', sorted(told))}"
    nodes = ledger.nodes_where(cursor, f"event IN ({events})")
    partial = {node.event for node in nodes if node.op not in QUOTES and node.id not in told}
    nodes = [node for node in nodes if node.id in told or node.op in QUOTES]
    ids = [node.id if node.event in partial else node.event for node in nodes]
    return list(dict.fromkeys(ids or [event.id])), nodes


class Erasure:
    """Every row that has the words of some events, or something computed from them."""

    def __init__(self, cursor: Cursor, asked: str, ids: Sequence[str], nodes: Sequence[Node]) -> None:
        if shared := [node.event for node in nodes if node.id in ids]:
            message = f"the words of `{asked}` are in {shared[0]}, which has other memories too"
            raise bad_request(message, "erase that event, or forget the one memory without erasing")
        triples = [node.id for node in nodes if node.op == "triple"]
        retractions = f"source = {sql.string(TRIPLES)} AND name = 'retract' AND {_naming(triples)}"
        self._entries = ledger.entries_where(cursor, f"{among('id', ids)} OR ({retractions})")
        self._events = [entry.id for entry in self._entries]
        self._nodes = ledger.nodes_where(cursor, among("event", self._events))
        names = [*self._events, *(node.id for node in self._nodes)]
        forgettings = ledger.entries_where(
            cursor, f"source = {sql.string(FORGETTING)} AND name != 'erase' AND {_naming(names)}"
        )
        self._with_reasons = [entry for entry in forgettings if "reason" in entry.details]
        numbers = [node.number for node in self._nodes]
        self._matching: dict[str, dict[str, Any]] = {
            "memory_distilled": {"event": [entry.number for entry in self._entries]},
            **{relation: {"node": numbers} for relation in ("memory_term", "memory_vector", "memory_slot")},
            **{relation: {"id": triples} for relation in ("observed_if", "observed_until")},
            "memory_word": {"word": self._unshared_words(cursor)},
        }
        self._rows = {
            relation: cursor.execute(f"FROM {relation} WHERE {among(column, values)}").fetchall()
            for relation, wanted in self._matching.items()
            for column, values in wanted.items()
        }
        self._matching["observed"] = {"id": triples}
        self._forgettings = [entry.id for entry in forgettings]
        self.has_words = bool(self._with_reasons) or not all(entry.is_erased for entry in self._entries)

    def _unshared_words(self, cursor: Cursor) -> list[str]:
        """The words that have a vector, and that no other memory has."""
        words = sorted({word for node in self._nodes for word in plain_words(spoken(node))})
        if not words:
            return []
        with lent(cursor, {"word": words}) as given:
            query = f"""
                SELECT word FROM memory_word SEMI JOIN {given} USING (word) EXCEPT
                SELECT unnest(regexp_extract_all(strip_accents(lower(text)), '\\pL+')) FROM memory_node
                WHERE length > 0 AND NOT {among("event", self._events)} AND EXISTS (FROM memory_word)
            """
            return [word for (word,) in cursor.execute(query).fetchall()]

    def blank(self, db: Database) -> None:
        """The blank rows keep their ids and links, so the memories around them keep their order."""
        for relation, rows in self._rows.items():
            if rows:
                db.delete(relation, rows)
        delete(db, "memory_event", [*self._entries, *self._with_reasons])
        insert(db, "memory_event", list(map(_without_reason, self._with_reasons)))
        delete(db, "memory_node", self._nodes)
        insert(db, "memory_event", [entry._replace(name="erased", text="", payload="{}") for entry in self._entries])
        insert(db, "memory_node", [node._replace(text="", cues="", key=0, length=0) for node in self._nodes])
        insert(db, "memory_distilled", [Distilled(entry.number, 0, batches.BUILT_IN) for entry in self._entries])

    def purge(self, db: Database) -> None:
        """Blank rows no longer show which retractions quoted them, or which words they had. So this takes all that is
        blank or withdrawn, and thereby finishes a call that was interrupted after `blank`.
        """
        events = [id for (id,) in db.sql("SELECT id FROM memory_event WHERE text = ''")]
        withdrawn = db.sql("SELECT fact FROM lemmasql.ledger WHERE relation = 'memory_word' AND action = 'retract'")
        blanked: dict[str, dict[str, Any]] = {
            "memory_event": {"id": [*events, *self._forgettings]},
            "memory_node": {"event": events},
            "memory_word": {"word": {fact.values[1] for (text,) in withdrawn for fact in read_facts(text)}},
        }
        db.erase(self._matching | blanked, sources=self._events)


def _naming(ids: Sequence[str]) -> str:
    """A condition for the events whose payload has one of these ids."""
    named = "regexp_extract_all(payload, '(?:event|node)_[0-9a-f]+')"
    return f"list_has_any({named}, [{', '.join(map(sql.string, ids))}]::VARCHAR[])"


def _without_reason(forgetting: Entry) -> Entry:
    """A reason may well quote what it was given for."""
    payload = {name: value for name, value in forgetting.details.items() if name != "reason"}
    return forgetting._replace(text=forgetting.name, payload=json.dumps(payload, sort_keys=True))
