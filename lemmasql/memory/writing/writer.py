"""Every change to a memory: read, decide, and then commit if nothing that was read has changed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from typing import NamedTuple, ParamSpec, TypeVar

from duckdb import DuckDBPyConnection as Cursor

from lemmasql import Commit, Database
from lemmasql.errors import Error
from lemmasql.memory.errors import ProviderError, bad_request
from lemmasql.memory.models import ALL_EVENTS, GraphIntegrity, ProjectReport
from lemmasql.memory.providers.store_model import StoreModel
from lemmasql.memory.storage import ledger
from lemmasql.memory.storage.ledger import Position
from lemmasql.memory.storage.rows import FORGETTING, TRIPLES, Distilled, Entry, insert
from lemmasql.memory.storage.rule_sets import install
from lemmasql.memory.writing import batches, provider_facts, upkeep
from lemmasql.memory.writing.projection import Batch
from lemmasql.memory.writing.replies import Distiller

P = ParamSpec("P")
T = TypeVar("T")
Reports = dict[str, ProjectReport]  # by the id of each watched event, and under "" for the rest


class Appended(NamedTuple):
    """`earlier` has, for each entry that the ledger had already, its text there, and None for each new one."""

    earlier: list[str | None]
    reports: Reports
    pending_because: str | None = None


class Overtaken(Exception):
    """Another writer committed between the reading and the transaction."""


def retried(attempt: Callable[P, T]) -> Callable[P, T]:
    @wraps(attempt)
    def until_done(*args: P.args, **keywords: P.kwargs) -> T:
        while True:
            with suppress(Overtaken):
                return attempt(*args, **keywords)

    return until_done


class Writer:
    """Its locks only reduce retries among its own threads; `committing` is what makes writes safe."""

    def __init__(self, db: Database, provider: Distiller | None, model: StoreModel, poll: Callable[[], None]) -> None:
        self.db, self.provider, self.model, self.poll = db, provider, model, poll
        self.appending = threading.RLock()
        self._distilling = threading.RLock() if provider else self.appending  # appending never waits for a provider

    def install(self) -> None:
        with self.appending:
            install(self.db)

    @contextmanager
    def committing(self, read: Position, appends: bool, distils: bool, reason: str | None = None) -> Iterator[Commit]:
        """A transaction, which raises Overtaken if another writer has changed what this one read.

        A `forget` overtakes every writer, since one in flight could otherwise write erased words back.
        """
        self.poll()
        with self.db.transaction(reason) as commit:
            if commit.id != read.commit + 1:
                event = "memory_event(number: N)" if appends else f'memory_event(number: N, source: "{FORGETTING}")'
                goals = [f"{event}, N > {read.last_event}"]
                goals += [f"memory_distilled(turn: N), N > {read.last_turn}"] if distils else []
                if any(map(self.db.query, goals)):
                    raise Overtaken
            yield commit

    @contextmanager
    def recording(self, read: Position, entry: Entry, reason: str | None = None) -> Iterator[Commit]:
        """Commits an event of the memory's own. It depends on no other event, so it need not wait for pending ones."""
        entry, batch = entry._replace(number=read.last_event + 1), Batch()
        if entry.source == TRIPLES:
            batch.add_triples(entry)
        batch.distilled.append(Distilled(entry.number, 0, batches.BUILT_IN))
        write = self._prepared(batch)
        with self.committing(read, appends=True, distils=entry.source == FORGETTING, reason=reason) as commit:
            insert(self.db, "memory_event", [entry._replace(commit=commit.id)])
            write()
            yield commit

    def append(self, entries: Sequence[Entry], watched: set[str], limit: int) -> Appended:
        """Records the events, and then distils up to `limit` pending ones."""
        self.install()
        with self.appending:
            earlier, reports, is_done = self._append(entries, watched, 0 if self.provider else limit)
        try:
            if limit and not is_done:
                self.distil(limit, watched, retry=False, reports=reports)
        except Error as error:  # the events are safe, and stay pending
            cause = error.diagnostics[0].message if isinstance(error, ProviderError) else None
            return Appended(earlier, reports, cause)
        return Appended(earlier, reports)

    @retried
    def _append(
        self, entries: Sequence[Entry], watched: set[str], limit: int
    ) -> tuple[list[str | None], Reports, bool]:
        with self.db.cursor() as cursor:
            read = ledger.position(cursor)
            texts, earlier, new = ledger.recorded_texts(cursor, [entry.id for entry in entries]), [], list[Entry]()
            for entry in entries:
                earlier.append(texts.get(entry.id))
                if entry.id not in texts:
                    texts[entry.id] = entry.text
                    new.append(entry._replace(number=read.last_event + len(new) + 1))
            for entry in new:
                _check_replaces(cursor, entry)
            backlog = ledger.pending(cursor, limit) if limit and read.events != read.distilled else []
            due = [*backlog, *new][:limit]
            batch = batches.by_heuristic(cursor, due, read.last_turn, watched)
        write = self._prepared(batch)
        with self.committing(read, appends=True, distils=bool(due)) as commit:
            insert(self.db, "memory_event", [entry._replace(commit=commit.id) for entry in new])
            write()
        return earlier, batch.reports, bool(limit) and len(batch.distilled) == len(due)

    def _prepared(self, batch: Batch) -> Callable[[], None]:
        """Embeds the batch now, outside any transaction, and returns a function that writes it in one."""
        vectors = self.model.index_rows([node for node in batch.nodes if node.length])
        has_facts = batch.facts or (batch.revised and provider_facts.are_stored(self.db))

        def write() -> None:
            batch.write(self.db)
            for relation, rows in vectors.items():
                self.db.insert(relation, rows)
            if has_facts:
                provider_facts.write(self.db, batch)

        return write

    def distil(self, limit: int, watched: Collection[str], retry: bool, reports: Reports) -> None:
        """Adds to `reports` as it goes, so that they tell of what was committed even if it raises."""
        self.install()
        with self.db.cursor() as cursor:
            retried_before = ledger.position(cursor).last_turn if retry else None
        while limit > 0:
            with self._distilling:
                batch = self._distil_batch(limit, watched, retried_before)
            if not batch.distilled:
                break
            limit -= len(batch.distilled)
            for event, report in batch.reports.items():
                reports.setdefault(event, ProjectReport()).add(report)

    @retried
    def _distil_batch(self, limit: int, watched: Collection[str], retried_before: int | None) -> Batch:
        limit = 1 if self.provider else min(limit, batches.BATCH_EVENTS)
        with self.db.cursor() as cursor:
            read = ledger.position(cursor)
            refused = [] if retried_before is None else upkeep.set_aside(cursor, limit, retried_before)
            if retried_before is None:
                due = ledger.pending(cursor, limit)
            else:
                due = ledger.entries(cursor, [record.event for record in refused])
            if not self.provider or not due:
                batch = batches.by_heuristic(cursor, due, read.last_turn, watched)
        if self.provider and due:  # no cursor is open while the provider runs
            batch = batches.by_provider(self.db, self.provider, self.model.embedder(), due[0], read.last_turn, watched)
        if batch.distilled:
            write = self._prepared(batch)
            with self.committing(read, appends=False, distils=True):
                if refused:
                    self.db.delete("memory_distilled", refused)
                write()
        return batch

    @retried
    def embed_missing(self, limit: int) -> None:
        """Embeds up to `limit` of the memories that were stored without this model."""
        while limit > 0:
            with self.db.cursor() as cursor:
                read = ledger.position(cursor)
            if not (nodes := self.model.unembedded(min(limit, batches.BATCH_EVENTS))):
                return
            vectors = self.model.index_rows(nodes)
            with self.committing(read, appends=False, distils=False):
                for relation, rows in vectors.items():
                    self.db.insert(relation, rows)
            limit -= len(nodes)

    def repair(self) -> GraphIntegrity:
        with self._distilling, self.appending:
            with self.db.cursor() as cursor:
                found = upkeep.orphans(cursor)
            with self.db.transaction():
                for name, rows in found.items():
                    if len(rows):
                        self.db.delete(upkeep.ORPHANS[name][0], rows)
        return upkeep.counted(found)

    @retried
    def rebuild(self, batch_size: int) -> ProjectReport:
        self.install()
        with self._distilling, self.appending:
            with self.db.cursor() as cursor:
                read = ledger.position(cursor)
            differences, report = upkeep.replayed(
                self.db, self.provider.fingerprint if self.provider else None, batch_size
            )
            has_facts = provider_facts.are_stored(self.db)
            with self.committing(read, appends=True, distils=True), provider_facts.following(self.db, has_facts):
                for relation, (lost, gained) in differences.items():
                    for change, rows in ((self.db.delete, lost), (self.db.insert, gained)):
                        if len(rows):
                            change(relation, rows)
        self.model.drop_unusable_vectors()
        self.embed_missing(ALL_EVENTS)
        return report


def _check_replaces(cursor: Cursor, entry: Entry) -> None:
    if (id := entry.details.get("replaces")) and ledger.event_behind(cursor, entry.scope, str(id)).source == TRIPLES:
        raise bad_request(f"`{id}` has triples, which a note cannot replace", "retract them, or observe a new value")
