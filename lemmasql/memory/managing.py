"""Distils pending events, a batch to a commit. All reading, and every provider call, comes before the transaction."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from lemmasql.errors import Error
from lemmasql.memory.distilling import LEAST_OVERLAP, distil
from lemmasql.memory.errors import ProviderError
from lemmasql.memory.installing import is_own
from lemmasql.memory.projection import TRIPLES, Batch
from lemmasql.memory.providers import Distiller, Refusal, Reply
from lemmasql.memory.rows import NODES_PER_EVENT, Distilled, Entry, lent
from lemmasql.memory.words import clip
from lemmasql.store.facts import parse_facts

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Cursor

    from lemmasql.api import Database

BUILT_IN = "heuristic"
BATCH_EVENTS = 2000
PROVIDER_EVENTS = 50
PROVIDER_SECONDS = 2.0  # replies are committed this often, so that little is asked twice after a crash


def by_heuristic(cursor: Cursor, entries: Sequence[Entry], turn: int, watched: Collection[str] = ()) -> Batch:
    """The batch may stop short of the last entries. `turn` is the last one taken."""
    batch = Batch(watched)
    drafts = {entry.id: distil(entry) for entry in entries if entry.source != TRIPLES}
    pairs = [(entry, drafts[entry.id]) for entry in entries if entry.id in drafts]
    batch.fetch_neighbours(cursor, [batch.probe(*it) for it in pairs if it[1].op in LEAST_OVERLAP])
    batch.fetch_rivals(cursor, pairs)
    for number, entry in enumerate(entries, turn + 1):
        if (draft := drafts.get(entry.id)) and not batch.can_see(batch.probe(entry, draft)):
            break
        batch.take_up(entry)
        if draft:
            batch.add(entry, [draft], finds_targets=True)
        else:
            batch.add_triples(entry)
        batch.distilled.append(Distilled(entry.number, number, BUILT_IN))
    return batch


def by_replay(cursor: Cursor, entries: Sequence[Entry], records: Sequence[Distilled]) -> Batch:
    """As the provider once replied."""
    batch = Batch()
    replies = [Reply.model_validate_json(it.reply or "").drafts for it in records]
    batch.fetch_rivals(cursor, [(entry, it) for entry, drafts in zip(entries, replies, strict=True) for it in drafts])
    for entry, drafts in zip(entries, replies, strict=True):
        batch.add(entry, drafts, finds_targets=False)
    batch.distilled += records
    batch.report.events_seen = batch.report.distillation_replayed_batches = len(records)
    return batch


def by_provider(
    db: Database, distiller: Distiller, entries: Sequence[Entry], turn: int, watched: Collection[str]
) -> Batch:
    """The batch may stop short of the last entries."""
    batch, started = Batch(watched), time.monotonic()
    with db.cursor() as cursor:
        batch.fetch_neighbours(cursor, [batch.probe(entry) for entry in entries])
    for number, entry in enumerate(entries, turn + 1):
        probe, record = batch.probe(entry), Distilled(entry.number, number, distiller.fingerprint)
        if batch.distilled and (
            batch.facts or time.monotonic() - started > PROVIDER_SECONDS or not batch.can_see(probe)
        ):
            break  # facts end a batch, so that the next are checked against them
        neighbours = [(node, batch.end_of(node.id)) for node in batch.neighbours(probe)]
        batch.take_up(entry)
        try:
            reply = distiller.distil(entry, neighbours, lambda text: _check_facts(db, text), batch.report)
        except (Refusal, ProviderError) as error:
            cause = clip(error.diagnostics[0].message if isinstance(error, Error) else str(error), 600)
            batch.distilled.append(record._replace(refusal=cause))
            batch.report.events_skipped += 1
            batch.report.distillation_rejections += 1
            batch.warn(f"{entry.id} is set aside: {cause}")
            continue
        with db.cursor() as cursor:
            batch.fetch_rivals(cursor, [(entry, draft) for draft in reply.drafts])
        batch.add(entry, reply.drafts, finds_targets=False)
        batch.distilled.append(record._replace(reply=reply.model_dump_json(exclude_defaults=True)))
        if reply.datalog:
            batch.facts[entry.id] = reply.datalog
    return batch


def _check_facts(db: Database, text: str) -> None:
    """Tries them out, so that a bad fact earns a repair and cannot fail the commit."""
    try:
        if own := sorted(name for name, _ in parse_facts(text) if is_own(name)):
            raise Refusal(f"`facts`: `{own[0]}` belongs to the memory itself")
        db.what_if(add=text)
    except Error as error:
        raise Refusal(f"`facts`: {error}") from None


def discredited(db: Database, batch: Batch) -> dict[str, str]:
    """The Datalog facts that go, by their event, as the batch supersedes a memory that was drawn from it."""
    closed = {link.target for link in batch.links if link.kind == "supersedes"}
    if not closed:
        return {}
    with db.cursor() as cursor, lent(cursor, {"id": sorted(closed)}) as given:
        query = f"""
            SELECT DISTINCT node.event, reply FROM memory_node AS node SEMI JOIN {given} USING (id)
            JOIN memory_distilled AS distilled ON distilled.event = node.number // {NODES_PER_EVENT}
            WHERE reply IS NOT NULL ORDER BY ALL
        """
        facts = {event: Reply.model_validate_json(reply).datalog for event, reply in cursor.execute(query).fetchall()}
    facts |= {node.event: batch.facts.get(node.event, "") for node in batch.nodes if node.id in closed}
    return {event: text for event, text in facts.items() if text}
