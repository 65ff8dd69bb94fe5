"""Distils pending events, a batch to a commit. All reading, and every provider call, comes before the transaction."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from functools import partial

from duckdb import DuckDBPyConnection as Cursor

from lemmasql import Database
from lemmasql.errors import Error
from lemmasql.memory.errors import ProviderError
from lemmasql.memory.storage.rows import TRIPLES, Distilled, Entry
from lemmasql.memory.words import clip
from lemmasql.memory.writing import provider_facts
from lemmasql.memory.writing.heuristic import LEAST_OVERLAP, distil
from lemmasql.memory.writing.projection import Batch
from lemmasql.memory.writing.replies import Distiller, Refusal, Reply

BUILT_IN = "heuristic"
BATCH_EVENTS = 2000
PROVIDER_EVENTS = 50
PROVIDER_SECONDS = 2.0  # replies are committed this often, so that little is asked twice after a crash


def by_heuristic(cursor: Cursor, entries: Sequence[Entry], turn: int, watched: Collection[str] = ()) -> Batch:
    """Distils with the built-in distiller, perhaps not to the last entry. `turn` is the latest turn so far."""
    batch = Batch(watched)
    drafts = {entry.id: distil(entry) for entry in entries if entry.source != TRIPLES}
    pairs = [(entry, drafts[entry.id]) for entry in entries if entry.id in drafts]
    batch.fetch_neighbours(cursor, [batch.probe(*pair) for pair in pairs if pair[1].op in LEAST_OVERLAP])
    batch.fetch_rivals(cursor, pairs)
    for number, entry in enumerate(entries, turn + 1):
        if draft := drafts.get(entry.id):
            earlier = batch.said_before(entry, draft)
            if draft.op == "add" and earlier and batch.end_of(earlier.id) <= entry.observed:
                draft = draft._replace(op="update")  # it holds again, so what superseded it does not
                batch.fetch_neighbours(cursor, [batch.probe(entry, draft)])
            if not batch.can_see(batch.probe(entry, draft)):
                break
        batch.take_up(entry)
        if draft:
            batch.add(entry, [draft], finds_targets=True)
        else:
            batch.add_triples(entry)
        batch.distilled.append(Distilled(entry.number, number, BUILT_IN))
    return batch


def by_replay(cursor: Cursor, entries: Sequence[Entry], records: Sequence[Distilled]) -> Batch:
    """Distils the entries again from the provider's stored replies."""
    batch = Batch()
    replies = [Reply.model_validate_json(record.reply or "").drafts for record in records]
    batch.fetch_rivals(
        cursor, [(entry, draft) for entry, drafts in zip(entries, replies, strict=True) for draft in drafts]
    )
    for entry, drafts in zip(entries, replies, strict=True):
        batch.add(entry, drafts, finds_targets=False)
    batch.distilled += records
    batch.report.events_seen = batch.report.distillation_replayed_batches = len(records)
    return batch


def by_provider(
    db: Database, distiller: Distiller, entries: Sequence[Entry], turn: int, watched: Collection[str]
) -> Batch:
    """Distils by calling the provider for each entry. The batch may end before the last entry."""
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
            reply, datalog = distiller.distil(
                entry, neighbours, partial(provider_facts.admitted, db, entry.scope), batch.report
            )
        except (Refusal, ProviderError) as error:
            cause = clip(error.diagnostics[0].message if isinstance(error, Error) else str(error), 600)
            batch.distilled.append(record._replace(refusal=cause))
            batch.report.events_skipped += 1
            batch.report.distillation_rejections += 1
            batch.warn(f"{entry.id} is set aside until `manage --retry`: {cause}")
            continue
        with db.cursor() as cursor:
            batch.fetch_rivals(cursor, [(entry, draft) for draft in reply.drafts])
        batch.add(entry, reply.drafts, finds_targets=False)
        batch.distilled.append(record._replace(reply=reply.model_dump_json(exclude_defaults=True)))
        if datalog:
            batch.facts[entry.id] = datalog
    return batch
