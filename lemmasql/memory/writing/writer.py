"""Every change to a memory: read, decide, and then commit if nothing that was read has changed."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from typing import ParamSpec, TypeVar

from lemmasql import Commit, Database
from lemmasql.errors import Error
from lemmasql.memory.models import ALL_EVENTS, GraphIntegrity, Observation, ProjectReport, Retraction, Scope
from lemmasql.memory.providers import embeddings
from lemmasql.memory.storage import ledger
from lemmasql.memory.storage.ledger import Position
from lemmasql.memory.storage.rows import Distilled, Entry, insert, now
from lemmasql.memory.storage.rule_sets import install
from lemmasql.memory.triples import observations
from lemmasql.memory.triples.lines import Line
from lemmasql.memory.writing import batches, provider_facts, upkeep
from lemmasql.memory.writing.projection import Batch
from lemmasql.memory.writing.replies import Distiller

P = ParamSpec("P")
T = TypeVar("T")
Reports = dict[str, ProjectReport]  # by the id of each watched event, and under "" for the rest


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
    """Its locks only reduce retries among its own threads; `_committing` is what makes writes safe."""

    def __init__(
        self, db: Database, provider: Distiller | None, embedder: embeddings.Embedder | None, poll: Callable[[], None]
    ) -> None:
        self.db, self.provider, self.embedder, self.poll = db, provider, embedder, poll
        self._appending = threading.RLock()
        self._distilling = threading.RLock() if provider else self._appending

    def install(self) -> None:
        with self._appending:
            install(self.db)

    @contextmanager
    def _committing(self, read: Position, appends: bool, distils: bool) -> Iterator[Commit]:
        self.poll()
        with self.db.transaction() as commit:
            if commit.id != read.commit + 1:
                appended = appends and self.db.query("memory_event(number: N), N > $last", {"last": read.last_event})
                if appended or (
                    distils and self.db.query("memory_distilled(turn: N), N > $last", {"last": read.last_turn})
                ):
                    raise Overtaken
            yield commit

    # Events

    def append(self, entries: Sequence[Entry], watched: set[str], limit: int) -> tuple[list[str | None], Reports]:
        """Records events and distils up to `limit`. Also returns the stored text of each that was there already."""
        self.install()
        with self._appending:
            earlier, reports, is_done = self._append(entries, watched, 0 if self.provider else limit)
        if limit and not is_done:
            with suppress(Error):  # the events are safe, and stay pending
                reports |= self.distil(limit, watched, retry=False)
        return earlier, reports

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
            backlog = ledger.pending(cursor, limit) if limit and read.events != read.distilled else []
            due = [*backlog, *new][:limit]
            batch = batches.by_heuristic(cursor, due, read.last_turn, watched)
        write = self._prepared(batch)
        with self._committing(read, appends=True, distils=bool(due)) as commit:
            insert(self.db, "memory_event", [entry._replace(commit=commit.id) for entry in new])
            write()
        return earlier, batch.reports, bool(limit) and len(batch.distilled) == len(due)

    def _prepared(self, batch: Batch) -> Callable[[], None]:
        """Embeds the batch now, outside any transaction, and returns a function that writes it in one."""
        indexed = [(node.number, node.scope, node.text) for node in batch.nodes if node.length]
        vectors = embeddings.index_rows(self.db, self.embedder, indexed) if self.embedder else {}
        has_facts = provider_facts.are_at_stake(self.db, batch)

        def write() -> None:
            batch.write(self.db)
            for relation, rows in vectors.items():
                self.db.insert(relation, rows)
            if has_facts:
                provider_facts.write(self.db, batch)

        return write

    def distil(self, limit: int, watched: Collection[str], retry: bool) -> Reports:
        self.install()
        reports: Reports = defaultdict(ProjectReport, {"": ProjectReport()})
        with self.db.cursor() as cursor:
            retried_before = ledger.position(cursor).last_turn if retry else None
        while limit > 0:
            with self._distilling:
                batch = self._distil_batch(limit, watched, retried_before)
            if not batch.distilled:
                break
            limit -= len(batch.distilled)
            for event, report in batch.reports.items():
                reports[event].add(report)
        return dict(reports)

    @retried
    def _distil_batch(self, limit: int, watched: Collection[str], retried_before: int | None) -> Batch:
        limit = min(limit, batches.PROVIDER_EVENTS if self.provider else batches.BATCH_EVENTS)
        with self.db.cursor() as cursor:
            read = ledger.position(cursor)
            refused = [] if retried_before is None else upkeep.set_aside(cursor, limit, retried_before)
            due = (
                ledger.pending(cursor, limit)
                if retried_before is None
                else ledger.entries(cursor, [record.event for record in refused])
            )
            if not self.provider:
                batch = batches.by_heuristic(cursor, due, read.last_turn, watched)
        if self.provider:  # with no cursor open
            batch = batches.by_provider(self.db, self.provider, due, read.last_turn, watched)
        if batch.distilled:
            write, done = self._prepared(batch), {record.event for record in batch.distilled}
            with self._committing(read, appends=False, distils=True):
                if refused:
                    self.db.delete("memory_distilled", [record for record in refused if record.event in done])
                write()
        return batch

    def embed_missing(self, limit: int) -> None:
        """Embeds up to `limit` of the memories that were stored without this model."""
        while self.embedder and limit > 0:
            self.poll()
            with self.db.cursor() as cursor:
                nodes = embeddings.unembedded(cursor, self.embedder, min(limit, batches.BATCH_EVENTS))
            if not nodes:
                return
            vectors = embeddings.index_rows(self.db, self.embedder, nodes)
            with self.db.transaction():
                for relation, rows in vectors.items():
                    self.db.insert(relation, rows)
            limit -= len(nodes)

    # Triples

    @contextmanager
    def _episode(self, read: Position, entry: Entry) -> Iterator[Commit]:
        """Commits an event of triples. Its nodes depend on no other event, so it need not wait for pending ones."""
        entry, batch = entry._replace(number=read.last_event + 1), Batch()
        batch.add_triples(entry)
        batch.distilled.append(Distilled(entry.number, 0, batches.BUILT_IN))
        write = self._prepared(batch)
        with self._committing(read, appends=True, distils=False) as commit:
            insert(self.db, "memory_event", [entry._replace(commit=commit.id)])
            write()
            yield commit

    @retried
    def observe(
        self, scope: Scope, text: str, lines: Sequence[Line], at: int | None, exclusive: set[str], source: str | None
    ) -> Observation:
        self.install()
        payload = {"observed": list(map(str, lines)), "exclusive": sorted(exclusive), "source": source}
        text = text.strip() or f"exclusive: {', '.join(sorted(exclusive))}"
        with self._appending:
            entry = observations.episode(scope, "observe", text, payload, at)
            with self.db.cursor() as cursor:
                read, turn = ledger.position(cursor), observations.last_turn(cursor, scope)
                canonical, before = observations.rivals(cursor, scope, lines, entry.observed)
                declared = observations.exclusive_relations(cursor, scope)
            groups = defaultdict[tuple[str, float | None], list[observations.Row]](list)
            for relation, row, confidence in observations.rows_of(entry, lines, turn):
                groups[relation, confidence].append(row)
            for relation, row in (
                observations.declaring_exclusive(scope, name) for name in sorted(exclusive - declared)
            ):
                groups[relation, None].append(row)
            label = f"{source} ({entry.id})" if source else entry.id
            with self._episode(read, entry) as commit:
                for (relation, confidence), rows in groups.items():
                    self.db.insert(relation, rows, source=label, confidence=confidence)
        reply = observations.assess(canonical, before, declared | exclusive, entry.observed)
        reply.episode, reply.commit = entry.id, commit.id
        return reply

    @retried
    def retract(self, scope: Scope, text: str, lines: Sequence[Line], source: str | None) -> Retraction:
        self.install()
        with self._appending:
            with self.db.cursor() as cursor:
                read = ledger.position(cursor)
                if source:
                    before = observations.said_by(cursor, scope, source)
                else:
                    before = observations.held(cursor, scope, [line.triple for line in lines], now())
            gone, missing = observations.withdrawn(lines, before) if text.strip() else (before, [])
            reply = Retraction(retracted=len({seen.triple for seen in gone}), not_found=list(map(str, missing)))
            if gone:
                rows, payload = observations.rows_held(scope, gone), {"retracted": [seen.id for seen in gone]}
                entry = observations.episode(scope, "retract", text.strip() or f"source: {source}", payload)
                with self._episode(read, entry) as commit:
                    for relation in {relation for relation, _ in rows}:
                        self.db.delete(relation, [row for name, row in rows if name == relation])
                reply.commit = commit.id
        return reply

    # Upkeep

    def repair(self) -> GraphIntegrity:
        with self._distilling, self._appending:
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
        with self._distilling, self._appending:
            with self.db.cursor() as cursor:
                read = ledger.position(cursor)
            differences, report = upkeep.replayed(
                self.db, self.provider.fingerprint if self.provider else None, batch_size
            )
            with self._committing(read, appends=True, distils=True):
                for relation, (lost, gained) in differences.items():
                    for change, rows in ((self.db.delete, lost), (self.db.insert, gained)):
                        if len(rows):
                            change(relation, rows)
        self.embed_missing(ALL_EVENTS)
        return report
