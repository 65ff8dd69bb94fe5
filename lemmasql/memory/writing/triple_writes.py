"""Observes and retracts triples, each call as one event and one commit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from lemmasql.memory.errors import bad_request
from lemmasql.memory.models import Attribution, Observation, Retraction, Scope
from lemmasql.memory.storage import ledger
from lemmasql.memory.storage.rows import TRIPLES, Entry, now
from lemmasql.memory.triples import observations
from lemmasql.memory.triples.lines import Line
from lemmasql.memory.triples.observations import Row, Withdrawal
from lemmasql.memory.writing.writer import Writer, retried

Spare = Callable[[str, set[str]], set[str]]  # of the authors of a triple, those whose word a retraction leaves


@retried
def observe(
    writer: Writer, scope: Scope, text: str, lines: Sequence[Line], at: int | None, exclusive: set[str], by: Attribution
) -> Observation:
    writer.install()
    starts = {position: line.start for position, line in enumerate(lines, 1) if line.start is not None}
    payload = {"observed": list(map(str, lines)), "exclusive": sorted(exclusive), "starts": starts}
    text = text.strip() or f"exclusive: {', '.join(sorted(exclusive))}"
    with writer.appending:
        entry = ledger.own_entry(scope, TRIPLES, "observe", text, payload | by.model_dump(exclude_none=True), at)
        if ended := [line for line in lines if line.start is None and line.end and line.end <= entry.observed]:
            remedy = "give its start too or, to end a triple that holds, retract it with `[end, ...)`"
            raise bad_request(f"`{ended[0]}` would end before it starts", remedy)
        with writer.db.cursor() as cursor:
            read, turn = ledger.position(cursor), observations.last_turn(cursor, scope)
            canonical, before = observations.rivals(cursor, scope, lines, entry.observed)
            declared = observations.exclusive_relations(cursor, scope)
        rows = observations.rows_of(entry, lines, turn)
        rows += [(*observations.declaring_exclusive(scope, name), None) for name in sorted(exclusive - declared)]
        with writer.recording(read, entry) as commit:
            insert_observations(writer, entry, rows)
    reply = observations.assess(canonical, before, declared | exclusive, entry.observed)
    reply.episode, reply.commit = entry.id, commit.id
    return reply


def insert_observations(writer: Writer, entry: Entry, rows: Sequence[tuple[str, Row, float | None]]) -> None:
    """Proofs cite each row by the event's source and id. A relation stays exclusive when the event that declared it is
    erased, so that row has the id alone.
    """
    groups = defaultdict[tuple[str, float | None], list[Row]](list)
    for relation, row, confidence in rows:
        groups[relation, confidence].append(row)
    label = f"{source} ({entry.id})" if (source := entry.details.get("source")) else entry.id
    for (relation, confidence), group in groups.items():
        cited = label if relation.startswith("observed") else entry.id
        writer.db.insert(relation, group, source=cited, confidence=confidence)


@retried
def retract(
    writer: Writer, scope: Scope, text: str, lines: Sequence[Line], by: Attribution, spare: Spare
) -> Retraction:
    writer.install()
    with writer.appending:
        with writer.db.cursor() as cursor:
            read = ledger.position(cursor)
            if by.source:
                before = observations.said_by(cursor, scope, by.source)
            else:
                before = observations.held(cursor, scope, [line.triple for line in lines], now())
        asked = observations.withdrawn(lines, before) if text.strip() else Withdrawal(before, [], [])
        kept = _spared_authors(asked, spare)
        done = asked._replace(
            removed=[seen for seen in asked.removed if seen.author not in kept.get(str(seen.triple), ())],
            ended=[(seen, time) for seen, time in asked.ended if seen.author not in kept.get(str(seen.triple), ())],
        )
        retracted = len({seen.triple for seen in done.touched})
        reply = Retraction(retracted=retracted, not_found=list(map(str, done.missing)), kept=kept)
        if done.touched:
            payload = {"retracted": [seen.id for seen in done.touched], **by.model_dump(exclude_none=True)}
            entry = ledger.own_entry(scope, TRIPLES, "retract", text.strip() or f"source: {by.source}", payload)
            rows = observations.rows_held(scope, done.removed)
            with writer.recording(read, entry, by.reason) as commit:
                for relation in {relation for relation, _ in rows}:
                    writer.db.delete(relation, [row for name, row in rows if name == relation])
                insert_observations(writer, entry, [(*row, None) for row in observations.rows_ended(done.ended)])
            reply.commit = commit.id
    return reply


def _spared_authors(asked: Withdrawal, spare: Spare) -> dict[str, list[str]]:
    authors = defaultdict[str, set[str]](set)
    for seen in asked.touched:
        authors[str(seen.triple)] |= {seen.author} if seen.author else set()
    return {triple: spared for triple, names in authors.items() if (spared := sorted(spare(triple, names)))}
