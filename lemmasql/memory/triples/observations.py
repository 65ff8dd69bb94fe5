"""Triples as they are stored: their observations, and what a new one or a retraction does to them."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from uuid import uuid4

from duckdb import DuckDBPyConnection as Cursor

from lemmasql.memory.models import DEFAULT_SCOPE, Event, Observation, Scope
from lemmasql.memory.storage.ledger import entry_of, scope_fields
from lemmasql.memory.storage.rows import TRIPLES, Entry, lent, moment, node_id, now
from lemmasql.memory.triples.aliases import applied_aliases
from lemmasql.memory.triples.lines import ALIAS, Line, Triple
from lemmasql.memory.words import digest
from lemmasql.sql import text as sql

MOST_NOTES = 20

Row = tuple[object, ...]
Key = tuple[str, str, Triple | None]  # a subject, a relation and a condition


class Held(NamedTuple):
    """One stored observation of a triple. It `is_open` unless another had superseded it by the time in question."""

    id: str
    triple: Triple
    since: int
    turn: int
    condition: Triple | None
    is_open: bool


def episode(scope: Scope, name: str, text: str, payload: object, at: int | None = None) -> Entry:
    """The event that keeps a submission as it was written."""
    time = now()
    event = Event.of(
        **scope_fields(scope),
        source=TRIPLES,
        trace_id=f"triples-{digest(uuid4())}",
        span_id=name,
        span_kind="memory.write",
        name=name,
        text=text.encode(errors="replace").decode(),
        payload=payload,
        observed_at_unix_ms=time if at is None else at,
        ingested_at_unix_ms=time,
    )
    return entry_of(event)


def held(cursor: Cursor, scope: Scope, triples: Sequence[Triple], at: int) -> list[Held]:
    """Each observation that has the subject and relation of one of the triples."""
    if not triples:
        return []
    subjects, relations, _ = zip(*triples, strict=True)
    with lent(cursor, {"subject": subjects, "relation": relations}) as given:
        return _held(cursor, scope, f"SEMI JOIN {given} USING (subject, relation)", at)


def rivals(cursor: Cursor, scope: Scope, lines: Sequence[Line], at: int) -> tuple[list[Line], list[Held]]:
    """The lines and the stored observations that they may supersede, both with aliases replaced."""
    aliases = applied_aliases(cursor, scope)
    lines = [line._replace(triple=line.triple.canonical(aliases)) for line in lines]
    locals_of = defaultdict[str, list[str]](list)
    for local, name in aliases.items():
        locals_of[name].append(local)
    asked = [
        line.triple._replace(subject=name)
        for line in lines
        for name in (line.triple.subject, *locals_of[line.triple.subject])
    ]
    return lines, [seen._replace(triple=seen.triple.canonical(aliases)) for seen in held(cursor, scope, asked, at)]


def said_by(cursor: Cursor, scope: Scope, source: str) -> list[Held]:
    """The observations of one source, which is named by its label, by an event's id, or as a proof cites it."""
    named = f"""
        SELECT id FROM (SELECT id, payload ->> 'source' AS name FROM memory_event WHERE source = {sql.string(TRIPLES)})
        WHERE {sql.string(source)} IN (name, id, name || ' (' || id || ')')
    """
    return _held(cursor, scope, f"SEMI JOIN (FROM memory_node WHERE event IN ({named})) USING (id)", now())


def _held(cursor: Cursor, scope: Scope, narrowing: str, at: int) -> list[Held]:
    query = f"""
        SELECT id, seen.subject, seen.relation, seen.object, epoch_ms(since), turn,
            coalesce(epoch_ms(until) > {at}, true), condition.subject, condition.relation, condition.object
        FROM observed AS seen {narrowing}
        LEFT JOIN triple_end AS ends(id, _, newer, until) USING (id)
        LEFT JOIN observed_if AS condition USING (id)
        WHERE scope = {sql.string(scope.key)} ORDER BY turn
    """
    return [
        Held(id, Triple(*row[:3]), row[3], row[4], Triple(*row[6:]) if row[6] else None, row[5])
        for id, *row in cursor.execute(query).fetchall()
    ]


def last_turn(cursor: Cursor, scope: Scope) -> int:
    query = f"SELECT coalesce(max(turn), 0) FROM observed WHERE scope = {sql.string(scope.key)}"
    return int(cursor.execute(query).fetchall()[0][0])


def exclusive_relations(cursor: Cursor, scope: Scope) -> set[str]:
    own = f"SELECT relation FROM exclusive_in WHERE scope = {sql.string(scope.key)} UNION SELECT 'works_at'"
    return {name for (name,) in cursor.execute("FROM exclusive" if scope.key == DEFAULT_SCOPE else own).fetchall()}


def declaring_exclusive(scope: Scope, relation: str) -> tuple[str, Row]:
    return ("exclusive", (relation,)) if scope.key == DEFAULT_SCOPE else ("exclusive_in", (scope.key, relation))


def assess(lines: Sequence[Line], before: Sequence[Held], exclusive: set[str], at: int) -> Observation:
    """Counts and describes what each line adds, repeats or supersedes, given what held before."""
    reply, values, later = Observation(), defaultdict[Key, list[str]](list), dict[Key, Triple]()
    for seen in before:
        key = (*seen.triple[:2], seen.condition)
        if seen.since > at:
            later.setdefault(key, seen.triple)
        elif seen.is_open and seen.triple.object not in values[key]:
            values[key].append(seen.triple.object)
    for (subject, relation, object), _, condition in lines:
        objects = values[key := (subject, relation, condition)]
        is_exclusive = relation in exclusive and not condition and relation != ALIAS
        if object in objects:
            reply.noop += 1
        elif objects and is_exclusive:
            reply.updated += 1
            reply.notes.append(f"{subject} --{relation}--> {object} supersedes {objects.pop()}")
            objects.append(object)
        else:
            reply.added += 1
            objects.append(object)
            if len(objects) == 2 and relation != ALIAS:
                reply.notes.append(
                    f"{subject} --{relation}--> has a second value: {objects[0]} and {object} both hold. "
                    f"If there is only one at a time, declare `{relation}` exclusive"
                )
        if is_exclusive and key in later and later[key].object != object:
            reply.notes.append(f"{subject} --{relation}--> {object} is history: {later[key].object} was observed later")
    del reply.notes[MOST_NOTES:]
    return reply


def rows_of(entry: Entry, lines: Sequence[Line], turn: int) -> list[tuple[str, Row, float | None]]:
    """The relation, row and confidence of each fact that the lines assert."""
    rows: list[tuple[str, Row, float | None]] = []
    for position, (triple, confidence, condition) in enumerate(lines, 1):
        id = node_id(entry.id, position)
        rows.append(("observed", (id, entry.scope, *triple, moment(entry.observed), turn + position), confidence))
        rows += [("observed_if", (id, *condition), None)] if condition else []
    return rows


def withdrawn(lines: Sequence[Line], before: Sequence[Held]) -> tuple[list[Held], list[Line]]:
    """The observations that a retraction removes, and the lines that match none.

    A triple that holds now keeps its earlier spells. One that is only history loses them all.
    """
    matching, gone, missing = defaultdict[Triple, list[Held]](list), dict[str, Held](), []
    for seen in before:
        matching[seen.triple].append(seen)
    for line in lines:
        matches = [seen for seen in matching[line.triple] if line.condition in (None, seen.condition)]
        gone |= {seen.id: seen for seen in [seen for seen in matches if seen.is_open] or matches}
        missing += [] if matches else [line]
    return list(gone.values()), missing


def rows_held(scope: Scope, observations: Sequence[Held]) -> list[tuple[str, Row]]:
    return [
        *(("observed", (seen.id, scope.key, *seen.triple, moment(seen.since), seen.turn)) for seen in observations),
        *(("observed_if", (seen.id, *seen.condition)) for seen in observations if seen.condition),
    ]


def as_datalog(rows: Sequence[tuple[str, Row]]) -> str:
    def written(value: object) -> str:
        return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else str(value)

    return "".join(f"{relation}({', '.join(map(written, row))}).\n" for relation, row in rows)
