"""Distils events into a batch. All reading, and every provider call, comes before the transaction that writes it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial

from duckdb import DuckDBPyConnection as Cursor

from lemmasql import Database
from lemmasql.errors import Error
from lemmasql.memory.errors import ProviderDownError, ProviderError
from lemmasql.memory.providers.embeddings import Embedder
from lemmasql.memory.storage.rows import FORGETTING, TRIPLES, Distilled, Entry
from lemmasql.memory.words import clip
from lemmasql.memory.writing import provider_facts
from lemmasql.memory.writing.heuristic import distil
from lemmasql.memory.writing.neighbours import neighbours
from lemmasql.memory.writing.projection import Batch
from lemmasql.memory.writing.replies import Distiller, Refusal, Reply

BUILT_IN = "heuristic"
BATCH_EVENTS = 2000


def by_heuristic(cursor: Cursor, entries: Sequence[Entry], turn: int, watched: Collection[str] = ()) -> Batch:
    """Distils with the built-in distiller. `turn` is the latest turn so far."""
    batch = Batch(watched)
    told = [entry for entry in entries if entry.source not in (TRIPLES, FORGETTING) and not entry.is_erased]
    drafts = {entry.id: [distil(entry)] for entry in told}
    batch.fetch_rivals(cursor, [(entry, drafts[entry.id]) for entry in told])
    for number, entry in enumerate(entries, turn + 1):
        batch.take_up(entry)
        if entry.id in drafts:
            batch.add(entry, drafts[entry.id])
        elif entry.source == TRIPLES and not entry.is_erased:
            batch.add_triples(entry)
        batch.distilled.append(Distilled(entry.number, number, BUILT_IN))
    return batch


def by_replay(cursor: Cursor, entries: Sequence[Entry], records: Sequence[Distilled]) -> Batch:
    """Distils the entries again from the provider's stored replies."""
    batch = Batch()
    replies = (Reply.model_validate_json(record.reply or "").drafts for record in records)
    events = list(zip(entries, replies, strict=True))
    batch.fetch_rivals(cursor, events)
    for entry, drafts in events:
        batch.add(entry, drafts)
    batch.distilled += records
    batch.report.events_seen = batch.report.distillation_replayed_batches = len(records)
    return batch


def by_provider(
    db: Database, distiller: Distiller, embedder: Embedder | None, entry: Entry, turn: int, watched: Collection[str]
) -> Batch:
    """Distils one event. Each is committed alone, so the next can revise it, and a crash repeats only one call."""
    batch, record = Batch(watched), Distilled(entry.number, turn + 1, distiller.fingerprint)
    offered = [(found.node, found.until) for found in neighbours(db, entry, embedder)]
    batch.take_up(entry)
    try:
        reply, facts = distiller.distil(entry, offered, partial(provider_facts.admitted, db, entry.scope), batch.report)
    except ProviderDownError:
        raise
    except (Refusal, ProviderError) as error:
        cause = clip(error.diagnostics[0].message if isinstance(error, Error) else str(error), 600)
        batch.distilled.append(record._replace(refusal=cause))
        batch.report.events_skipped += 1
        batch.report.distillation_rejections += 1
        batch.warn(f"{entry.id} is set aside until `manage --retry`: {cause}")
        return batch
    with db.cursor() as cursor:
        batch.fetch_rivals(cursor, [(entry, reply.drafts)])
    batch.add(entry, reply.drafts)
    batch.distilled.append(record._replace(reply=reply.model_dump_json(exclude_defaults=True)))
    if facts:
        batch.facts[entry.id] = facts
    return batch
