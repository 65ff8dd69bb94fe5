"""Triples as they are stored: their observations, and what a new one or a retraction does to them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Cursor

from lemmasql import Fact
from lemmasql.memory.errors import bad_request
from lemmasql.memory.models import DEFAULT_SCOPE, Observation, Scope
from lemmasql.memory.storage.rows import NEVER, TRIPLES, Entry, lent, moment, node_id, now
from lemmasql.memory.triples.aliases import applied_aliases
from lemmasql.memory.triples.lines import ALIAS, Line, Triple
from lemmasql.sql import text as sql

MOST_NOTES = 20

Row = tuple[Any, ...]
Key = tuple[str, str, Triple | None]  # a subject, a relation and a condition


class Held(NamedTuple):
    """One stored observation of a triple. It `is_open` unless another had superseded it by the time in question."""

    id: str
    triple: Triple
    since: int
    turn: int
    condition: Triple | None
    is_open: bool
    until: int
    author: str | None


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
            coalesce(epoch_ms(until) > {at}, true), coalesce(epoch_ms(until), {NEVER}), author,
            condition.subject, condition.relation, condition.object
        FROM observed AS seen {narrowing}
        LEFT JOIN (
            SELECT node.id, payload ->> 'author' AS author
            FROM memory_event AS event JOIN memory_node AS node ON node.event = event.id
            WHERE source = {sql.string(TRIPLES)} AND contains(payload, '"author": "')
        ) USING (id)
        LEFT JOIN triple_end AS ends(id, _, newer, until) USING (id)
        LEFT JOIN observed_if AS condition USING (id)
        WHERE scope = {sql.string(scope.label)} ORDER BY turn
    """
    return [
        Held(id, Triple(*row[:3]), row[3], row[4], Triple(*row[8:]) if row[8] else None, *row[5:8])
        for id, *row in cursor.execute(query).fetchall()
    ]


def last_turn(cursor: Cursor, scope: Scope) -> int:
    query = f"SELECT coalesce(max(turn), 0) FROM observed WHERE scope = {sql.string(scope.label)}"
    return int(cursor.execute(query).fetchall()[0][0])


def exclusive_relations(cursor: Cursor, scope: Scope) -> set[str]:
    own = f"SELECT relation FROM exclusive_in WHERE scope = {sql.string(scope.label)} UNION SELECT 'works_at'"
    return {name for (name,) in cursor.execute("FROM exclusive" if scope.label == DEFAULT_SCOPE else own).fetchall()}


def declaring_exclusive(scope: Scope, relation: str) -> tuple[str, Row]:
    return ("exclusive", (relation,)) if scope.label == DEFAULT_SCOPE else ("exclusive_in", (scope.label, relation))


def assess(lines: Sequence[Line], before: Sequence[Held], exclusive: set[str], at: int) -> Observation:
    """Counts and describes what each line adds, repeats or supersedes, given what held before."""
    reply, values, later = Observation(), defaultdict[Key, list[str]](list), dict[Key, Triple]()
    for seen in before:
        key = (*seen.triple[:2], seen.condition)
        if seen.since > at:
            later.setdefault(key, seen.triple)
        elif seen.is_open and seen.triple.object not in values[key]:
            values[key].append(seen.triple.object)
    for (subject, relation, object), _, condition, start, end in lines:
        objects = values[key := (subject, relation, condition)]
        is_exclusive = relation in exclusive and not condition and relation != ALIAS
        if (start is not None and start != at) or end is not None:  # its own time, of which `before` tells nothing
            reply.added += 1
            continue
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
    for position, (triple, confidence, condition, start, end) in enumerate(lines, 1):
        id = node_id(entry.id, position)
        since = moment(entry.observed if start is None else start)
        rows.append(("observed", (id, entry.scope, *triple, since, turn + position), confidence))
        rows += [] if end is None else [("observed_until", (id, moment(end)), None)]
        rows += [("observed_if", (id, *condition), None)] if condition else []
    return rows


class Withdrawal(NamedTuple):
    """What a retraction does: the observations that it removes, those that it ends and when, and unmatched lines."""

    removed: list[Held]
    ended: list[tuple[Held, int]]
    missing: list[Line]

    @property
    def touched(self) -> list[Held]:
        return [*self.removed, *(seen for seen, _ in self.ended)]


def withdrawn(lines: Sequence[Line], before: Sequence[Held]) -> Withdrawal:
    """With no interval, a triple that holds now keeps its earlier spells, and one that is only history loses them all.

    With an interval, the observations inside it are removed, and one that starts before it is ended at its start.
    """
    matching, removed, ended, missing = defaultdict[Triple, list[Held]](list), dict[str, Held](), [], []
    for seen in before:
        matching[seen.triple].append(seen)
    for line in lines:
        matches = [seen for seen in matching[line.triple] if line.condition in (None, seen.condition)]
        start, end = line.start or 0, NEVER if line.end is None else line.end
        if line.start is None and line.end is None:
            matches = [seen for seen in matches if seen.is_open] or matches
        else:
            matches = [seen for seen in matches if start < seen.until and seen.since < end]
        if any(end < seen.until for seen in matches):
            raise bad_request(
                f"`{line.triple}` holds past that interval", "end it with `[start, ...)`, and observe it anew"
            )
        removed |= {seen.id: seen for seen in matches if seen.since >= start}
        ended += [(seen, start) for seen in matches if seen.since < start]
        missing += [] if matches else [line]
    return Withdrawal(list(removed.values()), ended, missing)


def rows_ended(ended: Sequence[tuple[Held, int]]) -> list[tuple[str, Row]]:
    return [("observed_until", (seen.id, moment(time))) for seen, time in ended]


def rows_held(scope: Scope, observations: Sequence[Held]) -> list[tuple[str, Row]]:
    return [
        *(("observed", (seen.id, scope.label, *seen.triple, moment(seen.since), seen.turn)) for seen in observations),
        *(("observed_if", (seen.id, *seen.condition)) for seen in observations if seen.condition),
    ]


def as_datalog(rows: Sequence[tuple[str, Row]]) -> str:
    return "".join(f"{Fact(relation, row)}.\n" for relation, row in rows)
