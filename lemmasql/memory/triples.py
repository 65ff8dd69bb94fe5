"""Triples, as lines such as `Ada --maintains[0.8]--> parser`."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, NamedTuple
from uuid import uuid4

from lemmasql.memory.errors import bad_request
from lemmasql.memory.ledger import entry_of, scope_fields
from lemmasql.memory.models import LONGEST_TEXT, Aliases, Event, Observation, RejectedLine, Scope
from lemmasql.memory.projection import TRIPLES, node_id
from lemmasql.memory.rows import Entry, lent, moment, now
from lemmasql.memory.words import clip, digest, words
from lemmasql.sql import text as sql
from lemmasql.syntax.show import show_fact

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Cursor

    from lemmasql.api import Database

MOST_LINES = 5000
MOST_NOTES = 20
LONGEST_ENTITY, MOST_WORDS = 200, 12  # characters, words
DEFAULT_CONFIDENCE = 0.9
ALIAS = "alias_of"
FORM = "write `subject --relation--> object`, one to a line"
ARROW = re.compile(r"--([^\s\[\]>-][^\[\]>]{0,99}?)(?:\[([^\[\]]{0,20})\])?-->")
RELATION = re.compile(r"[a-z0-9_]+")
PRONOUNS = frozenset("i me my you your he him his she her it its we us our they them their this that".split())  # noqa: SIM905


class Triple(NamedTuple):
    subject: str
    relation: str
    object: str

    def __str__(self) -> str:
        return f"{self.subject} --{self.relation}--> {self.object}"


Key = tuple[str, str, Triple | None]  # a subject, a relation and a condition


class Line(NamedTuple):
    triple: Triple
    confidence: float
    condition: Triple | None

    def __str__(self) -> str:
        return f"{self.triple} if {self.condition}" if self.condition else str(self.triple)


class Held(NamedTuple):
    """An observation of a triple. It `is_open` unless another had superseded it by the time in question."""

    id: str
    triple: Triple
    since: int
    turn: int
    condition: Triple | None
    is_open: bool


def parse_lines(text: str) -> tuple[list[Line], list[RejectedLine]]:
    if not isinstance(text, str) or len(text) > LONGEST_TEXT or text.count("\n") > MOST_LINES:
        raise bad_request(f"triples must be a text of at most {MOST_LINES:,} lines", FORM)
    lines, rejected = [], []
    for number, written in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        line = unicodedata.normalize("NFC", written).strip().removeprefix("- ").removeprefix("* ")
        try:
            lines += [parse_line(line)] if line and not line.startswith(("# ", "% ", "```")) else []
        except ValueError as error:
            shown = clip(written.encode(errors="replace").decode(), 200)
            rejected.append(RejectedLine(line=number, text=shown, reason=str(error)))
    if len(lines) > MOST_LINES:
        raise bad_request(f"triples must be a text of at most {MOST_LINES:,} lines", FORM)
    return lines, rejected


def parse_line(text: str) -> Line:
    """Raises a ValueError with the reason. It reads back whatever `str` makes of a line."""
    match ARROW.split(text):
        case [subject, relation, confidence, object]:
            return Line(_triple(subject, relation, object), _confidence(confidence), None)
        case [subject, relation, confidence, middle, *condition] if " if " in middle and len(condition) == 3:
            object, _, other = middle.partition(" if ")
            return Line(
                _triple(subject, relation, object), _confidence(confidence), _triple(other, condition[0], condition[2])
            )
    raise ValueError(FORM)


def checked_relation(name: str) -> str:
    if not isinstance(name, str) or not RELATION.fullmatch(name):
        raise ValueError(f"{name!r:.60} cannot name a relation: use lowercase letters, digits and _, as in `works_at`")
    return name


def _triple(subject: str, relation: str, object: str) -> Triple:
    triple = Triple(_entity(subject), checked_relation(relation.strip()), _entity(object))
    if triple.relation == ALIAS and triple.subject == triple.object:
        raise ValueError("a name cannot be an alias of itself")
    return triple


def _entity(written: str) -> str:
    name = " ".join(written.split())
    while len(name) > 1 and name[0] == name[-1] == '"':
        name = name[1:-1].strip()
    if not name or "-->" in name or not name.isprintable():
        raise ValueError(FORM)
    if name.lower() in PRONOUNS and not (name.isupper() and len(name) > 1):
        raise ValueError(f"`{name}` is a pronoun: name whom or what it means")
    if len(name) > LONGEST_ENTITY or len(name.split()) > MOST_WORDS:
        raise ValueError(f"a name has at most {MOST_WORDS} words and {LONGEST_ENTITY} characters: split it up")
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", name):
        try:
            date.fromisoformat(name)
        except ValueError:
            raise ValueError(f"`{name}` is not a date: write year-month-day") from None
    return name


def _confidence(written: str | None) -> float:
    if written is not None and not (re.fullmatch(r"\s*[01]?\.?[0-9]+\s*", written) and float(written) <= 1):
        raise ValueError(f"`{written}` is no confidence: give a number from 0 to 1")
    return DEFAULT_CONFIDENCE if written is None else float(written)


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
    with lent(
        cursor, {"subject": [it.subject for it in triples], "relation": [it.relation for it in triples]}
    ) as given:
        query = f"""
            SELECT id, seen.subject, seen.relation, seen.object, epoch_ms(since), turn,
                coalesce(epoch_ms(until) > {at}, true), condition.subject, condition.relation, condition.object
            FROM observed AS seen SEMI JOIN {given} USING (subject, relation)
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
    query = f"FROM exclusive UNION SELECT relation FROM exclusive_in WHERE scope = {sql.string(scope.key)}"
    return {name for (name,) in cursor.execute(query).fetchall()}


def assess(lines: Sequence[Line], before: Sequence[Held], exclusive: set[str], at: int) -> Observation:
    """What each line does, given what held before."""
    reply, values, later = Observation(), defaultdict[Key, list[str]](list), dict[Key, Triple]()
    for it in before:
        key = (*it.triple[:2], it.condition)
        if it.since > at:
            later.setdefault(key, it.triple)
        elif it.is_open and it.triple.object not in values[key]:
            values[key].append(it.triple.object)
    for (subject, relation, object), _, condition in lines:
        its = values[key := (subject, relation, condition)]
        is_exclusive = relation in exclusive and not condition and relation != ALIAS
        if object in its:
            reply.noop += 1
        elif its and is_exclusive:
            reply.updated += 1
            reply.notes.append(f"{subject} --{relation}--> {object} supersedes {its.pop()}")
            its.append(object)
        else:
            reply.added += 1
            its.append(object)
            if len(its) == 2 and relation != ALIAS:
                reply.notes.append(
                    f"{subject} --{relation}--> has a second value: {its[0]} and {object} both hold. "
                    f"If there is only one at a time, declare `{relation}` exclusive"
                )
        if is_exclusive and key in later and later[key].object != object:
            reply.notes.append(f"{subject} --{relation}--> {object} is history: {later[key].object} was observed later")
    del reply.notes[MOST_NOTES:]
    return reply


def rows_of(entry: Entry, lines: Sequence[Line], turn: int) -> list[tuple[str, tuple[object, ...], float | None]]:
    """The relation, row and confidence of each fact that the lines assert."""
    rows: list[tuple[str, tuple[object, ...], float | None]] = []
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
    for it in before:
        matching[it.triple].append(it)
    for line in lines:
        its = [it for it in matching[line.triple] if line.condition in (None, it.condition)]
        gone |= {it.id: it for it in [it for it in its if it.is_open] or its}
        missing += [] if its else [line]
    return list(gone.values()), missing


def rows_held(scope: Scope, observations: Sequence[Held]) -> list[tuple[str, tuple[object, ...]]]:
    return [
        *(("observed", (it.id, scope.key, *it.triple, moment(it.since), it.turn)) for it in observations),
        *(("observed_if", (it.id, *it.condition)) for it in observations if it.condition),
    ]


def as_datalog(rows: Sequence[tuple[str, tuple[object, ...]]]) -> str:
    return "".join(f"{show_fact(relation, row)}.\n" for relation, row in rows)  # type: ignore[arg-type]


def aliases_in(db: Database, scope: Scope) -> Aliases:
    """A candidate is a pair of names where the words of one are among those of the other."""
    within = f"WHERE scope = {sql.string(scope.key)}"
    with db.cursor() as cursor:
        applied = dict(cursor.execute(f"SELECT local, canonical FROM alias_in {within} ORDER BY ALL").fetchall())
        conflicts = [
            it for (it,) in cursor.execute(f"SELECT name FROM alias_conflict_in {within} ORDER BY ALL").fetchall()
        ]
        recent = f"SELECT unnest([subject, object]) AS name, turn FROM observed {within}"
        query = f"SELECT name FROM ({recent}) GROUP BY name ORDER BY max(turn) DESC, name LIMIT {MOST_LINES}"
        names = [it for (it,) in cursor.execute(query).fetchall() if it not in applied and not it[0].isdigit()]
    parts = {name: frozenset(words(re.sub("[-_]", " ", name.casefold()))) for name in names}
    holders = defaultdict[str, list[str]](list)
    for name, its in parts.items():
        for word in its:
            holders[word].append(name)
    pairs = (
        (name, other)
        for name, its in parts.items()
        for other in min((holders[word] for word in its), key=len, default=[])[:MOST_NOTES]
        if its < parts[other] or (its == parts[other] and name < other)
    )
    return Aliases(applied=applied, conflicts=conflicts, candidates=sorted(pairs)[:MOST_NOTES])
